//! Finds the masked rows that a restore would refuse. Collations and character sets are the server's, so it is asked.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use bokashi_connector::joined;
use bokashi_connector::structure::Token;
use bokashi_mask::Mask;
use bokashi_policy::{Code, Problem};

use crate::catalog::{Column, Entry, EntryKind};
use crate::connect::Session;
use crate::literal;
use crate::source::MaskedTable;
use crate::statement::code;

/// Well below the most columns that a result may have.
const VALUES_IN_QUERY: usize = 500;
/// Digests of so many hex digits are taken to differ.
const AMPLE_DIGITS: u32 = 16;

/// Columns go by their position among the stored ones.
pub(super) struct Trial<'a> {
    columns: Vec<&'a Column>,
    keys: Vec<Key<'a>>,
    /// The masked columns whose character sets lack some characters, each with those that it has been given.
    characters: Vec<(usize, BTreeSet<char>)>,
    hasher: RandomState,
}

struct Key<'a> {
    name: &'a str,
    /// Each column, and how many of its characters the key has, if not all.
    parts: Vec<(usize, Option<u32>)>,
    digests: Vec<u128>,
}

/// `None` if the key has an expression or a generated column.
fn parts(key: &Entry, columns: &[&Column]) -> Option<Vec<(usize, Option<u32>)>> {
    let code = code(key.brackets_after("key")?);
    let part = |tokens: &[Token]| {
        let name = tokens.first().filter(|it| it.is_name())?.value();
        let length = tokens.get(1).filter(|it| it.is("(")).and(tokens.get(2)).and_then(|it| it.spelling.parse().ok());
        Some((columns.iter().position(|it| it.name == name)?, length))
    };
    code.get(1..)?.split(|it| it.is(",")).map(part).collect()
}

/// The expression that is the same for two constants exactly if the key holds them equal.
fn weight(constant: &str, column: &Column, length: Option<u32>) -> String {
    let mut text = format!("convert({constant} using {})", column.character_set());
    if let Some(length) = length {
        text = format!("left({text}, {length})");
    }
    let counts_spaces = ["nopad", "_0900_"].iter().any(|it| column.collation.contains(it));
    if !counts_spaces || column.declared.starts_with("char") {
        text = format!("rtrim({text})");
    }
    format!("hex(weight_string({text} collate {}))", column.collation)
}

impl<'a> Trial<'a> {
    pub fn of(masked: &'a MaskedTable) -> Trial<'a> {
        let (positions, columns): (Vec<usize>, Vec<&Column>) = masked.table.stored_columns().unzip();
        let may_merge = |&(at, length): &(usize, Option<u32>)| match &masked.column_masks[positions[at]].mask {
            Mask::Keep | Mask::Nullify | Mask::Permute => false,
            Mask::Hash { length: digits, fold } => *fold || *digits < AMPLE_DIGITS || length.is_some(),
            other => other.token_digits().is_none_or(|digits| digits < AMPLE_DIGITS) || length.is_some(),
        };
        let unique =
            masked.table.entries().filter(|it| matches!(it.kind, EntryKind::PrimaryKey | EntryKind::UniqueKey));
        let keys =
            unique.filter_map(|it| Some(Key { name: &it.name, parts: parts(it, &columns)?, digests: Vec::new() }));
        let is_narrow =
            |&at: &usize| masked.is_masked(positions[at]) && !["", "utf8mb4"].contains(&columns[at].character_set());
        Trial {
            keys: keys.filter(|it| it.parts.iter().any(may_merge)).collect(),
            characters: (0..columns.len()).filter(is_narrow).map(|at| (at, BTreeSet::new())).collect(),
            columns,
            hasher: RandomState::new(),
        }
    }

    pub fn is_needed(&self) -> bool {
        !self.keys.is_empty() || !self.characters.is_empty()
    }

    /// Takes some rows as the dump spells them, by column.
    pub fn look(&mut self, session: &Session, constants: &[Vec<String>]) -> Result<(), Problem> {
        for (at, seen) in &mut self.characters {
            let all = constants[*at].iter().flat_map(|it| it.chars());
            let new = literal(&String::from_iter(all.filter(|it| !it.is_ascii() && seen.insert(*it))));
            let Column { name, .. } = self.columns[*at];
            let set = self.columns[*at].character_set();
            let stored = format!("convert(convert({new} using {set}) using utf8mb4)");
            if new != "''" && session.value(&format!("select locate('?', cast({stored} as binary))"))? != "0" {
                let problem = Code::InvalidValue
                    .error(format!("the character set {set} of `{name}` cannot hold its masked values"));
                return Err(problem.help("choose another mask"));
            }
        }
        for Key { parts, digests, .. } in &mut self.keys {
            let is_whole = |row: &usize| parts.iter().all(|(at, _)| constants[*at][*row] != "NULL");
            let rows = Vec::from_iter((0..constants.first().map_or(0, Vec::len)).filter(is_whole));
            for rows in rows.chunks(VALUES_IN_QUERY) {
                let compared = |&(at, length): &(usize, Option<u32>)| {
                    let (column, values) = (self.columns[at], rows.iter().map(|&row| constants[at][row].clone()));
                    match column.collation.is_empty() {
                        true => Ok(values.map(Some).collect()),
                        false => {
                            let weights = joined(values.map(|it| weight(&it, column, length) + " as w"));
                            session.texts(&format!("select {weights}")).map(|rows| rows.concat())
                        }
                    }
                };
                let compared: Vec<Vec<Option<String>>> = parts.iter().map(compared).collect::<Result<_, _>>()?;
                digests.extend((0..rows.len()).map(|row| {
                    let values = Vec::from_iter(compared.iter().map(|it| it.get(row)));
                    let [high, low] = [0, 1].map(|half| u128::from(self.hasher.hash_one((half, &values))));
                    high << 64 | low
                }));
            }
        }
        Ok(())
    }

    /// After the table's last row.
    pub fn finish(self) -> Result<(), Problem> {
        for Key { name, mut digests, .. } in self.keys {
            digests.sort_unstable();
            if digests.windows(2).any(|it| it[0] == it[1]) {
                return Err(Code::DuplicateKey
                    .error(format!("two rows are equal in the key `{name}` once they are masked, so the dump could not be restored"))
                    .help("its collation or its length may hold different texts equal, such as `a` and `A`; use `hash`, or list the table under `copy.empty`"));
            }
        }
        Ok(())
    }
}
