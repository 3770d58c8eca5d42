//! A family's log as a JetStream stream. One task publishes this node's entries, resends what does
//! not come back, and delivers every node's.

use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Nats, RUNTIME, failed};
use super::follower::{Follower, Receipt, Source};
use super::ledger::{self, Ledger};
use super::message::{self, Message};
use super::outbox::Outbox;
use crate::storage::{Append, Body, Delivery, Lag, Log, Sink};

const LOOK_PERIOD: Duration = Duration::from_millis(100);
/// Messages are sent again after this long, or soon after JetStream has refused one.
const RESEND_AFTER: Duration = Duration::from_millis(1500);
const RESEND_AFTER_REFUSAL: Duration = Duration::from_millis(200);
/// Entries are refused after this long without progress, which is time enough for an election.
const PATIENCE: Duration = Duration::from_secs(10);
/// Or after this long with no server at all.
const PATIENCE_ALONE: Duration = Duration::from_secs(1);
/// A log that is opened counts as caught up once getting to its end takes less than this.
const NEARLY_CURRENT: Duration = Duration::from_secs(1);

pub struct StreamLog {
    source: Arc<Source>,
    subject: String,
    appends: mpsc::UnboundedSender<Append>,
    _follower: AbortOnDropHandle<()>,
}

impl StreamLog {
    /// Blocks until all that the stream holds after `bookmark` has been applied.
    pub fn open(nats: Arc<Nats>, family: &str, bookmark: &[u8], sink: Weak<dyn Sink>) -> io::Result<Self> {
        let ledger =
            Ledger::from_bookmark(bookmark).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        let (names, position, checksum) = (nats.names(family), ledger.position, ledger.checksum);
        let stream = nats.call(nats.jetstream.get_stream_no_info(names.log_stream()))?;
        let source = Arc::new(Source::new(nats, stream, names.log_stream(), position));
        let ((appends, appended), (out, messages)) = (mpsc::unbounded_channel(), mpsc::channel(1));
        let follower =
            AbortOnDropHandle::new(RUNTIME.spawn(Follower { source: source.clone(), position, checksum, out }.run()));
        let now = Instant::now();
        let relay = Relay {
            source: source.clone(),
            subject: names.entries(),
            sink,
            ledger,
            outbox: Outbox::new(),
            acknowledgements: FuturesUnordered::new(),
            refusal: None,
            moved_at: now,
            connected_at: now,
            resend_at: now,
        };
        RUNTIME.spawn(relay.run(appended, messages));
        loop {
            let started = Instant::now();
            RUNTIME.block_on(catch_up(source.clone()))?;
            if started.elapsed() < NEARLY_CURRENT {
                return Ok(Self { source, subject: names.entries(), appends, _follower: follower });
            }
        }
    }
}

async fn catch_up(source: Arc<Source>) -> io::Result<()> {
    let known = *source.applied.borrow();
    let (_, end) = source.bounds().await?;
    if end < known {
        return Err(source.cut_short(end, known));
    }
    let mut applied = source.applied.subscribe();
    loop {
        let position = *applied.borrow_and_update();
        let error = source.status.lock().read_error.clone();
        if let Some((kind, cause)) = error {
            return Err(io::Error::new(kind, cause));
        } else if position >= end {
            return Ok(());
        }
        _ = applied.changed().await;
    }
}

async fn publish(nats: Arc<Nats>, subject: String, bytes: Bytes) -> io::Result<u64> {
    nats.check_connected()?;
    Ok(nats.jetstream.publish(subject, bytes).await.map_err(failed)?.await.map_err(failed)?.sequence)
}

impl Log for StreamLog {
    fn append(self: Arc<Self>, append: Append) {
        _ = self.appends.send(append);
    }

    fn trim(&self, sequence: u64) -> io::Result<()> {
        match ledger::position_of(sequence) {
            // NATS 2.9 takes a purge up to message 1 for a purge of everything.
            0 | 1 => Ok(()),
            // That message stays, for a follower to recognise the stream by.
            position => self.source.nats.call(self.source.stream.purge().sequence(position)).map(drop),
        }
    }

    fn trouble(&self) -> Option<String> {
        let status = self.source.status.lock();
        let unreachable = || self.source.nats.check_connected().err().map(|error| error.to_string());
        status.read_error.clone().map(|error| error.1).or_else(|| status.write_error.clone()).or_else(unreachable)
    }

    fn probe(&self) {
        let is_needed = {
            let status = self.source.status.lock();
            status.write_error.is_some() && status.read_error.is_none()
        };
        // No publisher has a message 0, so every node passes over this one.
        let probe = || publish(self.source.nats.clone(), self.subject.clone(), Message::encode(0, 0, &[]));
        if is_needed && RUNTIME.block_on(probe()).is_ok() {
            self.source.status.lock().write_error = None;
            tracing::info!(stream = self.source.name, "the log can be written again");
        }
    }

    fn catch_up(&self) -> BoxFuture<'static, io::Result<()>> {
        let task = AbortOnDropHandle::new(RUNTIME.spawn(catch_up(self.source.clone())));
        async { task.await? }.boxed()
    }

    fn lag(&self) -> Lag {
        let status = self.source.status.lock();
        Lag {
            messages: status.end.saturating_sub(*self.source.applied.borrow()),
            time: status.behind_since.map_or_default(|since| since.elapsed()),
            needs_snapshot: status.has_gap,
        }
    }
}

/// A message's publisher and number, and where it was stored.
type Acknowledgement = (u64, u64, io::Result<u64>);

struct Relay {
    source: Arc<Source>,
    subject: String,
    sink: Weak<dyn Sink>,
    ledger: Ledger,
    outbox: Outbox,
    acknowledgements: FuturesUnordered<BoxFuture<'static, Acknowledgement>>,
    /// Why JetStream last refused a message that is still in the outbox.
    refusal: Option<io::Error>,
    /// When the outbox last made progress, and when there was last a server.
    moved_at: Instant,
    connected_at: Instant,
    resend_at: Instant,
}

impl Relay {
    async fn run(
        mut self,
        mut appended: mpsc::UnboundedReceiver<Append>,
        mut messages: mpsc::Receiver<(Vec<Message>, Receipt)>,
    ) {
        let (mut appends, mut looks) = (Vec::new(), tokio::time::interval(LOOK_PERIOD));
        looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                count = appended.recv_many(&mut appends, usize::MAX) => match count {
                    0 => return,
                    _ => appends.drain(..).for_each(|append| self.accept(append)),
                },
                Some((messages, receipt)) = messages.recv() => self.read(messages, receipt),
                Some(acknowledgement) = self.acknowledgements.next() => self.note(acknowledgement),
                _ = looks.tick(), if !self.outbox.is_empty() => self.look().await,
            }
            let room = self.source.nats.client.max_payload().min(2 * message::MAX_BYTES) / 2;
            while let Some((number, bytes)) = self.outbox.pack(room).map(|sent| (sent.number, sent.bytes.clone())) {
                self.send(number, bytes).await;
            }
        }
    }

    fn deliver(&self, deliveries: Vec<Delivery>) {
        if let Some(sink) = self.sink.upgrade() {
            sink.deliver(deliveries);
        }
    }

    fn has_moved(&mut self) {
        let now = Instant::now();
        (self.moved_at, self.connected_at, self.resend_at, self.refusal) = (now, now, now + RESEND_AFTER, None);
    }

    fn accept(&mut self, append: Append) {
        let cause = match &*self.source.status.lock() {
            _ if append.follows_failure() => Some("an earlier write failed".to_owned()),
            status if status.is_final => status.read_error.clone().map(|error| error.1),
            status => status.write_error.clone(),
        };
        if let Some(cause) = cause {
            return self.deliver(vec![append.refuse(&io::Error::other(cause))]);
        } else if self.outbox.is_empty() {
            self.has_moved();
        }
        self.outbox.push(append, self.ledger.number_of(self.outbox.publisher));
    }

    /// Messages must leave in order, so only the wait for JetStream's answer is left for later.
    async fn send(&mut self, number: u64, bytes: Bytes) {
        // The client would keep it until there is a server, long after it has been given up.
        if self.source.nats.check_connected().is_err() {
            self.resend_at = Instant::now();
            return;
        }
        let (publisher, sent) =
            (self.outbox.publisher, self.source.nats.jetstream.publish(self.subject.clone(), bytes).await);
        let stored = async move { Ok(sent.map_err(failed)?.await.map_err(failed)?.sequence) };
        self.acknowledgements.push(stored.map(move |stored| (publisher, number, stored)).boxed());
    }

    fn note(&mut self, (publisher, number, stored): Acknowledgement) {
        let is_current = publisher == self.outbox.publisher;
        let Some(sent) = self.outbox.sent.iter_mut().find(|sent| is_current && sent.number == number) else { return };
        match stored {
            Ok(position) => {
                sent.position = sent.position.max(position);
                self.source.note_end(position);
            }
            Err(error) => {
                self.resend_at = self.resend_at.min(Instant::now() + RESEND_AFTER_REFUSAL);
                self.refusal = Some(error);
            }
        }
    }

    fn read(&mut self, messages: Vec<Message>, receipt: Receipt) {
        let mut deliveries = Vec::new();
        for message in messages {
            let is_own = message.publisher == self.outbox.publisher;
            for ledger::Entry { sequence, mut pieces } in self.ledger.read(message) {
                let size = pieces.iter().map(Bytes::len).sum();
                let body = match is_own.then(|| self.outbox.take()).flatten() {
                    Some(append) => Body::Own(append.token),
                    None if pieces.len() == 1 => Body::Bytes(pieces.swap_remove(0)),
                    None => Body::Bytes(pieces.concat().into()),
                };
                deliveries.push(Delivery::Entry { sequence, size, body });
            }
        }
        match self.ledger.number_of(self.outbox.publisher) {
            ledger::CLOSED => deliveries.extend(self.outbox.give_up(&failed("the entry took too long to send"))),
            number if self.outbox.confirm(number) => self.has_moved(),
            _ => {}
        }
        deliveries.push(Delivery::Bookmark { pieces: self.ledger.bookmark(), receipt: Box::new(receipt) });
        self.deliver(deliveries);
    }

    /// Resends, or gives up, if the oldest message is not on its way back.
    async fn look(&mut self) {
        let (read_error, is_final) = {
            let status = self.source.status.lock();
            // The stream of a model that was deleted does not come back.
            let is_gone = status.read_error.as_ref().is_some_and(|error| error.0 == io::ErrorKind::NotFound);
            (status.read_error.clone().map(|error| error.1), status.is_final || is_gone)
        };
        let connected = self.source.nats.check_connected();
        let is_stored = self.outbox.sent.front().is_some_and(|oldest| oldest.position > self.ledger.position);
        if connected.is_ok() {
            self.connected_at = Instant::now();
            if is_stored && read_error.is_none() {
                return self.has_moved();
            }
        }
        if is_final || self.moved_at.elapsed() > PATIENCE || self.connected_at.elapsed() > PATIENCE_ALONE {
            let error = connected.err().or(read_error.map(io::Error::other)).or(self.refusal.take());
            let error = error.unwrap_or_else(|| failed("no answer came in time"));
            tracing::error!(stream = self.source.name, %error, "the log cannot be written, so learning is refused");
            self.source.status.lock().write_error = Some(error.to_string());
            let refusals = self.outbox.give_up(&error);
            self.deliver(refusals);
        } else if !is_stored && Instant::now() >= self.resend_at {
            self.resend_at = Instant::now() + RESEND_AFTER;
            for (number, bytes) in
                self.outbox.sent.iter().map(|sent| (sent.number, sent.bytes.clone())).collect::<Vec<_>>()
            {
                self.send(number, bytes).await;
            }
        }
    }
}
