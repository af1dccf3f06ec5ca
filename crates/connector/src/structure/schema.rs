//! The columns that a statement can name, and what a copy does to each.

use std::collections::HashMap;

use bokashi_mask::{CellMasker, Mask, Type};

use super::context::{Reading, Reference};
use super::tokens::Token;
use crate::sample::SampledColumn;

/// Starts what stands for a raw value that has no image.
pub(super) const PLACEHOLDER: &str = "masked";

/// The name by which an INSERT that lists no columns means one.
pub(super) fn positional(position: usize) -> String {
    format!("#{position}")
}

pub struct Column {
    pub name: String,
    pub ty: Type,
    pub fate: Fate,
}

pub enum Fate {
    Clear,
    /// No rule covers it, since its table gives no rows; or it is computed.
    Unknown,
    Masked(Box<Masking>),
}

pub struct Masking {
    pub mask: Mask,
    /// For one element. `None` if the mask does not run here.
    pub masker: Option<CellMasker>,
    /// Whether values are put in lower case first.
    pub is_folded: bool,
    /// Whether the source's rows are masked already, so that only what people have typed since can be raw.
    pub is_applied: bool,
}

impl Masking {
    /// `ignores_case` is said of the column.
    pub fn new(mask: &Mask, masker: Option<CellMasker>, ignores_case: bool) -> Masking {
        Masking { mask: mask.clone(), masker, is_folded: ignores_case && mask.is_digest(), is_applied: false }
    }

    fn looks_masked(&self, value: &str) -> bool {
        let is_placeholder = value.strip_prefix(PLACEHOLDER).is_some_and(|number| number.parse::<u32>().is_ok());
        is_placeholder
            || SampledColumn { values: vec![value.into()], ..SampledColumn::new("", Type::TEXT) }
                .could_come_from(&self.mask)
    }

    /// What the rows that had this value have in the copy, if the value alone decides that. The inner `None` is NULL.
    pub fn image(&self, value: &str) -> Option<Option<String>> {
        if self.is_applied && self.looks_masked(value) {
            return Some(Some(value.into()));
        }
        if self.mask == Mask::Nullify {
            return Some(None);
        }
        let value = if self.is_folded { value.to_lowercase() } else { value.into() };
        let masked = self.masker.as_ref().filter(|_| self.mask.by().is_none())?.mask(&[Some(&value)], &[]).ok()?;
        Some(masked.get(0).map(String::from))
    }

    /// Whether different values stay different, so that a test for one can test for its image.
    pub fn is_one_to_one(&self) -> bool {
        let has_token = self.mask.token_digits().is_some() && self.mask.by().is_none();
        self.mask.is_digest() || matches!(self.mask, Mask::Permute | Mask::Scramble { .. }) || has_token
    }
}

impl Column {
    pub fn masking(&self) -> Option<&Masking> {
        if let Fate::Masked(masking) = &self.fate { Some(masking) } else { None }
    }

    pub fn holds_figures(&self) -> bool {
        !matches!(self.ty.element(), Type::Text { .. } | Type::Json | Type::Uuid | Type::Other(_))
    }
}

/// A table or a view.
struct Relation {
    schema: String,
    /// By their names in lower case. A view's are those of the tables below it.
    columns: HashMap<String, Vec<usize>>,
}

/// Relations and columns go by the order in which they were added.
#[derive(Default)]
pub struct Schema {
    pub columns: Vec<Column>,
    relations: Vec<Relation>,
    by_name: HashMap<String, Vec<usize>>,
}

/// The relations that one statement is about.
pub(super) struct Scope<'a> {
    schema: &'a Schema,
    /// Each with the names that it goes by there.
    relations: Vec<(usize, [String; 2])>,
    outputs: &'a [(String, Reference)],
}

impl Schema {
    /// Returns the number of its first column.
    pub fn add(&mut self, schema: &str, name: &str, columns: impl IntoIterator<Item = Column>) -> usize {
        let (first, mut by_name) = (self.columns.len(), HashMap::<_, Vec<_>>::new());
        for (position, column) in columns.into_iter().enumerate() {
            by_name.entry(positional(position)).or_default().push(self.columns.len());
            by_name.entry(column.name.to_lowercase()).or_default().push(self.columns.len());
            self.columns.push(column);
        }
        self.by_name.entry(name.to_lowercase()).or_default().push(self.relations.len());
        self.relations.push(Relation { schema: schema.to_lowercase(), columns: by_name });
        first
    }

    /// For a relation that the statements now call by another name.
    pub fn add_name(&mut self, relation: usize, name: &str) {
        self.by_name.entry(name.to_lowercase()).or_default().push(relation);
    }

    /// Takes each one's schema, name and statement, in any order.
    pub fn add_views<'v>(&mut self, views: impl Iterator<Item = (&'v str, &'v str, &'v str)>) {
        let views = Vec::from_iter(views.zip(self.relations.len()..));
        for ((schema, name, _), _) in &views {
            self.add(schema, name, []);
        }
        // Each round reaches one level more.
        for _ in &views {
            if views.iter().filter(|((.., sql), at)| self.trace(*at, sql)).count() == 0 {
                break;
            }
        }
    }

    /// Gives a view the columns that it selects unchanged. Returns whether that told anything new.
    pub fn trace(&mut self, view: usize, sql: &str) -> bool {
        let tokens = super::tokens(sql);
        let reading = Reading::of(&tokens);
        let mut scope = self.scope(&tokens, &[], &reading);
        scope.relations.retain(|(relation, _)| *relation != view);
        let mut columns = HashMap::<String, Vec<usize>>::new();
        for (name, column) in &reading.outputs {
            let all = scope.relations.iter().filter(|_| name == "*").flat_map(|(it, _)| &self.relations[*it].columns);
            for (name, found) in all.chain([(name, &scope.resolve(column))]) {
                let known = columns.entry(name.clone()).or_default();
                known.extend(found);
                known.sort_unstable();
                known.dedup();
            }
        }
        std::mem::replace(&mut self.relations[view].columns, columns.clone()) != columns
    }

    /// Every word in the name of a relation or a column.
    pub(super) fn vocabulary(&self) -> impl Iterator<Item = &str> {
        let names = self.by_name.keys().chain(self.relations.iter().flat_map(|it| it.columns.keys()));
        names.flat_map(|name| name.split(|c: char| !c.is_alphanumeric()))
    }

    /// Whether a schema, a table, a view or a table's column is called so.
    pub(super) fn has_name(&self, name: &str) -> bool {
        let lower = name.to_lowercase();
        self.by_name.contains_key(&lower)
            || self.relations.iter().any(|it| it.schema == lower)
            || self.columns.iter().any(|it| it.name.eq_ignore_ascii_case(name))
    }

    /// Columns of one name count as one, since a table's values lie in its partitions and children.
    pub(super) fn is_among(&self, column: usize, columns: &[usize]) -> bool {
        columns.iter().any(|&it| self.columns[it].name == self.columns[column].name)
    }

    /// In the same way.
    pub(super) fn has(&self, relation: usize, column: usize) -> bool {
        self.relations[relation].columns.contains_key(&self.columns[column].name.to_lowercase())
    }

    /// Those that the tokens name, and the `owners`.
    pub(super) fn scope<'a>(&'a self, tokens: &[Token], owners: &[usize], reading: &'a Reading) -> Scope<'a> {
        let mut relations = Vec::from_iter(owners.iter().map(|&owner| (owner, ["new", "old"].map(String::from))));
        let name_at = |at: usize| tokens.get(at).filter(|it| it.is_name()).map(|it| it.value().to_lowercase());
        for at in 0..tokens.len() {
            let Some((name, found)) = name_at(at).and_then(|name| self.by_name.get_key_value(&name)) else { continue };
            let is_qualified = at >= 2 && tokens[at - 1].is(".");
            let is_introduced =
                at > 0 && ["from", "join", "update", "into", "on", "table", ","].iter().any(|it| tokens[at - 1].is(it));
            if !is_qualified && (!is_introduced || tokens.get(at + 1).is_some_and(|it| it.is("."))) {
                continue;
            }
            let schema = is_qualified.then(|| name_at(at - 2)).flatten();
            let alias = name_at(at + 1).filter(|it| it != "as").or_else(|| name_at(at + 2)).unwrap_or_default();
            let found =
                found.iter().filter(|&&it| schema.as_ref().is_none_or(|schema| *schema == self.relations[it].schema));
            relations.extend(found.map(|&it| (it, [name.clone(), alias.clone()])));
        }
        Scope { schema: self, relations, outputs: &reading.outputs }
    }
}

impl Scope<'_> {
    pub fn relations(&self) -> impl Iterator<Item = usize> {
        self.relations.iter().map(|(relation, _)| *relation)
    }

    /// The columns that it may be.
    pub fn resolve(&self, reference: &Reference) -> Vec<usize> {
        let mut found = self.direct(reference);
        if found.is_empty() {
            let renamed = self.outputs.iter().filter(|(name, _)| *name == reference.name);
            found.extend(renamed.flat_map(|(_, column)| self.direct(column)));
        }
        found
    }

    fn direct(&self, Reference { qualifier, name }: &Reference) -> Vec<usize> {
        let is_named = |names: &[String; 2]| qualifier.as_ref().is_some_and(|it| names.contains(it));
        let is_known = self.relations.iter().any(|(_, names)| is_named(names));
        let meant = self.relations.iter().filter(|(_, names)| !is_known || is_named(names));
        meant.filter_map(|(it, _)| self.schema.relations[*it].columns.get(name)).flatten().copied().collect()
    }
}
