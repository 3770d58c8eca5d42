//! Decides which rows are learned, and what their labels mean.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Classes, MAX_CLASSES, Model, labels};
use crate::learners::{Lesson, Task};
use crate::record::{Batch, Fault, FaultCode, Rejection};

/// Bounds on new classes. They travel with the examples, so that a replay decides the same.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct ClassLimits {
    /// The most classes.
    pub classes: u32,
    /// The most classes that are numbers.
    pub numeric_classes: u32,
}

impl ClassLimits {
    /// More numeric classes than this, from a user who never chose a task, are surely quantities.
    pub const UNDECLARED_NUMERIC: u32 = 32;
}

impl Default for ClassLimits {
    fn default() -> Self {
        Self { classes: MAX_CLASSES, numeric_classes: MAX_CLASSES }
    }
}

/// The rows of a batch that will be learned, and those that will not.
#[derive(Debug)]
pub struct Admitted {
    /// Positions in the batch, in order.
    pub rows: Vec<u32>,
    /// A lesson for each of `rows`.
    pub lessons: Vec<Lesson>,
    /// The rows whose labels were refused.
    pub rejected: Vec<Rejection>,
    pub(super) classes: Arc<Classes>,
    /// Whether the first of `rows` met a multiclass model that knew no class.
    pub(super) starts_blind: bool,
}

impl Admitted {
    /// How many of the rows change the model: those whose weight is not 0.
    pub fn weighty_count(&self) -> u64 {
        self.lessons.iter().filter(|lesson| lesson.weight > 0.0).count() as u64
    }
}

impl Model {
    /// Takes out, and returns, the rows that the model could never take.
    pub fn screen(&self, batch: &mut Batch, needs_label: bool, max_features: u64) -> Vec<Rejection> {
        let (classes, plan) = (self.classes(), self.spec.features.plan(batch));
        let may_exceed = self.expander.may_exceed(&plan, max_features);
        if !(needs_label || may_exceed) {
            return Vec::new();
        }
        let count = |row| {
            (may_exceed && !self.expander.is_well_within(row, max_features))
                .then(|| self.expander.count_features(&plan, row))
        };
        let check = |row| match count(row) {
            Some(count) if count > max_features => Err(Fault::new(
                FaultCode::TooManyFeatures,
                format!(
                    "the example has {count} features, n-grams and crosses included, and the limit \
                     is {max_features}; send or cross fewer, or raise limits.features"
                ),
            )),
            _ if needs_label => classes.check(&self.spec, row.label()),
            _ => Ok(()),
        };
        let rejected: Vec<_> = batch.rows().filter_map(|row| Some(check(row).err()?.at(row.line()))).collect();
        if !rejected.is_empty() {
            batch.retain(|row| rejected.binary_search_by_key(&row.line(), |it| it.line).is_err());
        }
        rejected
    }

    /// Reads the labels of `rows` and adds their classes. Calls must not overlap.
    ///
    /// If `is_atomic`, one bad label refuses all the rows and adds no class.
    pub fn admit(
        &self,
        batch: &Batch,
        rows: impl Iterator<Item = u32>,
        limits: ClassLimits,
        is_atomic: bool,
    ) -> Admitted {
        let mut admitted = self.read_labels(batch, rows, Some(limits));
        if is_atomic && !admitted.rejected.is_empty() {
            admitted.rows.clear();
            admitted.lessons.clear();
        } else if !Arc::ptr_eq(&admitted.classes, &self.classes.read()) {
            *self.classes.write() = admitted.classes.clone();
        }
        admitted
    }

    /// Reads the labels of `rows`. Without `limits` no class is added, and an unknown one is put
    /// past the last output.
    pub fn read_labels(&self, batch: &Batch, rows: impl Iterator<Item = u32>, limits: Option<ClassLimits>) -> Admitted {
        let (task, classes, expected) = (self.spec.task, self.classes(), rows.size_hint().0);
        let mut admitted = Admitted {
            rows: Vec::with_capacity(expected),
            lessons: Vec::with_capacity(expected),
            rejected: Vec::new(),
            starts_blind: task == Task::Multiclass && classes.outputs(task) == 0,
            classes,
        };
        for index in rows {
            let row = batch.row(index as usize);
            let target = labels::required(row.label()).and_then(|json| match limits {
                Some(limits) if row.weight() > 0.0 => admitted.classes.teach(&self.spec, json, limits),
                _ => admitted.classes.read(&self.spec, json, |_, _| Ok(u32::MAX)),
            });
            match target {
                Ok(target) => {
                    let outputs = admitted.classes.outputs(task) as u32;
                    admitted.rows.push(index);
                    admitted.lessons.push(Lesson { target, weight: row.weight(), outputs });
                }
                Err(fault) => admitted.rejected.push(fault.at(row.line())),
            }
        }
        admitted
    }

    /// Stops predicting a class. Returns whether there was one of that name.
    pub fn retire_class(&self, name: &str) -> bool {
        let mut classes = self.classes.write();
        let rest = classes.position(name).and_then(|position| classes.without(&self.spec, position).ok());
        rest.map(|rest| *classes = Arc::new(rest)).is_some()
    }
}
