//! Arrow arrays as the cells of a text file. Nested values become JSON.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};
use bokashi_mask::{Cells, Type, Value};
use bokashi_policy::Problem;
use serde_json::Value as Json;

use super::schema::type_of;
use super::values;
use crate::files::unreadable;

pub(super) fn cells(array: &ArrayRef, ty: &Type) -> Result<Cells, Problem> {
    if let Some(strings) = array.as_string_opt::<i32>() {
        return Ok(strings.iter().collect());
    }
    let text = |json: Json| if json.is_null() { Value::Null } else { Value::Text(json.to_string()) };
    let values = match array.data_type().is_nested() {
        true => json(array, ty).map(|documents| documents.into_iter().map(text).collect()),
        false => scalars(array, ty),
    };
    values.map(Cells::from_iter).map_err(unreadable)
}

fn scalars(array: &dyn Array, ty: &Type) -> Result<Vec<Value>, ArrowError> {
    let Type::Other(_) = ty else { return values::read(array, ty) };
    let (formatter, nulls) = (ArrayFormatter::try_new(array, &FormatOptions::default())?, array.logical_nulls());
    let value = |row| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
        true => Ok(Value::Null),
        false => formatter.value(row).try_to_string().map(Value::Text),
    };
    (0..array.len()).map(value).collect()
}

fn json(array: &dyn Array, ty: &Type) -> Result<Vec<Json>, ArrowError> {
    let child = |array: &ArrayRef| json(array, &type_of(array.data_type(), None));
    let rows = |row: &dyn Fn(usize) -> Json| {
        (0..array.len()).map(|at| if array.is_null(at) { Json::Null } else { row(at) }).collect()
    };
    let range = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    Ok(match (array.data_type(), ty) {
        (DataType::List(_), Type::Array(element)) => {
            let lists = array.as_list::<i32>();
            let elements = json(lists.values(), element)?;
            rows(&|row| elements[range(lists.offsets(), row)].into())
        }
        (DataType::Struct(fields), _) => {
            let columns = array.as_struct().columns().iter().map(child).collect::<Result<Vec<_>, _>>()?;
            rows(&|row| {
                fields.iter().zip(&columns).map(|(field, column)| (field.name(), column[row].clone())).collect()
            })
        }
        (DataType::Map(..), _) => {
            let maps = array.as_map();
            let (keys, values) = (child(maps.keys())?, child(maps.values())?);
            let key = |at: usize| keys[at].as_str().map_or_else(|| keys[at].to_string(), String::from);
            rows(&|row| range(maps.offsets(), row).map(|at| (key(at), values[at].clone())).collect())
        }
        _ => scalars(array, ty)?.into_iter().map(scalar_json).collect(),
    })
}

fn scalar_json(value: Value) -> Json {
    let text = value.to_string();
    match value {
        Value::Null => Json::Null,
        Value::Boolean(flag) => flag.into(),
        Value::Integer(_) | Value::Decimal(_) | Value::Real(_) | Value::Double(_) => {
            text.parse().map_or(Json::String(text), Json::Number)
        }
        _ => Json::String(text),
    }
}
