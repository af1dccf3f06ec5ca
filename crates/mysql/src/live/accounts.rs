//! The server's accounts and their grants. Accounts that share a user's name count as one login, whatever their hosts.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{GrantOptions, Membership, Object, Observed, PUBLIC, Path, Principal, SELECT};
use bokashi_policy::{Policy, Tier};
use serde::{Deserialize, Serialize};

use super::probes::PROBE_PREFIX;
use super::store::{OWN_DATABASE, Store, membership_name};
use super::{Database, VIEW_SUFFIX};
use crate::connect::{Failure, Session};
use crate::{exact_text, literal};

const BUILT_IN: [&str; 4] = ["mysql.sys", "mysql.session", "mysql.infoschema", "mariadb.sys"];
const ON_ROWS: [&str; 4] = ["SELECT", "INSERT", "UPDATE", "DELETE"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Account {
    pub user: String,
    /// Empty for a role of MariaDB's.
    pub host: String,
}

pub(super) struct Grant {
    pub account: Account,
    pub object: Object,
    /// What stands after ON.
    pub on: String,
    pub privilege: String,
    pub column: Option<String>,
}

#[derive(Default)]
pub(super) struct Accounts {
    /// By name, each with whether it can sign in.
    all: BTreeMap<String, Vec<(Account, bool)>>,
    /// Each role with a member, and whether that may pass it on.
    pub memberships: Vec<(Account, Account, bool)>,
    /// Those on the governed database, its masked views and the key.
    pub grants: Vec<Grant>,
    pub default_roles: BTreeMap<Account, BTreeSet<Account>>,
    superusers: BTreeSet<String>,
    /// How each is above the masks in another way.
    powers: BTreeMap<String, String>,
    is_mariadb: bool,
}

impl Account {
    pub fn new(user: String, host: String) -> Account {
        Account { user, host }
    }

    /// As the policy and the reports have it.
    pub fn name(&self) -> &str {
        if self.user == "PUBLIC" && self.host.is_empty() { PUBLIC } else { &self.user }
    }

    pub fn sql(&self) -> String {
        match self.name() {
            PUBLIC if self.host.is_empty() => "public".into(),
            _ if self.host.is_empty() => literal(&self.user),
            _ => format!("{}@{}", literal(&self.user), literal(&self.host)),
        }
    }

    fn is_hidden(&self) -> bool {
        BUILT_IN.contains(&self.user.as_str()) || self.user.starts_with(PROBE_PREFIX)
    }
}

impl Accounts {
    pub fn read(live: &Database) -> Result<Accounts, Failure> {
        let (session, mut accounts) =
            (&live.session, Accounts { is_mariadb: live.session.is_mariadb, ..Accounts::default() });
        accounts.read_users(session)?;
        accounts.read_database_grants(live)?;
        accounts.read_table_grants(live)?;
        let (memberships, defaults) = match session.is_mariadb {
            true => (
                "select Role, '', User, Host, Admin_option from mysql.roles_mapping",
                "select User, Host, default_role, '' from mysql.user where default_role <> ''",
            ),
            false => (
                "select FROM_USER, FROM_HOST, TO_USER, TO_HOST, WITH_ADMIN_OPTION from mysql.role_edges",
                "select USER, HOST, DEFAULT_ROLE_USER, DEFAULT_ROLE_HOST from mysql.default_roles",
            ),
        };
        for [role, role_host, user, host, admin] in session.rows(memberships)? {
            accounts.memberships.push((Account::new(role, role_host), Account::new(user, host), admin == "Y"));
        }
        for [user, host, role, role_host] in session.rows(defaults)? {
            accounts.default_roles.entry(Account::new(user, host)).or_default().insert(Account::new(role, role_host));
        }
        accounts.memberships.retain(|(_, member, _)| !member.is_hidden());
        accounts.grants.retain(|grant| !grant.account.is_hidden());
        Ok(accounts)
    }

    fn read_users(&mut self, session: &Session) -> Result<(), Failure> {
        let is_role = if session.is_mariadb { "is_role" } else { "account_locked" };
        let query = format!(
            "select User, Host, {is_role}, Select_priv = 'Y' and 'Y' in (Super_priv, Create_user_priv), case \
             when Select_priv = 'Y' then 'may read every database' \
             when 'Y' in (Insert_priv, Update_priv, Create_user_priv, Trigger_priv, Alter_priv, Index_priv) \
             then 'may change every database or account' \
             when File_priv = 'Y' then 'may read the files of the server' \
             when Repl_slave_priv = 'Y' then 'may read the binary log' end from mysql.user"
        );
        for [user, host, is_role, is_superuser, power] in session.rows(&query)? {
            let account = Account::new(user, host);
            if !account.is_hidden() {
                let name = account.name().to_owned();
                self.superusers.extend((is_superuser == "1").then(|| name.clone()));
                self.powers.extend((!power.is_empty()).then(|| (name.clone(), power)));
                self.all.entry(name).or_default().push((account, is_role != "Y"));
            }
        }
        Ok(())
    }

    /// A database's name in a grant is a pattern.
    fn read_database_grants(&mut self, live: &Database) -> Result<(), Failure> {
        let fits = |name: &str| format!("{} like {}", literal(name), exact_text("Db"));
        let [is_own, is_key, is_ours, is_server_s] =
            [&live.database, &live.key.schema, OWN_DATABASE, "mysql"].map(fits);
        let query = format!(
            "select User, Host, Db, {is_own}, {is_key} and Select_priv = 'Y', \
             ({is_ours} or {is_server_s}) and 'Y' in (Insert_priv, Update_priv), Trigger_priv, \
             'Y' in (Alter_priv, Index_priv), concat(Select_priv, Insert_priv, Update_priv, Delete_priv) from mysql.db"
        );
        for [user, host, pattern, is_own, reads_key, changes_roles, trigger, alters, flags] in
            live.session.rows(&query)?
        {
            let (account, is_own) = (Account::new(user, host), is_own == "1");
            let power = match () {
                () if is_own && flags.starts_with('Y') => Some(format!("may read all of `{}`", live.database)),
                () if is_own && trigger == "Y" => Some(format!("may put triggers on all of `{}`", live.database)),
                // The error of a change of type, or of a unique index, quotes a value.
                () if is_own && alters == "1" => Some(format!("may alter all of `{}`", live.database)),
                () if reads_key == "1" => Some("may read the key".into()),
                () => (changes_roles == "1").then(|| "may change who holds which role".into()),
            };
            if let Some(power) = power {
                self.powers.entry(account.name().into()).or_insert(power);
            }
            // A wider pattern serves other databases too, so it is only reported.
            let is_exact = pattern.replace('\\', "") == live.database;
            let held = ON_ROWS.into_iter().zip(flags.chars()).filter(|(_, flag)| is_exact && *flag == 'Y');
            self.grants.extend(held.map(|(privilege, _)| Grant {
                account: account.clone(),
                object: Object::Future { schema: Some(live.database.clone()), kind: "tables".into() },
                on: format!("{}.*", crate::ident(&pattern)),
                privilege: privilege.into(),
                column: None,
            }));
        }
        Ok(())
    }

    fn read_table_grants(&mut self, live: &Database) -> Result<(), Failure> {
        let [own, views, schema, name] =
            [&live.database, &format!("{}{VIEW_SUFFIX}", live.database), &live.key.schema, &live.key.name]
                .map(|it| literal(it));
        let wanted = format!("where Db in ({own}, {views}) or (Db = {schema} and Table_name = {name})");
        for list in ["Table_priv, '' from mysql.tables_priv", "Column_priv, Column_name from mysql.columns_priv"] {
            for [user, host, schema, name, privileges, column] in
                live.session.rows(&format!("select User, Host, Db, Table_name, {list} {wanted}"))?
            {
                self.grants.extend(privileges.split(',').filter(|it| !it.is_empty()).map(|privilege| Grant {
                    account: Account::new(user.clone(), host.clone()),
                    on: crate::qualified(&schema, &name),
                    object: Object::Relation(Path { schema: schema.clone(), name: name.clone() }),
                    privilege: match privilege {
                        "Grant" => "GRANT OPTION".into(),
                        "Delete versioning rows" => "DELETE HISTORY".into(),
                        other => other.to_uppercase(),
                    },
                    column: Some(column.clone()).filter(|it| !it.is_empty()),
                }));
            }
        }
        Ok(())
    }

    /// A name that has none is a role that is yet to be created.
    pub fn named(&self, name: &str) -> Vec<Account> {
        let role = || vec![Account::new(name.into(), if self.is_mariadb { "" } else { "%" }.into())];
        self.all.get(name).map_or_else(role, |all| all.iter().map(|(account, _)| account.clone()).collect())
    }

    pub fn exists(&self, name: &str) -> bool {
        self.all.contains_key(name)
    }

    pub fn can_sign_in(&self, account: &Account) -> bool {
        self.all.get(account.name()).is_some_and(|all| all.iter().any(|(it, can)| it == account && *can))
    }

    /// What only some accounts of a name have is irregular, so that `apply` gives it to all.
    pub fn describe(&self, observed: &mut Observed, (store, database): (&Store, &str), policy: &Policy) {
        for (name, accounts) in self.all.iter().filter(|(name, _)| *name != PUBLIC) {
            let entry = store.roles.get(name).filter(|_| accounts.iter().all(|(_, can_sign_in)| !can_sign_in));
            if let Some((_, entry)) = entry.filter(|(home, _)| home == database) {
                observed.state.roles.insert(name.clone());
                observed.state.carriers.extend(entry.carries.clone().map(|carrier| (name.clone(), carrier)));
            }
            let principal = Principal {
                name: name.clone(),
                home: entry.map(|(home, _)| home.clone()),
                can_log_in: accounts.iter().any(|(_, can_sign_in)| *can_sign_in),
                is_superuser: self.superusers.contains(name),
                power: self.powers.get(name).cloned(),
                is_within_reach: true,
                ..Principal::default()
            };
            observed.principals.insert(name.clone(), principal);
        }
        if let Some(power) = self.powers.get(PUBLIC) {
            for principal in observed.principals.values_mut() {
                principal.power.get_or_insert(format!("{power}, as everyone may"));
            }
        }
        let terms = |name: &str, holders: usize| GrantOptions {
            is_irregular: holders < self.named(name).len(),
            ..GrantOptions::default()
        };
        let mut members = BTreeMap::<_, Vec<bool>>::new();
        for (role, member, may_pass_on) in self.memberships.iter().filter(|it| !is_creator_s(store, it)) {
            members.entry((role.name(), member.name())).or_default().push(*may_pass_on);
        }
        for ((role, member), each) in members {
            let is_unfinished = store.joining.contains(&membership_name(role, member));
            let terms = terms(member, if is_unfinished || each.contains(&true) { 0 } else { each.len() });
            observed.state.memberships.insert(Membership { role: role.into(), member: member.into() }, terms);
        }
        // An application's grant on the whole database is not bokashi's to take, unless the policy holds it to masks.
        let is_masked = |name: &str| {
            let role = policy.roles.iter().find(|(key, _)| key == name).and_then(|(_, role)| role.as_ref().ok());
            role.is_some_and(|it| it.external && it.tier != Some(Tier::RAW))
        };
        let mut holders = BTreeMap::<_, BTreeSet<&Account>>::new();
        for Grant { account, object, privilege, column, .. } in &self.grants {
            if matches!(object, Object::Future { .. })
                && !observed.state.roles.contains(account.name())
                && !is_masked(account.name())
            {
                continue;
            }
            let all = holders.entry((object, account.name(), privilege)).or_default();
            all.insert(account);
            let acl = observed.state.grants.entry(object.clone()).or_default();
            let (reach, own) = acl.entry((account.name().into(), privilege.clone())).or_default();
            reach.is_whole |= column.is_none();
            reach.columns.extend(column.clone());
            reach.columns.retain(|_| column.is_some() && !reach.is_whole);
            *own = terms(account.name(), all.len());
        }
    }

    pub fn is_superuser(&self, name: &str) -> bool {
        self.superusers.contains(name)
    }

    /// Whether a grant on the whole server or database lets it read the tables.
    pub fn reads_all(&self, name: &str) -> bool {
        self.superusers.contains(name)
            || self.grants.iter().any(|it| it.account.name() == name && it.privilege == SELECT && it.on.ends_with(".*"))
    }
}

pub(super) fn is_creator_s(store: &Store, (role, member, may_pass_on): &(Account, Account, bool)) -> bool {
    *may_pass_on && store.roles.get(role.name()).is_some_and(|(_, entry)| entry.creator.as_ref() == Some(member))
}
