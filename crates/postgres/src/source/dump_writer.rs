//! A masked copy as a script for `psql`, made with no database at the other end.

use std::io::Write;

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::sql_file::{SqlFile, unwritable};
use bokashi_connector::{Copied, Monitor, Transfer, Written};
use bokashi_policy::{Code, Problem, Tier};
use tokio_postgres::error::SqlState;

use super::restore::{Structure, is_event_trigger, is_structure};
use super::rows::{Rows, Wire};
use super::script::Entry;
use super::scrub::Secrets;
use super::table::Reading;
use super::{Copy, Source};
use crate::connect::{Charset, UTF8};
use crate::destination::in_block;
use crate::dump_file::HEADER;
use crate::{ident, joined, literal};

const CHUNK_BYTES: usize = 256 << 10;

pub(super) struct Dump<'a> {
    plan: &'a CopyPlan<'a>,
    copy: Copy<'a>,
    structure: Structure,
    file: SqlFile,
}

impl<'a> Dump<'a> {
    pub fn plan(source: &'a Source, plan: &'a CopyPlan, file: &SqlFile) -> Result<Dump<'a>, Problem> {
        file.check_overwrite(HEADER, plan.target)?;
        let copy = source.copy(plan)?;
        let structure = source.structure(&Secrets { plan, tables: &copy.tables, reads_rows: !plan.is_dry })?;
        let mut statements = structure.script.entries.iter().flat_map(|it| &it.statements);
        if source.session.encoding != UTF8 && statements.any(|it| Charset::is_untranslatable(it)) {
            let problem = Code::InvalidValue.error("the structure holds bytes that are no character in UTF-8");
            return Err(problem.help("copy to a new database, which gets the source's encoding"));
        }
        Ok(Dump { plan, copy, structure, file: file.clone() })
    }

    /// What the restoring role or server may lack is tried, and left out with a warning.
    fn statements(&self, entry: &Entry) -> String {
        let tolerated = self.structure.tolerated(entry).iter().map(SqlState::code);
        let states = Vec::from_iter(tolerated.map(|code| format!("sqlstate '{code}'"))).join(" or ");
        let statement = |sql: &String| match states.is_empty() {
            true => format!("{sql}\n\n"),
            false => {
                let block = format!(
                    "begin execute {}; exception when {states} then raise warning '%', sqlerrm; end",
                    literal(sql)
                );
                format!("DO {};\n\n", literal(&block))
            }
        };
        entry.statements.iter().filter(|it| !self.copy.source.reads_foreign_rows(it)).map(statement).collect()
    }

    fn before_rows(&self) -> String {
        let Structure { script, partitioning, sequences, .. } = &self.structure;
        // A newer pg_dump sets what an older server does not know.
        let is_kept = |it: &&String| !["client_encoding", "transaction_timeout"].iter().any(|name| it.contains(name));
        let preamble = String::from_iter(script.preamble.iter().filter(is_kept).map(|it| format!("{it}\n")));
        let entries = String::from_iter(script.sections().0.iter().filter(is_structure).map(|it| self.statements(it)));
        let setting = |(name, value): &(String, String)| {
            format!("SELECT pg_catalog.set_config({}, {}, false);\n", literal(name), literal(value))
        };
        format!(
            "{HEADER}\n\\set ON_ERROR_STOP on\nSET client_encoding = 'UTF8';\nBEGIN;\n{preamble}\n{entries}{}{}\n{}\n",
            String::from_iter(self.structure.ambient_settings.iter().map(setting)),
            sequences.positions(),
            partitioning.creations()
        )
    }

    fn after_rows(&self) -> String {
        let Structure { script, partitioning, sequences, .. } = &self.structure;
        let (indexes, rest) = self.structure.after_rows();
        let spelt =
            |entries: &[Entry]| String::from_iter(entries.iter().filter(is_structure).map(|it| self.statements(it)));
        let [detachments, attachments] = partitioning.around_indexes();
        let scripts =
            self.plan.target.after.iter().map(|(_, sql)| format!("SET search_path TO DEFAULT;\n{};\n", in_block(sql)));
        let triggers = script.entries.iter().filter(|it| is_event_trigger(it)).map(|it| self.statements(it));
        [detachments, spelt(indexes), attachments, spelt(rest), sequences.moves(self.copy.source, &self.copy.tables)]
            .into_iter()
            .chain(triggers)
            .chain(scripts)
            .chain(["COMMIT;\n".into()])
            .collect()
    }

    /// Returns the rows of each relation, by position.
    fn write_rows(&self, out: &mut dyn Write, monitor: Monitor) -> Result<Vec<u64>, Problem> {
        let Copy { source, portions, .. } = &self.copy;
        let (session, charset, mut counts) =
            (&source.session, source.session.charset()?, vec![0; source.relations().len()]);
        for table in self.copy.waves(&self.structure.order).into_iter().flatten() {
            let target = self.copy.target_of(table).sql();
            let names = Some(joined(table.columns.iter().map(|it| ident(&it.name)))).filter(|it| !it.is_empty());
            let emptying =
                table.relation.extension_filter.as_ref().map(|it| format!("DELETE FROM ONLY {target} {it};\n"));
            let names = names.map(|it| format!(" ({it})")).unwrap_or_default();
            writeln!(out, "{}COPY {target}{names} FROM stdin;", emptying.unwrap_or_default()).map_err(unwritable)?;
            let (portion, progress) = (&portions[table.index], monitor.progress);
            let reading = Reading { session, portion, progress, charset, keeps_encoding: false };
            let splice =
                |rows: &Rows| charset.map_or_else(|| table.splice(rows), |it| table.splice_encoded(rows, it, false));
            let count =
                table.read(reading, (Wire::Text, CHUNK_BYTES), splice, |it| out.write_all(&it).map_err(unwritable));
            counts[table.index] = count.map_err(|problem| problem.within(table.relation))?;
            out.write_all(b"\\.\n\n").map_err(unwritable)?;
        }
        Ok(counts)
    }
}

impl Transfer for Dump<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.file.to_string(); self.plan.tables.len()]
    }

    fn warnings(&self) -> Vec<Problem> {
        self.structure.warnings.clone()
    }

    fn run(mut self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let warnings = self.copy.pick_rows(self.plan)?;
        if !self.copy.large_objects(self.plan.target.tier == Tier::RAW)?.is_empty() {
            let problem = Code::Unsupported.error("a dump cannot hold large objects");
            return Err(problem.help("copy to a database, or give their columns the mask `nullify`"));
        }
        let counts = self.file.write(|out| {
            out.write_all(self.before_rows().as_bytes()).map_err(unwritable)?;
            let counts = self.write_rows(out, monitor)?;
            out.write_all(self.after_rows().as_bytes()).map_err(unwritable)?;
            (monitor.final_check)().map(|()| counts)
        })?;
        let copied = |&table: &usize| Copied {
            rows: self.copy.source.parts(table).map(|part| counts[part]).sum(),
            is_partial: self.copy.is_partial(table),
        };
        Ok(Written { tables: self.plan.tables.iter().map(copied).collect(), warnings })
    }
}
