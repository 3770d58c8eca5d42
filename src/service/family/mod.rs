//! A family: a model with its challengers, pending examples and idempotency keys, under one log.
//!
//! Entries pass two stages, each with one worker at a time: the log syncs them in groups, and then
//! [`State`] applies them in order. A snapshot is cut between two groups.

mod apply;
mod archive;
mod control;
mod keys;
mod late_labels;
mod learn;
mod member;
mod pending;
mod recovery;
mod snapshot;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use apply::State;
pub use apply::{Outcome, Proposal, RowsOutcome};
pub use archive::SnapshotInfo;
use bytes::Bytes;
pub use keys::{chain, other_content};
pub use member::Member;
use parking_lot::{Mutex, RwLock};
use snapshot::Cut;
use tokio::sync::{self, OwnedRwLockWriteGuard, oneshot};

use super::entry::{Control, Entry};
use super::{Code, Error, Result, Telemetry};
use crate::model::Model;
use crate::storage::{Append, Delivery, Log, Shelf, Sink, Stage, Store, Token, Writer};

/// How far a family has got, for upkeep and metrics.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The last entry applied.
    pub sequence: u64,
    /// The last entry in a snapshot.
    pub saved_sequence: u64,
    /// The size of the entries in between.
    pub unsaved_bytes: u64,
    pub saved_bytes: u64,
    /// When the last snapshot was taken, in Unix seconds.
    pub saved_at: Option<f64>,
    /// When one was last taken or tried.
    pub tried_at: Instant,
    pub has_failed: bool,
    /// The clock of pending examples, and when it last moved.
    pub clock: u64,
    pub clock_moved_at: Instant,
}

impl Progress {
    /// Whether a snapshot holds all that has been applied. Another server's may hold more.
    pub fn is_saved(&self) -> bool {
        self.sequence <= self.saved_sequence
    }
}

enum Work {
    Delivery(Delivery),
    Cut(oneshot::Sender<std::io::Result<Cut>>),
}

pub struct Family {
    /// The name of its first model, a dot, and a random number.
    pub id: String,
    pub shelf: Arc<dyn Shelf>,
    /// Whether other servers hold it too.
    pub is_shared: bool,
    log: OnceLock<Arc<dyn Log>>,
    /// Changed only by `state`'s owner.
    members: RwLock<BTreeMap<String, Arc<Member>>>,
    state: Mutex<State>,
    inbox: Stage<Work>,
    /// Each entry in flight holds this for reading, so a writer waits for all of them.
    gate: Arc<sync::RwLock<()>>,
    /// Held while a snapshot is taken.
    pub saving: sync::Mutex<()>,
    pub progress: Mutex<Progress>,
    /// Why the family serves nothing any more.
    stopped: OnceLock<Error>,
    /// Why a shared family no longer follows its log. It predicts on until it is opened anew.
    adrift: OnceLock<String>,
    telemetry: Arc<Telemetry>,
}

/// Proof that no entry of a family is in flight, and that none can start.
pub struct Paused(#[allow(dead_code)] OwnedRwLockWriteGuard<()>);

/// The outcome of an entry, once it has been applied.
pub struct Ticket(Arc<Family>, oneshot::Receiver<Result<Outcome>>);

impl Ticket {
    pub async fn outcome(self) -> Result<Outcome> {
        let gone = || Code::ShuttingDown.because("the server is shutting down; retry under the same Idempotency-Key");
        self.1.await.unwrap_or_else(|_| Err(self.0.check_following().err().unwrap_or_else(gone)))
    }
}

impl Family {
    fn new(store: &dyn Store, id: &str, telemetry: Arc<Telemetry>) -> Self {
        let now = Instant::now();
        let progress = Progress {
            sequence: 0,
            saved_sequence: 0,
            unsaved_bytes: 0,
            saved_bytes: 0,
            saved_at: None,
            tried_at: now,
            has_failed: false,
            clock: 0,
            clock_moved_at: now,
        };
        Self {
            id: id.to_owned(),
            shelf: store.shelf(id),
            is_shared: store.is_shared(),
            log: OnceLock::new(),
            members: RwLock::default(),
            state: Mutex::default(),
            inbox: Stage::default(),
            gate: Arc::default(),
            saving: sync::Mutex::default(),
            progress: Mutex::new(progress),
            stopped: OnceLock::new(),
            adrift: OnceLock::new(),
            telemetry,
        }
    }

    #[inline]
    pub fn check_running(&self) -> Result<()> {
        self.stopped.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    fn check_following(&self) -> Result<()> {
        self.check_running()?;
        self.adrift.get().map_or(Ok(()), |cause| Err(std::io::Error::other(cause.clone()).into()))
    }

    /// Why a family that is running cannot learn now, if it cannot.
    pub fn trouble(&self) -> Option<String> {
        self.adrift.get().cloned().or_else(|| self.log()?.trouble())
    }

    /// Whether a shared family can get on only by starting again from a snapshot.
    pub fn needs_reopening(&self) -> bool {
        self.check_following().is_err() || self.log().is_some_and(|log| log.lag().needs_snapshot)
    }

    /// Makes every later request fail with `error`.
    pub fn stop(&self, error: Error) {
        _ = self.stopped.set(error);
    }

    #[inline]
    pub fn member(&self, name: &str) -> Result<Arc<Member>> {
        self.check_running()?;
        self.members.read().get(name).cloned().ok_or_else(|| Error::no_model(name))
    }

    pub fn members(&self) -> Vec<Arc<Member>> {
        self.members.read().values().cloned().collect()
    }

    pub fn challengers_of(&self, name: &str) -> Vec<Arc<Member>> {
        let members = self.members.read();
        members.values().filter(|member| member.serving.shadow_of.as_deref() == Some(name)).cloned().collect()
    }

    /// `None` if the family stopped before its log was open.
    pub fn log(&self) -> Option<&Arc<dyn Log>> {
        self.log.get()
    }

    /// Waits for the entries in flight, and holds back new ones.
    pub async fn pause(&self) -> Paused {
        Paused(self.gate.clone().write_owned().await)
    }

    /// Queues an entry behind the writer's earlier ones.
    pub async fn submit(self: &Arc<Self>, bytes: Vec<u8>, mut proposal: Proposal, writer: &Writer) -> Ticket {
        proposal.in_flight = Some(self.gate.clone().read_owned().await);
        self.append(bytes, proposal, writer)
    }

    /// Logs and applies a control entry. `model` is the one that it creates or loads.
    pub async fn control(
        self: &Arc<Self>,
        control: Control,
        model: Option<Arc<Model>>,
        paused: Option<&Paused>,
    ) -> Result<Outcome> {
        let (bytes, writer) = (control.encode(), Writer::default());
        let proposal = Proposal { model, ..Proposal::new(Entry::Control(control)) };
        match paused {
            Some(_) => self.append(bytes, proposal, &writer).outcome().await,
            None => self.submit(bytes, proposal, &writer).await.outcome().await,
        }
    }

    fn append(self: &Arc<Self>, bytes: Vec<u8>, mut proposal: Proposal, writer: &Writer) -> Ticket {
        let (reply, outcome) = oneshot::channel();
        (proposal.reply, proposal.writer) = (Some(reply), writer.id);
        if let (Ok(()), Some(log)) = (self.check_following(), self.log()) {
            log.clone().append(Append { bytes, writer: writer.clone(), token: Token::new(proposal) });
        }
        Ticket(self.clone(), outcome)
    }

    fn enqueue(self: Arc<Self>, work: impl IntoIterator<Item = Work>) {
        if self.inbox.push(work) {
            tokio::task::spawn_blocking(move || {
                while let Some(group) = self.inbox.next_group() {
                    // The rest of a group outlives a failure, so that whoever waits for it sees the cause.
                    let mut group = group.into_iter();
                    // What comes before the log is open is a replay.
                    match self.apply_all(&mut group, self.log().is_some()) {
                        Err(cause) if self.is_shared => {
                            tracing::warn!(family = self.id, cause, "an entry cannot be applied");
                            _ = self.adrift.set(cause);
                        }
                        Err(cause) => self.stop_for(&cause),
                        Ok(()) => {}
                    }
                }
            });
        }
    }

    /// An error means that the state no longer follows the log.
    fn apply_all(&self, group: impl Iterator<Item = Work>, is_live: bool) -> Result<(), String> {
        if self.check_following().is_err() {
            return Ok(());
        }
        let applied = catch_unwind(AssertUnwindSafe(|| self.state.lock().apply_group(self, group, is_live)));
        applied.unwrap_or_else(|_| Err("learnd hit a fault of its own while applying the log; please report it".into()))
    }
}

impl Sink for Family {
    fn deliver(self: Arc<Self>, deliveries: Vec<Delivery>) {
        self.enqueue(deliveries.into_iter().map(Work::Delivery));
    }

    fn replay(&self, sequence: u64, entry: Bytes) -> Result<(), String> {
        let delivery = Delivery::Entry { sequence, size: entry.len(), body: crate::storage::Body::Bytes(entry) };
        self.apply_all(std::iter::once(Work::Delivery(delivery)), false)
    }
}
