//! Notices when a regression target shifts or changes scale, and finds the line that undoes it.
//!
//! Relearning every cell would take thousands of examples. Refitting label = shift +
//! factor·prediction takes a dozen, and keeps all that the cells know.

use serde::{Deserialize, Serialize};

/// An error this many times the typical one is a surprise.
const SURPRISE: f64 = 6.0;
/// From this many surprises in a row the cells wait, so as not to absorb the jump.
const WAIT_FROM: usize = 3;
/// This many surprises in a row are a jump.
const JUMP_RUN: usize = 12;
/// Each block of this many examples is checked for a change that no single error betrays.
const BLOCK: usize = 32;

/// A prediction and its label.
type Point = (f64, f64);

pub enum Verdict {
    Learn,
    Wait,
    /// `error` is the root mean square that the line leaves.
    Refit { shift: f64, factor: f64, error: f64, is_new_rule: bool },
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Jumps {
    typical_error: f64,
    count: f64,
    surprises: Vec<Point>,
    block: Vec<Point>,
}

#[derive(Clone, Copy)]
struct Line {
    shift: f64,
    factor: f64,
}

impl Jumps {
    #[inline]
    pub fn observe(&mut self, prediction: f64, label: f64) -> Verdict {
        let (error, limit) = ((label - prediction).abs(), crate::tune!("SURPRISE", SURPRISE) * self.typical_error);
        if error > limit && self.count >= JUMP_RUN as f64 {
            self.surprises.push((prediction, label));
        } else {
            self.surprises.clear();
        }
        if self.surprises.len() >= JUMP_RUN {
            let points = std::mem::take(&mut self.surprises);
            return self.refit(&points);
        } else if self.surprises.len() >= WAIT_FROM {
            return Verdict::Wait;
        }
        self.count = (self.count + 1.0).min(100.0);
        let counted = if limit > 0.0 { error.min(limit) } else { error };
        self.typical_error += (counted - self.typical_error) / self.count;
        self.block.push((prediction, label));
        if self.block.len() < BLOCK {
            return Verdict::Learn;
        }
        let (line, unchanged) = (Line::fit(&self.block), Line { shift: 0.0, factor: 1.0 });
        // The median keeps one wild point from passing for a change.
        if line.error(&self.block) < 0.2 * unchanged.error(&self.block)
            && line.median_error(&self.block) < 0.2 * unchanged.median_error(&self.block)
        {
            let points = std::mem::take(&mut self.block);
            return self.refit(&points);
        }
        self.block.clear();
        Verdict::Learn
    }

    /// Takes the simplest line that explains the points about as well as any.
    fn refit(&mut self, points: &[Point]) -> Verdict {
        let (prediction, label) = means(points);
        let free = Line::fit(points);
        let shifted = Line { shift: label - prediction, factor: 1.0 };
        let scaled = Line { shift: 0.0, factor: if prediction != 0.0 { label / prediction } else { 1.0 } };
        let simple = if scaled.error(points) < shifted.error(points) { scaled } else { shifted };
        let line = if free.error(points) < 0.5 * simple.error(points) { free } else { simple };
        let error = line.error(points);
        // A line that does little better than the mean label shows that the cells know nothing.
        let is_new_rule = error > 0.7 * Line { shift: label, factor: 0.0 }.error(points)
            && !(line.factor == 1.0 && error < 2.0 * self.typical_error);
        *self = Self { typical_error: error, count: points.len() as f64, ..Self::default() };
        Verdict::Refit { shift: line.shift, factor: line.factor, error, is_new_rule }
    }
}

fn means(points: &[Point]) -> Point {
    let (x, y) = points.iter().fold((0.0, 0.0), |sum, point| (sum.0 + point.0, sum.1 + point.1));
    (x / points.len() as f64, y / points.len() as f64)
}

impl Line {
    /// By least squares.
    fn fit(points: &[Point]) -> Self {
        let (mean_x, mean_y) = means(points);
        let xx: f64 = points.iter().map(|(x, _)| (x - mean_x) * (x - mean_x)).sum();
        let xy: f64 = points.iter().map(|(x, y)| (x - mean_x) * (y - mean_y)).sum();
        let factor = Some(xy / xx).filter(|factor| factor.abs() < 1e50).unwrap_or(1.0);
        Self { shift: mean_y - factor * mean_x, factor }
    }

    fn misses(self, points: &[Point]) -> impl Iterator<Item = f64> {
        points.iter().map(move |(x, y)| (y - self.shift - self.factor * x).abs().min(1e150))
    }

    fn error(self, points: &[Point]) -> f64 {
        (self.misses(points).map(|miss| miss * miss).sum::<f64>() / points.len() as f64).sqrt()
    }

    fn median_error(self, points: &[Point]) -> f64 {
        let mut misses: Vec<f64> = self.misses(points).collect();
        *misses.select_nth_unstable_by(points.len() / 2, f64::total_cmp).1
    }
}
