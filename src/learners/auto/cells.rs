//! The default learner's cells: summing them for an example, and stepping them.

use bytemuck::{Pod, Zeroable};

use crate::features::{Example, Group};
use crate::learners::math::{MAX_WEIGHT, Variance};
use crate::learners::rule::{Rule, Store};
use crate::weights::Cells;

/// Four cells fill three vector registers.
const BLOCK_CELLS: usize = 4;
const BLOCK_NUMBERS: usize = 3 * BLOCK_CELLS;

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

    #[inline(always)]
    fn step(&mut self, x: f32, step: &Step, forgetting: f32) {
        // Written so that each bound is one instruction, and also catches NaN.
        let bound = |value: f32| {
            let below = if value < MAX_WEIGHT { value } else { MAX_WEIGHT };
            if below > -MAX_WEIGHT { below } else { -MAX_WEIGHT }
        };
        let variance = self.variance.get();
        let u = variance * x;
        self.mean = bound(self.mean + u * step.mean);
        self.trace = bound(self.trace + u * step.trace);
        let shrunk = variance - u * u * step.curvature;
        self.variance.set(shrunk + forgetting * (1.0 - shrunk));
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
        self.stride = if outputs <= 1 { 1 } else { outputs.next_multiple_of(BLOCK_CELLS) };
        self.by_group.resize(Group::COUNT * self.stride, Sum::default());
        self.totals.clear();
        self.totals.resize(outputs, Totals::default());
        for (group, sums) in Group::ALL.into_iter().zip(self.by_group.chunks_exact_mut(self.stride)) {
            let features = example.group(group);
            if let [sum] = sums {
                *sum = features.iter().fold(Sum::default(), |sum, &feature| {
                    let (cell, x) = (cells.row(feature, 1)[0], feature.value);
                    Sum {
                        mean: sum.mean + cell.mean * x,
                        variance: sum.variance + cell.variance.get() * (x * x),
                        trace: sum.trace + cell.trace * x,
                    }
                });
            } else {
                sums.fill(Sum::default());
                cells.for_each_row(features, self.stride, |x, row| add_row(sums, x, row));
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
    const MASKS: [u32; 3] = [0, Variance::MASK, 0];
    let factors = [x, x * x, x];
    let sums: &mut [[f32; BLOCK_NUMBERS]] = bytemuck::cast_slice_mut(sums).as_chunks_mut().0;
    let blocks: &[[u32; BLOCK_NUMBERS]] = bytemuck::cast_slice(row).as_chunks().0;
    for (sums, block) in sums.iter_mut().zip(blocks) {
        *sums = std::array::from_fn(|at| sums[at] + f32::from_bits(block[at] ^ MASKS[at % 3]) * factors[at % 3]);
    }
}

/// How one output's cells move.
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
        Self { output, mean: g as f32, trace: (g - h * totals.trace) as f32, curvature: h as f32 }
    }
}

/// Applies `steps` to the cells of one group, which then forget at the given rate.
#[inline(always)]
pub fn apply<R: Rule<Cell = Cell>>(store: &mut impl Store<R>, group: Group, steps: &[Step], forgetting: f32) {
    match *steps {
        [step] => store.update(Some(group), |x, row| row[step.output].step(x, &step, forgetting)),
        _ => store.update(Some(group), |x, row| {
            steps.iter().for_each(|step| row[step.output].step(x, step, forgetting));
        }),
    }
}

/// Makes the example's cells unsure again, the more so the larger their means, in `unit`s.
pub fn reopen<R: Rule<Cell = Cell>>(store: &mut impl Store<R>, outputs: usize, alarm: f64, unit: f64) {
    store.update(None, |_, row| {
        for cell in &mut row[..outputs] {
            let size = f64::from(cell.mean) / unit;
            let doubt = alarm * (1.0 + size * size).min(1000.0);
            cell.variance.set(cell.variance.get().max(doubt as f32));
        }
    });
}
