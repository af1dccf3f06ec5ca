//! Follows an expression. What is not understood is any text, made of all that its parts are made of.

use bokashi_lineage::ANY_NAME;

use super::call::Arguments;
use super::value::{Queries, Value};
use super::walk::Walk;
use crate::jinja::{closing, leading_name, leading_string, split, word_at};

const MUTATORS: [&str; 7] = ["append", "extend", "insert", "update", "setdefault", "add", "remove"];
/// The attributes, methods and filters that give a value as it is, or one of its items.
const KEEPERS: [&str; 20] = [
    "as_text", "copy", "first", "include", "indent", "items", "join", "keys", "last", "list", "lower", "quote",
    "render", "safe", "sort", "string", "strip", "trim", "unique", "upper",
];
/// Those that tell a result's shape, and none of its cells.
const SHAPES: [&str; 2] = ["column_names", "column_types"];
const OF_COLUMNS: [&str; 3] = ["name", "data_type", "keys"];

/// What the bracket at the start holds, and the code after it.
fn bracketed(code: &str) -> Option<(&str, &str)> {
    let sign = [("(", ")"), ("[", "]"), ("{", "}")].into_iter().find(|(opening, _)| code.starts_with(opening))?.1;
    let inside = &code[1..];
    Some(closing(inside, sign).map_or((inside, ""), |end| (&inside[..end], inside[end + 1..].trim_start())))
}

impl<'p> Walk<'_, 'p> {
    pub fn value(&mut self, code: &'p str) -> Value {
        self.nested(|walk| walk.operation(code.trim()))
    }

    fn values(&mut self, parts: Vec<&'p str>) -> Vec<Value> {
        parts.into_iter().filter(|part| !part.trim().is_empty()).map(|part| self.value(part)).collect()
    }

    fn operation(&mut self, code: &'p str) -> Value {
        if let Some(at) = word_at(code, "if") {
            let rest = &code[at + 2..];
            let (test, other) = word_at(rest, "else").map_or((rest, ""), |at| (&rest[..at], &rest[at + 4..]));
            let (deciding, outer) = (self.value(test).queries, self.deciding.clone());
            self.deciding.extend(&deciding);
            let values = [self.value(&code[..at]), self.value(other)];
            self.deciding = outer;
            return if values.iter().all(Value::is_blank) {
                Value::concat(values)
            } else {
                Value::one_of(values, &deciding)
            };
        }
        if let Some((at, word)) = ["or", "and"].into_iter().find_map(|word| Some((word_at(code, word)?, word))) {
            let (left, right) = (self.value(&code[..at]), self.value(&code[at + word.len()..]));
            return Value::one_of([left.clone(), right], &left.queries);
        }
        match [",", "~", "+"].into_iter().map(|sign| (sign, split(code, sign))).find(|(_, parts)| parts.len() > 1) {
            Some((",", parts)) => Value::one_of(self.values(parts), &Queries::new()),
            Some((_, parts)) => Value::concat(self.values(parts)),
            None if code.is_empty() => Value::default(),
            None => self.chain(code, None),
        }
    }

    /// A term with its attributes, calls and filters. The last call gets the `caller` of a `call` block.
    pub fn chain(&mut self, code: &'p str, caller: Option<Value>) -> Value {
        let (mut value, mut rest) = self.term(code);
        while !rest.is_empty() && !self.is_exhausted() {
            (value, rest) = match (rest.chars().next(), bracketed(rest)) {
                (Some('('), Some((inside, after))) => {
                    let mut arguments = self.arguments(inside);
                    arguments.caller = caller.clone().filter(|_| after.is_empty());
                    (self.call(&value, &arguments), after)
                }
                (Some('['), Some((inside, after))) => {
                    let keys = self.values(split(inside, ":"));
                    (self.item(value, &keys), after)
                }
                (Some('.' | '|'), _) => self.member(value, rest),
                _ if ["is none", "is not none", "is defined"].contains(&rest) => (Value::hole(), ""),
                _ => {
                    let (operand, _) = leading_name(rest);
                    let skipped = if operand.is_empty() { rest.chars().next().map_or(0, char::len_utf8) } else { 0 };
                    (Value::computed_from([&value, &self.value(&rest[skipped..])]), "")
                }
            };
        }
        value
    }

    /// With the code after it.
    fn term(&mut self, code: &'p str) -> (Value, &'p str) {
        if let Some((inside, after)) = bracketed(code) {
            let parts = split(inside, ",").into_iter().flat_map(|part| split(part, ":")).collect();
            return (Value::one_of(self.values(parts), &Queries::new()), after);
        }
        if let Some((text, after)) = leading_string(code) {
            return match after.starts_with(['\'', '"']) {
                true => (Value::concat([Value::of(&text), self.value(after)]), ""),
                false => (Value::of(&text), after),
            };
        }
        if let Some(number) = code.strip_prefix('-') {
            return (Value::one_of([Value::of("0")], &self.value(number).queries), "");
        }
        let (name, after) = leading_name(code);
        let value = match name {
            _ if let Some(value) = self.variable(name) => value,
            "not" | "in" | "is" => return (Value::computed_from([&self.value(after)]), ""),
            "this" => self.relation_named("this", Value::default()),
            // Passed on, it could be called with any query.
            _ if name != "execute" && self.fetches.fetchers.contains(name) && !after.starts_with(['(', '.']) => {
                self.fetch(Value::hole())
            }
            "none" | "None" => Value::of("null"),
            _ if name.parse::<u64>().is_ok() || ["true", "false"].contains(&&*name.to_lowercase()) => Value::of(name),
            _ => Value { callees: [(String::new(), name.into())].into(), ..Value::hole() },
        };
        (value, after)
    }

    /// `value[key]`, or a slice.
    fn item(&mut self, value: Value, keys: &[Value]) -> Value {
        match keys {
            [key] if !value.callees.is_empty() && key.text == leading_name(&key.text).0 => {
                Value { callees: [(String::new(), key.text.clone())].into(), ..Value::hole() }
            }
            [key] if value.queries.is_empty() => Value::one_of([value], &key.queries),
            [key] if key.queries.is_empty() => value,
            _ => Value::computed_from(keys.iter().chain([&value])),
        }
    }

    /// `code` begins with the dot of an attribute or a method, or with the bar of a filter.
    fn member(&mut self, value: Value, code: &'p str) -> (Value, &'p str) {
        let (name, after) = leading_name(code[1..].trim_start());
        let is_method = MUTATORS.contains(&name) || KEEPERS.contains(&name) || name == "get";
        let owner = value.callees.first().filter(|_| code.starts_with('.') && value.queries.is_empty());
        let mut alike = self.fetches.macros.get(name).into_iter().flatten();
        let is_function = |(_, owner): &&(String, String)| {
            !is_method || owner == "adapter" || alike.any(|it| it.package_name == *owner)
        };
        if let Some((_, owner)) = owner.filter(is_function) {
            return (Value { callees: [(owner.clone(), name.into())].into(), ..value }, after);
        }
        let is_call = after.starts_with('(');
        let (inside, after) = bracketed(after).filter(|_| is_call).unwrap_or(("", after));
        let arguments = self.arguments(inside);
        let asked = if name == "map" { arguments.get(0, "attribute").map_or("", |it| &it.text) } else { name };
        let result = match name {
            _ if SHAPES.contains(&name) || (value.is_column && OF_COLUMNS.contains(&asked)) => Value::hole(),
            "count" | "length" if code.starts_with('|') => Value::hole(),
            _ if MUTATORS.contains(&name) && is_call => {
                self.add_to(&value, Value::one_of(arguments.all().cloned(), &Queries::new()));
                if name == "setdefault" { value } else { Value::default() }
            }
            _ if KEEPERS.contains(&name) => Value::one_of([value], &arguments.queries()),
            "get" => arguments.all().skip(1).cloned().fold(self.item(value, arguments.first()), Value::or),
            "int" | "float" => Value::one_of([Value::of("0")], &value.queries),
            "format" if value.queries.is_empty() => formatted(&value, &arguments),
            // An attribute of a mapping or a namespace is one of its items.
            _ if code.starts_with('.') && inside.is_empty() && value.queries.is_empty() => match name {
                "database" | "schema" | "identifier" | "table" => Value::of(&format!("{ANY_NAME}_var")),
                _ => value,
            },
            _ => {
                let containers = value.containers.clone();
                Value {
                    is_column: name == "columns",
                    containers,
                    ..Value::computed_from(arguments.all().chain([&value]))
                }
            }
        };
        (result, after)
    }
}

/// Fills each `{}` or `%s` in turn, and each `{name}`.
fn formatted(template: &Value, arguments: &Arguments) -> Value {
    let mut text = template.text.replace("%s", "{}");
    for (at, value) in arguments.positional.iter().enumerate() {
        text = text.replacen("{}", &value.text, 1).replace(&format!("{{{at}}}"), &value.text);
    }
    for (name, value) in &arguments.named {
        text = text.replace(&format!("{{{name}}}"), &value.text);
    }
    let all = Value::computed_from(arguments.all());
    if all.queries.is_empty() && text.len() < 1 << 16 { Value { text, ..all } } else { all }
}
