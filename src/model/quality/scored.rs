//! How good one prediction was, and sums of that.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};

use crate::learners::{Lesson, Target, Task, ln};

const MIN_PROBABILITY: f64 = 1e-6;
/// Larger errors count as this, so that their squares can be summed.
const MAX_ERROR: f64 = 1e120;

/// One example's weight, loss, second measure, prediction, outcome, true and predicted class.
///
/// | | loss | second measure | prediction | outcome |
/// |---|---|---|---|---|
/// | two classes | log loss | 1 if right | P(second class) | 1 if it was that |
/// | more classes | log loss | 1 if right | P(best class) | 1 if it was that |
/// | multilabel | mean log loss | share right | mean probability | share of true classes |
/// | regression | squared error | absolute error | the prediction | the label |
///
/// It is a tuple because a thousand are saved with each model.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Scored(f32, f64, f64, f64, f64, u32, u32);

#[inline(always)]
fn log_loss(probability: f64) -> f64 {
    0.0 - ln(probability.clamp(MIN_PROBABILITY, 1.0 - MIN_PROBABILITY))
}

impl Scored {
    /// Scores a learner's outputs. A class that they lack had probability 0.
    #[inline(always)]
    pub fn new(outputs: &[f64], lesson: &Lesson) -> Self {
        let output = |index: usize| outputs.get(index).copied().unwrap_or(0.0);
        let weight = lesson.weight;
        match lesson.target {
            Target::Value(label) => {
                let error = (label - output(0)).abs().min(MAX_ERROR);
                Self(weight, error * error, error, output(0), label.clamp(-MAX_ERROR, MAX_ERROR), 0, 0)
            }
            Target::Positive(truth) => {
                let (p, predicted) = (output(0), output(0) > 0.5);
                let loss = log_loss((f64::from(!truth) - p).abs());
                Self(weight, loss, (predicted == truth).into(), p, truth.into(), truth.into(), predicted.into())
            }
            Target::Class(truth) => {
                let best =
                    (1..outputs.len()).fold(0, |best, next| if outputs[next] > outputs[best] { next } else { best });
                let watched = if lesson.outputs <= 2 { 1 } else { best };
                let is = |class: usize| f64::from(class == truth as usize);
                Self(
                    weight,
                    log_loss(output(truth as usize)),
                    is(best),
                    output(watched),
                    is(watched),
                    truth,
                    best as u32,
                )
            }
            Target::Set(_) => {
                let share = 1.0 / f64::from(lesson.outputs.max(1));
                let mut sum = Self(weight, 0.0, f64::from(lesson.outputs == 0), 0.0, 0.0, 0, 0);
                for class in 0..lesson.outputs as usize {
                    let (p, truth) = (output(class), lesson.target.has(class));
                    sum.1 += share * log_loss(if truth { p } else { 1.0 - p });
                    sum.2 += share * f64::from((p > 0.5) == truth);
                    sum.3 += share * p;
                    sum.4 += share * f64::from(truth);
                }
                sum
            }
        }
    }

    /// The same prediction and outcome, with another weight.
    #[inline(always)]
    pub(super) fn weighing(mut self, weight: f32) -> Self {
        self.0 = weight;
        self
    }

    /// The example's weight.
    pub fn weight(&self) -> f64 {
        self.0.into()
    }

    /// Log loss, or squared error.
    pub fn loss(&self) -> f64 {
        self.1
    }

    /// The share that was right, or the absolute error.
    pub fn second(&self) -> f64 {
        self.2
    }

    /// What was predicted and what happened. In a calibrated model their means agree.
    pub fn prediction_and_outcome(&self) -> (f64, f64) {
        (self.3, self.4)
    }

    /// The positions of the true class and of the predicted one.
    pub fn classes(&self) -> (usize, usize) {
        (self.5 as usize, self.6 as usize)
    }
}

/// Weighted sums of [`Scored`].
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Totals {
    pub(super) weight: f64,
    loss: f64,
    second: f64,
    prediction: f64,
    outcome: f64,
}

impl Totals {
    /// Adds one example.
    #[inline(always)]
    pub fn add(&mut self, scored: &Scored) {
        let weight = scored.weight();
        let [loss, second, prediction, outcome] = [scored.1, scored.2, scored.3, scored.4].map(|it| weight * it);
        self.merge(&Self { weight, loss, second, prediction, outcome });
    }

    #[inline(always)]
    pub(super) fn merge(&mut self, other: &Self) {
        self.weight += other.weight;
        self.loss += other.loss;
        self.second += other.second;
        self.prediction += other.prediction;
        self.outcome += other.outcome;
    }

    /// The task's metrics. `auc` is left out if it is `None`.
    pub fn metrics(&self, task: Task, auc: Option<f64>) -> Metrics {
        let (loss, second) = (self.loss / self.weight, self.second / self.weight);
        let mut metrics = match task {
            Task::Regression => vec![("rmse", loss.sqrt()), ("mae", second)],
            _ => vec![("log_loss", loss), ("accuracy", second)],
        };
        metrics.extend(auc.map(|auc| ("auc", auc)));
        Metrics(metrics)
    }

    pub(super) fn calibration(&self) -> [(&'static str, f64); 2] {
        [("mean_prediction", self.prediction / self.weight), ("mean_outcome", self.outcome / self.weight)]
    }
}

/// Named figures, the loss first. One that is not defined yet is NaN, and `null` in JSON.
#[derive(Clone, Debug)]
pub struct Metrics(pub Vec<(&'static str, f64)>);

impl Serialize for Metrics {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.end()
    }
}
