//! Notices when a regression target shifts or changes scale, and finds the line that undoes it.
//!
//! Relearning every cell would take thousands of examples. Fitting label = shift +
//! factor·prediction takes a few, and keeps all that the cells know. The line is served at once,
//! but becomes part of the model only if the jump lasts, since most are passing.

use serde::{Deserialize, Serialize};

/// An error this many times the typical one is a surprise.
const SURPRISE: f64 = 8.0;
/// This many surprises in a row are a jump. The cells then wait, so as not to absorb it.
const JUMP_FROM: usize = 4;
/// A jump that lasts this long has come to stay. Each block of this length is also checked for a
/// change that no single error betrays.
const BLOCK: usize = 32;
/// A factor is not fitted to fewer points.
const FACTOR_FROM: usize = 8;

/// A prediction and its label.
type Point = (f64, f64);

pub enum Verdict {
    Learn,
    Wait,
    Refit(Refit),
}

/// The model should become `line` of itself.
pub struct Refit {
    pub line: Line,
    /// The mean of the predictions that the line was fitted to.
    pub centre: f64,
    /// The root mean square that the line leaves.
    pub error: f64,
    pub is_new_rule: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Line {
    pub shift: f64,
    pub factor: f64,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Jumps {
    /// What to make of the cells' prediction while a jump lasts.
    pub correction: Line,
    typical_error: f64,
    count: f64,
    /// The running mean and variance of predictions, and their count.
    predictions: (f64, f64, f64),
    run: Vec<Point>,
    /// Whether the last example spoke against the jump.
    is_in_doubt: bool,
    block: Vec<Point>,
}

impl Jumps {
    #[inline]
    pub fn observe(&mut self, prediction: f64, label: f64) -> Verdict {
        let (error, limit) = ((label - prediction).abs(), SURPRISE * self.typical_error);
        let is_surprise = error > limit && self.count >= 10.0;
        let corrected_error = (label - self.correction.of(prediction)).abs();
        let fits_jump = is_surprise || corrected_error < error;
        // Under a new factor the old prediction is now and then the better one, by chance.
        let has_second_chance = self.run.len() >= JUMP_FROM
            && !self.is_in_doubt
            && corrected_error < 3.0 * self.correction.error(&self.run);
        self.is_in_doubt = !fits_jump;
        if fits_jump || has_second_chance {
            self.run.push((prediction, label));
        } else {
            self.run.clear();
            self.correction = Line::default();
        }
        if self.run.len() >= BLOCK {
            let points = std::mem::take(&mut self.run);
            return self.refit(&points);
        } else if self.run.len() >= JUMP_FROM {
            self.correction = self.best_line(&self.run);
            return Verdict::Wait;
        }
        self.count = (self.count + 1.0).min(100.0);
        let counted = if limit > 0.0 { error.min(limit) } else { error };
        self.typical_error += (counted - self.typical_error) / self.count;
        let (mean, variance, count) = &mut self.predictions;
        *count = (*count + 1.0).min(1000.0);
        let distance = prediction - *mean;
        *mean += distance / *count;
        *variance += (distance * (prediction - *mean) - *variance) / *count;
        self.check_block((prediction, label))
    }

    fn check_block(&mut self, point: Point) -> Verdict {
        self.block.push(point);
        if self.block.len() < BLOCK {
            return Verdict::Learn;
        }
        let (line, unchanged) = (self.best_line(&self.block), Line::default());
        // Cells that are learning follow a trend late, which only looks like a need for a larger
        // factor. The median keeps one wild point from passing for a change.
        if line.factor.abs() <= 1.0
            && line.error(&self.block) < 0.2 * unchanged.error(&self.block)
            && line.median_error(&self.block) < 0.2 * unchanged.median_error(&self.block)
        {
            let points = std::mem::take(&mut self.block);
            return self.refit(&points);
        }
        self.block.clear();
        Verdict::Learn
    }

    /// A plain shift, unless the points clearly ask for a factor too.
    fn best_line(&self, points: &[Point]) -> Line {
        let count = points.len() as f64;
        let (mean_x, mean_y) = points.iter().fold((0.0, 0.0), |sum, (x, y)| (sum.0 + x / count, sum.1 + y / count));
        let [xx, xy, yy] = points
            .iter()
            .map(|(x, y)| (x - mean_x, y - mean_y))
            .fold([0.0; 3], |sums, (x, y)| [sums[0] + x * x, sums[1] + x * y, sums[2] + y * y]);
        let through_means = |factor: f64| Line { shift: mean_y - factor * mean_x, factor };
        let (left_by_shift, left_by_factor) = (yy - 2.0 * xy + xx, yy - xy / xx * xy);
        // A factor from a narrow range of predictions, or from noise, would wreck all others.
        let had_skill = self.predictions.1 > self.typical_error * self.typical_error;
        let is_supported = had_skill && xx > 0.1 * count * self.predictions.1 && left_by_factor < 0.3 * yy;
        let has_collapsed = yy > 0.0 && yy < 1e-3 * xx && mean_y * mean_y < 1e-2 * (mean_x * mean_x + xx / count);
        let is_needed = points.len() >= FACTOR_FROM && left_by_factor < 0.5 * left_by_shift;
        let (shifted, scaled) = (through_means(1.0), through_means(xy / xx));
        let is_fit = is_needed && (is_supported || has_collapsed) && scaled.factor.abs() < 1e50;
        if is_fit && scaled.median_error(points) < 0.7 * shifted.median_error(points) { scaled } else { shifted }
    }

    fn refit(&mut self, points: &[Point]) -> Verdict {
        let (line, count) = (self.best_line(points), points.len() as f64);
        let (error, mean_label) = (line.error(points), points.iter().map(|point| point.1 / count).sum());
        // A line that does little better than the mean label shows that the cells know nothing.
        let is_new_rule = error > 0.7 * Line { shift: mean_label, factor: 0.0 }.error(points)
            && !(line.factor == 1.0 && error < 2.0 * self.typical_error);
        let predictions = (mean_label, (self.predictions.1 * line.factor * line.factor).min(1e200), self.predictions.2);
        *self = Self { typical_error: error, count, predictions, ..Self::default() };
        let centre = points.iter().map(|point| point.0 / count).sum();
        Verdict::Refit(Refit { line, centre, error, is_new_rule })
    }
}

impl Default for Line {
    fn default() -> Self {
        Self { shift: 0.0, factor: 1.0 }
    }
}

impl Line {
    #[inline]
    pub fn of(self, prediction: f64) -> f64 {
        self.shift + self.factor * prediction
    }

    fn misses(self, points: &[Point]) -> impl Iterator<Item = f64> {
        points.iter().map(move |&(x, y)| (y - self.of(x)).abs().min(1e100))
    }

    fn error(self, points: &[Point]) -> f64 {
        (self.misses(points).map(|miss| miss * miss).sum::<f64>() / points.len() as f64).sqrt()
    }

    fn median_error(self, points: &[Point]) -> f64 {
        let mut misses: Vec<f64> = self.misses(points).collect();
        *misses.select_nth_unstable_by(points.len() / 2, f64::total_cmp).1
    }
}
