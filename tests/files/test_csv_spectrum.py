"""The csv-spectrum files, through a plain copy and through Parquet and back."""

import csv
import json

import pytest
from support import module, shared_data

pq = module("pyarrow.parquet")
SPECTRUM = shared_data("csv-spectrum")


@pytest.mark.parametrize("source", sorted(SPECTRUM.glob("csvs/*.csv")), ids=lambda path: path.stem)
def test_round_trip(project, source):
    expected = json.loads((SPECTRUM / "json" / f"{source.stem}.json").read_text())
    project.policy(clear={"*": ["*"]})
    project.run("copy", source, "same.csv")
    assert (project / "same.csv").read_bytes() == source.read_bytes()

    project.run("copy", source, "t.parquet")
    assert pq.read_table(project / "t.parquet").to_pylist() == expected
    project.run("copy", "t.parquet", "back.csv")
    with open(project / "back.csv", newline="") as file:
        assert list(csv.DictReader(file)) == expected
