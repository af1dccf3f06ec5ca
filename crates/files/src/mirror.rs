//! A copy from files to files, which keeps their folders, their formats and all bytes that no mask touches.

use std::path::Path;

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::{Monitor, Transfer, Written};
use bokashi_policy::Problem;

use crate::MaskedTable;
use crate::destination::Destination;
use crate::source::Source;
use crate::staging::Staging;

pub(crate) struct Mirror<'a> {
    plan: &'a CopyPlan<'a>,
    tables: Vec<MaskedTable<'a>>,
    destination: Destination,
}

impl<'a> Mirror<'a> {
    pub fn plan(source: &'a Source, plan: &'a CopyPlan, to: &Path) -> Result<Mirror<'a>, Problem> {
        let tables = source.masked(plan)?;
        Ok(Mirror { destination: Destination::for_files(&source.listing, &tables, to, plan.target)?, plan, tables })
    }
}

impl Transfer for Mirror<'_> {
    fn places(&self) -> Vec<String> {
        self.destination.places()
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
        for output in self.destination.outputs.iter().filter(|_| workbook.is_none()) {
            let (table, relation) = (&self.tables[output.table], &self.plan.relations[self.plan.tables[output.table]]);
            let recorded = (&relation.provenance, &table.source.recorded_types[..], table.columns_in(output));
            rows[output.table] +=
                staging.write(output, recorded, |file| table.write(file, output, monitor.progress))?;
        }
        (monitor.final_check)()?;
        staging.commit().map(|warnings| Written::of(rows, warnings))
    }
}
