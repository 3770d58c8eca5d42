//! A model: its spec, classes, input statistics, learner and quality.
//!
//! Learning has three steps. [`Model::screen`] drops rows that are wrong whatever the model's
//! state, before they are logged. [`Model::admit`] turns labels into targets and adds classes, in
//! log order. [`Model::learn`] then updates the weights, and may run on several threads at once.

mod admission;
mod answer;
mod classes;
mod explain;
mod labels;
mod learning;
pub mod quality;
mod runs;
mod saving;
mod spec;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use admission::{Admitted, ClassLimits};
pub use answer::Answers;
pub use classes::Classes;
pub use explain::{CellView, Contribution};
pub use learning::{Learned, Scoring};
use parking_lot::{Mutex, MutexGuard, RwLock};
use quality::Quality;
pub use saving::FrozenModel;
pub use spec::{MAX_CLASSES, PendingSettings, Spec};

use crate::features::{Expander, Statistics};
use crate::learners::{Learner, Task};

/// A model that threads can share. Its locks are taken one at a time.
pub struct Model {
    spec: Spec,
    expander: Expander,
    /// Replaced, never changed, so that an answer can keep the version it was made with.
    classes: RwLock<Arc<Classes>>,
    statistics: RwLock<Statistics>,
    learner: Box<dyn Learner>,
    quality: Mutex<Quality>,
    examples: AtomicU64,
    diverged: AtomicU64,
}

impl Model {
    /// A model that has learned nothing. The spec must be complete.
    pub fn new(spec: &Spec) -> io::Result<Self> {
        let is_regression = spec.task == Task::Regression;
        Ok(Self {
            expander: Expander::new(
                spec.features.clone(),
                spec.bits,
                is_regression,
                is_regression || spec.task == Task::Binary,
            ),
            classes: RwLock::new(Arc::new(Classes::declared(spec).map_err(io::Error::other)?)),
            statistics: RwLock::new(Statistics::new(spec.bits)?),
            learner: spec.learner.build(spec.task, spec.bits)?,
            quality: Mutex::default(),
            examples: AtomicU64::new(0),
            diverged: AtomicU64::new(0),
            spec: spec.learning_part(),
        })
    }

    /// The spec, without the parts that say how the model is served.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// How many examples have been learned.
    pub fn examples(&self) -> u64 {
        self.examples.load(Ordering::Relaxed)
    }

    /// How many examples found the learner's weights running away.
    pub fn diverged(&self) -> u64 {
        self.diverged.load(Ordering::Relaxed)
    }

    /// The classes known now.
    pub fn classes(&self) -> Arc<Classes> {
        self.classes.read().clone()
    }

    /// The test-then-train quality. Learning waits while it is held.
    pub fn quality(&self) -> MutexGuard<'_, Quality> {
        self.quality.lock()
    }

    /// The learner and its table.
    pub fn learner(&self) -> &dyn Learner {
        &*self.learner
    }

    /// The memory that the model's tables take once full.
    pub fn max_bytes(&self) -> u64 {
        ((self.learner.cell_bytes() as u64) << self.spec.bits) + Statistics::max_bytes(self.spec.bits)
    }
}
