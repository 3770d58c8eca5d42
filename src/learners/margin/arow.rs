//! AROW. If m < 1: α = (1 − m)/(v + r) and κ = 1/r. An importance h divides r.
//!
//! Crammer, Kulesza and Dredze, "Adaptive Regularization of Weight Vectors", 2013.

use super::{Margin, Step};

pub struct Arow {
    pub r: f64,
    pub projects: bool,
}

impl Margin for Arow {
    #[inline(always)]
    fn step(&self, m: f64, v: f64, importance: f64) -> Option<Step> {
        let r = self.r / importance;
        (m < 1.0).then(|| Step { size: (1.0 - m) / (v + r), precision: 1.0 / r })
    }

    fn projects(&self) -> bool {
        self.projects
    }
}
