//! Other engines' tables as those of a database.

use std::collections::BTreeSet;

use bokashi_connector::rows::{Batch, SMALL_BATCH_BYTES, TableRows, row_count};
use bokashi_connector::{ColumnSchema, Monitor, NewTable, Progress, Sink, SinkOptions, TableSchema, table_exists};
use bokashi_policy::{Code, Problem};
use tokio_postgres::error::SqlState;

use super::{Contents, CopyRecord, Destination, Site, Written, unfit};
use crate::connect::{Conninfo, Failure, Session};
use crate::escapes::escape;
use crate::{LONGEST_NAME, ident, joined, literal, qualified};

const DEFAULT_SCHEMA: &str = "public";

pub(crate) struct Import<'a> {
    options: SinkOptions<'a>,
    destination: Destination,
}

fn sql(table: &TableSchema) -> String {
    let [schema, name] = table.path(DEFAULT_SCHEMA);
    qualified(schema, name)
}

fn quoted(name: &str) -> String {
    ident(name).to_string()
}

impl<'a> Import<'a> {
    pub fn plan(to: &Conninfo, options: SinkOptions<'a>) -> Result<Import<'a>, Problem> {
        let mut paths = BTreeSet::new();
        for (table, _) in &options.tables {
            let mut names =
                table.path(DEFAULT_SCHEMA).into_iter().chain(table.columns.iter().map(|it| it.name.as_str()));
            if let Some(name) = names.find(|name| name.len() > LONGEST_NAME) {
                let problem =
                    Code::InvalidName.error(format!("`{name}` is longer than PostgreSQL's {LONGEST_NAME} bytes"));
                return Err(problem.within(&table.name).help("shorten it"));
            }
            if !paths.insert(table.path(DEFAULT_SCHEMA)) {
                return Err(Code::InvalidName
                    .error(format!("two files would become the table `{}`", table.name))
                    .help("rename one, or pick with `--only`"));
            }
        }
        let schemas = BTreeSet::from_iter(paths.into_iter().map(|[schema, _]| schema.to_owned()));
        let contents = Contents { schemas: Vec::from_iter(schemas), relations: Default::default(), source: None };
        Ok(Import { destination: Destination::open(to, contents, options.target.overwrite)?, options })
    }
}

impl Sink for Import<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.destination.info.to_string(); self.options.tables.len()]
    }

    fn warnings(&self) -> Vec<Problem> {
        Vec::from_iter(self.options.stored_as_text(|column| column.type_in_postgres() == "text"))
    }

    fn write(
        self: Box<Self>,
        rows: &[Box<dyn TableRows + '_>],
        monitor: Monitor,
    ) -> Result<bokashi_connector::Written, Problem> {
        let Import { options: SinkOptions { target, tables, .. }, destination } = *self;
        let create_schema = |schema: &String| format!("create schema if not exists {};", ident(schema));
        let schemas = String::from_iter(destination.contents.schemas.iter().map(create_schema));
        let recorded =
            tables.iter().map(|(table, provenance)| (table.path(DEFAULT_SCHEMA).join("."), provenance.clone()));
        let record = CopyRecord { tier: target.tier_name().into(), tables: recorded.collect() };
        let tables = Vec::from_iter(tables.iter().map(|(table, _)| table));
        let written = destination.write(&record, &|site| {
            site.session.execute(&schemas)?;
            let mut counts = Vec::new();
            for (table, rows) in tables.iter().zip(rows) {
                let filled = site.in_transaction(|| {
                    create(site.session, table, &sql(table)).map_err(|it| Problem::from(it).within(&table.name))?;
                    fill(site.session, (table, &frozen_copy(&sql(table))), &**rows, monitor.progress)
                });
                counts.push(filled?);
            }
            (monitor.final_check)()?;
            let warnings = Vec::from_iter(add_keys(site, &tables)?);
            site.run_scripts(target.after).map(|()| Written { rows: counts, warnings })
        })?;
        Ok(bokashi_connector::Written::of(written.rows, written.warnings))
    }
}

fn create(session: &Session, table: &TableSchema, name: &str) -> Result<(), Failure> {
    // A folder's record could say anything. The server accepts only a type's name here, so nothing else can reach the DDL.
    let recorded = table.columns.iter().flat_map(|column| &column.postgres_type);
    session.execute(&format!("select {}", joined(recorded.map(|ty| format!("{}::regtype", literal(ty))))))?;
    let column = |it: &ColumnSchema| {
        format!(
            "{} {}\n{}",
            ident(it.name.as_str()),
            it.type_in_postgres(),
            if it.is_required { "not null" } else { "" }
        )
    };
    session.execute(&format!("create table {name} ({})", joined(table.columns.iter().map(column))))
}

/// The table must be of this transaction.
fn frozen_copy(table: &str) -> String {
    format!("copy {table} from stdin (format text, freeze)")
}

/// Runs the COPY, and returns the number of rows.
pub(super) fn fill(
    session: &Session,
    (table, statement): (&TableSchema, &str),
    rows: &dyn TableRows,
    progress: Progress,
) -> Result<u64, Problem> {
    let within = |failure: Failure| Problem::from(failure).within(&table.name);
    let encode = |batch: Batch| {
        batch.iter().zip(&table.columns).try_for_each(|(cells, it)| unfit::check(cells, &it.ty, &it.name))?;
        Ok(copy_text(&batch))
    };
    let mut writer = session.copy_in(statement).map_err(within)?;
    rows.each(SMALL_BATCH_BYTES, encode, |text| writer.send(text).map_err(within), progress)?;
    writer.finish().map_err(within)
}

fn copy_text(batch: &Batch) -> Vec<u8> {
    let mut text = Vec::with_capacity(batch.iter().map(|cells| cells.text().len() + 2 * cells.iter().len()).sum());
    for row in 0..row_count(batch) {
        for (at, cells) in batch.iter().enumerate() {
            match cells.get(row) {
                Some(cell) => escape(cell.as_bytes(), &mut text),
                None => text.extend_from_slice(br"\N"),
            }
            text.push(if at + 1 == batch.len() { b'\n' } else { b'\t' });
        }
    }
    text
}

/// They come after the rows, which is faster. It warns of those that this engine cannot have.
fn add_keys(site: &Site, tables: &[&TableSchema]) -> Result<Option<Problem>, Problem> {
    const UNSUPPORTED: [SqlState; 4] = [
        SqlState::DATATYPE_MISMATCH,
        SqlState::UNDEFINED_OBJECT,
        SqlState::PROGRAM_LIMIT_EXCEEDED,
        SqlState::INVALID_FOREIGN_KEY,
    ];
    let unique =
        tables.iter().flat_map(|table| table.key_clauses(quoted).into_iter().map(move |clause| (table, clause)));
    let foreign = tables.iter().flat_map(|table| {
        let clause = |key: &_| table.reference_clause(key, (tables[key.parent], &sql(tables[key.parent])), quoted);
        table.foreign_keys.iter().map(move |key: &bokashi_connector::ForeignKey| (table, clause(key)))
    });
    let mut lost = Vec::new();
    for (table, clause) in unique.chain(foreign) {
        let added = site.attempt(&format!("alter table {} add {clause}", sql(table)), &UNSUPPORTED);
        lost.extend(added.map_err(|it| it.within(&table.name))?.map(|_| format!("{}: {clause}", table.name)));
    }
    Ok(bokashi_connector::unsupported_keys("PostgreSQL", &lost))
}

/// Without a schema, the table goes where the search path says.
pub(crate) fn add_table(info: &Conninfo, NewTable { schema: table, rows, .. }: &NewTable) -> Result<(), Problem> {
    let (session, own_name) = (Session::open(info)?, table.name.table.as_str());
    let name = table.name.schema.as_ref().map_or(quoted(own_name), |_| sql(table));
    session.execute("begin")?;
    if let Some(schema) = table.name.schema.as_ref().map(|schema| schema.as_str())
        && !session.value::<bool>(&format!("exists (select from pg_namespace where nspname = {})", literal(schema)))?
    {
        session.execute(&format!("create schema {}", ident(schema)))?;
    }
    create(&session, table, &name).map_err(|failure| {
        if failure.is(&SqlState::DUPLICATE_TABLE) { table_exists(own_name) } else { failure.into() }
    })?;
    fill(&session, (table, &frozen_copy(&name)), *rows, &|_| {})?;
    Ok(session.execute("commit")?)
}
