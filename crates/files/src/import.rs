//! Other engines' tables as files.

use std::io::Write;
use std::path::Path;

use bokashi_connector::copy::KeptTable;
use bokashi_connector::rows::TableRows;
use bokashi_connector::{ColumnSchema, Format, Monitor, NewTable, Progress, Sink, SinkOptions, TableSchema, Written};
use bokashi_mask::Type;
use bokashi_policy::{Code, Problem};

use crate::destination::Destination;
use crate::s3::Uploads;
use crate::staging::{Description, Staging};
use crate::{Storage, writer};

pub(crate) struct Import<'a> {
    options: SinkOptions<'a>,
    destination: Destination,
}

impl<'a> Import<'a> {
    pub fn plan(to: &Path, options: SinkOptions<'a>) -> Result<Import<'a>, Problem> {
        let names = Vec::from_iter(options.tables.iter().map(|(schema, _)| schema.name.to_string()));
        Ok(Import { destination: Destination::for_tables(&names, to, options.target)?, options })
    }
}

impl Sink for Import<'_> {
    fn places(&self) -> Vec<String> {
        self.destination.places()
    }

    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        self.destination.kept_tables()
    }

    fn warnings(&self) -> Vec<Problem> {
        // A folder's record keeps PostgreSQL's types, and text files have none to lose.
        let is_typed = self.destination.outputs.iter().any(|output| output.format == Format::Parquet);
        let is_lost =
            |it: &ColumnSchema| matches!(it.ty, Type::Other(_)) && it.postgres_type.is_none() && !it.is_nested();
        Vec::from_iter(self.options.stored_as_text(is_lost).filter(|_| is_typed))
    }

    fn write(self: Box<Self>, tables: &[Box<dyn TableRows + '_>], monitor: Monitor) -> Result<Written, Problem> {
        let (mut staging, mut counts) = (Staging::begin(&self.destination)?, Vec::new());
        let workbook = self.destination.workbook();
        if let Some(output) = workbook {
            let sheets = Vec::from_iter(self.options.tables.iter().map(|(schema, it)| (it, schema.names())));
            counts = staging.write_sheets((output, self.options.target), &sheets, |book| {
                let add = |(rows, (schema, _)): (&dyn TableRows, &(TableSchema, _))| {
                    let is_in_one_schema =
                        self.options.tables.iter().all(|(it, _)| it.name.schema == schema.name.schema);
                    let name = if is_in_one_schema { schema.name.table.to_string() } else { schema.name.to_string() };
                    book.add_table((&name, &schema.columns), rows, monitor.progress)
                };
                tables.iter().map(|it| &**it).zip(&self.options.tables).map(add).collect()
            })?;
        }
        for ((output, rows), (schema, provenance)) in
            self.destination.outputs.iter().filter(|_| workbook.is_none()).zip(tables).zip(&self.options.tables)
        {
            let types = Vec::from_iter(schema.columns.iter().map(ColumnSchema::type_in_postgres));
            let write =
                |file: &mut (dyn Write + Send)| write_table((schema, &**rows), file, output.format, monitor.progress);
            let description = Description { provenance, types: &types, columns: &schema.names(), terms: None };
            counts.push(staging.write(output, description, write)?);
        }
        (monitor.final_check)()?;
        staging.commit().map(|warnings| Written::of(counts, warnings))
    }
}

/// Returns the number of rows.
pub fn write_table(
    (schema, rows): (&TableSchema, &dyn TableRows),
    to: &mut (dyn Write + Send),
    format: Format,
    progress: Progress,
) -> Result<u64, Problem> {
    if let Some(written) = (format == Format::Parquet).then(|| rows.write_parquet(to, progress)).flatten() {
        return written;
    }
    let (mut file, encoder) = writer::open(Box::new(to), format, &schema.columns, None)?;
    let count =
        rows.each(writer::chunk_bytes(format), |batch| encoder.encode(batch), |it| file.append(it), progress)?;
    file.finish().map(|()| count)
}

/// The file appears whole, or not at all.
pub(crate) fn add_file(path: &Path, table: &NewTable) -> Result<(), Problem> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let format = Format::split(&name).map(|(_, format)| format).ok_or_else(|| {
        Code::Unsupported
            .error(format!("{} names no format that can be written", path.display()))
            .help("end it with .csv, .tsv or .jsonl (also .gz), .parquet or .xlsx")
    })?;
    let storage = Storage::of(path)?;
    if storage.checked(Ok(!table.replaces_file && storage.exists(path)))? {
        return Err(Code::DestinationExists.error(format!("{} exists", path.display())).help("add `--replace`"));
    }
    if let Some(mut uploads) = storage.bucket().map(Uploads::new) {
        uploads.write(path, |file| write_table((table.schema, table.rows), file, format, &|_| {}))?;
        return uploads.finish().and_then(|()| uploads.complete());
    }
    let unwritable = |cause: std::io::Error| {
        Code::CannotWrite.error(format!("cannot write {}: {}", path.display(), cause.kind())).help("check its folder")
    };
    let (folder, mut builder) = (Path::new(".").join(path.parent().unwrap_or(path)), tempfile::Builder::new());
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = std::fs::create_dir_all(&folder).and_then(|()| builder.tempfile_in(&folder)).map_err(unwritable)?;
    write_table((table.schema, table.rows), &mut file, format, &|_| {})?;
    file.as_file().sync_data().map_err(unwritable)?;
    file.persist(path).map(drop).map_err(|failure| unwritable(failure.error))
}
