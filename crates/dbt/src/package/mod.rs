//! The dbt package: fixed macros, and the policy and the project's classes as data for them.

mod origins;
mod snapshot;
mod templates;

use bokashi_mask::Dialect;
use bokashi_policy::{Policy, Problem};
use serde::Serialize;
pub use snapshot::ClassSnapshot;

macro_rules! embedded {
    ($from:literal, $to:literal: $($name:literal),+) => {
        [$((concat!($to, $name), include_str!(concat!("../../package/", $from, "/", $name)))),+]
    };
}

const OWN_FILES: &[(&str, &str)] = &embedded!("bokashi", "":
    "dbt_project.yml", "macros/briefing.sql", "macros/classes.sql", "macros/grants.sql", "macros/guard.sql",
    "macros/hooks.sql", "macros/mask.sql", "macros/origins.sql", "macros/parents.sql", "macros/shape.sql",
    "macros/staleness.sql", "macros/stray_grants.sql",
    "macros/postgres/catalog.sql", "macros/postgres/dependents.sql", "macros/postgres/hooks.sql",
    "macros/postgres/locks.sql", "macros/postgres/rows.sql", "macros/rows.sql", "macros/snowflake/rows.sql", "macros/postgres/view.sql",
    "macros/snowflake/columns.sql", "macros/snowflake/hooks.sql", "macros/trino/hooks.sql");
const PRIVACY_FILES: &[(&str, &str)] = &embedded!("dbt_privacy", "dbt_privacy/":
    "dbt_project.yml", "macros/arguments.sql", "macros/frequency.sql", "macros/hash.sql", "macros/literal.sql",
    "macros/mask.sql", "macros/simple_hash.sql", "macros/text.sql");

/// The file by which a folder is known to hold this package.
pub const CLASSES_FILE: &str = "macros/generated/classes.sql";

/// Where `dbt deps` puts it, from the project's folder.
pub const INSTALLED: &str = "dbt_packages/bokashi";

/// Each file's path and text.
pub fn files(policy: &Policy, snapshot: &ClassSnapshot) -> Result<Vec<(String, String)>, Problem> {
    let mut files = vec![
        (CLASSES_FILE.into(), data_macro("classes_json", snapshot)),
        ("macros/generated/policy.sql".into(), data_macro("policy_json", &templates::settings(policy)?)),
    ];
    for (dialect, name) in Dialect::OF_DBT.map(|dialect| (dialect, dialect.name())) {
        let masks = data_macro(&format!("{name}_masks_json"), &templates::masks(policy, dialect)?);
        files.push((format!("macros/generated/{name}.sql"), masks));
    }
    files.extend(OWN_FILES.iter().chain(PRIVACY_FILES).map(|(path, text)| (path.to_string(), text.to_string())));
    Ok(files)
}

/// A macro whose text is JSON. Nothing in the data can open a Jinja tag.
fn data_macro(name: &str, data: &impl Serialize) -> String {
    let json = format!("{:#}", serde_json::json!(data));
    let json = json.replace("{{", r"\u007b\u007b").replace("{%", r"\u007b%").replace("{#", r"\u007b#");
    format!("{{# Written by `bokashi dbt package`. #}}\n{{% macro {name}() %}}\n{json}\n{{% endmacro %}}\n")
}

fn data_of<T: serde::de::DeserializeOwned>(data_macro: &str) -> Option<T> {
    serde_json::from_str(data_macro.split_once("() %}")?.1.rsplit_once("{% endmacro")?.0).ok()
}
