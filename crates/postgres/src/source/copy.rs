//! The rows of a copy, on their way into another database.

use std::sync::Mutex;

use bokashi_connector::copy::CopyPlan;
use bokashi_policy::{Code, Problem};

use super::load_order::LoadOrder;
use super::restore::Restoration;
use super::rows::{Rows, Wire};
use super::subset::{Kept, SelectedRows};
use super::table::Reading;
use super::{MaskedTable, Relation, Source};
use crate::connect::{SQL_ASCII, Session, UTF8};
use crate::destination::{Contents, Site};
use crate::{ident, joined};

const CHUNK_BYTES: usize = 256 << 10;
/// Below this, making a fresh file to freeze rows into costs more than it saves.
const FREEZE_BYTES: u64 = 1 << 20;

/// The rows to copy, with their masks.
pub struct Copy<'a> {
    pub(super) source: &'a Source,
    pub(super) tables: Vec<MaskedTable<'a>>,
    /// For each relation, once the rows are picked.
    pub(super) portions: Vec<SelectedRows>,
}

impl Source {
    pub fn copy(&self, plan: &CopyPlan) -> Result<Copy<'_>, Problem> {
        let read = (0..plan.relations.len()).filter(|&relation| plan.relations[relation].is_read);
        let masked = read.map(|relation| plan.masked(relation, |it| self.mask(relation, it.into(), &plan.key)));
        Ok(Copy { source: self, tables: masked.collect::<Result<_, _>>()?, portions: Vec::new() })
    }

    /// What a copy of it puts in a database.
    pub fn contents(&self) -> Result<Contents, Problem> {
        let copied = self.relations().iter().map(|it| (it.schema.clone(), it.name.clone()));
        let relations = copied.chain(self.own.dependents.iter().cloned()).collect();
        Contents::of(&self.session, self.schemas()?, relations, self.plant_flag()?).map_err(Problem::from)
    }
}

impl<'a> Copy<'a> {
    /// Groups of tables that load one after the other.
    pub(super) fn waves(&self, order: &LoadOrder) -> Vec<Vec<&MaskedTable<'a>>> {
        let source = self.source;
        order.waves(&self.tables, |table| {
            source.catalog.lineage(table.index).map(|it| &*source.relations()[it].name).collect()
        })
    }

    /// If a partition key is masked, rows go in through the whole table, which routes them.
    pub(super) fn target_of(&self, table: &MaskedTable) -> &'a Relation {
        let mut masked =
            table.columns.iter().filter(|column| table.relation.is_partition && table.is_masked(&column.name));
        let is_rerouted = masked.any(|column| self.source.catalog.is_in_partition_key(table.index, &column.name));
        &self.source.relations()[if is_rerouted { self.source.whole(table.index) } else { table.index }]
    }

    /// Locks the source too. Returns its warnings.
    pub fn pick_rows(&mut self, plan: &CopyPlan) -> Result<Vec<Problem>, Problem> {
        self.source.lock()?;
        let (portions, warning) = self.source.portions(plan)?;
        self.portions = portions;
        Ok(Vec::from_iter(warning))
    }

    /// Whether some of the table's rows are left out.
    pub fn is_partial(&self, table: usize) -> bool {
        self.source.parts(table).any(|part| matches!(self.portions[part].kept, Kept::Some(_)))
    }
}

impl Restoration<'_> {
    /// Whether the site can take the source's bytes as they are.
    pub(super) fn keeps_encoding(&self, site: &Site) -> bool {
        let (from, to) = (&self.copy.source.session.encoding, &site.session.encoding);
        from == to || (from == SQL_ASCII && to != UTF8)
    }

    pub(super) fn load(&self, site: &Site) -> Result<Vec<u64>, Problem> {
        let (source, relations) = (self.copy.source, self.copy.source.relations());
        let counts = Mutex::new(vec![0; relations.len()]);
        let reader = |is_first: bool| if is_first { Some(None) } else { source.spare_session().map(Some) };
        for mut tables in self.copy.waves(&self.structure.order) {
            tables.sort_by_key(|table| std::cmp::Reverse(table.relation.bytes));
            self.share(site, tables, reader, |site, reader, table| {
                let rows = self
                    .load_table(site, reader.as_ref().unwrap_or(&source.session), table)
                    .map_err(|problem| problem.within(&relations[source.whole(table.index)]))?;
                counts.lock().unwrap_or_else(|poisoned| poisoned.into_inner())[table.index] = rows;
                Ok(())
            })?;
        }
        Ok(counts.into_inner().unwrap_or_default())
    }

    fn load_table(&self, site: &Site, reader: &Session, table: &MaskedTable) -> Result<u64, Problem> {
        let source = self.copy.source;
        let target = self.copy.target_of(table);
        let (is_rerouted, target) = (target.oid != table.relation.oid, target.sql());
        let freezes = !is_rerouted && table.relation.bytes >= FREEZE_BYTES && table.relation.extension_filter.is_none();
        if let Some(filter) = &table.relation.extension_filter {
            site.session.execute(&format!("delete from only {target} {filter}"))?;
        }
        let (charset, keeps_encoding) = (source.session.charset()?, self.keeps_encoding(site));
        let wire = if charset.is_some() { Wire::Text } else { table.best_wire() };
        let encoding =
            charset.filter(|_| keeps_encoding).map(|it| format!(", encoding '{}'", it.name)).unwrap_or_default();
        let copy = || {
            // Rows can be written frozen, which spares later passes, only into a file of this transaction.
            if freezes {
                site.session.execute(&format!("truncate only {target}"))?;
            }
            let names = joined(table.columns.iter().map(|column| ident(&column.name)));
            let names = if names.is_empty() { names } else { format!("({names})") };
            let mut writer = site.session.copy_in(&format!(
                "copy {target} {names} from stdin (format {}, freeze {freezes}{encoding})",
                wire.name()
            ))?;
            writer.send(wire.frame().0.into())?;
            let reading = Reading {
                session: reader,
                portion: &self.copy.portions[table.index],
                progress: self.progress,
                charset,
                keeps_encoding,
            };
            let splice = |rows: &Rows| match charset {
                Some(charset) => table.splice_encoded(rows, charset, keeps_encoding),
                None => table.splice(rows),
            };
            let send = |bytes: Vec<u8>| {
                site.wal_writer.inspect(|it| it.note(bytes.len()));
                Ok(writer.send(bytes)?)
            };
            let read = table.read(reading, (wire, CHUNK_BYTES), splice, send)?;
            writer.send(wire.frame().1.into())?;
            match writer.finish()? {
                written if written == read => Ok(written),
                written => {
                    Err(Code::ChangedMeanwhile.error(format!("{read} rows were read, but {written} were stored")))
                }
            }
        };
        if freezes { site.in_transaction(copy) } else { copy() }
    }
}
