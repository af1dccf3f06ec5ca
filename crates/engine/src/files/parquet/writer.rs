//! Writes a Parquet file from column chunks that workers have encoded.

use std::io::{self, BufWriter};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Field, Schema};
use bokashi_mask::{Cells, Conventions, Type, Value, parse_as};
use bokashi_policy::{Name, Problem};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::TypePtr;

use super::schema::{self, OutputColumn};
use super::values;
use crate::files::sink::Stream;
use crate::files::unwritable;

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
    field: &'a Field,
    leaves: Vec<ArrowColumnWriter>,
}

impl<'a> ChunkWriter<'a> {
    pub fn new(
        column: &'a OutputColumn,
        compression: Compression,
        with_dictionary: bool,
    ) -> Result<ChunkWriter<'a>, Problem> {
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_enabled(with_dictionary)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        // The library hands out column writers only for a whole file, so this one has one column.
        let leaves = || {
            let root = schema::root("schema", vec![column.node.clone()])?;
            let file = SerializedFileWriter::new(io::sink(), root, properties.build().into())?;
            ArrowRowGroupWriterFactory::try_new(&file, Schema::new(vec![column.field.clone()]).into())?
                .create_column_writers(0)
        };
        Ok(ChunkWriter { field: &column.field, leaves: leaves().map_err(unwritable)? })
    }

    pub fn write(&mut self, array: &ArrayRef) -> Result<(), Problem> {
        let leaves = compute_leaves(self.field, array).map_err(unwritable)?;
        self.leaves.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf)).map_err(unwritable)
    }

    pub fn finish(self) -> Result<Vec<ArrowColumnChunk>, Problem> {
        self.leaves.into_iter().map(|leaf| leaf.close().map_err(unwritable)).collect()
    }
}

/// Encodes columns of canonical text as their declared types. Nothing is guessed, which would lose
/// leading zeros.
pub(crate) struct TextEncoder(Vec<(OutputColumn, Type)>);

impl TextEncoder {
    pub fn open<'a>(file: Stream<'a>, names: &[Name], types: &[Type]) -> Result<(Writer<'a>, TextEncoder), Problem> {
        let columns = names.iter().zip(types).map(|(name, ty)| schema::new_column(name.as_str(), ty));
        let columns: Vec<(OutputColumn, Type)> = columns.collect::<Result<_, _>>().map_err(unwritable)?;
        let root = schema::root("schema", columns.iter().map(|(column, _)| column.node.clone()).collect());
        Ok((Writer::new(file, root.map_err(unwritable)?)?, TextEncoder(columns)))
    }

    pub fn encode(&self, columns: Vec<Cells>) -> Result<RowGroup, Problem> {
        let mut chunks = Vec::new();
        for ((column, ty), cells) in self.0.iter().zip(columns) {
            let mut writer = ChunkWriter::new(column, Compression::SNAPPY, repeats_itself(cells.iter()))?;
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
        Problem::error(format!("a value of `{}` does not fit Parquet's {ty}", field.name())).help("pass `--format csv`")
    };
    values.collect::<Result<_, _>>().map_err(unfit)
}

/// Whether a dictionary is likely to pay, judged from the first cells.
pub(super) fn repeats_itself<'a>(cells: impl Iterator<Item = Option<&'a str>>) -> bool {
    let sample: Vec<&str> = cells.flatten().take(1000).collect();
    sample.iter().collect::<std::collections::HashSet<_>>().len() * 10 < sample.len() * 9
}
