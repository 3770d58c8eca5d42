//! Small numeric helpers. None calls the system's maths library, so every machine gets equal bits.

use bytemuck::{Pod, Zeroable};

/// No number in a cell grows past this.
pub const MAX_WEIGHT: f32 = 1e20;

/// ln 2 in two parts, the first of which times any exponent is exact.
const LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];

/// Σ terms[i]·xⁱ, grouped so that few steps wait for one another.
#[inline(always)]
fn polynomial(x: f64, terms: [f64; 12]) -> f64 {
    let (square, pair) = (x * x, |at: usize| terms[at] + terms[at + 1] * x);
    let (fourth, four) = (square * square, |at: usize| pair(at) + pair(at + 2) * square);
    four(0) + four(4) * fourth + four(8) * (fourth * fourth)
}

/// eˣ to fourteen digits, with `x` limited to ±700.
///
/// Every example waits for it. Without libm's branches it takes half as long, and it vectorises.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (rest, scale) = exp_parts(x);
    polynomial(rest, const { inverse_factorials(0) }) * scale
}

/// eˣ − 1, likewise, and as exact near 0 as elsewhere.
#[inline(always)]
pub fn expm1(x: f64) -> f64 {
    let (rest, scale) = exp_parts(x);
    rest * polynomial(rest, const { inverse_factorials(1) }) * scale + (scale - 1.0)
}

/// Gives r near 0 and a power of two s, such that eˣ = s·eʳ.
#[inline(always)]
fn exp_parts(x: f64) -> (f64, f64) {
    /// Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let x = x.clamp(-700.0, 700.0);
    let rounded = x * std::f64::consts::LOG2_E + ROUNDER;
    let doublings = rounded - ROUNDER;
    let rest = x - doublings * LN_2_PARTS[0] - doublings * LN_2_PARTS[1];
    (rest, f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52))
}

/// 1/n! for each n from `first`, which is 0 or 1.
const fn inverse_factorials(first: usize) -> [f64; 12] {
    let (mut terms, mut at) = ([1.0; 12], 1);
    while at < 12 {
        terms[at] = terms[at - 1] / (first + at) as f64;
        at += 1;
    }
    terms
}

/// The natural logarithm, from the series of 2·atanh((m − 1)/(m + 1)) for a mantissa m near 1.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    if !(f64::MIN_POSITIVE..f64::INFINITY).contains(&x) {
        return libm::log(x);
    }
    let doublings = x.to_bits().wrapping_sub(std::f64::consts::FRAC_1_SQRT_2.to_bits()) as i64 >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub((doublings << 52) as u64));
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    const TERMS: [f64; 12] = {
        let (mut terms, mut power) = ([0.0; 12], 0);
        while power < 12 {
            terms[power] = 2.0 / (2 * power + 1) as f64;
            power += 1;
        }
        terms
    };
    doublings as f64 * std::f64::consts::LN_2 + s * polynomial(s * s, TERMS)
}

#[inline(always)]
pub fn sigmoid(score: f64) -> f64 {
    1.0 / (1.0 + exp(-score))
}

/// Replaces scores with their softmax.
#[inline(always)]
pub fn softmax(scores: &mut [f64]) {
    let largest = scores.iter().copied().fold(f64::MIN, f64::max);
    scores.iter_mut().for_each(|score| *score = exp(*score - largest));
    normalise(scores);
}

/// Scales shares to add up to 1.
#[inline(always)]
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

#[cfg(test)]
mod tests {
    use super::{exp, expm1, ln};

    #[test]
    fn exp_and_ln_agree_with_libm() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let x = (1400.0 * rng.f64() - 700.0) * rng.f64().powi(8);
            let power = libm::exp(x);
            assert!((exp(x) - power).abs() <= 1e-14 * power, "exp({x})");
            assert!((expm1(x) - libm::expm1(x)).abs() <= 1e-14 * libm::expm1(x).abs(), "expm1({x})");
            assert!((ln(power) - libm::log(power)).abs() <= 1e-15 * libm::log(power).abs(), "ln({power})");
        }
        assert_eq!([exp(0.0), ln(1.0), ln(0.0)], [1.0, 0.0, f64::NEG_INFINITY]);
        assert!(exp(f64::NAN).is_nan() && exp(f64::INFINITY).is_finite() && exp(f64::NEG_INFINITY) < 1e-300);
    }
}
