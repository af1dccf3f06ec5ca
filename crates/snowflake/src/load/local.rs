//! Local files. Their rows go up in bulk, or if they are few and that is safe, as a bound value.

use std::borrow::Cow;

use bokashi_mask::Ident;
use bokashi_policy::{Code, Problem, Reason};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Loader;
use super::call::{Fault, UNKNOWN, columns, problem};
use crate::connect::Upload;
use crate::joined;
use bokashi_connector::load::{
    self, Attempt, Classifying, Field, Fill, LoadSchema, Mode, RowEncoder, StagedFlaw, Verdict,
};

/// Well below the 16 MB of a VARCHAR, and what a procedure's memory holds.
const MOST_BOUND_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct Parameter {
    value: String,
}

impl Loader<'_> {
    /// Unless the account says otherwise, whoever may monitor the warehouse can read bound values.
    fn may_bind(&self) -> bool {
        let found = || self.session.rows::<Parameter>("show parameters like 'ALLOW_BIND_VALUES_ACCESS' in account");
        self.allows_bind_history
            || found().is_ok_and(|found| found.iter().any(|it| it.value.eq_ignore_ascii_case("false")))
    }

    /// Gives the name of the table that has the rows, and their number.
    fn send(&self, width: usize, fill: Fill) -> Result<(String, usize), Problem> {
        let (mut first, mut upload, mut count) = (Vec::new(), None, 0);
        let open = || Upload::open(&self.session, [&self.home.database, &self.home.schema]);
        fill(&mut |lines| {
            count += lines.iter().filter(|byte| **byte == b'\n').count();
            first.extend(lines);
            if upload.is_none() && first.len() > MOST_BOUND_BYTES {
                upload = Some(open()?);
            }
            Ok(upload.as_mut().map_or(Ok(()), |upload| upload.add(&std::mem::take(&mut first)))?)
        })?;
        let is_bound = upload.is_none() && (count == 0 || self.may_bind());
        let uploader = (!is_bound).then_some(&self.role);
        let table = self.ask(&json!({ "action": "open", "width": width, "uploader": uploader }))?.batches;
        if is_bound {
            let rows = serde_json::Deserializer::from_slice(&first).into_iter::<Json>().collect::<Result<Vec<_>, _>>();
            let rows = rows.map_err(|_| Code::Internal.error("a row cannot be sent as JSON"))?;
            self.ask(&json!({ "action": "add", "batches": table, "width": width, "rows": rows }))?;
        } else {
            let mut upload = upload.map_or_else(open, Ok)?;
            let cells =
                (0..=width).map(|at| format!("cast(get($1, {at}) as {})", if at == 0 { "number" } else { "varchar" }));
            upload.add(&first)?;
            upload.copy_into(&self.home.object(&table), &joined(cells))?;
        }
        Ok((table, count))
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
        let (batches, count) = self.send(fields.len(), fill)?;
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
            // Only masked values are refused without a line.
            "refused" if answer.problems.is_empty() => return Err(problem(&answer.message).because(Reason::HoldsMasks)),
            _ => {}
        }
        let counts = (mode != Mode::Check && answer.problems.is_empty()).then(|| self.counts(&answer)).flatten();
        let flaw = |fault: Fault| match fault {
            Fault { line: Some(row), earlier: Some(first), .. } => Ok(StagedFlaw::Clash { row, first }),
            Fault { line: Some(row), column: Some(column), is_masked: true, .. } => {
                Ok(StagedFlaw::Masked { row, column })
            }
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
