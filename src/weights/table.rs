//! The weight table: 2^bits cells in shards, each behind its own lock.
//!
//! A feature's *row* is the cells from its index on, one for each class.

use std::io::{self, Read};
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::sharded::{ReadGuard, SHARDS, Sharded, WriteGuard};
use super::{Frozen, Paged};
use crate::cpu::prefetch;

/// The longest row. The table has this many spare cells at its end, so that no row wraps, and a few
/// more that fill up a rule's last vector.
pub const MAX_ROW_CELLS: usize = 1 << 14;
const OVERHANG_CELLS: usize = 16;

/// A cell's place in the table, and the value that an example gives it.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Feature {
    /// Below 2^bits.
    pub index: u32,
    /// Finite.
    pub value: f32,
}

impl Feature {
    #[inline(always)]
    fn row(self, width: usize) -> Range<usize> {
        self.index as usize..self.index as usize + width
    }

    /// In this form a loop's check is one instruction, and the compiler drops those that follow it.
    #[inline(always)]
    fn checked_row(self, width: usize, cells: usize) -> Range<usize> {
        assert!(cells >= width && self.index as usize <= cells - width);
        self.row(width)
    }
}

/// A table of cells whose type the learner chooses.
pub struct Table<C> {
    cells: Sharded<C>,
    bits: u8,
}

impl<C: Pod + Send> Table<C> {
    /// A table of 2^`bits` zeroed cells.
    pub fn new(bits: u8) -> io::Result<Self> {
        Ok(Self {
            cells: Sharded::new(
                Paged::new((1 << bits) + MAX_ROW_CELLS + OVERHANG_CELLS)?,
                u32::from(bits) - SHARDS.ilog2(),
            ),
            bits,
        })
    }

    /// Locks all shards for reading.
    #[inline]
    pub fn read(&self) -> ReadTable<'_, C> {
        ReadTable(self.cells.read())
    }

    /// Locks all shards for writing, for a short run of examples.
    #[inline]
    pub fn lock(&self) -> LockedTable<'_, C> {
        LockedTable(self.cells.write())
    }

    /// Gives `change` the features and the cells of their rows of `width`, holding one shard at a time.
    ///
    /// Features that share a cell keep their order, so the result is that of holding them all.
    pub fn update(&self, features: &[Feature], width: usize, mut change: impl FnMut(&[Feature], CellsMut<'_, C>)) {
        let (mut by_shard, mut spans_shards) = (<[Vec<Feature>; SHARDS]>::default(), false);
        for &feature in features {
            let (shard, place) = self.cells.locate(feature.index as usize);
            spans_shards |= place + width > self.cells.shard_cells() && shard < SHARDS - 1;
            by_shard[shard].push(Feature { index: place as u32, ..feature });
        }
        // A table that is still sparse keeps one record of where it is written.
        if spans_shards || !self.cells.read().is_dense() {
            let mut table = self.lock();
            table.will_update(features, width);
            return change(features, table.cells_mut());
        }
        for (shard, features) in by_shard.iter().enumerate().filter(|(_, features)| !features.is_empty()) {
            self.cells.change_shard(shard, |cells| change(features, CellsMut(cells)));
        }
    }

    /// The number of places where a row can start.
    pub fn places(&self) -> u32 {
        1 << self.bits
    }

    /// About what share of the cells is in use.
    pub fn fill(&self) -> f64 {
        self.cells.read().estimate_used(1 << self.bits) / f64::from(self.places())
    }

    /// Copies the cells. Readers carry on meanwhile.
    pub fn freeze(&self) -> io::Result<Box<dyn Frozen>> {
        self.cells.read().freeze()
    }

    /// Fills a new table with what the copy from [`Self::freeze`] wrote.
    pub fn read_from(&mut self, input: &mut dyn Read, is_sound: impl Fn(&C) -> bool) -> io::Result<()> {
        self.cells.get_mut().read_from(input, is_sound)
    }
}

/// A table locked for reading.
pub struct ReadTable<'a, C>(ReadGuard<'a, C>);

impl<C: Pod + Send> ReadTable<'_, C> {
    /// The cells.
    #[inline]
    pub fn cells(&self) -> Cells<'_, C> {
        Cells(self.0.cells())
    }
}

/// A table locked for writing.
pub struct LockedTable<'a, C>(WriteGuard<'a, C>);

impl<C: Pod + Send> LockedTable<'_, C> {
    /// Notes that the rows of `features` are about to be updated.
    #[inline]
    pub fn will_update(&mut self, features: &[Feature], width: usize) {
        let array = self.0.array();
        if !array.is_dense() {
            array.will_write_all(features.iter().map(|feature| feature.row(width)));
        }
    }

    /// The cells, of which only rows passed to [`Self::will_update`] may be changed.
    #[inline]
    pub fn cells_mut(&mut self) -> CellsMut<'_, C> {
        CellsMut(self.0.array().cells_mut())
    }

    /// Unlocks, letting waiting readers go before this writer's next run.
    pub fn unlock_fairly(self) {
        self.0.unlock_fairly();
    }
}

/// Read access to every cell.
#[derive(Clone, Copy)]
pub struct Cells<'a, C>(&'a [C]);

impl<'a, C: Copy> Cells<'a, C> {
    /// A feature's first `width` cells.
    #[inline(always)]
    pub fn row(&self, feature: Feature, width: usize) -> &'a [C] {
        &self.0[feature.row(width)]
    }

    /// A feature's first cell.
    #[inline(always)]
    pub fn cell(&self, feature: Feature) -> &'a C {
        &self.0[feature.index as usize]
    }

    /// As [`Self::row`] for a width that is known, which takes fewer instructions.
    #[inline(always)]
    pub fn first<const WIDTH: usize>(&self, feature: Feature) -> &'a [C; WIDTH] {
        self.0[feature.checked_row(WIDTH, self.0.len())].try_into().expect("the row has that width")
    }

    /// Starts loading both ends of the first `bytes` of each feature's row, which may lie in two
    /// cache lines.
    #[inline(always)]
    pub fn prefetch(&self, features: &[Feature], bytes: usize) {
        for start in features.iter().map(|&feature| self.address(feature)) {
            prefetch(start);
            prefetch(start.wrapping_byte_add(bytes - 1));
        }
    }

    /// Visits each feature's value and row, in order, loading later rows meanwhile.
    #[inline(always)]
    pub fn for_each_row(&self, features: &[Feature], width: usize, mut visit: impl FnMut(f32, &[C])) {
        let mut loader = Loader::new(*self, features, 0..width);
        for &feature in features {
            loader.advance();
            visit(feature.value, self.row(feature, width));
        }
    }

    #[inline(always)]
    fn address(&self, feature: Feature) -> *const C {
        self.0.as_ptr().wrapping_add(feature.index as usize)
    }
}

/// Keeps some rows loading ahead of a loop over them.
struct Loader<'a> {
    later: std::slice::Iter<'a, Feature>,
    /// Where the part that is wanted of the row at index 0 starts.
    origin: *const u8,
    cell_bytes: usize,
    last_byte: usize,
}

impl<'a> Loader<'a> {
    const ROWS_AHEAD: usize = 12;
    const LINE_BYTES: usize = 64;
    /// The processor follows a longer row by itself.
    const MAX_LINES: usize = 5;

    /// For the cells `part` of each feature's row.
    #[inline(always)]
    fn new<C>(cells: Cells<'_, C>, features: &'a [Feature], part: Range<usize>) -> Self {
        // Narrow rows were loaded an example ahead.
        let is_narrow = part.end * size_of::<C>() <= Self::LINE_BYTES;
        let mut loader = Self {
            later: features[..if is_narrow { 0 } else { features.len() }].iter(),
            origin: cells.0.as_ptr().wrapping_add(part.start).cast(),
            cell_bytes: size_of::<C>(),
            last_byte: (part.len() * size_of::<C>()).clamp(1, (Self::MAX_LINES - 1) * Self::LINE_BYTES) - 1,
        };
        (0..Self::ROWS_AHEAD.min(loader.later.len())).for_each(|_| loader.advance());
        loader
    }

    #[inline(always)]
    fn advance(&mut self) {
        if let Some(feature) = self.later.next() {
            let start = self.origin.wrapping_add(feature.index as usize * self.cell_bytes);
            (0..self.last_byte).step_by(Self::LINE_BYTES).for_each(|at| prefetch(start.wrapping_add(at)));
            prefetch(start.wrapping_add(self.last_byte));
        }
    }
}

/// Write access to every cell.
pub struct CellsMut<'a, C>(&'a mut [C]);

impl<C> CellsMut<'_, C> {
    /// The same cells, to read.
    #[inline(always)]
    pub fn as_cells(&self) -> Cells<'_, C> {
        Cells(self.0)
    }

    /// As [`Cells::first`], to change.
    #[inline(always)]
    pub fn first<const WIDTH: usize>(&mut self, feature: Feature) -> &mut [C; WIDTH] {
        let row = feature.checked_row(WIDTH, self.0.len());
        (&mut self.0[row]).try_into().expect("the row has that width")
    }

    /// The same cells for a shorter time. A local copy stays in registers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> CellsMut<'_, C> {
        CellsMut(self.0)
    }

    /// Changes each feature's row of `width` cells, in order.
    #[inline(always)]
    pub fn update(&mut self, features: &[Feature], width: usize, mut change: impl FnMut(f32, &mut [C])) {
        let cells = &mut *self.0;
        for feature in features {
            change(feature.value, &mut cells[feature.row(width)]);
        }
    }

    /// Changes the cell of each feature for one output, in order.
    #[inline(always)]
    pub fn update_column(&mut self, features: &[Feature], output: usize, mut change: impl FnMut(f32, &mut C)) {
        let cells = &mut self.0[output..];
        for feature in features {
            change(feature.value, &mut cells[feature.index as usize]);
        }
    }

    /// As [`Self::update`], for rows that are too many to be in the cache still. `part` is what will be changed.
    #[inline(always)]
    pub fn load_and_update(&mut self, features: &[Feature], part: Range<usize>, mut change: impl FnMut(f32, &mut [C])) {
        let mut loader = Loader::new(self.as_cells(), features, part.clone());
        self.update(
            features,
            part.end,
            #[inline(always)]
            |x, row| {
                loader.advance();
                change(x, row);
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::{CellsMut, Feature, Table};

    #[test]
    fn writers_that_hold_one_shard_at_a_time_lose_no_update() {
        let (shared, alone) = (Table::<u32>::new(16).unwrap(), Table::<u32>::new(16).unwrap());
        let examples = |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            (0..5000).map(move |_| [(); 8].map(|()| Feature { index: rng.u32(..1 << 16), value: 1.0 }))
        };
        let count = |_, row: &mut [u32]| row.iter_mut().for_each(|cell| *cell += 1);
        std::thread::scope(|scope| {
            for seed in 0..4 {
                let shared = &shared;
                let update =
                    move |features: &[Feature], mut cells: CellsMut<'_, u32>| cells.update(features, 100, count);
                scope.spawn(move || examples(seed).for_each(|features| shared.update(&features, 100, update)));
            }
        });
        for features in (0..4).flat_map(examples) {
            let mut table = alone.lock();
            table.will_update(&features, 100);
            table.cells_mut().update(&features, 100, count);
        }
        assert!(shared.cells.read().cells() == alone.cells.read().cells());
    }
}
