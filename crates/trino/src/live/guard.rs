//! What one reader gets of one table: a mask for each column, and a filter.
//!
//! Trino shows a column that no rule names. So the filter of each masked reader begins with a guard, which holds only
//! while the table has the columns that were classified. The guard is decided while the query is planned, since at run
//! time the reader's own conditions could meet a value first, and SHOW STATS runs no filter at all.

use std::collections::BTreeSet;

use bokashi_connector::joined;
use serde_json::{Value as Json, json};

use super::ledger::{Branch, ColumnMasks, TableFilter, TableMasks};
use crate::{ident, literal};

/// They tell of partitions and files, and `select *` does not list them.
const HIDDEN_COLUMNS: [&str; 6] = ["$path", "$partition", "$bucket", "$file_size", "$file_modified_time", "$row_id"];

impl Branch {
    fn is_for(&self, held: &BTreeSet<&str>) -> bool {
        self.carriers.iter().any(|it| held.contains(it.as_str()))
    }
}

impl ColumnMasks {
    /// A `row` can gain a field, which is a new column in all but name.
    fn has_its_fields(&self) -> Option<String> {
        self.declared.contains("row(").then(|| format!("typeof({}) = {}", ident(&self.name), literal(&self.declared)))
    }

    /// `None` if the reader gets it as it is.
    fn mask(&self, held: &BTreeSet<&str>, is_fenced: bool) -> Option<String> {
        let masked = match self.tiers.iter().find(|it| it.is_for(held)) {
            None if !self.tiers.is_empty() => Some("null".into()),
            tier => tier.and_then(|it| it.sql.clone()),
        };
        // Trino moves no condition of the reader's below a random value, so none can fail on a hidden row and quote it.
        let tests = self.has_its_fields().into_iter().chain(is_fenced.then(|| "random() >= 0".into()));
        tests
            .fold(masked, |value, test| Some(format!("if({test}, {})", value.unwrap_or(ident(&self.name).to_string()))))
    }
}

impl TableMasks {
    /// Within a filter, `table.*` is the very version that the query reads. Only the bare name fits any query.
    pub fn guard(&self, table: &str) -> String {
        let table = ident(table);
        let names = || self.columns.iter().map(|it| ident(&it.name));
        let count = format!(
            "(true or exists (select 1 from (select {table}.*) as \"columns at the last bokashi apply\" ({})))",
            joined(names())
        );
        // A view can spell a column in other letter case, for which Trino would find no mask. A swap of two names
        // shows in their order.
        let words = |list: String| match format!("typeof(if(false, (select {list}, 0)))") {
            ty if self.is_built => format!("array_sort(regexp_split({ty}, '[(), ]+'))"),
            ty => ty,
        };
        let known = joined(names().map(|name| format!("{name} as {name}")));
        let spelling = format!("{} = {}", words(format!("{table}.*")), words(known));
        let fields = self.columns.iter().filter_map(ColumnMasks::has_its_fields);
        let fields =
            fields.map(|it| format!("if({it}, true, fail('a row type has changed since the last bokashi apply'))"));
        Vec::from_iter([count, spelling].into_iter().chain(fields)).join(" and ")
    }

    /// The fields of the rule for whoever holds these roles. Subqueries run as the `admin`.
    pub fn restrictions(&self, table: &str, filter: Option<&TableFilter>, held: &BTreeSet<&str>, admin: &str) -> Json {
        let own = filter.map(|it| it.conditions.iter().filter(|it| it.is_for(held)));
        let conditions: Option<Vec<&str>> = own.and_then(|own| own.map(|it| it.sql.as_deref()).collect());
        if conditions.is_none() && self.raw.iter().any(|it| held.contains(it.as_str())) {
            return json!({});
        }
        let environment = json!({ "user": admin });
        let masks = self.columns.iter().filter_map(|column| {
            // A plan shows the partitions' values in any case, and a condition on them saves reading the others.
            let is_key = filter.is_some_and(|it| it.partition_keys.contains(&column.name.to_lowercase()));
            let mask = column.mask(held, conditions.is_some() && !is_key)?;
            Some(json!({ "name": column.name, "mask": mask, "mask_environment": environment }))
        });
        let hidden = HIDDEN_COLUMNS.into_iter().filter(|name| self.columns.iter().all(|it| it.name != *name));
        let columns = Vec::from_iter(masks.chain(hidden.map(|name| json!({ "name": name, "allow": false }))));
        let rows =
            conditions.map(|all| format!(" and ({})", if all.is_empty() { "false".into() } else { all.join(" or ") }));
        let filter = self.guard(table) + &rows.unwrap_or_default();
        json!({ "columns": columns, "filter": filter, "filter_environment": environment })
    }
}
