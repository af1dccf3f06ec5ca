//! The record of what a copy wrote. A comment is too short for it, so a table holds it.

use std::collections::HashMap;

use bokashi_connector::copy::CopyMark;
use bokashi_connector::marks::Mark;
use bokashi_connector::{Provenance, joined};

use crate::connect::{Failure, Session};
use crate::{ident, literal, qualified};

pub(crate) const MARK_TABLE: &str = "bokashi_copy";
/// Ends the comment of each table that a copy wrote, so that another table of its name does not pass for it.
pub(crate) const TAG: &str = "[bokashi copy]";
const LONGEST_COMMENT: usize = 2048;

pub(crate) const CREATE: &str = "create table bokashi_copy (object varchar(80) not null primary key, mark longtext not null, \
    checksum char(64)) engine = InnoDB character set utf8mb4 collate utf8mb4_bin";

pub(crate) fn tagged(comment: &str) -> String {
    let own = String::from_iter(comment.trim_end_matches(TAG).chars().take(LONGEST_COMMENT - TAG.len() - 1));
    format!("{} {TAG}", own.trim_end()).trim_start().into()
}

/// By labels such as `table users`.
pub(crate) fn read(session: &Session, database: &str) -> Result<HashMap<String, CopyMark>, Failure> {
    let rows = match session.rows(&format!("select object, mark, checksum from {}", qualified(database, MARK_TABLE))) {
        Err(failure) if failure.is_missing() || failure.is_denial() => Vec::new(),
        rows => rows?,
    };
    let mark = |[object, mark, checksum]: [String; 3]| {
        Some((
            object,
            CopyMark { checksum: Some(checksum).filter(|it| !it.is_empty()), ..CopyMark::read(Some(&mark))? },
        ))
    };
    Ok(rows.into_iter().filter_map(mark).collect())
}

/// The statement that adds a mark. `checksum` is an expression.
pub(crate) fn insert(label: &str, mark: &CopyMark, checksum: &str) -> String {
    format!("insert into {MARK_TABLE} values ({}, {}, {checksum})", literal(label), literal(&mark.line()))
}

/// The statements that mark a table, once it has all its rows.
pub(crate) fn marking(mark: &CopyMark) -> String {
    let label = format!("table {}", mark.table);
    match checksum(&mark.table, &mark.provenance) {
        Some(query) => format!("{query} into @checksum;\n{}", insert(&label, mark, "@checksum")),
        None => insert(&label, mark, "null"),
    }
}

/// For a view, a routine, or a table that a script has made, of a copy that has this one.
pub(crate) fn without_rows(name: &str, sibling: &CopyMark) -> CopyMark {
    let provenance =
        Provenance { tier: sibling.provenance.tier.clone(), masks: Some(Default::default()), ..Provenance::default() };
    CopyMark { provenance, from: sibling.from.clone(), table: name.into(), columns: String::new(), checksum: None }
}

/// The query for a digest of the masked columns, in any order of rows.
pub(crate) fn checksum(table: &str, provenance: &Provenance) -> Option<String> {
    let sums = joined(provenance.masked_columns().map(|it| format!("coalesce(sum(crc32({})), 0)", ident(it))));
    (!sums.is_empty()).then(|| format!("select sha2(concat_ws(' ', count(*), {sums}), 256) from {}", ident(table)))
}
