//! The dashboard's files, compiled in. The page loads nothing from anywhere else.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;

use super::App;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/dashboard/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/dashboard/api.js", SCRIPT, include_str!("api.js")),
    ("/dashboard/charts.js", SCRIPT, include_str!("charts.js")),
    ("/dashboard/dom.js", SCRIPT, include_str!("dom.js")),
    ("/dashboard/format.js", SCRIPT, include_str!("format.js")),
    ("/dashboard/main.js", SCRIPT, include_str!("main.js")),
    ("/dashboard/playground.js", SCRIPT, include_str!("playground.js")),
    ("/dashboard/quality.js", SCRIPT, include_str!("quality.js")),
    ("/dashboard/status.js", SCRIPT, include_str!("status.js")),
    ("/dashboard/traffic.js", SCRIPT, include_str!("traffic.js")),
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
