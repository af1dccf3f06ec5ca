//! Where the columns of a query come from. Internal to bokashi: not a stable interface.
//!
//! ```text
//! SQL --parse--> tree --query, from, expression--> for each column, the table columns that go into it, and how
//! ```
//!
//! Whatever is not understood is unknown, and never left out. Names ignore letter case, and one that could mean
//! several columns means them all. Conditions that only choose rows are not followed.
#![doc(hidden)]

mod everyday;
mod expression;
mod flow;
mod from;
mod functions;
mod parse;
mod query;
mod relation;
mod respell;
mod scope;
mod variation;

use std::cell::Cell;

use bokashi_mask::Dialect;
pub use flow::{Flow, Source};
pub use relation::{Column, Relation, Rest};
pub use variation::{Variation, mark};

/// Stands for what a template leaves open. A name that holds it may be any column of what the query reads.
pub const ANY_NAME: &str = "bokashi_any";

/// A long chain of operators is as deep as it is long, and the parser's tree is dropped by recursion.
fn stack_bytes(sql: &str) -> usize {
    (32 << 20) + sql.len().min(1 << 20) * 256
}

/// What a query can read.
pub trait Tables {
    fn find(&self, name: &[&str]) -> Option<Relation>;

    /// The table that a common table expression of this name stands for.
    fn inlined(&self, _name: &str) -> Option<Relation> {
        None
    }

    /// Whether a function that is not built in reads nothing but its arguments.
    fn trusts(&self, _function: &str) -> bool {
        false
    }

    /// What a select item with this alias may hold beyond what its SQL says.
    fn unseen(&self, _alias: &str) -> Flow {
        Flow::default()
    }
}

struct Tracer<'a> {
    dialect: Dialect,
    tables: &'a dyn Tables,
    /// Whether some part of the query reads a table twice.
    reads_twice: Cell<bool>,
}

/// Takes a query, or the statement that creates a view.
pub fn trace(sql: &str, dialect: Dialect, tables: &dyn Tables) -> Relation {
    stacker::grow(stack_bytes(sql), || match parse::query(sql, dialect) {
        Ok((query, names)) => {
            let tracer = Tracer { dialect, tables, reads_twice: false.into() };
            let relation = tracer.query(&query, &scope::Scope::default()).renamed(&names);
            relation.with_in_each(&Flow { mixes_rows: tracer.reads_twice.get(), ..Flow::default() })
        }
        Err(reason) => Relation::unknown(reason),
    })
}
