"""The drop-in for dbt-privacy: run by dbt on PostgreSQL and DuckDB, and only rendered and parsed for the others."""

import collections
import datetime
import functools
import json
import types

import dbt_privacy_vectors as recorded
import postgres_server
import pytest
from dbt_privacy_vectors import CONTEXTS, SEED, VECTORS, call, difference, literal, sha256
from dbt_project import DbtProject, postgres_output
from support import ROOT, module
from syntax import syntax_errors

PACKAGE = ROOT / "crates/dbt/package/dbt_privacy"
UPPER_CASE = "dbt_privacy_upper_case_digests"
SCHEMAS = {"dev": "vec", "prod": "vec_prod"}
REAL_SEEDS = {"dev": None, "prod": CONTEXTS["c6"]["env"][SEED]}
MODEL_SETTINGS = {"users": "", "other": "{{ config(schema='mart', alias='Other_Alias') }}"}
AWKWARD = "it's \\' $$ ${x} {{ y }} %s ; -- \n\t秘"
LACKED_DIGEST = "digest size that the engine lacks"
PARENTS = {"redshift": ["postgres"], "databricks": ["spark"]}

DIFFERENCES_EVERYWHERE = {
    "crashed on a backslash": 11,
    "crashed on a quote": 5,
    "crashed on a value that is not text": 24,
    "halved a mask of quotes": 2,
    "showed a whole value": 72,
    "showed what is no domain": 1,
}
DIFFERENCES = {
    "postgres": DIFFERENCES_EVERYWHERE,
    "duckdb": {**DIFFERENCES_EVERYWHERE, LACKED_DIGEST: 49, "bytea escape, read only on PostgreSQL": 12},
}

# Each call by position, and the same by name. Every value differs from the default and from its neighbours.
HASH_ARGUMENTS = {
    "lowercase": False,
    "salt_expr": "s",
    "pepper_scope": "target",
    "pepper_persistence": "per-run",
    "digest_size": 512,
}
ARGUMENTS_IN_ORDER = {
    "hash": {"expr": "v", **HASH_ARGUMENTS},
    "hash_unique": {"expr": "v", **HASH_ARGUMENTS, "n": 3},
    "simple_hash": {"expr": "v", "digest_size": 512},
    "generate_pepper": {"pepper_scope": "target", "pepper_persistence": "per-run"},
    "mask": {"expr": "v", "mask_char": "'", "keep_n": 2, "keep_dir": "left"},
    "safe_mask": {"expr": "v", "mask_char": "\\", "n": 3, "keep_n": 2, "keep_dir": "left"},
    "mask_email": {"expr": "v", "mask_char": "x", "n": 3, "domain_n": 5, "lowercase": False},
    "redact_unique": {"expr": "v", "lowercase": False, "redact_expr": "null", "n": 3},
}


class Engine:
    """The project that the vectors were recorded in, on one database."""

    def __init__(self, name, folder, output, rows):
        self.name, self.rows = name, rows
        self.dbt = DbtProject(folder)
        self.dbt.profile("vec_profile", **{target: output(schema) for target, schema in SCHEMAS.items()})
        settings = {"name": "vec_project", "profile": "vec_profile", "models": {"+materialized": "table"}}
        self.dbt.write("dbt_project.yml", settings)
        self.dbt.install(dbt_privacy=PACKAGE)

    def run(self, models, *options, seed=None):
        """The error of each model that failed."""
        for old in self.dbt.folder.glob("models/*.sql"):
            old.unlink()
        for name, sql in models.items():
            self.dbt.write(f"models/{name}.sql", sql)
        printed = self.dbt.run("run", "--no-partial-parse", *options, status=None, env=seed and {SEED: seed})
        assert "Done." in printed, printed
        results = json.loads((self.dbt / "target/run_results.json").read_text())["results"]
        return {each["unique_id"].split(".")[-1]: each["message"] for each in results if each["status"] != "success"}


@pytest.fixture(scope="module", params=["postgres", "duckdb"])
def engine(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "postgres":
        with postgres_server.running() as server:
            server.rows("create database wh template template0 locale 'C.utf8'")
            database = postgres_server.Database(server, "wh")
            yield Engine("postgres", folder, lambda schema: postgres_output(database, schema, 1), database.rows)
    else:
        path = str(folder / "wh.duckdb")

        def rows(sql):
            with module("duckdb").connect(path) as connection:
                return connection.execute(sql).fetchall()

        yield Engine("duckdb", folder, lambda schema: {"type": "duckdb", "path": path, "schema": schema}, rows)


@pytest.fixture(scope="module")
def outcome(engine):
    """Each vector's results and each failing model's error, from one run for each target."""
    refused = [each for each in VECTORS if recorded.is_refused(each) or difference(each, engine.name) == LACKED_DIGEST]
    names = {text: f"refused_{number}" for number, text in enumerate(dict.fromkeys(map(call, refused)))}
    # An error while parsing would stop the whole run.
    failing = {name: f"{{% if execute %}}select {{{{ {text} }}}}{{% endif %}}" for text, name in names.items()}
    failing["misspelt"] = "select {{ dbt_privacy.hash('mial') }} as mail"
    results, errors = collections.defaultdict(list), {}
    for target, seed in REAL_SEEDS.items():
        tables = collections.defaultdict(list)
        for vector in VECTORS:
            context = CONTEXTS[vector["context"]]
            if context["target_name"] == target and vector not in refused:
                tables[context["model_name"], context["this"]].append(vector)
        models = {name: MODEL_SETTINGS[name] + recorded.model(vectors, seed) for (name, _), vectors in tables.items()}
        errors |= engine.run({**models, **(failing if seed else {})}, "--target", target, seed=seed)
        assert {name: errors[name] for name in models if name in errors} == {}
        for _, table in tables:
            for number, result in engine.rows(f"select id, result from {table} order by id, place"):
                results[number].append(result)
    refusals = {vector["id"]: errors[names[call(vector)]] for vector in refused}
    return types.SimpleNamespace(results=results, refusals=refusals, errors=errors)


def test_every_other_vector_matches(engine, outcome):
    same = [each for each in VECTORS if not difference(each, engine.name) and not recorded.is_refused(each)]
    assert [each for each in same if outcome.results[each["id"]] != recorded.outputs(each)] == []
    assert len(same) == 858 - 18 - sum(DIFFERENCES[engine.name].values())


def test_bad_arguments_give_the_recorded_errors(outcome):
    refused = list(filter(recorded.is_refused, VECTORS))
    assert [each for each in refused if each["error"]["message"] not in outcome.refusals[each["id"]]] == []
    assert len(refused) == 18


def test_the_deliberate_differences(engine, outcome):
    classes = collections.Counter()
    for vector in VECTORS:
        if kind := difference(vector, engine.name):
            classes[kind] += 1
            if kind == LACKED_DIGEST:
                assert f"duckdb has no SHA-{vector['args']['digest_size']}" in outcome.refusals[vector["id"]]
            else:
                assert outcome.results[vector["id"]] == recorded.corrected(vector), vector
                assert "error" in vector or recorded.corrected(vector) != recorded.outputs(vector), vector
    assert classes == DIFFERENCES[engine.name]


@pytest.mark.slow
def test_errors_leave_out_the_seed(outcome):
    assert "mial" in outcome.errors["misspelt"]
    assert [error for error in outcome.errors.values() if "秘密" in error] == []


@pytest.fixture(scope="module")
def ported(engine):
    """The rows of a project with upper-case digests, an awkward seed and an override written for dbt-privacy."""
    override = "mask(expr, mask_char, n, keep_n, keep_dir) %}'{{ mask_char }} {{ keep_n }} {{ keep_dir }}'"
    engine.dbt.write("macros/own.sql", f"{{% macro {engine.name}__{override}{{% endmacro %}}")
    calls = {
        "pepper": "generate_pepper('project')",
        "salted": "hash('v', true, 's', 'project')",
        "rare": "hash_unique('v', pepper_scope='project')",
        "common": "hash_unique('v', n=0)",
        "overridden": "mask('v', 'x', 2, 'left')",
        "path": "simple_hash('path')",
        "noted": "mask_email('noted', n=2, domain_n=0)",
    }
    columns = ", ".join(f"{{{{ dbt_privacy.{text} }}}} as {name}" for name, text in calls.items())
    row = ", ".join(map(literal, ["Ted", "Salt", r"\\server\share\101", "a@example.com (Ann Smith)"]))
    models = {"ported": f"select {columns} from (values ({row})) t (v, s, path, noted)"}
    errors = engine.run(models, "--vars", json.dumps({UPPER_CASE: True}), seed=AWKWARD)
    (engine.dbt / "macros/own.sql").unlink()
    assert errors == {}
    return dict(zip(calls, *engine.rows("select * from vec.ported"), strict=True))


def test_the_variable_makes_inner_digests_upper_case_too(ported):
    pepper = sha256(AWKWARD + "vec_project").upper()
    assert ported["pepper"] == pepper
    assert ported["salted"] == sha256(sha256("Salt").upper() + "ted" + pepper).upper()
    assert (ported["rare"], ported["common"]) == (sha256("ted" + pepper).upper(), "Ted")


def test_text_after_a_domain_is_never_shown(ported):
    assert ported["noted"] == "**@**"


def test_a_project_overrides_a_macro(ported):
    assert ported["overridden"] == "x 2 left"


def test_text_with_both_good_and_bad_escapes_is_hashed_as_it_stands(ported):
    assert ported["path"] == sha256(r"\\server\share\101").upper()


class Returned(Exception):
    pass


class CompileError(Exception):
    pass


def raising(kind):
    def function(value):
        raise kind(value)

    return function


def rendered(adapter, seed="", version="1.11.0", **variables):
    """The package's macros as functions, with as much of dbt's context as they use."""
    package = types.SimpleNamespace()
    prefixes = [adapter, *PARENTS.get(adapter, []), "default"]

    def dispatch(name, namespace):
        assert namespace == "dbt_privacy"
        return next(filter(None, (vars(package).get(f"{prefix}__{name}") for prefix in prefixes)))

    def returning(macro):
        def function(*arguments, **named):
            try:
                return macro(*arguments, **named)
            except Returned as returned:
                return returned.args[0]

        return function

    context = {
        "dbt_privacy": package,
        "adapter": {"dispatch": dispatch, "type": lambda: adapter},
        "exceptions": {"raise_compiler_error": raising(CompileError)},
        "return": raising(Returned),
        "env_var": {SEED: seed}.get,
        "var": variables.get,
        "dbt_version": version,
        "project_name": "shop",
        "this": "db.main.users",
        "target": {"profile_name": "shop", "name": "dev"},
        "run_started_at": datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC),
    }
    for name, macro in vars(template().make_module(context)).items():
        setattr(package, name, returning(macro))
    return package


@functools.cache
def template():
    source = "".join(file.read_text() for file in PACKAGE.glob("macros/*.sql"))
    return module("jinja2.sandbox").SandboxedEnvironment(extensions=["jinja2.ext.do"]).from_string(source)


# sqlfluff takes any name for a function, so the spellings that differ are pinned.
SPELLINGS = {
    "snowflake": ("sha2(cast(v as varchar), 256)", "repeat('*', length(cast(v as varchar)))"),
    "redshift": ("sha2(cast(v as varchar), 256)", "repeat('*', length(cast(v as varchar)))"),
    "databricks": ("sha2(cast(v as string), 256)", "repeat('*', length(cast(v as string)))"),
    "bigquery": ("to_hex(sha256(cast(v as string)))", "repeat('*', length(cast(v as string)))"),
    "trino": ("lower(to_hex(sha256(to_utf8(cast(v as varchar)))))", "rpad('', length(cast(v as varchar)), '*')"),
    "athena": ("lower(to_hex(sha256(to_utf8(cast(v as varchar)))))", "rpad('', length(cast(v as varchar)), '*')"),
}


@pytest.mark.parametrize("adapter", SPELLINGS)
def test_sql_for_the_other_adapters_parses(adapter):
    plain, awkward = rendered(adapter), rendered(adapter, AWKWARD, **{UPPER_CASE: True})
    columns = [plain.mask("v", keep_n=2), plain.safe_mask("v", keep_n=2)]
    for name, arguments in ARGUMENTS_IN_ORDER.items():
        columns.append(getattr(plain, name)(*["v"] * ("expr" in arguments)))
        columns.append(getattr(awkward, name)(**arguments))
    assert [sql for sql in columns if syntax_errors(adapter, f"select {sql} as masked from t\n")] == []


@pytest.mark.parametrize("adapter", SPELLINGS)
def test_each_adapter_gets_its_own_functions(adapter):
    package = rendered(adapter)
    assert (package.simple_hash("v"), package.mask("v")) == SPELLINGS[adapter]


@pytest.mark.parametrize("adapter", SPELLINGS)
def test_users_text_stays_text(adapter):
    if adapter in ("snowflake", "bigquery", "databricks"):
        seed, quote = r"'a\'b\\c\u000ad\u0024shop'", r"'\'\''"
    else:
        seed, quote = "('a''b' || chr(92) || 'c' || chr(10) || 'd' || chr(36) || 'shop')", "''''''"
    package = rendered(adapter, "a'b\\c\nd$")
    assert package.generate_pepper("project") == package.simple_hash(seed)
    assert f" then {quote} end" in package.safe_mask("v", "'", 2)


@pytest.mark.parametrize("adapter", SPELLINGS)
@pytest.mark.parametrize("size", [224, 384, 512])
def test_a_digest_size_is_spelled_or_refused(adapter, size):
    package = rendered(adapter)
    if adapter in ("bigquery", "trino", "athena") and size != 512:
        with pytest.raises(CompileError, match=f"^{adapter} has no SHA-{size}. Use a digest_size of 256 or 512.$"):
            package.hash("v", digest_size=size)
    else:
        assert package.simple_hash("v", size) == SPELLINGS[adapter][0].replace("256", str(size))


@pytest.mark.parametrize("name", ARGUMENTS_IN_ORDER)
def test_arguments_keep_their_order(name):
    macro, arguments = getattr(rendered("snowflake"), name), ARGUMENTS_IN_ORDER[name]
    assert macro(*arguments.values()) == macro(**arguments)


def test_the_variable_may_be_text_but_not_just_any():
    assert rendered("athena", **{UPPER_CASE: "True"}).simple_hash("v") == f"upper({SPELLINGS['athena'][0]})"
    assert rendered("athena", **{UPPER_CASE: "false"}).simple_hash("v") == SPELLINGS["athena"][0]
    with pytest.raises(CompileError, match=f"{UPPER_CASE} must be one of true, false. Got: upper"):
        rendered("athena", **{UPPER_CASE: "upper"}).simple_hash("v")


def test_dbt_2_is_stopped_before_it_gives_other_hashes():
    with pytest.raises(CompileError, match="needs dbt 1"):
        rendered("duckdb", version="2.0.0").hash("v")


def test_a_count_must_be_a_whole_number():
    with pytest.raises(CompileError, match="keep_n must be a whole number. Got: 4"):
        rendered("snowflake").mask("v", keep_n="4")
