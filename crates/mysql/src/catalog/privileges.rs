//! What the login may see of a database. The catalog leaves out the rest, and does not say so.

use std::collections::BTreeSet;

use bokashi_policy::{Code, Problem};

use crate::connect::{Failure, Session};
use crate::statement::{Quoting, code};
use crate::{exact_text, literal};

const ALL: &str = "ALL PRIVILEGES";

/// Those that cover the whole of the session's database.
pub(crate) struct Privileges {
    held: BTreeSet<String>,
    reads_all_routines: bool,
}

impl Privileges {
    pub fn of(session: &Session) -> Result<Privileges, Failure> {
        let (mut on_server, mut on_database) = (BTreeSet::new(), BTreeSet::new());
        let mut revoked = BTreeSet::new();
        for line in session.column("show grants")? {
            let Some((verb, (list, rest))) = line.split_once(' ').and_then(|it| Some((it.0, it.1.split_once(" ON ")?)))
            else {
                continue;
            };
            let (names, object) = (list.split(',').map(|it| it.trim().to_owned()), Quoting::default().standard(rest));
            match &code(&object)[..] {
                _ if rest.starts_with("*.* ") => on_server.extend(names),
                // A database's name in a grant is a pattern.
                [pattern, ..] if object[pattern.span.end..].starts_with(".* ") => {
                    let test = format!("select database() like {}", exact_text(&literal(&pattern.value())));
                    if session.value(&test)? == "1" {
                        if verb == "REVOKE" { &mut revoked } else { &mut on_database }.extend(names);
                    }
                }
                _ => {}
            }
        }
        let reads_all_routines = match session.is_mariadb {
            true => session.prepare("select 1 from mysql.proc").is_ok(),
            false => on_server.contains("SELECT") || on_server.contains("SHOW_ROUTINE"),
        };
        Ok(Privileges { held: &(&on_server - &revoked) | &on_database, reads_all_routines })
    }

    fn has_any(&self, names: &[&str]) -> bool {
        names.iter().chain([&ALL]).any(|it| self.held.contains(*it))
    }

    /// Whether it may create a function whatever the binary log's settings.
    pub fn is_super(&self) -> bool {
        self.held.contains("SUPER")
    }

    pub fn hidden_tables(&self) -> Option<Problem> {
        let problem = Code::NotCopied
            .warning("the login lacks SELECT on the whole database, so any tables that it cannot see are not copied");
        (!self.has_any(&["SELECT"])).then(|| problem.help("grant it on the source"))
    }

    pub fn hidden_triggers(&self) -> Option<Problem> {
        let problem = Code::NotCopied.warning("the login lacks the privilege TRIGGER, so any triggers are not copied");
        (!self.has_any(&["TRIGGER"])).then(|| problem.help("grant it on the source"))
    }

    pub fn hidden_routines(&self) -> Option<Problem> {
        let problem =
            Code::NotCopied.warning("the login may not list routines, so any functions and procedures are not copied");
        let may_list = self.reads_all_routines || self.has_any(&["EXECUTE", "ALTER ROUTINE", "CREATE ROUTINE"]);
        (!may_list).then(|| problem.help("grant it SHOW_ROUTINE on MySQL, or SELECT on mysql.proc on MariaDB"))
    }
}
