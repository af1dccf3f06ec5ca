//! A Parquet file that many threads read at once.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bokashi_policy::Problem;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::SchemaDescriptor;

use crate::files::unreadable;

const BATCH_BYTES: i64 = 4 << 20;
const MAX_BATCH_ROWS: i64 = 4096;

pub(super) struct Input {
    pub file: SharedFile,
    /// Gives each Parquet type one Arrow type, whatever the writer's own Arrow schema says.
    plain: ArrowReaderMetadata,
}

impl Input {
    pub fn open(path: &Path) -> Result<Input, Problem> {
        let file = File::open(path).map_err(unreadable)?;
        let length = file.metadata().map_err(unreadable)?.len();
        let file = SharedFile { file: Arc::new(Mutex::new(file)), length, buffer: 1 << 10 };
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut input = Input { plain: ArrowReaderMetadata::load(&file, options).map_err(unreadable)?, file };
        input.metadata().row_groups().iter().try_for_each(|group| check_layout(group, length))?;
        let fields = input.descriptor().root_schema().get_fields();
        if fields.is_empty() || fields.len() != input.schema().fields().len() {
            return Err(unreadable("it has no columns, or an empty group of them"));
        }
        // Nanoseconds, the default for these old timestamps, overflow after the year 2262.
        let is_int96 =
            |column: usize| fields[column].is_primitive() && fields[column].get_physical_type() == Physical::INT96;
        input.plain = input.retyped(|column, ty| {
            (is_int96(column) && !ty.is_nested()).then_some(DataType::Timestamp(TimeUnit::Microsecond, None))
        })?;
        Ok(input)
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.plain.metadata()
    }

    pub fn descriptor(&self) -> &SchemaDescriptor {
        self.plain.parquet_schema()
    }

    pub fn schema(&self) -> &SchemaRef {
        self.plain.schema()
    }

    pub fn length(&self) -> u64 {
        self.file.length
    }

    /// The leaves of each top-level column.
    pub fn leaves(&self) -> Vec<Vec<usize>> {
        let mut leaves = vec![Vec::new(); self.schema().fields().len()];
        for leaf in 0..self.descriptor().num_columns() {
            leaves[self.descriptor().get_column_root_idx(leaf)].push(leaf);
        }
        leaves
    }

    fn retyped(&self, retype: impl Fn(usize, &DataType) -> Option<DataType>) -> Result<ArrowReaderMetadata, Problem> {
        let fields = self.schema().fields().iter().enumerate().map(|(column, field)| {
            let ty = retype(column, field.data_type()).unwrap_or_else(|| field.data_type().clone());
            field.as_ref().clone().with_data_type(ty)
        });
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<Field>>())));
        ArrowReaderMetadata::try_new(self.plain.metadata().clone(), options).map_err(unreadable)
    }

    /// A way of reading that keeps text columns as a dictionary and its indexes.
    pub fn with_dictionaries(&self) -> Result<Input, Problem> {
        let dictionary = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        let plain = self.retyped(|_, ty| (*ty == DataType::Utf8).then(|| dictionary.clone()))?;
        Ok(Input { file: self.file.clone(), plain })
    }

    pub fn read_all(&self, groups: usize) -> Result<ParquetRecordBatchReader, Problem> {
        self.read((0..groups).collect(), ProjectionMask::all())
    }

    pub fn read_column(&self, group: usize, column: usize) -> Result<ParquetRecordBatchReader, Problem> {
        self.read(vec![group], ProjectionMask::roots(self.descriptor(), [column]))
    }

    fn read(&self, groups: Vec<usize>, columns: ProjectionMask) -> Result<ParquetRecordBatchReader, Problem> {
        let row_bytes = groups
            .iter()
            .map(|&group| self.metadata().row_group(group))
            .map(|it| it.total_byte_size() / it.num_rows().max(1));
        let rows = (BATCH_BYTES / row_bytes.max().unwrap_or(1).max(1)).clamp(1, MAX_BATCH_ROWS);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.plain.clone());
        builder
            .with_row_groups(groups)
            .with_projection(columns)
            .with_batch_size(rows as usize)
            .build()
            .map_err(unreadable)
    }
}

/// Unmasked chunks are copied by their stated range, which must not reach into another column.
fn check_layout(group: &RowGroupMetaData, length: u64) -> Result<(), Problem> {
    let chunks = group.columns().iter().filter(|chunk| chunk.compressed_size() != 0);
    let mut ranges: Vec<(i64, i64)> =
        chunks.map(|it| (it.dictionary_page_offset().unwrap_or(it.data_page_offset()), it.compressed_size())).collect();
    ranges.sort_unstable();
    let end = ranges
        .into_iter()
        .try_fold(4, |end, (start, size)| start.checked_add(size).filter(|_| start >= end && size > 0));
    let is_sound =
        end.is_some_and(|end| end as u64 <= length) && group.columns().iter().all(|chunk| chunk.file_path().is_none());
    if is_sound || group.num_rows() == 0 {
        Ok(())
    } else {
        Err(unreadable("its column chunks overlap, or lie outside it"))
    }
}

/// Clones of a `File` share one position, so each read seeks under a lock.
#[derive(Clone)]
pub(super) struct SharedFile {
    file: Arc<Mutex<File>>,
    length: u64,
    buffer: usize,
}

impl SharedFile {
    /// For long reads, where the default suits page headers.
    pub fn with_buffer(&self, buffer: usize) -> SharedFile {
        SharedFile { buffer, ..self.clone() }
    }
}

pub(super) struct Cursor {
    file: Arc<Mutex<File>>,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().map_err(|_| io::Error::other("another reader failed"))?;
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer).inspect(|&read| self.position += read as u64)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Cursor>;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(self.buffer, Cursor { file: self.file.clone(), position }))
    }

    fn get_bytes(&self, position: u64, length: usize) -> Result<Bytes, ParquetError> {
        if position.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF("a page lies beyond the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        Cursor { file: self.file.clone(), position }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
