//! The first two steps of a request: preparing rows, and submitting them in order.

use std::sync::Arc;

use super::answers::{self, Layout};
use super::{Action, Job, Report};
use crate::formats::Decoded;
use crate::learners::Task;
use crate::model::{Answers, ClassLimits, MAX_CLASSES};
use crate::record::{Batch, Fault, FaultCode, Rejection, excerpt, hash};
use crate::service::entry::{Entry, KeyClaim, Purpose, Rows};
use crate::service::family::{Family, Member, Outcome, Proposal, RowsOutcome, Ticket, chain};
use crate::service::monitor::{FieldSummary, Wanted};
use crate::service::{Result, Service, unix_seconds};
use crate::storage::Writer;

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Prepared {
    /// Nothing is left to do.
    Answered(Report),
    Write {
        family: Arc<Family>,
        bytes: Vec<u8>,
        proposal: Box<Proposal>,
        context: Context,
    },
}

/// What is needed to report on rows that are written.
pub(super) struct Context {
    pub member: Arc<Member>,
    pub layout: Layout,
    /// The lines that never got as far as the log.
    pub rejected: Vec<Rejection>,
    /// For rows to remember: their answers, which are sent even if the log fails.
    pub served: Option<(Batch, Answers)>,
    /// How many rows the request has sent under its key, these included.
    pub key_count: u64,
}

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Submitted {
    Answered(Report),
    Write(Ticket, Context),
}

impl Submitted {
    /// Waits until the entry is applied. Without an entry, the report is there already.
    pub async fn applied(self) -> Result<(Result<RowsOutcome>, Context), Report> {
        let rows = |outcome| match outcome {
            Outcome::Rows(rows) => rows,
            Outcome::Control(_) => unreachable!("an entry of rows has their outcome"),
        };
        match self {
            Self::Answered(report) => Err(report),
            Self::Write(ticket, context) => Ok((ticket.outcome().await.map(rows), context)),
        }
    }
}

impl Service {
    /// `is_array` is `None` for a chunk of a stream.
    pub(super) fn prepare(&self, job: &Job, decoded: Decoded, is_array: Option<bool>) -> Result<Prepared> {
        let (family, member) = self.registry.find(&job.model)?;
        let (Decoded { mut batch, mut rejected, .. }, layout) = (decoded, Layout::of(is_array));
        if job.action == Action::Label {
            rejected.extend(rows_with_features(&mut batch));
        }
        rejected.extend(member.model.screen(&mut batch, job.decoder.needs_label, self.limits.features));
        rejected.sort_by_key(|rejection| rejection.line);
        if let (Some(is_array), Some(first)) = (is_array, rejected.first()) {
            return Err(self.refuse(job, first.clone(), is_array));
        }
        let options = job.answers.unwrap_or_default();
        if matches!(job.action, Action::Predict | Action::Remember) {
            self.telemetry.count_predicted(&job.model, batch.len());
            let summary = FieldSummary::counts_of(&batch, 0..batch.len(), Wanted::default());
            member.fields.lock().predicted(&batch, &summary);
        }
        if matches!(job.action, Action::Predict | Action::Features) || batch.is_empty() {
            self.telemetry.count_rejected(&job.model, &rejected);
            let answers = match job.action {
                _ if job.answers.is_none() => Vec::new(),
                Action::Features => answers::write_cells(&member.model, &batch, layout),
                _ => answers::write_plain(&member.model, &batch, &rejected, options, layout),
            };
            return Ok(Prepared::Answered(Report { rejected, answers, ..Report::default() }));
        }
        let served = (job.action == Action::Remember).then(|| (batch.clone(), member.model.predict(&batch)));
        let purpose = match &served {
            Some((_, answers)) => Purpose::Remember { model_id: member.id, served: answers.predictions.clone() },
            None if job.action == Action::Label => Purpose::Label,
            None => Purpose::Learn,
        };
        let is_built_in = job.model == "default" && member.model.spec().task == Task::Multiclass;
        let numeric_classes = if is_built_in { ClassLimits::UNDECLARED_NUMERIC } else { MAX_CLASSES };
        let digests = job.key.is_some().then(|| batch.rows().map(|row| row.digest()).collect());
        let fields = (job.action == Action::Learn).then(|| {
            let wanted = member.fields.lock().wanted();
            FieldSummary::of(&batch, 0..batch.len(), wanted)
        });
        let rows = Rows {
            name: job.model.clone(),
            purpose,
            batch,
            is_atomic: is_array.is_some() && job.action != Action::Remember,
            limits: ClassLimits { classes: self.limits.classes, numeric_classes },
            key: None,
        };
        let (bytes, mut proposal) = (rows.encode(), Box::new(Proposal::new(Entry::Rows(rows))));
        (proposal.digests, proposal.fields, proposal.keeps_answers) = (digests, fields, job.answers.is_some());
        Ok(Prepared::Write {
            family,
            bytes,
            proposal,
            context: Context { member, layout, rejected, served, key_count: 0 },
        })
    }
}

/// Takes out the rows of a label request that hold more than an id and a label.
fn rows_with_features(batch: &mut Batch) -> Vec<Rejection> {
    let rejected = batch.rows().filter_map(|row| {
        let name = excerpt(batch.field_name(row.values().next()?.0));
        let detail = format!("field \"{name}\": a label has only \"id\" and \"label\"; its features were remembered");
        Some(Fault::new(FaultCode::InvalidExample, detail).at(row.line()))
    });
    let rejected = rejected.collect();
    batch.retain(|row| row.values().next().is_none());
    rejected
}

/// One request's place in the log and under its key.
pub(super) struct Session {
    writer: Writer,
    claim: Option<KeyClaim>,
}

impl Session {
    pub fn new(job: &Job) -> Self {
        let claim = job.key.as_ref().map(|key| {
            let key = hash::wide(&format!("{}/{key}", job.model));
            KeyClaim { key, count: 0, chain: 0, unix_seconds: 0 }
        });
        Self { writer: Writer::default(), claim }
    }

    pub async fn submit(&mut self, prepared: Prepared) -> Submitted {
        let (family, mut bytes, mut proposal, mut context) = match prepared {
            Prepared::Answered(report) => return Submitted::Answered(report),
            Prepared::Write { family, bytes, proposal, context } => (family, bytes, proposal, context),
        };
        if let (Some(claim), Some(digests), Entry::Rows(rows)) =
            (&mut self.claim, &proposal.digests, &mut proposal.entry)
        {
            claim.unix_seconds = unix_seconds() as u64;
            rows.key.insert(*claim).append_to(&mut bytes);
            (claim.count, claim.chain) = (claim.count + digests.len() as u64, chain(claim.chain, digests));
            context.key_count = claim.count;
        }
        Submitted::Write(family.submit(bytes, *proposal, &self.writer).await, context)
    }
}
