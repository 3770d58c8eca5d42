//! Snapshots: a cut of a whole family at one entry, named by that entry's number.
//!
//! Each member is saved as a model file. The family file is written last and makes the snapshot
//! count. An empty `.keep` file marks one that a user asked for.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::apply::State;
use super::archive::{file_name, model_file_name, sequences, size_of_snapshot};
use super::keys::Key;
use super::pending::{Counts, Pending, Waiting};
use super::{Family, Member, Progress, Work};
use crate::model::FrozenModel;
use crate::service::entry::Serving;
use crate::service::monitor::{Comparison, FieldWatch};
use crate::service::{Result, blocking, model_file, unix_seconds};
use crate::storage::sections::{SectionReader, SectionWriter};

const MAGIC: [u8; 8] = *b"LEARNDFF";
const MANIFEST: [u8; 4] = *b"HEAD";
const MEMBERS: [u8; 4] = *b"MEMB";
const KEYS: [u8; 4] = *b"KEYS";
const PENDING: [u8; 4] = *b"PEND";
const BOOKMARK: [u8; 4] = *b"MARK";

/// What a snapshot holds.
#[derive(Deserialize, Serialize)]
pub(super) struct Manifest {
    pub unix_seconds: f64,
    /// Each member's name and count of examples.
    pub members: Vec<(String, u64)>,
    clock: u64,
    pub imports: Vec<(u64, String)>,
}

#[derive(Deserialize, Serialize)]
struct SavedMember {
    name: String,
    id: u64,
    serving: Serving,
    moves: u64,
    is_sealed: bool,
    fields: FieldWatch,
    comparison: Comparison,
    pending_counts: Counts,
    pending_length: usize,
}

/// A copy of a family, which is written while the family learns on.
pub(super) struct Cut {
    sequence: u64,
    unsaved_bytes: u64,
    manifest: Manifest,
    members: Vec<(SavedMember, FrozenModel, Vec<Waiting>)>,
    keys: Vec<Key>,
    bookmark: Vec<bytes::Bytes>,
}

impl State {
    pub(super) fn cut(&self, family: &Family) -> io::Result<Cut> {
        let members = family.members();
        let freeze = |member: &Arc<Member>| {
            let pending = member.pending.lock();
            let waiting = pending.freeze();
            let saved = SavedMember {
                name: member.name.clone(),
                id: member.id,
                serving: member.serving.clone(),
                moves: member.moves,
                is_sealed: member.is_sealed,
                fields: member.fields.lock().clone(),
                comparison: *member.comparison.lock(),
                pending_counts: pending.counts,
                pending_length: waiting.len(),
            };
            drop(pending);
            Ok((saved, member.model.freeze()?, waiting))
        };
        let counts = members.iter().map(|member| (member.name.clone(), member.model.examples())).collect();
        let unsaved_bytes = family.progress.lock().unsaved_bytes;
        Ok(Cut {
            sequence: self.sequence,
            unsaved_bytes,
            manifest: Manifest {
                unix_seconds: unix_seconds(),
                members: counts,
                clock: self.clock,
                imports: self.imports.clone(),
            },
            members: members.iter().map(freeze).collect::<io::Result<_>>()?,
            keys: self.keys.to_vec(),
            bookmark: self.bookmark.clone(),
        })
    }
}

impl Family {
    /// Takes a snapshot unless the newest one is up to date, and returns its number.
    ///
    /// `keep` is how many requested snapshots stay.
    pub async fn snapshot(self: &Arc<Self>, is_requested: bool, keep: usize) -> Result<u64> {
        let (_alone, started) = (self.saving.lock().await, Instant::now());
        self.check_running()?;
        if self.is_shared && !self.is_left_to_me(is_requested).await? {
            return Ok(self.progress.lock().saved_sequence);
        }
        let progress = *self.progress.lock();
        let cut = if progress.is_saved() {
            None
        } else {
            let (reply, cut) = oneshot::channel();
            self.clone().enqueue([Work::Cut(reply)]);
            Some(cut.await.unwrap_or_else(|_| Err(io::Error::other("the model has stopped"))))
        };
        let family = self.clone();
        let saved = blocking(move || {
            let sequence = match cut {
                Some(cut) => {
                    family.write(cut?, keep).inspect(|_| family.telemetry.count_snapshot(Some(started.elapsed())))?
                }
                None => progress.saved_sequence,
            };
            if is_requested {
                family.shelf.put(&file_name(sequence, "keep"), &mut |_| Ok(()))?;
            }
            if let Err(error) = family.prune(keep) {
                tracing::warn!(%error, "old snapshots or log files could not be removed");
            }
            io::Result::Ok(sequence)
        });
        let saved = saved.await.inspect_err(|error| {
            self.telemetry.count_snapshot(None);
            tracing::error!(family = self.id, %error, "a snapshot failed");
        });
        let mut progress = self.progress.lock();
        (progress.tried_at, progress.has_failed) = (Instant::now(), saved.is_err());
        Ok(saved?)
    }

    /// Takes note of the snapshots of other servers. Unless one was requested, only the server
    /// that claims the next snapshot takes it.
    async fn is_left_to_me(self: &Arc<Self>, is_requested: bool) -> io::Result<bool> {
        let (family, before) = (self.clone(), self.progress.lock().saved_sequence);
        let is_mine: io::Result<bool> = blocking(move || {
            let files = family.shelf.list()?;
            let newest = sequences(&files, "family").first().copied().unwrap_or(0);
            if newest <= family.progress.lock().saved_sequence {
                return Ok(is_requested || family.shelf.claim(&format!("snapshot-after-{newest}"))?);
            }
            let saved_at = Some(family.manifest(newest)?.0.unix_seconds);
            let mut progress = family.progress.lock();
            let saved_bytes = size_of_snapshot(&files, newest);
            *progress = Progress { saved_sequence: newest, saved_at, saved_bytes, unsaved_bytes: 0, ..*progress };
            Ok(is_requested)
        })
        .await;
        let mut progress = self.progress.lock();
        // Until the other server's snapshot appears, this one looks again as it would after a failure.
        (progress.tried_at, progress.has_failed) =
            (Instant::now(), !matches!(is_mine, Ok(true)) && progress.saved_sequence == before);
        is_mine
    }

    fn write(&self, cut: Cut, keep: usize) -> io::Result<u64> {
        let write_all = || {
            for (member, model, _) in &cut.members {
                self.shelf
                    .put(&model_file_name(cut.sequence, &member.name), &mut |out| model_file::write(model, out))?;
            }
            self.shelf.put(&file_name(cut.sequence, "family"), &mut |out| {
                let members: Vec<_> = cut.members.iter().map(|member| &member.0).collect();
                let mut file = SectionWriter::new(out, MAGIC)?;
                file.section(MANIFEST, |out| Ok(serde_json::to_writer(out, &cut.manifest)?))?;
                file.section(MEMBERS, |out| Ok(serde_json::to_writer(out, &members)?))?;
                file.section(KEYS, |out| out.write_all(bytemuck::cast_slice(&cut.keys)))?;
                file.section(PENDING, |out| cut.members.iter().try_for_each(|member| Pending::write(&member.2, out)))?;
                file.section(BOOKMARK, |out| cut.bookmark.iter().try_for_each(|piece| out.write_all(piece)))?;
                file.finish()
            })
        };
        // On a full disk, half a snapshot must not keep the room that the log needs.
        // In a shared store the same files may be another server's, so they are left to be pruned.
        let discard = || if self.is_shared { Ok(()) } else { self.discard_snapshot(cut.sequence) };
        write_all().inspect_err(|_| _ = discard().and_then(|()| self.prune(keep)))?;
        let saved_bytes = size_of_snapshot(&self.shelf.list().unwrap_or_default(), cut.sequence);
        let mut progress = self.progress.lock();
        (progress.saved_sequence, progress.saved_at) = (cut.sequence, Some(cut.manifest.unix_seconds));
        (progress.saved_bytes, progress.unsaved_bytes) =
            (saved_bytes, progress.unsaved_bytes.saturating_sub(cut.unsaved_bytes));
        Ok(cut.sequence)
    }

    pub(super) fn manifest(&self, sequence: u64) -> io::Result<(Manifest, SectionReader<impl Read + use<>>)> {
        let mut file = SectionReader::new(BufReader::new(self.shelf.open(&file_name(sequence, "family"))?), MAGIC)?;
        Ok((serde_json::from_slice(&file.section_bytes(MANIFEST, u64::MAX)?)?, file))
    }

    /// Reads a snapshot, whole or not at all. An error names the file.
    pub(super) fn read_snapshot(&self, sequence: u64) -> io::Result<(Manifest, State, Vec<Member>)> {
        let named = |file: String| {
            move |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.shelf.locate(&file)))
        };
        let read_family = || {
            let (manifest, mut file) = self.manifest(sequence)?;
            let saved: Vec<SavedMember> = serde_json::from_slice(&file.section_bytes(MEMBERS, u64::MAX)?)?;
            let mut state =
                State { sequence, clock: manifest.clock, imports: manifest.imports.clone(), ..State::default() };
            let keys = file.section_bytes(KEYS, u64::MAX)?;
            let (keys, _) = keys.as_chunks::<{ size_of::<Key>() }>();
            keys.iter().for_each(|&key| state.keys.insert(bytemuck::cast(key)));
            let section = file.section(PENDING)?;
            let pending =
                saved.iter().map(|member| Pending::read(section, member.pending_length, member.pending_counts));
            let pending = pending.collect::<io::Result<Vec<_>>>()?;
            state.bookmark = vec![file.section_bytes(BOOKMARK, u64::MAX)?.into()];
            file.finish().map(|()| (manifest, state, saved.into_iter().zip(pending)))
        };
        let (manifest, state, saved) = read_family().map_err(named(file_name(sequence, "family")))?;
        let members = saved.map(|(saved, pending)| {
            let file = model_file_name(sequence, &saved.name);
            let model =
                self.shelf.open(&file).and_then(|input| model_file::read(input, |_| Ok(()))).map_err(named(file))?;
            Ok(Member {
                moves: saved.moves,
                is_sealed: saved.is_sealed,
                fields: Arc::new(Mutex::new(saved.fields)),
                pending: Arc::new(Mutex::new(pending)),
                comparison: Arc::new(Mutex::new(saved.comparison)),
                ..Member::new(saved.name, saved.id, Arc::new(model), saved.serving)
            })
        });
        Ok((manifest, state, members.collect::<io::Result<_>>()?))
    }
}
