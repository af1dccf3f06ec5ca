//! Reads a table's rows, and masks them in this process.

use std::sync::Arc;

use bokashi_connector::copy::{CopyPlan, RowFilter, orphans};
use bokashi_connector::structure::is_commonplace;
use bokashi_connector::{ColumnMask, Progress, Watch, joined};
use bokashi_mask::{CellMasker, Cells, Mask};
use bokashi_policy::Problem;
use mysql::Value;

use super::Source;
use crate::catalog::{Column, Kind, Table};
use crate::connect::{Values, bytes_of};
use crate::ident;
use crate::masking::{self, Unreadable};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    Database,
    Dump,
    OtherEngine,
}

pub(crate) struct MaskedTable<'a> {
    /// Its position in the catalog.
    pub index: usize,
    pub table: &'a Table,
    pub column_masks: &'a [ColumnMask],
    pub is_read: bool,
    /// The columns that become NULL, since they reference an emptied table.
    pub severed: Vec<usize>,
    maskers: Vec<Option<CellMasker>>,
    filter: Option<&'a RowFilter>,
    /// The columns that are read. A generated one is only if a mask needs it.
    needed: Vec<usize>,
    /// By column, what is read after those: the result of a `sql` mask, or the bytes of a text.
    extras: Vec<(usize, String)>,
}

/// One stored column of some rows.
pub(crate) enum Output {
    /// As the server gave it.
    Read(Vec<Value>),
    /// A text that may not survive Unicode, and its own bytes. For a dump those are NULL where it does survive.
    Legacy {
        texts: Vec<Value>,
        bytes: Vec<Value>,
    },
    Masked(Cells),
}

/// A row's share of the progress.
pub(super) fn row_weight(table: &Table) -> u64 {
    16 * table.columns.len() as u64
}

/// Takes the values of these columns, and then the results of some conditions.
pub(super) fn cells_and_tests(table: &Table, columns: &[usize], values: &[Vec<Value>]) -> Vec<Cells> {
    let test = Column::default();
    let described = columns.iter().map(|&at| &table.columns[at]).chain(std::iter::repeat(&test));
    described.zip(values).map(|(column, values)| column.cells(values)).collect()
}

/// The expression for a text's own bytes, unless the route takes only Unicode.
fn own_bytes(column: &Column, route: Route) -> Option<String> {
    let (name, set) = (ident(&column.name), column.character_set());
    let bytes = format!("cast({name} as binary)");
    match route {
        _ if !column.has_legacy_text() => None,
        Route::Database => Some(bytes),
        Route::Dump => {
            Some(format!("nullif({bytes}, cast(convert(convert({name} using utf8mb4) using {set}) as binary))"))
        }
        Route::OtherEngine => None,
    }
}

impl Source {
    /// For each of the plan's tables.
    pub(crate) fn masked<'a>(&'a self, plan: &'a CopyPlan, route: Route) -> Result<Vec<MaskedTable<'a>>, Problem> {
        let severed = (route != Route::OtherEngine).then(|| orphans(plan, self, |_, _| false).severed);
        let masked = |&index: &usize| {
            let (table, relation) = (&self.catalog.tables[index], &plan.relations[index]);
            let maskers = relation.is_read.then(|| plan.masked(index, |it| masking::maskers(table, it, &plan.key)));
            let column_masks = &relation.column_masks[..];
            let inputs = Vec::from_iter(column_masks.iter().flat_map(ColumnMask::inputs));
            let extra = |(at, column): (usize, &Column)| match &column_masks[at].mask {
                Mask::Keep => Some((at, own_bytes(column, route)?)),
                mask => Some((at, column.selected_as(&masking::user_sql(column, mask).ok()??))),
            };
            Ok(MaskedTable {
                index,
                table,
                column_masks,
                is_read: relation.is_read,
                severed: severed.as_ref().map(|all| all[index].clone()).unwrap_or_default(),
                maskers: maskers.transpose()?.unwrap_or_default(),
                filter: relation.filter.as_ref(),
                needed: (0..table.columns.len())
                    .filter(|at| !table.columns[*at].is_generated || inputs.contains(at))
                    .collect(),
                extras: table.stored_columns().filter_map(extra).collect(),
            })
        };
        plan.tables.iter().map(masked).collect()
    }

    /// Hands over the table's raw rows, for its `mask`.
    pub(crate) fn stream(
        &self,
        masked: &MaskedTable,
        (batch_bytes, progress): (usize, Progress),
        mut take: impl FnMut(Values) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        if !masked.is_read {
            return Ok(());
        }
        let (table, session) = (masked.table, self.session_of(masked.index));
        let selected = |at: usize| table.columns[at].selected();
        let extras = masked.extras.iter().map(|(_, sql)| sql.clone());
        let list = masked
            .needed
            .iter()
            .map(|&at| selected(at))
            .chain(extras)
            .chain(masked.filter.map(|it| it.select_list(selected)));
        let query = format!("select {} from {}", joined(list), ident(&table.name));
        let mut unreported = table.estimated_rows;
        session.stream(&query, batch_bytes, |values| {
            let rows = unreported.min(values.first().map_or(0, Vec::len) as u64);
            unreported -= rows;
            progress(rows * row_weight(table));
            take(values)
        })?;
        progress(unreported * row_weight(table));
        let mut locked = self.locked.borrow_mut();
        if locked.remove(&masked.index) && locked.is_empty() {
            session.execute("unlock tables")?;
        }
        Ok(())
    }
}

impl MaskedTable<'_> {
    pub fn is_masked(&self, column: usize) -> bool {
        self.column_masks[column].mask != Mask::Keep && !self.table.columns[column].is_generated
    }

    pub fn is_read_as_bytes(&self, column: usize) -> bool {
        !self.is_masked(column) && self.extras.iter().any(|(at, _)| *at == column)
    }

    /// The type that a masked column gets in the copy, if its own could refuse a masked value or names raw ones.
    pub fn new_type(&self, at: usize) -> Option<&'static str> {
        let (column, mask) = (&self.table.columns[at], &self.column_masks[at].mask);
        let fits = |mask: &Mask| match mask {
            Mask::Constant(label) if column.kind == Kind::Labels => column.labels().contains(label),
            _ => matches!(mask, Mask::Keep | Mask::Nullify),
        };
        let is_fit = mask.branches().iter().all(fits);
        match column.kind {
            _ if !self.is_masked(at) => None,
            Kind::Labels if !is_fit || !column.labels().iter().all(|it| is_commonplace(it)) => Some("varchar(255)"),
            Kind::Address if !is_fit => Some("varchar(255)"),
            // MariaDB refuses some of the versions that a digest may spell.
            Kind::Uuid if mask.branches().iter().any(Mask::is_digest) => Some("char(36)"),
            _ => None,
        }
    }

    /// Gives each stored column of the rows that the subset keeps. It may run on any core.
    pub fn mask(&self, mut raw: Values) -> Result<Vec<Output>, Problem> {
        let (table, tested) = (self.table, raw.split_off(self.needed.len() + self.extras.len()));
        if let Some(filter) = self.filter {
            let kept = filter.keeps(&cells_and_tests(table, &filter.columns, &tested));
            for column in &mut raw {
                let mut is_kept = kept.iter();
                column.retain(|_| is_kept.next() == Some(&true));
            }
        }
        let mut extras = raw.split_off(self.needed.len()).into_iter();
        let values_of = |column: usize| self.needed.binary_search(&column).map_or(&[][..], |at| &raw[at]);
        let cells_of = |column: usize| table.columns[column].cells(values_of(column));
        // A clear column has a masker too, if `min_group` may blank it.
        for &at in self.needed.iter().filter(|at| !self.severed.contains(at) && is_watched(&table.columns[**at])) {
            let look = |watch: &Arc<Watch>| watch.look(values_of(at).iter().filter_map(bytes_of));
            self.column_masks[at].watch.iter().try_for_each(look)?;
        }
        let masked = self.needed.iter().map(|&at| match (&self.maskers[at], &self.column_masks[at]) {
            _ if self.severed.contains(&at) => Ok(Some(values_of(at).iter().map(|_| None).collect())),
            (Some(masker), how) => {
                let by = how.by_cells(how.inputs().into_iter().map(cells_of).collect(), values_of(at).len());
                masking::mask_cells((&table.columns[at], &how.mask, masker), &cells_of(at), &by, Unreadable::ZeroDate)
                    .map(Some)
            }
            _ => Ok(None),
        });
        let masked = masked.collect::<Result<Vec<Option<Cells>>, Problem>>()?;
        let stored =
            self.needed.iter().zip(masked.into_iter().zip(raw)).filter(|(at, _)| !table.columns[**at].is_generated);
        let output = |(&at, (masked, read)): (&usize, (Option<Cells>, Vec<Value>))| match (
            masked,
            self.extras.iter().any(|(column, _)| *column == at).then(|| extras.next()).flatten(),
        ) {
            (Some(cells), _) => Output::Masked(cells),
            (None, Some(results)) if self.is_masked(at) => Output::Read(results),
            (None, Some(bytes)) => Output::Legacy { texts: read, bytes },
            (None, None) => Output::Read(read),
        };
        Ok(stored.map(output).collect())
    }
}

fn is_watched(column: &Column) -> bool {
    !column.is_binary() && Watch::suits(&column.common_type())
}

impl Output {
    /// As they must be sent to the column.
    pub fn into_parameters(self, column: &Column) -> Vec<Value> {
        match self {
            Output::Read(values) | Output::Legacy { bytes: values, .. } => {
                values.into_iter().map(|value| column.resent(value)).collect()
            }
            Output::Masked(cells) => column.parameters(&cells, &column.ty()),
        }
    }
}
