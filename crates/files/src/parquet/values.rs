//! Arrow arrays of scalars as values, and back.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, Time64NanosecondType};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, PrimitiveArray, StringArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use bokashi_mask::{Cells, Decimal, Type, Value};

use super::legacy;

type Result<T> = std::result::Result<T, ArrowError>;

const INT96: DataType = DataType::FixedSizeBinary(legacy::WIDTH);

/// Fails where the default would give NULL. Its own message would quote the value.
fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, to, &strict).map_err(|_| ArrowError::CastError(format!("a value does not fit {to}")))
}

fn nanos_per_tick(ty: &DataType) -> i128 {
    match ty {
        DataType::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
        _ => 1,
    }
}

fn not_scalar(ty: &Type) -> ArrowError {
    ArrowError::CastError(format!("{ty} has no single value"))
}

fn collect<T>(cells: impl IntoIterator<Item = Option<T>>, value: impl Fn(T) -> Value) -> Vec<Value> {
    cells.into_iter().map(|cell| cell.map_or(Value::Null, &value)).collect()
}

pub(super) fn read(array: &dyn Array, ty: &Type) -> Result<Vec<Value>> {
    let tick = nanos_per_tick(array.data_type());
    let integers =
        |value: &dyn Fn(i64) -> Value| Ok(collect(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>(), value));
    match *ty {
        Type::Text { .. } | Type::Json => Ok(collect(array.as_string::<i32>(), |text| Value::Text(text.into()))),
        Type::Binary => Ok(collect(array.as_binary::<i32>(), |bytes| Value::Binary(bytes.into()))),
        Type::Uuid => Ok(collect(array.as_fixed_size_binary(), |bytes| {
            bytes.try_into().map_or(Value::Null, |bytes| Value::Uuid(u128::from_be_bytes(bytes)))
        })),
        Type::Boolean => Ok(collect(array.as_boolean(), Value::Boolean)),
        Type::Real => Ok(collect(array.as_primitive::<Float32Type>(), Value::Real)),
        Type::Double => Ok(collect(array.as_primitive::<Float64Type>(), Value::Double)),
        Type::Date => Ok(collect(array.as_primitive::<Date32Type>(), |days| Value::Date { days })),
        Type::Integer { .. } => integers(&Value::Integer),
        Type::Timestamp if *array.data_type() == INT96 => {
            Ok(collect(array.as_fixed_size_binary(), |bytes| Value::Timestamp { nanos: legacy::read_timestamp(bytes) }))
        }
        Type::Timestamp => integers(&|ticks| Value::Timestamp { nanos: i128::from(ticks) * tick }),
        Type::TimestampTz => integers(&|ticks| Value::TimestampTz { nanos: i128::from(ticks) * tick }),
        Type::Time => {
            let times = cast(array, &Time64NanosecondType::DATA_TYPE)?;
            Ok(collect(times.as_primitive::<Time64NanosecondType>(), |nanos| Value::Time { nanos }))
        }
        Type::Decimal(Some((precision, scale))) => {
            let numbers = cast(array, &DataType::Decimal128(precision, scale as i8))?;
            Ok(collect(numbers.as_primitive::<Decimal128Type>(), |units| Value::Decimal(Decimal { units, scale })))
        }
        Type::Decimal(None) | Type::Array(_) | Type::Other(_) => Err(not_scalar(ty)),
    }
}

/// `values` are of the type `ty`, which the file stores as `stored`.
pub(super) fn write(values: &[Value], ty: &Type, stored: &DataType) -> Result<ArrayRef> {
    // The cells that match the pattern; the others are NULL.
    macro_rules! cells {
        ($pattern:pat => $cell:expr) => {
            values.iter().map(|value| if let $pattern = value { Some($cell) } else { None })
        };
    }
    // DuckDB reads only the negated maximum as minus infinity.
    let ticks =
        |nanos: &i128| nanos.div_euclid(nanos_per_tick(stored)).clamp((-i64::MAX).into(), i64::MAX.into()) as i64;
    let array: ArrayRef = match *ty {
        Type::Text { .. } | Type::Json => Arc::new(StringArray::from_iter(cells!(Value::Text(text) => text))),
        Type::Binary => Arc::new(BinaryArray::from_iter(cells!(Value::Binary(bytes) => bytes))),
        Type::Uuid => Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
            cells!(Value::Uuid(bits) => bits.to_be_bytes()),
            16,
        )?),
        Type::Boolean => Arc::new(BooleanArray::from_iter(cells!(Value::Boolean(flag) => *flag))),
        Type::Real => Arc::new(PrimitiveArray::<Float32Type>::from_iter(cells!(Value::Real(number) => *number))),
        Type::Double => Arc::new(PrimitiveArray::<Float64Type>::from_iter(cells!(Value::Double(number) => *number))),
        Type::Date => {
            Arc::new(PrimitiveArray::<Date32Type>::from_iter(cells!(Value::Date { days } => (*days).max(-i32::MAX))))
        }
        Type::Integer { .. } => {
            Arc::new(PrimitiveArray::<Int64Type>::from_iter(cells!(Value::Integer(number) => *number)))
        }
        Type::Time => {
            Arc::new(PrimitiveArray::<Time64NanosecondType>::from_iter(cells!(Value::Time { nanos } => *nanos)))
        }
        Type::Timestamp if *stored == INT96 => Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
            cells!(Value::Timestamp { nanos } => legacy::write_timestamp(*nanos)),
            legacy::WIDTH,
        )?),
        Type::Timestamp | Type::TimestampTz => {
            let cells = cells!(Value::Timestamp { nanos } | Value::TimestampTz { nanos } => ticks(nanos));
            Arc::new(PrimitiveArray::<Int64Type>::from_iter(cells))
        }
        Type::Decimal(Some((precision, scale))) => {
            let numbers = PrimitiveArray::<Decimal128Type>::from_iter(cells!(Value::Decimal(number) => number.units));
            Arc::new(numbers.with_precision_and_scale(precision, scale as i8)?)
        }
        Type::Decimal(None) | Type::Array(_) | Type::Other(_) => return Err(not_scalar(ty)),
    };
    cast(&array, stored)
}

/// Takes over the cells' buffer.
pub(super) fn strings(cells: Cells) -> Result<ArrayRef> {
    let (text, ends, present) = cells.into_parts();
    i32::try_from(text.len()).map_err(|_| ArrowError::OffsetOverflowError(text.len()))?;
    let offsets = OffsetBuffer::new([0].into_iter().chain(ends.into_iter().map(|end| end as i32)).collect());
    let nulls = present.contains(&false).then(|| NullBuffer::from(present));
    Ok(Arc::new(StringArray::try_new(offsets, text.into_bytes().into(), nulls)?))
}
