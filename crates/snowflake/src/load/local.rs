//! Local files. The driver cannot PUT, so their rows go to the procedure as bound values.

use std::borrow::Cow;

use bokashi_mask::Ident;
use bokashi_policy::{Code, Problem};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Loader;
use super::call::{Fault, UNKNOWN, columns, problem};
use bokashi_connector::load::{
    self, Attempt, Classifying, Field, Fill, LoadSchema, Mode, RowEncoder, StagedFlaw, Verdict,
};

/// Well below the 16 MB of a VARCHAR, and what a procedure's memory holds.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct Parameter {
    value: String,
}

impl Loader<'_> {
    /// Unless the account says otherwise, whoever may monitor the warehouse can read bound values.
    pub fn refuse_bind_history(&self) -> Result<(), Problem> {
        let found = self.session.rows::<Parameter>("show parameters like 'ALLOW_BIND_VALUES_ACCESS' in account");
        if found.is_ok_and(|found| found.iter().any(|it| it.value.eq_ignore_ascii_case("false"))) {
            return Ok(());
        }
        Err(Code::RawValuesExposed.error("local files go to Snowflake as bound values, which this account may show in its query history")
            .help("upload them to a stage, set the account's ALLOW_BIND_VALUES_ACCESS to false, or add `--allow-bind-history`"))
    }
}

impl load::Loader for Loader<'_> {
    fn form(&mut self, _: &Classifying) -> Result<LoadSchema, Problem> {
        self.installed_form()
    }

    fn new_name(&self, name: &str) -> String {
        Ident::typed(name).in_snowflake()
    }

    fn stage_loader(&self) -> Option<&dyn load::StageLoader> {
        self.is_staged.then_some(self)
    }

    fn spelling(&self) -> RowEncoder {
        json_line
    }

    fn stage(&self, fields: &[Field], _: bool, fill: Fill) -> Result<(), Problem> {
        let batches = self.ask(&json!({ "action": "open", "width": fields.len() }))?.batches;
        let (mut batch, mut bytes, mut count) = (Vec::<Json>::new(), 0, 0);
        let send = |rows: Vec<Json>| {
            self.ask(&json!({ "action": "add", "batches": batches, "width": fields.len(), "rows": rows })).map(drop)
        };
        fill(&mut |lines| {
            for line in lines.split_inclusive(|byte| *byte == b'\n') {
                batch.push(
                    serde_json::from_slice(line).map_err(|_| Code::Internal.error("a row cannot be sent as JSON"))?,
                );
                (bytes, count) = (bytes + line.len(), count + 1);
                if bytes >= BATCH_BYTES {
                    bytes = 0;
                    send(std::mem::take(&mut batch))?;
                }
            }
            Ok(())
        })?;
        if !batch.is_empty() {
            send(batch)?;
        }
        self.sent.replace(json!({ "batches": batches, "count": count, "columns": columns(fields) }));
        Ok(())
    }

    fn merge(&self, attempt: &Attempt, mode: Mode) -> Result<Verdict, Problem> {
        let mut request = self.sent.take();
        (request["isDry"], request["files"]) = (json!(mode != Mode::Commit), files(attempt));
        request["fileStarts"] = json!(attempt.file_starts);
        let answer = self.ask(&request)?;
        match answer.outcome.as_str() {
            UNKNOWN => return Ok(Verdict { doubt: Some(load::unknown_outcome(answer.message)), ..Verdict::default() }),
            "refused" if answer.problems.is_empty() => return Err(problem(&answer.message)),
            _ => {}
        }
        let counts = (mode != Mode::Check && answer.problems.is_empty()).then(|| self.counts(&answer)).flatten();
        let flaw = |fault: Fault| match fault {
            Fault { line: Some(row), earlier: Some(first), .. } => Ok(StagedFlaw::Clash { row, first }),
            Fault { line: Some(row), column: Some(column), cause, .. } => {
                let Problem { message, help, .. } = problem(&cause);
                Ok(StagedFlaw::Cell { row, column, cause: message, help })
            }
            Fault { line: Some(row), .. } => Ok(StagedFlaw::Twin { row }),
            Fault { cause, .. } => Err(problem(&cause)),
        };
        Ok(Verdict { counts, flaws: answer.problems.into_iter().map(flaw).collect::<Result<_, _>>()?, doubt: None })
    }

    fn give_up(&self, attempt: &Attempt) -> Result<(), Problem> {
        match self.is_dry {
            true => Ok(()),
            false => {
                self.ask(&json!({ "action": "give up", "files": files(attempt), "rows": attempt.rows_read })).map(drop)
            }
        }
    }
}

fn files(attempt: &Attempt) -> Json {
    attempt.files.iter().zip(&attempt.digests).map(|(name, digest)| json!({ "name": name, "digest": digest })).collect()
}

fn json_line(out: &mut Vec<u8>, number: u64, cells: &[Option<Cow<str>>]) {
    let row = Json::from_iter([json!(number)].into_iter().chain(cells.iter().map(|cell| json!(cell))));
    out.extend_from_slice(format!("{row}\n").as_bytes());
}
