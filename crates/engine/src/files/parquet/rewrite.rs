//! Parquet to Parquet: masked columns are encoded afresh, and the others move as they are.
//!
//! Nothing of a masked column's old chunk reaches the copy: no page, dictionary, statistics,
//! index or bloom filter.

use std::io::Write;

use arrow_array::cast::AsArray;
use bokashi_policy::Problem;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::{Compression, Encoding};
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::writer::SerializedRowGroupWriter;

use super::columns::ColumnMasker;
use super::input::Input;
use super::schema::{self, OutputColumn};
use super::writer::{ChunkWriter, Writer, repeats_itself};
use crate::files::sink::Stream;
use crate::files::{unreadable, unwritable};
use crate::{Progress, parallel};

struct Rewrite<'a> {
    input: &'a Input,
    dictionaries: Input,
    leaves: Vec<Vec<usize>>,
    columns: Vec<OutputColumn>,
}

/// Copies the first `groups` row groups, and returns the number of rows.
pub(super) fn rewrite(
    input: &Input,
    groups: usize,
    maskers: &[Option<ColumnMasker>],
    to: Stream,
    progress: Progress,
) -> Result<u64, Problem> {
    let columns = schema::output_columns(input, maskers).map_err(unreadable)?;
    let root = schema::root(input.descriptor().name(), columns.iter().map(|column| column.node.clone()).collect());
    let mut writer = Writer::new(to, root.map_err(unreadable)?)?;
    if let Some(types) = schema::arrow_types(input, &columns, maskers) {
        writer.0.append_key_value_metadata(types);
    }
    let rewrite = Rewrite { input, dictionaries: input.with_dictionaries()?, leaves: input.leaves(), columns };
    let groups =
        || input.metadata().row_groups()[..groups].iter().enumerate().filter(|(_, group)| group.num_rows() > 0);
    let masked = || maskers.iter().enumerate().filter_map(|(column, masker)| Some((column, masker.as_ref()?)));
    let jobs = groups().flat_map(|(group, _)| masked().map(move |(column, masker)| (group, column, masker)));
    let work = |(group, column, masker): (usize, usize, &ColumnMasker)| {
        let name = rewrite.columns[column].field.name();
        rewrite.mask_chunk(group, column, masker).map_err(|problem| problem.within(format!("column `{name}`")))
    };
    parallel::ordered(jobs, work, |results| {
        for (_, source) in groups() {
            let mut group = writer.next_row_group()?;
            for (masker, leaves) in maskers.iter().zip(&rewrite.leaves) {
                if masker.is_some() {
                    let chunks = results.next().ok_or_else(|| unreadable("a column could not be decoded"))??;
                    chunks
                        .into_iter()
                        .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
                        .map_err(unwritable)?;
                } else {
                    leaves.iter().try_for_each(|&leaf| move_chunk(input, source, leaf, &mut group))?;
                }
            }
            group.close().map_err(unwritable)?;
            progress(source.compressed_size() as u64);
        }
        Ok::<_, Problem>(())
    })?;
    writer.finish().map(|()| groups().map(|(_, group)| group.num_rows() as u64).sum())
}

impl Rewrite<'_> {
    fn mask_chunk(&self, group: usize, column: usize, masker: &ColumnMasker) -> Result<Vec<ArrowColumnChunk>, Problem> {
        let metadata = self.input.metadata().row_group(group);
        let first_leaf = self.leaves[column].first().ok_or_else(|| unreadable("the column is an empty group"))?;
        let chunk = metadata.column(*first_leaf);
        let has_dictionary = is_all_dictionary(chunk);
        let with_dictionary = has_dictionary || !masker.keeps_variety();
        let mut batches =
            if has_dictionary { &self.dictionaries } else { self.input }.read_column(group, column)?.peekable();
        // Snappy finds only repeats, and digests of distinct texts have none.
        let first = batches.peek().and_then(|batch| batch.as_ref().ok()?.column(0).as_string_opt::<i32>());
        let is_noise = !with_dictionary && first.is_some_and(|texts| !repeats_itself(texts.iter()));
        let compression = match chunk.compression() {
            Compression::SNAPPY if is_noise => Compression::UNCOMPRESSED,
            same => same,
        };
        let mut writer = ChunkWriter::new(&self.columns[column], compression, with_dictionary)?;
        let mut by = masker.by().map(|by| self.input.read_column(group, by)).transpose()?;
        let (mut cache, mut rows) = (None, 0);
        for batch in batches {
            let batch = batch.map_err(unreadable)?;
            let by = by.as_mut().and_then(Iterator::next).transpose().map_err(unreadable)?;
            writer.write(&masker.mask(batch.column(0), by.as_ref().map(|by| by.column(0)), &mut cache)?)?;
            rows += batch.num_rows() as i64;
        }
        if rows != metadata.num_rows() {
            return Err(unreadable("the column has another number of rows than its row group"));
        }
        writer.finish()
    }
}

/// Writers fall back to plain pages when a dictionary grows too large.
fn is_all_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    chunk.dictionary_page_offset().is_some()
        && chunk.page_encoding_stats_mask().is_none_or(|pages| !pages.is_set(Encoding::PLAIN))
}

fn move_chunk<W: Write + Send>(
    input: &Input,
    source: &RowGroupMetaData,
    leaf: usize,
    group: &mut SerializedRowGroupWriter<W>,
) -> Result<(), Problem> {
    let metadata = source.column(leaf).clone();
    let bytes = metadata.compressed_size() as u64;
    let chunk = ColumnCloseResult {
        bytes_written: bytes,
        rows_written: source.num_rows() as u64,
        bloom_filter: Sbbf::read_from_column_chunk(&metadata, &input.file).map_err(unreadable)?,
        column_index: None,
        offset_index: None,
        metadata,
    };
    group.append_column(&input.file.with_buffer(bytes.clamp(1, 1 << 18) as usize), chunk).map_err(unwritable)
}
