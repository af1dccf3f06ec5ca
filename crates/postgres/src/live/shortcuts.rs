//! Spares the server the questions that it has answered already, and the plans that it has made already.
//!
//! Every answer is still the server's, and given to the role itself.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::Path;
use bokashi_connector::array::elements_of;
use bokashi_connector::prober::{Answer, Question, Sample};
use bokashi_policy::Problem;

use super::prober::{Reply, text_array};
use super::{Snapshot, path_sql};

/// The server makes this test before it looks for any name in a schema.
const CLOSED_SCHEMAS: &str = "select array(select nspname from pg_catalog.pg_namespace \
    where not pg_catalog.has_schema_privilege(oid, 'USAGE'))";
/// Each with the function that makes the same test as the statement does.
const WRITE_TESTS: [(&str, &str); 3] =
    [("INSERT", "has_any_column_privilege"), ("UPDATE", "has_any_column_privilege"), ("DELETE", "has_table_privilege")];

/// A sample's relation, the rows that it skips, and those that it takes.
type PlanKey = (usize, u64, u32);

/// What one session has learnt from its questions.
#[derive(Default)]
pub(super) struct Known {
    /// In this transaction.
    pub assumable: BTreeSet<String>,
    /// By role.
    closed_schemas: BTreeMap<String, BTreeSet<String>>,
    /// The names of this transaction's prepared statements.
    plans: BTreeMap<PlanKey, String>,
    /// A statement that failed may have been prepared, so no name is used twice.
    plans_named: usize,
}

impl Known {
    /// Gives the statements to follow the rollback, which prepared statements outlast.
    pub fn end_transaction(&mut self) -> String {
        self.assumable.clear();
        std::mem::take(&mut self.plans).into_values().map(|name| format!("; deallocate {name}")).collect()
    }
}

fn path_of<'q>(question: &Question<'q>) -> Option<&'q Path> {
    match *question {
        Question::Read(path, _) | Question::Rows(path, _) => Some(path),
        Question::Write { path, .. } | Question::Count { path, .. } => Some(path),
        Question::OwnRows { .. } | Question::FirstValue { .. } => None,
    }
}

impl Snapshot<'_> {
    /// A question is tried unless the server has told the role that it lacks a right for it.
    pub(super) fn replies_to(&self, role: &str, questions: &[Question]) -> Result<Vec<Reply>, Problem> {
        let mut is_open = self.in_open_schemas(role, questions)?;
        self.close_refused_writes(role, questions, &mut is_open)?;
        let open = questions.iter().zip(&is_open).filter_map(|(question, is_open)| is_open.then_some(question));
        let mut replies = self.try_each(role, open)?.into_iter();
        Ok(is_open
            .into_iter()
            .map_while(|is_open| if is_open { replies.next() } else { Some(Err(Answer::Denied)) })
            .collect())
    }

    fn in_open_schemas(&self, role: &str, questions: &[Question]) -> Result<Vec<bool>, Problem> {
        let by_role = &mut self.known.borrow_mut().closed_schemas;
        if !questions.is_empty() && !by_role.contains_key(role) {
            let names = self.one_reply(role, CLOSED_SCHEMAS.into())?;
            by_role.insert(role.into(), elements_of(&names).flatten().map(String::from).collect());
        }
        let is_closed = |path: &Path| by_role.get(role).is_some_and(|closed| closed.contains(&path.schema));
        Ok(questions.iter().map(|question| !path_of(question).is_some_and(is_closed)).collect())
    }

    /// One query asks about every relation.
    fn close_refused_writes(&self, role: &str, questions: &[Question], is_open: &mut [bool]) -> Result<(), Problem> {
        let writes = questions.iter().zip(is_open).filter_map(|(question, is_open)| match *question {
            Question::Write { path, privilege, .. } if *is_open => Some((path, privilege, is_open)),
            _ => None,
        });
        let mut writes = Vec::from_iter(writes);
        if writes.is_empty() {
            return Ok(());
        }
        let names = text_array(writes.chunk_by(|one, next| one.0 == next.0).map(|it| path_sql(it[0].0)));
        let tests =
            WRITE_TESTS.map(|(privilege, test)| format!("pg_catalog.{test}(relation, '{privilege}')")).join(", ");
        let rights = self.one_reply(
            role,
            format!(
                "select array(select array[{tests}] from pg_catalog.unnest({names}) with ordinality as t(name, place), \
            pg_catalog.to_regclass(name) as relation order by place)"
            ),
        )?;
        let is_refused = Vec::from_iter(elements_of(&rights).map(|it| it.as_deref() == Some("f")));
        for (writes, is_refused) in
            writes.chunk_by_mut(|one, next| one.0 == next.0).zip(is_refused.chunks(WRITE_TESTS.len()))
        {
            for (_, privilege, is_open) in writes {
                **is_open =
                    !WRITE_TESTS.iter().zip(is_refused).any(|(test, is_refused)| test.0 == *privilege && *is_refused);
            }
        }
        Ok(())
    }

    /// It is empty if the query fails, and then every question is tried.
    fn one_reply(&self, role: &str, query: String) -> Result<String, Problem> {
        Ok(self.run(Some(role), [query].into_iter())?.pop().and_then(Result::ok).unwrap_or_default())
    }

    fn try_each<'q>(
        &self,
        role: &str,
        questions: impl Iterator<Item = &'q Question<'q>>,
    ) -> Result<Vec<Reply>, Problem> {
        let known = &mut *self.known.borrow_mut();
        let statement = |question| match self.plan_key(question).map(|key| (key, known.plans.get(&key))) {
            None => (self.query(question), None),
            Some((_, Some(name))) => (format!("execute {name}"), None),
            Some((key, None)) => {
                known.plans_named += 1;
                let name = format!("bokashi_{}", known.plans_named);
                (format!("prepare {name} as {}; execute {name}", self.query(question)), Some((key, name)))
            }
        };
        let (statements, prepared): (Vec<_>, Vec<_>) = questions.map(statement).unzip();
        let replies = self.run(Some(role), statements.into_iter())?;
        known
            .plans
            .extend(prepared.into_iter().zip(&replies).filter_map(|(plan, reply)| plan.filter(|_| reply.is_ok())));
        Ok(replies)
    }

    /// `None` unless one plan serves every reader. The server checks the rights on a view each time that it runs a plan,
    /// and a masked view asks for its reader only then. But others' SQL could ask while it is being planned.
    fn plan_key(&self, question: &Question) -> Option<PlanKey> {
        let Question::Rows(view, Sample { relation, filter: None, skip, rows }) = *question else { return None };
        let table = &self.catalog.relations[relation];
        let is_all_ours = table.kind == 'r' && !table.has_row_security && self.intact_views.contains(view);
        // A pooler could lend the session, with its prepared statements, to another client.
        (is_all_ours && !self.live.session.is_pooled()).then_some((relation, skip, rows))
    }
}
