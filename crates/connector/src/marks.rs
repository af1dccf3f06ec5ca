//! The comments that mark what `apply` created. Later releases must go on reading them.

use std::collections::BTreeMap;

use bokashi_access::{Carrier, HookConfig, Masking, Observed, Principal, ReaderChecks, Record, Strength};
use bokashi_policy::{Catalog, ColumnId, RecordedClass, RecordedSources};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const MASKED_SCHEMA: &str = "bokashi masked views";
/// Starts the comment that dbt's hooks leave on a PostgreSQL relation's row type.
pub const BUILT_BY_DBT: &str = "bokashi: built by the dbt project ";

/// One line of a comment, beside which people may write their own.
pub trait Mark: Serialize + DeserializeOwned {
    const PREFIX: &str;

    fn read(comment: Option<&str>) -> Option<Self> {
        serde_json::from_str(comment?.lines().find_map(|line| line.strip_prefix(Self::PREFIX))?).ok()
    }

    fn line(&self) -> String {
        format!("{}{}", Self::PREFIX, serde_json::json!(self))
    }

    /// The comment with this line in place of its earlier one.
    fn among(&self, comment: Option<&str>) -> String {
        let (own, mut lines) = (self.line(), Vec::from_iter(comment.unwrap_or_default().lines()));
        match lines.iter_mut().find(|line| line.starts_with(Self::PREFIX)) {
            Some(line) => *line = &own,
            None => lines.push(&own),
        }
        lines.join("\n")
    }
}

#[derive(Serialize, Deserialize)]
pub struct RoleMark {
    pub database: String,
    /// Only on the role of the tier `raw`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub governs: Option<Record>,
    /// Only on a role that carries a tier on a pattern.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carries: Option<Carrier>,
}

impl Mark for RoleMark {
    const PREFIX: &str = "bokashi role: ";

    /// A package that would ignore a part of its settings finds none, and so stops.
    fn line(&self) -> String {
        let mut mark = serde_json::json!(self);
        if self.governs.iter().flat_map(|it| &it.dbt).any(HookConfig::needs_recent_package)
            && let Some(record) = mark["governs"].as_object_mut()
            && let Some(settings) = record.remove("dbt")
        {
            record.insert("dbt_2".into(), settings);
        }
        format!("{}{mark}", Self::PREFIX)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct ViewMark {
    pub fingerprint: String,
    pub masks: BTreeMap<String, BTreeMap<String, Strength>>,
    #[serde(default, skip_serializing_if = "ReaderChecks::is_empty")]
    pub checks: ReaderChecks,
}

impl Mark for ViewMark {
    const PREFIX: &str = "bokashi masks: ";
}

impl ViewMark {
    pub fn of(masking: &Masking) -> ViewMark {
        ViewMark {
            fingerprint: masking.fingerprint.clone().unwrap_or_default(),
            masks: masking.masks.clone(),
            checks: masking.checks.clone(),
        }
    }
}

/// dbt's hooks write it on a PostgreSQL relation's row type: the class of each column that is not clear.
#[derive(Serialize, Deserialize)]
pub struct BuiltMark(pub BTreeMap<String, String>);

impl Mark for BuiltMark {
    const PREFIX: &str = "bokashi classes: ";
}

/// dbt's hooks write it on a relation that keeps its rows, by the names of its columns in lower case.
#[derive(Serialize, Deserialize)]
struct OriginsMark(BTreeMap<String, RecordedSources>);

impl Mark for OriginsMark {
    const PREFIX: &str = ORIGINS_PREFIX;
}

pub const ORIGINS_PREFIX: &str = "bokashi origins: ";

/// Adds what the comment of the table at this position says has gone into its columns.
pub fn add_recorded_sources(catalog: &mut Catalog, table: usize, comment: Option<&str>) {
    let Some(OriginsMark(mut recorded)) = OriginsMark::read(comment) else { return };
    for (column, name) in catalog.tables[table].columns.iter().enumerate() {
        let sources = recorded.remove(&name.as_str().to_lowercase());
        catalog.recorded_sources.extend(sources.map(|it| (ColumnId { table, column }, it)));
    }
}

/// What is recorded of a column, if that holds it to be personal.
pub fn held(label: Option<String>, view: Option<&ViewMark>, column: &str) -> Option<RecordedClass> {
    match view {
        Some(view) => Some(RecordedClass { label, masks: Some(view.masks.get(column)?.clone()) }),
        None => label.is_some().then_some(RecordedClass { label, masks: None }),
    }
}

/// Notes the role, and what its comment says of it.
pub fn add_role(observed: &mut Observed, database: &str, mut principal: Principal, comment: Option<&str>) {
    if let Some(mark) = RoleMark::read(comment) {
        if mark.database == database {
            observed.state.roles.insert(principal.name.clone());
            observed.state.carriers.extend(mark.carries.map(|carrier| (principal.name.clone(), carrier)));
            observed.state.record = mark.governs.unwrap_or(std::mem::take(&mut observed.state.record));
        }
        principal.home = Some(mark.database);
    }
    observed.principals.insert(principal.name.clone(), principal);
}
