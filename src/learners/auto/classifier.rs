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

use super::cells::{self, Cell, Step, Sums};
use super::forgetting::Forgetting;
use super::importance::Importance;
use super::mixer::{self, Mixer, TERMS, TRACE, Terms};
use super::per_output::PerOutput;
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

/// `ONE` is for a binary task, which has one output.
pub struct Classifier<const ONE: bool> {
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
pub struct Scratch<const ONE: bool> {
    sums: Sums<ONE>,
    base_logit: f64,
    kappas: PerOutput<f64, ONE>,
    terms: PerOutput<Terms, ONE>,
    /// The served probabilities, with the rival of a lone class.
    served: PerOutput<f64, ONE>,
    plain: PerOutput<f64, ONE>,
    errors: PerOutput<f64, ONE>,
    steps: Vec<Step>,
}

impl<const ONE: bool> Classifier<ONE> {
    #[inline(always)]
    fn is_softmax(&self) -> bool {
        !ONE && self.task == Task::Multiclass
    }

    /// A lone class is learned against the class to come, or it would teach nothing.
    #[inline(always)]
    fn with_rival(&self, outputs: usize) -> usize {
        if self.is_softmax() { outputs.max(2) } else { outputs }
    }

    #[inline(always)]
    fn sum(&self, cells: &Cells<'_, Cell>, example: Example<'_>, width: usize, scratch: &mut Scratch<ONE>) {
        let Scratch { sums, kappas, .. } = scratch;
        sums.compute(cells, example, width);
        let kappa = |variance: f64| 1.0 / (1.0 + 0.3 * variance).sqrt();
        if self.is_softmax() {
            let shared = kappa(sums.totals.iter().map(|totals| totals.variance).sum::<f64>() / width as f64);
            kappas.set(width, |_| shared);
        } else {
            kappas.set(width, |class| kappa(sums.totals[class].variance));
        }
    }

    #[inline(always)]
    fn link(&self, logits: &mut [f64]) {
        match self.is_softmax() {
            true => softmax(logits),
            false => {
                for logit in logits {
                    *logit = sigmoid(*logit);
                }
            }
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
        let truths = served.iter().enumerate().map(|(class, &p)| (f64::from(!has(class)) - p).abs());
        -ln(2.0 * truths.sum::<f64>() / served.len() as f64)
    }

    /// Advances the model-wide state. Returns the relative weight, the alarm and the forgetting.
    #[inline(always)]
    fn adapt(
        &self,
        state: &mut State,
        example: Example<'_>,
        lesson: &Lesson,
        scratch: &mut Scratch<ONE>,
    ) -> (f64, f64, [f32; Group::COUNT]) {
        let weight = state.importance.relative(lesson.weight);
        let (mut slopes, mut means, mut curvatures) = ([0.0; TERMS], [0.0; TERMS], [0.0; TERMS]);
        let mut doubt = 0.0;
        scratch.errors.resize(scratch.served.len());
        for (class, (&p, terms)) in scratch.served.iter().zip(&*scratch.terms).enumerate() {
            let (error, spread) = (f64::from(lesson.target.has(class)) - p, p * (1.0 - p));
            doubt += spread;
            let share = if self.is_softmax() { p } else { spread };
            for term in 0..TERMS {
                slopes[term] += weight * error * terms[term];
                means[term] += p * terms[term];
                curvatures[term] += weight * share * terms[term] * terms[term];
            }
            // The error as it would be without the mixer's own use of the trace.
            scratch.errors[class] = weight * (error + state.mixer.gains[TRACE] * terms[TRACE] * spread);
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
        if ONE {
            state.outcomes[usize::from(lesson.target.has(0))] += weight;
            // Once it rests on many examples, it hardly moves from one to the next.
            if state.age < 4096.0 || (state.age as i64 as u64).is_multiple_of(16) {
                state.base_logit = ln((state.outcomes[1] + 1.0) / (state.outcomes[0] + 1.0));
            }
        }
        let (sums, errors) = (&scratch.sums, &scratch.errors);
        (weight, state.alarm, state.forgetting.learn(example, sums, errors, information, MAX_FORGETTING))
    }

    #[inline(always)]
    fn plan_steps(&self, lesson: &Lesson, weight: f64, scratch: &mut Scratch<ONE>) {
        let Scratch { sums, kappas, plain, steps, base_logit, .. } = scratch;
        plain.set(kappas.len(), |class| *base_logit + kappas[class] * sums.totals[class].mean);
        self.link(plain);
        steps.clear();
        let least = if plain.len() > 2 { NOTICEABLE } else { 0.0 };
        for (class, (&p, &totals)) in plain.iter().zip(&*sums.totals).enumerate() {
            let is_true = lesson.target.has(class);
            if !ONE && !is_true && p * weight < least {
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
            steps.push(Step::new(class, gain * kappa * error, gain * c, totals));
        }
    }
}

impl<const ONE: bool> Rule for Classifier<ONE> {
    type Cell = Cell;
    type State = State;
    type Scratch = Scratch<ONE>;

    #[inline(always)]
    fn width(&self, outputs: usize) -> usize {
        self.with_rival(outputs)
    }

    #[inline(always)]
    fn row_bytes(&self, outputs: usize) -> usize {
        cells::row_bytes(if ONE { 1 } else { self.with_rival(outputs) })
    }

    #[inline(always)]
    fn predict(
        &self,
        state: &State,
        cells: &Cells<'_, Cell>,
        example: Example<'_>,
        outputs: usize,
        scratch: &mut Scratch<ONE>,
        output: &mut Output,
    ) {
        self.sum(cells, example, self.with_rival(outputs), scratch);
        scratch.base_logit = state.base_logit;
        let Scratch { sums, kappas, terms, served, .. } = scratch;
        terms.set(
            kappas.len(),
            #[inline(always)]
            |class| mixer::terms(sums, class, kappas[class], f64::from(class == 0 && self.task != Task::Multilabel)),
        );
        served.set(terms.len(), |class| state.base_logit + state.mixer.mix(&terms[class]));
        output.scores.clear();
        output.scores.extend(served.iter().take(outputs));
        self.link(served);
        output.predictions.clear();
        output.predictions.extend(served.iter().take(outputs).map(|&p| if outputs < served.len() { 1.0 } else { p }));
    }

    #[inline(always)]
    fn learn(
        &self,
        store: &mut impl Store<Self>,
        example: Example<'_>,
        lesson: &Lesson,
        scratch: &mut Scratch<ONE>,
        _: &Output,
    ) -> bool {
        let width = scratch.served.len();
        if width == 0 {
            return false;
        }
        let (weight, alarm, forgetting) = store.state(
            #[inline(always)]
            |state| self.adapt(state, example, lesson, scratch),
        );
        if alarm > 0.0 {
            cells::reopen(store, width, alarm, 1.0);
            store.read(|_, cells| self.sum(cells, example, width, scratch));
        }
        self.plan_steps(lesson, weight, scratch);
        cells::apply(store, example, if ONE { 1 } else { width }, &[&scratch.steps[..]; Group::COUNT], &forgetting);
        false
    }

    fn weight(&self, state: &State, scratch: Option<&Scratch<ONE>>, group: Group, class: usize, cell: &Cell) -> f64 {
        let kappa = scratch.and_then(|scratch| scratch.kappas.get(class)).unwrap_or(&1.0);
        kappa * state.mixer.weight(group, cell)
    }

    fn is_sound(cell: &Cell) -> bool {
        cell.is_sound()
    }
}
