//! What a user declares about a model.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Classes;
use crate::features::FeatureSettings;
use crate::learners::{Algorithm, LearnerSettings, Task};
use crate::record::excerpt;
use crate::weights::MAX_ROW_CELLS;

/// The most classes that any model can have. Learners read a little past the last one.
pub const MAX_CLASSES: u32 = 16_000;
const _: () = assert!(MAX_CLASSES as usize + 16 <= MAX_ROW_CELLS);

/// A model's declaration. Only `task` is required.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// What the model predicts.
    pub task: Task,
    /// The table has 2^bits cells.
    #[serde(default = "default_bits")]
    pub bits: u8,
    /// The only classes allowed; for a binary task, the negative and then the positive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<Vec<Value>>,
    /// The update rule.
    #[serde(default)]
    pub learner: LearnerSettings,
    /// How values become cells.
    #[serde(default)]
    pub features: FeatureSettings,
    /// How examples wait for their labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<PendingSettings>,
    /// The model whose examples this one learns too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow_of: Option<String>,
}

fn default_bits() -> u8 {
    22
}

/// How remembered examples wait for their labels.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct PendingSettings {
    /// How long an example waits.
    pub ttl_seconds: f64,
    /// What silence means. Without it, an example that gets no label is dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_label: Option<Value>,
    /// The most memory that waiting examples may take.
    pub max_bytes: u64,
}

impl Default for PendingSettings {
    fn default() -> Self {
        Self { ttl_seconds: 3600.0, default_label: None, max_bytes: 1_000_000_000 }
    }
}

impl Spec {
    /// The default spec for a task, not yet complete.
    pub fn new(task: Task) -> Self {
        Self {
            task,
            bits: default_bits(),
            classes: None,
            learner: LearnerSettings::default(),
            features: FeatureSettings::default(),
            pending: None,
            shadow_of: None,
        }
    }

    /// Reads a spec and completes it. An error names the key.
    pub fn from_json(json: Value) -> Result<Self, String> {
        if json.get("task").is_none() {
            return Err("a spec needs a task, as in {\"task\": \"binary\"}; the others are multiclass, regression and multilabel".into());
        }
        let examples = [
            ("learner", r#"{"algorithm": "arow"}"#),
            ("features", r#"{"ngrams": 1}"#),
            ("pending", r#"{"ttl_seconds": 60}"#),
        ];
        if let Some((key, example)) = examples.iter().find(|(key, _)| !(json[key].is_object() || json[key].is_null())) {
            return Err(format!("{key} must be an object, such as {example}"));
        } else if json.get("bits").is_some_and(|bits| bits.as_u64().is_none_or(|bits| bits > u8::MAX.into())) {
            return Err(format!(
                "bits must be a whole number from 10 to 30, not {}",
                excerpt(&json["bits"].to_string())
            ));
        }
        let spec: Self = serde_path_to_error::deserialize(json).map_err(|error| match error.path().to_string() {
            path if path == "." => error.inner().to_string(),
            path => format!("{}: {}", excerpt(&path), error.inner()),
        })?;
        spec.completed()
    }

    /// Fills in defaults, or says why the spec cannot work.
    pub fn completed(mut self) -> Result<Self, String> {
        if !(10..=30).contains(&self.bits) {
            return Err(format!("bits must be from 10 to 30, not {}", self.bits));
        }
        self.learner.complete(self.task)?;
        // Effects on a quantity often multiply, as the hour and the weekday do on demand.
        self.features.complete(self.task == Task::Regression && self.learner.algorithm == Algorithm::Auto)?;
        let classes = Classes::declared(&self)?;
        if let Some(pending) = &self.pending {
            if !(0.001..=1e9).contains(&pending.ttl_seconds) {
                return Err("pending.ttl_seconds must be from 0.001 to 1000000000".into());
            }
            if let Some(label) = &pending.default_label {
                let checked = classes.check(&self, Some(&label.to_string()));
                checked.map_err(|fault| format!("pending.default_label: {fault}"))?;
            }
        }
        Ok(self)
    }

    /// The spec without the parts that can change while a model serves.
    pub fn learning_part(&self) -> Self {
        Self { pending: None, shadow_of: None, ..self.clone() }
    }
}
