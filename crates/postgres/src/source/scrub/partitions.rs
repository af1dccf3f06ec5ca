//! Partitions by a masked key. Their bounds may be raw values, and their masked rows may fit none of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use bokashi_mask::{Conventions, Type, Value, parse_as};
use bokashi_policy::{Code, Problem, listed};

use super::renames::Renames;
use super::{Scrub, first_qualified};
use crate::connect::{Failure, Session};
use crate::source::script::Script;
use crate::{joined, qualified};
use bokashi_connector::structure::{Kind, Token, is_commonplace, quoted, tokens};

const ATTACH: &str = " ATTACH PARTITION ";

pub(super) fn is_attachment(statement: &str) -> bool {
    statement.starts_with("ALTER TABLE ") && statement.contains(ATTACH)
}

#[derive(Default)]
pub(in crate::source) struct Partitioning {
    /// Each table that lacks a default partition, and the one that it gets if a masked row needs it. Both are SQL.
    catch_alls: Vec<(String, String)>,
    pub has_detached: bool,
}

/// How one partition is attached.
struct Bound {
    partition: usize,
    /// Its entry, and its statement there.
    at: (usize, usize),
    /// The statement, up to the bound.
    start: String,
    /// `IN`, `FROM`, `WITH` or `DEFAULT`.
    method: String,
    /// Each with its position in the key. NULL, MINVALUE and MAXVALUE are `None`.
    values: Vec<(usize, Option<String>)>,
}

enum Outcome {
    Kept,
    Listed(Vec<Option<String>>),
    Detached,
}

impl Bound {
    /// Also gives the table.
    fn read(statement: &str, at: (usize, usize), positions: &HashMap<String, usize>) -> Option<(usize, Bound)> {
        let table = first_qualified(statement);
        let rest = &statement[statement.find(table)? + table.len()..];
        let partition = first_qualified(rest);
        let bound = &rest[rest.find(partition)? + partition.len()..];
        let (tokens, mut values, mut part) = (tokens(bound), Vec::new(), 0);
        let method = tokens.iter().find(|it| !it.is("for") && !it.is("values"))?.spelling.to_string();
        for (previous, token) in tokens.iter().zip(&tokens[1..]).filter(|(it, _)| it.is("(") || it.is(",")) {
            part = if previous.is(",") && method == "FROM" { part + 1 } else { 0 };
            let is_value =
                |it: &&Token| matches!(it.kind, Kind::Text | Kind::Number) || it.is("true") || it.is("false");
            values.push((part, Some(token).filter(is_value).map(Token::value)));
        }
        let start = statement[..statement.len() - bound.len()].into();
        Some((*positions.get(table)?, Bound { partition: *positions.get(partition)?, at, start, method, values }))
    }
}

/// In days, or as it is.
fn magnitude(value: &str) -> Option<i64> {
    match parse_as(value.get(..10).unwrap_or(value), &Type::Date, Conventions::default()) {
        Ok(Value::Date { days }) if value.contains('-') => Some(days.into()),
        _ => value.parse().ok(),
    }
}

/// Such as 1500, 1001, 9999 or the first of a month.
fn is_round(value: &str) -> bool {
    let is_short = |number: f64| number.abs().to_string().replace('.', "").trim_matches('0').len() <= 2;
    match value.parse::<f64>() {
        Ok(number) => [number - 1.0, number, number + 1.0].into_iter().any(is_short),
        Err(_) => matches!(value.get(4..10).map(str::as_bytes), Some([b'-', _, _, b'-', b'0', b'1'] | b"-12-31")),
    }
}

/// Bounds at even steps, as a day or a week apart, were not chosen for anyone.
fn are_regular(bounds: &[Bound], part: usize) -> bool {
    let values = bounds.iter().flat_map(|it| &it.values).filter(|(at, _)| *at == part);
    let magnitudes = Vec::from_iter(BTreeSet::from_iter(values.filter_map(|(_, value)| magnitude(value.as_ref()?))));
    let steps = BTreeSet::from_iter(magnitudes.windows(2).map(|pair| pair[1].abs_diff(pair[0])));
    magnitudes.len() > 3 && steps.len() == 1
}

impl Scrub<'_> {
    /// For each part of the table's key, the masked columns that it is, or is computed from.
    fn masked_key(&self, table: usize, script: &Script) -> Vec<Vec<usize>> {
        let relation = &self.source.relations()[table];
        let masked = || {
            let numbered = relation.columns.iter().zip(self.first_columns[table]..);
            numbered.filter(|(_, number)| self.scrubber.schema.columns[*number].masking().is_some())
        };
        let in_expressions = || {
            let start = format!("CREATE TABLE {} (", relation.sql());
            let statement = script.entries.iter().flat_map(|it| &it.statements).find(|it| it.starts_with(&start));
            let key = statement.and_then(|it| it.rsplit_once("\nPARTITION BY ")).map_or("", |(_, key)| key);
            let names = Vec::from_iter(tokens(key).iter().map(Token::value));
            masked().filter(|(column, _)| names.contains(&column.name)).map(|(_, number)| number).collect()
        };
        let part = |&part: &i16| match part {
            0 => in_expressions(),
            _ => masked().filter(|(column, _)| column.number == part).map(|(_, number)| number).collect(),
        };
        relation.partition_key.iter().map(part).collect()
    }

    /// A list of masked values takes the same rows. `claimed` are those of the partitions before it.
    fn masked_list(&self, bound: &Bound, column: usize, claimed: &mut HashSet<Option<String>>) -> Outcome {
        let masking = self.scrubber.schema.columns[column].masking();
        let image = |value: &Option<String>| match value {
            None => Some(None),
            Some(value) => masking?.image(value).or_else(|| is_commonplace(value).then(|| Some(value.clone()))),
        };
        let mut images = Vec::from_iter(bound.values.iter().filter_map(|(_, value)| image(value)));
        images.retain(|image| claimed.insert(image.clone()));
        match () {
            _ if images.iter().eq(bound.values.iter().map(|(_, value)| value)) => Outcome::Kept,
            _ if images.is_empty() => Outcome::Detached,
            _ => Outcome::Listed(images),
        }
    }

    /// For a range, or for a list of what is computed from the columns.
    fn is_raw(&self, value: &str, columns: &[usize], is_plain: bool, is_regular: bool) -> bool {
        let Some(&first) = columns.first() else { return false };
        let column = &self.scrubber.schema.columns[first];
        let relabelled = self.scrubber.enums.iter().find(|it| is_plain && it.users.contains(&first));
        let is_unchanged = || column.masking().and_then(|it| it.image(value)?).as_deref() == Some(value);
        match relabelled {
            Some(it) => it.labels.get(value).is_some_and(|label| label != value),
            None if is_plain && column.holds_figures() => !(is_round(value) || is_regular || is_unchanged()),
            None => self.scrubber.reveals(value, columns),
        }
    }

    /// Also warns of the tables whose partitions change.
    pub(super) fn repartition(&mut self, script: &mut Script) -> (Partitioning, Option<Problem>) {
        let (relations, positions) = (self.source.relations(), self.source.positions_by_sql());
        let mut tables: BTreeMap<usize, Vec<Bound>> = BTreeMap::new();
        for (at, entry) in script.entries.iter().enumerate() {
            let attachments = entry.statements.iter().enumerate().filter(|(_, it)| is_attachment(it));
            for (table, bound) in attachments.filter_map(|(own, it)| Bound::read(it, (at, own), &positions)) {
                tables.entry(table).or_default().push(bound);
            }
        }
        let (mut renames, mut lacking, mut changed, mut has_detached) =
            (Renames::new(self.source), Vec::new(), BTreeSet::new(), false);
        for (&table, bounds) in &tables {
            let (key, mut claimed) = (self.masked_key(table, script), HashSet::new());
            if key.iter().all(Vec::is_empty) || bounds.iter().any(|it| it.method == "WITH") {
                continue;
            }
            lacking.extend(bounds.iter().all(|it| it.method != "DEFAULT").then_some(table));
            let is_plain = |part: usize| relations[table].partition_key.get(part) != Some(&0);
            let regular = Vec::from_iter((0..key.len()).map(|part| are_regular(bounds, part)));
            for bound in bounds {
                let is_raw = |(part, value): &(usize, Option<String>)| {
                    value
                        .as_ref()
                        .zip(key.get(*part))
                        .is_some_and(|(it, key)| self.is_raw(it, key, is_plain(*part), regular[*part]))
                };
                let outcome = match key.first().map(Vec::as_slice) {
                    Some(&[column]) if bound.method == "IN" && is_plain(0) => {
                        self.masked_list(bound, column, &mut claimed)
                    }
                    _ if bound.values.iter().any(is_raw) => Outcome::Detached,
                    _ => Outcome::Kept,
                };
                let spelt = |value: Option<String>| value.map_or("NULL".into(), |it| quoted(&it));
                has_detached |= matches!(outcome, Outcome::Detached);
                script.entries[bound.at.0].statements[bound.at.1] = match outcome {
                    Outcome::Kept => continue,
                    Outcome::Listed(values) => {
                        format!("{} FOR VALUES IN ({});", bound.start, joined(values.into_iter().map(spelt)))
                    }
                    Outcome::Detached => String::new(),
                };
                let values = Vec::from_iter(bound.values.iter().filter_map(|(_, value)| value.as_deref()));
                self.source.family(bound.partition).into_iter().for_each(|it| renames.add(it, &values));
                changed.insert(relations[self.source.whole(table)].to_string());
                for (column, value) in key
                    .first()
                    .and_then(|it| it.first())
                    .into_iter()
                    .flat_map(|&it| values.iter().map(move |value| (it, value)))
                {
                    self.scrubber.add_value(column, value);
                }
            }
        }
        renames.apply(script);
        for renamed in (0..relations.len()).filter(|&it| renames.name_of(it) != relations[it].name) {
            self.scrubber.schema.add_name(renamed, renames.name_of(renamed));
        }
        let catch_all = |table: usize| {
            let (schema, name) = (&relations[table].schema, renames.name_of(table).to_string());
            (qualified(schema, &name), qualified(schema, &renames.unused(&name, "default")))
        };
        let message = format!(
            "partitions whose bounds were raw values have new bounds and names, or stand apart, in {}",
            listed(&changed)
        );
        (
            Partitioning { catch_alls: lacking.into_iter().map(catch_all).collect(), has_detached },
            (!changed.is_empty()).then(|| Code::NotCopied.warning(message)),
        )
    }
}

impl Partitioning {
    /// The statements that come before the rows.
    pub fn creations(&self) -> String {
        self.catch_alls
            .iter()
            .map(|(table, rest)| format!("create table {rest} partition of {table} default;\n"))
            .collect()
    }

    /// Those that come before and after the indexes in a script, which cannot tell whether a partition got rows.
    pub fn around_indexes(&self) -> [String; 2] {
        [("detach", ""), ("attach", " default")].map(|(verb, bound)| {
            self.catch_alls
                .iter()
                .map(|(table, rest)| format!("alter table {table} {verb} partition {rest}{bound};\n"))
                .collect()
        })
    }

    /// Drops those that got no row. The dump indexes only the partitions that it knows, so the others stand apart until
    /// it has; the result attaches them again.
    pub fn after_rows(&self, session: &Session) -> Result<String, Failure> {
        let mut attachments = String::new();
        for (table, rest) in &self.catch_alls {
            if session.value(&format!("exists (select from {rest})"))? {
                session.execute(&format!("alter table {table} detach partition {rest}"))?;
                attachments.push_str(&format!("alter table {table} attach partition {rest} default;"));
            } else {
                session.execute(&format!("drop table {rest}"))?;
            }
        }
        Ok(attachments)
    }
}
