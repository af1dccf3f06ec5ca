//! Queries: common table expressions, set operations and select lists.

use std::ops::ControlFlow;
use std::rc::Rc;

use bokashi_mask::Dialect;
use sqlparser::ast::{
    Cte, ExcludeSelectItem, Expr, ObjectName, Query, RenameSelectItem, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier, Values, WildcardAdditionalOptions, visit_relations,
};

use crate::flow::missing;
use crate::from::{column_names, last_part};
use crate::relation::key;
use crate::scope::Scope;
use crate::{Column, Flow, Relation, Rest, Tracer};

/// Each round of a recursive query moves a value on by one column.
const MAX_ROUNDS: usize = 16;

impl Tracer<'_> {
    pub(crate) fn query(&self, query: &Query, outer: &Scope) -> Relation {
        if !query.pipe_operators.is_empty() {
            return Relation::unknown("it uses pipe syntax");
        }
        let mut scope = outer.inner();
        if let Some(with) = &query.with {
            for cte in &with.cte_tables {
                // Snowflake does without the keyword.
                let may_recur = with.recursive || self.dialect == Dialect::Snowflake;
                let relation = self.tables.inlined(&cte.alias.name.value);
                let relation = relation.unwrap_or_else(|| self.cte(cte, may_recur, &scope));
                scope.ctes.push((key(&cte.alias.name.value), relation.into()));
            }
        }
        self.body(&query.body, &scope)
    }

    fn cte(&self, cte: &Cte, may_recur: bool, scope: &Scope) -> Relation {
        let (name, names) = (key(&cte.alias.name.value), column_names(&cte.alias));
        let names_itself = || {
            let is_own = |it: &ObjectName| it.0.len() == 1 && key(last_part(it)) == name;
            let find = |it: &ObjectName| if is_own(it) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
            visit_relations(&cte.query, find).is_break()
        };
        let mut anchor = &*cte.query.body;
        while let SetExpr::SetOperation { left, .. } = anchor {
            anchor = left;
        }
        if !may_recur || std::ptr::eq(anchor, &*cte.query.body) || !names_itself() {
            return self.query(&cte.query, scope).renamed(&names);
        }
        let mut known = Rc::new(self.body(anchor, scope).renamed(&names));
        for _ in 0..MAX_ROUNDS {
            let with_itself = Scope { ctes: vec![(name.clone(), known.clone())], ..scope.inner() };
            match self.query(&cte.query, &with_itself).renamed(&names) {
                next if next == *known => return next,
                next => known = next.into(),
            }
        }
        Relation::unknown("its recursion could not be followed to the end")
    }

    fn body(&self, body: &SetExpr, scope: &Scope) -> Relation {
        let (mut first, mut others) = (body, Vec::new());
        while let SetExpr::SetOperation { left, set_quantifier, right, .. } = first {
            others.push((set_quantifier, right));
            first = left;
        }
        let first = match first {
            SetExpr::Select(select) => self.select(select, scope),
            SetExpr::Query(query) => self.query(query, scope),
            SetExpr::Values(values) => self.values(values, scope),
            _ => Relation::unknown("it has a statement where a SELECT could be followed"),
        };
        // What INTERSECT or EXCEPT leaves tells of the values on both sides.
        others.into_iter().rev().fold(first, |above, (quantifier, below)| match quantifier {
            SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName => {
                above.stacked_by_name_on(&self.body(below, scope))
            }
            _ => above.stacked_on(&self.body(below, scope)),
        })
    }

    fn values(&self, values: &Values, scope: &Scope) -> Relation {
        let name = |at: usize| match self.dialect {
            Dialect::Duckdb => format!("col{at}"),
            Dialect::Databricks => format!("col{}", at + 1),
            Dialect::Mysql => format!("column_{at}"),
            Dialect::Trino | Dialect::Athena => format!("_col{at}"),
            Dialect::Snowflake | Dialect::Postgres | Dialect::Redshift | Dialect::Bigquery => {
                format!("column{}", at + 1)
            }
        };
        let rows = values.rows.iter().map(|row| {
            Relation::of(row.content.iter().enumerate().map(|(at, it)| Column::new(&name(at), self.flow(it, scope))))
        });
        rows.reduce(|above, below| above.stacked_on(&below)).unwrap_or_default()
    }

    fn select(&self, select: &Select, outer: &Scope) -> Relation {
        let mut scope = Scope { windows: &select.named_window, ..outer.inner() };
        let all = self.sources(select, &mut scope);
        // DuckDB's FROM alone.
        if select.projection.is_empty() {
            return all;
        }
        let has_lateral_aliases =
            matches!(self.dialect, Dialect::Snowflake | Dialect::Duckdb | Dialect::Redshift | Dialect::Databricks);
        let mut selected = Relation::default();
        for item in &select.projection {
            let columns = self.item(item, &all, &scope);
            if has_lateral_aliases && matches!(item, SelectItem::ExprWithAlias { .. }) {
                scope.aliases.append(&columns);
            }
            selected.append(&columns);
        }
        select.exclude.iter().flat_map(excluded).for_each(|name| selected.remove(last_part(name)));
        match select.value_table_mode {
            Some(_) => Relation::of_any(selected.row()),
            None => selected,
        }
    }

    fn item(&self, item: &SelectItem, all: &Relation, scope: &Scope) -> Relation {
        match item {
            SelectItem::UnnamedExpr(expr) => match (self.flow(expr, scope), implied_name(expr)) {
                (flow, Some(name)) => Relation::of([Column::new(name, flow)]),
                // It may be many columns, as DuckDB's COLUMNS is.
                (flow, None) if flow.unknown.is_some() => Relation::of_any(flow),
                (flow, None) => Relation::of([Column::new("", flow)]),
            },
            SelectItem::ExprWithAlias { expr, alias } => {
                Relation::of([Column::new(&alias.value, self.aliased(expr, &alias.value, scope))])
            }
            SelectItem::ExprWithAliases { expr, aliases } => {
                Relation::of(aliases.iter().map(|alias| Column::new(&alias.value, self.flow(expr, scope).computed())))
            }
            SelectItem::Wildcard(options) => self.starred(all.clone(), options, scope),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                let fields = || Relation::of_any(self.named(&crate::from::parts(name), scope).computed());
                self.starred(scope.relation(last_part(name)).map_or_else(fields, Rc::unwrap_or_clone), options, scope)
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(expr), options) => {
                self.starred(Relation::of_any(self.flow(expr, scope).computed()), options, scope)
            }
        }
    }

    fn aliased(&self, expr: &Expr, alias: &str, scope: &Scope) -> Flow {
        self.flow(expr, scope).with(&self.tables.unseen(alias))
    }

    fn starred(&self, mut relation: Relation, options: &WildcardAdditionalOptions, scope: &Scope) -> Relation {
        if options.opt_ilike.is_some() || options.opt_alias.is_some() {
            relation.add_rest(&[Rest::Each(Flow::unknown("it picks columns by a pattern"))]);
        }
        for name in options.opt_exclude.iter().flat_map(excluded) {
            // A qualified name leaves out only one of the columns that share it.
            if name.0.len() == 1 { relation.remove(last_part(name)) } else { relation.is_shuffled = true }
        }
        let excepted =
            options.opt_except.iter().flat_map(|it| it.additional_elements.iter().chain([&it.first_element]));
        excepted.for_each(|name| relation.remove(&name.value));
        for replaced in options.opt_replace.iter().flat_map(|it| &it.items) {
            let name = &replaced.column_name.value;
            relation.put(name, Column::new(name, self.aliased(&replaced.expr, name, scope)));
        }
        let renames = options.opt_rename.iter().flat_map(|rename| match rename {
            RenameSelectItem::Single(one) => std::slice::from_ref(one),
            RenameSelectItem::Multiple(many) => many,
        });
        // All at once, since two columns can swap their names.
        let old = relation.clone();
        for rename in renames {
            let (name, key) = (&rename.ident.value, key(&rename.ident.value));
            let column = Column::new(&rename.alias.value, old.flow(name).unwrap_or_else(|| missing(name)));
            match old.columns.iter().position(|it| *it.key == key) {
                Some(at) => relation.columns[at] = column,
                None => relation.columns.push(column),
            }
        }
        relation
    }
}

fn excluded(item: &ExcludeSelectItem) -> &[ObjectName] {
    match item {
        ExcludeSelectItem::Single(one) => std::slice::from_ref(one),
        ExcludeSelectItem::Multiple(many) => many,
    }
}

/// Engines name other expressions each in its own way, so those columns get no name.
fn implied_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.as_str()),
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => implied_name(inner),
        _ => None,
    }
}
