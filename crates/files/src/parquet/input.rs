//! A Parquet file's footer, and its values in batches of a bounded size.

use std::ops::{Deref, Range};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema};
use bokashi_policy::{Code, Problem};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{Length, SerializedPageReader};
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use super::shared_file::SharedFile;
use super::{legacy, schema, soundness};
use crate::{SourceFile, unreadable};

/// Of a usual batch, and of one whose every value is the longest of its dictionary.
const BATCH_BYTES: i64 = 4 << 20;
const MAX_BATCH_BYTES: i64 = 16 << 20;
const MAX_BATCH_ROWS: i64 = 4096;
const MAX_ROW_BYTES: i64 = 256 << 20;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Problem>> + Send>;

pub(super) struct Input {
    pub file: SharedFile,
    pub footer: FileMetaData,
    /// Those that have rows.
    pub groups: Vec<Group>,
    /// The top-level columns, as they are decoded.
    pub nodes: Vec<TypePtr>,
    /// Gives each Parquet type one Arrow type, whatever the writer's own Arrow schema says.
    pub schema: Schema,
    /// The leaves of each top-level column.
    pub leaves: Vec<Range<usize>>,
}

/// A row group, and which of its rows are read if not all are.
pub(super) struct Group {
    metadata: RowGroupMetaData,
    pub selection: Option<RowSelection>,
}

impl Group {
    pub fn selected_rows(&self) -> u64 {
        self.selection.as_ref().map_or(self.num_rows() as u64, |it| it.row_count() as u64)
    }
}

impl Deref for Group {
    type Target = RowGroupMetaData;

    fn deref(&self) -> &RowGroupMetaData {
        &self.metadata
    }
}

impl Input {
    pub fn open(file: &SourceFile) -> Result<Input, Problem> {
        let file = file.open().and_then(SharedFile::new).map_err(unreadable)?;
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).map_err(unreadable)?;
        let footer = metadata.file_metadata().clone();
        let groups = soundness::row_groups(metadata, file.len())?;
        let groups = groups.into_iter().map(|metadata| Group { metadata, selection: None }).collect();
        let descriptor = footer.schema_descr();
        let nodes = descriptor.root_schema().get_fields().iter().map(|it| legacy::as_bytes(&schema::writable(it)?));
        let nodes = nodes.collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
        let schema = schema::descriptor(nodes.clone()).and_then(|it| parquet_to_arrow_schema(&it, None));
        let schema = schema.map_err(unreadable)?;
        let all = Vec::from_iter(0..descriptor.num_columns());
        let leaves = all.chunk_by(|a, b| descriptor.get_column_root_idx(*a) == descriptor.get_column_root_idx(*b));
        let leaves = Vec::from_iter(leaves.map(|leaves| leaves[0]..leaves[0] + leaves.len()));
        if nodes.is_empty() || nodes.len() != schema.fields().len() || nodes.len() != leaves.len() {
            return Err(unreadable("it has no columns, or an empty group of them"));
        }
        Ok(Input { file, footer, groups, nodes, schema, leaves })
    }

    pub fn descriptor(&self) -> &SchemaDescriptor {
        self.footer.schema_descr()
    }

    /// With `keeps_dictionary`, a text column stays a dictionary and its indexes.
    ///
    /// The library is shown a file of these chunks alone, so the cost does not grow with the other columns.
    pub fn read(
        &self,
        group: &Group,
        columns: Range<usize>,
        batch_rows: usize,
        keeps_dictionary: bool,
    ) -> Result<Batches, Problem> {
        let reader = || {
            let descriptor = Arc::new(schema::descriptor(self.nodes[columns.clone()].to_vec())?);
            let chunks = &group.columns()[self.leaves[columns.start].start..self.leaves[columns.end - 1].end];
            let part = RowGroupMetaData::builder(descriptor.clone()).set_num_rows(group.num_rows());
            let footer = FileMetaData::new(self.footer.version(), group.num_rows(), None, None, descriptor, None);
            let metadata = ParquetMetaData::new(footer, vec![part.set_column_metadata(chunks.to_vec()).build()?]);
            let fields = self.schema.fields()[columns].iter().map(|field| match field.data_type() {
                DataType::Utf8 if keeps_dictionary => {
                    let dictionary = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
                    Arc::new(field.as_ref().clone().with_data_type(dictionary))
                }
                _ => field.clone(),
            });
            let options = ArrowReaderOptions::new().with_schema(Schema::new(Vec::from_iter(fields)).into());
            let metadata = ArrowReaderMetadata::try_new(metadata.into(), options)?;
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), metadata);
            let builder = group.selection.iter().fold(builder, |it, rows| it.with_row_selection(rows.clone()));
            builder.with_batch_size(batch_rows).build()
        };
        let (mut reader, mut missing) = (Some(reader().map_err(unreadable)?), group.selected_rows() as i64);
        Ok(Box::new(std::iter::from_fn(move || {
            let Some(batch) = reader.as_mut()?.next() else {
                return (std::mem::take(&mut missing) != 0).then(|| Err(soundness::miscounted()));
            };
            missing -= batch.as_ref().map_or(0, |batch| batch.num_rows() as i64);
            // The reader holds a page and a dictionary, which a sample of many columns would otherwise keep all at once.
            let has_more = missing < 0 || (missing == 0 && reader.take()?.next().is_some());
            Some(if has_more { Err(soundness::miscounted()) } else { batch.map_err(unreadable) })
        })))
    }

    /// Any of its columns, side by side. It gives no batch for none.
    pub fn read_columns(
        &self,
        group: &Group,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<ArrayRef>, Problem>> + Send + use<>, Problem> {
        let readers = columns.iter().map(|&column| self.read(group, column..column + 1, batch_rows, false));
        let mut readers = readers.collect::<Result<Vec<_>, _>>()?;
        Ok(std::iter::from_fn(move || {
            let batches =
                readers.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())?;
            Some(batches.into_iter().map(|batch| Ok(batch?.column(0).clone())).collect())
        }))
    }

    /// How many rows of these columns to decode at once.
    pub fn batch_rows(&self, group: &RowGroupMetaData, columns: impl Iterator<Item = usize>) -> Result<usize, Problem> {
        let (mut usual, mut most) = (0i64, 0i64);
        for chunk in columns.flat_map(|column| &group.columns()[self.leaves[column].clone()]) {
            let bytes = chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0));
            usual = usual.saturating_add(bytes.max(0) / group.num_rows());
            if usual > MAX_ROW_BYTES {
                return Err(Code::TooLarge
                    .error(format!("its rows are larger than the limit of {} MiB", MAX_ROW_BYTES >> 20))
                    .help("only a copy to Parquet that leaves the large columns clear can take them"));
            }
            let longest = self.longest_repeated(chunk).map_err(unreadable)?;
            most = most.saturating_add(longest.saturating_mul(chunk.num_values() / group.num_rows()));
        }
        Ok((BATCH_BYTES / usual.max(1)).min(MAX_BATCH_BYTES / most.max(1)).clamp(1, MAX_BATCH_ROWS) as usize)
    }

    /// The size of the largest value that may be stored once and decoded many times.
    fn longest_repeated(&self, chunk: &ColumnChunkMetaData) -> Result<i64, ParquetError> {
        let has_dictionary =
            chunk.encodings().any(|it| matches!(it, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY));
        let is_small = chunk.unencoded_byte_array_data_bytes().is_some_and(|bytes| bytes < BATCH_BYTES);
        if chunk.column_type() != Physical::BYTE_ARRAY || !has_dictionary || is_small {
            return Ok(chunk.column_descr().type_length().max(8).into());
        }
        let mut pages = SerializedPageReader::new(Arc::new(self.file.clone()), chunk, 0, None)?;
        let Some(Page::DictionaryPage { buf, .. }) = pages.get_next_page()? else { return Ok(8) };
        let (mut longest, mut rest) = (8, &buf[..]);
        while let Some((length, after)) = rest.split_first_chunk() {
            let length = u32::from_le_bytes(*length);
            (longest, rest) = (longest.max(length), after.get(length as usize..).unwrap_or_default());
        }
        Ok(longest.into())
    }
}
