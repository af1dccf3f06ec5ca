//! What goes into one value.

use std::collections::BTreeSet;
use std::rc::Rc;

use bokashi_policy::{Change, ColumnId, Derivation, Origin};

/// A column of one of the caller's tables.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub table: usize,
    pub column: Rc<str>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Flow {
    pub sources: BTreeSet<(Source, Derivation)>,
    /// Why there may be other sources.
    pub unknown: Option<Rc<str>>,
    /// As in `Origin`.
    pub mixes_rows: bool,
}

fn followed_by(first: &Derivation, next: &Derivation) -> Derivation {
    match (first, next) {
        (_, Derivation::Copied) => first.clone(),
        (Derivation::Changed(before), Derivation::Changed(after)) => Derivation::Changed(before | after),
        (Derivation::Changed(before), Derivation::Masked { tag, tier, changes }) => {
            Derivation::Masked { tag: tag.clone(), tier: tier.clone(), changes: before | changes }
        }
        (Derivation::Copied | Derivation::Changed(_), _)
        | (_, Derivation::Counted)
        | (Derivation::Computed, Derivation::Fetched) => next.clone(),
        // A mask on a part of a value could show another part, and what is made of a masked one shows no more.
        _ => first.clone(),
    }
}

impl Flow {
    pub(crate) fn of(table: usize, column: Rc<str>) -> Flow {
        Flow { sources: [(Source { table, column }, Derivation::Copied)].into(), ..Flow::default() }
    }

    pub fn unknown(reason: impl Into<Rc<str>>) -> Flow {
        Flow { unknown: Some(reason.into()), ..Flow::default() }
    }

    pub(crate) fn add(&mut self, other: &Flow) {
        self.sources.extend(other.sources.iter().cloned());
        self.unknown = self.unknown.take().or_else(|| other.unknown.clone());
        self.mixes_rows |= other.mixes_rows;
    }

    pub fn with(mut self, other: &Flow) -> Flow {
        self.add(other);
        self
    }

    pub fn then(self, next: &Derivation) -> Flow {
        let sources = self.sources.into_iter().map(|(source, way)| (source, followed_by(&way, next))).collect();
        Flow { sources, unknown: self.unknown.filter(|_| *next != Derivation::Counted), ..self }
    }

    pub(crate) fn computed(self) -> Flow {
        self.then(&Derivation::Computed)
    }

    pub(crate) fn tested(self) -> Flow {
        self.then(&Derivation::Tested)
    }

    pub(crate) fn changed(self, change: Change) -> Flow {
        self.then(&Derivation::Changed([change].into()))
    }

    /// `find` gives the columns of a catalog that a source may be.
    pub fn origin(&self, find: impl Fn(&Source) -> Vec<ColumnId>) -> Origin {
        let unknown = self.unknown.as_deref().map(String::from);
        let mut origin = Origin { unknown, mixes_rows: self.mixes_rows, ..Origin::default() };
        for (source, way) in &self.sources {
            let found = find(source);
            if found.is_empty() && *way != Derivation::Counted {
                origin.unknown = missing(&source.column).unknown.as_deref().map(String::from);
            }
            origin.sources.extend(found.into_iter().map(|id| (id, way.clone())));
        }
        origin
    }
}

impl FromIterator<Flow> for Flow {
    fn from_iter<I: IntoIterator<Item = Flow>>(flows: I) -> Flow {
        flows.into_iter().reduce(|all, flow| all.with(&flow)).unwrap_or_default()
    }
}

pub(crate) fn missing(name: &str) -> Flow {
    Flow::unknown(format!("`{name}` is not a known column of what it reads"))
}
