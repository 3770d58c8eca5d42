//! The nine losses. p is the score, y the label (±1 for a class), z = y·p and e = p − y.

use libm::log1p;
use serde::{Deserialize, Serialize};

use crate::learners::math::{clip, exp, expm1, ln, sigmoid};

/// Past this score a Poisson gradient's square would not fit an `f32`.
pub const MAX_POISSON_SCORE: f64 = 44.0;

/// What a gradient rule minimises.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// ln(1 + exp(−z))
    #[serde(alias = "log_loss")]
    Logistic,
    /// max(0, 1 − z)
    Hinge,
    /// max(0, 1 − z)²
    SquaredHinge,
    /// −4z if z < −1, else max(0, 1 − z)²
    ModifiedHuber,
    /// max(0, −z)
    Perceptron,
    /// e²/2 for `sgd`, as in scikit-learn, and e² for the others, as in Vowpal Wabbit.
    #[serde(alias = "squared_error")]
    Squared,
    /// e²/2 if |e| ≤ ε, else ε·(|e| − ε/2)
    Huber,
    /// −τ·e if e < 0, else (1 − τ)·e
    Quantile,
    /// exp(p) − y·p
    Poisson,
}

impl Loss {
    /// Whether the loss makes sense for labels of ±1.
    pub fn fits_classes(self) -> bool {
        !matches!(self, Self::Quantile | Self::Poisson)
    }

    /// Whether the loss makes sense for any number as label.
    pub fn fits_numbers(self) -> bool {
        matches!(self, Self::Squared | Self::Huber | Self::Quantile | Self::Poisson)
    }
}

/// A loss with its parameters.
#[derive(Clone, Copy, Debug)]
pub struct Objective {
    pub loss: Loss,
    pub tau: f64,
    pub epsilon: f64,
}

impl Objective {
    /// ∂loss/∂p, as Vowpal Wabbit has it.
    #[inline(always)]
    pub fn gradient(&self, p: f64, y: f64) -> f64 {
        let (z, e) = (y * p, p - y);
        match self.loss {
            Loss::Logistic => -y * sigmoid(-z),
            Loss::Hinge if z < 1.0 => -y,
            Loss::Perceptron if z <= 0.0 => -y,
            Loss::Hinge | Loss::Perceptron => 0.0,
            Loss::SquaredHinge => -2.0 * y * (1.0 - z).max(0.0),
            Loss::ModifiedHuber => -2.0 * y * (1.0 - z).clamp(0.0, 2.0),
            Loss::Squared => 2.0 * e,
            Loss::Huber => clip(e, self.epsilon),
            Loss::Quantile if e < 0.0 => -self.tau,
            Loss::Quantile => (1.0 - self.tau) * f64::from(e > 0.0),
            Loss::Poisson => exp(clip(p, MAX_POISSON_SCORE)) - y,
        }
    }

    /// How far p moves when it flows down the gradient for a time c, so it never overshoots.
    ///
    /// Karampatziakis and Langford, "Online Importance Weight Aware Updates", 2011.
    #[inline(always)]
    pub fn flow(&self, p: f64, y: f64, c: f64) -> f64 {
        let (z, gap) = (y * p, y - p);
        // At a steady `speed` down to a `knee`, and from there exponentially.
        let two_phases = |distance: f64, knee: f64, speed: f64| {
            let steady_time = (distance - knee).max(0.0) / speed;
            let decay_time = (c - steady_time).max(0.0);
            speed * c.min(steady_time) - distance.min(knee) * expm1(-decay_time * speed / knee)
        };
        match self.loss {
            Loss::Logistic => y * logistic_flow(exp(z), c),
            Loss::Hinge => y * c.min(1.0 - z),
            // Its flow would stop at 0, where a new model starts.
            Loss::Perceptron => y * c,
            Loss::SquaredHinge => -y * (1.0 - z) * expm1(-2.0 * c),
            Loss::ModifiedHuber => y * two_phases(1.0 - z, 2.0, 4.0),
            Loss::Squared => -gap * expm1(-2.0 * c),
            Loss::Huber => two_phases(gap.abs(), self.epsilon, self.epsilon).copysign(gap),
            Loss::Quantile if gap > 0.0 => (self.tau * c).min(gap),
            Loss::Quantile => -((1.0 - self.tau) * c).min(-gap),
            Loss::Poisson if y > 0.0 => -ln(exp(-y * c) - exp(p) * expm1(-y * c) / y),
            Loss::Poisson => -log1p(c * exp(p)),
        }
    }
}

/// Solves d + a·(exp(d) − 1) = c by Newton's method.
#[inline(always)]
fn logistic_flow(a: f64, c: f64) -> f64 {
    let (first, share) = (c / (1.0 + a), a / (1.0 + a));
    // A small step starts from its series, which mostly spares a round. A large one starts from above.
    let mut d = if first > 1.0 { first.min(log1p(c / a)) } else { first - 0.5 * share * first * first };
    for _ in 0..8 {
        let grown = expm1(d);
        let step = (d + a * grown - c) / (1.0 + a + a * grown);
        d -= step;
        // The next step would be below step²/2, which an `f32` weight cannot show.
        if step * step < 1e-7 * d {
            break;
        }
    }
    d
}
