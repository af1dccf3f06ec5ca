//! The statements that copy one table. `copy` runs them, and so does a self-service procedure.

use bokashi_mask::{Dialect, Mask, MaskMismatch};
use bokashi_policy::{Code, Problem, listed};
use serde::Serialize;

use super::Audience;
use super::checks::Check;
use super::destination::Placement;
use super::rights::rights;
use crate::admin_schema::AdminSchema;
use crate::catalog::{Attachment, Catalog, Column, Grant, Table, checksum_query};
use crate::connect::{Failure, Session};
use crate::{Address, ident, joined, literal, masks, qualified};
use bokashi_connector::copy::{CopyMark, Rows, TableQuery};
use bokashi_connector::structure::{cells_in_comments, comment_without, is_commonplace};
use bokashi_connector::{ColumnMask, MaskMismatches};

/// Starts the name of a table that is built aside.
pub(super) const STAGE: &str = "BOKASHI_NEW_";
/// Each run puts its own mark in the place of this, so that two never share a table.
pub(super) const ANY_RUN: &str = "BOKASHI_NEW_ANY_RUN_";

/// Stands for the checksum of a table that is yet to be built.
pub(super) const ANY_CHECKSUM: &str = "BOKASHI_ANY_CHECKSUM";

pub(super) fn is_copied(table: &Table) -> bool {
    ["table", "dynamic table", "iceberg table"].contains(&table.kind) && !table.name.starts_with(STAGE)
}

fn spells_value(expression: &str) -> bool {
    let number = expression.starts_with(|c: char| c.is_ascii_digit()).then_some(expression);
    expression.split('\'').skip(1).step_by(2).chain(number).any(|constant| !is_commonplace(constant))
}

pub(crate) struct Route {
    pub from: Address,
    pub to: Address,
}

impl Route {
    pub fn new(from: Address, mut to: Address) -> Result<Route, Problem> {
        to.schema = to.schema.or(from.schema.clone());
        let (problem, help) = match () {
            () if from.connection != to.connection => {
                ("a copy within Snowflake runs on one connection", "name the same on both sides")
            }
            () if from.schema.is_none() && to.schema.is_some() => {
                ("a database cannot be copied into one schema", "name a schema on both sides, or on neither")
            }
            () if from == to => ("the destination is the source", "choose another"),
            () => return Ok(Route { from, to }),
        };
        Err(Code::UnsafeDestination.error(problem).help(help))
    }

    pub fn takes(&self, table: &Table) -> bool {
        is_copied(table) && self.from.schema.as_ref().is_none_or(|schema| *schema == table.schema)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TablePlan {
    /// The source's, for messages.
    pub(super) name: String,
    #[serde(skip)]
    pub(super) source: usize,
    #[serde(flatten)]
    pub(super) placement: Placement,
    pub(super) checks: Vec<Check>,
    pub(super) build: Vec<String>,
    /// Its result takes the place of `ANY_CHECKSUM` in `finish`.
    pub(super) checksum: Option<String>,
    /// The comment and the grants.
    pub(super) finish: Vec<String>,
    /// The columns that get a mask.
    masked: Vec<String>,
    #[serde(skip)]
    pub is_clone: bool,
    /// The columns that are copied as clear.
    #[serde(skip)]
    pub(super) kept: Vec<String>,
    #[serde(skip)]
    pub warnings: Vec<Problem>,
}

pub(crate) struct Planner<'a> {
    pub session: &'a Session,
    pub home: &'a AdminSchema,
    pub catalog: &'a Catalog,
    /// Whether the plan is for later, when `apply` will have set bokashi's own policies as the policy wants them.
    pub is_ahead: bool,
}

impl Planner<'_> {
    /// The masks as SQL, unless one does not fit, or a column that Snowflake masks would be copied as it is.
    pub fn fit(&self, index: usize, column_masks: &[ColumnMask]) -> Result<Vec<Option<String>>, MaskMismatches> {
        let (table, masks) =
            (&self.catalog.tables[index], masks::expressions(self.home, &self.catalog.tables[index], column_masks)?);
        let exposed = |(at, column): (usize, &Column)| {
            let is_overruled =
                |it: &&Attachment| it.mark.is_some() && (it.is_guard() || self.is_ahead || column_masks[at].is_secret);
            let policy = column
                .policies
                .iter()
                .find(|it| !is_overruled(it))
                .filter(|_| masks[at].is_none() && !column.is_virtual)?;
            let reason = format!("Snowflake masks it with {policy}, but the copy would hold it as it is");
            Some((
                at,
                MaskMismatch { reason, help: "give it a tag with a mask at this tier, or unset that policy".into() },
            ))
        };
        let mismatches: MaskMismatches = table.columns.iter().enumerate().filter_map(exposed).collect();
        if mismatches.is_empty() { Ok(masks) } else { Err(mismatches) }
    }

    pub fn masks(
        &self,
        table: usize,
        column_masks: &[ColumnMask],
        is_read: bool,
    ) -> Result<Vec<Option<String>>, MaskMismatches> {
        if is_read { self.fit(table, column_masks) } else { Ok(vec![None; column_masks.len()]) }
    }

    /// `spell` is given each stored column and its masked value.
    pub(super) fn query(&self, query: &TableQuery, spell: impl Fn(&Column, String) -> String) -> String {
        let table = &self.catalog.tables[query.table];
        let columns = table.columns.iter().zip(&query.masks).filter(|(column, _)| !column.is_virtual);
        let cells =
            columns.map(|(column, mask)| spell(column, mask.clone().unwrap_or(ident(&column.name).to_string())));
        format!("select {} from {}{}", joined(cells), table.sql(), query.rows.filter())
    }

    /// `grants` are the source's.
    pub fn plan(
        &self,
        query: &TableQuery,
        route: &Route,
        (grants, audience): (&[Grant], &Audience),
    ) -> Result<TablePlan, Failure> {
        let (table, provenance) = (&self.catalog.tables[query.table], &query.provenance);
        let placement =
            Placement::new(&route.to.database, route.to.schema.as_ref().unwrap_or(&table.schema), &table.name);
        let Placement { stage, target, .. } = placement.clone();
        let has_foreign_policy = table.columns.iter().flat_map(|it| &it.policies).any(|it| it.mark.is_none());
        // A hybrid table is cloned only with its database.
        let is_clone = table.kind == "table"
            && !table.is_hybrid
            && matches!(query.rows, Rows::All)
            && query.masks.iter().all(Option::is_none)
            && !has_foreign_policy
            && table.other_policies.is_empty();
        let on_columns = table.columns.iter().filter_map(|column| column.comment.as_deref());
        let values = self.values_in(query, CopyMark::other_lines(table.comment.as_deref()).chain(on_columns))?;
        let scrubbed = |comment: &str, is_on_masked| match is_clone {
            true => comment.into(),
            false => comment_without(comment, values.iter().map(String::as_str), is_on_masked),
        };
        let create = format!("create or replace {}table {stage}", if table.is_transient { "transient " } else { "" });
        let (build, mut lost) = match is_clone {
            true => (vec![format!("{create} clone {}", table.sql())], Vec::new()),
            false => self.build(query, &create, &stage, &scrubbed),
        };

        let from = qualified([&*table.database, &table.schema]);
        let checksum = checksum_query((&stage, &table.columns), provenance);
        let mark = CopyMark {
            provenance: provenance.clone(),
            from,
            table: target.clone(),
            columns: table.columns_digest(),
            checksum: checksum.as_ref().map(|_| ANY_CHECKSUM.into()),
        };
        let comment = literal(&mark.added_to(table.comment.as_ref().map(|it| scrubbed(it, false)).as_deref()));
        let mut finish = vec![format!("comment on table {stage} is {comment}")];
        // A clone keeps its columns' own masks, and leaves the guard behind.
        let shown = Vec::from_iter((!is_clone || table.is_unclassified()).then_some(table));
        let [rights, not_granted] = rights(self.session, table, &stage, grants, &self.readers(&shown, audience)?)?;
        finish.extend(rights);
        lost.extend(not_granted);

        let warning = Code::NotCopied.warning(format!("not kept in the copy of `{table}`: {}", listed(&lost)));
        let kept = table
            .columns
            .iter()
            .zip(&query.column_masks)
            .filter(|(_, it)| !it.is_secret && !matches!(query.rows, Rows::None));
        Ok(TablePlan {
            masked: provenance.masked_columns().map(String::from).collect(),
            name: table.to_string(),
            source: query.table,
            placement,
            checks: self.checks(query),
            build,
            checksum,
            finish,
            is_clone,
            kept: kept.map(|(column, _)| column.name.clone()).collect(),
            warnings: Vec::from_iter((!lost.is_empty()).then_some(warning)),
        })
    }

    /// The values of the table's masked columns that these texts spell out.
    pub(super) fn values_in<'t>(
        &self,
        query: &TableQuery,
        texts: impl Iterator<Item = &'t str>,
    ) -> Result<Vec<String>, Failure> {
        let table = &self.catalog.tables[query.table];
        let masked = table.columns.iter().zip(&query.masks).filter(|(it, mask)| mask.is_some() && !it.is_virtual);
        let cells = masked.map(|(it, _)| it.as_text(&ident(&it.name).to_string()));
        let query = cells_in_comments(Dialect::Snowflake, &table.sql(), cells, texts).filter(|_| !self.is_ahead);
        let rows = query.map(|query| self.session.cells(&query)).transpose()?;
        Ok(rows.into_iter().flatten().flat_map(|row| row.0).flatten().collect())
    }

    /// A new table, and never a clone that is updated, whose history would hold the raw rows. Also gives what it lacks.
    fn build(
        &self,
        query: &TableQuery,
        create: &str,
        stage: &str,
        scrubbed: &dyn Fn(&str, bool) -> String,
    ) -> (Vec<String>, Vec<String>) {
        let (table, mut lost) = (&self.catalog.tables[query.table], Vec::new());
        let nullable =
            || query.column_masks.iter().map(|it| it.mask.can_nullify() || matches!(it.mask, Mask::Sql { .. }));
        let mut definitions = Vec::new();
        let stored =
            table.columns.iter().zip(nullable()).zip(&query.column_masks).filter(|((it, _), _)| !it.is_virtual);
        for ((column, is_nullable), column_mask) in stored {
            let is_masked = column_mask.mask != Mask::Keep;
            let mut definition = format!("{} {}", ident(&column.name), column.declared);
            definition.extend((column.is_required && !is_nullable).then_some(" not null"));
            // A counter would start again, and a sequence is the source's.
            match column.default.as_ref().map(|it| (it, it.to_uppercase())) {
                Some((_, upper)) if upper.starts_with("IDENTITY") || upper.ends_with(".NEXTVAL") => {
                    lost.push(format!("the counter of {}", column.name));
                }
                Some((default, _)) if is_masked && spells_value(default) => {
                    lost.push(format!("the default of {}", column.name));
                }
                default => definition.extend(default.map(|(default, _)| format!(" default {default}"))),
            }
            // A procedure's plan is made without reading rows, so it cannot tell what such a comment gives away.
            let comment = column.comment.as_ref().filter(|_| !(is_masked && self.is_ahead));
            definition.extend(comment.map(|it| format!(" comment {}", literal(&scrubbed(it, is_masked)))));
            definitions.push(definition);
        }
        let key = Vec::from_iter(table.columns.iter().zip(nullable()).filter(|(column, _)| column.is_primary_key));
        if !key.is_empty() && key.iter().all(|(_, is_nullable)| !is_nullable) {
            definitions.push(format!("primary key ({})", joined(key.iter().map(|(column, _)| ident(&column.name)))));
        }
        let mut statements = vec![format!("{create} ({})", joined(definitions))];
        // The row access policy comes before the rows, since a future grant may open the table at once.
        // bokashi's own would test masked values, and tie the copy to its source's roles.
        lost.extend(table.row_filter().map(|_| "the row filter".into()));
        for policy in table.foreign_policies() {
            match policy.is_row_access() {
                true => statements.push(format!(
                    "alter table {stage} add row access policy {} on ({})",
                    policy.sql(),
                    joined(policy.arguments.iter().map(|it| ident(it)))
                )),
                false => lost.push(format!("the policy {policy}")),
            }
        }
        if !matches!(query.rows, Rows::None) {
            statements.push(format!("insert overwrite into {stage} {}", self.query(query, |_, value| value)));
        }
        (statements, lost)
    }
}
