//! Decodes a stream's chunks on all cores, in order and in bounded memory.
//!
//! Lines go on as soon as the next step has room, and pile up into larger chunks while it has not.
//! So a slow stream takes effect line by line, and a fast one is handled in bulk.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinHandle;

use crate::cpu::cores;
use crate::formats::{Chunk, Decoded, Decoder, Framer, TooMuchExpansion};
use crate::service::{Code, Error, Result, joined};

/// How much memory the chunks of all streams may take between being read and being answered.
const BYTES_IN_FLIGHT: usize = 18 << 20;
/// One chunk may take this much of it, so that every step has one to work on.
const BYTES_PER_CHUNK: usize = BYTES_IN_FLIGHT / 4;
/// A stream may have a chunk for each core, and this many more, so that no step waits for a late one.
const CHUNKS_AHEAD: usize = 4;
/// A blocking source is read in pieces that stay in the processor's cache.
const PIECE_BYTES: usize = 256 << 10;
/// A table's dialect is settled from the rows so far once its stream has been quiet this long.
const QUIET: Duration = Duration::from_millis(500);

/// Queues bulk work for a thread of low priority, of which each core has one.
///
/// Otherwise it would take turns with the threads that hold a model's locks, and both learning and
/// single predictions would wait for whole time slices. A thread that ends one job takes the next at
/// once: one that had to be woken is often put on a busy core while another is idle.
fn start_bulk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
        // Only on Linux does a thread have a priority of its own.
        let yield_to_others = || {
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(10);
        };
        let mut threads = Builder::new_current_thread();
        threads.max_blocking_threads(cores()).thread_name("bulk").on_thread_start(yield_to_others);
        threads.build().expect("a runtime without drivers needs nothing from the system")
    });
    THREADS.spawn_blocking(work)
}

/// The memory that all bulk work shares.
#[derive(Clone)]
pub struct Pipeline {
    bytes: Arc<Semaphore>,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self { bytes: Arc::new(Semaphore::new(BYTES_IN_FLIGHT)) }
    }
}

/// How much memory a stream's chunks take for their size, in percent, going by the last one decoded.
///
/// A table of single digits grows fourfold when it is decoded, and JSON shrinks.
struct Growth(AtomicUsize);

impl Growth {
    const AT_FIRST: usize = 400;

    fn note(&self, chunk: &Chunk, decoded: &Decoded) {
        // The rows count twice, for their entry in the log.
        self.0.store((200 * decoded.batch.bytes() / chunk.size()).max(100), Ordering::Relaxed);
    }

    /// The next chunk, and the memory that it will take.
    fn take(&self, framer: &mut Framer, max_rows: usize) -> Option<(Chunk, usize)> {
        let percent = self.0.load(Ordering::Relaxed);
        let chunk = framer.take(max_rows, 100 * BYTES_PER_CHUNK / percent)?;
        let bytes = chunk.size() * percent / 100;
        Some((chunk, bytes))
    }
}

/// A chunk's share of the memory for streams. Drop it when the chunk is done with.
pub type Share = OwnedSemaphorePermit;
type Started<T> = Result<(JoinHandle<T>, Share)>;

impl Pipeline {
    /// The most rows that a chunk should have if each is answered with this many probabilities.
    pub fn max_rows(outputs: usize) -> usize {
        const MAX_ROWS: usize = 8192;
        const MAX_PROBABILITIES: usize = 1 << 16;
        (MAX_PROBABILITIES / outputs.max(1)).clamp(1, MAX_ROWS)
    }

    /// Runs heavy work once a core is free for it.
    pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
        joined(start_bulk(work)).await
    }

    /// Gives `work` of each decoded chunk of `input`, of at most `max_rows()` rows.
    ///
    /// If the input fails, its whole lines so far come first, and then the error.
    pub fn decode<T, I, M, W>(
        &self,
        decoder: Decoder,
        input: I,
        max_rows: M,
        work: W,
    ) -> impl Stream<Item = Result<(T, Share)>> + Send + use<T, I, M, W>
    where
        T: Send + 'static,
        I: Stream<Item = io::Result<Bytes>> + Send + 'static,
        M: Fn() -> usize + Send + 'static,
        W: Fn(Decoded) -> T + Send + Sync + 'static,
    {
        let (sender, receiver) = mpsc::channel(cores() + CHUNKS_AHEAD);
        tokio::spawn(self.clone().cut(Arc::new(decoder), input, max_rows, Arc::new(work), sender));
        stream::unfold(receiver, async |mut receiver| {
            let finished = match receiver.recv().await? {
                Ok((task, share)) => Ok((joined(task).await, share)),
                Err(error) => Err(error),
            };
            Some((finished, receiver))
        })
    }

    async fn cut<T: Send + 'static>(
        self,
        decoder: Arc<Decoder>,
        input: impl Stream<Item = io::Result<Bytes>>,
        max_rows: impl Fn() -> usize,
        work: Arc<impl Fn(Decoded) -> T + Send + Sync + 'static>,
        sender: mpsc::Sender<Started<T>>,
    ) {
        let (mut framer, mut input, mut end) = (Framer::new(decoder.clone()), std::pin::pin!(input), None);
        let growth = Arc::new(Growth(Growth::AT_FIRST.into()));
        while end.is_none() || framer.ready_bytes() > 0 {
            tokio::select! {
                biased;
                slot = sender.reserve(), if framer.ready_bytes() > 0 => {
                    let (Ok(slot), Some((chunk, size))) = (slot, growth.take(&mut framer, max_rows())) else { return };
                    let size = size.clamp(1 << 10, BYTES_IN_FLIGHT / 2) as u32;
                    let share = self.bytes.clone().acquire_many_owned(size).await.expect("the semaphore is never closed");
                    let (decoder, growth, work) = (decoder.clone(), growth.clone(), work.clone());
                    let task = start_bulk(move || {
                        let decoded = decoder.decode(&chunk);
                        growth.note(&chunk, &decoded);
                        drop(chunk);
                        work(decoded)
                    });
                    slot.send(Ok((task, share)));
                }
                bytes = input.next(), if end.is_none() && framer.ready_bytes() < Framer::CHUNK_BYTES => {
                    end = match bytes {
                        Some(Ok(bytes)) => framer.push(bytes).err().map(|fault| Err(fault.into())),
                        Some(Err(error)) => Some(framer.pause().map_err(Error::from).and(Err(unreadable(error)))),
                        None => Some(framer.finish().map_err(Error::from)),
                    };
                }
                () = async { tokio::time::sleep(QUIET).await }, if end.is_none() && framer.is_sampling() => {
                    end = framer.pause().err().map(|fault| Err(fault.into()));
                }
                () = sender.closed() => return,
            }
        }
        if let Some(Err(error)) = end {
            _ = sender.send(Err(error)).await;
        }
    }
}

/// Why an input could not be read to its end.
pub fn unreadable(error: io::Error) -> Error {
    error.downcast::<Error>().unwrap_or_else(|error| match error.downcast::<TooMuchExpansion>() {
        Ok(error) => Code::BodyTooLarge.because(error.to_string()),
        Err(error) => Code::InvalidBody.because(format!("the input is cut short or damaged ({error})")),
    })
}

/// Opens and reads a blocking source on a thread of its own, a little ahead of its consumer.
pub fn read_in_background<R: Read>(
    open: impl FnOnce() -> io::Result<R> + Send + 'static,
) -> impl Stream<Item = io::Result<Bytes>> + Send {
    let (sender, mut receiver) = mpsc::channel(2 * Framer::CHUNK_BYTES / PIECE_BYTES);
    std::thread::spawn(move || {
        let mut source = match open() {
            Ok(source) => source,
            Err(error) => return sender.blocking_send(Err(error)).unwrap_or(()),
        };
        let mut buffer = vec![0; PIECE_BYTES];
        loop {
            let read = match source.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map(|count| Bytes::copy_from_slice(&buffer[..count])),
            };
            let has_failed = read.is_err();
            if sender.blocking_send(read).is_err() || has_failed {
                return;
            }
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context))
}
