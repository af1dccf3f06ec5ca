//! A Parquet file's types as masks see them, and the schema of its masked copy.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use bokashi_mask::Type;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{Type as Node, TypePtr};

use super::columns::ColumnMasker;
use super::input::Input;

pub(super) fn column_types(input: &Input) -> Vec<Type> {
    let types = input.schema().fields().iter().zip(input.leaves()).map(|(field, leaves)| {
        let leaf = leaves.first().map(|&leaf| input.descriptor().column(leaf));
        type_of(field.data_type(), leaf.as_ref().and_then(|leaf| leaf.logical_type_ref()))
    });
    types.collect()
}

/// Arrow's types do not say which bytes are UUIDs and which text is JSON; `leaf` does.
pub(super) fn type_of(ty: &DataType, leaf: Option<&LogicalType>) -> Type {
    let unsigned = |max: u32| Type::Integer { min: 0, max: max.into() };
    match (ty, leaf) {
        (DataType::Utf8, Some(LogicalType::Json)) => Type::Json,
        (DataType::FixedSizeBinary(16), Some(LogicalType::Uuid)) => Type::Uuid,
        (DataType::Utf8, _) => Type::TEXT,
        (DataType::Binary, _) => Type::Binary,
        (DataType::Boolean, _) => Type::Boolean,
        (DataType::Int8, _) => Type::TINYINT,
        (DataType::Int16, _) => Type::SMALLINT,
        (DataType::Int32, _) => Type::INTEGER,
        (DataType::Int64, _) => Type::BIGINT,
        (DataType::UInt8, _) => unsigned(u8::MAX.into()),
        (DataType::UInt16, _) => unsigned(u16::MAX.into()),
        (DataType::UInt32, _) => unsigned(u32::MAX),
        (DataType::UInt64, _) => Type::Decimal(Some((20, 0))),
        (DataType::Decimal128(precision, scale @ 0..), _) => Type::Decimal(Some((*precision, *scale as u8))),
        (DataType::Float32, _) => Type::Real,
        (DataType::Float64, _) => Type::Double,
        (DataType::Date32, _) => Type::Date,
        (DataType::Time32(_) | DataType::Time64(_), _) => Type::Time,
        (DataType::Timestamp(_, None), _) => Type::Timestamp,
        (DataType::Timestamp(_, Some(_)), _) => Type::TimestampTz,
        (DataType::List(element), _) => Type::Array(type_of(element.data_type(), leaf).into()),
        (DataType::Struct(_), _) => Type::Other("struct".into()),
        (DataType::Map(..), _) => Type::Other("map".into()),
        (other, _) => Type::Other(other.to_string().to_lowercase()),
    }
}

/// A column of the copy.
pub(super) struct OutputColumn {
    pub node: TypePtr,
    pub field: Field,
}

/// A column for values of the type, and the type as which they are stored: text, if Parquet has
/// none that holds them all.
pub(super) fn new_column(name: &str, ty: &Type) -> Result<(OutputColumn, Type)> {
    let (stored, logical) = match *ty {
        Type::SMALLINT => (DataType::Int16, None),
        Type::INTEGER => (DataType::Int32, None),
        Type::BIGINT => (DataType::Int64, None),
        Type::Decimal(Some((precision, scale))) => (DataType::Decimal128(precision, scale as i8), None),
        Type::Real => (DataType::Float32, None),
        Type::Double => (DataType::Float64, None),
        Type::Boolean => (DataType::Boolean, None),
        Type::Date => (DataType::Date32, None),
        Type::Time => (DataType::Time64(TimeUnit::Microsecond), None),
        Type::Timestamp => (DataType::Timestamp(TimeUnit::Microsecond, None), None),
        Type::TimestampTz => (DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())), None),
        Type::Binary => (DataType::Binary, None),
        Type::Uuid => (DataType::FixedSizeBinary(16), Some((Physical::FIXED_LEN_BYTE_ARRAY, 16, LogicalType::Uuid))),
        Type::Json => (DataType::Utf8, Some((Physical::BYTE_ARRAY, -1, LogicalType::Json))),
        _ => (DataType::Utf8, None),
    };
    let ty = type_of(&stored, logical.as_ref().map(|(_, _, logical)| logical));
    let field = Field::new(name, stored, true);
    let node = match logical {
        Some((physical, length, logical)) => Node::primitive_type_builder(name, physical)
            .with_length(length)
            .with_logical_type(Some(logical))
            .build()?
            .into(),
        None => node_for(&field)?,
    };
    Ok((OutputColumn { node, field }, ty))
}

fn node_for(field: &Field) -> Result<TypePtr> {
    Ok(ArrowSchemaConverter::new().convert(&Schema::new(vec![field.clone()]))?.root_schema().get_fields()[0].clone())
}

pub(super) fn output_columns(input: &Input, maskers: &[Option<ColumnMasker>]) -> Result<Vec<OutputColumn>> {
    let sources = input.descriptor().root_schema().get_fields().iter().zip(input.schema().fields());
    let columns = sources.zip(maskers).map(|((node, field), masker)| {
        let mut field = field.as_ref().clone();
        let Some(masker) = masker else { return Ok(OutputColumn { node: node.clone(), field }) };
        field.set_nullable(field.is_nullable() || masker.can_nullify());
        let node = if node.get_basic_info().repetition() == Repetition::REPEATED || !is_writable(node) {
            node_for(&field)?
        } else if field.is_nullable() {
            Arc::new(optional(node)?)
        } else {
            node.clone()
        };
        Ok(OutputColumn { node, field })
    });
    columns.collect()
}

/// The writer has no INT96, and picks its own width for each decimal.
fn is_writable(node: &Node) -> bool {
    match node {
        Node::GroupType { fields, .. } => fields.iter().all(|field| is_writable(field)),
        Node::PrimitiveType { basic_info, physical_type, .. } => {
            *physical_type != Physical::INT96 && basic_info.converted_type() != ConvertedType::DECIMAL
        }
    }
}

fn optional(node: &Node) -> Result<Node> {
    let info = node.get_basic_info();
    let (logical, id) = (info.logical_type_ref().cloned(), info.has_id().then(|| info.id()));
    match node {
        Node::GroupType { fields, .. } => Node::group_type_builder(info.name())
            .with_fields(fields.clone())
            .with_repetition(Repetition::OPTIONAL)
            .with_converted_type(info.converted_type())
            .with_logical_type(logical)
            .with_id(id)
            .build(),
        Node::PrimitiveType { physical_type, type_length, .. } => {
            Node::primitive_type_builder(info.name(), *physical_type)
                .with_length(*type_length)
                .with_repetition(Repetition::OPTIONAL)
                .with_converted_type(info.converted_type())
                .with_logical_type(logical)
                .with_id(id)
                .build()
        }
    }
}

pub(super) fn root(name: &str, columns: Vec<TypePtr>) -> Result<TypePtr> {
    Node::group_type_builder(name).with_fields(columns).build().map(Arc::new)
}

/// The writer's Arrow types (zone names, durations, categories), which are all that is carried
/// over of a file's metadata: anything else there may have been computed from raw values.
pub(super) fn arrow_types(
    input: &Input,
    columns: &[OutputColumn],
    maskers: &[Option<ColumnMasker>],
) -> Option<KeyValue> {
    let metadata = input.metadata().file_metadata().key_value_metadata()?;
    metadata.iter().find(|entry| entry.key == ARROW_SCHEMA_META_KEY)?;
    let written = parquet_to_arrow_schema(input.descriptor(), Some(metadata)).ok()?;
    let fields = written.fields().iter().zip(columns).zip(maskers).map(|((written, column), masker)| {
        let is_masked = masker.is_some();
        let source = if is_masked && written.data_type().is_nested() { &column.field } else { written };
        let extension = written.metadata().iter().filter(|(key, _)| !is_masked && key.starts_with("ARROW:extension:"));
        let extension: std::collections::HashMap<_, _> =
            extension.map(|(key, value)| (key.clone(), value.clone())).collect();
        source.clone().with_nullable(column.field.is_nullable()).with_metadata(extension)
    });
    Some(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&Schema::new(fields.collect::<Vec<_>>()))))
}
