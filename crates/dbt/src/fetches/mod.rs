//! What a model's Jinja reads from the database and writes into its SQL, where it looks like a constant.
//!
//! ```text
//! template --walk every branch, through macros--> its queries, and an outline that marks where their results land
//! ```

mod call;
mod expression;
mod query;
mod review;
mod value;
mod walk;

use std::collections::{BTreeSet, HashMap};

use bokashi_lineage::Variation;

use crate::node::Node;
use crate::project::{MacrosByName, Project};
pub(crate) use query::{Fetched, Named};
use walk::Walk;

/// dbt's own ways to run a query.
const FETCHERS: [&str; 4] = ["run_query", "load_result", "execute", "add_query"];

pub(crate) struct Fetches<'p> {
    project: &'p Project,
    macros: MacrosByName<'p>,
    /// The functions, macros and variables that may run a query.
    fetchers: BTreeSet<&'p str>,
}

/// Those in quotes too, since `dispatch` takes a macro's name so.
fn words(template: &str) -> impl Iterator<Item = &str> {
    // On its own, `execute` is a flag.
    let words = template.split(|c: char| !c.is_alphanumeric() && c != '_');
    let executes = template.contains(".execute") || template.contains("bokashi.rows");
    words.filter(|word| *word != "execute").chain(executes.then_some("execute"))
}

impl<'p> Fetches<'p> {
    pub fn of(project: &'p Project) -> Fetches<'p> {
        let macros = project.macros_by_name();
        let mut callers: HashMap<&str, Vec<&str>> = HashMap::new();
        let mut pending = Vec::from_iter(project.nodes.iter().filter(|it| !it.is("test")).map(|it| ("", &it.raw_code)));
        while let Some((caller, template)) = pending.pop() {
            let is_known = |word: &&str| {
                FETCHERS.contains(word) || macros.contains_key(word) || project.variables.contains_key(*word)
            };
            for word in words(template).filter(is_known) {
                let known = callers.entry(word).or_default();
                if known.is_empty() {
                    let bodies = macros.get(word).into_iter().flatten().map(|it| &it.macro_sql);
                    let texts = project.variables.get(word).into_iter().flatten();
                    pending.extend(bodies.chain(texts).map(|it| (word, it)));
                }
                known.push(caller);
            }
        }
        let (mut fetchers, mut pending) = (BTreeSet::new(), Vec::from(FETCHERS));
        while let Some(name) = pending.pop() {
            if !name.is_empty() && fetchers.insert(name) {
                pending.extend(callers.get(name).into_iter().flatten());
            }
        }
        Fetches { project, macros, fetchers }
    }

    fn may_fetch(&self, template: &str) -> bool {
        words(template).any(|word| self.fetchers.contains(word))
    }

    /// `None` if no query's result reaches its SQL.
    pub fn of_node(&self, node: &'p Node) -> Option<Fetched> {
        if !node.is_sql() || !self.may_fetch(&node.raw_code) {
            return None;
        }
        let mut walk = Walk::new(self);
        let sql = walk.template(&node.raw_code);
        if walk.is_exhausted() {
            return Some(Fetched::unknown());
        }
        let queries = Vec::from_iter(sql.queries.iter().map(|&query| walk.queries[query].clone()));
        (!queries.is_empty()).then(|| Fetched { queries, reach: Variation::of(&sql.text, self.project.dialect) })
    }
}
