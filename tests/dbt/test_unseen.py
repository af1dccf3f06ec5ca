"""What a dbt run can do that its compiled SQL does not show: other branches, and GRANT statements."""

import pytest
from manifest import USERS, Manifest

IF, ELSE, END = "{% if is_incremental() %}", "{% else %}", "{% endif %}"
ROLES = {"bi": {"tier": "strong", "read": ["mart.*"]}}
KNOWN = {"id": "clear clear", "c": "clear clear"}
ONLY_C = {"id": "clear clear", "c": "unknown None"}
NEITHER = {"id": "unknown None", "c": "unknown None"}


@pytest.fixture
def manifest(project):
    return Manifest(project)


def macro(manifest, name, body, package="other"):
    text = f"{{% macro {name}() %}}{body}{{% endmacro %}}"
    manifest.macros[f"macro.{package}.{name}"] = {"name": name, "package_name": package, "macro_sql": text}


@pytest.mark.parametrize(
    ("code", "classes"),
    [
        (f"select id, id as c from t {IF} where id > (select max(id) from {{{{ this }}}}) {END}", KNOWN),
        (f"select id, id as c from t where {IF} id > 1 {ELSE} mail is null {END}", KNOWN),
        (f"select id, id as c from t join u on t.id = u.id {IF} and u.id > 1 {END}", KNOWN),
        ("select id, id as c from t {{ only_new() }}", KNOWN),
        ("select id, {% if var('x') %} id {% else %} 1 {% endif %} as c from t", KNOWN),
        (f"select id, {IF} id {ELSE} mail {END} as c from t", ONLY_C),
        (f"select id, {{% if flags.FULL_REFRESH %}} mail {ELSE} id {END} as c from t", ONLY_C),
        ("{% set it = 'id' if is_incremental() else 'mail' %} select id, {{ it }} as c from t", ONLY_C),
        ("select id, {{ either() }} as c from t", ONLY_C),
        (f"select id, {{% if load_relation(this) %}} id {ELSE} mail {END} as c from t", ONLY_C),
        (f"select id, id as c from {IF} t {ELSE} u {END}", NEITHER),
        (f"select id, id as c from t {{% if not is_incremental() %}} union select 1, mail from t {END}", NEITHER),
        (f"select id, {IF} id as c {ELSE} mail as c {END} from t", NEITHER),
        (f"{IF} select id, id as c from t {ELSE} select id, mail as c from t {END}", NEITHER),
    ],
)
def test_a_column_that_a_full_refresh_could_fill_otherwise_is_unknown(manifest, code, classes):
    macro(manifest, "only_new", f"{IF} where id > 1 {END}")
    macro(manifest, "either", f"{IF} id {ELSE} mail {END}")
    manifest.model("m", code, kind="incremental", compiled_code=f"select id, id as c from {USERS}")
    assert manifest.classes() == classes
    checked = manifest.run("check", status=int(classes != KNOWN)).stderr
    assert ("a full refresh runs other SQL" in checked) == (classes != KNOWN)


def test_a_doubted_column_is_unknown_in_children_until_a_rule_names_it(manifest):
    code = f"select id, {IF} id {ELSE} mail {END} as c from t"
    manifest.model("m", code, kind="incremental", compiled_code=f"select id, id as c from {USERS}")
    manifest.model("child", 'select c from "shop"."mart"."m"', parents=["model.p.m"])
    assert manifest.classes("mart.child")["c"].startswith("unknown")
    manifest.policy["columns"] = {"mart.m": {"c": "mail"}}
    assert manifest.classes("mart.child") == {"c": "tagged mail"}
    manifest.run("check")


@pytest.mark.parametrize(
    ("column", "hook", "error"),
    [
        ("mail", "grant select on {{ this }} to intern", "a GRANT, run by the model `m`"),
        ("mail", "{{ share() }}", "a GRANT in the macro `share`, run by the model `m`"),
        ("mail", "{{ indirectly() }}", "a GRANT in the macro `share`, run by the model `m`"),
        ("id", "GRANT SELECT ON ALL TABLES IN SCHEMA mart TO intern", "a GRANT, run by the model `m`"),
        ("mail", "{{ var('sharing')[1] }}", "a GRANT, run by the model `m`"),
        ("mail", "{% do apply_grants(this, {'select': ['intern']}) %}", "a GRANT, run by the model `m`"),
        ("id", "{{ get_grant_sql(ref('n'), 'select', ['intern']) }}", "a GRANT, run by the model `m`"),
        ("id", "{{ share() }}", None),
        ("mail", "grant usage on schema mart to intern", None),
        ("mail", "analyze {{ this }} -- grant select on it to nobody", None),
    ],
)
def test_a_grant_that_a_build_would_run_fails_the_check(manifest, column, hook, error):
    manifest.policy["roles"] = ROLES
    macro(manifest, "share", "grant select on {{ this }} to intern")
    macro(manifest, "indirectly", "{{ share() }}")
    (manifest.project / "p/dbt_project.yml").write_text("vars: {sharing: [analyze, grant all on mart.m to intern]}")
    manifest.model("m", f"select {column} from {USERS}", config={"materialized": "table", "post-hook": [{"sql": hook}]})
    printed = manifest.run("check", status=int(error is not None)).stderr
    assert error in printed if error else "GRANT" not in printed


def test_a_grant_at_the_end_of_a_run_fails_the_check(manifest):
    manifest.policy["roles"] = ROLES
    macro(manifest, "open_up", "{% do run_query('grant select on all tables in schema mart to intern') %}")
    hook = {"resource_type": "operation", "package_name": "other", "name": "other-on-run-end-0"}
    manifest.nodes["operation.other.0"] = hook | {"raw_code": "{{ open_up() }}"}
    manifest.model("m", f"select mail from {USERS}")
    assert "a GRANT in the macro `open_up`, run by `on-run-end` of `other`" in manifest.errors()
    manifest.nodes["operation.other.0"] = hook | {
        "raw_code": "{{ env_var('LAST') }}",
        "compiled_code": "grant select on mart.m to intern",
    }
    assert "a GRANT, run by `on-run-end` of `other`" in manifest.errors()
