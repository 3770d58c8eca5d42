//! One array whose consecutive ranges, the shards, each have a lock.
//!
//! A separate array behind each lock would be safe Rust, but finding a cell would then take three
//! times the instructions, and the loop over cells about a seventh longer.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::{Deref, Range};

use bytemuck::Pod;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::Paged;

/// Few, since taking a lock costs more than waiting for one.
pub const SHARDS: usize = 8;

/// Whoever takes several locks takes them in order.
pub struct Sharded<C> {
    array: UnsafeCell<Paged<C>>,
    locks: [RwLock<()>; SHARDS],
    /// Every shard has 2^this cells but the last, which has all the rest.
    shard_bits: u32,
}

// SAFETY: `array` is reached only under the locks, as a `RwLock` would allow for each shard.
unsafe impl<C: Send + Sync> Sync for Sharded<C> {}

impl<C: Pod + Send> Sharded<C> {
    pub fn new(array: Paged<C>, shard_bits: u32) -> Self {
        assert!(SHARDS << shard_bits <= array.cells().len());
        Self { array: UnsafeCell::new(array), locks: Default::default(), shard_bits }
    }

    /// The length of every shard but the last.
    pub fn shard_cells(&self) -> usize {
        1 << self.shard_bits
    }

    /// The shard that holds the cell at `index`, and its place there.
    #[inline(always)]
    pub fn locate(&self, index: usize) -> (usize, usize) {
        let shard = (index >> self.shard_bits).min(SHARDS - 1);
        (shard, index - (shard << self.shard_bits))
    }

    /// Locks every shard for reading.
    #[inline]
    pub fn read(&self) -> ReadGuard<'_, C> {
        ReadGuard { _locks: self.locks.each_ref().map(RwLock::read), array: &self.array }
    }

    /// Locks every shard for writing.
    #[inline]
    pub fn write(&self) -> WriteGuard<'_, C> {
        WriteGuard { locks: self.locks.each_ref().map(RwLock::write), array: &self.array }
    }

    /// Locks one shard, and gives `change` its cells.
    pub fn change_shard(&self, shard: usize, change: impl FnOnce(&mut [C])) {
        let _lock = self.locks[shard].write();
        // SAFETY: this lock shuts out both guards. Holders of other shards share the array's
        // bookkeeping as this does, and nobody has a reference to all its cells.
        let all = unsafe { &*self.array.get() }.raw_cells();
        let Range { start, end } = match shard * self.shard_cells() {
            start if shard == SHARDS - 1 => start..all.len(),
            start => start..start + self.shard_cells(),
        };
        // SAFETY: `new` checked that the range is inside the array, and only this lock gives it out.
        change(unsafe { std::slice::from_raw_parts_mut(all.cast::<C>().add(start), end - start) });
    }

    pub fn get_mut(&mut self) -> &mut Paged<C> {
        self.array.get_mut()
    }
}

/// The whole array, to read.
pub struct ReadGuard<'a, C> {
    array: &'a UnsafeCell<Paged<C>>,
    _locks: [RwLockReadGuard<'a, ()>; SHARDS],
}

impl<C> Deref for ReadGuard<'_, C> {
    type Target = Paged<C>;

    #[inline(always)]
    fn deref(&self) -> &Paged<C> {
        // SAFETY: whoever writes holds a write lock, and none can be held beside this guard's.
        unsafe { &*self.array.get() }
    }
}

/// The whole array, to change.
pub struct WriteGuard<'a, C> {
    array: &'a UnsafeCell<Paged<C>>,
    locks: [RwLockWriteGuard<'a, ()>; SHARDS],
}

impl<C> WriteGuard<'_, C> {
    #[inline(always)]
    pub fn array(&mut self) -> &mut Paged<C> {
        // SAFETY: the guard holds every lock, and is itself borrowed mutably.
        unsafe { &mut *self.array.get() }
    }

    /// Unlocks, letting waiting readers go before this writer's next run.
    pub fn unlock_fairly(self) {
        self.locks.into_iter().for_each(RwLockWriteGuard::unlock_fair);
    }
}
