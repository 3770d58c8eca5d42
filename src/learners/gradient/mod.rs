//! Rules that follow the gradient of a loss. Each learns one output, and [`OneVsRest`] makes
//! every task out of that.

mod adaptive;
mod ftrl;
mod loss;
mod one_vs_rest;
mod sgd;

pub use adaptive::Adaptive;
pub use ftrl::Ftrl;
pub use loss::{Loss, Objective};
pub use one_vs_rest::OneVsRest;
pub use sgd::{Schedule, Sgd};
