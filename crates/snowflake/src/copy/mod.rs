//! A database or a schema as the source of a copy.

mod checks;
mod destination;
mod export;
mod import;
mod later;
mod plan;
mod procedure;
mod rights;
mod run;
mod sample;
mod sift;
mod views;

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bokashi_access::ExistingRelation;
use bokashi_mask::Key;
use bokashi_policy::{Code, ColumnId, Extent, Problem, Severity, listed};
pub(super) use checks::{Check, sight_checks};
pub(super) use import::{Import, add_table};
pub(super) use later::ProcedureSource;
pub use plan::TablePlan;
pub(super) use plan::{Planner, Route};
pub(super) use procedure::procedure_script;
use rights::Audience;
pub(super) use views::ViewCopyMark;

use super::admin_schema::{AdminSchema, CLEAR};
use super::catalog::{self, APPLY_POLICIES, Catalog, Depth, Grant, Table};
use super::connect::{Failure, Session};
use super::{Address, VIEW_SCHEMA_SUFFIX};
use bokashi_connector::copy::{CopyPlan, TableQuery};
use bokashi_connector::marks::{self, MASKED_SCHEMA, Mark, ViewMark};
use bokashi_connector::sample::{RowRequest, SampledColumn, TakeRows};
use bokashi_connector::{
    Capabilities, ColumnMask, Connector, Export, HuntedColumns, MaskMismatches, RowCounts, SourceOptions, TableInfo,
    TableSchema, Transfer, agreed_key, key,
};

pub struct Source {
    session: Arc<Session>,
    home: AdminSchema,
    address: Address,
    catalog: Catalog,
    /// The views, and the tables whose rows are not Snowflake's to give.
    omitted: Vec<Table>,
    other_schemas: Vec<String>,
    /// With dbt on Standard edition, by the schema and name of the table that each view masks.
    views: HashMap<[String; 2], ViewMark>,
    /// `None` if the server is to draw it.
    key: Option<Key>,
    with_classes: bool,
    /// Why this role cannot see the tables' policies, if it cannot.
    blindness: Option<Problem>,
    /// For `verify`, by table: the end of a query that gives only a sample and the rows that may be finds.
    sifting: OnceLock<HashMap<usize, String>>,
}

impl Source {
    pub fn open(
        address: &Address,
        &SourceOptions { policy, with_classes, .. }: &SourceOptions,
    ) -> Result<Source, Problem> {
        let home = AdminSchema { is_for_own_session: true, ..AdminSchema::of(&policy.snowflake.clone()?) };
        let session = Session::open(address)?;
        let blindness = match home.is_standard {
            true => None,
            false => catalog::lacking(
                &session,
                &Grant::on(&session, "account")?,
                &APPLY_POLICIES,
                "see the tables' policies",
            )?,
        };
        let mut schemas = catalog::schemas(&session, &address.database)?;
        if let Some(name) = address.schema.as_ref().filter(|name| !schemas.iter().any(|it| it.name == **name)) {
            let problem =
                Code::PermissionDenied.error(format!("{address} does not exist, or `{}` may not use it", session.role));
            return Err(problem.suggest(name, schemas.iter().map(|schema| schema.name.as_str())));
        }
        let masked =
            Vec::from_iter(schemas.extract_if(.., |it| it.comment.iter().any(|it| it.contains(MASKED_SCHEMA))));
        let mut views = HashMap::new();
        for schema in masked.iter().filter(|_| home.is_standard && matches!(policy.dbt, Ok(Some(_)))) {
            let base = schema.name.strip_suffix(VIEW_SCHEMA_SUFFIX).unwrap_or_default();
            let mark = |view: Table| Some(([base.into(), view.name], ViewMark::read(view.comment.as_deref())?));
            views.extend(Table::list(&session, &address.database, &schema.name)?.into_iter().filter_map(mark));
        }
        let others = schemas.extract_if(.., |schema| {
            home.has(&address.database, &schema.name)
                || address.schema.as_ref().is_some_and(|name| *name != schema.name)
        });
        let other_schemas = others.map(|schema| schema.name).collect();
        let listed =
            Table::list_in(&session, &address.database, &Vec::from_iter(schemas.iter().map(|it| it.name.as_str())))?;
        let (tables, others): (Vec<_>, Vec<_>) = listed.into_iter().partition(plan::is_copied);
        if tables.is_empty() {
            let problem = Code::NoTable.error(format!("{address} has no table that `{}` may see", session.role));
            return Err(problem.help("grant it SELECT on them"));
        }
        let omitted = others.into_iter().filter(|it| !it.name.starts_with(plan::STAGE)).collect();
        Ok(Source {
            catalog: Catalog::read(
                &session,
                tables,
                &home,
                &Depth { has_policies: blindness.is_none(), ..Depth::WHOLE },
            )?,
            session,
            home,
            address: address.clone(),
            omitted,
            other_schemas,
            views,
            key: None,
            with_classes,
            blindness,
            sifting: OnceLock::new(),
        })
    }

    fn planner(&self) -> Planner<'_> {
        Planner { session: &self.session, home: &self.home, catalog: &self.catalog, is_ahead: false }
    }

    fn queries(&self, plan: &CopyPlan) -> Result<Vec<TableQuery>, Problem> {
        plan.queries(|table, column_masks, is_read| self.planner().masks(table, column_masks, is_read))
    }

    /// Puts the key where the masks read it, if it `is_needed`, once nothing is left to refuse.
    fn provide_key(&self, is_needed: bool) -> Result<(), Problem> {
        let Some(parts) = is_needed.then(|| self.home.key_parts(&self.session)).transpose()? else { return Ok(()) };
        match (self.home.has_lost_key(&self.session, &parts)?, &self.key) {
            (true, None) => Err(Code::NoKey
                .error("the key's table has been emptied, so keyed masks would give NULL")
                .help("set BOKASHI_KEY to the key, or run `bokashi key init` to have a new one")),
            (false, _) if parts.has_function => Ok(()),
            (_, key) => self.home.store_key(&self.session, key.as_ref()),
        }
    }

    /// Refuses a role that does not see each row of these tables as it is.
    fn require_sight(&self, checks: Vec<(usize, Check)>) -> Result<(), Problem> {
        self.blindness.clone().map_or(Ok(()), Err)?;
        let run = |(table, check): &(usize, Check)| {
            check.run(&self.session).map_err(|it| it.within(&self.catalog.tables[*table]))
        };
        self.session.each(&checks, run).map(drop)
    }

    /// Names what is there and is not copied. A copy that `takes_views` names those that it leaves by itself.
    fn omissions(&self, queries: &[TableQuery], takes_views: bool) -> Option<Problem> {
        let tables = queries.iter().map(|it| &self.catalog.tables[it.table]);
        let columns = tables.flat_map(|table| {
            table.columns.iter().filter(|it| it.is_virtual).map(move |it| format!("virtual column {table}.{}", it.name))
        });
        let names = listed(
            self.omitted
                .iter()
                .filter(|it| !takes_views || it.kind != "view")
                .map(|it| format!("{} {it}", it.kind))
                .chain(columns),
        );
        (!names.is_empty()).then(|| Code::NotCopied.warning(format!("not copied: {names}")))
    }
}

impl bokashi_connector::Source for Source {
    fn capabilities(&self) -> Capabilities {
        Capabilities::of_warehouse(bokashi_mask::Dialect::Snowflake)
    }

    fn extent(&self) -> Extent<'_> {
        Extent::Database { name: &self.address.database, other_schemas: &self.other_schemas }
    }

    fn catalog(&self) -> Result<bokashi_policy::Catalog, Problem> {
        let mut described = self.catalog.describe(|_| false, self.with_classes);
        for (table, Table { schema, name, columns, .. }) in self.catalog.tables.iter().enumerate() {
            let view = self.views.get(&[schema.clone(), name.clone()]);
            described.held.extend(columns.iter().enumerate().filter_map(|(column, it)| {
                let label = it.class.clone().filter(|class| class != CLEAR);
                Some((ColumnId { table, column }, marks::held(label, view, &it.name)?))
            }));
        }
        Ok(described)
    }

    fn masks_in_place(&self) -> Option<bool> {
        Some(!self.home.is_standard)
    }

    fn existing_relations(&self, names: &[[&str; 2]]) -> Result<Vec<ExistingRelation>, Problem> {
        let all = self.catalog.tables.iter().chain(&self.omitted);
        let named = Vec::from_iter(all.filter(|table| names.contains(&[&table.schema, &table.name])));
        let existing = |table: &&Table| {
            let grants = Grant::on(&self.session, &format!("{} {}", table.domain(), table.sql()))?;
            Ok::<_, Failure>(ExistingRelation {
                schema: table.schema.clone(),
                name: table.name.clone(),
                kind: table.kind.trim_start_matches("iceberg ").into(),
                owner: table.owner.clone(),
                is_built_by_dbt: None,
                grantees: grants.iter().filter(|it| !it.is_ownership()).map(Grant::grantee).collect(),
            })
        };
        Ok(self.session.each(&named, existing)?)
    }

    fn info(&self, table: usize) -> TableInfo {
        let table = &self.catalog.tables[table];
        TableInfo {
            bytes: table.bytes,
            provenance: table.copy_mark().map(|mark| mark.provenance),
            ..TableInfo::default()
        }
    }

    fn schema(&self, table: usize) -> TableSchema {
        self.catalog.schema(table)
    }

    fn is_unchanged(&self, table: usize, _: &[ColumnMask]) -> Result<bool, Problem> {
        let table = &self.catalog.tables[table];
        let query = |provenance: &_| catalog::checksum_query((&table.sql(), &table.columns), provenance);
        let checksum = |provenance: &_| query(provenance).map_or(Ok(None), |sql| self.session.value(&sql));
        Ok(table.copy_mark().map_or(Ok(false), |mark| mark.proves(&table.columns_digest(), checksum))?)
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        self.catalog.tables[table].columns.iter().map(sample::unsampled).collect()
    }

    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        sample::read((&self.session, &self.catalog), self.sifting.get(), requests, take)
    }

    fn definitions(&self) -> Result<Vec<(String, String)>, Problem> {
        let text = |it: &Table| format!("{}\n{}", it.comment.as_deref().unwrap_or_default(), it.text);
        Ok(self.catalog.tables.iter().chain(&self.omitted).map(|it| (format!("{} {it}", it.kind), text(it))).collect())
    }

    fn fit(&self, table: usize, column_masks: &[ColumnMask]) -> Result<(), MaskMismatches> {
        self.planner().fit(table, column_masks).map(drop)
    }

    fn problems(&self) -> Vec<Problem> {
        let blind = self
            .blindness
            .iter()
            .map(|it| Problem { severity: Severity::Warning, ..it.clone().within("masking policies are left out") });
        blind.chain(self.catalog.warnings.iter().cloned()).collect()
    }

    fn review(&self, plan: &CopyPlan) -> Result<Vec<Problem>, Problem> {
        let (planner, queries) = (self.planner(), self.queries(plan)?);
        self.require_sight(
            queries.iter().flat_map(|it| planner.checks(it).into_iter().map(|check| (it.table, check))).collect(),
        )?;
        Ok(Vec::from_iter(self.omissions(&queries, plan.is_within_engine)))
    }

    fn require_whole_view(&self, tables: &[usize]) -> Result<(), Problem> {
        let role = format!("`{}`", self.session.role);
        let checks = |&table: &usize| {
            sight_checks(&self.catalog.tables[table], &role, false, None).into_iter().map(move |it| (table, it))
        };
        self.require_sight(tables.iter().flat_map(checks).collect())
    }

    fn sift_with(
        &self,
        copy: &dyn bokashi_connector::Source,
        hunted: &[HuntedColumns],
    ) -> Result<Option<[RowCounts; 2]>, Problem> {
        let copy = copy
            .as_any()
            .and_then(|it| it.downcast_ref::<Source>())
            .filter(|it| Arc::ptr_eq(&it.session, &self.session));
        copy.map(|copy| sift::compare(self, copy, hunted)).transpose()
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }

    fn settle_key(&mut self, given: Option<Key>, _: Option<&dyn Connector>) -> Result<(Key, Option<Problem>), Problem> {
        self.home.require(&self.session)?;
        self.key = agreed_key(given, self.home.stored_key(&self.session)?)?;
        let drawn = Code::NoKey.warning("no key is set or stored, so Snowflake draws one, and keeps it for later runs");
        let warning = self.key.is_none().then(|| drawn.help("`bokashi key export` gives it, for other engines"));
        Ok((self.key.clone().map_or_else(key::drawn, Ok)?, warning))
    }

    fn export<'a>(&'a self, plan: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Ok(Box::new(export::Exported { source: self, queries: self.queries(plan)?, needs_key: plan.needs_key }))
    }

    fn transfer<'a>(&'a self, plan: &'a CopyPlan, to: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Ok(Box::new(run::Run::plan(self, plan, to.in_same_engine()?)?))
    }
}
