//! Expand: turns a record into the cells that it touches, by a model's settings and statistics.
//!
//! Expanding only reads the [`Statistics`]. A model that learns advances them afterwards, so an
//! example is expanded the same way whether it is being learned or predicted.

mod crosses;
mod example;
mod expand;
mod moments;
mod numbers;
mod origin;
mod settings;
mod sparse;
mod statistics;
mod text;
mod vectors;

pub use example::{Example, Examples, Group};
pub use expand::{Expander, Expansion};
pub use origin::{Origin, Part, Provenance};
pub use settings::{Cross, CrossRule, FeatureSettings, Numbers, Plan, covers};
pub use statistics::Statistics;
