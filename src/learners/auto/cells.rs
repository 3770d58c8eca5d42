//! The default learner's cells: summing them for an example, and stepping them.

use bytemuck::{Pod, Zeroable};
use wide::f32x4;

use super::per_output::PerOutput;
use crate::features::{Example, Group};
use crate::learners::math::{MAX_WEIGHT, Variance, clip};
use crate::learners::rule::{Rule, Store};
use crate::weights::{Cells, Feature};

/// Four cells fill three vector registers.
const BLOCK_CELLS: usize = 4;
/// Up to this many outputs are summed one at a time, and more in blocks.
const FEW_OUTPUTS: usize = 2;

const MASK: f32 = f32::from_bits(Variance::MASK);
const VARIANCE_MASK: f32x4 = f32x4::from_array([0.0, MASK, 0.0, 0.0]);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    pub mean: f32,
    variance: Variance,
    pub trace: f32,
}

impl Cell {
    pub fn is_sound(&self) -> bool {
        self.mean.abs() <= MAX_WEIGHT && self.trace.abs() <= MAX_WEIGHT && self.variance.is_sound()
    }
}

/// μ, s and e of the first of two cells, side by side.
///
/// One load is far quicker than three, so the last lane holds the second cell's mean.
#[inline(always)]
fn lanes(cells: &[Cell; 2]) -> f32x4 {
    let floats: &[f32; 6] = bytemuck::cast_ref(cells);
    f32x4::from_array(*floats.first_chunk().expect("six is more than four")) ^ VARIANCE_MASK
}

/// How many bytes of each row are read for this many outputs.
#[inline(always)]
pub fn row_bytes(outputs: usize) -> usize {
    size_of::<Cell>() * row_width(outputs) + if outputs <= FEW_OUTPUTS { size_of::<f32>() } else { 0 }
}

#[inline(always)]
fn row_width(outputs: usize) -> usize {
    if outputs <= FEW_OUTPUTS { outputs.max(1) } else { outputs.next_multiple_of(BLOCK_CELLS) }
}

/// m, v and E over some of an example's features.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Sum {
    pub mean: f32,
    pub variance: f32,
    pub trace: f32,
}

/// An example's sums for each output, by group and in total.
#[derive(Debug, Default)]
pub struct Sums<const ONE: bool> {
    /// Each group has an entry for each output, rounded up to whole blocks if there are many.
    by_group: PerOutput<Sum, ONE, { Group::COUNT }>,
    pub totals: PerOutput<Totals, ONE>,
}

/// m, v and E over a whole example.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub mean: f64,
    pub variance: f64,
    pub trace: f64,
}

impl<const ONE: bool> Sums<ONE> {
    #[inline(always)]
    pub fn of(&self, group: Group, output: usize) -> Sum {
        self.by_group[group as usize * (self.by_group.len() / Group::COUNT) + output]
    }

    /// Each sum adds its features in a fixed order, so vector width changes no bit.
    #[inline(always)]
    pub fn compute(&mut self, cells: &Cells<'_, Cell>, example: Example<'_>, outputs: usize) {
        let stride = if ONE { 1 } else { row_width(outputs) };
        self.by_group.resize(stride);
        self.by_group.fill(Sum::default());
        self.totals.set(outputs, |_| Totals::default());
        for (group, sums) in Group::ALL.into_iter().zip(self.by_group.chunks_exact_mut(stride)) {
            let features = example.group(group);
            if features.is_empty() {
                continue;
            } else if stride <= FEW_OUTPUTS {
                for (output, sum) in sums.iter_mut().enumerate() {
                    *sum = sum_of_output(cells, features, output);
                }
            } else {
                cells.for_each_row(
                    features,
                    stride,
                    #[inline(always)]
                    |x, row| add_row(sums, x, row),
                );
            }
            for (total, sum) in self.totals.iter_mut().zip(sums) {
                if group == Group::Unseen || !(sum.mean.is_finite() && sum.trace.is_finite()) {
                    (sum.mean, sum.trace) = (0.0, 0.0);
                }
                total.mean += f64::from(sum.mean);
                total.variance += f64::from(sum.variance.min(f32::MAX));
                total.trace += f64::from(sum.trace);
            }
        }
    }
}

/// Odd and even features have sums of their own, so that an addition need not wait for the last.
#[inline(always)]
fn sum_of_output(cells: &Cells<'_, Cell>, features: &[Feature], output: usize) -> Sum {
    let ((pairs, rest), mut sums) = (features.as_chunks(), [f32x4::ZERO; 2]);
    for &[even, odd] in pairs {
        sums = [sums[0] + term(cells, even, output), sums[1] + term(cells, odd, output)];
    }
    if let &[last] = rest {
        sums[0] += term(cells, last, output);
    }
    let [mean, variance, trace, _] = (sums[0] + sums[1]).to_array();
    Sum { mean, variance, trace }
}

#[inline(always)]
fn term(cells: &Cells<'_, Cell>, feature: Feature, output: usize) -> f32x4 {
    let x = f32x4::splat(feature.value);
    lanes(cells.row(feature, output + 2).last_chunk().expect("the row has two cells")) * x.interleave_low(x * x)
}

#[inline(always)]
fn add_row(sums: &mut [Sum], x: f32, row: &[Cell]) {
    const MASKS: [[f32; 4]; 3] = [[0.0, MASK, 0.0, 0.0], [MASK, 0.0, 0.0, MASK], [0.0, 0.0, MASK, 0.0]];
    let square = x * x;
    let factors = [[x, square, x, x], [square, x, x, square], [x, x, square, x]];
    let sums: &mut [[[f32; 4]; 3]] = bytemuck::cast_slice_mut(sums.as_chunks_mut::<BLOCK_CELLS>().0);
    let blocks: &[[[f32; 4]; 3]] = bytemuck::cast_slice(row.as_chunks::<BLOCK_CELLS>().0);
    for (sums, block) in sums.iter_mut().zip(blocks) {
        let lanes = f32x4::from_array;
        let add = |at: usize| (lanes(sums[at]) + (lanes(block[at]) ^ lanes(MASKS[at])) * lanes(factors[at])).to_array();
        *sums = [add(0), add(1), add(2)];
    }
}

/// How the cells of one output move.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub output: usize,
    /// g
    pub mean: f32,
    /// g − h·E
    pub trace: f32,
    /// h
    pub curvature: f32,
}

impl Step {
    #[inline(always)]
    pub fn new(output: usize, g: f64, h: f64, totals: Totals) -> Self {
        let single = |value: f64| clip(value, f32::MAX.into()) as f32;
        Self { output, mean: single(g), trace: single(g - h * totals.trace), curvature: single(h) }
    }

    /// With u = s·x, a cell becomes cell·kept + restored + u·(linear + u·square). All four are
    /// finite, so no NaN arises, on which processors' minimum and maximum would differ.
    #[inline(always)]
    fn apply(self, forgetting: f32, x: f32, row: &mut [Cell]) {
        const HIGHEST: f32x4 = f32x4::from_array([MAX_WEIGHT, Variance::CEILING, MAX_WEIGHT, MAX_WEIGHT]);
        const LOWEST: f32x4 = f32x4::from_array([-MAX_WEIGHT, Variance::FLOOR, -MAX_WEIGHT, -MAX_WEIGHT]);
        let in_variance = |value: f32| f32x4::from_array([0.0, value, 0.0, 0.0]);
        let restored = in_variance(forgetting);
        let (kept, square) = (f32x4::ONE - restored, in_variance(self.curvature * (forgetting - 1.0)));
        let linear = f32x4::from_array([self.mean, 0.0, self.trace, 0.0]);

        let cells: &mut [Cell; 2] = row[..self.output + 2].last_chunk_mut().expect("the row has two cells");
        let before = lanes(cells);
        let u = f32x4::splat(before.to_array()[1]) * f32x4::splat(x);
        let after = (before * kept + restored + u * (linear + u * square)).fast_min(HIGHEST).fast_max(LOWEST);
        let after = (after ^ VARIANCE_MASK).to_array();
        bytemuck::cast_mut::<_, [f32; 3]>(&mut cells[0]).copy_from_slice(&after[..3]);
    }
}

/// Applies `steps`, which are in order of output, to the cells of one group. Those cells then
/// forget at the given rate.
#[inline(always)]
pub fn apply<R: Rule<Cell = Cell>>(store: &mut impl Store<R>, group: Group, steps: &[Step], forgetting: f32) {
    let Some(width) = steps.last().map(|last| last.output + 2) else { return };
    // With the count known, the steps stay in registers.
    match *steps {
        [step] => store.update(
            Some(group),
            width,
            #[inline(always)]
            |x, row| step.apply(forgetting, x, row),
        ),
        [first, second] => store.update(
            Some(group),
            width,
            #[inline(always)]
            |x, row| {
                first.apply(forgetting, x, row);
                second.apply(forgetting, x, row);
            },
        ),
        _ => store.update(
            Some(group),
            width,
            #[inline(always)]
            |x, row| {
                for step in steps {
                    step.apply(forgetting, x, row);
                }
            },
        ),
    }
}

/// Makes the example's cells unsure again, the more so the larger their means, in `unit`s.
pub fn reopen<R: Rule<Cell = Cell>>(store: &mut impl Store<R>, outputs: usize, alarm: f64, unit: f64) {
    store.update(None, outputs, |_, row| {
        for cell in row {
            let size = f64::from(cell.mean) / unit;
            let doubt = alarm * (1.0 + size * size).min(1000.0);
            cell.variance.set(cell.variance.get().max(doubt as f32));
        }
    });
}
