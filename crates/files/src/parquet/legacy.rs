//! INT96 timestamps and intervals, which Arrow's types hold only in part: it drops an interval's months, and
//! either a timestamp's nanoseconds or its years after 2262. Both are read and written as their twelve bytes.

use std::sync::Arc;

use bokashi_mask::{NANOS_PER_DAY, Type};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type as Node, TypePtr};

pub(super) const WIDTH: i32 = 12;
pub(super) const INTERVAL: &str = "interval";
const JULIAN_DAY_OF_1970: i128 = 2_440_588;

/// `None` for a leaf of any other type.
pub(super) fn type_of(leaf: &Node) -> Option<Type> {
    match (leaf.get_physical_type(), leaf.get_basic_info().converted_type()) {
        (Physical::INT96, _) => Some(Type::Timestamp),
        (Physical::FIXED_LEN_BYTE_ARRAY, ConvertedType::INTERVAL) => Some(Type::Other(INTERVAL.into())),
        _ => None,
    }
}

pub(super) fn as_bytes(node: &TypePtr) -> Result<TypePtr> {
    map_leaves(node, &mut |leaf| match type_of(leaf) {
        Some(_) => stored_as(leaf, Physical::FIXED_LEN_BYTE_ARRAY, ConvertedType::NONE),
        None => Ok(leaf.clone()),
    })
}

/// Undoes `as_bytes`, given the leaves that the column had.
pub(super) fn restored<'a>(node: &TypePtr, mut sources: impl Iterator<Item = &'a Node>) -> Result<TypePtr> {
    map_leaves(node, &mut |leaf| match sources.next().filter(|source| type_of(source).is_some()) {
        Some(source) => stored_as(leaf, source.get_physical_type(), source.get_basic_info().converted_type()),
        None => Ok(leaf.clone()),
    })
}

fn stored_as(leaf: &Node, physical: Physical, converted: ConvertedType) -> Result<TypePtr> {
    let info = leaf.get_basic_info();
    let builder = Node::primitive_type_builder(info.name(), physical)
        .with_length(if physical == Physical::INT96 { -1 } else { WIDTH })
        .with_repetition(info.repetition())
        .with_converted_type(converted)
        .with_id(info.has_id().then(|| info.id()));
    builder.build().map(Arc::new)
}

pub(super) fn map_leaves(node: &TypePtr, change: &mut dyn FnMut(&TypePtr) -> Result<TypePtr>) -> Result<TypePtr> {
    let Node::GroupType { basic_info, fields } = node.as_ref() else { return change(node) };
    let fields = fields.iter().map(|field| map_leaves(field, change)).collect::<Result<_>>()?;
    Ok(Arc::new(Node::GroupType { basic_info: basic_info.clone(), fields }))
}

fn words(bytes: &[u8]) -> [u32; 3] {
    let mut words = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    std::array::from_fn(|_| words.next().unwrap_or(0))
}

/// In nanoseconds since 1970.
pub(super) fn read_timestamp(bytes: &[u8]) -> i128 {
    let [low, high, day] = words(bytes);
    let time = (u64::from(high) << 32 | u64::from(low)) as i64;
    (i128::from(day as i32) - JULIAN_DAY_OF_1970) * NANOS_PER_DAY + i128::from(time)
}

pub(super) fn write_timestamp(nanos: i128) -> Vec<u8> {
    let day = (nanos.div_euclid(NANOS_PER_DAY) + JULIAN_DAY_OF_1970).clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    [&(nanos.rem_euclid(NANOS_PER_DAY) as i64).to_le_bytes()[..], &day.to_le_bytes()].concat()
}

pub(super) fn interval_text(bytes: &[u8]) -> String {
    let [months, days, millis] = words(bytes);
    format!("{months} mons {days} days {}.{:03} secs", millis / 1000, millis % 1000)
}
