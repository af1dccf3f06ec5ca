//! What is known of a Jinja value without running anything.

use std::collections::BTreeSet;

use bokashi_lineage::mark;

/// A longer text is taken to be any text.
const MAX_BYTES: usize = 1 << 20;

/// Positions among a walk's queries.
pub(super) type Queries = BTreeSet<usize>;

/// A list or a mapping is taken to be any one of its items.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Value {
    /// As an outline, in which whatever depends on a query stands in a switch.
    pub text: String,
    /// Those whose results went into it.
    pub queries: Queries,
    /// The walk's containers that it may be, which other code can add to.
    pub containers: BTreeSet<usize>,
    /// The macros or functions that it may be, each with the name before its dot.
    pub callees: BTreeSet<(String, String)>,
    /// Whether it is a result's columns, or one of them, so that its `name` is no cell.
    pub is_column: bool,
}

impl Value {
    pub fn of(text: &str) -> Value {
        Value { text: text.replace(mark::ALL, " "), ..Value::default() }
    }

    pub fn hole() -> Value {
        Value::made_of(Queries::new())
    }

    pub fn made_of(queries: Queries) -> Value {
        let text = if queries.is_empty() { &[mark::HOLE][..] } else { &[mark::SWITCH, mark::HOLE, mark::END] };
        Value { text: text.iter().collect(), queries, ..Value::default() }
    }

    pub fn computed_from<'a>(values: impl IntoIterator<Item = &'a Value>) -> Value {
        Value::made_of(values.into_iter().flat_map(|it| it.queries.iter().copied()).collect())
    }

    pub fn is_blank(&self) -> bool {
        self.text.chars().all(|c| c.is_whitespace() || (c != mark::HOLE && mark::ALL.contains(&c)))
    }

    /// One of these, as the results of `deciding` and anything else may choose.
    pub fn one_of(values: impl IntoIterator<Item = Value>, deciding: &Queries) -> Value {
        let (mut all, mut texts) = (Value { is_column: true, ..Value::default() }, Vec::new());
        for value in values {
            all.queries.extend(value.queries);
            all.containers.extend(value.containers);
            all.callees.extend(value.callees);
            all.is_column &= value.is_column;
            if texts.last() != Some(&value.text) {
                texts.push(value.text);
            }
        }
        all.queries.extend(deciding);
        let opening = if deciding.is_empty() { mark::CHOICE } else { mark::SWITCH };
        all.text = match texts.len() {
            0 | 1 if deciding.is_empty() => texts.concat(),
            _ => format!("{opening}{}{}", texts.join(&mark::OR.to_string()), mark::END),
        };
        all.bounded()
    }

    pub fn or(self, other: Value) -> Value {
        Value::one_of([self, other], &Queries::new())
    }

    pub fn concat(values: impl IntoIterator<Item = Value>) -> Value {
        values.into_iter().fold(Value::default(), |mut all, value| {
            all.text.push_str(&value.text);
            all.queries.extend(value.queries);
            all.bounded()
        })
    }

    pub fn between(self, before: &str, after: &str) -> Value {
        Value::concat([Value::of(before), self, Value::of(after)])
    }

    fn bounded(self) -> Value {
        if self.text.len() > MAX_BYTES { Value { text: Value::computed_from([&self]).text, ..self } } else { self }
    }
}
