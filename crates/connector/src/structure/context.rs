//! What each constant of a statement has to do with which column.
//!
//! It reads any statement of any dialect, and so goes by neighbouring tokens and not by a grammar.

use std::ops::Range;

use super::inserts::inserted;
use super::tokens::{Kind, Token};

/// Each ends an expression.
const KEYWORDS: &str = "all and as begin by case check column constraint create declare default distinct else elsif end \
    from generated group having if join limit not null on or order perform raise return select set then union using \
    values when where with";
/// Their result is their argument, or a list of their arguments.
const CONTAINERS: &str = "any array cast list_value some try_cast";
/// Their result is much like their argument.
const RESPELLINGS: &str = "btrim lower ltrim rtrim trim upper";
const EQUALITIES: &str = "= == <> != := in @> <@ &&";
const LIKENESSES: &str = "~~ ~~* !~~ !~~* like ilike";
/// These may follow the first word of a type.
const TYPE_WORDS: &str = "varying precision with without time zone";

fn is_among(token: &Token, words: &str) -> bool {
    words.split(' ').any(|word| token.is(word))
}

/// Whether the IS before this position is SQLite's, as in `id is not 7`.
fn compares_with_constant(tokens: &[&Token], at: usize) -> bool {
    let is_constant = |token: &Token| matches!(token.kind, Kind::Text | Kind::Number);
    let Some(right) = tokens[at..].iter().find(|it| !it.is("not")) else { return false };
    let is_reversed = at >= 2 && is_constant(tokens[at - 2]) && !is_among(right, "null distinct");
    is_constant(right) || is_among(right, "- x") || is_reversed
}

/// A name that may be a column's, in lower case.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Reference {
    pub qualifier: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Bond {
    /// They are tested for equality, or one is assigned to the other.
    Equal,
    /// The same, after a change of case or the like.
    Alike,
    Default,
}

#[derive(Debug, Default)]
pub(super) struct Constant {
    pub span: Range<usize>,
    pub value: String,
    pub is_number: bool,
    /// The parts of the name of the first type that it is cast to.
    pub cast: Vec<String>,
    pub is_array: bool,
    /// Whether it is written `x'..'`. Its value is then spelt as a cell of bytes is.
    pub is_bytes: bool,
    pub bond: Option<(Reference, Bond)>,
    /// The other names in its expression.
    pub near: Vec<Reference>,
    /// Whether it is part of a type, or names a time zone.
    pub is_syntax: bool,
}

#[derive(Debug, Default)]
pub(super) struct Reading {
    pub constants: Vec<Constant>,
    /// The names of what a query selects unchanged. `*` stands for itself.
    pub outputs: Vec<(String, Reference)>,
    /// Each CHECK's brackets.
    pub checks: Vec<Range<usize>>,
}

#[derive(Debug, Clone)]
enum Item {
    /// With whether it stands unchanged.
    Column(Reference, bool),
    Constants(Vec<usize>, bool),
    /// Any other expression, with what it holds.
    Compound(Vec<Reference>, Vec<usize>),
    Equality,
    Likeness,
    Operator,
    /// Or a comma, or a semicolon.
    Keyword(String),
}

impl Item {
    fn is(&self, word: &str) -> bool {
        matches!(self, Item::Keyword(own) if own == word)
    }
}

/// What stands between two brackets.
#[derive(Default)]
struct Group {
    function: Option<String>,
    start: usize,
    items: Vec<Item>,
}

impl Reading {
    pub fn of(tokens: &[Token]) -> Reading {
        let tokens = Vec::from_iter(tokens.iter().filter(|it| it.kind != Kind::Comment));
        let (mut reading, mut outer, mut group, mut at) = (Reading::default(), Vec::new(), Group::default(), 0);
        while let Some(&token) = tokens.get(at) {
            let previous = at.checked_sub(1).map(|at| tokens[at]);
            let follows = |word: &str| previous.is_some_and(|it| it.is(word));
            at += 1;
            match token.kind {
                Kind::Text | Kind::Number => {
                    let is_zone = follows("zone") || (group.function.as_deref() == Some("timezone") && follows("("));
                    reading.add_constant(token, previous, is_zone, &mut group);
                }
                _ if token.is("(") || token.is("[") => {
                    let is_call =
                        previous.is_some_and(Token::is_name) && matches!(group.items.last(), Some(Item::Column(..)));
                    let function = match is_call.then(|| group.items.pop()).flatten() {
                        Some(Item::Column(Reference { name, .. }, _)) => Some(name),
                        _ => None,
                    };
                    outer.push(std::mem::replace(
                        &mut group,
                        Group { function, start: token.span.start, items: Vec::new() },
                    ));
                }
                _ if token.is(")") || token.is("]") => {
                    let Some(parent) = outer.pop() else { continue };
                    let inner = std::mem::replace(&mut group, parent);
                    if group.items.last().is_some_and(|it| it.is("check")) {
                        reading.checks.push(inner.start..token.span.end);
                    }
                    group.items.push(reading.reduce(inner));
                }
                _ if token.is("::")
                    || (token.is("as") && group.function.as_ref().is_some_and(|it| it.ends_with("cast"))) =>
                {
                    at = reading.read_type(&tokens, at, group.items.last());
                }
                _ if token.is("collate") => at = reading.read_type(&tokens, at, None),
                _ if token.is("from") && follows("distinct") => {
                    group.items.pop();
                    group.items.push(Item::Equality);
                }
                _ if token.is("is") && compares_with_constant(&tokens, at) => group.items.push(Item::Equality),
                // They change nothing about what is compared with what.
                _ if token.is("is") || (token.is("not") && !tokens.get(at).is_some_and(|it| it.is("null"))) => {}
                _ if token.is("all") && matches!(group.items.last(), Some(Item::Equality)) => {}
                _ if is_among(token, EQUALITIES) => group.items.push(Item::Equality),
                _ if is_among(token, LIKENESSES) => group.items.push(Item::Likeness),
                _ if token.kind == Kind::Fence || is_among(token, ", ;") || is_among(token, KEYWORDS) => {
                    group.items.push(Item::Keyword(token.spelling.to_lowercase()));
                }
                _ if token.is_name() || (token.is("*") && (follows(".") || follows("select") || follows(","))) => {
                    let qualifier = match follows(".").then(|| group.items.pop()).flatten() {
                        Some(Item::Column(Reference { name, .. }, _)) => Some(name),
                        _ => None,
                    };
                    group.items.push(Item::Column(Reference { qualifier, name: token.value().to_lowercase() }, true));
                }
                _ if token.is(".") => {}
                _ => group.items.push(Item::Operator),
            }
        }
        outer.into_iter().chain([group]).for_each(|group| drop(reading.reduce(group)));
        for (span, column) in inserted(&tokens) {
            for constant in reading.constants.iter_mut().filter(|it| span.contains(&it.span.start) && it.bond.is_none())
            {
                constant.near.push(column.clone());
                constant.bond = (constant.span == span).then(|| (column.clone(), Bond::Default));
            }
        }
        reading
    }

    fn add_constant(&mut self, token: &Token, previous: Option<&Token>, is_syntax: bool, group: &mut Group) {
        let is_number = token.kind == Kind::Number;
        let mut constant =
            Constant { span: token.span.clone(), value: token.value(), is_number, is_syntax, ..Default::default() };
        match (previous, &group.items[..]) {
            (Some(minus), [] | [.., Item::Equality | Item::Keyword(_), _] | [_]) if is_number && minus.is("-") => {
                (constant.span.start, constant.value) = (minus.span.start, format!("-{}", constant.value));
                group.items.pop();
            }
            (Some(x), _) if x.is("x") && x.span.end == token.span.start => {
                (constant.span.start, constant.is_bytes) = (x.span.start, true);
                constant.value = format!(r"\x{}", constant.value.to_lowercase());
                group.items.pop();
            }
            (Some(ty), _) if !is_number && is_among(ty, "date timestamp timestamptz interval uuid") => {
                (constant.span.start, constant.cast) = (ty.span.start, vec![ty.spelling.to_lowercase()]);
                group.items.pop();
            }
            _ => {}
        }
        group.items.push(Item::Constants(vec![self.constants.len()], true));
        self.constants.push(constant);
    }

    /// Returns where the type ends.
    fn read_type(&mut self, tokens: &[&Token], mut at: usize, operand: Option<&Item>) -> usize {
        let (mut name, mut is_array) = (Vec::new(), false);
        while let Some(token) = tokens.get(at) {
            match token {
                _ if token.is_name() && (name.is_empty() || tokens[at - 1].is(".")) => name.push(token.value()),
                _ if token.is(".") || is_among(token, TYPE_WORDS) => {}
                _ if is_among(token, "( [") => {
                    is_array |= token.is("[");
                    at += tokens[at..].iter().take_while(|it| !is_among(it, ") ]")).count();
                }
                _ => break,
            }
            at += 1;
        }
        if let Some(Item::Constants(list, _)) = operand
            && let [only] = list[..]
            && self.constants[only].cast.is_empty()
        {
            let constant = &mut self.constants[only];
            constant.is_array = is_array && constant.value.starts_with('{');
            constant.cast = name;
        }
        at
    }

    fn reduce(&mut self, Group { function, items, .. }: Group) -> Item {
        let function = function.as_deref().unwrap_or_default();
        let is_in = |names: &str| names.split(' ').any(|name| name == function);
        let is_unchanged = function.is_empty() || is_in(CONTAINERS);
        let listed = items.iter().filter(|it| !it.is(",")).map(|item| match item {
            Item::Constants(list, is_exact) => Some((list, *is_exact)),
            _ => None,
        });
        match (&items[..], listed.collect::<Option<Vec<_>>>()) {
            ([Item::Column(column, is_exact)], _) if is_unchanged || is_in(RESPELLINGS) => {
                return Item::Column(column.clone(), *is_exact && is_unchanged);
            }
            (_, Some(lists)) if is_unchanged || is_in(RESPELLINGS) || function == "enum" => {
                let all = Vec::from_iter(lists.iter().flat_map(|(list, _)| list.iter().copied()));
                all.iter().for_each(|&it| self.constants[it].is_syntax |= function == "enum");
                return Item::Constants(all, is_unchanged && lists.iter().all(|(_, is_exact)| *is_exact));
            }
            ([column, _, constants], _) if function == "nullif" => self.bind(column, constants, Bond::Equal),
            _ => {}
        }
        self.find_bonds(&items);
        self.find_outputs(&items);
        let ends_expression = |item: &Item| matches!(item, Item::Keyword(_)) && (function.is_empty() || !item.is(","));
        let is_one_expression = !items.iter().any(ends_expression);
        let mut whole = Item::Compound(Vec::new(), Vec::new());
        for expression in items.split(ends_expression) {
            let (mut columns, mut constants) = (Vec::new(), Vec::<usize>::new());
            for item in expression {
                match item {
                    Item::Column(column, _) => columns.push(column.clone()),
                    Item::Constants(list, _) => constants.extend(list),
                    Item::Compound(more, list) => {
                        columns.extend(more.iter().cloned());
                        constants.extend(list);
                    }
                    _ => {}
                }
            }
            for &constant in constants.iter().filter(|_| !columns.is_empty()) {
                self.constants[constant].near.extend(columns.iter().cloned());
            }
            if is_one_expression {
                // A constant's neighbours are the nearest names, and none further out.
                whole = Item::Compound(columns.clone(), if columns.is_empty() { constants } else { Vec::new() });
            }
        }
        whole
    }

    fn bind(&mut self, column: &Item, constants: &Item, bond: Bond) {
        let (Item::Column(column, is_exact), Item::Constants(list, are_exact)) = (column, constants) else { return };
        let bond = if bond == Bond::Equal && !(*is_exact && *are_exact) { Bond::Alike } else { bond };
        list.iter().for_each(|&it| self.constants[it].bond = Some((column.clone(), bond)));
    }

    fn find_bonds(&mut self, items: &[Item]) {
        let is_operator = |at: Option<usize>| matches!(at.and_then(|at| items.get(at)), Some(Item::Operator));
        // What each open CASE tests, and the column that is being defined.
        let (mut cases, mut defined) = (Vec::new(), items.first());
        for (at, item) in items.iter().enumerate() {
            let (before, after) = (at.checked_sub(1).map(|at| &items[at]), items.get(at + 1));
            let Some(after) = after else { break };
            let is_whole = !is_operator(Some(at + 2));
            match (before, item) {
                (Some(before), Item::Equality) if is_whole && !is_operator(at.checked_sub(2)) => {
                    self.bind(before, after, Bond::Equal);
                    self.bind(after, before, Bond::Equal);
                }
                (Some(before), Item::Likeness) if is_whole => {
                    let is_plain = |it: &usize| !self.constants[*it].value.contains(['%', '_']);
                    if matches!(after, Item::Constants(list, _) if list.iter().all(is_plain)) {
                        self.bind(before, after, Bond::Alike);
                    }
                }
                _ if item.is("case") => cases.push(after),
                _ if item.is("end") => drop(cases.pop()),
                _ if item.is("when") => cases.last().iter().for_each(|tested| self.bind(tested, after, Bond::Equal)),
                _ if item.is(",") || item.is("column") => defined = Some(after),
                _ if item.is("default") => self.bind_default(defined, after),
                _ => {}
            }
        }
    }

    /// A domain's default has no column before it, and belongs to what its CHECKs call `value`.
    fn bind_default(&mut self, defined: Option<&Item>, default: &Item) {
        let column = match defined {
            Some(Item::Column(column, _)) => column.clone(),
            _ => Reference { qualifier: None, name: "value".into() },
        };
        match default {
            Item::Compound(_, list) => list.iter().for_each(|&it| self.constants[it].near.push(column.clone())),
            _ => self.bind(&Item::Column(column, true), default, Bond::Default),
        }
    }

    fn find_outputs(&mut self, items: &[Item]) {
        for query in items.split(|it| it.is("select")).skip(1) {
            let list = query.split(|it| it.is("from")).next().unwrap_or_default();
            for output in list.split(|it| it.is(",") || it.is("distinct")) {
                match output {
                    [Item::Column(column, _)] => self.outputs.push((column.name.clone(), column.clone())),
                    [Item::Column(column, _), Item::Keyword(_), Item::Column(alias, _)] => {
                        self.outputs.push((alias.name.clone(), column.clone()));
                    }
                    _ => {}
                }
            }
        }
    }
}
