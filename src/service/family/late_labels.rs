//! Applies the entries of late labels: remembering, labelling, and the passing of time.
//!
//! Without a default label an example is learned when its label comes. With one, every example
//! waits for its deadline, or the labels that come early would skew the model.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;

use super::apply::{Context, State};
use super::learn::Lessons;
use super::pending::{Id, Waiting};
use super::{Member, RowsOutcome};
use crate::learners::{Predictions, Task};
use crate::model::{ClassLimits, Scoring};
use crate::record::{BatchBuilder, Fault, FaultCode, Rejection, Row, RowHeader, excerpt};
use crate::service::entry::Rows;

/// Expired examples are learned in batches of this many.
const BATCH_ROWS: usize = 1024;

impl Member {
    /// How often the clock must move for this member's deadlines.
    pub fn tick_period(&self) -> Duration {
        Duration::from_secs_f64((self.pending_settings().ttl_seconds / 20.0).clamp(0.05, 1.0))
    }
}

fn id_of(row: Row<'_>) -> Result<(Id, String), Fault> {
    let detail = "no id was given; send \"id\" beside \"features\" or \"label\". In a flat record to remember, \
                  every field is a feature unless ?id=FIELD names it";
    let json = row.id().ok_or_else(|| Fault::new(FaultCode::MissingId, detail))?;
    Ok((Id::of(json), excerpt(json)))
}

impl State {
    pub(super) fn remember(
        &self,
        member: &Member,
        rows: &Rows,
        model_id: u64,
        served: &Predictions,
        outcome: &mut RowsOutcome,
    ) {
        let (max_bytes, mut pending) = (member.pending_settings().max_bytes, member.pending.lock());
        let mut resent = HashSet::new();
        for (index, row) in rows.batch.rows().enumerate() {
            let kept = id_of(row).and_then(|(id, shown)| {
                if index < outcome.skipped && pending.get(id).is_some() && resent.insert(id) {
                    return Ok(());
                } else if index < outcome.skipped && pending.get(id).is_none() {
                    return Err(Fault::new(
                        FaultCode::UnknownId,
                        format!("the id {shown} was sent before under this key, and has expired or was not kept"),
                    ));
                } else if pending.get(id).is_some() {
                    return Err(Fault::new(
                        FaultCode::DuplicateId,
                        format!("the id {shown} is already remembered, and the first one wins"),
                    ));
                }
                let waiting = Waiting::new(id, self.clock, row, model_id, served.get(index).1);
                pending.counts.is_full = pending.counts.bytes + waiting.size() > max_bytes;
                if pending.counts.is_full {
                    pending.counts.refused += 1;
                    let detail =
                        "the store of pending examples is full; raise pending.max_bytes or lower pending.ttl_seconds";
                    return Err(Fault::new(FaultCode::PendingFull, detail));
                }
                pending.push(waiting);
                Ok(())
            });
            match kept {
                Ok(()) => outcome.accepted.push(index as u32),
                Err(fault) => outcome.rejected.push(fault.at(row.line())),
            }
        }
    }

    pub(super) fn label(&self, context: Context<'_>, member: &Arc<Member>, rows: &Rows, outcome: &mut RowsOutcome) {
        let (batch, mut pending, mut ids) = (&rows.batch, member.pending.lock(), HashSet::new());
        let mut candidates = Vec::new();
        for (index, row) in batch.rows().enumerate().skip(outcome.skipped) {
            let checked = id_of(row).and_then(|(id, shown)| match pending.get(id) {
                None => Err(Fault::new(
                    FaultCode::UnknownId,
                    format!("the id {shown} is unknown or has expired; predict with ?remember=true, and label within pending.ttl_seconds"),
                )),
                Some(waiting) if waiting.label.is_some() || !ids.insert(id) => {
                    Err(Fault::new(FaultCode::AlreadyLabelled, format!("the id {shown} already has a label")))
                }
                Some(_) => Ok(()),
            });
            match checked {
                Ok(()) => candidates.push(index as u32),
                Err(fault) => outcome.rejected.push(fault.at(row.line())),
            }
        }
        if rows.is_atomic && !outcome.rejected.is_empty() {
            return;
        }
        // Classes are added now, so that a label that is accepted cannot be refused at its deadline.
        let admitted = member.model.admit(batch, candidates.into_iter(), rows.limits, rows.is_atomic);
        outcome.rejected.extend(admitted.rejected);
        outcome.rejected.sort_by_key(|rejection| rejection.line);
        let learns_now = member.pending_settings().default_label.is_none();
        let labelled = admitted.rows.iter().map(|&index| batch.row(index as usize));
        let due: Vec<_> =
            labelled.filter_map(|row| pending.label(Id::of(row.id()?), row.label()?, learns_now)).collect();
        drop(pending);
        outcome.accepted = admitted.rows;
        learn_waiting(context, member, &due, "");
    }

    pub(super) fn tick(&mut self, context: Context<'_>, milliseconds: u64) {
        self.clock = self.clock.max(milliseconds);
        for member in context.family.members() {
            let settings = member.pending_settings();
            let default_label = settings.default_label.map_or_default(|label| label.to_string());
            // An example's time is that of the tick before it, so it gets the longest tick extra.
            let wait = Duration::from_secs_f64(settings.ttl_seconds) + 2 * member.tick_period();
            let deadline = self.clock.saturating_sub(wait.as_millis() as u64);
            loop {
                let mut pending = member.pending.lock();
                let mut due: Vec<_> = std::iter::from_fn(|| pending.pop_before(deadline)).take(BATCH_ROWS).collect();
                if due.is_empty() {
                    break;
                }
                due.retain(|waiting| !waiting.is_learned());
                pending.counts.expired +=
                    due.extract_if(.., |it| it.label.is_none() && default_label.is_empty()).count() as u64;
                drop(pending);
                learn_waiting(context, &member, &due, &default_label);
            }
        }
    }
}

/// Learns examples under their labels, and scores the answers that they were served.
fn learn_waiting(context: Context<'_>, member: &Arc<Member>, examples: &[Waiting], default_label: &str) {
    if examples.is_empty() {
        return;
    }
    let (mut builder, mut served) = (BatchBuilder::default(), Predictions::default());
    // Another model numbers its classes in its own way, so its answers cannot be scored here.
    let has_fixed_outputs = matches!(member.model.spec().task, Task::Binary | Task::Regression);
    for (line, waiting) in (1..).zip(examples) {
        let (model_id, outputs, batch) = waiting.open().expect("a pending record was checked when it was stored");
        builder.copy_values(batch.row(0));
        let label = waiting.label.as_deref().unwrap_or(default_label);
        builder.end_row(line, RowHeader { label, id: "", weight: batch.row(0).weight() });
        served.push(0.0, if has_fixed_outputs || model_id == member.id { &outputs } else { &[] });
    }
    let batch = builder.finish();
    let mut lessons = Lessons::admit(context, member.clone(), &batch, 0, ClassLimits::default(), false);
    // Only a model that was replaced by one with other classes can refuse these.
    let rejected: Vec<Rejection> = lessons.take_rejected();
    if context.is_live {
        context.family.telemetry.count_rejected(&member.name, &rejected);
    }
    lessons.learn(context, &batch, Scoring::Served(&served));
}
