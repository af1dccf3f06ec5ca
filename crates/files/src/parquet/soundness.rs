//! What can be checked of a Parquet file without decoding its values.

use std::sync::Arc;

use bokashi_policy::Problem;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, SerializedPageReader};

use crate::unreadable;

pub(super) fn miscounted() -> Problem {
    unreadable("it is damaged: a column has another number of rows than the footer says")
}

/// The row groups that have rows. They are trusted over the footer's total, which some writers leave at zero.
pub(super) fn row_groups(metadata: ParquetMetaData, length: u64) -> Result<Vec<RowGroupMetaData>, Problem> {
    let total = metadata.file_metadata().num_rows();
    let mut groups = metadata.into_builder().take_row_groups();
    if !groups.iter().all(agrees_on_rows)
        || groups.iter().map(|it| i128::from(it.num_rows())).sum::<i128>() < total.into()
    {
        return Err(miscounted());
    }
    groups.retain(|group| group.num_rows() > 0);
    // Some writers say 0 for "no dictionary".
    for chunk in groups.iter_mut().flat_map(|it| it.columns_mut()).filter(|it| it.dictionary_page_offset() == Some(0)) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build().map_err(unreadable)?;
    }
    check_ranges(&groups, length).map(|()| groups)
}

fn agrees_on_rows(group: &RowGroupMetaData) -> bool {
    let rows = group.num_rows();
    let is_repeated = |chunk: &ColumnChunkMetaData| chunk.column_descr().max_rep_level() > 0;
    rows >= 0
        && group
            .columns()
            .iter()
            .all(|it| it.num_values() == rows || (is_repeated(it) && rows > 0 && it.num_values() > rows))
}

/// Unmasked chunks are copied by their stated range, which must not reach into any other chunk.
fn check_ranges(groups: &[RowGroupMetaData], length: u64) -> Result<(), Problem> {
    let chunks = || groups.iter().flat_map(RowGroupMetaData::columns);
    let range =
        |it: &ColumnChunkMetaData| (it.dictionary_page_offset().unwrap_or(it.data_page_offset()), it.compressed_size());
    let mut ranges = Vec::from_iter(chunks().map(range));
    ranges.sort_unstable();
    let end = ranges
        .into_iter()
        .try_fold(4, |end, (start, size)| start.checked_add(size).filter(|_| start >= end && size > 0));
    if end.is_some_and(|end| end as u64 <= length) && chunks().all(|chunk| chunk.file_path().is_none()) {
        Ok(())
    } else {
        Err(unreadable("its column chunks overlap, or lie outside it"))
    }
}

/// The chunk must be whole pages and nothing else, which match their checksums and hold the stated number of values.
pub(super) fn check_pages(file: impl ChunkReader, chunk: &ColumnChunkMetaData) -> Result<(), Problem> {
    let damaged = |cause| unreadable(format!("a page is damaged or encrypted ({cause})"));
    // Called uncompressed, the pages are handed over as they are stored.
    let stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build().map_err(damaged)?;
    let mut values = 0;
    for page in SerializedPageReader::new(Arc::new(file), &stored, 0, None).map_err(damaged)? {
        let page = page.map_err(damaged)?;
        values += if page.is_data_page() { i64::from(page.num_values()) } else { 0 };
    }
    if values == chunk.num_values() { Ok(()) } else { Err(miscounted()) }
}
