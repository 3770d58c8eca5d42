//! Confidence-weighted learning. With φ = Φ⁻¹(confidence), ψ = 1 + φ²/2 and ζ = 1 + φ²:
//!
//! ```text
//! exact, if m < φ·√v:     α = (−m·ψ + √(m²φ⁴/4 + v·φ²·ζ)) / (v·ζ)
//!                         κ = α·φ·(α·v·φ + √(α²v²φ² + 4v)) / 2v
//! variance, if m < φ·v:   α = (−b + √(b² − 8φ·(m − φ·v))) / (4φ·v),  b = 1 + 2φ·m
//!                         κ = 2α·φ
//! ```
//!
//! The exact form uses variant A, and the variance form variant B. Every example is forced to be
//! right, so an importance changes nothing.
//!
//! Dredze, Crammer and Pereira, "Confidence-Weighted Linear Classification", 2008; and "Exact
//! Convex Confidence-Weighted Learning", 2008.

use super::{Margin, Step};

pub struct Cw {
    phi: f64,
    is_exact: bool,
}

impl Cw {
    pub fn new(confidence: f64, is_exact: bool) -> Self {
        Self { phi: normal_quantile(confidence), is_exact }
    }
}

/// Φ⁻¹ above one half, by bisection.
pub(super) fn normal_quantile(probability: f64) -> f64 {
    let (mut low, mut high) = (0.0, 10.0);
    for _ in 0..60 {
        let middle = 0.5 * (low + high);
        let is_below = 0.5 * libm::erfc(-middle / std::f64::consts::SQRT_2) < probability;
        (low, high) = if is_below { (middle, high) } else { (low, middle) };
    }
    high
}

/// The exact form's α.
#[inline(always)]
pub(super) fn exact_size(phi: f64, m: f64, v: f64) -> f64 {
    let (psi, zeta) = (1.0 + phi * phi / 2.0, 1.0 + phi * phi);
    (-m * psi + phi * (m * m * phi * phi / 4.0 + v * zeta).sqrt()) / (v * zeta)
}

/// The exact form's step for any α.
#[inline(always)]
pub(super) fn exact_step(phi: f64, size: f64, v: f64) -> Step {
    let reach = size * v * phi;
    Step { size, precision: size * phi * (reach + (reach * reach + 4.0 * v).sqrt()) / (2.0 * v) }
}

impl Margin for Cw {
    #[inline(always)]
    fn step(&self, m: f64, v: f64, _: f64) -> Option<Step> {
        let phi = self.phi;
        if self.is_exact {
            return (m < phi * v.sqrt()).then(|| exact_step(phi, exact_size(phi, m, v), v));
        }
        let b = 1.0 + 2.0 * phi * m;
        let size = (-b + (b * b - 8.0 * phi * (m - phi * v)).sqrt()) / (4.0 * phi * v);
        (m < phi * v).then_some(Step { size, precision: 2.0 * size * phi })
    }

    fn projects(&self) -> bool {
        !self.is_exact
    }
}
