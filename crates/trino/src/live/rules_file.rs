//! The file that the coordinator reads: bokashi's rules first in each section, and then those written by hand.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{File, TryLockError};
use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bokashi_connector::{real_path, save};
use bokashi_policy::{Code, Problem};
use serde_json::{Map, Value as Json, json};

use super::POLL;
use super::ledger::Ledger;
use super::rules::{self, MARK, NOBODY};

const LARGEST_FILE: u64 = 256 << 20;
/// Trino reads no longer text in JSON, and a file that it cannot read stops every query.
const LONGEST_TEXT: usize = 20_000_000;
const SECTIONS: [&str; 7] =
    ["tables", "schemas", "functions", "procedures", "queries", "impersonation", "authorization"];

pub(super) struct RulesFile(PathBuf);

pub(super) struct Contents {
    /// The sections without bokashi's rules.
    pub by_hand: Map<String, Json>,
    /// By catalog.
    pub ledgers: BTreeMap<String, Ledger>,
    /// The catalogs that have rules of bokashi's and no ledger. Any write drops those rules.
    pub unrecorded: BTreeSet<String>,
    /// The whole file, as it was read.
    found: Map<String, Json>,
}

/// The rule that says what Trino does without the section, where that is to allow. The other sections then deny.
fn in_absence_of(section: &str) -> Option<Json> {
    Some(match section {
        "tables" => json!({ "privileges": ["SELECT", "INSERT", "DELETE", "UPDATE", "OWNERSHIP", "GRANT_SELECT"] }),
        "schemas" => json!({ "owner": true }),
        "queries" => json!({ "allow": ["execute", "view", "kill"] }),
        _ => return None,
    })
}

fn is_own(rule: &Json) -> bool {
    ["user", "original_user"].iter().any(|key| rule[key].as_str().is_some_and(|it| it.starts_with(MARK)))
}

fn has_long_text(json: &Json) -> bool {
    match json {
        Json::String(text) => text.len() > LONGEST_TEXT,
        Json::Array(items) => items.iter().any(has_long_text),
        Json::Object(fields) => fields.values().any(has_long_text),
        _ => false,
    }
}

impl Contents {
    fn whole(&self) -> Map<String, Json> {
        let mut whole = self.by_hand.clone();
        for (section, own) in rules::all(&self.ledgers) {
            let by_hand = self.by_hand.get(section).and_then(Json::as_array).cloned();
            if let Some(by_hand) = by_hand.or_else(|| Some(vec![in_absence_of(section)?])) {
                whole.insert(section.into(), own.into_iter().chain(by_hand).collect());
            }
        }
        whole
    }

    /// Whether bokashi's rules are all there, unchanged, and before any other.
    pub fn is_intact(&self) -> bool {
        self.whole() == self.found
    }

    /// Puts the rule before those written by hand, and makes it one of them.
    pub fn hand_over(&mut self, section: &str, rule: Json) {
        let others = self.written_by_hand(section).cloned().unwrap_or_else(|| Vec::from_iter(in_absence_of(section)));
        let others = others.into_iter().filter(|it| *it != rule);
        self.by_hand.insert(section.into(), [rule.clone()].into_iter().chain(others).collect());
    }

    pub fn written_by_hand(&self, section: &str) -> Option<&Vec<Json>> {
        self.by_hand.get(section)?.as_array()
    }
}

impl RulesFile {
    pub fn at(path: PathBuf) -> RulesFile {
        RulesFile(path)
    }

    /// A file of bokashi's own that goes with it.
    pub fn beside(&self, suffix: &str) -> PathBuf {
        let mut name = real_path(&self.0).into_os_string();
        name.push(suffix);
        name.into()
    }

    pub fn read(&self) -> Result<Contents, Problem> {
        let mut bytes = Vec::new();
        File::open(&self.0).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)).map_err(|cause| {
            Code::CannotRead
                .error(format!("cannot read the rules file {self}: {cause}"))
                .help("give `rules` the file that the coordinator's `security.config-file` names; a new one holds `{}`")
        })?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(Code::TooLarge
                .error(format!("{self} is larger than 256 MiB"))
                .help("check that it is the rules file"));
        }
        let malformed =
            |what: String| Code::MalformedFile.error(format!("{self} is not a file of Trino's rules: {what}"));
        let found: Map<String, Json> = serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes))
            .map_err(|cause| {
                malformed(format!("it is no JSON object, from line {} on", cause.line())).help("mend it")
            })?;
        let (mut by_hand, mut ledgers, mut unrecorded) = (found.clone(), BTreeMap::new(), BTreeSet::new());
        for section in SECTIONS {
            let rules = match by_hand.get_mut(section) {
                None | Some(Json::Null) => continue,
                Some(Json::Array(rules)) if rules.iter().all(Json::is_object) => rules,
                Some(_) => return Err(malformed(format!("`{section}` is not a list of rules")).help("mend it")),
            };
            for rule in rules.iter().filter(|it| it["user"] == NOBODY && it["filter"].is_string()) {
                let text = |key: &str| rule[key].as_str().unwrap_or_default();
                let ledger = serde_json::from_str(text("filter")).map_err(|_| {
                    malformed("bokashi's record in it was altered, or is a later release's".into()).help(format!(
                        "restore the file, or delete each rule whose user starts with `{MARK}`, and apply"
                    ))
                })?;
                ledgers.insert(text("table").into(), ledger);
            }
            unrecorded.extend(rules.iter().filter(|it| is_own(it)).filter_map(rules::governed_catalog));
            rules.retain(|it| !is_own(it));
        }
        unrecorded.retain(|catalog| !ledgers.contains_key(catalog));
        Ok(Contents { by_hand, ledgers, unrecorded, found })
    }

    pub fn write(&self, contents: &Contents) -> Result<(), Problem> {
        let whole = Json::Object(contents.whole());
        let text = format!("{whole:#}\n");
        if has_long_text(&whole) || text.len() as u64 > LARGEST_FILE {
            let problem = Code::TooLarge.error("the rules would be too large for Trino to read, and were not written");
            return Err(problem.help("let the roles read fewer schemas, or use fewer `fake` masks"));
        }
        save(&self.0, &text)
    }

    /// Other runs wait until the result is dropped.
    pub fn lock(&self, timeout: Duration) -> Result<File, Problem> {
        let (path, started) = (self.beside(".lock"), Instant::now());
        let unwritable = |cause: std::io::Error| {
            Code::CannotWrite
                .error(format!("cannot lock {}: {cause}", path.display()))
                .help("run this as a user who may write in the folder of the rules file")
        };
        let file = File::options().create(true).append(true).open(&path).map_err(unwritable)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(unwritable(cause)),
                Err(TryLockError::WouldBlock) if started.elapsed() < timeout => std::thread::sleep(POLL),
                Err(TryLockError::WouldBlock) => {
                    let problem = Code::Locked.error(format!("another `apply` is still at work on {self}"));
                    return Err(problem.help("try again, or raise `--lock-timeout`"));
                }
            }
        }
    }
}

impl fmt::Display for RulesFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}
