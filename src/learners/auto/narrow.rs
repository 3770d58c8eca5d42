//! Sums and steps for one output or two, which a vector of eight numbers serves best.
//!
//! With one output a vector holds two features' cells, and with two outputs one feature's. The lanes
//! that are left over hold the start of the next cell, and are written back as they were.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x4, f32x8, u32x8};

use super::cells::{Cell, Step, Sum};
use crate::cpu::level;
use crate::features::{Example, Group};
use crate::learners::math::{MAX_WEIGHT, Variance};
use crate::weights::{Cells, CellsMut, Feature};

pub const MAX_OUTPUTS: usize = 2;

/// How many bytes of each row are read.
#[inline(always)]
pub fn row_bytes(outputs: usize) -> usize {
    if outputs <= 1 { size_of::<[f32; 4]>() } else { size_of::<[f32; 8]>() }
}

/// Eight lanes from one value for means and traces, and one for variances.
#[inline(always)]
fn pattern<T: Copy, const OUTPUTS: usize>(others: T, variances: T) -> [T; 8] {
    let (o, v) = (others, variances);
    if OUTPUTS == 1 { [o, v, o, o, o, v, o, o] } else { [o, v, o, o, v, o, o, v] }
}

/// Turns stored variances into true ones, and back.
#[inline(always)]
fn unmasked<S: Simd, const OUTPUTS: usize>(simd: S, lanes: f32x8<S>) -> f32x8<S> {
    f32x8::from_bits(lanes.to_bits() ^ u32x8::load_array(simd, pattern::<_, OUTPUTS>(0, Variance::MASK)))
}

#[inline(always)]
fn floats<const N: usize>(cells: &[Cell]) -> &[f32; N] {
    bytemuck::cast_slice(cells).first_chunk().expect("the cells have so many")
}

/// Each lane's cell, and the value of its feature. `some` is as many features as a vector holds.
#[inline(always)]
fn load<S: Simd, const OUTPUTS: usize>(simd: S, cells: Cells<'_, Cell>, some: &[Feature]) -> [f32x8<S>; 2] {
    let (stored, x) = if OUTPUTS == 1 {
        let low = f32x4::load_array_ref(simd, floats(cells.first::<2>(some[0])));
        let high = f32x4::load_array_ref(simd, floats(cells.first::<2>(some[1])));
        (low.combine(high), f32x4::splat(simd, some[0].value).combine(f32x4::splat(simd, some[1].value)))
    } else {
        (f32x8::load_array_ref(simd, floats(cells.first::<3>(some[0]))), f32x8::splat(simd, some[0].value))
    };
    [unmasked::<S, OUTPUTS>(simd, stored), x]
}

/// Sets the sums of the example's groups, each of which has an entry for each output.
#[inline(always)]
pub fn sum(cells: Cells<'_, Cell>, example: Example<'_>, outputs: usize, sums: &mut [Sum]) {
    match outputs {
        1 => dispatch!(level(), simd => sum_groups::<_, 1>(simd, cells, example, sums)),
        _ => dispatch!(level(), simd => sum_groups::<_, 2>(simd, cells, example, sums)),
    }
}

#[inline(always)]
fn sum_groups<S: Simd, const OUTPUTS: usize>(simd: S, cells: Cells<'_, Cell>, example: Example<'_>, sums: &mut [Sum]) {
    for group in example.groups() {
        // Σ cell·x and Σ cell·x²
        let (mut once, mut twice, mut features) =
            (f32x8::splat(simd, 0.0), f32x8::splat(simd, 0.0), example.group(group));
        if OUTPUTS == 1
            && features.len() % 2 == 1
            && let Some(odd) = features.split_off_last()
        {
            let [lanes, x] = load::<S, OUTPUTS>(simd, cells, &[*odd, Feature { value: 0.0, ..*odd }]);
            (once, twice) = (lanes * x, lanes * x * x);
        }
        for some in features.chunks_exact(2 / OUTPUTS) {
            let [lanes, x] = load::<S, OUTPUTS>(simd, cells, some);
            (once, twice) = (once + lanes * x, twice + lanes * x * x);
        }
        let sums = &mut sums[OUTPUTS * group as usize..][..OUTPUTS];
        if OUTPUTS == 1 {
            let ((a, b), (c, d)) = (once.split(), twice.split());
            let (once, twice) = ((a + b).to_array(), (c + d).to_array());
            sums[0] = Sum { mean: once[0], variance: twice[1], trace: once[2] };
        } else {
            let (once, twice) = (once.to_array(), twice.to_array());
            sums.copy_from_slice(&[0, 3].map(|at| Sum {
                mean: once[at],
                variance: twice[at + 1],
                trace: once[at + 2],
            }));
        }
    }
}

/// As [`super::cells::apply`].
#[inline(always)]
pub fn step(
    cells: CellsMut<'_, Cell>,
    example: Example<'_>,
    outputs: usize,
    steps: &[&[Step]; Group::COUNT],
    forgetting: &[f32; Group::COUNT],
) {
    match outputs {
        1 => dispatch!(level(), simd => step_groups::<_, 1>(simd, cells, example, steps, forgetting)),
        _ => dispatch!(level(), simd => step_groups::<_, 2>(simd, cells, example, steps, forgetting)),
    }
}

/// With u = s·x, a cell becomes cell·kept + restored + u·(linear + u·square).
struct Move<S: Simd> {
    kept: f32x8<S>,
    restored: f32x8<S>,
    linear: f32x8<S>,
    square: f32x8<S>,
}

impl<S: Simd> Move<S> {
    /// `steps` has one for each output.
    #[inline(always)]
    fn new<const OUTPUTS: usize>(simd: S, steps: &[Step], forgetting: f32) -> Self {
        let ([a, b], q) = ([steps[0], steps[OUTPUTS - 1]], forgetting);
        let (h, i) = (a.curvature * (q - 1.0), b.curvature * (q - 1.0));
        let lanes = |first: [f32; 3], second: [f32; 3]| match OUTPUTS {
            1 => [first[0], first[1], first[2], 0.0, first[0], first[1], first[2], 0.0],
            _ => [first[0], first[1], first[2], second[0], second[1], second[2], 0.0, 0.0],
        };
        let restored = f32x8::load_array(simd, lanes([0.0, q, 0.0], [0.0, q, 0.0]));
        Self {
            kept: f32x8::splat(simd, 1.0) - restored,
            restored,
            linear: f32x8::load_array(simd, lanes([a.mean, 0.0, a.trace], [b.mean, 0.0, b.trace])),
            square: f32x8::load_array(simd, lanes([0.0, h, 0.0], [0.0, i, 0.0])),
        }
    }

    /// All factors are finite, so no NaN arises, on which processors' minimum and maximum would differ.
    #[inline(always)]
    fn apply<const OUTPUTS: usize>(&self, simd: S, cells: &mut CellsMut<'_, Cell>, some: &[Feature]) {
        let ([before, x], a, b) = (load::<S, OUTPUTS>(simd, cells.as_cells(), some), some[0], some[some.len() - 1]);
        let [_, s, _, _, t, r, _, _] = before.to_array();
        let u =
            f32x8::load_array(simd, if OUTPUTS == 1 { [s, s, s, s, r, r, r, r] } else { [s, s, s, t, t, t, t, t] }) * x;
        let highest = f32x8::load_array(simd, pattern::<_, OUTPUTS>(MAX_WEIGHT, Variance::CEILING));
        let lowest = f32x8::load_array(simd, pattern::<_, OUTPUTS>(-MAX_WEIGHT, Variance::FLOOR));
        let after = before * self.kept + self.restored + u * (self.linear + u * self.square);
        let after = unmasked::<S, OUTPUTS>(simd, after.min(highest).max(lowest));
        if OUTPUTS == 1 {
            let (low, high) = after.split();
            bytemuck::cast_slice_mut(cells.first::<2>(a))[..4].copy_from_slice(low.as_array());
            bytemuck::cast_slice_mut(cells.first::<2>(b))[..4].copy_from_slice(high.as_array());
        } else {
            bytemuck::cast_slice_mut(cells.first::<3>(a))[..8].copy_from_slice(after.as_array());
        }
    }
}

#[inline(always)]
fn step_groups<S: Simd, const OUTPUTS: usize>(
    simd: S,
    mut cells: CellsMut<'_, Cell>,
    example: Example<'_>,
    steps: &[&[Step]; Group::COUNT],
    forgetting: &[f32; Group::COUNT],
) {
    for group in example.groups() {
        let step = Move::new::<OUTPUTS>(simd, steps[group as usize], forgetting[group as usize]);
        let mut rest = example.group(group);
        while !rest.is_empty() {
            while OUTPUTS == 1
                && let Some((pair, later)) = rest.split_first_chunk::<2>()
                && pair[0].index.wrapping_sub(pair[1].index) > 1
            {
                step.apply::<OUTPUTS>(simd, &mut cells, pair);
                rest = later;
            }
            // Two features whose cells overlap take turns.
            if let Some(&alone) = rest.split_off_first() {
                step.apply::<OUTPUTS>(simd, &mut cells, &[alone; 2]);
            }
        }
    }
}
