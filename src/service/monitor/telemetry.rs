//! Prometheus metrics. Events are counted as they happen, and the rest is read at each scrape.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry,
    TextEncoder,
};
use serde::Serialize;

use crate::model::Admitted;
use crate::model::quality::DriftEvent;
use crate::record::Rejection;
use crate::service::family::{Family, Member};
use crate::service::{Service, unix_seconds};

const KEPT_REJECTIONS: usize = 20;
const VALID: &str = "a metric's name and labels are constants, and valid";

#[derive(Clone, Serialize)]
pub struct RecentRejection {
    unix_seconds: f64,
    #[serde(flatten)]
    rejection: Rejection,
}

/// The counters of one server.
pub struct Telemetry {
    registry: Registry,
    requests: IntCounterVec,
    latency: HistogramVec,
    learned: IntCounterVec,
    rejected: IntCounterVec,
    predicted: IntCounterVec,
    drifts: IntCounterVec,
    snapshot_seconds: Histogram,
    snapshot_failures: IntCounter,
    rejections: Mutex<HashMap<String, VecDeque<RecentRejection>>>,
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<C>) -> C {
    let collector = collector.expect(VALID);
    registry.register(Box::new(collector.clone())).expect(VALID);
    collector
}

fn buckets(name: &str, help: &str, first: f64, count: usize) -> HistogramOpts {
    HistogramOpts::new(name, help).buckets(prometheus::exponential_buckets(first, 2.0, count).expect(VALID))
}

impl Default for Telemetry {
    fn default() -> Self {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let latency = buckets("learnd_http_request_duration_seconds", "Time until a response starts.", 25e-6, 20);
        let snapshots = buckets("learnd_snapshot_duration_seconds", "Time to copy and write a snapshot.", 0.002, 16);
        Self {
            requests: counter("learnd_http_requests_total", "HTTP requests answered.", &["route", "method", "status"]),
            latency: register(&registry, HistogramVec::new(latency, &["route"])),
            learned: counter("learnd_examples_learned_total", "Examples learned.", &["model"]),
            rejected: counter("learnd_examples_rejected_total", "Lines and examples refused.", &["model"]),
            predicted: counter("learnd_predictions_total", "Examples predicted without being learned.", &["model"]),
            drifts: counter("learnd_drift_events_total", "Times that a model was found to have got worse.", &["model"]),
            snapshot_seconds: register(&registry, Histogram::with_opts(snapshots)),
            snapshot_failures: register(
                &registry,
                IntCounter::new("learnd_snapshot_failures_total", "Snapshots that failed."),
            ),
            rejections: Mutex::default(),
            registry,
        }
    }
}

impl Telemetry {
    /// Counts a request. `route` is a pattern, never a user's path.
    #[inline]
    pub fn count_request(&self, route: &str, method: &str, status: &str, duration: Duration) {
        self.requests.with_label_values(&[route, method, status]).inc();
        self.latency.with_label_values(&[route]).observe(duration.as_secs_f64());
    }

    pub(in crate::service) fn count_learned(&self, model: &str, admitted: &Admitted, drift: Option<DriftEvent>) {
        self.learned.with_label_values(&[model]).inc_by(admitted.weighty_count());
        if let Some(DriftEvent { examples, loss_before, loss_after }) = drift {
            self.drifts.with_label_values(&[model]).inc();
            tracing::warn!(model, examples, loss_before, loss_after, "drift: the model has got worse");
        }
    }

    pub(in crate::service) fn count_predicted(&self, model: &str, count: usize) {
        self.predicted.with_label_values(&[model]).inc_by(count as u64);
    }

    pub(in crate::service) fn count_rejected(&self, model: &str, rejected: &[Rejection]) {
        if rejected.is_empty() {
            return;
        }
        self.rejected.with_label_values(&[model]).inc_by(rejected.len() as u64);
        let mut all = self.rejections.lock();
        let recent = all.entry(model.to_owned()).or_default();
        for rejection in &rejected[rejected.len().saturating_sub(KEPT_REJECTIONS)..] {
            recent.push_front(RecentRejection { unix_seconds: unix_seconds(), rejection: rejection.clone() });
        }
        recent.truncate(KEPT_REJECTIONS);
    }

    /// `None` for one that failed.
    pub(in crate::service) fn count_snapshot(&self, duration: Option<Duration>) {
        match duration {
            Some(duration) => self.snapshot_seconds.observe(duration.as_secs_f64()),
            None => self.snapshot_failures.inc(),
        }
    }

    pub(super) fn recent_rejections(&self, model: &str) -> VecDeque<RecentRejection> {
        self.rejections.lock().get(model).cloned().unwrap_or_default()
    }

    /// Drops the series of a model that was deleted.
    pub(in crate::service) fn forget(&self, model: &str) {
        self.by_model().iter().for_each(|counter| _ = counter.remove_label_values(&[model]));
        self.rejections.lock().remove(model);
    }

    fn by_model(&self) -> [&IntCounterVec; 4] {
        [&self.learned, &self.rejected, &self.predicted, &self.drifts]
    }
}

/// The metrics that are read at one scrape. A name that ends in `_total` is a counter.
#[derive(Default)]
struct Scrape {
    registry: Registry,
    gauges: HashMap<String, GaugeVec>,
    counters: HashMap<String, CounterVec>,
}

impl Scrape {
    fn set(&mut self, name: &str, help: &str, labels: &[(&str, &str)], value: f64) {
        let (keys, values): (Vec<&str>, Vec<&str>) = labels.iter().copied().unzip();
        let (name, registry) = (format!("learnd_{name}"), &self.registry);
        let options = || Opts::new(&name, help);
        if name.ends_with("_total") {
            let counter = self
                .counters
                .entry(name.clone())
                .or_insert_with(|| register(registry, CounterVec::new(options(), &keys)));
            counter.with_label_values(&values).inc_by(value);
        } else if value.is_finite() {
            let gauge =
                self.gauges.entry(name.clone()).or_insert_with(|| register(registry, GaugeVec::new(options(), &keys)));
            gauge.with_label_values(&values).set(value);
        }
    }

    fn family(&mut self, name: &str, family: &Family) {
        let (labels, progress) = ([("model", name)], *family.progress.lock());
        let is_stopped = family.check_running().is_err();
        self.set(
            "model_stopped",
            "1 if the model's files are damaged and it serves nothing.",
            &labels,
            is_stopped.into(),
        );
        let is_writable = family.log().is_some() && family.trouble().is_none();
        self.set("log_writable", "0 while the model's log cannot be written.", &labels, is_writable.into());
        self.set(
            "log_unsaved_bytes",
            "Size of the log since the last snapshot.",
            &labels,
            progress.unsaved_bytes as f64,
        );
        if let Some(lag) = family.log().map(|log| log.lag()) {
            self.set(
                "log_lag_messages",
                "Messages known to be in the log and not yet applied here.",
                &labels,
                lag.messages as f64,
            );
            self.set(
                "log_lag_seconds",
                "How long this node may have been missing entries.",
                &labels,
                lag.time.as_secs_f64(),
            );
        }
        if let Some(saved_at) = progress.saved_at {
            self.set(
                "snapshot_age_seconds",
                "Time since the last snapshot.",
                &labels,
                (unix_seconds() - saved_at).max(0.0),
            );
        }
    }

    fn member(&mut self, member: &Member) {
        let (labels, model) = ([("model", member.name.as_str())], &member.model);
        let (task, fill, pending) = (model.spec().task, model.learner().fill(), member.pending.lock().counts);
        self.set(
            "model_examples",
            "Examples that the model has learned in its life.",
            &labels,
            model.examples() as f64,
        );
        self.set("model_classes", "Classes that the model knows.", &labels, model.classes().spellings().count() as f64);
        self.set("table_fill_ratio", "Share of the weight table in use.", &labels, fill);
        self.set(
            "diverged_examples_total",
            "Examples on which the learner diverged.",
            &labels,
            model.diverged() as f64,
        );
        self.set("pending_examples", "Remembered examples that wait to be learned.", &labels, pending.waiting as f64);
        self.set("pending_bytes", "Memory that remembered examples take.", &labels, pending.bytes as f64);
        self.set(
            "pending_expired_total",
            "Remembered examples dropped for want of a label.",
            &labels,
            pending.expired as f64,
        );
        self.set("pending_refused_total", "Examples not remembered for want of room.", &labels, pending.refused as f64);
        let windows = {
            let quality = model.quality();
            [("lifetime", quality.lifetime(task)), ("recent", quality.recent(task))]
        };
        for (window, metrics) in windows {
            for (metric, value) in metrics.0 {
                let help = "Test-then-train quality, over the model's life or its last 1000 examples.";
                self.set(&format!("model_{metric}"), help, &[labels[0], ("window", window)], value);
            }
        }
        let warnings = member.warnings(fill);
        for code in ["unseen_field", "missing_field", "unmatched_name", "table_full", "diverged", "pending_full"] {
            let count = warnings.iter().filter(|warning| warning.code == code).count();
            self.set("model_warnings", "Warnings in the model's status.", &[labels[0], ("code", code)], count as f64);
        }
        if let Some(champion) = &member.serving.shadow_of {
            let (help, difference) =
                ("The challenger's recent loss minus its champion's.", member.comparison.lock().difference());
            self.set("challenger_loss_difference", help, &[labels[0], ("champion", champion)], difference);
        }
    }
}

impl Service {
    /// All metrics, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        let mut scrape = Scrape::default();
        scrape.set("build_info", "The version of learnd.", &[("version", env!("CARGO_PKG_VERSION"))], 1.0);
        scrape.set("ready", "1 if the server has recovered and can write.", &[], self.readiness().is_ok().into());
        for (name, family) in self.registry.all() {
            // A series that starts at 0 lets a rate show its first event.
            self.telemetry.by_model().iter().for_each(|counter| drop(counter.with_label_values(&[&name])));
            scrape.family(&name, &family);
            family.member(&name).iter().for_each(|member| scrape.member(member));
        }
        let families = [self.telemetry.registry.gather(), scrape.registry.gather()].concat();
        TextEncoder::new().encode_to_string(&families).expect(VALID)
    }
}
