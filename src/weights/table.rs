//! The weight table: 2^bits cells in shards, each behind its own lock.
//!
//! A feature's *row* is the cells from its index on, one for each class.

use std::io::{self, Read};

use bytemuck::Pod;

use super::sharded::{ReadGuard, SHARDS, Sharded, WriteGuard};
use super::{Cells, CellsMut, Feature, Frozen, Paged};

/// The longest row. The table has this many spare cells at its end, so that no row wraps, and a few
/// more that fill up a rule's last vector.
pub const MAX_ROW_CELLS: usize = 1 << 14;
const OVERHANG_CELLS: usize = 16;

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
