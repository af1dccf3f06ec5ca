//! The loads of someone who has signed in to the page with their own Snowflake user.

use std::sync::{Arc, Mutex};

use bokashi_connector::load::{self, Entry, Operator, SignIn};
use bokashi_connector::locked;
use bokashi_mask::Ident;
use bokashi_policy::{Code, Load, Policy, Problem, Role};
use serde_json::json;

use super::Loader;
use crate::Address;
use crate::admin_schema::AdminSchema;
use crate::connect::{Account, Session};

#[derive(Clone)]
pub(crate) struct Portal {
    account: Account,
    home: AdminSchema,
    database: String,
    role_prefix: String,
    loads: Vec<Served>,
}

#[derive(Clone)]
struct Served {
    name: String,
    rules: Load,
    /// The roles that may run it, each with its warehouses.
    operators: Vec<(String, Vec<String>)>,
}

struct Login {
    portal: Portal,
    session: Arc<Session>,
    /// The session has one role at a time.
    turn: Mutex<()>,
}

impl Portal {
    /// Of the connection it takes only the account and the warehouse.
    pub fn new(address: &Address, policy: &Policy, role_prefix: &str) -> Result<Portal, Problem> {
        let (home, mut account) = (AdminSchema::of(&policy.snowflake.clone()?), Account::of(&address.connection)?);
        home.require_named()?;
        account.role = None;
        let mut loads = Vec::new();
        for (name, rules) in &policy.loads {
            let rules = rules.as_ref().map_err(Problem::clone)?.clone();
            let spell = |name: &str| Ident::typed(name).in_snowflake();
            let roles = policy.roles.iter().filter(|(key, _)| rules.operators.contains(key));
            let operator = |(key, role): (&String, &Role)| {
                let prefix = if role.external { String::new() } else { spell(role_prefix) };
                (prefix + &spell(key), role.warehouses.iter().map(|it| spell(it)).collect())
            };
            let operators = roles.filter_map(|(key, role)| Some((key, role.as_ref().ok()?))).map(operator).collect();
            loads.push(Served { name: name.clone(), rules, operators });
        }
        Ok(Portal { account, home, database: address.database.clone(), role_prefix: role_prefix.into(), loads })
    }
}

impl load::Portal for Portal {
    fn takes_passcode(&self) -> bool {
        true
    }

    fn sign_in(&self, user: &str, password: &str, passcode: Option<&str>) -> Result<SignIn, Problem> {
        match Session::sign_in(self.account.clone(), user, password, passcode) {
            Ok(session) => {
                Ok(SignIn::Accepted(Arc::new(Login { portal: self.clone(), session, turn: Mutex::default() })))
            }
            Err(failure) if failure.is_wrong_credential() => Ok(SignIn::Rejected),
            Err(failure) => Err(failure.into()),
        }
    }
}

impl Login {
    /// As the first of the load's roles that the user holds. `None` if they hold none.
    fn as_operator<'a>(&'a self, served: &Served, load: (&'a str, &'a Load)) -> Result<Option<Loader<'a>>, Problem> {
        let (turn, Portal { account, home, database, role_prefix, .. }) = (Some(locked(&self.turn)), &self.portal);
        for (role, warehouses) in &served.operators {
            match self.session.assume(
                role,
                &Vec::from_iter(warehouses.iter().chain(&account.warehouse).chain(&self.session.warehouse)),
            ) {
                Ok(()) => {
                    let mut loader = Loader::new(self.session.clone(), home.clone(), (database, role_prefix), load);
                    (loader.role, loader.turn) = (role.clone(), turn);
                    return Ok(Some(loader));
                }
                Err(failure) if failure.is_refusal() => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(None)
    }
}

impl Operator for Login {
    fn user(&self) -> &str {
        &self.session.user
    }

    fn loads(&self) -> Result<Vec<(String, Vec<Entry>)>, Problem> {
        let mut own = Vec::new();
        for served in &self.portal.loads {
            let Some(loader) = self.as_operator(served, (&served.name, &served.rules))? else { continue };
            match loader.ask(&json!({ "action": "history" })) {
                Ok(answer) => own.push((served.name.clone(), answer.history)),
                Err(problem) if problem.code == Code::PermissionDenied => {}
                Err(problem) => return Err(problem),
            }
        }
        Ok(own)
    }

    fn loader<'a>(
        &'a self,
        name: &'a str,
        rules: &'a Load,
        is_dry: bool,
    ) -> Result<Option<Box<dyn load::Loader + 'a>>, Problem> {
        let Some(served) = self.portal.loads.iter().find(|it| it.name == name) else { return Ok(None) };
        Ok(self.as_operator(served, (name, rules))?.map(|mut loader| {
            loader.is_dry = is_dry;
            Box::new(loader) as _
        }))
    }
}
