//! Other engines' masked tables as a new file.

use bokashi_connector::rows::{Batch, SMALL_BATCH_BYTES, TableRows};
use bokashi_connector::{
    ColumnSchema, Monitor, NewTable, Progress, Sink, SinkOptions, TableSchema, Written, joined, table_exists,
};
use bokashi_files::DatabaseFile;
use bokashi_mask::Cells;
use bokashi_policy::{Code, Problem};

use crate::connect::Session;
use crate::destination::{Destination, MARK_TABLE, insert, mark};
use crate::types::{Stored, declared};
use crate::{SCHEMA, ident};

pub(crate) struct Import<'a> {
    destination: Destination,
    options: SinkOptions<'a>,
    names: Vec<String>,
}

impl<'a> Import<'a> {
    pub fn plan(to: &DatabaseFile, options: SinkOptions<'a>) -> Result<Import<'a>, Problem> {
        let mut schemas = options.tables.iter().map(|(table, _)| table.path(SCHEMA)[0]);
        let has_one_schema = schemas.next().is_none_or(|first| schemas.all(|it| it == first));
        // A file has no schemas, so among several each but the usual one becomes a prefix.
        let name = |table: &TableSchema| match table.path(SCHEMA) {
            [schema, name] if has_one_schema || [SCHEMA, "public"].contains(&schema) => name.into(),
            path => path.join("_"),
        };
        options.check_names("SQLite", str::to_ascii_lowercase, name)?;
        let names = Vec::from_iter(options.tables.iter().map(|(table, _)| name(table)));
        let is_reserved =
            |name: &&String| name.to_ascii_lowercase().starts_with("sqlite_") || name.eq_ignore_ascii_case(MARK_TABLE);
        if let Some(name) = names.iter().find(is_reserved) {
            return Err(Code::InvalidName
                .error(format!("the name `{name}` is reserved in a SQLite file"))
                .help("rename it, or leave it out with `--only`"));
        }
        Ok(Import { destination: Destination::open(to, options.target, &names)?, options, names })
    }
}

impl Sink for Import<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.destination.0.file.to_string(); self.names.len()]
    }

    fn warnings(&self) -> Vec<Problem> {
        self.destination
            .0
            .warning
            .iter()
            .cloned()
            .chain(self.options.stored_as_text(|column| declared(column).is_none()))
            .collect()
    }

    fn write(self: Box<Self>, rows: &[Box<dyn TableRows + '_>], monitor: Monitor) -> Result<Written, Problem> {
        let Import { destination, options: SinkOptions { tables, .. }, names } = &*self;
        destination.write("", false, |session| {
            let mut counts = Vec::new();
            for (((table, provenance), name), rows) in tables.iter().zip(names).zip(rows) {
                let keys = table
                    .foreign_keys
                    .iter()
                    .map(|key| table.reference_clause(key, (&tables[key.parent].0, &ident(&names[key.parent])), ident));
                counts.push(create(session, (name, table), keys.collect(), &**rows, monitor.progress)?);
                mark(
                    session,
                    name,
                    Vec::from_iter(table.columns.iter().map(|it| it.name.to_string())).iter(),
                    provenance,
                )?;
            }
            (monitor.final_check)().map(|()| Written::of(counts, Vec::new()))
        })
    }
}

/// Returns the number of rows.
fn create(
    session: &Session,
    (name, table): (&str, &TableSchema),
    foreign_keys: Vec<String>,
    rows: &dyn TableRows,
    progress: Progress,
) -> Result<u64, Problem> {
    let column = |it: &ColumnSchema| {
        let (ty, not_null) = (declared(it).unwrap_or("TEXT".into()), if it.is_required { " NOT NULL" } else { "" });
        format!("{} {ty}{not_null}", ident(it.name.as_str()))
    };
    let parts = table.columns.iter().map(column).chain(table.key_clauses(ident)).chain(foreign_keys);
    session
        .define(&format!("CREATE TABLE {} ({})", ident(name), joined(parts)))
        .map_err(|it| it.within(&table.name))?;
    let stored = |(cells, column): (&Cells, &ColumnSchema)| {
        Vec::from_iter(cells.iter().map(|cell| cell.map_or(Stored::Null, |cell| Stored::of_cell(cell, &column.ty))))
    };
    let encode = |batch: Batch| Ok(Vec::from_iter(batch.iter().zip(&table.columns).map(stored)));
    let columns = Vec::from_iter(table.columns.iter().map(|column| column.name.as_str()));
    rows.each(SMALL_BATCH_BYTES, encode, |values| insert(session, name, &columns, &values), progress)
}

pub(crate) fn add_table(to: &DatabaseFile, &NewTable { schema: table, rows, .. }: &NewTable) -> Result<(), Problem> {
    let [schema, name] = table.path(SCHEMA);
    if !schema.eq_ignore_ascii_case(SCHEMA) {
        return Err(Code::InvalidPlace.error("a SQLite file has no schemas").help(format!("write `--table {name}`")));
    }
    // If this fails, so does what follows.
    to.path.parent().map(std::fs::create_dir_all);
    let session = Session::writing(&to.path)
        .and_then(|it| it.execute("begin immediate").map(|()| it))
        .map_err(|it| it.within(to))?;
    if !session.rows("select 1 from sqlite_schema where name = ? collate nocase", [name], |_| Ok(()))?.is_empty() {
        return Err(table_exists(name));
    }
    create(&session, (name, table), Vec::new(), rows, &|_| {})?;
    session.execute("commit")
}
