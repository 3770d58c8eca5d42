//! The names of the fields that a model meets, which the hashed model itself does not know.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::cpu::vectorised;
use crate::features::{FeatureSettings, covers};
use crate::record::{Batch, Item, Value, excerpt};

/// The most names tracked from learning, and again from predicting.
const MAX_NAMES: usize = 1000;
/// Counts of predictions are halved here, so that a warning follows the last few hundred.
const RECENT_PREDICTIONS: u64 = 1000;
/// A fault counts once it is in one of this many recent predictions.
const NOTICED_ONE_IN: u64 = 20;
/// With fewer examples learned, it cannot be said that a field is always there.
const MIN_LEARNED: u64 = 10;
const MAX_WARNINGS: usize = 20;

/// A field's count, and the moments of its numbers.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Tally {
    rows: u64,
    numbers: f64,
    /// The sums are of distances from this, the first number, so that timestamps keep their spread.
    origin: f64,
    sum: f64,
    sum_of_squares: f64,
    smallest: f64,
    largest: f64,
}

impl Tally {
    #[inline(always)]
    fn add_number(&mut self, number: f64) {
        self.add_bounded(number, number.clamp(-1e100, 1e100));
    }

    #[inline(always)]
    fn add_bounded(&mut self, number: f64, bounded: f64) {
        if self.numbers == 0.0 {
            (self.origin, self.smallest, self.largest) = (bounded, number, number);
        }
        let distance = bounded - self.origin;
        self.numbers += 1.0;
        self.sum += distance;
        self.sum_of_squares += distance * distance;
        self.smallest = if number < self.smallest { number } else { self.smallest };
        self.largest = if number > self.largest { number } else { self.largest };
    }

    fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        if self.numbers == 0.0 {
            *self = Self { rows: self.rows, ..*other };
        } else if other.numbers > 0.0 {
            let shift = other.origin - self.origin;
            self.sum_of_squares += other.sum_of_squares + shift * (2.0 * other.sum + other.numbers * shift);
            self.sum += other.sum + other.numbers * shift;
            self.numbers += other.numbers;
            (self.smallest, self.largest) = (self.smallest.min(other.smallest), self.largest.max(other.largest));
        }
    }

    fn report(&self) -> Json {
        if self.numbers == 0.0 {
            return json!({"count": self.rows});
        }
        let mean = self.sum / self.numbers;
        let deviation = (self.sum_of_squares / self.numbers - mean * mean).max(0.0).sqrt();
        json!({"count": self.rows, "mean": self.origin + mean, "deviation": deviation, "min": self.smallest, "max": self.largest})
    }
}

/// The tallies of one batch's fields, by position. It is made where the batch is decoded.
pub struct FieldSummary {
    rows: u64,
    tallies: Vec<Tally>,
}

impl FieldSummary {
    pub fn of(batch: &Batch, rows: impl Iterator<Item = usize> + Clone) -> Self {
        let mut summary = Self::counts_of(batch, rows.clone());
        let tallies = &mut summary.tallies[..];
        for lists in rows.map(|row| batch.row(row).lists()) {
            for item in lists.integers {
                tallies[item.field().index()].add_bounded(item.integer().into(), item.integer().into());
            }
            for &item in lists.floats {
                tallies[item.field().index()].add_number(batch.float(item));
            }
            for &item in lists.others {
                if let Value::Number { number, .. } = batch.value(item) {
                    tallies[item.field().index()].add_number(number.value);
                }
            }
        }
        summary
    }

    /// Without the moments of numbers.
    pub fn counts_of(batch: &Batch, rows: impl Iterator<Item = usize>) -> Self {
        // A bit for each of the latest rows that has the field, since the members of an array count once.
        let (mut marks, mut counts) = (vec![0u64; batch.field_count()], vec![0u32; batch.field_count()]);
        let mut count_marks = |marks: &mut [u64]| {
            counts.iter_mut().zip(marks).for_each(|(count, marks)| *count += std::mem::take(marks).count_ones());
        };
        let mut row_count = 0;
        vectorised(
            #[inline(always)]
            || {
                for lists in rows.map(|row| batch.row(row).lists()) {
                    let (marks, bit) = (&mut marks[..], 1 << (row_count % 64));
                    let mut mark = |items: &[Item]| items.iter().for_each(|it| marks[it.field().index()] |= bit);
                    mark(lists.categories);
                    mark(lists.integers);
                    mark(lists.floats);
                    mark(lists.others);
                    row_count += 1;
                    if row_count % 64 == 0 {
                        count_marks(marks);
                    }
                }
                count_marks(&mut marks);
            },
        );
        let tally = |rows: u32| Tally { rows: rows.into(), ..Tally::default() };
        Self { rows: row_count, tallies: counts.into_iter().map(tally).collect() }
    }
}

/// What a model has learned from and has lately been asked about, by the hash of each name.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct FieldWatch {
    learned_rows: u64,
    learned: HashMap<u64, (String, Tally)>,
    #[serde(skip)]
    predicted_rows: u64,
    #[serde(skip)]
    predicted: HashMap<u64, (String, u64)>,
}

/// Calls `count` with the entry and the tally of each field that occurs, as far as there is room.
#[inline]
fn merge<T: Default>(
    known: &mut HashMap<u64, (String, T)>,
    batch: &Batch,
    summary: &FieldSummary,
    count: impl Fn(&mut T, &Tally),
) {
    for (field, tally) in batch.fields().zip(&summary.tallies).filter(|(_, tally)| tally.rows > 0) {
        let hash = batch.field_hash(field);
        if let Some((_, entry)) = known.get_mut(&hash) {
            count(entry, tally);
        } else if known.len() < MAX_NAMES {
            count(&mut known.entry(hash).or_insert((batch.field_name(field).to_owned(), T::default())).1, tally);
        }
    }
}

impl FieldWatch {
    pub fn learned(&mut self, batch: &Batch, summary: &FieldSummary) {
        self.learned_rows += summary.rows;
        merge(&mut self.learned, batch, summary, Tally::merge);
    }

    pub fn predicted(&mut self, batch: &Batch, summary: &FieldSummary) {
        while self.predicted_rows >= RECENT_PREDICTIONS {
            self.predicted_rows /= 2;
            self.predicted.retain(|_, (_, rows)| {
                *rows /= 2;
                *rows > 0
            });
        }
        self.predicted_rows += summary.rows;
        merge(&mut self.predicted, batch, summary, |rows, tally| *rows += tally.rows);
    }

    pub fn report(&self) -> Json {
        self.learned.values().map(|(name, tally)| (name.clone(), tally.report())).collect()
    }

    /// Each warning's code, field and detail. `examples` is the model's count, which an import makes
    /// larger than what this watch has seen.
    pub fn warnings(&self, settings: &FeatureSettings, examples: u64) -> Vec<(&'static str, String, String)> {
        let mut warnings = Vec::new();
        let mut warn = |code, name: &str, detail: &str| {
            warnings.push((code, name.to_owned(), format!("\"{}\" {detail}", excerpt(name))))
        };
        let is_used = |name: &str| !settings.ignore.iter().any(|ignored| covers(ignored, name));
        let is_noticed = |rows: u64| rows > 0 && rows * NOTICED_ONE_IN >= self.predicted_rows;
        let is_complete = self.learned.len() < MAX_NAMES && self.learned_rows >= examples.clamp(1, MIN_LEARNED);
        if is_complete {
            for (hash, (name, rows)) in &self.predicted {
                if is_noticed(*rows) && is_used(name) && !self.learned.contains_key(hash) {
                    warn(
                        "unseen_field",
                        name,
                        "is in predictions, but learning has never seen it; check its spelling and its namespace",
                    );
                }
            }
            for name in settings.names().filter(|name| !self.learned.values().any(|(field, _)| covers(name, field))) {
                warn(
                    "unmatched_name",
                    name,
                    "is in the spec, but matches no field that was learned; check its spelling",
                );
            }
        }
        if self.learned_rows >= MIN_LEARNED && self.predicted.len() < MAX_NAMES {
            for (hash, (name, tally)) in &self.learned {
                let present = self.predicted.get(hash).map_or(0, |(_, rows)| *rows);
                let is_always_there = tally.rows >= self.learned_rows - self.learned_rows / 100;
                if is_always_there && is_used(name) && is_noticed(self.predicted_rows.saturating_sub(present)) {
                    warn(
                        "missing_field",
                        name,
                        "is in every example that was learned, but predictions lack it; send it, or ignore it in the spec",
                    );
                }
            }
        }
        warnings.sort();
        warnings.dedup();
        warnings.chunk_by(|a, b| a.0 == b.0).flat_map(|alike| alike.iter().take(MAX_WARNINGS)).cloned().collect()
    }
}
