//! The ways to the rows of a table that is locked.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::cpu::prefetch;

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
    pub(super) fn row(self, width: usize) -> Range<usize> {
        self.index as usize..self.index as usize + width
    }

    /// In this form a loop's check is one instruction, and the compiler drops those that follow it.
    #[inline(always)]
    fn checked_row(self, width: usize, cells: usize) -> Range<usize> {
        assert!(cells >= width && self.index as usize <= cells - width);
        self.row(width)
    }
}

/// Read access to every cell.
#[derive(Clone, Copy)]
pub struct Cells<'a, C>(pub(super) &'a [C]);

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
pub struct CellsMut<'a, C>(pub(super) &'a mut [C]);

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
