//! The tag on each governed schema, whose policies hide every column that is not tagged as clear.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{MaskPolicy, Model, Path, PolicyChange};
use bokashi_connector::marks::Mark;
use bokashi_policy::{Code, Problem, Tier};
use serde::Deserialize;

use super::policies::VALUE;
use super::{Database, Snapshot};
use crate::admin_schema::{CLASS_TAG, CLEAR, GUARD_TAG, INHERITED, SCOPES_TAG};
use crate::catalog::{Attachment, Column, FAMILIES, PolicyMark, Table};
use crate::connect::Failure;
use crate::{ident, literal, qualified};

#[derive(Default)]
pub(super) struct Guard {
    /// The tags in the home schema.
    tags: BTreeSet<String>,
    /// The policies on the guard's tag.
    policies: BTreeSet<String>,
    pub schemas: BTreeSet<String>,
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

impl Database<'_> {
    fn guard_tag(&self) -> String {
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
        let arguments =
            format!("ref_entity_name => {}, ref_entity_domain => 'tag'", literal(&home.object(&self.guard_tag())));
        let query =
            format!("select * from table({}.information_schema.policy_references({arguments}))", ident(&home.database));
        guard.policies = session.rows::<Attached>(&query)?.into_iter().map(|it| it.policy_name).collect();
        let tags = session.each(schemas, |schema| {
            let (database, schema) = (ident(self.name()), literal(&qualified([self.name(), schema])));
            session.rows::<Tagged>(&format!(
                "select * from table({database}.information_schema.tag_references({schema}, 'schema'))"
            ))
        })?;
        for (schema, tags) in schemas.iter().zip(tags) {
            for tag in tags.into_iter().filter(|it| home.is(&it.tag_database, &it.tag_schema)) {
                guard.schemas.extend((tag.tag_name == self.guard_tag()).then(|| schema.clone()));
                guard
                    .scopes
                    .extend(tag.tag_value.filter(|_| tag.tag_name == SCOPES_TAG).map(|it| (schema.clone(), it)));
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
            let policy = clashing.or(table.other_policies.iter().find(|it| it.is_row_access()));
            let view =
                self.guard.materialized.contains(&table.path()).then(|| format!("a materialized view on `{table}`"));
            policy.map(|policy| format!("the policy {policy} on `{table}`")).or(view)
        };
        self.tables_in(schema).filter(|_| !self.guard.schemas.contains(schema)).find_map(of_table)
    }

    /// A column that the guard does not reach, which suggests that later tables will have such too.
    pub(super) fn odd_type_in(&self, schema: &str) -> Option<&Column> {
        self.tables_in(schema).flat_map(|table| &table.columns).find(|column| column.family().is_none())
    }

    fn missing_tags(&self) -> impl Iterator<Item = String> {
        [CLASS_TAG.into(), SCOPES_TAG.into(), self.live.guard_tag()]
            .into_iter()
            .filter(|it| !self.guard.tags.contains(it))
    }

    fn unattached_policies(&self) -> impl Iterator<Item = String> {
        FAMILIES.map(|it| self.live.guard_policy(it)).into_iter().filter(|it| !self.guard.policies.contains(it))
    }

    pub(super) fn observed_guard(&self) -> Option<bokashi_access::Guard> {
        let (name, is_whole) =
            (self.live.guard_tag(), self.missing_tags().chain(self.unattached_policies()).count() == 0);
        self.guard.tags.contains(&name).then_some(bokashi_access::Guard { name, is_whole })
    }

    /// Adds its own to the `policies`.
    pub(super) fn wanted_guard(
        &self,
        model: &Model,
        policies: &mut BTreeMap<String, MaskPolicy>,
    ) -> bokashi_access::Guard {
        let class = format!("system$get_tag_on_current_column({})", literal(&self.live.home.object(CLASS_TAG)));
        let is_raw = self.has_tier(model, Tier::RAW);
        let body = format!("case when {class} in ('{CLEAR}', '{INHERITED}') or {is_raw} then {} end", ident(VALUE));
        let comment = PolicyMark { database: self.live.name().into(), masks: None, fits: None }.line();
        for family in FAMILIES {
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
        let attach = |name: String| format!("alter tag {tag} set masking policy {} force", home.object(&name));
        tags.chain(policies.iter().flat_map(|it| self.set_policy(it)))
            .chain(self.unattached_policies().map(attach))
            .collect()
    }

    pub(super) fn guard_schema(&self, schema: &str, is_on: bool) -> String {
        let (schema, tag) = (qualified([self.live.name(), schema]), self.live.home.object(&self.live.guard_tag()));
        if is_on {
            format!("alter schema {schema} set tag {tag} = 'on'")
        } else {
            format!("alter schema {schema} unset tag {tag}")
        }
    }

    pub(super) fn guardable_schemas(&self, model: &Model, problems: &mut Vec<Problem>) -> BTreeSet<String> {
        let mut schemas = BTreeSet::new();
        for schema in model.schemas.iter().filter(|_| model.masks_in_place()) {
            let open = |cause: String| {
                Code::Bypass.warning(format!("new tables in `{schema}` cannot all be hidden, because {cause}; roles below `raw` get no future grants there"))
                    .help("run `apply` after each build, and do not rebuild with COPY GRANTS")
            };
            problems.extend(self.odd_type_in(schema).map(|it| open(format!("no policy fits {}", it.sql_type()))));
            match self.why_unguardable(schema) {
                Some(what) => problems.push(open(format!("that would break {what}"))),
                None => drop(schemas.insert(schema.clone())),
            }
        }
        schemas
    }
}
