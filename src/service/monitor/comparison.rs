//! A challenger against its champion, by the difference of their losses on the same examples.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The means follow about this many examples, so that a challenger outlives its cold start.
const MEMORY: f64 = 10_000.0;
const MIN_EXAMPLES: f64 = 100.0;
/// For an interval of 99%. It is looked at again and again, so 95% would often mislead.
const STANDARD_ERRORS: f64 = 2.576;

/// Exponentially weighted moments of the paired losses.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Comparison {
    examples: u64,
    weight: f64,
    champion: f64,
    challenger: f64,
    /// The variance of the mean difference.
    variance: f64,
}

impl Comparison {
    #[inline]
    pub fn add(&mut self, champion: f64, challenger: f64, weight: f64) {
        if weight == 0.0 {
            return;
        }
        self.examples += 1;
        // Until the memory is full, the oldest examples fade fast, as the models were still new.
        let kept = 1.0 - (2.0 / self.examples as f64).clamp(1.0 / MEMORY, 1.0);
        self.weight = kept * self.weight + weight;
        let rate = weight / self.weight;
        self.champion += rate * (champion - self.champion);
        self.challenger += rate * (challenger - self.challenger);
        let surprise = (rate * (challenger - champion - self.difference())).clamp(-1e150, 1e150);
        self.variance = (1.0 - rate) * (1.0 - rate) * self.variance + surprise * surprise;
    }

    /// The same comparison after a promotion.
    pub fn swapped(self) -> Self {
        Self { champion: self.challenger, challenger: self.champion, ..self }
    }

    /// The challenger's loss minus the champion's.
    pub fn difference(&self) -> f64 {
        self.challenger - self.champion
    }

    pub fn report(&self, champion: &str) -> Value {
        let margin = STANDARD_ERRORS * self.variance.sqrt();
        let verdict = match self.difference() {
            _ if (self.examples as f64) < MIN_EXAMPLES => "level",
            difference if difference + margin < 0.0 => "better",
            difference if difference - margin > 0.0 => "worse",
            _ => "level",
        };
        json!({
            "champion": champion,
            "verdict": verdict,
            "examples": self.examples,
            "champion_loss": self.champion,
            "challenger_loss": self.challenger,
            "difference": self.difference(),
            "interval": [self.difference() - margin, self.difference() + margin],
        })
    }
}
