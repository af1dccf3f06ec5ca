//! The rows that a report adds to its data: totals, notes and units.
//!
//! They are told by patterns over a whole row, in the syntax that POSIX and Rust share, so that a warehouse can run them
//! too. The row is in lower case, with its cells trimmed and joined by `SEPARATOR`.

use std::sync::LazyLock;

use bokashi_policy::{Code, Problem, Reason};
use regex::Regex;

const SEPARATOR: &str = "\u{1f}";

/// Nothing else is called so, wherever it stands.
const PLAIN_LABEL: &str = "合[ 　]*計|総[ 　]*合?計|小[ 　]*計|累計|sub[- ]?totals?|grand totals?";
/// A shop or a product could be, so it counts only among numbers.
const LABEL: &str = "(overall |net |running )?totals?( (rows|records|count|amount|sales))?|sum|average|計|平均|件数|\
    (zwischen|gesamt)?summe|gesamt|合計[^~]{1,6}|[^~]+(小計|合計|[ 　]集?計)";
const NOTE: &str = "(※|[*] |注[0-9０-９]?[:：)）]|[(（]?単位[:： ]|(備考|出典|(出力|作成|印刷)日時?)[:： ])[^~]*|以上|以下余白|\
    (note|source|unit)s?:[^~]*|(generated|exported|printed|created) (on|at|by)[ :][^~]*|end of (report|file|data)|\
    page [0-9][^~]*|[(]?[0-9,]+ (row|record)s?( [a-z]+)?[.)]?|[全計]?[0-9,]+ ?件";
const UNIT: &str = "[(（][^~0-9０-９]+[)）]|[[][^~0-9\"]{1,8}[]]|単位|units?|(千|万|百万)?円|個|件|[%％]";

/// In the patterns, `~` stands for the separator.
fn figures() -> (String, String) {
    let number = "~[-+¥￥$€£(▲△]*[0-9０-９][^~]{0,24}";
    (number.into(), format!("({number}|~[-—]?)*"))
}

fn separated(pattern: &str) -> String {
    pattern.replace('~', SEPARATOR).replace("[[]", r"\[").replace("[]]", r"\]")
}

pub fn labelled_pattern() -> String {
    let (number, any) = figures();
    let decorated = |label: &str| format!("[【(（<＜]?({label})[】)）>＞]?[:：]?( ?[(（][^~]*[)）])?");
    let forms = [
        format!("([^~]*~){{0,3}}{}(~.*)?", decorated(PLAIN_LABEL)),
        format!("(~*{}|[^~0-9][^~]*~+(totals?|計)){any}{number}{any}", decorated(LABEL)),
        // A spreadsheet's subtotal names its group, and leaves the columns of text empty.
        format!("~*[^~]+ total{any}(~{number}{any}|{number}{any}~)|~+[^~]+ total{any}{number}{any}"),
        format!("~*({NOTE})~+|~+({NOTE})"),
        format!("~*({UNIT})(~({UNIT})?)+|~+({UNIT})"),
    ];
    separated(&forms.join("|"))
}

/// A total without a label. It counts only in the last row, and if every other row fills the first cell.
pub fn unlabelled_pattern() -> String {
    let (number, any) = figures();
    separated(&format!("~*{number}{any}"))
}

fn whole(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("(?si)^(?:{pattern})$")).ok()
}

/// Holds a row's text, so that it is allocated once for many rows.
#[derive(Default)]
pub struct RowText(String);

impl RowText {
    pub fn set<'c>(&mut self, cells: impl Iterator<Item = &'c str>) -> &RowText {
        self.0.clear();
        cells.for_each(|cell| self.0.extend([cell, SEPARATOR]));
        self.0.pop();
        self
    }

    pub fn is_labelled(&self) -> bool {
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| whole(&labelled_pattern()));
        PATTERN.as_ref().is_some_and(|it| it.is_match(&self.0))
    }

    pub fn is_unlabelled(&self) -> bool {
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| whole(&unlabelled_pattern()));
        PATTERN.as_ref().is_some_and(|it| it.is_match(&self.0))
    }
}

pub fn labelled() -> Problem {
    Code::DoubtfulRow
        .error("the row looks like a total or a note")
        .help("delete it, or give the load `totals: skip`, or `totals: load` if it is data")
        .because(Reason::TotalRow)
}

pub fn unlabelled() -> Problem {
    Code::DoubtfulRow
        .error("the last row looks like a total")
        .help("delete it, or give the load `totals: load` if it is data")
        .because(Reason::TotalRow)
}

#[cfg(test)]
mod tests {
    use super::RowText;

    fn is_labelled(row: &str) -> bool {
        RowText::default().set(row.split(',')).is_labelled()
    }

    #[test]
    fn totals_notes_and_units_are_told_from_data() {
        let added = "合計,3,|合　計,3件,税込|東京,小計,300|,【総計】,1200|Total,3,|TOTAL:,,$1.5|East,Total,300|East Total,,30|\
            East Total,30,|東京 集計,5|Grand Total,3,x|合計|※税込,,|,Source: ledger,|(3 rows),|以上,|,(円),(個)|単位,円,%|[id],[kg]";
        for row in added.split('|') {
            assert!(is_labelled(row), "{row}");
        }
        let data = "Total,3,Paris|7,Total,300|Colgate Total,3|Total|Totally,3,|体温計,300|勤怠集計,300|a,3,|Ann,(none)|\
            Note: a,b|※,3|1,[a]|(500),(3)|subtotal of the day is late,3|円,3";
        for row in data.split('|') {
            assert!(!is_labelled(row), "{row}");
        }
    }
}
