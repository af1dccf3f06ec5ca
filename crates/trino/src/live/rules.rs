//! The access rules that follow from the ledgers. The first rule that matches wins, so each user has one for a table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use bokashi_access::{Object, Path, SELECT};
use bokashi_connector::digest;
use bokashi_connector::marks::{Mark, RoleMark};
use serde_json::{Value as Json, json};

use super::CREATE;
use super::bounds::Bounds;
use super::ledger::Ledger;
use crate::key_table::KeyTable;
use crate::literal;

/// Starts the user's pattern in each rule of bokashi's, and matches nothing. Trino allows neither comments nor other keys.
pub(super) const MARK: &str = "(?:bokashi){0}";
/// The user of the rule that holds a ledger.
pub(super) const NOBODY: &str = "(?:bokashi){0}(?!)";
const ALL: [&str; 6] = ["SELECT", "INSERT", "DELETE", "UPDATE", "OWNERSHIP", "GRANT_SELECT"];

/// Where a rule stands among bokashi's, whichever catalog it is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Admins,
    Key,
    Users,
    Closing,
    Ledger,
}

type Ranked = (Rank, &'static str, Json);

/// For Java, which takes any ASCII sign after a backslash as itself.
fn exactly(name: &str) -> String {
    let is_sign = |it: char| it.is_ascii() && !it.is_ascii_alphanumeric() && it != '_';
    name.chars().flat_map(|it| is_sign(it).then_some('\\').into_iter().chain([it])).collect()
}

fn one_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = Vec::from_iter(names.into_iter().map(|it| exactly(it.as_ref())));
    if names.is_empty() { "(?!)".into() } else { format!("(?:{})", names.join("|")) }
}

fn none_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("(?!{}\\z)(?s:.*)", one_of(names))
}

fn rule(users: &str, parts: impl IntoIterator<Item = Json>) -> Json {
    let fields = parts.into_iter().filter_map(|it| if let Json::Object(fields) = it { Some(fields) } else { None });
    Json::Object([("user".into(), format!("{MARK}{users}").into())].into_iter().chain(fields.flatten()).collect())
}

/// Those who hold the same roles.
struct Team<'a> {
    users: Vec<String>,
    held: BTreeSet<&'a str>,
    privileges: BTreeMap<&'a Object, BTreeSet<&'a str>>,
}

impl<'a> Team<'a> {
    fn all(catalog: &str, ledger: &'a Ledger) -> Vec<Team<'a>> {
        let mut teams = BTreeMap::<_, Vec<String>>::new();
        ledger.users(catalog).into_iter().for_each(|(user, held)| teams.entry(held).or_default().push(user));
        let team = |(held, users): (BTreeSet<&'a str>, _)| {
            let mut privileges = BTreeMap::<_, BTreeSet<_>>::new();
            for (object, privilege) in held.iter().filter_map(|it| ledger.grants.get(*it)).flatten() {
                privileges.entry(object).or_default().insert(privilege.as_str());
            }
            Team { users, held, privileges }
        };
        teams.into_iter().map(team).collect()
    }

    /// What it has on all of a schema's tables, which only tier `raw` gives.
    fn on_all_of(&self, schema: &str) -> Option<&BTreeSet<&'a str>> {
        self.privileges.get(&Object::Future { schema: Some(schema.into()), kind: "tables".into() })
    }

    /// Whoever owns a schema's tables can rename one out of its masks' reach, so that takes reading them all raw.
    fn builds_in(&self, schema: &str) -> bool {
        self.privileges.get(&Object::Schema(schema.into())).is_some_and(|it| it.contains(CREATE))
            && self.on_all_of(schema).is_some_and(|it| it.contains(SELECT))
    }

    fn builds(&self, ledger: &Ledger) -> bool {
        ledger.bounds.schemas.iter().any(|it| self.builds_in(it))
    }

    fn rules(&self, catalog: &str, ledger: &Ledger) -> Vec<Ranked> {
        let (users, bounds, mut rules) = (one_of(&self.users), &ledger.bounds, Vec::new());
        let within = |schema: &str| json!({ "catalog": exactly(catalog), "schema": exactly(schema) });
        let key = Object::Relation(Path { schema: bounds.key.schema.clone(), name: bounds.key.name.clone() });
        if self.privileges.contains_key(&key) && self.builds(ledger) {
            let privileges = json!({ "privileges": [SELECT, "GRANT_SELECT"] });
            rules.push((Rank::Admins, "tables", rule(&users, [key_table(ledger), privileges])));
        }
        for (path, table) in ledger.tables.iter().filter(|(path, _)| !self.builds_in(&path.schema)) {
            let (own, on_all) = (self.privileges.get(&Object::Relation(path.clone())), self.on_all_of(&path.schema));
            let Some(own) = own.filter(|own| on_all.is_none_or(|all| !own.is_subset(all))) else { continue };
            let privileges = BTreeSet::from_iter(own.iter().chain(on_all.into_iter().flatten()));
            let admin = bounds.admins.first().map_or("", String::as_str);
            let restrictions = (privileges.contains(&SELECT))
                .then(|| table.restrictions(&path.name, ledger.filters.get(path), &self.held, admin));
            let named = json!({ "table": exactly(&path.name), "privileges": privileges });
            rules.push((Rank::Users, "tables", rule(&users, [within(&path.schema), named, restrictions.into()])));
        }
        for schema in &bounds.schemas {
            let privileges =
                if self.builds_in(schema) { Some(json!(ALL)) } else { self.on_all_of(schema).map(|it| json!(it)) };
            let on_tables = privileges.map(|it| rule(&users, [within(schema), json!({ "privileges": it })]));
            rules.extend(on_tables.map(|it| (Rank::Users, "tables", it)));
            let owns = self.builds_in(schema).then(|| rule(&users, [within(schema), json!({ "owner": true })]));
            rules.extend(owns.map(|it| (Rank::Users, "schemas", it)));
        }
        rules
    }
}

fn key_table(Ledger { bounds, .. }: &Ledger) -> Json {
    let key = &bounds.key;
    json!({ "catalog": exactly(&key.catalog), "schema": exactly(&key.schema), "table": exactly(&key.name) })
}

/// In any catalog, since several may show one database, and with the tables that describe it.
fn closing_key(key: &KeyTable) -> [(&'static str, Json); 2] {
    let (schema, tables) = (exactly(&key.schema), format!("{}(?:[$@](?s:.*))?", exactly(&key.name)));
    [
        ("tables", json!({ "schema": schema, "table": tables, "privileges": [] })),
        ("schemas", json!({ "catalog": exactly(&key.catalog), "schema": schema, "owner": false })),
    ]
}

/// For a key that no ledger names any more, and that copies may still share. Without the mark, they count as the user's own.
pub(super) fn keeping_key_closed(bounds: &Bounds) -> [(&'static str, Json); 2] {
    closing_key(&bounds.key).map(|(section, mut rule)| {
        rule["user"] = none_of(&bounds.admins).into();
        (section, rule)
    })
}

/// The catalog whose governed schemas this rule of bokashi's is for, if it is for them all.
pub(super) fn governed_catalog(rule: &Json) -> Option<String> {
    rule["schema"].as_str().filter(|it| it.starts_with("(?:"))?;
    Some(rule["catalog"].as_str()?.replace('\\', ""))
}

/// The admins, and those who build.
fn trusted(ledger: &Ledger, teams: &[Team]) -> BTreeSet<String> {
    let builders = teams.iter().filter(|it| it.builds(ledger)).flat_map(|it| &it.users);
    ledger.bounds.admins.iter().chain(builders).cloned().collect()
}

fn of_ledger(catalog: &str, ledger: &Ledger) -> Vec<Ranked> {
    let (teams, bounds, key) = (Team::all(catalog, ledger), &ledger.bounds, &ledger.bounds.key);
    let trusted = trusted(ledger, &teams);
    let (admins, others, untrusted) = (one_of(&bounds.admins), none_of(&bounds.admins), none_of(&trusted));
    let readers = one_of(teams.iter().flat_map(|it| &it.users).filter(|it| !trusted.contains(*it)));
    let governed = json!({ "catalog": exactly(catalog), "schema": one_of(&bounds.schemas) });
    let key_schema = json!({ "catalog": exactly(&key.catalog), "schema": exactly(&key.schema) });
    let related = json!({ "catalog": none_of(&bounds.open_catalogs) });
    let (all, nothing) = (json!({ "privileges": ALL }), json!({ "privileges": [] }));
    let (owner, no_owner) = (json!({ "owner": true }), json!({ "owner": false }));

    let mut rules = Vec::from_iter(teams.iter().flat_map(|it| it.rules(catalog, ledger)));
    let mut add = |rank, section, users: &str, place: &Json, gives: &Json| {
        rules.push((rank, section, rule(users, [place.clone(), gives.clone()])));
    };
    add(Rank::Admins, "tables", &admins, &governed, &all);
    add(Rank::Admins, "tables", &admins, &key_table(ledger), &all);
    add(Rank::Admins, "schemas", &admins, &governed, &owner);
    add(Rank::Admins, "schemas", &admins, &key_schema, &owner);
    for (section, closing) in closing_key(key) {
        add(Rank::Key, section, &others, &closing, &Json::Null);
    }

    let twins =
        bounds.twins.iter().map(|[catalog, schema]| json!({ "catalog": exactly(catalog), "schema": exactly(schema) }));
    for (users, place) in
        [(&others, governed), (&readers, related.clone())].into_iter().chain(twins.map(|it| (&untrusted, it)))
    {
        add(Rank::Closing, "tables", users, &place, &nothing);
        add(Rank::Closing, "schemas", users, &place, &no_owner);
    }
    // A connector keeps its table functions and procedures in its schema `system`. They read past every rule on tables.
    let holding = [catalog, &key.catalog].into_iter().chain(bounds.twins.iter().map(|[catalog, _]| catalog.as_str()));
    let routines = json!({ "catalog": one_of(BTreeSet::from_iter(holding)), "schema": "system" });
    for section in ["functions", "procedures"] {
        add(Rank::Closing, section, &untrusted, &routines, &nothing);
        add(Rank::Closing, section, &readers, &related, &nothing);
    }
    // Others' queries hold raw values, in their text and in their errors. A user always sees its own.
    add(Rank::Closing, "queries", &readers, &json!({ "queryOwner": "(?s).*" }), &json!({ "allow": [] }));
    let as_another = json!({ "original_user": format!("{MARK}{readers}"), "new_user": "(?s).*", "allow": false });
    rules.extend(["impersonation", "authorization"].map(|section| (Rank::Closing, section, as_another.clone())));
    rules
}

/// No SQL reads rules back. So a mask on a cell of Trino's own, which is otherwise NULL, tells admins and dbt's hooks
/// what is in force.
fn briefing(ledgers: &BTreeMap<String, Ledger>) -> Ranked {
    let users = BTreeSet::from_iter(ledgers.iter().flat_map(|(catalog, it)| trusted(it, &Team::all(catalog, it))));
    let brief = |(catalog, ledger): (&String, &Ledger)| {
        let governs = ledger.record.dbt.is_some().then(|| ledger.record.clone());
        let columns = ledger.tables.iter().filter(|_| governs.is_some());
        let columns =
            columns.map(|(path, it)| (path.to_string(), Vec::from_iter(it.columns.iter().map(|it| &it.name))));
        let columns = BTreeMap::from_iter(columns);
        let comment = RoleMark { database: catalog.clone(), governs, carries: None }.line();
        (digest(catalog), json!({ "stamp": ledger.stamp, "catalog": catalog, "comment": comment, "columns": columns }))
    };
    // In hex it is one literal, whatever it holds.
    let text = const_hex::encode(Json::Object(ledgers.iter().map(brief).collect()).to_string());
    let mask = format!("if(type_name = 'bigint', from_utf8(from_hex({})))", literal(&text));
    let table = json!({ "catalog": "system", "schema": "jdbc", "table": "types", "privileges": [SELECT] });
    let columns = json!({ "columns": [{ "name": "local_type_name", "mask": mask }] });
    (Rank::Admins, "tables", rule(&one_of(users), [table, columns]))
}

/// For the stamp of this catalog's ledger, as the cluster has it.
pub(super) fn stamp_query(catalog: &str) -> String {
    let path = literal(&format!("$[\"{}\"].stamp", digest(catalog)));
    format!("select json_extract_scalar(local_type_name, {path}) from system.jdbc.types where type_name = 'bigint'")
}

fn by_section(mut rules: Vec<Ranked>) -> BTreeMap<&'static str, Vec<Json>> {
    rules.sort_by_key(|(rank, ..)| *rank);
    let mut sections = BTreeMap::<_, Vec<_>>::new();
    rules.into_iter().for_each(|(_, section, rule)| sections.entry(section).or_default().push(rule));
    sections
}

/// By section of the file, in their order.
pub(super) fn all(ledgers: &BTreeMap<String, Ledger>) -> BTreeMap<&'static str, Vec<Json>> {
    let mut rules = Vec::from_iter((!ledgers.is_empty()).then(|| briefing(ledgers)));
    for (catalog, ledger) in ledgers {
        let kept = json!({ "user": NOBODY, "table": catalog, "privileges": [], "filter": json!(ledger).to_string() });
        rules.extend(of_ledger(catalog, ledger).into_iter().chain([(Rank::Ledger, "tables", kept)]));
    }
    by_section(rules)
}

/// For a plan, as comments.
pub(super) fn shown(catalog: &str, file: &impl Display, ledger: Option<&Ledger>) -> String {
    let Some(ledger) = ledger else { return format!("-- Take the rules for {catalog} out of {file}") };
    let sections = by_section(of_ledger(catalog, ledger)).into_iter();
    let lines = sections.flat_map(|(section, rules)| rules.into_iter().map(move |it| format!("\n-- {section}: {it}")));
    format!(
        "-- Write the rules for {catalog} to {file} (version {}){}",
        digest(&json!(ledger).to_string()),
        String::from_iter(lines)
    )
}
