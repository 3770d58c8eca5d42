//! Which family holds each name, and bringing all families back at start.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::RwLock;

use super::admin::Declaration;
use super::entry::Control;
use super::family::{Family, Member};
use super::{Code, Error, Result, Service, blocking};
use crate::cpu::cores;
use crate::model::Spec;

/// How long a request waits for recovery before it is told to come back.
const RECOVERY_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Registry {
    families: RwLock<BTreeMap<String, Arc<Family>>>,
    /// The models of a cluster that are not here, and why.
    absent: RwLock<BTreeMap<String, Code>>,
}

/// The error for a model that is not here.
pub(super) fn absence(name: &str, code: Code) -> Error {
    match code {
        Code::Recovering => {
            code.because(format!("this node is still catching up with the model \"{name}\"; try again"))
        }
        Code::ModelElsewhere => code.because(format!(
            "this node does not hold the model \"{name}\"; ask a node that does, or add it to nats.models here"
        )),
        _ => Error::no_model(name),
    }
}

impl Registry {
    #[inline]
    pub fn family(&self, name: &str) -> Result<Arc<Family>> {
        let families = self.families.read();
        let absent = || absence(name, self.absent.read().get(name).copied().unwrap_or(Code::ModelNotFound));
        families.get(name).cloned().ok_or_else(absent)
    }

    /// Replaces all names. Returns those that are no longer bound.
    pub fn replace(&self, bound: BTreeMap<String, Arc<Family>>, absent: BTreeMap<String, Code>) -> Vec<String> {
        let mut families = self.families.write();
        *self.absent.write() = absent;
        let before = std::mem::replace(&mut *families, bound);
        let gone = before.keys().filter(|name| !families.contains_key(*name)).cloned().collect();
        // Freeing a table takes a while, which predictions must not wait for.
        drop(families);
        gone
    }

    /// The family and the member of this name.
    #[inline]
    pub fn find(&self, name: &str) -> Result<(Arc<Family>, Arc<Member>)> {
        let family = self.family(name)?;
        family.member(name).map(|member| (family, member))
    }

    pub fn bind(&self, name: &str, family: Arc<Family>) {
        self.families.write().insert(name.to_owned(), family);
    }

    pub fn unbind(&self, name: &str) {
        self.families.write().remove(name);
    }

    /// Each name with its family, in order.
    pub fn all(&self) -> Vec<(String, Arc<Family>)> {
        self.families.read().iter().map(|(name, family)| (name.clone(), family.clone())).collect()
    }

    /// Each family once.
    pub fn families(&self) -> Vec<Arc<Family>> {
        let mut families: Vec<_> = self.families.read().values().cloned().collect();
        families.sort_unstable_by_key(Arc::as_ptr);
        families.dedup_by(|a, b| Arc::ptr_eq(a, b));
        families
    }
}

impl Service {
    /// Brings back every stored model, then creates the `declared` ones that are absent.
    ///
    /// Of a shared store it brings back only the names and `prefix*`es in `held`, if there are any.
    pub async fn recover(self: &Arc<Self>, declared: &BTreeMap<String, Spec>, held: &[String]) -> Result<()> {
        if self.store.is_shared() {
            self.join(held.to_vec()).await;
        } else {
            self.open_all().await?;
        }
        // Champions come before their challengers.
        let (challengers, others): (Vec<_>, Vec<_>) = declared.iter().partition(|(_, spec)| spec.shadow_of.is_some());
        for (name, spec) in others.into_iter().chain(challengers) {
            self.provide(name, spec).await.map_err(|error| error.code.because(format!("models.{name}: {error}")))?;
        }
        self.is_recovered.send_replace(true);
        Ok(())
    }

    async fn open_all(&self) -> Result<()> {
        let store = self.store.clone();
        let ids = blocking(move || store.families()).await?;
        let mut opened = stream::iter(ids).map(|id| self.open_family(id)).buffer_unordered(cores());
        while let Some(family) = opened.next().await {
            let listed = family.clone();
            let names = blocking(move || listed.names()).await;
            if names.is_empty() {
                // A crash came between making the family and its first entry.
                tracing::warn!(family = family.id, "removing a model whose log holds no whole entry");
                _ = self.destroy(&family).await;
            }
            for name in names {
                self.adopt(&name, &family).await;
            }
        }
        Ok(())
    }

    /// Creates a declared model if it is absent.
    async fn provide(self: &Arc<Self>, name: &str, spec: &Spec) -> Result<()> {
        // A challenger is made where its champion is.
        let belongs_here = match &spec.shadow_of {
            Some(champion) => self.registry.family(champion).is_ok() || self.check_placed_here(champion).is_ok(),
            None => self.check_placed_here(name).is_ok(),
        };
        while belongs_here && self.registry.find(name).is_err_and(|error| error.code == Code::ModelNotFound) {
            let Err(error) = self.declare(name, spec.clone(), Declaration::IfAbsent).await else { break };
            match error.code {
                // A full disk must not keep the other models from predicting.
                Code::DiskFull => {
                    tracing::error!(model = name, %error, "a declared model cannot be made");
                    break;
                }
                Code::StorageUnavailable | Code::Recovering if self.store.is_shared() => {
                    tracing::warn!(model = name, %error, "a declared model cannot be made; trying again");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                _ => return Err(error),
            }
        }
        if let Ok((_, member)) = self.registry.find(name)
            && member.spec() != *spec
        {
            let [declared, live] = [spec, &member.spec()].map(|spec| serde_json::json!(spec).to_string());
            tracing::warn!(
                model = name,
                declared,
                live,
                "the model differs from its declaration, and is left as it is"
            );
        }
        Ok(())
    }

    pub(super) async fn open_family(&self, id: String) -> Arc<Family> {
        let (store, telemetry) = (self.store.clone(), self.telemetry.clone());
        blocking(move || Family::open(&*store, &id, telemetry)).await
    }

    /// Binds a name. If a crash left it in two families, finishes its move.
    async fn adopt(&self, name: &str, family: &Arc<Family>) {
        let rank = |family: &Family| family.member(name).ok().map(|member| (member.moves, member.model.examples()));
        let (winner, loser) = match self.registry.family(name) {
            Err(_) => return self.registry.bind(name, family.clone()),
            Ok(other) if rank(&other) >= rank(family) => (other, family.clone()),
            Ok(other) => (family.clone(), other),
        };
        tracing::warn!(model = name, kept = winner.id, other = loser.id, "two families hold this name");
        let has_moved = rank(&winner).zip(rank(&loser)).is_some_and(|(winner, loser)| winner.0 > loser.0);
        self.registry.bind(name, winner);
        if has_moved && let Err(error) = loser.control(Control::Delete { name: name.into() }, None, None).await {
            tracing::warn!(model = name, %error, "the older copy could not be removed");
        }
    }

    /// Whether a model of this name is serving.
    pub fn check_model(&self, name: &str) -> Result<()> {
        self.registry.find(name).map(drop)
    }

    /// Waits a while for recovery to end.
    #[inline]
    pub async fn recovered(&self) -> Result<()> {
        if *self.is_recovered.borrow() {
            return Ok(());
        }
        let mut is_recovered = self.is_recovered.subscribe();
        let waited = tokio::time::timeout(RECOVERY_WAIT, is_recovered.wait_for(|&is_recovered| is_recovered)).await;
        waited.map(drop).map_err(|_| recovering())
    }

    /// Whether the server has recovered and can write.
    pub fn readiness(&self) -> Result<()> {
        if !*self.is_recovered.borrow() {
            return Err(recovering());
        }
        match self.catalogue_trouble().or_else(|| self.registry.families().iter().find_map(|family| family.trouble())) {
            Some(cause) => {
                Err(Code::StorageUnavailable
                    .because(format!("the log cannot be written ({cause}); predicting carries on")))
            }
            None => Ok(()),
        }
    }
}

fn recovering() -> Error {
    Code::Recovering.because("the server is still loading its models; retry when /readyz answers 200")
}
