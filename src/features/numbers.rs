//! Numbers: a scaled linear cell, and bins that let the model bend.

use super::expand::{Field, MAX_VALUE};
use super::moments::sign;
use super::{Expander, Expansion, Group, Part, Provenance, Statistics};
use crate::record::{Number, Vector, hash};

/// Larger numbers count as this, so that their squares are finite.
pub(super) const MAX_MAGNITUDE: f64 = 1e100;
/// An array this long is an embedding, whose dimensions share one scale and have no bins.
const DENSE_FROM: usize = 32;
/// The squared length of a typical dense vector's features.
const DENSE_NORM_SQUARED: f64 = 8.0;
/// A number this many deviations out lowers the trust in its example.
const WILD_DEVIATIONS: f64 = 50.0;

/// A clock counts extra, so that a trend ends up in its cell and not in the bias.
const CLOCK_GAIN: f64 = 2.0;

/// Mixed into a field's hash to key its cells. All lie above the 32 bits of a category's hash.
mod salt {
    pub const UNCENTRED: u64 = 1 << 32;
    pub const CENTRED: u64 = 2 << 32;
    pub const POSITION: u64 = 3 << 32;
    pub const COARSE_BIN: u64 = 4 << 32;
    pub const MIDDLE_BIN: u64 = 5 << 32;
    pub const FINE_BIN: u64 = 6 << 32;
}

/// The factors of linear cells and of bins in an example with `count` numbers.
#[inline]
pub(super) fn scales(count: f32) -> (f32, f32) {
    (1.0 / count.sqrt().sqrt(), (0.3 / count).sqrt())
}

impl Field {
    #[inline(always)]
    fn key_at(self, position: Option<usize>) -> u64 {
        position.map_or(self.hash, |at| hash::combine(self.hash, salt::POSITION | at as u64))
    }
}

#[inline(always)]
fn part(position: Option<usize>) -> impl Fn() -> Part + Copy {
    move || position.map_or(Part::Quantity, Part::Position)
}

impl<P: Provenance> Expansion<P> {
    #[inline(always)]
    pub(super) fn number(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        field: Field,
        position: Option<usize>,
        number: Number,
    ) {
        let key = field.key_at(position);
        if rules.is_raw {
            let value = (number.value as f32).clamp(-MAX_VALUE, MAX_VALUE);
            return self.linear(rules, field, position, hash::combine(key, salt::UNCENTRED), value);
        }
        self.quantity(rules, statistics, field, position, number.value);

        // A bin is a float's sign, its exponent and the top 0, 2 or 4 bits of its mantissa.
        let bits = number.value.to_bits();
        let middle = hash::combine(key, salt::MIDDLE_BIN | bits >> 50);
        let (fine, crossed) = if number.is_integer() {
            let exact = hash::combine(!key ^ u64::from(number.digits.unwrap_or(0)), bits);
            // Nobody has said that a large integer is an id, and as a quantity it would never recur.
            (exact, if rules.crosses_few && number.value.abs() > 100.0 { middle } else { exact })
        } else {
            (hash::combine(key, salt::FINE_BIN | bits >> 48), middle)
        };
        let bins = [hash::combine(key, salt::COARSE_BIN | bits >> 52), middle, fine];
        let origin = P::of(field.id, part(position));
        self.groups[Group::Bins as usize].extend(bins.iter().map(|&bin| (rules.signed(bin, 1.0), origin.clone())));
        self.join_crosses(field, crossed, 1.0, part(position));
    }

    /// Adds the linear cell alone.
    #[inline(always)]
    pub(super) fn quantity(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        field: Field,
        position: Option<usize>,
        value: f64,
    ) {
        let (key, value) = (field.key_at(position), value.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE));
        self.number_count += 1;
        let moments = statistics.moments(key);
        if statistics.samples_next() || moments.is_none_or(|field| field.needs_every_value()) {
            self.observations.numbers.push((key, value));
        }
        let (z, known, is_centred) = match moments {
            Some(field) => match field.since_start(value).filter(|_| rules.extrapolates) {
                Some(z) => (CLOCK_GAIN * z, field.released, false),
                None => (field.standardise(value), field.released, field.is_centred()),
            },
            None => (sign(value), 0, statistics.examples == 0),
        };
        if z.abs() > WILD_DEVIATIONS && known >= 10 {
            self.trust = self.trust.min((WILD_DEVIATIONS / z).powi(2) as f32);
        }
        let (widest, gain) = match (rules.extrapolates, is_centred) {
            (true, _) => (WILD_DEVIATIONS, 1.4),
            (false, true) => (4.0, 0.7),
            (false, false) => (4.0, 1.0),
        };
        // Young statistics are wrong, so they may not make a value large.
        let limit = (1.0 + 0.2 * f64::from(known)).min(widest);
        // Centring changes what a weight means, so it moves the field to another cell.
        let cell = hash::combine(key, if is_centred { salt::CENTRED } else { salt::UNCENTRED });
        self.linear(rules, field, position, cell, (gain * z.max(-limit).min(limit)) as f32);
    }

    #[inline(always)]
    fn linear(&mut self, rules: &Expander, field: Field, position: Option<usize>, key: u64, value: f32) {
        if value != 0.0 {
            let origin = P::of(field.id, part(position));
            self.groups[Group::Linear as usize].push((rules.unsigned(key, value), origin));
            if !rules.crosses_few {
                self.join_crosses(field, key, value, part(position));
            }
        }
    }

    pub(super) fn vector(&mut self, rules: &Expander, statistics: &Statistics, mut field: Field, vector: Vector<'_>) {
        if rules.crosses_all {
            field.crossed_as = 0;
        }
        if rules.is_raw || vector.dimensions() < DENSE_FROM {
            for (position, value) in vector.numbers() {
                self.number(rules, statistics, field, Some(position), value.into());
            }
            return;
        }
        let (mut variance, mut length_squared) = (0.0, 0.0);
        self.distances.clear();
        for (position, value) in vector.numbers() {
            let (key, value) = (field.key_at(Some(position)), value.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE));
            let moments = statistics.moments(key);
            let (mean, spread) = moments.map_or((0.0, 0.0), |at| (at.mean, at.variance));
            variance += spread;
            length_squared += (value - mean) * (value - mean);
            self.distances.push(value - mean);
            if statistics.samples_next() || moments.is_none_or(|field| field.needs_every_value()) {
                self.observations.numbers.push((key, value));
            }
        }
        if variance > 0.0 && statistics.examples > 12 {
            self.trust = self.trust.min((WILD_DEVIATIONS.powi(2) * variance / length_squared) as f32);
        }
        // No vector counts as more than three times the usual length.
        let scale = (DENSE_NORM_SQUARED / variance.max(length_squared / 9.0).max(1e-300)).sqrt();
        for (offset, (position, _)) in vector.numbers().enumerate() {
            let key = field.key_at(Some(position));
            let value = (self.distances[offset] * scale) as f32;
            self.dense.push((rules.unsigned(key, value), P::of(field.id, part(Some(position)))));
            self.join_crosses(field, key, value, part(Some(position)));
        }
    }
}
