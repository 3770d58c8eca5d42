//! A model as two parts: its small state as JSON, and its tables as bytes.

use std::io::{self, Read, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::classes::Class;
use super::quality::Quality;
use super::{Classes, MAX_CLASSES, Model, Spec};
use crate::learners::Task;
use crate::weights::Frozen;

#[derive(Deserialize, Serialize)]
struct SmallState {
    spec: Spec,
    examples: u64,
    diverged: u64,
    classes: Vec<Class>,
    learner: serde_json::Value,
    quality: Quality,
}

/// A copy of a model, which can be saved while the original learns on.
pub struct FrozenModel {
    state: SmallState,
    tables: Vec<Box<dyn Frozen>>,
}

impl FrozenModel {
    /// Writes the spec and all other small state.
    pub fn write_state(&self, out: &mut dyn Write) -> io::Result<()> {
        Ok(serde_json::to_writer(out, &self.state)?)
    }

    /// Writes the statistics and the weights.
    pub fn write_tables(&self, out: &mut dyn Write) -> io::Result<()> {
        self.tables.iter().try_for_each(|table| table.write_to(out))
    }
}

fn impossible(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

impl Model {
    /// Copies the model. Nothing may learn meanwhile; predicting carries on.
    pub fn freeze(&self) -> io::Result<FrozenModel> {
        let mut tables = self.statistics.read().freeze()?;
        let (learner, weights) = self.learner.freeze()?;
        tables.push(weights);
        let state = SmallState {
            spec: self.spec.clone(),
            examples: self.examples(),
            diverged: self.diverged(),
            classes: self.classes().list.clone(),
            learner,
            quality: self.quality().clone(),
        };
        Ok(FrozenModel { state, tables })
    }

    /// Reads the two parts that a [`FrozenModel`] wrote. `admit` sees the model in between.
    pub fn thaw(state: &[u8], tables: &mut dyn Read, admit: impl FnOnce(&Self) -> io::Result<()>) -> io::Result<Self> {
        let state: SmallState = serde_json::from_slice(state).map_err(impossible)?;
        let spec = state.spec.completed().map_err(impossible)?;
        let possible_classes = match spec.task {
            Task::Binary => 2..=2,
            Task::Regression => 0..=0,
            _ => 0..=MAX_CLASSES as usize,
        };
        if !possible_classes.contains(&state.classes.len()) || !state.quality.is_sound() {
            return Err(impossible("its classes or its quality are impossible"));
        }
        let mut model = Self::new(&spec)?;
        *model.classes.get_mut() = Arc::new(Classes::from_list(&spec, state.classes).map_err(impossible)?);
        *model.quality.get_mut() = state.quality;
        *model.examples.get_mut() = state.examples.min(u64::MAX / 2);
        *model.diverged.get_mut() = state.diverged.min(u64::MAX / 2);
        admit(&model)?;
        model.statistics.get_mut().read_from(tables)?;
        model.learner.read_from(state.learner, tables)?;
        Ok(model)
    }
}
