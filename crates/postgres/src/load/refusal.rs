//! Why a load's function took none of the rows.

use bokashi_connector::load;
use bokashi_policy::{Code, Name, Problem, Reason};
use serde::Deserialize;

use super::Loader;
use crate::literal;

#[derive(Deserialize)]
pub(super) struct Refusal {
    pub refused: String,
    rule: Option<String>,
}

pub(super) fn outdated(name: &str) -> Problem {
    Code::LoadOutdated
        .error(format!("the database does not have the load `{name}` as the policy does"))
        .help("run `bokashi apply`")
}

impl Refusal {
    /// `columns` are the headers that its rule concerns.
    pub fn explain(self, load: &str, columns: Vec<String>) -> Problem {
        let reason = match self.refused.as_str() {
            "55P03" | "40P01" => Some(Reason::TableInUse),
            _ if columns.is_empty() => None,
            "23505" | "23P01" => Some(Reason::NotUnique { columns }),
            "23503" => Some(Reason::UnknownReference { columns }),
            "23514" => Some(Reason::BreaksRule { columns }),
            "partial" => Some(Reason::PartOfRule { columns }),
            _ => None,
        };
        let rule = self.rule.map(|rule| format!(" `{rule}`")).unwrap_or_default();
        let (cause, help) = match self.refused.as_str() {
            "outdated" => return outdated(load),
            "masked" => return load::holds_masks_of_stored(),
            "mask" => (
                format!("the load's function cannot run the mask of the column{rule}"),
                "have the table's owner run `bokashi apply`; a `sql` mask must name the schemas of its functions",
            ),
            "BK002" => (
                "too many loads were rolled back after their answer, as if to guess at masked values".into(),
                "have the table's owner run `bokashi apply`",
            ),
            "23505" | "23P01" => {
                (format!("a row repeats a value that the rule{rule} keeps unique"), "correct the file")
            }
            "23503" => (format!("a row refers to nothing, against the rule{rule}"), "load what it refers to first"),
            "partial" => (format!("the header has only some of the columns of the rule{rule}"), "add the others"),
            "23514" if rule.is_empty() => ("a row fits none of the table's partitions".into(), "correct the file"),
            "23514" | "23502" => (format!("a row breaks the table's rule{rule}"), "correct the file"),
            "42501" => (
                "the load's function lacks a right, or the table has row security".into(),
                "have the table's owner run `bokashi apply`",
            ),
            "55P03" | "40P01" => ("another session keeps the table locked".into(), "try again later"),
            code => (
                format!("the database refused the rows (SQLSTATE {code}; its message may quote a value)"),
                "have the table's owner look at its columns and triggers",
            ),
        };
        Code::LoadRefused.error(cause).help(help).because(reason)
    }
}

impl Loader<'_> {
    pub(super) fn explain(&self, refusal: Refusal) -> Problem {
        let columns = refusal.rule.as_ref().and_then(|rule| self.columns_of_rule(rule)).unwrap_or_default();
        let headers = columns.into_iter().map(|column| self.rules.header_for(&Name::new(column)).to_string());
        refusal.explain(self.name, headers.collect())
    }

    /// Of a constraint, or of a unique index.
    fn columns_of_rule(&self, rule: &str) -> Option<Vec<String>> {
        let (table, rule) = (self.table().ok()?.1?.oid, literal(rule));
        let query = format!(
            "array(select attname from pg_attribute where attrelid = {table} and attnum in (
                select unnest(conkey) from pg_constraint where (conrelid, conname) = ({table}, {rule})
                union select unnest(indkey::int2[]) from pg_index join pg_class c on c.oid = indexrelid
                where (indrelid, relname) = ({table}, {rule})
            ) order by attnum)"
        );
        self.session.value(&query).ok()
    }
}
