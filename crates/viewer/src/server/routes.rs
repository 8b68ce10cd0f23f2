//! The server's routes. All are under the token, and all but the page's own files are JSON by POST.

use super::guard::{self, Guard};
use super::{Served, Source, StartPage, files, settings};
use crate::page;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use flarewalk_query::Measure;
use flarewalk_query::page::Profile;
use flarewalk_query::page::wire::{Hello, Launch, Query};
use flarewalk_recording::Process;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

type Shared = State<Arc<Served>>;

/// Room for a choice among hundreds of thousands of threads.
const MAX_REQUEST_BYTES: usize = 16 << 20;

pub fn router(guard: Arc<Guard>, served: Arc<Served>) -> Router {
    let file = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
    };
    let routes = [
        ("", get(index)),
        ("viewer.js", file("text/javascript; charset=utf-8", page::SCRIPT)),
        ("viewer.css", file("text/css; charset=utf-8", page::STYLE)),
        ("api/hello", post(hello)),
        ("api/query", post(query)),
        ("api/history", post(history)),
        ("api/settings", post(|Json(changes)| answer(move || settings::store(changes)))),
        ("api/checkout", post(checkout)),
        ("api/folder", post(folder)),
        ("api/processes", post(|s| start(s, |page| page.recorder.processes()))),
        ("api/record", post(record)),
        ("api/status", post(|s| start(s, |page| Ok(page.recorder.status())))),
        ("api/stop", post(|s| order(s, |page| page.recorder.stop()))),
        ("api/kill", post(|s| order(s, |page| page.recorder.kill()))),
    ];
    let add = |router: Router<_>, (path, handler)| {
        router.route(&format!("/{}/{path}", guard.token), handler)
    };
    (routes.into_iter().fold(Router::new(), add))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(middleware::from_fn_with_state(guard, guard::check))
        .with_state(served)
}

async fn index() -> Html<String> {
    let (head, body) = (page::HEAD, page::BODY);
    Html(format!(
        r#"{head}<link rel="stylesheet" href="viewer.css">{body}<script src="viewer.js"></script>"#
    ))
}

async fn hello(State(served): Shared) -> Response {
    let start_page = matches!(served.source, Source::StartPage(_));
    let folder = matches!(served.source, Source::Archive(_));
    answer(move || {
        let (windows, max_rate_hz) = (cfg!(windows), Process::MAX_RATE_HZ);
        Ok(Hello { start_page, folder, windows, max_rate_hz, settings: settings::load() })
    })
    .await
}

#[derive(Deserialize)]
struct Asked {
    file: String,
    /// Of a folder, in time since 1970.
    span: Option<[u64; 2]>,
    query: Query,
}

async fn query(State(served): Shared, Json(Asked { file, span, query }): Json<Asked>) -> Response {
    off_thread(move || {
        let answer =
            |profile: &Profile| profile.answer(&query, &|file| served.checkouts.text(file));
        match (&served.source, span) {
            (Source::Fixed(profile), _) => answer(profile),
            (Source::StartPage(page), None) => {
                answer(&*page.files.get(&file, query == Query::Overview)?)
            }
            (source, span) => {
                answer(&*source.archive(&file)?.range(span.unwrap_or([0, u64::MAX]))?)
            }
        }
    })
    .await
}

async fn history(
    State(served): Shared,
    Json((file, measure)): Json<(String, Measure)>,
) -> Response {
    answer(move || served.source.archive(&file)?.history(measure)).await
}

async fn checkout(State(served): Shared, Json(folder): Json<String>) -> Response {
    answer(move || served.checkouts.add(files::resolve("".as_ref(), &folder)?)).await
}

async fn folder(source: Shared, Json((listed, typed)): Json<(String, String)>) -> Response {
    start(source, move |_| files::list(listed.as_ref(), &typed)).await
}

async fn record(source: Shared, Json(launch): Json<Launch>) -> Response {
    start(source, move |page| page.recorder.start(&launch)).await
}

async fn order(source: Shared, work: fn(&StartPage)) -> Response {
    start(source, move |page| {
        work(page);
        Ok(())
    })
    .await
}

/// Does what only the start page may.
async fn start<T: Serialize>(
    State(served): Shared,
    work: impl FnOnce(&StartPage) -> Result<T, String> + Send + 'static,
) -> Response {
    answer(move || match &served.source {
        Source::StartPage(page) => work(page),
        _ => Err("Run `flarewalk view` with no file for the start page.".into()),
    })
    .await
}

async fn answer<T: Serialize>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Response {
    off_thread(move || serde_json::to_vec(&work()?).map_err(|error| error.to_string())).await
}

/// An error is a sentence for the page to show.
async fn off_thread(work: impl FnOnce() -> Result<Vec<u8>, String> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(work).await {
        Ok(Ok(json)) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Ok(Err(message)) => (StatusCode::BAD_REQUEST, message).into_response(),
        Err(panic) => (StatusCode::INTERNAL_SERVER_ERROR, panic.to_string()).into_response(),
    }
}
