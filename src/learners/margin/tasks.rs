//! Every task, on top of any margin rule.
//!
//! Multiclass takes the margin between the true class and its best rival, and moves both.
//! Regression takes 1 − m to be the error beyond ε. Multilabel is binary for each class.

use bytemuck::{Pod, Zeroable};

use super::{Margin, Step};
use crate::features::{Example, Group};
use crate::learners::calibration::Temperature;
use crate::learners::math::{MAX_WEIGHT, Variance, bounded, clip};
use crate::learners::rule::{Lesson, Output, Rule, Store, Target, Task};
use crate::weights::Cells;

pub struct MarginTasks<M> {
    pub rule: M,
    pub task: Task,
    pub epsilon: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    mean: f32,
    variance: Variance,
}

/// One output's share of a step.
pub struct Move {
    output: usize,
    /// α·y
    size: f64,
    /// κ for variant B, and κ/(1 + κ·v) for variant A.
    shrink: f64,
}

#[derive(Default)]
pub struct Scratch {
    variances: Vec<f64>,
    moves: Vec<Move>,
}

impl<M: Margin> MarginTasks<M> {
    #[inline(always)]
    fn plan(&self, example: Example<'_>, lesson: &Lesson, scores: &[f64], scratch: &mut Scratch) {
        let Scratch { variances, moves } = scratch;
        moves.clear();
        let mut step = |margin: f64, variance: f64, directions: &[(usize, f64)]| {
            let step = self.rule.step(margin, variance, lesson.weight.into());
            if let Some(Step { size, precision }) = step.filter(|step| step.size > 0.0 && variance > 0.0) {
                let shrink = if self.rule.projects() { precision } else { 1.0 / (1.0 / precision + variance) };
                moves.extend(directions.iter().map(|&(output, y)| Move { output, size: size * y, shrink }));
            }
        };
        match lesson.target {
            Target::Value(label) => {
                let error = clip(label, 1e18) - scores[0];
                step(1.0 - (error.abs() - self.epsilon), variances[0], &[(0, error.signum())]);
            }
            Target::Class(class) => {
                let class = class as usize;
                let rivals = (0..scores.len()).filter(|&other| other != class);
                if let Some(rival) = rivals.reduce(|best, next| if scores[next] > scores[best] { next } else { best }) {
                    let variance = variances[class] + variances[rival];
                    step(scores[class] - scores[rival], variance, &[(class, 1.0), (rival, -1.0)]);
                } else {
                    // The rival of a lone class has mean 0 and variance 1.
                    let squares = example.features().iter().map(|it| f64::from(it.value).powi(2));
                    step(scores[class], variances[class] + squares.sum::<f64>(), &[(class, 1.0)]);
                }
            }
            Target::Positive(_) | Target::Set(_) => {
                for (output, score) in scores.iter().enumerate() {
                    let y = lesson.target.signed(output);
                    step(y * score, variances[output], &[(output, y)]);
                }
            }
        }
    }
}

impl<M: Margin> Rule for MarginTasks<M> {
    type Cell = Cell;
    type State = Temperature;
    type Scratch = Scratch;

    #[inline(always)]
    fn predict(
        &self,
        temperature: &Temperature,
        cells: &Cells<'_, Cell>,
        example: Example<'_>,
        outputs: usize,
        Scratch { variances, .. }: &mut Scratch,
        output: &mut Output,
    ) {
        let add = |(score, variance): (f64, f64), x: f32, cell: &Cell| {
            let x = f64::from(x);
            (score + f64::from(cell.mean) * x, variance + f64::from(cell.variance.get()) * (x * x))
        };
        for sums in [&mut output.scores, variances] {
            sums.clear();
            sums.resize(outputs, 0.0);
        }
        if outputs == 1 {
            let features = example.features().iter();
            (output.scores[0], variances[0]) =
                features.fold((0.0, 0.0), |sums, &it| add(sums, it.value, cells.cell(it)));
        } else {
            cells.for_each_row(example.features(), outputs, |x, row| {
                for ((score, variance), cell) in output.scores.iter_mut().zip(&mut *variances).zip(row) {
                    (*score, *variance) = add((*score, *variance), x, cell);
                }
            });
        }
        temperature.apply(self.task, output);
    }

    #[inline(always)]
    fn learn(
        &self,
        store: &mut impl Store<Self>,
        example: Example<'_>,
        lesson: &Lesson,
        scratch: &mut Scratch,
        output: &Output,
    ) -> bool {
        store.state(|temperature| temperature.learn(self.task, output, lesson));
        self.plan(example, lesson, &output.scores, scratch);
        if scratch.moves.is_empty() {
            return false;
        }
        let mut is_diverging = false;
        store.update(None, 0..output.scores.len(), |x, row| {
            for &Move { output, size, shrink } in &scratch.moves {
                let (cell, x) = (&mut row[output], f64::from(x));
                let sigma = f64::from(cell.variance.get());
                cell.mean = bounded(f64::from(cell.mean) + size * sigma * x);
                is_diverging |= cell.mean.abs() == MAX_WEIGHT;
                let share = shrink * sigma * x * x;
                let sigma = if self.rule.projects() { sigma / (1.0 + share) } else { sigma * (1.0 - share) };
                cell.variance.set(sigma as f32);
            }
        });
        is_diverging
    }

    fn weight(&self, _: &Temperature, _: Option<&Scratch>, _: Group, _: usize, cell: &Cell) -> f64 {
        cell.mean.into()
    }

    fn is_sound(cell: &Cell) -> bool {
        cell.mean.is_finite() && cell.variance.is_sound()
    }
}
