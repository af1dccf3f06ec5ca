//! A source, seed, model, snapshot or test of the manifest.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::Dialect;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::manifest::{Dependencies, or_default};
use crate::md5;

const OWN_HOOKS: [&str; 2] = ["bokashi.before_build()", "bokashi.after_build()"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub unique_id: String,
    pub resource_type: String,
    pub package_name: String,
    pub original_file_path: String,
    pub name: String,
    database: Option<String>,
    schema: Option<String>,
    alias: Option<String>,
    identifier: Option<String>,
    pub relation_name: Option<String>,
    language: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub raw_code: String,
    pub compiled_code: Option<String>,
    pub depends_on: Dependencies,
    pub config: Config,
    pub columns: BTreeMap<String, Documented>,
    /// Its real columns, as the catalog or a seed's file has them.
    #[serde(skip)]
    pub listed: Option<Vec<String>>,
    /// Of its code, whatever its comments and its white space.
    #[serde(skip)]
    pub code_digest: String,
    /// If other runs are known to compile it otherwise: the SQL of each, with the manifest's.
    #[serde(skip)]
    pub variants: Vec<String>,
    /// Those of the manifest's SQL and the variants.
    #[serde(skip)]
    pub shapes: Vec<Shape>,
}

pub(crate) struct Shape {
    pub tokens: String,
    pub outline_digest: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    #[serde(deserialize_with = "or_default")]
    pub materialized: String,
    pub meta: Json,
    pub tags: Json,
    pub grants: Json,
    pub delimiter: Option<String>,
    #[serde(rename = "pre-hook")]
    pub pre_hooks: Json,
    #[serde(rename = "post-hook")]
    pub post_hooks: Json,
    unique_key: Json,
    updated_at: Json,
    snapshot_meta_column_names: Json,
    hard_deletes: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Documented {
    meta: Json,
    tags: Json,
    #[serde(deserialize_with = "or_default")]
    config: Box<Config>,
}

/// dbt takes one text wherever it takes a list.
pub(crate) fn texts(value: &Json) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Json::as_str)
}

pub(crate) fn hook_texts(hooks: &Json) -> impl Iterator<Item = &str> {
    hooks.as_array().into_iter().flatten().filter_map(|hook| hook["sql"].as_str())
}

impl Documented {
    /// What `config` says wins, as in dbt.
    pub fn meta(&self, key: &str) -> Option<&Json> {
        [&self.config.meta, &self.meta].into_iter().map(|meta| &meta[key]).find(|value| !value.is_null())
    }

    pub fn tags(&self) -> BTreeSet<&str> {
        texts(&self.tags).chain(texts(&self.config.tags)).collect()
    }
}

impl Node {
    pub fn with_id(self, unique_id: String) -> Node {
        Node { unique_id, ..self }
    }

    pub fn is(&self, resource_type: &str) -> bool {
        self.resource_type == resource_type
    }

    pub fn is_ephemeral(&self) -> bool {
        self.is("model") && self.config.materialized == "ephemeral"
    }

    /// Whether dbt makes a relation of it, and runs hooks as it does.
    pub fn is_built(&self) -> bool {
        (self.is("model") || self.is("seed") || self.is("snapshot")) && !self.is_ephemeral()
    }

    /// Whether it may still have columns and rows that an earlier version of it made.
    pub fn keeps_rows(&self) -> bool {
        self.is_built() && !["table", "view", "seed", "materialized_view", "dynamic_table"].contains(&self.kind())
    }

    pub fn kind(&self) -> &str {
        if self.is("model") { &self.config.materialized } else { &self.resource_type }
    }

    pub fn is_sql(&self) -> bool {
        self.language.as_deref().is_none_or(|language| language == "sql")
    }

    pub fn has_query(&self) -> bool {
        (self.is("model") || self.is("snapshot")) && self.is_sql()
    }

    /// Those that are not the package's own.
    pub fn other_hooks(&self) -> impl Iterator<Item = &str> {
        let all = [&self.config.pre_hooks, &self.config.post_hooks].into_iter().flat_map(hook_texts);
        all.filter(|sql| !OWN_HOOKS.contains(&sql.trim_matches(|c: char| c.is_whitespace() || "{}-".contains(c))))
    }

    pub fn alias(&self) -> &str {
        self.identifier.as_ref().or(self.alias.as_ref()).unwrap_or(&self.name)
    }

    /// Its database, schema and name, as the engine's catalog spells them.
    pub fn address(&self, dialect: Dialect) -> [String; 3] {
        let parts = [self.database.as_deref(), self.schema.as_deref(), Some(self.alias())];
        parts.map(Option::unwrap_or_default).map(|part| {
            let is_quoted = self.relation_name.as_ref().map(|name| name.contains(&format!("\"{part}\"")));
            match dialect {
                _ if part.starts_with('"') => part.trim_matches('"').into(),
                Dialect::Snowflake if is_quoted != Some(true) => part.to_ascii_uppercase(),
                Dialect::Postgres | Dialect::Redshift if is_quoted == Some(false) => part.to_ascii_lowercase(),
                _ => part.into(),
            }
        })
    }

    /// A query with the columns that dbt will give its relation.
    pub fn query(&self) -> Option<String> {
        let (sql, config) = (self.compiled_code.as_deref().filter(|_| self.is_sql())?, &self.config);
        // Each run's rows go into the columns of their names.
        let sql = match &self.variants[..] {
            [] | [_] => sql.into(),
            all => Vec::from_iter(all.iter().map(|sql| format!("({sql}\n)"))).join(" union all by name "),
        };
        if !self.is("snapshot") {
            return Some(sql);
        }
        let time = texts(&config.updated_at).next().unwrap_or("current_timestamp");
        let identity = Vec::from_iter(texts(&config.unique_key).chain([time])).join(", ");
        let added = [
            Some(("dbt_scd_id", format!("concat({identity})"))),
            Some(("dbt_updated_at", time.into())),
            Some(("dbt_valid_from", time.into())),
            Some(("dbt_valid_to", time.into())),
            (config.hard_deletes == "new_record").then(|| ("dbt_is_deleted", "''".into())),
        ];
        let column = |(name, value): (&str, String)| {
            format!(", {value} as {}", config.snapshot_meta_column_names[name].as_str().unwrap_or(name))
        };
        Some(format!(
            "select *{} from ({sql}\n) as snapshot_query",
            added.into_iter().flatten().map(column).collect::<String>()
        ))
    }

    /// A digest of all that the classes of its columns rest on.
    pub fn signature(&self, meta_key: &str) -> String {
        let outlines = BTreeSet::from_iter(self.shapes.iter().map(|it| it.outline_digest.as_str()));
        md5(&(self.code_signature(meta_key) + &String::from_iter(outlines)))
    }

    /// That of its code, its parents and its columns' tags. The package computes the same.
    pub fn code_signature(&self, meta_key: &str) -> String {
        let mut lines = vec![self.code_digest.clone(), self.identifier.clone().unwrap_or_default()];
        lines.extend(BTreeSet::from_iter(&self.depends_on.nodes).into_iter().cloned());
        if self.is("snapshot") {
            lines.extend(texts(&self.config.unique_key).chain(texts(&self.config.updated_at)).map(String::from));
        }
        for (name, column) in &self.columns {
            let labels = column.meta(meta_key).and_then(Json::as_str).into_iter().chain(column.tags());
            lines.extend(labels.map(|label| format!("{name} {label}")));
        }
        md5(&lines.join("\n"))
    }
}
