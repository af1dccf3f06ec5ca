//! A source's raw cells, for `scan`, for the checks of a copy and for `verify`. They stay in memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;

use bokashi_mask::{CellMasker, Cells, Conventions, Key, Mask, Type, Unit, Unreadable, parse_as};
use bokashi_policy::{Name, Problem};
use bokashi_scan::{Evidence, Kind, kind_named};

use crate::Source;
use crate::rows::{Batch, row_count};

/// So many distinct values of a column are kept, each cut to so many characters.
const VALUES: usize = 200;
const LENGTH: usize = 2000;
/// And so many digests, by which to tell that columns share values.
const DIGESTS: usize = 4096;

/// Some columns of one table, as text.
#[derive(Debug, Clone)]
pub struct RowRequest {
    pub table: usize,
    pub columns: Vec<usize>,
    /// Conditions in the engine's SQL. Each is a further column, which is NULL where it does not hold.
    pub conditions: Vec<String>,
    pub rows: RowChoice,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowChoice {
    All,
    /// At least so many, and perhaps some more.
    First(u64),
    /// About so many, from all over the table.
    Spread(u64),
}

/// Takes some rows, with the position of their request. It may run on any core.
pub type TakeRows<'a> = &'a (dyn Fn(usize, Batch) -> Result<(), Problem> + Sync);

#[derive(Debug, Clone)]
pub struct SampledColumn {
    pub name: Name,
    pub ty: Type,
    /// Whether the masks of dates and numbers read its text as those.
    pub is_untyped: bool,
    pub is_required: bool,
    /// Whether it is in a unique index.
    pub is_unique: bool,
    pub is_enum: bool,
    /// Whether a copy computes it afresh.
    pub is_generated: bool,
    /// The names of the engine's own tags or masking policies on it, and whether each masks it.
    pub labels: Vec<(String, bool)>,
    /// None is NULL or blank. They are those with the smallest digests, so the order of the rows does not matter.
    pub values: Vec<String>,
    /// How many of the cells that were read are neither.
    pub filled: u64,
    /// Whether some cells were read, and none is NULL.
    pub is_never_null: bool,
    /// The smallest digests of its values, in order.
    pub digests: Vec<u64>,
    pub evidence: Evidence,
}

impl RowRequest {
    pub fn new(table: usize, columns: Vec<usize>, rows: RowChoice) -> RowRequest {
        RowRequest { table, columns, conditions: Vec::new(), rows }
    }

    /// The select list. `cell` gives a column's text.
    pub fn select_list(&self, cell: impl Fn(usize) -> String) -> String {
        let conditions = self.conditions.iter().map(|sql| format!("case when ({sql}\n) then 't' end"));
        crate::joined(self.columns.iter().map(|&column| cell(column)).chain(conditions))
    }
}

impl RowChoice {
    /// To take one row in so many of a table.
    pub fn stride(self, rows: u64) -> u64 {
        if let RowChoice::Spread(wanted) = self { (rows / wanted.max(1)).max(1) } else { 1 }
    }

    /// To end a query.
    pub fn limit(self) -> String {
        if let RowChoice::First(rows) = self { format!(" limit {rows}") } else { String::new() }
    }
}

impl SampledColumn {
    pub fn new(name: &str, ty: Type) -> SampledColumn {
        let (is_untyped, is_required, is_unique, is_enum, is_generated, is_never_null) = Default::default();
        let (name, (labels, values, filled, digests, evidence)) = (Name::new(name), Default::default());
        SampledColumn {
            name,
            ty,
            is_untyped,
            is_required,
            is_unique,
            is_enum,
            is_generated,
            labels,
            values,
            filled,
            is_never_null,
            digests,
            evidence,
        }
    }

    /// False if some value shows that this mask was not applied. Not every mask leaves such a sign.
    pub fn could_come_from(&self, mask: &Mask) -> bool {
        let values = Vec::from_iter(self.values.iter().map(|value| Some(value.as_str())));
        let is_digest = |text: &str, length: u32| {
            text.replace('-', "").bytes().all(|it| it.is_ascii_hexdigit())
                && [length as usize, 36].contains(&text.len())
        };
        match mask {
            _ if matches!(self.ty, Type::Array(_)) && *mask != Mask::Nullify => true,
            Mask::Hash { length, .. } | Mask::Digest { length, .. } => {
                self.values.iter().all(|it| is_digest(it, *length))
            }
            _ if !leaves_own_results(mask) => true,
            _ => {
                let ty = Some(&self.ty).filter(|ty| **ty != Type::TEXT);
                let masker =
                    Key::random().ok().and_then(|key| CellMasker::new(mask, ty, &key, Conventions::default()).ok());
                masker.and_then(|it| it.mask(&values, &[]).ok()).is_some_and(|masked| masked.iter().eq(values))
            }
        }
    }

    /// Whether its values prove that this mask was applied, or would change nothing.
    pub fn shows(&self, mask: &Mask) -> bool {
        // A raw token, login or ID can look like a digest. A name or an address cannot.
        let never_hex = [Kind::Name, Kind::Email, Kind::Phone, Kind::PostalCode, Kind::Address, Kind::BirthDate];
        let is_never_hex = || {
            kind_named(self.name.as_str()).is_some_and(|it| never_hex.contains(&it))
                && !["hash", "digest", "md5", "sha"].iter().any(|it| self.name.folded().contains(it))
        };
        let leaves_sign = match mask {
            _ if matches!(self.ty, Type::Array(_)) => *mask == Mask::Nullify,
            Mask::Hash { .. } | Mask::Digest { .. } => is_never_hex(),
            _ => leaves_own_results(mask),
        };
        self.values.is_empty() || (leaves_sign && self.could_come_from(mask))
    }

    /// Whether a mask that reads its text as its type would refuse a value. Plain text is read as a date.
    pub fn is_unreadable(&self, conventions: Conventions) -> bool {
        let mut values = self.values.iter().filter(|_| self.is_untyped);
        if !matches!(self.ty, Type::Text { .. } | Type::Date | Type::Timestamp | Type::TimestampTz) {
            return values.any(|it| parse_as(it, &self.ty, conventions).is_err());
        }
        let of_dates = |key| CellMasker::new(&Mask::Truncate(Unit::Year), None, &key, conventions).ok();
        // The copy is told the order of day and month.
        Key::random().ok().and_then(of_dates).is_some_and(|masker| {
            values.any(|it| masker.mask(&[Some(it)], &[]).is_err_and(|bad| bad.cause != Unreadable::AmbiguousDate))
        })
    }

    pub fn is_worth_reading(&self) -> bool {
        self.is_untyped
            || !matches!(self.ty.element(), Type::Boolean | Type::Binary | Type::Time | Type::Real | Type::Double)
    }

    /// How many different values it has, as far as its digests tell.
    pub fn distinct(&self) -> u64 {
        match self.digests.get(DIGESTS - 1) {
            Some(last) => (DIGESTS as f64 * u64::MAX as f64 / *last as f64).min(self.filled as f64) as u64,
            None => self.digests.len() as u64,
        }
    }

    /// Whether `digests` would have this one, if the column had its value.
    pub fn would_keep(&self, digest: u64) -> bool {
        self.digests.get(DIGESTS - 1).is_none_or(|last| digest <= *last)
    }
}

/// Whether a second pass of the mask changes nothing.
fn leaves_own_results(mask: &Mask) -> bool {
    !mask.is_keyed() && mask.has_sql() && !matches!(mask, Mask::Sql { .. })
}

/// As much of a value as a sample keeps.
pub(crate) fn beginning(value: &str) -> &str {
    if value.len() <= LENGTH { value } else { value.char_indices().nth(LENGTH).map_or(value, |(end, _)| &value[..end]) }
}

/// The same in any letter case, and in every run.
pub fn digest_of(value: &str) -> u64 {
    let value = beginning(value);
    let has_capitals = value.bytes().any(|it| it.is_ascii_uppercase());
    let lower = if has_capitals { Cow::Owned(value.to_ascii_lowercase()) } else { Cow::Borrowed(value) };
    BuildHasherDefault::<DefaultHasher>::new().hash_one(&*lower)
}

/// A column's values as they come in.
#[derive(Default)]
struct Gathering {
    values: BTreeMap<u64, String>,
    /// In order.
    digests: Vec<u64>,
    filled: u64,
    is_never_null: Option<bool>,
    evidence: Evidence,
}

impl Gathering {
    fn take(&mut self, cells: &Cells) {
        self.is_never_null = Some(self.is_never_null != Some(false) && cells.iter().all(|it| it.is_some()));
        let (mut kept, most) = (Vec::new(), self.digests.get(DIGESTS - 1).copied().unwrap_or(u64::MAX));
        for value in cells.iter().flatten().filter(|it| !it.trim().is_empty()) {
            self.filled += 1;
            self.evidence.note(value.as_bytes());
            kept.extend(Some((digest_of(value), value)).filter(|(digest, _)| *digest <= most));
        }
        kept.sort_by_key(|(digest, _)| *digest);
        kept.dedup_by_key(|(digest, _)| *digest);
        for &(digest, value) in kept.iter().take(VALUES) {
            if self.values.len() < VALUES || self.values.last_key_value().is_some_and(|(last, _)| digest < *last) {
                self.values.entry(digest).or_insert_with(|| beginning(value).into());
                (self.values.len() > VALUES).then(|| self.values.pop_last());
            }
        }
        self.digests.extend(kept.into_iter().map(|(digest, _)| digest));
        // This sort merges the two runs.
        self.digests.sort();
        self.digests.dedup();
        self.digests.truncate(DIGESTS);
    }

    fn finish(self, column: &mut SampledColumn) {
        (column.filled, column.evidence) = (self.filled, self.evidence);
        column.is_never_null = self.is_never_null == Some(true);
        (column.values, column.digests) = (self.values.into_values().collect(), self.digests);
        let is_date = |value: &String| {
            parse_as(value, &Type::Date, Conventions::default()).is_ok()
                && value.contains(|c: char| !c.is_ascii_digit())
        };
        if column.is_untyped
            && column.ty == Type::TEXT
            && !column.values.is_empty()
            && column.values.iter().all(is_date)
        {
            column.ty = Type::Date;
        }
    }
}

impl dyn Source + '_ {
    /// All the columns of each request's table, with values for the requested ones. `also` sees the rows too.
    pub fn sample(&self, requests: &[RowRequest], also: TakeRows) -> Result<Vec<Vec<SampledColumn>>, Problem> {
        let gathering = |it: &RowRequest| Mutex::new(Vec::from_iter(it.columns.iter().map(|_| Gathering::default())));
        let gathered = Vec::from_iter(requests.iter().map(gathering));
        self.read_open(requests, &|at, batch| {
            crate::locked(&gathered[at]).iter_mut().zip(&batch).for_each(|(column, cells)| column.take(cells));
            also(at, batch)
        })?;
        let finished = requests.iter().zip(&gathered).map(|(request, gathered)| {
            let (mut columns, gathered) = (self.columns(request.table), std::mem::take(&mut *crate::locked(gathered)));
            gathered.into_iter().zip(&request.columns).for_each(|(it, &at)| it.finish(&mut columns[at]));
            columns
        });
        Ok(finished.collect())
    }

    /// As `read`, but it passes over the tables that this role may not read, and requests for no column.
    pub fn read_open(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        let open =
            requests.iter().enumerate().filter(|(_, it)| !it.columns.is_empty() && !self.info(it.table).is_closed);
        let (positions, open): (Vec<usize>, Vec<RowRequest>) = open.map(|(at, it)| (at, it.clone())).unzip();
        self.read(&open, &|at, batch| if row_count(&batch) == 0 { Ok(()) } else { take(positions[at], batch) })
    }

    /// The rows of each request, as one batch.
    pub fn gather(&self, requests: &[RowRequest]) -> Result<Vec<Batch>, Problem> {
        let all = Vec::from_iter(requests.iter().map(|_| Mutex::new(Batch::new())));
        self.read_open(requests, &|at, batch| {
            crate::rows::extend(&mut crate::locked(&all[at]), &batch);
            Ok(())
        })?;
        Ok(all.iter().map(|it| std::mem::take(&mut *crate::locked(it))).collect())
    }
}
