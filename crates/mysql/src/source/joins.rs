//! Joins without a foreign key that hold only because a collation ignores letter case, which masks do not.
//!
//! To fold every such column would give nearly all of MySQL's text other digests than it has elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::rows::SMALL_BATCH_BYTES;
use bokashi_mask::Mask;
use bokashi_policy::{Code, ColumnId, Problem};

use super::Source;
use crate::catalog::Kind;
use crate::connect::bytes_of;
use crate::ident;

/// So many values with a capital letter are remembered.
const MOST_SPELLINGS: usize = 1 << 21;
/// A column whose first values are so many numbers is taken to hold only those.
const NUMBERS: usize = 10_000;

/// Whether it is meant to keep joins, and tells `Ann` from `ann`.
fn parts_spellings(mask: &Mask) -> bool {
    match mask {
        Mask::Hash { fold, .. } => !fold,
        Mask::Digest { .. } => true,
        other => other.token_digits().is_some(),
    }
}

impl Source {
    /// Columns of one tag hold the same kind of value, so they may be joined.
    pub(super) fn joins_parted_by_masks(&self, plan: &CopyPlan, read: &[usize]) -> Result<Vec<Problem>, Problem> {
        let mut by_tag = BTreeMap::<_, Vec<ColumnId>>::new();
        for &table in read {
            for (column, it) in self.catalog.tables[table].stored_columns() {
                let is_at_risk = it.kind == Kind::Text
                    && it.collation.ends_with("_ci")
                    && plan.relations[table].column_masks[column].mask.branches().iter().any(parts_spellings);
                if let Some(tag) = plan.survey.classification.classes[table][column].tag().filter(|_| is_at_risk) {
                    by_tag.entry(tag).or_default().push(ColumnId { table, column });
                }
            }
        }
        let mut problems = Vec::new();
        for columns in by_tag.values().filter(|it| it.len() > 1) {
            let mut lettered = Vec::new();
            for &column in columns {
                lettered.extend((!self.holds_numbers(column)?).then_some(column));
            }
            problems.extend(self.spelt_apart(&lettered)?.map(|pair| {
                let [one, other] = pair.map(|id| plan.survey.catalog.describe(id));
                Code::MaskMismatch
                    .error(format!(
                        "values of {one} match those of {other} only by their collation, so masked they would no longer join"
                    ))
                    .help("give their tag the mask `{hash: {fold: true}}`; if nothing joins them, give one a tag of its own")
            }));
        }
        Ok(problems)
    }

    /// Whether it is a long column of numbers, such as phones', which have no case and are not worth a scan.
    fn holds_numbers(&self, id: ColumnId) -> Result<bool, Problem> {
        let mut numbers = 0;
        self.each_text(id, &|name| format!("{name} is not null limit {NUMBERS}"), |text| {
            numbers +=
                usize::from(text.last().is_some_and(u8::is_ascii_digit) && !text.iter().any(u8::is_ascii_alphabetic));
        })?;
        Ok(numbers == NUMBERS)
    }

    /// Two of the columns that have one value in different spellings.
    fn spelt_apart(&self, columns: &[ColumnId]) -> Result<Option<[ColumnId; 2]>, Problem> {
        if columns.len() < 2 {
            return Ok(None);
        }
        let is_unusual = |name: &str| format!("cast({name} as binary) <> cast(lower(rtrim({name})) as binary)");
        let (hasher, mut unusual, mut found) = (RandomState::new(), BTreeSet::new(), None);
        let digests =
            |text: &[u8]| (hasher.hash_one(text.trim_ascii_end().to_ascii_lowercase()), hasher.hash_one(text));
        for (at, &column) in columns.iter().enumerate() {
            self.each_text(column, &is_unusual, |text| {
                let (folded, spelling) = digests(text);
                unusual.extend((unusual.len() < MOST_SPELLINGS).then_some((folded, spelling, at)));
            })?;
        }
        for (at, &column) in columns.iter().enumerate().filter(|_| !unusual.is_empty()) {
            self.each_text(column, &|_| "true".into(), |text| {
                let (folded, spelling) = digests(text);
                let mut alike = unusual.range((folded, 0, 0)..=(folded, u64::MAX, usize::MAX));
                found =
                    found.or_else(|| alike.find(|it| it.1 != spelling && it.2 != at).map(|it| [column, columns[it.2]]));
            })?;
            if found.is_some() {
                break;
            }
        }
        Ok(found)
    }

    /// `test` gives what follows WHERE, from the column's name.
    fn each_text(
        &self,
        id: ColumnId,
        test: &dyn Fn(&str) -> String,
        mut take: impl FnMut(&[u8]),
    ) -> Result<(), Problem> {
        let table = &self.catalog.tables[id.table];
        let name = ident(&table.columns[id.column].name).to_string();
        let query = format!("select {name} from {} where {}", ident(&table.name), test(&name));
        let streamed = self.session_of(id.table).stream(&query, SMALL_BATCH_BYTES, |values| {
            values.iter().flatten().filter_map(bytes_of).for_each(&mut take);
            Ok(())
        });
        streamed.map_err(|failure| failure.within(&table.name))
    }
}
