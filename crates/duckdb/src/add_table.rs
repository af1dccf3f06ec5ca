//! A new table beside those that a file has.

use bokashi_connector::{NewTable, table_exists};
use bokashi_files::unwritable;
use bokashi_policy::Problem;

use super::DatabaseFile;
use super::catalog::Relation;
use super::connect::{PLACE, Session};
use super::copy::{DEFAULT_SCHEMA, ParquetRows};

pub(super) fn add_table(address: &DatabaseFile, table: &NewTable) -> Result<(), Problem> {
    let (session, [schema, name]) = (Session::writing(&address.path)?, table.schema.path(DEFAULT_SCHEMA));
    if Relation::all(&session)?.iter().any(|it| it.to_string().eq_ignore_ascii_case(&format!("{schema}.{name}"))) {
        return Err(table_exists(name));
    }
    let folder = tempfile::tempdir().map_err(unwritable)?;
    let rows = ParquetRows::write(&session, (table.schema, table.rows), folder.path(), &|_| {})?;
    session.execute("begin")?;
    rows.create_table(&session, PLACE, &[])?;
    Ok(session.execute("commit")?)
}
