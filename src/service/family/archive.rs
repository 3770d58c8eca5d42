//! The files on a family's shelf: their names, which of them are kept, and listing them for a user.

use std::io::{self, Read};

use serde::Serialize;

use super::Family;
use crate::service::{Code, Result, unix_seconds};

/// A loaded file that no entry names is from a request that failed, once it is this old.
const ORPHAN_SECONDS: f64 = 24.0 * 3600.0;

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

pub(super) fn file_name(sequence: u64, ending: &str) -> String {
    format!("snapshot-{sequence:020}.{ending}")
}

pub(super) fn model_file_name(sequence: u64, name: &str) -> String {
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

impl Family {
    /// Removes a snapshot's files, starting with the one that makes it count.
    pub(super) fn discard_snapshot(&self, sequence: u64) -> io::Result<()> {
        let mut files = self.shelf.list()?;
        files.retain(|(name, _)| parse_file_name(name).is_some_and(|found| found.0 == sequence));
        files.sort_by_key(|(name, _)| !name.ends_with(".family"));
        files.iter().try_for_each(|(name, _)| self.shelf.remove(name))
    }

    /// Keeps the two newest snapshots with the log since the older one, and the requested ones.
    pub(super) fn prune(&self, keep: usize) -> io::Result<()> {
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
