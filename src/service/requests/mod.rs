//! Requests that carry examples. A JSON body and each chunk of a stream take the same three steps:
//!
//! 1. *Prepare*, on any core: screen the rows, and predict them or encode their entry.
//! 2. *Submit*, in the request's order: claim the key and hand the entry to the log.
//! 3. *Report*, once the entry is applied: count, and write the answers.

mod answers;
mod pipeline;
mod prepare;
mod report;

use std::io;
use std::sync::Arc;

pub use answers::{AnswerOptions, write_predictions};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
pub use pipeline::{Pipeline, read_in_background, unreadable};
use prepare::{Prepared, Session};
pub use report::Report;

use super::family::other_content;
use super::{Code, Error, Result, Service, blocking};
use crate::cpu::note_hurry;
use crate::formats::{Decoded, Decoder};
use crate::learners::Task;
use crate::record::Fault;

/// A body this small is handled on the thread that received it.
const INLINE_BYTES: usize = 16 << 10;
/// How many of a stream's entries may be in the log's hands at once.
const ENTRIES_IN_FLIGHT: usize = 8;

/// What a request does with its examples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Learns them.
    Learn,
    /// Predicts them.
    Predict,
    /// Predicts them, and keeps them for their labels.
    Remember,
    /// Labels examples that were kept.
    Label,
    /// Shows their cells.
    Features,
}

/// A request, apart from its body.
#[derive(Debug)]
pub struct Job {
    /// The model's name.
    pub model: String,
    /// What to do.
    pub action: Action,
    /// How to read the body.
    pub decoder: Decoder,
    /// How to answer each example, if at all.
    pub answers: Option<AnswerOptions>,
    /// The idempotency key.
    pub key: Option<String>,
}

impl Service {
    fn start(&self, mut job: Job) -> Result<(Arc<Job>, usize)> {
        let model = &self.registry.find(&job.model)?.1.model;
        job.decoder.limits = self.limits.input();
        job.decoder.needs_label = matches!(job.action, Action::Learn | Action::Label);
        job.decoder.is_multilabel = model.spec().task == Task::Multilabel;
        job.decoder.keeps_spellings =
            job.action == Action::Features || job.answers.is_some_and(|options| options.explain);
        Ok((Arc::new(job), model.classes().outputs(model.spec().task)))
    }

    /// Handles a JSON body: one example, or an array that is taken or refused whole.
    pub async fn handle_document(self: &Arc<Self>, job: Job, body: Bytes) -> Result<Vec<u8>> {
        let (job, outputs) = self.start(job)?;
        let is_inline = body.len() * outputs.div_ceil(16) <= INLINE_BYTES && !job.decoder.keeps_spellings;
        if is_inline && matches!(job.action, Action::Predict | Action::Remember) {
            note_hurry();
        }
        let (service, prepared_job) = (self.clone(), job.clone());
        let prepare = move || {
            let decoded = prepared_job.decoder.decode_document(&body);
            let document = decoded.map_err(|fault| service.refuse(&prepared_job, fault.at(1), false))?;
            let (count, limit) = (document.batch.len() * outputs, service.limits.answer_probabilities);
            if count > limit {
                return Err(Code::AnswerTooLarge.because(format!(
                    "the answer would hold {count} probabilities, and the limit is {limit}; send \
                     fewer examples, use a stream, or raise limits.answer_probabilities"
                )));
            }
            service.prepare(
                &prepared_job,
                Decoded { batch: document.batch, ..Decoded::default() },
                Some(document.is_array),
            )
        };
        let prepared = if is_inline { prepare()? } else { Pipeline::compute(prepare).await? };
        let report = match prepared {
            Prepared::Answered(report) => report,
            write => self.report(job.clone(), Session::new(&job).submit(write).await, is_inline).await?,
        };
        Ok(report.answers)
    }

    /// Handles a stream. There is a report for each chunk, in order, and an error is the last item.
    pub fn handle_stream(
        self: &Arc<Self>,
        job: Job,
        body: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<impl Stream<Item = Result<Report>> + Send + 'static> {
        let (job, _) = self.start(job)?;
        let (sizer, sized_job) = (self.clone(), job.clone());
        let max_rows = move || match sizer.registry.find(&sized_job.model) {
            Ok((_, member)) if sized_job.answers.is_some() => {
                // A model that is being taught may get new classes within the chunk.
                let task = member.model.spec().task;
                let may_grow = sized_job.action == Action::Learn && matches!(task, Task::Multiclass | Task::Multilabel);
                Pipeline::max_rows(member.model.classes().outputs(task) + if may_grow { 256 } else { 0 })
            }
            _ => Pipeline::max_rows(1),
        };
        let (preparer, prepared_job) = (self.clone(), job.clone());
        let prepare = move |decoded| preparer.prepare(&prepared_job, decoded, None);
        let chunks = self.pipeline.decode(job.decoder.clone(), body, max_rows, prepare);

        let submitted =
            stream::try_unfold((Box::pin(chunks), Session::new(&job)), async |(mut chunks, mut session)| {
                let Some((prepared, share)) = chunks.try_next().await? else { return Ok(None) };
                Result::<_>::Ok(Some(((session.submit(prepared?).await, share), (chunks, session))))
            });
        let service = self.clone();
        // An error waits its turn, so that all that was learned before it is reported.
        let reports = submitted.map(move |submitted| {
            let (service, job) = (service.clone(), job.clone());
            async move {
                let (submitted, _share) = submitted?;
                service.report(job, submitted, false).await
            }
        });
        Ok(stream::try_unfold(
            (Box::pin(reports.buffered(ENTRIES_IN_FLIGHT)), false),
            async |(mut reports, is_short)| match reports.try_next().await? {
                Some(report) => {
                    let is_short = report.is_behind_key.unwrap_or(is_short);
                    Ok(Some((report, (reports, is_short))))
                }
                None if is_short => Err(other_content()),
                None => Ok(None),
            },
        ))
    }

    /// Counts a rejection, and makes it the error of its whole JSON body.
    fn refuse(&self, job: &Job, rejection: crate::record::Rejection, is_array: bool) -> Error {
        self.telemetry.count_rejected(&job.model, std::slice::from_ref(&rejection));
        let fault: Fault = if is_array { rejection.fault.in_item(rejection.line) } else { rejection.fault };
        fault.into()
    }

    async fn report(self: &Arc<Self>, job: Arc<Job>, submitted: prepare::Submitted, is_small: bool) -> Result<Report> {
        let applied = match submitted.applied().await {
            Ok(applied) => applied,
            Err(report) => return Ok(report),
        };
        if is_small || job.answers.is_none() {
            return self.finish(&job, applied);
        }
        let service = self.clone();
        blocking(move || service.finish(&job, applied)).await
    }
}
