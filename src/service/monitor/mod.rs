//! What an operator sees: metrics, a model's status and warnings, and how challengers compare.

mod comparison;
mod fields;
mod status;
mod tally;
mod telemetry;

pub use comparison::Comparison;
pub use fields::FieldWatch;
pub use tally::{FieldSummary, Wanted};
pub use telemetry::Telemetry;
