//! Counts each field of a batch, and sums its numbers.

use std::sync::Arc;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::cpu::vectorised;
use crate::record::{Batch, FieldId, Item, Value};

/// A field's count, and the moments of its numbers.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Tally {
    pub rows: u64,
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

    pub fn merge(&mut self, other: &Self) {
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

    pub fn report(&self) -> Json {
        if self.numbers == 0.0 {
            return json!({"count": self.rows});
        }
        let mean = self.sum / self.numbers;
        let deviation = (self.sum_of_squares / self.numbers - mean * mean).max(0.0).sqrt();
        json!({"count": self.rows, "mean": self.origin + mean, "deviation": deviation, "min": self.smallest, "max": self.largest})
    }
}

/// The fields that a watch which is full can still count: a bit for each hash, and some false ones.
/// By default, all fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wanted(Option<Arc<[u64]>>);

impl Wanted {
    const BITS: usize = 1 << 16;

    pub(super) fn only(hashes: impl Iterator<Item = u64>) -> Self {
        let mut bits = vec![0; Self::BITS / 64];
        hashes.for_each(|hash| bits[hash as usize % Self::BITS / 64] |= 1 << (hash % 64));
        Self(Some(bits.into()))
    }

    #[inline(always)]
    fn has(&self, hash: u64) -> bool {
        self.0.as_ref().is_none_or(|bits| bits[hash as usize % Self::BITS / 64] >> (hash % 64) & 1 == 1)
    }
}

/// The tallies of one batch's fields. It is made where the batch is decoded.
pub struct FieldSummary {
    pub(super) rows: u64,
    wanted: Wanted,
    /// The first entry takes all that is not wanted, which in sparse rows is thousands of fields.
    tallies: Vec<(FieldId, Tally)>,
    /// The entry of each of the batch's fields.
    entries: Vec<u32>,
}

impl FieldSummary {
    pub fn of(batch: &Batch, rows: impl Iterator<Item = usize> + Clone, wanted: Wanted) -> Self {
        let mut summary = Self::counts_of(batch, rows.clone(), wanted);
        let (tallies, entries) = (&mut summary.tallies[..], &summary.entries[..]);
        let entry = |item: &Item| entries[item.field().index()] as usize;
        for lists in rows.map(|row| batch.row(row).lists()) {
            for item in lists.integers {
                tallies[entry(item)].1.add_bounded(item.integer().into(), item.integer().into());
            }
            for item in lists.floats {
                tallies[entry(item)].1.add_number(batch.float(*item));
            }
            for item in lists.others {
                if let Value::Number { number, .. } = batch.value(*item) {
                    tallies[entry(item)].1.add_number(number.value);
                }
            }
        }
        summary
    }

    /// Without the moments of numbers.
    pub fn counts_of(batch: &Batch, rows: impl Iterator<Item = usize>, wanted: Wanted) -> Self {
        const USUAL_FIELDS: usize = 1024;
        let mut tallies = Vec::with_capacity(batch.field_count().min(USUAL_FIELDS) + 1);
        let mut entries = vec![0; batch.field_count()];
        tallies.push(Default::default());
        let (mut first_fields, mut namesakes) = (HashMap::new(), Vec::new());
        for field in batch.fields().filter(|&field| wanted.has(batch.field_hash(field))) {
            let first = match batch.may_repeat_names() {
                true => *first_fields.entry(batch.field_hash(field)).or_insert(field),
                false => field,
            };
            if first == field {
                entries[field.index()] = tallies.len() as u32;
                tallies.push((field, Tally::default()));
            } else {
                entries[field.index()] = entries[first.index()];
                namesakes.push((first, field));
            }
        }
        // A bit for each of the latest rows that has the field, since the members of an array count once.
        let mut marks = vec![0u64; batch.field_count()];
        let mut count_marks = |marks: &mut [u64]| {
            for (first, namesake) in &namesakes {
                marks[first.index()] |= std::mem::take(&mut marks[namesake.index()]);
            }
            for (field, tally) in &mut tallies[1..] {
                tally.rows += u64::from(std::mem::take(&mut marks[field.index()]).count_ones());
            }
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
        Self { rows: row_count, wanted, tallies, entries }
    }

    /// Whether it has every field that is `wanted`.
    pub(super) fn covers(&self, wanted: &Wanted) -> bool {
        self.wanted == Wanted::default() || self.wanted == *wanted
    }

    /// The wanted fields that occur.
    pub(super) fn tallies(&self) -> impl Iterator<Item = (FieldId, &Tally)> {
        self.tallies.iter().filter(|(_, tally)| tally.rows > 0).map(|(field, tally)| (*field, tally))
    }
}
