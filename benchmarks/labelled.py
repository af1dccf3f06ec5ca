"""Public sets of texts whose personal data people have labelled. Each has a part to tune on, and one to report on."""

import json
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "target/tools/labelled"
COMMITS = {
    "microsoft/presidio-research": "7622dec1e5f7d25dc60b57c28c39f4c4af197018",
    "UniversalNER/UNER_English-EWT": "8ed072de2fd24022cc62458997fe96a8fe191ea4",
    "leondz/emerging_entities_17": "e52a2d2a71ac1a051ca2d532eef28653c5c02603",
    "stockmarkteam/ner-wikipedia-dataset": "5e525c2132c0e87cce890b8b92639a0cf357c1f3",
}
PERSONAL = """PERSON STREET_ADDRESS CREDIT_CARD PHONE_NUMBER EMAIL_ADDRESS ZIP_CODE IBAN_CODE US_SSN IP_ADDRESS
    US_DRIVER_LICENSE"""

Span = tuple[int, int]


@dataclass
class Example:
    text: str
    personal: list[Span]
    # Such as towns and firms. To replace one is neither right nor wrong.
    neutral: list[Span] = field(default_factory=list)


@dataclass
class Corpus:
    title: str
    language: str
    examples: list[Example]
    # Whether it labels only people's names, so that nothing else that a tool finds is counted.
    has_only_names: bool = False
    # The rows of the database that the texts are from, with their header.
    people: list[list[str]] = field(default_factory=list)


def fetched(repository: str, path: str) -> str:
    file = FOLDER / repository / path
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        urllib.request.urlretrieve(f"https://raw.githubusercontent.com/{repository}/{COMMITS[repository]}/{path}", file)
    return file.read_text()


def tagged(text: str, word: int, label: str) -> Iterator[Example]:
    """From a word and its tag on each line."""
    for sentence in text.replace("\n\t\n", "\n\n").split("\n\n"):
        example = Example("", [])
        for cells in (line.split("\t") for line in sentence.splitlines() if "\t" in line):
            start, tag = len(example.text), cells[word + 1]
            example.text += cells[word] + " "
            if tag.endswith(label):
                start = example.personal.pop()[0] if tag.startswith("I-") and example.personal else start
                example.personal.append((start, len(example.text) - 1))
        if example.text:
            yield example


def public(is_tuning: bool) -> list[Corpus]:
    synthetic = []
    for it in json.loads(fetched("microsoft/presidio-research", "data/synth_dataset_v2.json")):
        if (it["template_id"] % 2 == 0) == is_tuning:
            synthetic.append(example := Example(it["full_text"], []))
            for span in it["spans"]:
                spans = example.personal if span["entity_type"] in PERSONAL.split() else example.neutral
                spans.append((span["start_position"], span["end_position"]))
    web = fetched("UniversalNER/UNER_English-EWT", f"en_ewt-ud-{'dev' if is_tuning else 'test'}.iob2")
    social = fetched("leondz/emerging_entities_17", "emerging.dev.conll" if is_tuning else "emerging.test.annotated")
    wikipedia = [
        Example(it["text"], [tuple(entity["span"]) for entity in it["entities"] if entity["type"] == "人名"])
        for it in json.loads(fetched("stockmarkteam/ner-wikipedia-dataset", "ner.json"))
        if int(it["curid"]) % 5 == (0 if is_tuning else 1)
    ]
    return [
        Corpus("Presidio's synthetic set", "en", synthetic),
        Corpus("Web text (UNER)", "en", list(tagged(web, 1, "-PER")), has_only_names=True),
        Corpus("Social media (WNUT 17)", "en", list(tagged(social, 0, "-person")), has_only_names=True),
        Corpus("Japanese Wikipedia (Stockmark)", "ja", wikipedia, has_only_names=True),
    ]
