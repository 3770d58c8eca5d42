//! Arrays of numbers. A short one is so many numbers, and a long one is an embedding.

use super::expand::Field;
use super::moments::Moments;
use super::numbers::{MAX_MAGNITUDE, Quantity, WILD_DEVIATIONS, within};
use super::{Expander, Expansion, Group, Part, Provenance, Statistics};
use crate::record::Vector;

/// An array this long is an embedding, whose dimensions share one scale and have no bins.
const DENSE_FROM: usize = 32;
/// The squared length of a typical dense vector's features.
const DENSE_NORM_SQUARED: f64 = 8.0;

impl<P: Provenance> Expansion<P> {
    pub(super) fn vector(&mut self, rules: &Expander, statistics: &Statistics, mut field: Field, vector: Vector<'_>) {
        if rules.crosses_all {
            field.crossed_as = 0;
        }
        let run = vector.numbers().map(|(position, value)| Quantity::new(field, Some(position), value.into()));
        if rules.is_raw || vector.dimensions() < DENSE_FROM {
            return self.quantities.extend(run);
        }
        let (mut variance, mut length_squared, all_moments) = (0.0, 0.0, statistics.moments());
        // Hundreds of dimensions share the scale, so it needs fewer samples than one field's does.
        let is_sampled = statistics.samples_next_seldom();
        self.distances.clear();
        for it in run.clone() {
            let (moments, value) = (all_moments.get_common(it.key), within(it.number.value, MAX_MAGNITUDE));
            let (mean, spread) = moments.map_or((0.0, 0.0), |at| (at.mean, at.variance));
            variance += spread;
            length_squared += (value - mean) * (value - mean);
            self.distances.push((it.key, value - mean));
            if is_sampled || moments.is_none_or(Moments::needs_every_value) {
                self.observations.dimensions.push((it.key, value));
            }
        }
        if variance > 0.0 && statistics.examples > 12 {
            self.trust = self.trust.min((WILD_DEVIATIONS.powi(2) * variance / length_squared) as f32);
        }
        // No vector counts as more than three times the usual length.
        let scale = (DENSE_NORM_SQUARED / variance.max(length_squared / 9.0).max(1e-300)).sqrt();
        let values = self.distances.iter().map(|&(key, distance)| (key, (distance * scale) as f32));
        let mut positions = run.clone();
        let mut origin = || P::of(field.id, || positions.next().map_or(Part::Quantity, |it| it.part()()));
        self.groups[Group::Linear as usize]
            .extend(values.clone().map(|(key, value)| (rules.unsigned(key, value), origin())));
        if field.crossed_as != 0 {
            values.zip(run).for_each(|((key, value), it)| self.members.join(field, key, value, it.part()));
        }
    }
}
