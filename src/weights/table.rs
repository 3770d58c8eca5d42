//! The weight table: 2^bits cells in shards, each behind its own lock.
//!
//! A feature's index picks a shard and a start, and its *row* is the cells from there, one for
//! each class. Whoever takes several shards takes them in order.

use std::io::{self, Read};

use bytemuck::Pod;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::{Frozen, Paged, prefetch};

/// Few, since taking a lock costs more than waiting for one.
const SHARDS: usize = 8;

/// The longest row. A shard has this many spare cells at its end, so that no row wraps.
pub const MAX_ROW_CELLS: usize = 1 << 14;

/// A cell's place in the table, and the value that an example gives it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Feature {
    /// Below 2^bits.
    pub index: u32,
    /// Finite.
    pub value: f32,
}

impl Feature {
    #[inline(always)]
    fn shard(self) -> usize {
        self.index as usize % SHARDS
    }

    #[inline(always)]
    fn row(self, width: usize) -> std::ops::Range<usize> {
        let start = self.index as usize / SHARDS;
        start..start + width
    }
}

/// A table of cells whose type the learner chooses.
pub struct Table<C> {
    shards: [RwLock<Paged<C>>; SHARDS],
    bits: u8,
}

impl<C: Pod + Send> Table<C> {
    /// A table of 2^`bits` zeroed cells.
    pub fn new(bits: u8) -> io::Result<Self> {
        let shard = |_| Paged::new((1 << bits) / SHARDS + MAX_ROW_CELLS).map(RwLock::new);
        let shards: Vec<_> = (0..SHARDS).map(shard).collect::<io::Result<_>>()?;
        let Ok(shards) = shards.try_into() else { unreachable!("one was made for each shard") };
        Ok(Self { shards, bits })
    }

    /// Locks all shards for reading.
    #[inline]
    pub fn read(&self) -> ReadTable<'_, C> {
        ReadTable(std::array::from_fn(|shard| self.shards[shard].read()))
    }

    /// Locks all shards for writing, for a short run of examples.
    #[inline]
    pub fn lock(&self) -> LockedTable<'_, C> {
        LockedTable(std::array::from_fn(|shard| self.shards[shard].write()))
    }

    /// Changes each feature's row of `width` cells, holding one shard at a time.
    ///
    /// Features that share a cell keep their order, so the result is that of
    /// [`CellsMut::update`].
    pub fn update(&self, features: &[Feature], width: usize, mut change: impl FnMut(f32, &mut [C])) {
        let mut starts = [0; SHARDS + 1];
        features.iter().for_each(|feature| starts[feature.shard() + 1] += 1);
        (0..SHARDS).for_each(|shard| starts[shard + 1] += starts[shard]);
        let (mut by_shard, mut next) = (features.to_vec(), starts);
        for &feature in features {
            by_shard[next[feature.shard()]] = feature;
            next[feature.shard()] += 1;
        }
        for shard in (0..SHARDS).filter(|&shard| starts[shard] < starts[shard + 1]) {
            let mut cells = self.shards[shard].write();
            for feature in &by_shard[starts[shard]..starts[shard + 1]] {
                cells.will_write(feature.row(width));
                change(feature.value, &mut cells.cells_mut()[feature.row(width)]);
            }
        }
    }

    /// The number of places where a row can start.
    pub fn places(&self) -> u32 {
        1 << self.bits
    }

    /// About what share of the cells is in use.
    pub fn fill(&self) -> f64 {
        let cells = 1usize << self.bits;
        let used = self.shards.iter().map(|shard| shard.read().estimate_used(cells / SHARDS));
        used.sum::<f64>() / cells as f64
    }

    /// Copies each shard. Readers carry on meanwhile.
    pub fn freeze(&self) -> io::Result<Vec<Box<dyn Frozen>>> {
        self.shards.iter().map(|shard| shard.read().freeze()).collect()
    }

    /// Fills a new table with what the copies from [`Self::freeze`] wrote.
    pub fn read_from(&mut self, input: &mut dyn Read, is_sound: impl Fn(&C) -> bool) -> io::Result<()> {
        self.shards.iter_mut().try_for_each(|shard| shard.get_mut().read_from(input, &is_sound))
    }
}

/// A table locked for reading.
pub struct ReadTable<'a, C>([RwLockReadGuard<'a, Paged<C>>; SHARDS]);

impl<C: Pod + Send> ReadTable<'_, C> {
    /// The cells.
    #[inline]
    pub fn cells(&self) -> Cells<'_, C> {
        Cells(std::array::from_fn(|shard| self.0[shard].cells()))
    }
}

/// A table locked for writing.
pub struct LockedTable<'a, C>([RwLockWriteGuard<'a, Paged<C>>; SHARDS]);

impl<C: Pod + Send> LockedTable<'_, C> {
    /// Notes that the rows of `features` are about to be updated.
    #[inline]
    pub fn will_update(&mut self, features: &[Feature], width: usize) {
        if !self.0.iter().all(|shard| shard.is_dense()) {
            features.iter().for_each(|feature| self.0[feature.shard()].will_write(feature.row(width)));
        }
    }

    /// The cells, of which only rows passed to [`Self::will_update`] may be changed.
    #[inline]
    pub fn cells_mut(&mut self) -> CellsMut<'_, C> {
        CellsMut(self.0.each_mut().map(|shard| shard.cells_mut()))
    }

    /// Unlocks, letting waiting readers go before this writer's next run.
    pub fn unlock_fairly(self) {
        self.0.into_iter().for_each(RwLockWriteGuard::unlock_fair);
    }
}

/// Read access to every cell.
pub struct Cells<'a, C>([&'a [C]; SHARDS]);

impl<'a, C> Cells<'a, C> {
    /// A feature's first `width` cells.
    #[inline(always)]
    pub fn row(&self, feature: Feature, width: usize) -> &'a [C] {
        &self.0[feature.shard()][feature.row(width)]
    }

    /// Starts loading both ends of each feature's row, which may lie in two cache lines.
    #[inline(always)]
    pub fn prefetch(&self, features: &[Feature], width: usize) {
        for start in features.iter().map(|&feature| self.address(feature)) {
            prefetch(start);
            prefetch(start.wrapping_add(width).wrapping_byte_sub(1));
        }
    }

    /// Visits each feature's value and row, in order, loading later rows meanwhile.
    #[inline(always)]
    pub fn for_each_row(&self, features: &[Feature], width: usize, mut visit: impl FnMut(f32, &[C])) {
        const ROWS_AHEAD: usize = 12;
        const LINE_BYTES: usize = 64;
        /// The processor follows a longer row by itself.
        const MAX_LINES: usize = 5;
        let last_byte = (width * size_of::<C>()).clamp(1, (MAX_LINES - 1) * LINE_BYTES) - 1;
        for (position, &feature) in features.iter().enumerate() {
            if let Some(&later) = features.get(position + ROWS_AHEAD) {
                let start = self.address(later);
                (0..last_byte).step_by(LINE_BYTES).for_each(|at| prefetch(start.wrapping_byte_add(at)));
                prefetch(start.wrapping_byte_add(last_byte));
            }
            visit(feature.value, self.row(feature, width));
        }
    }

    #[inline(always)]
    fn address(&self, feature: Feature) -> *const C {
        self.0[feature.shard()].as_ptr().wrapping_add(feature.row(0).start)
    }
}

/// Write access to every cell.
pub struct CellsMut<'a, C>([&'a mut [C]; SHARDS]);

impl<C> CellsMut<'_, C> {
    /// The same cells, to read.
    #[inline(always)]
    pub fn as_cells(&self) -> Cells<'_, C> {
        Cells(self.0.each_ref().map(|shard| &**shard))
    }

    /// Changes each feature's row of `width` cells, in order.
    #[inline(always)]
    pub fn update(&mut self, features: &[Feature], width: usize, mut change: impl FnMut(f32, &mut [C])) {
        for feature in features {
            change(feature.value, &mut self.0[feature.shard()][feature.row(width)]);
        }
    }

    /// Replaces each feature's first cell, four at a time so that `change` can use vectors.
    ///
    /// Of two features among four that share a cell, only the later one's change stays.
    #[inline(always)]
    pub fn update_in_fours(&mut self, features: &[Feature], change: impl Fn([f32; 4], [C; 4]) -> [C; 4])
    where
        C: Copy,
    {
        for four in features.chunks(4) {
            // A short group repeats its last feature, which then gets the same change again.
            let feature = |at: usize| four[at.min(four.len() - 1)];
            let [a, b, c, d] = [feature(0), feature(1), feature(2), feature(3)];
            let cell = |feature: Feature| self.0[feature.shard()][feature.row(1).start];
            let changed = change([a.value, b.value, c.value, d.value], [cell(a), cell(b), cell(c), cell(d)]);
            let mut set = |feature: Feature, cell: C| self.0[feature.shard()][feature.row(1).start] = cell;
            set(a, changed[0]);
            set(b, changed[1]);
            set(c, changed[2]);
            set(d, changed[3]);
        }
    }
}
