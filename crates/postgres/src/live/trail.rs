//! The audit trail.

use bokashi_access::LOAD_SCHEMA;
use bokashi_connector::digest;
use bokashi_connector::trail::{Deed, Trail};
use bokashi_policy::Problem;
use serde_json::json;

use super::Database;
use super::own_schema::{Seal, closing};
use crate::connect::{Conninfo, Failure, Session};
use crate::{AUDIT_SCHEMA, literal};

const DEFINITION: &str = include_str!("sql/trail.sql");
const LOGS_READS: &str = "exists (select from pg_settings where name = 'pgaudit.log' and setting ~* '(^|[ ,])(read|all)' and setting !~* '-read') \
    and exists (select from pg_settings where name = 'pgaudit.log_relation' and setting = 'on')";

fn adding(Deed { kind, summary, detail }: &Deed) -> String {
    format!("select bokashi_audit.record({}, {}, {})", literal(kind), literal(summary), literal(&detail.to_string()))
}

/// A copy starts no trail: its source may be anyone's database.
pub(crate) fn record_if_kept(info: &Conninfo, deed: &Deed) -> Result<(), Problem> {
    let session = Session::open(info)?;
    if session.value(&format!("to_regnamespace({}) is not null", literal(AUDIT_SCHEMA)))? {
        session.execute(&format!("begin read write; set local lock_timeout = '10s'; {}; commit", adding(deed)))?;
    }
    Ok(())
}

impl Database {
    pub(super) fn statements_to_record(&self, deed: &Deed) -> Result<Vec<String>, Failure> {
        let (seal, fingerprint) = (self.seal_of(AUDIT_SCHEMA)?, digest(DEFINITION));
        let mut statements = Vec::new();
        if !matches!(&seal, Seal::Intact(found) if *found == fingerprint) {
            statements.push(DEFINITION.trim().into());
            statements.extend(closing(AUDIT_SCHEMA, &fingerprint));
        }
        let restored = Deed::new("apply", "restored the trail's protection, which had been altered", json!({}));
        statements.extend(matches!(seal, Seal::Broken).then(|| adding(&restored)));
        statements.push(adding(deed));
        Ok(statements)
    }

    pub(super) fn add_to_trail(&self, deed: &Deed) -> Result<(), Failure> {
        let statements = self.statements_to_record(deed)?.join(";\n");
        self.session.execute("savepoint trail")?;
        let outcome = self.session.execute(&statements);
        self.session
            .execute(if outcome.is_ok() { "release trail" } else { "rollback to trail; release trail" })
            .and(outcome)
    }

    pub(super) fn read_trail(&self) -> Result<Trail, Failure> {
        let seal = self.seal_of(AUDIT_SCHEMA)?;
        let has_loads: bool = self.session.value(&format!(
            "exists (select from pg_class where relname = 'history' and relnamespace = to_regnamespace({}))",
            literal(LOAD_SCHEMA)
        ))?;
        let own = (!matches!(seal, Seal::Missing))
            .then_some("select at, login::text, kind, summary, detail, id from bokashi_audit.events");
        let sources = Vec::from_iter(own.into_iter().chain(has_loads.then_some(include_str!("sql/load_events.sql"))));
        let query = format!(
            r#"select to_char(e.at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') as at, login, kind, summary, detail
            from ({}) as e order by e.at, id"#,
            sources.join(" union all ")
        );
        Ok(Trail {
            events: if sources.is_empty() { Vec::new() } else { self.session.rows(&query)? },
            is_unsealed: matches!(seal, Seal::Broken),
            logs_reads: self.session.value(LOGS_READS)?,
            ..Trail::default()
        })
    }
}
