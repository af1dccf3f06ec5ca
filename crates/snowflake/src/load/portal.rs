//! Someone who has signed in to the page with their own Snowflake user.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use bokashi_connector::load::{self, AccessWork, Entry, Operator, SignIn};
use bokashi_connector::locked;
use bokashi_mask::Ident;
use bokashi_policy::{Code, Load, Policy, Problem, Role};
use serde_json::json;

use super::Loader;
use crate::admin_schema::AdminSchema;
use crate::connect::{Account, Failure, Session};
use crate::live::Database;
use crate::trail::TrailTable;
use crate::{Address, ident};

#[derive(Clone)]
pub(crate) struct Portal {
    account: Account,
    home: AdminSchema,
    address: Address,
    role_prefix: String,
    /// Of all the policy's roles.
    warehouses: Vec<String>,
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
        let (spell, mut loads) = (|name: &str| Ident::typed(name).in_snowflake(), Vec::new());
        for (name, rules) in &policy.loads {
            let rules = rules.as_ref().map_err(Problem::clone)?.clone();
            let roles = policy.roles.iter().filter(|(key, _)| rules.operators.contains(key));
            let operator = |(key, role): (&String, &Role)| {
                let prefix = if role.external { String::new() } else { spell(role_prefix) };
                (prefix + &spell(key), role.warehouses.iter().map(|it| spell(it)).collect())
            };
            let operators = roles.filter_map(|(key, role)| Some((key, role.as_ref().ok()?))).map(operator).collect();
            loads.push(Served { name: name.clone(), rules, operators });
        }
        let all = policy.roles.iter().flat_map(|(_, role)| role).flat_map(|role| &role.warehouses);
        let warehouses = BTreeSet::from_iter(all.map(|it| spell(it))).into_iter().collect();
        Ok(Portal { account, home, address: address.clone(), role_prefix: role_prefix.into(), warehouses, loads })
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
        let (turn, Portal { account, home, address, role_prefix, .. }) = (Some(locked(&self.turn)), &self.portal);
        for (role, warehouses) in &served.operators {
            match self.session.assume(
                role,
                &Vec::from_iter(warehouses.iter().chain(&account.warehouse).chain(&self.session.warehouse)),
            ) {
                Ok(()) => {
                    let mut loader =
                        Loader::new(self.session.clone(), home.clone(), (&address.database, role_prefix), load);
                    (loader.role, loader.turn) = (role.clone(), turn);
                    return Ok(Some(loader));
                }
                Err(failure) if failure.is_refusal() => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(None)
    }

    /// The right to ask, to approve or to read the trail may lie with any of the user's roles. A load must have one alone.
    fn with_all_roles<T>(&self, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
        let (_turn, session) = (locked(&self.turn), &self.session);
        let secondary = |roles| {
            let outcome = session.execute(&format!("use secondary roles {roles}"));
            outcome.or_else(|failure| if failure.is_pinned() { Ok(()) } else { Err(failure) })
        };
        session.assume(&session.role, &[])?;
        secondary("all")?;
        let warehouses = session.warehouse.iter().chain(&self.portal.account.warehouse).chain(&self.portal.warehouses);
        // Without one, the work says what it lacks.
        let _ = warehouses.map(|it| session.execute(&format!("use warehouse {}", ident(it)))).find(Result::is_ok);
        let outcome = work();
        secondary("none")?;
        outcome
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

    fn may_read_trail(&self) -> Result<bool, Problem> {
        let trail = TrailTable { home: &self.portal.home, database: &self.portal.address.database };
        self.with_all_roles(|| Ok(trail.may_read(&self.session).or_else(Failure::or_none)?))
    }

    fn with_access<'p>(&self, policy: &'p Policy, work: AccessWork<'_, 'p>) -> Result<(), Problem> {
        self.with_all_roles(|| {
            work(Box::new(Database::in_session(self.session.clone(), &self.portal.address, policy, false)?));
            Ok(())
        })
    }
}
