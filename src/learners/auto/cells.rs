//! The default learner's cells: summing them for an example, and stepping them.

use bytemuck::{Pod, Zeroable};

use super::per_output::PerOutput;
use super::{narrow, wide};
use crate::features::{Example, Group};
use crate::learners::math::{MAX_WEIGHT, Variance, clip};
use crate::learners::rule::{Rule, Store};
use crate::weights::Cells;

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

/// How many bytes of each row are read for this many outputs.
#[inline(always)]
pub fn row_bytes(outputs: usize) -> usize {
    if outputs <= narrow::MAX_OUTPUTS { narrow::row_bytes(outputs) } else { size_of::<Cell>() * row_width(outputs) }
}

#[inline(always)]
fn row_width(outputs: usize) -> usize {
    if outputs <= narrow::MAX_OUTPUTS { outputs.max(1) } else { wide::row_width(outputs) }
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
    /// Each group has an entry for each output, and if there are many, a few more.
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
        match stride {
            ..=narrow::MAX_OUTPUTS => narrow::sum(*cells, example, stride, &mut self.by_group),
            _ => wide::sum(*cells, example, stride, &mut self.by_group),
        }
        for group in example.groups() {
            let sums = &mut self.by_group[group as usize * stride..][..stride];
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
}

/// Applies each group's steps, which are in order of output, to its cells. Those cells then forget
/// at the group's rate.
#[inline(always)]
pub fn apply<R: Rule<Cell = Cell>>(
    store: &mut impl Store<R>,
    example: Example<'_>,
    outputs: usize,
    steps: &[&[Step]; Group::COUNT],
    forgetting: &[f32; Group::COUNT],
) {
    if outputs <= narrow::MAX_OUTPUTS {
        return store.exclusive(
            #[inline(always)]
            |_, cells| narrow::step(cells.reborrow(), example, outputs, steps, forgetting),
        );
    }
    for group in example.groups() {
        wide::step(store, group, steps[group as usize], forgetting[group as usize]);
    }
}

/// Makes the example's cells unsure again, the more so the larger their means, in `unit`s.
pub fn reopen<R: Rule<Cell = Cell>>(store: &mut impl Store<R>, outputs: usize, alarm: f64, unit: f64) {
    store.update(None, 0..outputs, |_, row| {
        for cell in row {
            let size = f64::from(cell.mean) / unit;
            let doubt = alarm * (1.0 + size * size).min(1000.0);
            cell.variance.set(cell.variance.get().max(doubt as f32));
        }
    });
}

#[cfg(test)]
mod tests {
    use super::{Cell, Group, Step, Sums, narrow};
    use crate::features::{Examples, Expander, Expansion, FeatureSettings, Statistics};
    use crate::record::{BatchBuilder, RowHeader};
    use crate::weights::{Feature, Table};

    /// With a table of eight places, features often share a cell or lie side by side.
    fn crowded_examples(rng: &mut fastrand::Rng) -> Examples {
        let mut builder = BatchBuilder::default();
        for line in 0..200 {
            for _ in 0..rng.usize(..12) {
                let field = builder.field(["a", "b", "c"][rng.usize(..3)]);
                builder.string(field, ["x", "y", "3", "0.5", "two words"][rng.usize(..5)]);
            }
            builder.end_row(line, RowHeader::default());
        }
        let (batch, rules) = (builder.finish(), Expander::new(FeatureSettings::default(), 3, false, true));
        let (statistics, plan, mut examples) =
            (Statistics::new(10).unwrap(), rules.settings.plan(&batch), Examples::default());
        batch.rows().for_each(|row| Expansion::<()>::default().expand(&rules, &statistics, &plan, row, &mut examples));
        examples
    }

    fn parts(cell: &Cell) -> [f32; 3] {
        [cell.mean, cell.variance.get(), cell.trace]
    }

    #[test]
    fn vectors_sum_and_step_as_the_formulas_do_one_cell_at_a_time() {
        let mut rng = fastrand::Rng::with_seed(1);
        let is_near = |a: f32, b: f32| (a - b).abs() < 1e-4;
        for outputs in 1..=11 {
            let table = Table::<Cell>::new(3).unwrap();
            let (mut table, all) = (table.lock(), Feature { index: 0, value: 1.0 });
            let mut cells = table.cells_mut();
            for example in crowded_examples(&mut rng).iter() {
                cells.update(&[all], 24, |_, row| {
                    for cell in row {
                        (cell.mean, cell.trace) = (rng.f32() - 0.5, rng.f32() - 0.5);
                        cell.variance.set(rng.f32());
                    }
                });
                let mut expected: Vec<_> = cells.as_cells().row(all, 24).iter().map(parts).collect();
                let mut sums = Sums::<false>::default();
                sums.compute(&cells.as_cells(), example, outputs);
                for (group, output) in Group::ALL.into_iter().flat_map(|group| (0..outputs).map(move |at| (group, at)))
                {
                    let term = |it: &Feature, part: usize| {
                        expected[it.index as usize + output][part]
                            * if part == 1 { it.value * it.value } else { it.value }
                    };
                    let [m, v, e] = [0, 1, 2].map(|part| example.group(group).iter().map(|it| term(it, part)).sum());
                    let sum = sums.of(group, output);
                    assert!(is_near(sum.mean, m) && is_near(sum.variance, v) && is_near(sum.trace, e), "{outputs}");
                }
                if outputs > narrow::MAX_OUTPUTS {
                    continue;
                }
                let step = |output| Step { output, mean: rng.f32(), trace: rng.f32(), curvature: 0.01 * rng.f32() };
                let (steps, q): (Vec<_>, _) = ((0..outputs).map(step).collect(), 0.1);
                narrow::step(cells.reborrow(), example, outputs, &[&steps[..]; Group::COUNT], &[q; Group::COUNT]);
                for (feature, step) in example.features().iter().flat_map(|it| steps.iter().map(move |step| (it, step)))
                {
                    let [mean, s, trace] = &mut expected[feature.index as usize + step.output];
                    let u = *s * feature.value;
                    (*mean, *trace, *s) = (*mean + u * step.mean, *trace + u * step.trace, *s - u * u * step.curvature);
                    *s += q * (1.0 - *s);
                }
                let found = cells.as_cells().row(all, 24).iter().flat_map(parts);
                assert!(found.zip(expected.into_iter().flatten()).all(|(a, b)| is_near(a, b)), "{outputs}");
            }
        }
    }
}
