//! The HTTP edge: routes, access, limits and errors. Handlers decode, call the service and encode.

mod access;
mod body;
mod call;
mod dashboard;
mod examples;
mod models;
mod problem;
mod server;
mod spool;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

pub use access::{Access, Key, Role};
use axum::Router;
use axum::body::HttpBody;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
pub use server::{serve, tls_acceptor};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::service::{Action, Code, Error, Result, Service, blocking};

/// What all handlers share.
pub struct App {
    service: Arc<Service>,
    access: Access,
    streams: Arc<Semaphore>,
    /// A permit for each byte of large JSON bodies.
    buffered: Arc<Semaphore>,
    /// Where answers that are not being read wait.
    spool_dir: PathBuf,
    /// Cancelled when streams must end.
    closing: CancellationToken,
}

impl App {
    /// An app over `service`. Temporary files go to `spool_dir`.
    pub fn new(service: Arc<Service>, access: Access, spool_dir: PathBuf) -> Arc<Self> {
        let [streams, buffered] =
            [service.limits.streams, service.limits.buffered_bytes].map(|count| Arc::new(Semaphore::new(count)));
        Arc::new(Self { service, access, streams, buffered, spool_dir, closing: CancellationToken::new() })
    }
}

fn router(app: Arc<App>) -> Router {
    let mut router = Router::new();
    for prefix in ["", "/models/{name}"] {
        for (path, action) in [("learn", Action::Learn), ("predict", Action::Predict), ("label", Action::Label)] {
            router = router
                .route(&format!("{prefix}/{path}"), post(move |call| examples::handle(call, action, false)))
                .route(&format!("{prefix}/{path}/stream"), post(move |call| examples::handle(call, action, true)));
        }
        router =
            router.route(&format!("{prefix}/features"), post(|call| examples::handle(call, Action::Features, false)));
    }
    router
        .route("/models", get(models::list))
        .route("/models/{name}", get(models::show).put(models::declare).patch(models::patch).delete(models::delete))
        .route("/models/{name}/quality", get(models::quality))
        .route("/models/{name}/rejections", get(models::rejections))
        .route("/models/{name}/promote", post(models::promote))
        .route("/models/{name}/classes/{class}", delete(models::retire_class))
        .route("/models/{name}/snapshots", get(models::snapshots).post(models::take_snapshot))
        .route("/models/{name}/snapshots/{id}", get(models::download))
        .route("/models/{name}/snapshots/{id}/restore", post(models::restore))
        .route("/models/{name}/import", put(models::import))
        .route("/healthz", get(async || axum::Json(serde_json::json!({"status": "ok"}))))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route(
            "/openapi.yaml",
            get(async || ([(header::CONTENT_TYPE, "application/yaml")], include_str!("../../openapi.yaml"))),
        )
        .merge(dashboard::routes())
        .fallback(async || Code::NotFound.because("there is no such path; /openapi.yaml lists them"))
        .method_not_allowed_fallback(async || {
            Code::MethodNotAllowed.because("this path takes another method; see the Allow header")
        })
        .layer(middleware::from_fn_with_state(app.clone(), guard))
        .with_state(app)
}

/// Checks access before any handler runs, and counts the request.
async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (started, method, matched) =
        (Instant::now(), request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    let route = matched.as_ref().map_or("unmatched", MatchedPath::as_str);
    let has_body = !request.body().is_end_stream();
    let mut response = match app.access.check(route, &request) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let takes_body = match method {
        Method::POST => !["/snapshots", "/restore", "/promote"].iter().any(|ending| route.ends_with(ending)),
        _ => matches!(method, Method::PUT | Method::PATCH),
    };
    if has_body && !(takes_body && response.status().is_success()) {
        // A body that was not read ends the connection, and the client must know not to reuse it.
        response.headers_mut().insert(header::CONNECTION, header::HeaderValue::from_static("close"));
    }
    let is_usual =
        matches!(method, Method::GET | Method::POST | Method::PUT | Method::PATCH | Method::DELETE | Method::HEAD);
    let method = if is_usual { method.as_str() } else { "other" };
    app.service.telemetry.count_request(route, method, response.status().as_str(), started.elapsed());
    response
}

async fn ready(State(app): State<Arc<App>>) -> Result<Response, Error> {
    app.service.readiness().map(|()| axum::Json(serde_json::json!({"status": "ready"})).into_response())
}

async fn metrics(State(app): State<Arc<App>>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        blocking(move || app.service.metrics()).await,
    )
}
