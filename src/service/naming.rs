//! Giving a name to a family and taking it away, in an order that a crash or another node cannot spoil.

use std::sync::Arc;

use super::admin::control;
use super::entry::Control;
use super::family::{Family, Paused};
use super::{Code, Error, Put, Result, Service, blocking};

/// Does `work` while no server can teach the model `name`. If it succeeds, the model has left.
pub(super) async fn holding_still(
    name: &str,
    family: &Arc<Family>,
    work: impl AsyncFnOnce(&Paused) -> Result<()>,
) -> Result<()> {
    let paused = family.pause().await;
    if !family.is_shared {
        return work(&paused).await;
    }
    let seal = |is_sealed| control(family, Control::Seal { name: name.to_owned(), is_sealed }, None, Some(&paused));
    seal(true).await?;
    let done = work(&paused).await;
    // After a failure of the store the name may have moved after all, and must not learn in two places.
    if done.as_ref().is_err_and(|error| error.code != Code::StorageUnavailable) {
        _ = seal(false).await;
    }
    done
}

impl Service {
    /// Puts a model under `name` by `add`, in `home` or else in a new family. `before` is the family
    /// that has the name now.
    pub(super) async fn found(
        self: &Arc<Self>,
        name: &str,
        before: Option<&Arc<Family>>,
        home: Option<Arc<Family>>,
        add: impl AsyncFnOnce(&Arc<Family>) -> Result<Put>,
    ) -> Result<Put> {
        let is_new = home.is_none();
        let family = match home {
            Some(family) => family,
            None => {
                self.check_placed_here(name)?;
                self.clear_abandoned().await?;
                let (store, id) = (self.store.clone(), format!("{name}.{:016x}", fastrand::u64(..)));
                self.abandoned.lock().push(id.clone());
                self.open_family(blocking(move || store.create(&id).map(|()| id)).await?).await
            }
        };
        let mut added = add(&family).await;
        if added.is_ok() {
            // From here the name may point to it, whatever the answer.
            self.abandoned.lock().retain(|id| *id != family.id);
            if !family.is_shared {
                self.registry.bind(name, family.clone());
            } else if !self.rename(name, before, Some(&family)).await? {
                added =
                    Err(Code::ModelExists
                        .because(format!("another node has just changed the model \"{name}\"; try again")));
                match is_new {
                    true => self.abandoned.lock().push(family.id.clone()),
                    false => _ = control(&family, Control::Delete { name: name.to_owned() }, None, None).await,
                }
            }
        }
        if is_new && added.is_err() {
            _ = self.clear_abandoned().await;
        }
        added
    }

    /// A refused entry may still be on the disk. Until it is gone its name must not be used again,
    /// or a restart would find two models of that name.
    async fn clear_abandoned(&self) -> Result<()> {
        let ids = self.abandoned.lock().clone();
        for id in ids {
            let store = self.store.clone();
            blocking(move || store.destroy(&id, false)).await?;
            self.abandoned.lock().remove(0);
        }
        Ok(())
    }

    /// Takes `name` out of `family`. With the last name the family goes too, which needs no room
    /// on the disk.
    pub(super) async fn remove(self: &Arc<Self>, name: &str, family: &Arc<Family>, paused: &Paused) -> Result<()> {
        let others: Vec<_> =
            self.registry.all().into_iter().filter(|(other, it)| other != name && Arc::ptr_eq(it, family)).collect();
        if family.is_shared {
            return self
                .remove_shared(name, others.into_iter().map(|(other, _)| other).collect(), family, paused)
                .await;
        } else if others.is_empty() || family.check_running().is_err() {
            self.destroy(family).await?;
            family.stop(Error::no_model(name));
            others.iter().for_each(|(other, _)| self.registry.unbind(other));
        } else {
            control(family, Control::Delete { name: name.to_owned() }, None, Some(paused)).await?;
        }
        if self.registry.family(name).is_ok_and(|bound| Arc::ptr_eq(&bound, family)) {
            self.registry.unbind(name);
            self.telemetry.forget(name);
        }
        Ok(())
    }

    /// Only the catalogue knows whether `name` is the last, since another node may be adding one.
    async fn remove_shared(
        self: &Arc<Self>,
        name: &str,
        others: Vec<String>,
        family: &Arc<Family>,
        paused: &Paused,
    ) -> Result<()> {
        let is_running = family.check_running().is_ok();
        let delete = async || match control(family, Control::Delete { name: name.to_owned() }, None, Some(paused)).await
        {
            Err(error) if error.code != Code::ModelNotFound => Err(error),
            _ => Ok(()),
        };
        if !is_running {
            for other in &others {
                self.rename(other, Some(family), None).await?;
            }
        } else if !others.is_empty() {
            delete().await?;
        }
        self.rename(name, Some(family), None).await?;
        if is_running && others.is_empty() && !self.is_released(family) {
            delete().await?;
        }
        Ok(())
    }

    pub(super) async fn destroy(&self, family: &Arc<Family>) -> Result<()> {
        let (store, id, is_damaged) = (self.store.clone(), family.id.clone(), family.check_running().is_err());
        let _no_snapshot = family.saving.lock().await;
        Ok(blocking(move || store.destroy(&id, is_damaged)).await?)
    }
}
