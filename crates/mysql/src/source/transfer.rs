//! A copy from one database to another. One connection reads, and several mask and write.

use std::sync::atomic::{AtomicU64, Ordering};

use bokashi_connector::copy::{CopyPlan, KeptTable};
use bokashi_connector::{Monitor, Transfer, Written};
use bokashi_policy::Problem;

use super::{MaskedTable, Route, Source, Structure};
use crate::connect::Address;
use crate::destination::{BATCH_BYTES, Destination, Insert};

pub(super) struct Run<'a> {
    source: &'a Source,
    tables: Vec<MaskedTable<'a>>,
    structure: Structure,
    destination: Destination<'a>,
}

impl<'a> Run<'a> {
    pub fn plan(source: &'a Source, plan: &'a CopyPlan, to: &Address) -> Result<Run<'a>, Problem> {
        let destination = Destination::open(to, plan.target)?;
        let tables = source.masked(plan, Route::Database)?;
        let structure = Structure::of(source, plan, &tables)?;
        let destination = destination.apart_from(&source.catalog.database, &structure.blueprint)?;
        Ok(Run { source, destination: destination.checked(&structure.blueprint)?, tables, structure })
    }
}

impl Transfer for Run<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.destination.address.to_string(); self.tables.len()]
    }

    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        Ok(self.destination.kept.clone())
    }

    fn warnings(&self) -> Vec<Problem> {
        self.structure.warnings.iter().chain(&self.destination.warning).cloned().collect()
    }

    fn run(self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let insert = |masked: &MaskedTable| {
            let place = |at| if masked.is_read_as_bytes(at) { "cast(? as binary)" } else { "?" };
            Insert::new(&masked.table.name, masked.table.stored_columns().map(|(at, it)| (it.name.as_str(), place(at))))
        };
        let jobs = Vec::from_iter(self.tables.iter().map(|masked| (masked, insert(masked), AtomicU64::new(0))));
        // Locked tables come first, so that their writers wait no longer than they must.
        let mut order = Vec::from_iter(&jobs);
        order.sort_by_key(|(masked, ..)| masked.table.is_transactional());
        let warnings = self.destination.write(&self.structure.blueprint, monitor, |send| {
            for (masked, insert, count) in order {
                let streamed = self.source.stream(masked, (BATCH_BYTES, monitor.progress), |raw| {
                    send(Box::new(move |session| {
                        let stored = masked.mask(raw).and_then(|outputs| {
                            let columns = outputs.into_iter().zip(masked.table.stored_columns());
                            insert
                                .commit(session, columns.map(|(it, (_, column))| it.into_parameters(column)).collect())
                        });
                        count.fetch_add(stored.map_err(|it| it.within(&masked.table.name))?, Ordering::Relaxed);
                        Ok(())
                    }))
                });
                streamed.map_err(|problem| problem.within(&masked.table.name))?;
            }
            Ok(())
        })?;
        Ok(Written::of(jobs.iter().map(|(.., count)| count.load(Ordering::Relaxed)), warnings))
    }
}
