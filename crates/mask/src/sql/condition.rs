//! A condition in the SQL of PostgreSQL, MySQL, Snowflake or Trino.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::mysql::exact_text;
use crate::{Conventions, Dialect, Lookup, Operand, Predicate, Test, Type, parse_as};

/// What a condition names, and only a place can spell.
#[derive(Clone, Copy)]
pub enum Named<'a> {
    /// By its position in `Predicate::columns`.
    Column(usize),
    Table(&'a Lookup),
    /// A column of that table, as it is written.
    Mapped(&'a Lookup, &'a str),
    Reader,
}

type Spell<'a, 'p, E> = &'a dyn Fn(Named<'p>) -> Result<String, E>;
type Types<'a> = &'a dyn Fn(usize) -> Option<Type>;

impl Predicate {
    pub fn to_sql<'p, E>(&'p self, dialect: Dialect, spell: Spell<'_, 'p, E>) -> Result<String, E> {
        self.to_typed_sql(dialect, spell, &|_| None)
    }

    /// For an engine that does not read a text as the type of the column that it is compared with. `types` gives those.
    pub fn to_typed_sql<'p, E>(&'p self, dialect: Dialect, spell: Spell<'_, 'p, E>, types: Types) -> Result<String, E> {
        test(&self.test, dialect, spell, types)
    }
}

/// `None` if it can stay a text. A moment without a zone is in UTC, and not in a zone that its reader chooses.
fn typed_literal(text: &str, ty: &Type, dialect: Dialect) -> Option<String> {
    let spelling = dialect.spelling();
    match ty {
        Type::Text { .. } => None,
        Type::TimestampTz => spelling.literal(&parse_as(text, ty, Conventions::default()).ok()?).ok(),
        _ => Some(format!("cast({} as {})", dialect.text(text), spelling.type_name(ty).ok()?)),
    }
}

fn test<'p, E>(condition: &'p Test, dialect: Dialect, spell: Spell<'_, 'p, E>, types: Types) -> Result<String, E> {
    let value = |operand: &Operand| match operand {
        Operand::Column(column) => spell(Named::Column(*column)),
        // Most of its collations hold `a` and `A` equal, and a copy does not.
        Operand::Text(text) if dialect == Dialect::Mysql => Ok(exact_text(&dialect.text(text).0)),
        Operand::Text(text) => Ok(dialect.text(text).to_string()),
        Operand::Number(digits) => Ok(format!("({digits})")),
        Operand::Boolean(truth) => Ok(truth.to_string()),
        Operand::Null => Ok("null".into()),
        Operand::Reader => spell(Named::Reader),
    };
    let joined = |tests: &'p [Test], word: &str| -> Result<String, E> {
        Ok(tests.iter().map(|it| test(it, dialect, spell, types)).collect::<Result<Vec<_>, E>>()?.join(word))
    };
    let sql = match condition {
        Test::IsTrue(operand) => format!("{} = true", value(operand)?),
        Test::IsNull(operand) => format!("{} is null", value(operand)?),
        Test::Compare(left, orders, right) => {
            let operator = match orders[..] {
                [Equal] => "=",
                [Less] => "<",
                [Greater] => ">",
                [Less, Equal] => "<=",
                [Equal, Greater] => ">=",
                _ => "<>",
            };
            // Copies order text by its characters' numbers. The server drops this from a literal of another type.
            let side = |it: &Operand, other: &Operand| match (it, other) {
                (Operand::Text(text), Operand::Column(at))
                    if let Some(typed) = types(*at).and_then(|ty| typed_literal(text, &ty, dialect)) =>
                {
                    Ok(typed)
                }
                (Operand::Text(_), _) if dialect == Dialect::Postgres && !["=", "<>"].contains(&operator) => {
                    Ok(format!("({} collate \"C\")", value(it)?))
                }
                _ => value(it),
            };
            format!("{} {operator} {}", side(left, right)?, side(right, left)?)
        }
        Test::Like(operand, pattern) if dialect == Dialect::Snowflake => {
            format!("collate(cast({} as varchar), '') like {}", value(operand)?, dialect.text(pattern))
        }
        Test::Like(operand, pattern) if dialect == Dialect::Mysql => {
            format!("{} like {} escape '!'", exact_text(&value(operand)?), dialect.text(&pattern.replace('!', "!!")))
        }
        Test::Like(operand, pattern) if dialect == Dialect::Trino => {
            format!("cast({} as varchar) like {}", value(operand)?, dialect.text(pattern))
        }
        Test::Like(operand, pattern) => {
            let pattern = Dialect::Postgres.text(&pattern.replace('\\', "\\\\"));
            format!("cast({} as text) collate \"C\" like {pattern}", value(operand)?)
        }
        Test::In(operand, lookup) => format!("{} in ({})", value(operand)?, subquery(lookup, dialect, spell)?),
        Test::Not(inner) => format!("not {}", test(inner, dialect, spell, types)?),
        Test::All(tests) => joined(tests, " and ")?,
        Test::Any(tests) => joined(tests, " or ")?,
    };
    Ok(format!("({sql})"))
}

fn subquery<'p, E>(lookup: &'p Lookup, dialect: Dialect, spell: Spell<'_, 'p, E>) -> Result<String, E> {
    let column = |written: &'p str| Ok(format!("mapping.{}", spell(Named::Mapped(lookup, written))?));
    let table = spell(Named::Table(lookup))?;
    let query = format!("select {} from {table} as mapping", column(&lookup.column)?);
    let Some(filter) = &lookup.filter else { return Ok(query) };
    let inside = |named| if let Named::Column(at) = named { column(&filter.columns[at]) } else { spell(named) };
    Ok(format!("{query} where {}", filter.to_sql(dialect, &inside)?))
}
