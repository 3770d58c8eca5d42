//! The numbers of sparse data, which have a linear cell and no bins.
//!
//! A *flag* is a 1 in a field that has never been anything else, as all of one-hot data is. Bins would
//! only repeat its cell. A *weight* is a fraction in one of thousands of fields that are seldom there,
//! as in TF-IDF. Its bins would hardly ever be met again.

use bytemuck::Zeroable;

use super::example::FeatureList;
use super::moments::Moments;
use super::numbers::{MAX_MAGNITUDE, Scaled, within};
use super::statistics::AllMoments;
use super::{Expander, Expansion, Part, Provenance, Statistics};
use crate::cpu::{prefetch, vectorised};
use crate::record::{Batch, Item, Lists};
use crate::weights::Feature;

/// A weight's size says how much it matters, so it is trusted more than a flag.
const WEIGHT_GAIN: f32 = 1.4;
/// By now it is known which fields are common, and the others need only a rough scale.
const YOUNG_EXAMPLES: u64 = 2000;
/// Thousands of tags do not stay near the core, so each is asked for this many values early, and the
/// hash that leads to it as much earlier again.
const LOADED_AHEAD: usize = 80;
/// A weight up to this many times its field's usual size needs only a rough scale, and not the moments.
const ORDINARY_MULTIPLE: f32 = 6.0;

/// A row's integers and floats that are neither flags nor weights.
pub(super) type Binned = [Vec<Item>; 2];

/// Whether any of a row's numbers may be a flag or a weight.
#[inline(always)]
pub(super) fn may_be_in(lists: Lists<'_>, statistics: &Statistics) -> bool {
    statistics.is_past_start() && (statistics.is_sparse() || lists.integers.iter().any(|it| it.integer() == 1))
}

/// Pushes without a branch, for a condition that could not be predicted.
#[inline(always)]
fn push_if<T>(list: &mut Vec<T>, item: T, is_wanted: bool) {
    let length = list.len() + usize::from(is_wanted);
    list.push(item);
    list.truncate(length);
}

/// As [`Vec::retain`], likewise without a branch.
#[inline(always)]
fn retain(list: &mut Vec<Item>, mut is_kept: impl FnMut(Item) -> bool) {
    let (items, mut kept) = (&mut list[..], 0);
    for at in 0..items.len() {
        let item = items[at];
        items[kept] = item;
        kept += usize::from(is_kept(item));
    }
    list.truncate(kept);
}

impl<P: Provenance> Expansion<P> {
    /// Writes the flags and the weights of a row, and returns its other numbers.
    #[inline(never)]
    pub(super) fn write_sparse(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        (batch, lists): (&Batch, Lists<'_>),
        scale: f32,
        out: &mut FeatureList,
    ) -> Binned {
        let [mut integers, mut floats] = std::mem::take(&mut self.binned);
        integers.clear();
        floats.clear();
        let (moments, hashes) = (statistics.moments(), batch.field_hashes());
        let flag = scale * Scaled::uncentred(rules, 0, 1.0, &Moments::zeroed()).value;
        let (slots, mut flags) = (out.room(lists.integers.len()), 0);
        for &item in lists.integers {
            let key = hashes[item.field().index()];
            let is_flag = (item.integer() == 1) & moments.surely_lacks(key);
            slots[flags] = rules.unsigned(key, flag);
            self.note_origins(is_flag.then(|| P::of(item.field(), || Part::Quantity)).into_iter());
            push_if(&mut integers, item, !is_flag);
            flags += usize::from(is_flag);
        }
        out.len += flags;
        if statistics.is_sparse() {
            integers.iter().for_each(|item| moments.prefetch(hashes[item.field().index()]));
            vectorised(
                #[inline(always)]
                || self.write_weights(rules, statistics, (batch, lists.floats), scale, &mut floats, out),
            );
        } else {
            floats.extend(lists.floats);
        }
        [integers, floats]
    }

    #[inline(always)]
    fn write_weights(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        (batch, floats): (&Batch, &[Item]),
        scale: f32,
        others: &mut Vec<Item>,
        out: &mut FeatureList,
    ) {
        let (moments, hashes, unknown) = (statistics.moments(), batch.field_hashes(), Moments::zeroed());
        let (scale, is_young) = (WEIGHT_GAIN * scale, statistics.examples < YOUNG_EXAMPLES);
        let is_sampled = if is_young { statistics.samples_next() } else { statistics.samples_next_seldom() };
        for item in batch.floats_ahead(floats, 2 * LOADED_AHEAD) {
            prefetch(hashes.as_ptr().wrapping_add(item.field().index()));
        }
        for item in batch.floats_ahead(floats, LOADED_AHEAD) {
            moments.prefetch_tags(hashes[item.field().index()]);
        }
        others.extend_from_slice(floats);
        if !is_sampled && !is_young {
            self.write_ordinary_weights(rules, moments, (batch, floats), scale, others, out);
        }
        others.iter().for_each(|item| moments.prefetch(hashes[item.field().index()]));
        let (slots, mut count, mut wildest) = (out.room(others.len()), 0, 0.0);
        retain(
            others,
            #[inline(always)]
            |item| {
                let (key, value) = (hashes[item.field().index()], within(batch.float(item), MAX_MAGNITUDE));
                let field = moments.get(key).unwrap_or(&unknown);
                if field.is_common() {
                    return true;
                }
                let scaled = Scaled::uncentred(rules, key, value, field);
                slots[count] = rules.unsigned(scaled.key, scaled.value * scale);
                self.note_origins([P::of(item.field(), || Part::Quantity)].into_iter());
                (count, wildest) = (count + 1, if scaled.deviations > wildest { scaled.deviations } else { wildest });
                match is_young {
                    true => {
                        push_if(&mut self.observations.numbers, (key, value), is_sampled | field.needs_every_value())
                    }
                    false => push_if(&mut self.observations.weights, (key, value), is_sampled | field.is_unsure()),
                }
                false
            },
        );
        out.len += count;
        self.distrust(wildest);
    }

    /// Writes the weights that their tags are enough for, and takes them out of `others`, a copy of `floats`.
    #[inline(never)]
    fn write_ordinary_weights(
        &mut self,
        rules: &Expander,
        moments: AllMoments<'_>,
        (batch, floats): (&Batch, &[Item]),
        scale: f32,
        others: &mut Vec<Item>,
        out: &mut FeatureList,
    ) {
        let (hashes, slots) = (batch.field_hashes(), &mut out.room(floats.len())[..floats.len()]);
        // Sorting them in the same loop would make each search wait for the one before.
        for (slot, &item) in slots.iter_mut().zip(floats) {
            let key = hashes[item.field().index()];
            *slot = rules.unsigned(key, batch.float(item) as f32 * moments.rough_scale(key));
        }
        // Up to its limit a cell's value is in proportion.
        let [gain, limit] = [1.0, ORDINARY_MULTIPLE].map(|it| scale * Scaled::roughly(rules, 0, it.into()).value);
        let (rest, mut count) = (&mut others[..floats.len()], 0);
        for (at, &item) in floats.iter().enumerate() {
            let Feature { index, value: multiple } = slots[at];
            let is_ordinary = (multiple != 0.0) & (multiple.abs() <= ORDINARY_MULTIPLE);
            (slots[count], rest[at - count]) = (Feature { index, value: within(gain * multiple, limit) }, item);
            self.note_origins(is_ordinary.then(|| P::of(item.field(), || Part::Quantity)).into_iter());
            count += usize::from(is_ordinary);
        }
        others.truncate(floats.len() - count);
        out.len += count;
    }
}
