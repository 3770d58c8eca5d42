//! The naive model that a real one must beat: the class rates so far, or the mean label.

use serde::{Deserialize, Serialize};

use super::Scored;
use crate::learners::{Lesson, Target};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Baseline {
    weight: f64,
    /// For each output, the weight of its class, or the weighted sum of the labels.
    sums: Vec<f64>,
    /// What it predicts until the next refresh.
    outputs: Vec<f64>,
    /// How that scores against each outcome of a binary task, which spares every example a logarithm.
    #[serde(skip)]
    binary_scores: [Option<Scored>; 2],
}

impl Baseline {
    #[inline(always)]
    pub fn score_and_count(&mut self, lesson: &Lesson) -> Scored {
        let (score, weight) = (|| Scored::new(&self.outputs, lesson), f64::from(lesson.weight));
        let scored = match lesson.target {
            Target::Positive(outcome) => {
                self.binary_scores[usize::from(outcome)].get_or_insert_with(score).weighing(lesson.weight)
            }
            _ => score(),
        };
        let mut add = |output: u32, amount: f64| {
            if let Some(sum) = self.sums.get_mut(output as usize) {
                *sum += weight * amount;
            }
        };
        match &lesson.target {
            Target::Value(_) | Target::Positive(_) => add(0, scored.prediction_and_outcome().1),
            Target::Class(class) => add(*class, 1.0),
            Target::Set(classes) => classes.iter().for_each(|&class| add(class, 1.0)),
        }
        self.weight += weight;
        if self.weight < 100.0 * weight {
            self.refresh(lesson);
        }
        scored
    }

    /// Brings its predictions up to date. Each class starts with half an example.
    pub fn refresh(&mut self, lesson: &Lesson) {
        self.sums.resize(self.sums.len().max(lesson.outputs as usize), 0.0);
        let half = 0.5 * f64::from(lesson.weight);
        let (prior, all_priors) = match lesson.target {
            Target::Value(_) => (0.0, f64::MIN_POSITIVE),
            Target::Class(_) => (half, half * self.sums.len() as f64),
            _ => (half, 2.0 * half),
        };
        self.binary_scores = Default::default();
        self.outputs.clear();
        self.outputs.extend(self.sums.iter().map(|sum| (sum + prior) / (self.weight + all_priors)));
    }
}
