//! What an operator sees: metrics, a model's status and warnings, and how challengers compare.

mod comparison;
mod fields;
mod status;
mod telemetry;

pub use comparison::Comparison;
pub use fields::{FieldSummary, FieldWatch};
pub use telemetry::Telemetry;
