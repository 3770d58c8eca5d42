//! Decides which of a stream's messages count, and puts their entries together.
//!
//! A message counts only if it is its publisher's next. So one that was resent is passed over, however
//! much later it comes, and so is one that overtook a lost one. Every node decides the same.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::message::{MAX_PARTS, Message};
use crate::record::{Malformed, Reader};

/// A node takes a new name as publisher at each start. Past this many, the longest silent is forgotten.
const MAX_PUBLISHERS: usize = 1024;
/// Half an entry is dropped once this many messages have come without more of it.
const ABANDONED_AFTER: u64 = 100_000;
/// No message follows this number.
pub const CLOSED: u64 = u64::MAX;

#[derive(Clone, Debug, Default, PartialEq)]
struct Publisher {
    number: u64,
    /// Where its last message is in the stream.
    position: u64,
    /// The start of an entry that goes on in its next message.
    unfinished: Vec<Bytes>,
}

/// All that must be known of the messages so far. A snapshot keeps it as the log's bookmark.
#[derive(Debug, Default, PartialEq)]
pub struct Ledger {
    /// The last message's place in the stream, and its checksum.
    pub position: u64,
    pub checksum: u32,
    publishers: BTreeMap<u64, Publisher>,
}

/// A whole entry, in the pieces that it came in.
pub struct Entry {
    pub sequence: u64,
    pub pieces: Vec<Bytes>,
}

/// The place in the stream of the message that ends an entry.
pub fn position_of(sequence: u64) -> u64 {
    sequence / MAX_PARTS
}

impl Ledger {
    /// The number of the last message of `publisher` that counted.
    pub fn number_of(&self, publisher: u64) -> u64 {
        self.publishers.get(&publisher).map_or(0, |known| known.number)
    }

    /// Takes the stream's next message, and gives the entries that it ends.
    pub fn read(&mut self, message: Message) -> Vec<Entry> {
        (self.position, self.checksum) = (self.position + 1, message.checksum);
        if self.position.is_multiple_of(ABANDONED_AFTER) {
            let is_abandoned =
                |it: &&mut Publisher| !it.unfinished.is_empty() && it.position + ABANDONED_AFTER < self.position;
            self.publishers
                .values_mut()
                .filter(is_abandoned)
                .for_each(|it| (it.number, it.unfinished) = (CLOSED, Vec::new()));
        }
        if self.number_of(message.publisher).checked_add(1) != Some(message.number) {
            return Vec::new();
        }
        let (publisher, mut entries) = (self.publishers.entry(message.publisher).or_default(), Vec::new());
        (publisher.number, publisher.position) = (message.number, self.position);
        for (sequence, part) in (self.position * MAX_PARTS..).zip(message.parts) {
            publisher.unfinished.push(part.bytes);
            if part.is_last {
                entries.push(Entry { sequence, pieces: std::mem::take(&mut publisher.unfinished) });
            }
        }
        if self.publishers.len() > MAX_PUBLISHERS
            && let Some((&oldest, _)) = self.publishers.iter().min_by_key(|(_, it)| it.position)
        {
            self.publishers.remove(&oldest);
        }
        entries
    }

    /// The ledger as bytes, in pieces that share the memory of unfinished entries.
    pub fn bookmark(&self) -> Vec<Bytes> {
        let mut numbers = vec![self.position, self.checksum.into(), self.publishers.len() as u64];
        for (&id, it) in &self.publishers {
            numbers.extend([id, it.number, it.position, it.unfinished.iter().map(|piece| piece.len() as u64).sum()]);
        }
        let unfinished = self.publishers.values().flat_map(|it| it.unfinished.iter().cloned());
        [Bytes::copy_from_slice(bytemuck::cast_slice(&numbers))].into_iter().chain(unfinished).collect()
    }

    /// An empty bookmark is the start of the stream.
    pub fn from_bookmark(bookmark: &[u8]) -> Result<Self, Malformed> {
        if bookmark.is_empty() {
            return Ok(Self::default());
        }
        let mut reader = Reader(bookmark);
        let [position, checksum, count]: [u64; 3] = reader.value()?;
        let heads = (0..count).map(|_| reader.value()).collect::<Result<Vec<[u64; 4]>, _>>()?;
        let publisher = |[id, number, position, length]: [u64; 4]| {
            let piece = reader.0.split_off(..length as usize).ok_or(Malformed)?;
            let unfinished = Vec::from_iter((length > 0).then(|| Bytes::copy_from_slice(piece)));
            Ok((id, Publisher { number, position, unfinished }))
        };
        Ok(Self {
            position,
            checksum: checksum as u32,
            publishers: heads.into_iter().map(publisher).collect::<Result<_, _>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Ledger, Message};

    #[test]
    fn a_message_and_a_bookmark_of_version_1_are_read() {
        let fixture = |name| std::fs::read(format!("{}/tests/fixtures/v1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut ledger = Ledger::default();
        let entries = ledger.read(Message::decode(fixture("message").into()).unwrap());
        assert_eq!((entries.len(), entries[0].sequence, entries[0].pieces.concat()), (1, 1000, b"ab".to_vec()));
        assert_eq!(ledger, Ledger::from_bookmark(&fixture("bookmark")).unwrap());
    }
}
