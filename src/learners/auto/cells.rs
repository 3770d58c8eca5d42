//! The default learner's cells: summing them for an example, and stepping them.

use bytemuck::{Pod, Zeroable};
use wide::f32x4;

use crate::features::{Example, Group};
use crate::learners::math::{MAX_WEIGHT, Variance, clip};
use crate::learners::rule::{Rule, Store};
use crate::weights::Cells;

/// Four cells fill three vector registers.
const BLOCK_CELLS: usize = 4;

const VARIANCE_MASK: f32x4 = f32x4::from_array([0.0, f32::from_bits(Variance::MASK), 0.0, 0.0]);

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

    /// μ, s and e, side by side.
    #[inline(always)]
    fn lanes(&self) -> f32x4 {
        let [mean, variance, trace]: [f32; 3] = bytemuck::cast(*self);
        f32x4::from_array([mean, variance, trace, 0.0]) ^ VARIANCE_MASK
    }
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
pub struct Sums {
    /// The outputs, rounded up to whole blocks if there are several.
    stride: usize,
    by_group: Vec<Sum>,
    pub totals: Vec<Totals>,
}

/// m, v and E over a whole example.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub mean: f64,
    pub variance: f64,
    pub trace: f64,
}

impl Sums {
    #[inline(always)]
    pub fn of(&self, group: Group, output: usize) -> Sum {
        self.by_group[group as usize * self.stride + output]
    }

    /// Each output has its own lane and adds features in order, so vector width changes no bit.
    #[inline(always)]
    pub fn compute(&mut self, cells: &Cells<'_, Cell>, example: Example<'_>, outputs: usize) {
        self.stride = row_width(outputs);
        self.by_group.resize(Group::COUNT * self.stride, Sum::default());
        self.totals.clear();
        self.totals.resize(outputs, Totals::default());
        for (group, sums) in Group::ALL.into_iter().zip(self.by_group.chunks_exact_mut(self.stride)) {
            let features = example.group(group);
            if let [sum] = sums {
                let [mean, variance, trace, _] = (features.iter())
                    .fold(f32x4::ZERO, |sum, &feature| {
                        let x = feature.value;
                        sum + cells.row(feature, 1)[0].lanes() * f32x4::from_array([x, x * x, x, x * x])
                    })
                    .to_array();
                *sum = Sum { mean, variance, trace };
            } else {
                sums.fill(Sum::default());
                cells.for_each_row(
                    features,
                    self.stride,
                    #[inline(always)]
                    |x, row| add_row(sums, x, row),
                );
            }
            if features.is_empty() {
                continue;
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

#[inline(always)]
fn add_row(sums: &mut [Sum], x: f32, row: &[Cell]) {
    const MASK: f32 = f32::from_bits(Variance::MASK);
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

/// How four cells move: those of four outputs in a row, or of four features for a single output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    /// The first of the outputs.
    first: usize,
    /// g
    pub mean: f32x4,
    /// g − h·E
    trace: f32x4,
    /// h
    curvature: f32x4,
    /// 1 for each output that moves at all, and so forgets.
    is_moving: f32x4,
}

/// The steps of one example, in order of output.
#[derive(Debug, Default)]
pub struct Steps(pub Vec<Step>);

impl Steps {
    /// Adds the next output that moves, of `outputs`.
    #[inline(always)]
    pub fn push(&mut self, output: usize, outputs: usize, g: f64, h: f64, totals: Totals) {
        let (first, lane) = (output - output % BLOCK_CELLS, output % BLOCK_CELLS);
        let is_moving = f32x4::from_array(std::array::from_fn(|at| f32::from(at == lane || outputs == 1)));
        let in_lane = |value: f64| is_moving * f32x4::splat(clip(value, f32::MAX.into()) as f32);
        let other = self.0.pop_if(|last| last.first == first).unwrap_or_default();
        self.0.push(Step {
            first,
            mean: other.mean + in_lane(g),
            trace: other.trace + in_lane(g - h * totals.trace),
            curvature: other.curvature + in_lane(h),
            is_moving: other.is_moving + is_moving,
        });
    }
}

impl Step {
    #[inline(always)]
    fn moved(&self, cells: [Cell; BLOCK_CELLS], x: f32x4, forgetting: f32x4) -> [Cell; BLOCK_CELLS] {
        let [a, b, c, d]: [[f32; 3]; BLOCK_CELLS] = bytemuck::cast(cells);
        let part = |at: usize| f32x4::from_array([a[at], b[at], c[at], d[at]]);
        // `fast_min` gives its argument for NaN on some processors only, so the comparison is spelled out.
        let bound = |value: f32x4, lowest: f32, highest: f32| {
            let highest = f32x4::splat(highest);
            value.simd_lt(highest).select(value, highest).fast_max(f32x4::splat(lowest))
        };
        let mask = f32x4::splat(f32::from_bits(Variance::MASK));
        let variance = part(1) ^ mask;
        let u = variance * x;
        let shrunk = variance - u * u * self.curvature;
        let relaxed = shrunk + forgetting * self.is_moving * (f32x4::ONE - shrunk);
        let mean = bound(part(0) + u * self.mean, -MAX_WEIGHT, MAX_WEIGHT).to_array();
        let variance = (bound(relaxed, Variance::FLOOR, Variance::CEILING) ^ mask).to_array();
        let trace = bound(part(2) + u * self.trace, -MAX_WEIGHT, MAX_WEIGHT).to_array();
        let cell = |at: usize| [mean[at], variance[at], trace[at]];
        bytemuck::cast([cell(0), cell(1), cell(2), cell(3)])
    }
}

/// The cells of a row that `outputs` outputs use: one, or whole blocks.
#[inline(always)]
pub fn row_width(outputs: usize) -> usize {
    if outputs <= 1 { 1 } else { outputs.next_multiple_of(BLOCK_CELLS) }
}

/// Applies `steps` to the cells of one group, which then forget at the given rate.
#[inline(always)]
pub fn apply<'a, R: Rule<Cell = Cell>>(
    store: &mut impl Store<'a, R>,
    group: Group,
    outputs: usize,
    steps: &[Step],
    forgetting: f32,
) {
    let forgetting = f32x4::splat(forgetting);
    match *steps {
        [step] if outputs == 1 => store.update_in_fours(
            group,
            #[inline(always)]
            |x, cells| step.moved(cells, f32x4::from_array(x), forgetting),
        ),
        _ => store.update(
            Some(group),
            row_width(outputs),
            #[inline(always)]
            |x, row| {
                let (x, blocks) = (f32x4::splat(x), row.as_chunks_mut().0);
                for step in steps {
                    let block = &mut blocks[step.first / BLOCK_CELLS];
                    *block = step.moved(*block, x, forgetting);
                }
            },
        ),
    }
}

/// Makes the example's cells unsure again, the more so the larger their means, in `unit`s.
pub fn reopen<'a, R: Rule<Cell = Cell>>(store: &mut impl Store<'a, R>, outputs: usize, alarm: f64, unit: f64) {
    store.update(None, outputs, |_, row| {
        for cell in row {
            let size = f64::from(cell.mean) / unit;
            let doubt = alarm * (1.0 + size * size).min(1000.0);
            cell.variance.set(cell.variance.get().max(doubt as f32));
        }
    });
}
