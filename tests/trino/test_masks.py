"""The mask vectors on Trino: by `conform`, as the printed query, and through dbt-trino."""

import collections
import json
import re

import dbt_privacy_vectors as recorded
import pytest
from dbt_project import DbtProject
from vectors import BUILT_IN


def script(project, dialect, *options):
    return project.run("conform", "--dialect", dialect, "--sql", *options).stdout


@pytest.mark.slow
def test_conform_passes_and_so_does_the_printed_query(project, trino):
    report = json.loads(project.run("conform", trino.new_name(), "--json").stdout)
    assert (report["differences"], report["errors"], report["not_checked"]) == ([], [], [])
    # Athena's differs from Trino's only in its UUIDs.
    assert [row[0] for row in trino.rows(script(project, "athena"))] == [
        f"OK: all {report['results']} results are the same"
    ]


def test_a_mask_that_does_nothing_is_noticed(project, trino):
    kinds = {"char(6)", "timestamptz", "uuid", "json", "binary", "date[]"}
    sql = script(project, "trino", *(f"--type={kind}" for kind in kinds))
    verdict, *rows = trino.rows(re.sub(r"(?m)^when 0 then .*$", "when 0 then val", sql))
    assert verdict[0].startswith("FAILED") and {row[1] for row in rows} == kinds


def test_masks_keep_a_timestamps_precision(project, trino):
    masks = next(suite["masks"] for suite in BUILT_IN if suite["type"] == "timestamp")
    project.policy(tags={f"t{at}": {"default": mask} for at, mask in enumerate(masks)}, key_table="keys")
    for kind, value in [("timestamp", "cast(now() as {})"), ("timestamp[]", "array[cast(now() as {})]")]:
        masked = [
            project.run("sql", f"t{at}", "--dialect", "athena", "--type", kind).stdout for at in range(len(masks))
        ]
        types = ", ".join(f"typeof({sql})" for sql in ["val", *masked])
        for declared in ["timestamp(3)", "timestamp(6)"]:
            row = f"select {value.format(declared)} as val, 1 as grp"
            [found] = trino.rows(f"with keys as (select 'k' as k) select {types} from ({row})")
            assert len(set(found)) == 1 and declared in found[0], found


def through_the_macro(sql, types):
    """The query, with a call of `bokashi.mask` in place of each mask."""
    calls = iter(
        f"{{{{ bokashi.mask('val', '{tag}', type='{kind}', by_type='integer') }}}}" for tag, kind in types.items()
    )
    sql = re.sub(r"(?m)^(when \d+ then) .*$", lambda line: f"{line[1]} {next(calls)}", sql)
    assert next(calls, None) is None
    return sql


def comparable_with_postgres():
    """A vector for each call that was recorded on text. Lower-casing beyond ASCII is each engine's own."""
    chosen = {}
    for vector in recorded.VECTORS:
        texts = "".join(text or "" for text in recorded.inputs(vector))
        is_portable = not re.search("[İΣ]", texts) and vector["args"].get("digest_size", 256) in (256, 512)
        is_plain = vector["context"] == "c0" and vector.get("input_type") in ("text", None)
        if is_plain and is_portable and not recorded.is_refused(vector) and "\\" not in texts:
            chosen[vector["id"]] = vector
    return chosen


@pytest.mark.slow
def test_dbt_trino_gives_the_vectors_of_both_packages(project, trino):
    schema, dbt = trino.create(), DbtProject(project / "p")
    output = {"type": "trino", "method": "none", "user": "tester", "host": "127.0.0.1", "port": trino.port}
    dbt.profile("vec_profile", dev={**output, "database": schema.catalog, "schema": schema.name, "threads": 2})
    settings = {"models": {"+materialized": "table"}, "vars": {"bokashi_key": "bokashi_test_key"}}
    dbt.write("dbt_project.yml", {"name": "vec_project", "profile": "vec_profile", **settings})

    tags, types = {}, {}
    for number, suite in enumerate(BUILT_IN):
        # The package has a decimal's SQL only if a tag declares it.
        declared = {"type": suite["type"]} if suite["type"].startswith("decimal") else {}
        for at, mask in enumerate(suite["masks"]):
            tags[f"t{number}_{at}"], types[f"t{number}_{at}"] = {"default": mask, **declared}, suite["type"]
    project.policy(tags=tags)
    project.run("dbt", "package", "package")
    dbt.install(bokashi=project / "package", dbt_privacy=project / "package/dbt_privacy")
    dbt.write("models/masks.sql", through_the_macro(script(project, "trino"), types))

    vectors = comparable_with_postgres()
    # The recorded peppers hold the name of the recorded table.
    this = f"{{% do context.update({{'this': '{recorded.CONTEXTS['c0']['this']}'}}) %}}"
    model = recorded.model(vectors.values(), None).replace(" as text)", " as varchar)")
    dbt.write("models/users.sql", this + model.replace("s::int", "cast(s as integer)"))
    dbt.run("run", "--no-partial-parse")

    assert [verdict[:7] for (verdict,) in schema.rows("select verdict from masks")] == ["OK: all"]
    results = collections.defaultdict(list)
    for number, result in schema.rows("select id, result from users order by id, place"):
        results[number].append(result)
    expected = {
        number: (recorded.corrected if recorded.difference(vector, "trino") else recorded.outputs)(vector)
        for number, vector in vectors.items()
    }
    assert results == expected and len(expected) > 400
    assert {it["macro"] for it in vectors.values()} == {it["macro"] for it in recorded.VECTORS}
