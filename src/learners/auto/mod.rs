//! The default learner: assumed-density filtering with a diagonal Gaussian over the weights.
//!
//! Each cell has a mean μ, a variance s, and a trace e: how μ would have moved under a larger step.
//! For an example with values x, m = Σ μ·x, v = Σ s·x² and E = Σ e·x. A task's likelihood turns
//! those into a step g and a curvature h, and then for each cell, with u = s·x:
//!
//! ```text
//! μ += u·g      e += u·(g − h·E)      s −= u²·h      s += q·(1 − s)
//! ```
//!
//! There is no learning rate. The forgetting rate q is learned, for each group of features.
//! `docs/learners.md` explains each part.

mod cells;
mod classifier;
mod forgetting;
mod importance;
mod jumps;
mod mixer;
mod narrow;
mod per_output;
mod regressor;
mod wide;

pub use classifier::Classifier;
pub use regressor::Regressor;
