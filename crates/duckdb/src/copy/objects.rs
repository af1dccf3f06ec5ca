//! A copy's schemas, types and sequences.

use bokashi_mask::Type;
use bokashi_policy::Problem;

use super::Source;
use super::destination::COPY;
use super::structure::Structure;
use crate::catalog::{Object, Sequence};
use crate::connect::{Failure, PLACE, Session};
use crate::{ident, qualified};
use bokashi_connector::sequences::{Counter, scant_room};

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
    for sequence in Sequence::all(session)? {
        let Sequence { schema, name, step, min, max, cycles, .. } = &sequence;
        let mut next = sequence.next()?;
        let (users, counter) = (
            sequence.masked_users(source, structure, rows),
            Counter { step: *step, min: *min, max: *max, position: Some(next) },
        );
        if !users.is_empty()
            && let Some(resumption) = counter.avoid(&users, |value, rest| session.value(value, rest))?
        {
            next = resumption.after.saturating_add(*step);
            cramped.extend(resumption.scant_room.map(|room| (format!("{schema}.{name}"), room)));
        }
        let (path, cycle) = (qualified([COPY, schema, name]), if *cycles { "cycle" } else { "no cycle" });
        // One that has given its last value cannot be created so, and starts again only if it cycles.
        let start = if *cycles && !(min..=max).contains(&&next) {
            if *step > 0 { *min } else { *max }
        } else {
            next.max(*min).min(*max)
        };
        execute(format!(
            "create sequence {path} increment by {step} minvalue {min} maxvalue {max} start {start} {cycle}"
        ))?;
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
}
