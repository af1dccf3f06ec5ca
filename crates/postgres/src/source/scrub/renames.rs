//! A partition is often named after its bound, and its indexes after it.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::first_qualified;
use crate::source::Source;
use crate::source::script::Script;
use crate::{LONGEST_NAME, ident, qualified};
use bokashi_connector::structure::{Kind, edited, tokens};

/// Inside a text or a function's body.
static NAMES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#""(?:[^"]|"")+"|\w+"#).ok());

pub(super) struct Renames<'a> {
    source: &'a Source,
    /// By the relations' positions.
    names: HashMap<usize, String>,
    taken: HashSet<String>,
    count: usize,
}

impl<'a> Renames<'a> {
    pub fn new(source: &'a Source) -> Renames<'a> {
        Renames {
            source,
            names: HashMap::new(),
            taken: source.relations().iter().map(|it| it.name.clone()).collect(),
            count: 0,
        }
    }

    pub fn name_of(&self, relation: usize) -> &str {
        self.names.get(&relation).unwrap_or(&self.source.relations()[relation].name)
    }

    pub fn unused(&mut self, stem: &str, suffix: &str) -> String {
        let stem = &stem[..stem.floor_char_boundary(LONGEST_NAME - 20)];
        let mut name = format!("{stem}_{suffix}");
        while !self.taken.insert(name.clone()) {
            self.count += 1;
            name = format!("{stem}_{suffix}_{}", self.count);
        }
        name
    }

    /// A name may spell its values in any way, so only a mere number, like `users_p2`, is known not to.
    pub fn add(&mut self, partition: usize, values: &[&str]) {
        let [own, whole] =
            [partition, self.source.whole(partition)].map(|it| self.source.relations()[it].name.as_str());
        let rest = own.strip_prefix(whole).unwrap_or(own).trim_start_matches('_');
        let number = rest.trim_start_matches("part").trim_start_matches('p').trim_start_matches('_');
        let is_numbered =
            number.len() <= 3 && number.parse::<u16>().is_ok_and(|it| !values.contains(&&*it.to_string()));
        if !is_numbered && !self.names.contains_key(&partition) {
            let name = self.unused(whole, &format!("part{}", self.names.len() + 1));
            self.names.insert(partition, name);
        }
    }

    /// The new names of the renamed partitions' indexes and constraints, but for those that they inherit.
    fn of_dependents(&mut self, script: &Script) -> HashMap<String, String> {
        let mut owned: HashMap<&str, Vec<String>> = HashMap::new();
        for statement in script.entries.iter().flat_map(|it| &it.statements) {
            let tokens = tokens(statement);
            let named = tokens.windows(3).filter(|it| {
                (it[0].is("index") || it[0].is("constraint")) && it[1].kind == Kind::Name && !it[2].is(".")
            });
            owned.entry(first_qualified(statement)).or_default().extend(named.map(|it| it[1].value()));
        }
        let source = self.source;
        let of = |relation: usize| owned.get(&*source.relations()[relation].sql()).into_iter().flatten();
        let (mut partitions, mut names) = (Vec::from_iter(self.names.clone()), HashMap::new());
        partitions.sort();
        for (partition, stem) in partitions {
            let inherited = |name: &String| source.catalog.lineage(partition).skip(1).flat_map(of).any(|it| it == name);
            for (name, number) in of(partition).filter(|name| !inherited(name)).zip(1..) {
                names.insert(name.clone(), self.unused(&stem, &number.to_string()));
            }
        }
        names
    }

    pub fn apply(&mut self, script: &mut Script) {
        if self.names.is_empty() {
            return;
        }
        let dependents = self.of_dependents(script);
        let relations = self.source.relations();
        let tables: HashMap<String, &String> =
            self.names.iter().map(|(&at, name)| (relations[at].sql(), name)).collect();
        let mut anywhere: HashMap<String, String> = HashMap::new();
        for (old, new) in self.names.iter().map(|(&at, name)| (&relations[at].name, name)).chain(&dependents) {
            anywhere.insert(ident(old).to_string(), ident(new).to_string());
            // A bare word could mean anything else.
            anywhere.extend(old.contains('_').then(|| (old.clone(), new.clone())));
        }
        let in_text = |text: &str| {
            let replace = |found: &Captures| anywhere.get(&found[0]).map_or(found[0].to_string(), String::clone);
            NAMES.as_ref().map_or(text.into(), |names| names.replace_all(text, replace).into_owned())
        };
        for entry in &mut script.entries {
            let mut is_changed = false;
            for statement in entry.statements.iter_mut().chain(&mut entry.ownership) {
                let (tokens, mut named, mut edits) = (tokens(statement), HashMap::new(), Vec::new());
                for it in tokens.windows(3).filter(|it| it[0].is_name() && it[1].is(".") && it[2].is_name()) {
                    if let Some(&name) = tables.get(&qualified(&it[0].value(), &it[2].value())) {
                        named.insert(it[2].value(), name);
                        edits.push((it[2].span.clone(), ident(name).to_string()));
                    }
                }
                for (at, token) in tokens.iter().enumerate() {
                    let is_qualifier = tokens.get(at + 1).is_some_and(|it| it.is("."));
                    let name =
                        named.get(&token.value()).copied().filter(|_| is_qualifier).or(dependents.get(&token.value()));
                    let replacement = match token.kind {
                        Kind::Name => name.map(|name| ident(name).to_string()),
                        Kind::Word | Kind::Text | Kind::Comment => Some(in_text(token.spelling)),
                        _ => None,
                    };
                    edits.extend(replacement.filter(|it| it != token.spelling).map(|it| (token.span.clone(), it)));
                }
                is_changed |= !edits.is_empty();
                *statement = edited(statement, edits);
            }
            // Messages go by this name.
            if let Some(statement) = entry.statements.first().filter(|_| is_changed) {
                entry.name = first_qualified(statement).replace('"', "");
            }
        }
    }
}
