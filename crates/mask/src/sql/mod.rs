//! The IR as SQL. Each dialect spells every primitive itself, and inherits none.

mod bigquery;
mod condition;
mod databricks;
mod duckdb;
mod key_table;
mod mysql;
mod postgres;
mod quote;
mod redshift;
mod renderer;
mod snowflake;
mod trial;
mod trino;
mod user_sql;

use std::fmt;

use crate::compile::compile;
use crate::ir::{Binary, Unary};
use crate::{Mask, MaskMismatch, Type, Value};
pub use condition::Named;
pub use trial::Trial;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Snowflake,
    Postgres,
    Duckdb,
    Trino,
    Athena,
    Bigquery,
    Redshift,
    Databricks,
    Mysql,
}

impl Dialect {
    pub const ALL: [Dialect; 9] = {
        let [a, b, c, d, e, f, g, h] = Dialect::OF_DBT;
        [a, b, c, d, e, f, g, h, Dialect::Mysql]
    };

    /// Those of the dbt adapters whose projects bokashi reads.
    pub const OF_DBT: [Dialect; 8] = [
        Dialect::Snowflake,
        Dialect::Postgres,
        Dialect::Duckdb,
        Dialect::Trino,
        Dialect::Athena,
        Dialect::Bigquery,
        Dialect::Redshift,
        Dialect::Databricks,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Dialect::Snowflake => "snowflake",
            Dialect::Postgres => "postgres",
            Dialect::Duckdb => "duckdb",
            Dialect::Trino => "trino",
            Dialect::Athena => "athena",
            Dialect::Bigquery => "bigquery",
            Dialect::Redshift => "redshift",
            Dialect::Databricks => "databricks",
            Dialect::Mysql => "mysql",
        }
    }

    pub fn named(name: &str) -> Option<Dialect> {
        Dialect::ALL.into_iter().find(|dialect| dialect.name().eq_ignore_ascii_case(name))
    }

    fn spelling(self) -> &'static dyn SqlDialect {
        match self {
            Dialect::Snowflake => &snowflake::Snowflake,
            Dialect::Postgres => &postgres::Postgres,
            Dialect::Duckdb => &duckdb::Duckdb,
            Dialect::Trino => &trino::Trino { is_athena: false },
            Dialect::Athena => &trino::Trino { is_athena: true },
            Dialect::Bigquery => &bigquery::Bigquery,
            Dialect::Redshift => &redshift::Redshift,
            Dialect::Databricks => &databricks::Databricks,
            Dialect::Mysql => &mysql::Mysql,
        }
    }

    /// The quoted name.
    pub fn identifier(self, ident: &Ident) -> Sql {
        Sql(match self {
            Dialect::Snowflake => quote::doubled('"', &ident.in_snowflake()),
            _ => self.spelling().identifier(&ident.name),
        })
    }

    /// The quoted parts of a qualified name.
    pub fn path(self, parts: &[Ident]) -> Sql {
        Sql(parts.iter().map(|part| self.identifier(part).0).collect::<Vec<_>>().join("."))
    }

    /// The quoted text.
    pub fn text(self, text: &str) -> Sql {
        Sql(self.spelling().text(text))
    }
}

/// The name of a column, table or schema. It reaches SQL only quoted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ident {
    name: String,
    follows_engine_case: bool,
}

impl Ident {
    /// A name as a catalog holds it.
    pub fn exact(name: &str) -> Ident {
        Ident { name: name.into(), follows_engine_case: false }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// As Snowflake's catalog holds it.
    pub fn in_snowflake(&self) -> String {
        if self.follows_engine_case { self.name.to_ascii_uppercase() } else { self.name.clone() }
    }

    /// A name as a person types it: plain lower case means what the engine would read unquoted,
    /// and anything else, or anything in backticks, is exact.
    pub fn typed(name: &str) -> Ident {
        match name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) {
            Some(exact) => Ident::exact(exact),
            None => Ident {
                name: name.into(),
                follows_engine_case: name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'$')),
            },
        }
    }
}

/// SQL text in which every name and value is quoted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sql(String);

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The column that an expression masks.
#[derive(Debug)]
pub struct Column {
    pub name: Ident,
    pub ty: Type,
    /// The type of the mask's `by` column, if it has one.
    pub by_type: Type,
}

#[derive(Debug, thiserror::Error)]
pub enum SqlError {
    #[error(transparent)]
    MaskMismatch(#[from] MaskMismatch),
    #[error("{} has no {feature}", dialect.name())]
    Unsupported { dialect: Dialect, feature: &'static str },
    #[error("the `sql` mask has neither `{}` nor `default`", .0.name())]
    NoUserSql(Dialect),
}

/// One expression that masks the column. Keyed masks read K from column `k` of `key_table`.
pub fn render(mask: &Mask, column: &Column, key_table: &[Ident], dialect: Dialect) -> Result<Sql, SqlError> {
    render_with(mask, column, KeySource::Table(dialect.path(key_table)), dialect)
}

/// The same, but K is what the function returns.
pub fn render_calling(mask: &Mask, column: &Column, function: &[Ident], dialect: Dialect) -> Result<Sql, SqlError> {
    render_with(mask, column, KeySource::Function(dialect.path(function)), dialect)
}

enum KeySource {
    Table(Sql),
    Function(Sql),
    /// The column `k` of the row itself.
    Column,
}

fn render_with(mask: &Mask, column: &Column, key: KeySource, dialect: Dialect) -> Result<Sql, SqlError> {
    let input = dialect.identifier(&column.name).0;
    if let Mask::Sql { default, dialects } = mask {
        let own = dialects.iter().find(|(written_for, _)| *written_for == dialect).map(|(_, text)| text);
        let text = own.or(default.as_ref()).ok_or(SqlError::NoUserSql(dialect))?;
        return Ok(Sql(user_sql::substitute(text, &input, dialect)));
    }
    let program = compile(mask, &column.ty, &column.by_type)?;
    let by = mask.by().map(|by| dialect.identifier(&Ident::typed(by)).0).unwrap_or_default();
    renderer::render(&program, dialect.spelling(), input, by, &key)
        .map(Sql)
        .map_err(|Lacks(feature)| SqlError::Unsupported { dialect, feature })
}

/// What a dialect cannot do, to follow "has no".
struct Lacks(&'static str);

type Spelled = Result<String, Lacks>;

/// Operands arrive as self-contained SQL, and results must be self-contained too.
trait SqlDialect {
    fn identifier(&self, name: &str) -> String;
    fn text(&self, text: &str) -> String;
    fn type_name(&self, ty: &Type) -> Spelled;
    /// Text, integers, booleans and floats never arrive here.
    fn literal(&self, value: &Value) -> Spelled;
    fn substr(&self) -> &'static str {
        "substr"
    }
    fn unary(&self, op: &Unary, x: &str) -> Spelled;
    fn binary(&self, op: Binary, a: &str, b: &str) -> String;
    /// Two texts as one. The result need not be self-contained.
    fn joined(&self, a: &str, b: &str) -> String {
        format!("{a} || {b}")
    }
    /// A text's size in bytes, where that is known to be quicker than counting its characters.
    fn byte_length(&self, _: &str) -> Option<String> {
        None
    }
    /// The first bytes of a text's SHA-256 in hex, where cutting the bytes is known to be quicker than cutting the digits.
    fn cut_sha256(&self, _: &str, _bytes: u32) -> Option<String> {
        None
    }
    fn each_element(&self, variable: &str, array: &str, body: &str) -> Spelled;
    fn sharing(&self) -> Sharing;
    /// Whether a table takes timestamps of one precision only, so that a mask must give its column's own.
    fn fixes_precision(&self) -> bool {
        false
    }
}

/// How a dialect names a value inside an expression.
#[derive(Clone, Copy)]
enum Sharing {
    /// It cannot, and the value's SQL is repeated.
    Repeat,
    Subquery(Bind),
    /// The same, but no subquery may stand inside it, so the key is read outside.
    Lambda(Bind),
    /// The same, where the time to compile lambdas grows exponentially with their depth.
    FlatLambda(Bind),
    /// The key is named too if it is read often, since a query may hold only so many subqueries.
    Variable(Bind),
}

/// Takes the variable, its value and the body.
type Bind = fn(&str, &str, &str) -> String;
