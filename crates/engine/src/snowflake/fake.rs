//! A new table of made-up people.

use bokashi_mask::{Dialect, Ident};
use bokashi_policy::Problem;

use super::catalog::Table;
use super::connect::Session;
use super::{Address, ident, joined, qualified};
use crate::generated::{Generated, occupied};

pub fn write_fakes(address: &Address, schema: Option<&str>, name: &str, generated: &Generated) -> Result<(), Problem> {
    let spelt = |name: &str| Ident::typed(name).in_snowflake();
    let schema = schema.map(spelt).or(address.schema.clone()).unwrap_or("PUBLIC".into());
    let (session, name) = (Session::open(address)?, spelt(name));
    if Table::list(&session, &address.database, &schema)?.iter().any(|table| table.name == name) {
        return Err(occupied(&name));
    }
    let (table, columns) = (qualified([&*address.database, &schema, &name]), generated.columns.iter());
    let columns =
        columns.zip(generated.people.types()).map(|(name, ty)| format!("{} {ty}", ident(&spelt(name.as_str()))));
    session.execute_once(&format!("create table {table} ({})", joined(columns)))?;
    let insert = |values| session.execute_once(&format!("insert into {table} {values}"));
    let filled = generated.values(Dialect::Snowflake).try_for_each(insert);
    Ok(filled.inspect_err(|_| drop(session.execute(&format!("drop table if exists {table}"))))?)
}
