//! What a file's path says of its table, in the layout that Hive, Spark, DuckDB and pyarrow share.
//!
//! A `name=value` folder is a column, and `part-*` files are the parts of their folder's table.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use regex::Regex;

use crate::{Storage, s3};

/// Spark writes it last, into a table's folder.
pub(super) const SUCCESS: &str = "_SUCCESS";
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What Hive escapes in a folder's name, and what Windows forbids there.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'\'')
    .add(b'*')
    .add(b'/')
    .add(b':')
    .add(b'<')
    .add(b'=')
    .add(b'>')
    .add(b'?')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'{')
    .add(b'|');

static PART: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?i)^part[-_.]([mr]-)?\d").ok());
/// Elsewhere these could be the names of tables.
static PART_OF_DATASET: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)^(part|data)([-_.]|\d|$)|-part-|^\d|^[0-9a-f-]{16}").ok());

/// A `name=value` folder.
#[derive(Debug, Clone)]
pub(super) struct Partition {
    pub column: String,
    pub value: Option<String>,
}

impl Partition {
    pub fn parse(folder: &std::ffi::OsStr) -> Option<Partition> {
        let folder = folder.to_string_lossy();
        let (column, value) = folder.split_once('=').filter(|(column, _)| !column.is_empty())?;
        let decoded = |text| percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from);
        // DuckDB writes NULL.
        Some(Partition { column: decoded(column), value: (![NULL, "NULL"].contains(&value)).then(|| decoded(value)) })
    }

    pub fn folder_name(&self) -> String {
        let escaped = |text: &str| -> String {
            let escape = |c: char| utf8_percent_encode(c.encode_utf8(&mut [0; 4]), ESCAPED).to_string();
            text.chars().map(|c| if c.is_ascii() { escape(c) } else { c.into() }).collect()
        };
        format!("{}={}", escaped(&self.column), self.value.as_deref().map_or(NULL.into(), escaped))
    }
}

pub(super) fn without_partitions(folder: &Path) -> PathBuf {
    folder.iter().filter(|name| Partition::parse(name).is_none()).collect()
}

/// The format in which this folder is a table, if a log says which of the files below it are that table's.
pub(super) fn table_format(storage: &Storage, folder: &Path) -> Option<&'static str> {
    let is_iceberg = || {
        let names = storage.names_in(&folder.with_file_name("metadata")).unwrap_or_default();
        names.iter().any(|name| name.to_string_lossy().ends_with(".metadata.json"))
    };
    match () {
        () if storage.is_folder(&folder.join("_delta_log")) => Some("a Delta Lake"),
        () if storage.is_folder(&folder.join(".hoodie")) => Some("a Hudi"),
        () => (folder.ends_with("data") && is_iceberg()).then_some("an Iceberg"),
    }
}

/// Where a file stands among the tables of a folder.
pub(super) struct Membership {
    /// The table's path, without partitions or an extension. It is empty if the whole folder is one table.
    pub table: PathBuf,
    /// Whether the file is named as a part, and not after its table.
    pub is_part: bool,
    pub is_partitioned: bool,
}

impl Membership {
    /// `relative_stem` is the file's path within `root`, without the extension.
    pub fn of(storage: &Storage, root: &Path, relative_stem: &Path) -> Membership {
        Membership::given(relative_stem, |folder| storage.exists(&root.join(folder).join(SUCCESS)))
    }

    /// As far as the names alone tell.
    pub fn by_name(stem: &Path) -> Membership {
        Membership::given(stem, |_| false)
    }

    /// `has_success` says whether a folder has that file.
    pub fn given(relative_stem: &Path, has_success: impl Fn(&Path) -> bool) -> Membership {
        let (folder, stem) = (relative_stem.parent().unwrap_or(Path::new("")), relative_stem.file_name());
        let mut table = without_partitions(folder);
        let is_partitioned = table != folder;
        let stem = stem.unwrap_or_default().to_string_lossy();
        let fits = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|it| it.is_match(&stem));
        let is_dataset = || is_partitioned || has_success(folder);
        let is_part = fits(&PART) || (fits(&PART_OF_DATASET) && is_dataset());
        table.extend((!is_part).then_some(&*stem));
        Membership { table, is_part, is_partitioned }
    }
}

/// A path for messages, which never show a value.
pub(super) struct Shown<'a>(pub &'a Path);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hidden = |name| Partition::parse(name).map_or(name.to_owned(), |it| format!("{}=*", it.column).into());
        let shown = PathBuf::from_iter(self.0.iter().map(hidden)).display().to_string();
        // A path's parts do not keep the second slash of a URL.
        f.write_str(&if s3::is_url(self.0) { shown.replacen('/', "//", 1) } else { shown })
    }
}
