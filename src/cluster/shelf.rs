//! A family's files as a JetStream object store.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::object_store::{GetErrorKind, InfoErrorKind, Object, ObjectInfo, ObjectStore};
use async_nats::jetstream::stream::{LastRawMessageErrorKind, Stream};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::io::AsyncReadExt;
use tokio_util::io::SyncIoBridge;

use super::connection::{Names, Nats, RUNTIME, failed};
use crate::storage::{Contents, Shelf};

/// A node that has claimed a task and died holds the others up this long.
pub const CLAIM_TIME: Duration = Duration::from_secs(60);
/// A file of which no more comes for this long has lost its server, or has been removed.
const STALL_TIME: Duration = Duration::from_secs(10);
/// Chunks that no file names are from a write that failed, once they are this old.
const ORPHAN_TIME: Duration = Duration::from_secs(3600);
const PIPE_BYTES: usize = 1 << 20;

pub struct Bucket {
    nats: Arc<Nats>,
    names: Names,
    store: OnceLock<ObjectStore>,
}

impl Bucket {
    pub fn new(nats: Arc<Nats>, family: &str) -> Self {
        Self { names: nats.names(family), nats, store: OnceLock::new() }
    }

    fn store(&self) -> io::Result<&ObjectStore> {
        if let Some(store) = self.store.get() {
            return self.nats.check_connected().map(|()| store);
        }
        let store = self.nats.call(self.nats.jetstream.get_object_store(self.names.bucket()))?;
        Ok(self.store.get_or_init(|| store))
    }

    fn stream(&self) -> io::Result<Stream<()>> {
        self.nats.call(self.nats.jetstream.get_stream_no_info(self.names.shelf_stream()))
    }

    /// The last message of each subject that matches `pattern` and is wanted.
    ///
    /// The client's own listing reads from any server, which may be behind. This asks the leader.
    fn last_messages(
        &self,
        pattern: String,
        is_wanted: impl Fn(&str) -> bool,
    ) -> io::Result<Vec<async_nats::jetstream::message::StreamMessage>> {
        let shelf = self.stream()?;
        let subjects: Vec<(String, usize)> =
            self.nats.call(self.nats.call(shelf.info_with_subjects(pattern))?.try_collect())?;
        let last = async |subject: &str| match shelf.get_last_raw_message_by_subject(subject).await {
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            found => found.map(Some),
        };
        let wanted = subjects.iter().map(|(subject, _)| subject.as_str()).filter(|subject| is_wanted(subject));
        let messages: Vec<_> = self.nats.call(stream::iter(wanted).map(last).buffered(16).try_collect())?;
        Ok(messages.into_iter().flatten().collect())
    }

    /// Each file with the subject that lists it.
    fn files(&self) -> io::Result<Vec<(String, ObjectInfo)>> {
        let listed = self.last_messages(self.names.listing(">"), |_| true)?;
        listed.into_iter().map(|it| Ok((it.subject.to_string(), serde_json::from_slice(&it.payload)?))).collect()
    }

    fn purge(&self, subject: String) -> io::Result<()> {
        self.nats.call(self.stream()?.purge().filter(subject)).map(drop)
    }
}

impl Shelf for Bucket {
    fn put(&self, name: &str, contents: Contents<'_>) -> io::Result<()> {
        let (store, name) = (self.store()?.clone(), name.to_owned());
        // A name stands for one content. Writing it again would take it from under its readers.
        match RUNTIME.block_on(store.info(&name)) {
            Err(error) if error.kind() == InfoErrorKind::NotFound => {}
            found => return found.map(drop).map_err(failed),
        }
        let (mut reader, writer) = tokio::io::duplex(PIPE_BYTES);
        let upload =
            RUNTIME.spawn(async move { store.put(name.as_str(), &mut reader).await.map(drop).map_err(failed) });
        let mut out = io::BufWriter::with_capacity(
            PIPE_BYTES / 4,
            SyncIoBridge::new_with_handle(writer, RUNTIME.handle().clone()),
        );
        let written = contents(&mut out).and_then(|()| out.flush());
        if let Err(error) = written {
            // The pipe stays open meanwhile, or its end would pass for the end of the file.
            upload.abort();
            return Err(RUNTIME.block_on(upload).ok().and_then(Result::err).unwrap_or(error));
        }
        drop(out);
        RUNTIME.block_on(upload)?
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        match RUNTIME.block_on(self.store()?.get(name)) {
            Ok(object) => Ok(Box::new(Download(Some(object)))),
            Err(error) if error.kind() == GetErrorKind::NotFound => Err(io::ErrorKind::NotFound.into()),
            Err(error) => Err(failed(error)),
        }
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        Ok(self
            .files()?
            .into_iter()
            .filter(|(_, file)| !file.deleted)
            .map(|(_, file)| (file.name, file.size as u64))
            .collect())
    }

    /// The client's own way to delete leaves a marker for ever.
    fn remove(&self, name: &str) -> io::Result<()> {
        for (subject, file) in self.files()?.into_iter().filter(|(_, file)| file.name == name) {
            self.purge(subject)?;
            self.purge(self.names.chunks(&file.nuid))?;
        }
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        format!("{name} in the object store {}", self.names.bucket())
    }

    fn claim(&self, task: &str) -> io::Result<bool> {
        let message = PublishMessage::build().message_id(task).header("Nats-Rollup", "sub");
        Ok(!self.nats.call(self.nats.call(self.nats.jetstream.send_publish(self.names.claims(), message))?)?.duplicate)
    }

    fn sweep(&self) -> io::Result<()> {
        let named: HashSet<String> = self.files()?.iter().map(|(_, file)| self.names.chunks(&file.nuid)).collect();
        let orphans = self.last_messages(self.names.chunks(">"), |subject| !named.contains(subject))?;
        let is_old = |time: std::time::SystemTime| time.elapsed().is_ok_and(|age| age > ORPHAN_TIME);
        orphans
            .into_iter()
            .filter(|last| is_old(last.time.into()))
            .try_for_each(|last| self.purge(last.subject.to_string()))
    }
}

/// Holds an object until it is dropped.
struct Download(Option<Object>);

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(object) = &mut self.0 else { return Ok(0) };
        RUNTIME.block_on(async { tokio::time::timeout(STALL_TIME, object.read(buffer)).await })?
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        // A subscription starts a task as it is dropped.
        let _runtime = RUNTIME.enter();
        self.0 = None;
    }
}
