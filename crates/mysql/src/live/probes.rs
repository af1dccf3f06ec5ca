//! The logins through which `verify` asks. Setting a role adds to a session's own rights, so each role needs one.
//!
//! Each has a password that only this process knows, signs in only from this host, and is dropped at the end.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use bokashi_connector::{joined, key};
use bokashi_policy::Problem;

use super::accounts::Account;
use super::read::Snapshot;
use crate::connect::{Failure, Session};
use crate::{ident, literal};

pub(super) const PROBE_PREFIX: &str = "bokashi_verify_";

/// Its relation, its filter, and the rows that it skips.
type SampleId = (usize, Option<String>, u64);

#[derive(Default)]
pub(super) struct Probes {
    /// By the role or login that each stands for.
    open: RefCell<BTreeMap<String, Rc<Probe>>>,
    created: RefCell<Vec<Account>>,
    /// The policy's roles.
    pub expected: RefCell<Vec<String>>,
    /// The end of the query that gives a sample through a view.
    pub windows: RefCell<BTreeMap<SampleId, String>>,
}

pub(super) struct Probe {
    pub session: Session,
    /// Those among which it must choose, since MariaDB sets one role at a time.
    choices: Vec<Account>,
}

impl Probe {
    /// With whichever of its roles allows it.
    pub fn attempt<T>(&self, ask: impl Fn(&Session) -> Result<T, Failure>) -> Result<T, Failure> {
        let mut outcome = ask(&self.session);
        for role in &self.choices {
            if outcome.as_ref().is_err_and(Failure::is_denial) {
                outcome = self.session.execute(&format!("set role {}", role.sql())).and_then(|()| ask(&self.session));
            }
        }
        outcome
    }
}

impl Snapshot<'_> {
    /// `None` if there is no such role or login.
    pub fn probe(&self, name: &str) -> Result<Option<Rc<Probe>>, Problem> {
        if !self.accounts.exists(name) {
            return Ok(None);
        }
        if let Some(probe) = self.probes.open.borrow().get(name) {
            return Ok(Some(Rc::clone(probe)));
        }
        let probe = Rc::new(self.new_probe(name).map_err(|failure| {
            let help = "connect as the login that ran `apply`, or as one that may create users and grant these roles";
            failure.within(format!("no login can be made to ask as `{name}`")).help(help)
        })?);
        self.probes.open.borrow_mut().insert(name.into(), Rc::clone(&probe));
        Ok(Some(probe))
    }

    pub fn open_probes(&self) -> Vec<Rc<Probe>> {
        self.probes.open.borrow().values().cloned().collect()
    }

    fn new_probe(&self, name: &str) -> Result<Probe, Failure> {
        let (own, accounts) = (&self.live.session, &self.accounts);
        if self.probes.created.borrow().is_empty() {
            self.drop_abandoned()?;
        }
        let host = own.value("select substring_index(user(), '@', -1)")?;
        let account = Account::new(format!("{PROBE_PREFIX}{}", key::drawn()?.fingerprint()), host);
        // It has each kind of character that a server's rules may ask for.
        let password = format!("Aa1!{}", key::drawn()?.expose());
        own.lock(&account.user, Duration::ZERO)?;
        own.execute(&format!(
            "create user {} identified by {} password expire interval 1 day",
            account.sql(),
            literal(&password)
        ))?;
        self.probes.created.borrow_mut().push(account.clone());
        // A login cannot be granted, so it is imitated.
        let (logins, mut roles): (Vec<_>, Vec<_>) =
            accounts.named(name).into_iter().partition(|it| accounts.can_sign_in(it));
        let held = accounts.memberships.iter().filter(|(_, member, _)| logins.contains(member));
        roles.extend(BTreeSet::from_iter(held.map(|(role, ..)| role.clone())));
        roles.iter().try_for_each(|role| own.execute(&format!("grant {} to {}", role.sql(), account.sql())))?;
        for grant in accounts.grants.iter().filter(|it| logins.contains(&it.account) && it.privilege != "GRANT OPTION")
        {
            let column = grant.column.as_ref().map(|it| format!(" ({})", ident(it))).unwrap_or_default();
            match own.execute(&format!("grant {}{column} on {} to {}", grant.privilege, grant.on, account.sql())) {
                Err(failure) if failure.is_missing() => {}
                outcome => outcome?,
            }
        }
        let session = Session::on_server(&self.live.address.used_by(&account.user, &password))?;
        let set = if own.is_mariadb { roles.len().min(1) } else { roles.len() };
        if set > 0 {
            session.execute(&format!("set role {}", joined(roles[..set].iter().map(Account::sql))))?;
        }
        Ok(Probe { session, choices: if set < roles.len() { roles } else { Vec::new() } })
    }

    /// Those of a run that was killed.
    fn drop_abandoned(&self) -> Result<(), Failure> {
        let session = &self.live.session;
        let query =
            format!("select User, Host from mysql.user where left(User, {}) = '{PROBE_PREFIX}'", PROBE_PREFIX.len());
        for [user, host] in session.rows(&query)? {
            if !session.is_locked(&user)? {
                session.execute(&format!("drop user if exists {}", Account::new(user, host).sql()))?;
            }
        }
        Ok(())
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        self.probes.open.take();
        // What stays behind goes with the next run.
        for account in self.probes.created.take() {
            drop(self.live.session.execute(&format!("drop user if exists {}", account.sql())));
        }
    }
}
