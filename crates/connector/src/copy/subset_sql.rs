//! A subset as conditions in SQL, for a warehouse, whose keys must not leave it. The rules are those of `subset`.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::{Dialect, Ident};
use bokashi_policy::{Code, Problem, share_of};

use super::subset::share_bound;
use super::{CopyPlan, Relationship};
use crate::{Source, joined};

/// In bytes. Snowflake and Trino take statements of a megabyte.
const LONGEST: usize = 500_000;

struct Writer<'a> {
    plan: &'a CopyPlan<'a>,
    source: &'a dyn Source,
    dialect: Dialect,
    relationships: Vec<Relationship<'a>>,
}

/// The condition that a row's key is in the share, or that it is one of the others. `cells` are the texts of the key's columns.
pub fn share_condition(
    dialect: Dialect,
    cells: impl Iterator<Item = String>,
    (share, others): (f64, Option<&str>),
) -> String {
    let key = Vec::from_iter(cells.map(|it| format!("coalesce({it}, '')"))).join(" || ',' || ");
    let digest = match dialect {
        Dialect::Postgres => format!("encode(sha256(convert_to({key}, 'UTF8')), 'hex') collate \"C\""),
        Dialect::Snowflake => format!("sha2({key}, 256)"),
        _ => format!("lower(to_hex(sha256(to_utf8({key}))))"),
    };
    let others = others.map(|it| format!(" or coalesce(({it}\n), false)")).unwrap_or_default();
    format!("(substr({digest}, 1, 8) < '{}'{others})", share_bound(share))
}

/// For each of the catalog's tables that may lose rows.
pub(super) fn conditions(
    plan: &CopyPlan,
    source: &dyn Source,
    dialect: Dialect,
) -> Result<BTreeMap<usize, String>, Problem> {
    let (narrowed, relationships) = plan.narrowed(source);
    let writer = Writer { plan, source, dialect, relationships };
    let order = writer.parents_first(&narrowed)?;
    let mut tests = BTreeMap::from_iter(order.iter().map(|&table| (table, Vec::new())));
    for (filtered, text) in order.iter().flat_map(|&at| plan.relations[at].conditions.iter().map(move |it| (at, it.1)))
    {
        // For each table below it: that a row leads to a passing row, and that it leads to any.
        let own = writer.own(filtered, text);
        tests.entry(filtered).or_default().push(own.clone());
        let mut reached = BTreeMap::from([(filtered, [own, "true".into()])]);
        for &table in order.iter().filter(|&&table| table != filtered) {
            let upward = Vec::from_iter(
                writer.relationships.iter().filter(|it| it.child.0 == table && reached.contains_key(&it.parent.0)),
            );
            let any = |kind: usize| {
                Vec::from_iter(upward.iter().map(|it| writer.has_parent(it, &reached[&it.parent.0][kind]))).join(" or ")
            };
            if !upward.is_empty() {
                let [passes, leads] = [within_limit(any(0))?, within_limit(any(1))?];
                tests.entry(table).or_default().push(format!("({passes} or not ({leads}))"));
                reached.insert(table, [passes, leads]);
            }
        }
    }
    let mut kept = BTreeMap::<usize, String>::new();
    for &table in order.iter().rev() {
        let below = writer.relationships.iter().filter(|it| it.parent.0 == table);
        let needed = below.filter_map(|it| Some(format!(" or {}", writer.has_child(it, kept.get(&it.child.0)?))));
        // The rows below one table, by one way each, were kept for its sake alone.
        let is_tree = writer.relationships.len() < narrowed.len() && tests.values().all(|it| it.len() == 1);
        let needed = if is_tree { String::new() } else { needed.collect() };
        kept.insert(table, within_limit(format!("({}){needed}", tests[&table].join(" and ")))?);
    }
    Ok(kept)
}

fn within_limit(sql: String) -> Result<String, Problem> {
    let problem = Code::TooLarge.error("the subset has too many ways between its tables for one statement");
    if sql.len() <= LONGEST {
        Ok(sql)
    } else {
        Err(problem.help("leave some tables out with `--only` or `copy.empty`"))
    }
}

impl Writer<'_> {
    fn parents_first(&self, tables: &BTreeSet<usize>) -> Result<Vec<usize>, Problem> {
        let mut order = Vec::new();
        while let Some(&waiting) = tables.iter().find(|it| !order.contains(*it)) {
            let is_ready = |table: &&usize| {
                !order.contains(*table)
                    && self.relationships.iter().all(|it| it.child.0 != **table || order.contains(&it.parent.0))
            };
            let name = &self.plan.survey.catalog.tables[waiting].name;
            let problem = Code::Unsupported
                .error(format!("a subset in a warehouse cannot follow the circle of keys at `{name}`"));
            order.push(*tables.iter().find(is_ready).ok_or_else(|| problem.help("copy all of it, or leave it empty"))?);
        }
        Ok(order)
    }

    fn names(&self, (table, columns): &(usize, Vec<usize>)) -> impl Iterator<Item = String> {
        let all = &self.plan.survey.catalog.tables[*table].columns;
        columns.iter().map(|&at| self.dialect.identifier(&Ident::exact(all[at].as_str())).to_string())
    }

    fn own(&self, table: usize, text: &str) -> String {
        let Some(share) = share_of(text) else { return format!("coalesce(({text}\n), false)") };
        let key = (table, self.plan.identifying_columns(self.source, table));
        share_condition(self.dialect, self.names(&key).map(|name| format!("cast({name} as varchar)")), share)
    }

    /// The condition that the key at one end is among those of the `rows` at the other.
    fn is_among(&self, [own, other]: [&(usize, Vec<usize>); 2], rows: &str) -> String {
        let name = &self.plan.survey.catalog.tables[other.0].name;
        let path = Vec::from_iter(
            name.database.iter().chain(&name.schema).chain([&name.table]).map(|it| Ident::exact(it.as_str())),
        );
        let types = |(table, columns): &(usize, Vec<usize>)| {
            Vec::from_iter(columns.iter().map(|&at| self.source.schema(*table).columns[at].ty.clone()))
        };
        let key = |end| {
            joined(
                self.names(end)
                    .map(|it| if types(own) == types(other) { it } else { format!("cast({it} as varchar)") }),
            )
        };
        format!(
            "coalesce(({}) in (select {} from {} where {rows}), false)",
            key(own),
            key(other),
            self.dialect.path(&path)
        )
    }

    fn has_parent(&self, Relationship { child, parent, when, .. }: &Relationship, rows: &str) -> String {
        let when = when.map(|it| format!("coalesce(({it}\n), false) and ")).unwrap_or_default();
        format!("({when}{})", self.is_among([child, parent], rows))
    }

    fn has_child(&self, Relationship { child, parent, when, .. }: &Relationship, rows: &str) -> String {
        self.is_among(
            [parent, child],
            &format!("{}({rows})", when.map(|it| format!("({it}\n) and ")).unwrap_or_default()),
        )
    }
}
