//! The audit trail: a table for each database in the private schema, the loads' history, and Snowflake's record of reads.

use bokashi_connector::trail::{Deed, Event, Read, Trail};
use bokashi_policy::{Code, Problem};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::admin_schema::AdminSchema;
use crate::catalog::{Grant, Table};
use crate::connect::{Failure, Row, Session};
use crate::load::history_name;
use crate::{in_utc, literal, parts_of};

pub(super) const ACCESS_HISTORY: &str = "snowflake.account_usage.access_history";

pub(super) struct TrailTable<'a> {
    pub home: &'a AdminSchema,
    pub database: &'a str,
}

#[derive(Deserialize)]
struct Stored {
    moment: String,
    #[serde(default)]
    login: String,
    kind: String,
    summary: String,
    detail: String,
}

#[derive(Deserialize)]
struct Loaded {
    moment: String,
    #[serde(default)]
    loaded_by: String,
    load_name: String,
    outcome: String,
    files: String,
    digests: String,
    rows_read: Option<String>,
    inserted: Option<String>,
    updated: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Accessed {
    #[serde(default)]
    object_name: String,
    columns: Option<Vec<AccessedColumn>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessedColumn {
    column_name: Option<String>,
}

fn parsed(text: &str) -> Json {
    serde_json::from_str(text).unwrap_or_default()
}

impl TrailTable<'_> {
    pub fn name(&self) -> String {
        format!("AUDIT_{}", self.database)
    }

    pub fn sql(&self) -> String {
        self.home.private_object(&self.name())
    }

    pub fn creating(&self) -> String {
        let columns = "happened_at timestamp_ltz, login varchar, kind varchar, summary varchar, detail varchar";
        format!("create table if not exists {} ({columns})", self.sql())
    }

    /// It lacks only the kind, the summary and the detail.
    pub fn adding(&self) -> String {
        format!("insert into {} select current_timestamp(), current_user(),", self.sql())
    }

    pub fn recording(&self, Deed { kind, summary, detail }: &Deed) -> [String; 2] {
        [
            self.creating(),
            format!("{} {}, {}, {}", self.adding(), literal(kind), literal(summary), literal(&detail.to_string())),
        ]
    }

    pub fn exists(&self, session: &Session) -> Result<bool, Failure> {
        Ok(!self.home.schema.is_empty() && self.home.private_tables(session)?.contains(&self.name()))
    }

    pub fn record(&self, session: &Session, deed: &Deed) -> Result<(), Failure> {
        let [create, insert] = self.recording(deed);
        session.execute(&create).and_then(|()| session.execute_once(&insert))
    }

    pub fn may_read(&self, session: &Session) -> Result<bool, Failure> {
        let grants = Grant::on(session, &format!("schema {}", self.home.sql()))?;
        Ok(grants.iter().any(|it| it.is_ownership() && session.holds(&it.grantee()).is_ok_and(|it| it)))
    }

    pub fn read(&self, session: &Session) -> Result<Trail, Problem> {
        let (home, mut trail) = (self.home, Trail::default());
        // Else a role that may not read the trail would be told that it is empty.
        if !self.may_read(session)? {
            let problem = Code::PermissionDenied.error(format!("`{}` may not read the audit trail", session.role));
            return Err(problem.help(format!("connect with the role that owns {home}")));
        }
        if self.exists(session)? {
            let query = format!(
                "select {} as moment, login, kind, summary, detail from {} order by happened_at",
                in_utc("happened_at"),
                self.sql()
            );
            let event = |it: Stored| Event {
                at: it.moment,
                login: it.login,
                kind: it.kind,
                summary: it.summary,
                detail: parsed(&it.detail),
            };
            trail.events.extend(session.rows(&query)?.into_iter().map(event));
            for object in [format!("schema {}", home.private_sql()), format!("table {}", self.sql())] {
                trail.is_unsealed |=
                    Grant::on(session, &object)?.iter().any(|it| !it.is_ownership() && it.grantee() != session.role);
            }
        }
        trail.events.extend(self.loads(session)?);
        trail.events.sort_by(|one, other| one.at.cmp(&other.at));
        trail.without_reads = match home.is_standard {
            true => Some("Reads are not recorded: ACCESS_HISTORY needs Enterprise edition.".into()),
            false => match session.execute(&format!("select 1 from {ACCESS_HISTORY} where false")) {
                Err(failure) if failure.is_denied() => Some(format!(
                    "Reads are in ACCESS_HISTORY, which `{0}` may not read. To add them: grant database role snowflake.governance_viewer to role {0}",
                    session.role
                )),
                answer => answer.map(|()| None)?,
            },
        };
        Ok(Trail { has_reads: trail.without_reads.is_none(), ..trail })
    }

    fn loads(&self, session: &Session) -> Result<Vec<Event>, Failure> {
        let (home, name) = (self.home, history_name(self.database));
        if !Table::list(session, &home.database, &home.schema)?.iter().any(|it| it.name == name) {
            return Ok(Vec::new());
        }
        let event = |it: Loaded| {
            let [read, inserted, updated] =
                [it.rows_read, it.inserted, it.updated].map(|it| it.and_then(|it| it.parse::<u64>().ok()));
            let (load, is_loaded, shown) = (it.load_name, it.outcome == "loaded", Option::unwrap_or_default);
            let summary = match is_loaded {
                true => format!(
                    "load {load}: {} rows read, {} inserted, {} updated",
                    shown(read),
                    shown(inserted),
                    shown(updated)
                ),
                false => format!("load {load} was refused"),
            };
            let detail = json!({
                "load": load, "files": parsed(&it.files), "digests": parsed(&it.digests), "is_loaded": is_loaded,
                "rows_read": read, "inserted": inserted, "updated": updated,
            });
            Event { at: it.moment, login: it.loaded_by, kind: "load".into(), summary, detail }
        };
        let query = format!("select {} as moment, * from {}", in_utc("loaded_at"), home.object(&name));
        Ok(session.rows(&query)?.into_iter().map(event).collect())
    }

    /// Those of the database's tables, through whatever views. No query's text is read.
    pub fn reads(&self, session: &Session, since: &str, found: &mut dyn FnMut(Read)) -> Result<(), Failure> {
        let objects = "to_json(base_objects_accessed)";
        // The name's quotes and backslashes are escaped there.
        let longest = self.database.split(['"', '\\']).max_by_key(|it| it.len()).unwrap_or_default();
        let query = format!(
            "select {}, user_name, {objects} from {ACCESS_HISTORY} where query_start_time >= to_timestamp_tz({}) and contains({objects}, {})",
            in_utc("query_start_time"),
            literal(since),
            literal(longest)
        );
        for chunk in session.chunks(&query)? {
            for Row(cells) in chunk? {
                let Ok([Some(at), Some(login), Some(objects)]) = <[_; 3]>::try_from(cells) else { continue };
                let objects = serde_json::from_str::<Vec<Json>>(&objects).unwrap_or_default().into_iter();
                for Accessed { object_name, columns } in objects.filter_map(|it| serde_json::from_value(it).ok()) {
                    if let [database, schema, name] = &parts_of(&object_name)[..]
                        && database == self.database
                    {
                        // A record that was cut short may have read any column.
                        let columns = columns.and_then(|all| all.into_iter().map(|it| it.column_name).collect());
                        found(Read {
                            at: at.clone(),
                            login: login.clone(),
                            table: format!("{schema}.{name}"),
                            columns,
                        });
                    }
                }
            }
        }
        Ok(())
    }
}
