//! The reads of raw personal data in pgaudit's log. Its statements may hold values, and are never kept.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use bokashi_access::EffectiveAccess;
use bokashi_mask::Mask;
use bokashi_policy::{Code, Problem, listed};
use chrono::{NaiveDateTime, SecondsFormat};
use serde_json::json;

use super::Event;
use crate::live::{AccessPlan, Site};
use crate::{Problems, Stopped};

/// The time, the login and the relation.
type Read = (String, String, String);

/// The log says which relation was read, and the policy which of its columns that login sees raw.
pub(super) fn in_logs(
    site: &Site,
    logs: &[PathBuf],
    trail: &[Event],
    problems: &mut Problems,
) -> Result<Vec<Event>, Stopped> {
    let plan = problems.quietly(|problems| AccessPlan::read(site, problems))?;
    let AccessPlan { model, wanted, observed, .. } = &plan;
    let (logins, standings) = (model.logins(observed), EffectiveAccess::new(model, wanted, observed));
    let personal = (0..model.classes.len()).filter(|&it| model.has_personal_data(it));
    let relations = HashMap::<_, _>::from_iter(personal.map(|it| (model.inventory.relations[it].path.to_string(), it)));
    let mut reads = BTreeSet::new();
    for log in logs {
        problems.require(read_log(log, &model.inventory.database, &mut |read| {
            reads.extend(relations.contains_key(&read.2).then_some(read));
        }))?;
    }
    let elevations = Vec::from_iter(trail.iter().filter(|it| it.kind == "elevation"));
    let event = |(at, login, table): Read| {
        let relation = relations[&table];
        let lent = lent_to(&login, &at, &elevations);
        let known = logins.iter().find(|it| it.name == login);
        let own = known.iter().flat_map(|it| it.roles());
        let roles =
            Vec::from_iter(own.chain((0..model.roles.len()).filter(|&it| lent.contains(&*model.roles[it].name))));
        let held = known.map(|it| standings.held_by(&it.name));
        let is_raw = |&column: &usize| {
            let goes_round = held.as_ref().is_none_or(|held| standings.bypass(held, relation, column).is_some());
            let sees = model.sees(&roles, relation, column).is_some_and(|it| it.mask.branches().contains(&Mask::Keep));
            model.classes[relation][column].is_personal() && (goes_round || sees)
        };
        let names = &model.inventory.catalog.tables[relation].columns;
        let columns = Vec::from_iter((0..names.len()).filter(is_raw).map(|it| names[it].as_str()));
        let summary = format!("read {table}, and could see {} raw", listed(&columns));
        let detail = json!({ "table": table, "columns": columns, "elevated_to": lent });
        (!columns.is_empty()).then(|| Event { at, login: login.clone(), kind: "read".into(), summary, detail })
    };
    Ok(reads.into_iter().filter_map(event).collect())
}

/// The roles that the login had at that time, by the last event of each request until then.
fn lent_to<'a>(login: &str, at: &str, elevations: &[&'a Event]) -> BTreeSet<&'a str> {
    let earlier = elevations.iter().filter(|it| it.at.as_str() <= at && it.detail["login"] == login);
    let last = HashMap::<_, _>::from_iter(earlier.map(|it| (it.detail["id"].as_u64(), &it.detail)));
    let running =
        last.into_values().filter(|it| it["ended_by"].is_null() && it["ends_at"].as_str().is_some_and(|end| end > at));
    running.filter_map(|it| it["role"].as_str()).collect()
}

fn read_log(path: &Path, database: &str, found: &mut dyn FnMut(Read)) -> Result<(), Problem> {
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
            found((
                time.and_utc().to_rfc3339_opts(SecondsFormat::Millis, true),
                line[1].into(),
                relation.replace('"', ""),
            ));
        }
    }
    Ok(())
}
