"""Measures what `scrub` finds beside Presidio, and then its speed and its memory."""

import argparse
import csv
import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import duckdb
from common import BOKASHI, Measurement, fresh, race
from labelled import Corpus, Span, public
from tickets import COLUMNS, tickets

PRESIDIO = Path(__file__).parent.parent / "target/tools/presidio"
CUSTOMERS, TICKETS = 20_000, 600
ONE_CORE = ["taskset", "--cpu-list", "0"]
PLACEHOLDER = re.compile(
    r"\[(name|email|phone|postal_code|address|birth_date|id_number|card_number|bank_account|ip_address|credential"
    r"|username|url|masked)\]"
)

# Each with whether the tool took it for a name.
Finds = list[tuple[int, int, bool]]


def write(path: Path, rows: Iterable[Sequence[str]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def copy(folder: Path, masks: dict[str, object], prefix: Sequence[str] = ()) -> Measurement:
    """Masks the texts in `folder/in`, and leaves the people behind."""
    tags = {column: {"default": mask} for column, mask in masks.items()}
    columns = {"people": {it: it for it in masks if it != "body"}, "texts": {"body": "body"}}
    (folder / "bokashi.yml").write_text(json.dumps({"version": 1, "tags": tags, "columns": columns}))
    options = ["--policy", str(folder / "bokashi.yml"), "--only", "texts"]
    return fresh(folder / "out", [*prefix, BOKASHI, "copy", folder / "in", folder / "out", *options])


def by_bokashi(corpus: Corpus, mask: object) -> list[Finds]:
    """Under `nullify` every find becomes a placeholder, which shows where it was."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder / "in/texts.csv", [["body"], *([it.text] for it in corpus.examples)])
        write(folder / "in/people.csv", corpus.people or [COLUMNS])
        copy(folder, {**dict.fromkeys(COLUMNS, "nullify"), "body": mask})
        with (folder / "out/texts.csv").open(newline="") as file:
            scrubbed = [PLACEHOLDER.split(body) for (body,) in list(csv.reader(file))[1:]]
    finds = []
    for example, pieces in zip(corpus.examples, scrubbed, strict=True):
        # An address has no space, which shows where a name before it ends.
        gaps = [r"(\S+?)" if kind == "email" else "(.+?)" for kind in pieces[1::2]]
        pattern = "".join(re.escape(kept) + gap for kept, gap in zip(pieces[::2], [*gaps, ""], strict=True))
        found = re.fullmatch(pattern, example.text, re.S)
        assert found, "text outside a find has changed"
        finds.append([(*found.span(at), kind == "name") for at, kind in enumerate(pieces[1::2], 1)])
    return finds


def by_presidio(language: str, texts: list[str]) -> tuple[list[Finds], float]:
    """With its speed in bytes a second, once its model is loaded."""
    if not PRESIDIO.exists():
        packages = ["python=3.11", "pip", "spacy-model-en_core_web_lg"]
        subprocess.run(["micromamba", "create", "-qy", "-p", PRESIDIO, "-c", "conda-forge", *packages], check=True)
        requirements = Path(__file__).with_name("presidio-requirements.txt")
        subprocess.run([PRESIDIO / "bin/pip", "install", "--quiet", "--requirement", requirements], check=True)
    command = [*ONE_CORE, str(PRESIDIO / "bin/python"), str(Path(__file__).with_name("presidio_peer.py"))]
    output = subprocess.run(command, input=json.dumps([language, texts]), text=True, check=True, stdout=subprocess.PIPE)
    finds, seconds = json.loads(output.stdout)
    return finds, len("".join(texts).encode()) / seconds


def score(corpus: Corpus, finds: list[Finds], shows_errors: bool) -> str:
    """Recall counts the mentions of which no letter or digit is left, and precision the letters and digits replaced."""
    found = mentions = right = replaced = 0
    for example, own in zip(corpus.examples, finds, strict=True):

        def letters(spans: Iterable[Span], text: str = example.text) -> set[int]:
            return {at for start, end in spans for at in range(start, end) if text[at].isalnum()}

        spans = [(start, end) for start, end, is_name in own if is_name or not corpus.has_only_names]
        gone, personal = letters(spans) - letters(example.neutral), letters(example.personal)
        missed = [span for span in example.personal if not letters([span]) <= gone]
        mentions, found = mentions + len(example.personal), found + len(example.personal) - len(missed)
        right, replaced = right + len(gone & personal), replaced + len(gone)
        wrong = [span for span in spans if letters([span]) & gone - personal]
        for verdict, (start, end) in [
            *(("missed", it) for it in missed),
            *(("wrong", it) for it in wrong),
        ] * shows_errors:
            before, mention = example.text[max(start - 20, 0) : start], example.text[start:end]
            print(f"    {verdict}: {mention!r} after {before!r}")
    return f"recall {found / mentions:6.1%}, precision {right / max(replaced, 1):6.1%}"


def accuracy(options: argparse.Namespace) -> None:
    corpora = [*(tickets(it, options.tune, TICKETS, CUSTOMERS) for it in ["en", "ja"]), *public(options.tune)]
    for language in ["en", "ja"]:
        own = [it for it in corpora if it.language == language]
        texts = [example.text for corpus in own for example in corpus.examples]
        peer = [] if options.alone else by_presidio(language, texts)[0]
        for corpus in own:
            count = len(corpus.examples)
            print(f"{corpus.title}: {count} texts, {sum(len(it.personal) for it in corpus.examples)} mentions")
            print(f"  bokashi     {score(corpus, by_bokashi(corpus, 'scrub'), options.tune)}")
            if options.model and language == "en":
                finds = by_bokashi(corpus, {"scrub": {"model": options.model}})
                print(f"  with model  {score(corpus, finds, options.tune)}")
            if peer:
                print(f"  Presidio    {score(corpus, peer[:count], False)}")
                peer = peer[count:]


def speed(options: argparse.Namespace) -> None:
    """Of the whole copy on one core, with the time that it takes to learn the people."""
    for language in ["en", "ja"]:
        corpus = tickets(language, False, 50_000, CUSTOMERS)
        size = sum(len(it.text.encode()) for it in corpus.examples)
        repeats = max(round(options.megabytes * 1e6 / size), 1)
        fakes = {it: {"fake": "ja.name_kana" if it == "kana" else f"{language}.{it}"} for it in COLUMNS}
        masks: dict[str, object] = {**fakes, "body": "scrub"}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write(folder / "in/texts.csv", [["body"], *[[it.text] for it in corpus.examples] * repeats])
            write(folder / "in/people.csv", corpus.people)
            (own,) = race({"bokashi": partial(copy, folder, masks, ONE_CORE)}, options.runs).values()
        rate = size * repeats / own.seconds
        peer = None if options.alone else by_presidio(language, [it.text for it in corpus.examples[:TICKETS]])[1]
        beside = f", {rate / peer:.0f}x Presidio's {peer / 1e6:.3f} MB/s" if peer else ""
        print(f"{corpus.title}, {size * repeats / 1e6:.0f} MB on one core: {rate / 1e6:.1f} MB/s{beside}")


def memory(values: int) -> None:
    """Every value is different, and every replacement too."""
    word = "translate(md5(i || '{}')[:7], '0123456789', 'ghijklmnop')"
    cells = {
        "name": f"{word.format('given')} || ' ' || {word.format('family')}",
        "email": "'user' || i || '@example.com'",
        "phone": "'090-' || lpad(i::varchar, 8, '0')",
        "address": f"i % 9000 || ' ' || {word.format('street')} || ' Street, Springfield, IL 62704'",
    }
    with tempfile.TemporaryDirectory() as name:
        folder, listed = Path(name), ", ".join(f"{sql} as {column}" for column, sql in cells.items())
        write(folder / "in/texts.csv", [["body"], ["mail user1@example.com"]])
        duckdb.sql(
            f"copy (select {listed} from range({values // len(cells)}) as numbers(i)) to '{folder}/in/people.csv'"
        )
        own = copy(folder, {**{it: {"fake": f"en.{it}"} for it in cells}, "body": "scrub"})
    print(f"Learning {values:,} values: {own.seconds:.1f} s, {own.megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["accuracy", "speed", "memory"])
    parser.add_argument("--tune", action="store_true", help="use the other part of each set, and list the errors")
    parser.add_argument("--alone", action="store_true", help="leave Presidio out")
    parser.add_argument("--model", help="also try this model on the English sets, such as dslim/distilbert-NER")
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--values", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if "accuracy" in options.parts:
        accuracy(options)
    if "speed" in options.parts:
        speed(options)
    if "memory" in options.parts:
        memory(options.values)


if __name__ == "__main__":
    main()
