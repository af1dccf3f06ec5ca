//! Masks applied inside the binary, a batch of one column at a time.

mod bits;
mod cells;
mod fake;
mod json;
mod lanes;
mod permute;
mod scramble;
mod scrub;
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
use scramble::Scrambler;
use sha::KeyedSha;
use text::TextKernel;

/// A mask, ready for a column of one type.
///
/// Where a method takes `by`, it is the canonical text of each row's `by` cell; it is empty for a
/// mask that has no `by`. For `when`, it is NULL in the rows where the condition does not hold.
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
    /// These two have no IR. The flag says whether the column is padded.
    Scramble(Box<Scrambler>, bool),
    When(Box<[Masker; 2]>),
}

impl Masker {
    /// Refuses a mask that does not fit the type, or the type `by` of its `by` column.
    pub fn new(mask: &Mask, ty: &Type, by: &Type, key: &Key) -> Result<Masker, MaskMismatch> {
        let without_ir =
            |kernel| mask.check(ty, by).map(|()| Masker { body: Expr::Null(ty.clone()), key: key.clone(), kernel });
        match mask {
            Mask::Scramble { first, last, ending } => {
                let is_padded = matches!(ty.element(), Type::Text { padded: true, .. });
                return without_ir(Kernel::Scramble(Scrambler::new([*first, *last], ending, key).into(), is_padded));
            }
            Mask::When { branches, .. } => {
                let [then, otherwise] = branches.each_ref().map(|branch| Masker::new(branch, ty, by, key));
                return without_ir(Kernel::When([then?, otherwise?].into()));
            }
            _ => {}
        }
        let program = compile(mask, ty, by)?;
        let key = program.key_name.map_or_else(|| key.clone(), |name| key.derive(name));
        let kernel = match (mask, ty.element()) {
            (Mask::Fake { .. } | Mask::Template(_), &Type::Text { width, padded }) => {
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
        match (&self.kernel, value) {
            (Kernel::When(branches), _) => branches[usize::from(by.is_none())].evaluate(value, None),
            (Kernel::Scramble(..), Value::Array(all)) => {
                Value::Array(all.iter().map(|it| self.evaluate(it, by)).collect())
            }
            (Kernel::Scramble(..), Value::Text(text)) => {
                self.mask_text(&[Some(text)], &[]).get(0).map_or(Value::Null, |it| Value::Text(it.into()))
            }
            (Kernel::Scramble(..), Value::Uuid(_)) => {
                let masked = self.mask_text(&[Some(&value.to_string())], &[]);
                let bits = masked.get(0).and_then(|it| u128::from_str_radix(&it.replace('-', ""), 16).ok());
                bits.map_or(Value::Null, Value::Uuid)
            }
            (Kernel::Scramble(kernel, _), Value::Binary(bytes)) => {
                kernel.of_bytes(bytes).map_or(Value::Null, Value::Binary)
            }
            _ => evaluate(&self.body, value, by, &self.key),
        }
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
            Kernel::Scramble(kernel, is_padded) => kernel.apply(cells, *is_padded),
            Kernel::When(branches) => {
                let Ok(cells) = by_branch(cells, by, |branch, cells| {
                    Ok::<_, std::convert::Infallible>(branches[branch].mask_text(cells, &[]))
                });
                cells
            }
            _ => {
                let value_of = |cell: &Option<&str>| cell.map_or(Value::Null, |text| Value::Text(text.into()));
                cells.iter().map(|cell| self.evaluate(&value_of(cell), None)).collect()
            }
        }
    }
}

/// Has each branch of `when` mask its own rows, with NULL in the others'.
fn by_branch<E>(
    cells: &[Option<&str>],
    by: &[Option<&str>],
    mask: impl Fn(usize, &[Option<&str>]) -> Result<Cells, E>,
) -> Result<Cells, E> {
    let branch_of = |row: usize| usize::from(by.get(row).copied().flatten().is_none());
    let own =
        |branch| Vec::from_iter(cells.iter().enumerate().map(|(row, cell)| cell.filter(|_| branch_of(row) == branch)));
    let masked = [mask(0, &own(0))?, mask(1, &own(1))?];
    Ok((0..cells.len()).map(|row| masked[branch_of(row)].get(row)).collect())
}
