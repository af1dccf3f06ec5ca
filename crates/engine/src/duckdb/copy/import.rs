//! Other places' masked tables as a new file.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use bokashi_mask::Type;
use bokashi_policy::{Name, Problem};

use super::destination::{COPY, Destination, mark};
use crate::Overwrite;
use crate::duckdb::catalog::Relation;
use crate::duckdb::connect::{Failure, Session, spelt};
use crate::duckdb::types::{from_text, holding};
use crate::duckdb::{Address, ident, joined, literal, qualified};
use crate::files::{Format, Output, unwritable};
use crate::warehouse::{self, Arrival, WriteTable};

pub(in crate::duckdb) struct Import {
    session: Session,
    destination: Destination,
    tables: Vec<Arrival>,
}

fn place_of(table: &Arrival) -> [&str; 2] {
    [table.name.schema.as_ref().map_or("main", Name::as_str), table.name.table.as_str()]
}

/// DuckDB ignores letter case even in quotes.
fn refuse_repeats<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), Problem> {
    let mut seen = HashSet::new();
    names.find(|name| name.is_empty() || !seen.insert(name.to_ascii_lowercase())).map_or(Ok(()), |name| {
        Err(Problem::error(format!("the name `{name}` is empty, or DuckDB would take it for another"))
            .help("rename it, or leave its table out with `--only`"))
    })
}

impl Import {
    pub fn plan(to: &Address, tables: Vec<Arrival>, overwrite: Overwrite) -> Result<Import, Problem> {
        let names = Vec::from_iter(tables.iter().map(|table| place_of(table).join(".")));
        refuse_repeats(names.iter().map(String::as_str))?;
        for table in &tables {
            refuse_repeats(table.columns.iter().map(Name::as_str)).map_err(|problem| problem.within(&table.name))?;
        }
        Ok(Import { session: Session::open()?, destination: Destination::open(to, overwrite, &names, &[])?, tables })
    }
}

impl warehouse::Import for Import {
    fn run(&self, write: WriteTable, final_check: crate::FinalCheck) -> Result<(), Problem> {
        let session = &self.session;
        self.destination.write(session, None, |folder| {
            for (index, table) in self.tables.iter().enumerate() {
                let (file, [schema, name]) = (folder.join(index.to_string()), place_of(table));
                write(index, &mut File::create_new(&file).map_err(unwritable)?, &Output::unnamed(Format::Parquet))?;
                session.execute(&format!("create schema if not exists {}", qualified([COPY, schema])))?;
                create_from_parquet(session, &qualified([COPY, schema, name]), (&table.columns, &table.types), &file)
                    .map_err(|problem| problem.within(&table.name))?;
                fs::remove_file(file).map_err(unwritable)?;
            }
            for relation in Relation::all(session)? {
                let is_it = |it: &&Arrival| place_of(it).join(".").eq_ignore_ascii_case(&relation.to_string());
                self.tables
                    .iter()
                    .find(is_it)
                    .map_or(Ok(()), |table| mark(session, &relation, None, &table.provenance))?;
            }
            final_check()
        })
    }

    fn warnings(&self) -> Vec<Problem> {
        self.destination.warnings.clone()
    }
}

/// What the file has as text gets its own type back.
pub(in crate::duckdb) fn create_from_parquet(
    session: &Session,
    table: &str,
    (names, types): (&[Name], &[Type]),
    file: &Path,
) -> Result<(), Problem> {
    let pattern =
        String::from_iter(spelt(file)?.chars().map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.into() }));
    let aliases = joined((0..names.len()).map(|at| format!("c{at}")));
    let rows = format!("read_parquet({}, hive_partitioning = false) as masked({aliases})", literal(&pattern));
    let stored: Vec<String> = session.values("column_type", &format!("from (describe from {rows})"))?;
    let mut values = Vec::new();
    for (at, ((name, ty), stored)) in names.iter().zip(types).zip(stored).enumerate() {
        let column = format!("c{at}");
        let typed = if stored == "VARCHAR" { typed(session, &column, ty, &rows)? } else { None };
        values.push(format!("{} as {}", typed.unwrap_or(column), ident(name.as_str())));
    }
    Ok(session.execute(&format!("create table {table} as select {} from {rows}", joined(values)))?)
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
