//! The default learner for classes: a logistic or softmax likelihood.
//!
//! With κ = 1/√(1 + 0.3·v), p the plain probabilities from κ·m and the base rate, and w the example's weight:
//!
//! ```text
//! c = min(1.4·κ²·p·(1 − p), 0.9/v)      D = w / (1 + (w − 1)·v·c)
//! g = D·κ·(y − p)                       h = D·c
//! ```
//!
//! The probabilities that are served come from the [`Mixer`].

use serde::{Deserialize, Serialize};

use super::cells::{self, Cell, Steps, Sums};
use super::forgetting::Forgetting;
use super::importance::Importance;
use super::mixer::{self, Mixer, TERMS, TRACE, Terms};
use crate::features::{Example, Group};
use crate::learners::math::{clip, ln, sigmoid, softmax};
use crate::learners::rule::{Lesson, Output, Rule, Store, Task};
use crate::weights::Cells;

const MAX_FORGETTING: f64 = 0.3;
/// A wrong class that is less likely than this is left alone, which makes many classes cheap.
const NOTICEABLE: f64 = 0.02;
/// The alarm rings when the model has lost this many nats to plain guessing.
const ALARM_NATS: f64 = 30.0;
const ALARM_OVER: f64 = 0.01;

pub struct Classifier {
    pub task: Task,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct State {
    importance: Importance,
    mixer: Mixer,
    forgetting: Forgetting,
    /// The weight of negatives and of positives since the last alarm, if the task is binary.
    outcomes: [f64; 2],
    /// Their log odds. The cells learn what differs from that, so a category never seen starts at
    /// the base rate, and not halfway to even odds.
    base_logit: f64,
    /// Examples since the last alarm.
    age: f64,
    /// A cumulative sum of the loss beyond that of guessing.
    lost_nats: f64,
    /// 1 when the alarm rings, and fading from there.
    alarm: f64,
}

#[derive(Debug, Default)]
pub struct Scratch {
    sums: Sums,
    base_logit: f64,
    kappas: Vec<f64>,
    terms: Vec<Terms>,
    /// The served probabilities, with the rival of a lone class.
    served: Vec<f64>,
    plain: Vec<f64>,
    errors: Vec<f64>,
    steps: Steps,
}

impl Classifier {
    #[inline(always)]
    fn is_softmax(&self) -> bool {
        self.task == Task::Multiclass
    }

    /// A lone class is learned against the class to come, or it would teach nothing.
    #[inline(always)]
    fn with_rival(&self, outputs: usize) -> usize {
        if self.is_softmax() { outputs.max(2) } else { outputs }
    }

    #[inline(always)]
    fn sum(&self, cells: &Cells<'_, Cell>, example: Example<'_>, width: usize, scratch: &mut Scratch) {
        let Scratch { sums, kappas, .. } = scratch;
        sums.compute(cells, example, width);
        let kappa = |variance: f64| 1.0 / (1.0 + 0.3 * variance).sqrt();
        let variances = sums.totals.iter().map(|totals| totals.variance);
        kappas.clear();
        if self.is_softmax() {
            kappas.resize(width, kappa(variances.sum::<f64>() / width as f64));
        } else {
            kappas.extend(variances.map(kappa));
        }
    }

    #[inline(always)]
    fn link(&self, logits: &mut [f64]) {
        match self.is_softmax() {
            true => softmax(logits),
            false => logits.iter_mut().for_each(|logit| *logit = sigmoid(*logit)),
        }
    }

    /// How many nats the served answer lost to an even guess.
    #[inline(always)]
    fn loss_beyond_guessing(&self, served: &[f64], lesson: &Lesson) -> f64 {
        let has = |class| lesson.target.has(class);
        if self.is_softmax() {
            let truth = served.iter().enumerate().find(|&(class, _)| has(class));
            return truth.map_or(0.0, |(_, p)| -ln(served.len() as f64 * p));
        }
        let truths = served.iter().enumerate().map(|(class, &p)| if has(class) { p } else { 1.0 - p });
        -ln(2.0 * truths.sum::<f64>() / served.len() as f64)
    }

    /// Advances the model-wide state. Returns the relative weight, the alarm and the forgetting.
    #[inline(always)]
    fn adapt(
        &self,
        state: &mut State,
        example: Example<'_>,
        lesson: &Lesson,
        scratch: &mut Scratch,
    ) -> (f64, f64, [f32; Group::COUNT]) {
        let weight = state.importance.relative(lesson.weight);
        let (mut slopes, mut means, mut curvatures) = ([0.0; TERMS], [0.0; TERMS], [0.0; TERMS]);
        let mut doubt = 0.0;
        scratch.errors.clear();
        for (class, (&p, terms)) in scratch.served.iter().zip(&scratch.terms).enumerate() {
            let (error, spread) = (f64::from(lesson.target.has(class)) - p, p * (1.0 - p));
            doubt += spread;
            let share = if self.is_softmax() { p } else { spread };
            for term in 0..TERMS {
                slopes[term] += weight * error * terms[term];
                means[term] += p * terms[term];
                curvatures[term] += weight * share * terms[term] * terms[term];
            }
            // The error as it would be without the mixer's own use of the trace.
            scratch.errors.push(weight * (error + state.mixer.gains[TRACE] * terms[TRACE] * spread));
        }
        if self.is_softmax() {
            (0..TERMS).for_each(|term| curvatures[term] -= weight * means[term] * means[term]);
        }
        let information = weight * (doubt * if self.is_softmax() { 2.0 } else { 4.0 }).min(1.0);
        // The mixer remembers the later half of a calm stream, so that its gains settle.
        state.age += 1.0;
        state.mixer.learn(slopes, curvatures, information * (2.0 / state.age).clamp(2e-5, 1e-3));

        let lost = clip(weight * self.loss_beyond_guessing(&scratch.served, lesson), 3.0);
        state.lost_nats = (state.lost_nats + lost - 0.05).max(0.0);
        state.alarm = if state.alarm > ALARM_OVER { 0.95 * state.alarm } else { 0.0 };
        if state.lost_nats > ALARM_NATS {
            (state.lost_nats, state.alarm, state.mixer) = (ALARM_NATS / 2.0, 1.0, Mixer::default());
            (state.outcomes, state.age) = ([0.0; 2], 0.0);
            state.forgetting.raise_to(0.01);
        }
        if self.task == Task::Binary {
            state.outcomes[usize::from(lesson.target.has(0))] += weight;
            state.base_logit = ln((state.outcomes[1] + 1.0) / (state.outcomes[0] + 1.0));
        }
        let (sums, errors) = (&scratch.sums, &scratch.errors);
        (weight, state.alarm, state.forgetting.learn(example, sums, errors, information, MAX_FORGETTING))
    }

    #[inline(always)]
    fn plan_steps(&self, lesson: &Lesson, weight: f64, scratch: &mut Scratch) {
        let Scratch { sums, kappas, plain, steps, base_logit, .. } = scratch;
        plain.clear();
        plain.extend(sums.totals.iter().zip(&*kappas).map(|(totals, kappa)| *base_logit + kappa * totals.mean));
        self.link(plain);
        steps.0.clear();
        let least = if plain.len() > 2 { NOTICEABLE } else { 0.0 };
        for (class, (&p, &totals)) in plain.iter().zip(&sums.totals).enumerate() {
            let is_true = lesson.target.has(class);
            if !is_true && p * weight < least {
                continue;
            }
            let (error, kappa, v) = (f64::from(is_true) - p, kappas[class], totals.variance);
            let c = (1.4 * kappa * kappa * p * (1.0 - p)).min(0.9 / v);
            let mut gain = weight / (1.0 + (weight - 1.0) * v * c);
            if weight > 1.0 {
                // However heavy, one example moves its logit only a little past zero.
                let room = ((*base_logit + kappa * totals.mean).abs() + 3.0) / (v * kappa * kappa * error.abs());
                gain = gain.min(room.max(1.0));
            }
            steps.push(class, plain.len(), gain * kappa * error, gain * c, totals);
        }
    }
}

impl Rule for Classifier {
    type Cell = Cell;
    type State = State;
    type Scratch = Scratch;

    #[inline(always)]
    fn width(&self, outputs: usize) -> usize {
        cells::row_width(self.with_rival(outputs))
    }

    #[inline(always)]
    fn predict(
        &self,
        state: &State,
        cells: &Cells<'_, Cell>,
        example: Example<'_>,
        outputs: usize,
        scratch: &mut Scratch,
        output: &mut Output,
    ) {
        self.sum(cells, example, self.with_rival(outputs), scratch);
        scratch.base_logit = state.base_logit;
        let Scratch { sums, kappas, terms, served, .. } = scratch;
        terms.clear();
        terms.extend(kappas.iter().enumerate().map(|(class, &kappa)| {
            let constant = f64::from(class == 0 && self.task != Task::Multilabel);
            mixer::terms(sums, class, kappa, constant)
        }));
        served.clear();
        served.extend(terms.iter().map(|terms| state.base_logit + state.mixer.mix(terms)));
        output.scores.clear();
        output.scores.extend(served.iter().take(outputs));
        self.link(served);
        output.predictions.clear();
        output.predictions.extend(served.iter().take(outputs).map(|&p| if outputs < served.len() { 1.0 } else { p }));
    }

    #[inline(always)]
    fn learn<'a>(
        &self,
        store: &mut impl Store<'a, Self>,
        example: Example<'_>,
        lesson: &Lesson,
        scratch: &mut Scratch,
        _: &Output,
    ) -> bool {
        let width = scratch.served.len();
        if width == 0 {
            return false;
        }
        let (weight, alarm, forgetting) = store.state(|state| self.adapt(state, example, lesson, scratch));
        if alarm > 0.0 {
            cells::reopen(store, width, alarm, 1.0);
            store.read(|_, cells| self.sum(cells, example, width, scratch));
        }
        self.plan_steps(lesson, weight, scratch);
        for group in Group::ALL {
            cells::apply(store, group, width, &scratch.steps.0, forgetting[group as usize]);
        }
        false
    }

    fn weight(&self, state: &State, scratch: Option<&Scratch>, group: Group, class: usize, cell: &Cell) -> f64 {
        let kappa = scratch.and_then(|scratch| scratch.kappas.get(class)).unwrap_or(&1.0);
        kappa * state.mixer.weight(group, cell)
    }

    fn is_sound(cell: &Cell) -> bool {
        cell.is_sound()
    }
}
