//! Other engines' masked tables as those of a database. They are masked by now, so their rows can go in INSERT statements.

use std::sync::Arc;

use bokashi_connector::copy::{CopyMark, KeptTable};
use bokashi_connector::rows::TableRows;
use bokashi_connector::{
    ColumnSchema, Monitor, NewTable, Progress, Provenance, Sink, SinkOptions, TableSchema, Written, insert_values,
    table_exists,
};
use bokashi_mask::{Dialect, Ident, Type};
use bokashi_policy::{Code, Problem, listed};

use super::destination::{Destination, Placement};
use super::rights::rights;
use crate::admin_schema::AdminSchema;
use crate::catalog::{Column, Grant, Table, checksum_query};
use crate::connect::{Failure, Session};
use crate::{Address, ident, joined, literal};

pub(crate) struct Import<'a> {
    session: Arc<Session>,
    destination: Destination,
    options: SinkOptions<'a>,
    placements: Vec<Placement>,
    /// For each table, the statements that give it the grants of the one that it replaces.
    grants: Vec<Vec<String>>,
    lost: Vec<String>,
}

/// A name in plain lower case becomes one that needs no quotes.
fn stored(name: &str) -> String {
    Ident::typed(name).in_snowflake()
}

fn quoted(name: &str) -> String {
    ident(&stored(name)).to_string()
}

/// `None` if only text loses nothing of it.
fn declared(column: &ColumnSchema) -> Option<String> {
    Some(match column.ty {
        _ if column.is_nested() => "VARIANT".into(),
        Type::Text { width: Some(width @ 1..), .. } => format!("VARCHAR({width})"),
        Type::Integer { .. } => "NUMBER(38,0)".into(),
        Type::Decimal(Some((precision @ ..=38, scale @ ..=37))) if scale <= precision => {
            format!("NUMBER({precision},{scale})")
        }
        Type::Real | Type::Double => "FLOAT".into(),
        Type::Boolean => "BOOLEAN".into(),
        Type::Date => "DATE".into(),
        Type::Time => "TIME".into(),
        Type::Timestamp => "TIMESTAMP_NTZ".into(),
        Type::TimestampTz => "TIMESTAMP_TZ".into(),
        Type::Binary => "BINARY".into(),
        _ => return None,
    })
}

fn columns(table: &TableSchema) -> Vec<Column> {
    let column = |it: &ColumnSchema| Column {
        name: stored(it.name.as_str()),
        declared: declared(it).unwrap_or("VARCHAR".into()),
        is_required: it.is_required,
        ..Column::default()
    };
    table.columns.iter().map(column).collect()
}

impl<'a> Import<'a> {
    pub fn plan(to: &Address, options: SinkOptions<'a>) -> Result<Import<'a>, Problem> {
        let place = |table: &TableSchema| {
            let [schema, name] = table.path("public").map(stored);
            Placement::new(&to.database, to.schema.as_ref().unwrap_or(&schema), &name)
        };
        options.refuse_raw_in_statements("Snowflake")?;
        options.check_names("Snowflake", stored, |table| format!("{}.{}", place(table).schema, place(table).table))?;
        let (home, session) = (AdminSchema::of(&options.target.policy.snowflake.clone()?), Session::open(to)?);
        let placements = Vec::from_iter(options.tables.iter().map(|(table, _)| place(table)));
        let origins = std::slice::from_ref(&options.origin);
        let destination = Destination::open((&session, &home), (to, options.target), placements.clone(), origins)?;
        let carried = session.each(&placements, |placement| -> Result<_, Failure> {
            let Some(old) = destination.replaced(placement) else { return Ok(Default::default()) };
            // Its readers get the new table only if that shows no more than the old one did.
            let was_no_narrower = old.copy_mark().is_some_and(|mark| {
                mark.provenance.tier == options.target.tier_name()
                    || options.target.wider_tiers().contains(&mark.provenance.tier)
            });
            let grants = Grant::on(&session, &format!("table {}", old.sql()))?;
            let [statements, lost] = rights(&session, old, &placement.stage, &grants, &|_| was_no_narrower)?;
            Ok((statements, Vec::from_iter(lost.into_iter().map(|what| format!("{old}: {what}")))))
        })?;
        let (grants, lost): (_, Vec<_>) = carried.into_iter().unzip();
        Ok(Import { session, destination, options, placements, grants, lost: lost.concat() })
    }

    /// Returns the number of rows.
    fn build(&self, at: usize, rows: &dyn TableRows, progress: Progress) -> Result<u64, Problem> {
        let ((table, provenance), placement) = (&self.options.tables[at], &self.placements[at]);
        let (session, stage) = (&self.session, self.destination.own(&placement.stage));
        let within = |failure: Failure| Problem::from(failure).within(&table.name);
        create(session, &stage, table).map_err(within)?;
        let count = fill(session, &stage, (table, rows), progress)?;
        self.mark(at, &stage, provenance.renamed(stored)).map_err(within)?;
        self.grants[at].iter().try_for_each(|grant| session.execute(&self.destination.own(grant))).map_err(within)?;
        Ok(count)
    }

    fn mark(&self, at: usize, stage: &str, provenance: Provenance) -> Result<(), Failure> {
        let columns = columns(&self.options.tables[at].0);
        let mark = CopyMark {
            checksum: checksum_query((stage, &columns), &provenance)
                .map_or(Ok(None), |query| self.session.value(&query))?,
            columns: CopyMark::digest_of(columns.iter().map(|column| &column.name)),
            from: self.options.origin.clone(),
            table: self.placements[at].target.clone(),
            provenance,
        };
        self.session.execute(&format!("comment on table {stage} is {}", literal(&mark.added_to(None))))
    }

    /// They come once the tables have their names. Snowflake only records them. Returns those that it refuses.
    fn add_foreign_keys(&self) -> Vec<String> {
        let (tables, mut lost) = (&self.options.tables, Vec::new());
        for ((table, _), placement) in tables.iter().zip(&self.placements) {
            for key in &table.foreign_keys {
                let clause =
                    table.reference_clause(key, (&tables[key.parent].0, &self.placements[key.parent].target), quoted);
                let added = self.session.execute_once(&format!("alter table {} add {clause}", placement.target));
                lost.extend(added.is_err().then(|| table.describe_key(key.columns.iter().map(|(own, _)| *own))));
            }
        }
        lost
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
        let lost =
            (!self.lost.is_empty()).then(|| Code::NotCopied.warning(format!("not kept: {}", listed(&self.lost))));
        let as_text = self.options.stored_as_text(|column| declared(column).is_none());
        [self.destination.warning(), as_text, lost].into_iter().flatten().collect()
    }

    fn write(self: Box<Self>, rows: &[Box<dyn TableRows + '_>], monitor: Monitor) -> Result<Written, Problem> {
        let build = || rows.iter().enumerate().map(|(at, rows)| self.build(at, &**rows, monitor.progress)).collect();
        let mut written = self.destination.write(&self.session, monitor, build)?;
        written.warnings.extend(bokashi_connector::unsupported_keys("Snowflake", &self.add_foreign_keys()));
        Ok(written)
    }
}

fn create(session: &Session, name: &str, table: &TableSchema) -> Result<(), Failure> {
    let column =
        |it: Column| format!("{} {}{}", ident(&it.name), it.declared, if it.is_required { " not null" } else { "" });
    let parts = columns(table).into_iter().map(column).chain(table.key_clauses(quoted));
    session.execute_once(&format!("create table {name} ({})", joined(parts)))
}

/// Returns the number of rows.
fn fill(
    session: &Session,
    name: &str,
    rows: (&TableSchema, &dyn TableRows),
    progress: Progress,
) -> Result<u64, Problem> {
    let cells = joined(columns(rows.0).iter().enumerate().map(|(at, column)| match &*column.declared {
        "VARIANT" => format!("parse_json(c{at})"),
        "BINARY" => format!("to_binary(substr(c{at}, 3), 'HEX')"),
        ty if ty.starts_with("VARCHAR") => format!("c{at}"),
        ty => format!("cast(c{at} as {ty})"),
    }));
    let names = joined((0..rows.0.columns.len()).map(|at| format!("c{at}")));
    insert_values(rows, Dialect::Snowflake, progress, |values| {
        let inserted =
            session.execute_once(&format!("insert into {name} select {cells} from ({values}) as t ({names})"));
        Ok(inserted.map_err(Failure::without_text)?)
    })
}

pub(crate) fn add_table(address: &Address, &NewTable { schema: table, rows, .. }: &NewTable) -> Result<(), Problem> {
    let schema =
        table.name.schema.as_ref().map(|it| stored(it.as_str())).or(address.schema.clone()).unwrap_or("PUBLIC".into());
    let (session, name) = (Session::open(address)?, stored(table.name.table.as_str()));
    if Table::list(&session, &address.database, &schema)?.iter().any(|table| table.name == name) {
        return Err(table_exists(&name));
    }
    let path = crate::qualified([&*address.database, &schema, &name]);
    create(&session, &path, table)?;
    let filled = fill(&session, &path, (table, rows), &|_| {});
    filled.map(drop).inspect_err(|_| drop(session.execute(&format!("drop table if exists {path}"))))
}
