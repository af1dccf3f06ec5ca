//! Looks at the cells of a column that is copied as it is.

use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bokashi_mask::Type;
use bokashi_policy::{Code, Problem, Severity};
use bokashi_scan::Evidence;

use crate::rows::{Append, Batch, Encode, TableRows};
use crate::{Progress, locked};

#[derive(Debug)]
pub struct Watch {
    /// The table and the column, for messages.
    name: String,
    /// A warning under `unclassified: keep`.
    severity: Severity,
    evidence: Mutex<Evidence>,
}

impl Watch {
    pub(crate) fn new(name: String, severity: Severity) -> Watch {
        Watch { name, severity, evidence: Mutex::default() }
    }

    /// Whether a value of the type could be an address, a token or a long number. Bytes would spell one by chance.
    pub fn suits(ty: &Type) -> bool {
        matches!(ty.element(), Type::Text { .. } | Type::Json | Type::Other(_) | Type::Decimal(_) | &Type::BIGINT)
    }

    /// Fails if these cells must not reach the destination.
    #[inline]
    pub fn look<'a>(&self, cells: impl Iterator<Item = &'a [u8]>) -> Result<(), Problem> {
        self.note(&Evidence::of(cells))
    }

    /// The same, and quicker, for cells that lie in one text.
    #[inline(always)]
    pub fn look_within(&self, text: &[u8], cells: impl Iterator<Item = Range<usize>> + Clone) -> Result<(), Problem> {
        self.note(&Evidence::within(text, cells))
    }

    fn note(&self, evidence: &Evidence) -> Result<(), Problem> {
        locked(&self.evidence).absorb(evidence);
        evidence.so_far().map(|kind| self.problem(kind.plural())).filter(Problem::is_error).map_or(Ok(()), Err)
    }

    /// What all the cells have shown.
    pub(crate) fn outcome(&self) -> Option<Problem> {
        locked(&self.evidence).in_all().map(|kind| self.problem(kind.plural()))
    }

    pub(crate) fn problem(&self, what: &str) -> Problem {
        let problem = Code::LooksPersonal.error(format!("`{}` would be copied as it is, and holds {what}", self.name));
        Problem { severity: self.severity, ..problem }
            .help("give it a tag; if that is meant, give it one whose mask is `keep`")
    }
}

/// Rows that pass their columns' watches on their way.
pub struct WatchedRows<'a>(pub Box<dyn TableRows + 'a>, pub &'a [Option<Arc<Watch>>]);

impl TableRows for WatchedRows<'_> {
    fn batches(&self, bytes: usize, encode: Encode, append: Append, progress: Progress) -> Result<u64, Problem> {
        let watches = self.1;
        let encode = |batch: Batch| {
            let mut watched = batch.iter().zip(watches).filter_map(|(cells, watch)| Some((cells, watch.as_ref()?)));
            watched.try_for_each(|(cells, watch)| watch.look(cells.iter().flatten().map(str::as_bytes)))?;
            encode(batch)
        };
        self.0.batches(bytes, &encode, append, progress)
    }

    fn write_parquet(&self, to: &mut (dyn Write + Send), progress: Progress) -> Option<Result<u64, Problem>> {
        self.0.write_parquet(to, progress)
    }
}
