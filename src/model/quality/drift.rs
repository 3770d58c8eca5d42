//! Notices when the loss rises: cumulative sums (CUSUM) of how far it is above its usual level.
//!
//! The default learner mends a sharp change within dozens of examples, so one sum watches for a
//! short, high burst, and the others for lower and longer rises.

use serde::{Deserialize, Serialize};

/// Each sum's slack and threshold, in deviations of the loss. For the least favourable steady
/// stream, a sum passes its threshold about once in 10^9 examples.
const WATCHES: [(f64, f64); 4] = [(1.0, 20.0), (0.5, 32.0), (0.25, 54.0), (0.12, 125.0)];
/// One example counts as at most this many deviations.
const MAX_DEVIATIONS: f64 = 3.0;
/// A regression mends a jump in a few examples, so that many errors this wild are an event too.
const WILD_RUN: u8 = 4;
const WILD_DEVIATIONS: f64 = 8.0;
/// The usual level is measured over at least the first of these, and about the last.
const WARM_UP: f64 = 300.0;
const MEMORY: f64 = 5000.0;
const KEPT_EVENTS: usize = 50;

/// A time when a model got worse. The loss is log loss, or absolute error for a regression.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct DriftEvent {
    /// The model's count of examples when it was noticed.
    pub examples: u64,
    /// The usual loss before.
    pub loss_before: f64,
    /// The mean loss since the rise began.
    pub loss_after: f64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Watch {
    excess: f64,
    /// The examples and their total loss since `excess` was last 0.
    count: f64,
    loss: f64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Detector {
    count: f64,
    mean: f64,
    variance: f64,
    watches: [Watch; WATCHES.len()],
    wild_run: u8,
    events: Vec<DriftEvent>,
    event_count: u64,
}

impl Detector {
    #[inline(always)]
    pub fn observe(&mut self, examples: u64, loss: f64, is_regression: bool) -> Option<DriftEvent> {
        let (deviation, mut distance) = (self.variance.sqrt(), loss - self.mean);
        if self.count >= WARM_UP {
            let z = distance / deviation.max(0.05 * self.mean).max(1e-300);
            self.wild_run = if is_regression && z > WILD_DEVIATIONS { self.wild_run.saturating_add(1) } else { 0 };
            let z = z.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS);
            for (watch, (slack, threshold)) in self.watches.iter_mut().zip(WATCHES) {
                let excess = watch.excess + z - slack;
                // Multiplying by 0 resets the sums without a branch that could not be predicted.
                let kept = f64::from(excess > 0.0);
                *watch = Watch {
                    excess: kept * excess,
                    count: kept * (watch.count + 1.0),
                    loss: kept * (watch.loss + loss),
                };
                if excess > threshold || self.wild_run >= WILD_RUN {
                    let loss_after = watch.loss / watch.count;
                    return Some(self.raise(DriftEvent { examples, loss_before: self.mean, loss_after }));
                }
            }
            // One wild loss must not deafen the detector.
            if deviation > 0.0 {
                distance = distance.min(50.0 * deviation);
            }
        }
        self.count = (self.count + 1.0).min(MEMORY);
        let rate = 1.0 / self.count;
        self.mean += rate * distance;
        self.variance = (1.0 - rate) * (self.variance + rate * distance * distance);
        None
    }

    /// A new class makes the task harder, which is not the model getting worse.
    pub fn excuse(&mut self) {
        self.watches = Default::default();
    }

    #[cold]
    fn raise(&mut self, event: DriftEvent) -> DriftEvent {
        let mut events = std::mem::take(&mut self.events);
        events.push(event);
        events.drain(..events.len().saturating_sub(KEPT_EVENTS));
        *self = Self { events, event_count: self.event_count.saturating_add(1), ..Self::default() };
        event
    }

    pub fn events(&self) -> (&[DriftEvent], u64) {
        (&self.events, self.event_count)
    }
}
