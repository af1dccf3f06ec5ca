//! What the jobs ask of a source.

use bokashi_access::ExistingRelation;
use bokashi_connector::copy::CopyPlan;
use bokashi_connector::key::agreed_or_drawn;
use bokashi_connector::marks::BUILT_BY_DBT;
use bokashi_connector::rows::Batch;
use bokashi_connector::sample::{RowRequest, SampledColumn, TakeRows};
use bokashi_connector::trial::Check;
use bokashi_connector::{
    Capabilities, ColumnMask, ColumnSchema, Connector, Export, ForeignKey, MaskMismatches, Selection, Subsets,
    TableInfo, TableKind, TableSchema, Transfer, UniqueKey,
};
use bokashi_mask::Key;
use bokashi_policy::{Catalog, Code, Extent, Name, Problem, Table, Tier, listed};

use super::Source;
use super::dump_writer::Dump;
use super::export::Exported;
use super::transfer::DatabaseCopy;
use crate::catalog::{self, Column, Relation};
use crate::live::Created;
use crate::place::Address;
use crate::{USER_SCHEMA, literal};

impl bokashi_connector::Source for Source {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            subsets: Subsets::Own,
            is_local: true,
            has_snapshot: true,
            keeps_constraints: true,
            keeps_all_tables: true,
        }
    }

    fn extent(&self) -> Extent<'_> {
        Extent::Database { name: self.server().database(), other_schemas: &[] }
    }

    fn catalog(&self) -> Result<Catalog, Problem> {
        let tables = self.relations().iter().map(|relation| Table {
            name: self.name_of(relation),
            columns: relation.columns.iter().map(|column| Name::new(&column.name)).collect(),
            computed: (0..relation.columns.len()).filter(|&column| relation.columns[column].is_generated).collect(),
            is_read: false,
        });
        let mut described = Catalog { tables: tables.collect(), links: self.catalog.links(), ..Catalog::default() };
        if self.with_lineage {
            described.derivations = self.catalog.derivations(&self.session, &described.tables, &Default::default())?;
            Created::add_history(&self.session, &self.catalog, &Created::view_marks(&self.session)?, &mut described)?;
        }
        Ok(described)
    }

    fn info(&self, table: usize) -> TableInfo {
        let relation = &self.relations()[table];
        let kind = match () {
            () if relation.is_whole_table() => TableKind::Table,
            () if relation.stores_rows() || relation.kind == 'p' => TableKind::Partition(self.whole(table)),
            () => TableKind::Other,
        };
        TableInfo {
            kind,
            is_partitioned: relation.kind == 'p',
            bytes: relation.bytes,
            provenance: self.marker.as_ref().and_then(|marker| marker.provenance(relation)),
            is_closed: !self.may_sample(table),
            is_materialized: relation.is_filled_view,
            is_watched: true,
            is_sequential: false,
            file: None,
        }
    }

    fn schema(&self, table: usize) -> TableSchema {
        let relation = &self.relations()[table];
        let positions = |names: &[String]| Vec::from_iter(names.iter().filter_map(|name| relation.column(name)));
        let column = |it: &Column| ColumnSchema {
            postgres_type: Some(it.standard_type()),
            is_required: it.is_required,
            ignores_case: it.ignores_case(),
            generated_from: positions(&it.inputs),
            ..ColumnSchema::new(&it.name, it.full_type())
        };
        let unique_keys =
            self.catalog.unique_indexes.iter().filter(|it| it.relation == relation.oid).map(|index| UniqueKey {
                name: index.name.clone(),
                columns: positions(&index.columns),
                is_primary: index.is_primary,
                has_expression: index.has_expression,
                is_exclusion: index.is_exclusion,
                is_partial: index.is_partial,
                nulls_collide: index.nulls_collide,
            });
        let foreign_keys = self.catalog.foreign_keys.iter().filter(|key| key.child == relation.oid);
        TableSchema {
            unique_keys: unique_keys.collect(),
            foreign_keys: foreign_keys.map(|key| self.foreign_key(relation, key)).collect(),
            estimated_rows: relation.estimated_rows,
            ..TableSchema::new(self.name_of(relation), relation.columns.iter().map(column))
        }
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        self.unsampled(table)
    }

    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        self.read_rows(requests, take)
    }

    fn read_copied(&self, plan: &CopyPlan, request: &RowRequest, take: TakeRows) -> Result<(), Problem> {
        self.read_kept_rows(plan, request, take)
    }

    fn checks(&self) -> Result<Vec<Check>, Problem> {
        self.all_checks()
    }

    fn breaks(&self, check: &Check, rows: &Batch) -> bool {
        self.is_breach(check, rows)
    }

    fn definitions(&self) -> Result<Vec<(String, String)>, Problem> {
        let query = include_str!("sql/definitions.sql").replace("USER_SCHEMA", USER_SCHEMA);
        Ok(self.session.value(&format!("array(select json_build_array(name, text) from ({query}) as texts)"))?)
    }

    fn fit(&self, table: usize, column_masks: &[ColumnMask]) -> Result<(), MaskMismatches> {
        self.mask(table, column_masks.into(), &self.any_key).map(drop)
    }

    fn is_unchanged(&self, table: usize, _: &[ColumnMask]) -> Result<bool, Problem> {
        let parts = Vec::from_iter(self.parts(table).map(|part| &self.relations()[part]));
        // Others' rights may not reach every partition, and a row that is hidden would go unexamined.
        let marker = self.marker.as_ref().filter(|_| parts.iter().all(|it| it.is_readable && !it.hides_rows));
        Ok(marker.map_or(Ok(false), |marker| marker.proves(&self.session, &parts))?)
    }

    fn transfer<'a>(&'a self, plan: &'a CopyPlan, to: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Ok(match to.as_sql_file() {
            Some(file) => Box::new(Dump::plan(self, plan, file)?),
            None => Box::new(DatabaseCopy::plan(self, plan, &to.in_same_engine::<Address>()?.info)?),
        })
    }

    fn export<'a>(&'a self, plan: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Ok(Box::new(Exported { copy: self.copy(plan)?, plan }))
    }

    fn masks_in_place(&self) -> Option<bool> {
        Some(false)
    }

    fn existing_relations(&self, _: &[[&str; 2]]) -> Result<Vec<ExistingRelation>, Problem> {
        let query = include_str!("sql/occupants.sql").replace("USER_SCHEMA", USER_SCHEMA);
        Ok(self.session.rows(&query.replace("BUILT_BY_DBT", &literal(BUILT_BY_DBT).to_string()))?)
    }

    fn add_related(&self, selection: &Selection, is_read: &mut Vec<bool>) {
        *is_read = self.may_read(selection);
    }

    fn review(&self, plan: &CopyPlan) -> Result<Vec<Problem>, Problem> {
        let is_read = Vec::from_iter(plan.relations.iter().map(|relation| relation.is_read));
        let mut problems = self.access_problems(&is_read, plan.is_within_engine);
        if problems.is_empty() && (plan.target.tier != Tier::RAW || !plan.is_within_engine) {
            problems = self.large_object_problems(&self.copy(plan)?.tables, plan.is_within_engine)?;
        }
        problems.extend(self.omissions()?);
        problems.extend((!plan.is_within_engine).then(|| self.underived(plan)).flatten());
        Ok(problems)
    }

    /// A role that was given the key need not be able to read the stored one.
    fn settle_key(&mut self, given: Option<Key>, _: Option<&dyn Connector>) -> Result<(Key, Option<Problem>), Problem> {
        let table = self.key_table.as_ref().filter(|table| given.is_none() || table.is_readable);
        agreed_or_drawn(given, table.map_or(Ok(None), |table| table.read(&self.session))?)
    }
}

impl Source {
    fn foreign_key(&self, child: &Relation, key: &catalog::ForeignKey) -> ForeignKey {
        let parent = self.catalog.position(key.parent);
        let (theirs, pairs) = (&self.relations()[parent], key.child_columns.iter().zip(&key.parent_columns));
        let columns = Vec::from_iter(pairs.filter_map(|(own, other)| child.column(own).zip(theirs.column(other))));
        let is_loose = |it: &Column| it.ignores_case() || it.is_nondeterministic;
        ForeignKey {
            parent,
            is_exact: key.is_valid && !columns.iter().any(|(_, it)| is_loose(&theirs.columns[*it])),
            columns,
        }
    }

    /// Names what only PostgreSQL could compute afresh.
    fn underived(&self, plan: &CopyPlan) -> Option<Problem> {
        let generated = plan.tables.iter().map(|&table| &self.relations()[table]).flat_map(|table| {
            table.columns.iter().filter(|it| it.is_generated).map(move |column| format!("{table}.{}", column.name))
        });
        let derived =
            listed(generated.chain(self.relations().iter().filter(|it| it.is_view()).map(Relation::to_string)));
        (!derived.is_empty())
            .then(|| Code::NotCopied.warning(format!("not copied: views and generated columns: {derived}")))
    }
}
