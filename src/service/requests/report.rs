//! The last step of a request: what came of its rows.

use super::answers::{self, Layout, write_member};
use super::prepare::Context;
use super::{Action, Job};
use crate::model::Answers;
use crate::record::{Batch, Rejection};
use crate::service::family::RowsOutcome;
use crate::service::{Error, Result, Service};

/// What came of a chunk of a stream, or of a JSON body.
#[derive(Debug, Default)]
pub struct Report {
    /// How many examples, or labels, were taken.
    pub learned: u64,
    /// How many had been taken before, under the same key.
    pub skipped: u64,
    /// How many that this or earlier reports count as skipped were refused the first time.
    pub refused_before: u64,
    /// The lines that were refused, in order.
    pub rejected: Vec<Rejection>,
    /// The answers as they are sent, if the job asks for any.
    pub answers: Vec<u8>,
    /// Whether more rows were taken under the key than this request has sent so far.
    pub(super) is_behind_key: Option<bool>,
}

impl Service {
    pub(super) fn finish(&self, job: &Job, (outcome, context): (Result<RowsOutcome>, Context)) -> Result<Report> {
        if let Some((batch, served)) = &context.served {
            self.telemetry.count_rejected(&job.model, &context.rejected);
            let answers = write_remembered(job, &context, batch, served, outcome);
            return Ok(Report { rejected: context.rejected, answers, ..Report::default() });
        }
        let (mut outcome, Context { member, layout, mut rejected, key_count, .. }) = (outcome?, context);
        if layout != Layout::Lines && !outcome.rejected.is_empty() {
            return Err(self.refuse(job, outcome.rejected.swap_remove(0), layout == Layout::Array));
        }
        rejected.append(&mut outcome.rejected);
        rejected.sort_by_key(|rejection| rejection.line);
        self.telemetry.count_rejected(&job.model, &rejected);

        let RowsOutcome { batch, skipped, accepted, .. } = &outcome;
        let mut answers = Vec::new();
        if let Some(options) = job.answers {
            let is_learning = job.action == Action::Learn;
            let current = (is_learning && *skipped > 0).then(|| member.model.predict(batch));
            let weighty = |&row: &u32| u64::from(is_learning && batch.row(row as usize).weight() > 0.0);
            let mut examples = outcome.examples - accepted.iter().map(weighty).sum::<u64>();
            let rows = (0..*skipped).chain(accepted.iter().map(|&row| row as usize));
            answers = answers::write_all(batch, rows, &rejected, layout, |position, row, out| {
                match (position.checked_sub(*skipped), &outcome.answers, &current) {
                    (Some(position), Some(answers), _) => answers.write(position, options.top, out),
                    (None, _, Some(current)) => current.write(row, options.top, out),
                    _ => out.extend_from_slice(b"\"labelled\":true"),
                }
                if position < *skipped {
                    write_member(out, "skipped", &true);
                } else {
                    examples += weighty(&(row as u32));
                }
                write_member(out, "examples", &examples);
            });
        }
        let is_behind_key = Some(outcome.key_count > key_count);
        Ok(Report {
            learned: accepted.len() as u64,
            skipped: *skipped as u64,
            refused_before: outcome.refused_before,
            rejected,
            answers,
            is_behind_key,
        })
    }
}

/// The answers that were served, each with whether its example was kept.
fn write_remembered(
    job: &Job,
    context: &Context,
    batch: &Batch,
    served: &Answers,
    outcome: Result<RowsOutcome>,
) -> Vec<u8> {
    answers::write_all(batch, 0..batch.len(), &context.rejected, context.layout, |_, row, out| {
        answers::write_prediction(&context.member.model, batch, served, row, job.answers.unwrap_or_default(), out);
        let refusal: Option<Error> = match &outcome {
            Ok(RowsOutcome { rejected, .. }) => {
                let found = rejected.binary_search_by_key(&batch.row(row).line(), |rejection| rejection.line);
                found.ok().map(|position| rejected[position].fault.clone().into())
            }
            Err(error) => Some(error.clone()),
        };
        write_member(out, "remembered", &refusal.is_none());
        if let Some(refusal) = refusal {
            write_member(out, "reason", &refusal.code);
            write_member(out, "detail", &refusal.detail);
        }
    })
}
