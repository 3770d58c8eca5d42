//! The names of the fields that a model meets, which the hashed model itself does not know.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::tally::{FieldSummary, Tally, Wanted};
use crate::features::{FeatureSettings, covers};
use crate::record::{Batch, excerpt};

/// The most names tracked from learning, and again from predicting.
const MAX_NAMES: usize = 1000;
/// Counts of predictions are halved here, so that a warning follows the last few hundred.
const RECENT_PREDICTIONS: u64 = 1000;
/// A fault counts once it is in one of this many recent predictions.
const NOTICED_ONE_IN: u64 = 20;
/// With fewer examples learned, it cannot be said that a field is always there.
const MIN_LEARNED: u64 = 10;
const MAX_WARNINGS: usize = 20;

/// What a model has learned from and has lately been asked about, by the hash of each name.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct FieldWatch {
    learned_rows: u64,
    learned: HashMap<u64, (String, Tally)>,
    #[serde(skip)]
    wanted: Wanted,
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
    for (field, tally) in summary.tallies() {
        let hash = batch.field_hash(field);
        if let Some((_, entry)) = known.get_mut(&hash) {
            count(entry, tally);
        } else if known.len() < MAX_NAMES {
            count(&mut known.entry(hash).or_insert((batch.field_name(field).to_owned(), T::default())).1, tally);
        }
    }
}

impl FieldWatch {
    /// What a summary must cover for [`Self::learned`].
    pub fn wanted(&self) -> Wanted {
        self.wanted.clone()
    }

    /// Counts `rows` of the batch. `summary` is of them, and spares work if it covers what is wanted.
    pub fn learned(&mut self, batch: &Batch, rows: &[u32], summary: Option<&FieldSummary>) {
        let own;
        let summary = match summary.filter(|it| it.covers(&self.wanted)) {
            Some(summary) => summary,
            None => {
                own = FieldSummary::of(batch, rows.iter().map(|&row| row as usize), self.wanted());
                &own
            }
        };
        self.learned_rows += summary.rows;
        merge(&mut self.learned, batch, summary, Tally::merge);
        if self.learned.len() >= MAX_NAMES && self.wanted == Wanted::default() {
            self.wanted = Wanted::only(self.learned.keys().copied());
        }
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
