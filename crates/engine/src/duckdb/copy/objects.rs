//! A copy's schemas, sequences, macros and types.
//!
//! Only DuckDB can copy a macro whole, and it then copies all the structure, so that is pruned in memory first.

use bokashi_policy::{Problem, listed};

use super::Source;
use super::destination::COPY;
use super::structure::Structure;
use crate::duckdb::catalog::{Object, parents_first};
use crate::duckdb::connect::{Failure, PLACE};
use crate::duckdb::{ident, qualified};

/// Warns of what it leaves out.
pub(super) fn create(source: &Source, objects: &[Object], structure: &Structure) -> Result<Option<Problem>, Failure> {
    let Source { session, database, tables, views, withheld, .. } = source;
    // A default may name its sequence by the source's name. DuckDB reserves a few names, which none can then do.
    let is_named = session.execute(&format!("attach ':memory:' as {}", ident(database))).is_ok();
    let scratch = if is_named { database } else { "memory" };
    // Tables are made before the macros that they call.
    session.execute(&format!("use {PLACE}"))?;
    session.execute(&format!("copy from database {PLACE} to {} (schema)", ident(scratch)))?;

    let children_first = |all| parents_first(all).into_iter().rev().map(move |at| &all[at]);
    for relation in views.iter().chain(children_first(withheld)).chain(children_first(tables)) {
        session.execute(&format!("drop {} if exists {} cascade", relation.kind, relation.path(scratch)))?;
    }
    let mut revealing = Vec::new();
    for [schema, name, kind, sql] in session.values::<[String; 4]>(
        "[schema_name, function_name, if(function_type = 'macro', 'macro', 'macro table'), \
        concat(array_to_string(parameter_types, ','), ' ', macro_definition)]",
        &format!("from duckdb_functions() where database_name = '{PLACE}' and not internal"),
    )? {
        if structure.scrubbed(&sql) != sql {
            session.execute(&format!("drop {kind} if exists {} cascade", qualified([scratch, &schema, &name])))?;
            revealing.push(format!("{schema}.{name}"));
        }
    }
    let types = || objects.iter().filter(|it| it.kind == "type");
    for Object { schema, name, .. } in types() {
        session.execute(&format!("drop type if exists {} cascade", qualified([scratch, schema, name])))?;
    }
    session.execute(&format!("copy from database {} to {COPY} (schema)", ident(scratch)))?;
    if is_named {
        session.execute(&format!("detach {}", ident(scratch)))?;
    }

    for Object { schema, name, comment, .. } in types() {
        let spelt: String =
            session.value(&format!("typeof(cast(null as {}))", qualified([PLACE, schema, name])), "")?;
        let path = qualified([COPY, schema, name]);
        session.execute(&format!("create type {path} as {}", structure.scrubbed(&spelt)))?;
        session.comment("type", &path, comment)?;
    }
    let message =
        format!("macros not copied, since the labels of their enums may be raw values: {}", listed(&revealing));
    Ok((!revealing.is_empty()).then(|| Problem::warning(message)))
}
