//! Keeps open the families that this node should hold, and points names to them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Cluster;
use crate::service::family::Family;
use crate::service::{Code, Service, blocking};

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// Opening a family that is damaged reads its snapshots, which may be large.
const RETRY_DAMAGED_AFTER: Duration = Duration::from_secs(10);
/// A snapshot that is pruned while it is read looks like damage, so one failure proves nothing.
const DAMAGED_AFTER_TRIES: u32 = 3;
/// A node starts without a family that it has failed to reach this often, and goes on trying.
const WAITED_FOR_TRIES: u32 = 10;
const PROBE_PERIOD: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Slot {
    family: Option<Arc<Family>>,
    is_opening: bool,
    retry_at: Option<Instant>,
    /// How many tries in a row have failed, and how many have found damage.
    failed_tries: u32,
    damaged_tries: u32,
}

#[derive(Default)]
pub(super) struct Placement {
    slots: HashMap<String, Slot>,
    /// The version of the catalogue that the registry shows. `None` if a slot has changed since.
    shown: Option<u64>,
    probed_at: Option<Instant>,
}

impl Placement {
    /// Whether every family that should be here is open, or should not hold the others up any longer.
    pub fn is_complete(&self) -> bool {
        self.slots.values().all(|slot| slot.family.is_some() || slot.failed_tries >= WAITED_FOR_TRIES)
    }
}

impl Cluster {
    /// Whether the settings place a model of this name on this node.
    pub(super) fn wants(&self, name: &str) -> bool {
        let matches =
            |pattern: &String| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start));
        self.models.is_empty() || self.models.iter().any(matches)
    }
}

impl Service {
    /// Brings the registry up to date with the catalogue, and starts opening what is missing.
    pub(in crate::service) fn place_families(self: &Arc<Self>) {
        let Some(cluster) = self.cluster.get() else { return };
        let mut placement = cluster.placement.lock();
        if placement.shown != Some(cluster.catalogue.contents.lock().version) {
            self.show_names(cluster, &mut placement);
        }
        for (id, slot) in &mut placement.slots {
            let is_due = !slot.is_opening && slot.retry_at.is_none_or(|time| Instant::now() >= time);
            if is_due && slot.family.as_ref().is_none_or(|family| family.needs_reopening()) {
                slot.is_opening = true;
                tokio::spawn(self.clone().fill_slot(id.clone()));
            }
        }
        let log = cluster.catalogue.log().clone();
        if log.trouble().is_some() && placement.probed_at.is_none_or(|time| time.elapsed() >= PROBE_PERIOD) {
            placement.probed_at = Some(Instant::now());
            tokio::spawn(blocking(move || log.probe()));
        }
    }

    fn show_names(&self, cluster: &Cluster, placement: &mut Placement) {
        let contents = cluster.catalogue.contents.lock();
        // A family is placed whole, so a challenger brings its champion, and the other way round.
        let held: HashSet<&String> =
            contents.families.iter().filter(|(name, _)| cluster.wants(name)).map(|(_, id)| id).collect();
        placement.slots.retain(|id, _| held.contains(id));
        let founding = cluster.founding.lock().clone();
        for &id in &held {
            let founded = || Slot { family: founding.clone().filter(|family| family.id == *id), ..Slot::default() };
            placement.slots.entry(id.clone()).or_insert_with(founded);
        }
        let (mut bound, mut absent) = (BTreeMap::new(), BTreeMap::new());
        for (name, id) in &contents.families {
            match placement.slots.get(id) {
                Some(Slot { family: Some(family), .. }) => _ = bound.insert(name.clone(), family.clone()),
                Some(_) => _ = absent.insert(name.clone(), Code::Recovering),
                None => _ = absent.insert(name.clone(), Code::ModelElsewhere),
            }
        }
        self.registry.replace(bound, absent).iter().for_each(|gone| self.telemetry.forget(gone));
        placement.shown = Some(contents.version);
        cluster.placed.send_replace(());
    }

    async fn fill_slot(self: Arc<Self>, id: String) {
        let Some(cluster) = self.cluster.get() else { return };
        let _turn = cluster.openings.acquire().await;
        let family = self.open_family(id.clone()).await;
        let failure = family.check_running().err();
        {
            let mut placement = cluster.placement.lock();
            let Some(slot) = placement.slots.get_mut(&id) else { return };
            slot.damaged_tries = if failure.as_ref().is_some_and(|it| it.code == Code::ModelStopped) {
                slot.damaged_tries + 1
            } else {
                0
            };
            slot.failed_tries = if failure.is_some() { slot.failed_tries.saturating_add(1) } else { 0 };
            let is_damaged = slot.damaged_tries >= DAMAGED_AFTER_TRIES;
            slot.is_opening = false;
            slot.retry_at = Some(Instant::now() + if is_damaged { RETRY_DAMAGED_AFTER } else { RETRY_AFTER });
            // A copy that has fallen behind still predicts, and a stopped one would not.
            if failure.is_none() || (is_damaged && slot.family.is_none()) {
                if slot.family.replace(family).is_some() {
                    tracing::info!(family = id, "caught up from a snapshot");
                }
                placement.shown = None;
            }
        }
        self.place_families();
    }
}
