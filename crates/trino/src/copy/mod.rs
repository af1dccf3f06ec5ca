//! A schema as the source of a copy. A whole catalog can be checked and scanned.

pub(crate) mod export;
pub(crate) mod query;
mod run;
mod sample;

use std::sync::OnceLock;

use bokashi_access::ExistingRelation;
use bokashi_mask::{Dialect, Key};
use bokashi_policy::{Catalog, Code, Extent, Policy, Problem, listed};

use super::catalog::{self, Table};
use super::connect::Session;
use super::key_table::KeyTable;
use super::{Address, literal};
use crate::destination::is_aside;
use bokashi_connector::copy::{CopyPlan, TableQuery};
use bokashi_connector::key::{drawn, key_for_one_run, other_key};
use bokashi_connector::sample::{RowRequest, SampledColumn, TakeRows};
use bokashi_connector::{
    Capabilities, ColumnMask, ColumnSchema, Connector, Export, MaskMismatches, TableInfo, TableSchema, Transfer,
};

pub(super) struct Source {
    session: Session,
    address: Address,
    tables: Vec<Table>,
    views: Vec<Table>,
    other_schemas: Vec<String>,
    key_table: KeyTable,
    /// Whether that table is this run's own.
    draws_key: bool,
    /// Of its key, once masks may read that.
    fingerprint: OnceLock<String>,
    /// For the masks that an export applies here.
    key: Key,
}

impl Source {
    pub fn open(address: &Address, policy: &Policy) -> Result<Source, Problem> {
        if address.catalog.is_empty() {
            address.require_schema()?;
        }
        let (mut session, key_table) = (Session::open(address)?, KeyTable::named(&policy.key_table.clone()?, address));
        // The connectors for databases would hide each column of a type that Trino lacks.
        let property = format!("{}.unsupported_type_handling", address.catalog);
        if session.texts(&format!("show session like {}", literal(&property)))?.iter().any(|[it]| *it == property) {
            session.set(&property, "CONVERT_TO_VARCHAR")?;
        }
        catalog::connector(&session, &address.catalog)?;
        let mut all = Table::list(&session, &address.catalog, &address.schema)?;
        all.retain(|it| !is_aside(it) && !key_table.could_be(&it.schema, &it.name));
        let (views, tables): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.is_view);
        let mut other_schemas = catalog::schemas(&session, &address.catalog)?;
        other_schemas.retain(|schema| *schema != address.schema && !address.schema.is_empty());
        if tables.is_empty() {
            let problem = Code::NoTable.error(format!("{address} has no table that this user may see"));
            return Err(problem.suggest(&address.schema, other_schemas.iter().map(String::as_str)));
        }
        Ok(Source {
            session,
            address: address.clone(),
            tables,
            views,
            other_schemas,
            key_table,
            draws_key: false,
            fingerprint: OnceLock::new(),
            key: drawn()?,
        })
    }

    fn queries(&self, plan: &CopyPlan) -> Result<Vec<TableQuery>, Problem> {
        self.address.require_schema()?;
        plan.queries(|table, column_masks, is_read| match is_read {
            true => query::masks(&self.tables[table], column_masks),
            false => Ok(vec![None; column_masks.len()]),
        })
    }

    /// Puts a drawn key where the masks read it, once nothing is left to refuse.
    fn provide_key(&self) -> Result<(), Problem> {
        if self.draws_key {
            let drawn = self.key_table.draw(&self.session).and_then(|()| self.key_table.fingerprint(&self.session));
            let fingerprint =
                drawn.map_err(|problem| problem.within("cannot draw a key in the destination's catalog"))?;
            self.fingerprint.get_or_init(|| fingerprint.unwrap_or_default());
        }
        Ok(())
    }

    fn check(&self, query: &TableQuery, is_within_engine: bool) -> Result<(), Problem> {
        let table = &self.tables[query.table];
        let lacks_sql = |at: &usize| query.masks[*at].is_some() && !query.column_masks[*at].mask.has_sql();
        if let Some(at) = (0..table.columns.len()).find(lacks_sql).filter(|_| is_within_engine) {
            let mask = query.column_masks[at].mask.name();
            let problem = Code::Unsupported.error(format!("the `{mask}` mask cannot run inside Trino"));
            let problem = problem.help("use `redact`, `nullify` or `sql`, or copy to files");
            return Err(problem.within(format!("column `{}`", table.columns[at].name)));
        }
        // The catalog leaves out the columns that this user is denied, and the tables that Trino cannot open.
        self.session.rows(&format!("explain (type validate) select * from {}{}", table.sql(), query.rows.filter()))?;
        Ok(())
    }
}

impl bokashi_connector::Source for Source {
    fn capabilities(&self) -> Capabilities {
        Capabilities::of_warehouse(Dialect::Trino)
    }

    fn extent(&self) -> Extent<'_> {
        Extent::Database { name: &self.address.catalog, other_schemas: &self.other_schemas }
    }

    fn catalog(&self) -> Result<Catalog, Problem> {
        Ok(Catalog { tables: self.tables.iter().map(Table::described).collect(), ..Catalog::default() })
    }

    fn masks_in_place(&self) -> Option<bool> {
        self.address.schema.is_empty().then_some(true)
    }

    fn existing_relations(&self, names: &[[&str; 2]]) -> Result<Vec<ExistingRelation>, Problem> {
        let named = self.tables.iter().chain(&self.views).filter(|it| names.contains(&[&it.schema, &it.name]));
        let existing = |table: &Table| ExistingRelation {
            schema: table.schema.clone(),
            name: table.name.clone(),
            kind: if table.is_view { "view" } else { "table" }.into(),
            owner: String::new(),
            // Trino tells no owner.
            is_built_by_dbt: Some(true),
            grantees: Default::default(),
        };
        Ok(named.map(existing).collect())
    }

    /// Trino tells no size without reading.
    fn info(&self, table: usize) -> TableInfo {
        TableInfo { provenance: self.tables[table].copy_mark().map(|mark| mark.provenance), ..TableInfo::default() }
    }

    fn schema(&self, table: usize) -> TableSchema {
        let columns = self.tables[table].columns.iter();
        let columns = columns
            .map(|it| ColumnSchema { is_required: it.is_required, ..ColumnSchema::new(&it.name, it.ty.clone()) });
        TableSchema::new(self.tables[table].table_name(), columns)
    }

    fn is_unchanged(&self, table: usize, _: &[ColumnMask]) -> Result<bool, Problem> {
        let table = &self.tables[table];
        let checksum = |provenance: &_| catalog::checksum(&self.session, (&table.sql(), &table.columns), provenance);
        table.copy_mark().map_or(Ok(false), |mark| mark.proves(&table.columns_digest(), checksum))
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        let columns = self.tables[table].columns.iter();
        columns
            .map(|it| SampledColumn { is_required: it.is_required, ..SampledColumn::new(&it.name, it.ty.clone()) })
            .collect()
    }

    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        let (session, tables) = (&self.session, &self.tables);
        let read = |&(at, request): &(usize, &RowRequest)| {
            let table = &tables[request.table];
            sample::read(session, table, request, |rows| take(at, rows)).map_err(|it| it.within(table))
        };
        session.each(&Vec::from_iter(requests.iter().enumerate()), read).map(drop)
    }

    fn definitions(&self) -> Result<Vec<(String, String)>, Problem> {
        Ok(self.tables.iter().filter_map(|it| Some((format!("the comment on {it}"), it.comment.clone()?))).collect())
    }

    fn fit(&self, table: usize, column_masks: &[ColumnMask]) -> Result<(), MaskMismatches> {
        query::masks(&self.tables[table], column_masks).map(drop)
    }

    fn review(&self, plan: &CopyPlan) -> Result<Vec<Problem>, Problem> {
        let check = |it: &TableQuery| {
            self.check(it, plan.is_within_engine).map_err(|problem| problem.within(&self.tables[it.table]))
        };
        self.session.each(&self.queries(plan)?, check)?;
        let too_fine = plan.tables.iter().map(|&table| &self.tables[table]).flat_map(|table| {
            table
                .columns
                .iter()
                .filter(|it| it.is_finer_than_microseconds())
                .map(move |it| format!("{table}.{}", it.name))
        });
        let all =
            [("not copied: the views", listed(&self.views)), ("may be rounded to microseconds:", listed(too_fine))];
        let found = all.into_iter().filter(|(_, names)| !names.is_empty());
        Ok(found.map(|(what, names)| Code::NotCopied.warning(format!("{what} {names}"))).collect())
    }

    fn settle_key(
        &mut self,
        given: Option<Key>,
        within: Option<&dyn Connector>,
    ) -> Result<(Key, Option<Problem>), Problem> {
        let mut warning = None;
        match (self.key_table.fingerprint(&self.session)?, given, within.and_then(|to| to.of_kind::<Address>())) {
            (Some(stored), Some(given), _) if stored != given.fingerprint() => return Err(other_key()),
            (Some(stored), given, destination) => {
                self.fingerprint = stored.into();
                if destination.is_none() {
                    self.key = given.map_or_else(|| self.key_table.read(&self.session), Ok)?;
                }
            }
            (None, Some(_), Some(_)) => return Err(self.key_table.cannot_take_key()),
            (None, Some(given), None) => self.key = given,
            (None, None, Some(to)) => {
                (self.key_table, self.draws_key) = (KeyTable::scratch(&to.catalog, &drawn()?.fingerprint()), true);
                warning = Some(key_for_one_run().help("point `key_table` at a table that holds one"));
            }
            (None, None, None) => warning = Some(key_for_one_run()),
        }
        Ok((self.key.clone(), warning))
    }

    fn export<'a>(&'a self, plan: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Ok(Box::new(export::Exported { source: self, queries: self.queries(plan)? }))
    }

    fn transfer<'a>(&'a self, plan: &'a CopyPlan, to: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Ok(Box::new(run::Run::plan(self, plan, to.in_same_engine()?)?))
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if self.draws_key && self.fingerprint.get().is_some() {
            // If it stays, the next run that draws a key drops it.
            drop(self.key_table.discard(&self.session));
        }
    }
}
