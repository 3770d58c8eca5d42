//! Numbers: a scaled linear cell, and bins that let the model bend.

use std::hint::select_unpredictable;
use std::ops::Neg;

use super::example::{FeatureList, Shape};
use super::expand::{Field, MAX_VALUE};
use super::moments::{KNOWN_FROM, Moments, sign};
use super::{Expander, Expansion, Group, Part, Provenance, Statistics, sparse};
use crate::record::{Batch, Item, Lists, Number, hash};
use crate::weights::Feature;

/// Larger numbers count as this, so that their squares are finite.
pub(super) const MAX_MAGNITUDE: f64 = 1e100;
/// A number this many deviations out lowers the trust in its example.
pub(super) const WILD_DEVIATIONS: f64 = 50.0;

/// A clock counts extra, so that a trend ends up in its cell and not in the bias.
const CLOCK_GAIN: f64 = 2.0;

/// Mixed into a field's hash to key a position of its vector. It lies above a category's hash.
const POSITION_SALT: u64 = 3 << 32;
/// Integers have neighbouring bins in blocks of this many bits.
const BLOCK_BITS: u32 = 12;

/// The factors of linear cells and of bins in an example with `count` numbers.
#[inline(always)]
fn scales(count: f32) -> (f32, f32) {
    (1.0 / count.sqrt().sqrt(), (0.3 / count).sqrt())
}

/// A number, and the field or the position of a vector that holds it.
#[derive(Clone, Copy)]
pub(super) struct Quantity {
    pub field: Field,
    pub position: Option<usize>,
    pub key: u64,
    pub number: Number,
    pub whole: Option<i64>,
}

impl Quantity {
    #[inline(always)]
    pub fn new(field: Field, position: Option<usize>, number: Number) -> Self {
        let key = position.map_or(field.hash, |at| hash::combine(field.hash, POSITION_SALT | at as u64));
        Self { field, position, key, number, whole: number.is_integer().then_some(number.value as i64) }
    }

    #[inline(always)]
    pub fn part(self) -> impl Fn() -> Part + Copy {
        move || self.position.map_or(Part::Quantity, Part::Position)
    }

    #[inline(always)]
    fn bounded(self) -> f64 {
        // For the small integers of a record this compiles to nothing.
        if self.whole.is_some_and(|whole| i32::try_from(whole).is_ok()) {
            self.number.value
        } else {
            within(self.number.value, MAX_MAGNITUDE)
        }
    }

    /// A bin is a float's sign, its exponent and the top 0, 2 or 4 bits of its mantissa. An
    /// integer's finest bin is its exact value.
    #[inline(always)]
    fn bins(self, stride: u64) -> [u64; 3] {
        let (key, bits) = (self.key, self.number.value.to_bits());
        let bin = |first: u64, number: u64| first.wrapping_add(number.wrapping_mul(stride));
        let fine = match self.whole {
            Some(whole) => {
                let block =
                    hash::combine(!key ^ u64::from(self.number.digits.unwrap_or(0)), (whole >> BLOCK_BITS) as u64);
                bin(block, whole as u64 % (1 << BLOCK_BITS))
            }
            None => bin(key.rotate_left(48), bits >> 48),
        };
        [bin(key.rotate_left(16), bits >> 52), bin(key.rotate_left(32), bits >> 50), fine]
    }

    /// The key that stands for the number in crosses.
    #[inline(always)]
    fn crossed_bin(self, rules: &Expander) -> u64 {
        // Nobody has said that a large integer is an id, and as a quantity it would never recur.
        let is_exact = self.whole.is_some() && !(rules.crosses_few && self.number.value.abs() > 100.0);
        // A cross adds its members' keys, so those of neighbouring bins must be unrelated.
        hash::combine(self.key, self.bins(1)[if is_exact { 2 } else { 1 }])
    }
}

/// As `clamp`, in two instructions, for a value that is not NaN.
#[inline(always)]
pub(super) fn within<T: Copy + PartialOrd + Neg<Output = T>>(value: T, limit: T) -> T {
    let below = lesser(value, limit);
    if below > -limit { below } else { -limit }
}

#[inline(always)]
fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

/// A number as its linear cell sees it.
pub(super) struct Scaled {
    pub key: u64,
    pub value: f32,
    /// How many deviations out it is, or 0 while the statistics are too young to say.
    pub deviations: f64,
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
                Self::at(rules, quantity.key, CLOCK_GAIN * z, field.released, false)
            }
            Some(field) => Self::at(rules, quantity.key, field.standardise(value), field.released, field.is_centred()),
            None => Self::at(rules, quantity.key, sign(value), 0, is_first_example),
        }
    }

    /// The same for a field that has settled, with constants that fold most of the work away.
    #[inline(always)]
    fn usual(rules: &Expander, quantity: Quantity, moments: &Moments) -> Option<Self> {
        let is_usual = moments.is_settled() && !(rules.extrapolates && moments.is_clock());
        is_usual.then(|| Self::at(rules, quantity.key, moments.deviations(quantity.bounded()), u32::MAX, true))
    }

    /// The same for a field that is not centred.
    #[inline(always)]
    pub fn uncentred(rules: &Expander, key: u64, value: f64, moments: &Moments) -> Self {
        Self::at(rules, key, moments.multiples(value), moments.released, false)
    }

    /// The same for `z` times the rough scale of a field that is known.
    #[inline(always)]
    pub fn roughly(rules: &Expander, key: u64, z: f64) -> Self {
        Self::at(rules, key, z, KNOWN_FROM, false)
    }

    /// For a number `z` deviations out, in a field of which `known` values have been measured.
    #[inline(always)]
    fn at(rules: &Expander, key: u64, z: f64, known: u32, is_centred: bool) -> Self {
        let (widest, gain) = match (rules.extrapolates, is_centred) {
            (true, _) => (WILD_DEVIATIONS, 1.4),
            (false, true) => (4.0, 0.7),
            (false, false) => (4.0, 1.0),
        };
        // Young statistics are wrong, so they may not make a value large.
        let limit = lesser(1.0 + 0.2 * f64::from(known), widest);
        Self {
            // Centring changes what a weight means, so it moves the field to another cell.
            key: if is_centred { !key } else { key },
            value: (gain * within(z, limit)) as f32,
            deviations: select_unpredictable(known >= 10, z.abs(), 0.0),
        }
    }
}

impl<P: Provenance> Expansion<P> {
    /// Writes the groups of linear cells and of bins.
    #[inline(always)]
    pub(super) fn write_numbers(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        (batch, plain): (&Batch, Lists<'_>),
        features: &mut FeatureList,
        shape: &mut Shape,
    ) {
        let hashes = batch.field_hashes();
        let quantity = move |item: &Item, value: f64| {
            Quantity::new(
                Field { id: item.field(), hash: hashes[item.field().index()], crossed_as: 0 },
                None,
                value.into(),
            )
        };
        let has_aside = !(self.quantities.is_empty() && self.times.is_empty());
        let count = plain.integers.len() + plain.floats.len() + self.quantities.len() + self.times.len();
        let (linear, bins) = if rules.is_raw { (1.0, 0.0) } else { scales(count as f32) };
        let integer =
            move |it: &Item| Quantity { whole: Some(it.integer().into()), ..quantity(it, it.integer().into()) };
        let usual = self.write_usual(rules, statistics, plain.integers.iter().map(integer), linear, features);
        let (usual, rest) = plain.integers.split_at(usual);
        // Settled fields, which most rows start with, are neither flags nor weights.
        let rest = Lists { integers: rest, ..plain };
        let binned = (!rules.is_raw && sparse::may_be_in(rest, statistics))
            .then(|| self.write_sparse(rules, statistics, (batch, rest), linear, features));
        let [integers, floats] = binned.as_ref().map_or([rest.integers, rest.floats], |[a, b]| [a, b]);
        let (integers, floats) =
            (integers.iter().map(integer), floats.iter().map(move |it| quantity(it, batch.float(*it))));
        self.write_linear(rules, statistics, integers.clone(), linear, features);
        self.write_linear(rules, statistics, floats.clone(), linear, features);
        if has_aside {
            self.write_linear_aside(rules, statistics, linear, features);
        }
        self.write_aside(Group::Linear, 1.0, features);
        shape.end(Group::Linear, features);

        if !rules.is_raw {
            self.write_bins(rules, usual.iter().map(integer), bins, features);
            self.write_bins(rules, integers, bins, features);
            self.write_bins(rules, floats, bins, features);
            if has_aside {
                self.write_bins_aside(rules, bins, features);
            }
        }
        shape.end(Group::Bins, features);
        if let Some(binned) = binned {
            self.binned = binned;
        }
    }

    #[inline(never)]
    fn write_linear_aside(&mut self, rules: &Expander, statistics: &Statistics, scale: f32, out: &mut FeatureList) {
        let (quantities, mut times) = (std::mem::take(&mut self.quantities), std::mem::take(&mut self.times));
        self.write_linear(rules, statistics, quantities.iter().copied(), scale, out);
        self.write_linear(rules, statistics, times.iter().copied(), scale, out);
        times.clear();
        (self.quantities, self.times) = (quantities, times);
        if rules.is_raw {
            self.quantities.clear();
        }
    }

    #[inline(never)]
    fn write_bins_aside(&mut self, rules: &Expander, scale: f32, out: &mut FeatureList) {
        let mut quantities = std::mem::take(&mut self.quantities);
        self.write_bins(rules, quantities.iter().copied(), scale, out);
        quantities.clear();
        self.quantities = quantities;
    }

    /// Writes the linear cells of a run of numbers, but for those whose value is 0.
    #[inline(always)]
    fn write_linear(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        run: impl ExactSizeIterator<Item = Quantity> + Clone,
        scale: f32,
        out: &mut FeatureList,
    ) {
        if run.len() == 0 {
            return;
        }
        let (usual, all_moments) = (self.write_usual(rules, statistics, run.clone(), scale, out), statistics.moments());
        for it in run.skip(usual) {
            let moments = all_moments.get(it.key);
            let scaled = Scaled::new(rules, it, moments, statistics.examples == 0);
            out.len += self.write_one(rules, it, &scaled, scale, &mut out.room(1)[0]);
            self.distrust(scaled.deviations);
            if statistics.samples_next() || moments.is_none_or(Moments::needs_every_value) {
                self.observations.numbers.push((it.key, it.bounded()));
            }
        }
    }

    /// Lowers the trust in an example that has a number so many deviations out.
    #[inline(always)]
    pub(super) fn distrust(&mut self, wildest: f64) {
        if wildest > WILD_DEVIATIONS {
            self.trust = self.trust.min((WILD_DEVIATIONS / wildest).powi(2) as f32);
        }
    }

    /// Writes the numbers that are raw, or whose fields have settled, up to the first other. Returns how
    /// many that is.
    #[inline(never)]
    fn write_usual(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        run: impl ExactSizeIterator<Item = Quantity> + Clone,
        scale: f32,
        out: &mut FeatureList,
    ) -> usize {
        let (slots, moments, mut rest) = (out.room(run.len()), statistics.moments(), run.clone());
        let (mut kept, mut wildest) = (0, 0.0);
        let count = loop {
            let Some(it) = rest.next() else { break run.len() };
            let scaled = if rules.is_raw {
                Scaled { key: it.key, value: within(it.number.value, MAX_VALUE.into()) as f32, deviations: 0.0 }
            } else if let Some(scaled) = moments.get_common(it.key).and_then(|field| Scaled::usual(rules, it, field)) {
                scaled
            } else {
                break run.len() - rest.len() - 1;
            };
            kept += self.write_one(rules, it, &scaled, scale, &mut slots[kept]);
            wildest = if scaled.deviations > wildest { scaled.deviations } else { wildest };
        };
        out.len += kept;
        self.distrust(wildest);
        if !rules.is_raw && statistics.samples_next() {
            self.observations.numbers.extend(run.take(count).map(|it| (it.key, it.bounded())));
        }
        count
    }

    /// Returns 0 for a value of 0, and else 1. A branch on that could not be predicted.
    #[inline(always)]
    fn write_one(&mut self, rules: &Expander, it: Quantity, scaled: &Scaled, scale: f32, slot: &mut Feature) -> usize {
        let (key, value) = (scaled.key, scaled.value);
        *slot = rules.unsigned(key, value * scale);
        self.note_origins((value != 0.0).then(|| P::of(it.field.id, it.part())).into_iter());
        if it.field.crossed_as != 0 && value != 0.0 && !rules.crosses_few {
            self.members.join(it.field, key, value, it.part());
        }
        usize::from(value != 0.0)
    }

    /// Writes the three bins of each number of a run.
    #[inline(always)]
    fn write_bins(
        &mut self,
        rules: &Expander,
        run: impl ExactSizeIterator<Item = Quantity>,
        scale: f32,
        out: &mut FeatureList,
    ) {
        let count = 3 * run.len();
        if count > 0 {
            self.fill_bins(rules, run, scale, bytemuck::cast_slice_mut(out.room(count).as_chunks_mut::<3>().0));
            out.len += count;
        }
    }

    #[inline(never)]
    fn fill_bins(
        &mut self,
        rules: &Expander,
        run: impl Iterator<Item = Quantity>,
        scale: f32,
        slots: &mut [[[u8; 8]; 3]],
    ) {
        for (slots, it) in slots.iter_mut().zip(run) {
            let [coarse, middle, fine] = it.bins(rules.bin_stride);
            *slots =
                [rules.signed_bytes(coarse, scale), rules.signed_bytes(middle, scale), rules.signed_bytes(fine, scale)];
            self.note_origins((0..3).map(|_| P::of(it.field.id, it.part())));
            if it.field.crossed_as != 0 {
                self.members.join(it.field, it.crossed_bin(rules), 1.0, it.part());
            }
        }
    }
}
