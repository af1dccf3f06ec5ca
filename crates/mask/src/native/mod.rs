//! Masks applied inside the binary, a batch of one column at a time.

mod cells;
mod fake;
mod json;
mod lanes;
mod permute;
mod sha;
#[cfg(target_arch = "x86_64")]
mod sha_pairs;
mod text;
mod untyped;

pub use cells::Cells;
pub use untyped::{BadCell, CellMasker};

use crate::compile::compile;
use crate::eval::evaluate;
use crate::ir::Expr;
use crate::{Key, Mask, MaskMismatch, Type, Value};
use fake::FakeKernel;
use sha::KeyedSha;
use text::TextKernel;

/// A mask, ready for a column of one type.
///
/// Where a method takes `by`, it is the canonical text of each row's `by` cell; it is empty for a
/// mask that has no `by`.
pub struct Masker {
    body: Expr,
    key: Key,
    kernel: Kernel,
}

enum Kernel {
    Text(TextKernel),
    Fake(FakeKernel),
    Permute(KeyedSha),
    Evaluator,
}

impl Masker {
    /// Refuses a mask that does not fit the type, or the type `by` of its `by` column.
    pub fn new(mask: &Mask, ty: &Type, by: &Type, key: &Key) -> Result<Masker, MaskMismatch> {
        let program = compile(mask, ty, by)?;
        let key = program.key_name.map_or_else(|| key.clone(), |name| key.derive(name));
        let kernel = match (mask, ty.element()) {
            (Mask::Fake { .. }, &Type::Text { width, padded }) => {
                FakeKernel::new(mask, width, padded, &key).map_or(Kernel::Evaluator, Kernel::Fake)
            }
            (_, &Type::Text { width, padded }) => {
                TextKernel::new(mask, width, padded, &key).map_or(Kernel::Evaluator, Kernel::Text)
            }
            (Mask::Permute, Type::Integer { .. }) => Kernel::Permute(KeyedSha::new(&key)),
            _ => Kernel::Evaluator,
        };
        Ok(Masker { body: program.body, key, kernel })
    }

    /// The definition of the mask: slow, and the same as every other way to apply it.
    pub fn evaluate(&self, value: &Value, by: Option<&str>) -> Value {
        evaluate(&self.body, value, by, &self.key)
    }

    /// Masks a batch in place.
    pub fn mask_values(&self, values: &mut [Value], by: &[Option<&str>]) {
        match &self.kernel {
            Kernel::Permute(sha) if values.iter().all(|value| matches!(value, Value::Integer(_) | Value::Null)) => {
                permute::permute_all(sha, values);
            }
            _ => {
                for (row, value) in values.iter_mut().enumerate() {
                    *value = self.evaluate(value, by.get(row).copied().flatten());
                }
            }
        }
    }

    /// Masks a batch of a text column.
    pub fn mask_text(&self, cells: &[Option<&str>], by: &[Option<&str>]) -> Cells {
        match &self.kernel {
            Kernel::Text(kernel) => kernel.apply(cells),
            Kernel::Fake(kernel) => kernel.apply(cells, by),
            _ => {
                let value_of = |cell: &Option<&str>| cell.map_or(Value::Null, |text| Value::Text(text.into()));
                cells.iter().map(|cell| self.evaluate(&value_of(cell), None)).collect()
            }
        }
    }
}
