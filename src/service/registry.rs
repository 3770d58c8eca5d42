//! Which family holds each name, and bringing all families back at start.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::RwLock;

use super::entry::Control;
use super::family::{Family, Member};
use super::{Code, Error, Result, Service, blocking};
use crate::cpu::cores;
use crate::model::Spec;

/// How long a request waits for recovery before it is told to come back.
const RECOVERY_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Registry(RwLock<BTreeMap<String, Arc<Family>>>);

impl Registry {
    #[inline]
    pub fn family(&self, name: &str) -> Result<Arc<Family>> {
        self.0.read().get(name).cloned().ok_or_else(|| Error::no_model(name))
    }

    /// The family and the member of this name.
    #[inline]
    pub fn find(&self, name: &str) -> Result<(Arc<Family>, Arc<Member>)> {
        let family = self.family(name)?;
        family.member(name).map(|member| (family, member))
    }

    pub fn bind(&self, name: &str, family: Arc<Family>) {
        self.0.write().insert(name.to_owned(), family);
    }

    pub fn unbind(&self, name: &str) {
        self.0.write().remove(name);
    }

    /// Each name with its family, in order.
    pub fn all(&self) -> Vec<(String, Arc<Family>)> {
        self.0.read().iter().map(|(name, family)| (name.clone(), family.clone())).collect()
    }

    /// Each family once.
    pub fn families(&self) -> Vec<Arc<Family>> {
        let mut families: Vec<_> = self.0.read().values().cloned().collect();
        families.sort_unstable_by_key(Arc::as_ptr);
        families.dedup_by(|a, b| Arc::ptr_eq(a, b));
        families
    }
}

impl Service {
    /// Brings back every stored model, then creates the `declared` ones that are absent.
    pub async fn recover(self: &Arc<Self>, declared: &BTreeMap<String, Spec>) -> Result<()> {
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
        // Champions come before their challengers.
        let (challengers, others): (Vec<_>, Vec<_>) = declared.iter().partition(|(_, spec)| spec.shadow_of.is_some());
        for (name, spec) in others.into_iter().chain(challengers) {
            match self.registry.find(name) {
                Ok((_, member)) if member.spec() != *spec => {
                    let [declared, live] = [spec, &member.spec()].map(|spec| serde_json::json!(spec).to_string());
                    tracing::warn!(
                        model = name,
                        declared,
                        live,
                        "the model differs from its declaration, and is left as it is"
                    );
                }
                Err(error) if error.code == Code::ModelNotFound => match self.declare(name, spec.clone()).await {
                    // A full disk must not keep the other models from predicting.
                    Err(error) if error.code == Code::DiskFull => {
                        tracing::error!(model = name, %error, "a declared model cannot be made")
                    }
                    made => _ = made.map_err(|error| error.code.because(format!("models.{name}: {error}")))?,
                },
                _ => {}
            }
        }
        self.is_recovered.send_replace(true);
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
        match self.registry.families().iter().find_map(|family| family.log()?.trouble()) {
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
