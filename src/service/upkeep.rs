//! What happens without being asked: snapshots, the clock of pending examples, and probing a disk
//! that has failed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::task::JoinHandle;

use super::entry::Control;
use super::family::Family;
use super::{Service, blocking};

const LOOK_PERIOD: Duration = Duration::from_millis(50);
const PROBE_PERIOD: Duration = Duration::from_millis(500);
const RETRY_SNAPSHOT_AFTER: Duration = Duration::from_secs(10);
/// The log may grow to this many times the last snapshot, or a large model would do little else.
const LOG_PER_SNAPSHOT: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Chore {
    Snapshot,
    Tick,
    Probe,
}

impl Service {
    /// Runs until it is dropped.
    pub async fn keep_up(self: Arc<Self>) {
        let mut running = HashMap::<(Chore, String), JoinHandle<()>>::new();
        loop {
            tokio::time::sleep(LOOK_PERIOD).await;
            self.place_families();
            running.retain(|_, task| !task.is_finished());
            for family in self.registry.families().into_iter().filter(|family| family.check_running().is_ok()) {
                for chore in [Chore::Snapshot, Chore::Tick, Chore::Probe]
                    .into_iter()
                    .filter(|&chore| self.is_due(chore, &family))
                {
                    let start = || tokio::spawn(self.clone().perform(chore, family.clone()));
                    running.entry((chore, family.id.clone())).or_insert_with(start);
                }
            }
        }
    }

    fn is_due(&self, chore: Chore, family: &Family) -> bool {
        let progress = *family.progress.lock();
        let has_trouble = family.trouble().is_some();
        match chore {
            Chore::Probe => has_trouble,
            // While labels cannot be written, their time must not run out.
            Chore::Tick => {
                !has_trouble && tick_period(family).is_some_and(|period| progress.clock_moved_at.elapsed() >= period)
            }
            Chore::Snapshot if progress.is_saved() || (family.is_shared && has_trouble) => false,
            Chore::Snapshot if progress.has_failed => progress.tried_at.elapsed() >= RETRY_SNAPSHOT_AFTER,
            Chore::Snapshot => {
                progress.tried_at.elapsed().as_secs_f64() >= self.snapshots.interval_seconds
                    || progress.unsaved_bytes >= self.snapshots.log_bytes.max(LOG_PER_SNAPSHOT * progress.saved_bytes)
            }
        }
    }

    /// Failures are logged and counted where they happen.
    async fn perform(self: Arc<Self>, chore: Chore, family: Arc<Family>) {
        match chore {
            Chore::Snapshot => _ = self.save(&family, false).await,
            Chore::Tick => {
                let progress = *family.progress.lock();
                // A longer gap means that the server was not running, and that does not count.
                let elapsed = progress.clock_moved_at.elapsed().min(2 * tick_period(&family).unwrap_or_default());
                _ = family
                    .control(Control::Tick { milliseconds: progress.clock + elapsed.as_millis() as u64 }, None, None)
                    .await;
            }
            Chore::Probe => {
                tokio::time::sleep(PROBE_PERIOD).await;
                blocking(move || family.log().map(|log| log.probe())).await;
            }
        }
    }

    /// Waits for the entries in flight, and saves every model that has changed.
    pub async fn save_all(&self) {
        let save = async |family: Arc<Family>| {
            let _paused = family.pause().await;
            // The servers that stay save a shared one.
            if !(family.is_shared || family.progress.lock().is_saved()) {
                _ = self.save(&family, false).await;
            }
        };
        stream::iter(self.registry.families()).for_each_concurrent(None, save).await;
    }
}

/// `None` if no example is pending.
fn tick_period(family: &Family) -> Option<Duration> {
    family
        .members()
        .iter()
        .filter(|member| member.pending.try_lock().is_none_or(|pending| !pending.is_empty()))
        .map(|member| member.tick_period())
        .min()
}
