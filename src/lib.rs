//! An online machine-learning server.
//!
//! ```text
//! bytes -> decode -> record -> log -> expand -> learner -> weight table
//! ```
//!
//! Each module imports only from those before it in this order: [`record`], [`formats`],
//! [`weights`], [`features`], [`learners`], [`model`], [`storage`], [`cluster`], [`service`], [`http`], [`cli`].
//! `docs/architecture.md` gives the tour. The library exists for the binary and its tests, and its
//! interface may change in any release.

pub mod cli;
pub mod cluster;
mod cpu;
pub mod features;
pub mod formats;
pub mod http;
pub mod learners;
pub mod model;
pub mod record;
pub mod service;
pub mod storage;
pub mod weights;
