"""The Pagila sample database."""

import json
import re
import subprocess

import pytest
from support import ROOT, hashed, module, shared_data

yaml = module("yaml")
POLICY = yaml.safe_load((ROOT / "examples/pagila/bokashi.yml").read_text())


@pytest.fixture(scope="module")
def pagila(postgres):
    folder, database = shared_data("pagila"), postgres.create()
    scripts = ["-f", folder / "pagila-schema.sql", "-f", folder / "pagila-data.sql"]
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", *scripts, str(database)], check=True, capture_output=True)
    database.rows("refresh materialized view rental_by_category")
    return database


def counts(database):
    tables = database.values(
        "select relname from pg_class where relnamespace = 'public'::regnamespace and relkind in ('r', 'm')"
    )
    return dict(database.rows(" union all ".join(f"select '{table}', count(*) from only {table}" for table in tables)))


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.every_version
def test_same_structure_and_counts_with_no_personal_data(project, postgres, pagila, in_place):
    project.policy(**POLICY)
    reader, copy = postgres.role("in role pg_read_all_data"), postgres.create(options="connection limit 50" * in_place)
    result = project.run("copy", pagila.used_by(reader), copy)
    assert ("in one transaction" in result.stderr) == in_place and result.stderr.count("warning") == in_place
    assert copy.dump("--schema-only") == pagila.dump("--schema-only")
    assert counts(copy) == counts(pagila)

    dump = "\n".join(copy.dump())
    personal = "select email from customer union select email from staff union select address from address union select phone from address"
    assert not [value for value in pagila.values(personal) if value and value in dump]
    emails = "select email from customer order by customer_id"
    assert copy.values(emails) == [hashed(email) for email in pagila.values(emails)]
    states = "select sequencename, last_value from pg_sequences order by 1"
    assert copy.rows(states) == pagila.rows(states)
    assert copy.rows("select f::text from film f order by film_id") == pagila.rows(
        "select f::text from film f order by film_id"
    )


def test_a_permuted_key_keeps_every_join_even_in_the_partition_without_a_foreign_key(project, pagila):
    project.policy(
        **{
            **POLICY,
            "tags": {**POLICY["tags"], "key": "permute"},
            "columns": {**POLICY["columns"], "customer": {"customer_id": "key"}},
        }
    )
    copy = project.copy(pagila)
    assert copy.values("select nextval('customer_customer_id_seq') > max(customer_id) from customer") == [True]
    totals = (
        "select address_id, sum(amount), count(*) from payment join customer using (customer_id) group by 1 order by 1"
    )
    assert copy.rows(totals) == pagila.rows(totals)
    assert copy.values("select max(customer_id) > 599 from payment_p2022_07") == [True]


def test_one_store_s_customers(project, pagila):
    project.policy(**POLICY, copy={"subset": {"public.customer": "store_id = 1"}})
    copy = project.copy(pagila)
    for table in ["customer", "rental", "payment"]:
        own = f"select count(*) from {table} t join customer c using (customer_id) where c.store_id = 1"
        assert copy.values(own) == pagila.values(own)
    # A few payments are for another customer's rental.
    assert counts(copy)["customer"] == 326 + 4
    orphans = "select count(*) from payment where customer_id not in (select customer_id from customer) or rental_id not in (select rental_id from rental)"
    assert copy.values(orphans) == [0] and counts(copy)["payment_p2022_07"] > 0


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_to_files_and_back_gives_the_same_masked_bytes(project, pagila, file_format):
    project.policy(**POLICY)
    direct, back = project.copy(pagila), pagila.server.new_name()
    report = json.loads(project.run("copy", pagila, "files", "--format", file_format, "--json").stdout)
    assert len(list((project / "files").glob(f"public.*.{file_format}"))) == len(report["tables"]) == 15
    project.run("copy", "files", back)
    for table in report["tables"]:
        rows = f"select t::text from {table['table']} t order by 1"
        assert back.rows(rows) == direct.rows(rows), table["table"]


def test_check_names_each_uncovered_table_once(project, pagila):
    project.policy(**{**POLICY, "clear": {}})
    tables = re.findall(r"no rule covers .* in `public\.(\w+)`", project.run("check", pagila, status=1).stderr)
    assert tables == sorted(POLICY["clear"])


def test_init_and_then_copy_need_no_edit(project, pagila):
    project.run("init", pagila)
    copy = project.copy(pagila)
    assert counts(copy) == counts(pagila)
    for table, columns in [
        ("customer", "first_name last_name email"),
        ("address", "address phone"),
        ("staff", "password"),
    ]:
        for query in [f"select {column} from {table} where {column} <> ''" for column in columns.split()]:
            assert not set(copy.values(query)) & set(pagila.values(query))
    for labels in ["title from film", "name from category", "city from city"]:
        query = f"select {labels} order by 1"
        assert copy.values(query) == pagila.values(query)
