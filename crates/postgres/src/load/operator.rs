//! Someone who has signed in to the page.

use bokashi_connector::load::{AccessWork, Entry, Loader, Operator};
use bokashi_policy::{Load, Policy, Problem};

use super::Loads;
use crate::connect::Session;
use crate::live::Database;
use crate::{AUDIT_SCHEMA, Conninfo};

pub(crate) struct Login(pub Conninfo);

impl Operator for Login {
    fn user(&self) -> &str {
        self.0.user()
    }

    fn loads(&self) -> Result<Vec<(String, Vec<Entry>)>, Problem> {
        let loads = Loads::open(&self.0)?;
        loads.names()?.into_iter().map(|name| loads.history(&name).map(|history| (name, history))).collect()
    }

    fn loader<'a>(
        &'a self,
        name: &'a str,
        rules: &'a Load,
        is_dry: bool,
    ) -> Result<Option<Box<dyn Loader + 'a>>, Problem> {
        let loads = Loads::open(&self.0)?;
        let is_own = loads.names()?.iter().any(|own| own == name);
        Ok(is_own.then(|| Box::new(loads.into_loader(name, rules, is_dry)) as _))
    }

    fn may_read_trail(&self) -> Result<bool, Problem> {
        Ok(Session::open(&self.0)?.value(&format!(
            "exists (select from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = relnamespace
            where (nspname, relname) = ('{AUDIT_SCHEMA}', 'events')
                and has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select'))"
        ))?)
    }

    fn with_access<'p>(&self, policy: &'p Policy, work: AccessWork<'_, 'p>) -> Result<(), Problem> {
        work(Box::new(Database::open(&self.0, &policy.key_table.clone()?)?));
        Ok(())
    }
}
