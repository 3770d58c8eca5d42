//! A fixed model's quality on examples that it does not learn.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::printable;
use crate::learners::{Target, Task};
use crate::model::quality::{Metrics, Quality, Scored};
use crate::model::{Answers, Model};
use crate::record::{Batch, Rejection};

/// With more classes a confusion matrix cannot be read.
const MAX_MATRIX_CLASSES: usize = 30;

#[derive(Default)]
pub struct Scorecard {
    pub examples: u64,
    /// How many labels are classes that the model does not know.
    pub unknown_labels: u64,
    quality: Quality,
    /// The weight of each true and predicted class. All unknown classes share one position.
    confusion: BTreeMap<(usize, usize), f64>,
    /// For each class: the weight of being it, of being predicted as it, and of both.
    classes: BTreeMap<usize, [f64; 3]>,
    /// The total weight, and the labels' mean and summed squared distances from it.
    labels: (f64, f64, f64),
}

/// Metrics in one line.
pub fn describe(metrics: &Metrics) -> String {
    let figure = |value: f64| {
        if value != 0.0 && !(1e-3..1e9).contains(&value.abs()) { format!("{value:.4e}") } else { format!("{value:.4}") }
    };
    let defined = metrics.0.iter().filter(|(_, value)| value.is_finite());
    defined.map(|(name, value)| format!("{name} {}", figure(*value))).collect::<Vec<_>>().join("  ")
}

impl Scorecard {
    /// Counts a batch and the model's answers to it. Returns the rows whose labels are wrong.
    pub fn add(&mut self, model: &Model, batch: &Batch, answers: &Answers) -> Vec<Rejection> {
        let admitted = model.read_labels(batch, 0..batch.len() as u32, None);
        for (&row, lesson) in admitted.rows.iter().zip(&admitted.lessons).filter(|(_, lesson)| lesson.weight > 0.0) {
            let outputs = answers.predictions.get(row as usize).1;
            let (scored, weight) = (Scored::new(outputs, lesson), f64::from(lesson.weight));
            self.examples += 1;
            self.unknown_labels += u64::from(lesson.target == Target::Class(u32::MAX));
            self.quality.record(scored, lesson);
            let mut count = |class: usize, is_true: bool, is_predicted: bool| {
                let counts = self.classes.entry(class).or_default();
                [is_true, is_predicted, is_true && is_predicted]
                    .into_iter()
                    .zip(counts)
                    .for_each(|(is, count)| *count += weight * f64::from(is));
            };
            match &lesson.target {
                Target::Value(_) => {
                    let (label, (total, mean, squares)) = (scored.prediction_and_outcome().1, self.labels);
                    let moved = mean + (label - mean) * weight / (total + weight);
                    self.labels = (total + weight, moved, squares + weight * (label - mean) * (label - moved));
                }
                Target::Set(_) => {
                    outputs.iter().enumerate().for_each(|(class, &p)| count(class, lesson.target.has(class), p > 0.5))
                }
                Target::Positive(_) | Target::Class(_) => {
                    let (truth, predicted) = scored.classes();
                    count(truth, true, truth == predicted);
                    count(predicted, false, truth != predicted);
                    *self.confusion.entry((truth, predicted)).or_default() += weight;
                }
            }
        }
        admitted.rejected
    }

    /// The same figures as a model's `quality.lifetime`.
    pub fn metrics(&self, task: Task) -> Metrics {
        self.quality.lifetime(task)
    }

    /// All figures, for a person to read.
    pub fn report(&self, model: &Model) -> String {
        let (task, classes) = (model.spec().task, model.classes());
        let mut metrics = self.metrics(task);
        let mut out = format!("examples {}\n", self.examples);
        if task == Task::Regression {
            metrics.0.push(("r2", 1.0 - metrics.0[0].1.powi(2) * self.labels.0 / self.labels.2));
        }
        out.extend(describe(&metrics).split("  ").map(|figure| format!("{figure}\n")));
        if self.classes.is_empty() {
            return out;
        }
        let name = |class: usize| {
            Some(printable(&classes.name(class))).filter(|name| !name.is_empty()).unwrap_or("(unknown)".into())
        };
        let width = self.classes.keys().map(|&class| name(class).chars().count()).fold(5, usize::max);
        _ = writeln!(out, "\n{:width$}  precision  recall      f1  support", "class");
        for (&class, &[truths, predictions, hits]) in &self.classes {
            let [precision, recall, f1] =
                [predictions, truths, (truths + predictions) / 2.0].map(|all| if all > 0.0 { hits / all } else { 0.0 });
            _ = writeln!(out, "{:width$}  {precision:9.4}  {recall:6.4}  {f1:6.4}  {truths:7.0}", name(class));
        }
        if !self.confusion.is_empty() && self.classes.len() <= MAX_MATRIX_CLASSES {
            out.push_str("\nconfusion matrix: a row for each true class, and in the same order a column for each predicted one\n");
            let digits = self.confusion.values().map(|weight| format!("{weight:.0}").len()).fold(1, usize::max);
            for &truth in self.classes.keys() {
                let cell = |&predicted: &usize| {
                    format!("  {:digits$.0}", self.confusion.get(&(truth, predicted)).unwrap_or(&0.0))
                };
                _ = writeln!(out, "{:width$}{}", name(truth), self.classes.keys().map(cell).collect::<String>());
            }
        }
        out
    }
}
