//! The ways in which engines' access control differs.

use crate::LiveRole;
use bokashi_policy::{Code, Problem};

#[derive(Debug, Clone, Copy)]
pub struct Platform {
    /// Whether masks sit on the tables themselves, and not in views beside them.
    pub masks_in_place: bool,
    pub view_schema_suffix: &'static str,
    /// Whether a view holds on to its table, so that whoever rebuilds that must be able to drop it.
    pub views_bind_tables: bool,
    pub has_column_grants: bool,
    pub has_future_grants: bool,
    pub has_warehouses: bool,
    /// Whether it has what goes beyond a tier on each table, such as `sees`.
    pub has_fine_access: bool,
    /// Whether a failed `apply` is rolled back.
    pub is_atomic: bool,
    /// In bytes.
    pub longest_name: usize,
    pub table_privileges: &'static [&'static str],
    /// The privilege that opens a database.
    pub connect: &'static str,
    /// The one by which a query can use the key.
    pub read_key: &'static str,
    /// Those that let a role build in a schema.
    pub create: &'static [&'static str],
    /// A typed name, as the catalog holds it.
    pub spell: fn(&str) -> String,
    /// The name that SQL gives to a table or column that it creates without quotes.
    pub new_name: fn(&str) -> String,
    /// Stands before a user's name, where users and roles can share one.
    pub user_prefix: &'static str,
    /// What it calls a routine that runs with its owner's rights.
    pub routine: &'static str,
}

impl Platform {
    /// The role's keys that this engine would not enforce.
    pub(crate) fn refusals(&self, LiveRole { key, rules, .. }: &LiveRole) -> Vec<Problem> {
        let used = [
            ("sees", rules.sees.first().map(|it| &it.0.span)),
            ("rows", rules.rows.first().map(|it| &it.tables.span)),
            ("on_request", rules.on_request.as_ref().map(|it| &it.span)),
            ("!", rules.excluded.first().map(|it| &it.span)),
        ];
        let refuse = |(name, span)| {
            let problem =
                Code::Unsupported.error(format!("the role `{key}` uses `{name}`, which only PostgreSQL enforces"));
            Some(problem.at(span?).help("remove it, or limit the role with `targets`"))
        };
        used.into_iter().filter(|_| !self.has_fine_access).filter_map(refuse).collect()
    }
}

/// Standard SQL's ways, which are PostgreSQL's.
impl Default for Platform {
    fn default() -> Platform {
        Platform {
            masks_in_place: false,
            view_schema_suffix: "_masked",
            views_bind_tables: true,
            has_column_grants: true,
            has_future_grants: false,
            has_warehouses: false,
            has_fine_access: true,
            is_atomic: true,
            longest_name: 63,
            table_privileges: &[
                "SELECT",
                "INSERT",
                "UPDATE",
                "DELETE",
                "TRUNCATE",
                "REFERENCES",
                "TRIGGER",
                "MAINTAIN",
            ],
            connect: "CONNECT",
            read_key: "SELECT",
            create: &["CREATE"],
            spell: str::to_owned,
            new_name: str::to_ascii_lowercase,
            user_prefix: "",
            routine: "SECURITY DEFINER function",
        }
    }
}
