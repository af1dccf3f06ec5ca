//! The tag on each governed schema, whose policies hide every column that is not tagged as clear.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_policy::access::{ColumnChange, Model, Observed, Path, Step};
use bokashi_policy::{Problem, Tier};
use serde::Deserialize;

use super::policies::{Definition, VALUE};
use super::{Database, Snapshot};
use crate::catalog::{Attachment, Column, FAMILIES, PolicyMark, Table};
use crate::connect::Failure;
use crate::admin_schema::{CLASS_TAG, CLEAR, GUARD_TAG, INHERITED, SCOPES_TAG};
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

    /// They make the tags and the guard's policies, and set them on nothing that holds data.
    pub(super) fn guard_steps(&self, model: &Model) -> Vec<Step> {
        let (home, tag) = (&self.live.home, self.live.guard_tag());
        let missing = [CLASS_TAG, SCOPES_TAG, &tag].into_iter().filter(|name| !self.guard.tags.contains(*name));
        let mut sql: Vec<String> =
            missing.map(|name| format!("create tag if not exists {}", home.object(name))).collect();
        let class = format!("system$get_tag_on_current_column({})", literal(&home.object(CLASS_TAG)));
        let is_raw = self.has_tier(model, Tier::RAW);
        let body = format!("case when {class} in ('{CLEAR}', '{INHERITED}') or {is_raw} then {} end", ident(VALUE));
        for family in FAMILIES {
            let (name, mark) = (
                self.live.guard_policy(family),
                PolicyMark { database: self.live.name().into(), masks: None, fits: None },
            );
            let definition = Definition { arguments: vec![(VALUE.into(), family.into())], body: body.clone(), mark };
            sql.extend(self.policy_step(&name, &definition).into_iter().flat_map(|step| step.sql));
            let attach = format!("alter tag {} set masking policy {} force", home.object(&tag), home.object(&name));
            sql.extend((!self.guard.policies.contains(&name)).then_some(attach));
        }
        let (sign, verb) = if self.guard.tags.contains(&tag) { ('~', "update") } else { ('+', "create") };
        let description = format!("{verb} the tag {tag}, whose policies hide columns that have no class");
        Vec::from_iter((!sql.is_empty()).then(|| Step {
            action: "set_guard",
            sign,
            description,
            sql,
            ..Step::default()
        }))
    }

    pub(super) fn schema_steps(&self, model: &Model, observed: &Observed, problems: &mut Vec<Problem>) -> Vec<Step> {
        let (mut steps, tag) = (Vec::new(), self.live.home.object(&self.live.guard_tag()));
        let alter = |schema: &str, clause: String| {
            vec![format!("alter schema {} {clause}", qualified([self.live.name(), schema]))]
        };
        for schema in model.schemas.iter().filter(|_| model.masks_in_place()) {
            let open = |cause: String| {
                Problem::warning(format!("new tables in `{schema}` cannot all be hidden, because {cause}; roles below `raw` get no future grants there"))
                    .help("run `apply` after each build, and do not rebuild with COPY GRANTS")
            };
            problems.extend(self.odd_type_in(schema).map(|it| open(format!("no policy fits {}", it.sql_type()))));
            match self.why_unguardable(schema) {
                Some(what) => problems.push(open(format!("that would break {what}"))),
                None if self.guard.schemas.contains(schema) => {}
                None => steps.push(Step {
                    action: "guard_schema",
                    sign: '+',
                    object: schema.clone(),
                    description: format!("hide the new tables and columns of {schema} until they are classified"),
                    sql: alter(schema, format!("set tag {tag} = 'on'")),
                    ..Step::default()
                }),
            }
        }
        let is_governed = |schema: &&String| model.masks_in_place() && model.schemas.contains(*schema);
        for schema in self.guard.schemas.intersection(&observed.state.record.schemas).filter(|it| !is_governed(it)) {
            let is_hidden = |column: &&Column| column.policies.iter().any(|it| it.is_guard() && self.hides(it, column));
            let shown = self
                .tables_in(schema)
                .flat_map(|table| table.columns.iter().filter(is_hidden).map(move |it| (table, it)));
            let change = |(table, column): (&Table, &Column)| ColumnChange {
                column: format!("{}.{}", table.name, column.name),
                tier: None,
                from: Some("hidden".into()),
                to: CLEAR.into(),
                is_weaker: true,
            };
            steps.push(Step {
                action: "unguard_schema",
                sign: '-',
                object: schema.clone(),
                description: format!("stop hiding the unclassified columns of {schema}"),
                widens: true,
                columns: shown.map(change).collect(),
                sql: alter(schema, format!("unset tag {tag}")),
            });
        }
        steps
    }
}
