//! Tests of the real binary over real HTTP, and of the library where a fault must be simulated.
//! They are one program, since each would take long to link.

mod access;
mod api;
mod cli;
mod cluster;
mod cluster_faults;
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

const LOG: support::Log = support::Log::Local;

/// The tests of the API again, on a node of a cluster.
#[path = "."]
#[allow(clippy::duplicate_mod)]
mod on_nats {
    const LOG: crate::support::Log = crate::support::Log::Nats;

    mod api;
    mod late_labels;
    mod monitoring;
    mod streams;
}
