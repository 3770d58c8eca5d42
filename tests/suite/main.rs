//! Tests of the real binary over real HTTP, and of the library where a fault must be simulated.
//! They are one program, since each would take long to link.

mod access;
mod api;
mod cli;
mod default_learner;
mod disk_faults;
mod durability;
mod features;
mod fixtures;
mod formats;
mod late_labels;
mod learners;
mod limits;
mod monitoring;
mod streams;
mod support;
