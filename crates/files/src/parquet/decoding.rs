//! Decodes all of a file's columns on all cores, in the memory of a few batches.
//!
//! A column can be decoded only in order. So each batch hands a column's reader on to the next batch as soon as it has
//! used it, and the workers follow each other through the columns.

use std::sync::mpsc::{Receiver, Sender, channel};

use arrow_array::ArrayRef;
use bokashi_policy::Problem;

use super::input::{Batches, Group, Input};
use super::soundness;
use crate::unreadable;

/// It waits for the batch before it, which must therefore be decoded or dropped.
pub(super) struct PendingBatch {
    pub rows: usize,
    columns: usize,
    readers: Receiver<Batches>,
    successor: Sender<Batches>,
}

type PendingBatches = Box<dyn Iterator<Item = Result<PendingBatch, Problem>> + Send>;

impl Input {
    pub fn pending_batches(&self) -> impl Iterator<Item = Result<PendingBatch, Problem>> + Send {
        let failed = |problem| -> PendingBatches { Box::new(std::iter::once(Err(problem))) };
        self.groups.iter().flat_map(move |group| self.batches_of(group).unwrap_or_else(failed))
    }

    fn batches_of(&self, group: &Group) -> Result<PendingBatches, Problem> {
        let (columns, all_rows) = (self.nodes.len(), group.selected_rows() as usize);
        let (batch_rows, (first, mut waiting)) = (self.batch_rows(group, 0..columns)?, channel());
        for column in 0..columns {
            drop(first.send(self.read(group, column..column + 1, batch_rows, false)?));
        }
        Ok(Box::new((0..all_rows).step_by(batch_rows).map(move |start| {
            let (successor, next) = channel();
            let readers = std::mem::replace(&mut waiting, next);
            Ok(PendingBatch { rows: batch_rows.min(all_rows - start), columns, readers, successor })
        })))
    }
}

impl PendingBatch {
    /// Returns the number of rows, and each column's values.
    pub fn decode(self) -> Result<(usize, Vec<ArrayRef>), Problem> {
        let column = |_| {
            let mut reader = self.readers.recv().map_err(|_| unreadable("an earlier row could not be decoded"))?;
            let batch = reader.next().transpose()?.filter(|it| it.num_rows() == self.rows);
            let batch = batch.ok_or_else(soundness::miscounted)?;
            // The last batch has no successor.
            drop(self.successor.send(reader));
            Ok(batch.column(0).clone())
        };
        Ok((self.rows, (0..self.columns).map(column).collect::<Result<_, Problem>>()?))
    }
}
