//! The functions through which masked views run `sql` masks. An error's message may quote the raw value, and only a
//! function can catch one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bokashi_access::{FUNCTION_SCHEMA, MaskFunction, Model, Path, Strength};
use bokashi_mask::{Dialect, Ident, Mask, Type, render};
use bokashi_policy::{Code, Problem};
use regex::Regex;
use serde::Deserialize;

use super::{Database, path_sql};
use crate::connect::Failure;
use crate::literal;

const VALUE: &str = "bokashi value";
const ARGUMENTS: &str = "anyelement, record";

static READS_TABLES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?is)\bselect\b.*\bfrom\b").ok());
static ASKS_FOR_READER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)\b(current_user|current_role|user|pg_has_role|has_\w+_privilege)\b").ok());

#[derive(Deserialize)]
struct FunctionRow {
    name: String,
    #[serde(flatten)]
    function: MaskFunction,
}

impl Database {
    pub(super) fn mask_functions(&self) -> Result<BTreeMap<Path, MaskFunction>, Failure> {
        let rows: Vec<FunctionRow> = self.rows(&format!(
            "select proname as name, prosrc as body, prosecdef as has_owner_s_rights
            from pg_proc p join pg_namespace n on n.oid = pronamespace
            where nspname = {} and IS_MASKED_SCHEMA and (oidvectortypes(proargtypes) = '{ARGUMENTS}' or (proname ~ '^rows_' and pronargs = 0))",
            literal(FUNCTION_SCHEMA)
        ))?;
        Ok(rows.into_iter().map(|it| (Path { schema: FUNCTION_SCHEMA.into(), name: it.name }, it.function)).collect())
    }
}

/// A view reads tables with its owner's rights, and calls functions with its reader's. So does this, as far as it can.
pub(super) fn definition(mask: &Mask) -> Result<Option<MaskFunction>, Problem> {
    let column = bokashi_mask::Column { name: Ident::exact(VALUE), ty: Type::TEXT, by_type: Type::TEXT };
    let Ok(expression) = render(mask, &column, &[], Dialect::Postgres).map(|it| it.to_string()) else {
        return Ok(None);
    };
    let has = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|it| it.is_match(&expression));
    if has(&READS_TABLES) && has(&ASKS_FOR_READER) {
        let mask = Strength::of(mask);
        let problem = format!("the mask {} has a subquery and so runs as its owner, yet asks who reads", mask.name());
        return Err(Code::MaskMismatch
            .error(problem)
            .help("compare with `session_user`, or give those readers a tier of their own"));
    }
    let body = format!(
        "
#variable_conflict use_column
begin
    $0 := (select {expression} from (select \"bokashi row\".*) as \"bokashi columns\");
    return $0;
exception
    when syntax_error_or_access_rule_violation then
        raise exception 'a sql mask cannot run as %', current_user using errcode = sqlstate,
            hint = 'It needs USAGE on the schemas of the functions and types that the mask names.';
    when others or assert_failure then
        return null;
end
"
    );
    Ok(Some(MaskFunction { body, has_owner_s_rights: has(&READS_TABLES) }))
}

/// `expression` is the mask as it would stand in the view, where it is never run: the server checks it, and keeps
/// what it names from being dropped.
pub(super) fn call(mask: &Mask, value: &str, table: &str, expression: &str) -> String {
    format!("case when false then {expression} else {}({value}, {table}.*) end", path_sql(&Model::function_of(mask)))
}

/// Names are looked up as for the connected role, and never among a reader's temporary objects. A notice or a warning
/// could quote the value as an error does.
pub(super) fn create(path: &Path, function: &MaskFunction) -> Vec<String> {
    let (name, rights) = (path_sql(path), if function.has_owner_s_rights { "definer" } else { "invoker" });
    if Model::is_row_function(path) {
        // With no setting of its own, the server can put its query in the view's.
        let head =
            format!("{name}() returns table (part oid, place tid) language sql stable parallel safe security invoker");
        let grant = format!("grant execute on function {name}() to public");
        return vec![format!("create or replace function {head} as {}", literal(&function.body)), grant];
    }
    vec![
        "set local search_path to default".into(),
        "select pg_catalog.set_config('search_path', pg_catalog.concat(pg_catalog.string_agg(pg_catalog.quote_ident(name) || ', ', ''), 'pg_temp'), true) \
        from pg_catalog.unnest(pg_catalog.current_schemas(false)) as name".into(),
        format!(
            "create or replace function {name}(\"{VALUE}\" anyelement, \"bokashi row\" record) returns anyelement \
            language plpgsql stable security {rights} set search_path from current \
            set client_min_messages = error as {}",
            literal(&function.body)
        ),
        "set local search_path = pg_catalog, pg_temp".into(),
        format!("grant execute on function {name}({ARGUMENTS}) to public"),
    ]
}

pub(super) fn drop(path: &Path) -> String {
    format!("drop function {}({})", path_sql(path), if Model::is_row_function(path) { "" } else { ARGUMENTS })
}
