//! A view finds its tables and columns by name, and a migration can give a name to other data. So a masked view
//! works only while all that lies beneath it is as `apply` found it.

use std::collections::BTreeMap;

use bokashi_connector::{digest, joined};

use super::store::OWN_DATABASE;
use crate::catalog::Privileges;
use crate::connect::{Failure, Session};
use crate::{all_of, ident, literal, qualified};

/// Of a row of `information_schema.columns`. No setting of the reader's changes it.
const COLUMN_DIGEST: &str = "cast(conv(left(sha2(concat_ws(' ', ordinal_position, cast(column_name as binary), \
    cast(column_type as binary), cast(is_nullable as binary)), 256), 15), 16, 10) as unsigned)";
const VIEW_DIGEST: &str = "sha2(view_definition, 256)";
/// A missing column, another number of columns, and types that do not go together.
const MISMATCHES: &str = "1054, 1222, 6135";
/// The server's own number for a view that no longer fits its tables.
const INVALID_VIEW: u16 = 1356;
pub(super) const CREATE_FUNCTION: &str = "create function ";

/// A table or a view, as it is now.
#[derive(Default)]
struct Shape {
    column_count: usize,
    column_digest: u64,
    /// The names and types of the columns that `*` gives.
    visible: Vec<[String; 2]>,
    /// In Unix time. MySQL sets it anew with each ALTER TABLE.
    created: u64,
    /// A view's.
    query_digest: Option<String>,
}

pub(super) struct Guards {
    database: String,
    shapes: BTreeMap<String, Shape>,
    /// MySQL's UUID. `None` on MariaDB, whose guards need no function.
    server: Option<String>,
    /// Those that exist, for any database.
    functions: Vec<String>,
    pub may_create_functions: bool,
}

#[derive(Clone)]
pub(super) struct Guard {
    /// It is true, or it fails.
    pub condition: String,
    /// The name of the function that it calls, and the statements that create that.
    pub function: Option<(String, [String; 2])>,
}

impl Guards {
    /// It must come before the catalog is read, so that a migration between the two leaves a view closed.
    pub fn read(session: &Session, database: &str) -> Result<Guards, Failure> {
        let (here, mut shapes) = (format!("table_schema = {}", literal(database)), BTreeMap::<_, Shape>::new());
        for [table, column_digest, name, ty, extra] in session.rows(&format!(
            "select table_name, {COLUMN_DIGEST}, column_name, data_type, extra from information_schema.columns \
             where {here} order by ordinal_position"
        ))? {
            let shape = shapes.entry(table).or_default();
            shape.column_count += 1;
            shape.column_digest ^= column_digest.parse().unwrap_or(0);
            shape.visible.extend((!extra.contains("INVISIBLE")).then_some([name, ty]));
        }
        let views = format!("select table_name, {VIEW_DIGEST} from information_schema.views where {here}");
        for [view, query_digest] in session.rows(&views)? {
            shapes.entry(view).or_default().query_digest = Some(query_digest);
        }
        let (database, functions) = (database.into(), Vec::new());
        if session.is_mariadb {
            return Ok(Guards { database, shapes, server: None, functions, may_create_functions: true });
        }
        let times =
            format!("select table_name, unix_timestamp(create_time) from information_schema.tables where {here}");
        for [table, created] in session.rows(&times)? {
            shapes.entry(table).or_default().created = created.parse().unwrap_or(0);
        }
        let needs_super = session.value("select @@log_bin and not @@log_bin_trust_function_creators");
        Ok(Guards {
            database,
            shapes,
            server: Some(session.value("select @@server_uuid")?),
            functions: session.column(&format!(
                "select routine_name from information_schema.routines where routine_schema = '{OWN_DATABASE}'"
            ))?,
            may_create_functions: !needs_super.is_ok_and(|it| it == "1") || Privileges::of(session)?.is_super(),
        })
    }

    /// The functions that exist for a masked view.
    pub fn functions_of(&self, view: &str) -> Vec<&String> {
        let prefix = self.function_prefix(view);
        self.functions.iter().filter(|it| it.starts_with(&prefix)).collect()
    }

    /// A dump leaves routines out unless it is asked for them.
    pub fn has_lost_function(&self, view: &str) -> bool {
        self.server.is_some() && self.functions_of(view).is_empty()
    }

    fn function_prefix(&self, view: &str) -> String {
        format!("guard_{}_", &digest(&qualified(&self.database, view))[..16])
    }

    /// For the masked view of this name, over these tables and views.
    pub fn guard(&self, view: &str, beneath: &[&str]) -> Guard {
        let unknown = Shape::default();
        let beneath = || beneath.iter().map(|&name| (name, self.shapes.get(name).unwrap_or(&unknown)));
        let Some(server) = &self.server else {
            let each = beneath().map(|(name, shape)| format!("(select 1 union all {})", self.change_of(name, shape)));
            return Guard { condition: all_of(each), function: None };
        };
        // MySQL shows a view only the catalog that its reader may see, but shows a function its definer's.
        let body = format!(
            "begin\n    declare is_same boolean;\n    declare continue handler for {MISMATCHES} set is_same = false;\n{}    return true;\nend",
            String::from_iter(beneath().map(|(name, shape)| self.check(name, shape, server)))
        );
        // A name of its own keeps the new function from opening the earlier view.
        let name = format!("{}{}", self.function_prefix(view), digest(&body));
        let (path, newest) = (qualified(OWN_DATABASE, &name), beneath().map(|(_, it)| it.created).max().unwrap_or(0));
        let creation = [
            // A change within the same second would have the same time.
            format!("do sleep(unix_timestamp() <= {newest})"),
            format!(
                "{CREATE_FUNCTION}{path}() returns boolean deterministic reads sql data sql security definer\n{body}"
            ),
        ];
        // The optimizer puts off a bare call, but not a subquery that aggregates.
        Guard { condition: format!("(select max({path}()))"), function: Some((name, creation)) }
    }

    fn row_of(&self, name: &str) -> String {
        format!("table_schema = {} and table_name = {}", literal(&self.database), literal(name))
    }

    /// A query that has a row if the catalog describes the relation otherwise. Columns after its last do not count.
    fn change_of(&self, name: &str, shape: &Shape) -> String {
        let (row, Shape { column_count, column_digest, .. }) = (self.row_of(name), shape);
        match &shape.query_digest {
            Some(query) => format!(
                "select 1 from information_schema.views where {row} having coalesce(max({VIEW_DIGEST}), '') <> '{query}'"
            ),
            None => format!(
                "select 1 from information_schema.columns where {row} and ordinal_position <= {column_count} \
                 having bit_xor({COLUMN_DIGEST}) <> {column_digest}"
            ),
        }
    }

    /// The part of a function that fails if the relation has changed.
    fn check(&self, name: &str, shape: &Shape, server: &str) -> String {
        let mut tests = vec![format!("not exists ({})", self.change_of(name, shape))];
        if shape.query_digest.is_none() {
            // A replica that began as a dump has times of its own, and no `apply` could open its views.
            tests.push(format!(
                "(@@server_uuid <> {} or exists (select 1 from information_schema.tables where {} and create_time = from_unixtime({})))",
                literal(server),
                self.row_of(name),
                shape.created
            ));
            tests.push(self.keeps_order(name, shape));
        }
        let message = literal(&format!("`{name}` has changed: check its rules, and run `bokashi apply`"));
        format!(
            "    set is_same = {};\n    if is_same is not true then\n        \
             signal sqlstate 'HY000' set mysql_errno = {INVALID_VIEW}, message_text = {message};\n    end if;\n",
            tests.join("\n        and ")
        )
    }

    /// A transaction sees the catalog as it was at its start, and the table as it is now. So this asks the table
    /// itself: a UNION takes its names from there, and its values by position.
    fn keeps_order(&self, name: &str, shape: &Shape) -> String {
        let place = |([name, ty], position): (&[String; 2], usize)| {
            let column = format!("places.{}", ident(name));
            match ty.as_str() {
                "vector" => (column, format!("string_to_vector('[{position}]')")),
                "binary" => (format!("trim(trailing x'00' from {column})"), position.to_string()),
                _ => (column, position.to_string()),
            }
        };
        let (columns, positions): (Vec<_>, Vec<_>) = shape.visible.iter().zip(1..).map(place).unzip();
        format!(
            "(select {} from (select * from {} where false union all select {}) as places)",
            all_of(columns.iter().zip(&positions).map(|(column, position)| format!("{column} = {position}"))),
            qualified(&self.database, name),
            joined(&positions)
        )
    }
}
