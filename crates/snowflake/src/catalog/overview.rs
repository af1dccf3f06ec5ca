//! The columns and grants of many tables at once, from INFORMATION_SCHEMA.
//!
//! Its views show only what the role has a privilege on, and say less than DESCRIBE and SHOW GRANTS. So whatever they
//! leave in doubt is asked table by table.

use std::collections::HashMap;

use serde::Deserialize;

use super::{Column, Grant, Table};
use crate::connect::{Failure, Session};
use crate::ident;

/// Up to so many tables, each is asked about by itself.
pub(crate) const FEW_TABLES: usize = 20;

/// By schema and table.
pub(crate) type ByTable<T> = HashMap<[String; 2], Vec<T>>;

#[derive(Deserialize)]
struct Located<T> {
    table_schema: String,
    table_name: String,
    #[serde(flatten)]
    row: T,
}

#[derive(Deserialize)]
struct ColumnRow {
    column_name: String,
    data_type: String,
    is_nullable: String,
    kind: Option<String>,
    character_maximum_length: Option<String>,
    numeric_precision: Option<String>,
    numeric_scale: Option<String>,
    datetime_precision: Option<String>,
}

/// Nothing if the account refuses the query, as it does when the answer would be too long.
fn by_table<T: serde::de::DeserializeOwned>(session: &Session, query: &str) -> Result<ByTable<T>, Failure> {
    let rows =
        session.rows::<Located<T>>(query).or_else(|it| if it.is_refusal() { Ok(Vec::new()) } else { Err(it) })?;
    let mut tables = ByTable::<T>::new();
    rows.into_iter().for_each(|it| tables.entry([it.table_schema, it.table_name]).or_default().push(it.row));
    Ok(tables)
}

impl ColumnRow {
    /// `None` if only DESCRIBE gives its type. A structured OBJECT or ARRAY looks like a plain one here.
    fn column(self) -> Option<Column> {
        let declared = match self.data_type.as_str() {
            "TEXT" => format!("VARCHAR({})", self.character_maximum_length?),
            "NUMBER" => format!("NUMBER({},{})", self.numeric_precision?, self.numeric_scale?),
            name @ ("TIME" | "TIMESTAMP_NTZ" | "TIMESTAMP_LTZ" | "TIMESTAMP_TZ") => {
                format!("{name}({})", self.datetime_precision?)
            }
            name @ ("FLOAT" | "BOOLEAN" | "DATE" | "VARIANT" | "GEOGRAPHY" | "GEOMETRY") => name.into(),
            _ => return None,
        };
        let column =
            Column { name: self.column_name, declared, is_required: self.is_nullable == "NO", ..Column::default() };
        (self.kind.as_deref() == Some("COLUMN")).then_some(column)
    }
}

/// Their names and types, which is all that masks need. Nothing unless DESCRIBE agrees on one of them.
pub(crate) fn columns(session: &Session, tables: &[&Table]) -> Result<ByTable<Column>, Failure> {
    let Some(Table { database, .. }) = tables.first().filter(|_| tables.len() > FEW_TABLES) else {
        return Ok(ByTable::new());
    };
    let query = format!(
        "select table_schema, table_name, column_name, data_type, is_nullable, kind, character_maximum_length, numeric_precision, \
        numeric_scale, datetime_precision from {}.information_schema.columns order by ordinal_position",
        ident(database)
    );
    let whole = |(table, rows): (_, Vec<ColumnRow>)| {
        Some((table, rows.into_iter().map(ColumnRow::column).collect::<Option<_>>()?))
    };
    let found = ByTable::<Column>::from_iter(by_table(session, &query)?.into_iter().filter_map(whole));
    let listed = tables.iter().filter_map(|it| Some((it, found.get(&[it.schema.clone(), it.name.clone()])?)));
    let Some((widest, columns)) = listed.max_by_key(|(_, columns)| columns.len()) else { return Ok(found) };
    let shape = |columns: &[Column]| Vec::from_iter(columns.iter().map(|it| format!("{} {}", it.name, it.sql_type())));
    let agrees = shape(&Table::columns_of(session, "table", &widest.sql())?) == shape(columns);
    Ok(if agrees { found } else { ByTable::new() })
}

/// It lacks the inherited ones.
pub(crate) fn grants(session: &Session, database: &str) -> Result<ByTable<Grant>, Failure> {
    let query = format!(
        "select object_schema as table_schema, object_name as table_name, privilege_type as privilege, granted_to, \
        grantee as grantee_name, iff(is_grantable = 'YES', 'true', 'false') as grant_option \
        from {}.information_schema.object_privileges \
        where object_catalog = {} and (object_type like '%TABLE' or object_type like '%VIEW')",
        ident(database),
        crate::literal(database)
    );
    by_table(session, &query)
}
