//! Standard input as a file, since a table is read more than once.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use bokashi_connector::Format;
use bokashi_policy::{Code, Problem};

/// The place that stands for standard input, or for standard output.
pub const DASH: &str = "-";

/// Only this user can read it, and it goes when this is dropped.
#[derive(Debug)]
pub(crate) struct Spool {
    pub path: PathBuf,
    pub format: Format,
    _file: File,
    _name: Option<tempfile::TempPath>,
}

/// By how its text starts. A JSON array counts as JSON Lines, whose reader says what is wrong with it.
fn format_of(start: &[u8]) -> Result<Format, Problem> {
    if [&b"\x1f\x8b"[..], b"PAR1", b"PK\x03\x04"].iter().any(|magic| start.starts_with(magic)) {
        return Err(Code::Unsupported
            .error("standard input takes only plain text")
            .help("unpack it first, or name the file"));
    }
    let text = encoding_rs::UTF_8.decode(start).0;
    let (text, opens) = (text.trim_start(), |text: &str| text.trim_start().starts_with('{'));
    let first_line = text.lines().next().unwrap_or_default();
    Ok(match opens(text) || text.strip_prefix('[').is_some_and(opens) {
        true => Format::JsonLines { gzip: false },
        false => Format::Delimited { tabs: first_line.contains('\t') && !first_line.contains(','), gzip: false },
    })
}

impl Spool {
    pub fn fill() -> Result<Spool, Problem> {
        let mut input = io::stdin().lock();
        if input.is_terminal() {
            return Err(Code::InvalidPlace
                .error("`-` reads standard input, which is a terminal")
                .help("pipe a table into it"));
        }
        let unkept = |cause: io::Error| {
            Code::CannotRead
                .error(format!("cannot keep standard input in a temporary file: {cause}"))
                .help("set TMPDIR to a folder with room for it")
        };
        let mut start = Vec::new();
        input.by_ref().take(1 << 20).read_to_end(&mut start).map_err(unkept)?;
        let format = format_of(&start)?;
        let (mut file, name) = tempfile::NamedTempFile::new().map_err(unkept)?.into_parts();
        let (path, name) = reopenable(&file, name);
        io::copy(&mut start.as_slice().chain(input), &mut file).map_err(unkept)?;
        Ok(Spool { path, format, _file: file, _name: name })
    }

    /// The file from which the shell redirects it, where the system tells.
    pub fn origin() -> Option<PathBuf> {
        std::fs::canonicalize("/dev/stdin").ok()
    }
}

/// Without a name, not even a killed process leaves raw rows behind.
#[cfg(target_os = "linux")]
fn reopenable(file: &File, _: tempfile::TempPath) -> (PathBuf, Option<tempfile::TempPath>) {
    (format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into(), None)
}

#[cfg(not(target_os = "linux"))]
fn reopenable(_: &File, name: tempfile::TempPath) -> (PathBuf, Option<tempfile::TempPath>) {
    (name.to_path_buf(), Some(name))
}
