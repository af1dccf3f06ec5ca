//! A table that stands in a destination while its views, routines and triggers are replaced, and stays if that is cut
//! short. It lists the tables of the copy that was at work.

use bokashi_connector::{Target, joined};
use bokashi_policy::{Code, Problem, listed};

use super::Blueprint;
use crate::connect::{Failure, Session};
use crate::{literal, qualified};

pub(crate) const INCOMPLETE: &str = "bokashi_copy_incomplete";

/// In the session's database.
pub(super) fn create(session: &Session, blueprint: &Blueprint) -> Result<(), Failure> {
    let marks = blueprint.tables.iter().map(|it| &it.mark);
    let rows = joined(marks.map(|it| format!("({}, {})", literal(&it.table), literal(&it.from))));
    session.execute(&format!(
        "create table {INCOMPLETE} (name varchar(64) not null primary key, source text not null) \
         engine = InnoDB character set utf8mb4 collate utf8mb4_bin"
    ))?;
    if rows.is_empty() { Ok(()) } else { session.execute(&format!("insert into {INCOMPLETE} values {rows}")) }
}

/// A copy of other tables would take the marker away, and bring back none of what is missing.
pub(super) fn require_repair(
    session: &Session,
    database: &str,
    blueprint: &Blueprint,
    target: Target,
) -> Result<(), Problem> {
    let is_copied = |[name, source]: &[String; 2]| {
        blueprint.tables.iter().any(|it| it.mark.from == *source && (target.is_whole || it.mark.table == *name))
    };
    let rows = session.rows(&format!("select name, source from {}", qualified(database, INCOMPLETE)))?;
    let others = listed(rows.iter().filter(|it| !is_copied(it)).map(|[name, source]| format!("{source}.{name}")));
    let problem =
        Code::UnknownOutcome.error(format!("an earlier copy into it was cut short, and had these too: {others}"));
    if others.is_empty() { Ok(()) } else { Err(problem.help(way_out())) }
}

pub(crate) fn cut_short() -> Problem {
    let problem = "a copy into it is at work or was cut short, so it may lack views, routines or triggers";
    Code::UnknownOutcome.error(problem).help(way_out())
}

fn way_out() -> String {
    format!("run that copy again with `--replace`, or drop the table `{INCOMPLETE}` to do without them")
}
