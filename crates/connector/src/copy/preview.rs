//! What a copy will make of a column, worked out from the raw cells that any source can give.

use bokashi_mask::{BadCell, CellMasker, Cells, Key, Mask, MaskMismatch, Type};

use crate::rows::{Batch, row_count};
use crate::sample::RowRequest;
use crate::{ColumnMask, Source};

pub(super) struct Preview {
    how: ColumnMask,
    masker: CellMasker,
    /// Whether values are put in lower case first.
    is_folded: bool,
    /// The positions of its inputs in the request.
    inputs: Vec<usize>,
}

impl RowRequest {
    /// The position of a column among those that are read. It is added if need be.
    pub(super) fn position(&mut self, column: usize) -> usize {
        self.columns.iter().position(|it| *it == column).unwrap_or_else(|| {
            self.columns.push(column);
            self.columns.len() - 1
        })
    }
}

impl Preview {
    /// Adds the other columns that the mask reads to the request.
    pub fn new(
        source: &dyn Source,
        (request, column): (&mut RowRequest, usize),
        how: ColumnMask,
        key: &Key,
    ) -> Result<Preview, MaskMismatch> {
        let (sampled, conventions) =
            (source.columns(request.table).swap_remove(column), source.conventions(request.table));
        let declared = match sampled.ty.element() {
            Type::Text { .. } if sampled.is_untyped => how.cell_type.as_ref(),
            // SQLite reads each cell of a date column as whichever of a date and a timestamp it looks like.
            Type::Date | Type::Timestamp | Type::TimestampTz
                if sampled.is_untyped
                    && matches!(how.mask, Mask::Truncate(_) | Mask::Shift { .. } | Mask::Fake { .. }) =>
            {
                None
            }
            Type::Other(_) => None,
            ty => Some(ty),
        };
        let masker = CellMasker::new(&how.mask, declared, key, conventions)?;
        let is_folded = how.mask.is_digest() && source.schema(request.table).columns[column].ignores_case;
        let inputs = how.inputs().into_iter().map(|it| request.position(it)).collect();
        Ok(Preview { how, masker, is_folded, inputs })
    }

    /// What `mask` takes as `by`, for each row of a batch of the request.
    pub fn by(&self, batch: &Batch) -> Cells {
        self.how.by_cells(self.inputs.iter().map(|&at| batch[at].iter().collect()).collect(), row_count(batch))
    }

    pub fn mask(&self, cells: &[Option<&str>], by: &[Option<&str>]) -> Result<Cells, BadCell> {
        if !self.is_folded {
            return self.masker.mask(cells, by);
        }
        let lower = Vec::from_iter(cells.iter().map(|it| it.map(str::to_lowercase)));
        self.masker.mask(&Vec::from_iter(lower.iter().map(Option::as_deref)), by)
    }
}
