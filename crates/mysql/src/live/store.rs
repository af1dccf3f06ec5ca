//! What bokashi keeps on a server: the key, what `apply` created, and the trail. Roles and views have no comments here.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Carrier, Path, Record, StaleSession};
use bokashi_connector::digest;
use bokashi_connector::marks::{self, ViewMark};
use bokashi_connector::trail::{Deed, Event};
use bokashi_mask::Key;
use bokashi_policy::{Code, ColumnId, Policy, Problem, RecordedClass};
use serde::{Deserialize, Serialize};

use super::accounts::Account;
use crate::catalog::Catalog;
use crate::connect::{Address, Failure, Session};
use crate::{ident, literal, qualified};

pub(crate) const OWN_DATABASE: &str = "bokashi";
const OPTIONS: &str = "engine = InnoDB character set utf8mb4 collate utf8mb4_bin";

/// One database's part, but for the roles, which are the whole server's. Later releases must go on reading it.
#[derive(Default)]
pub(crate) struct Store {
    pub(super) exists: bool,
    /// Each with the database that it was created for.
    pub(super) roles: BTreeMap<String, (String, RoleEntry)>,
    pub(super) record: Record,
    /// Whether `apply` created the database of the masked views.
    pub(super) has_view_schema: bool,
    /// By their names.
    pub views: BTreeMap<String, ViewEntry>,
    pub(super) sessions: Vec<StaleSession>,
    /// By `membership_name`, the memberships that `apply` has begun to give, and whose role may be no default one yet.
    pub(super) joining: BTreeSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RoleEntry {
    pub carries: Option<Carrier>,
    /// MariaDB makes this account a member, so that it can grant the role.
    pub creator: Option<Account>,
}

pub(crate) struct ViewEntry {
    pub mark: ViewMark,
    /// A digest of the view as the server had it then.
    pub seal: String,
}

pub(super) fn creation() -> Vec<String> {
    vec![
        format!("create database if not exists {OWN_DATABASE}"),
        format!(
            "create table if not exists {OWN_DATABASE}.trail (id bigint auto_increment primary key, place varchar(64) not null, \
             at datetime(6) not null, login text not null, kind text not null, summary longtext not null, \
             detail longtext not null, key (place)) {OPTIONS}"
        ),
        format!(
            "create table if not exists {OWN_DATABASE}.marks (place varchar(64), kind varchar(16), name varchar(128), \
             mark longtext not null, seal char(64), primary key (place, kind, name)) {OPTIONS}"
        ),
    ]
}

pub(super) fn membership_name(role: &str, member: &str) -> String {
    digest(&format!("{role}\0{member}"))
}

/// `seal` is an expression.
pub(super) fn set_mark(database: &str, (kind, name): (&str, &str), mark: &impl Serialize, seal: &str) -> String {
    let [database, name, mark] = [database, name, &serde_json::json!(mark).to_string()].map(literal);
    format!("replace into {OWN_DATABASE}.marks values ({database}, '{kind}', {name}, {mark}, {seal})")
}

/// A role's goes whichever database it was for.
pub(super) fn remove_mark(database: &str, (kind, name): (&str, &str)) -> String {
    let place = if kind == "role" { String::new() } else { format!(" and place = {}", literal(database)) };
    format!("delete from {OWN_DATABASE}.marks where kind = '{kind}' and name = {}{place}", literal(name))
}

impl Store {
    pub(super) fn read(session: &Session, database: &str) -> Result<Store, Failure> {
        let query = format!(
            "select place, kind, name, mark, seal from {OWN_DATABASE}.marks where kind = 'role' or place = {}",
            literal(database)
        );
        let (rows, mut store) = match session.rows(&query) {
            Err(failure) if failure.is_missing() => return Ok(Store::default()),
            rows => (rows?, Store { exists: true, ..Store::default() }),
        };
        for [place, kind, name, mark, seal] in rows {
            match &*kind {
                "role" => drop(store.roles.insert(name, (place, serde_json::from_str(&mark).unwrap_or_default()))),
                "view" => drop(
                    store.views.insert(name, ViewEntry { mark: serde_json::from_str(&mark).unwrap_or_default(), seal }),
                ),
                "record" => store.record = serde_json::from_str(&mark).unwrap_or_default(),
                "sessions" => store.sessions = serde_json::from_str(&mark).unwrap_or_default(),
                "joining" => drop(store.joining.insert(name)),
                "schema" => store.has_view_schema = true,
                _ => {}
            }
        }
        Ok(store)
    }

    pub fn read_if_allowed(session: &Session, database: &str) -> Result<Option<Store>, Failure> {
        match Store::read(session, database) {
            Err(failure) if failure.is_denial() => Ok(None),
            store => store.map(Some),
        }
    }

    pub fn is_in_use(&self) -> bool {
        !self.record.tiers.is_empty()
    }

    /// The columns that the masked views hold to be personal.
    pub fn held_columns(&self, catalog: &Catalog) -> Vec<(ColumnId, RecordedClass)> {
        let tables = catalog.tables.iter().enumerate().filter_map(|(at, it)| Some((at, it, self.views.get(&it.name)?)));
        let held = tables.flat_map(|(table, described, view)| {
            let columns = described.columns.iter().enumerate();
            columns.filter_map(move |(column, it)| {
                Some((ColumnId { table, column }, marks::held(None, Some(&view.mark), &it.name)?))
            })
        });
        held.collect()
    }
}

pub(super) fn add_to_trail(database: &str, deed: &Deed) -> String {
    let [database, kind, summary, detail] =
        [database, &deed.kind, &deed.summary, &deed.detail.to_string()].map(literal);
    format!(
        "insert into {OWN_DATABASE}.trail (place, at, login, kind, summary, detail) \
         values ({database}, utc_timestamp(6), user(), {kind}, {summary}, {detail})"
    )
}

/// The oldest first.
pub(super) fn events(session: &Session, database: &str) -> Result<Vec<Event>, Failure> {
    let query = format!(
        "select date_format(at, '%Y-%m-%dT%H:%i:%sZ'), login, kind, summary, detail from {OWN_DATABASE}.trail where place = {} order by id",
        literal(database)
    );
    let event = |[at, login, kind, summary, detail]: [String; 5]| Event {
        at,
        login,
        kind,
        summary,
        detail: serde_json::from_str(&detail).unwrap_or_default(),
    };
    match session.rows(&query) {
        Err(failure) if failure.is_missing() => Ok(Vec::new()),
        rows => Ok(rows?.into_iter().map(event).collect()),
    }
}

/// Only a database that `apply` governs has a trail.
pub(crate) fn record_if_kept(address: &Address, deed: &Deed) -> Result<(), Problem> {
    let session = Session::on_server(address)?;
    let is_kept = Store::read_if_allowed(&session, &address.database)?.is_some_and(|it| it.is_in_use());
    if is_kept { Ok(session.execute(&add_to_trail(&address.database, deed))?) } else { Ok(()) }
}

/// A `key_table` without a database is in the place's own.
pub(crate) fn key_path(policy: &Policy, database: &str) -> Result<Path, Problem> {
    let parts = policy.key_table.clone()?;
    let mut names = parts.iter().rev().map(|it| it.name().to_owned());
    Ok(Path { name: names.next().unwrap_or_default(), schema: names.next().unwrap_or(database.into()) })
}

pub(crate) fn read_key(session: &Session, path: &Path) -> Result<Option<Key>, Failure> {
    let rows = match session.column(&format!("select k from {} limit 2", qualified(&path.schema, &path.name))) {
        Err(failure) if failure.is_missing() => return Ok(None),
        rows => rows?,
    };
    let invalid = || {
        Code::InvalidKey
            .error(format!("`{path}` does not hold one key of 64 hex digits"))
            .help("empty it, and run `bokashi key init`")
    };
    match &rows[..] {
        [] => Ok(None),
        [digits] => Ok(Some(Key::from_hex(digits).map_err(|_| invalid())?)),
        _ => Err(invalid().into()),
    }
}

/// The last takes the key as its parameter.
pub(super) fn key_statements(path: &Path) -> [String; 3] {
    let table = qualified(&path.schema, &path.name);
    [
        format!("create database if not exists {}", ident(&path.schema)),
        format!(
            "create table if not exists {table} (k varchar(64) not null, id tinyint not null default 1 primary key) {OPTIONS}"
        ),
        format!("insert into {table} (k) values (?)"),
    ]
}
