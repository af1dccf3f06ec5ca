//! Standard input as a file, since a table is read more than once.

use std::fs::File;
use std::io::{self, BufRead, IsTerminal};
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

impl Spool {
    /// Text that starts with `{` is JSON Lines, and any other is delimited.
    pub fn fill() -> Result<Spool, Problem> {
        let mut input = io::stdin().lock();
        if input.is_terminal() {
            return Err(Code::InvalidPlace
                .error("`-` reads standard input, which is a terminal")
                .help("pipe a table into it"));
        }
        let mut fill = || {
            let start = input.fill_buf()?;
            let is_json =
                start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start().starts_with(b"{");
            let format = if is_json { Format::JsonLines { gzip: false } } else { Format::CSV };
            let (mut file, name) = tempfile::NamedTempFile::new()?.into_parts();
            let (path, name) = reopenable(&file, name);
            io::copy(&mut input, &mut file)?;
            io::Result::Ok(Spool { path, format, _file: file, _name: name })
        };
        fill().map_err(|cause| {
            Code::CannotRead
                .error(format!("cannot keep standard input in a temporary file: {cause}"))
                .help("set TMPDIR to a folder with room for it")
        })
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
