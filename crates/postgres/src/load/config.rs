//! What a load's function is told when it is made.

use std::collections::BTreeMap;

use bokashi_access::{LoadMasks, Path, Platform};
use bokashi_mask::{Ident, Mask};
use bokashi_policy::{Code, Load, MaskedValuePatterns, Name, Problem, column_named};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::leaves;
use crate::connect::Session;
use crate::key_table::KeyTable;
use crate::live::Database;
use bokashi_connector::live::AccessControl;
use bokashi_connector::load::Classifying;
use bokashi_connector::load::masks::render;

/// Holds the environment's key for one transaction, in a database that stores none.
pub(super) const GIVEN_KEY: [&str; 2] = ["pg_temp", "bokashi_key"];

/// Later releases must go on reading it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LoadConfig {
    pub load: String,
    pub schema: String,
    pub table: String,
    pub key: Vec<String>,
    pub create: bool,
    pub signs: BTreeMap<String, MaskedValuePatterns>,
    /// The `LoadMasks`.
    #[serde(default)]
    pub tiers: Vec<Json>,
    /// As in `LoadSchema`. Without it, only the function's owner may change the table's rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<BTreeMap<String, Vec<String>>>,
    /// The shared function adds its own.
    #[serde(default, skip_serializing)]
    pub version: u32,
}

impl LoadConfig {
    /// `columns` are the table's, if it exists.
    pub fn of(name: &str, rules: &Load, table: &Path, columns: Option<&[Name]>) -> Result<LoadConfig, Problem> {
        let column = |written: &String| match columns {
            None => Ok((Platform::default().new_name)(written)),
            Some(columns) => {
                column_named(&Name::new(written), columns.iter()).map(|at| columns[at].to_string()).ok_or_else(|| {
                    Code::UnmatchedName
                        .error(format!("the load's key `{written}` is no column of `{table}`"))
                        .suggest(written, columns.iter().map(Name::as_str))
                })
            }
        };
        Ok(LoadConfig {
            load: name.into(),
            schema: table.schema.clone(),
            table: table.name.clone(),
            key: rules.key.iter().map(column).collect::<Result<_, _>>()?,
            create: rules.create,
            ..LoadConfig::default()
        })
    }

    /// What its operators can change through it.
    pub fn reach(&self) -> Json {
        json!([self.schema, self.table, self.key, self.create])
    }

    pub fn set_masks(&mut self, masks: &LoadMasks, key_table: &[Ident]) {
        self.tiers = Vec::from_iter(masks.0.iter().map(|tier| json!(tier)));
        for (spelt, tier) in self.tiers.iter_mut().zip(&masks.0) {
            for (name, column) in tier {
                let tests = column.mask.branches().iter().filter_map(|mask| match mask {
                    _ if column.is_opaque => Some("BOKASHI_STORED <> ''".into()),
                    Mask::Json { paths, keep_rest } => Some(leaves::is_masked(paths, *keep_rest, key_table)),
                    Mask::Scramble { .. } => Some(leaves::has_same_pattern("BOKASHI_GIVEN", "BOKASHI_STORED")),
                    _ => None,
                });
                if let Some(test) = tests.reduce(|one, other| format!("{one} or {other}")) {
                    spelt[name]["test"] = test.into();
                }
            }
        }
    }

    /// Finds the masks as `apply` would. Returns whether they need the `GIVEN_KEY`.
    pub fn find_masks(&mut self, session: &Session, rules: &Load, known: &Classifying) -> Result<bool, Problem> {
        let (policy, mut key_table) = (known.policy, known.policy.key_table.clone()?);
        let table = KeyTable::find(session, &key_table)?;
        let stored = table.as_ref().map_or(Ok(false), |table| table.read(session).map(|key| key.is_some()));
        key_table = match table.filter(|_| stored == Ok(true)) {
            Some(table) => vec![Ident::exact(&table.schema), Ident::exact(&table.name)],
            None => GIVEN_KEY.map(Ident::exact).into(),
        };
        let database = Database::open(&session.server, &key_table)?;
        let (snapshot, inventory, _) = database.read(&mut |_| {})?;
        let is_it = |it: &bokashi_access::Relation| (&it.path.schema, &it.path.name) == (&self.schema, &self.table);
        let Some(relation) = inventory.relations.iter().position(is_it) else { return Ok(false) };
        let table = inventory.catalog.tables[relation].clone();
        let classes = (known.classify)(inventory.catalog, &inventory.database).swap_remove(relation);
        let has_null_reader = LoadMasks::has_null_reader(policy, known.target, &table.name);
        let mut masks = LoadMasks::of(policy, rules, &table.columns, &classes, has_null_reader);
        if masks.is_keyed() && known.key.is_none() && !stored.clone()? {
            masks.forget_keyed();
        }
        render(&mut masks, &table.columns, &mut |_, it| snapshot.expressions(relation, it));
        self.signs = MaskedValuePatterns::by_column(policy, rules, &table.columns, &classes);
        self.set_masks(&masks, &key_table);
        Ok(masks.is_keyed() && stored != Ok(true))
    }
}
