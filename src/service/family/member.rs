//! A name in a family, and the model that it points to.

use std::sync::Arc;

use parking_lot::Mutex;

use super::pending::Pending;
use crate::model::{Model, PendingSettings, Spec};
use crate::service::entry::Serving;
use crate::service::monitor::{Comparison, FieldWatch};
use crate::service::{Code, Result};

/// Replaced as a whole when the name gets another model or other settings.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    /// The model's permanent id.
    pub id: u64,
    pub model: Arc<Model>,
    pub serving: Serving,
    /// How often the name has changed family. If a crash leaves it in two, the higher count wins.
    pub moves: u64,
    /// Whether it takes no rows, because it is being copied to another family.
    pub is_sealed: bool,
    pub fields: Arc<Mutex<FieldWatch>>,
    pub pending: Arc<Mutex<Pending>>,
    /// For a challenger: how it does against its champion.
    pub comparison: Arc<Mutex<Comparison>>,
}

impl Member {
    pub(super) fn new(name: String, id: u64, model: Arc<Model>, serving: Serving) -> Self {
        let (fields, pending, comparison) = Default::default();
        Self { name, id, model, serving, moves: 0, is_sealed: false, fields, pending, comparison }
    }

    /// The whole spec, as a user would declare it.
    pub fn spec(&self) -> Spec {
        let Serving { pending, shadow_of } = self.serving.clone();
        Spec { pending, shadow_of, ..self.model.spec().clone() }
    }

    pub(super) fn unless_sealed(self: Arc<Self>) -> Result<Arc<Self>> {
        if !self.is_sealed {
            return Ok(self);
        }
        Err(Code::StorageUnavailable.because(format!(
            "\"{}\" is moving to its champion; try again. If that does not end, repeat the PATCH, or send {{}} to call it off",
            self.name
        )))
    }

    pub fn pending_settings(&self) -> PendingSettings {
        self.serving.pending.clone().unwrap_or_default()
    }

    /// Whether replacing the model would lose nothing.
    pub fn is_blank(&self) -> bool {
        self.model.examples() == 0 && self.pending.lock().is_empty()
    }
}
