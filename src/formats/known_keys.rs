//! The keys that a stream has used so far. One that is found here is not checked, unescaped or joined
//! to its namespace again.

use std::cell::Cell;

use crate::record::{FieldId, Window, hash};

/// A longer key is never known.
const MAX_KEY_BYTES: usize = 32;
/// Past this many the rows are sparse, and their keys seldom repeat.
const MAX_KEYS: usize = 2048;
const SLOTS: usize = 4 * MAX_KEYS;
/// A key that finds no free slot among so many is never known.
const PROBES: usize = 8;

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

impl Key {
    #[inline(always)]
    fn starts(&self, scope: u64, text: &Words) -> bool {
        let difference = (0..text.len()).fold(0, |bits, at| bits | (text[at] ^ self.bytes[at]) & self.mask[at]);
        difference == 0 && self.scope == scope
    }
}

/// A `scope` tells apart the places where a key can stand.
#[derive(Default)]
pub(super) struct KnownKeys {
    keys: Vec<Key>,
    /// An open hash table of positions in `keys`, from 1. A general table takes twice the instructions.
    slots: Vec<u16>,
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
        let mut length = key.length.into();
        if !key.starts(self.scope, &words) {
            // From the text, so that reading the value need not wait for the search.
            let colon = first_colon(text);
            length = colon + 1 + usize::from(*text.get(colon + 1)? == b' ');
            key = self.known.search(self.scope, text, colon, length)?;
            self.last.next.set(key.position);
        }
        self.last = key;
        Some((key.field, length))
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

    /// How many keys are known.
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// `None` while no key is known, or once this is given up.
    #[inline(always)]
    pub fn finder(&self, scope: u64) -> Option<Finder<'_>> {
        let last = self.keys.get(self.last.get() as usize).filter(|_| !self.is_given_up())?;
        Some(Finder { keys: &self.keys, known: self, scope, last })
    }

    #[inline(always)]
    fn search(&self, scope: u64, text: &[u8; MAX_KEY_BYTES], colon: usize, length: usize) -> Option<&Key> {
        let (first, words) = (first_slot(scope, text, colon), bytemuck::cast(*text));
        for at in first..first + PROBES {
            let key = self.keys.get(usize::from(*self.slots.get(at)?).wrapping_sub(1))?;
            if key.starts(scope, &words) && usize::from(key.length) == length {
                return Some(key);
            }
        }
        None
    }

    /// Notes a key, which ends with its colon and the one space that may follow.
    pub fn note(&mut self, scope: u64, key: &[u8], field: FieldId) {
        if self.is_given_up() || key.len() > MAX_KEY_BYTES {
            return;
        }
        let mut text = [0; MAX_KEY_BYTES];
        text[..key.len()].copy_from_slice(key);
        self.slots.resize(SLOTS + PROBES, 0);
        let (colon, first) = (first_colon(&text), first_slot(scope, &text, first_colon(&text)));
        if self.search(scope, &text, colon, key.len()).is_none()
            && let Some(slot) = self.slots[first..first + PROBES].iter_mut().find(|slot| **slot == 0)
        {
            let (bytes, mask, position) = (bytemuck::cast(text), first_bytes(key.len()), self.keys.len() as u32);
            self.keys.push(Key { bytes, mask, scope, field, length: key.len() as u8, position, next: Cell::new(0) });
            *slot = self.keys.len() as u16;
        }
    }
}

/// A mask of so many bytes.
#[inline(always)]
pub(super) fn first_bytes(count: usize) -> Words {
    static EDGE: [[u8; MAX_KEY_BYTES]; 2] = [[u8::MAX; _], [0; _]];
    bytemuck::pod_read_unaligned(&EDGE.as_flattened()[MAX_KEY_BYTES - count..][..MAX_KEY_BYTES])
}

/// [`MAX_KEY_BYTES`] if there is none.
#[inline(always)]
fn first_colon(text: &[u8; MAX_KEY_BYTES]) -> usize {
    let colons = |at: usize| Window::at(text, at).map_or(0, |window| window.equal(b':') << at);
    (colons(0) | colons(16)).trailing_zeros() as usize
}

/// From the bytes before the colon.
#[inline(always)]
fn first_slot(scope: u64, text: &[u8; MAX_KEY_BYTES], colon: usize) -> usize {
    let (words, mask) = (bytemuck::cast::<_, Words>(*text), first_bytes(colon));
    let [a, b, c, d] = std::array::from_fn(|at| words[at] & mask[at]);
    hash::combine(scope ^ a ^ c.rotate_left(4), b ^ d.rotate_left(4)) as usize % SLOTS
}
