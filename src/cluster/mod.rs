//! The store on NATS JetStream, which many servers share.
//!
//! A family's log is a stream and its shelf is an object store. JetStream orders and replicates;
//! this module makes a resent message harmless and a missing one an error. `docs/cluster.md` gives
//! the protocol.

mod connection;
mod follower;
mod ledger;
mod log;
mod message;
mod outbox;
mod shelf;

use std::io;
use std::sync::{Arc, Weak};

use async_nats::jetstream::stream::{Config, DiscardPolicy};
use connection::Nats;
pub use connection::NatsSettings;
use futures_util::TryStreamExt;

use crate::storage::{Log, Shelf, Sink, Store};

/// Families in JetStream.
pub struct NatsStore(Arc<Nats>);

impl NatsStore {
    /// Starts connecting. An error means that the settings are wrong: a server that is only out of
    /// reach is tried again for ever.
    pub async fn connect(settings: NatsSettings) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Nats::connect(settings).await?)))
    }
}

impl Store for NatsStore {
    fn is_shared(&self) -> bool {
        true
    }

    fn families(&self) -> io::Result<Vec<String>> {
        let streams: Vec<String> = self.0.call(self.0.jetstream.stream_names().try_collect())?;
        Ok(streams.iter().filter_map(|stream| self.0.family_of_stream(stream)).collect())
    }

    fn create(&self, family: &str) -> io::Result<()> {
        let (nats, names) = (&self.0, self.0.names(family));
        nats.check_connected()?;
        // Reads go to a stream's leader, since a follower may not have the newest snapshot yet.
        let common = Config {
            num_replicas: nats.replicas(),
            discard: DiscardPolicy::New,
            allow_direct: false,
            ..Config::default()
        };
        let shelf = Config {
            name: names.shelf_stream(),
            subjects: vec![names.chunks(">"), names.listing(">"), names.claims()],
            allow_rollup: true,
            duplicate_window: shelf::CLAIM_TIME,
            ..common.clone()
        };
        let log = Config { name: names.log_stream(), subjects: vec![names.entries()], deny_delete: true, ..common };
        [log, shelf].into_iter().try_for_each(|config| nats.call(nats.jetstream.get_or_create_stream(config)).map(drop))
    }

    fn shelf(&self, family: &str) -> Arc<dyn Shelf> {
        Arc::new(shelf::Bucket::new(self.0.clone(), family))
    }

    fn open_log(&self, family: &str, _: u64, bookmark: &[u8], sink: Weak<dyn Sink>) -> io::Result<Arc<dyn Log>> {
        Ok(Arc::new(log::StreamLog::open(self.0.clone(), family, bookmark, sink)?))
    }

    fn destroy(&self, family: &str, keep_files: bool) -> io::Result<()> {
        if keep_files {
            return Ok(());
        }
        let names = self.0.names(family);
        // The log goes last, since a family is listed by it.
        for stream in [names.shelf_stream(), names.log_stream()] {
            match self.0.call(self.0.jetstream.delete_stream(stream)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
