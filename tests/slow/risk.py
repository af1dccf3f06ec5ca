"""The figures of `verify --source`, and what `min_group` leaves, as pycanon counts them."""

import json
import random

import pandas
import pytest
from pycanon import anonymity
from pycanon.anonymity.utils.aux_anonymity import get_equiv_class
from support import Project

COLUMNS = ["birth_date", "postal_code", "gender", "occupation"]


@pytest.mark.parametrize("min_group", [None, 2, 5, 25])
def test_pycanon_agrees(tmp_path, min_group):
    project, dice = Project(tmp_path), random.Random(min_group)
    rows = [
        [
            n,
            f"{int(dice.gauss(1980, 12))}-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}",
            f"{100 + int(dice.expovariate(0.2))}-{dice.randrange(10_000):04}",
            dice.choices(["F", "M", "X", None], [48, 48, 1, 3])[0],
            f"trade {int(dice.expovariate(1))}",
        ]
        for n in range(10_000)
    ]
    pandas.DataFrame(rows, columns=["id", *COLUMNS]).to_csv(project / "t.csv", index=False)
    masks = {"t.birth_date": {"truncate": "year"}, "t.postal_code": {"partial": {"first": 3}}}
    project.rules(masks, copy={"min_group": min_group} if min_group else {})
    project.run("copy", "t.csv", "out.csv")
    (risk,) = json.loads(project.run("verify", "out.csv", "--source", "t.csv", "--json").stdout)["risks"]

    copy = pandas.read_csv(project / "out.csv", dtype=str, keep_default_na=False)
    sizes = [len(group) for group in get_equiv_class(copy, COLUMNS)]
    assert risk["quasi_identifiers"] == COLUMNS
    assert risk["smallest_group"] == anonymity.k_anonymity(copy, COLUMNS) >= (min_group or 1)
    assert (risk["rows"], risk["groups"], risk["singled_out"]) == (sum(sizes), len(sizes), sizes.count(1))
