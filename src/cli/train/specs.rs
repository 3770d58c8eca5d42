//! The flags that say which models to train.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde_json::{Value, json};

use crate::cli::offline::load_model;
use crate::model::{ClassLimits, MAX_CLASSES, Model, Spec};
use crate::service::Limits;

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct SpecArgs {
    /// What to predict [default: multiclass]
    #[arg(long, value_parser = ["binary", "multiclass", "regression", "multilabel"])]
    task: Option<String>,
    /// A spec, as a JSON or TOML file or as JSON itself. Several are trained side by side, and the best is kept
    #[arg(long, value_name = "FILE")]
    spec: Vec<PathBuf>,
    /// Go on from this model file
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["spec", "bits", "classes", "ignore", "categorical", "text"])]
    resume: Option<PathBuf>,
    /// The table has 2^BITS cells [default: 22]
    #[arg(long)]
    bits: Option<u8>,
    /// The only classes allowed; for a binary task, the negative and then the positive
    #[arg(long, value_name = "A,B", value_delimiter = ',', allow_hyphen_values = true)]
    classes: Vec<String>,
    /// Fields to leave out
    #[arg(long, value_name = "F,G", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Fields of which only the exact value counts
    #[arg(long, value_name = "F,G", value_delimiter = ',')]
    categorical: Vec<String>,
    /// Fields of which only the words count
    #[arg(long, value_name = "F,G", value_delimiter = ',')]
    text: Vec<String>,
}

fn read_spec(path: &Path) -> anyhow::Result<Value> {
    let text = match path.to_str() {
        Some(json) if json.starts_with('{') => json.to_owned(),
        _ => std::fs::read_to_string(path)?,
    };
    let text = text.trim_start_matches('\u{feff}');
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    Ok(if is_toml { toml::from_str(text)? } else { serde_json::from_str(text)? })
}

impl SpecArgs {
    /// Each model with its name.
    pub fn models(&self) -> anyhow::Result<Vec<(String, Model)>> {
        if let Some(path) = &self.resume {
            let model = load_model(path)?;
            let task = json!(model.spec().task);
            ensure!(
                self.task.as_ref().is_none_or(|given| task == *given),
                "{} has the task {task}, which cannot change",
                path.display()
            );
            return Ok(vec![(path.display().to_string(), model)]);
        } else if self.spec.is_empty() {
            return Ok(vec![("model".into(), self.model(json!({"task": "multiclass"}))?)]);
        }
        let from_file = |path: &PathBuf| {
            let model = read_spec(path)
                .and_then(|spec| self.model(spec))
                .with_context(|| format!("the spec {}", path.display()))?;
            Ok((path.display().to_string(), model))
        };
        self.spec.iter().map(from_file).collect()
    }

    /// The flags are laid over the spec.
    fn model(&self, mut json: Value) -> anyhow::Result<Model> {
        if let (Some(spec), Some(task)) = (json.as_object_mut(), &self.task) {
            spec.insert("task".into(), json!(task));
        }
        let mut spec = Spec::from_json(json).map_err(|cause| anyhow!(cause))?;
        spec.bits = self.bits.unwrap_or(spec.bits);
        if !self.classes.is_empty() {
            let as_json = |class: &String| {
                class
                    .parse::<i64>()
                    .ok()
                    .filter(|number| number.to_string() == *class)
                    .map_or(json!(class), Value::from)
            };
            spec.classes = Some(self.classes.iter().map(as_json).collect());
        }
        spec.features.ignore.extend_from_slice(&self.ignore);
        spec.features.categorical.extend_from_slice(&self.categorical);
        spec.features.text.extend_from_slice(&self.text);
        Ok(Model::new(&spec.completed().map_err(|cause| anyhow!(cause))?)?)
    }

    pub fn class_limits(&self, limits: &Limits) -> ClassLimits {
        let has_chosen = self.task.is_some() || !self.spec.is_empty() || self.resume.is_some();
        ClassLimits {
            classes: limits.classes,
            numeric_classes: if has_chosen { MAX_CLASSES } else { ClassLimits::UNDECLARED_NUMERIC },
        }
    }
}
