"""The vectors of `conform`, and many more values than its query has room for."""

import json
import random

from support import ROOT

BUILT_IN = json.loads((ROOT / "crates/jobs/src/conform/vectors.json").read_text())
VALUES = {suite["type"]: suite["values"] for suite in BUILT_IN}

rng = random.Random(20240105)
ALPHABET = "aZ09@@.-_ '\"\\%$\n\r\t　ＡｚＺ＠０山田𠮷ｶﾞがé\u3099\u0301İßΣ😀\u200d\u00a0"
TEXTS = [*VALUES["text"], "長" * 300, *["".join(rng.choices(ALPHABET, k=rng.randrange(1, 30))) for _ in range(300)]]
PIECES = [
    "ex",
    "COM",
    "Jp",
    "xn--p1ai",
    "例え",
    "é",
    "𠮷",
    "ｅｘ",
    "090",
    "-",
    "_",
    *"....",
    " ",
    "\n",
    "(",
    "　",
    "．",
]
TEXTS += [
    rng.choice(["a", "a", "山", "😀", "", "a:"]) + "@" + "".join(rng.choices(PIECES, k=n % 7)) for n in range(200)
]
TEXTS += ["a@" + "x" * length + ".com" for length in range(249, 254)]


def integers(bits):
    limit = 2 ** (bits - 1)
    edges = [sign * 2**power + step for sign in (1, -1) for power in (0, 3, 15, 31, 63) for step in (-2, -1, 0, 1)]
    drawn = [rng.randrange(-(2**power), 2**power) for power in range(1, bits) for _ in range(2)]
    return [str(number) for number in [*edges, *drawn] if -limit <= number < limit]


DAYS = [day for day in VALUES["date"] if "infinity" not in day]
TIMES = [f"{day} {time}" for day in DAYS for time in ("00:00:00", "14:59:59.5", "23:59:59.999999")]
SHORT_TEXTS = [text for text in TEXTS if len(text) <= 6]
MORE = {
    "text": TEXTS,
    "varchar(6)": SHORT_TEXTS,
    "char(6)": SHORT_TEXTS,
    "smallint": integers(16),
    "integer": integers(32),
    "bigint": integers(64),
    "decimal(38,0)": integers(64),
    "timestamp": TIMES,
    "timestamptz": [f"{time}{zone}" for time in TIMES for zone in ("+00", "+09", "-03:30")],
    "text[]": [TEXTS[:40]],
}


def values_of(kind):
    return VALUES[kind] + [value for value in MORE.get(kind, []) if value not in VALUES[kind]]


# Type, values, masks.
SUITES = [(suite["type"], values_of(suite["type"]), suite["masks"]) for suite in BUILT_IN]
CASES = [(kind, values, mask) for kind, values, masks in SUITES for mask in masks]


def case_id(case):
    kind, _, mask = case
    return f"{kind}-{ascii(mask)}"
