//! Other engines' masked tables as new tables.

use bokashi_connector::copy::{CopyMark, KeptTable};
use bokashi_connector::rows::{Batch, TableRows};
use bokashi_connector::{
    ColumnSchema, Monitor, NewTable, Progress, Sink, SinkOptions, TableSchema, Written, digest, joined, table_exists,
    unsupported_keys,
};
use bokashi_mask::Type;
use bokashi_policy::{Code, Problem};

use super::marks::{MARK_TABLE, TAG};
use super::{BATCH_BYTES, Blueprint, Destination, Dispatch, Insert, TablePlan, Writers};
use crate::catalog::{Column, Kind, UNFINISHED};
use crate::connect::{Address, Session, Values};
use crate::{ENGINE, ident, literal};

/// In characters of four bytes: the most that an index takes, and that a row's VARCHARs may have in all.
const KEY_WIDTH: u32 = 768;
const ROW_WIDTH: u32 = 10_000;
const LONGEST_NAME: usize = 64;

pub(crate) struct Import<'a> {
    destination: Destination<'a>,
    blueprint: Blueprint,
    tables: Vec<Shape>,
    warnings: Vec<Problem>,
}

/// A new table's columns, each with the type of its cells.
pub(super) struct Shape {
    name: String,
    columns: Vec<(Column, Type)>,
    insert: Insert,
}

/// It holds no two texts equal, as the source did not.
pub(crate) fn exact_collation(session: &Session) -> &'static str {
    if session.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }
}

/// A type that loses nothing of a column. One that is in a key of so many columns gets a width that an index takes.
pub(crate) fn declared(ty: &Type, key_columns: Option<usize>) -> String {
    let share = key_columns.map(|count| KEY_WIDTH / count.max(1) as u32);
    match (ty, share) {
        (Type::Integer { max: ..=0x7fff, .. }, _) => "smallint".into(),
        (Type::Integer { max: ..=0x7fff_ffff, .. }, _) => "int".into(),
        (Type::Integer { .. }, _) => "bigint".into(),
        (Type::Decimal(Some((precision, scale @ ..=30))), _) => format!("decimal({precision},{scale})"),
        (Type::Decimal(_), _) => "decimal(65,30)".into(),
        (Type::Real, _) => "float".into(),
        (Type::Double, _) => "double".into(),
        (Type::Boolean, _) => "tinyint(1)".into(),
        (Type::Date, _) => "date".into(),
        (Type::Time, _) => "time(6)".into(),
        // A TIMESTAMP has only the years from 1970 to 2038.
        (Type::Timestamp | Type::TimestampTz, _) => "datetime(6)".into(),
        (Type::Uuid, _) => "char(36)".into(),
        (Type::Binary, Some(share)) => format!("varbinary({})", 4 * share),
        (Type::Binary, None) => "longblob".into(),
        (Type::Text { width: Some(width), .. }, Some(share)) => format!("varchar({})", share.min(*width)),
        (_, Some(share)) => format!("varchar({share})"),
        (Type::Text { width: Some(width @ ..=KEY_WIDTH), .. }, None) => format!("varchar({width})"),
        _ if ColumnSchema::new("", ty.clone()).is_nested() => "json".into(),
        _ => "longtext".into(),
    }
}

impl Shape {
    pub fn new(name: &str, columns: Vec<(Column, Type)>) -> Shape {
        let insert = Insert::new(name, columns.iter().map(|(column, _)| (column.name.as_str(), "?")));
        Shape { name: name.into(), columns, insert }
    }

    fn of(name: &str, table: &TableSchema) -> Shape {
        let foreign = table.foreign_keys.iter().map(|key| Vec::from_iter(key.columns.iter().map(|(own, _)| *own)));
        let keys = Vec::from_iter(table.unique_keys.iter().map(|key| key.columns.clone()).chain(foreign));
        let width = |it: &ColumnSchema| {
            if let Type::Text { width: Some(width @ ..=KEY_WIDTH), .. } = it.ty { width } else { 0 }
        };
        let is_wide = table.columns.iter().map(width).sum::<u32>() > ROW_WIDTH;
        let column = |(at, it): (usize, &ColumnSchema)| {
            let key_columns = keys.iter().filter(|key| key.contains(&at)).map(Vec::len).max();
            let ty = if is_wide && key_columns.is_none() && width(it) > 0 { &Type::TEXT } else { &it.ty };
            (
                Column { is_required: it.is_required, ..Column::new(it.name.as_str(), &declared(ty, key_columns)) },
                it.ty.clone(),
            )
        };
        Shape::new(name, table.columns.iter().enumerate().map(column).collect())
    }

    fn create(&self, keys: Vec<String>, options: &str) -> String {
        let column = |(it, _): &(Column, Type)| {
            format!("{} {}{}", ident(&it.name), it.declared, if it.is_required { " not null" } else { "" })
        };
        let entries = joined(self.columns.iter().map(column).chain(keys));
        format!("create table {} ({entries}) engine = InnoDB {options}", ident(&self.name))
    }

    /// Hands each batch to `store`, with the statement for it. Returns the number of rows.
    pub fn fill<'s>(
        &'s self,
        rows: &dyn TableRows,
        progress: Progress,
        mut store: impl FnMut(&'s Insert, Values) -> Result<(), Problem>,
    ) -> Result<u64, Problem> {
        let encode = |batch: Batch| {
            Ok(Values::from_iter(batch.iter().zip(&self.columns).map(|(cells, (it, ty))| it.parameters(cells, ty))))
        };
        // A cell takes several times its text in memory, and some batches wait their turn.
        rows.each(BATCH_BYTES / 2, encode, |values| store(&self.insert, values), progress)
    }

    fn send<'s>(&'s self, rows: &dyn TableRows, progress: Progress, send: Dispatch<'_, 's>) -> Result<u64, Problem> {
        self.fill(rows, progress, |insert, values| {
            send(Box::new(move |session| insert.commit(session, values).map(drop).map_err(|it| it.within(&self.name))))
        })
    }
}

/// A database has no schemas, so among several each but the usual one becomes a prefix.
pub(super) fn table_names(options: &SinkOptions) -> Result<Vec<String>, Problem> {
    let mut schemas = options.tables.iter().map(|(table, _)| table.path("public")[0]);
    let has_one_schema = schemas.next().is_none_or(|first| schemas.all(|it| it == first));
    let name = |table: &TableSchema| match table.path("public") {
        [schema, name] if has_one_schema || ["main", "public"].contains(&schema) => name.into(),
        path => path.join("_"),
    };
    options.check_names(ENGINE, str::to_lowercase, name)?;
    let names = Vec::from_iter(options.tables.iter().map(|(table, _)| name(table)));
    let columns = options.tables.iter().flat_map(|(table, _)| &table.columns).map(|it| it.name.as_str());
    let is_unfit = |name: &&str| name.chars().count() > LONGEST_NAME || name.ends_with(' ') || *name == MARK_TABLE;
    match names.iter().map(String::as_str).chain(columns).find(is_unfit) {
        Some(name) => Err(Code::InvalidName
            .error(format!(
                "the name `{name}` is reserved, ends in a space, or is longer than MySQL's {LONGEST_NAME} characters"
            ))
            .help("rename it, or leave its table out with `--only`")),
        None => Ok(names),
    }
}

impl<'a> Import<'a> {
    pub fn plan(to: &Address, options: SinkOptions<'a>) -> Result<Import<'a>, Problem> {
        let (names, destination) = (table_names(&options)?, Destination::open(to, options.target)?);
        let collation = exact_collation(&destination.session);
        let shapes = Vec::from_iter(options.tables.iter().zip(&names).map(|((table, _), name)| Shape::of(name, table)));
        let (mut tables, mut lost) = (Vec::new(), Vec::new());
        for ((table, provenance), shape) in options.tables.iter().zip(&shapes) {
            let mut references = Vec::new();
            for key in &table.foreign_keys {
                let (parent, theirs) = (&options.tables[key.parent].0, &shapes[key.parent]);
                let is_alike = |&(own, other): &(usize, usize)| {
                    let (own, other) = (&shape.columns[own].0, &theirs.columns[other].0);
                    own.declared == other.declared || (own.kind == Kind::Text && other.kind == Kind::Text)
                };
                // The parent's index must have the columns in the key's order.
                let is_indexed =
                    parent.unique_keys.iter().any(|it| it.columns.iter().eq(key.columns.iter().map(|(_, at)| at)));
                match is_indexed && key.columns.iter().all(is_alike) {
                    true => references
                        .push(format!("add {}", table.reference_clause(key, (parent, &ident(&theirs.name)), ident))),
                    false => lost.push(table.describe_key(key.columns.iter().map(|(own, _)| *own))),
                }
            }
            tables.push(TablePlan {
                create: shape
                    .create(table.key_clauses(ident), &format!("collate {collation} comment {}", literal(TAG))),
                indexes: None,
                references: (!references.is_empty())
                    .then(|| format!("alter table {} {}", ident(&shape.name), joined(references))),
                masked_counter: None,
                mark: CopyMark {
                    provenance: provenance.clone(),
                    from: table.name.schema.as_ref().map_or(options.origin.clone(), ToString::to_string),
                    table: shape.name.clone(),
                    columns: CopyMark::digest_of(shape.columns.iter().map(|(it, _)| &it.name)),
                    checksum: None,
                },
            });
        }
        let blueprint = Blueprint { tables, objects: Vec::new(), collation: collation.into() };
        let destination = destination.checked(&blueprint)?;
        let as_text =
            options.held_as_text(|table, at, it| shapes[table].columns[at].0.kind == Kind::Text && it.ty != Type::Uuid);
        let warnings =
            [destination.warning.clone(), as_text, unsupported_keys(ENGINE, &lost)].into_iter().flatten().collect();
        Ok(Import { destination, blueprint, tables: shapes, warnings })
    }
}

impl Sink for Import<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.destination.address.to_string(); self.tables.len()]
    }

    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        Ok(self.destination.kept.clone())
    }

    fn warnings(&self) -> Vec<Problem> {
        self.warnings.clone()
    }

    fn write(self: Box<Self>, rows: &[Box<dyn TableRows + '_>], monitor: Monitor) -> Result<Written, Problem> {
        let mut counts = Vec::new();
        let warnings = self.destination.write(&self.blueprint, monitor, |send| {
            for (shape, rows) in self.tables.iter().zip(rows) {
                counts.push(shape.send(&**rows, monitor.progress, send)?);
            }
            Ok(())
        })?;
        Ok(Written::of(counts, warnings))
    }
}

/// The table gets its name only once it has all its rows.
pub(crate) fn add_table(to: &Address, &NewTable { schema: table, rows, .. }: &NewTable) -> Result<(), Problem> {
    let ([database, name], session) = (table.path(&to.database), Session::on_server(to)?);
    if database != to.database {
        return Err(Code::InvalidPlace
            .error("a MySQL database has no schemas")
            .help(format!("write `--table {name}`")));
    }
    if !session.has_database(database)? {
        session.execute(&format!("create database {} character set utf8mb4", ident(database)))?;
    }
    session.enter(database)?;
    if session.has_any(&format!(
        "information_schema.tables where table_schema = database() and table_name = {}",
        literal(name)
    ))? {
        return Err(table_exists(name));
    }
    let shape = Shape::of(&format!("{UNFINISHED}{}", digest(name)), table);
    let removal = format!("drop table if exists {}", ident(&shape.name));
    session.execute(&format!("{removal}; {}", shape.create(Vec::new(), "character set utf8mb4")))?;
    let filled =
        Writers::open(to, database).and_then(|mut it| it.run(|send| shape.send(rows, &|_| {}, send).map(drop)));
    let named = filled
        .and_then(|()| Ok(session.execute(&format!("rename table {} to {}", ident(&shape.name), ident(name)))?));
    named.inspect_err(|_| drop(session.execute(&removal)))
}
