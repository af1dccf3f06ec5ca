//! Writes a copy as statements.

use std::io::Write;

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::rows::SMALL_BATCH_BYTES;
use bokashi_connector::sql_file::{SqlFile, unwritable};
use bokashi_connector::{Monitor, Transfer, Written};
use bokashi_policy::Problem;
use mysql::Value;

use super::trial::Trial;
use super::{HEADER, INSERT};
use crate::catalog::{Column, Object, ObjectKind};
use crate::connect::{SETTINGS, SQL_MODE, Session, bytes_of};
use crate::destination::{Blueprint, marks};
use crate::source::{MaskedTable, Output, Route, Source, Structure};
use crate::{ident, idents, literal};

pub(crate) struct Dump<'a> {
    source: &'a Source,
    plan: &'a CopyPlan<'a>,
    file: SqlFile,
    tables: Vec<MaskedTable<'a>>,
    structure: Structure,
}

fn hex(bytes: &[u8]) -> String {
    format!("x'{}'", const_hex::encode(bytes))
}

fn constants(output: Output, column: &Column) -> Vec<String> {
    let constant = |value: &Value| match value {
        Value::UInt(number) => number.to_string(),
        Value::Bytes(bytes) => {
            str::from_utf8(bytes).ok().filter(|_| !column.is_binary()).map_or_else(|| hex(bytes), literal)
        }
        _ => "NULL".into(),
    };
    match output {
        Output::Legacy { texts, bytes } => {
            texts.iter().zip(&bytes).map(|(text, bytes)| bytes_of(bytes).map_or_else(|| constant(text), hex)).collect()
        }
        other => other.into_parameters(column).iter().map(constant).collect(),
    }
}

/// The client would cut a routine at its first semicolon.
fn delimited(object: &Object) -> String {
    let [before, statement, after] = object.statements();
    let mut delimiter = String::from(";;");
    while statement.contains(&delimiter) {
        delimiter.push(';');
    }
    format!("{before};\nDELIMITER {delimiter}\n{statement}\n{delimiter}\nDELIMITER ;\n{after};\n")
}

impl<'a> Dump<'a> {
    pub fn plan(source: &'a Source, plan: &'a CopyPlan, file: &SqlFile) -> Result<Dump<'a>, Problem> {
        file.check_overwrite(HEADER, plan.target)?;
        let tables = source.masked(plan, Route::Dump)?;
        Ok(Dump { source, plan, file: file.clone(), structure: Structure::of(source, plan, &tables)?, tables })
    }

    /// Returns the number of rows.
    fn write_rows(&self, masked: &MaskedTable, out: &mut dyn Write, monitor: Monitor) -> Result<u64, Problem> {
        let (table, mut count) = (masked.table, 0);
        let names = idents(table.stored_columns().map(|(_, it)| it.name.as_str()));
        let mut trial = Trial::of(masked);
        // The source's own session is busy with the rows.
        let adviser =
            (masked.is_read && trial.is_needed()).then(|| Session::on_server(&self.source.address)).transpose()?;
        self.source.stream(masked, (4 * SMALL_BATCH_BYTES, monitor.progress), |raw| {
            let outputs = masked.mask(raw)?.into_iter().zip(table.stored_columns());
            let columns = Vec::from_iter(outputs.map(|(output, (_, column))| constants(output, column)));
            adviser.iter().try_for_each(|session| trial.look(session, &columns))?;
            let row = |row: usize| format!("({})", Vec::from_iter(columns.iter().map(|it| it[row].as_str())).join(","));
            let rows = Vec::from_iter((0..columns.first().map_or(0, Vec::len)).map(row));
            count += rows.len() as u64;
            if rows.is_empty() {
                return Ok(());
            }
            writeln!(out, "{INSERT}{} ({names}) VALUES\n{};", ident(&table.name), rows.join(",\n")).map_err(unwritable)
        })?;
        trial.finish().map(|()| count)
    }
}

impl Transfer for Dump<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.file.to_string(); self.tables.len()]
    }

    fn warnings(&self) -> Vec<Problem> {
        self.structure.warnings.clone()
    }

    fn run(self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let Blueprint { tables, objects, .. } = &self.structure.blueprint;
        let mut order = Vec::from_iter(0..tables.len());
        order.sort_by_key(|&at| self.tables[at].table.is_transactional());
        self.file.write(|out| {
            let mut counts = vec![0; tables.len()];
            writeln!(out, "{HEADER}\n{SETTINGS}, sql_mode = '{SQL_MODE}', foreign_key_checks = 0;")
                .map_err(unwritable)?;
            for at in order {
                writeln!(out, "\n{};", tables[at].create).map_err(unwritable)?;
                let masked = &self.tables[at];
                counts[at] = self.write_rows(masked, out, monitor).map_err(|it| it.within(&masked.table.name))?;
                tables[at].indexes.iter().try_for_each(|sql| writeln!(out, "{sql};")).map_err(unwritable)?;
            }
            let mut rest =
                Vec::from_iter(tables.iter().filter_map(|it| it.references.clone()).chain([marks::CREATE.into()]));
            rest.extend(tables.iter().map(|it| marks::marking(&it.mark)));
            for (object, table) in
                objects.iter().filter(|it| it.id.kind != ObjectKind::Trigger).zip(tables.iter().take(1).cycle())
            {
                rest.push(marks::insert(
                    &object.id.label(),
                    &marks::without_rows(&object.id.name, &table.mark),
                    "null",
                ));
            }
            writeln!(out, "\n{};\n", rest.join(";\n")).map_err(unwritable)?;
            objects.iter().try_for_each(|object| writeln!(out, "{}", delimited(object))).map_err(unwritable)?;
            writeln!(out, "set foreign_key_checks = 1, sql_mode = default, time_zone = default;")
                .map_err(unwritable)?;
            self.plan
                .target
                .after
                .iter()
                .try_for_each(|(_, script)| writeln!(out, "\n{script}\n;"))
                .map_err(unwritable)?;
            (monitor.final_check)().map(|()| Written::of(counts, Vec::new()))
        })
    }
}
