//! The default learner for numbers: a Gaussian likelihood, which is a diagonal Kalman filter.
//!
//! The prediction is offset + scale·T·F. With r the error of m alone, in units of the scale:
//!
//! ```text
//! h = min(w / (w·v + 1), 0.9/v)      g = h·r
//! ```
//!
//! An envelope around recent errors keeps a wild label from counting for more than a large one.

use serde::{Deserialize, Serialize};

use super::cells::{self, Cell, Step, Sums};
use super::forgetting::Forgetting;
use super::importance::Importance;
use super::jumps::{Jumps, Refit, Verdict};
use super::mixer::{self, CONSTANT, MEAN, Mixer, TRACE, Terms};
use crate::features::{Example, Group};
use crate::learners::math::clip;
use crate::learners::rule::{Lesson, Output, Rule, Store};
use crate::weights::Cells;

const MAX_FORGETTING: f64 = 0.001;
/// Larger labels count as this.
const MAX_LABEL: f64 = 1e100;
const ALARM_OVER: f64 = 0.01;

/// The groups whose cells cannot extrapolate.
const LOCAL_GROUPS: [Group; 2] = [Group::Bins, Group::Crosses];

pub struct Regressor;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct State {
    importance: Importance,
    mixer: Mixer,
    forgetting: Forgetting,
    jumps: Jumps,
    first_labels: Vec<f64>,
    offset: f64,
    /// The unit of the cells' means. 0 until two errors have shown the labels' size.
    scale: f64,
    first_error: f64,
    /// The size of the largest recent errors.
    envelope: f64,
    error_variance: f64,
    /// Examples since the errors last changed their size.
    steady_count: f64,
    count: f64,
    /// 1 when the rule has changed, and fading from there.
    alarm: f64,
}

#[derive(Debug, Default)]
pub struct Scratch {
    sums: Sums<true>,
    terms: Terms,
}

/// What one example does to the cells.
struct Plan {
    error: f64,
    weight: f64,
    count: f64,
    alarm: f64,
    forgetting: [f32; Group::COUNT],
}

impl State {
    #[inline(always)]
    fn predict(&self, terms: &Terms) -> f64 {
        clip(self.offset + self.scale * self.mixer.mix(terms), MAX_LABEL)
    }

    /// Settles the offset and the scale. Returns whether the cells can learn yet.
    fn warm_up(&mut self, label: f64) -> bool {
        if self.first_labels.len() < 3 {
            self.first_labels.push(label);
            self.first_labels.sort_by(f64::total_cmp);
            self.offset = match self.first_labels[..] {
                [low, high] if low.abs() < high.abs() => low,
                [_, middle, ..] => middle,
                _ => label,
            };
            if self.first_labels.len() < 3 {
                return false;
            }
            // The two labels beside the median are the first errors.
            let errors = [0, 2].map(|end| (self.first_labels[end] - self.offset).abs());
            errors.into_iter().for_each(|error| self.note_first_error(error));
        } else {
            self.note_first_error((label - self.offset).abs());
        }
        self.scale != 0.0
    }

    fn note_first_error(&mut self, error: f64) {
        if error > 0.0 && self.first_error > 0.0 {
            (self.scale, self.envelope) = (error.min(self.first_error).max(1e-100), 1.0);
        }
        self.first_error = self.first_error.max(error);
    }

    /// Returns the error to learn from, and the factor by which to trust it less.
    fn envelop(&mut self, error: f64, trust: f64) -> (f64, f64) {
        if error.abs() > 2.0 * self.envelope {
            self.envelope = (2.0 * self.envelope).clamp(1e-12, 1e15);
            return (self.envelope.copysign(error), self.envelope / error.abs());
        }
        let decay = (2.0 / (self.steady_count + 3.0)).max(0.002);
        self.envelope = (self.envelope * (1.0 - decay)).max(error.abs() * trust);
        (error, 1.0)
    }

    #[inline(always)]
    fn plan(&mut self, example: Example<'_>, lesson: &Lesson, scratch: &Scratch) -> Option<Plan> {
        let label = clip(lesson.target.signed(0), MAX_LABEL);
        let weight = self.importance.relative(lesson.weight);
        if self.scale == 0.0 && !self.warm_up(label) {
            return None;
        }
        if example.trust() == 1.0 {
            match self.jumps.observe(self.predict(&scratch.terms), label) {
                Verdict::Learn => {}
                Verdict::Wait => return None,
                Verdict::Refit(refit) => {
                    self.refit(refit);
                    return None;
                }
            }
        }
        let terms = &scratch.terms;
        let (error, doubt) = self.envelop((label - self.offset) / self.scale - terms[MEAN], example.trust());
        let trust = example.trust() * doubt;
        if trust < 1e-6 {
            return None;
        }
        let weight = weight * trust;
        (self.count, self.steady_count) = (self.count + 1.0, self.steady_count + 1.0);
        let rate = trust * (1.0 / self.steady_count).max(0.003);
        self.error_variance = (self.error_variance + rate * (error * error - self.error_variance)).max(1e-40);

        let served_error = error + terms[MEAN] - self.mixer.mix(terms);
        let untraced_error = served_error + self.mixer.gains[TRACE] * terms[TRACE];
        let precision = weight / self.error_variance;
        let mut free = *terms;
        (free[MEAN], free[CONSTANT]) = (0.0, 0.0);
        self.mixer.learn(free.map(|f| precision * served_error * f), free.map(|f| precision * f * f), 0.001 * weight);
        let errors = [weight * untraced_error / self.error_variance.sqrt()];
        let forgetting = self.forgetting.learn(example, &scratch.sums, &errors, weight, MAX_FORGETTING);
        self.alarm = if self.alarm > ALARM_OVER { 0.95 * self.alarm } else { 0.0 };
        Some(Plan { error, weight, count: self.count, alarm: self.alarm, forgetting })
    }

    /// Makes every prediction `line` of what it was, without touching a cell.
    fn refit(&mut self, Refit { line, centre, error, is_new_rule }: Refit) {
        // The cells must be able to hold errors of the new size, but what they hold already must not
        // be blown up to make room.
        let least = (1e-9 * error).min(self.scale.abs()).max(1e-14 * error);
        let size = (line.factor * self.scale).abs().max(least).clamp(1e-100, MAX_LABEL);
        let scale = size.copysign(line.factor * self.scale);
        self.offset = clip(line.of(centre) + (self.offset - centre) / self.scale * scale, MAX_LABEL);
        self.scale = scale;
        self.envelope = (3.0 * error / size).clamp(1e-12, 1e15);
        self.steady_count = 0.0;
        self.forgetting.forget_sizes();
        if is_new_rule {
            self.alarm = 1.0;
        }
    }
}

impl Rule for Regressor {
    type Cell = Cell;
    type State = State;
    type Scratch = Scratch;

    #[inline(always)]
    fn row_bytes(&self, _: usize) -> usize {
        cells::row_bytes(1)
    }

    #[inline(always)]
    fn predict(
        &self,
        state: &State,
        cells: &Cells<'_, Cell>,
        example: Example<'_>,
        _: usize,
        scratch: &mut Scratch,
        output: &mut Output,
    ) {
        scratch.sums.compute(cells, example, 1);
        scratch.terms = mixer::terms(&scratch.sums, 0, 1.0, 0.0);
        let prediction = clip(state.jumps.correction.of(state.predict(&scratch.terms)), MAX_LABEL);
        for answer in [&mut output.scores, &mut output.predictions] {
            answer.clear();
            answer.push(prediction);
        }
    }

    #[inline(always)]
    fn learn(
        &self,
        store: &mut impl Store<Self>,
        example: Example<'_>,
        lesson: &Lesson,
        scratch: &mut Scratch,
        _: &Output,
    ) -> bool {
        let Some(plan) = store.state(
            #[inline(always)]
            |state| state.plan(example, lesson, scratch),
        ) else {
            return false;
        };
        if plan.alarm > 0.0 {
            cells::reopen(store, 1, plan.alarm, f64::INFINITY);
            store.read(|_, cells| scratch.sums.compute(cells, example, 1));
        }
        let (totals, [bins, crosses]) = (scratch.sums.totals[0], LOCAL_GROUPS.map(|group| scratch.sums.of(group, 0)));
        let h = (plan.weight / (plan.weight * totals.variance + 1.0)).min(0.9 / totals.variance);
        let step = Step::new(0, h * plan.error, h, totals);
        // The other cells slowly take over what they can explain.
        let other_variance = (totals.variance - f64::from(bins.variance + crosses.variance)).max(0.0);
        let handover = f64::from(bins.mean + crosses.mean) * h.min(30.0 / (plan.count * other_variance));
        let outside_bins = Step { mean: Step::new(0, h * plan.error + handover, h, totals).mean, ..step };
        let steps = Group::ALL
            .map(|group| std::slice::from_ref(if LOCAL_GROUPS.contains(&group) { &step } else { &outside_bins }));
        cells::apply(store, example, 1, &steps, &plan.forgetting);
        false
    }

    fn weight(&self, state: &State, _: Option<&Scratch>, group: Group, _: usize, cell: &Cell) -> f64 {
        state.jumps.correction.factor * state.scale * state.mixer.weight(group, cell)
    }

    fn is_sound(cell: &Cell) -> bool {
        cell.is_sound()
    }
}
