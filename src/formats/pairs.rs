//! The `name:number` pairs of sparse rows, whose names are too many to stay in the cache.
//!
//! A stretch of pairs is read first and their fields are found afterwards, so no search holds up reading.

use std::ops::Range;

use crate::cpu::prefetch;
use crate::record::FieldId;

/// A pair whose field has yet to be found.
pub(super) struct Pair {
    /// Stands for the name.
    pub key: u64,
    /// Where the name is in its line.
    pub name: Range<usize>,
    pub value: f64,
}

/// The fields of the keys met lately. One that has been pushed out becomes a field again, which costs
/// less than a table of them all.
pub(super) struct RecentFields(Vec<(u64, FieldId)>);

impl RecentFields {
    const MAX_BITS: u32 = 14;
    /// Marks a free slot. A key so large is not kept.
    const FREE: u64 = u64::MAX;

    pub fn new(input_bytes: usize) -> Self {
        Self(vec![(Self::FREE, FieldId::default()); (input_bytes / 8).next_power_of_two().min(1 << Self::MAX_BITS)])
    }

    #[inline(always)]
    fn place(&self, key: u64) -> usize {
        // Small indices, which are often the common ones, never push one another out.
        (key ^ (key >> Self::MAX_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & (self.0.len() - 1)
    }

    #[inline(always)]
    pub fn prefetch(&self, key: u64) {
        prefetch(self.0.as_ptr().wrapping_add(self.place(key)));
    }

    /// `add` makes the field if it is not known.
    #[inline(always)]
    pub fn get(&mut self, key: u64, add: impl FnOnce() -> FieldId) -> FieldId {
        let place = self.place(key);
        let slot = &mut self.0[place];
        if slot.0 != key || key == Self::FREE {
            *slot = (key, add());
        }
        slot.1
    }
}
