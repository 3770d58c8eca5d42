//! Marks the digits and letters of a stretch of text all at once, with a bit for each byte.
//!
//! Where a short value ends is then a count of bits, so the next need not wait for it to be read.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64};

use super::short;
use crate::cpu::level;
use crate::record::Number;

/// Values may start within this many bytes of a stretch.
const STRETCH: usize = 1024;
/// How much more is surveyed, for a key and its value to end in.
const MARGIN: usize = 128;
const BLOCK: usize = u64::BITS as usize;
/// The rest is never surveyed. It lets the compiler see that no index is out of bounds.
const ROOM: usize = STRETCH + 4 * MARGIN;

/// The bytes that a format's words and names are made of, as inclusive ranges.
pub(super) trait Alphabet {
    const WORD: &[(u8, u8)];
    const NAME: &[(u8, u8)] = &[];
}

/// Words that need no folding, splitting or parsing.
pub(super) struct PlainWords;

impl Alphabet for PlainWords {
    const WORD: &[(u8, u8)] = &[(b'0', b'9'), (b'a', b'z')];
}

type Marks = [u8; ROOM / 8];

/// A copy of some of a text, with zeros after the text's end.
pub(super) struct Survey<A> {
    bytes: [u8; ROOM],
    digits: Marks,
    words: Marks,
    names: Marks,
    /// Where the stretch is in the text.
    start: usize,
    length: usize,
    /// How much of the text there is from `start` on.
    rest: usize,
    alphabet: PhantomData<A>,
}

impl<A> Default for Survey<A> {
    fn default() -> Self {
        let [digits, words, names] = [[0; _]; 3];
        Self { bytes: [0; _], digits, words, names, start: 0, length: 0, rest: 0, alphabet: PhantomData }
    }
}

impl<A: Alphabet> Survey<A> {
    /// Call this before moving to another text.
    #[inline(always)]
    pub fn forget(&mut self) {
        self.length = 0;
    }

    /// The place of `position`, which is in `text` or at its end.
    #[inline(always)]
    pub fn place(&mut self, text: &[u8], position: usize) -> Place<'_, A> {
        if position.wrapping_sub(self.start) >= self.length {
            self.start = position;
            dispatch!(level(), simd => self.mark(simd, &text[position..]));
        }
        Place { offset: position - self.start, survey: self }
    }

    #[inline(always)]
    fn mark<S: Simd>(&mut self, simd: S, text: &[u8]) {
        let count = text.len().min(STRETCH + MARGIN);
        (self.length, self.rest) = (STRETCH.min(count + 1), text.len());
        self.bytes[..count].copy_from_slice(&text[..count]);
        self.bytes[count..count + BLOCK].fill(0);
        for (block, bytes) in self.bytes.as_chunks::<BLOCK>().0[..=count / BLOCK].iter().enumerate() {
            let bytes = u8x64::load_array_ref(simd, bytes);
            self.digits.as_chunks_mut().0[block] = within(simd, bytes, &[(b'0', b'9')]);
            self.words.as_chunks_mut().0[block] = within(simd, bytes, A::WORD);
            if !A::NAME.is_empty() {
                self.names.as_chunks_mut().0[block] = within(simd, bytes, A::NAME);
            }
        }
    }
}

#[inline(always)]
fn within<S: Simd>(simd: S, bytes: u8x64<S>, ranges: &[(u8, u8)]) -> [u8; 8] {
    let mut marks = 0;
    for &(low, high) in ranges {
        marks |= (bytes - u8x64::splat(simd, low)).simd_le(u8x64::splat(simd, high - low)).to_bitmask();
    }
    marks.to_le_bytes()
}

/// A place in a text. Only one that is in its stretch may be read, and up to a key's length after it.
pub(super) struct Place<'a, A> {
    survey: &'a Survey<A>,
    offset: usize,
}

impl<'a, A> Place<'a, A> {
    /// The position in the text.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.survey.start + self.offset
    }

    /// Whether a value or its key may start here.
    #[inline(always)]
    pub fn is_in_stretch(&self) -> bool {
        // The second test lets the compiler drop all later ones.
        self.offset < self.survey.length && self.offset <= STRETCH
    }

    /// Whether the text ends here.
    #[inline(always)]
    pub fn is_end(&self) -> bool {
        self.offset == self.survey.rest
    }

    /// The place `count` bytes on.
    #[inline(always)]
    pub fn after(&self, count: usize) -> Self {
        Self { survey: self.survey, offset: self.offset + count }
    }

    /// The byte here.
    #[inline(always)]
    pub fn byte(&self) -> u8 {
        self.survey.bytes[self.offset]
    }

    /// The bytes from here on. Those after the first zero may be left from another text.
    #[inline(always)]
    pub fn bytes<const N: usize>(&self) -> &'a [u8; N] {
        self.survey.bytes[self.offset..].first_chunk().expect("a survey has room")
    }

    /// The marks of the next 56 bytes, and perhaps a few more.
    #[inline(always)]
    fn next_marks(&self, marks: &Marks) -> u64 {
        u64::from_le_bytes(*marks[self.offset / 8..].first_chunk().expect("a survey has room")) >> (self.offset % 8)
    }

    /// The length of a run of marked bytes. One of more than 56 may be cut short.
    #[inline(always)]
    fn run(&self, marks: &Marks) -> usize {
        self.next_marks(marks).trailing_ones() as usize
    }

    /// How many bytes of [`Alphabet::WORD`] come next.
    #[inline(always)]
    pub fn word_length(&self) -> usize {
        self.run(&self.survey.words)
    }

    /// How many bytes of [`Alphabet::NAME`] come next.
    #[inline(always)]
    pub fn name_length(&self) -> usize {
        self.run(&self.survey.names)
    }

    /// How many digits come next.
    #[inline(always)]
    pub fn digit_count(&self) -> usize {
        self.run(&self.survey.digits)
    }

    /// The next digits as a number, if they are up to eight with no leading zero.
    #[inline(always)]
    pub fn integer(&self) -> Option<i32> {
        short::integer(self.bytes(), self.digit_count())
    }

    /// The same for up to sixteen digits, of which the first is not 0.
    #[inline(always)]
    pub fn long_integer(&self) -> Option<u64> {
        short::long_integer(self.bytes(), self.digit_count())
    }

    /// The next number and its length, if it is spelled like `0.123`, in half the instructions of [`Self::decimal`].
    #[inline(always)]
    pub fn fraction(&self) -> Option<(f64, usize)> {
        let (bytes, places) = (self.bytes(), self.after(2).digit_count());
        (bytes.starts_with(b"0.") && (1..short::DECIMAL_DIGITS).contains(&places))
            .then(|| (short::decimal(bytes, 1, 1 + places), 2 + places))
    }

    /// The next number and its length, if it is spelled like `-12.345` and is below 10¹⁴. What follows may be more of it.
    #[inline(always)]
    pub fn decimal(&self) -> Option<(f64, usize)> {
        let (bytes, sign) = (self.bytes::<64>(), usize::from(self.byte() == b'-'));
        let marks = self.next_marks(&self.survey.digits) | sign as u64;
        let point = marks.trailing_ones() as usize;
        let (units, places) = (point - sign, (marks.unbounded_shr(point as u32 + 1)).trailing_ones() as usize);
        let has_no_padding = bytes[sign] >= b'0' + u8::from(units > 1);
        if !((1..short::DECIMAL_DIGITS).contains(&units) && bytes[point] == b'.' && places > 0 && has_no_padding) {
            return None;
        }
        let length = point + 1 + places;
        if units + places > short::DECIMAL_DIGITS {
            return Some((Number::parse(std::str::from_utf8(bytes.get(..length)?).ok()?)?.value, length));
        }
        let size = short::decimal(bytes[sign..].first_chunk()?, units, units + places);
        // Adding zero turns -0 into 0.
        Some((f64::from_bits(size.to_bits() | (sign as u64) << 63) + 0.0, length))
    }
}
