//! Applies delivered entries in log order. All that depends on a family's state is decided here.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{OwnedRwLockReadGuard, oneshot};

use super::keys::Keys;
use super::learn::{self, Lessons};
use super::{Family, Member, Work};
use crate::model::{Answers, Model};
use crate::record::{Batch, Rejection};
use crate::service::entry::{Entry, Purpose, Rows};
use crate::service::monitor::FieldSummary;
use crate::service::{Put, Result};
use crate::storage::{Body, Delivery};

/// An entry with what its sender has prepared, and the way back to the sender.
pub struct Proposal {
    pub entry: Entry,
    /// The model that a control entry creates or loads.
    pub model: Option<Arc<Model>>,
    /// Each row's digest, if the rows have a key.
    pub digests: Option<Vec<u64>>,
    pub fields: Option<FieldSummary>,
    pub keeps_answers: bool,
    pub(super) writer: u64,
    pub(super) reply: Option<oneshot::Sender<Result<Outcome>>>,
    pub(super) in_flight: Option<OwnedRwLockReadGuard<()>>,
}

impl Proposal {
    pub fn new(entry: Entry) -> Self {
        Self {
            entry,
            model: None,
            digests: None,
            fields: None,
            keeps_answers: false,
            writer: 0,
            reply: None,
            in_flight: None,
        }
    }
}

/// The way back to an entry's sender, if it has one here.
pub(super) struct Reply(Option<oneshot::Sender<Result<Outcome>>>, #[allow(dead_code)] Option<OwnedRwLockReadGuard<()>>);

impl Reply {
    pub fn send(self, outcome: Result<Outcome>) {
        if let Some(sender) = self.0 {
            _ = sender.send(outcome);
        }
    }
}

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub enum Outcome {
    Control(Put),
    Rows(RowsOutcome),
}

/// What came of an entry's rows.
#[derive(Default)]
pub struct RowsOutcome {
    pub batch: Batch,
    /// How many rows, from the first, had already been taken under their key.
    pub skipped: usize,
    /// How many rows that are skipped, here or in earlier entries, were in fact refused.
    pub refused_before: u64,
    /// How many rows have been taken under that key in all.
    pub key_count: u64,
    /// The positions of the rows that were taken now.
    pub accepted: Vec<u32>,
    pub rejected: Vec<Rejection>,
    /// The prediction for each accepted row before it was learned.
    pub answers: Option<Answers>,
    /// The model's count of examples afterwards.
    pub examples: u64,
}

/// A family's state, apart from its members.
#[derive(Default)]
pub(super) struct State {
    pub sequence: u64,
    pub keys: Keys,
    /// In milliseconds.
    pub clock: u64,
    /// The latest files that entries have loaded, and those entries' numbers.
    pub imports: Vec<(u64, String)>,
    pub bookmark: Vec<bytes::Bytes>,
}

/// The family being changed, and whether that is happening for the first time.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub family: &'a Family,
    pub is_live: bool,
}

impl State {
    pub fn apply_group(
        &mut self,
        family: &Family,
        group: impl Iterator<Item = Work>,
        is_live: bool,
    ) -> Result<(), String> {
        let context = Context { family, is_live };
        // Examples that are admitted, and wait to be learned side by side.
        let mut admitted = Vec::new();
        for work in group {
            let (sequence, size, body) = match work {
                Work::Delivery(Delivery::Entry { sequence, size, body }) => (sequence, size, body),
                Work::Delivery(Delivery::Refused { token, error }) => {
                    let proposal: Proposal = token.take();
                    Reply(proposal.reply, proposal.in_flight).send(Err(error.into()));
                    continue;
                }
                Work::Delivery(Delivery::Bookmark { pieces, receipt }) => {
                    learn::run_all(context, &mut admitted);
                    self.bookmark = pieces;
                    drop(receipt);
                    continue;
                }
                Work::Cut(reply) => {
                    learn::run_all(context, &mut admitted);
                    _ = reply.send(self.cut(family));
                    continue;
                }
            };
            let proposal = match body {
                Body::Own(token) => token.take(),
                Body::Bytes(bytes) => {
                    Proposal::new(Entry::decode(&bytes).map_err(|error| format!("entry {sequence}: {error}"))?)
                }
            };
            self.sequence = sequence;
            {
                let mut progress = family.progress.lock();
                progress.sequence = sequence;
                progress.unsaved_bytes += size as u64;
            }
            self.apply(context, proposal, &mut admitted)?;
        }
        learn::run_all(context, &mut admitted);
        Ok(())
    }

    fn apply(
        &mut self,
        context: Context<'_>,
        proposal: Proposal,
        admitted: &mut Vec<(Lessons, RowsOutcome, Reply)>,
    ) -> Result<(), String> {
        let reply = Reply(proposal.reply, proposal.in_flight);
        if !matches!(proposal.entry, Entry::Rows(Rows { purpose: Purpose::Learn, .. })) {
            learn::run_all(context, admitted);
        }
        let rows = match proposal.entry {
            Entry::Rows(rows) => rows,
            Entry::Control(control) => {
                let before = self.clock;
                reply.send(self.control(context, control, proposal.model)?.map(Outcome::Control));
                if self.clock != before {
                    let mut progress = context.family.progress.lock();
                    (progress.clock, progress.clock_moved_at) = (self.clock, Instant::now());
                }
                return Ok(());
            }
        };
        let checked = context
            .family
            .member(&rows.name)
            .and_then(Member::unless_sealed)
            .and_then(|member| Ok((member, self.keys.check(&rows, proposal.digests)?)));
        let (member, claim) = match checked {
            Ok(checked) => checked,
            Err(error) => {
                reply.send(Err(error));
                return Ok(());
            }
        };
        let mut outcome = RowsOutcome {
            skipped: claim.skipped,
            refused_before: claim.refused_before,
            key_count: claim.count(),
            ..RowsOutcome::default()
        };
        let mut lessons = None;
        match &rows.purpose {
            Purpose::Learn => {
                let new = lessons.insert(Lessons::admit(
                    context,
                    member.clone(),
                    &rows.batch,
                    claim.skipped,
                    rows.limits,
                    rows.is_atomic,
                ));
                (new.writer, new.keeps_answers, new.fields) =
                    (proposal.writer, proposal.keeps_answers, proposal.fields);
                outcome.rejected = new.take_rejected();
            }
            Purpose::Remember { model_id, served } => self.remember(&member, &rows, *model_id, served, &mut outcome),
            Purpose::Label => self.label(context, &member, &rows, &mut outcome),
        }
        if !rows.is_atomic || outcome.rejected.is_empty() {
            self.keys.commit(claim, outcome.rejected.len(), self.sequence);
        }
        (outcome.batch, outcome.examples) = (rows.batch, member.model.examples());
        match lessons {
            Some(lessons) => admitted.push((lessons, outcome, reply)),
            None => reply.send(Ok(Outcome::Rows(outcome))),
        }
        Ok(())
    }
}
