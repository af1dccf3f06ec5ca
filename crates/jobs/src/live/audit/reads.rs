//! Which reads may have shown raw personal data.

use std::collections::{BTreeSet, HashMap};

use bokashi_access::EffectiveAccess;
use bokashi_connector::trail::Read;
use bokashi_mask::Mask;
use bokashi_policy::{Problem, listed};
use serde_json::json;

use super::Event;
use crate::live::{AccessPlan, Site};
use crate::{Problems, Stopped};

/// Is given the database's name, and hands on each read there.
type Find<'a> = &'a dyn Fn(&str, &mut dyn FnMut(Read)) -> Result<(), Problem>;

/// The engine says what was read, and the policy which of those columns that login sees raw.
pub(super) fn of_raw_columns(
    site: &Site,
    find: Find,
    trail: &[Event],
    problems: &mut Problems,
) -> Result<Vec<Event>, Stopped> {
    let plan = problems.quietly(|problems| AccessPlan::read(site, problems))?;
    let AccessPlan { model, wanted, observed, .. } = &plan;
    let (logins, standings) = (model.logins(observed), EffectiveAccess::new(model, wanted, observed));
    let personal = (0..model.classes.len()).filter(|&it| model.has_personal_data(it));
    let relations = HashMap::<_, _>::from_iter(personal.map(|it| (model.inventory.relations[it].path.to_string(), it)));
    let mut reads = BTreeSet::new();
    let note = &mut |read: Read| reads.extend(relations.contains_key(&read.table).then_some(read));
    problems.require(find(&model.inventory.database, note))?;
    let elevations = Vec::from_iter(trail.iter().filter(|it| it.kind == "elevation"));
    let event = |Read { at, login, table, columns: read }| {
        let relation = relations[&table];
        let lent = lent_to(&login, &at, &elevations);
        let known = logins.iter().find(|it| it.name.strip_prefix(model.setting.platform.user_prefix) == Some(&login));
        let own = known.iter().flat_map(|it| it.roles());
        let roles =
            Vec::from_iter(own.chain((0..model.roles.len()).filter(|&it| lent.contains(&*model.roles[it].name))));
        let held = known.map(|it| standings.held_by(&it.name));
        let is_raw = |&column: &usize| {
            let is_in_place =
                model.is_masked_in_place(relation) && model.unmaskable(relation).all(|(it, _)| it != column);
            let goes_round =
                !is_in_place && held.as_ref().is_none_or(|held| standings.bypass(held, relation, column).is_some());
            // It was read, so only a mask on the table itself is left to ask about.
            let mask = match is_in_place {
                true => {
                    Some(model.mask(relation, column, model.tier_of_column(&roles, relation, column).map(|it| it.0)))
                }
                false => model.sees(&roles, relation, column).map(|it| it.mask),
            };
            model.classes[relation][column].is_personal()
                && (goes_round || mask.is_some_and(|it| it.branches().contains(&Mask::Keep)))
        };
        let names = &model.inventory.catalog.tables[relation].columns;
        let mut columns = Vec::from_iter((0..names.len()).filter(is_raw).map(|it| names[it].as_str()));
        columns.retain(|name| read.as_ref().is_none_or(|read| read.iter().any(|it| it == name)));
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
