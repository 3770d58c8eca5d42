//! What a model remembers about its inputs, in hashed tables of fixed size.

use std::io::{self, Read};

use super::moments::Moments;
use crate::cpu::prefetch;
use crate::weights::{Frozen, Paged};

/// How many neighbouring slots a field may take.
const PROBES: usize = 4;
/// All document counts are halved here, which keeps them in 16 bits and lets old words fade.
const MAX_DOCUMENTS: u32 = 60_000;

/// Each numeric field's moments, and each word's count of documents.
pub struct Statistics {
    pub(super) examples: u64,
    pub(super) documents: u32,
    moments: Paged<Moments>,
    slot_mask: usize,
    frequencies: Paged<u16>,
    frequency_mask: usize,
}

/// What one example adds to the statistics.
#[derive(Debug, Default)]
pub(super) struct Observations {
    /// Each number's field and value.
    pub numbers: Vec<(u64, f64)>,
    /// Where each distinct word is counted.
    pub words: Vec<u32>,
}

/// The table of moments, to read.
#[derive(Clone, Copy)]
pub(super) struct AllMoments<'a> {
    slots: &'a [Moments],
    mask: usize,
}

impl<'a> AllMoments<'a> {
    #[inline(always)]
    fn first_slot(self, key: u64) -> usize {
        (key >> 32) as usize & self.mask
    }

    #[inline(always)]
    fn probe(self, key: u64) -> (usize, &'a [Moments]) {
        let first = self.first_slot(key);
        (first, &self.slots[first..first + PROBES])
    }

    /// For a field that is nearly sure to be in its first slot.
    #[inline(always)]
    pub fn get(self, key: u64) -> Option<&'a Moments> {
        self.probe(key).1.iter().find(|slot| slot.key == key)
    }

    /// The same for one of many fields, where a branch for each slot could not be predicted.
    #[inline(always)]
    pub fn search(self, key: u64) -> Option<&'a Moments> {
        self.position(key).map(|position| &self.slots[position])
    }

    #[inline(always)]
    fn position(self, key: u64) -> Option<usize> {
        let (first, slots) = self.probe(key);
        let found = (0..PROBES).fold(0u32, |found, at| found | u32::from(slots[at].key == key) << at);
        (found != 0).then(|| first + found.trailing_zeros() as usize)
    }

    #[inline(always)]
    pub fn prefetch(self, key: u64) {
        (0..PROBES).for_each(|at| prefetch(self.slots.as_ptr().wrapping_add(self.first_slot(key) + at)));
    }
}

/// The table of documents that hold each word, to read.
#[derive(Clone, Copy)]
pub(super) struct WordCounts<'a> {
    pub counts: &'a [u16],
    mask: usize,
}

impl WordCounts<'_> {
    /// Where a word is counted. The count starts loading meanwhile.
    #[inline(always)]
    pub fn locate(self, key: u64) -> u32 {
        let place = (key >> 32) as usize & self.mask;
        prefetch(self.counts.as_ptr().wrapping_add(place));
        place as u32
    }
}

impl Statistics {
    fn lengths(bits: u8) -> (usize, usize) {
        (1 << (bits - 5).clamp(14, 20), 1 << (bits + 1).clamp(16, 23))
    }

    /// The most memory that the statistics of a table of 2^`bits` cells can take.
    pub fn max_bytes(bits: u8) -> u64 {
        let (slots, frequencies) = Self::lengths(bits);
        (slots * size_of::<Moments>() + frequencies * size_of::<u16>()) as u64
    }

    /// Empty statistics for a table of 2^`bits` cells.
    pub fn new(bits: u8) -> io::Result<Self> {
        let (slots, frequencies) = Self::lengths(bits);
        Ok(Self {
            examples: 0,
            documents: 0,
            moments: Paged::new(slots + PROBES)?,
            slot_mask: slots - 1,
            frequencies: Paged::new(frequencies)?,
            frequency_mask: frequencies - 1,
        })
    }

    /// True for one example in four, chosen so as not to follow any period of the stream.
    #[inline(always)]
    pub(super) fn samples_next(&self) -> bool {
        self.examples.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 62 == 0
    }

    #[inline(always)]
    pub(super) fn moments(&self) -> AllMoments<'_> {
        AllMoments { slots: self.moments.cells(), mask: self.slot_mask }
    }

    #[inline(always)]
    pub(super) fn word_counts(&self) -> WordCounts<'_> {
        WordCounts { counts: self.frequencies.cells(), mask: self.frequency_mask }
    }

    #[inline(always)]
    pub(super) fn observe(&mut self, observations: &Observations) {
        let examples = self.examples;
        for &(key, value) in &observations.numbers {
            if let Some(position) = self.moments().position(key) {
                self.moments.cells_mut()[position].observe(value, examples);
            } else {
                let (first, slots) = self.moments().probe(key);
                let least_seen = (0..PROBES).min_by_key(|&slot| slots[slot].seen).unwrap_or(0);
                *self.moments.cell_mut(first + least_seen) = Moments::new(key, value, examples);
            }
        }
        self.examples += 1;
        if !observations.words.is_empty() {
            self.count_document(&observations.words);
        }
    }

    fn count_document(&mut self, words: &[u32]) {
        for &place in words {
            let count = self.frequencies.cell_mut(place as usize);
            *count = count.saturating_add(1);
        }
        self.documents += 1;
        if self.documents >= MAX_DOCUMENTS {
            self.documents /= 2;
            self.frequencies.change_all(|count| *count /= 2);
        }
    }

    /// Copies the statistics, to be saved.
    pub fn freeze(&self) -> io::Result<Vec<Box<dyn Frozen>>> {
        let counts = [self.examples, self.documents.into()];
        let counts = Box::new(bytemuck::bytes_of(&counts).to_vec());
        Ok(vec![counts, self.moments.freeze()?, self.frequencies.freeze()?])
    }

    /// Fills new statistics with what the copies from [`Self::freeze`] wrote.
    pub fn read_from(&mut self, input: &mut dyn Read) -> io::Result<()> {
        let mut counts = [0u64; 2];
        input.read_exact(bytemuck::bytes_of_mut(&mut counts))?;
        self.examples = counts[0].min(u64::MAX / 2);
        self.documents = counts[1].min(MAX_DOCUMENTS.into()) as u32;
        self.moments.read_from(input, Moments::is_sound)?;
        self.frequencies.read_from(input, |_| true)
    }
}
