//! The settings that a database has of its own.

use bokashi_policy::{Code, Problem, listed};
use tokio_postgres::error::SqlState;

use super::{Destination, Site};
use crate::{ident, literal};

/// Those that decide what a query or a value means. Others guard or tune one server, or hold an application's secrets.
pub(crate) const CARRIED_SETTINGS: &str = "('search_path', 'TimeZone', 'DateStyle', 'IntervalStyle',
    'default_text_search_config', 'lc_monetary', 'lc_numeric', 'lc_time', 'standard_conforming_strings', 'array_nulls',
    'transform_null_equals', 'default_transaction_isolation')";

impl Destination {
    /// Gives the site those of the database that it replaces, or else the source's. Warns of any that the server refuses.
    pub(super) fn carry_settings(&self, site: &Site) -> Result<Option<Problem>, Problem> {
        let source = self.contents.source.iter().map(|source| &source.database);
        let databases = source.chain(self.existing.iter().map(|existing| &existing.database));
        let settings = std::collections::BTreeMap::from_iter(databases.flat_map(|database| &database.settings));
        let (database, mut refused) = (ident(site.session.server.database()), Vec::new());
        for (name, value) in settings {
            let statement = match name.as_str() {
                // As one literal, the list would be taken for one name.
                "search_path" => format!(
                    "select pg_catalog.set_config('search_path', {}, true); alter database {database} set search_path from current",
                    literal(value)
                ),
                _ => format!("alter database {database} set {name} = {}", literal(value)),
            };
            refused.extend(site.attempt(&statement, &[SqlState::INVALID_PARAMETER_VALUE])?.map(|_| name));
        }
        let message =
            format!("not copied, since the server does not know their values: the settings {}", listed(&refused));
        Ok((!refused.is_empty()).then(|| Code::NotCopied.warning(message)))
    }
}
