//! Numbers: a scaled linear cell, and bins that let the model bend.

use super::expand::{Field, MAX_VALUE, grow};
use super::moments::{Moments, sign};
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
    pub const POSITION: u64 = 3 << 32;
    pub const COARSE_BIN: u64 = 4 << 32;
    pub const MIDDLE_BIN: u64 = 5 << 32;
    pub const FINE_BIN: u64 = 6 << 32;
}

/// The factors of linear cells and of bins in an example with `count` numbers.
#[inline(always)]
pub(super) fn scales(count: f32) -> (f32, f32) {
    (1.0 / count.sqrt().sqrt(), (0.3 / count).sqrt())
}

/// A number, and the field or the position of a vector that holds it.
#[derive(Clone, Copy)]
pub(super) struct Quantity {
    pub field: Field,
    pub position: Option<usize>,
    pub key: u64,
    pub number: Number,
    pub is_integer: bool,
}

impl Quantity {
    #[inline(always)]
    pub fn new(field: Field, position: Option<usize>, number: Number) -> Self {
        let key = position.map_or(field.hash, |at| hash::combine(field.hash, salt::POSITION | at as u64));
        Self { field, position, key, number, is_integer: number.is_integer() }
    }

    #[inline(always)]
    fn part(self) -> impl Fn() -> Part + Copy {
        move || self.position.map_or(Part::Quantity, Part::Position)
    }

    #[inline(always)]
    fn bounded(self) -> f64 {
        within(self.number.value, MAX_MAGNITUDE)
    }

    /// A bin is a float's sign, its exponent and the top 0, 2 or 4 bits of its mantissa. An
    /// integer's finest bin is its exact value.
    #[inline(always)]
    fn bins(self) -> [u64; 3] {
        let (key, bits) = (self.key, self.number.value.to_bits());
        let exact = (!key ^ u64::from(self.number.digits.unwrap_or(0)), bits);
        let fine = if self.is_integer { exact } else { (key, salt::FINE_BIN ^ bits >> 48) };
        [
            hash::combine(key, salt::COARSE_BIN ^ bits >> 52),
            hash::combine(key, salt::MIDDLE_BIN ^ bits >> 50),
            hash::combine(fine.0, fine.1),
        ]
    }

    /// The bin that stands for the number in crosses.
    #[inline(always)]
    fn crossed_bin(self, rules: &Expander) -> u64 {
        // Nobody has said that a large integer is an id, and as a quantity it would never recur.
        let is_exact = self.is_integer && !(rules.crosses_few && self.number.value.abs() > 100.0);
        self.bins()[if is_exact { 2 } else { 1 }]
    }
}

/// As `clamp`, in two instructions, for a value that is not NaN.
#[inline(always)]
fn within(value: f64, limit: f64) -> f64 {
    let below = if value < limit { value } else { limit };
    if below > -limit { below } else { -limit }
}

/// A number as its linear cell sees it.
struct Scaled {
    key: u64,
    value: f32,
    /// How many deviations out it is, or 0 while the statistics are too young to say.
    deviations: f64,
    /// False if the statistics can do with a sample of such numbers.
    is_needed: bool,
}

impl Scaled {
    #[inline(always)]
    fn new(rules: &Expander, quantity: Quantity, moments: Option<&Moments>, is_first_example: bool) -> Self {
        let value = quantity.bounded();
        match moments {
            Some(field)
                if rules.extrapolates
                    && let Some(z) = field.since_start(value) =>
            {
                Self::at(rules, quantity, CLOCK_GAIN * z, field.released, false)
            }
            // The usual case, with constants that fold most of the work away.
            Some(field) if !field.needs_every_value() => {
                Self { is_needed: false, ..Self::at(rules, quantity, field.standardise(value), u32::MAX, true) }
            }
            Some(field) => Self::at(rules, quantity, field.standardise(value), field.released, field.is_centred()),
            None => Self::at(rules, quantity, sign(value), 0, is_first_example),
        }
    }

    /// For a number `z` deviations out, in a field of which `known` values have been measured.
    #[inline(always)]
    fn at(rules: &Expander, quantity: Quantity, z: f64, known: u32, is_centred: bool) -> Self {
        let (widest, gain) = match (rules.extrapolates, is_centred) {
            (true, _) => (WILD_DEVIATIONS, 1.4),
            (false, true) => (4.0, 0.7),
            (false, false) => (4.0, 1.0),
        };
        // Young statistics are wrong, so they may not make a value large.
        let limit = if known > 250 { widest } else { within(1.0 + 0.2 * f64::from(known), widest) };
        Self {
            // Centring changes what a weight means, so it moves the field to another cell.
            key: if is_centred { !quantity.key } else { quantity.key },
            value: (gain * within(z, limit)) as f32,
            deviations: if known >= 10 { z.abs() } else { 0.0 },
            is_needed: true,
        }
    }
}

impl<P: Provenance> Expansion<P> {
    /// Adds a run of numbers. Each step is a loop of its own, whose state fits the registers.
    #[inline(always)]
    pub(super) fn numbers(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        run: impl Iterator<Item = Quantity> + Clone,
    ) {
        if rules.is_raw {
            let raw = |it: Quantity| (it.key, (it.number.value as f32).clamp(-MAX_VALUE, MAX_VALUE));
            return self.linear(rules, run, raw);
        }
        let moments = statistics.moments();
        let bins = &mut self.groups[Group::Bins as usize];
        for (it, slots) in run.clone().zip(grow(bins, 3 * run.clone().count()).as_chunks_mut().0) {
            moments.prefetch(it.key);
            let ([coarse, middle, fine], origin) = (it.bins(), P::of(it.field.id, it.part()));
            let cell = |bin| (rules.signed(bin, 1.0), origin.clone());
            *slots = [cell(coarse), cell(middle), cell(fine)];
        }
        self.scale(rules, statistics, run.clone());
        for it in run.filter(|it| it.field.crossed_as != 0) {
            self.members.join(it.field, it.crossed_bin(rules), 1.0, it.part());
        }
    }

    /// Adds the linear cells alone.
    #[inline(always)]
    pub(super) fn scale(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        run: impl Iterator<Item = Quantity> + Clone,
    ) {
        let (all_moments, is_first_example) = (statistics.moments(), statistics.examples == 0);
        let (mut count, mut wildest, mut any_is_needed) = (0, 0.0, statistics.samples_next());
        self.linear(
            rules,
            run.clone(),
            #[inline(always)]
            |it| {
                let Scaled { key, value, deviations, is_needed } =
                    Scaled::new(rules, it, all_moments.get(it.key), is_first_example);
                count += 1;
                wildest = if deviations > wildest { deviations } else { wildest };
                any_is_needed |= is_needed;
                (key, value)
            },
        );
        self.number_count += count;
        if wildest > WILD_DEVIATIONS {
            self.trust = self.trust.min((WILD_DEVIATIONS / wildest).powi(2) as f32);
        }
        if any_is_needed {
            let is_needed = |it: &Quantity| {
                statistics.samples_next() || all_moments.get(it.key).is_none_or(Moments::needs_every_value)
            };
            self.observations.numbers.extend(run.filter(is_needed).map(|it| (it.key, it.bounded())));
        }
    }

    #[inline(always)]
    fn linear(
        &mut self,
        rules: &Expander,
        run: impl Iterator<Item = Quantity> + Clone,
        mut cell: impl FnMut(Quantity) -> (u64, f32),
    ) {
        let linear = &mut self.groups[Group::Linear as usize];
        let (start, mut has_zero) = (linear.len(), false);
        for (slot, it) in grow(linear, run.clone().count()).iter_mut().zip(run) {
            let (key, value) = cell(it);
            *slot = (rules.unsigned(key, value), P::of(it.field.id, it.part()));
            has_zero |= value.to_bits() << 1 == 0;
            if it.field.crossed_as != 0 && value != 0.0 && !rules.crosses_few {
                self.members.join(it.field, key, value, it.part());
            }
        }
        if has_zero {
            // Without a branch on each value, which could not be predicted.
            let mut kept = start;
            for position in start..linear.len() {
                let is_kept = linear[position].0.value != 0.0;
                linear[kept] = std::mem::take(&mut linear[position]);
                kept += usize::from(is_kept);
            }
            linear.truncate(kept);
        }
    }

    pub(super) fn vector(&mut self, rules: &Expander, statistics: &Statistics, mut field: Field, vector: Vector<'_>) {
        if rules.crosses_all {
            field.crossed_as = 0;
        }
        let run = vector.numbers().map(|(position, value)| Quantity::new(field, Some(position), value.into()));
        if rules.is_raw || vector.dimensions() < DENSE_FROM {
            return self.numbers(rules, statistics, run);
        }
        let (mut variance, mut length_squared, all_moments) = (0.0, 0.0, statistics.moments());
        self.distances.clear();
        for it in run.clone() {
            let (moments, value) = (all_moments.get(it.key), it.bounded());
            let (mean, spread) = moments.map_or((0.0, 0.0), |at| (at.mean, at.variance));
            variance += spread;
            length_squared += (value - mean) * (value - mean);
            self.distances.push(value - mean);
            if statistics.samples_next() || moments.is_none_or(Moments::needs_every_value) {
                self.observations.numbers.push((it.key, value));
            }
        }
        if variance > 0.0 && statistics.examples > 12 {
            self.trust = self.trust.min((WILD_DEVIATIONS.powi(2) * variance / length_squared) as f32);
        }
        // No vector counts as more than three times the usual length.
        let scale = (DENSE_NORM_SQUARED / variance.max(length_squared / 9.0).max(1e-300)).sqrt();
        for (it, distance) in run.zip(&self.distances) {
            let value = (distance * scale) as f32;
            self.dense.push((rules.unsigned(it.key, value), P::of(field.id, it.part())));
            self.members.join(field, it.key, value, it.part());
        }
    }
}
