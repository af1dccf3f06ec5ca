//! The page's files, which are built into the program.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const JSON: &str = "application/json";

const FILES: &[(&str, &str, &str)] = &[
    ("/", HTML, include_str!("page/index.html")),
    // The look that all of bokashi's pages share.
    ("/base.css", CSS, include_str!("../cli/page.css")),
    ("/page.css", CSS, include_str!("page/page.css")),
    ("/page.js", SCRIPT, include_str!("page/page.js")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/words.js", SCRIPT, include_str!("page/words.js")),
    ("/problems.js", SCRIPT, include_str!("page/problems.js")),
    ("/loads.js", SCRIPT, include_str!("page/loads.js")),
    ("/outcome.js", SCRIPT, include_str!("page/outcome.js")),
    ("/preview.js", SCRIPT, include_str!("page/preview.js")),
    ("/elevations.js", SCRIPT, include_str!("page/elevations.js")),
    ("/trail.js", SCRIPT, include_str!("page/trail.js")),
    ("/words/en.json", JSON, include_str!("page/words/en.json")),
    ("/words/ja.json", JSON, include_str!("page/words/ja.json")),
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |routes, &(path, kind, text)| {
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
