//! The tables of publications that people made in a copy. Dropping a table takes it out of them without a word.

use bokashi_policy::{Code, Problem, listed};
use serde::Deserialize;
use tokio_postgres::error::SqlState;

use super::Site;
use crate::connect::{Failure, Session};

#[derive(Deserialize, PartialEq)]
pub(super) struct Membership {
    publication: String,
    /// A table or a schema.
    member: String,
    /// Its columns and its row filter.
    details: String,
    may_add: bool,
}

impl Membership {
    pub fn all(session: &Session) -> Result<Vec<Membership>, Failure> {
        let query = match session.version {
            ..15_00_00 => {
                "select quote_ident(pubname) as publication, 'table only ' || prrelid::regclass as member, '' as details,
                pg_has_role(pubowner, 'usage') as may_add from pg_publication p join pg_publication_rel on prpubid = p.oid"
            }
            _ => include_str!("sql/memberships.sql"),
        };
        session.rows(query)
    }

    /// Those of the `earlier` that their publications have lost. It refuses if this role could not add them again.
    pub fn lost(mut earlier: Vec<Membership>, session: &Session) -> Result<Vec<Membership>, Problem> {
        let (now, remaining) = (
            Membership::all(session)?,
            session.value::<Vec<String>>("array(select quote_ident(pubname) from pg_publication)")?,
        );
        earlier.retain(|it| remaining.contains(&it.publication) && !now.contains(it));
        match listed(earlier.iter().filter(|it| !it.may_add).map(|it| &it.publication)) {
            closed if closed.is_empty() => Ok(earlier),
            closed => Err(Code::UnsafeDestination
                .error(format!("this role could not put the new tables back into the publications {closed}"))
                .help("connect as a superuser, or drop them and create them again after the copy")),
        }
    }

    /// Warns if the source no longer has its table.
    pub fn restore(&self, site: &Site) -> Result<Option<Problem>, Problem> {
        let Membership { publication, member, details, .. } = self;
        let gone = [SqlState::UNDEFINED_TABLE, SqlState::INVALID_SCHEMA_NAME];
        let failure = site.attempt(&format!("alter publication {publication} add {member} {details}"), &gone);
        let place = format!("the publication `{publication}`");
        let failure = failure.map_err(|problem| problem.within(&place).help("change or drop it in the copy"))?;
        Ok(failure.map(|it| Code::Dropped.warning(format!("{place} has lost a member: {}", it.message))))
    }
}
