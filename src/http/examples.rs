//! The routes that carry examples: learn, predict, label and features, whole or as streams.

use std::pin::pin;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::json;

use super::Role;
use super::call::Call;
use super::problem::problem;
use super::spool::spool;
use crate::formats::{Decoder, Format, Roles, TableOptions, parse_delimiter};
use crate::record::{FaultCode, Rejection};
use crate::service::{Action, AnswerOptions, Code, Error, Job, Report, Result};

const LISTED_ERRORS: usize = 100;
const MAX_KEY_BYTES: usize = 255;

/// What a stream has come to so far.
#[derive(Default, Serialize)]
struct Summary {
    learned: u64,
    rejected: u64,
    skipped: u64,
    errors: Vec<Rejection>,
}

impl Summary {
    /// Counts a report, and returns its answers.
    fn add(&mut self, report: Report) -> Vec<u8> {
        self.learned += report.learned;
        self.skipped = (self.skipped + report.skipped).saturating_sub(report.refused_before);
        self.rejected += report.rejected.len() as u64 + report.refused_before;
        self.errors.extend(report.rejected.into_iter().take(LISTED_ERRORS - self.errors.len()));
        report.answers
    }
}

/// The format that the `Content-Type` names, and whether it makes any request a stream.
fn media_type(call: &Call) -> (Option<Format>, bool) {
    let value = call.header("content-type").unwrap_or_default();
    let is = |name: &str| value.split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case(name);
    match () {
        () if is("application/json") => (Some(Format::Json), false),
        () if is("application/x-ndjson") || is("application/jsonl") || is("application/ndjson") => {
            (Some(Format::Ndjson), true)
        }
        () if is("text/csv") => (Some(Format::Csv), false),
        () if is("text/tab-separated-values") => (Some(Format::Tsv), false),
        () => (None, false),
    }
}

fn job(call: &Call, mut action: Action, is_stream: bool, format: Option<Format>) -> Result<Job> {
    let own: &[&str] = match (action, is_stream) {
        (Action::Predict, _) => &["top", "remember", "explain"],
        (Action::Learn, true) => &["top", "predictions"],
        (Action::Learn, false) => &["top"],
        _ => &[],
    };
    let of_streams: &[&str] = if is_stream { &["format", "delimiter", "decimal", "date_order"] } else { &[] };
    let query = call.query(&[&["label", "weight", "id"], own, of_streams])?;
    if query.flag("remember")? {
        action = Action::Remember;
    }
    call.require(
        if matches!(action, Action::Predict | Action::Features) { Role::Predict } else { Role::Learn },
        call.model(),
    )?;

    let field =
        |role| query.get(role, |name| if name.is_empty() { Err("name a field".into()) } else { Ok(name.to_owned()) });
    let mut roles = Roles { label: field("label")?, weight: field("weight")?, id: field("id")? };
    if action == Action::Label {
        roles.id.get_or_insert_with(|| "id".into());
    }
    let table = TableOptions {
        delimiter: query.get("delimiter", parse_delimiter)?,
        decimal: query.choice("decimal")?,
        date_order: query.choice("date_order")?,
    };
    let format = query.choice("format")?.or(format).or(table.delimiter.map(|_| Format::Csv)).unwrap_or_default();
    let top = query.get("top", |top| {
        top.parse().ok().filter(|&top: &usize| top > 0).ok_or_else(|| "use a whole number from 1".into())
    })?;
    let options = AnswerOptions { top, explain: query.flag("explain")? };
    let is_answered =
        !is_stream || matches!(action, Action::Predict | Action::Remember) || query.flag("predictions")?;

    let key = call.header("idempotency-key").filter(|_| action != Action::Predict);
    if key.as_ref().is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
        return Err(
            Code::InvalidHeader.because(format!("an Idempotency-Key must have from 1 to {MAX_KEY_BYTES} bytes"))
        );
    }
    Ok(Job {
        model: call.model().to_owned(),
        action,
        decoder: Decoder { format, roles, table, ..Decoder::default() },
        answers: is_answered.then_some(options),
        key: key.map(Into::into),
    })
}

pub(super) async fn handle(mut call: Call, action: Action, is_stream_path: bool) -> Result<Response> {
    let (format, is_stream_type) = media_type(&call);
    let is_stream = is_stream_path || (is_stream_type && action != Action::Features);
    let job = job(&call, action, is_stream, format)?;
    if is_stream {
        return Box::pin(handle_stream(call, job)).await;
    } else if matches!(format, Some(Format::Csv | Format::Tsv)) {
        return Err(Code::UnsupportedMediaType.because("this path takes JSON; send a table to the /stream path"));
    }
    let (body, share) = call.whole_body().await?;
    let answer = call.app.service.handle_document(job, body).await?;
    let answer = if share.is_some() { Bytes::from_owner(Charged(answer, share)) } else { answer.into() };
    Ok(([(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))], Body::from(answer))
        .into_response())
}

/// An answer that keeps its request's share of memory until it has been sent.
struct Charged<T>(Vec<u8>, #[allow(dead_code)] T);

impl<T> AsRef<[u8]> for Charged<T> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

async fn handle_stream(mut call: Call, job: Job) -> Result<Response> {
    call.app.service.check_model(&job.model)?;
    let permit = call.stream_permit()?;
    let (has_answers, has_summary) = (job.answers.is_some(), matches!(job.action, Action::Learn | Action::Label));
    let (body, rest) = call.body_stream(true)?;
    let mut body = Box::pin(body.peekable());
    if has_answers && call.head.headers.contains_key(header::EXPECT) {
        // "100 Continue" is sent only if the body is read before the response starts.
        body.as_mut().peek().await;
    }
    let reports = call.app.service.handle_stream(job, body)?;
    if !has_answers {
        return Ok(summarise(reports).await);
    }
    let lines = stream::unfold(Some((Box::pin(reports), Summary::default())), move |state| async move {
        let (mut reports, mut summary) = state?;
        let error = match reports.next().await {
            Some(Ok(report)) => return Some((summary.add(report), Some((reports, summary)))),
            Some(Err(error)) => Some(error),
            None => None,
        };
        Some((last_line(has_summary.then_some(&summary), error), None))
    });
    let headers = [("content-type", "application/x-ndjson"), ("x-accel-buffering", "no")];
    Ok((headers, spool(call.app, lines, rest, permit)).into_response())
}

/// The summary, or the error that ended the stream, or both in one line.
fn last_line(summary: Option<&Summary>, error: Option<Error>) -> Vec<u8> {
    let mut line = json!(summary);
    if let Some(error) = error {
        line["error"] = json!(error);
    }
    if line.is_null() { Vec::new() } else { format!("{line}\n").into_bytes() }
}

async fn summarise(reports: impl Stream<Item = Result<Report>>) -> Response {
    let (mut reports, mut summary) = (pin!(reports), Summary::default());
    while let Some(report) = reports.next().await {
        match report {
            Ok(report) => _ = summary.add(report),
            Err(error) => return problem(&error, json!(summary)),
        }
    }
    if summary.rejected > 0 && summary.learned + summary.skipped == 0 {
        let first =
            summary.errors.first().map_or("when it was first sent".into(), |first| format!("starting with {first}"));
        return problem(
            &Code::Example(FaultCode::InvalidExample).because(format!("every line was rejected, {first}")),
            json!(summary),
        );
    }
    ([(header::CONTENT_TYPE, "application/json")], format!("{}\n", serde_json::to_string(&summary).unwrap_or_default()))
        .into_response()
}
