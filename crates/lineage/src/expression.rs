//! What goes into an expression.

use std::ops::ControlFlow;

use bokashi_mask::Dialect;
use bokashi_policy::Derivation;
use sqlparser::ast::{
    AccessExpr, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgOperator, FunctionArguments, Ident,
    LambdaFunction, NamedWindowExpr, ObjectName, Query, Value, Visit, Visitor, WindowSpec, WindowType,
};

use crate::everyday::text;
use crate::flow::missing;
use crate::from::{last_part, parts};
use crate::functions::{self, Effect};
use crate::relation::key;
use crate::scope::{Scope, merged};
use crate::{ANY_NAME, Flow, Tracer};

impl Tracer<'_> {
    pub(crate) fn flow(&self, expr: &Expr, scope: &Scope) -> Flow {
        self.special(expr, scope).unwrap_or_else(|| self.parts_of(expr, scope))
    }

    /// `None` for an expression that is simply computed from its parts.
    fn special(&self, expr: &Expr, scope: &Scope) -> Option<Flow> {
        Some(match expr {
            Expr::Identifier(name) => self.named(&[&name.value], scope),
            Expr::CompoundIdentifier(parts) => self.named(&Vec::from_iter(parts.iter().map(|it| &*it.value)), scope),
            Expr::CompoundFieldAccess { root, access_chain } => self.accessed(root, access_chain, scope),
            Expr::Function(function) => self.function(function, scope),
            Expr::Lambda(lambda) => self.lambda(lambda, scope),
            Expr::Subquery(query) => match self.query(query, scope) {
                relation if relation.rest.is_empty() && relation.columns.len() == 1 => {
                    Flow { mixes_rows: true, ..relation.columns.iter().map(|column| (*column.flow).clone()).collect() }
                }
                relation => relation.row(),
            },
            Expr::Exists { subquery, .. } => self.query(subquery, scope).row().then(&Derivation::Counted),
            Expr::Wildcard(_) | Expr::QualifiedWildcard(..) | Expr::MatchAgainst { .. } => scope.row(),
            Expr::Value(value) if matches!(value.value, Value::Placeholder(_)) => {
                Flow::unknown("it reads a column by its position, or a variable")
            }
            _ => return self.everyday(expr, scope),
        })
    }

    pub(crate) fn parts_of(&self, node: &impl Visit, scope: &Scope) -> Flow {
        let mut parts = Parts { tracer: self, scope, flow: Flow::default(), skipped: 0 };
        let _ = node.visit(&mut parts);
        parts.flow.computed()
    }

    /// `column`, `table.column`, `column.field` and so on.
    pub(crate) fn named(&self, parts: &[&str], scope: &Scope) -> Flow {
        if parts.iter().any(|part| part.contains(ANY_NAME)) {
            return scope.row();
        }
        let with_fields = |flow: Flow, used: usize| if used < parts.len() { flow.computed() } else { flow };
        let qualified = parts.windows(2).enumerate().filter_map(|(at, pair)| {
            let flow = scope.relation(pair[0])?.flow(pair[1]).unwrap_or_else(|| missing(&pair.join(".")));
            Some(with_fields(flow, at + 2))
        });
        let first = parts.first().copied().unwrap_or_default();
        let found = match merged(qualified.map(Some)) {
            Some(flow) if self.dialect == Dialect::Postgres || self.dialect == Dialect::Snowflake => Some(flow),
            // Elsewhere a dot also takes a field of a column.
            Some(flow) => merged([Some(flow), scope.listed(first).map(Flow::computed)]),
            None => scope.value(first).map(|flow| with_fields(flow, 1)),
        };
        found.or_else(|| functions::is_constant(first).then(Flow::default)).unwrap_or_else(|| missing(first))
    }

    fn accessed(&self, root: &Expr, chain: &[AccessExpr], scope: &Scope) -> Flow {
        fn field(step: &AccessExpr) -> Option<&Ident> {
            if let AccessExpr::Dot(Expr::Identifier(name)) = step { Some(name) } else { None }
        }
        let root = match root {
            Expr::Identifier(first) => {
                let path = [first].into_iter().chain(chain.iter().map_while(field));
                self.named(&Vec::from_iter(path.map(|name| &*name.value)), scope)
            }
            root => self.flow(root, scope),
        };
        let steps = chain.iter().filter(|step| field(step).is_none());
        root.computed().with(&steps.map(|step| self.parts_of(step, scope)).collect())
    }

    fn lambda(&self, lambda: &LambdaFunction, outer: &Scope) -> Flow {
        let parameters: Vec<String> = lambda.params.iter().map(|it| key(&it.name.value)).collect();
        // `column -> 'key'` looks just like a lambda.
        let is_arrow = matches!(*lambda.body, Expr::Value(_)) || self.dialect == Dialect::Duckdb;
        let columns = parameters.iter().map(|name| if is_arrow { outer.value(name) } else { outer.listed(name) });
        let columns = merged(columns).unwrap_or_default();
        self.flow(&lambda.body, &Scope { parameters, ..outer.inner() }).with(&columns).computed()
    }

    fn function(&self, function: &Function, scope: &Scope) -> Flow {
        let (called, mut others) = match &function.args {
            // Such a name is a keyword in one dialect and a column in another.
            FunctionArguments::None => match last_part(&function.name) {
                name if functions::is_constant(name) => (scope.listed(name).unwrap_or_default(), Flow::default()),
                _ => (self.named(&parts(&function.name), scope), Flow::default()),
            },
            FunctionArguments::Subquery(query) => {
                (self.call(&function.name, &[], scope), self.query(query, scope).row())
            }
            FunctionArguments::List(list) => {
                (self.call(&function.name, &list.args, scope), self.parts_of(&list.clauses, scope))
            }
        };
        others.add(&self.parts_of(&function.parameters, scope));
        others.add(&self.parts_of(&function.within_group, scope));
        others.add(&self.parts_of(&function.filter, scope));
        others.add(&match &function.over {
            Some(WindowType::WindowSpec(window)) => self.window(window, scope),
            Some(WindowType::NamedWindow(name)) => self.named_window(name, scope),
            None => Flow::default(),
        });
        let is_count = functions::effect(&parts(&function.name)) == Some(Effect::Counts);
        called.with(&if is_count { others.then(&Derivation::Counted) } else { others })
    }

    fn window(&self, window: &WindowSpec, scope: &Scope) -> Flow {
        let base = window.window_name.iter().map(|name| self.named_window(name, scope));
        let WindowSpec { window_name: _, partition_by, order_by, window_frame } = window;
        let groups = partition_by.iter().map(|it| self.flow(it, scope).tested());
        base.chain(groups).chain([self.parts_of(order_by, scope), self.parts_of(window_frame, scope)]).collect()
    }

    fn named_window(&self, name: &Ident, scope: &Scope) -> Flow {
        let Some(at) = scope.windows.iter().position(|it| key(&it.0.value) == key(&name.value)) else {
            return Flow::unknown(format!("the window `{}` is not defined before its use", name.value));
        };
        // Only the earlier ones, so that windows cannot name each other in a circle.
        let earlier = Scope { windows: &scope.windows[..at], ..scope.inner() };
        match &scope.windows[at].1 {
            NamedWindowExpr::NamedWindow(other) => self.named_window(other, &earlier),
            NamedWindowExpr::WindowSpec(window) => self.window(window, &earlier),
        }
    }

    pub(crate) fn call(&self, name: &ObjectName, arguments: &[FunctionArg], scope: &Scope) -> Flow {
        let name = parts(name);
        let effect = functions::effect(&name);
        let plain: Option<Vec<&Expr>> = arguments.iter().map(unnamed).collect();
        if let (Some(Effect::Masks), Some([value, tag, tier])) = (effect, plain.as_deref()) {
            let way = match (text(tag), text(tier)) {
                (Some(tag), Some(tier)) => {
                    Derivation::Masked { tag: tag.into(), tier: tier.into(), changes: [].into() }
                }
                _ => Derivation::Computed,
            };
            return self.flow(value, scope).then(&way);
        }
        let everyday = functions::plain_name(&name).zip(plain);
        if let Some(flow) = everyday.and_then(|(name, arguments)| self.everyday_call(&name, &arguments, scope)) {
            return flow;
        }
        let unit = functions::place_of_unit(&name, arguments.len(), self.dialect);
        let is_unit = |at: usize, argument: &FunctionArg| {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(word))) = argument else { return false };
            unit == Some(at) && word.quote_style.is_none()
        };
        let values = arguments.iter().enumerate().filter(|(at, argument)| !is_unit(*at, argument));
        let flow: Flow = values.map(|(_, argument)| self.argument(argument, scope)).collect();
        match effect {
            Some(Effect::Counts) if matches!(arguments, [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]) => {
                Flow::default()
            }
            Some(Effect::Counts) => flow.then(&Derivation::Counted),
            Some(Effect::Computes | Effect::Masks) => flow.computed(),
            None if self.tables.trusts(&name.join(".")) => flow.computed(),
            None => {
                flow.computed().with(&Flow::unknown(format!("it calls `{}`, which may read any table", name.join("."))))
            }
        }
    }

    fn argument(&self, argument: &FunctionArg, scope: &Scope) -> Flow {
        use FunctionArgOperator::{Assignment, RightArrow, Space};
        let (left, value) = match argument {
            FunctionArg::Unnamed(value)
            | FunctionArg::Named { arg: value, operator: RightArrow | Assignment | Space, .. }
            | FunctionArg::ExprNamed { arg: value, operator: RightArrow | Assignment, .. } => (None, value),
            // The parser takes `f(column = 1)` for a named argument too.
            FunctionArg::Named { name, arg, .. } => (Some(self.named(&[&name.value], scope)), arg),
            FunctionArg::ExprNamed { name, arg, .. } => (Some(self.flow(name, scope)), arg),
        };
        let flow = match value {
            FunctionArgExpr::Expr(expr) => self.flow(expr, scope),
            FunctionArgExpr::QualifiedWildcard(name) => {
                scope.relation(last_part(name)).map_or_else(|| scope.row(), |relation| relation.row())
            }
            FunctionArgExpr::Wildcard | FunctionArgExpr::WildcardWithOptions(_) => scope.row(),
        };
        match left {
            Some(left) => flow.with(&left).computed(),
            None => flow,
        }
    }
}

fn unnamed(argument: &FunctionArg) -> Option<&Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument { Some(expr) } else { None }
}

/// Gathers the outermost special expressions and queries of a node. The library's walk reaches every
/// kind of node, so a new one cannot be forgotten.
struct Parts<'a> {
    tracer: &'a Tracer<'a>,
    scope: &'a Scope<'a>,
    flow: Flow,
    /// How deep the walk is inside one that was gathered.
    skipped: usize,
}

impl Parts<'_> {
    fn enter(&mut self, flow: impl FnOnce() -> Option<Flow>) -> ControlFlow<()> {
        if self.skipped > 0 {
            self.skipped += 1;
        } else if let Some(flow) = flow() {
            self.flow.add(&flow);
            self.skipped = 1;
        }
        ControlFlow::Continue(())
    }

    fn leave(&mut self) -> ControlFlow<()> {
        self.skipped = self.skipped.saturating_sub(1);
        ControlFlow::Continue(())
    }
}

impl Visitor for Parts<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let Parts { tracer, scope, .. } = *self;
        self.enter(|| tracer.special(expr, scope))
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.leave()
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let Parts { tracer, scope, .. } = *self;
        self.enter(|| Some(tracer.query(query, scope).row()))
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.leave()
    }

    /// The parser may have taken a column for the name of a type, a field or the like.
    fn pre_visit_ident(&mut self, name: &Ident) -> ControlFlow<()> {
        let scope = self.scope;
        self.enter(|| scope.listed(&name.value))?;
        self.leave()
    }

    fn pre_visit_relation(&mut self, _: &ObjectName) -> ControlFlow<()> {
        self.enter(|| Some(Flow::unknown("it reads a table inside an expression")))?;
        self.leave()
    }
}
