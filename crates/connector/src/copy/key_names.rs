//! Masked keys, by the names that foreign keys to them would have.
//!
//! Small numbers are in every table by chance, so their values alone cannot show that a clear column repeats a masked key.

use std::collections::{HashMap, HashSet};

use bokashi_mask::Cells;
use bokashi_policy::{Catalog, ColumnId};
use bokashi_scan::{plain_name, table_stems};

use super::GLANCE;

/// So many different values show that a column is a key.
const FEWEST_VALUES: usize = 10;

#[derive(Default)]
pub(super) struct MaskedKeys {
    all: HashSet<ColumnId>,
    by_name: HashMap<String, Vec<ColumnId>>,
    /// Of the keys whose tables were read whole.
    values: HashMap<ColumnId, Cells>,
}

impl MaskedKeys {
    /// `users.id` and `users.user_id` both go by `user_id`.
    pub fn named_in(catalog: &Catalog, masked: impl Iterator<Item = ColumnId>) -> MaskedKeys {
        let mut keys = MaskedKeys::default();
        for id in masked {
            let table = &catalog.tables[id.table];
            let key = plain_name(table.columns[id.column].as_str());
            for stem in table_stems(table.name.table.as_str()) {
                let name = format!("{stem}id");
                if key == "id" || key == name {
                    keys.all.insert(id);
                    keys.by_name.entry(name).or_default().push(id);
                }
            }
        }
        keys
    }

    pub fn add_sample(&mut self, id: ColumnId, cells: &Cells) {
        if (cells.iter().len() as u64) < GLANCE && self.all.contains(&id) {
            self.values.insert(id, cells.iter().collect());
        }
    }

    /// The key that a clear column is named for, unless its distinct values show that it holds something else.
    pub fn repeated_by(&self, catalog: &Catalog, clear: ColumnId, distinct: &Cells) -> Option<ColumnId> {
        let named = self.by_name.get(&plain_name(catalog.tables[clear.table].columns[clear.column].as_str()))?;
        let holds = |key: &ColumnId| {
            self.values.get(key).is_none_or(|values| {
                let values = HashSet::<&str>::from_iter(values.iter().flatten());
                let shared = distinct.iter().flatten().filter(|it| values.contains(it)).count();
                values.len() >= FEWEST_VALUES && shared * 5 >= distinct.iter().len() * 4
            })
        };
        named.iter().copied().filter(|key| key.table != clear.table && distinct.iter().next().is_some()).find(holds)
    }
}
