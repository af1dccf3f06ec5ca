//! A second copy to a folder leaves alone the tables that it would write again as they are.
//!
//! ```text
//! recipe + versions of the source's files --> inputs --+--> the seal of each file, in the folder's record
//!                       version of the written file --+
//! ```
//!
//! Whatever cannot be read or proved here only has its table copied.

mod seal;
mod stamps;
mod versions;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use bokashi_connector::copy::{CopyPlan, Recipes, Unchanged};
use bokashi_policy::{Code, Problem};
use seal::SealKey;
pub(crate) use seal::{Seal, Seals};
pub(crate) use stamps::{Motion, Stamps};
use versions::Versions;
pub(crate) use versions::{present_version, version_of_object};

use crate::layout::Shown;
use crate::publish::INCOMPLETE;
use crate::record::{Record, RecordedFile};
use crate::{Output, SourceFile, Storage};

pub(crate) struct Refresh {
    key: SealKey,
    recipes: Recipes,
    /// For each of the listing's tables, unless nothing can be proved of it.
    tables: Vec<Option<Table>>,
    sources: Versions,
    folder: PathBuf,
    outputs: Versions,
    /// The entries of each table that the folder holds as it would be written.
    kept: BTreeMap<usize, Entries>,
}

struct Table {
    /// A digest of its own recipe, of its files' names and of how they are read.
    recipe: String,
    files: Vec<PathBuf>,
}

/// Each with its path within the folder.
type Entries = Vec<(PathBuf, RecordedFile)>;

impl Table {
    fn new(key: &SealKey, table: &SourceFile, recipe: &str, reading: &str) -> Table {
        let files = if table.parts.is_empty() { std::slice::from_ref(table) } else { &table.parts };
        let described = files.iter().map(|it| {
            let recorded = it.recorded.as_ref().map(RecordedFile::unsealed);
            (&it.relative_stem, it.path.file_name(), it.format, &it.sheet, recorded)
        });
        Table {
            recipe: key.digest("table", (recipe, reading, &table.relative_stem, Vec::from_iter(described))),
            files: files.iter().map(|it| it.path.clone()).collect(),
        }
    }
}

impl Refresh {
    /// Each table comes with all that decided how it is read, if it was opened.
    pub fn new<'t>(
        recipes: Recipes,
        (source, tables): (&Storage, impl Iterator<Item = (&'t SourceFile, Option<&'t str>)>),
        folder: &Path,
    ) -> Option<Refresh> {
        let key = SealKey::new(&recipes.key)?;
        let table = |((file, reading), recipe): ((&SourceFile, Option<&str>), &String)| {
            Some(Table::new(&key, file, recipe, reading.filter(|_| file.spool.is_none())?))
        };
        let tables = tables.zip(&recipes.tables).map(table).collect();
        let (sources, outputs) = (Versions::within(source.clone()), Versions::within(Storage::of(folder).ok()?));
        let refresh = Refresh { key, recipes, tables, sources, folder: folder.into(), outputs, kept: BTreeMap::new() };
        // A file is hashed before its rows are read, and the plan is about to read these.
        let needed = refresh.recipes.dependencies.iter().filter(|it| !it.dependents.is_empty());
        refresh.sources.learn(needed.flat_map(|it| &it.inputs).flat_map(|&table| refresh.files(table)));
        Some(refresh)
    }

    fn files(&self, table: usize) -> &[PathBuf] {
        self.tables[table].as_ref().map_or(&[], |it| &it.files)
    }

    /// For each table that may be left alone, a digest of what `describe` says of it and of those that it depends on.
    fn digests(&self, purpose: &str, describe: impl Fn(&Table) -> Option<String>) -> BTreeMap<usize, String> {
        let Recipes { candidates, dependencies, .. } = &self.recipes;
        let dependencies = Vec::from_iter(dependencies.iter().filter(|it| !it.dependents.is_empty()));
        let needed = BTreeSet::from_iter(dependencies.iter().flat_map(|it| &it.inputs).chain(candidates));
        let described = |&table: &usize| Some((table, describe(self.tables[table].as_ref()?)?));
        let own = HashMap::<_, _>::from_iter(needed.into_iter().filter_map(described));
        let shared = Vec::from_iter(dependencies.iter().map(|it| {
            let inputs = it.inputs.iter().map(|table| own.get(table)).collect::<Option<Vec<_>>>()?;
            Some(self.key.digest("dependency", (inputs, &it.terms)))
        }));
        let digest = |&table: &usize| {
            let relevant = dependencies.iter().zip(&shared).filter(|(it, _)| it.dependents.contains(&table));
            let others = relevant.map(|(_, digest)| digest.as_ref()).collect::<Option<Vec<_>>>()?;
            Some((table, self.key.digest(purpose, (own.get(&table)?, others))))
        };
        candidates.iter().filter_map(digest).collect()
    }

    fn recipes(&self) -> BTreeMap<usize, String> {
        self.digests("recipe", |table| Some(table.recipe.clone()))
    }

    /// Of the tables whose files have been hashed, if each `is_sound`.
    fn inputs(&self, is_sound: impl Fn(&Path) -> bool) -> BTreeMap<usize, String> {
        self.digests("inputs", |table| {
            let versions = table.files.iter().map(|path| self.sources.of(path).filter(|_| is_sound(path)));
            Some(format!("{:?}", (&table.recipe, versions.collect::<Option<Vec<_>>>()?)))
        })
    }

    /// A source is read only if the record has its table's recipe, and a copy only if its source is the same.
    pub fn find_unchanged(&mut self) -> BTreeMap<usize, Unchanged> {
        let (storage, folder) = (&self.outputs.storage, &self.folder);
        storage.bucket().inspect(|bucket| bucket.survey(folder));
        // Only a whole copy takes that marker away.
        let record =
            if storage.exists(&folder.join(INCOMPLETE)) { Record::default() } else { Record::of(storage, folder) };
        let mut sealed = HashMap::<String, Entries>::new();
        for (relative, recorded) in record.files {
            if let Some(seal) = &recorded.seal {
                sealed.entry(seal.recipe.clone()).or_default().push((relative, recorded));
            }
        }
        let entries = |(table, recipe)| Some((table, sealed.remove(&recipe)?));
        let mut kept = BTreeMap::from_iter(self.recipes().into_iter().filter_map(entries));
        self.sources.learn(kept.keys().flat_map(|&table| self.files(table)));
        let inputs = self.inputs(|_| true);
        kept.retain(|table, entries| {
            let first = entries.first().and_then(|(_, it)| it.seal.as_ref());
            let is_alike = |seal: &Seal| {
                Some(&seal.inputs) == inputs.get(table)
                    && seal.files == entries.len()
                    && first.is_some_and(|it| it.company == seal.company)
            };
            entries.iter().all(|(relative, it)| {
                it.seal.as_ref().is_some_and(is_alike) && is_plain_file(storage, &folder.join(relative), it)
            })
        });
        self.outputs.learn(&Vec::from_iter(kept.values().flatten().map(|(relative, _)| folder.join(relative))));
        let is_proved = |(relative, recorded): &(PathBuf, RecordedFile)| {
            let version = self.outputs.of(&folder.join(relative));
            recorded
                .seal
                .as_ref()
                .zip(version)
                .is_some_and(|(seal, it)| seal.proof == self.key.proof(relative, recorded, seal, &it))
        };
        kept.retain(|_, entries| entries.iter().all(is_proved));
        self.kept = kept;
        let unchanged = |(&table, entries): (&usize, &Entries)| {
            let Seal { findings, company, .. } = entries.first()?.1.seal.clone()?;
            Some((table, Unchanged { findings, company }))
        };
        self.kept.iter().filter_map(unchanged).collect()
    }

    /// The entries of a table that is left alone, which must be those of its outputs.
    pub fn kept_entries(&self, table: usize, outputs: &[Output]) -> Result<&Entries, Problem> {
        let planned = BTreeSet::from_iter(outputs.iter().map(|it| &it.relative));
        let entries = self.kept.get(&table).filter(|it| it.iter().map(|(relative, _)| relative).eq(planned));
        entries.ok_or_else(|| changed_meanwhile(&self.folder))
    }

    /// It comes just before the output is written, so that one reading from the disk serves both.
    pub fn hash_source(&self, table: usize, output: &Output) {
        let files = self.files(table).iter().enumerate().filter(|(at, _)| output.part.is_none_or(|part| part == *at));
        self.sources.learn(files.map(|(_, path)| path).filter(|_| self.recipes.candidates.contains(&table)));
    }

    /// Once all rows have passed. `rows` are by the plan's tables, and `staged` has the written files' versions.
    pub fn seals(&self, plan: &CopyPlan, outputs: &[Output], rows: &[u64], staged: &HashMap<&Path, String>) -> Seals {
        let (recipes, inputs) = (self.recipes(), self.inputs(|path| self.sources.has_lasted(path)));
        let (company, mut files) = (self.key.digest("company", Vec::from_iter(inputs.values())), Vec::new());
        for outputs in outputs.chunk_by(|one, next| one.table == next.table) {
            let (table, rows) = (plan.tables[outputs[0].table], rows[outputs[0].table]);
            let (Some(recipe), Some(inputs), Some(findings)) =
                (recipes.get(&table), inputs.get(&table), plan.findings(table, rows))
            else {
                continue;
            };
            let (recipe, inputs, company) = (recipe.clone(), inputs.clone(), company.clone());
            let seal = Seal { recipe, inputs, company, files: outputs.len(), findings, proof: String::new() };
            let version = |relative: &Path| match plan.unchanged(table) {
                Some(_) => self.outputs.of(&self.folder.join(relative)),
                None => staged.get(relative).cloned(),
            };
            files.extend(outputs.iter().map(|it| (it.relative.clone(), seal.clone(), version(&it.relative))));
        }
        Seals { key: self.key.clone(), files }
    }

    /// The files that are left alone must still be the proved ones as the copy is published. `present` is the destination.
    pub fn check_kept(&self, plan: &CopyPlan, present: &Storage) -> Result<(), Problem> {
        let kept = self.kept.iter().filter(|(table, _)| plan.unchanged(**table).is_some());
        kept.flat_map(|(_, entries)| entries).try_for_each(|(relative, recorded)| {
            let path = self.folder.join(relative);
            let is_still = || present.bucket().is_none() && self.outputs.storage.motion(&path) == Motion::Still;
            let is_same =
                is_plain_file(present, &path, recorded) && (is_still() || self.outputs.is_current(present, &path));
            if is_same { Ok(()) } else { Err(changed_meanwhile(&path)) }
        })
    }
}

/// Whether it has the recorded size, and is no link, behind which anything could change.
fn is_plain_file(storage: &Storage, path: &Path, recorded: &RecordedFile) -> bool {
    (storage.bucket().is_some() || path.symlink_metadata().is_ok_and(|it| it.is_file()))
        && storage.entry(path).is_ok_and(|it| it.bytes == recorded.checksum.0)
}

fn changed_meanwhile(path: &Path) -> Problem {
    Code::ChangedMeanwhile.error(format!("{} changed during the copy", Shown(path))).help("run it again")
}
