//! Each governed table's masks and row filters, as SQL.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Change, Model, Observed, ReaderChecks, State};
use bokashi_connector::live::ResolveMasks;
use bokashi_connector::{ColumnMask, joined};
use bokashi_mask::{Dialect, Ident, Mask, MaskMismatch, Named};
use bokashi_policy::{Code, Problem, Severity, Tier};

use super::Snapshot;
use super::bounds::LAKES;
use super::ledger::{self, Branch, ColumnMasks, Planned, TableFilter, TableMasks};
use crate::copy::query;
use crate::ident;
use bokashi_connector::live::Snapshot as _;

impl Snapshot<'_> {
    pub(super) fn define(
        &self,
        model: &Model,
        wanted: &mut State,
        resolve: ResolveMasks,
    ) -> Result<Vec<Problem>, Problem> {
        let mut problems = self.refusals(model, wanted);
        problems
            .extend((!self.is_in_force).then(|| Problem { severity: Severity::Warning, ..self.live.not_in_force() }));
        if !model.masks_in_place() {
            return Ok(problems);
        }
        let mut planned = Planned { bounds: self.bounds(model)?, ..Planned::default() };
        problems.extend(self.newly_closed(&planned.bounds));
        let partitioning = self.partitioning(model)?;
        problems.extend(self.telling_partitions(model, &partitioning));
        let is_governed = |it: &usize| model.is_masked_in_place(*it) && !self.tables[*it].columns.is_empty();
        let governed = Vec::from_iter((0..self.tables.len()).filter(is_governed));
        for (&relation, names) in governed.iter().zip(self.spellings(&governed)?) {
            let path = self.tables[relation].path();
            let masks = self.masks(model, relation, names, resolve);
            planned.tables.extend(masks.map(|it| (path.clone(), it)));
            if model.is_filtered(relation) {
                let filter = self.filter(model, relation, partitioning.get(&relation).map_or(&[], Vec::as_slice));
                planned.filters.insert(path, filter);
            }
        }
        wanted.configuration = Some(ledger::configuration(&planned.bounds, &planned.tables));
        wanted.row_policies = Some(ledger::row_policies(&planned.filters));
        self.planned.replace(planned);
        Ok(problems)
    }

    /// Each relation's column names. The catalog has them in lower case, but a view's keep their own for its masks.
    fn spellings(&self, relations: &[usize]) -> Result<Vec<Vec<String>>, Problem> {
        let (session, tables, ledger) = (&self.live.session, &self.tables, &self.ledger);
        session.each(relations, |&relation| {
            let table = &tables[relation];
            let listed = Vec::from_iter(table.columns.iter().map(|it| it.name.clone()));
            let asked = table.is_view.then(|| session.headings(&format!("select * from {} limit 0", table.sql())));
            let known = ledger.as_ref().filter(|_| table.is_view).and_then(|it| it.tables.get(&table.path()));
            let known = known.map(|it| Vec::from_iter(it.columns.iter().map(|it| it.name.clone())));
            // A view may be broken for now. If the guess is wrong, the guard keeps it closed.
            let mut spelt = asked.transpose()?.and_then(Result::ok).into_iter().chain(known);
            Ok(spelt.find(|it| it.iter().map(|it| it.to_lowercase()).eq(listed.iter().cloned())).unwrap_or(listed))
        })
    }

    /// For each table that has something to hide, the columns and transforms by which it is partitioned.
    fn partitioning(&self, model: &Model) -> Result<BTreeMap<usize, Vec<String>>, Problem> {
        let (session, tables) = (&self.live.session, &self.tables);
        let in_lake = |it: &usize| LAKES.contains(&self.connector()) && !tables[*it].is_view;
        let relations = Vec::from_iter(self.protected(model).filter(in_lake));
        let fields = session.each(&relations, |&relation| {
            let shown = session.texts(&format!("show create table {}", tables[relation].sql()));
            let [text] = shown.map_err(|problem| problem.within(&tables[relation]))?.pop().unwrap_or_default();
            let starts = ["   partitioning = ARRAY['", "   partitioned_by = ARRAY['"];
            let list = text.lines().rev().find_map(|line| starts.iter().find_map(|it| line.strip_prefix(it)));
            let fields = list.into_iter().flat_map(|it| it.trim_end_matches(',').trim_end_matches("']").split("','"));
            Ok(Vec::from_iter(fields.map(|it| it.replace("''", "'").replace('"', "").to_lowercase())))
        })?;
        Ok(relations.into_iter().zip(fields).collect())
    }

    /// `None` if a mask does not fit, which `resolve` notes.
    fn masks(&self, model: &Model, relation: usize, names: Vec<String>, resolve: ResolveMasks) -> Option<TableMasks> {
        let (table, path, mut by_tier) = (&self.tables[relation], self.tables[relation].path(), Vec::new());
        for tier in model.tiers() {
            let column_masks = resolve(relation, tier, &|it| self.expressions(relation, it).map(drop))?;
            by_tier.push((tier, model.carriers_on(&path, tier), self.expressions(relation, &column_masks).ok()?));
        }
        let column = |(at, name): (usize, String)| {
            let branch = |(tier, carriers, expressions): &(Tier, Vec<String>, Vec<Option<String>>)| {
                let of_tag = model.tag_of(relation, at).map(|tag| model.tag_carriers_on(&path, tag, *tier));
                let carriers = carriers.iter().cloned().chain(of_tag.into_iter().flatten()).collect();
                Branch { carriers, sql: expressions[at].clone() }
            };
            let tiers = by_tier.iter().filter(|_| model.is_secret(relation, at)).map(branch).collect();
            ColumnMasks { name, declared: table.columns[at].declared.clone(), tiers }
        };
        Some(TableMasks {
            columns: names.into_iter().enumerate().map(column).collect(),
            raw: model.carriers_on(&path, Tier::RAW).into_iter().collect(),
            strengths: model.strengths(relation),
            checks: ReaderChecks { rows: BTreeMap::new(), ..model.reader_checks(relation) },
            is_built: model.is_built(relation),
        })
    }

    /// A condition that does not fit has been refused, and gives no rows.
    fn filter(&self, model: &Model, relation: usize, partitioning: &[String]) -> TableFilter {
        let branches = model.row_filters(relation).into_values().map(|(rule, carriers)| {
            let condition = rule.and_then(|it| it.condition.as_ref());
            let sql = condition.map(|it| model.condition_sql(&it.value, relation, None).unwrap_or("false".into()));
            Branch { carriers, sql }
        });
        TableFilter {
            conditions: branches.collect(),
            partition_keys: BTreeSet::from_iter(partitioning.iter().cloned()),
            checks: ReaderChecks { rows: model.reader_checks(relation).rows, ..ReaderChecks::default() },
        }
    }

    /// It has the column's own type, as Trino demands of a mask.
    pub(super) fn expression(
        &self,
        relation: usize,
        at: usize,
        column_mask: &ColumnMask,
    ) -> Result<String, MaskMismatch> {
        let (table, key) = (&self.tables[relation], &self.live.key);
        let (column, mask) = (&table.columns[at], &column_mask.mask);
        let masked = match mask {
            Mask::Keep => return Ok(ident(&column.name).to_string()),
            // Unlike a cast, it needs no name for the type, whose fields may have to be quoted.
            Mask::Nullify => return Ok(format!("if(false, {})", ident(&column.name))),
            Mask::When { condition, branches } => {
                let tested = |at: usize| column_mask.tested.get(at).map(|&it| &table.columns[it]);
                let spell = |named| match named {
                    Named::Column(at) => tested(at).map(|it| ident(&it.name).to_string()).ok_or(()),
                    _ => Err(()),
                };
                let test = condition.to_typed_sql(Dialect::Trino, &spell, &|at| Some(tested(at)?.ty.clone()));
                let test = test.map_err(|()| MaskMismatch {
                    reason: "its condition names something else than this table's columns".into(),
                    help: "test only the row's own columns".into(),
                })?;
                let branch = |mask: &Mask| {
                    self.expression(relation, at, &ColumnMask { mask: mask.clone(), ..column_mask.clone() })
                };
                return Ok(format!("if({test}, {}, {})", branch(&branches[0])?, branch(&branches[1])?));
            }
            _ if !mask.has_sql() => {
                return Err(MaskMismatch {
                    reason: format!("the `{}` mask cannot run inside Trino", mask.name()),
                    help: "choose another mask for this tier, or write a `sql` mask".into(),
                });
            }
            _ => {
                let key = [&key.catalog, &key.schema, &key.name].map(|it| Ident::exact(it));
                query::expression(table, (at, column_mask.by), mask, &key)?
            }
        };
        let typed = format!("cast({masked} as {})", column.declared);
        // An error's message would quote the raw value to the reader.
        Ok(if matches!(mask, Mask::Sql { .. }) { format!("try({typed})") } else { typed })
    }

    /// Trino looks at a rule's SQL only once a reader meets it, so each new one is tried first.
    pub(super) fn unfit_expressions(&self, changes: &[Change], observed: &Observed) -> Result<Vec<Problem>, Problem> {
        let (planned, session) = (self.planned.borrow(), &self.live.session);
        let changed = BTreeSet::from_iter(changes.iter().filter_map(|change| match change {
            Change::SetColumnMasks { table, .. } | Change::SetRowFilter { table, .. } => Some(table),
            _ => None,
        }));
        let key = self.live.key.sql();
        let trial = |table: &crate::catalog::Table| {
            let path = table.path();
            let masks = planned.tables.get(&path).filter(|_| changed.contains(&path))?;
            let cells = masks.columns.iter().flat_map(|it| &it.tiers).filter_map(|it| it.sql.clone());
            // The key may be yet to be drawn.
            let cells = cells.map(|it| if observed.state.has_key { it } else { it.replace(&key, "(select '' as k)") });
            let conditions = planned.filters.get(&path).into_iter().flat_map(|it| &it.conditions);
            let tests = Vec::from_iter(
                [masks.guard(&table.name)].into_iter().chain(conditions.filter_map(|it| it.sql.clone())),
            );
            let (cells, tests) = (joined(cells.chain(["1".into()])), tests.join(" and "));
            let query = |cells: &str, tests: &str| {
                format!("explain (type validate) select {cells} from {} where {tests}", table.sql())
            };
            Some((path, query(&cells, &tests), query("1", "true")))
        };
        let found = session.each(&Vec::from_iter(self.tables.iter().filter_map(trial)), |(path, whole, plain)| {
            let Err(refusal) = session.attempt(whole, &|_| false)? else { return Ok(None) };
            // A view that nobody can read must not hold up the rest.
            let is_readable = session.attempt(plain, &|_| false)?.is_ok();
            let problem = Code::MaskMismatch
                .error(format!("the masks or row filters of `{path}` do not fit: {}", refusal.problem.message));
            Ok(is_readable.then(|| {
                problem.help("mend the `sql` mask or the condition; the admin must be able to read what they name")
            }))
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}
