//! Every task, on top of any rule that learns a single output.

use bytemuck::Pod;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::loss::MAX_POISSON_SCORE;
use super::{Loss, Objective};
use crate::features::{Example, Group};
use crate::learners::calibration::Temperature;
use crate::learners::math::{clip, exp, normalise, sigmoid};
use crate::learners::rule::{Lesson, Output, Rule, Store, Task};
use crate::weights::{Cells, CellsMut, Feature};

/// A score this many times its label shows that the weights are running away.
const RUNAWAY_RATIO: f64 = 1e9;
/// Larger labels count as this.
const MAX_LABEL: f64 = 1e18;

/// A rule for one output.
pub trait Scalar: Send + Sync + 'static {
    type Cell: Pod + Send + Sync;
    /// Kept for each output.
    type State: Clone + Default + Send + Sync + Serialize + DeserializeOwned;
    /// Whether the bias is kept in the state, and not in the table.
    const HAS_OWN_BIAS: bool = false;

    fn weight(&self, state: &Self::State, cell: &Self::Cell) -> f64;

    /// The score, given Σ weight·value.
    fn score(&self, state: &Self::State, objective: &Objective, sum: f64) -> f64;

    fn learn(&self, state: &mut Self::State, cells: Column<'_, '_, Self::Cell>, case: Case<'_>);

    fn is_sound(cell: &Self::Cell) -> bool;
}

/// One example, as one output sees it.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub objective: &'a Objective,
    /// Σ weight·value
    pub sum: f64,
    pub label: f64,
    pub importance: f64,
}

/// One output's cell of each of an example's features.
pub struct Column<'a, 'table, C> {
    cells: &'a mut CellsMut<'table, C>,
    features: &'a [Feature],
    output: usize,
}

impl<C> Column<'_, '_, C> {
    #[inline(always)]
    pub fn for_each(&mut self, change: impl FnMut(f32, &mut C)) {
        self.cells.update_column(self.features, self.output, change);
    }
}

/// The scores that Vowpal Wabbit's rules may give: those between the labels seen, and 0.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct LabelRange(f64, f64);

impl LabelRange {
    #[inline(always)]
    pub fn widen(&mut self, label: f64) {
        *self = Self(self.0.min(label), self.1.max(label));
    }

    #[inline(always)]
    pub fn clamp(self, objective: &Objective, score: f64) -> f64 {
        match objective.loss {
            Loss::Logistic | Loss::Poisson => clip(score, 50.0),
            _ => score.max(self.0).min(self.1),
        }
    }
}

pub struct OneVsRest<S> {
    pub rule: S,
    pub objective: Objective,
    pub task: Task,
}

#[derive(Default, Deserialize, Serialize)]
pub struct State<S> {
    outputs: Vec<S>,
    temperature: Temperature,
}

impl<S: Scalar> OneVsRest<S> {
    #[inline(always)]
    fn features(example: Example<'_>) -> &[Feature] {
        &example.features()[usize::from(S::HAS_OWN_BIAS)..]
    }
}

impl<S: Scalar> Rule for OneVsRest<S> {
    type Cell = S::Cell;
    type State = State<S::State>;
    /// Each output's Σ weight·value.
    type Scratch = Vec<f64>;

    #[inline(always)]
    fn predict(
        &self,
        state: &Self::State,
        cells: &Cells<'_, S::Cell>,
        example: Example<'_>,
        outputs: usize,
        sums: &mut Vec<f64>,
        output: &mut Output,
    ) {
        // An output that has learned nothing has no state yet, and scores 0.
        let states = &state.outputs[..outputs.min(state.outputs.len())];
        let features = Self::features(example);
        sums.clear();
        sums.resize(outputs, 0.0);
        if let [state] = states {
            let weight = |feature| self.rule.weight(state, cells.cell(feature));
            sums[0] = features.iter().fold(0.0, |sum, &it| sum + weight(it) * f64::from(it.value));
        } else {
            cells.for_each_row(features, states.len(), |x, row| {
                for ((sum, state), cell) in sums.iter_mut().zip(states).zip(row) {
                    *sum += self.rule.weight(state, cell) * f64::from(x);
                }
            });
        }
        output.scores.clear();
        output
            .scores
            .extend(states.iter().zip(&*sums).map(|(state, &sum)| self.rule.score(state, &self.objective, sum)));
        output.scores.resize(outputs, 0.0);
        output.predictions.clear();
        output.predictions.extend(output.scores.iter().copied());
        let predictions = output.predictions.iter_mut();
        match self.objective.loss {
            Loss::Logistic => predictions.for_each(|it| *it = sigmoid(*it)),
            Loss::Poisson => predictions.for_each(|it| *it = exp(clip(*it, MAX_POISSON_SCORE))),
            _ => return state.temperature.apply(self.task, output),
        }
        if self.task == Task::Multiclass {
            normalise(&mut output.predictions);
        }
    }

    #[inline(always)]
    fn learn(
        &self,
        store: &mut impl Store<Self>,
        example: Example<'_>,
        lesson: &Lesson,
        sums: &mut Vec<f64>,
        served: &Output,
    ) -> bool {
        store.exclusive(
            #[inline(always)]
            |state, cells| {
                if self.objective.loss != Loss::Logistic {
                    state.temperature.learn(self.task, served, lesson);
                }
                if state.outputs.len() < sums.len() {
                    state.outputs.resize(sums.len(), S::State::default());
                }
                let mut is_diverging = false;
                for (output, (state, &sum)) in state.outputs.iter_mut().zip(&*sums).enumerate() {
                    let label = clip(lesson.target.signed(output), MAX_LABEL);
                    let runaway = match self.objective.loss {
                        Loss::Poisson => MAX_POISSON_SCORE,
                        _ => RUNAWAY_RATIO * (1.0 + label.abs()),
                    };
                    is_diverging |= sum.abs().max(served.scores[output].abs()) > runaway;
                    let case = Case { objective: &self.objective, sum, label, importance: lesson.weight.into() };
                    self.rule.learn(state, Column { cells, features: Self::features(example), output }, case);
                }
                is_diverging
            },
        )
    }

    fn weight(&self, state: &Self::State, _: Option<&Vec<f64>>, _: Group, output: usize, cell: &S::Cell) -> f64 {
        state.outputs.get(output).map_or(0.0, |state| self.rule.weight(state, cell))
    }

    fn is_sound(cell: &S::Cell) -> bool {
        S::is_sound(cell)
    }
}
