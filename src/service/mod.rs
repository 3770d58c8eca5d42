//! Models as a service: their names, their logs, and all that is done to them.
//!
//! Every change is an [`entry`] in the log of a [`family`]. The log numbers it and hands it back
//! once durable, and the family applies it, whether or not its sender is still waiting.

mod admin;
mod cluster;
mod entry;
mod error;
mod family;
pub mod model_file;
mod monitor;
mod naming;
mod registry;
mod requests;
mod settings;
mod transfer;
mod upkeep;

use std::sync::{Arc, OnceLock};

pub use admin::{Patch, Put};
pub use error::{Code, Error, Result};
pub use family::SnapshotInfo;
pub use monitor::Telemetry;
use registry::Registry;
pub use requests::{Action, AnswerOptions, Job, Pipeline, Report, read_in_background, unreadable, write_predictions};
pub use settings::{Limits, SnapshotSettings};
use tokio::sync::{Mutex, Semaphore, watch};

use crate::storage::Store;

/// All models of one server.
pub struct Service {
    store: Arc<dyn Store>,
    registry: Registry,
    /// Set once a server with a shared store has read its catalogue.
    cluster: OnceLock<cluster::Cluster>,
    /// Held while a name is given or taken away.
    naming: Mutex<()>,
    /// New families whose first entry was refused, and which could not be removed at the time.
    abandoned: parking_lot::Mutex<Vec<String>>,
    /// Bounds how many copies of models exist for snapshots at once.
    copies: Semaphore,
    is_recovered: watch::Sender<bool>,
    /// The limits.
    pub limits: Limits,
    snapshots: SnapshotSettings,
    /// The metrics.
    pub telemetry: Arc<Telemetry>,
    pipeline: Pipeline,
}

impl Service {
    /// A service that answers nothing until [`Self::recover`] has run.
    pub fn new(store: Arc<dyn Store>, limits: Limits, snapshots: SnapshotSettings) -> Arc<Self> {
        Arc::new(Self {
            store,
            registry: Registry::default(),
            cluster: OnceLock::new(),
            naming: Mutex::default(),
            abandoned: parking_lot::Mutex::default(),
            copies: Semaphore::new(2),
            is_recovered: watch::Sender::new(false),
            limits,
            snapshots,
            telemetry: Arc::default(),
            pipeline: Pipeline::default(),
        })
    }
}

/// Runs blocking work off tokio's threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work)).await
}

/// Runs `work` to its end even if the caller is dropped, as it is when a client hangs up.
async fn detached<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    joined(tokio::spawn(work)).await
}

async fn joined<T>(task: tokio::task::JoinHandle<T>) -> T {
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this future too.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn unix_seconds() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
