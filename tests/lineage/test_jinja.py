"""Values that a model's Jinja reads from the database. The macros are those of dbt_utils, from a public manifest."""

import functools
import gzip
import json

import pytest
from manifest import USERS, Manifest
from support import shared_data

SOURCE = "source('raw', 'users')"
CLEAR, DERIVED, UNKNOWN = "clear clear", "derived mail", "unknown None"


@functools.cache
def public_macros():
    path = shared_data("dbt-manifests/zendesk-v12-postgres/manifest.json.gz")
    macros = json.loads(gzip.decompress(path.read_bytes()))["macros"]
    kept = ["name", "package_name", "macro_sql"]
    return {id: {key: it[key] for key in kept} for id, it in macros.items() if it["package_name"].startswith("dbt")}


@pytest.fixture
def manifest(project):
    manifest = Manifest(project)
    manifest.macros |= public_macros()
    for name, text in {
        "values_of": "(column) %}{{ return(dbt_utils.get_column_values(" + SOURCE + ", column)) }}",
        "default__first": "(sql) %}{% do return(run_query(sql).rows[0][0]) %}",
        "first": "(sql) %}{{ return(adapter.dispatch('first')(sql)) }}",
        "fill": "(list, column) %}{% for it in values_of(column) %}{% do list.append(it) %}{% endfor %}",
        "each": "(column) %}{% for it in values_of(column) %}{{ caller(it) }}{% endfor %}",
    }.items():
        sql = "{% macro " + name + text + "{% endmacro %}"
        manifest.macros[f"macro.other.{name}"] = {"name": name, "package_name": "other", "macro_sql": sql}
    return manifest


def model(manifest, code, name="m", **options):
    manifest.model(name, code, compiled_code=f"select id, 'x' as c from {USERS}", **options)


def test_a_fetched_value_has_the_class_of_its_column_however_it_travels(manifest):
    query = f"'select COLUMN from ' ~ {SOURCE}"
    ways = [
        f"{{% set it = run_query({query}).columns[0].values()[0] %}}",
        f"{{% set it = dbt_utils.get_column_values(table={SOURCE}, column='COLUMN') | first %}}",
        f"{{% set it = dbt_utils.get_single_value({query}) %}}",
        f"{{% set it = dbt_utils.get_query_results_as_dict({query})['COLUMN'][0] %}}",
        f"{{% set _, table = adapter.execute({query}, fetch=true) %}}{{% set it = table[0][0] %}}",
        "{% call statement('s', fetch_result=true) %} select max(COLUMN) from raw.users where name > '' {% endcall %}"
        "{% set it = load_result('s')['data'][0][0] if execute else '' %}",
        f"{{% set it = run_query('select {{}} from {{}}'.format('COLUMN', {SOURCE}))[0][0] %}}",
        "{% set it = run_query('select COLUMN from ' ~ var('users'))[0][0] %}",
        f"{{% set it = run_query({query})[0].name %}}",
        f"{{% set it = context['run_query']({query})[0][0] %}}",
        f"{{% set it = other.first({query}) %}}",
        "{% set all = [] %}{% set alias = all %}{% do fill(alias, 'COLUMN') %}{% set it = all | join(',') %}",
        "{% set ns = namespace(it='') %}{% for v in values_of('COLUMN') %}{% set ns.it = v %}{% endfor %}"
        "{% set it = ns.it %}",
        "{% set it %}{% call(v) each('COLUMN') %}{{ v }}{% endcall %}{% endset %}",
        "{% if values_of('COLUMN')[0] == 'a' %}{% set it = 'a' %}{% else %}{% set it = 'b' %}{% endif %}",
        "{% macro own() %}{{ values_of('COLUMN') }}{% endmacro %}{% set it = own() %}",
    ]
    for at, way in enumerate(ways):
        for column in ["id", "mail"]:
            model(manifest, way.replace("COLUMN", column) + "select id, '{{ it }}' as c from t", f"{column}{at}")
    found = manifest.all_classes()
    for at, way in enumerate(ways):
        assert found[f"mart.id{at}"] == {"id": CLEAR, "c": CLEAR}, way
        assert found[f"mart.mail{at}"] == {"id": CLEAR, "c": DERIVED}, way


def test_names_counts_dates_and_conditions_leave_a_model_clear(manifest):
    everything = f"'select * from ' ~ {SOURCE}"
    first_day = f"dbt_utils.get_single_value('select min(id) from ' ~ {SOURCE})"
    codes = [
        f"select {{{{ dbt_utils.star({SOURCE}) }}}} from t",
        f"select {{{{ run_query({everything}).column_names | join(', ') }}}} from t",
        f"select {{% for it in run_query({everything}).columns %}} {{{{ it.name }}}}, {{% endfor %}} 1 from t",
        f"select {{{{ run_query({everything} ~ ' limit 0').whatever }}}} from t",
        "select {{ run_query('select column_name from information_schema.columns')[0][0] }} from t",
        "{{ dbt_utils.union_relations(dbt_utils.get_relations_by_pattern('raw', 'user%')) }}",
        f"select id, {{{{ run_query('select count(mail) from ' ~ {SOURCE})[0][0] }}}} as c from t",
        "select id, {{ values_of('mail') | length }} as c from t",
        "select id, '{{ run_query('select current_date')[0][0] }}' as c from t",
        "{{ dbt_utils.date_spine('day', var('start'), dbt.dateadd('week', 1, 'current_date')) }}",
        f"""{{{{ dbt_utils.date_spine('day', "'" ~ {first_day} ~ "'", 'current_date') }}}}""",
        "select id, {{ dbt_utils.pivot('id', values_of('id')) }} from t group by 1",
        "select id, 'x' as c from t where mail in ('{{ values_of('mail') | join(\"', '\") }}')",
        "{% if values_of('mail')[0] %}{{ log(values_of('mail')) }}{% endif %} select id, 'x' as c from t",
        "{% do run_query('vacuum') %} select id, 'x' as c from t",
    ]
    for at, code in enumerate(codes):
        model(manifest, code, f"m{at}")
    found = manifest.all_classes()
    assert [code for at, code in enumerate(codes) if found[f"mart.m{at}"] != {"id": CLEAR, "c": CLEAR}] == []
    manifest.run("check")


def test_personal_values_in_the_sql_fail_the_check_until_rules_name_the_columns(manifest):
    loop = (
        "{% for n in values_of('mail') %} select 1 as id, '{{ n }}' as c {{ 'union all' if not loop.last }}{% endfor %}"
    )
    model(manifest, loop)
    assert manifest.classes() == {"id": DERIVED, "c": DERIVED}
    assert "the Jinja of the model `m` writes values of `raw.users.mail` into its SQL" in manifest.errors()
    manifest.policy["clear"]["mart.m"] = ["id", "c"]
    assert "`mart.m.c` is cleared by a list, yet it is made of `raw.users.mail`" in manifest.errors()
    del manifest.policy["clear"]["mart.m"]
    manifest.policy["columns"] = {"mart.m": {"id": "clear", "c": "mail"}}
    manifest.run("check")


def test_a_view_may_not_hold_personal_values_even_in_a_condition(manifest):
    code = "select id, 'x' as c from t where mail = '{{ values_of('mail')[0] }}'"
    model(manifest, code, kind="ephemeral")
    manifest.model("v", "with __dbt__cte__m as (select 1) select id from __dbt__cte__m", ["model.p.m"], kind="view")
    model(manifest, code, "w", kind="view")
    assert manifest.errors().count("and a view's definition is not masked") == 2


def test_a_query_that_cannot_be_read_may_give_anything(manifest):
    queries = ["var('sql')", "'select lookup(id) from raw.users'", "'select x from elsewhere'"]
    for at, query in enumerate(queries):
        model(manifest, f"select id, '{{{{ run_query({query})[0][0] }}}}' as c from t", f"m{at}")
    model(manifest, "select id, '{{ run_query('select ' ~ var('column') ~ ' from raw.users')[0][0] }}' as c from t")
    model(manifest, "{% set all = {'f': run_query} %} select id, '{{ all.f(sql)[0][0] }}' as c from t", "m3")
    model(manifest, "{{ run_query('select 1') }}{{ " + "(" * 5000 + "}}", "deep")
    found = manifest.all_classes()
    assert [found[f"mart.m{at}"] for at in range(4)] == [{"id": CLEAR, "c": UNKNOWN}] * 4
    assert found["mart.m"]["c"].startswith("derived") and found["mart.deep"]["id"] == UNKNOWN
    assert "from a query that cannot be followed" in manifest.errors()


def test_a_query_is_followed_into_a_variable_and_doubted_in_other_templates(manifest, project):
    def fetching(column):
        return f"{{{{ dbt_utils.get_single_value('select min({column}) from raw.users') }}}}"

    own = {"days": [1, 2], "first": fetching("id"), "p": {"who": fetching("mail")}, "again": "{{ var('who') }}"}
    (project / "p/dbt_project.yml").write_text(json.dumps({"name": "p", "vars": own}))
    (project / "p/dbt_packages/other").mkdir(parents=True)
    (project / "p/dbt_packages/other/dbt_project.yml").write_text(f'vars:\n  theirs: "{fetching("mail")}"')
    ways = {
        "var('days')[0]": CLEAR,
        "var('first')": CLEAR,
        "render('{{ this }}')": CLEAR,
        "var('who', 0)": DERIVED,
        "var('again')": DERIVED,
        "var('theirs')": DERIVED,
        "bokashi.rows('select mail from raw.users')[0].mail": DERIVED,
        f'render("{fetching("mail")}")': UNKNOWN,
        "adapter.execute_macro('values_of', kwargs={'column': 'mail'})": UNKNOWN,
    }
    for at, way in enumerate(ways):
        model(manifest, f"select id, '{{{{ {way} }}}}' as c from t", f"m{at}")
    found = manifest.all_classes()
    assert {way: found[f"mart.m{at}"]["c"] for at, way in enumerate(ways)} == ways
