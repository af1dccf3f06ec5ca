//! CSV, TSV, JSON Lines, xlsx and Parquet files, and folders of them, on a disk or in S3.
//! Internal to bokashi: not a stable interface.
#![doc(hidden)]

mod database_file;
mod delimited;
mod destination;
mod durable;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod exchange;
mod filter;
mod import;
mod json_lines;
mod kept;
mod labels;
mod layout;
mod listing;
mod mirror;
mod parquet;
mod parts;
mod pieces;
mod place;
mod processor;
mod publish;
mod record;
mod refresh;
mod rows;
mod s3;
mod sample;
mod source;
mod staging;
mod standard_input;
mod storage;
mod superseded;
mod table;
mod unfit;
mod workbook;
mod writer;
mod xlsx;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bokashi_connector::{Encoding, Format, ReadOptions};
use bokashi_policy::{Code, Problem};
pub use database_file::{DatabaseFile, Replacement};
use destination::{Destination, Output};
pub use import::write_table;
pub use listing::{Listing, SourceFile, check_whole};
pub use place::open;
pub use rows::{Consume, Rows, Work};
pub use s3::is_url;
pub use standard_input::DASH;
pub use storage::{Entry, Kind, Reader, Storage, real_path};
pub use table::FileTable;
use table::MaskedTable;

/// Names the file in any problem. The Parquet and xlsx libraries panic on some damaged files.
fn guarded<T>(file: &SourceFile, read: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    file.storage.checked(unwound(read).map_err(|problem| problem.within(file).in_sheet(file.sheet.as_deref())))
}

fn unwound<T>(read: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(unreadable("it is damaged")))
}

fn unreadable(cause: impl Display) -> Problem {
    Code::MalformedFile
        .error(format!("cannot read the file: {cause}"))
        .help("export it again, or leave it out with `--only`")
}

pub fn unwritable(cause: impl Display) -> Problem {
    Code::CannotWrite
        .error(format!("cannot write the copy: {cause}"))
        .help("check the destination's free space and permissions")
}

fn changed_meanwhile() -> Problem {
    Code::ChangedMeanwhile.error("the file's columns changed while it was read").help("run it again")
}
