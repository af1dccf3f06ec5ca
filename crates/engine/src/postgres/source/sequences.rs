//! The state of sequences.

use bokashi_mask::{Mask, Type};
use bokashi_policy::{Problem, listed};
use serde::Deserialize;

use super::catalog::{Oid, sequences_query};
use super::{Column, MaskedTable, Relation, Source};
use crate::postgres::connect::Session;
use crate::postgres::{ident, joined, literal, qualified};

#[derive(Deserialize)]
struct Sequence {
    schema: String,
    name: String,
    is_readable: bool,
    ascends: bool,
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

    /// The furthest value that the columns hold, within the sequence's own range.
    fn furthest(&self, users: &[(&Relation, &Column)]) -> String {
        let (aggregate, pick) = if self.ascends { ("max", "greatest") } else { ("min", "least") };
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
        sequences.retain(|sequence| !source.own.schemas.contains(&sequence.schema));
        let users = |sequence: &Sequence| {
            sequence.integer_users(source.relations().iter().filter(|it| matches!(it.kind, 'r' | 'p')))
        };
        let closed = || sequences.iter().filter(|sequence| !sequence.is_readable);
        let unknowable = listed(closed().filter(|sequence| users(sequence).is_empty()));
        if !unknowable.is_empty() {
            return Err(Problem::error(format!(
                "this role may not read {unknowable}, and no integer column shows how far they have come"
            ))
            .help(GRANT));
        }
        let derived = listed(closed());
        let warning = Problem::warning(format!(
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

    pub fn restore(&self, destination: &Session) -> Result<(), Problem> {
        let calls = self.0.iter().filter_map(|(sequence, state)| {
            Some(format!(
                "select pg_catalog.setval({}, {}, {});",
                literal(&sequence.sql()),
                state.last_value?,
                state.is_called
            ))
        });
        Ok(destination.execute(&calls.collect::<String>())?)
    }

    /// Warns of each sequence that will one day draw a key that `permute` has used already.
    pub fn overtaken(&self, tables: &[MaskedTable], destination: &Session) -> Result<Option<Problem>, Problem> {
        #[derive(Deserialize)]
        struct Overtaken {
            name: String,
        }
        let is_permuted = |table: &MaskedTable, column: &Column| {
            table.relation.column(&column.name).is_some_and(|at| table.treatments[at].mask == Mask::Permute)
        };
        let permuting: Vec<&MaskedTable> =
            tables.iter().filter(|table| table.treatments.iter().any(|it| it.mask == Mask::Permute)).collect();
        let queries = self.0.iter().filter_map(|(sequence, _)| {
            let mut users = sequence.integer_users(permuting.iter().map(|table| table.relation));
            users.retain(|(relation, column)| {
                permuting.iter().any(|table| table.relation.oid == relation.oid && is_permuted(table, column))
            });
            let (name, beyond) = (literal(&sequence.to_string()), if sequence.ascends { ">" } else { "<" });
            (!users.is_empty()).then(|| {
                format!(
                    "select {name} as name from {} where {} {beyond} last_value",
                    sequence.sql(),
                    sequence.furthest(&users)
                )
            })
        });
        let names = listed(destination.rows_of_each::<Overtaken>(queries)?.into_iter().map(|it| it.name));
        let warning = Problem::warning(format!(
            "`permute` left keys ahead of the sequences {names}, so a later insert can collide with one"
        ));
        Ok((!names.is_empty()).then(|| warning.help("in the copy, `setval` each past its column's largest value")))
    }
}
