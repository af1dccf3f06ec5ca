"""The keyed masks, written again from docs/masks.md alone."""

import csv
import datetime
import hashlib

from support import KEY
from vectors import TEXTS, integers


def sha256_hex(text):
    return hashlib.sha256(text.encode()).hexdigest()


def number(mask, text):
    return int(sha256_hex(sha256_hex(f"{mask}:{KEY}") + text)[:15], 16)


def permute(n):
    if n < 0:
        return -1 - permute(-1 - n)
    bands = [(2**31, 2**31, 2**32 - 1), (2**15, 2**15, 2**16 - 1), (0, 2**7, 2**8)]
    base, highs, lows = next(band for band in bands if band[0] <= n)
    high, low = divmod(n - base, lows)
    for step in (0, 2, 4):
        high = (high + number("permute", f"{base}:{step}:{low}")) % highs
        low = (low + number("permute", f"{base}:{step + 1}:{high}")) % lows
    return base + high * lows + low


def masked(project, mask, values):
    project.masks(val=mask)
    with open(project / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "val"), *enumerate(values)])
    project.run("copy", "t.csv", "out.csv")
    with open(project / "out.csv", newline="") as file:
        return [row["val"] for row in csv.DictReader(file)]


def test_hash(project):
    assert masked(project, "hash", TEXTS) == [text and sha256_hex(KEY + text)[:32] for text in TEXTS]


def test_permute(project):
    values = integers(64)
    assert masked(project, "permute", values) == [str(permute(int(value))) for value in values]


def test_shift(project):
    start = datetime.date(2024, 1, 5)
    draws = [number("shift", str(group)) % 6 - 3 for group in range(100)]
    expected = [str(start + datetime.timedelta(draw + (draw >= 0))) for draw in draws]
    assert masked(project, {"shift": {"days": 3, "by": "id"}}, [start] * 100) == expected
    assert len(set(expected)) == 6 and str(start) not in expected
