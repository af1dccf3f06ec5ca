//! Walks the IR, asking a dialect for each primitive.

use std::collections::HashMap;

use super::{Bind, KeySource, Lacks, Sharing, Spelled, SqlDialect};
use crate::ir::{Binary, Expr, Program, Unary, Variable};
use crate::{Type, Value};

const KEY_VARIABLE: &str = "bokashi_key";

pub(super) fn render(
    program: &Program,
    spelling: &dyn SqlDialect,
    input: String,
    by: String,
    source: &KeySource,
) -> Spelled {
    let derived = |key: &str| match program.key_name {
        Some(name) => spelling.unary(&Unary::Sha256Hex, &spelling.joined(&spelling.text(&format!("{name}:")), key)),
        None => Ok(key.into()),
    };
    let key = match source {
        KeySource::Table(table) => format!("(select {} from {table})", derived("k")?),
        KeySource::Function(function) => derived(&format!("{function}()"))?,
        KeySource::Column => derived("k")?,
    };
    let mut renderer = Renderer { spelling, subject: input.clone(), input, by, key, variables: HashMap::new() };
    let (sql, is_read_in_a_body) = (renderer.render(&program.body)?, program.body.contains(&reads_key_in_a_body));
    let is_read_often = || program.key_name.is_some() && sql.matches(&renderer.key).count() > 1;
    let bind = match spelling.sharing() {
        Sharing::Lambda(bind) | Sharing::FlatLambda(bind) if is_read_in_a_body => bind,
        Sharing::Variable(bind) if is_read_in_a_body || is_read_often() => bind,
        _ => return Ok(sql),
    };
    let key = std::mem::replace(&mut renderer.key, KEY_VARIABLE.into());
    Ok(bind(KEY_VARIABLE, &key, &renderer.render(&program.body)?))
}

fn reads_key_in_a_body(expr: &Expr) -> bool {
    matches!(expr, Expr::Let(_, _, body) | Expr::EachElement(_, _, body) if body.contains(&|inner| matches!(inner, Expr::Key)))
}

struct Renderer<'a> {
    spelling: &'a dyn SqlDialect,
    input: String,
    /// The input, or the element of it that is being masked.
    subject: String,
    by: String,
    key: String,
    variables: HashMap<Variable, String>,
}

impl Renderer<'_> {
    fn render(&mut self, expr: &Expr) -> Spelled {
        Ok(match expr {
            Expr::Input => self.input.clone(),
            Expr::By => self.by.clone(),
            Expr::Key => self.key.clone(),
            Expr::Variable(variable) => self.variables.get(variable).map_or("null", String::as_str).to_owned(),
            Expr::Literal(value) => literal(self.spelling, value)?,
            // These types have no name that holds on every engine, so the column lends its own.
            Expr::Null(ty) if matches!(ty.element(), Type::Other(_)) => {
                format!("case when false then {} end", self.input)
            }
            Expr::Null(ty) if *ty.element() == Type::Timestamp && self.spelling.fixes_precision() => {
                format!("case when false then {} end", self.subject)
            }
            Expr::Null(ty) => format!("cast(null as {})", self.spelling.type_name(ty)?),
            Expr::Let(variable, value, body) => {
                let value = self.render(value)?;
                match self.spelling.sharing() {
                    Sharing::Repeat => self.render_with(*variable, value, body)?,
                    Sharing::FlatLambda(bind) if matches!(**body, Expr::Let(..)) => {
                        self.render_chain(bind, *variable, &value, body)?
                    }
                    Sharing::Subquery(bind)
                    | Sharing::Lambda(bind)
                    | Sharing::FlatLambda(bind)
                    | Sharing::Variable(bind) => {
                        bind(&name_of(*variable), &value, &self.render_with(*variable, name_of(*variable), body)?)
                    }
                }
            }
            Expr::EachElement(variable, array, body) => {
                let outer = std::mem::replace(&mut self.subject, name_of(*variable));
                let body = self.render_with(*variable, name_of(*variable), body)?;
                self.subject = outer;
                self.spelling.each_element(&name_of(*variable), &self.render(array)?, &body)?
            }
            Expr::Case(branches, otherwise) => {
                let mut sql = String::from("case");
                for (when, then) in branches {
                    sql += &format!(" when {} then {}", self.render(when)?, self.render_result(then)?);
                }
                format!("{sql} else {} end", self.render(otherwise)?)
            }
            Expr::UnlessBlank(text, masked) => self.render_unless_blank(text, masked)?,
            Expr::Substr(text, start, Some(digits))
                if let Some(sql) = self.render_cut_digest(text, start, *digits)? =>
            {
                sql
            }
            Expr::Substr(text, start, count) => {
                let count = count.map(|count| format!(", {count}")).unwrap_or_default();
                format!("{}({}, {}{count})", self.spelling.substr(), self.render(text)?, self.render(start)?)
            }
            Expr::Unary(op, operand) => self.spelling.unary(op, &self.render(operand)?)?,
            Expr::Binary(op, left, right) => self.spelling.binary(*op, &self.render(left)?, &self.render(right)?),
        })
    }

    /// Tested by length, as Redshift ignores trailing spaces in comparisons.
    fn render_unless_blank(&mut self, text: &Expr, masked: &Expr) -> Spelled {
        let spelling = self.spelling;
        let (text, masked, null) = (self.render(text)?, self.render(masked)?, self.render(&Expr::Null(Type::TEXT))?);
        let (blank, length) = (spelling.text(""), spelling.unary(&Unary::Length, &text)?);
        let branches = match spelling.byte_length(&text) {
            Some(bytes) => format!("when 0 < {bytes} then {masked} when {text} is not null then {blank}"),
            None => {
                let is_blank = spelling.binary(Binary::Equal, &length, "0");
                format!(
                    "when {is_blank} then {blank} when {} then {masked}",
                    spelling.binary(Binary::Less, "0", &length)
                )
            }
        };
        Ok(format!("case {branches} else {null} end"))
    }

    /// `None` unless these are the first whole bytes of a SHA-256, and the dialect has a quicker way to them.
    fn render_cut_digest(&mut self, text: &Expr, start: &Expr, digits: u32) -> Result<Option<String>, Lacks> {
        Ok(match (text, start) {
            (Expr::Unary(Unary::Sha256Hex, hashed), Expr::Literal(Value::Integer(1))) if digits.is_multiple_of(2) => {
                self.spelling.cut_sha256(&self.render(hashed)?, digits / 2)
            }
            _ => None,
        })
    }

    /// The last moment of the year 9999 would lend its microseconds to every result.
    fn render_result(&mut self, result: &Expr) -> Spelled {
        match result {
            Expr::Literal(Value::Timestamp { nanos }) if self.spelling.fixes_precision() => {
                literal(self.spelling, &Value::Timestamp { nanos: nanos - nanos.rem_euclid(1_000_000) })
            }
            _ => self.render(result),
        }
    }

    /// Passes a row of the values so far from one lambda to the next.
    fn render_chain(&mut self, bind: Bind, first: Variable, value: &str, mut body: &Expr) -> Spelled {
        let (name, mut row, mut fields, mut last) = (name_of(first), format!("row({value})"), Vec::new(), first);
        loop {
            let field = format!("{name}[{}]", fields.len() + 1);
            fields.push(field.clone());
            let Expr::Let(variable, value, rest) = body else {
                return Ok(bind(&name, &row, &self.render_with(last, field, body)?));
            };
            row = bind(&name, &row, &format!("row({}, {})", fields.join(", "), self.render_with(last, field, value)?));
            (last, body) = (*variable, rest);
        }
    }

    fn render_with(&mut self, variable: Variable, sql: String, body: &Expr) -> Spelled {
        self.variables.insert(variable, sql);
        self.render(body)
    }
}

pub(super) fn literal(spelling: &dyn SqlDialect, value: &Value) -> Spelled {
    Ok(match value {
        Value::Text(text) => spelling.text(text),
        Value::Integer(_) | Value::Boolean(_) => value.to_string(),
        Value::Real(number) => literal(spelling, &Value::Double((*number).into()))?,
        Value::Double(number) => format!("cast('{number:?}' as {})", spelling.type_name(&Type::Double)?),
        _ => spelling.literal(value)?,
    })
}

fn name_of(variable: Variable) -> String {
    format!("bokashi_{variable}")
}
