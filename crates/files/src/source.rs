//! A file or a folder as the source of a job.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bokashi_connector::copy::{CopyPlan, Recipes, Unchanged};
use bokashi_connector::rows::TableRows;
use bokashi_connector::sample::{RowChoice, RowRequest, SampledColumn, TakeRows};
use bokashi_connector::{
    Capabilities, ColumnMask, ColumnSchema, Connector, Export, FileOrigin, Format, MaskMismatches, Overwrite,
    SourceOptions, Subsets, TableInfo, TableSchema, Transfer, parallel,
};
use bokashi_mask::{Cells, Conventions, Key, Mask, Type};
use bokashi_policy::{Catalog, Code, Extent, Name, Problem, Table, TableName};

use crate::destination::{names_folder, stem_for};
use crate::filter::FileFilter;
use crate::mirror::Mirror;
use crate::place::Address;
use crate::refresh::Refresh;
use crate::{DASH, FileTable, Listing, MaskedTable, SourceFile};

/// So many tables are opened or sampled side by side, since each of those is short and partly waits.
const TABLES_AT_ONCE: usize = 4;

pub(crate) struct Source {
    pub listing: Listing,
    /// For each of the listing's tables, unless it was not asked for or cannot be read.
    tables: Vec<Option<FileTable>>,
    /// Likewise, all but its files that decided how it is read.
    readings: Vec<Option<String>>,
    /// For a copy to a folder.
    pub refresh: Option<Refresh>,
    /// Those that the tables lie in.
    folders: Vec<Name>,
    /// For trying masks.
    any_key: Key,
}

struct MaskedTables<'a>(Vec<MaskedTable<'a>>);

impl Source {
    pub fn open(path: &Path, SourceOptions { policy, only, read, .. }: &SourceOptions) -> Result<Source, Problem> {
        let mut listing = Listing::of(path)?;
        if let (true, [only], [table]) = (path == Path::new(DASH), only, &mut listing.tables[..])
            && only.is_exact()
        {
            let name = only.to_string();
            (table.name, table.relative_stem) = (TableName::of_file(&name), stem_for(&name));
        }
        let named = policy.copies.iter().flat_map(|(_, copy)| copy).map(|it| &it.settings);
        let settings = policy
            .copy
            .iter()
            .chain(named)
            .flat_map(|it| it.empty.iter().chain(it.subset.iter().map(|(table, _)| table)));
        let patterns = policy.rules.iter().map(|rules| &rules.table).chain(settings).map(|pattern| &pattern.value);
        listing.separate_named_parts(patterns.chain(*only));
        let open = |file: &SourceFile| {
            // The names that the policy mentions choose a text file's header.
            let mentions = RefCell::new(blake3::Hasher::new());
            let mention = |column: &Name| {
                let mention = policy.mention(&file.name, column);
                mentions.borrow_mut().update(&[mention as u8]);
                mention
            };
            let table = FileTable::open(file, *read, &mention)?;
            table.check_formulas().map(|()| (table, format!("{read:?} {}", mentions.take().finalize())))
        };
        let is_wanted = |file: &SourceFile| {
            only.is_empty()
                || only.iter().any(|pattern| pattern.matches(&file.name))
                || policy.may_teach_scrub(&file.name)
        };
        let opened = side_by_side(&listing, &listing.tables, |file| is_wanted(file).then(|| open(file)));
        let opened = opened.into_iter().map(|it| it?.map_err(|problem| listing.problems.push(problem)).ok());
        let (tables, readings) = opened.map(Option::unzip).unzip();
        let folders = listing.tables.iter().filter_map(|file| file.relative_stem.parent()).flatten();
        let folders = folders.map(|name| Name::new(name.to_string_lossy())).collect();
        listing.storage.checked(Ok(()))?;
        Ok(Source { listing, tables, readings, refresh: None, folders, any_key: bokashi_connector::key::drawn()? })
    }

    pub fn table(&self, table: usize) -> Result<&FileTable, Problem> {
        self.tables[table]
            .as_ref()
            .ok_or_else(|| crate::unreadable("it was not opened").within(&self.listing.tables[table]))
    }

    /// For each of the plan's tables.
    pub fn masked(&self, plan: &CopyPlan) -> Result<Vec<MaskedTable<'_>>, Problem> {
        let masked = |&table: &usize| {
            let (file, has_rows) = (self.table(table)?, plan.has_rows(table));
            // Without rows no mask has to fit, and yet a partition's name must not stay.
            let hidden = |it: &ColumnMask| match it.mask {
                Mask::Keep => it.clone(),
                _ => ColumnMask::plain(Mask::Nullify, it.is_secret),
            };
            let filter = plan.relations[table].filter.as_ref().map(FileFilter::new);
            plan.masked(table, |column_masks| match has_rows {
                true => file.mask(column_masks, &plan.key, filter),
                false => file
                    .mask(&Vec::from_iter(column_masks.iter().map(hidden)), &plan.key, None)
                    .map(MaskedTable::emptied),
            })
        };
        plan.tables.iter().map(masked).collect()
    }
}

/// The results are in the jobs' order. A sheet is read whole into memory, so with a workbook the jobs take turns.
fn side_by_side<J: Sync, T: Send>(listing: &Listing, jobs: &[J], work: impl Fn(&J) -> T + Sync) -> Vec<T> {
    let workers = if listing.tables.iter().any(|it| it.format == Format::Xlsx) { 1 } else { TABLES_AT_ONCE };
    parallel::each(jobs, workers, work)
}

impl bokashi_connector::Source for Source {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            subsets: Subsets::InMemory { has_sql: false },
            is_local: true,
            has_snapshot: true,
            keeps_constraints: false,
            keeps_all_tables: false,
        }
    }

    fn extent(&self) -> Extent<'_> {
        if self.listing.is_folder { Extent::Folder(&self.folders) } else { Extent::File }
    }

    fn catalog(&self) -> Result<Catalog, Problem> {
        let tables = self.listing.tables.iter().zip(&self.tables).map(|(file, table)| Table {
            name: file.name.clone(),
            columns: table.as_ref().map(|table| table.columns.clone()).unwrap_or_default(),
            computed: Vec::new(),
            is_read: false,
        });
        Ok(Catalog { tables: tables.collect(), ..Catalog::default() })
    }

    fn info(&self, table: usize) -> TableInfo {
        let (file, table) = (&self.listing.tables[table], self.tables[table].as_ref());
        let origin = FileOrigin {
            path: file.path.display().to_string(),
            label: file.to_string(),
            names_in_path: file.names_in_path().collect(),
            doubt_about_header: table.and_then(FileTable::doubt_about_header),
        };
        let provenance = table.and_then(|table| table.provenance.clone());
        let is_text = table.is_some_and(FileTable::is_text);
        TableInfo {
            bytes: file.bytes,
            provenance,
            is_watched: is_text,
            is_sequential: is_text,
            file: Some(origin),
            ..TableInfo::default()
        }
    }

    fn schema(&self, table: usize) -> TableSchema {
        let columns = self.tables[table].iter().flat_map(|file| {
            let recorded = Some(&file.recorded_types).filter(|types| types.len() == file.columns.len());
            file.column_schemas().into_iter().enumerate().map(move |(at, column)| match recorded {
                Some(types) => {
                    let ty = Type::parse(&types[at]).unwrap_or(Type::TEXT);
                    ColumnSchema { ty, postgres_type: Some(types[at].clone()), ..column }
                }
                None => column,
            })
        });
        TableSchema::new(self.listing.tables[table].name.clone(), columns)
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        let columns = self.tables[table].iter().flat_map(|file| {
            let column = |(name, ty): (&Name, _)| SampledColumn {
                is_untyped: file.is_text(),
                ..SampledColumn::new(name.as_str(), ty)
            };
            file.columns.iter().zip(file.types()).map(column)
        });
        columns.collect()
    }

    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        let read = |&(at, it): &(usize, &RowRequest)| {
            self.table(it.table)?.read_columns(&it.columns, it.rows, &|rows| take(at, rows))
        };
        let requests = Vec::from_iter(requests.iter().enumerate());
        match requests.iter().any(|(_, it)| it.rows == RowChoice::All) {
            true => requests.iter().try_for_each(read),
            false => side_by_side(&self.listing, &requests, read).into_iter().collect(),
        }
    }

    fn conventions(&self, table: usize) -> Conventions {
        self.tables[table].as_ref().map(FileTable::conventions).unwrap_or_default()
    }

    fn fit(&self, table: usize, column_masks: &[ColumnMask]) -> Result<(), MaskMismatches> {
        self.tables[table].iter().try_for_each(|file| file.mask(column_masks, &self.any_key, None).map(drop))
    }

    /// Its checksum was tested as it was opened. Format 1 recorded no masks, so there its values must show them.
    fn is_unchanged(&self, table: usize, column_masks: &[ColumnMask]) -> Result<bool, Problem> {
        let file = self.table(table)?;
        if file.provenance.as_ref().is_some_and(|it| it.masks.is_some()) {
            return Ok(true);
        }
        let request = RowRequest::new(table, (0..file.columns.len()).collect(), RowChoice::All);
        let (columns, is_shown) = (self.columns(table), AtomicBool::new(true));
        self.read(&[request], &|_, batch| {
            let shows = |((column, cells), how): ((&SampledColumn, &Cells), &ColumnMask)| {
                let values = cells.iter().flatten().filter(|it| !it.is_empty()).map(String::from);
                how.mask == Mask::Keep || SampledColumn { values: values.collect(), ..column.clone() }.shows(&how.mask)
            };
            is_shown.fetch_and(columns.iter().zip(&batch).zip(column_masks).all(shows), Relaxed);
            Ok(())
        })?;
        Ok(is_shown.into_inner())
    }

    fn transfer<'a>(&'a self, plan: &'a CopyPlan, to: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Ok(Box::new(Mirror::plan(self, plan, &to.in_same_engine::<Address>()?.0)?))
    }

    fn export<'a>(&'a self, plan: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Ok(Box::new(MaskedTables(self.masked(plan)?)))
    }

    /// One file is simply written again, so that its copy pays for no hashing.
    fn can_refresh(&self, to: &dyn Connector) -> bool {
        to.of_kind::<Address>().is_some_and(|it| names_folder(&it.0))
    }

    fn unchanged_tables(
        &mut self,
        plan: &CopyPlan,
        to: &dyn Connector,
        recipes: Recipes,
    ) -> BTreeMap<usize, Unchanged> {
        let tables = self.listing.tables.iter().zip(self.readings.iter().map(Option::as_deref));
        self.refresh =
            to.of_kind::<Address>().and_then(|to| Refresh::new(recipes, (&self.listing.storage, tables), &to.0));
        let replacing = self.refresh.as_mut().filter(|_| plan.target.overwrite != Overwrite::Nothing);
        replacing.map(Refresh::find_unchanged).unwrap_or_default()
    }

    fn problems(&self) -> Vec<Problem> {
        let sound = self.tables.iter().flatten().filter(|table| table.doubt_about_header().is_none());
        self.listing.problems.iter().chain(sound.flat_map(|table| &table.warnings)).cloned().collect()
    }

    fn skipped(&self) -> Vec<String> {
        self.listing.skipped().collect()
    }
}

impl Export for MaskedTables<'_> {
    fn adapt(&self, table: usize, schema: &mut TableSchema) -> Result<(), Problem> {
        if schema.columns.is_empty() {
            let problem = Code::NoTable.error(format!("{} has no rows, and so no columns", self.0[table].source.file));
            return Err(problem.help("leave it out with `--only`"));
        }
        let typed = schema.columns.iter_mut().zip(self.0[table].json_types());
        typed
            .filter(|(column, _)| column.postgres_type.is_none())
            .for_each(|(column, ty)| column.ty = ty.unwrap_or(column.ty.clone()));
        Ok(())
    }

    fn rows<'a>(&'a self, table: usize, _: &TableSchema) -> Box<dyn TableRows + 'a> {
        Box::new(&self.0[table])
    }
}
