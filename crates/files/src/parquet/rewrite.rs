//! Parquet to Parquet: masked columns are encoded afresh, and the others move as they are.
//!
//! Nothing of a masked column's old chunk reaches the copy: no page, dictionary, statistics,
//! index or bloom filter.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::new_null_array;
use bokashi_policy::Problem;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::{ColumnOrder, Compression, Encoding};
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::properties::EnabledStatistics;
use parquet::file::reader::ChunkReader;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescriptor;

use super::columns::ColumnMasker;
use super::input::{Group, Input};
use super::schema::{self, OutputColumn};
use super::soundness::check_pages;
use super::writer::{ChunkWriter, DICTIONARY_BYTES, Writer, relabelled, repeats_itself};
use crate::writer::Stream;
use crate::{unreadable, unwritable};
use bokashi_connector::{Progress, parallel};

/// An unmasked chunk up to this size is read once, into memory. A larger one is read to check it, and again to move it.
const HELD_CHUNK_BYTES: u64 = 4 << 20;

/// Returns the number of rows.
pub(super) fn rewrite(
    input: &Input,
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
    let place = |column: usize| format!("column `{}`", columns[column].field.name());
    let masked = || maskers.iter().enumerate().filter_map(|(column, masker)| Some((column, masker.as_ref()?)));
    let jobs = input.groups.iter().flat_map(|group| masked().map(move |(column, masker)| (group, column, masker)));
    let work = |(group, column, masker): (&Group, usize, &ColumnMasker)| {
        mask_chunk(input, group, (column, &columns[column]), masker).map_err(|problem| problem.within(place(column)))
    };
    parallel::ordered(jobs, work, |results| {
        for source in &input.groups {
            let mut group = writer.next_row_group()?;
            for (column, masker) in maskers.iter().enumerate() {
                if masker.is_some() {
                    let chunks = results.next().ok_or_else(|| unreadable("a column could not be decoded"))??;
                    chunks
                        .into_iter()
                        .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
                        .map_err(unwritable)?;
                } else {
                    let moved =
                        input.leaves[column].clone().try_for_each(|leaf| move_chunk(input, source, leaf, &mut group));
                    moved.map_err(|problem| problem.within(place(column)))?;
                }
            }
            group.close().map_err(unwritable)?;
            progress(source.compressed_size() as u64);
        }
        Ok::<_, Problem>(())
    })?;
    writer.finish().map(|()| input.groups.iter().map(Group::selected_rows).sum())
}

fn mask_chunk(
    input: &Input,
    group: &Group,
    (column, output): (usize, &OutputColumn),
    masker: &ColumnMasker,
) -> Result<Vec<ArrowColumnChunk>, Problem> {
    let chunk = group.column(input.leaves[column].start);
    let has_dictionary = is_all_dictionary(chunk);
    let with_dictionary = has_dictionary || !masker.keeps_variety();
    let rows = input.batch_rows(group, [column].into_iter().chain(masker.inputs()))?;
    let mut batches = input.read(group, column..column + 1, rows, has_dictionary)?.peekable();
    // Snappy finds only repeats, and digests of distinct texts have none.
    let first = batches.peek().and_then(|batch| batch.as_ref().ok()?.column(0).as_string_opt::<i32>());
    let is_noise = !with_dictionary && first.is_some_and(|texts| !repeats_itself(texts.iter()));
    let compression = match chunk.compression() {
        Compression::SNAPPY if is_noise => Compression::UNCOMPRESSED,
        same => same,
    };
    // A long value that the source holds once must not be written out for every row.
    let source_bytes = if has_dictionary { chunk.uncompressed_size().clamp(0, 1 << 29) as usize } else { 0 };
    let dictionary_bytes = with_dictionary.then_some(DICTIONARY_BYTES + 2 * source_bytes);
    // Digests fill their whole range in every chunk, so no reader could skip one by its least and greatest.
    let statistics = if is_noise { EnabledStatistics::None } else { EnabledStatistics::Chunk };
    let mut writer = ChunkWriter::new(output, compression, dictionary_bytes, statistics)?;
    let mut inputs = input.read_columns(group, &Vec::from_iter(masker.inputs()), rows)?;
    let mut cache = None;
    for batch in batches {
        let (batch, inputs) = (batch?, inputs.next().transpose()?.unwrap_or_default());
        writer.write(&match masker.nullifies() {
            true => new_null_array(output.field.data_type(), batch.num_rows()),
            false => masker.mask(batch.column(0), &inputs, &mut cache)?,
        })?;
    }
    writer.finish()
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
    let chunk = source.column(leaf);
    let (start, bytes) = chunk.byte_range();
    let bloom_filter = Sbbf::read_from_column_chunk(chunk, &input.file).map_err(unreadable)?;
    let closed = |metadata| ColumnCloseResult {
        bytes_written: bytes,
        rows_written: source.num_rows() as u64,
        bloom_filter,
        column_index: None,
        offset_index: None,
        metadata,
    };
    let mut moved = chunk.clone().into_builder();
    let column = chunk.column_descr();
    if schema::is_of_unknown_type(column.self_type()) {
        let node = schema::writable(&column.self_type_ptr()).map_err(unreadable)?;
        let column = ColumnDescriptor::new(node, column.max_def_level(), column.max_rep_level(), column.path().clone());
        moved = relabelled(chunk, &column.into()).map_err(unreadable)?.into_builder();
    }
    if !keeps_its_order(input, leaf) {
        moved = moved.clear_statistics();
    }
    if bytes > HELD_CHUNK_BYTES {
        check_pages(input.file.clone(), chunk)?;
        let moved = moved.build().map_err(unreadable)?;
        return group.append_column(&input.file.with_buffer(1 << 18), closed(moved)).map_err(unwritable);
    }
    let held = input.file.get_bytes(start, bytes as usize).map_err(unreadable)?;
    let moved = moved
        .set_data_page_offset(chunk.data_page_offset().saturating_sub_unsigned(start))
        .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|_| 0))
        .build()
        .map_err(unreadable)?;
    check_pages(held.clone(), &moved)?;
    group.append_column(&held, closed(moved)).map_err(unwritable)
}

/// The copy's footer declares each type's usual order. Under another, a reader would skip rows by a false minimum.
fn keeps_its_order(input: &Input, leaf: usize) -> bool {
    let column = input.descriptor().column(leaf);
    let written =
        ColumnOrder::column_order_for_type(column.logical_type_ref(), column.converted_type(), column.physical_type());
    input.footer.column_orders().is_none_or(|orders| orders.get(leaf) == Some(&written))
}
