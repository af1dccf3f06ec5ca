//! Keeps the raw values of masked columns out of a copy's structure, on any engine.
//!
//! ```text
//! note each statement and comment --> search the masked columns for their texts --> rewrite each
//! ```
//!
//! A constant is a raw value by its place, as a masked column's default or as what such a column is tested against, or
//! because a masked column holds it.

mod context;
mod inserts;
mod rewrite;
mod schema;
mod tokens;
mod values;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use bokashi_mask::{Dialect, Type};
use bokashi_policy::{Code, Problem, listed};
use context::Reading;
pub use schema::{Column, Fate, Masking, Schema};
pub use tokens::{Kind, Token, edited, quoted, tokens};
pub use values::{Haystack, RawValue, is_commonplace};
use values::{Rarity, RawValues, lookalikes};

/// Stands for a raw value in a comment.
const BLANK: &str = "***";

/// A statement that creates something.
#[derive(Clone, Copy, Default)]
pub struct Definition<'a> {
    pub sql: &'a str,
    /// The tables whose columns it may name without naming them.
    pub owners: &'a [usize],
    /// For a domain, the columns of that type.
    pub users: &'a [usize],
    /// Whether it is an index or a policy, which must not come to cover more rows.
    pub is_filter: bool,
}

/// What a comment is on.
#[derive(Clone, Default)]
pub struct Subject {
    pub relations: Vec<usize>,
    pub columns: Vec<usize>,
}

/// An enum, with what stands in the copy for each of its labels.
pub struct Relabelled {
    pub schema: String,
    pub name: String,
    pub labels: HashMap<String, String>,
    /// The columns of that type.
    pub users: Vec<usize>,
}

pub struct Scrubber {
    pub schema: Schema,
    pub enums: Vec<Relabelled>,
    /// Where a raw value may stand, in ASCII lower case.
    texts: BTreeSet<String>,
    values: RawValues,
    vocabulary: HashSet<String>,
    /// The quoted names that queries give their results. A pivot's are values.
    aliases: HashSet<String>,
    placeholders: RefCell<HashMap<String, usize>>,
}

impl Scrubber {
    pub fn new(schema: Schema) -> Scrubber {
        let vocabulary = schema.vocabulary().map(String::from).collect();
        let (enums, texts, values, aliases, placeholders) = Default::default();
        Scrubber { schema, enums, texts, values, vocabulary, aliases, placeholders }
    }

    /// Takes a comment, or any other text that will be asked about.
    pub fn note_text(&mut self, text: &str) {
        if !is_commonplace(text) {
            // A regular expression has a backslash before each dot.
            self.texts.extend([text.to_ascii_lowercase(), text.to_ascii_lowercase().replace('\\', "")]);
        }
    }

    pub fn note(&mut self, definition: Definition) {
        let tokens = tokens(definition.sql);
        let reading = Reading::of(&tokens);
        let scope = self.schema.scope(&tokens, definition.owners, &reading);
        let (mut texts, mut bound) = (Vec::new(), Vec::new());
        for constant in reading.constants.iter().filter(|it| !it.is_syntax) {
            let place = self.place_of(constant, &scope, definition);
            let may_be_rare =
                constant.value.contains(|c: char| c.is_uppercase() || c.is_numeric() || c == '@' || !c.is_ascii());
            match place.bond {
                Some((column, _)) => bound.push((column, constant.value.clone())),
                None if constant.is_number && Rarity::of(&constant.value, true) < Rarity::Unique => {}
                None if may_be_rare || !place.near.is_empty() => texts.push(constant.value.clone()),
                None => {}
            }
        }
        let is_query = tokens.iter().any(|it| it.is("select"));
        for pair in tokens.windows(2).filter(|it| is_query && it[0].is("as") && it[1].kind == Kind::Name) {
            let alias = pair[1].value();
            if alias.contains(|c: char| !c.is_ascii_lowercase() && c != '_') && !self.schema.has_name(&alias) {
                texts.push(alias.clone());
                self.aliases.insert(alias);
            }
        }
        texts.extend(tokens.iter().filter(|it| it.kind == Kind::Comment).map(Token::value));
        texts.extend(
            rewrite::foreign_addresses(definition.sql, &tokens).into_iter().map(|it| definition.sql[it].into()),
        );
        texts.iter().for_each(|text| self.note_text(text));
        bound.iter().for_each(|(column, value)| self.add_value(*column, value));
    }

    /// Takes what is known to be a value of the column without a search.
    pub fn add_value(&mut self, column: usize, value: &str) {
        let rarity = Rarity::of(value, self.schema.columns[column].holds_figures());
        self.values.add(RawValue { text: value.into(), column, rarity });
    }

    /// Has `read` look through the masked columns' rows, unless no text could hold a value.
    pub fn search<E>(&mut self, read: impl FnOnce(&Search) -> Result<BTreeSet<RawValue>, E>) -> Result<(), E> {
        let search = Search { schema: &self.schema, haystack: Haystack::of(&self.texts) };
        let found = if search.haystack.is_empty() { BTreeSet::new() } else { read(&search)? };
        found.into_iter().for_each(|value| self.values.add(value));
        Ok(())
    }

    /// Whether a text that was noted is an address, or holds a rare value, or is a value of these columns. With none
    /// given, any column counts.
    pub fn reveals(&self, text: &str, columns: &[usize]) -> bool {
        let counts = |(span, value): (Range<usize>, &RawValue)| {
            value.rarity >= Rarity::Name
                || (span.len() == text.len() && (columns.is_empty() || self.schema.is_among(value.column, columns)))
        };
        !lookalikes(text, false).is_empty() || self.values.within(text).into_iter().any(counts)
    }

    /// The comment without raw values. A word or a figure may be one by chance, so it needs more than to be found.
    pub fn comment(&self, text: &str, subject: &Subject) -> String {
        let is_near = |column: usize| subject.relations.iter().any(|&relation| self.schema.has(relation, column));
        // Among capitals alone, no word looks more like a name than another.
        let is_shouted = !text.contains(char::is_lowercase) && text.split_whitespace().count() > 2;
        let counts = |(span, value): &(Range<usize>, &RawValue)| match value.rarity {
            Rarity::Figure => is_near(value.column) && value.text.bytes().filter(u8::is_ascii_digit).count() > 4,
            Rarity::Word => {
                let is_inside_sentence = text[..span.start].trim_end().ends_with(|c| !".!?-*#".contains(c));
                let has_capital =
                    value.text.contains(char::is_uppercase) && (is_inside_sentence || is_near(value.column));
                let stands_out = (span.len() > 5 || has_capital) && (!is_shouted || is_near(value.column));
                text[span.clone()] == value.text
                    && (stands_out || self.schema.is_among(value.column, &subject.columns))
                    && !self.vocabulary.contains(&value.text.to_lowercase())
            }
            _ => true,
        };
        let found = self.values.within(text).into_iter().filter(counts);
        let is_on_masked = subject.columns.iter().any(|&it| self.schema.columns[it].masking().is_some());
        let examples = if is_on_masked { lookalikes(text, true) } else { Vec::new() };
        edited(text, found.map(|(span, _)| span).chain(examples).map(|span| (span, BLANK.into())).collect())
    }

    /// What a statement that starts with COMMENT ON is about.
    pub fn subject_of(&self, tokens: &[Token]) -> Subject {
        let reading = Reading::default();
        let scope = self.schema.scope(tokens, &[], &reading);
        let last = tokens
            .iter()
            .rev()
            .skip_while(|it| !it.is("is"))
            .nth(1)
            .filter(|_| tokens.iter().any(|it| it.is("column")));
        let column = last.map(|it| context::Reference { qualifier: None, name: it.value().to_lowercase() });
        Subject {
            relations: scope.relations().collect(),
            columns: column.map(|it| scope.resolve(&it)).unwrap_or_default(),
        }
    }
}

/// Looks for cells in the structure's texts. Workers may share it.
pub struct Search<'a> {
    schema: &'a Schema,
    haystack: Haystack<'a>,
}

impl Search<'_> {
    pub fn needs(&self, column: usize) -> bool {
        let column = &self.schema.columns[column];
        let is_readable = !matches!(column.ty.element(), Type::Binary | Type::Boolean);
        column.masking().is_some_and(|it| !it.is_applied)
            && is_readable
            && (self.haystack.has_digits || !column.holds_figures())
    }

    /// In bytes. A longer cell matters only if it has leaves.
    pub fn longest(&self) -> usize {
        self.haystack.longest
    }

    /// Takes a cell as text. A document, a list or a record is looked for by its leaves too.
    pub fn look_for(&self, column: usize, cell: &str, found: &mut BTreeSet<RawValue>) {
        let described = &self.schema.columns[column];
        let mut look = |text: &str, least: Rarity| {
            if !self.haystack.holds(text) {
                return;
            }
            let value = RawValue { text: text.into(), column, rarity: Rarity::of(text, described.holds_figures()) };
            let is_shown = || described.masking().and_then(|it| it.image(cell)?).is_some_and(|it| it.contains(text));
            if value.rarity >= least && !found.contains(&value) && !is_shown() {
                found.insert(value);
            }
        };
        look(cell.trim(), Rarity::Figure);
        if cell.starts_with(['{', '[', '(', '"']) {
            let least = if matches!(described.ty, Type::Array(_)) { Rarity::Figure } else { Rarity::Name };
            let mut pieces = cell.split('"').enumerate().peekable();
            while let Some((at, piece)) = pieces.next() {
                // Other documents have the same keys.
                let is_key = pieces.peek().is_some_and(|(_, next)| next.starts_with(':'));
                for leaf in piece.split(|c| at % 2 == 0 && "{}[](),:".contains(c)) {
                    look(leaf.trim(), if is_key { Rarity::Unique } else { least });
                }
            }
        }
    }
}

/// What a copy changed in its structure, by the objects' names.
#[derive(Default)]
pub struct Changes {
    pub rewritten: BTreeSet<String>,
    pub lifted_checks: BTreeSet<String>,
}

impl Changes {
    pub fn warnings(&self) -> Vec<Problem> {
        let all = [
            ("copied without the raw values that they spell out", &self.rewritten),
            ("copied without the CHECKs that only raw values can meet, or that spell some out", &self.lifted_checks),
        ];
        let found = all.into_iter().filter(|(_, names)| !names.is_empty());
        found.map(|(what, names)| Code::NotCopied.warning(format!("{what}: {}", listed(names)))).collect()
    }
}

/// The query for the `cells` of a table, which are expressions of text, that stand in any of its comments.
pub fn cells_in_comments<'c>(
    dialect: Dialect,
    table: &str,
    cells: impl Iterator<Item = String>,
    comments: impl Iterator<Item = &'c str>,
) -> Option<String> {
    let text = Vec::from_iter(comments).join("\n").to_lowercase();
    let select = |cell| {
        let is_there = match (dialect, dialect.text(&text)) {
            (Dialect::Snowflake, text) => format!("contains({text}, lower(trim(cell)))"),
            (_, text) => format!("position(lower(trim(cell)) in {text}) > 0"),
        };
        format!("select distinct cell from (select {cell} as cell from {table}) as cells where {is_there}")
    };
    Some(Vec::from_iter(cells.map(select)).join(" union ")).filter(|query| !query.is_empty() && !text.trim().is_empty())
}

/// A table's comment without raw values, for an engine whose copies carry no other structure.
///
/// `values` are cells of the table's masked columns, as text. Those that stand in the comment, in any letter case, are
/// enough. `is_on_masked_column` also blanks what merely looks like an address or a phone number.
pub fn comment_without<'v>(
    comment: &str,
    values: impl IntoIterator<Item = &'v str>,
    is_on_masked_column: bool,
) -> String {
    let (mut schema, masking) = (Schema::default(), Masking::new(&bokashi_mask::Mask::Nullify, None, false));
    let column =
        schema.add("", "", [Column { name: String::new(), ty: Type::TEXT, fate: Fate::Masked(masking.into()) }]);
    let mut scrubber = Scrubber::new(schema);
    values.into_iter().for_each(|value| scrubber.add_value(column, value.trim()));
    scrubber.comment(
        comment,
        &Subject { relations: vec![0], columns: Vec::from_iter(is_on_masked_column.then_some(column)) },
    )
}

#[cfg(test)]
mod tests;
