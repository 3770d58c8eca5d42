//! Takes rows through expand, the learner and quality, in short runs.
//!
//! Each step has its own lock and a run holds it for about 100 µs, so a prediction waits little,
//! and two writers overlap: one expands while the other updates.

use std::cell::RefCell;
use std::sync::atomic::Ordering;

use parking_lot::RwLockWriteGuard;

use super::quality::{DriftEvent, Scored};
use super::{Admitted, Answers, Model};
use crate::features::{Examples, Expansion};
use crate::learners::Predictions;
use crate::record::Batch;

/// A run ends once its features, times its outputs, pass this.
const RUN_CELLS: usize = 8192;
/// A thread does not keep the buffers of an example with more features than this.
const KEPT_FEATURES: usize = 1 << 16;

#[derive(Default)]
struct Buffers {
    expansion: Expansion,
    examples: Examples,
    predictions: Predictions,
    has_grown: bool,
}

fn with_buffers<T>(work: impl FnOnce(&mut Buffers) -> T) -> T {
    thread_local!(static BUFFERS: RefCell<Buffers> = RefCell::default());
    BUFFERS.with_borrow_mut(|buffers| {
        let result = work(buffers);
        if buffers.has_grown {
            *buffers = Buffers::default();
        }
        result
    })
}

impl Buffers {
    /// Refills `examples` by calling `expand` until a run is full or it returns false.
    #[inline(always)]
    fn fill_run(&mut self, outputs: usize, mut expand: impl FnMut(&mut Expansion, &mut Examples) -> bool) {
        /// What an example costs apart from its cells.
        const OVERHEAD_CELLS: usize = 32;
        self.examples.clear();
        let cost = |examples: &Examples| examples.features().len() * outputs.max(1) + OVERHEAD_CELLS * examples.len();
        while cost(&self.examples) < RUN_CELLS && expand(&mut self.expansion, &mut self.examples) {}
        self.has_grown |= self.examples.features().len() > KEPT_FEATURES;
    }
}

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
        let mut rows = admitted.rows.iter().map(|&index| batch.row(index as usize));
        with_buffers(|buffers| {
            while let lessons @ [_, ..] = &admitted.lessons[losses.len()..] {
                let mut statistics = self.statistics.write();
                buffers.fill_run(admitted.classes.outputs(task), |expansion, examples| {
                    let Some(row) = rows.next() else { return false };
                    expansion.expand(&self.expander, &statistics, &plan, row, examples);
                    if row.weight() > 0.0 {
                        expansion.observe(&mut statistics);
                    }
                    true
                });
                RwLockWriteGuard::unlock_fair(statistics);

                let lessons = &lessons[..buffers.examples.len()];
                buffers.predictions.clear();
                let diverged = self.learner.learn(&buffers.examples, lessons, &mut buffers.predictions);
                self.diverged.fetch_add(diverged, Ordering::Relaxed);

                let mut quality = self.quality.lock();
                for (index, lesson) in lessons.iter().enumerate() {
                    let (score, fresh) = buffers.predictions.get(index);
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
            }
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
        let (outputs, mut predictions, mut rows) = (classes.outputs(task), Predictions::default(), batch.rows());
        with_buffers(|buffers| {
            while predictions.len() < batch.len() {
                let statistics = self.statistics.read();
                buffers.fill_run(outputs, |expansion, examples| {
                    rows.next().map(|row| expansion.expand(&self.expander, &statistics, &plan, row, examples)).is_some()
                });
                drop(statistics);
                self.learner.predict(&buffers.examples, outputs, &mut predictions);
            }
        });
        Answers { task, classes, predictions }
    }
}
