//! The ways round the masks that bokashi's rules cannot close.

use std::collections::BTreeMap;

use bokashi_access::{Finding, FindingKind, Path};
use regex::Regex;
use serde_json::Value as Json;

use super::Cluster;
use super::bounds::LAKES;
use super::ledger::Ledger;
use super::read::Definition;
use super::rules_file::Contents;

impl Cluster {
    pub(super) fn bypasses(
        &self,
        contents: &Contents,
        connectors: &BTreeMap<String, String>,
        own_views: &BTreeMap<&Path, &Definition>,
    ) -> Vec<Finding> {
        let mut findings = self.impersonations(contents);
        findings.extend(self.ways_to_files(contents, connectors));
        let Some(ledger) = contents.ledgers.get(self.catalog()) else { return findings };
        findings.extend(self.telling_views(ledger, self.catalog(), own_views.values().copied()));
        let is_other = |it: &&String| *it != self.catalog() && !ledger.bounds.separate.contains(*it);
        for catalog in connectors.keys().filter(|_| self.is_thorough.get()).filter(is_other) {
            match Definition::list(&self.session, catalog) {
                Ok(views) => findings.extend(self.telling_views(ledger, catalog, views.iter())),
                Err(_) => findings.push(finding(
                    FindingKind::View,
                    catalog,
                    format!("the views of the catalog `{catalog}` cannot be listed, and may show governed tables"),
                )),
            }
        }
        findings
    }

    fn impersonations(&self, contents: &Contents) -> Vec<Finding> {
        let mut found = Vec::new();
        let mut add = |object: &str, message| found.push(finding(FindingKind::Impersonation, object, message));
        if !self.address.has_credential() {
            add(
                "sign-in",
                "`sign-in`: the cluster takes a user's name without a password, so anyone can be an admin".into(),
            );
        }
        if contents.written_by_hand("principals").is_some() {
            add("principals", "the file's `principals` rules may let one user sign in as another".into());
        }
        let users = || self.named_users.iter().chain(&self.admins);
        for (section, act) in [("impersonation", "act as"), ("authorization", "have its views run as")] {
            for rule in contents.written_by_hand(section).into_iter().flatten().filter(|it| it["allow"] != false) {
                let (from, Some(to)) = (rule["original_user"].as_str().unwrap_or(".*"), rule["new_user"].as_str())
                else {
                    continue;
                };
                let is_admin = |name: &str| self.admins.contains(&name.replace('\\', ""));
                let may_match = |name: &String| may_match(&rule["new_user"], name);
                if !from.split('|').all(is_admin) && (users().any(may_match) || to.contains("bokashi")) {
                    add(from, format!("a rule under `{section}` lets `{from}` {act} `{to}`, who may see more"));
                }
            }
        }
        found
    }

    /// A new table can be laid over a governed one's files. The policy's users cannot make one, but others may.
    fn ways_to_files(&self, contents: &Contents, connectors: &BTreeMap<String, String>) -> Vec<Finding> {
        let is_lake = |catalog: &str| connectors.get(catalog).is_some_and(|it| LAKES.contains(&it.as_str()));
        let is_known =
            |name: &str| [&self.admins, &self.named_users].iter().any(|it| it.contains(&name.replace('\\', "")));
        let gives = |section: &str, privilege: &str, catalog: &str| {
            let mut rules = contents.written_by_hand(section)?.iter();
            Some(rules.any(|rule| {
                let mut privileges = rule["privileges"].as_array().into_iter().flatten().filter_map(Json::as_str);
                privileges.any(|it| it.eq_ignore_ascii_case(privilege))
                    && may_match(&rule["catalog"], catalog)
                    && !rule["user"].as_str().is_some_and(|it| it.split('|').all(is_known))
            }))
        };
        let related = connectors.iter().filter(|(catalog, _)| {
            let is_separate = *catalog != self.catalog() && self.address.live.separate.contains(*catalog);
            is_lake(self.catalog()) && is_lake(catalog) && !is_separate
        });
        let ways = related.filter_map(|(catalog, connector)| {
            let creates = connector == "hive" && gives("tables", "OWNERSHIP", catalog).unwrap_or(true);
            let mut twins = contents.ledgers.get(self.catalog()).into_iter().flat_map(|it| &it.bounds.twins);
            let is_closed = catalog == self.catalog() || twins.any(|[twin, _]| twin == catalog);
            let calls = !is_closed && gives("procedures", "EXECUTE", catalog) == Some(true);
            let how = if creates { "create tables" } else { calls.then_some("call procedures")? };
            let message = format!(
                "the file's other rules let users outside the policy {how} in `{catalog}`, and so lay a table over a governed one's files"
            );
            Some(finding(FindingKind::Grant, catalog, message))
        });
        ways.collect()
    }

    /// A view reads with its owner's rights, and outside the governed schemas it has no masks of its own.
    fn telling_views<'v>(
        &self,
        ledger: &Ledger,
        catalog: &str,
        views: impl Iterator<Item = &'v Definition>,
    ) -> Vec<Finding> {
        let protected =
            ledger.tables.iter().filter(|(path, it)| !it.strengths.is_empty() || ledger.filters.contains_key(path));
        let key = Path { schema: self.key.schema.clone(), name: self.key.name.clone() };
        let protected = Vec::from_iter(protected.map(|(path, _)| path).chain([&key]));
        let is_closed = |schema: &String| match catalog == self.catalog() {
            true => ledger.bounds.schemas.contains(schema),
            false => ledger.bounds.twins.contains(&[catalog.into(), schema.clone()]),
        };
        let telling = views.filter(|view| !is_closed(&view.path.schema)).filter_map(|view| {
            let is_named = |path: &&&Path| (***path != key || view.has(&key.schema)) && view.may_read(path);
            let (table, name) = (protected.iter().find(is_named)?, format!("{catalog}.{}", view.path));
            let message = format!("the view `{name}` is outside the governed schemas, and may show `{table}` unmasked");
            Some(finding(FindingKind::View, &name, message))
        });
        telling.collect()
    }
}

/// True also where only Java can tell, or where the pattern takes a part of the first user's name.
fn may_match(pattern: &Json, name: &str) -> bool {
    let pattern = pattern.as_str().filter(|it| !it.contains('$'));
    pattern.and_then(|it| Regex::new(&format!("^(?:{it})$")).ok()).is_none_or(|it| it.is_match(name))
}

fn finding(kind: FindingKind, object: &str, message: String) -> Finding {
    Finding { kind, role: String::new(), object: object.into(), message }
}
