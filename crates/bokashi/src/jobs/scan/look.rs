//! Reads a place's columns and some of their values, and tells what each looks like.

use std::collections::HashSet;

use bokashi_engine::files::{FileTable, Listing, ReadOptions};
use bokashi_engine::postgres;
use bokashi_engine::sample::SampledColumn;
use bokashi_policy::{Catalog, Policy, Problem, Table, TableName, TablePattern, listed};
use bokashi_scan::{Finding, Kind, assess_table, kind_named};

use crate::jobs::Problems;
use crate::jobs::place::Location;
use crate::jobs::survey::matching;

/// Values are looked for in so many of a table's first rows.
const DEPTH: usize = 100_000;

pub struct Look {
    pub catalog: Catalog,
    pub database: Option<String>,
    pub tables: Vec<Looked>,
}

pub struct Looked {
    /// Its position in the catalog.
    pub index: usize,
    /// They have lost their values.
    pub columns: Vec<SampledColumn>,
    pub findings: Vec<Option<Finding>>,
}

impl Looked {
    fn of(index: usize, name: &TableName, mut columns: Vec<SampledColumn>) -> Looked {
        let subjects = columns.iter().map(|it| (it.name.as_str(), &it.ty, &it.values[..]));
        let mut findings = assess_table(name.table.as_str(), subjects);
        for (column, finding) in columns.iter_mut().zip(&mut findings) {
            column.values = Vec::new();
            column.labels.retain(|(label, masks)| *masks || kind_named(label).is_some());
            if let Some((label, _)) = column.labels.first() {
                let kind = finding.as_ref().map(|it| it.kind).or(kind_named(label)).unwrap_or(Kind::Sensitive);
                *finding = Some(Finding { kind, confidence: 99, reason: format!("the warehouse marks it `{label}`") });
            }
        }
        Looked { index, columns, findings }
    }
}

/// The positions of the tables that `only` leaves, of these.
fn chosen(catalog: &Catalog, all: Vec<usize>, only: &[TablePattern]) -> Result<Vec<usize>, Problem> {
    let names = Vec::from_iter(all.iter().map(|&table| catalog.tables[table].name.clone()));
    let picked = only.iter().map(|pattern| matching("--only", pattern, &names)).collect::<Result<Vec<_>, _>>()?;
    let picked = HashSet::<usize>::from_iter(picked.concat());
    Ok(all.into_iter().enumerate().filter(|(at, _)| only.is_empty() || picked.contains(at)).map(|(_, it)| it).collect())
}

impl Look {
    pub fn at(
        location: &Location,
        policy: &Policy,
        (only, options, has_dbt): (&[TablePattern], ReadOptions, bool),
        problems: &mut Problems,
    ) -> Result<Look, Problem> {
        let (mut catalog, database, indexes, sampled) = match location {
            Location::Postgres(info) => {
                let source = postgres::Source::open(info, &policy.key_table.clone()?)?;
                let (relations, mut catalog) =
                    (source.relations(), source.describe(&vec![false; source.relations().len()]));
                if has_dbt {
                    source.add_derivations(&mut catalog)?;
                }
                let tables = chosen(
                    &catalog,
                    (0..relations.len()).filter(|&it| relations[it].is_whole_table()).collect(),
                    only,
                )?;
                let closed = listed(tables.iter().filter(|&&it| !source.may_sample(it)).map(|&it| &relations[it]));
                problems.extend((!closed.is_empty()).then(|| {
                    Problem::warning(format!("only names were looked at in {closed}"))
                        .help("connect as a role that may read all their rows")
                }));
                let sampled = source.sample(&tables, DEPTH)?;
                (catalog, Some(info.database().into()), tables, sampled)
            }
            Location::Warehouse(place) => {
                let source = place.source(policy)?;
                let catalog = source.describe(false);
                let tables = chosen(&catalog, (0..catalog.tables.len()).collect(), only)?;
                let sampled = source.sample(&tables, DEPTH)?;
                (catalog, Some(place.database().into()), tables, sampled)
            }
            Location::Files(path) => {
                let mut listing = Listing::of(path)?;
                problems.extend(std::mem::take(&mut listing.problems));
                let unopened = |name| Table { name, columns: Vec::new(), computed: Vec::new(), is_read: false };
                let tables = listing.tables.iter().map(|file| unopened(file.name.clone())).collect();
                let mut catalog = Catalog { tables, ..Catalog::default() };
                let (tables, mut sampled) = (chosen(&catalog, (0..listing.tables.len()).collect(), only)?, Vec::new());
                for (index, file) in tables.iter().map(|&index| (index, &listing.tables[index])) {
                    let table = FileTable::open(file, options, &|name| policy.mention(&file.name, name))?;
                    table.check_formulas()?;
                    sampled.push(table.sample(DEPTH)?);
                    table.doubt_about_header().map_or(Ok(()), Err)?;
                    problems.extend(table.warnings);
                    catalog.tables[index].columns = table.columns;
                }
                (catalog, None, tables, sampled)
            }
        };
        indexes.iter().for_each(|&index| catalog.tables[index].is_read = true);
        let looked = |(index, columns): (usize, _)| Looked::of(index, &catalog.tables[index].name, columns);
        let tables = indexes.into_iter().zip(sampled).map(looked).collect();
        Ok(Look { catalog, database, tables })
    }
}
