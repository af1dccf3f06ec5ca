//! Rows enter DuckDB through a Parquet file, which it reads faster than anything else.

use std::fs::File;
use std::path::Path;

use bokashi_connector::rows::TableRows;
use bokashi_connector::{Format, Progress, TableSchema};
use bokashi_files::{unwritable, write_table};
use bokashi_mask::Type;
use bokashi_policy::Problem;

use super::DEFAULT_SCHEMA;
use crate::connect::{Failure, Session, spelt};
use crate::types::{from_text, holding};
use crate::{ident, joined, literal, qualified};

pub(crate) struct ParquetRows<'a> {
    table: &'a TableSchema,
    query: String,
    /// The type of each column of the query.
    pub types: Vec<String>,
}

impl<'a> ParquetRows<'a> {
    /// It takes the place of the last one in the folder. What the file has as text gets its own type back.
    pub fn write(
        session: &Session,
        (table, rows): (&'a TableSchema, &dyn TableRows),
        folder: &Path,
        progress: Progress,
    ) -> Result<ParquetRows<'a>, Problem> {
        let file = folder.join("rows");
        write_table((table, rows), &mut File::create(&file).map_err(unwritable)?, Format::Parquet, progress)?;
        let pattern = String::from_iter(
            spelt(&file)?.chars().map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.into() }),
        );
        let aliases = joined((0..table.columns.len()).map(|at| format!("c{at}")));
        let rows = format!("read_parquet({}, hive_partitioning = false) as masked({aliases})", literal(&pattern));
        let types_of = |query: &str| session.values::<String>("column_type", &format!("from (describe {query})"));
        let read = || -> Result<_, Failure> {
            // DuckDB would otherwise take the file for the earlier one of that name.
            session.execute("set enable_external_file_cache = false")?;
            let mut values = Vec::new();
            for (at, (column, stored)) in table.columns.iter().zip(types_of(&format!("from {rows}"))?).enumerate() {
                let name = format!("c{at}");
                values.push(
                    if stored == "VARCHAR" { typed(session, &name, &column.ty, &rows)? } else { None }.unwrap_or(name),
                );
            }
            let query = format!("select {} from {rows}", joined(values));
            Ok(ParquetRows { table, types: types_of(&query)?, query })
        };
        read().map_err(|failure| Problem::from(failure).within(&table.name))
    }

    /// Returns the number of rows.
    pub fn create_table(&self, session: &Session, database: &str, keys: &[String]) -> Result<u64, Problem> {
        let [schema, name] = self.table.path(DEFAULT_SCHEMA);
        let columns = self.table.columns.iter().zip(&self.types).map(|(column, ty)| {
            format!("{} {ty}{}", ident(column.name.as_str()), if column.is_required { " not null" } else { "" })
        });
        let (path, parts) = (qualified([database, schema, name]), joined(columns.chain(keys.iter().cloned())));
        let create = || {
            session.execute(&format!("create schema if not exists {}", qualified([database, schema])))?;
            session.execute(&format!("create table {path} ({parts})"))?;
            session.change(&format!("insert into {path} {}", self.query))
        };
        create().map_err(|failure| Problem::from(failure).within(&self.table.name))
    }
}

/// `None` if the column must stay text.
fn typed(session: &Session, column: &str, ty: &Type, rows: &str) -> Result<Option<String>, Failure> {
    let (value, cells) = match ty {
        Type::Array(element) => {
            // PostgreSQL's arrays may have bounds, or more dimensions than their type says.
            let is_odd = format!(r"regexp_matches({column}, '^(\{{\{{|\[-?\d+:|\[\[)')");
            if session.value(&format!("count(*) filter ({is_odd}) > 0"), &format!("from {rows}"))? {
                return Ok(None);
            }
            let list = format!(
                r#"case when starts_with({column}, '[') then from_json({column}, '["varchar"]')
                else list_transform(regexp_extract_all({column}, '(?s)"(?:[^"\\]|\\.)*"|[^,{{}}]+'), lambda it:
                    case when starts_with(it, '"') then regexp_replace(substr(it, 2, length(it) - 2), '(?s)\\(.)', '\1', 'g')
                    else nullif(it, 'NULL') end
                ) end"#
            );
            (format!("list_transform({list}, lambda it: {})", from_text("it", element)), format!("unnest({list})"))
        }
        ty => (from_text(column, ty), column.into()),
    };
    let holder = holding(session, ty, &format!("from (select {cells} as cell from {rows})"))?;
    Ok(holder.map(|holder| format!("cast({value} as {holder})")))
}
