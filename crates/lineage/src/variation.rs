//! Which columns can differ between the queries that one template gives.

use std::collections::BTreeSet;

use bokashi_mask::Dialect;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use crate::parse::grammar;

/// What stands for a template's tags in its outline, which has the SQL of all its branches.
pub mod mark {
    /// Opens a choice that is the same in every run.
    pub const CHOICE: char = '\u{1}';
    /// Opens a choice that differs between runs.
    pub const SWITCH: char = '\u{2}';
    pub const OR: char = '\u{3}';
    pub const END: char = '\u{4}';
    /// SQL that is not known.
    pub const HOLE: char = '\u{5}';
    pub const ALL: [char; 5] = [CHOICE, SWITCH, OR, END, HOLE];
}

#[derive(Debug, Clone, PartialEq)]
pub enum Variation {
    /// Only the rows, and the select items of these lower-case aliases.
    Items(BTreeSet<String>),
    Anything,
}

impl Variation {
    pub const NONE: Variation = Variation::Items(BTreeSet::new());

    pub fn of(outline: &str, dialect: Dialect) -> Variation {
        if !outline.contains(mark::SWITCH) {
            return Variation::NONE;
        }
        let mut walk = Walk { levels: vec![Level::default()], ..Walk::default() };
        let tokens = Tokenizer::new(grammar(dialect), outline).tokenize().ok();
        let walked = tokens.and_then(|tokens| tokens.iter().try_for_each(|token| walk.read(token)));
        match walked.and_then(|()| walk.end_item()) {
            Some(()) if walk.choices.is_empty() && walk.levels.len() == 1 => Variation::Items(walk.aliases),
            _ => Variation::Anything,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Clause {
    #[default]
    Other,
    Select,
    /// Brackets in a select item, where words such as `from` and `order` begin no clause.
    Arguments,
    From,
    On,
    Filter,
}

/// The whole text, or what one pair of brackets holds.
#[derive(Clone, Copy, Default)]
struct Level {
    clause: Clause,
    item_varies: bool,
}

struct Choice {
    is_switch: bool,
    before: Vec<Level>,
    /// After each of the branches so far.
    after: Vec<Vec<Level>>,
}

const MAX_DEPTH: usize = 200;

/// Its steps give `None` where anything could differ.
#[derive(Default)]
struct Walk {
    levels: Vec<Level>,
    choices: Vec<Choice>,
    /// The last two tokens, in lower case.
    last: [String; 2],
    aliases: BTreeSet<String>,
}

impl Walk {
    fn is_switched(&self) -> bool {
        self.choices.iter().any(|choice| choice.is_switch)
    }

    fn only_picks_rows(&self) -> bool {
        self.levels.iter().any(|level| matches!(level.clause, Clause::On | Clause::Filter))
    }

    fn outermost_select(&self) -> Option<usize> {
        self.levels.iter().position(|level| level.clause == Clause::Select)
    }

    fn read(&mut self, token: &Token) -> Option<()> {
        match token {
            Token::Whitespace(
                Whitespace::SingleLineComment { comment, .. } | Whitespace::MultiLineComment(comment),
            ) => self.comment(comment),
            Token::Whitespace(_) => Some(()),
            Token::Word(word) if !word.value.contains(mark::ALL) => {
                self.word(&word.value.to_lowercase(), word.quote_style.is_none())
            }
            Token::LParen | Token::LBracket | Token::LBrace => {
                self.sql("")?;
                let is_in_item = matches!(self.levels.last()?.clause, Clause::Select | Clause::Arguments);
                let clause = if is_in_item { Clause::Arguments } else { Clause::Other };
                (self.levels.len() < MAX_DEPTH).then(|| self.levels.push(Level { clause, item_varies: false }))
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                self.end_item()?;
                self.levels.pop().filter(|_| !self.levels.is_empty())?;
                self.sql("")
            }
            Token::Comma => {
                self.end_item()?;
                let level = self.levels.last_mut()?;
                if level.clause == Clause::On {
                    level.clause = Clause::From;
                }
                self.sql("")
            }
            Token::Period => self.sql("."),
            Token::SemiColon => self.begin(Clause::Other).and_then(|()| self.sql("")),
            // Marks may stand in quotes.
            other => other.to_string().chars().try_for_each(|c| match c {
                mark::CHOICE | mark::SWITCH | mark::OR | mark::END => self.mark(c),
                _ => self.sql(""),
            }),
        }
    }

    /// What follows the end of the branch that opened a comment is SQL in the other branches.
    fn comment(&mut self, text: &str) -> Option<()> {
        let (depth, mut is_cut) = (self.choices.len(), false);
        text.chars().try_for_each(|c| match c {
            mark::CHOICE | mark::SWITCH | mark::OR | mark::END => {
                is_cut |= matches!(c, mark::OR | mark::END) && self.choices.len() <= depth && self.is_switched();
                self.mark(c)
            }
            _ => (!is_cut || c.is_whitespace()).then_some(()),
        })
    }

    fn word(&mut self, word: &str, is_bare: bool) -> Option<()> {
        let (clause, before) = (self.levels.last()?.clause, self.last[1].as_str());
        let next = match (word, clause) {
            _ if !is_bare || matches!(before, "." | "as") => None,
            ("select", _) => Some(Clause::Select),
            (_, Clause::Arguments) => None,
            ("union" | "intersect" | "except" | "minus", _) => Some(Clause::Other),
            ("from", _) if before != "distinct" => Some(Clause::From),
            (_, Clause::Select) => None,
            ("join" | "apply" | "lateral" | "pivot" | "unpivot" | "match_recognize" | "window", _) => {
                Some(Clause::From)
            }
            ("on", Clause::From) => Some(Clause::On),
            ("where" | "group" | "having" | "qualify" | "order" | "limit", _) => Some(Clause::Filter),
            _ => None,
        };
        next.map_or(Some(()), |next| self.begin(next))?;
        self.sql(word)
    }

    fn begin(&mut self, clause: Clause) -> Option<()> {
        self.end_item()?;
        self.levels.last_mut()?.clause = clause;
        Some(())
    }

    /// Takes one token.
    fn sql(&mut self, word: &str) -> Option<()> {
        if self.is_switched() && !self.only_picks_rows() {
            let at = self.outermost_select()?;
            self.levels[at].item_varies = true;
        }
        self.last = [std::mem::take(&mut self.last[1]), word.into()];
        Some(())
    }

    /// An item that varies must keep its place and its name.
    fn end_item(&mut self) -> Option<()> {
        if self.outermost_select() != Some(self.levels.len() - 1) || self.only_picks_rows() {
            return Some(());
        }
        if std::mem::take(&mut self.levels.last_mut()?.item_varies) {
            let [before, alias] = &self.last;
            (before == "as" && !alias.is_empty()).then(|| self.aliases.insert(alias.clone()))?;
        }
        (!self.is_switched()).then_some(())
    }

    fn mark(&mut self, mark: char) -> Option<()> {
        self.last = Default::default();
        if matches!(mark, mark::CHOICE | mark::SWITCH) {
            let choice = Choice { is_switch: mark == mark::SWITCH, before: self.levels.clone(), after: Vec::new() };
            return (self.choices.len() < MAX_DEPTH).then(|| self.choices.push(choice));
        }
        let mut choice = self.choices.pop()?;
        let is_same_clause = self.levels.last()?.clause == choice.before.last()?.clause;
        if choice.is_switch && !(self.levels.len() == choice.before.len() && (is_same_clause || self.only_picks_rows()))
        {
            return None;
        }
        if mark == mark::OR {
            choice.after.push(std::mem::replace(&mut self.levels, choice.before.clone()));
            self.choices.push(choice);
            return Some(());
        }
        choice.after.iter().try_for_each(|other| self.merge(other))
    }

    /// Keeps what holds after either of two branches.
    fn merge(&mut self, other: &[Level]) -> Option<()> {
        (self.levels.len() == other.len()).then_some(())?;
        self.levels.iter_mut().zip(other).try_for_each(|(level, other)| {
            level.item_varies |= other.item_varies;
            level.clause = match (level.clause, other.clause) {
                (one, other) if one == other => one,
                _ if level.item_varies => return None,
                (Clause::On, Clause::Filter) | (Clause::Filter, Clause::On) => Clause::On,
                _ => Clause::Other,
            };
            Some(())
        })
    }
}
