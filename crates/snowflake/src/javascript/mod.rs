//! A procedure's definition, from its plan and its code.

use bokashi_connector::digest;
use serde_json::{Value as Json, json};

use crate::admin_schema::AdminSchema;
use crate::literal;

/// In the private schema.
pub(super) const PLANS_TABLE: &str = "PROCEDURE_PLANS";
/// Snowflake advises 100 KB of source, and a load's code takes half of that.
const LONGEST_INLINE: usize = 32_000;
/// In characters, so that a statement stays under 1 MB.
const PART: usize = 150_000;

pub(super) struct Script {
    pub plan: Json,
    pub code: String,
    pub has_owner_s_rights: bool,
}

impl Script {
    pub fn fingerprint(&self) -> String {
        digest(&format!("{}{}{}", self.plan, include_str!("sql.js"), self.code))
    }

    /// The statements that create or replace it. A long plan goes in a table that only its owner can read.
    pub fn definition(&self, home: &AdminSchema, (name, arguments): (&str, &str), comment: &str) -> Vec<String> {
        let (table, text, fingerprint) = (home.private_object(PLANS_TABLE), self.plan.to_string(), self.fingerprint());
        let characters =
            Vec::from_iter(text.chars().filter(|_| self.has_owner_s_rights && text.len() > LONGEST_INLINE));
        let parts = Vec::from_iter(characters.chunks(PART).map(String::from_iter));
        let own = format!("from {table} where procedure_name = {}", literal(name));
        let query = format!("select distinct part, text {own} and fingerprint = '{fingerprint}' order by part");
        let plan = if parts.is_empty() { text } else { format!("storedPlan({}, {})", json!(query), parts.len()) };
        // The body stands between `$$`.
        let body = format!("{}\nconst plan = {};\n{}", include_str!("sql.js"), plan.replace('$', "\\u0024"), self.code);
        let create = format!(
            "create or replace procedure {}({arguments}) copy grants returns varchar language javascript comment = {} execute as {} as $$\n{body}$$",
            home.object(name),
            literal(comment),
            if self.has_owner_s_rights { "owner" } else { "caller" }
        );
        if parts.is_empty() {
            return vec![create];
        }
        let insert = |(at, part): (usize, &String)| {
            format!("insert into {table} select {}, '{fingerprint}', {at}, {}", literal(name), literal(part))
        };
        [format!("create table if not exists {table} (procedure_name varchar, fingerprint varchar, part number, text varchar)")]
            .into_iter()
            .chain(parts.iter().enumerate().map(insert))
            .chain([create, format!("delete {own} and fingerprint <> '{fingerprint}'")])
            .collect()
    }
}
