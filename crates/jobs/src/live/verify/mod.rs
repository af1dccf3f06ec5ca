//! Proves what each role sees by querying as it, and looks for ways round the masks.

mod rights;
mod tally;
mod values;

use std::path::Path;

use bokashi_connector::witness::{Question, Witness};
use bokashi_mask::Key;
use bokashi_policy::Problem;
use bokashi_policy::access::{Audit, Finding, FindingKind, Model, Observed, Privileged};
use serde::Serialize;
pub use tally::{RoleReport, Unchecked};

use super::{Governed, Site};
use crate::project::Project;
use crate::{Problems, Stopped};
use rights::Probe;
use tally::Tally;
use values::Samples;

/// So many relations are read in one transaction, which bounds its locks and its age.
const BATCH: usize = 100;

pub struct Request<'a> {
    pub place: &'a Path,
    pub rows: u32,
    /// Objects whose ways round the masks have been reviewed.
    pub accept: &'a [String],
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub place: String,
    pub roles: Vec<RoleReport>,
    pub findings: Vec<Finding>,
    pub accepted: Vec<Finding>,
    pub not_checked: Vec<Unchecked>,
    pub privileged: Vec<Privileged>,
}

pub fn verify(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let site = problems.require(Site::open(project, request.place))?;
    let governed = Governed::read(&site, problems)?;
    let (model, key) = (&governed.model, problems.require(site.key())?);
    let verifier =
        Verifier { witness: &*governed.snapshot, model, observed: &governed.observed, key, rows: request.rows };
    let mut tally = Tally::new(model);
    if model.is_masked_copy() && governed.snapshot.copied_at(model).is_none() {
        (0..model.roles.len()).for_each(|role| tally.skip(role, "its rows", "`holds` is taken on trust"));
    }
    let is_governed = |relation: &usize| model.schemas.contains(&model.inventory.relations[*relation].path.schema);
    let relations: Vec<usize> = (0..model.classes.len()).filter(is_governed).collect();
    // The empty batch is the key's.
    for batch in [&[][..]].into_iter().chain(relations.chunks(BATCH)) {
        problems.require(verifier.check(batch, &mut tally))?;
    }

    let Audit { findings, privileged } = governed.audit();
    let drift = governed.changes.iter().map(|change| Finding {
        kind: FindingKind::Drift,
        role: String::new(),
        object: site.name.clone(),
        message: format!("`apply` would {change}"),
    });
    let all = std::mem::take(&mut tally.findings).into_iter().chain(findings).chain(drift);
    let names = |finding: &Finding, object: &String| finding.kind.is_acceptable() && finding.object == *object;
    let (accepted, mut findings): (Vec<_>, Vec<_>) =
        all.partition(|it| request.accept.iter().any(|object| names(it, object)));
    findings.sort_by_key(|finding| finding.kind);
    let unused = request.accept.iter().filter(|object| !accepted.iter().any(|it| names(it, object)));
    problems.extend(
        unused.map(|object| Problem::warning(format!("`--accept {object}` names nothing that can be accepted"))),
    );
    let (roles, not_checked) = tally.finish(&findings);
    Ok(Report { place: site.name.clone(), roles, findings, accepted, not_checked, privileged })
}

struct Verifier<'a> {
    witness: &'a dyn Witness,
    model: &'a Model<'a>,
    observed: &'a Observed,
    key: Option<Key>,
    rows: u32,
}

impl Verifier<'_> {
    fn check(&self, relations: &[usize], tally: &mut Tally) -> Result<(), Problem> {
        let own_roles = self.model.roles.iter().filter(|role| self.observed.state.roles.contains(&role.name));
        self.witness.begin(&Vec::from_iter(own_roles.map(|role| role.name.as_str())))?;
        let views: Vec<_> = relations.iter().map(|&relation| self.model.view_of(relation)).collect();
        let masked: Vec<_> = relations.iter().map(|&relation| self.model.masked_at(relation)).collect();
        let samples = Samples::draw(self, relations.iter().copied().zip(&masked), tally)?;
        for (index, role) in self.model.roles.iter().enumerate() {
            let mut probes: Vec<Probe> = Vec::from_iter(self.key_probe(index).filter(|_| relations.is_empty()));
            probes.extend(relations.iter().zip(&views).flat_map(|(&it, view)| self.probes(index, it, view.as_ref())));
            let (mut questions, allowed): (Vec<Question>, Vec<bool>) =
                probes.into_iter().map(|probe| (probe.question, probe.is_allowed)).unzip();
            questions.extend(samples.questions(index));
            let Some(answers) = self.witness.ask(Some(&role.name), &questions)? else {
                tally.cannot_assume(index, self.observed);
                continue;
            };
            for (at, (question, answer)) in questions.iter().zip(answers).enumerate() {
                match question {
                    Question::Rows(view, sample) => samples.judge(index, view, sample, answer, tally),
                    _ => rights::judge(index, question, allowed[at], answer, tally),
                }
            }
        }
        self.witness.end()
    }
}
