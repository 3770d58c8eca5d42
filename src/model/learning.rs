//! Takes runs of rows through the learner and quality.

use std::sync::atomic::Ordering;

use super::quality::{DriftEvent, Scored};
use super::{Admitted, Answers, Model};
use crate::cpu::{give_way, vectorised};
use crate::learners::Predictions;
use crate::record::Batch;

/// Which predictions count towards a model's quality.
#[derive(Clone, Copy)]
pub enum Scoring<'a> {
    /// Those made just before learning.
    Fresh,
    /// Those served earlier, one for each row of the batch. An empty one is replaced by a fresh one.
    Served(&'a Predictions),
    /// None, because the model has learned these rows before.
    Skip,
}

/// What came of learning some rows.
pub struct Learned {
    /// The predictions made before learning, if they were asked for.
    pub answers: Option<Answers>,
    /// The loss of each of those predictions: log loss, or squared error.
    pub losses: Vec<f64>,
    /// The model's count of examples afterwards.
    pub examples: u64,
    /// Set if these rows showed that the model has got worse.
    pub drift: Option<DriftEvent>,
}

impl Model {
    /// Predicts and then learns each admitted row.
    pub fn learn(&self, batch: &Batch, admitted: &Admitted, scoring: Scoring<'_>, keeps_answers: bool) -> Learned {
        let (task, plan) = (self.spec.task, self.spec.features.plan(batch));
        let mut kept = Predictions::default();
        let (mut losses, mut drift) = (Vec::with_capacity(admitted.rows.len()), None);
        let mut predictions = Predictions::default();
        self.runs_to_learn(&plan, &admitted.rows, admitted.classes.outputs(task), &mut |run| {
            let lessons = &admitted.lessons[losses.len()..][..run.len()];
            if !losses.is_empty() {
                give_way();
            }
            predictions.clear();
            let diverged = self.learner.learn(run, lessons, &mut predictions);
            self.diverged.fetch_add(diverged, Ordering::Relaxed);

            let mut quality = self.quality.lock();
            vectorised(
                #[inline(always)]
                || {
                    for (index, lesson) in lessons.iter().enumerate() {
                        let (score, fresh) = predictions.get(index);
                        let scored = Scored::new(fresh, lesson);
                        let counted = match scoring {
                            Scoring::Fresh => Some(scored),
                            Scoring::Served(served) => match served.get(admitted.rows[losses.len()] as usize).1 {
                                [] => Some(scored),
                                outputs => Some(Scored::new(outputs, lesson)),
                            },
                            Scoring::Skip => None,
                        };
                        if let Some(counted) = counted.filter(|_| lesson.weight > 0.0) {
                            drift = quality.record(counted, lesson).or(drift);
                        }
                        if keeps_answers {
                            kept.push(score, if admitted.starts_blind && losses.is_empty() { &[] } else { fresh });
                        }
                        losses.push(scored.loss());
                    }
                },
            );
        });
        let count = admitted.weighty_count();
        Learned {
            answers: keeps_answers.then(|| Answers { task, classes: admitted.classes.clone(), predictions: kept }),
            examples: self.examples.fetch_add(count, Ordering::Relaxed) + count,
            losses,
            drift,
        }
    }

    /// Predicts each row. Changes nothing.
    pub fn predict(&self, batch: &Batch) -> Answers {
        let (task, classes, plan) = (self.spec.task, self.classes(), self.spec.features.plan(batch));
        let (outputs, mut predictions) = (classes.outputs(task), Predictions::default());
        self.runs_to_predict(&plan, outputs, |run| self.learner.predict(run, outputs, &mut predictions));
        Answers { task, classes, predictions }
    }
}
