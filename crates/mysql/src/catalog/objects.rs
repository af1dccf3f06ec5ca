//! Views, routines and triggers.

use bokashi_connector::parents_first;
use bokashi_policy::{Code, Problem};

use crate::connect::{Failure, SQL_MODE, Session};
use crate::statement::{Quoting, relations_read};
use crate::{ident, literal};

/// In the order in which they can be created.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ObjectKind {
    Function,
    Procedure,
    View,
    Trigger,
}

/// One of them, by its name alone.
#[derive(Clone)]
pub(crate) struct ObjectName {
    pub kind: ObjectKind,
    pub name: String,
    /// A trigger's.
    pub table: String,
}

#[derive(Clone)]
pub(crate) struct Object {
    pub id: ObjectName,
    /// In standard quoting.
    pub sql: String,
    /// It runs with these two, as it was created with them.
    sql_mode: String,
    collation: String,
}

impl ObjectKind {
    pub fn word(self) -> &'static str {
        match self {
            ObjectKind::Function => "function",
            ObjectKind::Procedure => "procedure",
            ObjectKind::View => "view",
            ObjectKind::Trigger => "trigger",
        }
    }
}

impl ObjectName {
    /// Those that the login may see. Triggers come in the order in which they fire.
    pub fn all(session: &Session, database: &str) -> Result<Vec<ObjectName>, Failure> {
        let lists = [
            (
                ObjectKind::Function,
                "routine_name, '' from information_schema.routines where routine_type = 'FUNCTION' and routine_schema",
                "1",
            ),
            (
                ObjectKind::Procedure,
                "routine_name, '' from information_schema.routines where routine_type = 'PROCEDURE' and routine_schema",
                "1",
            ),
            (
                ObjectKind::View,
                "table_name, '' from information_schema.tables where table_type = 'VIEW' and table_schema",
                "1",
            ),
            (
                ObjectKind::Trigger,
                "trigger_name, event_object_table from information_schema.triggers where trigger_schema",
                "2, action_order, 1",
            ),
        ];
        let mut all = Vec::new();
        for (kind, list, order) in lists {
            let rows = session.rows(&format!("select {list} = {} order by {order}", literal(database)))?;
            all.extend(rows.into_iter().map(|[name, table]| ObjectName { kind, name, table }));
        }
        Ok(all)
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.kind.word(), self.name)
    }

    pub fn removal(&self) -> String {
        format!("drop {} if exists {}", self.kind.word(), ident(&self.name))
    }

    /// In the session's database.
    pub fn read(&self, session: &Session) -> Result<Object, Problem> {
        let shown = session.rows(&format!("show create {} {}", self.kind.word(), ident(&self.name)));
        let (sql_mode, sql, collation) = match shown.map_err(|it| it.within(self.label()))?.pop().unwrap_or_default() {
            [_, sql, _, collation, _] if self.kind == ObjectKind::View => (SQL_MODE.into(), sql, collation),
            [_, sql_mode, sql, _, collation] => (sql_mode, sql, collation),
        };
        if sql.is_empty() {
            let problem = Code::PermissionDenied.error(format!("the login may not read the {}", self.label()));
            return Err(problem.help("grant it SHOW_ROUTINE on MySQL, or SELECT on mysql.proc on MariaDB"));
        }
        Ok(Object { id: self.clone(), sql: Quoting::of(&sql_mode).standard(&sql), sql_mode, collation })
    }
}

impl Object {
    /// Each comes after those that it needs.
    pub fn read_all(session: &Session, names: &[ObjectName]) -> Result<Vec<Object>, Problem> {
        let all = names.iter().map(|it| it.read(session)).collect::<Result<Vec<_>, _>>()?;
        let view_named = |name: String| all.iter().position(|it| it.id.kind == ObjectKind::View && it.id.name == name);
        let needs = Vec::from_iter(all.iter().map(|it| match it.id.kind {
            ObjectKind::View => relations_read(&it.sql).into_iter().filter_map(view_named).collect(),
            _ => Vec::new(),
        }));
        let mut order = parents_first(all.len(), |at| needs[at].iter().copied());
        order.sort_by_key(|&at| all[at].id.kind);
        Ok(order.into_iter().map(|at| all[at].clone()).collect())
    }

    /// The settings that it needs, its own statement, and the settings of a session again.
    pub fn statements(&self) -> [String; 3] {
        [
            format!("set sql_mode = {}, collation_connection = {}", literal(&self.sql_mode), literal(&self.collation)),
            Quoting::of(&self.sql_mode).native(&self.sql),
            format!("set names utf8mb4, sql_mode = '{SQL_MODE}'"),
        ]
    }

    pub fn create(&self, session: &Session) -> Result<(), Problem> {
        let [before, statement, after] = self.statements();
        let created = session.execute(&before).and_then(|()| session.execute(&statement));
        created.and(session.execute(&after)).map_err(|failure| failure.within(self.id.label()))
    }
}
