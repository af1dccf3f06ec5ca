//! A table's masks as the SQL by which a load finds the masked forms of stored rows.

use std::collections::BTreeMap;

use bokashi_access::{LoadMasks, Model};
use bokashi_mask::{Dialect, Ident, Key, Mask};
use bokashi_policy::{Catalog, Class, Name, Pattern, Policy};

use crate::live::Snapshot;
use crate::{ColumnMask, MaskMismatches};

/// How exports spell NULL in a text column, as a pattern.
pub const BLANK: &str = r"^(NULL|null|\[NULL\]|\(null\)|<null>|\\N|None|NaN|nan|NA)$";

/// A query for the `row` columns of each row whose key is the mask of a stored row's key.
///
/// `strays` are the file's rows that would add or change something, and `pairs` join them to the masked rows of `stored`.
/// A raw key can equal a masked one by chance. So either most of the rows must equal the masked row as a whole, or the
/// keys must agree more often than they do once in 3,000 raw files, by Chernoff's bound.
pub fn twins(row: &str, strays: &str, pairs: &str, stored: &str) -> String {
    format!(
        "with strays as ({strays}), \
        twins as (select {row}, max(spread) as spread, max(is_whole) as is_whole from ({pairs}) as pairs group by {row}), \
        odds as (select spread, count(*) as hits from twins group by spread) \
        select {row} from twins join odds on odds.spread = twins.spread \
        cross join (select sum(is_whole) as whole from twins) as w \
        cross join (select count(*) as sent from strays) as s cross join (select count(*) as kept from {stored}) as k \
        where 3 * whole >= 2 * sent or hits * ln(hits * odds.spread / (exp(1) * sent * kept)) > 8"
    )
}

/// What an engine needs to find a table's masks where `apply` has not recorded them.
pub struct Classifying<'a> {
    pub policy: &'a Policy,
    pub target: Option<&'a String>,
    /// From the environment.
    pub key: Option<&'a Key>,
    /// Is given a database's catalog, and its name.
    pub classify: &'a dyn Fn(Catalog, &str) -> Vec<Vec<Class>>,
}

/// Gives the expressions of the tier at this position.
type Expressions<'a> = &'a mut dyn FnMut(usize, &[ColumnMask]) -> Result<Vec<Option<String>>, MaskMismatches>;

/// For each load whose table exists.
pub fn masks_of_loads(model: &Model, snapshot: &dyn Snapshot) -> BTreeMap<String, LoadMasks> {
    let resolved_loads = model.resolved_loads(&mut Vec::new());
    let rendered = resolved_loads.iter().filter_map(|resolved| {
        let relation = resolved.relation?;
        let (mut masks, table) =
            (model.masks_for_load(resolved.rules, relation), &model.inventory.catalog.tables[relation]);
        render(&mut masks, &table.columns, &mut |_, column_masks| snapshot.expressions(relation, column_masks));
        Some((resolved.name.to_owned(), masks))
    });
    rendered.collect()
}

/// A mask that does not fit its column gets no SQL, since the engine cannot have given its results.
pub fn render(masks: &mut LoadMasks, columns: &[Name], expressions: Expressions) {
    for (index, tier) in masks.0.iter_mut().enumerate() {
        let mut column_masks = Vec::from_iter(columns.iter().map(|name| {
            let mask = tier.get(name.as_str()).filter(|it| !it.is_opaque).map_or(Mask::Keep, |it| it.mask.clone());
            let by = mask.by().and_then(|by| Pattern::parse(by).ok()?.find(columns));
            let mask = if mask.by().is_some() && by.is_none() { Mask::Keep } else { mask };
            ColumnMask { by, ..ColumnMask::plain(mask, true) }
        }));
        let rendered = expressions(index, &column_masks).or_else(|mismatches| {
            mismatches.into_iter().for_each(|(at, _)| column_masks[at].mask = Mask::Keep);
            expressions(index, &column_masks)
        });
        for (name, sql) in columns.iter().zip(rendered.unwrap_or_default()) {
            if let Some(column) = tier.get_mut(name.as_str()) {
                // The three engines quote an exact name alike.
                let name = Dialect::Postgres.identifier(&Ident::exact(name.as_str())).to_string();
                (column.sql, column.spread) = (sql, spread(&column.mask, &name));
            }
        }
    }
}

fn spread(mask: &Mask, column: &str) -> Option<String> {
    let of_digits = |digits: u32| 16u64.pow(digits.min(12)).to_string();
    match mask {
        Mask::Hash { length, .. } | Mask::Digest { length, .. } => Some(of_digits(*length)),
        Mask::Permute => Some(format!("case when {column} between -32768 and 32767 then 32768 else 2147450880 end")),
        Mask::Fake { .. } | Mask::Template(_) => Some(mask.token_digits().map_or("10000".into(), of_digits)),
        _ => None,
    }
}
