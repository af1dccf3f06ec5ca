//! Calls: of dbt's own functions, whose effects are known, and of macros, which are followed.

use bokashi_lineage::{ANY_NAME, mark};
use bokashi_mask::{Dialect, Type};

use super::query::NAMED;
use super::value::{Queries, Value};
use super::walk::{Frame, Variables, Walk, definition};
use crate::jinja::{Piece, closing, leading_name, split};
use crate::manifest::Macro;

const SILENT: [&str; 4] = ["config", "log", "print", "write"];
const DATE_PARTS: [&str; 8] = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
/// The name before the dot of what `adapter.dispatch` gives.
const DISPATCHED: &str = "dispatch()";

#[derive(Default)]
pub(super) struct Arguments<'p> {
    pub positional: Vec<Value>,
    pub named: Vec<(&'p str, Value)>,
    /// The body of a `call` block.
    pub caller: Option<Value>,
}

impl Arguments<'_> {
    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.positional.iter().chain(self.named.iter().map(|(_, value)| value)).chain(&self.caller)
    }

    pub fn queries(&self) -> Queries {
        Value::computed_from(self.all()).queries
    }

    pub fn get(&self, position: usize, name: &str) -> Option<&Value> {
        self.named.iter().find(|(own, _)| *own == name).map(|(_, value)| value).or(self.positional.get(position))
    }

    pub fn first(&self) -> &[Value] {
        self.positional.get(..1).unwrap_or_default()
    }
}

/// `name=value`, as an argument or a parameter.
fn keyword(code: &str) -> Option<(&str, &str)> {
    let (name, after) = leading_name(code.trim_start());
    after.strip_prefix('=').filter(|value| !value.starts_with('=')).map(|value| (name, value))
}

impl<'p> Walk<'_, 'p> {
    pub fn arguments(&mut self, code: &'p str) -> Arguments<'p> {
        let mut arguments = Arguments::default();
        for part in split(code, ",").into_iter().filter(|part| !part.trim().is_empty()) {
            match keyword(part) {
                Some((name, value)) => arguments.named.push((name, self.value(value))),
                None if part.trim_start().starts_with('*') => arguments.named.push(("*", self.value(part))),
                None => arguments.positional.push(self.value(part)),
            }
        }
        arguments
    }

    pub fn call(&mut self, callee: &Value, arguments: &Arguments) -> Value {
        if callee.callees.is_empty() {
            // As `caller(row)` does, it may write its arguments anywhere in its text.
            return Value::one_of([callee.clone()], &arguments.queries());
        }
        let results =
            Vec::from_iter(callee.callees.iter().map(|(owner, name)| self.call_named(owner, name, arguments)));
        Value::one_of(results, &callee.queries)
    }

    fn call_named(&mut self, owner: &str, name: &str, arguments: &Arguments) -> Value {
        let first = arguments.all().next().cloned().unwrap_or_default();
        match (owner, name) {
            ("exceptions", _) => Value::default(),
            ("", _) if SILENT.contains(&name) => Value::default(),
            ("", "return") => {
                self.frame.returned.push(Value::one_of([first], &self.deciding));
                Value::default()
            }
            ("" | "dbt", "run_query") | ("adapter", "execute" | "add_query") | ("bokashi", "rows") => self.fetch(first),
            ("adapter", "execute_macro") => self.fetch(Value::hole()),
            ("", "render") if self.fetches.may_fetch(&first.text) => self.fetch(Value::hole()),
            ("", "var") if self.fetches.fetchers.contains(&*first.text) => self.rendered_variable(&first.text),
            ("" | "dbt", "statement") => {
                let result = self.fetch(arguments.caller.clone().unwrap_or_else(Value::hole));
                // Another branch may have used the name too.
                let named = self
                    .results
                    .entry(arguments.get(0, "name").map_or(String::new(), |it| it.text.clone()))
                    .or_default();
                *named = Value::computed_from([&*named, &result]);
                Value::default()
            }
            ("", "load_result") => match self.results.get(&first.text) {
                Some(result) => result.clone(),
                None => Value::computed_from(self.results.values()),
            },
            ("" | "builtins", "ref" | "source") => {
                self.relation_named("node", arguments.positional.last().cloned().unwrap_or_else(Value::hole))
            }
            ("", "var") if arguments.get(1, "default").is_some_and(|it| it.text.parse::<u64>().is_ok()) => {
                Value::of("0")
            }
            ("", "var") => Value::one_of([Value::of(&format!("{ANY_NAME}_var"))], &arguments.queries()),
            ("" | "dbt", "load_relation" | "load_cached_relation" | "escape_single_quotes") | ("adapter", "quote") => {
                first
            }
            ("" | "dbt", "string_literal") => first.between("'", "'"),
            ("", "namespace" | "dict") => Value::one_of(arguments.all().cloned(), &Queries::new()),
            ("adapter", "dispatch") => Value { callees: [(DISPATCHED.into(), first.text)].into(), ..Value::hole() },
            _ => self.call_macro(owner, name, arguments),
        }
    }

    pub fn fetch(&mut self, sql: Value) -> Value {
        let query = self.queries.iter().position(|it| *it == sql.text).unwrap_or_else(|| {
            self.queries.push(sql.text);
            self.queries.len() - 1
        });
        Value::made_of(sql.queries.into_iter().chain([query]).collect())
    }

    /// It sees none of the caller's own variables.
    fn rendered_variable(&mut self, name: &str) -> Value {
        let (fetches, outer) = (self.fetches, std::mem::take(&mut self.frame));
        let texts = fetches.project.variables.get(name).into_iter().flatten();
        let values = Vec::from_iter(texts.map(|text| self.nested(|walk| walk.template(text))));
        self.frame = outer;
        Value::one_of(values.into_iter().chain([Value::of(&format!("{ANY_NAME}_var"))]), &Queries::new())
    }

    /// A table's name, which tracing will look for among the model's parents.
    pub fn relation_named(&self, kind: &str, name: Value) -> Value {
        let quote =
            if matches!(self.fetches.project.dialect, Dialect::Bigquery | Dialect::Databricks) { "`" } else { "\"" };
        name.between(&format!("{NAMED}{kind}.{quote}_"), quote)
    }

    fn call_macro(&mut self, owner: &str, name: &str, arguments: &Arguments) -> Value {
        if let Some((signature, body)) = self.local_macros.get(name).filter(|_| owner.is_empty()).cloned() {
            return self.run(signature, &body, arguments, self.frame.variables.clone());
        }
        let (project, alike) = (self.fetches.project, self.fetches.macros.get(name).map_or(&[][..], Vec::as_slice));
        let named = |name: &str| Vec::from_iter(alike.iter().copied().filter(|it| it.name == name));
        let found = match owner {
            DISPATCHED => {
                let parent = match project.dialect {
                    Dialect::Redshift => "postgres",
                    Dialect::Databricks => "spark",
                    _ => "default",
                };
                let prefixes = [project.dialect.name(), parent, "default"];
                let variants = prefixes.into_iter().map(|prefix| named(&format!("{prefix}__{name}")));
                // Each package may have its own, for another adapter than the next one's.
                variants.flatten().fold(Vec::new(), |mut best: Vec<&Macro>, it| {
                    best.extend(best.iter().all(|other| other.package_name != it.package_name).then_some(it));
                    best
                })
            }
            "dbt" => Vec::new(),
            _ if named(name).iter().any(|it| it.package_name == owner) => {
                named(name).into_iter().filter(|it| it.package_name == owner).collect()
            }
            _ => named(name),
        };
        let definitions = Vec::from_iter(found.iter().filter_map(|it| definition(&it.macro_sql)));
        match definitions[..] {
            [] if owner == "dbt" || project.macros.contains_key(&format!("macro.dbt.{name}")) => {
                built_in(name, arguments)
            }
            [] => Value::computed_from(arguments.all()),
            _ => {
                let run =
                    |(signature, body): &(&'p str, Vec<_>)| self.run(signature, body, arguments, Variables::new());
                Value::one_of(Vec::from_iter(definitions.iter().map(run)), &Queries::new())
            }
        }
    }

    fn run(&mut self, signature: &'p str, body: &[Piece<'p>], arguments: &Arguments, variables: Variables) -> Value {
        if self.calls.iter().any(|it| std::ptr::eq(*it, signature)) {
            let may_fetch = self.fetches.fetchers.contains(leading_name(signature.trim_start()).0);
            let result = if may_fetch { self.fetch(Value::hole()) } else { Value::hole() };
            return Value::computed_from(arguments.all().chain([&result]));
        }
        let outer = std::mem::replace(&mut self.frame, Frame { variables, returned: Vec::new() });
        let inside =
            signature.split_once('(').map_or("", |(_, rest)| &rest[..closing(rest, ")").unwrap_or(rest.len())]);
        let spread = arguments.named.iter().find(|(name, _)| *name == "*").map(|(_, value)| value);
        for (position, parameter) in split(inside, ",").into_iter().enumerate() {
            let (name, default) = keyword(parameter).unwrap_or((parameter.trim(), ""));
            let value = arguments.get(position, name).or(spread).cloned().unwrap_or_else(|| self.value(default));
            self.assign(name, value);
        }
        let others = ["varargs", "kwargs"].map(|name| (name.into(), Value::computed_from(arguments.all())));
        self.frame.variables.extend(others.into_iter().chain(arguments.caller.clone().map(|it| ("caller".into(), it))));
        self.calls.push(signature);
        let written = self.nested(|walk| walk.body(body));
        self.calls.pop();
        let Frame { returned, .. } = std::mem::replace(&mut self.frame, outer);
        let is_written = returned.is_empty() || !written.is_blank() || !written.queries.is_empty();
        Value::one_of(returned.into_iter().chain(is_written.then_some(written)), &Queries::new())
    }
}

/// dbt's own macros write a type, or an expression of those of their arguments that are SQL.
fn built_in(name: &str, arguments: &Arguments) -> Value {
    if name.starts_with("type_") {
        return Value::of("text");
    }
    if name.starts_with("get_") {
        return Value::computed_from(arguments.all());
    }
    let is_sql = |it: &&Value| {
        let text = it.text.trim_matches(mark::ALL).to_lowercase();
        !DATE_PARTS.contains(&&*text) && (Type::parse(&text).is_none() || !name.ends_with("cast"))
    };
    Value::concat(arguments.all().filter(is_sql).map(|it| it.clone().between("", ", "))).between("concat(", "null)")
}
