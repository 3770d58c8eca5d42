//! The server's settings: the compiled-in defaults, then a file, then `LEARND_*` variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use toml::{Table, Value};

use crate::cluster::NatsSettings;
use crate::http::Key;
use crate::model::{MAX_CLASSES, Spec};
use crate::service::{Limits, SnapshotSettings};

const DEFAULTS: &str = include_str!("../../config/default.toml");
/// Variables that are read elsewhere.
const OTHER_VARIABLES: [&str; 3] = ["LEARND_CONFIG", "LEARND_URL", crate::cpu::BASELINE_VARIABLE];

/// All settings. `config/default.toml` explains each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Config {
    pub listen: String,
    pub data_dir: PathBuf,
    pub api_key: String,
    pub keys: Vec<Key>,
    pub allow_no_key: bool,
    pub allowed_hosts: Vec<String>,
    pub drain_seconds: f64,
    pub log: LogSettings,
    pub tls: TlsSettings,
    pub nats: NatsSettings,
    pub snapshots: SnapshotSettings,
    pub limits: Limits,
    pub models: BTreeMap<String, Spec>,
    /// The `LEARND_*` variables that name no setting.
    #[serde(skip)]
    pub unknown_variables: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogSettings {
    pub format: LogFormat,
    pub level: String,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Plain,
    Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// An error names a line and never quotes it, since it may hold a key.
fn read_file(path: &Path) -> anyhow::Result<Table> {
    let text = std::fs::read_to_string(path)?;
    text.parse().map_err(|error: toml::de::Error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        anyhow!("line {line}: {}", error.message())
    })
}

/// The setting that a variable names, without its prefix.
fn setting<'a>(settings: &'a mut Table, name: &str) -> Option<&'a mut Value> {
    settings.iter_mut().filter(|(key, value)| !(*key == "models" && value.is_table())).find_map(|(key, value)| {
        match value {
            Value::Table(section) => {
                setting(section, name.strip_prefix(key.as_str())?.strip_prefix('_')?.trim_start_matches('_'))
            }
            _ => (key == name).then_some(value),
        }
    })
}

impl Config {
    /// Reads the settings, and checks that they can work.
    pub fn load(file: Option<&Path>, variables: impl Iterator<Item = (String, String)>) -> anyhow::Result<Self> {
        let mut settings: Table = DEFAULTS.parse()?;
        let own = file.map(|path| read_file(path).with_context(|| format!("cannot read {}", path.display())));
        for (key, value) in own.transpose()?.unwrap_or_default() {
            match (settings.get_mut(&key), value) {
                (Some(Value::Table(section)), Value::Table(changes)) => section.extend(changes),
                (_, value) => _ = settings.insert(key, value),
            }
        }
        let mut unknown_variables = Vec::new();
        for (variable, text) in variables.filter(|(variable, _)| !OTHER_VARIABLES.contains(&variable.as_str())) {
            let Some(name) = variable.strip_prefix("LEARND_") else { continue };
            ensure!(name != "API_KEY" || !text.is_empty(), "LEARND_API_KEY is empty; set a key, or unset the variable");
            match setting(&mut settings, &name.to_lowercase()) {
                Some(Value::String(value)) => *value = text,
                Some(value @ Value::Array(_)) if !text.starts_with('[') => {
                    *value = text.split(',').map(str::trim).collect::<Vec<_>>().into()
                }
                Some(value) => {
                    *value = text.parse().map_err(|_| anyhow!("{variable} must be a TOML {}", value.type_str()))?
                }
                None => unknown_variables.push(variable),
            }
        }
        let config = serde_path_to_error::deserialize(settings).map_err(
            |error: serde_path_to_error::Error<toml::de::Error>| {
                let (path, message) = (error.path().to_string(), error.inner().message());
                match message.split_once(", expected") {
                    // What was found instead may be a key.
                    Some((_, expected))
                        if path.starts_with("keys") || path.starts_with("nats.") || path == "api_key" =>
                    {
                        anyhow!("the setting {path} is wrong: expected{expected}")
                    }
                    _ => anyhow!("the setting {path} is wrong: {message}"),
                }
            },
        )?;
        Self { unknown_variables, ..config }.checked()
    }

    fn checked(mut self) -> anyhow::Result<Self> {
        for (name, spec) in &mut self.models {
            *spec = spec.clone().completed().map_err(|cause| anyhow!("models.{name}: {cause}"))?;
        }
        if !self.api_key.is_empty() {
            self.keys.push(Key::all_powerful(self.api_key.clone()).map_err(|cause| anyhow!("api_key: {cause}"))?);
        }
        let limits = &mut self.limits;
        let ranges = [
            ("drain_seconds", self.drain_seconds, 0.0, 1e6),
            ("snapshots.interval_seconds", self.snapshots.interval_seconds, 0.001, 1e9),
            ("snapshots.keep", self.snapshots.keep as f64, 1.0, 1e6),
            ("limits.body_bytes", limits.body_bytes as f64, 1.0, f64::from(1 << 28)),
            ("limits.buffered_bytes", limits.buffered_bytes as f64, limits.body_bytes as f64, 1e12),
            ("limits.line_bytes", limits.line_bytes as f64, 1.0, f64::from(1 << 28)),
            ("limits.nesting", limits.nesting as f64, 2.0, 256.0),
            ("limits.features", limits.features as f64, 1.0, 1e8),
            ("limits.classes", limits.classes.into(), 1.0, MAX_CLASSES.into()),
            ("limits.streams", limits.streams as f64, 1.0, 1e6),
            ("limits.connections", limits.connections as f64, 1.0, 1e7),
            ("limits.header_seconds", limits.header_seconds, 0.001, 1e6),
            ("limits.stall_seconds", limits.stall_seconds, 0.001, 1e6),
        ];
        if let Some((name, value, low, high)) =
            ranges.into_iter().find(|&(_, value, low, high)| !(low..=high).contains(&value))
        {
            bail!("the setting {name} must be from {low} to {high}, not {value}");
        }
        if limits.table_bytes == 0 {
            let mut system =
                sysinfo::System::new().context("the size of the memory is unknown; set limits.table_bytes")?;
            system.refresh_memory();
            limits.table_bytes =
                system.cgroup_limits().map_or(u64::MAX, |cgroup| cgroup.total_memory).min(system.total_memory());
        }
        Ok(self)
    }
}
