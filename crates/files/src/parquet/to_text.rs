//! Arrow arrays as the cells of a text file. Nested values become JSON.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};
use bokashi_mask::{Cells, Type, Value};
use bokashi_policy::{Code, Problem};

use super::schema::{ColumnType, type_of};
use super::{legacy, values};

pub(super) fn cells(array: &ArrayRef, column: &ColumnType) -> Result<Cells, Problem> {
    if let Some(strings) = array.as_string_opt::<i32>() {
        return Ok(strings.iter().collect());
    }
    let cells = match array.data_type().is_nested() {
        true => json(array, &mut column.leaves.iter()),
        false => scalars(array, &column.ty).map(Cells::from_iter),
    };
    cells.map_err(|cause| {
        Code::InvalidValue
            .error(format!("a value of `{}` cannot be written as text: {cause}", column.name))
            .help("copy to Parquet, or give the column the mask `nullify`")
    })
}

fn scalars(array: &dyn Array, ty: &Type) -> Result<Vec<Value>, ArrowError> {
    let Type::Other(name) = ty else {
        let values = values::read(array, ty)?;
        return match values.iter().any(is_beyond_the_calendar) {
            true => Err(ArrowError::CastError("its year is beyond the calendar".into())),
            false => Ok(values),
        };
    };
    if let Some(fixed) = array.as_fixed_size_binary_opt() {
        let value = |bytes: &[u8]| match name.as_str() {
            legacy::INTERVAL => Value::Text(legacy::interval_text(bytes)),
            _ => Value::Binary(bytes.into()),
        };
        return Ok(fixed.iter().map(|bytes| bytes.map_or(Value::Null, value)).collect());
    }
    let (formatter, nulls) = (ArrayFormatter::try_new(array, &FormatOptions::default())?, array.logical_nulls());
    let value = |row| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
        true => Ok(Value::Null),
        false => formatter.value(row).try_to_string().map(Value::Text),
    };
    (0..array.len()).map(value).collect()
}

/// Whether it would be spelt `infinity`, though it is not the extreme that stands for that.
fn is_beyond_the_calendar(value: &Value) -> bool {
    const ORDINARY_DAYS: u32 = 10_000_000;
    let is_far_and_finite = match *value {
        Value::Date { days } => (ORDINARY_DAYS..i32::MAX.unsigned_abs()).contains(&days.unsigned_abs()),
        Value::Timestamp { nanos } | Value::TimestampTz { nanos } => {
            let is_extreme = |tick: i128| (0..=tick).contains(&(nanos.abs() - i128::from(i64::MAX) * tick));
            nanos.abs() > i128::from(ORDINARY_DAYS) * bokashi_mask::NANOS_PER_DAY
                && !is_extreme(1_000)
                && !is_extreme(1_000_000)
        }
        _ => false,
    };
    is_far_and_finite && value.to_string().ends_with("infinity")
}

/// Each row's JSON. It is put together as text, which keeps a map's repeated keys.
fn json(array: &dyn Array, leaves: &mut std::slice::Iter<Option<Type>>) -> Result<Cells, ArrowError> {
    let range = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    let value = |cells: &Cells, at: usize, out: &mut String| out.push_str(cells.get(at).unwrap_or("null"));
    Ok(match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let elements = json(lists.values(), leaves)?;
            enclosed(array, ['[', ']'], |row| range(lists.offsets(), row), |_, at, out| value(&elements, at, out))
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(|column| json(column, leaves));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            let keys = Vec::from_iter(fields.iter().map(|field| quoted(field.name()) + ":"));
            let member = |row, field: usize, out: &mut String| {
                out.push_str(&keys[field]);
                value(&columns[field], row, out);
            };
            enclosed(array, ['{', '}'], |_| 0..keys.len(), member)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let (keys, values) = (json(maps.keys(), leaves)?, json(maps.values(), leaves)?);
            let member = |_, at, out: &mut String| {
                match keys.get(at).unwrap_or("null") {
                    key if key.starts_with('"') => out.push_str(key),
                    key => out.push_str(&quoted(key)),
                }
                out.push(':');
                value(&values, at, out);
            };
            enclosed(array, ['{', '}'], |row| range(maps.offsets(), row), member)
        }
        stored => {
            let ty = type_of(stored, leaves.next().and_then(Option::as_ref));
            scalars(array, &ty)?.into_iter().map(scalar_json).collect()
        }
    })
}

/// `write` is given the row, and one of the row's `members`.
fn enclosed(
    array: &dyn Array,
    [open, close]: [char; 2],
    members: impl Fn(usize) -> std::ops::Range<usize>,
    write: impl Fn(usize, usize, &mut String),
) -> Cells {
    let mut cells = Cells::default();
    for row in 0..array.len() {
        if array.is_null(row) {
            cells.push(None);
            continue;
        }
        cells.push_with(|out| {
            out.push(open);
            for (index, member) in members(row).enumerate() {
                out.extend((index > 0).then_some(','));
                write(row, member, out);
            }
            out.push(close);
        });
    }
    cells
}

/// JSON has no NaN and no infinity, so those are strings.
fn scalar_json(value: Value) -> Value {
    match value {
        Value::Null | Value::Boolean(_) | Value::Integer(_) | Value::Decimal(_) => value,
        Value::Real(number) if number.is_finite() => value,
        Value::Double(number) if number.is_finite() => value,
        _ => Value::Text(quoted(&value.to_string())),
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
