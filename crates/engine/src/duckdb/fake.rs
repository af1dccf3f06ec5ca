//! A new table of made-up people.

use bokashi_policy::Problem;

use super::catalog::Relation;
use super::connect::{PLACE, Session};
use super::copy::create_from_parquet;
use super::{Address, qualified};
use crate::files::unwritable;
use crate::generated::{Generated, occupied};

pub(super) fn write_fakes(address: &Address, schema: &str, name: &str, generated: &Generated) -> Result<(), Problem> {
    let session = Session::writing(&address.path)?;
    if Relation::all(&session)?.iter().any(|it| it.to_string().eq_ignore_ascii_case(&format!("{schema}.{name}"))) {
        return Err(occupied(name));
    }
    let folder = tempfile::tempdir().map_err(unwritable)?;
    let file = folder.path().join("people.parquet");
    generated.to_file(&file, false)?;
    session.execute("begin")?;
    session.execute(&format!("create schema if not exists {}", qualified([PLACE, schema])))?;
    let columns = (&generated.columns[..], &generated.people.types()[..]);
    create_from_parquet(&session, &qualified([PLACE, schema, name]), columns, &file)?;
    Ok(session.execute("commit")?)
}
