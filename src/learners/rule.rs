//! What an update rule must provide, and what it is given.

use std::ops::Range;

use bytemuck::Pod;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::features::{Example, Group};
use crate::weights::{Cells, CellsMut};

/// What a model predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// One of two classes. It has one output, for the positive class.
    Binary,
    /// One of any number of classes, with an output for each.
    Multiclass,
    /// A number.
    Regression,
    /// Any set of classes, with an output for each.
    Multilabel,
}

/// A label, with classes as positions.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// For regression.
    Value(f64),
    /// For a binary task: whether the class is the positive one.
    Positive(bool),
    /// For a multiclass task.
    Class(u32),
    /// For a multilabel task, in order.
    Set(Box<[u32]>),
}

impl Target {
    /// Whether `output` stands for a true class.
    #[inline(always)]
    pub fn has(&self, output: usize) -> bool {
        match self {
            Self::Value(_) => false,
            Self::Positive(is_positive) => *is_positive,
            Self::Class(class) => *class as usize == output,
            Self::Set(classes) => classes.binary_search(&(output as u32)).is_ok(),
        }
    }

    /// The number itself, or ±1 by [`Self::has`].
    #[inline(always)]
    pub fn signed(&self, output: usize) -> f64 {
        match self {
            Self::Value(value) => *value,
            _ if self.has(output) => 1.0,
            _ => -1.0,
        }
    }
}

/// What there is to learn from one example.
#[derive(Clone, Debug)]
pub struct Lesson {
    /// The label.
    pub target: Target,
    /// The example's weight.
    pub weight: f32,
    /// How many outputs the model has once this example's classes are added.
    pub outputs: u32,
}

/// A rule's answer, with an entry for each output.
#[derive(Debug, Default)]
pub struct Output {
    pub scores: Vec<f64>,
    /// Probabilities, or the predicted number.
    pub predictions: Vec<f64>,
}

/// An update rule.
pub trait Rule: Send + Sync + Sized + 'static {
    /// What the rule keeps for each feature and output. It starts as zero bytes.
    type Cell: Pod + Send + Sync;
    /// What the rule keeps for the whole model.
    type State: Default + Send + Sync + Serialize + DeserializeOwned;
    /// What [`Self::predict`] leaves for [`Self::learn`] and [`Self::weight`].
    type Scratch: Default;

    /// How many cells of each feature's row the rule changes.
    fn width(&self, outputs: usize) -> usize {
        outputs
    }

    /// How many bytes of each feature's row it reads.
    #[inline(always)]
    fn row_bytes(&self, outputs: usize) -> usize {
        outputs.max(1) * size_of::<Self::Cell>()
    }

    fn predict(
        &self,
        state: &Self::State,
        cells: &Cells<'_, Self::Cell>,
        example: Example<'_>,
        outputs: usize,
        scratch: &mut Self::Scratch,
        output: &mut Output,
    );

    /// Learns the example that was just predicted. Returns whether the rule is diverging.
    fn learn(
        &self,
        store: &mut impl Store<Self>,
        example: Example<'_>,
        lesson: &Lesson,
        scratch: &mut Self::Scratch,
        output: &Output,
    ) -> bool;

    /// How much the score of `output` grows per unit of a feature with this cell.
    fn weight(
        &self,
        state: &Self::State,
        scratch: Option<&Self::Scratch>,
        group: Group,
        output: usize,
        cell: &Self::Cell,
    ) -> f64;

    /// Whether learning could have produced a cell that was read from a file.
    fn is_sound(cell: &Self::Cell) -> bool;
}

/// A rule's way to its state, and to the rows of the example at hand.
///
/// Other writers may get in between two calls, so an update must start from a cell's current value.
pub trait Store<R: Rule> {
    fn read<T>(&mut self, look: impl FnOnce(&R::State, &Cells<'_, R::Cell>) -> T) -> T;

    fn state<T>(&mut self, change: impl FnOnce(&mut R::State) -> T) -> T;

    /// Changes the cells `part` of the features in `group`, or of all features. `change` gets each
    /// row up to the end of that part.
    fn update(&mut self, group: Option<Group>, part: Range<usize>, change: impl FnMut(f32, &mut [R::Cell]));

    /// Changes the state and the rows together, with no other writer between.
    fn exclusive<T>(&mut self, change: impl FnOnce(&mut R::State, &mut CellsMut<'_, R::Cell>) -> T) -> T;
}
