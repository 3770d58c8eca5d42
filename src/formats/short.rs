//! Reads the commonest values, short words and whole numbers, without a loop over their bytes.
//!
//! A line's separators are found first, all at once. Each value's place is then known without
//! reading the one before it, so the processor works on several values at a time.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use wide::u8x16;

use crate::record::{FieldId, Number, hash};

/// Sixteen bytes, which are compared at once. Bit `i` of a result is for byte `i`.
#[derive(Clone, Copy)]
pub(super) struct Window<'a>(&'a [u8; 16]);

impl<'a> Window<'a> {
    /// `None` near the end of `text`.
    #[inline(always)]
    pub fn at(text: &'a [u8], start: usize) -> Option<Self> {
        Some(Self(text.get(start..start + 16)?.try_into().ok()?))
    }

    #[inline(always)]
    pub fn equal(self, byte: u8) -> u32 {
        u8x16::from_array(*self.0).simd_eq(u8x16::splat(byte)).to_bitmask()
    }

    #[inline(always)]
    pub fn between(self, low: u8, high: u8) -> u32 {
        let above = u8x16::from_array(*self.0) - u8x16::splat(low);
        above.min(u8x16::splat(high - low)).simd_eq(above).to_bitmask()
    }

    /// The first `length` bytes, if they are lower-case letters and digits, and not digits alone.
    #[inline(always)]
    pub fn word(self, length: usize) -> Option<&'a [u8]> {
        let (word, letters) = (self.0.get(..length)?, self.between(b'a', b'z'));
        let (others, wanted) = (!(letters | self.between(b'0', b'9')), (1 << length) - 1);
        (others & wanted == 0 && letters & wanted != 0).then_some(word)
    }

    /// The first `length` bytes as a number, if they are up to eight digits with no leading zero.
    #[inline(always)]
    pub fn integer(self, length: usize) -> Option<i32> {
        // One comparison for the zero, since a branch on the length could not be predicted.
        let is_integer = (1..=8).contains(&length)
            && !self.between(b'0', b'9') & ((1 << length) - 1) == 0
            && self.0[0] >= b'0' + u8::from(length > 1);
        is_integer.then(|| self.digits(length))
    }

    /// The value of the first `length` bytes, which are from one to eight digits.
    #[inline(always)]
    fn digits(self, length: usize) -> i32 {
        // Joins neighbouring digits into pairs, then fours, then the whole.
        let ones = (u64::from_le_bytes(self.0.as_chunks().0[0]) << (64 - 8 * length)) & 0x0f0f_0f0f_0f0f_0f0f;
        let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        (fours.wrapping_mul(10_000) + (fours >> 32)) as i32
    }
}

/// The whole number at `start` and its end, if it has up to sixteen digits and does not start with 0.
#[inline(always)]
pub(super) fn long_integer(text: &[u8], start: usize) -> Option<(u64, usize)> {
    let window = Window::at(text, start).filter(|window| window.0[0] != b'0')?;
    let length = window.between(b'0', b'9').trailing_ones() as usize;
    let value = match length {
        0 => return None,
        1..=8 => window.digits(length) as u64,
        _ => window.digits(length - 8) as u64 * 100_000_000 + Window::at(text, start + length - 8)?.digits(8) as u64,
    };
    Some((value, start + length))
}

/// The number at `start` and its end, if it is spelled like `-12.345`, with up to seven digits
/// before the point and eight after it. What follows may be an exponent.
#[inline(always)]
pub(super) fn decimal(text: &[u8], start: usize) -> Option<(Number, usize)> {
    const POWERS: [i64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let near: &[u8; 32] = text.get(start..start + 32)?.try_into().ok()?;
    let sign = usize::from(near[0] == b'-');
    let whole = Window::at(near, sign)?;
    let point = whole.between(b'0', b'9').trailing_ones() as usize;
    let units = whole.integer(point).filter(|_| point < 8 && whole.0[point] == b'.')?;
    let fraction = Window::at(near, sign + point + 1)?;
    let places =
        Some(fraction.between(b'0', b'9').trailing_ones() as usize).filter(|places| (1..=8).contains(places))?;
    // Both are exact as floats, so their quotient is the nearest float to the decimal.
    let digits = (i64::from(units) * POWERS[places] + i64::from(fraction.digits(places))) * (1 - 2 * sign as i64);
    Some(((digits as f64 / POWERS[places] as f64).into(), start + sign + point + 1 + places))
}

/// A reused list of where one byte occurs in a line.
#[derive(Default)]
pub(super) struct Separators {
    /// Longer than `count`, so that a block's places can be written without counting them first.
    places: Vec<u32>,
    count: usize,
}

impl Separators {
    /// Lists each `separator` in `text`, and then the end of `text`.
    #[inline(always)]
    pub fn find(&mut self, text: &[u8], separator: u8) {
        const BLOCK: usize = 64;
        let matches = |block: &[u8; BLOCK]| {
            let part = |at: usize| u64::from(Window(&block.as_chunks().0[at]).equal(separator)) << (16 * at);
            part(0) | part(1) | part(2) | part(3)
        };
        let (blocks, rest) = text.as_chunks::<BLOCK>();
        let last = match text.last_chunk() {
            Some(overlapping) => matches(overlapping) >> 1 >> (BLOCK - 1 - rest.len()),
            None => rest.iter().rfold(0, |found, &byte| found << 1 | u64::from(byte == separator)),
        };
        let mut count = 0;
        for block in 0..blocks.len() + 1 {
            let mut found = blocks.get(block).map_or(last | 1 << rest.len(), matches);
            if self.places.len() < count + BLOCK {
                self.places.resize(2 * count + BLOCK, 0);
            }
            let slots = &mut self.places[count..count + BLOCK];
            count += found.count_ones() as usize;
            for group in slots.as_chunks_mut::<8>().0 {
                for slot in group {
                    *slot = (block * BLOCK) as u32 + found.trailing_zeros();
                    found &= found.wrapping_sub(1);
                }
                if found == 0 {
                    break;
                }
            }
        }
        self.count = count;
    }

    #[inline(always)]
    pub fn places(&self) -> &[u32] {
        &self.places[..self.count]
    }

    /// Keeps the places that `keep` accepts.
    pub fn retain(&mut self, keep: impl FnMut(&u32) -> bool) {
        self.places.truncate(self.count);
        self.places.retain(keep);
        self.count = self.places.len();
    }
}

/// A key as it was written, up to its value, and the field that it led to.
struct Key {
    start: [u8; 16],
    /// A bit for each byte of `start` that it has. A longer key has one more, and is never foreseen.
    mask: u32,
    length: u32,
    scope: u64,
    field: FieldId,
    /// The key that came after it last time.
    next: u32,
}

/// The keys met so far. One that is found here is not checked, unescaped or joined to its namespace
/// again. A `scope` tells apart the places where a key can stand.
#[derive(Default)]
pub(super) struct KnownKeys {
    keys: Vec<Key>,
    by_hash: HashTable<(u64, u32, FieldId)>,
    /// The positions of the key found last, and of the one expected next.
    last: u32,
    guess: u32,
    /// Rises while keys come in no fixed order.
    doubt: u32,
}

impl KnownKeys {
    /// The field and the length of the key at `start`, if it is known.
    ///
    /// Most streams repeat their keys in order, and a key that was foreseen takes one comparison.
    #[inline(always)]
    pub fn find(&mut self, scope: u64, text: &[u8], start: usize) -> Option<(FieldId, usize)> {
        const GIVE_UP_AT: u32 = 1000;
        /// A wrong guess costs about as much as this many right ones save.
        const WRONG_GUESS: u32 = 6;
        let is_guessing = self.doubt < GIVE_UP_AT;
        if is_guessing {
            let (key, window) = (self.keys.get(self.guess as usize)?, Window::at(text, start)?);
            let same = u8x16::from_array(*window.0).simd_eq(u8x16::from_array(key.start)).to_bitmask();
            if key.mask & !same == 0 && key.scope == scope {
                (self.last, self.guess, self.doubt) = (self.guess, key.next, self.doubt.saturating_sub(1));
                return Some((key.field, key.length as usize));
            }
        }
        let key = through_colon(text, start)?;
        let hash = hash::bytes(key) ^ scope;
        let &(_, position, field) = self.by_hash.find(hash, |known| known.0 == hash)?;
        if is_guessing {
            self.keys[self.last as usize].next = position;
            (self.last, self.guess) = (position, self.keys[position as usize].next);
            self.doubt += WRONG_GUESS;
        }
        Some((field, key.len()))
    }

    /// Notes a key, which ends with its colon and the one space that may follow.
    pub fn note(&mut self, scope: u64, key: &[u8], field: FieldId) {
        /// Past this many the rows are sparse, and their keys seldom repeat.
        const MAX_KEYS: usize = 4096;
        let (hash, position) = (hash::bytes(key) ^ scope, self.keys.len() as u32);
        if self.keys.len() < MAX_KEYS
            && let Entry::Vacant(free) = self.by_hash.entry(hash, |known| known.0 == hash, |known| known.0)
        {
            free.insert((hash, position, field));
            let start = std::array::from_fn(|at| key.get(at).copied().unwrap_or(0));
            self.keys.push(Key {
                start,
                mask: (1 << key.len().min(17)) - 1,
                length: key.len() as u32,
                scope,
                field,
                next: 0,
            });
        }
    }
}

/// The bytes from `start` through the next colon and a space after it, if that is near.
#[inline(always)]
fn through_colon(text: &[u8], start: usize) -> Option<&[u8]> {
    for offset in [0, 16, 32] {
        if let colons @ 1.. = Window::at(text, start + offset)?.equal(b':') {
            let end = start + offset + colons.trailing_zeros() as usize + 1;
            return text.get(start..end + usize::from(text.get(end) == Some(&b' ')));
        }
    }
    None
}
