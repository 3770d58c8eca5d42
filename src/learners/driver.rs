//! Runs any rule over a sharded table.
//!
//! Lock order: the rule's state, then the shards in order. Taking a lock costs more than updating
//! a cell, so light examples are learned in short runs that hold every lock. A heavy example is
//! scored under read locks and updated one shard at a time, beside other writers and readers.
//! With one writer both ways give the same bits.

use std::io::{self, Read};
use std::ops::Range;

use parking_lot::{RwLock, RwLockWriteGuard};

use super::rule::{Lesson, Output, Rule, Store};
use crate::cpu::vectorised;
use crate::features::{Example, Examples, Group};
use crate::weights::{Cells, CellsMut, Feature, Frozen, Table};

/// An example that touches more cells than this would hold all locks too long.
const HEAVY_CELLS: usize = 1 << 15;

/// Rows up to this wide are loaded an example ahead.
const NARROW_BYTES: usize = 64;

/// Each example's answer: a score and then an entry for each output.
#[derive(Clone, Debug, Default)]
pub struct Predictions {
    values: Vec<f64>,
    ends: Vec<u32>,
}

impl Predictions {
    /// The number of examples.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no examples.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The first output's raw score, and each output's probability or number.
    #[inline(always)]
    pub fn get(&self, index: usize) -> (f64, &[f64]) {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]) as usize;
        (self.values[start], &self.values[start + 1..self.ends[index] as usize])
    }

    /// Appends one example's answer.
    #[inline(always)]
    pub fn push(&mut self, score: f64, predictions: &[f64]) {
        self.values.push(score);
        self.values.extend(predictions.iter().copied());
        self.ends.push(self.values.len() as u32);
    }

    /// Empties the list and keeps its memory.
    pub fn clear(&mut self) {
        self.values.clear();
        self.ends.clear();
    }

    #[inline(always)]
    fn push_output(&mut self, output: &Output) {
        self.push(output.scores.first().copied().unwrap_or(0.0), &output.predictions);
    }
}

/// Why one output has its score.
pub struct Explanation {
    /// The output's raw score.
    pub score: f64,
    /// The effective weight of each of the example's features.
    pub weights: Vec<f64>,
}

/// A rule with its table. Any number of threads may learn and predict at once.
pub trait Learner: Send + Sync {
    /// Predicts each example and then learns it. Returns how many showed divergence.
    fn learn(&self, examples: &Examples, lessons: &[Lesson], predictions: &mut Predictions) -> u64;
    /// Predicts each example.
    fn predict(&self, examples: &Examples, outputs: usize, predictions: &mut Predictions);
    /// Breaks the score of `output` down by feature.
    fn explain(&self, example: Example<'_>, outputs: usize, output: usize) -> Explanation;
    /// Visits the index and the weight of each cell whose weight is not zero.
    fn for_each_weight(&self, visit: &mut dyn FnMut(u32, f64) -> io::Result<()>) -> io::Result<()>;
    /// About what share of the cells is in use.
    fn fill(&self) -> f64;
    /// The size of one cell.
    fn cell_bytes(&self) -> usize;
    /// Copies the rule's state, and the table.
    fn freeze(&self) -> io::Result<(serde_json::Value, Box<dyn Frozen>)>;
    /// Fills a new learner with what [`Self::freeze`] gave.
    fn read_from(&mut self, state: serde_json::Value, table: &mut dyn Read) -> io::Result<()>;
}

pub(super) struct Driver<R: Rule> {
    rule: R,
    state: RwLock<R::State>,
    table: Table<R::Cell>,
}

impl<R: Rule> Driver<R> {
    pub fn boxed(rule: R, bits: u8) -> io::Result<Box<dyn Learner>> {
        Ok(Box::new(Self { rule, state: RwLock::default(), table: Table::new(bits)? }))
    }

    #[inline(always)]
    fn learn_one(
        &self,
        store: &mut impl Store<R>,
        example: Example<'_>,
        lesson: &Lesson,
        (scratch, output): &mut (R::Scratch, Output),
        predictions: &mut Predictions,
    ) -> bool {
        let outputs = lesson.outputs as usize;
        store.read(
            #[inline(always)]
            |state, cells| self.rule.predict(state, cells, example, outputs, scratch, output),
        );
        predictions.push_output(output);
        lesson.weight > 0.0 && self.rule.learn(store, example, lesson, scratch, output)
    }
}

/// The features to load while the example before is worked on. Wide rows are loaded as they are read.
#[inline(always)]
fn to_prefetch(example: Option<Example<'_>>, row_bytes: usize) -> &[Feature] {
    example.filter(|_| row_bytes <= NARROW_BYTES).map_or(&[], Example::features)
}

impl<R: Rule> Learner for Driver<R> {
    fn learn(&self, examples: &Examples, lessons: &[Lesson], predictions: &mut Predictions) -> u64 {
        let outputs = lessons.iter().map(|lesson| lesson.outputs as usize).max().unwrap_or(0);
        let (width, mut buffers, mut diverged) = (self.rule.width(outputs), Default::default(), 0);
        if examples.features().len() * width > HEAVY_CELLS * examples.len() {
            for (example, lesson) in examples.iter().zip(lessons) {
                let mut store = Shared { driver: self, example, width };
                diverged += u64::from(self.learn_one(&mut store, example, lesson, &mut buffers, predictions));
            }
            return diverged;
        }
        let (mut state, mut table) = (self.state.write(), self.table.lock());
        table.will_update(examples.features(), width);
        let mut cells = table.cells_mut();
        cells
            .as_cells()
            .prefetch(to_prefetch(examples.get(0), self.rule.row_bytes(outputs)), self.rule.row_bytes(outputs));
        vectorised(
            #[inline(always)]
            || {
                for (index, (example, lesson)) in examples.iter().zip(lessons).enumerate() {
                    let row_bytes = self.rule.row_bytes(outputs);
                    let upcoming = to_prefetch(examples.get(index + 1), row_bytes);
                    let mut store = Held::<R> { state: &mut state, cells: &mut cells, example, upcoming, row_bytes };
                    diverged += u64::from(self.learn_one(&mut store, example, lesson, &mut buffers, predictions));
                }
            },
        );
        table.unlock_fairly();
        RwLockWriteGuard::unlock_fair(state);
        diverged
    }

    fn predict(&self, examples: &Examples, outputs: usize, predictions: &mut Predictions) {
        let (mut scratch, mut output) = Default::default();
        let (state, table) = (self.state.read(), self.table.read());
        let (cells, row_bytes) = (table.cells(), self.rule.row_bytes(outputs));
        cells.prefetch(to_prefetch(examples.get(0), row_bytes), row_bytes);
        vectorised(
            #[inline(always)]
            || {
                for (index, example) in examples.iter().enumerate() {
                    cells.prefetch(to_prefetch(examples.get(index + 1), row_bytes), row_bytes);
                    self.rule.predict(&state, &cells, example, outputs, &mut scratch, &mut output);
                    predictions.push_output(&output);
                }
            },
        );
    }

    fn explain(&self, example: Example<'_>, outputs: usize, chosen: usize) -> Explanation {
        let (mut scratch, mut output) = (R::Scratch::default(), Output::default());
        let (state, table) = (self.state.read(), self.table.read());
        let cells = table.cells();
        self.rule.predict(&state, &cells, example, outputs, &mut scratch, &mut output);
        let mut weights = Vec::new();
        for group in Group::ALL {
            weights.extend(example.group(group).iter().map(|&feature| {
                let cell = &cells.row(feature, chosen + 1)[chosen];
                self.rule.weight(&state, Some(&scratch), group, chosen, cell)
            }));
        }
        Explanation { score: output.scores.get(chosen).copied().unwrap_or(0.0), weights }
    }

    fn for_each_weight(&self, visit: &mut dyn FnMut(u32, f64) -> io::Result<()>) -> io::Result<()> {
        let (state, table) = (self.state.read(), self.table.read());
        let cells = table.cells();
        for index in 0..self.table.places() {
            let cell = cells.cell(Feature { index, value: 1.0 });
            let weight = self.rule.weight(&state, None, Group::Categories, 0, cell);
            if weight != 0.0 {
                visit(index, weight)?;
            }
        }
        Ok(())
    }

    fn fill(&self) -> f64 {
        self.table.fill()
    }

    fn cell_bytes(&self) -> usize {
        size_of::<R::Cell>()
    }

    fn freeze(&self) -> io::Result<(serde_json::Value, Box<dyn Frozen>)> {
        Ok((serde_json::to_value(&*self.state.read())?, self.table.freeze()?))
    }

    fn read_from(&mut self, state: serde_json::Value, table: &mut dyn Read) -> io::Result<()> {
        *self.state.get_mut() = serde_json::from_value(state)?;
        self.table.read_from(table, R::is_sound)
    }
}

#[inline(always)]
fn features_of(example: Example<'_>, group: Option<Group>) -> &[Feature] {
    group.map_or(example.features(), |group| example.group(group))
}

/// For a writer that holds every lock.
struct Held<'a, 'table, R: Rule> {
    state: &'a mut R::State,
    cells: &'a mut CellsMut<'table, R::Cell>,
    example: Example<'a>,
    /// The features of the next example that have not started loading.
    upcoming: &'a [Feature],
    row_bytes: usize,
}

impl<R: Rule> Held<'_, '_, R> {
    /// The processor loads only a few dozen cells at once, so they are asked for in instalments.
    #[inline(always)]
    fn load_upcoming(&mut self, count: usize) {
        let features;
        (features, self.upcoming) = self.upcoming.split_at(count.min(self.upcoming.len()));
        self.cells.as_cells().prefetch(features, self.row_bytes);
    }
}

impl<R: Rule> Store<R> for Held<'_, '_, R> {
    #[inline(always)]
    fn read<T>(&mut self, look: impl FnOnce(&R::State, &Cells<'_, R::Cell>) -> T) -> T {
        let seen = look(self.state, &self.cells.as_cells());
        self.load_upcoming(self.upcoming.len() / 3);
        seen
    }

    #[inline(always)]
    fn state<T>(&mut self, change: impl FnOnce(&mut R::State) -> T) -> T {
        let changed = change(self.state);
        self.load_upcoming(usize::MAX);
        changed
    }

    #[inline(always)]
    fn update(&mut self, group: Option<Group>, part: Range<usize>, change: impl FnMut(f32, &mut [R::Cell])) {
        self.cells.update(features_of(self.example, group), part.end, change);
    }

    #[inline(always)]
    fn exclusive<T>(&mut self, change: impl FnOnce(&mut R::State, &mut CellsMut<'_, R::Cell>) -> T) -> T {
        self.load_upcoming(usize::MAX);
        change(self.state, self.cells)
    }
}

/// For a writer that takes each lock as it needs it.
struct Shared<'a, R: Rule> {
    driver: &'a Driver<R>,
    example: Example<'a>,
    width: usize,
}

impl<R: Rule> Store<R> for Shared<'_, R> {
    fn read<T>(&mut self, look: impl FnOnce(&R::State, &Cells<'_, R::Cell>) -> T) -> T {
        look(&self.driver.state.read(), &self.driver.table.read().cells())
    }

    fn state<T>(&mut self, change: impl FnOnce(&mut R::State) -> T) -> T {
        change(&mut self.driver.state.write())
    }

    fn update(&mut self, group: Option<Group>, part: Range<usize>, mut change: impl FnMut(f32, &mut [R::Cell])) {
        self.driver.table.update(features_of(self.example, group), part.end, |features, mut cells| {
            vectorised(
                #[inline(always)]
                || cells.load_and_update(features, part.clone(), &mut change),
            );
        });
    }

    fn exclusive<T>(&mut self, change: impl FnOnce(&mut R::State, &mut CellsMut<'_, R::Cell>) -> T) -> T {
        let (mut state, mut table) = (self.driver.state.write(), self.driver.table.lock());
        table.will_update(self.example.features(), self.width);
        change(&mut state, &mut table.cells_mut())
    }
}
