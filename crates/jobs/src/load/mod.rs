//! Merges files into a table, wholly or not at all.

mod fields;
mod inbox;
mod staged;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bokashi_connector::ReadOptions;
use bokashi_connector::load::{
    Attempt, Classifying, Counts, Flaw, LoadRequest, LoadSchema, Loader, MOST_FLAWS, Mode, Portal, Verdict,
};
use bokashi_load::{Feed, Preview, Reading, Sheet, infer};
use bokashi_mask::Key;
use bokashi_policy::{Code, ColumnIndex, Load, Mention, Name, Problem, Reason, Tier};
use inbox::Input;
use serde::Serialize;

use super::dbt::{Artifacts, Classifier, ClassifyScope};
use super::place::Place;
use super::project::Project;
use super::{Problems, Stopped};

pub struct Request<'a> {
    pub name: &'a str,
    /// If there are none, those that match the load's pattern.
    pub files: &'a [PathBuf],
    pub options: ReadOptions,
    pub is_dry: bool,
    /// Whether the file's owner looks on. A dry run then shows its first rows, and a file without rows is a mistake.
    pub is_attended: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub load: String,
    pub table: String,
    pub dry_run: bool,
    /// Whether the rows are in the table. `None` if the answer to the commit was lost.
    pub loaded: Option<bool>,
    /// Whether the table is new, or would be.
    pub created: bool,
    /// Whether the engine lets anyone read a new table.
    #[serde(skip)]
    pub has_no_roles: bool,
    pub files: Vec<FileReport>,
    pub rows_read: u64,
    /// These three are only for someone who may read raw data.
    pub inserted: Option<u64>,
    pub updated: Option<u64>,
    pub unchanged: Option<u64>,
    pub bad_rows: Vec<Flaw>,
    /// The files that hold more than was loaded.
    #[serde(skip)]
    pub partly_read: Vec<PathBuf>,
    /// They hold values, so they are no part of the report's JSON.
    #[serde(skip)]
    pub previews: Vec<Preview>,
}

impl Report {
    pub fn unloaded(request: &Request) -> Report {
        Report { load: request.name.into(), dry_run: request.is_dry, loaded: Some(false), ..Report::default() }
    }

    fn count(&mut self, counts: Option<Counts>) {
        (self.inserted, self.updated) = counts.map(|it| (it.inserted, it.updated)).unzip();
        self.unchanged = counts.map(|it| self.rows_read.saturating_sub(it.inserted + it.updated));
    }
}

#[derive(Debug, Serialize)]
pub struct FileReport {
    pub name: String,
    pub digest: String,
    pub purged: bool,
}

/// One attempt.
struct Job<'a> {
    project: &'a Project,
    targets: &'a [String],
    rules: &'a Load,
    request: &'a Request<'a>,
    loader: &'a dyn Loader,
    form: LoadSchema,
    inputs: Vec<Input>,
}

pub fn load(
    project: &Project,
    place: &Path,
    request: &Request,
    allows_bind_history: bool,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let rules = problems.require(project.policy.load(request.name))?;
    let Place { connector, targets, role_prefix, .. } = problems.require(raw_place(project, place))?;
    let key = problems.require(super::key::given())?;
    let mut loader = problems.require(connector.loader(&LoadRequest {
        policy: &project.policy,
        name: request.name,
        rules,
        role_prefix: &role_prefix,
        is_dry: request.is_dry,
        has_local_files: !request.files.is_empty(),
        allows_bind_history,
    }))?;
    match loader.stage_loader() {
        Some(_) => staged::load(project, &targets, &mut *loader, request, problems),
        None => run(project, (&targets, key.as_ref()), &mut *loader, request, problems),
    }
}

/// Where the page's operators sign in.
pub fn served_place(project: &Project, argument: &Path) -> Result<(Arc<dyn Portal>, Place), Problem> {
    let place = raw_place(project, argument)?;
    Ok((place.connector.portal(&project.policy, &place.role_prefix)?, place))
}

/// A place that may hold what the files do.
fn raw_place(project: &Project, place: &Path) -> Result<Place, Problem> {
    let place = Place::resolve(place, project)?;
    match place.holds.filter(|tier| *tier != Tier::RAW).map(|tier| project.policy.tier_name(tier)) {
        Some(tier) => Err(Code::TierMismatch
            .error(format!("this place holds tier `{tier}`, and a load's files are raw"))
            .help("load them where the raw data is, and copy that again")),
        None => Ok(place),
    }
}

/// Loads local files. If they are at fault, it gives a report and notes errors. The key is for a database that stores none.
pub fn run(
    project: &Project,
    (targets, key): (&[String], Option<&Key>),
    loader: &mut dyn Loader,
    request: &Request,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let rules = problems.require(project.policy.load(request.name))?;
    let form = form(project, (targets, key), loader, problems)?;
    let mut report =
        Report { has_no_roles: !loader.has_roles(), table: form.table.to_string(), ..Report::unloaded(request) };
    let matching = problems.require(inbox::matching(rules, &project.folder, request.files))?;
    let paths = if request.files.is_empty() { &matching } else { request.files };
    let inputs = problems.require(paths.iter().cloned().map(Input::of).collect::<Result<Vec<_>, _>>())?;
    let mut attempt = Attempt {
        files: inputs.iter().map(Input::name).collect(),
        digests: inputs.iter().map(|input| input.digest.clone()).collect(),
        ..Attempt::default()
    };
    let job = Job { project, targets, rules, request, loader, form, inputs };
    if let Err(problem) = job.attempt(&mut attempt, &mut report, problems) {
        problems.add(problem);
    }
    if report.loaded == Some(false)
        && let Err(problem) = job.loader.give_up(&attempt)
    {
        return Err(problems.stop(problem.within("the attempt is not in the history")));
    }
    for input in &job.inputs {
        // A file from elsewhere is its owner's to keep.
        let is_due = report.loaded == Some(true) && rules.purge && input.is_among(&matching);
        let purged = is_due && input.purge(&report.partly_read).map_err(|problem| problems.add(problem)).is_ok();
        report.files.push(FileReport { name: input.path.display().to_string(), digest: input.digest.clone(), purged });
    }
    Ok(report)
}

fn form(
    project: &Project,
    (targets, key): (&[String], Option<&Key>),
    loader: &mut dyn Loader,
    problems: &mut Problems,
) -> Result<LoadSchema, Stopped> {
    let (policy, warning) = (&project.policy, RefCell::new(None));
    let classify = |catalog, database: &str| {
        // Raw data is often loaded before dbt has first compiled.
        let classifier = Classifier::open(project, targets, &Artifacts::default()).unwrap_or_else(|problem| {
            warning.replace(Some(
                Code::InvalidProject.warning(problem.message).within("the dbt project's tags are not known"),
            ));
            Classifier { policy, dbt: None }
        });
        classifier
            .classify(catalog, Some(database), ClassifyScope::Stored, &mut Problems::default())
            .classification
            .classes
    };
    let form = loader.form(&Classifying { policy, target: targets.first(), key, classify: &classify });
    problems.extend(warning.take());
    problems.require(form)
}

impl Job<'_> {
    fn attempt(&self, attempt: &mut Attempt, report: &mut Report, problems: &mut Problems) -> Result<(), Problem> {
        let (Job { project, rules, loader, form, .. }, sheets) = (self, self.sheets(problems)?);
        report.partly_read = sheets.iter().filter(|it| it.is_part).map(|it| it.path().into()).collect();
        let all = match &form.fields {
            Some(fields) => Ok(fields.clone()),
            None => Classifier::open(project, self.targets, &Artifacts::default()).and_then(|classifier| {
                let headers = sheets.iter().take(1).flat_map(Sheet::columns);
                fields::created(&classifier, (form, rules), headers, |names| infer(&sheets, names), *loader)
            }),
        };
        if self.request.is_attended && self.request.is_dry {
            let known = all.as_deref().unwrap_or_default();
            report.previews = sheets.iter().map(|sheet| Preview::of(sheet, known, rules)).collect();
        }
        let all = all?;
        let key = fields::key(&all, rules)?;
        let mut fields = fields::given(&all, &sheets, (&key, rules), problems)?;
        fields::add_signs(&mut fields, &project.policy, form, rules);
        match fields::unapplied(&fields, &project.policy, form, rules).filter(|_| loader.has_roles()) {
            Some(problem) if problem.is_error() => return Err(problem),
            warning => problems.extend(warning),
        }

        let mut feed = Feed::new(&sheets, &fields, &key, rules);
        loader.stage(&fields, form.fields.is_none(), &mut |send| feed.send(loader.spelling(), send))?;
        problems.extend(feed.warnings.drain(..));
        (attempt.rows_read, report.rows_read) = (feed.rows_read, feed.rows_read);
        attempt.file_starts.clone_from(&feed.file_starts);
        for input in &self.inputs {
            if input.has_changed()? {
                let problem =
                    Code::ChangedMeanwhile.error(format!("{} changed while it was read", input.path.display()));
                return Err(problem.help("wait until it is whole, and load again"));
            }
        }
        let mode = match () {
            () if feed.has_flaws() => Mode::Check,
            () if feed.rows_read == 0 && self.request.is_attended => {
                return Err(Code::NoTable.error("the file has a header and no rows").because(Reason::NoRows));
            }
            () if self.request.is_dry => Mode::Count,
            () if feed.rows_read == 0 && form.fields.is_none() => {
                return Err(Code::NoTable
                    .error("there is no row from which to tell the columns' types")
                    .help("add some"));
            }
            () => Mode::Commit,
        };
        let Verdict { flaws, counts, doubt } = loader.merge(attempt, mode)?;
        if let Some(doubt) = doubt {
            report.loaded = None;
            return Err(doubt);
        }
        report.bad_rows = feed.into_flaws(flaws);
        let is_cut = report.bad_rows.drain(MOST_FLAWS.min(report.bad_rows.len())..).count() > 0;
        problems.extend(report.bad_rows.iter().map(Flaw::problem));
        problems.extend(
            is_cut.then(|| Code::MoreProblems.error(format!("only the first {MOST_FLAWS} problems are shown"))),
        );
        report.loaded = Some(mode == Mode::Commit && report.bad_rows.is_empty());
        report.created = form.fields.is_none() && report.bad_rows.is_empty();
        report.count(counts);
        Ok(())
    }

    fn sheets(&self, problems: &mut Problems) -> Result<Vec<Sheet>, Problem> {
        let Job { project, rules, form, request, .. } = self;
        if self.inputs.is_empty() {
            return Err(match &rules.files {
                Some(pattern) => Code::NoTable
                    .error(format!("no file matches `{pattern}`"))
                    .help("put a file there, relative to the policy, or name one after the place"),
                None => Code::NoTable.error("there is no file to load").help("name one, or give the load `files`"),
            });
        }
        let unknown = |cause| Code::InvalidPolicy.error(format!("the load's `encoding`: {cause}"));
        let encoding = rules.encoding.as_ref().map(|name| name.parse().map_err(unknown)).transpose()?;
        let options = ReadOptions {
            encoding: request.options.encoding.or(encoding),
            decimal_mark: request.options.decimal_mark.or(rules.decimal_mark),
            ..request.options
        };
        let index = form.fields.as_ref().map(|fields| ColumnIndex::of(fields.iter().map(|field| &field.name)));
        let mention = |name: &Name| match &index {
            Some(index) if index.find(name).is_some() => Mention::Exact,
            Some(_) => Mention::None,
            None => fields::mention(&project.policy, (form, rules), name),
        };
        let (reading, mut sheets, mut warnings) =
            (Reading { rules, options, mention: &mention, creates: form.fields.is_none() }, Vec::new(), Vec::new());
        for input in &self.inputs {
            sheets.extend(Sheet::open_all(&input.path, &reading, &mut warnings)?);
        }
        problems.extend(warnings);
        Ok(sheets)
    }
}
