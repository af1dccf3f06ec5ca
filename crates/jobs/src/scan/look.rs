//! Reads a place's columns and some of their values, and tells what each looks like.

use std::collections::HashSet;

use bokashi_connector::sample::SampledColumn;
use bokashi_connector::{Connector, SourceOptions, TableKind, matching};
use bokashi_policy::{Catalog, Code, Problem, TableName, listed};
use bokashi_scan::{Finding, Kind, assess_table, kind_named};

use crate::Problems;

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

impl Look {
    pub fn at(place: &dyn Connector, options: &SourceOptions, problems: &mut Problems) -> Result<Look, Problem> {
        let source = place.source(options)?;
        let (mut catalog, infos) = source.describe()?;
        let (errors, warnings): (Vec<_>, Vec<_>) = source.problems().into_iter().partition(Problem::is_error);
        let mut errors = errors.into_iter();
        let first = errors.next();
        problems.extend(errors.chain(warnings));
        first.map_or(Ok(()), Err)?;
        let all =
            catalog.tables.iter().map(|it| &it.name).enumerate().filter(|(at, _)| infos[*at].kind == TableKind::Table);
        let picked =
            options.only.iter().map(|pattern| matching(pattern, all.clone())).collect::<Result<Vec<_>, _>>()?;
        let picked = HashSet::<usize>::from_iter(picked.concat());
        let indexes = Vec::from_iter(all.map(|(at, _)| at).filter(|at| options.only.is_empty() || picked.contains(at)));
        let closed = listed(indexes.iter().filter(|&&at| infos[at].is_closed).map(|&at| &catalog.tables[at].name));
        problems.extend((!closed.is_empty()).then(|| {
            Code::NotExamined
                .warning(format!("only names were looked at in {closed}"))
                .help("connect as a role that may read all their rows")
        }));
        let (sampled, database) = (source.sample(&indexes, DEPTH)?, place.database().map(String::from));
        indexes.iter().filter_map(|&at| infos[at].file.as_ref()?.doubt_about_header.clone()).try_for_each(Err)?;
        indexes.iter().for_each(|&index| catalog.tables[index].is_read = true);
        let looked = |(index, columns): (usize, _)| Looked::of(index, &catalog.tables[index].name, columns);
        let tables = indexes.into_iter().zip(sampled).map(looked).collect();
        Ok(Look { catalog, database, tables })
    }
}
