//! What keeps dashboards as they were: descriptions, and the path on which names are looked up.

use std::collections::{BTreeMap, HashMap};

use bokashi_access::{Descriptions, Path, SearchPath};
use bokashi_connector::marks::{Mark, ViewMark};
use serde::Deserialize;

use super::marks::SEAL;
use super::{Database, path_sql};
use crate::catalog::Oid;
use crate::connect::Failure;
use crate::{ident, joined, literal};

#[derive(Deserialize)]
struct DescriptionRow {
    oid: Oid,
    column: String,
    text: String,
}

#[derive(Deserialize)]
struct PathRow {
    login: String,
    own: Option<String>,
    usual: String,
    is_within_reach: bool,
}

impl Database {
    /// Without any line that could pass for one of a masked view's marks.
    pub(super) fn descriptions(&self) -> Result<HashMap<Oid, Descriptions>, Failure> {
        let mut all = HashMap::<_, Descriptions>::new();
        for DescriptionRow { oid, column, text } in self.rows(include_str!("sql/descriptions.sql"))? {
            let lines = text.lines().filter(|line| !line.starts_with(ViewMark::PREFIX) && !line.starts_with(SEAL));
            let text = Vec::from_iter(lines).join("\n").trim().to_owned();
            all.entry(oid).or_default().extend((!text.is_empty()).then_some((column, text)));
        }
        Ok(all)
    }

    pub(super) fn search_paths(&self) -> Result<BTreeMap<String, SearchPath>, Failure> {
        let read = |PathRow { login, own, usual, is_within_reach }| {
            (login, SearchPath { own: own.as_deref().map(schemas), usual: schemas(&usual), is_within_reach })
        };
        Ok(self.rows(include_str!("sql/search_paths.sql"))?.into_iter().map(read).collect())
    }

    pub(super) fn set_search_path(&self, login: &str, schemas: Option<&[String]>) -> String {
        let setting = match schemas {
            None => "reset search_path".into(),
            Some([]) => "set search_path = ''".into(),
            Some(schemas) => format!("set search_path = {}", joined(schemas.iter().map(|it| ident(it)))),
        };
        format!("alter role {} in database {} {setting}", ident(login), ident(&self.database))
    }
}

fn schemas(path: &str) -> Vec<String> {
    let mut is_quoted = false;
    let names = path.split(|c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    let read = |name: &str| match name.trim().strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => name.trim().to_ascii_lowercase(),
    };
    names.map(read).filter(|name| !name.is_empty()).collect()
}

/// The view's own description goes before its marks, which must be sealed by then.
pub(super) fn describing(view: &Path, descriptions: &Descriptions) -> Vec<String> {
    let name = path_sql(view);
    let statement = |(column, text): (&String, &String)| {
        if !column.is_empty() {
            return format!("comment on column {name}.{} is {}", ident(column), literal(text));
        }
        let (name, marks) = (literal(&name), literal(&format!("(?w)^{}.*", ViewMark::PREFIX)));
        let comment = format!(
            "{} || chr(10) || substring(obj_description({name}::regclass, 'pg_class') from {marks})",
            literal(text)
        );
        format!("do {}", literal(&format!("begin execute format('comment on view %s is %L', {name}, {comment}); end")))
    };
    descriptions.iter().map(statement).collect()
}
