//! FTRL-Proximal, as `vw --ftrl` does it. With γ = h·g·x:
//!
//! ```text
//! σ = (√(n + γ²) − √n)/α      z += γ − σ·w      n += γ²
//! w = −sign(z)·max(0, |z| − λ₁) / (λ₂ + (β + √n)/α)
//! ```
//!
//! McMahan and others, "Ad Click Prediction: a View from the Trenches", 2013.

use bytemuck::{Pod, Zeroable};

use super::Objective;
use super::one_vs_rest::{Case, Column, LabelRange, Scalar};
use crate::learners::math::bounded;

pub struct Ftrl {
    pub alpha: f64,
    pub beta: f64,
    pub l1: f64,
    pub l2: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    weight: f32,
    z: f32,
    /// √n, which saves a root.
    root_n: f32,
}

impl Scalar for Ftrl {
    type Cell = Cell;
    type State = LabelRange;

    #[inline(always)]
    fn weight(&self, _: &LabelRange, cell: &Cell) -> f64 {
        cell.weight.into()
    }

    #[inline(always)]
    fn score(&self, range: &LabelRange, objective: &Objective, sum: f64) -> f64 {
        range.clamp(objective, sum)
    }

    #[inline(always)]
    fn learn(&self, range: &mut LabelRange, mut cells: Column<'_, '_, Cell>, case: Case<'_>) {
        range.widen(case.label);
        let gradient = case.importance * case.objective.gradient(range.clamp(case.objective, case.sum), case.label);
        let inverse_alpha = 1.0 / self.alpha;
        cells.for_each(|x, cell| {
            let (gamma, old_root) = (gradient * f64::from(x), f64::from(cell.root_n));
            let root = (old_root * old_root + gamma * gamma).sqrt();
            let z = f64::from(cell.z) + gamma - (root - old_root) * inverse_alpha * f64::from(cell.weight);
            let excess = (z.abs() - self.l1).max(0.0);
            let weight = -excess.copysign(z) / (self.l2 + (self.beta + root) * inverse_alpha);
            *cell = Cell { weight: bounded(weight + 0.0), z: bounded(z), root_n: bounded(root) };
        });
    }

    fn is_sound(cell: &Cell) -> bool {
        cell.weight.is_finite() && cell.z.is_finite() && (0.0..=f32::MAX).contains(&cell.root_n)
    }
}
