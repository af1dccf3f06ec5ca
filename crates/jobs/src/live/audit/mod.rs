//! Who did what to a database, and when.

mod reads;

use std::path::Path;
use std::time::SystemTime;

pub use bokashi_connector::trail::Event;
use bokashi_connector::trail::{Deed, Trail};
use bokashi_policy::{Code, Problem, Severity, parse_duration};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, Utc};
use serde::Serialize;

use super::Site;
use crate::project::Project;
use crate::{Problems, Stopped};

pub struct Request<'a> {
    pub place: &'a Path,
    pub since: Option<&'a str>,
    /// The server's logs in CSV, with pgaudit's lines.
    pub logs: &'a [std::path::PathBuf],
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub place: String,
    pub events: Vec<Event>,
    /// Whether the server writes reads to its log.
    pub reads_recorded: bool,
}

pub fn audit(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let since = problems.require(request.since.map(moment).transpose())?.unwrap_or_default();
    let mut site = problems.require(Site::for_key(project, request.place))?;
    let Trail { mut events, is_unsealed, logs_reads } = problems.require(site.live.trail())?;
    problems.extend(is_unsealed.then(|| {
        Code::Drift
            .warning("the trail's grants, triggers or functions were altered, so it may have been too")
            .help("its owner or a superuser did so; the next change by `apply` restores them, and records that")
    }));
    if !request.logs.is_empty() {
        problems.require(site.open_dbt(project))?;
        let reads = reads::in_logs(&site, request.logs, &events, problems)?;
        events.extend(reads);
        events.sort_by(|one, other| one.at.cmp(&other.at));
    }
    events.retain(|it| it.at >= since);
    Ok(Report { place: site.name, events, reads_recorded: logs_reads })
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
