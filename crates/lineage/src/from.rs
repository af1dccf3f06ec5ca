//! The FROM clause: tables, joins, and functions that give rows.

use std::collections::BTreeSet;
use std::rc::Rc;

use bokashi_mask::Dialect;
use sqlparser::ast::{
    Expr, ExprWithAlias, JoinConstraint, JoinOperator, ObjectName, Select, TableAlias, TableFactor, TableWithJoins,
    XmlTableColumn,
};

use crate::relation::key;
use crate::scope::Scope;
use crate::{Column, Flow, Relation, Rest, Tracer};

const FLATTENED: [&str; 6] = ["seq", "key", "path", "index", "value", "this"];

/// A part that is computed is left empty, so that it names nothing.
pub(crate) fn parts(name: &ObjectName) -> Vec<&str> {
    name.0.iter().map(|part| part.as_ident().map_or("", |it| it.value.as_str())).collect()
}

pub(crate) fn last_part(name: &ObjectName) -> &str {
    name.0.last().and_then(|part| part.as_ident()).map_or("", |it| &it.value)
}

pub(crate) fn column_names(alias: &TableAlias) -> Vec<&str> {
    alias.columns.iter().map(|column| column.name.value.as_str()).collect()
}

impl Tracer<'_> {
    /// Adds what the query reads to its scope. Returns what `*` stands for.
    pub(crate) fn sources(&self, select: &Select, scope: &mut Scope) -> Relation {
        let mut all = Relation::default();
        select.from.iter().for_each(|from| all.append(&self.joined(from, scope)));
        let mut read = BTreeSet::new();
        if scope.relations.len() > 1
            && !scope.relations.iter().flat_map(|(_, it)| it.tables()).all(|it| read.insert(it))
        {
            self.reads_twice.set(true);
        }
        for view in &select.lateral_views {
            let flow = self.flow(&view.lateral_view, scope).computed();
            let relation = match &view.lateral_col_alias[..] {
                [] => Relation::of_any(flow),
                names => Relation::of(names.iter().map(|name| Column::new(&name.value, flow.clone()))),
            };
            all.append(&relation);
            scope.relations.push((key(last_part(&view.lateral_view_name)), relation.into()));
        }
        all
    }

    fn joined(&self, from: &TableWithJoins, scope: &mut Scope) -> Relation {
        use JoinOperator::*;
        let mut all = Rc::unwrap_or_clone(self.factor(&from.relation, scope));
        for join in &from.joins {
            let right = self.factor(&join.relation, scope);
            let constraint = match &join.join_operator {
                Join(it) | Inner(it) | Left(it) | LeftOuter(it) | Right(it) | RightOuter(it) | FullOuter(it) => it,
                CrossJoin(it) | AsOf { constraint: it, .. } | StraightJoin(it) => it,
                Semi(_) | LeftSemi(_) | Anti(_) | LeftAnti(_) => continue,
                RightSemi(_) | RightAnti(_) | CrossApply | OuterApply | ArrayJoin | LeftArrayJoin | InnerArrayJoin => {
                    all.is_shuffled = true;
                    &JoinConstraint::None
                }
            };
            let shared: Vec<String> = match constraint {
                JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
                JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _) => {
                    names.iter().map(|name| last_part(name).into()).collect()
                }
                JoinConstraint::Natural => {
                    let in_both = all.columns.iter().filter(|column| right.listed(&column.name).is_some());
                    in_both.map(|column| column.name.to_string()).collect()
                }
            };
            all = self.join(all, Rc::unwrap_or_clone(right), &shared);
        }
        all
    }

    /// The `shared` columns stand once, and first.
    fn join(&self, mut left: Relation, mut right: Relation, shared: &[String]) -> Relation {
        let both = |name: &String| Column::new(name, [&left, &right].iter().filter_map(|it| it.flow(name)).collect());
        let mut joined = Relation::of(shared.iter().map(both));
        // DuckDB leaves them where they were, and Snowflake's documents do not say.
        let moves = joined.columns.iter().zip(&left.columns).any(|(new, old)| new.key != old.key);
        joined.is_shuffled = moves && matches!(self.dialect, Dialect::Duckdb | Dialect::Snowflake);
        for side in [&mut left, &mut right] {
            shared.iter().for_each(|name| side.remove(name));
            joined.append(side);
        }
        joined
    }

    /// Adds it to the scope too, where whatever follows can name it.
    fn factor(&self, factor: &TableFactor, scope: &mut Scope) -> Rc<Relation> {
        let (name, relation, alias): (&str, Rc<Relation>, _) = match factor {
            TableFactor::Table { name, alias, args: None, json_path: None, .. } => {
                (last_part(name), self.table(name, scope), alias)
            }
            TableFactor::Derived { subquery, alias, .. } => ("", self.query(subquery, scope).into(), alias),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                match (self.joined(table_with_joins, scope), alias) {
                    (joined, None) => return joined.into(),
                    (joined, alias) => ("", joined.into(), alias),
                }
            }
            TableFactor::Pivot { table, aggregate_functions, value_column, default_on_null, alias, .. } => {
                let values = aggregate_functions.iter().map(|it| &it.expr).chain(value_column).chain(default_on_null);
                ("", self.pivoted(table, values, scope).into(), alias)
            }
            TableFactor::Unpivot { table, value: Expr::Identifier(value), name, columns, alias, .. } => {
                ("", self.unpivoted(table, [&name.value, &value.value], columns, scope).into(), alias)
            }
            _ => {
                let (name, relation) = self.generated(factor, scope);
                let relation = Rc::new(relation);
                scope.relations.push((key(name), relation.clone()));
                return relation;
            }
        };
        let relation = match alias.as_ref().map(column_names).filter(|names| !names.is_empty()) {
            Some(names) => Rc::unwrap_or_clone(relation).renamed(&names).into(),
            None => relation,
        };
        scope.relations.push((key(alias.as_ref().map_or(name, |alias| &alias.name.value)), relation.clone()));
        relation
    }

    fn table(&self, name: &ObjectName, scope: &Scope) -> Rc<Relation> {
        let parts = parts(name);
        let found = match parts[..] {
            [name] => scope.cte(name),
            // BigQuery and Redshift read an array in an earlier table so.
            [first, ..] if matches!(self.dialect, Dialect::Bigquery | Dialect::Redshift) => {
                scope.relation(first).map(|_| Relation::of_any(self.named(&parts, scope).computed()).into())
            }
            _ => None,
        };
        found
            .or_else(|| self.tables.find(&parts).map(Rc::new))
            .unwrap_or_else(|| Relation::unknown(format!("it reads `{}`, which is not known", parts.join("."))).into())
    }

    /// The rows of a function, with the name that they go by.
    fn generated<'f>(&self, factor: &'f TableFactor, scope: &Scope) -> (&'f str, Relation) {
        let (function, flow, alias) = match factor {
            TableFactor::Table { name, alias, args: Some(arguments), .. } => {
                (last_part(name), self.call(name, &arguments.args, scope), alias)
            }
            TableFactor::Function { name, args, alias, .. } => (last_part(name), self.call(name, args, scope), alias),
            TableFactor::TableFunction { expr: expr @ Expr::Function(function), alias } => {
                (last_part(&function.name), self.flow(expr, scope), alias)
            }
            TableFactor::UNNEST { array_exprs, alias, .. } => {
                ("unnest", array_exprs.iter().map(|it| self.flow(it, scope)).collect(), alias)
            }
            TableFactor::JsonTable { json_expr, alias, .. } => ("json_table", self.flow(json_expr, scope), alias),
            TableFactor::XmlTable { namespaces, row_expression, passing, columns, alias } => {
                let document = self.parts_of(passing, scope).with(&self.parts_of(namespaces, scope));
                let document = document.with(&self.flow(row_expression, scope).computed());
                let column =
                    |it: &XmlTableColumn| Column::new(&it.name.value, self.parts_of(&it.option, scope).with(&document));
                let relation = Relation::of(columns.iter().map(column));
                return match alias {
                    Some(alias) => (&alias.name.value, relation.renamed(&column_names(alias))),
                    None => ("xmltable", relation),
                };
            }
            _ => return ("", Relation::unknown("its FROM clause has a form that cannot be followed")),
        };
        let (flow, name) = (flow.computed(), alias.as_ref().map_or(function, |alias| &alias.name.value));
        let columns = |names: &[&str]| Relation::of(names.iter().map(|name| Column::new(name, flow.clone())));
        let given = alias.as_ref().map(column_names).unwrap_or_default();
        let relation = match key(function).as_str() {
            "flatten" if self.dialect == Dialect::Snowflake => columns(&FLATTENED).renamed(&given),
            "generator" => Relation::default(),
            _ if !given.is_empty() && flow.unknown.is_none() => columns(&given),
            "generate_series" | "range" => columns(&[if self.dialect == Dialect::Duckdb { function } else { name }]),
            _ => Relation::of_any(flow.clone()),
        };
        (name, relation)
    }

    fn pivoted<'e>(&self, table: &TableFactor, values: impl Iterator<Item = &'e Expr>, outer: &Scope) -> Relation {
        let mut scope = outer.inner();
        let mut relation = Rc::unwrap_or_clone(self.factor(table, &mut scope));
        let spread = values.map(|expr| self.flow(expr, &scope)).collect::<Flow>().computed();
        // A column that is used up leaves its name free for one of the new ones.
        let is_used =
            |flow: &Flow| flow.sources.iter().all(|(it, _)| spread.sources.iter().any(|(used, _)| used == it));
        for column in relation.columns.iter_mut().filter(|column| is_used(&column.flow)) {
            Rc::make_mut(&mut column.flow).add(&spread);
        }
        relation.add_rest(&[Rest::Each(spread)]);
        relation
    }

    fn unpivoted(&self, table: &TableFactor, names: [&str; 2], gathered: &[ExprWithAlias], outer: &Scope) -> Relation {
        let ([label, value], mut scope) = (names, outer.inner());
        let mut relation = Rc::unwrap_or_clone(self.factor(table, &mut scope));
        for column in gathered {
            let Expr::Identifier(name) = &column.expr else { return Relation::of_any(relation.row()) };
            relation.remove(&name.value);
        }
        let values = gathered.iter().map(|column| self.flow(&column.expr, &scope)).collect();
        relation.columns.extend([Column::new(label, Flow::default()), Column::new(value, values)]);
        Relation { is_shuffled: true, ..relation }
    }
}
