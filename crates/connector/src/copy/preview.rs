//! What a copy will make of a column, worked out from the raw cells that any source can give.

use bokashi_mask::{BadCell, CellMasker, Cells, Key, Mask, MaskMismatch, Type};
use bokashi_policy::ColumnId;

use crate::rows::{Batch, row_count};
use crate::sample::RowRequest;
use crate::{ColumnMask, MaskCells, Source};

pub(super) struct Preview {
    how: ColumnMask,
    masker: MaskCells,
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
        let id = ColumnId { table: request.table, column };
        let masker = source.own_masker(id, &how.mask, key).unwrap_or_else(|| usual_masker(source, id, &how, key))?;
        let inputs = how.inputs().into_iter().map(|it| request.position(it)).collect();
        Ok(Preview { how, masker, inputs })
    }

    /// What `mask` takes as `by`, for each row of a batch of the request.
    pub fn by(&self, batch: &Batch) -> Cells {
        self.how.by_cells(self.inputs.iter().map(|&at| batch[at].iter().collect()).collect(), row_count(batch))
    }

    pub fn mask(&self, cells: &[Option<&str>], by: &[Option<&str>]) -> Result<Cells, BadCell> {
        (self.masker)(cells, by)
    }
}

fn usual_masker(source: &dyn Source, id: ColumnId, how: &ColumnMask, key: &Key) -> Result<MaskCells, MaskMismatch> {
    let (ColumnId { table, column }, mask) = (id, &how.mask);
    let (sampled, conventions) = (source.columns(table).swap_remove(column), source.conventions(table));
    let declared = match sampled.ty.element() {
        Type::Text { .. } if sampled.is_untyped => how.cell_type.as_ref(),
        // SQLite reads each cell of a date column as whichever of a date and a timestamp it looks like.
        Type::Date | Type::Timestamp | Type::TimestampTz
            if sampled.is_untyped && matches!(mask, Mask::Truncate(_) | Mask::Shift { .. } | Mask::Fake { .. }) =>
        {
            None
        }
        Type::Other(_) => None,
        ty => Some(ty),
    };
    let masker = CellMasker::new(mask, declared, key, conventions)?;
    let is_folded = mask.is_digest() && source.schema(table).columns[column].ignores_case;
    Ok(Box::new(move |cells, by| {
        if !is_folded {
            return masker.mask(cells, by);
        }
        let lower = Vec::from_iter(cells.iter().map(|it| it.map(str::to_lowercase)));
        masker.mask(&Vec::from_iter(lower.iter().map(Option::as_deref)), by)
    }))
}
