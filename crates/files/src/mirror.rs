//! A copy from files to files, which keeps their folders, their formats and all bytes that no mask touches.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use bokashi_connector::copy::{CopyPlan, KeptTable};
use bokashi_connector::{Monitor, Progress, Transfer, Written};
use bokashi_policy::Problem;

use crate::destination::{Destination, Output};
use crate::layout::SUCCESS;
use crate::record::PartitionTerms;
use crate::refresh::{Refresh, present_version};
use crate::source::Source;
use crate::staging::{Description, Staging};
use crate::{Kind, MaskedTable, Storage};

pub(crate) struct Mirror<'a> {
    plan: &'a CopyPlan<'a>,
    tables: Vec<MaskedTable<'a>>,
    destination: Destination,
    refresh: Option<&'a Refresh>,
}

impl<'a> Mirror<'a> {
    pub fn plan(source: &'a Source, plan: &'a CopyPlan, to: &Path) -> Result<Mirror<'a>, Problem> {
        let tables = source.masked(plan)?;
        let mut destination = Destination::for_files(&source.listing, &tables, to, plan.target)?;
        // A new marker would tell readers of new rows.
        let unchanged = plan.tables.iter().filter(|&&table| plan.unchanged(table).is_some());
        let staying =
            HashSet::<_>::from_iter(unchanged.map(|&it| source.listing.tables[it].relative_stem.join(SUCCESS)));
        let Destination { storage, folder, markers, .. } = &mut destination;
        let is_there = |marker: &Path| storage.entry(marker).is_ok_and(|it| it.kind == Kind::File && it.bytes == 0);
        markers.retain(|marker| !(staying.contains(marker) && is_there(&folder.join(marker))));
        Ok(Mirror { destination, plan, tables, refresh: source.refresh.as_ref() })
    }

    /// Writes or keeps the files of one table, notes the versions of those that it writes, and returns the number of rows.
    fn stage_table<'o>(
        &self,
        outputs: &'o [Output],
        staging: &mut Staging,
        versions: &mut HashMap<&'o Path, String>,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let (plan, refresh, mut rows) = (self.plan, self.refresh, 0);
        let (table, position) = (&self.tables[outputs[0].table], plan.tables[outputs[0].table]);
        if let Some((findings, refresh)) = plan.unchanged(position).zip(refresh) {
            refresh.kept_entries(position, outputs)?.iter().for_each(|(path, it)| staging.keep(path, it));
            return Ok(findings.rows);
        }
        let terms = outputs[0].part.map(|_| PartitionTerms::of(plan, position));
        for output in outputs {
            refresh.inspect(|it| it.hash_source(position, output));
            let description = Description {
                provenance: &plan.relations[position].provenance,
                types: &table.source.recorded_types,
                columns: table.columns_in(output),
                terms: terms.clone(),
            };
            rows += staging.write(output, description, |file| table.write(file, output, progress))?;
            let version = refresh.and(staging.last_staged()).and_then(|it| present_version(&Storage::default(), it));
            versions.extend(version.map(|it| (output.relative.as_path(), it)));
        }
        Ok(rows)
    }
}

impl Transfer for Mirror<'_> {
    fn places(&self) -> Vec<String> {
        self.destination.places()
    }

    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        self.destination.kept_tables()
    }

    fn warnings(&self) -> Vec<Problem> {
        Vec::new()
    }

    fn run(self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let (mut staging, mut rows) = (Staging::begin(&self.destination)?, vec![0; self.tables.len()]);
        let workbook = self.destination.workbook();
        if let Some(output) = workbook {
            let provenances = self.plan.tables.iter().map(|&it| &self.plan.relations[it].provenance);
            let sheets = Vec::from_iter(provenances.zip(self.tables.iter().map(|it| it.source.columns.clone())));
            rows = staging.write_sheets((output, self.plan.target), &sheets, |book| {
                self.tables.iter().map(|it| it.add_to(book, monitor.progress)).collect()
            })?;
        }
        let (plan, refresh, mut versions) = (self.plan, self.refresh, HashMap::new());
        let outputs = if workbook.is_none() { &self.destination.outputs[..] } else { &[] };
        for outputs in outputs.chunk_by(|one, next| one.table == next.table) {
            rows[outputs[0].table] = self.stage_table(outputs, &mut staging, &mut versions, monitor.progress)?;
        }
        (monitor.final_check)()?;
        let seals = refresh.map(|it| it.seals(plan, outputs, &rows, &versions));
        let last_look = |present: &Storage| refresh.map_or(Ok(()), |it| it.check_kept(plan, present));
        staging.commit_sealed(seals, &last_look).map(|warnings| Written::of(rows, warnings))
    }
}
