//! Which columns go into the results of a template's queries.

use std::sync::LazyLock;

use bokashi_lineage::{ANY_NAME, Flow, Relation, Tables, Variation, mark, trace};
use bokashi_mask::Dialect;
use bokashi_policy::Derivation;
use regex::Regex;

/// Starts the schema of a table that `ref`, `source` or `this` names.
pub(super) const NAMED: &str = "bokashi_";
const MAX_VARIANTS: usize = 256;
const UNREAD: &str = "its Jinja writes values into its SQL from a query that cannot be followed";

pub(crate) struct Fetched {
    /// As outlines.
    pub(super) queries: Vec<String>,
    /// Where their results land.
    pub reach: Variation,
}

/// What a query calls a table of the project.
pub(crate) enum Named<'a> {
    This,
    Node(&'a str),
    /// As a variable may be.
    AnyParent,
}

impl Fetched {
    pub(super) fn unknown() -> Fetched {
        Fetched { queries: vec![mark::HOLE.into()], reach: Variation::Anything }
    }

    pub fn flow(&self, dialect: Dialect, tables: &dyn Tables, named: &dyn Fn(Named) -> Option<Relation>) -> Flow {
        let asked = Asked { tables, named };
        let traced = |sql: &String| match gives_no_cells(sql) {
            true => Flow::default(),
            false => trace(sql, dialect, &asked).row().then(&Derivation::Fetched),
        };
        let of_query = |outline: &String| match variants(outline) {
            Some(all) => all.iter().map(traced).collect(),
            None => Flow::unknown(UNREAD),
        };
        let flow: Flow = self.queries.iter().map(of_query).collect();
        Flow { unknown: flow.unknown.as_ref().map(|_| UNREAD.into()), ..flow }
    }
}

/// It asks for names alone, or stands in a branch that runs nothing.
fn gives_no_cells(sql: &str) -> bool {
    const PATTERN: &str =
        r"(?i)^\s*((show|desc|describe)\b|$)|\b(limit\s+0|where\s+(false|1\s*=\s*[02]|0\s*=\s*1))[\s;]*$";
    static NO_CELLS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    NO_CELLS.as_ref().is_some_and(|it| it.is_match(sql)) && !sql.to_lowercase().contains("union")
}

/// Each text that an outline stands for, unless they are too many.
fn variants(outline: &str) -> Option<Vec<String>> {
    // For each open choice: the texts before it, and those at the ends of its branches so far.
    let (mut texts, mut choices) = (vec![String::new()], Vec::<(Vec<String>, Vec<String>)>::new());
    for c in outline.chars() {
        match c {
            mark::CHOICE | mark::SWITCH => choices.push((texts.clone(), Vec::new())),
            mark::OR => {
                let (before, ended) = choices.last_mut()?;
                ended.extend(std::mem::replace(&mut texts, before.clone()));
                (ended.len() <= MAX_VARIANTS).then_some(())?;
            }
            mark::END => {
                texts.extend(choices.pop()?.1);
                texts.sort();
                texts.dedup();
                (texts.len() <= MAX_VARIANTS).then_some(())?;
            }
            mark::HOLE => texts.iter_mut().for_each(|text| text.push_str(ANY_NAME)),
            c => texts.iter_mut().for_each(|text| text.push(c)),
        }
    }
    Some(texts)
}

struct Asked<'a> {
    tables: &'a dyn Tables,
    named: &'a dyn Fn(Named) -> Option<Relation>,
}

impl Tables for Asked<'_> {
    fn find(&self, name: &[&str]) -> Option<Relation> {
        let (table, schema) = (*name.last()?, name.iter().rev().nth(1).map_or(String::new(), |it| it.to_lowercase()));
        let is_system = schema == "information_schema"
            || (matches!(&*schema, "" | "pg_catalog")
                && ["pg_attribute", "pg_class", "pg_namespace", "pg_tables", "pg_type", "pg_views"].contains(&table));
        match schema.strip_prefix(NAMED) {
            _ if is_system => Some(Relation::of_any(Flow::default())),
            Some("this") => (self.named)(Named::This),
            // It may be disabled, or its name pieced together otherwise than it seems.
            Some("node") if !table.contains(ANY_NAME) => {
                (self.named)(Named::Node(table.strip_prefix('_')?)).or_else(|| (self.named)(Named::AnyParent))
            }
            Some("node") => (self.named)(Named::AnyParent),
            _ if table == format!("{ANY_NAME}_var") => (self.named)(Named::AnyParent),
            _ if table.contains(ANY_NAME) => None,
            // A template often takes the database and the schema from the target.
            _ if name.iter().any(|part| part.contains(ANY_NAME)) => (self.named)(Named::Node(table)),
            _ => self.tables.find(name),
        }
    }

    fn trusts(&self, function: &str) -> bool {
        self.tables.trusts(function)
    }
}
