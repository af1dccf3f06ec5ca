//! Reads a place's columns and some of their values, and tells what each looks like.

use std::collections::{HashMap, HashSet};

use bokashi_connector::sample::{RowChoice, RowRequest, SampledColumn};
use bokashi_connector::{Connector, Source, SourceOptions, TableKind, matching};
use bokashi_mask::Type;
use bokashi_policy::{Catalog, Code, ColumnId, Problem, listed};
use bokashi_scan::{
    Counts, Finding, Kind, Nature, Needles, Subject, TableTraits, assess_table, doubt, is_frameworks_table,
    is_spelt_out, kind_named, labels_a_list,
};

use crate::Problems;

/// About so many rows are read, from all over each table.
pub const DEPTH: u64 = 50_000;

pub struct Look {
    pub source: Box<dyn Source>,
    pub catalog: Catalog,
    pub database: Option<String>,
    pub tables: Vec<Looked>,
    /// Whether those are all that the place has.
    pub is_whole: bool,
}

pub struct Looked {
    /// Its position in the catalog.
    pub index: usize,
    pub name: String,
    pub columns: Vec<SampledColumn>,
    /// `None` for a column that is shown to be harmless.
    pub findings: Vec<Option<Finding>>,
}

impl Looked {
    fn of(index: usize, name: String, mut columns: Vec<SampledColumn>) -> Looked {
        columns.iter_mut().for_each(|it| it.labels.retain(|(label, masks)| *masks || kind_named(label).is_some()));
        let findings = assess_table(&name, columns.iter().map(|it| (it.name.as_str(), &it.ty, &it.values[..])));
        let traits = TableTraits::of(&name, &Vec::from_iter(columns.iter().map(|it| it.name.as_str())));
        let mut table = Looked { index, name, columns, findings };
        table.findings = (0..table.columns.len()).map(|column| table.finding(column, traits)).collect();
        table
    }

    pub fn subject(&self, column: usize) -> Subject<'_> {
        let SampledColumn { name, ty, values, .. } = &self.columns[column];
        let is_among_people = self.findings.iter().flatten().any(Finding::is_of_a_person);
        Subject { table: &self.name, column: name.as_str(), ty, values, is_among_people }
    }

    /// Those that would stay clear, but for a framework's own.
    pub fn harmless_texts(&self) -> impl Iterator<Item = usize> {
        let is_text = |column: &SampledColumn| matches!(column.ty.element(), Type::Text { .. }) && column.filled > 0;
        let count = if is_frameworks_table(&self.name) { 0 } else { self.columns.len() };
        (0..count).filter(move |&at| self.findings[at].is_none() && is_text(&self.columns[at]))
    }

    fn finding(&self, at: usize, table: TableTraits) -> Option<Finding> {
        let (column, found) = (&self.columns[at], self.findings[at].clone());
        if let Some((label, _)) = column.labels.first() {
            let kind = found.map(|it| it.kind).or(kind_named(label)).unwrap_or(Kind::Sensitive);
            return Some(Finding { kind, confidence: 99, reason: format!("the warehouse marks it `{label}`") });
        }
        // A rare value need not be among those that were kept.
        let certain = column.evidence.in_all().filter(|_| found.is_none()).map(Finding::among_others);
        if is_frameworks_table(&self.name) {
            return found.filter(|it| it.is_sure() && column.evidence.in_all().is_some()).or(certain);
        }
        let SampledColumn { filled, is_untyped, is_enum, .. } = *column;
        let counts = Counts { filled, distinct: column.distinct(), is_untyped, is_enum, table };
        let (subject, found) = (self.subject(at), found.or(certain));
        let is_open = found.as_ref().is_none_or(|it| it.kind == Kind::Name && !it.is_sure());
        if is_open && column.evidence.in_all().is_none() && labels_a_list(&subject, counts) {
            return None;
        }
        found.or_else(|| doubt(&subject, counts))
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
        let request = |&table: &usize| {
            let columns = source.columns(table).into_iter().enumerate();
            let worth_reading = columns.filter(|(_, it)| it.is_worth_reading() && !it.is_generated);
            RowRequest::new(table, worth_reading.map(|(at, _)| at).collect(), RowChoice::Spread(DEPTH))
        };
        let sampled = source.sample(&Vec::from_iter(indexes.iter().map(request)), &|_, _| Ok(()))?;
        indexes.iter().filter_map(|&at| infos[at].file.as_ref()?.doubt_about_header.clone()).try_for_each(Err)?;
        indexes.iter().for_each(|&index| catalog.tables[index].is_read = true);
        let looked =
            |(index, columns): (usize, _)| Looked::of(index, catalog.tables[index].name.table.to_string(), columns);
        let tables = indexes.into_iter().zip(sampled).map(looked).collect();
        let mut look = Look {
            source,
            catalog,
            database: place.database().map(String::from),
            tables,
            is_whole: options.only.is_empty(),
        };
        super::strays::doubt_strays(&mut look)?;
        super::outside_keys::doubt_outside_keys(&mut look);
        look.clear_spelt_out()?;
        super::namesakes::doubt_namesakes(&mut look)?;
        // A column that is put in doubt can share its values with a third.
        let mut may_vouch = true;
        while look.compare_texts(std::mem::take(&mut may_vouch)) {}
        Ok(look)
    }

    /// Each stored column, with its table.
    pub fn columns(&self) -> impl Iterator<Item = (ColumnId, &Looked, &SampledColumn)> {
        self.tables.iter().flat_map(|table| {
            let stored = table.columns.iter().enumerate().filter(|(_, it)| !it.is_generated);
            stored.map(move |(column, it)| (ColumnId { table: table.index, column }, table, it))
        })
    }

    fn clear_spelt_out(&mut self) -> Result<(), Problem> {
        let definitions = self.source.definitions()?;
        let quoted = definitions.iter().flat_map(|(_, text)| text.split('\'').skip(1).step_by(2));
        let names = self.catalog.tables.iter().flat_map(|it| it.columns.iter().chain([&it.name.table]));
        let spelt = HashSet::from_iter(quoted.chain(names.map(|it| it.as_str())));
        for (column, finding) in self.tables.iter_mut().flat_map(|it| it.columns.iter().zip(&mut it.findings)) {
            finding.take_if(|it| it.kind == Kind::Unknown && is_spelt_out(&column.values, &spelt));
        }
        Ok(())
    }

    /// A harmless text vouches for an unproven one that repeats it. If they share only some values, it is in doubt too.
    /// Returns whether a finding changed.
    fn compare_texts(&mut self, may_vouch: bool) -> bool {
        let texts = self.tables.iter().enumerate().flat_map(|(at, table)| {
            let is_text =
                |(_, it): &(usize, &SampledColumn)| matches!(it.ty, Type::Text { .. }) && !it.values.is_empty();
            table
                .columns
                .iter()
                .enumerate()
                .filter(is_text)
                .map(move |(column, it)| ((at, column), it, &table.findings[column]))
        });
        let (harmless, doubted): (Vec<_>, Vec<_>) = texts.partition(|(.., finding)| finding.is_none());
        let (mut needles, mut changes, mut vouched) = (Needles::default(), HashMap::new(), Vec::new());
        for (source, (_, column, finding)) in doubted.iter().enumerate() {
            // The watch of a copy goes by the column's name too, and must find nothing that was let through here.
            let kinds = [finding.as_ref().map(|it| it.kind), kind_named(column.name.as_str())];
            let nature = Nature { holds_names: kinds.into_iter().flatten().any(Kind::names_people), is_faked: false };
            needles.set(
                source,
                column.values.iter().map(String::as_str).filter(|it| it.parse::<f64>().is_err()),
                nature,
            );
        }
        let index = needles.index();
        for (place, column, _) in harmless.iter().filter(|(it, ..)| !is_frameworks_table(&self.tables[it.0].name)) {
            for (source, _) in index.sources_in(column.values.iter().map(String::as_str)) {
                let ((table, at), other, finding) = doubted[source];
                // One value that was not compared could be someone's name.
                let is_repeated = other.would_keep(u64::MAX)
                    && other.digests.iter().all(|it| column.digests.binary_search(it).is_ok());
                match finding {
                    Some(Finding { kind: Kind::Unknown, .. }) if is_repeated && may_vouch => {
                        vouched.push((*place, (table, at)))
                    }
                    _ => {
                        let name = self.catalog.describe(ColumnId { table: self.tables[table].index, column: at });
                        changes.insert(*place, Some(Finding::unproven(format!("it shares values with `{name}`"))));
                    }
                }
            }
        }
        vouched.retain(|(voucher, _)| !changes.contains_key(voucher));
        changes.extend(vouched.into_iter().map(|(_, place)| (place, None)));
        let has_changed = !changes.is_empty();
        changes.into_iter().for_each(|((table, column), finding)| self.tables[table].findings[column] = finding);
        has_changed
    }
}
