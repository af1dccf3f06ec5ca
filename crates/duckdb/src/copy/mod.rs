//! A file as the source of a copy.

mod destination;
mod export;
mod import;
mod macros;
mod objects;
mod parquet_rows;
mod run;
mod scrub;
mod structure;

use std::collections::BTreeSet;

use bokashi_access::{ExistingRelation, LOAD_SCHEMA};
use bokashi_connector::copy::{CopyPlan, Orphans, Rows, TableQuery, orphans};
use bokashi_connector::key::{agreed_or_drawn, drawn};
use bokashi_connector::rows::Batch;
use bokashi_connector::sample::{RowRequest, SampledColumn, TakeRows};
use bokashi_connector::trial::{Check, CheckInput};
use bokashi_connector::{
    Capabilities, ColumnMask, ColumnSchema, Connector, Export, ForeignKey, MaskMismatches, SourceOptions, Subsets,
    TableInfo, TableSchema, Transfer, maskers,
};
use bokashi_mask::{Dialect, Ident, Key, Mask};
use bokashi_policy::{Catalog, Code, ColumnId, Extent, Name, Origin, Problem, Table, TableName, listed};
pub(super) use import::Import;
pub(super) use parquet_rows::ParquetRows;

use super::catalog::{Column, Constraint, Relation, links};
use super::connect::{PLACE, Session};
use super::types::without_enums;
use super::{DatabaseFile, ident, joined, masks};

pub(super) const DEFAULT_SCHEMA: &str = "main";

pub(super) struct Source {
    session: Session,
    file: DatabaseFile,
    database: String,
    tables: Vec<Relation>,
    views: Vec<Relation>,
    /// What holds K, or raw values under names that no rule would know.
    withheld: Vec<Relation>,
    key_table: Option<String>,
    key: Key,
    with_lineage: bool,
}

impl Source {
    pub fn open(address: &DatabaseFile, options: &SourceOptions) -> Result<Source, Problem> {
        let (key_table, session) = (options.policy.key_table.clone()?, Session::reading(&address.path)?);
        let mut tables = Relation::all(&session)?;
        let holds_key = |it: &Relation| {
            let parts = key_table.iter().rev().map(Ident::name);
            parts.zip([&it.name, &it.schema]).all(|(wanted, own)| wanted.eq_ignore_ascii_case(own))
        };
        let key_table = tables.iter().find(|it| holds_key(it)).map(|it| it.path(PLACE));
        let is_leftover = |it: &Relation| ["__dbt_tmp", "__dbt_backup"].iter().any(|mark| it.name.contains(mark));
        // A full-text index keeps every word of its table.
        let text_indexes = tables.iter().filter(|it| it.schema.starts_with("fts_") && it.name == "dict");
        let mut closed = Vec::from_iter(text_indexes.map(|it| it.schema.clone()));
        closed.extend(["bokashi", LOAD_SCHEMA].map(String::from));
        let withheld = tables.extract_if(.., |it| holds_key(it) || is_leftover(it) || closed.contains(&it.schema));
        let withheld = withheld.collect();
        Ok(Source {
            views: tables.extract_if(.., |it| !it.is_table()).collect(),
            file: address.clone(),
            database: address.database.clone(),
            key: drawn()?,
            with_lineage: options.with_lineage,
            session,
            tables,
            withheld,
            key_table,
        })
    }

    fn stored_key(&self) -> Result<Option<Key>, Problem> {
        let Some(table) = &self.key_table else { return Ok(None) };
        let problem = |cause: &str| {
            Code::InvalidKey.error(format!("the key table {cause}")).help("store K in it, as its one row")
        };
        match &self.session.values::<String>("k", &format!("from {table} limit 2"))?[..] {
            [] => Ok(None),
            [key] => Key::from_hex(key).map(Some).map_err(|_| problem("does not hold 64 hex digits")),
            _ => Err(problem("has several rows")),
        }
    }

    /// The masked rows, with the table's own names, and NULL in the `nulled` columns. It may be asked for once.
    fn masked_rows(&self, query: &TableQuery, nulled: &[usize]) -> Result<String, Problem> {
        let table = &self.tables[query.table];
        if !matches!(query.rows, Rows::None) || self.masks(query.table, &query.column_masks).is_ok() {
            masks::provide(&self.session, (query.table, table), &query.column_masks, &self.key)?;
        }
        let value = |(at, column): (usize, &Column)| {
            let value = query.masks[at].clone().unwrap_or_else(|| ident(&column.name).to_string());
            if nulled.contains(&at) { format!("case when false then {value} end") } else { value }
        };
        let (values, mut filter) = (joined(table.stored_columns().map(value)), query.rows.filter());
        if let Some(subset) = query.filter.clone() {
            let (function, cells) =
                (format!("bokashi_keeps_{}", query.table), subset.select_list(|at| table.columns[at].as_text()));
            self.session.define(&function, subset.columns.len() + subset.conditions.len(), move |cells| {
                Ok(subset.keeps(cells).into_iter().map(|is_kept| is_kept.then_some("t")).collect())
            })?;
            filter = format!(" where {function}({cells}) is not null");
        }
        Ok(format!("(select {values} from {}{filter}) as masked({})", table.path(PLACE), table.stored_names()))
    }

    /// One expression for each stored column that is not kept.
    fn masks(&self, table: usize, column_masks: &[ColumnMask]) -> Result<Vec<Option<String>>, MaskMismatches> {
        let (relation, mut column_masks) = (&self.tables[table], column_masks.to_vec());
        for (_, column_mask) in relation.columns.iter().zip(&mut column_masks).filter(|(column, _)| column.is_generated)
        {
            column_mask.mask = Mask::Keep;
        }
        maskers(&column_masks, |column, column_mask| masks::expression((table, relation), column, column_mask))
    }

    /// A table without rows needs no mask to fit, but its structure must still show which columns are masked.
    fn queries(&self, plan: &CopyPlan) -> Result<Vec<TableQuery>, Problem> {
        let nulled = |it: &ColumnMask| ColumnMask {
            mask: if it.mask == Mask::Keep { Mask::Keep } else { Mask::Nullify },
            ..it.clone()
        };
        plan.queries(|table, column_masks, is_read| match self.masks(table, column_masks) {
            Err(_) if !is_read => self.masks(table, &Vec::from_iter(column_masks.iter().map(nulled))),
            masks => masks,
        })
    }

    /// A column that a CHECK names may have to keep its value.
    fn orphans(&self, plan: &CopyPlan) -> Orphans {
        orphans(plan, self, |table, column| {
            let Relation { constraints, columns, .. } = &self.tables[table];
            constraints.iter().any(|it| it.kind == "CHECK" && it.columns.contains(&columns[column].name))
        })
    }
}

impl bokashi_connector::Source for Source {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            subsets: Subsets::InMemory { has_sql: true },
            is_local: true,
            has_snapshot: true,
            keeps_constraints: true,
            keeps_all_tables: false,
        }
    }

    fn extent(&self) -> Extent<'_> {
        Extent::Database { name: &self.database, other_schemas: &[] }
    }

    fn catalog(&self) -> Result<Catalog, Problem> {
        let mut catalog = Catalog { links: links(&self.tables), ..Catalog::default() };
        for (index, table) in self.tables.iter().enumerate() {
            let computed = Vec::from_iter((0..table.columns.len()).filter(|&at| table.columns[at].is_generated));
            let id = |column| ColumnId { table: index, column };
            // A copy computes them afresh, but a model may have stored what it read of one.
            let derived = computed.iter().filter(|_| self.with_lineage);
            catalog
                .derivations
                .extend(derived.map(|&at| (id(at), Origin::computed_from(table.inputs(at).into_iter().map(id)))));
            catalog.tables.push(Table {
                name: TableName::in_schema(&self.database, &table.schema, &table.name),
                columns: table.columns.iter().map(|column| Name::new(&column.name)).collect(),
                computed,
                is_read: false,
            });
        }
        Ok(catalog)
    }

    fn existing_relations(&self, names: &[[&str; 2]]) -> Result<Vec<ExistingRelation>, Problem> {
        let named = self.tables.iter().chain(&self.views).filter(|it| names.contains(&[&it.schema, &it.name]));
        let existing = |it: &Relation| ExistingRelation {
            schema: it.schema.clone(),
            name: it.name.clone(),
            kind: it.kind.clone(),
            owner: String::new(),
            // Nothing tells, and no grant is at stake.
            is_built_by_dbt: Some(true),
            grantees: Vec::new(),
        };
        Ok(named.map(existing).collect())
    }

    fn info(&self, table: usize) -> TableInfo {
        let table = &self.tables[table];
        let bytes = table.rows.saturating_mul(8 * table.columns.len() as u64);
        TableInfo { bytes, provenance: table.copy_mark().map(|mark| mark.provenance), ..TableInfo::default() }
    }

    fn schema(&self, table: usize) -> TableSchema {
        let table = &self.tables[table];
        let column = |(at, it): (usize, &Column)| ColumnSchema {
            is_required: it.is_required,
            ignores_case: it.ignores_case(),
            generated_from: table.inputs(at),
            ..ColumnSchema::new(&it.name, it.ty())
        };
        let foreign_key = |(key, parent): (&Constraint, usize)| {
            let (theirs, columns) = (&self.tables[parent].columns, key.pairs(table, &self.tables[parent]));
            ForeignKey { parent, is_exact: columns.iter().all(|(_, it)| theirs[*it].collation.is_none()), columns }
        };
        let name = TableName::in_schema(&self.database, &table.schema, &table.name);
        TableSchema {
            unique_keys: table.unique_keys(),
            foreign_keys: table.parents(&self.tables).map(foreign_key).collect(),
            estimated_rows: table.rows as f64,
            ..TableSchema::new(name, table.columns.iter().enumerate().map(column))
        }
    }

    fn is_unchanged(&self, table: usize, _: &[ColumnMask]) -> Result<bool, Problem> {
        let table = &self.tables[table];
        let checksum = |provenance: &_| destination::checksum(&self.session, &table.path(PLACE), provenance);
        table.copy_mark().map_or(Ok(false), |mark| mark.proves(&table.columns_digest(), checksum))
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        let (table, uniques) = (&self.tables[table], self.tables[table].unique_keys());
        let column = |(at, column): (usize, &Column)| SampledColumn {
            is_required: column.is_required,
            is_unique: uniques.iter().any(|it| it.columns.contains(&at)),
            is_generated: column.is_generated,
            ..SampledColumn::new(&column.name, column.ty())
        };
        table.columns.iter().enumerate().map(column).collect()
    }

    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        for (at, request) in requests.iter().enumerate() {
            let table = &self.tables[request.table];
            let (cells, stride) =
                (request.select_list(|it| table.columns[it].as_text()), request.rows.stride(table.rows));
            let sampling = if stride > 1 { format!(" where hash(rowid) % {stride} = 0") } else { String::new() };
            let query = format!("select {cells} from {}{sampling}{}", table.path(PLACE), request.rows.limit());
            let read = || self.session.chunks(&query)?.try_for_each(|chunk| take(at, chunk?));
            read().map_err(|problem: Problem| problem.within(table))?;
        }
        Ok(())
    }

    fn checks(&self) -> Result<Vec<Check>, Problem> {
        let of_table = |(index, table): (usize, &Relation)| {
            let input = |name: &String| {
                let column = table.position(name).filter(|&at| !table.columns[at].is_generated)?;
                Some(CheckInput {
                    column,
                    name: name.clone(),
                    declared: without_enums(&table.columns[column].declared, |_| false),
                })
            };
            let check = |it: &Constraint| {
                let inputs = BTreeSet::from_iter(&it.columns).into_iter().map(input).collect::<Option<_>>()?;
                Some(Check {
                    table: index,
                    name: it.name.clone(),
                    is_lifted: it.expression.as_ref()?.contains('\''),
                    condition: it.expression.clone()?,
                    inputs,
                })
            };
            Vec::from_iter(table.constraints.iter().filter(|it| it.kind == "CHECK").filter_map(check))
        };
        Ok(self.tables.iter().enumerate().flat_map(of_table).collect())
    }

    fn breaks(&self, check: &Check, rows: &Batch) -> bool {
        matches!(self.session.value(&format!("exists ({})", check.breach(Dialect::Duckdb, rows)), ""), Ok(true))
    }

    fn definitions(&self) -> Result<Vec<(String, String)>, Problem> {
        let texts = |it: &Relation| {
            let comments = it.columns.iter().flat_map(|it| &it.comment).chain(&it.comment);
            let all = comments.chain([&it.sql]).chain(it.indexes.iter().map(|it| &it.sql));
            (format!("{} {it}", it.kind), Vec::from_iter(all.map(String::as_str)).join("\n"))
        };
        let macros = macros::Macro::all(&self.session)?.into_iter().map(|it| (format!("macro {}", it.name), it.sql));
        Ok(self.tables.iter().chain(&self.views).map(texts).chain(macros).collect())
    }

    fn fit(&self, table: usize, column_masks: &[ColumnMask]) -> Result<(), MaskMismatches> {
        self.masks(table, column_masks).map(drop)
    }

    fn review(&self, plan: &CopyPlan) -> Result<Vec<Problem>, Problem> {
        let mut omitted = Vec::from_iter(self.withheld.iter().map(Relation::to_string));
        let mut problems = Vec::new();
        if plan.is_within_engine {
            problems = self.orphans(plan).problems;
        } else {
            omitted.extend(self.views.iter().map(|view| format!("view {view}")));
            for table in plan.tables.iter().map(|&table| &self.tables[table]) {
                let generated = table.columns.iter().filter(|column| column.is_generated);
                omitted.extend(generated.map(|column| format!("generated column {table}.{}", column.name)));
            }
        }
        problems.extend(
            (!omitted.is_empty()).then(|| Code::NotCopied.warning(format!("not copied: {}", listed(&omitted)))),
        );
        Ok(problems)
    }

    fn settle_key(&mut self, given: Option<Key>, _: Option<&dyn Connector>) -> Result<(Key, Option<Problem>), Problem> {
        agreed_or_drawn(given, self.stored_key()?).inspect(|(key, _)| self.key = key.clone())
    }

    fn export<'a>(&'a self, plan: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Ok(Box::new(export::Exported { source: self, queries: self.queries(plan)? }))
    }

    fn transfer<'a>(&'a self, plan: &'a CopyPlan, to: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Ok(Box::new(run::Run::plan(self, plan, &to.in_same_engine::<crate::place::Address>()?.0)?))
    }
}
