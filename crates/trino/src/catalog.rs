//! A schema's or a catalog's tables, in a number of queries that does not grow with them.

use std::collections::BTreeMap;
use std::fmt;

use bokashi_mask::Type;
use bokashi_policy::{Code, Name, Path, Problem, TableName};

use super::connect::Session;
use super::{ident, literal, qualified};
use bokashi_connector::copy::CopyMark;
use bokashi_connector::marks::Mark;
use bokashi_connector::{Provenance, joined};

pub(super) struct Table {
    pub catalog: String,
    pub schema: String,
    pub name: String,
    pub is_view: bool,
    pub comment: Option<String>,
    /// Empty if Trino cannot open it.
    pub columns: Vec<Column>,
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub declared: String,
    pub ty: Type,
    pub is_required: bool,
}

impl Column {
    /// The digits of a second that its timestamps have.
    pub fn precision(&self) -> Option<u8> {
        self.declared.split_once("timestamp(")?.1.split_once(')')?.0.parse().ok()
    }

    pub fn is_finer_than_microseconds(&self) -> bool {
        (7..=12).any(|digits| ["time", "timestamp"].iter().any(|it| self.declared.contains(&format!("{it}({digits})"))))
    }
}

pub(super) fn type_of(declared: &str) -> Type {
    match declared.strip_prefix("array(").and_then(|rest| rest.strip_suffix(')')) {
        Some(element) => Type::Array(type_of(element).into()),
        None if declared == "varbinary" => Type::Binary,
        None => Type::parse(declared).unwrap_or(Type::Other(declared.into())),
    }
}

/// The name of the catalog's connector.
pub(super) fn connector(session: &Session, catalog: &str) -> Result<String, Problem> {
    let all = session.texts("select catalog_name, connector_name from system.metadata.catalogs")?;
    let found = all.iter().find(|[name, _]| name == catalog).map(|[_, connector]| connector.clone());
    found.ok_or_else(|| {
        Code::PermissionDenied
            .error(format!("Trino has no catalog `{catalog}` that this user may see"))
            .suggest(catalog, all.iter().map(|[name, _]| name.as_str()))
    })
}

/// The digits of a second that a catalog's timestamps must have, without a zone and with one, if it is particular.
pub(super) fn precisions(session: &Session, catalog: &str, connector: &str) -> Result<[Option<u8>; 2], Problem> {
    Ok(match connector {
        "delta_lake" => [Some(6), Some(3)],
        "hive" => {
            let property = format!("{catalog}.timestamp_precision");
            let settings = session.texts(&format!("show session like {}", literal(&property)))?;
            let unit = settings.iter().find(|[name, _]| *name == property).map(|[_, unit]| unit.as_str());
            let units = [("MILLISECONDS", 3), ("MICROSECONDS", 6), ("NANOSECONDS", 9)];
            [units.into_iter().find(|(name, _)| Some(*name) == unit).map(|(_, digits)| digits), None]
        }
        _ => [None; 2],
    })
}

pub(super) fn schemas(session: &Session, catalog: &str) -> Result<Vec<String>, Problem> {
    Ok(session.texts(&format!("show schemas from {}", ident(catalog)))?.into_iter().map(|[name]| name).collect())
}

/// Of the table's masked columns, in any order of rows.
pub(super) fn checksum(
    session: &Session,
    (stored, columns): (&str, &[Column]),
    provenance: &Provenance,
) -> Result<Option<String>, Problem> {
    let masked = columns.iter().filter(|it| provenance.masked_columns().any(|name| name == it.name));
    // Not every type can be hashed.
    let cell = |it: &Column| format!("{}{}", ident(&it.name), if let Type::Other(_) = it.ty { " is null" } else { "" });
    let cells = joined(masked.map(cell));
    let query = format!("select coalesce(to_hex(checksum(row({cells}))), '') from {stored}");
    let rows = (!cells.is_empty()).then(|| session.texts(&query)).transpose()?;
    Ok(rows.and_then(|mut rows| rows.pop()).map(|[checksum]| checksum))
}

impl Table {
    /// With no `schema`, those of the whole catalog.
    pub fn list(session: &Session, catalog: &str, schema: &str) -> Result<Vec<Table>, Problem> {
        let views = qualified([catalog, "information_schema"]);
        let named = if schema.is_empty() { "<> 'information_schema'".into() } else { format!("= {}", literal(schema)) };
        let queries = [
            format!("select table_schema, table_name, table_type from {views}.tables where table_schema {named}"),
            format!(
                "select schema_name, table_name, comment from system.metadata.table_comments \
                where catalog_name = {} and schema_name {named}",
                literal(catalog)
            ),
            format!(
                "select table_schema, table_name, column_name, data_type, is_nullable from {views}.columns \
                where table_schema {named} order by ordinal_position"
            ),
        ];
        let mut results = session.each(&queries, |query| session.texts::<5>(query))?.into_iter();
        let [kinds, comments, columns] = [(); 3].map(|()| results.next().unwrap_or_default());
        let listed = |[schema, name, kind, ..]: [String; 5]| {
            let (key, catalog, is_view) = ([schema.clone(), name.clone()], catalog.into(), kind == "VIEW");
            (key, Table { catalog, schema, name, is_view, comment: None, columns: Vec::new() })
        };
        let mut tables = BTreeMap::from_iter(kinds.into_iter().map(listed));
        for [schema, table, comment, ..] in comments {
            tables.entry([schema, table]).and_modify(|table| table.comment = Some(comment));
        }
        for [schema, table, name, declared, nullable] in columns {
            let column = Column { name, ty: type_of(&declared), declared, is_required: nullable == "NO" };
            tables.entry([schema, table]).and_modify(|table| table.columns.push(column));
        }
        Ok(tables.into_values().collect())
    }

    pub fn path(&self) -> Path {
        Path { schema: self.schema.clone(), name: self.name.clone() }
    }

    pub fn described(&self) -> bokashi_policy::Table {
        let columns = self.columns.iter().map(|column| Name::new(&column.name)).collect();
        bokashi_policy::Table { name: self.table_name(), columns, computed: Vec::new(), is_read: false }
    }

    pub fn sql(&self) -> String {
        qualified([&*self.catalog, &self.schema, &self.name])
    }

    pub fn table_name(&self) -> TableName {
        TableName::in_schema(&self.catalog, &self.schema, &self.name)
    }

    pub fn columns_digest(&self) -> String {
        CopyMark::digest_of(self.columns.iter().map(|column| &column.name))
    }

    /// If `copy` wrote it.
    pub fn copy_mark(&self) -> Option<CopyMark> {
        CopyMark::read(self.comment.as_deref()).filter(|mark| mark.table == self.sql())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}
