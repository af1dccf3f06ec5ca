//! The columns of a table or a query.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::Flow;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Relation {
    pub columns: Vec<Column>,
    /// Stands for further columns, whose names are not known.
    pub rest: Vec<Rest>,
    /// Whether the engine may have its columns in another order.
    pub(crate) is_shuffled: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: Rc<str>,
    pub(crate) key: Rc<str>,
    pub flow: Rc<Flow>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Rest {
    /// Each is that table's column of the same name.
    Table(usize),
    Each(Flow),
}

pub(crate) fn key(name: &str) -> String {
    name.to_lowercase()
}

impl Column {
    pub(crate) fn new(name: &str, flow: Flow) -> Column {
        Column { name: name.into(), key: key(name).into(), flow: flow.into() }
    }
}

impl Relation {
    /// The caller's table number `table`. It `is_partial` if it may have more columns than these.
    pub fn of_table<'a>(table: usize, columns: impl IntoIterator<Item = &'a str>, is_partial: bool) -> Relation {
        Relation {
            columns: columns.into_iter().map(|name| Column::new(name, Flow::of(table, name.into()))).collect(),
            rest: Vec::from_iter(is_partial.then_some(Rest::Table(table))),
            is_shuffled: is_partial,
        }
    }

    pub fn in_any_order(self) -> Relation {
        Relation { is_shuffled: true, ..self }
    }

    pub fn unknown(reason: impl Into<Rc<str>>) -> Relation {
        Relation::of_any(Flow::unknown(reason))
    }

    /// With the same columns, into each of which this may go too.
    pub fn with_in_each(mut self, flow: &Flow) -> Relation {
        if *flow == Flow::default() {
            return self;
        }
        self.columns.iter_mut().for_each(|column| Rc::make_mut(&mut column.flow).add(flow));
        if !self.rest.is_empty() {
            self.add_rest(&[Rest::Each(flow.clone())]);
        }
        self
    }

    pub fn of_any(flow: Flow) -> Relation {
        Relation { rest: vec![Rest::Each(flow)], ..Relation::default() }
    }

    pub(crate) fn of(columns: impl IntoIterator<Item = Column>) -> Relation {
        Relation { columns: columns.into_iter().collect(), ..Relation::default() }
    }

    /// What goes into the column, if there is or may be one of this name.
    pub fn flow(&self, name: &str) -> Option<Flow> {
        self.listed(name).or_else(|| self.unlisted(name))
    }

    pub(crate) fn listed(&self, name: &str) -> Option<Flow> {
        let key = key(name);
        let named = self.columns.iter().filter(|column| *column.key == key);
        named.map(|column| (*column.flow).clone()).reduce(|all, flow| all.with(&flow))
    }

    pub(crate) fn unlisted(&self, name: &str) -> Option<Flow> {
        let flows = self.rest.iter().map(|rest| match rest {
            Rest::Table(table) => Flow::of(*table, name.into()),
            Rest::Each(flow) => flow.clone(),
        });
        // The engine names a column that has no alias, after its function, say.
        let unnamed = self.columns.iter().filter(|column| column.name.is_empty()).map(|column| (*column.flow).clone());
        flows.chain(unnamed).reduce(|all, flow| all.with(&flow))
    }

    /// What goes into a whole row.
    pub fn row(&self) -> Flow {
        let rest = self.rest.iter().map(|rest| match rest {
            Rest::Table(_) => Flow::unknown("it reads all the columns of a table whose columns are not known"),
            Rest::Each(flow) => flow.clone(),
        });
        self.columns.iter().map(|column| (*column.flow).clone()).chain(rest).collect::<Flow>().computed()
    }

    /// Those of which it holds values.
    pub(crate) fn tables(&self) -> BTreeSet<usize> {
        let sources = self.columns.iter().flat_map(|column| &column.flow.sources);
        let whole = self.rest.iter().filter_map(|rest| if let Rest::Table(table) = rest { Some(*table) } else { None });
        sources.filter(|(_, way)| way.keeps_value()).map(|(source, _)| source.table).chain(whole).collect()
    }

    pub fn append(&mut self, other: &Relation) {
        self.columns.extend(other.columns.iter().cloned());
        self.add_rest(&other.rest);
        self.is_shuffled |= other.is_shuffled;
    }

    pub(crate) fn add_rest(&mut self, more: &[Rest]) {
        for rest in more {
            if !self.rest.contains(rest) {
                self.rest.push(rest.clone());
            }
        }
    }

    pub(crate) fn remove(&mut self, name: &str) {
        let key = key(name);
        self.columns.retain(|column| *column.key != key);
    }

    /// Sets the column of this name, or adds it.
    pub(crate) fn put(&mut self, name: &str, column: Column) {
        let key = key(name);
        match self.columns.iter().position(|it| *it.key == key) {
            Some(at) => self.columns[at] = column,
            None => self.columns.push(column),
        }
    }

    pub fn has_known_order(&self) -> bool {
        self.rest.is_empty() && !self.is_shuffled
    }

    /// With these names for its first columns.
    pub fn renamed(mut self, names: &[impl AsRef<str>]) -> Relation {
        if names.is_empty() {
            return self;
        }
        if !self.has_known_order() || names.len() > self.columns.len() {
            let any = self.row();
            let columns = names.iter().map(|name| Column::new(name.as_ref(), any.clone())).collect();
            return Relation { columns, ..Relation::of_any(any) };
        }
        for (column, name) in self.columns.iter_mut().zip(names) {
            *column = Column::new(name.as_ref(), (*column.flow).clone());
        }
        self
    }

    /// As a UNION does it.
    pub(crate) fn stacked_on(mut self, other: &Relation) -> Relation {
        if self.has_known_order() && other.has_known_order() && self.columns.len() == other.columns.len() {
            for (column, below) in self.columns.iter_mut().zip(&other.columns) {
                Rc::make_mut(&mut column.flow).add(&below.flow);
            }
            return self;
        }
        self.with_in_each(&other.row())
    }

    pub(crate) fn stacked_by_name_on(&self, other: &Relation) -> Relation {
        let added = other.columns.iter().filter(|column| self.listed(&column.name).is_none());
        let both = |Column { name, .. }: &Column| {
            Column::new(name, [self, other].into_iter().filter_map(|side| side.flow(name)).collect())
        };
        let mut stacked = Relation::of(self.columns.iter().chain(added).map(both));
        [self, other].iter().for_each(|side| stacked.add_rest(&side.rest));
        Relation { is_shuffled: self.is_shuffled || other.is_shuffled, ..stacked }
    }
}
