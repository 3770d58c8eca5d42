//! Making, changing and deleting models.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::entry::{Control, Serving};
use super::family::{Family, Outcome, Paused};
use super::{Code, Error, Result, Service, blocking, detached};
use crate::model::{Model, Spec};
use crate::record::excerpt;

/// What a request did to a model.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Put {
    Created,
    Changed,
    Unchanged,
}

/// A change to how a model is served. A key that is absent stays, and `null` clears it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// Merged into the settings, key by key.
    #[serde(default, deserialize_with = "present")]
    pending: Option<Option<Map<String, Value>>>,
    /// The champion.
    #[serde(default, deserialize_with = "present")]
    pub shadow_of: Option<Option<String>>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl Patch {
    fn applied_to(self, mut serving: Serving) -> Result<Serving> {
        serving.shadow_of = self.shadow_of.unwrap_or(serving.shadow_of);
        serving.pending = match self.pending {
            None => serving.pending,
            Some(None) => None,
            Some(Some(changes)) => {
                let Value::Object(mut merged) = serde_json::json!(serving.pending.unwrap_or_default()) else {
                    unreachable!("a struct is an object")
                };
                merged.extend(changes);
                merged.retain(|_, value| !value.is_null());
                let settings = serde_path_to_error::deserialize(Value::Object(merged));
                Some(settings.map_err(|error| Code::InvalidSpec.because(format!("pending: {error}")))?)
            }
        };
        Ok(serving)
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    if name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Code::InvalidName.because(format!(
        "\"{}\" cannot name a model; use up to 64 letters, digits, _ and -, and start with a letter or a digit",
        excerpt(name)
    )))
}

pub(super) async fn control(
    family: &Arc<Family>,
    control: Control,
    model: Option<Arc<Model>>,
    paused: Option<&Paused>,
) -> Result<Put> {
    match family.control(control, model, paused).await? {
        Outcome::Control(put) => Ok(put),
        Outcome::Rows(_) => unreachable!("a control entry has no rows"),
    }
}

impl Service {
    /// Creates a model, or replaces one that has learned nothing.
    pub async fn put_model(self: &Arc<Self>, name: &str, spec: Spec) -> Result<Put> {
        let (service, name) = (self.clone(), name.to_owned());
        detached(async move { service.declare(&name, spec).await }).await
    }

    pub(super) async fn declare(&self, name: &str, spec: Spec) -> Result<Put> {
        check_name(name)?;
        let _naming = self.naming.lock().await;
        let current = self.registry.family(name).ok();
        if current.as_ref().map(|family| family.check_declaration(name, &spec)).transpose()? == Some(Put::Unchanged) {
            return Ok(Put::Unchanged);
        }
        let model = Model::new(&spec).map(Arc::new).map_err(|error| {
            Code::TooMuchMemory.because(format!("the table cannot be allocated ({error}); lower bits"))
        })?;
        self.check_room(name, &model)?;
        let home = self.family_of_champion(spec.shadow_of.as_deref())?.or(current.clone());
        home.iter().try_for_each(|home| home.check_fit(name, &model, &Serving::of(&spec)))?;
        let create = Control::Create { name: name.to_owned(), id: fastrand::u64(..), spec: Box::new(spec.clone()) };
        match (current, home) {
            (Some(current), Some(home)) if !Arc::ptr_eq(&current, &home) => {
                // It has learned nothing, so a crash between these two steps loses nothing.
                let paused = current.pause().await;
                current.check_declaration(name, &spec)?;
                current.check_can_leave(name)?;
                self.remove(name, &current, &paused).await?;
                self.found(name, Some(home), async |family| control(family, create, Some(model), None).await)
                    .await
                    .map(|_| Put::Changed)
            }
            (_, home) => self.found(name, home, async |family| control(family, create, Some(model), None).await).await,
        }
    }

    pub(super) fn family_of_champion(&self, champion: Option<&str>) -> Result<Option<Arc<Family>>> {
        let missing = |name| {
            Code::InvalidSpec
                .because(format!("shadow_of \"{}\": there is no such model; see GET /models", excerpt(name)))
        };
        champion.map(|name| self.registry.family(name).map_err(|_| missing(name))).transpose()
    }

    /// Puts a model under `name` by `add`, in `home` or else in a new family.
    pub(super) async fn found(
        &self,
        name: &str,
        home: Option<Arc<Family>>,
        add: impl AsyncFnOnce(&Arc<Family>) -> Result<Put>,
    ) -> Result<Put> {
        let is_new = home.is_none();
        let family = match home {
            Some(family) => family,
            None => {
                self.clear_abandoned().await?;
                let (store, id) = (self.store.clone(), format!("{name}.{:016x}", fastrand::u64(..)));
                self.open_family(blocking(move || store.create(&id).map(|()| id)).await?).await
            }
        };
        let added = add(&family).await;
        match added {
            Ok(_) => self.registry.bind(name, family),
            Err(_) if is_new => {
                self.abandoned.lock().push(family.id.clone());
                _ = self.clear_abandoned().await;
            }
            Err(_) => {}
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

    /// Checks the limits on models and on memory, with `model` in place of what `name` has now.
    pub(super) fn check_room(&self, name: &str, model: &Model) -> Result<()> {
        let mut others = self.registry.all();
        others.retain(|(other, _)| other != name);
        if others.len() >= self.limits.models {
            let limit = self.limits.models;
            return Err(Code::TooManyModels
                .because(format!("the server has its limit of {limit} models; delete one, or raise limits.models")));
        }
        let used: u64 = others
            .iter()
            .filter_map(|(name, family)| family.member(name).ok())
            .map(|member| member.model.max_bytes())
            .sum();
        if used + model.max_bytes() > self.limits.table_bytes {
            let [needed, used, limit] =
                [model.max_bytes(), used, self.limits.table_bytes].map(|bytes| bytes.div_ceil(1 << 20));
            return Err(Code::TooMuchMemory.because(format!(
                "the model's tables can grow to {needed} MiB, and other models have {used} of the \
                 {limit} allowed; lower bits, delete a model, or raise limits.table_bytes"
            )));
        }
        Ok(())
    }

    /// Deletes a model. Its challengers stay, as ordinary models.
    pub async fn delete_model(self: &Arc<Self>, name: &str) -> Result<()> {
        let (service, name) = (self.clone(), name.to_owned());
        detached(async move {
            let _naming = service.naming.lock().await;
            let family = service.registry.family(&name)?;
            service.remove(&name, &family, &family.pause().await).await
        })
        .await
    }

    /// Takes `name` out of `family`. With the last name the family goes too, which needs no room
    /// on the disk.
    pub(super) async fn remove(&self, name: &str, family: &Arc<Family>, paused: &Paused) -> Result<()> {
        let others: Vec<_> =
            self.registry.all().into_iter().filter(|(other, it)| other != name && Arc::ptr_eq(it, family)).collect();
        if others.is_empty() || family.check_running().is_err() {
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

    pub(super) async fn destroy(&self, family: &Arc<Family>) -> Result<()> {
        let (store, id, is_damaged) = (self.store.clone(), family.id.clone(), family.check_running().is_err());
        let _no_snapshot = family.saving.lock().await;
        Ok(blocking(move || store.destroy(&id, is_damaged)).await?)
    }

    /// Changes `pending` and `shadow_of`.
    pub async fn patch_model(self: &Arc<Self>, name: &str, patch: Patch) -> Result<()> {
        let (service, name) = (self.clone(), name.to_owned());
        detached(async move {
            let _naming = service.naming.lock().await;
            let (family, member) = service.registry.find(&name)?;
            let serving = patch.applied_to(member.serving.clone())?;
            match service.family_of_champion(serving.shadow_of.as_deref())? {
                Some(home) if !Arc::ptr_eq(&home, &family) => service.move_model(&name, &family, home, serving).await,
                _ => control(&family, Control::Serve { name, serving }, None, None).await.map(drop),
            }
        })
        .await
    }

    /// The champion of a model, if it is a challenger.
    pub fn champion_of(&self, name: &str) -> Result<Option<String>> {
        Ok(self.registry.find(name)?.1.serving.shadow_of.clone())
    }

    /// Swaps a challenger's model with its champion's.
    pub async fn promote(&self, name: &str) -> Result<()> {
        control(&self.registry.family(name)?, Control::Promote { name: name.to_owned() }, None, None).await.map(drop)
    }

    /// Stops a model, and its challengers, predicting a class.
    pub async fn retire_class(&self, name: &str, class: String) -> Result<()> {
        control(&self.registry.family(name)?, Control::Retire { name: name.to_owned(), class }, None, None)
            .await
            .map(drop)
    }
}
