//! What a model remembers about its inputs, in hashed tables of fixed size.

use std::hint::select_unpredictable;
use std::io::{self, Read};

use wide::u32x4;

use super::moments::{Moments, SAMPLED_ONE_IN, SELDOM_ONE_IN};
use crate::cpu::prefetch;
use crate::weights::{Frozen, Paged};

/// How many neighbouring slots a field may take.
const PROBES: usize = 4;
/// A table has few fields that are not in its first rows, and a vocabulary has more than this.
const SPARSE_FROM_FIELDS: u64 = 1024;
/// All document counts are halved here, which keeps them in 16 bits and lets old words fade.
const MAX_DOCUMENTS: u32 = 60_000;

/// Each numeric field's moments, and each word's count of documents.
pub struct Statistics {
    pub(super) examples: u64,
    pub(super) documents: u32,
    /// How many fields that were not there at the start have been given moments, dense vectors apart.
    late_fields: u64,
    moments: Paged<Moments>,
    /// For each slot, 16 bits of its key above 16 of its rough scale, or 0. They stay in the cache when
    /// the moments do not.
    tags: Paged<u32>,
    slot_mask: usize,
    frequencies: Paged<u16>,
    frequency_mask: usize,
}

/// What one example adds to the statistics.
#[derive(Debug, Default)]
pub(super) struct Observations {
    /// Each number's field and value.
    pub numbers: Vec<(u64, f64)>,
    /// The same for weights that are seldom sampled.
    pub weights: Vec<(u64, f64)>,
    /// The same for the numbers of dense vectors.
    pub dimensions: Vec<(u64, f64)>,
    /// Where each distinct word is counted.
    pub words: Vec<u32>,
}

/// The table of moments, to read.
#[derive(Clone, Copy)]
pub(super) struct AllMoments<'a> {
    slots: &'a [Moments],
    tags: &'a [u32],
    mask: usize,
}

impl<'a> AllMoments<'a> {
    #[inline(always)]
    fn first_slot(self, key: u64) -> usize {
        (key >> 32) as usize & self.mask
    }

    /// The tags of the slots that a field may take.
    #[inline(always)]
    fn tags_near(self, key: u64) -> &'a [u32; PROBES] {
        self.tags[self.first_slot(key)..].first_chunk().expect("the table has slots to spare")
    }

    /// A bit for each of those slots that may hold the field.
    #[inline(always)]
    fn candidates(self, key: u64) -> u32 {
        (u32x4::from_array(*self.tags_near(key)) & u32x4::splat(KEY_BITS))
            .simd_eq(u32x4::splat(tag(key, None)))
            .to_bitmask()
    }

    #[inline(always)]
    fn position(self, key: u64) -> Option<usize> {
        let mut candidates = self.candidates(key);
        while candidates != 0 {
            let position = self.first_slot(key) + candidates.trailing_zeros() as usize;
            if self.slots[position].key == key {
                return Some(position);
            }
            candidates &= candidates - 1;
        }
        None
    }

    #[inline(always)]
    pub fn get(self, key: u64) -> Option<&'a Moments> {
        self.position(key).map(|position| &self.slots[position])
    }

    /// The same, but quicker for one of a few fields, which is nearly sure to be in its first slot.
    #[inline(always)]
    pub fn get_common(self, key: u64) -> Option<&'a Moments> {
        Some(&self.slots[self.first_slot(key)]).filter(|slot| slot.key == key).or_else(|| self.get(key))
    }

    /// Whether the field has no moments. It takes no branch, and at times says false of one that has none.
    #[inline(always)]
    pub fn surely_lacks(self, key: u64) -> bool {
        self.candidates(key) == 0
    }

    /// [`Moments::lasting_scale`] to 8 bits, or 0. One field in 20,000 or so is taken for another.
    #[inline(always)]
    pub fn rough_scale(self, key: u64) -> f32 {
        let candidates = self.candidates(key);
        let tag = self.tags_near(key)[candidates.trailing_zeros() as usize % PROBES];
        f32::from_bits(select_unpredictable(candidates == 0, 0, tag & !KEY_BITS) << SCALE_SHIFT)
    }

    #[inline(always)]
    pub fn prefetch_tags(self, key: u64) {
        prefetch(self.tags.as_ptr().wrapping_add(self.first_slot(key)));
    }

    #[inline(always)]
    pub fn prefetch(self, key: u64) {
        let probe = self.candidates(key).trailing_zeros() as usize % PROBES;
        prefetch(self.slots.as_ptr().wrapping_add(self.first_slot(key) + probe));
    }
}

/// The part of a tag that is from the key.
const KEY_BITS: u32 = 0xffff_0000;
/// The rest is a positive `f32` without so many of its low bits.
const SCALE_SHIFT: u32 = 15;

#[inline(always)]
fn tag(key: u64, scale: Option<f32>) -> u32 {
    key as u32 & KEY_BITS | 1 << 16 | scale.map_or(0, |scale| scale.to_bits() >> SCALE_SHIFT)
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
        (slots * (size_of::<Moments>() + size_of::<u32>()) + frequencies * size_of::<u16>()) as u64
    }

    /// Empty statistics for a table of 2^`bits` cells.
    pub fn new(bits: u8) -> io::Result<Self> {
        let (slots, frequencies) = Self::lengths(bits);
        Ok(Self {
            examples: 0,
            documents: 0,
            late_fields: 0,
            moments: Paged::new(slots + PROBES)?,
            tags: Paged::new(slots + PROBES)?,
            slot_mask: slots - 1,
            frequencies: Paged::new(frequencies)?,
            frequency_mask: frequencies - 1,
        })
    }

    /// True for one example in [`SAMPLED_ONE_IN`], chosen so as not to follow any period of the stream.
    #[inline(always)]
    pub(super) fn samples_next(&self) -> bool {
        self.is_one_in(SAMPLED_ONE_IN)
    }

    /// True for a quarter of those.
    #[inline(always)]
    pub(super) fn samples_next_seldom(&self) -> bool {
        self.is_one_in(SELDOM_ONE_IN)
    }

    #[inline(always)]
    fn is_one_in(&self, power_of_two: u32) -> bool {
        self.examples.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - power_of_two.ilog2()) == 0
    }

    /// A field that is nearly always 1 only repeats the bias, and must be centred away. So every field
    /// of the first two examples has moments. After them, a 1 is a flag that needs none.
    #[inline(always)]
    pub(super) fn is_past_start(&self) -> bool {
        self.examples >= 2
    }

    /// Whether the numbers are in thousands of fields, as the weights of terms are.
    #[inline(always)]
    pub(super) fn is_sparse(&self) -> bool {
        self.late_fields > SPARSE_FROM_FIELDS
    }

    #[inline(always)]
    pub(super) fn moments(&self) -> AllMoments<'_> {
        AllMoments { slots: self.moments.cells(), tags: self.tags.cells(), mask: self.slot_mask }
    }

    #[inline(always)]
    pub(super) fn word_counts(&self) -> WordCounts<'_> {
        WordCounts { counts: self.frequencies.cells(), mask: self.frequency_mask }
    }

    #[inline(always)]
    pub(super) fn observe(&mut self, observations: &Observations) {
        for (numbers, is_seldom) in [(&observations.weights, true), (&observations.numbers, false)] {
            if !numbers.is_empty() {
                self.late_fields += self.observe_numbers(numbers, is_seldom) * u64::from(self.is_past_start());
            }
        }
        if !observations.dimensions.is_empty() {
            self.observe_numbers(&observations.dimensions, false);
        }
        self.examples += 1;
        if !observations.words.is_empty() {
            self.count_document(&observations.words);
        }
    }

    /// Returns how many fields are new.
    #[inline(never)]
    fn observe_numbers(&mut self, numbers: &[(u64, f64)], is_seldom: bool) -> u64 {
        let mut added = 0;
        let (mask, examples, allows_flags) = (self.slot_mask, self.examples, self.is_past_start());
        let (mut slots, mut tags) = (self.moments.cells_mut(), self.tags.cells_mut());
        for &(key, value) in numbers {
            match (AllMoments { slots, tags, mask }).position(key) {
                Some(position) => {
                    slots[position].observe(value, examples, is_seldom);
                    tags[position] = tag(key, slots[position].lasting_scale());
                }
                None if value == 1.0 && allows_flags => {}
                None => {
                    self.add_field(key, value);
                    (slots, tags) = (self.moments.cells_mut(), self.tags.cells_mut());
                    added += 1;
                }
            }
        }
        added
    }

    fn add_field(&mut self, key: u64, value: f64) {
        let (first, slots) = (self.moments().first_slot(key), self.moments.cells());
        let free = (first..first + PROBES).find(|&slot| self.tags.cells()[slot] == 0);
        let slot = free.or_else(|| (first..first + PROBES).min_by_key(|&slot| slots[slot].seen)).unwrap_or(first);
        *self.moments.cell_mut(slot) = Moments::new(key, value, self.examples);
        *self.tags.cell_mut(slot) = tag(key, None);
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
        let counts = [self.examples, self.documents.into(), self.late_fields];
        let counts = Box::new(bytemuck::bytes_of(&counts).to_vec());
        Ok(vec![counts, self.moments.freeze()?, self.tags.freeze()?, self.frequencies.freeze()?])
    }

    /// Fills new statistics with what the copies from [`Self::freeze`] wrote.
    pub fn read_from(&mut self, input: &mut dyn Read) -> io::Result<()> {
        let mut counts = [0u64; 3];
        input.read_exact(bytemuck::bytes_of_mut(&mut counts))?;
        self.examples = counts[0].min(u64::MAX / 2);
        self.documents = counts[1].min(MAX_DOCUMENTS.into()) as u32;
        self.late_fields = counts[2].min(u64::MAX / 2);
        self.moments.read_from(input, Moments::is_sound)?;
        self.tags.read_from(input, |_| true)?;
        self.frequencies.read_from(input, |_| true)
    }
}
