//! A copy from one database to another: the structure from `pg_dump`, and the rows by COPY.

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::{Copied, Monitor, Transfer, Written};
use bokashi_policy::Problem;

use super::restore::Structure;
use super::scrub::Secrets;
use super::{Copy, Source};
use crate::connect::Conninfo;
use crate::destination::{CopyRecord, Destination};

pub(super) struct DatabaseCopy<'a> {
    plan: &'a CopyPlan<'a>,
    copy: Copy<'a>,
    structure: Structure,
    destination: Destination,
    place: String,
}

impl<'a> DatabaseCopy<'a> {
    pub fn plan(source: &'a Source, plan: &'a CopyPlan, to: &Conninfo) -> Result<DatabaseCopy<'a>, Problem> {
        let destination = Destination::open(to, source.contents()?, plan.target.overwrite)?;
        let copy = source.copy(plan)?;
        let secrets = Secrets { plan, tables: &copy.tables, reads_rows: !plan.is_dry };
        Ok(DatabaseCopy { structure: source.structure(&secrets)?, plan, copy, destination, place: to.to_string() })
    }
}

impl Transfer for DatabaseCopy<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.place.clone(); self.plan.tables.len()]
    }

    fn warnings(&self) -> Vec<Problem> {
        self.structure.warnings.clone()
    }

    fn run(self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let DatabaseCopy { plan, mut copy, structure, destination, .. } = *self;
        let (warnings, source) = (copy.pick_rows(plan)?, copy.source);
        let recorded =
            |&table: &usize| (source.relations()[table].to_string(), plan.relations[table].provenance.clone());
        let record =
            CopyRecord { tier: plan.target.tier_name().into(), tables: plan.tables.iter().map(recorded).collect() };
        let written = copy.restore(&structure, destination, (&record, plan.target.after), monitor)?;
        let copied = |&table: &usize| Copied {
            rows: source.parts(table).map(|part| written.rows[part]).sum(),
            is_partial: copy.is_partial(table),
        };
        Ok(Written {
            tables: plan.tables.iter().map(copied).collect(),
            warnings: [warnings, written.warnings].concat(),
        })
    }
}
