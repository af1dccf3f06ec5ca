//! Patterns for names: `*` is the only wildcard, and case counts only inside backticks.

use std::collections::BTreeSet;
use std::fmt;

use crate::catalog::{fold, unspaced};
use crate::{Code, Name, Problem, TableName, did_you_mean};

/// A pattern for one name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    written: String,
    form: Form,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Form {
    Verbatim(String),
    /// The folded text between the wildcards.
    Pieces(Vec<String>),
}

/// What every name that a pattern matches has.
pub(crate) enum Anchor<'p> {
    /// Unspaced.
    Name(String),
    Start(&'p str),
    End(&'p str),
}

/// Greater is more specific: an exact name first, then more literal characters.
pub(crate) type Specificity = (bool, usize);

impl Pattern {
    pub fn parse(written: &str) -> Result<Pattern, Problem> {
        let written = written.trim();
        let form = match written.strip_prefix('`').map(|rest| rest.strip_suffix('`')) {
            _ if written.is_empty() => {
                return Err(Code::InvalidPolicy.error("a name is empty").help("write a name, or `*` for any"));
            }
            Some(Some(exact)) => Form::Verbatim(exact.replace("``", "`")),
            Some(None) => {
                return Err(Code::InvalidPolicy
                    .error(format!("{written} lacks its closing backtick"))
                    .help("put the whole name in backticks"));
            }
            None => Form::Pieces(written.split('*').map(fold).collect()),
        };
        Ok(Pattern { written: written.into(), form })
    }

    pub fn matches(&self, name: &Name) -> bool {
        match &self.form {
            Form::Verbatim(exact) => exact == name.as_str(),
            Form::Pieces(pieces) => fits(pieces, name.folded()).is_some(),
        }
    }

    /// Whether it is that name but for spaces, `_` and `-`. One in backticks never is.
    pub fn matches_unspaced(&self, name: &Name) -> bool {
        matches!(&self.form, Form::Pieces(pieces) if pieces.len() == 1 && unspaced(&pieces[0]) == name.unspaced())
    }

    pub(crate) fn anchor(&self) -> Anchor<'_> {
        match &self.form {
            Form::Pieces(pieces) if let [start, .., end] = &pieces[..] => {
                if start.len() >= end.len() {
                    Anchor::Start(start)
                } else {
                    Anchor::End(end)
                }
            }
            _ => Anchor::Name(unspaced(&self.literal())),
        }
    }

    /// Folded, and without its wildcards.
    pub(crate) fn literal(&self) -> String {
        match &self.form {
            Form::Verbatim(exact) => fold(exact),
            Form::Pieces(pieces) => pieces.concat(),
        }
    }

    /// Whether it would match the name but for a misspelling.
    fn is_near(&self, name: &Name) -> bool {
        let is_near = |written: &str, real: &str| did_you_mean(written, [real]).is_some();
        let letters = Vec::from_iter(name.folded().chars());
        let length = |piece: &str| piece.chars().count().min(letters.len());
        match self.anchor() {
            _ if self.matches(name) => true,
            Anchor::Name(_) => is_near(&self.literal(), name.folded()),
            Anchor::Start("") => false,
            Anchor::Start(start) => is_near(start, &String::from_iter(&letters[..length(start)])),
            Anchor::End(end) => is_near(end, &String::from_iter(&letters[letters.len() - length(end)..])),
        }
    }

    pub fn is_exact(&self) -> bool {
        !matches!(&self.form, Form::Pieces(pieces) if pieces.len() > 1)
    }

    pub fn is_catch_all(&self) -> bool {
        self.specificity() == (false, 0)
    }

    pub(crate) fn specificity(&self) -> Specificity {
        let literal = match &self.form {
            Form::Verbatim(exact) => fold(exact).chars().count(),
            Form::Pieces(pieces) => pieces.iter().map(|piece| piece.chars().count()).sum(),
        };
        (self.is_exact(), literal)
    }

    /// The pattern's own text as a name, to stand for whatever it would match.
    pub fn as_name(&self) -> Name {
        Name::new(if let Form::Verbatim(exact) = &self.form { exact } else { &self.written })
    }

    /// The name of something new: as it is if it stands in backticks.
    pub(crate) fn spelt(&self, spell: fn(&str) -> String) -> String {
        if let Form::Verbatim(exact) = &self.form { exact.clone() } else { spell(&self.written) }
    }

    /// As a regular expression for Python, which must match a whole name.
    pub fn regex(&self) -> String {
        match &self.form {
            Form::Verbatim(exact) => regex::escape(exact),
            Form::Pieces(pieces) => {
                format!("(?is){}", Vec::from_iter(pieces.iter().map(|it| regex::escape(it))).join(".*"))
            }
        }
    }

    /// False only if no name matches both.
    fn may_overlap(&self, other: &Pattern) -> bool {
        match (&self.form, &other.form) {
            (Form::Pieces(one), Form::Pieces(other)) if let ([a, .., b], [c, .., d]) = (&one[..], &other[..]) => {
                (a.starts_with(c) || c.starts_with(a)) && (b.ends_with(d) || d.ends_with(b))
            }
            _ => self.matches(&other.as_name()) || other.matches(&self.as_name()),
        }
    }

    /// The one name in `names` that this pattern means.
    pub fn find(&self, names: &[Name]) -> Option<usize> {
        let mut matching = (0..names.len()).filter(|&index| self.matches(&names[index]));
        matching.next().filter(|_| matching.next().is_none())
    }
}

fn fits(pieces: &[String], name: &str) -> Option<()> {
    let (first, rest) = pieces.split_first()?;
    let mut remaining = name.strip_prefix(first.as_str())?;
    let Some((last, middle)) = rest.split_last() else { return remaining.is_empty().then_some(()) };
    for piece in middle {
        remaining = remaining.split_once(piece.as_str())?.1;
    }
    remaining.ends_with(last.as_str()).then_some(())
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// `table`, `schema.table` or `database.schema.table`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TablePattern {
    written: String,
    database: Option<Pattern>,
    schema: Option<Pattern>,
    table: Pattern,
    /// What the `!` patterns of its list take from it.
    except: Vec<TablePattern>,
}

/// Splits at the dots outside backticks.
pub(crate) fn split_parts(written: &str) -> Vec<&str> {
    let mut quoted = false;
    written
        .split(|c| {
            quoted ^= c == '`';
            c == '.' && !quoted
        })
        .collect()
}

impl TablePattern {
    pub fn parse(written: &str) -> Result<TablePattern, Problem> {
        let mut parts = split_parts(written).into_iter().map(Pattern::parse).collect::<Result<Vec<_>, _>>()?;
        let too_many = || {
            Code::InvalidPolicy
                .error(format!("`{written}` has more parts than database.schema.table"))
                .help("put a name that holds a dot in backticks")
        };
        let table = parts.pop().filter(|_| parts.len() <= 2).ok_or_else(too_many)?;
        let mut qualifier = || parts.pop().filter(|part| !part.is_catch_all());
        Ok(TablePattern {
            written: written.into(),
            schema: qualifier(),
            database: qualifier(),
            table,
            except: Vec::new(),
        })
    }

    pub fn without<'a>(mut self, excluded: impl IntoIterator<Item = &'a TablePattern>) -> TablePattern {
        self.except = excluded.into_iter().filter(|it| self.may_overlap(it)).cloned().collect();
        self
    }

    pub fn except(&self) -> &[TablePattern] {
        &self.except
    }

    pub fn excludes(&self, name: &TableName) -> bool {
        self.except.iter().any(|it| it.matches(name))
    }

    pub fn matches(&self, name: &TableName) -> bool {
        let allows = |pattern: &Option<Pattern>, part: &Option<Name>| match (pattern, part) {
            (Some(pattern), Some(part)) => pattern.matches(part),
            _ => true,
        };
        let as_split = self.table.matches(&name.table) && allows(&self.schema, &name.schema);
        let as_alias = !self.table.is_catch_all() && name.aliases.iter().any(|alias| self.table.matches(alias));
        (as_split || as_alias) && allows(&self.database, &name.database) && !self.excludes(name)
    }

    pub fn schema(&self) -> Option<&Pattern> {
        self.schema.as_ref()
    }

    pub fn table(&self) -> &Pattern {
        &self.table
    }

    pub fn allows_database(&self, database: &str) -> bool {
        self.database.as_ref().is_none_or(|pattern| pattern.matches(&Name::new(database)))
    }

    pub fn allows_schema(&self, database: &str, schema: &str) -> bool {
        self.allows_database(database) && self.schema.as_ref().is_none_or(|pattern| pattern.matches(&Name::new(schema)))
    }

    /// Whether it matches every table of the schema.
    pub fn has_all_of(&self, database: &str, schema: &str) -> bool {
        self.table.is_catch_all()
            && self.allows_schema(database, schema)
            && !self.except.iter().any(|it| it.allows_schema(database, schema))
    }

    /// The same for all spellings of a pattern.
    pub fn canonical(&self) -> String {
        let parts = [self.database.as_ref(), self.schema.as_ref(), Some(&self.table)];
        let except = BTreeSet::from_iter(self.except.iter().map(|it| format!("\0!{}", it.canonical())));
        let own = parts
            .map(|part| match part.map(|it| &it.form) {
                None => String::new(),
                Some(Form::Verbatim(exact)) => format!("`{exact}`"),
                Some(Form::Pieces(pieces)) => pieces.join("*"),
            })
            .join("\0");
        own + &String::from_iter(except)
    }

    fn qualifiers<'a>(&'a self, other: &'a TablePattern) -> [(&'a Option<Pattern>, &'a Option<Pattern>); 2] {
        [(&self.database, &other.database), (&self.schema, &other.schema)]
    }

    /// False only if no table matches both.
    pub fn may_overlap(&self, other: &TablePattern) -> bool {
        self.table.may_overlap(&other.table)
            && self.qualifiers(other).iter().all(|(one, other)| one.iter().zip(*other).all(|(a, b)| a.may_overlap(b)))
    }

    /// True only if it matches every table that the other does.
    pub fn includes(&self, other: &TablePattern) -> bool {
        let includes = |(own, other): &(&Option<Pattern>, &Option<Pattern>)| {
            own.as_ref().is_none_or(|own| other.as_ref().is_some_and(|other| own.matches(&other.as_name())))
        };
        self.table.matches(&other.table.as_name())
            && self.qualifiers(other).iter().all(includes)
            && !self.except.iter().any(|it| it.may_overlap(other))
    }

    /// Whether it could match a table beside this one.
    pub fn allows_schema_of(&self, name: &TableName) -> bool {
        name.database
            .iter()
            .zip(&name.schema)
            .all(|(database, schema)| self.allows_schema(database.as_str(), schema.as_str()))
    }

    pub fn as_name(&self) -> TableName {
        let [database, schema] = [&self.database, &self.schema].map(|part| part.as_ref().map(Pattern::as_name));
        TableName { database, schema, table: self.table.as_name(), aliases: Vec::new() }
    }

    /// Whether it fits only because the table's schema is unknown, as `audit.*` fits any file.
    pub fn is_guess_for(&self, name: &TableName) -> bool {
        let qualifier_is_unchecked = match (&self.schema, &self.database) {
            (Some(_), _) => name.schema.is_none(),
            (None, database) => database.is_some() && name.database.is_none(),
        };
        self.table.is_catch_all() && qualifier_is_unchecked
    }

    /// Whether the name has every part that this pattern asks about.
    pub(crate) fn is_sure_of(&self, name: &TableName) -> bool {
        (self.schema.is_none() || name.schema.is_some()) && (self.database.is_none() || name.database.is_some())
    }

    pub fn is_exact(&self) -> bool {
        self.table.is_exact() && self.schema.iter().chain(&self.database).all(Pattern::is_exact)
    }

    pub(crate) fn specificity(&self) -> Specificity {
        self.specificity_for(&self.as_name())
    }

    /// Parts that the table lacks do not count: `a.users` and `bb.users` fit a file equally well.
    pub(crate) fn specificity_for(&self, name: &TableName) -> Specificity {
        let checked = [(&self.schema, &name.schema), (&self.database, &name.database)];
        let qualifiers = checked.into_iter().filter_map(|(pattern, part)| part.as_ref().and(pattern.as_ref()));
        (self.is_exact(), qualifiers.chain([&self.table]).map(|part| part.specificity().1).sum())
    }

    /// The table's name, with as many parts as this pattern has, to suggest in its place.
    pub fn spell(&self, name: &TableName) -> String {
        match (&self.schema, &name.schema) {
            (Some(schema), None) => format!("{schema}.{}", name.table),
            (None, _) if name.aliases.is_empty() => name.table.to_string(),
            _ => name.to_string(),
        }
    }

    /// Whether its table part is any dotted part of the name, as `users` is of `users.2024`.
    pub(crate) fn resembles(&self, name: &TableName) -> bool {
        self.names_same_table_as(name)
            || (name.database.is_none() && name.to_string().split('.').any(|part| self.table.matches(&Name::new(part))))
    }

    /// Whether it may have been meant for this table, which it does not match.
    pub(crate) fn is_near(&self, name: &TableName) -> bool {
        let is_in_schema = self.schema.iter().zip(&name.schema).all(|(pattern, schema)| pattern.is_near(schema));
        (self.table.is_exact() && self.resembles(name)) || (is_in_schema && self.table.is_near(&name.table))
    }

    /// Whether both name a schema, and not the same one.
    pub(crate) fn is_for_another_schema_than(&self, other: &TablePattern) -> bool {
        self.schema
            .as_ref()
            .zip(other.schema.as_ref())
            .is_some_and(|(one, other)| one.is_exact() && !other.matches(&Name::new(one.written.trim_matches('`'))))
    }

    pub fn names_same_table_as(&self, name: &TableName) -> bool {
        self.table.matches(&name.table)
    }
}

/// `column`, or that after a table pattern.
#[derive(Debug, Clone)]
pub struct ColumnPattern(TablePattern, Pattern);

impl ColumnPattern {
    pub fn parse(written: &str) -> Result<ColumnPattern, Problem> {
        let mut parts = split_parts(written);
        let column = Pattern::parse(parts.pop().unwrap_or_default())?;
        Ok(ColumnPattern(TablePattern::parse(&if parts.is_empty() { "*".into() } else { parts.join(".") })?, column))
    }

    pub fn matches(&self, table: &TableName, column: &Name) -> bool {
        self.0.matches(table) && self.1.matches(column)
    }

    pub fn table(&self) -> &TablePattern {
        &self.0
    }

    pub fn column(&self) -> &Pattern {
        &self.1
    }
}

impl fmt::Display for ColumnPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl fmt::Display for TablePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_a_pattern_matches_what_its_regex_does(written in "[abB山*+]{1,6}", name in "[aAb山+]{0,6}") {
            let pattern = Pattern::parse(&written).unwrap();
            let regex = regex::Regex::new(&format!("^(?:{})$", pattern.regex())).unwrap();
            prop_assert_eq!(pattern.matches(&Name::new(&name)), regex.is_match(&name));
        }

        #[test]
        fn fuzz_backticks_hold_any_name(schema in "[a`.* Ａ]{1,5}", table in "[a`.* Ａ]{1,5}") {
            let [one, other] = [&schema, &table].map(|name| name.replace('`', "``"));
            let pattern = TablePattern::parse(&format!("`{one}`.`{other}`")).unwrap();
            let name = pattern.as_name();
            prop_assert_eq!((name.schema.as_ref().map(Name::as_str), name.table.as_str()), (Some(&*schema), &*table));
            prop_assert!(pattern.is_exact() && pattern.matches(&name));
        }

        #[test]
        fn fuzz_any_text_is_refused_or_matches_itself(written in "[a`.* Ａİ＊\u{3099}]{0,8}") {
            if let Ok(pattern) = TablePattern::parse(&written) {
                prop_assert!(!pattern.is_exact() || pattern.matches(&pattern.as_name()));
            }
        }
    }
}
