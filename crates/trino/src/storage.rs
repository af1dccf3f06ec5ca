//! The types that a catalog's tables can hold.

use bokashi_mask::Type;
use bokashi_policy::Problem;

use crate::catalog::{self, Column};
use crate::connect::Session;

/// Without the spaces that only fill a CHAR.
pub(super) fn unpadded(value: &str) -> String {
    format!("rtrim(cast({value} as varchar), ' ')")
}

pub(super) struct Storage {
    pub connector: String,
    /// As `catalog::precisions` gives them.
    pub precisions: [Option<u8>; 2],
}

/// The value in a type that the connector can store, and that loses nothing of it.
/// A `lakehouse` catalog may make tables of any of the three formats.
pub(super) fn widened(value: String, (ty, column): (&Type, &Column), storage: &Storage) -> String {
    let [plain, zoned] = storage.precisions.map(|digits| digits.filter(|_| digits > column.precision()));
    match (ty, &*storage.connector) {
        (Type::Array(element), _) => match widened("element".into(), (element, column), storage) {
            same if same == "element" => value,
            wider => format!("transform({value}, element -> {wider})"),
        },
        (Type::Timestamp, _) if let Some(digits) = plain => format!("cast({value} as timestamp({digits}))"),
        (Type::TimestampTz, _) if let Some(digits) = zoned => {
            format!("cast({value} as timestamp({digits}) with time zone)")
        }
        (&Type::TINYINT | &Type::SMALLINT, "iceberg" | "lakehouse") => format!("cast({value} as integer)"),
        (Type::Text { padded: true, .. }, "iceberg" | "delta_lake" | "lakehouse") => unpadded(&value),
        (Type::Json, "iceberg" | "hive" | "delta_lake" | "lakehouse") => format!("json_format({value})"),
        (Type::Uuid | Type::Time, "hive" | "delta_lake" | "lakehouse") => format!("cast({value} as varchar)"),
        _ => value,
    }
}

impl Storage {
    pub fn of(session: &Session, catalog: &str) -> Result<Storage, Problem> {
        let connector = catalog::connector(session, catalog)?;
        Ok(Storage { precisions: catalog::precisions(session, catalog, &connector)?, connector })
    }

    /// For another engine's column. `None` if only text loses nothing of it.
    pub fn declared(&self, ty: &Type) -> Option<String> {
        let connector = &*self.connector;
        let is_lake = ["iceberg", "hive", "delta_lake", "lakehouse"].contains(&connector);
        let [plain, zoned] = self.precisions.map(|digits| digits.unwrap_or(6));
        Some(match ty {
            Type::Integer { max: ..=0x7fff, .. } if !is_lake => "smallint".into(),
            Type::Integer { max: ..=0x7fff_ffff, .. } => "integer".into(),
            Type::Integer { .. } => "bigint".into(),
            Type::Decimal(Some((precision @ ..=38, scale))) if scale <= precision => {
                format!("decimal({precision}, {scale})")
            }
            Type::Real | Type::Double | Type::Boolean | Type::Date => ty.to_string(),
            Type::Binary => "varbinary".into(),
            Type::Timestamp if plain >= 6 => format!("timestamp({plain})"),
            Type::TimestampTz if zoned >= 6 && connector != "hive" => "timestamp(6) with time zone".into(),
            Type::Time if !is_lake || connector == "iceberg" => "time(6)".into(),
            Type::Uuid if !is_lake || connector == "iceberg" => "uuid".into(),
            Type::Json | Type::Array(_) if !is_lake => "json".into(),
            _ => return None,
        })
    }
}
