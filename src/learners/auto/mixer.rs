//! The mixer: a tiny second model, T·F, that corrects the first one's scale and balance.
//!
//! F = [m, E, m of the bins, m of word pairs and crosses, a constant]. Each gain in T takes
//! diagonal Newton steps on the loss of the answer that was served.

use serde::{Deserialize, Serialize};

use super::cells::{Cell, Sums};
use crate::features::Group;
use crate::learners::math::clip;

pub const TERMS: usize = 5;
pub const MEAN: usize = 0;
pub const TRACE: usize = 1;
pub const BINS: usize = 2;
pub const PAIRS: usize = 3;
pub const CONSTANT: usize = 4;

/// The curvature that each gain starts with, and returns to.
const PRIOR: [f64; TERMS] = [10.0, 3.0, 10.0, 3.0, 100.0];
const MAX_GAIN: f64 = 8.0;
const MIN_MEAN_GAIN: f64 = 0.25;

pub type Terms = [f64; TERMS];

/// F for one output.
#[inline(always)]
pub fn terms<const ONE: bool>(sums: &Sums<ONE>, output: usize, scale: f64, constant: f64) -> Terms {
    let mean_of = |group| f64::from(sums.of(group, output).mean);
    let (totals, pairs) = (sums.totals[output], mean_of(Group::Pairs) + mean_of(Group::Crosses));
    [scale * totals.mean, scale * totals.trace, scale * mean_of(Group::Bins), scale * pairs, constant]
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Mixer {
    pub gains: Terms,
    curvatures: Terms,
}

impl Default for Mixer {
    fn default() -> Self {
        Self { gains: [1.0, 0.0, 0.0, 0.0, 0.0], curvatures: PRIOR }
    }
}

impl Mixer {
    #[inline(always)]
    pub fn mix(&self, terms: &Terms) -> f64 {
        self.gains.iter().zip(terms).map(|(gain, term)| gain * term).sum()
    }

    /// A Newton step from the log likelihood's slope and curvature along each term.
    ///
    /// `decay` is the share of what it knows that it forgets.
    #[inline(always)]
    pub fn learn(&mut self, slopes: Terms, curvatures: Terms, decay: f64) {
        let decay = decay.min(0.5);
        for term in 0..TERMS {
            let curvature = &mut self.curvatures[term];
            *curvature += decay * (PRIOR[term] - *curvature) + curvatures[term].clamp(0.0, 1e9);
            self.gains[term] = clip(self.gains[term] + slopes[term] / *curvature, MAX_GAIN);
        }
        // In a young model the trace is close to the mean. It may not cancel the mean,
        // or a few unlucky examples would turn the model upside down.
        self.gains[MEAN] = self.gains[MEAN].max(MIN_MEAN_GAIN);
        let maturity = 1.0 - PRIOR[TRACE] / self.curvatures[TRACE];
        self.gains[TRACE] = self.gains[TRACE].max(-0.75 * maturity * maturity * self.gains[MEAN]);
    }

    /// What a cell of `group` adds to the mix per unit of its value, before any scale.
    pub fn weight(&self, group: Group, cell: &Cell) -> f64 {
        let extra = match group {
            Group::Unseen => return 0.0,
            Group::Bins => self.gains[BINS],
            Group::Pairs | Group::Crosses => self.gains[PAIRS],
            _ => 0.0,
        };
        (self.gains[MEAN] + extra) * f64::from(cell.mean) + self.gains[TRACE] * f64::from(cell.trace)
    }
}
