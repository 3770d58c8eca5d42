//! Small numeric helpers. `exp` and `ln` come from libm, so that every machine gets equal bits.

use bytemuck::{Pod, Zeroable};
pub use libm::{exp, log as ln};

/// No number in a cell grows past this.
pub const MAX_WEIGHT: f32 = 1e20;

#[inline(always)]
pub fn sigmoid(score: f64) -> f64 {
    1.0 / (1.0 + exp(-score))
}

/// Replaces scores with their softmax.
#[inline]
pub fn softmax(scores: &mut [f64]) {
    let largest = scores.iter().copied().fold(f64::MIN, f64::max);
    scores.iter_mut().for_each(|score| *score = exp(*score - largest));
    normalise(scores);
}

/// Scales shares to add up to 1.
#[inline]
pub fn normalise(shares: &mut [f64]) {
    let (total, even) = (shares.iter().sum::<f64>(), 1.0 / shares.len() as f64);
    shares.iter_mut().for_each(|share| *share = if total > 0.0 { *share / total } else { even });
}

/// Limits `value` to ±`limit`. NaN becomes 0.
#[inline(always)]
pub fn clip(value: f64, limit: f64) -> f64 {
    if value.abs() <= limit {
        value
    } else if value.is_nan() {
        0.0
    } else {
        limit.copysign(value)
    }
}

/// A value that is safe to store in a cell.
#[inline(always)]
pub fn bounded(value: f64) -> f32 {
    clip(value, MAX_WEIGHT.into()) as f32
}

/// A weight's variance, stored so that a cell of zero bytes has variance 1.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Variance(u32);

impl Variance {
    /// What a stored variance is XORed with.
    pub const MASK: u32 = 1f32.to_bits();
    /// Rounding, or two writers, could otherwise take a variance to zero or below.
    pub const FLOOR: f32 = 1e-32;
    pub const CEILING: f32 = 1e4;

    #[inline(always)]
    pub fn get(self) -> f32 {
        f32::from_bits(self.0 ^ Self::MASK)
    }

    #[inline(always)]
    pub fn set(&mut self, variance: f32) {
        let floored = if variance > Self::FLOOR { variance } else { Self::FLOOR };
        self.0 = floored.to_bits() ^ Self::MASK;
    }

    pub fn is_sound(self) -> bool {
        (Self::FLOOR..=Self::CEILING).contains(&self.get())
    }
}
