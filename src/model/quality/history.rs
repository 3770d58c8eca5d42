//! Quality over a model's whole life in a bounded list: fine of late, and coarser further back.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{RECENT, Scored, Totals, ranking};
use crate::learners::Task;

const MAX_POINTS: usize = 200;
const FIRST_BLOCK: u64 = 50;

/// A block of consecutive examples.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Point {
    /// The model's count of examples at the block's end.
    end: u64,
    count: u64,
    model: Totals,
    baseline: Totals,
    /// The weighted sum of the AUCs of the block's parts, and the weight of those that have one.
    auc: [f64; 2],
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct History {
    points: Vec<Point>,
    open: Point,
}

impl History {
    /// Adds the example that ends `recent`. Returns whether it closed a block.
    #[inline(always)]
    pub fn add(&mut self, examples: u64, model: &Scored, baseline: &Scored, recent: &VecDeque<Scored>) -> bool {
        self.open.model.add(model);
        self.open.baseline.add(baseline);
        self.open.count += 1;
        let is_full = self.open.count >= (examples / 20).clamp(FIRST_BLOCK, RECENT as u64);
        if is_full {
            self.close(examples, recent);
        }
        is_full
    }

    fn close(&mut self, examples: u64, recent: &VecDeque<Scored>) {
        let mut point = Point { end: examples, ..std::mem::take(&mut self.open) };
        let auc = ranking::auc(recent.iter().rev().take(point.count as usize));
        if auc.is_finite() {
            point.auc = [auc * point.model.weight, point.model.weight];
        }
        self.points.push(point);
        if self.points.len() <= MAX_POINTS {
            return;
        }
        // Joins the two neighbours that are smallest for their age.
        let cost = |at: usize| {
            let (first, second) = (&self.points[at], &self.points[at + 1]);
            (first.count as f64 + second.count as f64) / (examples as f64 - second.end as f64 + 1.0).sqrt()
        };
        let costs = (0..self.points.len() - 1).map(|at| (at, cost(at)));
        let at = costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(at, _)| at);
        let earlier = self.points.remove(at);
        let joined = &mut self.points[at];
        joined.count = joined.count.saturating_add(earlier.count);
        joined.model.merge(&earlier.model);
        joined.baseline.merge(&earlier.baseline);
        joined.auc = [joined.auc[0] + earlier.auc[0], joined.auc[1] + earlier.auc[1]];
    }

    pub fn report(&self, task: Task, has_auc: bool) -> Vec<Value> {
        let report = |point: &Point| {
            let [model, baseline] =
                [(point.model, point.auc[0] / point.auc[1]), (point.baseline, 0.5)].map(|(totals, auc)| {
                    let mut metrics = totals.metrics(task, has_auc.then_some(auc));
                    metrics.0.extend(totals.calibration());
                    metrics
                });
            json!({"examples": point.end, "count": point.count, "model": model, "baseline": baseline})
        };
        self.points.iter().map(report).collect()
    }

    pub fn is_sound(&self) -> bool {
        self.points.len() <= MAX_POINTS && self.open.count <= RECENT as u64
    }
}
