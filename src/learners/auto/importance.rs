//! Makes example weights relative, so that neither their unit nor one wild weight matters.

use serde::{Deserialize, Serialize};

use crate::learners::math::{exp, ln};

/// The averages follow about this many examples.
const MEMORY: f64 = 1000.0;
/// No weight counts as more than this many typical ones.
const MAX_RATIO: f64 = 1000.0;
/// Nor as more than this many times the largest of late.
const MAX_JUMP: f64 = 10.0;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Importance {
    count: f64,
    mean_ln: f64,
    mean_ratio: f64,
    ceiling: f64,
}

impl Importance {
    /// The weight, scaled so that recent weights average 1.
    #[inline(always)]
    pub fn relative(&mut self, weight: f32) -> f64 {
        let mut weight = f64::from(weight);
        if self.count > 0.0 {
            weight = weight.min(MAX_JUMP * self.ceiling);
        }
        self.ceiling = weight.max(0.9999 * self.ceiling);
        self.count = (self.count + 1.0).min(MEMORY);
        if weight == 1.0 && self.mean_ln == 0.0 && self.mean_ratio == 1.0 {
            return 1.0;
        }
        let ln_weight = ln(weight);
        self.mean_ln += (ln_weight - self.mean_ln) / self.count;
        let ratio = exp(ln_weight - self.mean_ln).min(MAX_RATIO);
        self.mean_ratio += (ratio - self.mean_ratio) / self.count;
        ratio / self.mean_ratio
    }
}
