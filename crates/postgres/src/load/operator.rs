//! The loads of someone who has signed in to the page.

use bokashi_connector::load::{Entry, Loader, Operator};
use bokashi_policy::{Load, Problem};

use super::Loads;
use crate::Conninfo;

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
}
