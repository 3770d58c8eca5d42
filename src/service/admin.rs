//! Making, changing and deleting models.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::entry::{Control, Serving};
use super::family::{Family, Outcome, Paused};
use super::naming::holding_still;
use super::{Code, Result, Service, detached};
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

/// What a declaration does to a model that exists and has learned nothing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Declaration {
    IfAbsent,
    OrReplace,
}

impl Service {
    /// Creates a model, or replaces one that has learned nothing.
    pub async fn put_model(self: &Arc<Self>, name: &str, spec: Spec) -> Result<Put> {
        let (service, name) = (self.clone(), name.to_owned());
        detached(async move { service.declare(&name, spec, Declaration::OrReplace).await }).await
    }

    pub(super) async fn declare(self: &Arc<Self>, name: &str, spec: Spec, how: Declaration) -> Result<Put> {
        check_name(name)?;
        let _naming = self.naming.lock().await;
        match self.declare_once(name, spec.clone(), how).await {
            // Another node made it meanwhile, perhaps with the same spec.
            Err(error) if error.code == Code::ModelExists && self.store.is_shared() => {
                self.declare_once(name, spec, how).await
            }
            put => put,
        }
    }

    async fn declare_once(self: &Arc<Self>, name: &str, spec: Spec, how: Declaration) -> Result<Put> {
        self.agree_on([Some(name), spec.shadow_of.as_deref()].into_iter().flatten()).await?;
        let current = self.registry.family(name).ok();
        if (how == Declaration::IfAbsent && self.registry.find(name).is_ok())
            || current.as_ref().map(|family| family.check_declaration(name, &spec)).transpose()? == Some(Put::Unchanged)
        {
            return Ok(Put::Unchanged);
        }
        let model = Model::new(&spec).map(Arc::new).map_err(|error| {
            Code::TooMuchMemory.because(format!("the table cannot be allocated ({error}); lower bits"))
        })?;
        self.check_room(name, &model)?;
        let home = self.family_of_champion(spec.shadow_of.as_deref())?.or(current.clone());
        home.iter().try_for_each(|home| home.check_fit(name, &model, &Serving::of(&spec)))?;
        // A node that died while making a challenger has left it without a name, and in the way.
        if let (None, Some(home)) = (&current, &home)
            && home.is_shared
            && home.check_declaration(name, &spec).is_err()
        {
            control(home, Control::Delete { name: name.to_owned() }, None, None).await?;
        }
        let create = Control::Create { name: name.to_owned(), id: fastrand::u64(..), spec: Box::new(spec.clone()) };
        let add = async |family: &Arc<Family>| control(family, create, Some(model), None).await;
        match (current, home) {
            (Some(current), Some(home)) if !Arc::ptr_eq(&current, &home) => {
                // It has learned nothing, so a crash between these two steps loses nothing.
                let leave = async |paused: &Paused| {
                    current.check_declaration(name, &spec)?;
                    current.check_can_leave(name)?;
                    self.remove(name, &current, paused).await
                };
                holding_still(name, &current, leave).await?;
                self.found(name, None, Some(home), add).await.map(|_| Put::Changed)
            }
            (current, home) => self.found(name, current.as_ref(), home, add).await,
        }
    }

    pub(super) fn family_of_champion(&self, champion: Option<&str>) -> Result<Option<Arc<Family>>> {
        let missing = |name| {
            Code::InvalidSpec
                .because(format!("shadow_of \"{}\": there is no such model; see GET /models", excerpt(name)))
        };
        champion.map(|name| self.registry.family(name).map_err(|_| missing(name))).transpose()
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
            service.agree_on([&*name]).await?;
            let family = service.registry.family(&name)?;
            service.remove(&name, &family, &family.pause().await).await
        })
        .await
    }

    /// Changes `pending` and `shadow_of`.
    pub async fn patch_model(self: &Arc<Self>, name: &str, patch: Patch) -> Result<()> {
        let (service, name) = (self.clone(), name.to_owned());
        detached(async move {
            let _naming = service.naming.lock().await;
            service
                .agree_on([Some(&*name), patch.shadow_of.as_ref().and_then(Option::as_deref)].into_iter().flatten())
                .await?;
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
