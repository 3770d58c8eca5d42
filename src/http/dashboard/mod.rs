//! The dashboard's files, compiled in. The page loads nothing from anywhere else.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;

use super::App;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const FILES: [(&str, &str, &str); 1] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
];

pub(super) fn routes() -> Router<Arc<App>> {
    FILES.into_iter().fold(Router::new(), |router, (path, media_type, text)| {
        let headers = [
            ("content-type", media_type),
            ("content-security-policy", POLICY),
            ("x-content-type-options", "nosniff"),
            ("cache-control", "no-cache"),
        ];
        router.route(path, get(async move || (headers, text)))
    })
}
