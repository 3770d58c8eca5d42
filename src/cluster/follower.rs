//! Reads a stream's messages in order, with none missing, through every failover.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, push};
use async_nats::jetstream::stream::Stream;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::time::{sleep, timeout};

use super::connection::{Nats, failed};
use super::message::Message;

const HEARTBEAT: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// Messages that are known of, and have not come for this many heartbeats, are asked for anew.
const STALLED_AFTER: u32 = 2;
/// A quiet stream is asked for its end after this many, in case the server that feeds us is behind.
const ASK_AFTER: u32 = 10;
/// How much may have been read and not yet applied.
const BACKLOG_BYTES: usize = 8 << 20;

/// How a log is doing.
pub struct Status {
    /// Why messages do not arrive. With [`Self::is_final`], they never will.
    pub read_error: Option<(io::ErrorKind, String)>,
    pub is_final: bool,
    /// Whether a snapshot may get past what is missing.
    pub has_gap: bool,
    pub write_error: Option<String>,
    /// The last place in the stream that is known of.
    pub end: u64,
    /// Since when this node may have been missing something.
    pub behind_since: Option<Instant>,
}

/// A stream, and what all its users here know of it.
pub struct Source {
    pub nats: Arc<Nats>,
    pub stream: Stream<()>,
    pub name: String,
    pub status: Mutex<Status>,
    /// The place of the last message that was applied.
    pub applied: watch::Sender<u64>,
}

impl Source {
    pub fn new(nats: Arc<Nats>, stream: Stream<()>, name: String, position: u64) -> Self {
        let status = Status {
            read_error: None,
            is_final: false,
            has_gap: false,
            write_error: None,
            end: position,
            behind_since: None,
        };
        Self { nats, stream, name, status: Mutex::new(status), applied: watch::Sender::new(position) }
    }

    pub fn note_end(&self, end: u64) {
        let mut status = self.status.lock();
        if end > status.end {
            status.end = end;
            status.behind_since.get_or_insert_with(Instant::now);
        }
    }

    /// The places of the stream's first and last message, from its leader.
    pub async fn bounds(&self) -> io::Result<(u64, u64)> {
        self.nats.check_connected()?;
        let state = self.stream.get_info().await.map_err(failed)?.state;
        self.note_end(state.last_sequence);
        Ok((state.first_sequence, state.last_sequence))
    }

    pub fn cut_short(&self, end: u64, known: u64) -> io::Error {
        let cause =
            format!("the stream {} ends at message {end}, but message {known} was read from it before", self.name);
        io::Error::new(io::ErrorKind::InvalidData, cause)
    }

    fn settle(&self) {
        let mut status = self.status.lock();
        if status.read_error.is_none() && *self.applied.borrow() >= status.end {
            status.behind_since = None;
        }
    }
}

/// Goes with some messages. Dropping it says that they have been applied.
pub struct Receipt {
    source: Arc<Source>,
    position: u64,
    read_at: Instant,
    _backlog: OwnedSemaphorePermit,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.source.applied.send_modify(|applied| *applied = self.position.max(*applied));
        if let Some(since) = &mut self.source.status.lock().behind_since {
            *since = self.read_at.max(*since);
        }
        self.source.settle();
    }
}

enum Break {
    /// The subscription has ended, and another may work.
    Lapsed,
    Failed(io::Error),
    Gap {
        resumes_at: u64,
    },
    /// The stream does not hold what it should.
    Damaged(io::ErrorKind, String),
}

impl From<io::Error> for Break {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

pub struct Follower {
    pub source: Arc<Source>,
    /// The place and the checksum of the last message that was passed on.
    pub position: u64,
    pub checksum: u32,
    pub out: mpsc::Sender<(Vec<Message>, Receipt)>,
}

impl Follower {
    /// Runs until the stream proves not to follow from what has been read.
    pub async fn run(mut self) {
        let backlog = Arc::new(Semaphore::new(BACKLOG_BYTES));
        loop {
            let Err(reason) = self.subscribe_and_read(&backlog).await;
            let (name, next, has_gap) = (&self.source.name, self.position + 1, matches!(reason, Break::Gap { .. }));
            let (is_final, kind, cause) = match reason {
                Break::Lapsed => {
                    self.source.status.lock().behind_since.get_or_insert_with(Instant::now);
                    continue;
                }
                Break::Failed(error) => (false, error.kind(), error.to_string()),
                Break::Gap { resumes_at } => (
                    true,
                    io::ErrorKind::InvalidData,
                    format!("messages {next} to {} are missing from it", resumes_at - 1),
                ),
                Break::Damaged(kind, cause) => (true, kind, cause),
            };
            {
                let mut status = self.source.status.lock();
                let cause = if cause.contains(name) { cause } else { format!("the stream {name}: {cause}") };
                if status.read_error.is_none() || is_final {
                    tracing::warn!(cause, "a log cannot be read");
                }
                (status.read_error, status.is_final, status.has_gap) = (Some((kind, cause)), is_final, has_gap);
                status.behind_since.get_or_insert_with(Instant::now);
            }
            // Those who wait to catch up must see the error.
            self.source.applied.send_modify(|_| ());
            if is_final {
                return;
            }
            sleep(RETRY_AFTER).await;
        }
    }

    async fn subscribe(&self) -> Result<push::Messages, Break> {
        let (first, last) = self.source.bounds().await?;
        if first > self.position + 1 {
            return Err(Break::Gap { resumes_at: first });
        } else if last < self.position {
            // A new leader may just not have got that far yet, so this is tried again.
            return Err(self.source.cut_short(last, self.position).into());
        }
        let config = push::Config {
            deliver_subject: self.source.nats.client.new_inbox(),
            // The last message is read again, to see that this is still the same stream.
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.position.max(1) },
            ack_policy: AckPolicy::None,
            flow_control: true,
            idle_heartbeat: HEARTBEAT,
            num_replicas: 1,
            memory_storage: true,
            inactive_threshold: 5 * HEARTBEAT,
            ..push::Config::default()
        };
        Ok(self.source.stream.create_consumer(config).await.map_err(failed)?.messages().await.map_err(failed)?)
    }

    async fn subscribe_and_read(&mut self, backlog: &Arc<Semaphore>) -> Result<!, Break> {
        let mut groups = self.subscribe().await?.ready_chunks(8);
        if self.source.status.lock().read_error.take().is_some() {
            tracing::info!(stream = self.source.name, "the log can be read again");
        }
        self.source.settle();
        let (mut received, mut quiet) = (0, 0);
        loop {
            let Ok(group) = timeout(HEARTBEAT, groups.next()).await else {
                quiet += 1;
                if self.source.status.lock().end > self.position && quiet >= STALLED_AFTER {
                    return Err(Break::Lapsed);
                } else if quiet % ASK_AFTER == 0 {
                    self.source.bounds().await?;
                }
                continue;
            };
            quiet = 0;
            let (mut messages, mut size) = (Vec::new(), 0);
            let read = group.ok_or(Break::Lapsed)?.into_iter().try_for_each(|delivered| {
                let delivered = delivered.map_err(|_| Break::Lapsed)?;
                (received, size) = (received + 1, size + delivered.payload.len());
                self.check(&delivered, received).map(|message| messages.extend(message))
            });
            if !messages.is_empty() {
                let read_at = Instant::now();
                let room = backlog.clone().acquire_many_owned(size.min(BACKLOG_BYTES) as u32).await.map_err(failed)?;
                let receipt = Receipt { source: self.source.clone(), position: self.position, read_at, _backlog: room };
                _ = self.out.send((messages, receipt)).await;
            }
            read?;
        }
    }

    /// The message, unless it has been read before. It is the subscription's `count`th.
    fn check(&mut self, delivered: &async_nats::jetstream::Message, count: u64) -> Result<Option<Message>, Break> {
        let info = delivered.info().map_err(failed)?;
        let position = info.stream_sequence;
        if info.consumer_sequence != count {
            return Err(Break::Lapsed);
        } else if position > self.position + 1 {
            return Err(Break::Gap { resumes_at: position });
        }
        let message = Message::decode(delivered.payload.clone())
            .map_err(|error| Break::Damaged(error.kind(), format!("message {position}: {error}")))?;
        if position == self.position && message.checksum != self.checksum {
            let cause =
                format!("message {position} is not the one that was read from it before, so NATS has lost entries");
            return Err(Break::Damaged(io::ErrorKind::InvalidData, cause));
        } else if position <= self.position {
            return Ok(None);
        }
        self.source.note_end(position + info.pending);
        (self.position, self.checksum) = (position, message.checksum);
        Ok(Some(message))
    }
}
