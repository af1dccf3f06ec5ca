//! The small language of conditions, which is a part of SQL.

use std::cmp::Ordering::{Equal, Greater, Less};

use bokashi_mask::{Operand, Predicate, Test};
use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::{Code, Name, Pattern, Problem};

/// In bytes. It bounds the depth of the tree.
const LONGEST: usize = 10_000;

pub fn parse_predicate(text: &str) -> Result<Predicate, Problem> {
    let invalid = |cause: &str| {
        Code::InvalidPolicy.error(format!("this condition {cause}")).help(
            "use the row's columns, literals, comparisons, `in`, `between`, `like`, `is null`, `and`, `or` and `not`",
        )
    };
    if text.len() > LONGEST {
        return Err(invalid(&format!("is longer than {LONGEST} bytes")));
    }
    let mut parser = Parser::new(&GenericDialect).try_with_sql(text).map_err(|_| invalid("cannot be read"))?;
    let parsed = parser.parse_expr().ok().filter(|_| parser.peek_token().token == Token::EOF);
    let mut columns = Vec::new();
    let test = test(&parsed.ok_or_else(|| invalid("cannot be read"))?, &mut columns);
    Ok(Predicate {
        test: test.ok_or_else(|| invalid("uses something that conditions do not have"))?,
        text: text.into(),
        columns,
    })
}

/// The position of each of its columns among these, or else the first that is not there.
pub fn positions_of<'p>(predicate: &'p Predicate, names: &[Name]) -> Result<Vec<usize>, &'p str> {
    let find = |written: &'p String| Pattern::parse(written).ok().and_then(|it| it.find(names)).ok_or(&**written);
    predicate.columns.iter().map(find).collect()
}

fn test(expr: &Expr, columns: &mut Vec<String>) -> Option<Test> {
    let unless = |negated: &bool, test: Test| if *negated { Test::Not(test.into()) } else { test };
    Some(match expr {
        Expr::Nested(inner) => test(inner, columns)?,
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => Test::Not(test(expr, columns)?.into()),
        Expr::IsNull(value) => Test::IsNull(operand(value, columns)?),
        Expr::IsNotNull(value) => Test::Not(Test::IsNull(operand(value, columns)?).into()),
        Expr::IsTrue(value) => is_exactly(true, operand(value, columns)?),
        Expr::IsFalse(value) => is_exactly(false, operand(value, columns)?),
        Expr::IsNotTrue(value) => Test::Not(is_exactly(true, operand(value, columns)?).into()),
        Expr::IsNotFalse(value) => Test::Not(is_exactly(false, operand(value, columns)?).into()),
        Expr::In { expr, target: InTarget::List(list), negated, .. } => {
            let value = operand(expr, columns)?;
            let each = list.iter().map(|it| Some(Test::Compare(value.clone(), vec![Equal], operand(it, columns)?)));
            unless(negated, Test::Any(each.collect::<Option<_>>()?))
        }
        Expr::Between { expr, negated, low, high } => {
            let value = operand(expr, columns)?;
            let from = Test::Compare(value.clone(), vec![Equal, Greater], operand(low, columns)?);
            unless(negated, Test::All(vec![from, Test::Compare(value, vec![Less, Equal], operand(high, columns)?)]))
        }
        Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
            let Operand::Text(pattern) = operand(pattern, columns)? else { return None };
            unless(negated, Test::Like(operand(expr, columns)?, pattern))
        }
        Expr::BinaryOp { left, op, right } => {
            let orders = match op {
                BinaryOperator::And => return Some(Test::All(vec![test(left, columns)?, test(right, columns)?])),
                BinaryOperator::Or => return Some(Test::Any(vec![test(left, columns)?, test(right, columns)?])),
                BinaryOperator::Eq => vec![Equal],
                BinaryOperator::NotEq => vec![Less, Greater],
                BinaryOperator::Lt => vec![Less],
                BinaryOperator::LtEq => vec![Less, Equal],
                BinaryOperator::Gt => vec![Greater],
                BinaryOperator::GtEq => vec![Equal, Greater],
                _ => return None,
            };
            Test::Compare(operand(left, columns)?, orders, operand(right, columns)?)
        }
        value => Test::IsTrue(operand(value, columns)?),
    })
}

/// It is never NULL.
fn is_exactly(truth: bool, value: Operand) -> Test {
    let is_known = Test::Not(Test::IsNull(value.clone()).into());
    Test::All(vec![is_known, Test::Compare(value, vec![Equal], Operand::Boolean(truth))])
}

fn operand(expr: &Expr, columns: &mut Vec<String>) -> Option<Operand> {
    Some(match expr {
        Expr::Identifier(name) => {
            let written = match name.quote_style {
                Some(_) => format!("`{}`", name.value.replace('`', "``")),
                None => name.value.clone(),
            };
            Operand::Column(columns.iter().position(|it| *it == written).unwrap_or_else(|| {
                columns.push(written);
                columns.len() - 1
            }))
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match operand(expr, columns)? {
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
