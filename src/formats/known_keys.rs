//! The keys that a stream has used so far. One that is found here is not checked, unescaped or joined
//! to its namespace again.

use std::cell::Cell;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::record::{FieldId, Window, hash};

/// A longer key is never known.
const MAX_KEY_BYTES: usize = 32;
/// Past this many the rows are sparse, and their keys seldom repeat.
const MAX_KEYS: usize = 4096;

type Words = [u64; MAX_KEY_BYTES / 8];

/// A key as it was written, up to its value, and the field that it led to.
struct Key {
    /// Zero after the key's end, as `mask` is.
    bytes: Words,
    mask: Words,
    scope: u64,
    field: FieldId,
    length: u8,
    position: u32,
    /// The key that came after it last time.
    next: Cell<u32>,
}

/// A `scope` tells apart the places where a key can stand.
#[derive(Default)]
pub(super) struct KnownKeys {
    keys: Vec<Key>,
    by_hash: HashTable<(u64, u32)>,
    /// The position of the key found last.
    last: Cell<u32>,
}

/// Looks keys up in one scope. Most streams repeat their keys in order, and a key that was foreseen
/// takes one comparison.
pub(super) struct Finder<'a> {
    keys: &'a [Key],
    known: &'a KnownKeys,
    scope: u64,
    last: &'a Key,
}

impl Finder<'_> {
    /// The field and the length of the key that `text` starts with, if it is known.
    #[inline(always)]
    pub fn find(&mut self, text: &[u8; MAX_KEY_BYTES]) -> Option<(FieldId, usize)> {
        let (mut key, words) = (self.keys.get(self.last.next.get() as usize)?, bytemuck::cast::<_, Words>(*text));
        let difference = (0..words.len()).fold(0, |bits, at| bits | (words[at] ^ key.bytes[at]) & key.mask[at]);
        if difference != 0 || key.scope != self.scope {
            key = self.known.search(self.scope, text)?;
            self.last.next.set(key.position);
        }
        self.last = key;
        Some((key.field, key.length.into()))
    }
}

impl Drop for Finder<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.known.last.set(self.last.position);
    }
}

impl KnownKeys {
    /// Whether there are so many keys that looking for them here is a waste.
    #[inline(always)]
    pub fn is_given_up(&self) -> bool {
        self.keys.len() >= MAX_KEYS
    }

    /// `None` while no key is known, or once this is given up.
    #[inline(always)]
    pub fn finder(&self, scope: u64) -> Option<Finder<'_>> {
        let last = self.keys.get(self.last.get() as usize).filter(|_| !self.is_given_up())?;
        Some(Finder { keys: &self.keys, known: self, scope, last })
    }

    #[inline(never)]
    fn search(&self, scope: u64, text: &[u8; MAX_KEY_BYTES]) -> Option<&Key> {
        let hash = hash::bytes(through_colon(text)?) ^ scope;
        self.keys.get(self.by_hash.find(hash, |known| known.0 == hash)?.1 as usize)
    }

    /// Notes a key, which ends with its colon and the one space that may follow.
    pub fn note(&mut self, scope: u64, key: &[u8], field: FieldId) {
        if !self.is_given_up()
            && key.len() <= MAX_KEY_BYTES
            && let (hash, position) = (hash::bytes(key) ^ scope, self.keys.len() as u32)
            && let Entry::Vacant(free) = self.by_hash.entry(hash, |known| known.0 == hash, |known| known.0)
        {
            free.insert((hash, position));
            let [mut bytes, mut mask] = [Words::default(); 2];
            bytemuck::bytes_of_mut(&mut bytes)[..key.len()].copy_from_slice(key);
            bytemuck::bytes_of_mut(&mut mask)[..key.len()].fill(u8::MAX);
            self.keys.push(Key { bytes, mask, scope, field, length: key.len() as u8, position, next: Cell::new(0) });
        }
    }
}

/// The bytes through the first colon, and a space after it.
#[inline(always)]
fn through_colon(text: &[u8; MAX_KEY_BYTES]) -> Option<&[u8]> {
    let colons = Window::at(text, 0)?.equal(b':') | Window::at(text, 16)?.equal(b':') << 16;
    let end = colons.trailing_zeros() as usize + 1;
    text.get(..end + usize::from(text.get(end) == Some(&b' ')))
}
