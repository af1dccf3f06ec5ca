//! Writes a Parquet file from column chunks that workers have encoded.

use std::io::{self, BufWriter};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Field, Schema};
use bokashi_connector::ColumnSchema;
use bokashi_mask::{Cells, Conventions, Type, Value, parse_as};
use bokashi_policy::{Code, Problem};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::{ColumnDescPtr, TypePtr};

use super::schema::{self, OutputColumn};
use super::values;
use crate::unwritable;
use crate::writer::Stream;

pub(super) const DICTIONARY_BYTES: usize = 1 << 20;

pub(crate) struct Writer<'a>(pub(super) SerializedFileWriter<BufWriter<Stream<'a>>>);

pub(crate) struct RowGroup(Vec<ArrowColumnChunk>);

impl<'a> Writer<'a> {
    pub(super) fn new(file: Stream<'a>, root: TypePtr) -> Result<Writer<'a>, Problem> {
        let file = BufWriter::with_capacity(1 << 18, file);
        SerializedFileWriter::new(file, root, Arc::default()).map(Writer).map_err(unwritable)
    }

    pub(super) fn next_row_group(&mut self) -> Result<SerializedRowGroupWriter<'_, BufWriter<Stream<'a>>>, Problem> {
        self.0.next_row_group().map_err(unwritable)
    }

    pub fn append(&mut self, chunks: RowGroup) -> Result<(), Problem> {
        let mut group = self.next_row_group()?;
        chunks.0.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group)).map_err(unwritable)?;
        group.close().map(drop).map_err(unwritable)
    }

    pub fn finish(self) -> Result<(), Problem> {
        // Dropping the buffer would hide a failure to write its last bytes.
        self.0.into_inner().map_err(unwritable)?.into_inner().map(drop).map_err(unwritable)
    }
}

/// Encodes one column of one row group.
pub(super) struct ChunkWriter<'a> {
    column: &'a OutputColumn,
    leaves: Vec<ArrowColumnWriter>,
}

impl<'a> ChunkWriter<'a> {
    /// A dictionary is used until it is larger than `dictionary_bytes`.
    pub fn new(
        column: &'a OutputColumn,
        compression: Compression,
        dictionary_bytes: Option<usize>,
        statistics: EnabledStatistics,
    ) -> Result<ChunkWriter<'a>, Problem> {
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_enabled(dictionary_bytes.is_some())
            .set_dictionary_page_size_limit(dictionary_bytes.unwrap_or(DICTIONARY_BYTES))
            .set_statistics_enabled(statistics)
            .set_offset_index_disabled(true);
        // The library hands out column writers only for a whole file, so this one has one column.
        let leaves = || {
            let root = schema::root("schema", vec![column.encoded.clone()])?;
            let file = SerializedFileWriter::new(io::sink(), root, properties.build().into())?;
            ArrowRowGroupWriterFactory::try_new(&file, Schema::new(vec![column.field.clone()]).into())?
                .create_column_writers(0)
        };
        Ok(ChunkWriter { column, leaves: leaves().map_err(unwritable)? })
    }

    pub fn write(&mut self, array: &ArrayRef) -> Result<(), Problem> {
        let leaves = compute_leaves(&self.column.field, array).map_err(unwritable)?;
        self.leaves.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf)).map_err(unwritable)
    }

    pub fn finish(self) -> Result<Vec<ArrowColumnChunk>, Problem> {
        let chunks = self.leaves.into_iter().map(ArrowColumnWriter::close).collect::<Result<Vec<_>, _>>();
        let mut chunks = chunks.map_err(unwritable)?;
        if self.column.node != self.column.encoded {
            let descriptor = schema::descriptor(vec![self.column.node.clone()]).map_err(unwritable)?;
            for (chunk, leaf) in chunks.iter_mut().zip(descriptor.columns()) {
                chunk.close_mut().metadata = relabelled(&chunk.close().metadata, leaf).map_err(unwritable)?;
            }
        }
        Ok(chunks)
    }
}

/// The same pages under another type with the same bytes, and without statistics, which depend on the type.
pub(super) fn relabelled(
    chunk: &ColumnChunkMetaData,
    leaf: &ColumnDescPtr,
) -> Result<ColumnChunkMetaData, ParquetError> {
    ColumnChunkMetaData::builder(leaf.clone())
        .set_compression(chunk.compression())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_num_values(chunk.num_values())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_data_page_offset(chunk.data_page_offset())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .build()
}

/// Encodes columns of canonical text as their declared types. Nothing is guessed, which would lose
/// leading zeros.
pub(crate) struct TextEncoder(Vec<(OutputColumn, Type)>);

impl TextEncoder {
    pub fn open<'a>(file: Stream<'a>, columns: &[ColumnSchema]) -> Result<(Writer<'a>, TextEncoder), Problem> {
        let columns = columns.iter().map(|it| schema::new_column(it.name.as_str(), &it.ty, it.is_required));
        let columns: Vec<(OutputColumn, Type)> = columns.collect::<Result<_, _>>().map_err(unwritable)?;
        let root = schema::root("schema", columns.iter().map(|(column, _)| column.node.clone()).collect());
        Ok((Writer::new(file, root.map_err(unwritable)?)?, TextEncoder(columns)))
    }

    pub fn encode(&self, columns: Vec<Cells>) -> Result<RowGroup, Problem> {
        let mut chunks = Vec::new();
        for ((column, ty), cells) in self.0.iter().zip(columns) {
            if !column.field.is_nullable() && cells.iter().any(|cell| cell.is_none()) {
                return Err(unwritable(format!("the required column `{}` has a NULL", column.field.name())));
            }
            let dictionary = repeats_itself(cells.iter()).then_some(DICTIONARY_BYTES);
            let mut writer = ChunkWriter::new(column, Compression::SNAPPY, dictionary, EnabledStatistics::Chunk)?;
            let array = match ty {
                Type::Text { .. } | Type::Json => values::strings(cells),
                _ => values::write(&parse(&cells, ty, &column.field)?, ty, column.field.data_type()),
            };
            writer.write(&array.map_err(unwritable)?)?;
            chunks.extend(writer.finish()?);
        }
        Ok(RowGroup(chunks))
    }
}

fn parse(cells: &Cells, ty: &Type, field: &Field) -> Result<Vec<Value>, Problem> {
    let values =
        cells.iter().map(|cell| cell.map_or(Ok(Value::Null), |text| parse_as(text, ty, Conventions::default())));
    let unfit = |_| {
        Code::InvalidValue
            .error(format!("a value of `{}` does not fit Parquet's {ty}", field.name()))
            .help("correct it, or copy to a folder with `--format csv`")
    };
    let values = values.collect::<Result<Vec<_>, _>>().map_err(unfit)?;
    let has_nanoseconds = |value: &Value| match *value {
        Value::Time { nanos } => nanos % 1000 != 0,
        Value::Timestamp { nanos } | Value::TimestampTz { nanos } => nanos % 1000 != 0,
        _ => false,
    };
    if values.iter().any(has_nanoseconds) {
        return Err(Code::InvalidValue
            .error(format!("a value of `{}` has nanoseconds, which the copy would lose", field.name()))
            .help("copy to a folder with `--format csv`, or give the column the mask `truncate`"));
    }
    Ok(values)
}

/// Whether a dictionary is likely to pay, judged from the first cells.
pub(super) fn repeats_itself<'a>(cells: impl Iterator<Item = Option<&'a str>>) -> bool {
    let sample: Vec<&str> = cells.flatten().take(1000).collect();
    sample.iter().collect::<std::collections::HashSet<_>>().len() * 10 < sample.len() * 9
}
