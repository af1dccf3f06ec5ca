//! A Parquet file's types as masks see them, and the schema of its masked copy.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use bokashi_mask::Type;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};

use super::columns::ColumnMasker;
use super::input::Input;
use super::legacy;
use crate::labels;

#[derive(Clone)]
pub(super) struct ColumnType {
    pub name: String,
    pub ty: Type,
    /// For each leaf, the type that Arrow's does not tell.
    pub leaves: Vec<Option<Type>>,
}

pub(super) fn column_types(input: &Input) -> Vec<ColumnType> {
    let types = input.schema.fields().iter().zip(&input.leaves).map(|(field, leaves)| {
        let leaves = Vec::from_iter(leaves.clone().map(|leaf| leaf_type(input.descriptor().column(leaf).self_type())));
        ColumnType { name: field.name().clone(), ty: type_of(field.data_type(), leaves[0].as_ref()), leaves }
    });
    types.collect()
}

/// Arrow's types do not say which bytes are UUIDs and which text is JSON.
fn leaf_type(leaf: &Node) -> Option<Type> {
    match leaf.get_basic_info().logical_type_ref() {
        Some(LogicalType::Json) => Some(Type::Json),
        Some(LogicalType::Uuid) => Some(Type::Uuid),
        _ => legacy::type_of(leaf),
    }
}

pub(super) fn type_of(ty: &DataType, leaf: Option<&Type>) -> Type {
    let unsigned = |max: u32| Type::Integer { min: 0, max: max.into() };
    match (ty, leaf) {
        (DataType::Utf8 | DataType::FixedSizeBinary(_), Some(leaf)) => leaf.clone(),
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
    /// The same, as the library can encode it.
    pub encoded: TypePtr,
    pub field: Field,
}

/// A column for values of the type, and the type as which they are stored: text, if Parquet has
/// none that holds them all.
pub(super) fn new_column(name: &str, ty: &Type, is_required: bool) -> Result<(OutputColumn, Type)> {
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
    let field = Field::new(name, stored, !is_required);
    let node: TypePtr = match logical {
        Some((physical, length, logical)) => Node::primitive_type_builder(name, physical)
            .with_repetition(if is_required { Repetition::REQUIRED } else { Repetition::OPTIONAL })
            .with_length(length)
            .with_logical_type(Some(logical))
            .build()?
            .into(),
        None => node_for(&field)?,
    };
    let ty = type_of(field.data_type(), leaf_type(&node).as_ref());
    Ok((OutputColumn { encoded: node.clone(), node, field }, ty))
}

fn node_for(field: &Field) -> Result<TypePtr> {
    Ok(ArrowSchemaConverter::new().convert(&Schema::new(vec![field.clone()]))?.root_schema().get_fields()[0].clone())
}

pub(super) fn output_columns(input: &Input, maskers: &[Option<ColumnMasker>]) -> Result<Vec<OutputColumn>> {
    let columns = maskers.iter().enumerate().map(|(column, masker)| {
        let (node, mut field) = (&input.nodes[column], input.schema.field(column).clone());
        if masker.as_ref().is_some_and(ColumnMasker::nullifies) && has_values_for_names(node) {
            return Ok(new_column(node.name(), &Type::TEXT, false)?.0);
        }
        let Some(masker) = masker else {
            let stored = writable(&input.descriptor().root_schema().get_fields()[column])?;
            return Ok(OutputColumn { node: stored, encoded: node.clone(), field });
        };
        field.set_nullable(field.is_nullable() || masker.can_nullify());
        let encoded = if node.get_basic_info().repetition() == Repetition::REPEATED || has_decimals(node) {
            node_for(&field)?
        } else if field.is_nullable() {
            Arc::new(optional(node)?)
        } else {
            node.clone()
        };
        let sources = input.descriptor().columns()[input.leaves[column].clone()].iter().map(|leaf| leaf.self_type());
        Ok(OutputColumn { node: legacy::restored(&encoded, sources)?, encoded, field })
    });
    columns.collect()
}

/// A logical type of a later Parquet cannot be written again, so it becomes the plain type that readers take it for.
pub(super) fn writable(node: &TypePtr) -> Result<TypePtr> {
    legacy::map_leaves(node, &mut |leaf| match leaf.as_ref() {
        Node::PrimitiveType { basic_info: info, physical_type, type_length, .. } if is_of_unknown_type(leaf) => {
            let builder = Node::primitive_type_builder(info.name(), *physical_type).with_length(*type_length);
            builder.with_repetition(info.repetition()).with_id(info.has_id().then(|| info.id())).build().map(Arc::new)
        }
        _ => Ok(leaf.clone()),
    })
}

pub(super) fn is_of_unknown_type(leaf: &Node) -> bool {
    matches!(leaf.get_basic_info().logical_type_ref(), Some(LogicalType::_Unknown { .. }))
}

/// A struct that was inferred from JSON objects has their keys for fields, and those can be data.
fn has_values_for_names(node: &Node) -> bool {
    let is_value = |field: &TypePtr| labels::may_be_a_value(field.name()) || has_values_for_names(field);
    matches!(node, Node::GroupType { fields, .. } if fields.iter().any(is_value))
}

/// The writer picks its own width for each decimal.
fn has_decimals(node: &Node) -> bool {
    match node {
        Node::GroupType { fields, .. } => fields.iter().any(|field| has_decimals(field)),
        Node::PrimitiveType { basic_info, .. } => basic_info.converted_type() == ConvertedType::DECIMAL,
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

pub(super) fn descriptor(columns: Vec<TypePtr>) -> Result<SchemaDescriptor> {
    root("schema", columns).map(SchemaDescriptor::new)
}

/// The writer's Arrow types (zone names, durations, categories), which are all that is carried
/// over of a file's metadata: anything else there may have been computed from raw values.
pub(super) fn arrow_types(
    input: &Input,
    columns: &[OutputColumn],
    maskers: &[Option<ColumnMasker>],
) -> Option<KeyValue> {
    let metadata = input.footer.key_value_metadata()?;
    metadata.iter().find(|entry| entry.key == ARROW_SCHEMA_META_KEY)?;
    let written = parquet_to_arrow_schema(input.descriptor(), Some(metadata)).ok()?;
    let fields = written.fields().iter().zip(columns).zip(maskers).map(|((written, column), masker)| {
        let is_masked = masker.is_some();
        let source = if is_masked && written.data_type().is_nested() { &column.field } else { written };
        bare(source, !is_masked).with_nullable(column.field.is_nullable())
    });
    Some(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&Schema::new(fields.collect::<Vec<_>>()))))
}

/// Without metadata at any depth, but perhaps for what names an extension type.
fn bare(field: &Field, keeps_extensions: bool) -> Field {
    let child = |field: &FieldRef| Arc::new(bare(field, keeps_extensions));
    let ty = match field.data_type() {
        DataType::List(element) => DataType::List(child(element)),
        DataType::LargeList(element) => DataType::LargeList(child(element)),
        DataType::ListView(element) => DataType::ListView(child(element)),
        DataType::LargeListView(element) => DataType::LargeListView(child(element)),
        DataType::FixedSizeList(element, size) => DataType::FixedSizeList(child(element), *size),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        DataType::Map(entries, is_sorted) => DataType::Map(child(entries), *is_sorted),
        other => other.clone(),
    };
    let kept = field.metadata().iter().filter(|(key, _)| keeps_extensions && key.starts_with("ARROW:extension:"));
    let kept: HashMap<_, _> = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
    field.clone().with_data_type(ty).with_metadata(kept)
}
