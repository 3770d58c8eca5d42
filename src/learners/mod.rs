//! Update rules over cells. They know nothing of records, HTTP or disks.
//!
//! A [`rule::Rule`] is the mathematics. [`driver`] gives any rule a table, locks and a loop, and
//! hides it behind [`Learner`], so the rule is chosen once per run of examples.

mod auto;
mod calibration;
mod driver;
mod gradient;
mod margin;
mod math;
mod rule;
mod settings;

pub use driver::{Explanation, Learner, Predictions};
pub use gradient::Loss;
pub use math::ln;
pub use rule::{Lesson, Target, Task};
pub use settings::{Algorithm, LearnerSettings};
