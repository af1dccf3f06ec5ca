//! The account as which a copy's triggers run, where the login that makes the copy can also reach the source.
//!
//! A trigger always has its definer's rights, and so does all that it calls. Whoever may replace a routine or a view
//! in the copy could thus read the source.

use bokashi_connector::structure::edited;
use bokashi_connector::{digest, key};
use bokashi_policy::{Code, Problem};

use super::Destination;
use super::marks::MARK_TABLE;
use crate::connect::Session;
use crate::statement::code;
use crate::{ident, literal};

const RIGHTS: &str = "select, insert, update, delete, execute, trigger, create temporary tables";

/// It cannot sign in, and has rights in one database.
pub(super) struct Definer {
    user: String,
}

impl Definer {
    pub fn of(database: &str) -> Definer {
        Definer { user: format!("bokashi_copy_{}", &digest(database)[..16]) }
    }

    fn account(&self) -> String {
        format!("{}@'localhost'", literal(&self.user))
    }

    pub fn creation(&self, session: &Session, database: &str) -> Result<String, Problem> {
        // A database's name in a grant is a pattern, unless MySQL has `partial_revokes`.
        let pattern = match session.value("select @@partial_revokes").is_ok_and(|it| it == "1") {
            true => database.into(),
            false => database.replace('\\', r"\\").replace('_', r"\_").replace('%', r"\%"),
        };
        // A server's rules may ask for a password, even of a locked account.
        let (account, password) = (self.account(), literal(&format!("Aa1!{}", key::drawn()?.expose())));
        Ok(format!(
            "create user if not exists {account} identified by {password} account lock; grant {RIGHTS} on {}.* to {account}",
            ident(&pattern)
        ))
    }

    /// Takes and gives a trigger's statement in standard quoting.
    pub fn adopt(&self, sql: &str) -> String {
        let code = code(sql);
        let head = code.first().zip(code.iter().find(|it| it.is("trigger")));
        let clause = format!(" DEFINER=\"{}\"@\"localhost\" ", self.user);
        edited(sql, Vec::from_iter(head.map(|(create, trigger)| (create.span.end..trigger.span.start, clause))))
    }
}

impl Destination<'_> {
    /// Whether the login may do all that it takes. It is tried on another account, in the staging database.
    pub(super) fn try_definer(&self) -> Result<(), Problem> {
        let (session, stand_in) = (&self.session, Definer::of(&self.beside("new")));
        let (creation, account) = (stand_in.creation(session, &self.address.database)?, stand_in.account());
        let tried = session.execute(&format!(
            "{creation}; create definer = {account} trigger {MARK_TABLE} before delete on {MARK_TABLE} for each row do 1; \
             drop trigger {MARK_TABLE}"
        ));
        let removed = session.execute(&format!("drop user if exists {account}"));
        tried.and(removed).map_err(|failure| match failure.is_lost_connection() || failure.needs_trust() {
            true => failure.problem,
            false => Code::UnsafeDestination
                .error(format!(
                    "the copy's triggers would run as `{}`, who can reach the source, and no account can be made for them: {}",
                    self.address.user, failure.problem.message
                ))
                .help("connect to the destination as a login that has no grant on the source, or as an administrator"),
        })
    }
}
