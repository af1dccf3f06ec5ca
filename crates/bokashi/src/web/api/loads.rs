//! An operator's loads, the preview of a file, and the load itself.

use axum::Json;
use axum::body::Body;
use axum::extract::Query;
use bokashi_connector::ReadOptions;
use bokashi_connector::load::Flaw;
use bokashi_jobs::Problems;
use bokashi_jobs::load::{self, Report, Request};
use bokashi_mask::DateOrder;
use bokashi_policy::{Code, Problem, Reason};
use serde::Deserialize;
use serde_json::{Value, json};

use super::refusal::{described, log};
use super::{Refusal, Visitor};
use crate::web::attempts::Attempt;
use crate::web::upload::Upload;

#[derive(Deserialize)]
pub(super) struct Order {
    load: String,
    file: String,
    /// Else it is a preview.
    #[serde(default)]
    commit: bool,
    encoding: Option<String>,
    date_order: Option<String>,
}

impl Order {
    fn options(&self) -> Result<ReadOptions, Problem> {
        let encoding =
            self.encoding.as_deref().map(str::parse).transpose().map_err(|it| Code::InvalidArgument.error(it))?;
        let date_order = match self.date_order.as_deref() {
            None => None,
            Some("dmy") => Some(DateOrder::DayFirst),
            Some("mdy") => Some(DateOrder::MonthFirst),
            Some(_) => return Err(Code::InvalidArgument.error("the date order is neither dmy nor mdy")),
        };
        Ok(ReadOptions { encoding, date_order, ..ReadOptions::default() })
    }
}

pub(super) async fn list(visitor: Visitor) -> Result<Json<Value>, Refusal> {
    visitor
        .run(|Visitor { site, login, .. }| {
            let mut own = Vec::new();
            for (name, history) in login.loads()? {
                let Ok(rules) = site.settings.project.policy.load(&name) else { continue };
                let table = rules.table.as_ref().map(ToString::to_string);
                own.push(json!({ "name": name, "table": table, "history": history }));
            }
            Ok(Json(json!({ "user": login.user(), "loads": own, "upload_megabytes": site.settings.upload_megabytes })))
        })
        .await
}

/// The file comes again for the load itself, so nothing is kept in between.
pub(super) async fn upload(visitor: Visitor, Query(order): Query<Order>, body: Body) -> Result<Json<Value>, Refusal> {
    let (site, options) = (visitor.site.clone(), order.options()?);
    let attempt = order.commit.then(|| site.attempts.begin(visitor.login.user(), &order.load, &order.file));
    let turn = site.uploads.clone().acquire_owned().await;
    let upload = Upload::receive(&order.file, body, site.settings.upload_megabytes).await?;
    visitor
        .run(move |visitor| {
            let _turn = turn;
            attempt.iter().for_each(Attempt::note_arrival);
            let answer = run(visitor, &order, options, &upload);
            if let Some(attempt) = attempt {
                let failure = |it| json!({ "ok": false, "report": { "loaded": false }, "problems": [described(&it)] });
                attempt.finish(answer.clone().unwrap_or_else(failure));
            }
            Ok(Json(answer?))
        })
        .await
}

fn run(visitor: &Visitor, order: &Order, options: ReadOptions, upload: &Upload) -> Result<Value, Problem> {
    let ((project, place), login) = (visitor.served(), &visitor.login);
    let (name, files, is_dry) = (&order.load, std::slice::from_ref(&upload.path), !order.commit);
    let rules = project.policy.load(name).ok();
    let Some(mut loader) = rules.map(|rules| login.loader(name, rules, is_dry)).transpose()?.flatten() else {
        return Err(Code::PermissionDenied.error("this is not one of your loads").because(Reason::NotYourLoad));
    };
    let (request, mut problems) = (Request { name, files, options, is_dry, is_attended: true }, Problems::default());
    // The server's own key must not enter an operator's session.
    let mut report = load::run(project, (&place.targets, None), &mut *loader, &request, &mut problems)
        .unwrap_or_else(|_| Report::unloaded(&request));
    let (is_ok, mut problems) = (problems.stop_on_error().is_ok(), problems.into_vec());
    problems.retain(|problem| !report.bad_rows.iter().any(|flaw| flaw.problem() == *problem));
    for problem in &mut problems {
        problem.message = upload.shown(&problem.message);
    }
    problems.iter().filter(|it| it.code != Code::MoreProblems).for_each(|it| log(Some(login.user()), it));
    report.files.clear();
    for flaw in &mut report.bad_rows {
        (flaw.file, flaw.cause) = (upload.shown(&flaw.file), upload.shown(&flaw.cause));
    }
    let flaw = |flaw: &Flaw| {
        let mut it = described(&flaw.problem());
        it["column"] = json!(flaw.column);
        it
    };
    Ok(json!({
        "ok": is_ok, "report": report, "problems": Vec::from_iter(problems.iter().map(described)),
        "row_problems": Vec::from_iter(report.bad_rows.iter().map(flaw)), "previews": report.previews,
    }))
}
