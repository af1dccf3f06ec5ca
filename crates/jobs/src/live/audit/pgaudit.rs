//! The reads in pgaudit's log. Its statements may hold values, and are never kept.

use std::path::Path;

use bokashi_connector::trail::Read;
use bokashi_policy::{Code, Problem};
use chrono::{NaiveDateTime, SecondsFormat};

pub(super) fn read_log(path: &Path, database: &str, found: &mut dyn FnMut(Read)) -> Result<(), Problem> {
    const MESSAGE: usize = 13;
    let settings = "give a log that was written with `log_destination = csvlog` and `log_timezone = UTC`";
    let malformed =
        || Code::MalformedFile.error(format!("{} is no server log in CSV and UTC", path.display())).help(settings);
    let mut format = csv::ReaderBuilder::new();
    let format = format.has_headers(false).flexible(true);
    let log = format
        .from_path(path)
        .map_err(|cause| Code::CannotRead.error(format!("cannot read {}: {cause}", path.display())))?;
    for line in log.into_byte_records() {
        let line = csv::StringRecord::from_byte_record_lossy(line.map_err(|_| malformed())?);
        let time = NaiveDateTime::parse_from_str(&line[0], "%Y-%m-%d %H:%M:%S%.3f UTC").map_err(|_| malformed())?;
        let Some(entry) = line.get(MESSAGE).and_then(|it| it.strip_prefix("AUDIT: ")).filter(|_| &line[2] == database)
        else {
            continue;
        };
        let entry = format.from_reader(entry.as_bytes()).into_records().next().and_then(Result::ok).unwrap_or_default();
        if let (Some("READ"), Some(relation)) = (entry.get(3), entry.get(6)) {
            let at = time.and_utc().to_rfc3339_opts(SecondsFormat::Millis, true);
            found(Read { at, login: line[1].into(), table: relation.replace('"', ""), columns: None });
        }
    }
    Ok(())
}
