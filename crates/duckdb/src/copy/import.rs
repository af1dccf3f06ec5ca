//! Other engines' masked tables as a new file.

use bokashi_connector::rows::TableRows;
use bokashi_connector::{
    ColumnSchema, ForeignKey, Monitor, Sink, SinkOptions, TableSchema, UniqueKey, Written, parents_first,
    unsupported_keys,
};
use bokashi_mask::Type;
use bokashi_policy::Problem;

use super::destination::{COPY, Destination, mark};
use super::{DEFAULT_SCHEMA, ParquetRows};
use crate::catalog::Relation;
use crate::connect::Session;
use crate::{DatabaseFile, ident, qualified};

pub(crate) struct Import<'a> {
    session: Session,
    destination: Destination,
    options: SinkOptions<'a>,
    /// The tables' positions, each after those that it references.
    order: Vec<usize>,
    lost_keys: Vec<String>,
}

fn full_name(table: &TableSchema) -> String {
    table.path(DEFAULT_SCHEMA).join(".")
}

fn quoted(name: &str) -> String {
    ident(name).to_string()
}

impl<'a> Import<'a> {
    pub fn plan(to: &DatabaseFile, mut options: SinkOptions<'a>) -> Result<Import<'a>, Problem> {
        // DuckDB ignores letter case even in quotes.
        options.check_names("DuckDB", str::to_ascii_lowercase, full_name)?;
        let all = Vec::from_iter(options.tables.iter().map(|(table, _)| table.clone()));
        let order = parents_first(all.len(), |at| all[at].foreign_keys.iter().map(|key| key.parent));
        let (mut lost_keys, mut is_created) = (Vec::new(), vec![false; all.len()]);
        for &at in &order {
            let (table, own) = (&mut options.tables[at].0, &all[at]);
            let is_nested = |column: &usize| own.columns[*column].is_nested();
            let unique = table.unique_keys.extract_if(.., |key: &mut UniqueKey| key.columns.iter().any(is_nested));
            lost_keys.extend(unique.map(|key| own.describe_key(key.columns.into_iter())));
            // A key cannot be added later, cannot leave its schema, and finds only the rows of earlier statements.
            let is_unfit = |key: &mut ForeignKey| {
                !is_created[key.parent]
                    || all[key.parent].path(DEFAULT_SCHEMA)[0] != own.path(DEFAULT_SCHEMA)[0]
                    || key.columns.iter().any(|(column, _)| is_nested(column))
            };
            let foreign = table.foreign_keys.extract_if(.., is_unfit);
            lost_keys.extend(foreign.map(|key| own.describe_key(key.columns.into_iter().map(|(own, _)| own))));
            is_created[at] = true;
        }
        let destination = Destination::open(to, options.target, &Vec::from_iter(all.iter().map(full_name)), &[])?;
        Ok(Import { session: Session::open()?, destination, options, order, lost_keys })
    }
}

impl Sink for Import<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.destination.replacement.file.to_string(); self.order.len()]
    }

    fn warnings(&self) -> Vec<Problem> {
        let as_text = self.options.stored_as_text(|column| matches!(column.ty, Type::Other(_)) && !column.is_nested());
        self.destination
            .replacement
            .warning
            .iter()
            .cloned()
            .chain(as_text)
            .chain(unsupported_keys("DuckDB", &self.lost_keys))
            .collect()
    }

    fn write(self: Box<Self>, rows: &[Box<dyn TableRows + '_>], monitor: Monitor) -> Result<Written, Problem> {
        let Import { session, options: SinkOptions { tables, .. }, .. } = &*self;
        self.destination.write(session, None, |folder| {
            let (mut counts, mut types, mut lost) = (vec![0; tables.len()], vec![Vec::new(); tables.len()], Vec::new());
            for (at, table) in self.order.iter().map(|&at| (at, &tables[at].0)) {
                let staged = ParquetRows::write(session, (table, &*rows[at]), folder, monitor.progress)?;
                let mut keys = table.key_clauses(quoted);
                for (key, parent) in table.foreign_keys.iter().map(|key| (key, &tables[key.parent].0)) {
                    match key
                        .columns
                        .iter()
                        .all(|&(own, theirs)| staged.types.get(own) == types[key.parent].get(theirs))
                    {
                        true => keys.push(table.reference_clause(
                            key,
                            (parent, &qualified(parent.path(DEFAULT_SCHEMA))),
                            quoted,
                        )),
                        false => lost.push(table.describe_key(key.columns.iter().map(|(own, _)| *own))),
                    }
                }
                (counts[at], types[at]) = (staged.create_table(session, COPY, &keys)?, staged.types);
            }
            for relation in Relation::all(session)? {
                let found =
                    tables.iter().find(|(table, _)| full_name(table).eq_ignore_ascii_case(&relation.to_string()));
                found.map_or(Ok(()), |(_, provenance)| mark(session, &relation, None, provenance))?;
            }
            (monitor.final_check)()?;
            // Only its values tell whether a list or a number of any width has a type here.
            let fell_back = |table: usize, at: usize, column: &ColumnSchema| {
                matches!(column.ty, Type::Array(_) | Type::Decimal(None)) && types[table][at] == "VARCHAR"
            };
            let warnings = unsupported_keys("DuckDB", &lost).into_iter().chain(self.options.held_as_text(fell_back));
            Ok(Written::of(counts, warnings.collect()))
        })
    }
}
