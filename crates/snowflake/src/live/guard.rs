//! The tag on each governed schema, whose policies hide every column that is not tagged as clear.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{MaskPolicy, Model, Path, PolicyChange};
use bokashi_connector::marks::Mark;
use bokashi_policy::{Code, Problem, Tier, scalar};
use serde::Deserialize;

use super::policies::VALUE;
use super::{Database, Snapshot};
use crate::admin_schema::{CLASS_TAG, CLEAR, GUARD_TAG, INHERITED, SCOPES_TAG};
use crate::catalog::{Attachment, Column, FAMILIES, NEWER_FAMILIES, PolicyMark, Table};
use crate::connect::Failure;
use crate::{ident, literal, qualified};

/// Starts the name of a tag that is set on nothing, and says that this account takes no policy for a type.
const NO_POLICY_TAG: &str = "BOKASHI_NO_POLICY_FOR_";

#[derive(Default)]
pub(super) struct Guard {
    /// The tags in the home schema.
    tags: BTreeSet<String>,
    /// The policies on the guard's two tags.
    pub policies: BTreeSet<String>,
    pub schemas: BTreeSet<String>,
    /// The value of the tag for rows, by schema.
    pub row_guarded: BTreeMap<String, String>,
    /// The value of the scopes' tag, by schema.
    pub scopes: BTreeMap<String, String>,
    /// The tables on which materialized views are built.
    pub materialized: BTreeSet<Path>,
}

#[derive(Deserialize)]
struct Tagged {
    tag_database: String,
    tag_schema: String,
    tag_name: String,
    tag_value: Option<String>,
}

#[derive(Deserialize)]
struct Attached {
    policy_name: String,
}

#[derive(Deserialize)]
struct Materialized {
    source_database_name: String,
    source_schema_name: String,
    source_table_name: String,
}

impl Guard {
    fn families(&self) -> impl Iterator<Item = &'static str> {
        FAMILIES.into_iter().chain(NEWER_FAMILIES).filter(|it| !self.tags.contains(&format!("{NO_POLICY_TAG}{it}")))
    }

    /// Whether its type takes a policy, as far as is known.
    pub fn covers(&self, column: &Column) -> bool {
        column.family().is_some_and(|family| FAMILIES.contains(&family) || self.families().any(|it| it == family))
    }
}

impl Database<'_> {
    pub(super) fn guard_tag(&self) -> String {
        format!("{GUARD_TAG}{}", self.name())
    }

    pub(super) fn guard_policy(&self, family: &str) -> String {
        format!("{}_{family}", self.guard_tag())
    }

    pub(super) fn guard(&self, schemas: &[String]) -> Result<Guard, Failure> {
        let (session, home, mut guard) = (&self.session, &self.home, Guard::default());
        if home.is_standard {
            return Ok(guard);
        }
        let views: Vec<Materialized> =
            session.rows(&format!("show materialized views in database {}", ident(self.name())))?;
        let here = views.into_iter().filter(|it| it.source_database_name == self.name());
        guard.materialized =
            here.map(|it| Path { schema: it.source_schema_name, name: it.source_table_name }).collect();
        guard.tags = home.list(session, "tags")?.into_iter().map(|tag| tag.name).collect();
        if !guard.tags.contains(&self.guard_tag()) {
            return Ok(guard);
        }
        let policies_on = |tag: String| {
            let arguments = format!("ref_entity_name => {}, ref_entity_domain => 'tag'", literal(&home.object(&tag)));
            format!("{}.information_schema.policy_references({arguments})", ident(&home.database))
        };
        let tags = [self.guard_tag(), self.row_guard_tag()].into_iter().filter(|it| guard.tags.contains(it));
        for attached in session.rows_of_each::<Attached>(&Vec::from_iter(tags.map(policies_on)))? {
            guard.policies.extend(attached?.into_iter().map(|it| it.policy_name));
        }
        let call = |schema: &String| {
            format!(
                "{}.information_schema.tag_references({}, 'schema')",
                ident(self.name()),
                literal(&qualified([self.name(), schema]))
            )
        };
        for (schema, tags) in
            schemas.iter().zip(session.rows_of_each::<Tagged>(&Vec::from_iter(schemas.iter().map(call)))?)
        {
            for tag in tags?.into_iter().filter(|it| home.is(&it.tag_database, &it.tag_schema)) {
                let (schema, value) = (schema.clone(), tag.tag_value.unwrap_or_default());
                match tag.tag_name {
                    name if name == self.guard_tag() => drop(guard.schemas.insert(schema)),
                    name if name == self.row_guard_tag() => drop(guard.row_guarded.insert(schema, value)),
                    name if name == SCOPES_TAG => drop(guard.scopes.insert(schema, value)),
                    _ => {}
                }
            }
        }
        Ok(guard)
    }
}

impl Snapshot<'_> {
    /// Whether the policy does anything to the column.
    pub(super) fn hides(&self, policy: &Attachment, column: &Column) -> bool {
        !policy.is_guard() || ![Some(CLEAR), Some(INHERITED)].contains(&column.class.as_deref())
    }

    fn tables_in(&self, schema: &str) -> impl Iterator<Item = &Table> {
        self.catalog.tables.iter().filter(move |table| table.schema == schema)
    }

    /// What the guard would break there.
    pub(super) fn why_unguardable(&self, schema: &str) -> Option<String> {
        let of_table = |table: &Table| {
            let staying = table.columns.iter().filter(|it| !self.adopted.contains(&(table.path(), it.name.clone())));
            let mut foreign = staying.flat_map(|column| column.foreign_policies(self.live.name()));
            let clashing = foreign.find(|it| it.is_by_tag || it.is_conditional);
            let policy = clashing.or(table.foreign_policies().find(|it| it.is_row_access()));
            let view =
                self.guard.materialized.contains(&table.path()).then(|| format!("a materialized view on `{table}`"));
            let events = (table.kind == "event table").then(|| format!("the event table `{table}`"));
            policy.map(|policy| format!("the policy {policy} on `{table}`")).or(view).or(events)
        };
        self.tables_in(schema).filter(|_| !self.guard.schemas.contains(schema)).find_map(of_table)
    }

    /// A column that the guard does not reach, which suggests that later tables will have such too.
    pub(super) fn odd_type_in(&self, schema: &str) -> Option<&Column> {
        self.tables_in(schema).flat_map(|table| &table.columns).find(|column| !self.guard.covers(column))
    }

    fn missing_tags(&self) -> impl Iterator<Item = String> {
        [CLASS_TAG.into(), SCOPES_TAG.into(), self.live.guard_tag()]
            .into_iter()
            .chain(self.live.has_row_guard().then(|| self.live.row_guard_tag()))
            .filter(|it| !self.guard.tags.contains(it))
    }

    fn unattached_families(&self) -> impl Iterator<Item = &'static str> {
        self.guard.families().filter(|it| !self.guard.policies.contains(&self.live.guard_policy(it)))
    }

    pub(super) fn observed_guard(&self) -> Option<bokashi_access::Guard> {
        let (name, lacking) = (self.live.guard_tag(), self.missing_tags().count() + self.unattached_families().count());
        let is_whole = lacking == 0 && !self.lacks_row_guard_policy();
        self.guard.tags.contains(&name).then_some(bokashi_access::Guard { name, is_whole })
    }

    /// The schemas that have either tag, and those of them whose tags are not as they should be.
    pub(super) fn guarded_schemas(&self) -> [BTreeSet<String>; 2] {
        let all = BTreeSet::from_iter(self.guard.schemas.iter().chain(self.guard.row_guarded.keys()).cloned());
        let wrong = all.iter().filter(|it| !self.guard_schema(it, true).is_empty()).cloned().collect();
        [all, wrong]
    }

    /// Adds its own to the `policies`.
    pub(super) fn wanted_guard(
        &self,
        model: &Model,
        policies: &mut BTreeMap<String, MaskPolicy>,
    ) -> bokashi_access::Guard {
        let class = format!("system$get_tag_on_current_column({})", literal(&self.live.home.object(CLASS_TAG)));
        let unfiltered = self.unfiltered(model);
        let is_raw = match (self.has_tier(model, Tier::RAW, None), unfiltered.as_ref().map(|it| it.sql())) {
            (is_raw, Some(is_unfiltered)) => {
                format!("({is_raw})\n        and ({class} is not null or {is_unfiltered})")
            }
            (is_raw, None) => is_raw,
        };
        let body = format!("case when {class} in ('{CLEAR}', '{INHERITED}') or {is_raw} then {} end", ident(VALUE));
        let comment = PolicyMark {
            database: self.live.name().into(),
            masks: None,
            fits: None,
            unmet: BTreeSet::new(),
            unfiltered: unfiltered.clone(),
        }
        .line();
        if self.live.has_row_guard() {
            policies.insert(self.live.row_guard_policy(), self.wanted_row_guard(model, unfiltered.as_ref(), &comment));
        }
        for family in self.guard.families() {
            let (arguments, body, comment) = (vec![(VALUE.into(), family.into())], body.clone(), comment.clone());
            policies.insert(
                self.live.guard_policy(family),
                MaskPolicy { arguments, body, comment, is_guard_s: true, uses: 0 },
            );
        }
        bokashi_access::Guard { name: self.live.guard_tag(), is_whole: true }
    }

    /// Makes the tags and the guard's policies, and sets them on nothing that holds data.
    pub(super) fn set_guard(&self, policies: &[PolicyChange]) -> Vec<String> {
        let (home, tag) = (&self.live.home, self.live.home.object(&self.live.guard_tag()));
        let tags = self.missing_tags().map(|name| format!("create tag if not exists {}", home.object(&name)));
        let attach =
            |family| format!("alter tag {tag} set masking policy {}", home.object(&self.live.guard_policy(family)));
        let (usual, newer): (Vec<_>, Vec<_>) = self.unattached_families().partition(|it| FAMILIES.contains(it));
        let is_of = |change: &PolicyChange, family: &str| change.name == self.live.guard_policy(family);
        let sure = policies.iter().filter(|change| !newer.iter().any(|family| is_of(change, family)));
        // Without FORCE, since an account may take two of these for one type.
        let tried = newer.iter().map(|&family| {
            let steps = policies
                .iter()
                .filter(|it| is_of(it, family))
                .flat_map(|it| self.set_policy(it))
                .chain([attach(family)]);
            let otherwise = format!("create tag if not exists {}", home.object(&format!("{NO_POLICY_TAG}{family}")));
            let block = format!(
                "begin {};exception when statement_error then {otherwise};end",
                Vec::from_iter(steps).join(";")
            );
            format!("execute immediate {}", literal(&block))
        });
        let attached = usual.into_iter().map(|family| format!("{} force", attach(family)));
        let set = |change: &PolicyChange| match change.name == self.live.row_guard_policy() {
            true => self.set_row_policy(change),
            false => self.set_policy(change),
        };
        tags.chain(sure.flat_map(set)).chain(attached).chain(self.attach_row_guard_policy()).chain(tried).collect()
    }

    pub(super) fn guard_schema(&self, schema: &str, is_on: bool) -> Vec<String> {
        let tag = self.live.home.object(&self.live.guard_tag());
        let clause = if is_on { format!("set tag {tag} = 'on'") } else { format!("unset tag {tag}") };
        let for_columns = (is_on != self.guard.schemas.contains(schema))
            .then(|| format!("alter schema {} {clause}", qualified([self.live.name(), schema])));
        for_columns.into_iter().chain(self.row_guard_schema(schema, is_on)).collect()
    }

    /// Whether a role below `raw`, or one with row filters, reads there, and the policy does not accept the risk.
    fn is_open_to_masked_roles(&self, model: &Model, schema: &str) -> bool {
        let here = (0..self.catalog.tables.len()).filter(|&it| self.catalog.tables[it].schema == schema);
        let mut pairs = here.flat_map(|relation| (0..model.roles.len()).map(move |role| (role, relation)));
        !self.live.settings.unguarded.iter().any(|it| it.in_snowflake() == schema)
            && pairs.any(|(role, it)| {
                model.can_read(role, it) && (!model.is_raw_on(role, it) || model.rows_of(&[role], it).is_some())
            })
    }

    pub(super) fn guardable_schemas(&self, model: &Model, problems: &mut Vec<Problem>) -> BTreeSet<String> {
        let mut schemas = BTreeSet::new();
        for schema in model.schemas.iter().filter(|_| model.masks_in_place()) {
            problems.extend(self.odd_type_in(schema).map(|column| {
                let ty = column.sql_type();
                Code::Bypass
                    .warning(format!("no policy fits {ty}, so such a column that is added to a table in `{schema}` is raw to its readers until the next `apply`"))
                    .help("run `apply` before such a column gets values, or write `snowflake: {edition: standard}`")
            }));
            match self.why_unguardable(schema) {
                Some(what) if self.is_open_to_masked_roles(model, schema) => problems.push(
                    Code::Bypass
                        .error(format!("a new column in `{schema}` would be raw to its readers until the next `apply`, since hiding it would break {what}"))
                        .help(format!("move that to another schema, or replace it by `--adopt`; or accept this, with `snowflake: {{unguarded: [{}]}}`", scalar(schema))),
                ),
                Some(what) => problems.push(
                    Code::Bypass
                        .warning(format!("new columns in `{schema}` cannot be hidden, because that would break {what}"))
                        .help("run `apply` after each build, and do not rebuild with COPY GRANTS"),
                ),
                None => drop(schemas.insert(schema.clone())),
            }
        }
        schemas
    }
}
