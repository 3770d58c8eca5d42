//! Scratch space with an entry for each output.

use std::ops::{Deref, DerefMut};

/// `N` entries for each output. With `ONE` output it is an array, so loops over it compile to nothing.
#[derive(Debug)]
pub struct PerOutput<T, const ONE: bool, const N: usize = 1> {
    one: [T; N],
    many: Vec<T>,
}

impl<T: Default, const ONE: bool, const N: usize> Default for PerOutput<T, ONE, N> {
    fn default() -> Self {
        Self { one: std::array::from_fn(|_| T::default()), many: Vec::new() }
    }
}

impl<T: Default, const ONE: bool, const N: usize> PerOutput<T, ONE, N> {
    /// Makes room for `outputs`. What the entries hold is left to the caller.
    #[inline(always)]
    pub fn resize(&mut self, outputs: usize) {
        if !ONE {
            self.many.resize_with(N * outputs, T::default);
        }
    }
}

impl<T: Default, const ONE: bool> PerOutput<T, ONE> {
    /// Replaces the entries.
    #[inline(always)]
    pub fn set(&mut self, outputs: usize, mut entry: impl FnMut(usize) -> T) {
        self.resize(outputs);
        for (output, slot) in self.iter_mut().enumerate() {
            *slot = entry(output);
        }
    }
}

impl<T, const ONE: bool, const N: usize> Deref for PerOutput<T, ONE, N> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        if ONE { &self.one } else { &self.many }
    }
}

impl<T, const ONE: bool, const N: usize> DerefMut for PerOutput<T, ONE, N> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        if ONE { &mut self.one } else { &mut self.many }
    }
}
