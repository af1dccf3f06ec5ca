//! The ways in which engines' access control differs.

use bokashi_mask::Dialect;

#[derive(Debug, Clone, Copy)]
pub struct Platform {
    pub dialect: Dialect,
    /// Whether masks sit on the tables themselves, and not in views beside them.
    pub masks_in_place: bool,
    pub view_schema_suffix: &'static str,
    /// Whether a view holds on to its table, so that whoever rebuilds that must be able to drop it.
    pub views_bind_tables: bool,
    /// Whether each relation has an owner, who alone can rebuild it.
    pub has_owners: bool,
    pub has_column_grants: bool,
    pub has_future_grants: bool,
    pub has_warehouses: bool,
    /// Whether a grant of a role can end by itself. If not, masked views ask for their reader's leases.
    pub has_timed_grants: bool,
    /// Whether its tables and schemas have privileges that a policy cannot name.
    pub has_other_privileges: bool,
    /// Whether it has no roles of its own, and reads each user's rights and masks from a file that only `apply` changes.
    pub has_rules_file: bool,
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
}

/// Standard SQL's ways, which are PostgreSQL's.
impl Default for Platform {
    fn default() -> Platform {
        Platform {
            dialect: Dialect::Postgres,
            masks_in_place: false,
            view_schema_suffix: "_masked",
            views_bind_tables: true,
            has_owners: true,
            has_column_grants: true,
            has_future_grants: false,
            has_warehouses: false,
            has_timed_grants: false,
            has_other_privileges: false,
            has_rules_file: false,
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
        }
    }
}
