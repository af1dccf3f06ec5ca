//! The tables of an open place. They go by their positions in its catalog.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};

use bokashi_access::ExistingRelation;
use bokashi_mask::{BadCell, Cells, Conventions, Dialect, Key, Mask, MaskMismatch};
use bokashi_policy::{Catalog, Code, ColumnId, Extent, Policy, Problem, TablePattern};

use crate::copy::{CopyPlan, Recipes, Unchanged};
use crate::rows::{Batch, TableRows};
use crate::sample::{RowRequest, SampledColumn, TakeRows};
use crate::trial::Check;
use crate::{ColumnMask, Connector, ForeignKey, MaskMismatches, Provenance, ReadOptions, TableSchema, Transfer, key};

pub struct SourceOptions<'a> {
    pub policy: &'a Policy,
    /// If there are any, files that match none are not opened, unless `scrub` may need their values.
    pub only: &'a [TablePattern],
    pub read: ReadOptions,
    /// Whether tags are to follow views and generated columns, since a dbt model may have stored what it read of one.
    pub with_lineage: bool,
    /// Whether the classes that were last applied count as tags.
    pub with_classes: bool,
}

pub trait Source {
    fn capabilities(&self) -> Capabilities;
    fn extent(&self) -> Extent<'_>;
    /// For classification, with no table marked as read.
    fn catalog(&self) -> Result<Catalog, Problem>;
    fn info(&self, table: usize) -> TableInfo;
    /// Its foreign keys name their parents by position in the catalog.
    fn schema(&self, table: usize) -> TableSchema;
    /// As yet without values.
    fn columns(&self, table: usize) -> Vec<SampledColumn>;
    /// Hands over raw rows as text, those of a table's partitions too.
    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem>;
    /// Takes one mask for each column, and refuses those that do not fit, by position.
    fn fit(&self, table: usize, column_masks: &[ColumnMask]) -> Result<(), MaskMismatches>;
    /// Whether its masked columns still hold exactly what its `provenance` claims. It may read them.
    fn is_unchanged(&self, table: usize, column_masks: &[ColumnMask]) -> Result<bool, Problem>;
    /// Prepares a copy to another place of this engine. It changes nothing.
    fn transfer<'a>(&'a self, plan: &'a CopyPlan, to: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem>;
    /// Prepares a copy to any other engine.
    fn export<'a>(&'a self, plan: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem>;

    /// What went wrong with single tables as it was opened, and what it left out.
    fn problems(&self) -> Vec<Problem> {
        Vec::new()
    }

    /// As `read`, for those of a table's rows that the plan copies. An engine with its own subsets has its own way.
    fn read_copied(&self, plan: &CopyPlan, request: &RowRequest, take: TakeRows) -> Result<(), Problem> {
        match &plan.relations[request.table].filter {
            _ if self.capabilities().subsets == Subsets::Own => {
                Err(Code::Unsupported.error("`min_group` cannot run on this engine").help("copy to files first"))
            }
            Some(filter) => filter.read(self, request, take),
            None => self.read(std::slice::from_ref(request), take),
        }
    }

    /// How a copy masks the cells that `read` gives, if the column's type and collation do not tell that.
    fn own_masker(&self, _column: ColumnId, _mask: &Mask, _key: &Key) -> Option<Result<MaskCells, MaskMismatch>> {
        None
    }

    /// How the table's text spells dates and numbers.
    fn conventions(&self, _table: usize) -> Conventions {
        Conventions::default()
    }

    /// Those that a copy within the engine keeps.
    fn checks(&self) -> Result<Vec<Check>, Problem> {
        Ok(Vec::new())
    }

    /// Whether any of these rows, which have the check's inputs, breaks it.
    fn breaks(&self, _check: &Check, _rows: &Batch) -> bool {
        false
    }

    /// The texts of its structure, such as defaults, views and comments, each with a name for messages.
    fn definitions(&self) -> Result<Vec<(String, String)>, Problem> {
        Ok(Vec::new())
    }

    /// Refuses a role from which the engine would hide rows or values of these tables without a word.
    fn require_whole_view(&self, _tables: &[usize]) -> Result<(), Problem> {
        Ok(())
    }

    /// For a hunt in a `copy` of this engine: has the engine compare the two itself, so that reading all the rows of
    /// either gives only a sample, and the values that they may share. `None` if it cannot.
    /// Returns the number of rows of each table of either.
    fn sift_with(&self, _copy: &dyn Source, _hunted: &[HuntedColumns]) -> Result<Option<[RowCounts; 2]>, Problem> {
        Ok(None)
    }

    /// For the same engine's `sift_with`.
    fn as_any(&self) -> Option<&dyn Any> {
        None
    }

    /// What lies in the place and is no table.
    fn skipped(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether its live masks lie on the tables, and not in views. `None` if it has no roles.
    fn masks_in_place(&self) -> Option<bool> {
        None
    }

    /// The relations with these schemas and names, which dbt would replace.
    fn existing_relations(&self, _names: &[[&str; 2]]) -> Result<Vec<ExistingRelation>, Problem> {
        Ok(Vec::new())
    }

    /// Corrects `is_read`, in which the selected tables are marked, for their partitions and the tables that they reference.
    fn add_related(&self, _selection: &Selection, _is_read: &mut Vec<bool>) {}

    /// Whether every row has its parent. It is asked only about an exact key, and only for another engine's sake.
    fn has_all_parents(&self, _table: usize, _key: &ForeignKey) -> bool {
        true
    }

    /// The refusals that only this engine has, and warnings of what the copy leaves out.
    fn review(&self, _plan: &CopyPlan) -> Result<Vec<Problem>, Problem> {
        Ok(Vec::new())
    }

    /// Whether a copy to this place of the same engine can prove later that a table has not changed.
    fn can_refresh(&self, _to: &dyn Connector) -> bool {
        false
    }

    /// Those that the place provably holds as these recipes would make them now. It keeps the recipes for `transfer` to record.
    fn unchanged_tables(&mut self, _plan: &CopyPlan, _to: &dyn Connector, _: Recipes) -> BTreeMap<usize, Unchanged> {
        BTreeMap::new()
    }

    /// Chooses the masks' key, and warns if that is drawn. `within` is the destination, if it is of this engine.
    fn settle_key(
        &mut self,
        given: Option<Key>,
        _within: Option<&dyn Connector>,
    ) -> Result<(Key, Option<Problem>), Problem> {
        key::agreed_or_drawn(given, None)
    }
}

/// As `CellMasker::mask`.
pub type MaskCells = Box<dyn Fn(&[Option<&str>], &[Option<&str>]) -> Result<Cells, BadCell> + Sync>;

/// By table.
pub type RowCounts = HashMap<usize, u64>;

/// The columns of one table whose values must be nowhere in a copy.
pub struct HuntedColumns {
    pub table: usize,
    pub columns: Vec<usize>,
    /// Those of a given and a family name, which count only together.
    pub name_parts: Option<[usize; 2]>,
}

/// The masked rows of a plan's tables, which go by their order in the plan.
pub trait Export {
    /// Changes `schema`, which is the plan's, where the rows leave under other names or types.
    fn adapt(&self, _table: usize, _schema: &mut TableSchema) -> Result<(), Problem> {
        Ok(())
    }

    /// Comes before any row, once nothing is left to refuse. Returns its warnings.
    fn start(&mut self) -> Result<Vec<Problem>, Problem> {
        Ok(Vec::new())
    }

    /// `schema` is what `adapt` left.
    fn rows<'a>(&'a self, table: usize, schema: &'a TableSchema) -> Box<dyn TableRows + 'a>;

    /// Whether rows were left out although the table has no condition of its own.
    fn is_partial(&self, _table: usize) -> bool {
        false
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Capabilities {
    pub subsets: Subsets,
    /// Whether its raw rows reach this machine in any case, so that a copy may look at some.
    pub is_local: bool,
    /// Whether a copy reads the very rows that `is_unchanged` did.
    pub has_snapshot: bool,
    /// Whether a copy within the engine keeps generated columns, NOT NULL and keys, which the masks must then respect.
    pub keeps_constraints: bool,
    /// Whether such a copy also creates the tables that `--only` leaves out.
    pub keeps_all_tables: bool,
}

/// Who works out the rows of a `copy.subset`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subsets {
    /// The engine itself.
    Own,
    /// `plan_copy`, as a `RowFilter`. Without SQL, the conditions are in the policy's own language.
    InMemory { has_sql: bool },
    /// `plan_copy`, as a condition in SQL.
    InSql(Dialect),
}

#[derive(Debug, Clone, Default)]
pub struct TableInfo {
    pub kind: TableKind,
    /// Whether its rows lie only in its partitions.
    pub is_partitioned: bool,
    /// Its share of a copy's progress.
    pub bytes: u64,
    /// What an earlier copy recorded of it.
    pub provenance: Option<Provenance>,
    /// Whether this role cannot see all its rows, so that a sample has only names.
    pub is_closed: bool,
    /// Whether it is a view that stores its rows, which `read` can give.
    pub is_materialized: bool,
    /// Whether a copy shows every row to the columns' watches.
    pub is_watched: bool,
    /// Whether its later rows can be reached only by reading all before them.
    pub is_sequential: bool,
    pub file: Option<FileOrigin>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TableKind {
    #[default]
    Table,
    /// Of the table at this position, at any depth.
    Partition(usize),
    /// A view, or anything else whose rows no job reads.
    Other,
}

#[derive(Debug, Clone)]
pub struct FileOrigin {
    pub path: String,
    /// With its sheet, for messages.
    pub label: String,
    /// The names of folders and files that a copy of it would repeat.
    pub names_in_path: Vec<String>,
    /// Why its first row may be data, if it may.
    pub doubt_about_header: Option<Problem>,
}

/// The tables that the user asked for.
#[derive(Debug, Default)]
pub struct Selection {
    /// If given, other tables get only the rows that these reference.
    pub only: Option<Vec<usize>>,
    pub empty: Vec<usize>,
}

impl Capabilities {
    /// Those of an engine that masks rows by its own SQL, on other machines, and enforces no key.
    pub fn of_warehouse(dialect: Dialect) -> Capabilities {
        Capabilities {
            subsets: Subsets::InSql(dialect),
            is_local: false,
            has_snapshot: false,
            keeps_constraints: false,
            keeps_all_tables: false,
        }
    }
}

impl TableInfo {
    pub fn stores_rows(&self) -> bool {
        self.kind != TableKind::Other && !self.is_partitioned
    }
}
