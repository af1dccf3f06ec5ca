//! A new table of made-up people.

use bokashi_mask::{Dialect, Type};
use bokashi_policy::Problem;

use super::catalog::{Table, schemas};
use super::connect::Session;
use super::{Address, ident, qualified};
use crate::generated::{Generated, occupied};
use crate::joined;

pub(super) fn write_fakes(address: &Address, name: &str, generated: &Generated) -> Result<(), Problem> {
    address.require_schema()?;
    let (session, name) = (Session::open(address)?, name.to_lowercase());
    if Table::list(&session, &address.catalog, &address.schema)?.iter().any(|table| table.name == name) {
        return Err(occupied(&name));
    }
    let (table, types) = (qualified([&*address.catalog, &address.schema, &name]), generated.people.types().into_iter());
    let types = Vec::from_iter(types.map(|ty| if ty == Type::TEXT { "varchar".into() } else { ty.to_string() }));
    let columns = generated.columns.iter().zip(&types).map(|(name, ty)| format!("{} {ty}", ident(name.as_str())));
    if !schemas(&session, &address.catalog)?.contains(&address.schema) {
        session.rows(&format!("create schema {}", qualified([&*address.catalog, &address.schema])))?;
    }
    session.rows(&format!("create table {table} ({})", joined(columns)))?;
    let cells = joined(types.iter().enumerate().map(|(at, ty)| format!("cast(c{at} as {ty})")));
    let names = joined((0..types.len()).map(|at| format!("c{at}")));
    let insert = |values| session.rows(&format!("insert into {table} select {cells} from ({values}) as t ({names})"));
    let filled = generated.values(Dialect::Trino).try_for_each(|values| insert(values).map(drop));
    filled.inspect_err(|_| drop(session.finish(&format!("drop table if exists {table}"))))
}
