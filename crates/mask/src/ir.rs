//! The expression language in which each mask is written once.
//!
//! It holds only primitives that give the same bytes on every engine, under the conditions noted
//! on each. Every operator but `IsNull` gives NULL for a NULL operand.

use crate::{Type, Unit, Value};

/// A mask compiled for one column type.
#[derive(Debug, Clone)]
pub(crate) struct Program {
    pub body: Expr,
    /// The mask name from which `Expr::Key` is derived; `None` means K itself.
    pub key_name: Option<&'static str>,
}

#[derive(Debug, Clone)]
pub(crate) enum Expr {
    /// The column being masked.
    Input,
    /// The mask's `by` column.
    By,
    Key,
    /// The value of an enclosing `Let` or `EachElement`.
    Variable(Variable),
    /// Not NULL and not an array.
    Literal(Value),
    Null(Type),
    /// Names a value that the body uses several times.
    Let(Variable, Box<Expr>, Box<Expr>),
    /// Maps the body over an array; a NULL array stays NULL.
    EachElement(Variable, Box<Expr>, Box<Expr>),
    /// The first branch whose condition is true, else the last operand.
    Case(Vec<(Expr, Expr)>, Box<Expr>),
    /// NULL and `''` as they are, and the second operand for any other text.
    UnlessBlank(Box<Expr>, Box<Expr>),
    /// Code points from a start of 1 or more; without a count, to the end.
    Substr(Box<Expr>, Box<Expr>, Option<u32>),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
}

pub(crate) type Variable = u32;

#[derive(Debug, Clone)]
pub(crate) enum Unary {
    IsNull,
    /// UTF-8 in, lower-case hex out.
    Sha256Hex,
    Sha1Hex,
    /// Exactly 15 hex digits, as an integer.
    Hex60,
    /// In code points.
    Length,
    /// Of the first occurrence, from 1; 0 if there is none.
    Position(char),
    Remove(char),
    /// The first match of `domain::PATTERN`, or `''`. For NULL, engines may give `''` too.
    MatchDomain,
    /// Strips these characters from both ends.
    Trim(&'static str),
    /// Maps characters one to one; none occurs twice in `from`.
    Translate {
        from: String,
        to: String,
    },
    /// The canonical text of this type: text, integer, UUID or date.
    ToText(Type),
    /// Only of a value that the type can hold.
    Cast(Type),
    /// Of a double.
    Floor,
    /// Whole days since 1970-01-01.
    EpochDay,
    Truncate(Unit, Clock),
    /// A zoned timestamp as a plain one in UTC, and back.
    ToUtc,
    FromUtc,
}

/// Operands have one type, and results stay within it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Binary {
    Concat,
    Equal,
    /// Not on text, whose order differs between engines.
    Less,
    Add,
    Subtract,
    Multiply,
    /// Of integers that are not negative, rounded down.
    Quotient,
    /// Of doubles.
    Divide,
    /// Has the sign of the dividend.
    Remainder,
    AddDays(Clock),
}

/// Which kind of unzoned time an operator takes.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Clock {
    Date,
    Timestamp,
}

impl Expr {
    pub fn text(text: impl Into<String>) -> Expr {
        Expr::Literal(Value::Text(text.into()))
    }

    pub fn integer(number: impl Into<i64>) -> Expr {
        Expr::Literal(Value::Integer(number.into()))
    }

    pub fn case(branches: impl Into<Vec<(Expr, Expr)>>, otherwise: Expr) -> Expr {
        Expr::Case(branches.into(), Box::new(otherwise))
    }

    pub fn apply(&self, op: Unary) -> Expr {
        Expr::Unary(op, Box::new(self.clone()))
    }

    pub fn with(&self, op: Binary, right: Expr) -> Expr {
        Expr::Binary(op, Box::new(self.clone()), Box::new(right))
    }

    pub fn concat(&self, right: Expr) -> Expr {
        self.with(Binary::Concat, right)
    }

    pub fn plus(&self, right: Expr) -> Expr {
        self.with(Binary::Add, right)
    }

    pub fn minus(&self, right: Expr) -> Expr {
        self.with(Binary::Subtract, right)
    }

    pub fn less(&self, right: Expr) -> Expr {
        self.with(Binary::Less, right)
    }

    pub fn cast(&self, to: &Type) -> Expr {
        self.apply(Unary::Cast(to.clone()))
    }

    pub fn substr(&self, start: Expr, count: Option<u32>) -> Expr {
        Expr::Substr(Box::new(self.clone()), Box::new(start), count)
    }

    pub fn prefix(&self, count: u32) -> Expr {
        self.substr(Expr::integer(1), Some(count))
    }

    /// Written with CASE because `greatest` skips NULL on some engines.
    pub fn clamp(&self, min: Value, max: Value) -> Expr {
        let (min, max) = (Expr::Literal(min), Expr::Literal(max));
        Expr::case([(self.less(min.clone()), min), (max.less(self.clone()), max)], self.clone())
    }

    /// Whether this expression or any within it passes the test.
    pub fn contains(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self)
            || match self {
                Expr::Input | Expr::By | Expr::Key | Expr::Variable(_) | Expr::Literal(_) | Expr::Null(_) => false,
                Expr::Unary(_, operand) => operand.contains(test),
                Expr::Let(_, a, b)
                | Expr::EachElement(_, a, b)
                | Expr::UnlessBlank(a, b)
                | Expr::Substr(a, b, _)
                | Expr::Binary(_, a, b) => a.contains(test) || b.contains(test),
                Expr::Case(branches, otherwise) => {
                    otherwise.contains(test) || branches.iter().any(|(a, b)| a.contains(test) || b.contains(test))
                }
            }
    }
}

/// Hands out variables that no other binding of the program uses.
#[derive(Default)]
pub(crate) struct Scope(std::cell::Cell<Variable>);

impl Scope {
    pub fn fresh(&self) -> Variable {
        self.0.set(self.0.get() + 1);
        self.0.get()
    }

    /// Computes `value` once, however often `body` uses it.
    pub fn share(&self, value: Expr, body: impl FnOnce(Expr) -> Expr) -> Expr {
        let variable = self.fresh();
        Expr::Let(variable, Box::new(value), Box::new(body(Expr::Variable(variable))))
    }
}
