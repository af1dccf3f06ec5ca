//! A governed database as the source of a copy that a procedure will run later.

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::sample::{RowRequest, SampledColumn, TakeRows};
use bokashi_connector::{
    Capabilities, ColumnMask, Connector, Export, MaskMismatches, Source, TableInfo, TableKind, TableSchema, Transfer,
};
use bokashi_policy::{Catalog, Code, Extent, Problem};

use super::{Planner, Route, sample};

/// It has all the catalog's relations, so that positions agree with the inventory's.
pub(crate) struct ProcedureSource<'a> {
    pub planner: Planner<'a>,
    pub route: &'a Route,
    pub other_schemas: Vec<String>,
}

impl Source for ProcedureSource<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities::of_warehouse(bokashi_mask::Dialect::Snowflake)
    }

    fn extent(&self) -> Extent<'_> {
        Extent::Database { name: &self.route.from.database, other_schemas: &self.other_schemas }
    }

    fn catalog(&self) -> Result<Catalog, Problem> {
        Ok(self.planner.catalog.describe(|_| false, false))
    }

    fn info(&self, table: usize) -> TableInfo {
        let is_taken = self.route.takes(&self.planner.catalog.tables[table]);
        TableInfo { kind: if is_taken { TableKind::Table } else { TableKind::Other }, ..TableInfo::default() }
    }

    fn schema(&self, table: usize) -> TableSchema {
        self.planner.catalog.schema(table)
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        self.planner.catalog.tables[table].columns.iter().map(sample::unsampled).collect()
    }

    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        sample::read((self.planner.session, self.planner.catalog), None, requests, take)
    }

    fn fit(&self, table: usize, column_masks: &[ColumnMask]) -> Result<(), MaskMismatches> {
        self.planner.fit(table, column_masks).map(drop)
    }

    /// Nothing can be proved of rows that are yet to be read.
    fn is_unchanged(&self, _: usize, _: &[ColumnMask]) -> Result<bool, Problem> {
        Ok(false)
    }

    fn transfer<'a>(&'a self, _: &'a CopyPlan, _: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Err(runs_later())
    }

    fn export<'a>(&'a self, _: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Err(runs_later())
    }
}

fn runs_later() -> Problem {
    Code::Unsupported.error("only its procedure runs this copy").help("call that")
}
