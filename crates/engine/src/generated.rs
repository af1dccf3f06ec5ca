//! Writes made-up people as a new table, a piece at a time.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use bokashi_mask::{Dialect, People};
use bokashi_policy::{Name, Problem};

use crate::files::{Format, sink};
use crate::{CsvRows, Progress, joined, parallel};

/// Keeps a statement well under the 1 MB that Snowflake and Trino take.
const CELLS_IN_A_STATEMENT: usize = 15_000;

pub struct Generated {
    pub people: People,
    pub columns: Vec<Name>,
    pub rows: u64,
}

impl Generated {
    /// As VALUES lists of text. They are nobody's data, so they may stand in SQL.
    pub(crate) fn values(&self, dialect: Dialect) -> impl Iterator<Item = String> {
        self.ranges((CELLS_IN_A_STATEMENT / self.columns.len().max(1)).max(1) as u64).map(move |numbers| {
            let (rows, columns) = (0..(numbers.end - numbers.start) as usize, self.people.rows(numbers));
            let row = |row| joined(columns.iter().map(|cells| dialect.text(cells.get(row).unwrap_or_default())));
            format!("values {}", joined(rows.map(|at| format!("({})", row(at)))))
        })
    }

    fn ranges(&self, size: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        let rows = self.rows;
        (0..rows).step_by(size as usize).map(move |first| first..rows.min(first.saturating_add(size)))
    }

    fn write(&self, to: sink::Stream, format: Format) -> Result<u64, Problem> {
        let header = Vec::from_iter(self.columns.iter().map(Name::as_str));
        let (mut sink, encoder) = sink::open(to, format, &self.columns, &self.people.types(), &header, None)?;
        let size = (sink::chunk_bytes(format) / 16 / self.columns.len().max(1)).max(1);
        let work = |numbers| encoder.encode(self.people.rows(numbers));
        parallel::ordered(self.ranges(size as u64), work, |pieces| {
            for piece in pieces {
                sink.append(piece?)?;
            }
            sink.finish().map(|()| self.rows)
        })
    }

    /// The file appears whole, or not at all.
    pub fn to_file(&self, path: &Path, replaces: bool) -> Result<(), Problem> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let format = Format::split(&name).map(|(_, format)| format).filter(|format| *format != Format::Xlsx);
        let format = format.ok_or_else(|| {
            Problem::error(format!("{} names no format that can be written", path.display()))
                .help("end it with .csv, .tsv, .csv.gz, .tsv.gz or .parquet")
        })?;
        if !replaces && path.exists() {
            return Err(Problem::error(format!("{} exists", path.display())).help("add `--replace`"));
        }
        let unwritable = |cause: std::io::Error| {
            Problem::error(format!("cannot write {}: {}", path.display(), cause.kind())).help("check its folder")
        };
        let (folder, mut builder) = (Path::new(".").join(path.parent().unwrap_or(path)), tempfile::Builder::new());
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut file =
            std::fs::create_dir_all(&folder).and_then(|()| builder.tempfile_in(&folder)).map_err(unwritable)?;
        self.write(Box::new(&mut file), format)?;
        file.as_file().sync_data().map_err(unwritable)?;
        file.persist(path).map(drop).map_err(|failure| unwritable(failure.error))
    }
}

impl CsvRows for Generated {
    fn write_csv(&self, to: &mut (dyn Write + Send), _: bool, _: Progress) -> Result<u64, Problem> {
        self.write(Box::new(to), Format::CSV)
    }
}

/// Made-up rows never join real ones, and never take their place.
pub(crate) fn occupied(table: &str) -> Problem {
    Problem::error(format!("`{table}` exists")).help("drop it, or name another with `--table`")
}
