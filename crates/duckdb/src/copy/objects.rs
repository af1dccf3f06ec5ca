//! A copy's schemas, types and sequences.

use bokashi_mask::Type;
use bokashi_policy::Problem;
use serde::Deserialize;

use super::Source;
use super::destination::COPY;
use super::structure::Structure;
use crate::catalog::{Column, Object, Relation};
use crate::connect::{Failure, PLACE, Session};
use crate::tokens::{names, tokens, unquoted};
use crate::{ident, qualified};
use bokashi_connector::sequences::{Counter, scant_room};

#[derive(Deserialize)]
struct Sequence {
    schema: String,
    name: String,
    step: i64,
    min: i64,
    max: i64,
    cycles: bool,
    /// Only this tells the value that it gives next.
    sql: String,
}

/// As the source spells it out.
pub(super) fn definition_of(session: &Session, ty: &Object) -> Result<String, Failure> {
    session.value(&format!("typeof(cast(null as {}))", qualified([PLACE, &ty.schema, &ty.name])), "")
}

/// `rows` has the masked rows of each of the source's tables that is copied. It warns of sequences with little room.
pub(super) fn create(
    source: &Source,
    objects: &[Object],
    structure: &Structure,
    rows: &[Option<String>],
) -> Result<Option<Problem>, Problem> {
    let session = &source.session;
    let execute = |sql: String| session.execute(&sql).map_err(Failure::of_structure);
    for schema in objects.iter().filter(|it| it.kind == "schema") {
        execute(format!("create schema if not exists {}", qualified([COPY, &schema.name])))?;
    }
    for ty in objects.iter().filter(|it| it.kind == "type") {
        let definition = structure.without_raw_enums(&definition_of(session, ty)?);
        execute(format!("create type {} as {definition}", qualified([COPY, &ty.schema, &ty.name])))?;
    }
    let mut cramped = Vec::new();
    for sequence in session.values::<Sequence>(
        "{schema: schema_name, name: sequence_name, step: increment_by, min: min_value, max: max_value, cycles: cycle, sql: sql}",
        &format!("from duckdb_sequences() where database_name = '{PLACE}'"),
    )? {
        let Sequence { schema, name, step, min, max, cycles, sql } = &sequence;
        let next = sql.rsplit_once(" START ").and_then(|(_, rest)| rest.split(' ').next()?.parse::<i64>().ok());
        let mut next = next.ok_or(Failure::Unexpected)?;
        let (users, counter) = (sequence.masked_users(source, structure, rows), Counter { step: *step, min: *min, max: *max, position: Some(next) });
        if !users.is_empty()
            && let Some(resumption) = counter.avoid(&users, |value, rest| session.value(value, rest))?
        {
            next = resumption.after.saturating_add(*step);
            cramped.extend(resumption.scant_room.map(|room| (format!("{schema}.{name}"), room)));
        }
        let (path, cycle) = (qualified([COPY, schema, name]), if *cycles { "cycle" } else { "no cycle" });
        // One that has given its last value cannot be created so, and starts again only if it cycles.
        let start = if *cycles && !(min..=max).contains(&&next) { if *step > 0 { *min } else { *max } } else { next.max(*min).min(*max) };
        execute(format!("create sequence {path} increment by {step} minvalue {min} maxvalue {max} start {start} {cycle}"))?;
    }
    for Object { kind, schema, name, comment } in objects.iter().filter(|it| ["type", "sequence"].contains(&&*it.kind))
    {
        session.comment(
            kind,
            &qualified([COPY, schema, name]),
            &structure.comment(comment, &format!("{kind} {schema}.{name}"), None),
        )?;
    }
    Ok(scant_room(&cramped))
}

impl Sequence {
    /// A query for the keys of each masked column that draws from it, and their type.
    fn masked_users(&self, source: &Source, structure: &Structure, rows: &[Option<String>]) -> Vec<(String, Type)> {
        let mut users = Vec::new();
        for query in structure.selected.iter().flatten() {
            let table = &source.tables[query.table];
            for (at, column) in table.stored_columns().filter(|(_, it)| matches!(it.ty(), Type::Integer { .. })) {
                let rows =
                    rows[query.table].as_ref().filter(|_| query.masks[at].is_some() && self.feeds(table, column));
                users.extend(rows.map(|rows| (format!("select {} from {rows}", ident(&column.name)), column.ty())));
            }
        }
        users
    }

    fn feeds(&self, table: &Relation, column: &Column) -> bool {
        let default = column.expression.as_deref().filter(|it| it.starts_with("nextval("));
        let path = default.and_then(|it| tokens(it).find_map(|token| unquoted(token, "'"))).unwrap_or_default();
        match Vec::from_iter(tokens(&path).filter(|token| *token != "."))[..] {
            [name] => names(name, &self.name) && [table.schema.as_str(), "main"].contains(&&*self.schema),
            [.., schema, name] => names(name, &self.name) && (names(schema, &self.schema) || self.schema == "main"),
            [] => false,
        }
    }
}
