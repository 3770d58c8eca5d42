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
use super::keys::Key;
use super::pending::{Counts, Pending, Waiting};
use super::{Family, Member, Progress, Work};
use crate::model::FrozenModel;
use crate::service::entry::Serving;
use crate::service::monitor::{Comparison, FieldWatch};
use crate::service::{Code, Result, blocking, model_file, unix_seconds};
use crate::storage::sections::{SectionReader, SectionWriter};

const MAGIC: [u8; 8] = *b"LEARNDFF";
const MANIFEST: [u8; 4] = *b"HEAD";
const MEMBERS: [u8; 4] = *b"MEMB";
const KEYS: [u8; 4] = *b"KEYS";
const PENDING: [u8; 4] = *b"PEND";
const BOOKMARK: [u8; 4] = *b"MARK";
/// A loaded file that no entry names is from a request that failed, once it is this old.
const ORPHAN_SECONDS: f64 = 24.0 * 3600.0;

/// What a snapshot holds.
#[derive(Deserialize, Serialize)]
pub(super) struct Manifest {
    pub unix_seconds: f64,
    /// Each member's name and count of examples.
    pub members: Vec<(String, u64)>,
    clock: u64,
    imports: Vec<(u64, String)>,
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

/// One model's part of a snapshot.
#[derive(Debug, Serialize)]
pub struct SnapshotInfo {
    /// Names the snapshot in requests.
    pub id: String,
    /// How many examples the model had learned.
    pub examples: u64,
    /// When it was taken.
    pub created_at: String,
    /// The size of the model file.
    pub bytes: u64,
    /// Whether a user asked for it, so that automatic snapshots do not push it out.
    pub requested: bool,
}

fn file_name(sequence: u64, ending: &str) -> String {
    format!("snapshot-{sequence:020}.{ending}")
}

fn model_file_name(sequence: u64, name: &str) -> String {
    file_name(sequence, &format!("{name}.learnd"))
}

fn parse_file_name(name: &str) -> Option<(u64, &str)> {
    let (sequence, ending) = name.strip_prefix("snapshot-")?.split_once('.')?;
    Some((sequence.parse().ok()?, ending))
}

/// The snapshots that have a file with this ending, newest first.
pub(super) fn sequences(files: &[(String, u64)], ending: &str) -> Vec<u64> {
    let named = files.iter().filter_map(|(name, _)| parse_file_name(name));
    let mut sequences: Vec<u64> = named.filter(|found| found.1 == ending).map(|found| found.0).collect();
    sequences.sort_unstable_by(|a, b| b.cmp(a));
    sequences
}

pub(super) fn size_of_snapshot(files: &[(String, u64)], sequence: u64) -> u64 {
    files
        .iter()
        .filter(|(name, _)| parse_file_name(name).is_some_and(|found| found.0 == sequence))
        .map(|file| file.1)
        .sum()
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

    /// Removes a snapshot's files, starting with the one that makes it count.
    pub(super) fn discard_snapshot(&self, sequence: u64) -> io::Result<()> {
        let mut files = self.shelf.list()?;
        files.retain(|(name, _)| parse_file_name(name).is_some_and(|found| found.0 == sequence));
        files.sort_by_key(|(name, _)| !name.ends_with(".family"));
        files.iter().try_for_each(|(name, _)| self.shelf.remove(name))
    }

    /// Keeps the two newest snapshots with the log since the older one, and the requested ones.
    fn prune(&self, keep: usize) -> io::Result<()> {
        let files = self.shelf.list()?;
        let (whole, requested) = (sequences(&files, "family"), sequences(&files, "keep"));
        let Some(&fallback) = whole.get(1) else { return self.log().map_or(Ok(()), |log| log.trim(0)) };
        let is_kept =
            |sequence: &u64| *sequence >= fallback || requested.iter().take(keep).any(|kept| kept == sequence);
        let mut stale: Vec<u64> =
            files.iter().filter_map(|(name, _)| Some(parse_file_name(name)?.0)).filter(|it| !is_kept(it)).collect();
        stale.sort_unstable();
        stale.dedup();
        stale.into_iter().try_for_each(|sequence| self.discard_snapshot(sequence))?;
        self.log().map_or(Ok(()), |log| log.trim(fallback))?;

        let imports = self.manifest(whole[0])?.0.imports;
        for (name, _) in &files {
            let written_at = name.strip_prefix("import-").and_then(|rest| rest.split('-').next()?.parse::<f64>().ok());
            let is_stale = match imports.iter().find(|import| import.1 == *name) {
                Some(&(sequence, _)) => sequence <= fallback,
                None => written_at.is_some_and(|time| time + ORPHAN_SECONDS < unix_seconds()),
            };
            if is_stale {
                self.shelf.remove(name)?;
            }
        }
        self.shelf.sweep()
    }

    /// A new name for a file that an entry is to load.
    pub fn import_file_name() -> String {
        format!("import-{:.0}-{:016x}.learnd", unix_seconds(), fastrand::u64(..))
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
            keys.chunks_exact(size_of::<Key>()).for_each(|key| state.keys.insert(bytemuck::pod_read_unaligned(key)));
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

    /// The snapshots that hold the model `name`, newest first. Blocks.
    pub fn snapshots_of(&self, name: &str) -> io::Result<Vec<SnapshotInfo>> {
        let files = self.shelf.list()?;
        let size_of = |wanted: String| files.iter().find(|file| file.0 == wanted).map(|file| file.1);
        let describe = |sequence: u64| {
            let (manifest, _) = self.manifest(sequence).ok()?;
            Some(SnapshotInfo {
                id: sequence.to_string(),
                examples: manifest.members.iter().find(|member| member.0 == name)?.1,
                created_at: jiff::Timestamp::from_millisecond((1000.0 * manifest.unix_seconds) as i64)
                    .ok()?
                    .to_string(),
                bytes: size_of(model_file_name(sequence, name))?,
                requested: size_of(file_name(sequence, "keep")).is_some(),
            })
        };
        Ok(sequences(&files, "family").into_iter().filter_map(describe).collect())
    }

    /// Opens the model file of `name` in the snapshot `id`, and gives its size. Blocks.
    pub fn open_snapshot(&self, name: &str, id: &str) -> Result<(Box<dyn Read + Send>, u64)> {
        let found = self.snapshots_of(name)?.into_iter().find(|snapshot| snapshot.id == id);
        let (Some(snapshot), Ok(sequence)) = (found, id.parse()) else {
            let id = crate::record::excerpt(id);
            return Err(Code::SnapshotNotFound
                .because(format!("there is no snapshot \"{id}\"; see GET /models/{name}/snapshots")));
        };
        Ok((self.shelf.open(&model_file_name(sequence, name))?, snapshot.bytes))
    }
}
