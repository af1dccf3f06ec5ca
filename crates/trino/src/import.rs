//! Other engines' masked tables as those of a schema. Trino takes rows only in INSERT statements.

use bokashi_connector::copy::KeptTable;
use bokashi_connector::rows::TableRows;
use bokashi_connector::{
    Monitor, NewTable, Progress, Sink, SinkOptions, TableSchema, Written, insert_values, joined, table_exists,
    unsupported_keys,
};
use bokashi_mask::{Dialect, Type};
use bokashi_policy::Problem;

use crate::catalog::{Column, Table, schemas, type_of};
use crate::connect::Session;
use crate::destination::{Destination, Incoming, discard};
use crate::storage::Storage;
use crate::{Address, ident, qualified};

pub(crate) struct Import<'a> {
    session: Session,
    destination: Destination,
    options: SinkOptions<'a>,
}

/// All go into one schema, and Trino holds every name in lower case.
fn name_of(table: &TableSchema) -> String {
    table.name.table.as_str().to_lowercase()
}

impl<'a> Import<'a> {
    pub fn plan(to: &Address, options: SinkOptions<'a>) -> Result<Import<'a>, Problem> {
        to.require_schema()?;
        options.refuse_raw_in_statements("Trino")?;
        options.check_names("Trino", str::to_lowercase, name_of)?;
        let (session, names) = (Session::open(to)?, options.tables.iter().map(|(table, _)| name_of(table)).collect());
        let destination = Destination::open(&session, to, options.target, (options.origin.clone(), names))?;
        Ok(Import { session, destination, options })
    }
}

impl Sink for Import<'_> {
    fn places(&self) -> Vec<String> {
        self.destination.places()
    }

    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        Ok(self.destination.kept.clone())
    }

    fn warnings(&self) -> Vec<Problem> {
        let as_text = self.options.stored_as_text(|column| self.destination.storage.declared(&column.ty).is_none());
        let keys = Vec::from_iter(self.options.tables.iter().flat_map(|(table, _)| table.describe_keys()));
        self.destination.warnings().into_iter().chain(as_text).chain(unsupported_keys("Trino", &keys)).collect()
    }

    fn write(self: Box<Self>, rows: &[Box<dyn TableRows + '_>], monitor: Monitor) -> Result<Written, Problem> {
        self.destination.write(&self.session, monitor, |stages| {
            let tables =
                self.options.tables.iter().zip(rows).zip(stages).map(|(((table, provenance), rows), stage)| {
                    let columns = columns(table, &self.destination.storage);
                    create(&self.session, stage, &columns).map_err(|problem| problem.within(&table.name))?;
                    let rows = fill(&self.session, (stage, &columns), (table, &**rows), monitor.progress)?;
                    Ok(Incoming { rows, columns, comment: None, provenance: provenance.renamed(str::to_lowercase) })
                });
            tables.collect()
        })
    }
}

fn columns(table: &TableSchema, storage: &Storage) -> Vec<Column> {
    let columns = table.columns.iter().map(|column| {
        let declared = storage.declared(&column.ty).unwrap_or("varchar".into());
        let name = column.name.as_str().to_lowercase();
        Column { name, ty: type_of(&declared), declared, is_required: column.is_required }
    });
    columns.collect()
}

/// Without NOT NULL, if the connector has none. Only trying tells.
fn create(session: &Session, table: &str, columns: &[Column]) -> Result<(), Problem> {
    let attempt = |not_null: &str| {
        let column =
            |it: &Column| format!("{} {}{}", ident(&it.name), it.declared, if it.is_required { not_null } else { "" });
        session.rows(&format!("create table {table} ({})", joined(columns.iter().map(column)))).map(drop)
    };
    attempt(" not null")
        .or_else(|problem| if columns.iter().any(|it| it.is_required) { attempt("") } else { Err(problem) })
}

/// Returns the number of rows.
fn fill(
    session: &Session,
    (table, columns): (&str, &[Column]),
    rows: (&TableSchema, &dyn TableRows),
    progress: Progress,
) -> Result<u64, Problem> {
    let cells = joined(columns.iter().enumerate().map(|(at, column)| match column.ty {
        Type::Json => format!("json_parse(c{at})"),
        Type::Binary => format!("from_hex(substr(c{at}, 3))"),
        _ => format!("cast(c{at} as {})", column.declared),
    }));
    let names = joined((0..columns.len()).map(|at| format!("c{at}")));
    insert_values(rows, Dialect::Trino, progress, |values| {
        session.insert(&format!("insert into {table} select {cells} from ({values}) as t ({names})"))
    })
}

pub(crate) fn add_table(address: &Address, &NewTable { schema: table, rows, .. }: &NewTable) -> Result<(), Problem> {
    let mut address = address.clone();
    address.schema = table.path(&address.schema)[0].to_lowercase();
    address.require_schema()?;
    let (session, name) = (Session::open(&address)?, name_of(table));
    if Table::list(&session, &address.catalog, &address.schema)?.iter().any(|table| table.name == name) {
        return Err(table_exists(&name));
    }
    if !schemas(&session, &address.catalog)?.contains(&address.schema) {
        session.rows(&format!("create schema {}", qualified([&*address.catalog, &address.schema])))?;
    }
    let path = qualified([&*address.catalog, &address.schema, &name]);
    let columns = columns(table, &Storage::of(&session, &address.catalog)?);
    create(&session, &path, &columns)?;
    fill(&session, (&path, &columns), (table, rows), &|_| {}).map(drop).inspect_err(|_| drop(discard(&session, &path)))
}
