//! AUC, ROC and calibration: exactly for a few examples, and from a histogram for all of them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Scored;

/// A bin is a float's exponent and this many bits of its mantissa, counted from the nearer of 0
/// and 1. So rare events are ranked as finely as common ones.
const MANTISSA_BITS: u32 = 6;
const SHIFT: u32 = f32::MANTISSA_DIGITS - 1 - MANTISSA_BITS;
const SMALLEST: f32 = 1.0 / (1 << 22) as f32;
const HALF_BINS: usize = ((0.5f32.to_bits() - SMALLEST.to_bits()) >> SHIFT) as usize;

/// The weight of negatives and of positives at each predicted probability. Empty until used.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Histogram(Vec<[f64; 2]>);

/// The area under the curve, from the weights of negatives and positives in rising order of score.
fn area(groups: impl Iterator<Item = [f64; 2]>) -> f64 {
    let (mut negatives, mut positives, mut ordered_pairs) = (0.0, 0.0, 0.0);
    for [negative, positive] in groups {
        ordered_pairs += positive * (negatives + 0.5 * negative);
        negatives += negative;
        positives += positive;
    }
    ordered_pairs / (negatives * positives)
}

/// NaN unless both outcomes occur.
pub(super) fn auc<'a>(examples: impl Iterator<Item = &'a Scored>) -> f64 {
    // The bits of a probability sort as it does, and faster.
    let pack = |scored: &Scored| {
        let (probability, outcome) = scored.prediction_and_outcome();
        let weight = (scored.weight() as f32).to_bits() | u32::from(outcome > 0.5) << 31;
        u64::from((probability as f32).to_bits()) << 32 | u64::from(weight)
    };
    let mut packed: Vec<u64> = examples.map(pack).collect();
    packed.sort_unstable();
    area(packed.chunk_by(|a, b| a >> 32 == b >> 32).map(|ties| {
        ties.iter().map(|&it| f32::from_bits(it as u32)).fold([0.0; 2], |mut sums, signed| {
            sums[usize::from(signed.is_sign_negative())] += f64::from(signed.abs());
            sums
        })
    }))
}

impl Histogram {
    #[inline(always)]
    pub fn add(&mut self, scored: &Scored) {
        let (probability, outcome) = scored.prediction_and_outcome();
        let distance = (probability.min(1.0 - probability) as f32).max(SMALLEST);
        let from_end = (((distance.to_bits() - SMALLEST.to_bits()) >> SHIFT) as usize).min(HALF_BINS - 1);
        if self.0.is_empty() {
            self.0 = vec![[0.0; 2]; 2 * HALF_BINS];
        }
        let bin = if probability < 0.5 { from_end } else { 2 * HALF_BINS - 1 - from_end };
        self.0[bin][usize::from(outcome > 0.5)] += scored.weight();
    }

    fn middle_of(bin: usize) -> f64 {
        let from_end = bin.min(2 * HALF_BINS - 1 - bin) as u32;
        let distance = f64::from(f32::from_bits(SMALLEST.to_bits() + (from_end << SHIFT) + (1 << (SHIFT - 1))));
        if bin < HALF_BINS { distance } else { 1.0 - distance }
    }

    pub fn auc(&self) -> f64 {
        area(self.0.iter().copied())
    }

    fn totals(&self) -> [f64; 2] {
        self.0.iter().fold([0.0; 2], |sums, bin| [sums[0] + bin[0], sums[1] + bin[1]])
    }

    /// False and true positive rates, at up to a hundred thresholds.
    pub fn roc(&self) -> Vec<[f64; 2]> {
        let (totals, mut rates, mut curve) = (self.totals(), [0.0; 2], vec![[0.0; 2]]);
        if totals.contains(&0.0) {
            return Vec::new();
        }
        for bin in self.0.iter().rev() {
            rates = [0, 1].map(|side| (rates[side] + bin[side] / totals[side]).min(1.0));
            if curve.last().is_some_and(|last| rates[0] + rates[1] - last[0] - last[1] >= 0.02) {
                curve.push(rates);
            }
        }
        curve.push([1.0; 2]);
        curve
    }

    /// The mean prediction and the observed rate in each tenth of the examples, by prediction.
    pub fn calibration(&self) -> Vec<Value> {
        let total: f64 = self.totals().iter().sum();
        let (mut tenths, mut before) = ([[0.0; 3]; 10], 0.0);
        for (bin, [negative, positive]) in self.0.iter().enumerate() {
            let weight = negative + positive;
            let tenth = &mut tenths[((10.0 * (before + weight / 2.0) / total) as usize).min(9)];
            *tenth = [tenth[0] + weight, tenth[1] + weight * Self::middle_of(bin), tenth[2] + positive];
            before += weight;
        }
        let point = |[weight, predicted, observed]: [f64; 3]| json!({"predicted": predicted / weight, "observed": observed / weight, "weight": weight});
        tenths.into_iter().filter(|tenth| tenth[0] > 0.0).map(point).collect()
    }

    pub fn is_sound(&self) -> bool {
        self.0.is_empty() || self.0.len() == 2 * HALF_BINS
    }
}
