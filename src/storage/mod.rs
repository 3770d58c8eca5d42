//! Bytes only: checksummed files, the log interface, and the log on a local disk.
//!
//! A [`Store`] holds families. Each has one [`Log`] of numbered entries and one [`Shelf`] of
//! files. `docs/storage.md` gives the byte layouts.

mod disk;
mod local;
pub mod sections;
mod stage;

use std::any::Any;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
pub use disk::{Disk, DiskFile, RealDisk};
use futures_util::future::BoxFuture;
pub use local::LocalStore;
pub use stage::Stage;

/// The version of every stored format. A later release must read all earlier ones.
pub const FORMAT_VERSION: u32 = 1;

/// One request's entries. Once one is refused all its later ones are, so none is learned out of
/// order.
#[derive(Clone, Debug)]
pub struct Writer {
    /// Tells this request from others.
    pub id: u64,
    has_failed: Arc<AtomicBool>,
}

impl Default for Writer {
    fn default() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), has_failed: Arc::default() }
    }
}

/// Whatever a sender wants back with its entry.
pub struct Token(Box<dyn Any + Send>);

impl Token {
    /// Wraps `value`.
    pub fn new(value: impl Any + Send) -> Self {
        Self(Box::new(value))
    }

    /// The value that was wrapped.
    pub fn take<T: Any>(self) -> T {
        *self.0.downcast().expect("a log hands back the token that it was given")
    }
}

/// An entry on its way into a log.
pub struct Append {
    /// The entry.
    pub bytes: Vec<u8>,
    /// Who sends it.
    pub writer: Writer,
    /// Comes back in the [`Delivery`], so that the sender need not decode its own entry.
    pub token: Token,
}

impl Append {
    /// Whether an earlier entry of the same writer was refused.
    pub fn follows_failure(&self) -> bool {
        self.writer.has_failed.load(Ordering::Relaxed)
    }

    /// Gives the entry up, and with it all that its writer sends later.
    pub fn refuse(self, error: &io::Error) -> Delivery {
        self.writer.has_failed.store(true, Ordering::Relaxed);
        Delivery::Refused { token: self.token, error: io::Error::new(error.kind(), error.to_string()) }
    }
}

/// What a log hands back.
pub enum Delivery {
    /// An entry that is durable. Entries come in the order of their numbers.
    Entry {
        /// Its number. Numbers rise, though not always by one.
        sequence: u64,
        /// Its size in the log.
        size: usize,
        /// The entry.
        body: Body,
    },
    /// An entry of this process that could not be made durable. It may yet turn up in the log.
    Refused {
        /// As in the [`Append`].
        token: Token,
        /// Why.
        error: io::Error,
    },
    /// Where a log stands after the entries before, if their numbers do not say it all.
    Bookmark {
        /// A snapshot keeps these bytes, for [`Store::open_log`].
        pieces: Vec<Bytes>,
        /// To be dropped once those entries are applied.
        receipt: Box<dyn Any + Send>,
    },
}

/// How far this server is behind a log that others write to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lag {
    /// How many messages are known of and not yet applied.
    pub messages: u64,
    /// For how long it may have been missing something.
    pub time: Duration,
    /// Whether the entries that it needs next are gone.
    pub needs_snapshot: bool,
}

/// The contents of a delivered entry.
pub enum Body {
    /// The token of this process's own [`Append`].
    Own(Token),
    /// An entry from before a restart, or from another node.
    Bytes(Bytes),
}

/// Whoever applies a log.
pub trait Sink: Send + Sync {
    /// Takes deliveries, and returns without waiting for them to be applied.
    fn deliver(self: Arc<Self>, deliveries: Vec<Delivery>);
    /// Applies an entry that the log held when it was opened. An error names what is wrong.
    fn replay(&self, sequence: u64, entry: Bytes) -> Result<(), String>;
}

/// A family's log.
pub trait Log: Send + Sync {
    /// Queues an entry. It comes back through the [`Sink`], numbered and durable, or refused.
    fn append(self: Arc<Self>, append: Append);
    /// Lets the entries up to `sequence` go. Blocks.
    fn trim(&self, sequence: u64) -> io::Result<()>;
    /// Why entries cannot be written now, if they cannot.
    fn trouble(&self) -> Option<String>;
    /// Tries whether the trouble is over. Blocks.
    fn probe(&self);
    /// Waits until every entry that is durable now, from any server, has been applied here.
    fn catch_up(&self) -> BoxFuture<'static, io::Result<()>> {
        Box::pin(async { Ok(()) })
    }
    /// How far behind this server is.
    fn lag(&self) -> Lag {
        Lag::default()
    }
}

/// Something that writes a file's contents.
pub type Contents<'a> = &'a mut dyn FnMut(&mut dyn Write) -> io::Result<()>;

/// A family's files. Every call blocks.
pub trait Shelf: Send + Sync {
    /// Writes a file durably. It appears whole or not at all.
    fn put(&self, name: &str, contents: Contents<'_>) -> io::Result<()>;
    /// Reads a file.
    fn open(&self, name: &str) -> io::Result<Box<dyn Read + Send>>;
    /// The name and size of each file.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    /// Removes a file.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Where a user finds a file.
    fn locate(&self, name: &str) -> String;
    /// Whether this server is the first, of late, to take `task` on. It only saves work.
    fn claim(&self, _task: &str) -> io::Result<bool> {
        Ok(true)
    }
    /// Frees what writes that failed long ago have left.
    fn sweep(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Where all families are kept. Every call blocks.
pub trait Store: Send + Sync {
    /// Whether other servers use it too.
    fn is_shared(&self) -> bool {
        false
    }
    /// The id of each family.
    fn families(&self) -> io::Result<Vec<String>>;
    /// Makes an empty family, durably.
    fn create(&self, family: &str) -> io::Result<()>;
    /// A family's files.
    fn shelf(&self, family: &str) -> Arc<dyn Shelf>;
    /// Replays a family's entries after `sequence` and its `bookmark`, and opens its log for more.
    ///
    /// An error means that acknowledged entries may be missing, and names the file.
    fn open_log(&self, family: &str, sequence: u64, bookmark: &[u8], sink: Weak<dyn Sink>) -> io::Result<Arc<dyn Log>>;
    /// Removes a family, durably. With `keep_files` they are only moved out of the way.
    fn destroy(&self, family: &str, keep_files: bool) -> io::Result<()>;
}
