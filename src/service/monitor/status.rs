//! A model's status, as `GET /models/{name}` gives it.

use serde::Serialize;
use serde_json::{Value, json};

use crate::service::family::Member;
use crate::service::{Code, Result, Service};

/// Past this share of cells in use, most new features land on another's cell.
const CROWDED: f64 = 0.75;

/// Something that an operator should look at.
#[derive(Serialize)]
pub struct Warning {
    pub code: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    detail: String,
}

impl Member {
    pub(super) fn warnings(&self, fill: f64) -> Vec<Warning> {
        let (model, spec) = (&self.model, self.model.spec());
        let about_fields = self.fields.lock().warnings(&spec.features, model.examples());
        let mut warnings: Vec<_> = about_fields
            .into_iter()
            .map(|(code, field, detail)| Warning { code, field: Some(field), detail })
            .collect();
        let mut warn = |code, detail: String| warnings.push(Warning { code, field: None, detail });
        if fill > CROWDED && spec.bits < 30 {
            let (percent, more) = (100.0 * fill, (spec.bits + 2).min(30));
            warn(
                "table_full",
                format!(
                    "{percent:.0}% of the table is in use, so features share cells; try a challenger with bits {more}"
                ),
            );
        }
        if model.diverged() > 0 {
            let count = model.diverged();
            warn(
                "diverged",
                format!(
                    "the learner diverged on {count} examples and was kept finite; lower learning_rate, scale the inputs, or use auto"
                ),
            );
        }
        if self.pending.lock().counts.is_full {
            warn(
                "pending_full",
                "examples are not being remembered; raise pending.max_bytes or lower pending.ttl_seconds".into(),
            );
        }
        warnings
    }

    fn status(&self) -> Value {
        let (model, task, fill) = (&self.model, self.model.spec().task, self.model.learner().fill());
        let (quality, classes) = (model.quality().clone(), model.classes());
        let (events, count) = quality.drift_events();
        let mut status = json!({
            "name": self.name,
            "status": if model.diverged() > 0 { "diverged" } else { "ok" },
            "spec": self.spec(),
            "examples": model.examples(),
            "classes": classes.spellings().collect::<Vec<_>>(),
            "quality": {"lifetime": quality.lifetime(task), "recent": quality.recent(task)},
            "drift": {"count": count, "last": events.last()},
            "table_fill": fill,
            "warnings": self.warnings(fill),
        });
        status["fields"] = self.fields.lock().report();
        status["pending"] = json!(self.pending.lock().counts);
        if let Some(champion) = &self.serving.shadow_of {
            status["comparison"] = self.comparison.lock().report(champion);
        }
        status
    }
}

impl Service {
    /// One model's status.
    pub fn status(&self, name: &str) -> Result<Value> {
        Ok(self.registry.find(name)?.1.status())
    }

    /// The status of each model whose name `is_shown` accepts.
    pub fn statuses(&self, is_shown: impl Fn(&str) -> bool) -> Vec<Value> {
        let names = self.registry.all().into_iter().map(|(name, _)| name).filter(|name| is_shown(name));
        let describe = |name: String| match self.status(&name) {
            Err(error) if error.code == Code::ModelStopped => {
                Some(json!({"name": name, "status": "stopped", "detail": error.detail}))
            }
            status => status.ok(),
        };
        names.filter_map(describe).collect()
    }

    /// One model's history of quality, its drift events, and the data of its plots.
    pub fn quality(&self, name: &str) -> Result<Value> {
        let model = &self.registry.find(name)?.1.model;
        let quality = model.quality().clone();
        Ok(quality.details(model.spec().task, &model.classes()))
    }

    /// The lines that a model refused last, newest first.
    pub fn rejections(&self, name: &str) -> Result<Value> {
        self.registry.family(name).map(|_| json!({"rejections": self.telemetry.recent_rejections(name)}))
    }
}
