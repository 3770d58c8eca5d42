//! The bytes of a log segment.
//!
//! ```text
//! segment = "LEARNDWL" version:u32 (entry | mark)... zeros
//! entry   = length:u32 crc:u32 sequence:u64 bytes
//! mark    = "SYNC"     crc:u32 sequence:u64
//! ```
//!
//! The CRC-32 covers the rest of its frame. A mark is written after each sync and names the last
//! entry synced. So a bad frame with no mark after it was never acknowledged, and is a torn tail;
//! one with a mark after it is damage.

use std::io;
use std::ops::Range;

use crate::storage::FORMAT_VERSION;
use crate::storage::sections::check_version;

const MAGIC: [u8; 8] = *b"LEARNDWL";
const MARK: [u8; 4] = *b"SYNC";
pub const HEADER_BYTES: usize = 12;
const FRAME_HEAD_BYTES: usize = 16;

pub fn header() -> Vec<u8> {
    [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat()
}

/// Whether a segment starts as it should. One from a newer release is an error.
pub fn has_header(segment: &[u8]) -> io::Result<bool> {
    match segment.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk) {
        Some(version) => check_version(u32::from_le_bytes(*version)).map(|()| true),
        None => Ok(false),
    }
}

/// Whether a segment starts as one does whose first write was torn: cut short, or with zeros.
pub fn is_unwritten(segment: &[u8]) -> bool {
    segment.iter().zip(header()).all(|(&found, expected)| found == expected || found == 0)
}

fn head(kind: [u8; 4], sequence: u64, bytes: &[u8]) -> [u8; FRAME_HEAD_BYTES] {
    let mut crc = crc32fast::Hasher::new();
    [&kind[..], &sequence.to_le_bytes(), bytes].into_iter().for_each(|part| crc.update(part));
    let mut head = [0; FRAME_HEAD_BYTES];
    head[..4].copy_from_slice(&kind);
    head[4..8].copy_from_slice(&crc.finalize().to_le_bytes());
    head[8..].copy_from_slice(&sequence.to_le_bytes());
    head
}

/// What goes before an entry's bytes.
pub fn entry_head(sequence: u64, bytes: &[u8]) -> [u8; FRAME_HEAD_BYTES] {
    head((bytes.len() as u32).to_le_bytes(), sequence, bytes)
}

pub fn mark(sequence: u64) -> [u8; FRAME_HEAD_BYTES] {
    head(MARK, sequence, &[])
}

pub struct Frame {
    pub sequence: u64,
    pub is_mark: bool,
    /// Where its bytes are. The next frame starts at their end.
    pub bytes: Range<usize>,
}

/// The frame at `position`, if a whole and sound one is there.
pub fn read(segment: &[u8], position: usize) -> Option<Frame> {
    let found: &[u8; FRAME_HEAD_BYTES] = segment.get(position..)?.first_chunk()?;
    let (kind, sequence) = (*found.first_chunk()?, u64::from_le_bytes(*found.last_chunk()?));
    let (start, is_mark) = (position + FRAME_HEAD_BYTES, kind == MARK);
    let bytes = start..start + if is_mark { 0 } else { u32::from_le_bytes(kind) as usize };
    (head(kind, sequence, segment.get(bytes.clone())?) == *found).then_some(Frame { sequence, is_mark, bytes })
}

/// The first mark at or after `position`.
pub fn next_mark(segment: &[u8], position: usize) -> Option<Frame> {
    memchr::memmem::find_iter(segment.get(position..)?, &MARK).find_map(|at| read(segment, position + at))
}
