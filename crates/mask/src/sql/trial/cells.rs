//! How a dialect writes rows of constants, and shows and compares a value of any type.

use crate::ir::Unary;
use crate::sql::{Dialect, Lacks, Spelled, renderer};
use crate::value::{FIRST_DAY, LAST_DAY, day_of_nanos};
use crate::{NANOS_PER_DAY, Type, Value};

impl Dialect {
    /// Whether the engine has columns of the type, on which masks can work.
    pub(super) fn has(self, ty: &Type) -> Result<(), Lacks> {
        match (self, ty) {
            (Dialect::Snowflake | Dialect::Bigquery, Type::Real) => Err(Lacks("4-byte floats")),
            (Dialect::Mysql, Type::TimestampTz) => Err(Lacks("constants of a time with a zone")),
            (_, Type::Array(_)) => self.spelling().each_element("", "", "").map(drop),
            _ => self.spelling().type_name(ty).map(drop),
        }
    }

    /// Whether such a column can hold the value. One that it cannot would fail the whole query.
    pub(super) fn holds(self, value: &Value, ty: &Type) -> bool {
        let has_any_year = matches!(self, Dialect::Postgres | Dialect::Duckdb);
        let has_subnormals = !matches!(self, Dialect::Snowflake | Dialect::Redshift);
        match value {
            Value::Date { days } => has_any_year || (FIRST_DAY..=LAST_DAY).contains(days),
            Value::Timestamp { nanos } | Value::TimestampTz { nanos } => {
                self.holds(&Value::Date { days: day_of_nanos(*nanos) }, ty)
            }
            Value::Real(number) if self == Dialect::Mysql => number.is_finite(),
            Value::Double(number) if self == Dialect::Mysql => number.is_finite(),
            Value::Real(number) => has_subnormals || !number.is_subnormal(),
            Value::Double(number) => has_subnormals || !number.is_subnormal(),
            // Its widths count bytes.
            Value::Text(text) if self == Dialect::Redshift && *ty != Type::TEXT => text.is_ascii(),
            _ => true,
        }
    }

    pub(super) fn cast(self, sql: &str, ty: &Type) -> Spelled {
        Ok(format!("cast({sql} as {})", self.spelling().type_name(ty)?))
    }

    pub(super) fn constant(self, value: &Value, ty: &Type) -> Spelled {
        let spelling = self.spelling();
        match (value, ty) {
            (Value::Null, _) => Ok("null".into()),
            (Value::Array(elements), _) => {
                let elements = elements.iter().map(|element| self.constant(element, ty.element()));
                let elements = elements.collect::<Result<Vec<_>, _>>()?.join(", ");
                match self {
                    Dialect::Bigquery => Ok(format!("{}[{elements}]", spelling.type_name(ty)?)),
                    Dialect::Databricks => self.cast(&format!("array({elements})"), ty),
                    _ => self.cast(&format!("array[{elements}]"), ty),
                }
            }
            (Value::Real(number), _) => self.cast(&self.constant(&Value::Double((*number).into()), &Type::Double)?, ty),
            (Value::Double(number), _) if number.is_infinite() && self != Dialect::Snowflake => {
                self.cast(if *number < 0.0 { "'-Infinity'" } else { "'Infinity'" }, ty)
            }
            (_, Type::Uuid | Type::Json) => {
                spelling.unary(&Unary::Cast(ty.clone()), &renderer::literal(spelling, value)?)
            }
            _ => renderer::literal(spelling, value),
        }
    }

    /// The same, but a zoned time is written nine hours east: some engines keep its offset, and masks must not.
    pub(super) fn input(self, value: &Value, ty: &Type) -> Spelled {
        match value {
            Value::TimestampTz { nanos } if day_of_nanos(*nanos) < LAST_DAY => {
                let local = Value::TimestampTz { nanos: nanos + NANOS_PER_DAY * 9 / 24 };
                Ok(self.constant(&local, ty)?.replace("+00", "+09"))
            }
            _ => self.constant(value, ty),
        }
    }

    /// A relation to stand after FROM. Its first row gives the columns their types.
    pub(super) fn relation(self, alias: &str, columns: &[(String, String)], rows: &[Vec<String>]) -> String {
        let listed = |each: &dyn Fn(&(String, String)) -> String| Vec::from_iter(columns.iter().map(each)).join(", ");
        let (names, fields) = (listed(&|(name, _)| name.clone()), listed(&|(name, ty)| format!("{name} {ty}")));
        let tuples = || Vec::from_iter(rows.iter().map(|row| format!("({})", row.join(", ")))).join(",\n");
        match self {
            Dialect::Postgres | Dialect::Duckdb | Dialect::Databricks => {
                format!("(values\n{}) as {alias} ({names})", tuples())
            }
            // Over VALUES, its planner would paste the masks into each row.
            Dialect::Trino | Dialect::Athena => format!("unnest(array[\n{}]) as {alias} ({names})", tuples()),
            Dialect::Bigquery => format!("unnest(array<struct<{fields}>>[\n{}]) as {alias}", tuples()),
            // One takes few functions in VALUES, and the others have no VALUES in FROM that all versions read.
            Dialect::Snowflake | Dialect::Redshift | Dialect::Mysql => {
                let first =
                    rows.iter().take(1).flatten().zip(columns).map(|(cell, (name, _))| format!("{cell} as {name}"));
                let others = rows.iter().skip(1).map(|row| format!("\nunion all select {}", row.join(", ")));
                format!("(\nselect {}{}) as {alias}", Vec::from_iter(first).join(", "), String::from_iter(others))
            }
        }
    }

    /// The value as text, in the engine's own spelling.
    pub(super) fn shown(self, x: &str, ty: &Type) -> Spelled {
        use Dialect::*;
        let spelling = self.spelling();
        let unless_null = |sql: String| format!("case when {x} is not null then {sql} end");
        Ok(match (ty, self) {
            (Type::Boolean, _) => format!("case when {x} then 'true' when not {x} then 'false' end"),
            (Type::Json, Trino | Athena) => format!("json_format({x})"),
            (Type::Json, Snowflake | Databricks) => format!("to_json({x})"),
            (Type::Json, Bigquery) => unless_null(format!("to_json_string({x})")),
            (Type::Json, Redshift) => format!("json_serialize({x})"),
            (Type::Binary, Postgres) => format!("encode({x}, 'hex')"),
            (Type::Binary, Snowflake) => format!("to_char({x}, 'HEX')"),
            (Type::Binary, Duckdb | Databricks | Mysql) => format!("hex({x})"),
            (Type::Binary, Trino | Athena | Bigquery | Redshift) => format!("to_hex({x})"),
            (Type::Array(element), _) => {
                let each = format!("coalesce('<' || {} || '>', 'NULL')", self.shown("item", element)?);
                let join = if matches!(self, Trino | Athena | Databricks) { "array_join" } else { "array_to_string" };
                unless_null(format!(
                    "'[' || coalesce({join}({}, ', '), '') || ']'",
                    spelling.each_element("item", x, &each)?
                ))
            }
            _ => spelling.unary(&Unary::ToText(ty.clone()), x)?,
        })
    }

    /// True if neither is NULL and they are the same.
    pub(super) fn same(self, a: &str, b: &str, ty: &Type) -> Spelled {
        match ty {
            // `=` may ignore letter case or trailing spaces, or not exist.
            Type::Text { .. } | Type::Uuid | Type::Json | Type::Binary | Type::Array(_) => {
                // Showing a UUID would fold its case.
                let text = |x| if *ty == Type::Uuid { self.cast(x, &Type::TEXT) } else { self.shown(x, ty) };
                let digest = |x| self.spelling().unary(&Unary::Sha256Hex, &text(x)?);
                Ok(format!("{} = {} and {} = {}", text(a)?, text(b)?, digest(a)?, digest(b)?))
            }
            _ => Ok(format!("{a} = {b}")),
        }
    }
}
