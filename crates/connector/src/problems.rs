//! The errors and warnings that a job gathers, so that one run can show them all.

use bokashi_policy::{Code, Problem};

/// The errors and warnings of one run.
#[derive(Debug, Default)]
pub struct Problems(Vec<Problem>);

/// A job could not go on. The reason is among its `Problems`.
#[derive(Debug)]
pub struct Stopped;

impl Problems {
    pub fn add(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    pub fn stop(&mut self, problem: Problem) -> Stopped {
        self.add(problem);
        Stopped
    }

    pub fn require<T>(&mut self, result: Result<T, Problem>) -> Result<T, Stopped> {
        result.map_err(|problem| self.stop(problem))
    }

    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter().filter(|problem| problem.is_error())
    }

    pub fn has(&self, code: Code) -> bool {
        self.0.iter().any(|it| it.code == code)
    }

    pub fn stop_on_error(&self) -> Result<(), Stopped> {
        if self.0.iter().any(Problem::is_error) { Err(Stopped) } else { Ok(()) }
    }

    /// Runs a step whose warnings another gives too, and keeps them only if it stops.
    pub fn quietly<T>(&mut self, step: impl FnOnce(&mut Problems) -> Result<T, Stopped>) -> Result<T, Stopped> {
        let mut own = Problems::default();
        step(&mut own).inspect_err(|_| self.extend(own.0))
    }

    /// Without repeats: a mask that serves several tiers is at fault in each.
    pub fn into_vec(mut self) -> Vec<Problem> {
        let mut seen = std::collections::HashSet::new();
        self.0.retain(|problem| seen.insert((problem.message.clone(), problem.spans.clone())));
        self.0
    }
}

impl Extend<Problem> for Problems {
    fn extend<I: IntoIterator<Item = Problem>>(&mut self, problems: I) {
        self.0.extend(problems);
    }
}
