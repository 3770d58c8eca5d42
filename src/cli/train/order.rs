//! Notices an input that is sorted by its label, which an online learner learns badly.

use std::collections::HashSet;

use crate::learners::Task;
use crate::model::MAX_CLASSES;
use crate::record::{Batch, hash};

#[derive(Default)]
pub struct OrderWatch {
    pub rows: u64,
    /// How often a label differed from the one before.
    changes: u64,
    last_class: u64,
    classes: HashSet<u64>,
    last_number: Option<f64>,
    rises: u64,
}

impl OrderWatch {
    pub fn watch(&mut self, batch: &Batch, task: Task) {
        self.rows += batch.len() as u64;
        for label in batch.rows().filter_map(|row| row.label()) {
            if task == Task::Regression {
                let number = label.trim_matches('"').parse().ok();
                let before = std::mem::replace(&mut self.last_number, number).or(number);
                self.changes += u64::from(number != before);
                self.rises += u64::from(number > before);
                continue;
            }
            let class = hash::bytes(label.as_bytes());
            if class != std::mem::replace(&mut self.last_class, class) {
                self.changes += 1;
                // Past this many changes the input is not sorted, whatever its classes.
                if self.changes <= 2 * u64::from(MAX_CLASSES) {
                    self.classes.insert(class);
                }
            }
        }
    }

    pub fn is_sorted(&self) -> bool {
        match self.classes.len() as u64 {
            0 => self.changes >= 10 && self.rises.min(self.changes - self.rises) <= self.changes / 100,
            classes => classes > 1 && self.changes <= 2 * classes && self.rows >= 5 * self.changes,
        }
    }
}
