//! Soft confidence-weighted learning: the exact form of [`super::cw`], with slack. If m < φ·√v:
//!
//! ```text
//! SCW-I:   α = min(C, α of CW)
//! SCW-II:  α = (−m·(2n + φ²v) + φ·√(φ²m²v² + 4n·v·(n + v·φ²))) / (2n·(n + v·φ²)),  n = v + 1/(2C)
//! ```
//!
//! An importance multiplies C.
//!
//! Wang, Zhao and Hoi, "Exact Soft Confidence-Weighted Learning", 2012.

use super::cw::{exact_size, exact_step, normal_quantile};
use super::{Margin, Slack, Step};

pub struct Scw {
    phi: f64,
    slack: Slack,
}

impl Scw {
    pub fn new(confidence: f64, slack: Slack) -> Self {
        Self { phi: normal_quantile(confidence), slack }
    }
}

impl Margin for Scw {
    #[inline(always)]
    fn step(&self, m: f64, v: f64, importance: f64) -> Option<Step> {
        let (phi, phi2) = (self.phi, self.phi * self.phi);
        if m >= phi * v.sqrt() {
            return None;
        }
        let size = match self.slack {
            Slack::None => exact_size(phi, m, v),
            Slack::Linear(c) => exact_size(phi, m, v).min(c * importance),
            Slack::Squared(c) => {
                let n = v + 0.5 / (c * importance);
                let root = (phi2 * m * m * v * v + 4.0 * n * v * (n + v * phi2)).sqrt();
                (-m * (2.0 * n + phi2 * v) + phi * root) / (2.0 * n * (n + v * phi2))
            }
        };
        Some(exact_step(phi, size, v))
    }
}
