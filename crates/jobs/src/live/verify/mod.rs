//! Proves what each role and login sees by querying as it, and looks for ways round the masks.

mod leases;
mod logins;
mod readers;
mod rights;
mod rows;
mod search;
mod steps;
mod tally;
mod values;
mod views;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use bokashi_access::{Audit, Finding, FindingKind, Model, Observed, Privileged, StaleSession, Terms};
use bokashi_connector::prober::{AccessProber, Question};
use bokashi_mask::Key;
use bokashi_policy::{Code, Problem, listed};
pub use logins::LoginReport;
pub use search::{Limits, SearchReport};
use serde::Serialize;
pub use tally::{RoleReport, Unchecked};

use super::{AccessPlan, Site};
use crate::project::Project;
use crate::{Problems, Stopped};
use logins::RoleCombination;
use readers::Readers;
use rights::Probe;
use tally::{Gap, Tally, is_within};
use values::{Samples, Viewer};

pub struct Request<'a> {
    pub place: &'a Path,
    pub rows: u32,
    /// Objects whose ways round the masks have been reviewed.
    pub accept: &'a [String],
    /// Whether what was checked only in part fails the run.
    pub is_strict: bool,
    pub search: Limits,
    pub lock_timeout: Duration,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub place: String,
    pub roles: Vec<RoleReport>,
    pub logins: Vec<LoginReport>,
    pub search: SearchReport,
    pub findings: Vec<Finding>,
    pub accepted: Vec<Finding>,
    pub not_checked: Vec<Unchecked>,
    pub privileged: Vec<Privileged>,
}

pub fn verify(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let site = problems.require(Site::open(project, request.place))?;
    site.live.read_thoroughly();
    problems.require(site.live.wait_for_locks(request.lock_timeout))?;
    let started = Instant::now();
    verify_site(&site, request, problems).inspect_err(|_| {
        problems.extend((started.elapsed() >= request.lock_timeout).then(|| site.live.blockers()).flatten());
    })
}

fn verify_site(site: &Site, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let plan = AccessPlan::read(site, problems)?;
    let (model, observed, key) = (&plan.model, &plan.observed, problems.require(site.key())?);
    let logins = model.logins(observed);
    let (readers, terms) = (Readers::of(model, observed, &logins), model.terms());
    let verifier = Verifier {
        prober: &*plan.snapshot,
        model,
        observed,
        readers: &readers,
        terms: &terms,
        key,
        rows: request.rows,
    };
    let (mixes, mut tally) = (verifier.mixes(&logins), Tally::new(model));
    for &relation in &model.unproved {
        let readers = (0..model.roles.len()).filter(|&role| model.can_read(role, relation));
        let reason = "`copy` did not write it, so it may be raw whatever `holds` says";
        tally.gap(Gap::Unseen, readers, &model.inventory.relations[relation].path, reason);
    }
    for StaleSession { pid, login, roles, .. } in &observed.lingering {
        let predicate =
            format!("lost {} while its session {pid} was open, which keeps a role that it had set", listed(roles));
        tally.find_for(FindingKind::Session, login, format!("session {pid}"), predicate);
    }
    let is_governed = |relation: &usize| model.schemas.contains(&model.inventory.relations[*relation].path.schema);
    let relations: Vec<usize> = (0..model.classes.len()).filter(is_governed).collect();
    let search = problems.require(verifier.take_steps((&relations, &mixes), request.search, &mut tally))?;
    let key_findings = problems.require(plan.snapshot.key_in_plans(model))?;
    tally.findings.extend(key_findings);

    let Audit { findings, privileged } = plan.audit();
    let disproved =
        problems.require(findings.iter().map(|it| verifier.is_disproved(it)).collect::<Result<Vec<_>, _>>())?;
    let findings =
        findings.into_iter().zip(disproved).filter_map(|(finding, is_disproved)| (!is_disproved).then_some(finding));
    let drift = plan.changes.iter().filter(|it| !it.is_cosmetic()).map(|change| Finding {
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
    let asked = std::mem::take(&mut tally.asked);
    let (roles, not_checked) = tally.finish(&findings, request);
    let unused = request.accept.iter().filter(|object| {
        !accepted.iter().any(|it| names(it, object)) && !not_checked.iter().any(|it| is_within(&it.subject, object))
    });
    problems.extend(unused.map(|object| {
        Code::InvalidArgument.warning(format!("`--accept {object}` names nothing that can be accepted"))
    }));
    let logins = logins::report(&logins, &readers, &asked, (&roles, &findings));
    Ok(Report { place: site.name.clone(), roles, logins, search, findings, accepted, not_checked, privileged })
}

struct Verifier<'a> {
    prober: &'a dyn AccessProber,
    model: &'a Model<'a>,
    observed: &'a Observed,
    readers: &'a Readers<'a>,
    terms: &'a BTreeMap<usize, Terms>,
    key: Option<Key>,
    rows: u32,
}

impl<'a> Verifier<'a> {
    fn own_roles(&self) -> Vec<&'a str> {
        self.model
            .roles
            .iter()
            .map(|role| role.name.as_str())
            .filter(|it| self.observed.state.roles.contains(*it))
            .collect()
    }

    /// The roles and logins that the connected role takes while it asks.
    fn borrowed(&self, mixes: &[RoleCombination<'a>]) -> Vec<&'a str> {
        // A login that holds an external role would lend that too.
        let is_own = |&role: &usize| !self.model.roles[role].rules.external;
        let logins =
            mixes.iter().filter(|mix| mix.roles.iter().all(is_own)).filter_map(|mix| Some(mix.logins.first()?.name));
        self.own_roles().into_iter().chain(logins).collect()
    }

    fn check(&self, relations: &[usize], mixes: &[RoleCombination<'a>], tally: &mut Tally) -> Result<(), Problem> {
        let expired = Vec::from_iter(self.terms.keys().flat_map(|&lent| self.trial_leases(lent, true)));
        self.prober.begin_with(&self.borrowed(mixes), &expired)?;
        let views: Vec<_> = relations.iter().map(|&relation| self.model.view_of(relation)).collect();
        let mut viewers = Vec::new();
        for (index, role) in self.model.roles.iter().enumerate() {
            let mut probes: Vec<Probe> = Vec::from_iter(self.key_probe(index).filter(|_| relations.is_empty()));
            probes.extend(relations.iter().zip(&views).flat_map(|(&it, view)| self.probes(index, it, view.as_ref())));
            let (questions, allowed): (Vec<Question>, Vec<bool>) =
                probes.into_iter().map(|probe| (probe.question, probe.is_allowed)).unzip();
            let Some(answers) = self.prober.ask(Some(&role.name), &questions)? else {
                match self.prober.why_unassumed(&role.name) {
                    Some(reason) => tally.gap(Gap::Role, [index], format!("role {}", role.name), &reason),
                    None => tally.cannot_assume(index, self.model, self.observed),
                }
                continue;
            };
            viewers.push(Viewer::Role(index));
            for ((question, is_allowed), answer) in questions.iter().zip(allowed).zip(answers) {
                rights::judge(index, question, is_allowed, answer, tally);
            }
        }
        viewers.extend(mixes.iter().filter_map(|mix| Some(Viewer::Login(mix.logins.first()?.name, mix.roles))));
        let asked = self.check_values(relations, (&viewers, mixes), tally)?;
        for mix in mixes {
            let missed = mix.logins.first().map(|it| it.name).filter(|name| asked.iter().all(|it| it != name));
            if let Some((name, reason)) = missed.and_then(|name| Some((name, self.prober.why_unassumed(name)?))) {
                tally.gap(Gap::Role, mix.roles.iter().copied(), format!("login {name}"), &reason);
            }
            let login = mix.logins.first().map(|it| it.name).filter(|name| asked.iter().any(|it| it == name));
            tally.asked.extend(mix.logins.iter().filter_map(|it| Some((it.name.into(), login?.into()))));
        }
        self.prober.end()
    }

    /// Returns the names of the viewers that could be assumed.
    fn check_values(
        &self,
        relations: &[usize],
        (viewers, mixes): (&[Viewer], &[RoleCombination]),
        tally: &mut Tally,
    ) -> Result<Vec<String>, Problem> {
        let masked: Vec<_> = relations.iter().map(|&relation| self.model.masked_at(relation)).collect();
        let filters = self.count_rows(viewers, relations, tally)?;
        let samples = Samples::draw(self, (mixes, &filters), relations.iter().copied().zip(&masked), tally)?;
        let mut asked = Vec::new();
        for &viewer in viewers {
            let (name, questions) = (viewer.name(self.model), samples.questions(viewer));
            let Some(answers) = self.prober.ask(Some(name), &questions)? else { continue };
            asked.push(name.into());
            for (question, answer) in questions.iter().zip(answers) {
                if let Question::Rows(view, sample) = question {
                    samples.judge(viewer, view, sample, answer, tally);
                }
            }
        }
        Ok(asked)
    }
}
