//! Sums and steps for three outputs or more. Every output is summed, and few are stepped.

use ::wide::f32x4;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x8, mask32x8, u32x8};

use super::cells::{Cell, Step, Sum};
use crate::cpu::level;
use crate::features::{Example, Group};
use crate::learners::math::{MAX_WEIGHT, Variance};
use crate::learners::rule::{Rule, Store};
use crate::weights::Cells;

const LANES: usize = 8;
const CELL_FLOATS: usize = size_of::<Cell>() / size_of::<f32>();

/// How many cells of each row are read: enough to fill the last vector.
#[inline(always)]
pub fn row_width(outputs: usize) -> usize {
    (CELL_FLOATS * outputs).next_multiple_of(LANES).div_ceil(CELL_FLOATS)
}

/// Adds to the sums of the example's groups, each of which has `width` entries.
#[inline(always)]
pub fn sum(cells: Cells<'_, Cell>, example: Example<'_>, width: usize, sums: &mut [Sum]) {
    dispatch!(level(), simd => sum_groups(simd, cells, example, width, sums));
}

#[inline(always)]
fn sum_groups<S: Simd>(simd: S, cells: Cells<'_, Cell>, example: Example<'_>, width: usize, sums: &mut [Sum]) {
    // Where the variances are repeats every three vectors.
    let variances = [0b1001_0010, 0b0010_0100, 0b0100_1001].map(|lanes| mask32x8::from_bitmask(simd, lanes));
    let masks = variances.map(|lanes| lanes.select(u32x8::splat(simd, Variance::MASK), u32x8::splat(simd, 0)));
    for group in example.groups() {
        let sums = bytemuck::cast_slice_mut::<_, f32>(&mut sums[group as usize * width..][..width]);
        let (sums, last_sums) = sums.as_chunks_mut::<LANES>().0.as_chunks_mut::<3>();
        cells.for_each_row(
            example.group(group),
            width,
            #[inline(always)]
            |x, row| {
                let x = f32x8::splat(simd, x);
                let add = |at: usize, sum: &mut [f32; LANES], stored: &[f32; LANES]| {
                    let lanes = f32x8::from_bits(f32x8::load_array_ref(simd, stored).to_bits() ^ masks[at]);
                    (f32x8::load_array_ref(simd, sum) + lanes * variances[at].select(x * x, x)).store_array(sum);
                };
                let (blocks, last) = bytemuck::cast_slice::<_, f32>(row).as_chunks::<LANES>().0.as_chunks::<3>();
                for (sums, block) in sums.iter_mut().zip(blocks) {
                    (0..3).for_each(|at| add(at, &mut sums[at], &block[at]));
                }
                for (at, (sum, stored)) in (0..2).zip(last_sums.iter_mut().zip(last)) {
                    add(at, sum, stored);
                }
            },
        );
    }
}

/// Steps the cells of one group.
#[inline(always)]
pub fn step<R: Rule<Cell = Cell>>(store: &mut impl Store<R>, group: Group, steps: &[Step], forgetting: f32) {
    let Some(part) = steps.last().map(|last| steps[0].output..last.output + 2) else { return };
    // With the count known, the steps stay in registers.
    match *steps {
        [step] => store.update(
            Some(group),
            part,
            #[inline(always)]
            |x, row| step_cell(step, forgetting, x, row),
        ),
        _ => store.update(
            Some(group),
            part,
            #[inline(always)]
            |x, row| {
                for &step in steps {
                    step_cell(step, forgetting, x, row);
                }
            },
        ),
    }
}

/// As in [`super::narrow`], for one cell. One load is far quicker than three, so the last lane holds
/// the next cell's mean.
#[inline(always)]
fn step_cell(step: Step, forgetting: f32, x: f32, row: &mut [Cell]) {
    const HIGHEST: f32x4 = f32x4::from_array([MAX_WEIGHT, Variance::CEILING, MAX_WEIGHT, MAX_WEIGHT]);
    const LOWEST: f32x4 = f32x4::from_array([-MAX_WEIGHT, Variance::FLOOR, -MAX_WEIGHT, -MAX_WEIGHT]);
    let in_variance = |value: f32| f32x4::from_array([0.0, value, 0.0, 0.0]);
    let (restored, mask) = (in_variance(forgetting), in_variance(f32::from_bits(Variance::MASK)));
    let (kept, square) = (f32x4::ONE - restored, in_variance(step.curvature * (forgetting - 1.0)));
    let linear = f32x4::from_array([step.mean, 0.0, step.trace, 0.0]);

    let floats: &mut [f32] = bytemuck::cast_slice_mut(&mut row[step.output..step.output + 2]);
    let before = f32x4::from_array([floats[0], floats[1], floats[2], floats[3]]) ^ mask;
    let u = f32x4::splat(before.to_array()[1]) * f32x4::splat(x);
    let after = (before * kept + restored + u * (linear + u * square)).fast_min(HIGHEST).fast_max(LOWEST);
    floats[..CELL_FLOATS].copy_from_slice(&(after ^ mask).to_array()[..CELL_FLOATS]);
}
