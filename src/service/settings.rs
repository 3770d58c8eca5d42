//! The `[limits]` and `[snapshots]` of the configuration. `config/default.toml` explains each.

use serde::Deserialize;

use crate::formats::InputLimits;

/// Bounds on what clients may ask for.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Limits {
    pub body_bytes: usize,
    pub buffered_bytes: usize,
    pub line_bytes: usize,
    pub nesting: usize,
    pub features: u64,
    pub classes: u32,
    pub answer_probabilities: usize,
    pub expansion_ratio: u64,
    pub models: usize,
    pub table_bytes: u64,
    pub streams: usize,
    pub connections: usize,
    pub unread_answer_bytes: u64,
    pub header_seconds: f64,
    pub stall_seconds: f64,
}

impl Limits {
    /// The limits that a decoder enforces.
    pub fn input(&self) -> InputLimits {
        InputLimits { line_bytes: self.line_bytes, nesting: self.nesting }
    }
}

/// When snapshots are taken, and how many are kept.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct SnapshotSettings {
    pub interval_seconds: f64,
    pub log_bytes: u64,
    pub keep: usize,
}
