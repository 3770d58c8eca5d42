//! Rules that update only when an example's margin is too small.
//!
//! Each weight has a mean w, from 0, and a variance σ, from 1. From the margin m = y·Σ w·x and its
//! variance v = Σ σ·x², a rule gives a step α and a gain in precision κ. Then w += α·y·σ·x, and:
//!
//! ```text
//! variant A:  σ −= σ²·x²·κ/(1 + κ·v)        variant B:  σ /= 1 + κ·σ·x²
//! ```

mod arow;
mod cw;
mod pa;
mod scw;
mod tasks;

pub use arow::Arow;
pub use cw::Cw;
pub use pa::Pa;
pub use scw::Scw;
pub use tasks::MarginTasks;

/// How a rule moves the weights.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// α
    pub size: f64,
    /// κ
    pub precision: f64,
}

/// A margin rule.
pub trait Margin: Send + Sync + 'static {
    /// The step for an example of the given importance, if it needs one.
    fn step(&self, margin: f64, variance: f64, importance: f64) -> Option<Step>;

    /// Whether variances shrink by variant B.
    fn projects(&self) -> bool {
        false
    }
}

/// How a rule gives way to an example that it cannot fit cheaply, with aggressiveness C.
#[derive(Clone, Copy, Debug)]
pub enum Slack {
    /// It does not.
    None,
    /// Variant I: a linear penalty.
    Linear(f64),
    /// Variant II: a squared penalty.
    Squared(f64),
}
