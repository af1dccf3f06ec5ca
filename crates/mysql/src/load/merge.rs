//! From the staged rows to the table. MySQL opens a temporary table only once in a statement, so each step makes one.

use bokashi_connector::load::{Counts, MOST_FLAWS, StagedFlaw};
use bokashi_connector::{digest, joined};
use bokashi_policy::Problem;

use super::Loader;
use super::stage::declaration;
use crate::catalog::{Column, Kind, UNFINISHED};
use crate::connect::Failure;
use crate::destination::exact_collation;
use crate::statement::{Quoting, quoted_names};
use crate::{all_of, ident, idents};

pub(super) struct Merge<'a> {
    pub loader: &'a Loader<'a>,
    pub columns: &'a [Column],
    /// Positions among those. It is empty for a load without a key.
    pub key: Vec<usize>,
}

/// A new table's name until it has all its rows.
pub(super) fn unfinished(table: &str) -> String {
    ident(&format!("{UNFINISHED}{}", digest(table)))
}

pub(super) fn cell(table: &str, column: &Column) -> String {
    column.selected_as(&format!("{table}.{}", ident(&column.name)))
}

impl Merge<'_> {
    /// The same for two rows only if they are the same byte for byte.
    pub fn digest_of(&self, table: &str) -> String {
        let each = self.columns.iter().map(|it| {
            let value = if it.kind == Kind::Timestamp {
                format!("unix_timestamp({})", cell(table, it))
            } else {
                cell(table, it)
            };
            format!("coalesce(concat(length({value}), ':', cast({value} as binary)), '')")
        });
        format!("unhex(sha2(concat_ws(',', {}), 256))", joined(each))
    }

    /// Joins `given` to the row of `kept` that has its key.
    pub fn same_key(&self) -> String {
        all_of(self.key.iter().map(|&at| format!("kept.{0} = given.{0}", ident(&self.columns[at].name))))
    }

    /// The rows to load, as `given`, with their `bokashi_digest` in `chosen`.
    pub fn given(&self) -> &'static str {
        "bokashi_cells as given join bokashi_chosen as chosen on chosen.bokashi_row = given.bokashi_row"
    }

    pub fn table(&self) -> String {
        ident(&self.loader.table_name)
    }

    fn numbers<const N: usize>(&self, query: &str) -> Result<Vec<[u64; N]>, Failure> {
        let rows = self.loader.session.rows::<N>(&format!("{query} order by 1 limit {}", MOST_FLAWS + 1))?;
        Ok(rows.into_iter().map(|row| row.map(|it| it.parse().unwrap_or(0))).collect())
    }

    /// Makes `bokashi_chosen`, which has each key once. Without a key it has a row as often as any one file does.
    pub fn check(&self, file_starts: &[u64]) -> Result<Vec<StagedFlaw>, Failure> {
        let (session, table, mut flaws) = (&self.loader.session, self.loader.table(), Vec::new());
        // The table's defaults and triggers must see the server's own time.
        session.execute("set time_zone = default, max_sort_length = 4096")?;
        let is_given = |name: &String| self.columns.iter().any(|it| it.name.eq_ignore_ascii_case(name));
        for (name, condition) in
            table.iter().flat_map(|it| it.checks()).filter(|(_, it)| quoted_names(it).iter().all(is_given))
        {
            let bad = self.numbers(&format!(
                "select bokashi_row from bokashi_cells where not {}",
                Quoting::default().native(condition)
            ))?;
            flaws.extend(bad.into_iter().map(|[row]| StagedFlaw::Check {
                row,
                name: name.into(),
                columns: quoted_names(condition),
            }));
        }
        // A unique key says that equal rows are one.
        let unique = table.iter().flat_map(|table| {
            table.unique_keys.iter().map(|key| Vec::from_iter(key.columns.iter().map(|&at| &table.columns[at].name)))
        });
        let unique = unique.filter(|names| !names.is_empty() && names.iter().copied().all(is_given));
        let is_unique = String::from_iter(
            unique.map(|names| all_of(names.iter().map(|it| format!("{} is not null", ident(it)))) + " or "),
        );
        let file = String::from_iter(file_starts.iter().map(|start| format!("(bokashi_row >= {start}) + "))) + "0";
        let digest = format!("cast({} as binary(32))", self.digest_of("given"));
        let key = idents(self.key.iter().map(|&at| self.columns[at].name.as_str()));
        let (numbered, same) = match self.key.is_empty() {
            true => (
                format!(
                    "if({is_unique}false, 1, row_number() over (partition by {digest}, {file} order by bokashi_row)) as bokashi_nth"
                ),
                "bokashi_digest, bokashi_nth",
            ),
            false => (format!("1 as bokashi_nth, {key}"), key.as_str()),
        };
        session.execute(&format!(
            "create temporary table bokashi_ranked engine = InnoDB
             select bokashi_row, bokashi_digest, bokashi_nth, first_value(bokashi_row) over same as bokashi_first,
                 first_value(bokashi_digest) over same as bokashi_first_digest
             from (select bokashi_row, {digest} as bokashi_digest, {numbered} from bokashi_cells as given) as numbered
             window same as (partition by {same} order by bokashi_row);
             create temporary table bokashi_chosen (primary key (bokashi_row)) engine = InnoDB
             select bokashi_row, bokashi_digest, bokashi_nth from bokashi_ranked where bokashi_row = bokashi_first"
        ))?;
        let clashes = self.numbers(
            "select bokashi_row, bokashi_first from bokashi_ranked where bokashi_digest <> bokashi_first_digest",
        )?;
        flaws.extend(clashes.into_iter().map(|[row, first]| StagedFlaw::Clash { row, first }));
        Ok(flaws)
    }

    /// What follows FROM for the rows that the table lacks.
    pub fn new_rows(&self) -> String {
        let (given, table) = (self.given(), self.table());
        match () {
            () if self.loader.position.is_none() => given.into(),
            () if self.key.is_empty() => format!(
                "{given} left join (select cast({} as binary(32)) as digest, count(*) as copies from {table} as kept group by 1) as counted \
                 on counted.digest = chosen.bokashi_digest where chosen.bokashi_nth > coalesce(counted.copies, 0)",
                self.digest_of("kept")
            ),
            () => format!("{given} where not exists (select 1 from {table} as kept where {})", self.same_key()),
        }
    }

    /// The join of the rows that the table has with other values, and its condition. `None` if there can be none.
    pub fn changed_rows(&self) -> Option<(String, String)> {
        let pairs = format!("{} join {} as kept on {}", self.given(), self.table(), self.same_key());
        let can_change = self.loader.position.is_some() && !self.key.is_empty() && self.key.len() < self.columns.len();
        // A key that matches by its collation keeps the table's spelling.
        let others = Vec::from_iter(
            self.columns.iter().enumerate().filter(|(at, _)| !self.key.contains(at)).map(|(_, it)| it.clone()),
        );
        let others = Merge { columns: &others, key: Vec::new(), ..*self };
        can_change.then(|| (pairs, format!("not ({} <=> {})", others.digest_of("kept"), others.digest_of("given"))))
    }

    fn number(&self, query: &str) -> Result<u64, Failure> {
        Ok(self.loader.session.value(query)?.parse().unwrap_or(0))
    }

    fn count_changed(&self) -> Result<u64, Failure> {
        let count = |(pairs, differs)| {
            self.number(&format!("select count(distinct given.bokashi_row) from {pairs} where {differs}"))
        };
        self.changed_rows().map_or(Ok(0), count)
    }

    pub fn count(&self) -> Result<Counts, Failure> {
        Ok(Counts {
            inserted: self.number(&format!("select count(*) from {}", self.new_rows()))?,
            updated: self.count_changed()?,
        })
    }

    /// Leaves a transaction open. Also returns the statement that makes the rows seen.
    pub fn write(&self) -> Result<(Counts, String), Problem> {
        let (session, mut table, mut last) = (&self.loader.session, self.table(), String::from("commit"));
        if self.loader.position.is_none() {
            let key = idents(self.key.iter().map(|&at| self.columns[at].name.as_str()));
            let entries = joined(
                self.columns.iter().map(declaration).chain((!key.is_empty()).then(|| format!("primary key ({key})"))),
            );
            let (new, collation) = (unfinished(&self.loader.table_name), exact_collation(session));
            session.execute(&format!(
                "drop table if exists {new}; create table {new} ({entries}) engine = InnoDB collate {collation}"
            ))?;
            (last, table) = (format!("rename table {new} to {table}"), new);
        }
        session.execute("begin")?;
        let updated = self.count_changed()?;
        if let Some((pairs, differs)) = self.changed_rows().filter(|_| updated > 0) {
            let others = self.columns.iter().enumerate().filter(|(at, _)| !self.key.contains(at));
            let values = joined(others.map(|(_, it)| format!("kept.{0} = given.{0}", ident(&it.name))));
            session.change(&format!("update {pairs} set {values} where {differs}"), Vec::new())?;
        }
        let names = idents(self.columns.iter().map(|it| it.name.as_str()));
        let values = joined(self.columns.iter().map(|it| format!("given.{}", ident(&it.name))));
        let insert = format!(
            "insert into {table} ({names}) select {values} from {} order by given.bokashi_row",
            self.new_rows()
        );
        Ok((Counts { inserted: session.change(&insert, Vec::new())?, updated }, last))
    }
}
