//! Stochastic gradient descent, as scikit-learn's `SGDClassifier` and `SGDRegressor` do it.
//!
//! For example t, with step η, gradient g and importance h:
//!
//! ```text
//! w ×= max(0, 1 − η·λ₂)   for every weight        w −= η·h·g·x   and the same for the bias
//! u += η·λ₁,  then each weight present is shrunk towards 0 by the part of u it has not yet paid
//! ```
//!
//! The L1 step is from Tsuruoka, Tsujii and Ananiadou, "Stochastic Gradient Descent Training for
//! L1-regularized Log-linear Models with Cumulative Penalty", 2009.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::one_vs_rest::{Case, Column, Scalar};
use super::{Loss, Objective};
use crate::learners::math::{MAX_WEIGHT, bounded, clip};

const MAX_GRADIENT: f64 = 1e12;
/// The shared scale stays within this many halvings of 1. Past them, a new epoch starts.
const EPOCH_HALVINGS: i32 = 16;
/// After this many epochs nothing is left of any weight.
const LAST_EPOCH: u32 = 20;

/// How the step size η falls.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// η₀
    Constant,
    /// η₀ / t^power_t
    #[serde(alias = "invscaling", alias = "inverse-scaling")]
    InverseScaling,
    /// 1 / (α·(α^(−3/4) + t − 1)), with α = λ₁ + λ₂
    Optimal,
}

pub struct Sgd {
    pub schedule: Schedule,
    pub learning_rate: f64,
    pub power_t: f64,
    pub l1: f64,
    pub l2: f64,
}

/// The weight is `scaled` times the state's scale, halved for the epochs since `epoch`. So L2
/// shrinks every weight without a pass over the table.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    scaled: f32,
    epoch: u32,
    /// The sum of the changes that L1 has made to the weight.
    paid: f32,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct State {
    examples: f64,
    bias: f64,
    scale: f64,
    epoch: u32,
    /// u
    owed: f64,
}

impl Default for State {
    fn default() -> Self {
        Self { examples: 0.0, bias: 0.0, scale: 1.0, epoch: 0, owed: 0.0 }
    }
}

impl State {
    #[inline(always)]
    fn decay(&mut self, factor: f64) {
        self.scale *= factor;
        if self.scale <= 0.0 {
            (self.scale, self.epoch) = (1.0, self.epoch.wrapping_add(LAST_EPOCH));
        }
        while self.scale < libm::scalbn(1.0, -EPOCH_HALVINGS) {
            (self.scale, self.epoch) = (libm::scalbn(self.scale, EPOCH_HALVINGS), self.epoch.wrapping_add(1));
        }
    }
}

impl Sgd {
    #[inline(always)]
    fn step_size(&self, t: f64) -> f64 {
        let alpha = self.l1 + self.l2;
        match self.schedule {
            Schedule::Constant => self.learning_rate,
            Schedule::InverseScaling => self.learning_rate / libm::pow(t, self.power_t),
            Schedule::Optimal => 1.0 / (alpha * (1.0 / (alpha.sqrt() * alpha.sqrt().sqrt()) + t - 1.0)),
        }
    }
}

impl Scalar for Sgd {
    type Cell = Cell;
    type State = State;
    const HAS_OWN_BIAS: bool = true;

    #[inline(always)]
    fn weight(&self, state: &State, cell: &Cell) -> f64 {
        let weight = f64::from(cell.scaled) * state.scale;
        match state.epoch.wrapping_sub(cell.epoch) {
            0 => weight,
            behind => libm::scalbn(weight, -EPOCH_HALVINGS * behind.min(LAST_EPOCH) as i32),
        }
    }

    #[inline(always)]
    fn score(&self, state: &State, _: &Objective, sum: f64) -> f64 {
        sum + state.bias
    }

    #[inline(always)]
    fn learn(&self, state: &mut State, mut cells: Column<'_, '_, Cell>, case: Case<'_>) {
        let (p, y) = (case.sum + state.bias, case.label);
        // scikit-learn halves the squared loss, and updates at the hinge itself.
        let gradient = match case.objective.loss {
            Loss::Squared => p - y,
            Loss::Hinge if y * p == 1.0 => -y,
            _ => case.objective.gradient(p, y),
        };
        state.examples += 1.0;
        let eta = self.step_size(state.examples);
        let step = -eta * case.importance * clip(gradient, MAX_GRADIENT);
        state.decay(1.0 - eta * self.l2);
        state.bias = clip(state.bias + step, MAX_WEIGHT.into());
        state.owed += eta * self.l1;
        let inverse_scale = 1.0 / state.scale;
        cells.for_each(|x, cell| {
            let mut weight = self.weight(state, cell) + step * f64::from(x);
            if self.l1 > 0.0 {
                let (before, paid) = (weight, f64::from(cell.paid));
                if before > 0.0 {
                    weight = (before - state.owed - paid).max(0.0);
                } else if before < 0.0 {
                    weight = (before + state.owed - paid).min(0.0);
                }
                cell.paid = bounded(paid + weight - before);
            }
            (cell.scaled, cell.epoch) = (bounded(weight * inverse_scale), state.epoch);
        });
    }

    fn is_sound(cell: &Cell) -> bool {
        cell.scaled.is_finite() && cell.paid.is_finite()
    }
}
