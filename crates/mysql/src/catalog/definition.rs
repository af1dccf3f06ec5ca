//! The parts of a CREATE TABLE as the server prints it, in standard quoting.

use crate::statement::{brackets_after, closing, code, quoted_names};

#[derive(Clone, Default)]
pub(crate) struct Definition {
    pub entries: Vec<Entry>,
    /// What follows the brackets: the engine, the counter, the comment and the partitions.
    pub options: String,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub kind: EntryKind,
    /// Of the column, the index or the constraint.
    pub name: String,
    pub sql: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EntryKind {
    Column,
    PrimaryKey,
    UniqueKey,
    Index,
    /// A full-text, spatial or vector index.
    SpecialIndex,
    ForeignKey,
    /// A CHECK, or a period.
    Other,
}

impl Definition {
    pub fn parse(sql: &str) -> Option<Definition> {
        let code = code(sql);
        let open = code.iter().position(|it| it.is("("))?;
        let (close, mut entries, mut start, mut depth) = (closing(&code, open)?, Vec::new(), code[open].span.end, 0);
        for token in &code[open + 1..=close] {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            if depth < 0 || (depth == 0 && token.is(",")) {
                entries.push(Entry::of(sql[start..token.span.start].trim()));
                start = token.span.end;
            }
        }
        Some(Definition { entries, options: sql[start..].into() })
    }

    pub fn statement(&self, name: &str) -> String {
        let entries = Vec::from_iter(self.entries.iter().map(|it| it.sql.as_str())).join(",\n  ");
        format!("CREATE TABLE {} (\n  {entries}\n){}", crate::statement::standard_name(name), self.options)
    }

    pub fn column(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|it| it.kind == EntryKind::Column && it.name == name)
    }
}

impl Entry {
    fn of(sql: &str) -> Entry {
        let code = code(sql);
        let is = |at: usize, word: &str| code.get(at).is_some_and(|it| it.is(word));
        let kind = match () {
            () if sql.starts_with('"') => EntryKind::Column,
            () if is(0, "primary") => EntryKind::PrimaryKey,
            () if is(0, "unique") => EntryKind::UniqueKey,
            () if is(0, "key") => EntryKind::Index,
            () if is(1, "key") => EntryKind::SpecialIndex,
            () if is(2, "foreign") => EntryKind::ForeignKey,
            () => EntryKind::Other,
        };
        let name = quoted_names(sql).into_iter().next().filter(|_| kind != EntryKind::PrimaryKey);
        Entry { kind, name: name.unwrap_or("PRIMARY".into()), sql: sql.into() }
    }

    /// The brackets after the first `word`.
    pub fn brackets_after(&self, word: &str) -> Option<&str> {
        brackets_after(word, &self.sql).map(|span| &self.sql[span])
    }

    /// The names in those.
    pub fn names_after(&self, word: &str) -> Vec<String> {
        self.brackets_after(word).map(quoted_names).unwrap_or_default()
    }

    /// A foreign key's table, after its database if that is another.
    pub fn parent(&self) -> Vec<String> {
        let code = code(&self.sql);
        let parts = code.iter().skip_while(|it| !it.is("references")).skip(1).take_while(|it| !it.is("("));
        parts.filter(|it| !it.is(".")).map(|it| it.value()).collect()
    }
}
