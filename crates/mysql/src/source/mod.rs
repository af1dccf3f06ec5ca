//! A database as the source of a job. One connection reads it, so all that it gives is of one snapshot.

mod export;
mod joins;
mod review;
mod rows;
mod sample;
mod scrub;
mod snapshot;
mod structure;
mod transfer;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use bokashi_connector::copy::{CopyMark, CopyPlan};
use bokashi_connector::rows::Batch;
use bokashi_connector::sample::{RowRequest, SampledColumn, TakeRows};
use bokashi_connector::trial::{Check, CheckInput};
use bokashi_connector::{
    Capabilities, ColumnMask, ColumnSchema, Connector, Export, ForeignKey, MaskCells, MaskMismatches, SourceOptions,
    Subsets, TableInfo, TableKind, TableSchema, Transfer, key,
};
use bokashi_mask::{Dialect, Key, Mask, MaskMismatch};
use bokashi_policy::{Code, ColumnId, Extent, Name, Path, Policy, Problem, RecordedClass, TableName};
pub(crate) use rows::{MaskedTable, Output, Route};
pub(crate) use structure::Structure;

use crate::catalog::{Catalog, Column, Kind, ObjectName, Table};
use crate::connect::{Address, Session};
use crate::destination::marks;
use crate::dump::Dump;
use crate::live::{Store, key_path, read_key};
use crate::statement::{Quoting, quoted_names};
use crate::{all_of, ident, masking};

pub(crate) struct Source {
    session: Session,
    /// Holds and reads the tables that no snapshot covers. Any other session would queue behind their writers.
    locker: OnceCell<Session>,
    /// Those of them that are yet to be copied.
    locked: RefCell<BTreeSet<usize>>,
    pub address: Address,
    pub catalog: Catalog,
    /// The name by which the rules know the database.
    pub schema: String,
    key: Path,
    held: Vec<(ColumnId, RecordedClass)>,
    with_lineage: bool,
    /// For trying masks.
    any_key: Key,
}

/// The lock that this process holds in a database that it reads.
fn reading_lock(session: &Session, database: &str) -> Result<String, Problem> {
    static RUN: LazyLock<String> = LazyLock::new(|| key::drawn().map(|it| it.fingerprint()).unwrap_or_default());
    Ok(format!("{} reads {}", *RUN, if session.folds_names()? { database.to_lowercase() } else { database.into() }))
}

/// Whether it is this process's source. Only the same server sees the lock, by whatever name it is reached.
pub(crate) fn is_being_read(session: &Session, database: &str) -> Result<bool, Problem> {
    Ok(session.is_locked(&reading_lock(session, database)?)?)
}

/// A copy goes by its source's name, if the rules name that and not its own.
fn schema_for(policy: &Policy, catalog: &Catalog) -> String {
    let is_named = |name: &str| {
        let mut schemas = policy.rules.iter().filter_map(|rules| rules.table.value.schema());
        schemas.any(|schema| !schema.is_catch_all() && schema.matches(&Name::new(name)))
    };
    let sources = BTreeSet::from_iter(catalog.tables.iter().filter_map(|it| Some(&it.mark.as_ref()?.from)));
    let only = sources.first().filter(|name| sources.len() == 1 && is_named(name) && !is_named(&catalog.database));
    only.map_or(&catalog.database, |it| it).clone()
}

impl Source {
    pub fn open(address: &Address, options: &SourceOptions) -> Result<Source, Problem> {
        let session = Session::open(address)?;
        snapshot::begin(&session).map_err(|failure| failure.within(address))?;
        let mut catalog = Catalog::read_whole(&session).map_err(|problem| problem.within(address))?;
        session.lock(&reading_lock(&session, &catalog.database)?, Duration::ZERO)?;
        let key = key_path(options.policy, &catalog.database)?;
        if key.schema == catalog.database {
            catalog.leave_out(&key.name);
        }
        if catalog.tables.is_empty() {
            let problem = Code::NoTable.error(format!("{address} has no table that the login may see"));
            return Err(problem.help("check the database's name, and grant SELECT on it"));
        }
        let store = options.with_classes.then(|| Store::read_if_allowed(&session, &catalog.database)).transpose()?;
        Ok(Source {
            held: store.flatten().map(|it| it.held_columns(&catalog)).unwrap_or_default(),
            schema: schema_for(options.policy, &catalog),
            session,
            locker: OnceCell::new(),
            locked: RefCell::default(),
            address: address.clone(),
            catalog,
            key,
            with_lineage: options.with_lineage,
            any_key: key::drawn()?,
        })
    }

    fn session_of(&self, table: usize) -> &Session {
        self.locker.get().filter(|_| self.locked.borrow().contains(&table)).unwrap_or(&self.session)
    }

    /// The rows of a table that lack their parent, by this test of each pair of columns.
    fn has_strays(
        &self,
        table: usize,
        key: &ForeignKey,
        is_same: impl Fn(&Column, [&str; 2]) -> String,
    ) -> Result<bool, Problem> {
        let [child, parent] = [table, key.parent].map(|at| &self.catalog.tables[at]);
        let own = |at: usize| format!("child.{}", ident(&child.columns[at].name));
        let is_given = all_of(key.columns.iter().map(|&(at, _)| format!("{} is not null", own(at))));
        let is_it = all_of(key.columns.iter().map(|&(at, theirs)| {
            is_same(&child.columns[at], [&own(at), &format!("parent.{}", ident(&parent.columns[theirs].name))])
        }));
        let [child, parent] = [child, parent].map(|table| ident(&table.name));
        let strays = format!(
            "{child} as child where {is_given} and not exists (select 1 from {parent} as parent where {is_it})"
        );
        Ok(self.session.has_any(&strays)?)
    }

    fn is_unique(table: &Table, column: usize) -> bool {
        table.unique_keys.iter().any(|key| key.columns.contains(&column))
    }
}

/// Equal by the column's collation, which lets an index find it, and byte for byte.
fn is_identical(column: &Column, [own, theirs]: [&str; 2]) -> String {
    match column.kind {
        Kind::Text => format!("{theirs} = {own} and cast({theirs} as binary) = cast({own} as binary)"),
        _ => format!("{theirs} = {own}"),
    }
}

impl bokashi_connector::Source for Source {
    fn capabilities(&self) -> Capabilities {
        let is_covered = self.catalog.tables.iter().all(Table::is_transactional);
        Capabilities {
            subsets: Subsets::InMemory { has_sql: true },
            is_local: true,
            has_snapshot: is_covered,
            keeps_constraints: true,
            keeps_all_tables: true,
        }
    }

    fn extent(&self) -> Extent<'_> {
        Extent::Database { name: &self.catalog.database, other_schemas: &[] }
    }

    fn catalog(&self) -> Result<bokashi_policy::Catalog, Problem> {
        let described = self.catalog.described(&self.schema, self.with_lineage);
        Ok(bokashi_policy::Catalog { held: self.held.clone(), ..described })
    }

    fn info(&self, at: usize) -> TableInfo {
        let table = self.catalog.relation(at);
        TableInfo {
            bytes: table.estimated_rows.saturating_mul(rows::row_weight(table)),
            provenance: table.mark.as_ref().map(|mark| mark.provenance.clone()),
            kind: if at < self.catalog.tables.len() { TableKind::Table } else { TableKind::Other },
            is_closed: table.definition.is_none(),
            is_watched: true,
            ..TableInfo::default()
        }
    }

    fn schema(&self, at: usize) -> TableSchema {
        let table = self.catalog.relation(at);
        // Nearly all of MySQL's text ignores case, so its digests are still those of the text as it is.
        let column = |(at, it): (usize, &Column)| ColumnSchema {
            is_required: it.is_required,
            ignores_case: it.collation.ends_with("_ci"),
            generated_from: table.inputs(at),
            ..ColumnSchema::new(&it.name, it.common_type())
        };
        let name = TableName::in_schema(&self.catalog.database, &self.schema, &table.name);
        TableSchema {
            unique_keys: table.unique_keys.clone(),
            foreign_keys: table.foreign_keys.clone(),
            estimated_rows: table.estimated_rows as f64,
            ..TableSchema::new(name, table.columns.iter().enumerate().map(column))
        }
    }

    /// Rows may have been written with `foreign_key_checks` off, or match only by their collation.
    fn has_all_parents(&self, table: usize, key: &ForeignKey) -> bool {
        matches!(self.has_strays(table, key, is_identical), Ok(false))
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        let table = self.catalog.relation(table);
        let column = |(at, column): (usize, &Column)| SampledColumn {
            is_required: column.is_required,
            is_unique: Source::is_unique(table, at),
            is_enum: column.kind == Kind::Labels,
            is_generated: column.is_generated,
            ..SampledColumn::new(
                &column.name,
                if column.is_binary() { bokashi_mask::Type::Binary } else { column.common_type() },
            )
        };
        table.columns.iter().enumerate().map(column).collect()
    }

    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        requests.iter().enumerate().try_for_each(|(at, request)| self.answer(request, &|batch| take(at, batch)))
    }

    fn own_masker(&self, id: ColumnId, mask: &Mask, key: &Key) -> Option<Result<MaskCells, MaskMismatch>> {
        Some(masking::preview(&self.catalog.relation(id.table).columns[id.column], mask, key))
    }

    fn require_whole_view(&self, tables: &[usize]) -> Result<(), Problem> {
        let closed = tables.iter().filter_map(|&at| self.catalog.tables.get(at)).find(|it| it.definition.is_none());
        closed.map_or(Ok(()), |table| {
            let problem =
                Code::PermissionDenied.error(format!("the login may see only some columns of `{}`", table.name));
            Err(problem.help("grant it SELECT on the whole table"))
        })
    }

    fn checks(&self) -> Result<Vec<Check>, Problem> {
        let mut checks = Vec::new();
        for (index, table) in self.catalog.tables.iter().enumerate() {
            let input = |column: usize| {
                let it = &table.columns[column];
                let declared = match it.kind {
                    Kind::Integer | Kind::Year | Kind::Decimal => "decimal(65, 30)",
                    Kind::Float | Kind::Double => "double",
                    _ => "char",
                };
                CheckInput { column, name: it.name.clone(), declared: declared.into() }
            };
            checks.extend(table.checks().map(|(name, condition)| Check {
                table: index,
                name: name.into(),
                inputs: table.positions(&quoted_names(condition)).into_iter().map(input).collect(),
                condition: Quoting::default().native(condition).replace("_utf8mb4'", "'"),
                is_lifted: false,
            }));
        }
        Ok(checks)
    }

    fn breaks(&self, check: &Check, rows: &Batch) -> bool {
        self.session.column(&check.breach(Dialect::Mysql, rows)).is_ok_and(|rows| !rows.is_empty())
    }

    fn definitions(&self) -> Result<Vec<(String, String)>, Problem> {
        let tables = self.catalog.tables.iter();
        let tables = tables
            .filter_map(|it| Some(Ok((format!("table {}", it.name), it.definition.as_ref()?.statement(&it.name)))));
        let objects = ObjectName::all(&self.session, &self.catalog.database)?;
        tables.chain(objects.iter().map(|it| Ok((it.label(), it.read(&self.session)?.sql)))).collect()
    }

    fn fit(&self, table: usize, column_masks: &[ColumnMask]) -> Result<(), MaskMismatches> {
        masking::maskers(self.catalog.relation(table), column_masks, &self.any_key).map(drop)
    }

    fn is_unchanged(&self, at: usize, _: &[ColumnMask]) -> Result<bool, Problem> {
        let table = self.catalog.relation(at);
        let checksum = |provenance: &_| {
            marks::checksum(&table.name, provenance).map(|query| self.session_of(at).value(&query)).transpose()
        };
        let columns = CopyMark::digest_of(table.columns.iter().map(|it| &it.name));
        Ok(table.mark.as_ref().map_or(Ok(false), |mark| mark.proves(&columns, checksum))?)
    }

    fn review(&self, plan: &CopyPlan) -> Result<Vec<Problem>, Problem> {
        self.refusals_and_omissions(plan)
    }

    fn settle_key(&mut self, given: Option<Key>, _: Option<&dyn Connector>) -> Result<(Key, Option<Problem>), Problem> {
        let stored = match read_key(&self.session, &self.key) {
            Err(failure) if failure.is_denial() => None,
            stored => stored?,
        };
        key::agreed_or_drawn(given, stored)
    }

    fn transfer<'a>(&'a self, plan: &'a CopyPlan, to: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Ok(match to.as_sql_file() {
            Some(file) => Box::new(Dump::plan(self, plan, file)?),
            None => Box::new(transfer::Run::plan(self, plan, to.in_same_engine()?)?),
        })
    }

    fn export<'a>(&'a self, plan: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Ok(Box::new(export::Exported { source: self, tables: self.masked(plan, Route::OtherEngine)? }))
    }
}
