"""The benchmark table, its masks as hand-written SQL, and a stopwatch."""

import argparse
import hashlib
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BOKASHI = os.environ["BOKASHI"]
POLICY = Path(__file__).with_name("bokashi.yml")
PEPPER = "a pepper for the benchmark"
KEY = hashlib.sha256(PEPPER.encode()).hexdigest()


def parse_options(description: str | None, rows: int = 2_000_000) -> argparse.Namespace:
    return option_parser(description, rows).parse_args()


def option_parser(description: str | None, rows: int = 2_000_000, parts: Sequence[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if parts:
        parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", type=int, default=rows)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--alone", action="store_true", help="run only bokashi, once, to see its memory")
    return parser


def pick(words: str, salt: int) -> str:
    choices = words.split()
    return f"{choices}[1 + (hash(i, {salt}) % {len(choices)})::int]"


def digits(count: int, salt: int) -> str:
    return f"lpad((hash(i, {salt}) % {10**count})::varchar, {count}, '0')"


def table_query(rows: int) -> str:
    """DuckDB SQL for made-up customers: 15 columns, about 200 bytes a row as CSV."""
    return f"""
        select i as id,
            {pick("佐藤 鈴木 髙橋 田中 伊藤 渡辺 山本 中村 小林 加藤", 1)} || ' '
                || {pick("太郎 花子 一郎 陽菜 蓮 結衣 大翔 さくら", 2)} as name,
            {pick("サトウ スズキ タカハシ タナカ イトウ ワタナベ ヤマモト ナカムラ コバヤシ カトウ", 1)} || ' '
                || {pick("タロウ ハナコ イチロウ ヒナ レン ユイ ヒロト サクラ", 2)} as name_kana,
            (18 + hash(i, 3) % 70)::int as age,
            'user' || i || '@example.' || {pick("com jp org", 4)} as mail,
            date '1940-01-01' + (hash(i, 5) % 25000)::int as birth_day,
            {pick("男 女", 6)} as gender,
            {pick("A B O AB", 7)} as blood_type,
            '090-' || {digits(4, 8)} || '-' || {digits(4, 9)} as phone,
            {digits(3, 10)} || '-' || {digits(4, 11)} as postal_code,
            {pick("東京都港区 大阪府大阪市 北海道札幌市 福岡県福岡市 愛知県豊田市", 12)} || '見本'
                || {digits(1, 13)} || '-' || {digits(2, 14)} || '-' || {digits(2, 15)} as address,
            {pick("見本 例示 架空 試験", 16)} || {pick("商事 工業 銀行 電機 物産", 17)} as company,
            {digits(12, 18)} as my_number,
            (hash(i, 19) % 100000)::int as points,
            timestamp '2020-01-01' + to_seconds((hash(i, 20) % 150000000)::int) as created_at
        from range({rows}) as numbers(i)"""


def masks(digest: str) -> dict[str, str]:
    """The policy's masks in their cheapest form: the key is a literal. `digest` is SQL for the hex SHA-256 of `{}`."""

    def hashed(column: str) -> str:
        return f"""left({digest.format(f"'{KEY}' || {column}")}, 32)"""

    def partial(column: str, filler: str) -> str:
        return f"case when length({column}) > 3 then left({column}, 3) || '{filler}' else '{filler}' end"

    return {
        "mail": hashed("mail"),
        "my_number": hashed("my_number"),
        "phone": partial("phone", "********"),
        "postal_code": partial("postal_code", "-****"),
        "address": partial("address", "-***"),
        "name": "case when name is not null then '***MASKED***' end",
    }


def masked_query(source: str) -> str:
    replaced = ", ".join(f"{sql} as {column}" for column, sql in masks("sha256({})").items())
    return f"select * replace ({replaced}) from {source}"


@dataclass
class Measurement:
    seconds: float
    megabytes: float


def run(command: Sequence[str | Path], status: int = 0) -> Measurement:
    """Runs a program under GNU time, since a child of this process would inherit its peak memory."""
    started = time.perf_counter()
    result = subprocess.run(
        ["/usr/bin/time", "--format=%M", *command],
        env={**os.environ, "BOKASHI_PEPPER": PEPPER},
        capture_output=True,
        text=True,
    )
    seconds = time.perf_counter() - started
    if result.returncode != status:
        raise SystemExit(result.stderr)
    return Measurement(seconds, int(result.stderr.split()[-1]) * 1024 / 1e6)


def fresh(output: Path, command: Sequence[str | Path], status: int = 0) -> Measurement:
    """No run pays for removing, or for flushing, what another wrote."""
    if output.is_dir():
        shutil.rmtree(output)
    output.unlink(missing_ok=True)
    os.sync()
    return run(command, status)


def race(
    contenders: Mapping[str, Callable[[], Measurement]], runs: int, is_warm: bool = False
) -> dict[str, Measurement]:
    """Takes turns, after one round to warm up unless it `is_warm`. Gives each one's median time and peak memory."""
    turns = range(runs if is_warm else runs + 1)
    rounds = [{name: contender() for name, contender in contenders.items()} for _ in turns][-runs:]
    return {
        name: Measurement(
            statistics.median(results[name].seconds for results in rounds),
            max(results[name].megabytes for results in rounds),
        )
        for name in contenders
    }
