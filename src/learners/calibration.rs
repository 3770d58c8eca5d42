//! Probabilities for rules that give only scores: sigmoid(t·score), or softmax(t·scores).
//!
//! The temperature t follows the log loss by online Newton steps. It is always positive, so the
//! likeliest class is the one with the best score.

use serde::{Deserialize, Serialize};

use super::math::{sigmoid, softmax};
use super::rule::{Lesson, Output, Task};

/// Per example, so that the last ten thousand or so decide.
const DECAY: f64 = 0.9999;

#[derive(Debug, Deserialize, Serialize)]
pub struct Temperature {
    ln_value: f64,
    value: f64,
    curvature: f64,
}

impl Default for Temperature {
    fn default() -> Self {
        Self { ln_value: 0.0, value: 1.0, curvature: 3.0 }
    }
}

impl Temperature {
    /// Sets the output's predictions from its scores.
    #[inline]
    pub fn apply(&self, task: Task, output: &mut Output) {
        let Output { scores, predictions } = output;
        predictions.clear();
        let logits = scores.iter().map(|score| self.value * score);
        match task {
            Task::Regression => predictions.extend_from_slice(scores),
            Task::Binary | Task::Multilabel => predictions.extend(logits.map(sigmoid)),
            Task::Multiclass => {
                predictions.extend(logits);
                softmax(predictions);
            }
        }
    }

    /// Steps in ln t, which makes the size of the scores irrelevant.
    #[inline]
    pub fn learn(&mut self, task: Task, output: &Output, lesson: &Lesson) {
        if task == Task::Regression {
            return;
        }
        let (mut slope, mut mean, mut square) = (0.0, 0.0, 0.0);
        for (class, (score, &p)) in output.scores.iter().zip(&output.predictions).enumerate() {
            let logit = self.value * score;
            slope += (f64::from(lesson.target.has(class)) - p) * logit;
            mean += p * logit;
            square += p * logit * logit * if task == Task::Multiclass { 1.0 } else { 1.0 - p };
        }
        let spread = if task == Task::Multiclass { (square - mean * mean).max(0.0) } else { square };
        let weight = f64::from(lesson.weight);
        self.curvature = (DECAY * self.curvature + weight * spread).clamp(3.0, 1e100);
        let step = super::math::clip(weight * slope / self.curvature, 0.5);
        self.ln_value = (self.ln_value + step).clamp(-40.0, 20.0);
        self.value = super::math::exp(self.ln_value);
    }
}
