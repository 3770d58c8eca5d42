//! Vowpal Wabbit's default rule: adaptive, normalised and importance-invariant.
//!
//! Each weight w has its summed squared gradient G and its largest value N. With k = `power_t`:
//!
//! ```text
//! G += h·g²·x²     if |x| > N: w ×= (N/|x|)^(2 − 2k), N = |x|     r = G^(−k)·N^(2k − 2)
//! T += h           S += h·Σ (x/N)²         m = (S/T)^(k − 1)      q = m·Σ x²·r
//! w += flow(η·h·q)/q · m·r·x
//! ```
//!
//! Ross, Mineiro and Langford, "Normalized Online Learning", 2013.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::Objective;
use super::one_vs_rest::{Case, Column, LabelRange, Scalar};
use crate::learners::math::{MAX_WEIGHT, clip};

/// Smaller values count as this, so that their squares are not 0.
const MIN_VALUE: f32 = 1.084_202e-19;

pub struct Adaptive {
    pub learning_rate: f64,
    pub power_t: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    weight: f32,
    /// G
    squared_gradients: f32,
    /// N
    largest: f32,
    /// r, kept between the two passes.
    rate: f32,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct State {
    range: LabelRange,
    /// T
    total_importance: f64,
    /// S
    total_norm: f64,
}

impl Adaptive {
    /// The first pass. Returns Σ (x/N)² and Σ x²·r.
    #[inline(always)]
    fn accumulate(
        cells: &mut Column<'_, '_, Cell>,
        squared_gradient: f32,
        rescale: impl Fn(f32) -> f32,
        rate: impl Fn(f32, f32) -> f32,
    ) -> (f64, f64) {
        let (mut norm, mut reach) = (0.0, 0.0);
        cells.for_each(|x, cell| {
            let size = if x.abs() > MIN_VALUE { x.abs() } else { MIN_VALUE };
            let square = size * size;
            let total = cell.squared_gradients + squared_gradient * square;
            cell.squared_gradients = if total < f32::MAX { total } else { f32::MAX };
            // Whether 0 < N < |x|, in one branch, since whether a cell is new could not be predicted.
            if cell.largest.to_bits().wrapping_sub(1) < size.to_bits() - 1 {
                cell.weight *= rescale(cell.largest / size);
            }
            cell.largest = if size > cell.largest { size } else { cell.largest };
            let rate = rate(cell.squared_gradients, cell.largest);
            cell.rate = if rate < f32::INFINITY { rate } else { 0.0 };
            norm += f64::from(square / (cell.largest * cell.largest));
            reach += f64::from(square) * f64::from(cell.rate);
        });
        (norm, reach)
    }
}

impl Scalar for Adaptive {
    type Cell = Cell;
    type State = State;

    #[inline(always)]
    fn weight(&self, _: &State, cell: &Cell) -> f64 {
        cell.weight.into()
    }

    #[inline(always)]
    fn score(&self, state: &State, objective: &Objective, sum: f64) -> f64 {
        state.range.clamp(objective, sum)
    }

    #[inline(always)]
    fn learn(&self, state: &mut State, mut cells: Column<'_, '_, Cell>, case: Case<'_>) {
        let Case { objective, sum, label, importance } = case;
        state.range.widen(label);
        let score = state.range.clamp(objective, sum);
        let gradient = objective.gradient(score, label);
        if gradient == 0.0 {
            return;
        }
        let squared_gradient = clip(importance * gradient * gradient, f32::MAX.into()) as f32;
        let k = self.power_t as f32;
        let (norm, reach) = if k == 0.5 {
            Self::accumulate(&mut cells, squared_gradient, |ratio| ratio, |g, n| 1.0 / (g.sqrt() * n))
        } else {
            let rate = |g, n| libm::powf(g, -k) * libm::powf(n, 2.0 * k - 2.0);
            Self::accumulate(&mut cells, squared_gradient, |ratio| libm::powf(ratio, 2.0 - 2.0 * k), rate)
        };
        state.total_importance += importance;
        state.total_norm += importance * norm;
        let ratio = state.total_importance / state.total_norm;
        let m = if k == 0.5 { ratio.sqrt() } else { libm::pow(ratio, 1.0 - self.power_t) };
        let moved = objective.flow(score, label, self.learning_rate * importance * m * reach);
        let step = clip(moved / reach, 1e100);
        cells.for_each(|x, cell| {
            // Every factor is finite, so the sum is never NaN.
            let weight = (f64::from(cell.weight) + step * f64::from(cell.rate) * f64::from(x)) as f32;
            cell.weight = weight.clamp(-MAX_WEIGHT, MAX_WEIGHT);
        });
    }

    fn is_sound(cell: &Cell) -> bool {
        let sizes = [cell.squared_gradients, cell.largest, cell.rate];
        cell.weight.abs() <= MAX_WEIGHT && sizes.iter().all(|size| (0.0..=f32::MAX).contains(size))
    }
}
