//! The small language of conditions, which is a part of SQL.

use std::cmp::Ordering::{Equal, Greater, Less};

use bokashi_mask::{Lookup, Mask, Operand, Predicate, Test};
use sqlparser::ast::{
    BinaryOperator, Expr, Ident, InTarget, Query, SelectItem, SetExpr, TableFactor, UnaryOperator, Value,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::{Class, Code, Name, Pattern, Policy, Problem, Strength, Table, Tier};

/// In bytes. It bounds the depth of the tree.
const LONGEST: usize = 10_000;

const HELP: &str =
    "use the row's columns, literals, comparisons, `in`, `between`, `like`, `is null`, `and`, `or` and `not`";

/// What a condition has named so far, and may name.
#[derive(Default)]
struct Names {
    columns: Vec<String>,
    /// Whether it is a role's, and so may ask who reads and look in other tables.
    is_row_filter: bool,
}

pub fn parse_predicate(text: &str) -> Result<Predicate, Problem> {
    parse(text, Names::default()).map_err(|problem| problem.help(HELP))
}

pub(crate) fn parse_row_filter(text: &str) -> Result<Predicate, Problem> {
    let help = format!("{HELP}, `current_user`, and `in (select COLUMN from TABLE where ...)` with no alias");
    parse(text, Names { is_row_filter: true, ..Names::default() }).map_err(|problem| problem.help(help))
}

fn parse(text: &str, mut names: Names) -> Result<Predicate, Problem> {
    let invalid = |cause: &str| Code::InvalidPolicy.error(format!("this condition {cause}"));
    if text.len() > LONGEST {
        return Err(invalid(&format!("is longer than {LONGEST} bytes")));
    }
    let mut parser = Parser::new(&GenericDialect).try_with_sql(text).map_err(|_| invalid("cannot be read"))?;
    let parsed = parser.parse_expr().ok().filter(|_| parser.peek_token().token == Token::EOF);
    let test = test(&parsed.ok_or_else(|| invalid("cannot be read"))?, &mut names);
    Ok(Predicate {
        test: test.ok_or_else(|| invalid("uses something that conditions do not have"))?,
        text: text.into(),
        columns: names.columns,
    })
}

/// The position of each of its columns among these, or else the first that is not there.
pub fn positions_of<'p>(predicate: &'p Predicate, names: &[Name]) -> Result<Vec<usize>, &'p str> {
    let find = |written: &'p String| Pattern::parse(written).ok().and_then(|it| it.find(names)).ok_or(&**written);
    predicate.columns.iter().map(find).collect()
}

/// The position of the branch of a `when` that holds where its condition cannot be asked: `else`, unless that shows more.
pub fn stricter_branch([then, otherwise]: &[Mask; 2]) -> usize {
    let [then, otherwise] = [then, otherwise].map(Strength::of);
    usize::from(then.is_weaker_than(&otherwise) || !otherwise.is_weaker_than(&then))
}

/// What the mask comes to in a table with these columns.
pub fn mask_among<'m>(mask: &'m Mask, names: &[Name]) -> &'m Mask {
    match mask {
        Mask::When { condition, branches } if positions_of(condition, names).is_err() => {
            &branches[stricter_branch(branches)]
        }
        mask => mask,
    }
}

impl Policy {
    /// An error for each `when` whose condition fits none of the tables that have its tag, and so decides nothing.
    pub fn idle_conditions(&self, tables: &[&Table], classes: &[Vec<Class>], tiers: &[Tier]) -> Vec<Problem> {
        let masks = self.personal_classes().flat_map(|class| tiers.iter().map(move |&tier| (class, tier)));
        let idle = masks.filter_map(|(class, tier)| {
            let (Class::Tagged(tag), Mask::When { condition, .. }) = (class, self.mask_for(class, tier)) else {
                return None;
            };
            let tables = tables.iter().zip(classes).filter(|(_, it)| it.contains(&class));
            let (table, lacking) = tables
                .map(|(it, _)| Some((it, positions_of(condition, &it.columns).err()?)))
                .collect::<Option<Vec<_>>>()?
                .pop()?;
            let problem =
                Code::UnmatchedName.error(format!("no table with this tag has the column `{lacking}` of its `if`"));
            Some(problem.at(&self.tag(tag).mask(tier).span).suggest(lacking, table.columns.iter().map(Name::as_str)))
        });
        idle.collect()
    }
}

fn test(expr: &Expr, names: &mut Names) -> Option<Test> {
    let unless = |negated: &bool, test: Test| if *negated { Test::Not(test.into()) } else { test };
    Some(match expr {
        Expr::Nested(inner) => test(inner, names)?,
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => Test::Not(test(expr, names)?.into()),
        Expr::IsNull(value) => Test::IsNull(operand(value, names)?),
        Expr::IsNotNull(value) => Test::Not(Test::IsNull(operand(value, names)?).into()),
        Expr::IsTrue(value) => is_exactly(true, operand(value, names)?),
        Expr::IsFalse(value) => is_exactly(false, operand(value, names)?),
        Expr::IsNotTrue(value) => Test::Not(is_exactly(true, operand(value, names)?).into()),
        Expr::IsNotFalse(value) => Test::Not(is_exactly(false, operand(value, names)?).into()),
        Expr::In { expr, target: InTarget::List(list), negated, .. } => {
            let value = operand(expr, names)?;
            let each = list.iter().map(|it| Some(Test::Compare(value.clone(), vec![Equal], operand(it, names)?)));
            unless(negated, Test::Any(each.collect::<Option<_>>()?))
        }
        Expr::In { expr, target: InTarget::Subquery(query), negated, .. } if names.is_row_filter => {
            unless(negated, Test::In(operand(expr, names)?, lookup(query)?.into()))
        }
        Expr::Between { expr, negated, low, high } => {
            let value = operand(expr, names)?;
            let from = Test::Compare(value.clone(), vec![Equal, Greater], operand(low, names)?);
            unless(negated, Test::All(vec![from, Test::Compare(value, vec![Less, Equal], operand(high, names)?)]))
        }
        Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
            let Operand::Text(pattern) = operand(pattern, names)? else { return None };
            unless(negated, Test::Like(operand(expr, names)?, pattern))
        }
        Expr::BinaryOp { left, op, right } => {
            let orders = match op {
                BinaryOperator::And => return Some(Test::All(vec![test(left, names)?, test(right, names)?])),
                BinaryOperator::Or => return Some(Test::Any(vec![test(left, names)?, test(right, names)?])),
                BinaryOperator::Eq => vec![Equal],
                BinaryOperator::NotEq => vec![Less, Greater],
                BinaryOperator::Lt => vec![Less],
                BinaryOperator::LtEq => vec![Less, Equal],
                BinaryOperator::Gt => vec![Greater],
                BinaryOperator::GtEq => vec![Equal, Greater],
                _ => return None,
            };
            Test::Compare(operand(left, names)?, orders, operand(right, names)?)
        }
        value => Test::IsTrue(operand(value, names)?),
    })
}

/// It is never NULL.
fn is_exactly(truth: bool, value: Operand) -> Test {
    let is_known = Test::Not(Test::IsNull(value.clone()).into());
    Test::All(vec![is_known, Test::Compare(value, vec![Equal], Operand::Boolean(truth))])
}

fn lookup(query: &Query) -> Option<Lookup> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let ([SelectItem::UnnamedExpr(Expr::Identifier(column))], [from]) = (&select.projection[..], &select.from[..])
    else {
        return None;
    };
    let TableFactor::Table { name, .. } = &from.relation else { return None };
    let clause = select.selection.as_ref().map(|it| format!(" WHERE {it}")).unwrap_or_default();
    // Any further clause would show here.
    if query.to_string() != format!("SELECT {column} FROM {name}{clause}") {
        return None;
    }
    let mut names = Names { is_row_filter: true, ..Names::default() };
    let filter = match &select.selection {
        Some(it) => Some(Predicate { test: test(it, &mut names)?, text: it.to_string(), columns: names.columns }),
        None => None,
    };
    let parts = name.0.iter().map(|part| part.as_ident().map(written)).collect::<Option<Vec<_>>>()?;
    Some(Lookup { table: parts.join("."), column: written(column), filter })
}

/// As a pattern.
fn written(name: &Ident) -> String {
    match name.quote_style {
        Some(_) => format!("`{}`", name.value.replace('`', "``")),
        None => name.value.clone(),
    }
}

fn operand(expr: &Expr, names: &mut Names) -> Option<Operand> {
    Some(match expr {
        Expr::Identifier(name) => {
            let (written, columns) = (written(name), &mut names.columns);
            Operand::Column(columns.iter().position(|it| *it == written).unwrap_or_else(|| {
                columns.push(written);
                columns.len() - 1
            }))
        }
        Expr::Function(call) if names.is_row_filter && call.to_string().eq_ignore_ascii_case("current_user") => {
            Operand::Reader
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match operand(expr, names)? {
            Operand::Number(digits) => Operand::Number(format!("-{digits}")),
            _ => return None,
        },
        Expr::Value(literal) => match &literal.value {
            Value::SingleQuotedString(text) => Operand::Text(text.clone()),
            Value::Number(digits, _) => Operand::Number(digits.clone()),
            Value::Boolean(truth) => Operand::Boolean(*truth),
            Value::Null => Operand::Null,
            _ => return None,
        },
        _ => return None,
    })
}
