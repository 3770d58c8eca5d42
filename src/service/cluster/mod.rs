//! What a node adds to a single server: names that all nodes share, and catching up with them.

mod catalogue;
mod placement;

use std::sync::Arc;
use std::time::Duration;

use catalogue::{Catalogue, Rename};
use parking_lot::Mutex;
use placement::Placement;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::family::Family;
use super::registry::absence;
use super::{Code, Result, Service, blocking};
use crate::cpu::cores;

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// How long a request that only reads waits to see what other nodes have done.
const READ_PATIENCE: Duration = Duration::from_secs(2);
/// How long one that changes models does.
const WRITE_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Cluster {
    catalogue: Arc<Catalogue>,
    /// The names and `prefix*`es of the models to hold. Empty means all.
    models: Vec<String>,
    placement: Mutex<Placement>,
    /// A family that this node has just made, and so need not open again.
    founding: Mutex<Option<Arc<Family>>>,
    /// Changes whenever the registry has.
    placed: watch::Sender<()>,
    openings: Semaphore,
}

impl Service {
    /// Reads the catalogue, and opens the families that belong here. Waits for the store for ever.
    pub(super) async fn join(self: &Arc<Self>, models: Vec<String>) {
        let mut last_error = String::new();
        let catalogue = loop {
            let store = self.store.clone();
            match blocking(move || Catalogue::open(&*store)).await {
                Ok(catalogue) => break catalogue,
                Err(error) if error.to_string() != last_error => {
                    tracing::warn!(%error, "the catalogue cannot be read; trying again");
                    last_error = error.to_string();
                }
                Err(_) => sleep(RETRY_AFTER).await,
            }
        };
        let (placement, founding, placed) = Default::default();
        let cluster = Cluster { catalogue, models, placement, founding, placed, openings: Semaphore::new(4 * cores()) };
        let cluster = self.cluster.get_or_init(|| cluster);
        let mut placed = cluster.placed.subscribe();
        loop {
            self.place_families();
            if cluster.placement.lock().is_complete() && cluster.catalogue.log().trouble().is_none() {
                break;
            }
            _ = timeout(RETRY_AFTER, placed.changed()).await;
        }
        // A node may have died between deleting a model and removing its streams.
        let (store, released) = (self.store.clone(), cluster.catalogue.contents.lock().released.clone());
        let sweep = move || {
            store
                .families()?
                .iter()
                .try_for_each(|id| released.get(id).map_or(Ok(()), |&is_kept| store.destroy(id, is_kept)))
        };
        if let Err(error) = blocking(sweep).await {
            tracing::warn!(%error, "the streams of deleted models could not be removed");
        }
    }

    /// Waits until this node has applied all that any node has acknowledged about which models there
    /// are, and about `name`.
    async fn catch_up(self: &Arc<Self>, name: Option<&str>) -> Result<()> {
        let Some(cluster) = self.cluster.get() else { return Ok(()) };
        cluster.catalogue.log().catch_up().await?;
        let mut placed = cluster.placed.subscribe();
        self.place_families();
        let Some(name) = name else { return Ok(()) };
        loop {
            match self.registry.family(name) {
                Err(error) if error.code == Code::Recovering => _ = placed.changed().await,
                Ok(ref family) if let Some(log) = family.log() => return Ok(log.catch_up().await?),
                _ => return Ok(()),
            }
        }
    }

    /// For a request that reads: catches up, unless that takes long or the store is away.
    pub async fn refresh(self: &Arc<Self>, name: Option<&str>) {
        if self.cluster.get().is_some_and(|cluster| cluster.catalogue.log().trouble().is_none()) {
            _ = timeout(READ_PATIENCE, self.catch_up(name)).await;
        }
    }

    /// Catches up only if there seems to be no such model, since another node may just have made it.
    #[inline]
    pub async fn look_for(self: &Arc<Self>, name: &str) {
        let is_absent = || {
            self.registry.find(name).is_err_and(|error| matches!(error.code, Code::ModelNotFound | Code::Recovering))
        };
        if self.cluster.get().is_some() && is_absent() {
            Box::pin(self.refresh(Some(name))).await;
        }
    }

    /// For a request that changes models: catches up on each of `names`, or fails.
    pub(super) async fn agree_on(self: &Arc<Self>, names: impl IntoIterator<Item = &str>) -> Result<()> {
        for name in names.into_iter().filter(|_| self.cluster.get().is_some()) {
            timeout(WRITE_PATIENCE, self.catch_up(Some(name))).await.map_err(|_| absence(name, Code::Recovering))??;
            if let Err(error) = self.registry.family(name)
                && error.code != Code::ModelNotFound
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Whether a new model of this name, in a family of its own, would be on this node.
    pub(super) fn check_placed_here(&self, name: &str) -> Result<()> {
        if self.cluster.get().is_none_or(|cluster| cluster.wants(name)) {
            Ok(())
        } else {
            Err(absence(name, Code::ModelElsewhere))
        }
    }

    /// Why models cannot be made or deleted now, if they cannot.
    pub(super) fn catalogue_trouble(&self) -> Option<String> {
        self.cluster.get()?.catalogue.log().trouble()
    }

    /// Points a name from one family to another, or to none. Returns false if another node has
    /// changed it first. A family that is left without a name is removed.
    pub(super) async fn rename(
        self: &Arc<Self>,
        name: &str,
        from: Option<&Arc<Family>>,
        to: Option<&Arc<Family>>,
    ) -> Result<bool> {
        let Some(cluster) = self.cluster.get() else { unreachable!("only a node has a catalogue") };
        let [from_id, to_id] = [from, to].map(|family| family.map(|it| it.id.clone()));
        let is_damaged = from.is_some_and(|family| family.check_running().is_err());
        *cluster.founding.lock() = to.cloned();
        let is_done =
            cluster.catalogue.rename(Rename { name: name.to_owned(), from: from_id, to: to_id, is_damaged }).await;
        self.place_families();
        *cluster.founding.lock() = None;
        if let Some(family) = from.filter(|family| self.is_released(family))
            && let Err(error) = self.destroy(family).await
        {
            tracing::warn!(family = family.id, %error, "the streams of a deleted model are left until a node starts");
        }
        Ok(is_done?)
    }

    /// Whether a family of a cluster has lost its last name.
    pub(super) fn is_released(&self, family: &Family) -> bool {
        self.cluster.get().is_some_and(|cluster| cluster.catalogue.contents.lock().released.contains_key(&family.id))
    }
}
