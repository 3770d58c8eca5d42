//! Lets the stream set how fast each group of features forgets.
//!
//! If errors keep pointing where a group's traces point, a larger step would have been better, and
//! its rate q rises. A slight steady pull takes q back down when the stream is calm.

use serde::{Deserialize, Serialize};

use super::cells::Sums;
use crate::features::{Example, Group};
use crate::learners::math::clip;

const FIRST_RATE: f64 = 1e-4;
const MIN_RATE: f64 = 1e-9;
/// How far ln q moves per unit of evidence.
const AGILITY: f64 = 0.04;
const PULL_DOWN: f64 = 0.003;
/// A rate that has stayed near or below its start for this long is pulled down harder. Even slow forgetting
/// keeps a calm model's predictions wandering by several percent.
const CALM_FROM: f64 = 10_000.0;
const CALM_PULL_DOWN: f64 = 0.03;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Rate {
    q: f64,
    mean_square_trace: f64,
    count: f64,
    calm_count: f64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Forgetting([Rate; Group::COUNT]);

impl Default for Forgetting {
    fn default() -> Self {
        Self([Rate { q: FIRST_RATE, mean_square_trace: 0.0, count: 0.0, calm_count: 0.0 }; Group::COUNT])
    }
}

impl Forgetting {
    /// Adapts each rate to `errors`, one for each output. Returns what each group forgets now.
    #[inline(always)]
    pub fn learn<const ONE: bool>(
        &mut self,
        example: Example<'_>,
        sums: &Sums<ONE>,
        errors: &[f64],
        information: f64,
        max_rate: f64,
    ) -> [f32; Group::COUNT] {
        let mut forgotten = [0.0; Group::COUNT];
        for group in example.groups() {
            if group != Group::Unseen {
                let rate = &mut self.0[group as usize];
                let (mut agreement, mut square) = (0.0, 0.0);
                for (output, error) in errors.iter().enumerate() {
                    let trace = f64::from(sums.of(group, output).trace);
                    agreement += error * trace;
                    square += trace * trace;
                }
                rate.learn(agreement, square / errors.len() as f64, information, max_rate);
                forgotten[group as usize] = (rate.q * information).min(1.0) as f32;
            }
        }
        forgotten
    }

    pub fn raise_to(&mut self, least: f64) {
        self.0.iter_mut().for_each(|rate| rate.q = rate.q.max(least));
    }

    /// The traces' unit has changed, so their usual size must be found again.
    pub fn forget_sizes(&mut self) {
        self.0.iter_mut().for_each(|rate| rate.count = 0.0);
    }
}

impl Rate {
    #[inline(always)]
    fn learn(&mut self, agreement: f64, square: f64, information: f64, max_rate: f64) {
        self.count = (self.count + 1.0).min(100.0);
        self.mean_square_trace += (square - self.mean_square_trace) / self.count;
        let evidence = clip(agreement / self.mean_square_trace.sqrt(), 3.0);
        self.calm_count = if self.q < 2.0 * FIRST_RATE { self.calm_count + 1.0 } else { 0.0 };
        let pull = if self.calm_count > CALM_FROM { CALM_PULL_DOWN } else { PULL_DOWN };
        let step = AGILITY * (evidence - (pull * information).min(3.0));
        // exp(step), closely enough for so small a step.
        self.q = (self.q * (1.0 + step + 0.5 * step * step)).clamp(MIN_RATE, max_rate);
    }
}
