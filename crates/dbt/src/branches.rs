//! What a model's SQL could be in another run. dbt compiles only the branch that the next one would take.

use std::collections::BTreeSet;

use bokashi_lineage::{Variation, mark};

use crate::jinja::{Piece, closing, names, names_in, pieces};
use crate::node::Node;
use crate::project::{MacrosByName, Project};

const REFRESH_SWITCHES: [&str; 3] = ["should_full_refresh", "FULL_REFRESH", "full_refresh"];
const INCREMENTAL_SWITCH: &str = "is_incremental";
/// Given `this`, they tell whether the model was built before.
const LOOKUPS: [&str; 4] = ["load_relation", "load_cached_relation", "get_relation", "get_columns_in_relation"];
const SILENT: [&str; 4] = ["config", "log", "print", "exceptions"];
const MUTATORS: [&str; 9] = ["append", "extend", "insert", "update", "setdefault", "add", "pop", "remove", "clear"];
const MAX_EXPANSIONS: usize = 64;

pub(crate) struct Branches<'p> {
    project: &'p Project,
    macros: MacrosByName<'p>,
    /// The functions and macros whose results differ between the runs of any node, and of one that keeps its rows.
    switches: [BTreeSet<&'p str>; 2],
}

fn looks_itself_up(names: &[&str]) -> bool {
    names.contains(&"this") && LOOKUPS.iter().any(|it| names.contains(it))
}

fn has_switch(template: &str, switches: &BTreeSet<&str>) -> bool {
    // Few templates get past the quick test.
    let may_have = switches.iter().chain(&LOOKUPS).any(|name| template.contains(name));
    may_have && {
        let names = Vec::from_iter(names_in(template));
        names.iter().any(|name| switches.contains(name)) || looks_itself_up(&names)
    }
}

impl<'p> Branches<'p> {
    pub fn of(project: &'p Project) -> Branches<'p> {
        let macros = project.macros_by_name();
        let with_callers = |mut switches: BTreeSet<&'p str>| loop {
            let others = macros.iter().filter(|(name, _)| !switches.contains(*name));
            let callers = others.filter(|(_, all)| all.iter().any(|it| has_switch(&it.macro_sql, &switches)));
            match Vec::from_iter(callers.map(|(name, _)| *name)) {
                callers if callers.is_empty() => return switches,
                callers => switches.extend(callers),
            }
        };
        let of_any = with_callers(REFRESH_SWITCHES.into());
        let of_incremental = with_callers(of_any.iter().copied().chain([INCREMENTAL_SWITCH]).collect());
        Branches { project, switches: [of_any, of_incremental], macros }
    }

    pub fn variation(&self, node: &'p Node) -> Variation {
        let switches = &self.switches[usize::from(node.keeps_rows())];
        if !has_switch(&node.raw_code, switches) {
            return Variation::NONE;
        }
        let mut outline = Outline { varying: switches.clone(), ..Outline::empty(&self.macros) };
        // A loop may use a variable above the place that sets it.
        loop {
            let known = outline.varying.len();
            outline = Outline { varying: outline.varying, ..Outline::empty(&self.macros) };
            match outline.add(&node.raw_code) {
                None => return Variation::Anything,
                Some(()) if outline.varying.len() == known => return Variation::of(&outline.sql, self.project.dialect),
                Some(()) => {}
            }
        }
    }
}

enum Block<'p> {
    /// An `if` or a `for`. `start` is where its mark stands.
    Choice {
        start: usize,
        is_switch: bool,
        has_else: bool,
    },
    /// Its text goes to these names, and not into the query.
    Capture {
        start: usize,
        names: Vec<&'p str>,
    },
    Other,
}

/// The SQL of all branches, with marks for the tags. Its steps give `None` where anything could differ.
struct Outline<'a, 'p> {
    macros: &'a MacrosByName<'p>,
    /// The switches, and the variables that were set by them.
    varying: BTreeSet<&'p str>,
    sql: String,
    blocks: Vec<Block<'p>>,
    expansions: usize,
}

/// A hole in a condition is taken to be a condition, unless it may add a query.
fn adds_no_query(code: &str) -> Option<()> {
    (!code.split(|c: char| !c.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case("union"))).then_some(())
}

impl<'a, 'p> Outline<'a, 'p> {
    fn empty(macros: &'a MacrosByName<'p>) -> Self {
        Outline { macros, varying: BTreeSet::new(), sql: String::new(), blocks: Vec::new(), expansions: 0 }
    }

    fn is_switched(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Choice { is_switch: true, .. }))
    }

    fn varies(&self, code: &str) -> bool {
        let names = Vec::from_iter(names(code).map(|(name, _)| name));
        names.iter().any(|name| self.varying.contains(name)) || looks_itself_up(&names)
    }

    fn add(&mut self, template: &'p str) -> Option<()> {
        pieces(template).into_iter().try_for_each(|piece| match piece {
            Piece::Text(text) => (!text.contains(mark::ALL)).then(|| self.sql.push_str(text)),
            Piece::Expression(code) => self.expression(code),
            Piece::Statement(word, code) => self.statement(word, code),
        })
    }

    fn expression(&mut self, code: &'p str) -> Option<()> {
        if names(code).next().is_some_and(|(name, _)| SILENT.contains(&name)) {
            return Some(());
        }
        let varies = self.varies(code);
        if varies || self.is_switched() {
            if let Some(body) = self.expansion(code) {
                self.expansions += 1;
                return self.add(body);
            }
            self.run_unevenly(code)?;
        }
        self.sql.extend(if varies { &[mark::SWITCH, mark::HOLE, mark::END][..] } else { &[mark::HOLE] });
        Some(())
    }

    /// What stands between the tags of a macro, if the code is one call of it and its text is its result.
    fn expansion(&self, code: &str) -> Option<&'p str> {
        let (path, arguments) = code.split_once('(')?;
        let is_call = closing(arguments, ")") == Some(arguments.len().checked_sub(1)?)
            && path.trim().chars().all(|c| c.is_alphanumeric() || "._".contains(c));
        let [only] = self.macros.get(path.trim().rsplit('.').next()?)?[..] else { return None };
        let (text, is_plain) = (only.macro_sql.as_str(), !names_in(&only.macro_sql).any(|name| name == "return"));
        let body = text.get(closing(text.strip_prefix("{%")?, "%}")? + 4..text.rfind("{%")?);
        body.filter(|_| is_call && is_plain && !self.varies(arguments) && self.expansions < MAX_EXPANSIONS)
    }

    /// Notes the effects of code that differs between runs.
    fn run_unevenly(&mut self, code: &'p str) -> Option<()> {
        let is_changed = |after: &str| after.starts_with(['.', '[']) && names(after).any(|it| MUTATORS.contains(&it.0));
        self.varying.extend(names(code).filter(|(_, after)| is_changed(after)).map(|(name, _)| name));
        let mut called = names(code).filter_map(|(name, _)| self.macros.get(name)).flatten();
        called.try_for_each(|it| adds_no_query(&it.macro_sql)).and(adds_no_query(code))
    }

    fn statement(&mut self, word: &str, code: &'p str) -> Option<()> {
        let (varies, start) = (self.varies(code), self.sql.len());
        let is_uneven = varies || self.is_switched();
        let before = |sign| Vec::from_iter(names(&code[..closing(code, sign).unwrap_or(code.len())]).map(|it| it.0));
        if is_uneven {
            self.run_unevenly(code)?;
            self.varying.extend(match word {
                "set" => before("="),
                "do" if names(code).next().is_some_and(|(name, _)| SILENT.contains(&name)) => Vec::new(),
                "do" | "with" => names(code).filter(|(_, after)| !after.starts_with('(')).map(|it| it.0).collect(),
                _ => Vec::new(),
            });
        }
        match word {
            "if" | "for" => {
                self.sql.push(if varies { mark::SWITCH } else { mark::CHOICE });
                self.blocks.push(Block::Choice { start, is_switch: varies, has_else: false });
            }
            "elif" | "else" => {
                let Block::Choice { start, is_switch, has_else } = self.blocks.last_mut()? else { return None };
                if varies {
                    self.sql.replace_range(*start..=*start, &mark::SWITCH.to_string());
                }
                (*is_switch, *has_else) = (*is_switch || varies, word == "else");
                self.sql.push(mark::OR);
            }
            "set" if closing(code, "=").is_none() => self.blocks.push(Block::Capture { start, names: before("|") }),
            "macro" => self.blocks.push(Block::Capture { start, names: before("(") }),
            "call" if before("(") == ["statement"] => {
                self.blocks.push(Block::Capture { start, names: vec!["load_result"] });
            }
            "call" | "filter" if varies => return None,
            "break" | "continue" if is_uneven => return None,
            "call" | "filter" | "with" => self.blocks.push(Block::Other),
            "endif" | "endfor" | "endset" | "endmacro" | "endcall" | "endfilter" | "endwith" => return self.end(),
            _ => {}
        }
        Some(())
    }

    fn end(&mut self) -> Option<()> {
        match self.blocks.pop()? {
            Block::Choice { has_else, .. } => {
                self.sql.extend((!has_else).then_some(mark::OR).iter().chain([&mark::END]))
            }
            Block::Capture { start, names } => {
                let text = self.sql.split_off(start);
                if text.contains(mark::SWITCH) || self.is_switched() {
                    self.varying.extend(names);
                    return adds_no_query(&text);
                }
            }
            Block::Other => {}
        }
        Some(())
    }
}
