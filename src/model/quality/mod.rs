//! Test-then-train quality: every example is scored before it is learned.

mod baseline;
mod drift;
mod history;
mod ranking;
mod scored;

use std::collections::VecDeque;

use baseline::Baseline;
use drift::Detector;
pub use drift::DriftEvent;
use history::History;
use ranking::Histogram;
pub use scored::{Metrics, Scored, Totals};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Classes;
use crate::learners::{Lesson, Target, Task};

/// "Recent" means this many examples.
const RECENT: usize = 1000;
/// The confusion matrix covers this many classes: the first that were taught.
const CONFUSED_CLASSES: usize = 32;

/// All that a model knows about its own quality, in bounded memory.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Quality {
    examples: u64,
    outputs: u32,
    lifetime: Totals,
    histogram: Histogram,
    recent: VecDeque<Scored>,
    /// The weight of each true class (row) and predicted class (column).
    confusion: Vec<Vec<f64>>,
    baseline: Baseline,
    history: History,
    detector: Detector,
}

impl Quality {
    /// Counts one example. Returns an event if it shows that the model has got worse.
    #[inline(always)]
    pub fn record(&mut self, scored: Scored, lesson: &Lesson) -> Option<DriftEvent> {
        self.examples += 1;
        if lesson.outputs > self.outputs {
            if self.outputs <= 2 && lesson.outputs > 2 {
                // From here it holds the best class's probability, not the second class's.
                self.histogram = Histogram::default();
            }
            self.outputs = lesson.outputs;
            self.baseline.refresh(lesson);
            self.detector.excuse();
        }
        self.lifetime.add(&scored);
        if matches!(lesson.target, Target::Positive(_) | Target::Class(_)) {
            self.histogram.add(&scored);
            self.confuse(&scored);
        }
        if self.recent.len() >= RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(scored);
        let naive = self.baseline.score_and_count(lesson);
        if self.history.add(self.examples, &scored, &naive, &self.recent) {
            self.baseline.refresh(lesson);
        }
        let is_regression = matches!(lesson.target, Target::Value(_));
        self.detector.observe(self.examples, if is_regression { scored.second() } else { scored.loss() }, is_regression)
    }

    #[inline(always)]
    fn confuse(&mut self, scored: &Scored) {
        let (truth, predicted) = scored.classes();
        let size = truth.max(predicted) + 1;
        if size > CONFUSED_CLASSES {
            return;
        } else if size > self.confusion.len() {
            self.confusion.resize(size, Vec::new());
            self.confusion.iter_mut().for_each(|row| row.resize(size, 0.0));
        }
        self.confusion[truth][predicted] += scored.weight();
    }

    fn has_two_classes(&self, task: Task) -> bool {
        task == Task::Binary || (task == Task::Multiclass && self.outputs == 2)
    }

    /// Quality over every example.
    pub fn lifetime(&self, task: Task) -> Metrics {
        self.lifetime.metrics(task, self.has_two_classes(task).then(|| self.histogram.auc()))
    }

    /// Quality over the last thousand examples.
    pub fn recent(&self, task: Task) -> Metrics {
        let mut totals = Totals::default();
        self.recent.iter().for_each(|scored| totals.add(scored));
        totals.metrics(task, self.has_two_classes(task).then(|| ranking::auc(self.recent.iter())))
    }

    /// The latest times that the model got worse, oldest first, and how many there have been.
    pub fn drift_events(&self) -> (&[DriftEvent], u64) {
        self.detector.events()
    }

    /// The history, the drift events and the data of the confusion, ROC and calibration plots.
    pub fn details(&self, task: Task, classes: &Classes) -> Value {
        let has_two_classes = self.has_two_classes(task);
        let names: Vec<_> = (0..self.confusion.len()).map(|position| classes.name(position)).collect();
        json!({
            "lifetime": self.lifetime(task),
            "recent": self.recent(task),
            "history": self.history.report(task, has_two_classes),
            "drift_events": self.drift_events().0,
            "confusion": {"classes": names, "weights": self.confusion},
            "roc": if has_two_classes { self.histogram.roc() } else { Vec::new() },
            "calibration": self.histogram.calibration(),
        })
    }

    pub(super) fn is_sound(&self) -> bool {
        self.examples < u64::MAX / 2
            && self.recent.len() <= RECENT
            && self.confusion.iter().all(|row| row.len() == self.confusion.len())
            && self.histogram.is_sound()
            && self.history.is_sound()
    }
}
