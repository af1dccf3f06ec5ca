//! The state of sequences.

use bokashi_mask::Type;
use bokashi_policy::{Code, Problem, listed};
use serde::Deserialize;

use super::catalog::{Oid, sequences_query};
use super::{Column, MaskedTable, Relation, Source};
use crate::connect::Session;
use crate::{ident, joined, literal, qualified};
use bokashi_connector::sequences::{Counter, scant_room};

#[derive(Deserialize)]
struct Sequence {
    schema: String,
    name: String,
    is_readable: bool,
    is_only_on_primary: bool,
    step: i64,
    min: i64,
    max: i64,
    /// The columns that own it, or whose default draws from it.
    users: Vec<(Oid, i16)>,
}

#[derive(Deserialize)]
struct State {
    last_value: Option<i64>,
    is_called: bool,
}

pub(super) struct Sequences(Vec<(Sequence, State)>);

impl Sequence {
    fn sql(&self) -> String {
        qualified(&self.schema, &self.name)
    }

    fn integer_users<'a>(&self, relations: impl Iterator<Item = &'a Relation>) -> Vec<(&'a Relation, &'a Column)> {
        let used = relations.filter(|relation| self.users.iter().any(|(oid, _)| *oid == relation.oid));
        let columns = used.flat_map(|relation| relation.columns.iter().map(move |column| (relation, column)));
        let is_user = |(relation, column): &(&Relation, &Column)| {
            self.users.contains(&(relation.oid, column.number)) && matches!(column.full_type(), Type::Integer { .. })
        };
        columns.filter(is_user).collect()
    }

    /// A query for each masked column that draws from it, with its type.
    fn masked_keys(&self, source: &Source, tables: &[MaskedTable]) -> Vec<(String, Type)> {
        let is_user = |table: &&MaskedTable| {
            let mut lineage = source.catalog.lineage(table.index).map(|it| source.relations()[it].oid);
            lineage.any(|oid| self.users.iter().any(|user| user.0 == oid))
        };
        let mut users = Vec::new();
        for table in tables.iter().filter(is_user) {
            let whole = &source.relations()[source.whole(table.index)];
            let lineage = source.catalog.lineage(table.index).map(|it| &source.relations()[it]);
            let masked = self.integer_users(lineage).into_iter().filter(|(_, it)| table.is_masked(&it.name));
            users.extend(masked.map(|(_, column)| (whole, column)));
        }
        users.dedup_by_key(|(relation, column)| (relation.oid, column.name.clone()));
        users
            .into_iter()
            .map(|(table, it)| (format!("select {} from {}", ident(&it.name), table.sql()), it.full_type()))
            .collect()
    }

    fn counter(&self, state: &State) -> Counter {
        Counter { step: self.step, min: self.min, max: self.max, position: state.last_value }
    }

    /// The furthest value that the columns hold, within the sequence's own range.
    fn furthest(&self, users: &[(&Relation, &Column)]) -> String {
        let (aggregate, pick) = if self.step > 0 { ("max", "greatest") } else { ("min", "least") };
        let each = users.iter().map(|(relation, column)| {
            let column = ident(&column.name);
            format!(
                "(select {aggregate}({column}) from {} where {column} between {} and {})",
                relation.sql(),
                self.min,
                self.max
            )
        });
        format!("{pick}({})", joined(each))
    }
}

impl std::fmt::Display for Sequence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

impl Sequences {
    /// Also gives the warning for any that had to be derived.
    pub fn read(source: &Source) -> Result<(Sequences, Option<Problem>), Problem> {
        const GRANT: &str = "grant this role SELECT on the sequences";
        let mut sequences: Vec<Sequence> = source.session.rows(&sequences_query())?;
        sequences.retain(|sequence| !source.own.schemas.contains(&sequence.schema) && !sequence.is_only_on_primary);
        let users = |sequence: &Sequence| {
            sequence.integer_users(source.relations().iter().filter(|it| matches!(it.kind, 'r' | 'p')))
        };
        let closed = || sequences.iter().filter(|sequence| !sequence.is_readable);
        let unknowable = listed(closed().filter(|sequence| users(sequence).is_empty()));
        if !unknowable.is_empty() {
            return Err(Code::PermissionDenied
                .error(format!(
                    "this role may not read {unknowable}, and no integer column shows how far they have come"
                ))
                .help(GRANT));
        }
        let derived = listed(closed());
        let warning = Code::SequenceChanged.warning(format!(
            "this role may not read {derived}, so each continues after the furthest value in its columns"
        ));
        let states = source.session.rows_of_each(sequences.iter().map(|sequence| match sequence.is_readable {
            true => format!("select last_value, is_called from {}", sequence.sql()),
            false => format!("select {} as last_value, true as is_called", sequence.furthest(&users(sequence))),
        }))?;
        Ok((Sequences(sequences.into_iter().zip(states).collect()), (!derived.is_empty()).then(|| warning.help(GRANT))))
    }

    pub fn unreadable(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|(sequence, _)| !sequence.is_readable).map(|(sequence, _)| sequence.sql())
    }

    /// The statements that put each where the source's stands.
    pub fn positions(&self) -> String {
        let calls = self.0.iter().filter_map(|(sequence, state)| {
            Some(format!(
                "select pg_catalog.setval({}, {}, {});\n",
                literal(&sequence.sql()),
                state.last_value?,
                state.is_called
            ))
        });
        calls.collect()
    }

    /// The statements that move each out of the way of its masked keys, for a script.
    pub fn moves(&self, source: &Source, tables: &[MaskedTable]) -> String {
        let moved = self.0.iter().filter_map(|(sequence, state)| {
            let users = Some(sequence.masked_keys(source, tables)).filter(|it| !it.is_empty())?;
            let gaps = sequence.counter(state).widest_gap(&users);
            Some(format!("select pg_catalog.setval({}, k) {gaps};\n", literal(&sequence.sql())))
        });
        moved.collect()
    }

    /// Moves each sequence out of the way of its masked keys, and warns of those that have little room.
    pub fn avoid_masked_keys(
        &self,
        source: &Source,
        tables: &[MaskedTable],
        destination: &Session,
    ) -> Result<Option<Problem>, Problem> {
        let mut cramped = Vec::new();
        for (sequence, state) in &self.0 {
            let users = sequence.masked_keys(source, tables);
            if users.is_empty() {
                continue;
            }
            let ask = |value: &str, rest: &str| destination.value(&format!("{value} {rest}"));
            if let Some(resumption) = sequence.counter(state).avoid(&users, ask)? {
                destination.execute(&format!(
                    "select pg_catalog.setval({}, {})",
                    literal(&sequence.sql()),
                    resumption.after
                ))?;
                cramped.extend(resumption.scant_room.map(|room| (sequence.to_string(), room)));
            }
        }
        Ok(scant_room(&cramped))
    }
}
