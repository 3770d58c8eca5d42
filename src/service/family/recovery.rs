//! Opens a family: its newest good snapshot, and then the log.

use std::io;
use std::sync::{Arc, Weak};

use super::Family;
use super::archive::{sequences, size_of_snapshot};
use crate::service::{Code, Telemetry};
use crate::storage::{Sink, Store};

/// Whether an error of a shared store is about what it holds, and not about reaching it.
fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::Unsupported | io::ErrorKind::NotFound)
}

impl Family {
    /// Blocks. A family that would come back without some acknowledged entry comes back stopped.
    pub fn open(store: &dyn Store, id: &str, telemetry: Arc<Telemetry>) -> Arc<Self> {
        let family = Arc::new(Self::new(store, id, telemetry));
        match family.recover(store) {
            Err(error) if family.is_shared && !is_damage(&error) => family.stop(error.into()),
            Err(error) => family.stop_for(&error.to_string()),
            Ok(()) => {}
        }
        family
    }

    fn recover(self: &Arc<Self>, store: &dyn Store) -> io::Result<()> {
        let files = self.shelf.list()?;
        let (snapshots, mut damaged) = (sequences(&files, "family"), Vec::new());
        for &sequence in &snapshots {
            match self.read_snapshot(sequence) {
                Ok((manifest, state, members)) => {
                    let mut progress = self.progress.lock();
                    (progress.sequence, progress.saved_sequence, progress.clock) = (sequence, sequence, state.clock);
                    (progress.saved_at, progress.saved_bytes) =
                        (Some(manifest.unix_seconds), size_of_snapshot(&files, sequence));
                    *self.members.write() =
                        members.into_iter().map(|member| (member.name.clone(), Arc::new(member))).collect();
                    *self.state.lock() = state;
                    break;
                }
                Err(error) if self.is_shared && !is_damage(&error) => return Err(error),
                Err(error) => {
                    tracing::warn!(%error, "a snapshot cannot be read; trying the one before it");
                    damaged.push((sequence, error));
                }
            }
        }
        let with_snapshots = |kind: io::ErrorKind, cause: String| {
            let causes: Vec<String> = damaged.iter().map(|(_, error)| error.to_string()).chain([cause]).collect();
            io::Error::new(kind, causes.join("; and "))
        };
        let (start, sink) = (self.progress.lock().sequence, Arc::downgrade(self));
        let bookmark = self.state.lock().bookmark.concat();
        let log = store
            .open_log(&self.id, start, &bookmark, sink as Weak<dyn Sink>)
            .map_err(|error| with_snapshots(error.kind(), error.to_string()))?;
        if let Some(cause) = self.adrift.get() {
            return Err(with_snapshots(io::ErrorKind::InvalidData, cause.clone()));
        }
        if snapshots.first().is_some_and(|&newest| self.progress.lock().sequence < newest) {
            return Err(with_snapshots(
                io::ErrorKind::InvalidData,
                "the log does not reach as far as that snapshot".into(),
            ));
        }
        // The log has made up for them, and they must not pass for the snapshot to fall back on.
        // One from a newer version is of use to the servers that run it.
        damaged.retain(|(_, error)| !(self.is_shared && error.kind() == io::ErrorKind::Unsupported));
        damaged.iter().try_for_each(|&(sequence, _)| self.discard_snapshot(sequence))?;
        _ = self.log.set(log);
        Ok(())
    }

    /// Stops the family, and says why and what can be done.
    pub(super) fn stop_for(&self, cause: &str) {
        let detail = format!(
            "the model is stopped, so that it does not serve without examples that it \
             acknowledged. {cause}. Put back the files from a backup and restart. Or accept the \
             loss: import an intact snapshot-*.learnd file with PUT /models/NAME/import?replace=true, \
             or DELETE the model; both keep the damaged files"
        );
        tracing::error!(family = self.id, "{detail}");
        self.stop(Code::ModelStopped.because(detail));
    }

    /// Every name that the family may hold, even if it has stopped. Blocks.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.members.read().keys().cloned().collect();
        if names.is_empty() && self.check_running().is_err() {
            let snapshots = sequences(&self.shelf.list().unwrap_or_default(), "family");
            names = match snapshots.into_iter().find_map(|sequence| self.manifest(sequence).ok()) {
                Some((manifest, _)) => manifest.members.into_iter().map(|(name, _)| name).collect(),
                None => self.id.split('.').take(1).map(str::to_owned).collect(),
            };
        }
        names
    }
}
