//! Errors as RFC 9457 problem details. Each code gets its status here and nowhere else.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::record::FaultCode;
use crate::service::{Code, Error};

fn status(code: Code) -> StatusCode {
    use {Code::*, FaultCode::*};
    match code {
        InvalidQuery | InvalidHeader | InvalidBody | Example(InvalidJson | InvalidUtf8) => StatusCode::BAD_REQUEST,
        Unauthorized => StatusCode::UNAUTHORIZED,
        Forbidden => StatusCode::FORBIDDEN,
        NotFound | ModelNotFound | SnapshotNotFound | ClassNotFound | Example(UnknownId) => StatusCode::NOT_FOUND,
        ModelElsewhere => StatusCode::MISDIRECTED_REQUEST,
        MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        BodyStalled => StatusCode::REQUEST_TIMEOUT,
        ModelExists | Conflict | IdempotencyConflict | Example(AlreadyLabelled) => StatusCode::CONFLICT,
        BodyTooLarge | AnswerTooLarge | AnswersNotRead | Example(LineTooLong | TooManyFeatures) => {
            StatusCode::PAYLOAD_TOO_LARGE
        }
        UnsupportedMediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        InvalidName | InvalidSpec | InvalidModelFile | TooManyModels | TooMuchMemory | Example(_) => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        Overloaded => StatusCode::TOO_MANY_REQUESTS,
        StorageUnavailable | ModelStopped | Recovering | ShuttingDown => StatusCode::SERVICE_UNAVAILABLE,
        DiskFull => StatusCode::INSUFFICIENT_STORAGE,
    }
}

/// The response for `error`, with the members of `more` beside the usual ones.
pub(super) fn problem(error: &Error, mut more: Value) -> Response {
    let status = status(error.code);
    (more["type"], more["title"], more["status"]) =
        (json!("about:blank"), json!(status.canonical_reason()), json!(status.as_u16()));
    (more["code"], more["detail"]) = (json!(error.code), json!(error.detail));
    let mut response =
        (status, [(header::CONTENT_TYPE, "application/problem+json")], format!("{more}\n")).into_response();
    let hint = match status.as_u16() {
        401 => Some((header::WWW_AUTHENTICATE, "Bearer")),
        429 | 503 | 507 if error.code != Code::ModelStopped => Some((header::RETRY_AFTER, "1")),
        _ => None,
    };
    response.headers_mut().extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        problem(&self, json!({}))
    }
}
