//! A schema of bokashi's whose tables only its functions reach.

use super::Database;
use crate::connect::Failure;
use crate::literal;

/// Of all in the namespace `n` that decides who can do what.
const DIGEST: &str = include_str!("sql/schema_digest.sql");
const MARK: &str = "bokashi fingerprint: ";

/// These follow the statements that define it.
pub(super) fn closing(schema: &str, fingerprint: &str) -> [String; 2] {
    let (name, mark) = (literal(schema), literal(&format!("{MARK}{fingerprint} ")));
    let seal = format!(
        "begin execute (select format('comment on schema %I is %L', nspname, {mark} || {DIGEST}) from pg_namespace n where nspname = {name}); end"
    );
    [
        include_str!("sql/close_schema.sql").trim().replace("SCHEMA_NAME", &name.to_string()),
        format!("do {}", literal(&seal)),
    ]
}

/// What `closing` left, as it is now.
pub(super) enum Seal {
    Missing,
    Broken,
    Intact(String),
}

impl Database {
    pub(super) fn seal_of(&self, schema: &str) -> Result<Seal, Failure> {
        let found: Option<(Option<String>, String)> = self.session.value(&format!(
            "json_build_array(obj_description(n.oid, 'pg_namespace'), {DIGEST}) from pg_namespace n where nspname = {}",
            literal(schema)
        ))?;
        let Some((comment, digest)) = found else { return Ok(Seal::Missing) };
        let sealed =
            comment.iter().flat_map(|it| it.lines()).find_map(|it| it.strip_prefix(MARK)?.strip_suffix(&*digest));
        Ok(sealed.map_or(Seal::Broken, |it| Seal::Intact(it.trim().into())))
    }
}
