//! Sends a statement, waits for it, and fetches its result.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::Failure;
use super::http::{Http, Reply, Retry};
use super::login::ServerSession;

const IN_PROGRESS: [&str; 2] = ["333333", "333334"];
const PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Row(pub Vec<Option<String>>);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome {
    query_id: Option<String>,
    get_result_url: Option<String>,
    query_result_format: Option<String>,
    rowtype: Option<Vec<Field>>,
    rowset: Option<Vec<Vec<Json>>>,
    chunks: Option<Vec<Chunk>>,
    chunk_headers: Option<BTreeMap<String, String>>,
    /// The key under which S3 keeps the chunks, where no headers are given.
    qrmk: Option<String>,
    /// These two answer a PUT.
    pub stage_info: Option<Json>,
    pub encryption_material: Option<Json>,
}

#[derive(Deserialize)]
struct Field {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk {
    url: String,
    row_count: usize,
}

/// Why a statement gave no outcome, and whether it may have run all the same.
pub(super) struct Setback {
    pub failure: Failure,
    pub was_started: bool,
}

impl ServerSession {
    /// The server runs a request's id only once. Even so, only what `can_repeat` is sent again after a lost answer.
    pub fn run(&self, sql: &str, bound: Option<&str>, can_repeat: bool) -> Result<Outcome, Setback> {
        let (mut body, id) = (json!({ "sqlText": sql }), Uuid::new_v4().to_string());
        bound.iter().for_each(|value| body["bindings"] = json!({ "1": { "type": "TEXT", "value": value } }));
        let request = |attempts: u32| {
            let again = Some(attempts).filter(|it| *it > 0);
            let request = self.http.client.post(self.account.at("/queries/v1/query-request"));
            request.query(&[("requestId", &id)]).query(&[("retryCount", again)]).json(&body)
        };
        let setback = |was_started| move |failure| Setback { failure, was_started };
        let mut reply: Reply<Outcome> =
            self.ask(if can_repeat { Retry::Always } else { Retry::IfUnread }, request).map_err(setback(true))?;
        let mut was_started = false;
        while reply.code.as_deref().is_some_and(|code| IN_PROGRESS.contains(&code)) {
            let path =
                reply.data.and_then(|it| it.get_result_url).ok_or_else(Failure::unexpected).map_err(setback(true))?;
            if std::mem::replace(&mut was_started, true) {
                std::thread::sleep(PAUSE);
            }
            reply = self.ask(Retry::Always, |_| self.http.client.get(self.account.at(&path))).map_err(setback(true))?;
        }
        let outcome = reply.data.unwrap_or_default();
        let failure = match outcome.query_result_format.as_deref() {
            _ if !reply.success => {
                let code = reply.code.unwrap_or("without a code".into());
                Failure::refused(code, &reply.message.unwrap_or_default(), outcome.query_id.as_deref())
            }
            Some(format) if !format.eq_ignore_ascii_case("json") => {
                Failure::other(format!("Snowflake sends its results as {format}, and bokashi reads only JSON"))
            }
            _ => return Ok(outcome),
        };
        Err(Setback { failure, was_started })
    }
}

fn rows(cells: Vec<Vec<Json>>) -> Vec<Row> {
    let text = |cell| match cell {
        Json::Null => None,
        Json::String(text) => Some(text),
        other => Some(other.to_string()),
    };
    cells.into_iter().map(|row| Row(row.into_iter().map(text).collect())).collect()
}

impl Outcome {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.rowtype.iter().flatten().map(|it| it.name.as_str())
    }

    /// The rows in the pieces in which the server keeps them.
    pub fn chunks(self, http: &Http) -> impl Iterator<Item = Result<Vec<Row>, Failure>> {
        let by_key = self.qrmk.map(|key| {
            let header = |name: &str| format!("x-amz-server-side-encryption-customer-{name}");
            BTreeMap::from([(header("algorithm"), "AES256".into()), (header("key"), key)])
        });
        let headers = self.chunk_headers.or(by_key).unwrap_or_default();
        let fetch = move |Chunk { url, row_count }| {
            let request = |_| headers.iter().fold(http.client.get(&url), |it, (name, value)| it.header(name, value));
            let (body, mut text) = (http.bytes(Retry::Always, request)?, vec![b'[']);
            // A proxy may drop the header that says so.
            match body.starts_with(&[0x1f, 0x8b]) {
                true => drop(MultiGzDecoder::new(&body[..]).read_to_end(&mut text).map_err(Failure::other)?),
                false => text.extend(body),
            }
            text.push(b']');
            let cells = serde_json::from_slice::<Vec<_>>(&text).ok().filter(|it| it.len() == row_count);
            cells.map(rows).ok_or_else(|| Failure::other("a part of Snowflake's result arrived damaged"))
        };
        let first = self.rowset.filter(|it| !it.is_empty()).map(|it| Ok(rows(it)));
        first.into_iter().chain(self.chunks.into_iter().flatten().map(fetch))
    }
}
