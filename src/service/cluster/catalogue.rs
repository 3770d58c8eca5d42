//! Which family holds each name, as a log of its own that every node applies.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::storage::{Append, Body, Delivery, Log, Sink, Store, Token, Writer};

/// No family has this id, since it has no dot.
const ID: &str = "catalogue";

/// Points a name elsewhere, if it still points where its sender saw it point.
#[derive(Clone, Deserialize, Serialize)]
pub struct Rename {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// Whether `from` is to be kept for repair if this takes its last name.
    pub is_damaged: bool,
}

#[derive(Default)]
pub struct Contents {
    pub families: BTreeMap<String, String>,
    /// The families that have lost their last name, and whether each is kept for repair.
    pub released: HashMap<String, bool>,
    name_counts: HashMap<String, usize>,
    /// Rises with each change.
    pub version: u64,
}

impl Contents {
    /// Returns whether the name points to `to` afterwards.
    fn apply(&mut self, Rename { name, from, to, is_damaged }: Rename) -> bool {
        let current = self.families.get(&name);
        if current == to.as_ref() {
            return true;
        } else if current != from.as_ref() || to.as_ref().is_some_and(|to| self.released.contains_key(to)) {
            return false;
        }
        self.version += 1;
        self.families.remove(&name);
        if let Some(to) = to {
            *self.name_counts.entry(to.clone()).or_default() += 1;
            self.families.insert(name, to);
        }
        if let Some(from) = from {
            match self.name_counts.remove(&from).unwrap_or(1) - 1 {
                0 => _ = self.released.insert(from, is_damaged),
                left => _ = self.name_counts.insert(from, left),
            }
        }
        true
    }
}

#[derive(Default)]
pub struct Catalogue {
    pub contents: Mutex<Contents>,
    log: OnceLock<Arc<dyn Log>>,
}

type Sent = (Rename, oneshot::Sender<io::Result<bool>>);

impl Catalogue {
    /// Makes the log if there is none, and reads it all. Blocks.
    pub fn open(store: &dyn Store) -> io::Result<Arc<Self>> {
        let catalogue = Arc::new(Self::default());
        store.create(ID)?;
        _ = catalogue.log.set(store.open_log(ID, 0, &[], Arc::downgrade(&catalogue) as Weak<dyn Sink>)?);
        Ok(catalogue)
    }

    pub fn log(&self) -> &Arc<dyn Log> {
        self.log.get().expect("a catalogue is handed out once it is open")
    }

    /// Returns false if another node's change came first.
    pub async fn rename(&self, rename: Rename) -> io::Result<bool> {
        let (bytes, (reply, outcome)) = (serde_json::to_vec(&rename)?, oneshot::channel());
        let sent: Sent = (rename, reply);
        self.log().clone().append(Append { bytes, writer: Writer::default(), token: Token::new(sent) });
        outcome.await.map_err(io::Error::other)?
    }
}

impl Sink for Catalogue {
    fn deliver(self: Arc<Self>, deliveries: Vec<Delivery>) {
        for delivery in deliveries {
            match delivery {
                Delivery::Entry { body: Body::Own(token), .. } => {
                    let (rename, reply) = token.take::<Sent>();
                    _ = reply.send(Ok(self.contents.lock().apply(rename)));
                }
                Delivery::Entry { sequence, body: Body::Bytes(bytes), .. } => {
                    if let Err(error) = self.replay(sequence, bytes) {
                        tracing::error!(error, "the catalogue holds something that is not a change of name");
                    }
                }
                Delivery::Refused { token, error } => _ = token.take::<Sent>().1.send(Err(error)),
                Delivery::Bookmark { .. } => {}
            }
        }
    }

    fn replay(&self, sequence: u64, entry: Bytes) -> Result<(), String> {
        let rename = serde_json::from_slice(&entry).map_err(|error| format!("entry {sequence}: {error}"))?;
        self.contents.lock().apply(rename);
        Ok(())
    }
}
