//! Who did what to a database, and when.

mod pgaudit;
mod reads;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bokashi_connector::load::Operator;
pub use bokashi_connector::trail::Event;
use bokashi_connector::trail::{Deed, Read, Trail};
use bokashi_policy::{Code, Problem, Severity, parse_duration};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, Utc};
use serde::Serialize;

use super::Site;
use crate::project::Project;
use crate::{Place, Problems, Stopped};

/// An engine's history of reads is long, so by default only so much of it is read.
const RECENT: &str = "7d";

pub struct Request<'a> {
    pub place: &'a Path,
    pub since: Option<&'a str>,
    /// The server's logs in CSV, with pgaudit's lines.
    pub logs: &'a [PathBuf],
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub place: String,
    pub events: Vec<Event>,
    /// Whether the server writes reads to its log or its history.
    pub reads_recorded: bool,
    /// From when on the events have those of its history.
    pub reads_since: Option<String>,
    /// Why that history could not be read.
    pub without_reads: Option<String>,
}

pub fn audit(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let since = problems.require(request.since.map(moment).transpose())?.unwrap_or_default();
    let site = problems.require(Site::for_key(project, request.place))?;
    read(project, site, (&since, request.logs), problems)
}

/// The same, for someone who has signed in to the page.
pub fn audit_as(
    served: (&Project, &Place),
    operator: &dyn Operator,
    since: Option<&str>,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let since = problems.require(since.map(moment).transpose())?.unwrap_or_default();
    let outcome = Site::as_operator(served, operator, |site| read(served.0, site, (&since, &[]), problems));
    problems.require(outcome)?
}

fn read<'p>(
    project: &'p Project,
    mut site: Site<'p>,
    (since, logs): (&str, &[PathBuf]),
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let Trail { mut events, is_unsealed, logs_reads, has_reads, mut without_reads } =
        problems.require(site.live.trail())?;
    problems.extend(is_unsealed.then(|| {
        Code::Drift
            .warning("what protects the trail was altered, so it may have been too")
            .help("its owner or a superuser did so; the next change by `apply` restores it, and records that")
    }));
    let reads_since = has_reads.then(|| if since.is_empty() { moment(RECENT) } else { Ok(since.into()) }).transpose();
    let mut reads_since = problems.require(reads_since)?;
    if !logs.is_empty() || has_reads {
        let mut found = Problems::default();
        let reads = found.require(site.open_dbt(project)).and_then(|()| {
            let find = |database: &str, found: &mut dyn FnMut(Read)| {
                reads_since.iter().try_for_each(|since| site.live.reads(since, found))?;
                logs.iter().try_for_each(|log| pgaudit::read_log(log, database, found))
            };
            reads::of_raw_columns(&site, &find, &events, &mut found)
        });
        match reads {
            Ok(reads) => events.extend(reads),
            // The trail does not wait for a column's rule.
            Err(Stopped) if logs.is_empty() => {
                (reads_since, without_reads) =
                    (None, found.errors().next().map(|it| format!("Reads are left out: {}.", it.message)));
            }
            Err(Stopped) => {
                problems.extend(found.into_vec());
                return Err(Stopped);
            }
        }
        events.sort_by(|one, other| one.at.cmp(&other.at));
    }
    events.retain(|it| it.at.as_str() >= since);
    Ok(Report { place: site.name, events, reads_recorded: logs_reads || has_reads, reads_since, without_reads })
}

/// Spelt as an event's, so that it compares as text.
fn moment(written: &str) -> Result<String, Problem> {
    let ago = parse_duration(written).ok().and_then(|it| SystemTime::now().checked_sub(it)).map(DateTime::<Utc>::from);
    let day = || Some(written.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc());
    let moment = ago.or_else(day).or_else(|| written.parse().ok()).ok_or_else(|| {
        Code::InvalidArgument
            .error("`--since` is no time")
            .help("write one such as `7d`, `2026-04-01` or `2026-04-01T09:00:00+09:00`")
    })?;
    Ok(moment.to_rfc3339_opts(SecondsFormat::Millis, true))
}

/// What was done stands without its record, since taking access away must never wait for that.
pub(crate) fn unrecorded(outcome: Result<(), Problem>) -> Option<Problem> {
    outcome.err().map(|problem| Problem { severity: Severity::Warning, ..problem.within("the audit trail lacks this") })
}

impl Site<'_> {
    pub(super) fn record(&self, deed: &Deed, problems: &mut Problems) {
        problems.extend(unrecorded(self.live.record(deed)));
    }
}
