//! Passive-Aggressive. With ℓ = 1 − m and n = Σ x², the bias included, if ℓ > 0:
//!
//! ```text
//! PA: α = ℓ/n        PA-I: α = min(C, ℓ/n)        PA-II: α = ℓ/(n + 1/(2C))
//! ```
//!
//! Variances stay 1, so v is n. An importance multiplies C.
//!
//! Crammer, Dekel, Keshet, Shalev-Shwartz and Singer, "Online Passive-Aggressive Algorithms", 2006.

use super::{Margin, Slack, Step};

pub struct Pa(pub Slack);

impl Margin for Pa {
    #[inline(always)]
    fn step(&self, m: f64, n: f64, importance: f64) -> Option<Step> {
        let loss = 1.0 - m;
        let size = match self.0 {
            Slack::None => loss / n,
            Slack::Linear(c) => (loss / n).min(c * importance),
            Slack::Squared(c) => loss / (n + 0.5 / (c * importance)),
        };
        (loss > 0.0).then_some(Step { size, precision: 0.0 })
    }
}
