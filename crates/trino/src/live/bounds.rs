//! What the rules close, so that nobody reaches a governed table's data by another name.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::Model;
use bokashi_policy::{Code, Problem, listed};
use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::catalog::Table;
use crate::key_table::KeyTable;

/// They read files, and any of them can be pointed at another's.
pub(super) const LAKES: [&str; 5] = ["hive", "iceberg", "delta_lake", "hudi", "lakehouse"];
/// Those of a group can each connect to the others' servers.
pub(super) const DATABASES: [&[&str]; 5] =
    [&["postgresql", "redshift"], &["mysql", "mariadb", "singlestore"], &["sqlserver"], &["oracle"], &["clickhouse"]];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Bounds {
    /// No mask binds them. Masks and filters read the key and the mapping tables as the first.
    pub admins: BTreeSet<String>,
    pub key: KeyTable,
    /// The governed ones.
    pub schemas: BTreeSet<String>,
    /// The catalogs that cannot reach this one's data. Any other is closed to the policy's users, a later one too.
    pub open_catalogs: BTreeSet<String>,
    /// Those among them for which there is only the URL's word.
    pub separate: BTreeSet<String>,
    /// Each catalog and schema that seems to show a governed schema's tables again.
    pub twins: BTreeSet<[String; 2]>,
}

impl Bounds {
    pub fn closed(&self) -> BTreeSet<String> {
        let twins = self.twins.iter().map(|it| it.join("."));
        self.schemas.iter().cloned().chain(twins).map(|it| format!("the schema {it}")).collect()
    }

    pub fn exempt(&self) -> BTreeSet<String> {
        let admins = self.admins.iter().map(|it| format!("all tables for the admin {it}"));
        admins.chain(self.separate.iter().map(|it| format!("the catalog {it}"))).collect()
    }
}

impl Snapshot<'_> {
    pub(super) fn connector(&self) -> &str {
        self.connectors.get(self.live.catalog()).map_or("", String::as_str)
    }

    /// The other catalogs whose connector could be set to read this one's data.
    fn related_catalogs(&self) -> impl Iterator<Item = &String> {
        let family = DATABASES.into_iter().chain([&LAKES[..]]).find(|it| it.contains(&self.connector()));
        let related =
            self.connectors.iter().filter(move |(_, it)| family.is_some_and(|all| all.contains(&it.as_str())));
        let is_other =
            |name: &&String| *name != self.live.catalog() && !self.live.address.live.separate.contains(*name);
        related.map(|(name, _)| name).filter(is_other)
    }

    pub(super) fn bounds(&self, model: &Model) -> Result<Bounds, Problem> {
        let (live, separate) = (self.live, &self.live.address.live.separate);
        let related = BTreeSet::from_iter(self.related_catalogs());
        let others = self.connectors.keys().chain(separate).filter(|it| *it != live.catalog() && !related.contains(it));
        Ok(Bounds {
            admins: live.admins.clone(),
            key: live.key.clone(),
            schemas: model.schemas.clone(),
            open_catalogs: others.cloned().chain(["system".into()]).collect(),
            separate: separate.clone(),
            twins: self.twins(model)?,
        })
    }

    fn twins(&self, model: &Model) -> Result<BTreeSet<[String; 2]>, Problem> {
        let mut protected = BTreeMap::<&str, BTreeSet<&str>>::new();
        for table in self.protected(model).map(|it| &self.tables[it]) {
            protected.entry(&table.schema).or_default().insert(&table.name);
        }
        let is_governed = |catalog: &str, schema: &str| {
            self.other_ledgers.get(catalog).is_some_and(|it| it.bounds.schemas.contains(schema))
        };
        // One stays closed while its tables are rebuilt, and while its catalog cannot be listed.
        let earlier = self.ledger.iter().flat_map(|it| &it.bounds.twins);
        let mut twins = BTreeSet::from_iter(
            earlier
                .filter(|[catalog, schema]| {
                    model.schemas.contains(schema) && !self.live.address.live.separate.contains(catalog)
                })
                .cloned(),
        );
        for catalog in self.related_catalogs() {
            for (&schema, names) in protected.iter().filter(|(schema, _)| !is_governed(catalog, schema)) {
                let pair = [catalog.clone(), schema.into()];
                let tables = (!twins.contains(&pair)).then(|| Table::list(&self.live.session, catalog, schema));
                let tables = tables.transpose().map_err(|problem| {
                    let help = format!("if it cannot reach this catalog's data, add `separate={catalog}` to the URL");
                    problem.within(format!("cannot tell whether `{catalog}` shows the same tables")).help(help)
                })?;
                let is_twin = |it: &Table| names.contains(it.name.as_str()) && it.copy_mark().is_none();
                twins.extend(tables.iter().flatten().any(is_twin).then_some(pair));
            }
        }
        Ok(twins)
    }

    /// The governed relations that have something to hide.
    pub(super) fn protected(&self, model: &Model) -> impl Iterator<Item = usize> {
        (0..self.tables.len())
            .filter(|&it| model.is_masked_in_place(it) && (model.has_secrets(it) || model.is_filtered(it)))
    }

    /// Whom the new bounds take something from that the file's other rules give.
    pub(super) fn newly_closed(&self, new: &Bounds) -> Vec<Problem> {
        let old = self.ledger.as_ref().map(|it| &it.bounds);
        let schemas = listed(new.schemas.iter().filter(|it| old.is_none_or(|old| !old.schemas.contains(*it))));
        let catalogs =
            listed(self.related_catalogs().filter(|it| old.is_none_or(|old| old.open_catalogs.contains(*it))));
        let twins = new.twins.iter().filter(|it| old.is_none_or(|old| !old.twins.contains(*it)));
        let twins = listed(twins.map(|it| it.join(".")));
        let separate = "add `separate=CATALOG` to the URL for each that cannot reach this catalog's data";
        let notices = [
            (
                format!("only admins and the policy's roles will reach {schemas}, whatever the file's other rules say"),
                "name any other user who needs it, such as a loader, under `roles`",
                schemas,
            ),
            (
                format!("the policy's users will not reach {catalogs}, which could show the same data"),
                separate,
                catalogs,
            ),
            (
                format!("{twins} will be closed to everyone else too, for it has tables of the same names"),
                separate,
                twins,
            ),
        ];
        let notices = notices.into_iter().filter(|(.., names)| !names.is_empty());
        notices.map(|(message, help, _)| Code::AccessGap.warning(message).help(help)).collect()
    }
}
