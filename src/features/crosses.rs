//! Crosses: a feature for each combination of other features.
//!
//! A cross's key does not depend on the order of its members, and its value is their product.
//! A name crossed with itself gives each unordered combination once, squares included.

use super::expand::{Field, MAX_VALUE};
use super::{Expander, Expansion, Group, Part, Plan, Provenance};
use crate::record::{Row, Value, hash};

const CROSS_SALT: u64 = 7 << 32;

/// A feature that takes part in crosses.
#[derive(Clone)]
struct Member<P> {
    /// The hash of its name, which may have several fields in a batch.
    field: u64,
    crossed_as: u128,
    key: u64,
    value: f32,
    origin: P,
}

#[derive(Default)]
pub(super) struct Members<P>(Vec<Member<P>>);

impl<P: Provenance> Members<P> {
    /// Adds a feature, if its field is crossed.
    #[inline(always)]
    pub fn join(&mut self, field: Field, key: u64, value: f32, part: impl FnOnce() -> Part) {
        if field.crossed_as != 0 {
            let Field { id, hash, crossed_as } = field;
            self.0.push(Member { field: hash, crossed_as, key, value, origin: P::of(id, part) });
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<P: Provenance> Expansion<P> {
    pub(super) fn cross(&mut self, rules: &Expander) {
        let crosses = &mut self.groups[Group::Crosses as usize];
        // One feature crossed with each of `others`, in a loop that does nothing else.
        let mut add = |key: u64, value: f32, origin: &P, others: &[Member<P>]| {
            crosses.extend(others.iter().map(|other| {
                let key = hash::combine(key.wrapping_add(other.key), CROSS_SALT);
                (rules.signed(key, (value * other.value).clamp(-MAX_VALUE, MAX_VALUE)), origin.crossed(&other.origin))
            }));
        };
        if rules.crosses_all {
            for (position, a) in self.members.0.iter().enumerate() {
                for others in self.members.0[position + 1..].split(|b| b.field == a.field) {
                    add(a.key, a.value, &a.origin, others);
                }
            }
        }
        for names in &rules.crosses {
            let lists: Vec<Vec<Member<P>>> = (names.iter())
                .map(|name| self.members.0.iter().filter(|it| it.crossed_as >> name & 1 == 1).cloned().collect())
                .collect();
            if lists.iter().any(Vec::is_empty) {
                continue;
            }
            // A repeated name resumes at its earlier member, which skips reorderings.
            let from = |side: usize, earlier: usize| if names[side] == names[side - 1] { earlier } else { 0 };
            for (i, a) in lists[0].iter().enumerate() {
                let Some(third) = lists.get(2) else {
                    add(a.key, a.value, &a.origin, &lists[1][from(1, i)..]);
                    continue;
                };
                for (j, b) in lists[1].iter().enumerate().skip(from(1, i)) {
                    add(
                        a.key.wrapping_add(b.key),
                        a.value * b.value,
                        &a.origin.crossed(&b.origin),
                        &third[from(2, j)..],
                    );
                }
            }
        }
    }
}

impl Expander {
    /// Whether any row of the batch might count more than `limit` features.
    pub fn may_exceed(&self, plan: &Plan<'_>, limit: u64) -> bool {
        let ngrams = u64::from(self.settings.ngrams.unwrap_or(1));
        (self.crosses_all && !self.crosses_few) || !self.crosses.is_empty() || plan.batch.size() as u64 * ngrams > limit
    }

    /// Whether a row is sure to count no more than `limit`, which takes only a glance.
    #[inline]
    pub fn is_well_within(&self, row: Row<'_>, limit: u64) -> bool {
        let (lists, most_sides) = (row.lists(), self.crosses.iter().map(Vec::len).max().unwrap_or(2));
        let members = 2 * lists.count() as u64;
        let most = members.saturating_pow(most_sides as u32).saturating_mul(self.crosses.len() as u64 + 1);
        lists.others.is_empty() && most <= limit
    }

    /// Counts a row's values, words, n-grams and crosses without expanding it.
    pub fn count_features(&self, plan: &Plan<'_>, row: Row<'_>) -> u64 {
        let ngrams = u64::from(self.settings.ngrams.unwrap_or(1));
        let (mut plain, mut members) = (0, [0u64; u128::BITS as usize]);
        for (field, value) in row.values().filter(|&(field, _)| !plan.ignores(field)) {
            let size = value.size() as u64;
            plain += if matches!(value, Value::Text { .. }) { size * ngrams } else { size };
            // A scaled number joins crosses twice: as a quantity and as a bin.
            let per_number = if self.is_raw { 1 } else { 2 };
            let joining = match value {
                Value::Number { .. } => per_number,
                Value::Vector(_) if self.crosses_all => 0,
                Value::Vector(_) => per_number * size,
                Value::Text { is_phrase: true, .. } if !self.crosses_all => size,
                _ => 1,
            };
            let mut names = plan.field(field).crossed_as;
            while names != 0 {
                members[names.trailing_zeros() as usize] += joining;
                names &= names - 1;
            }
        }
        let all_pairs = if self.crosses_all { members[0] * members[0] / 2 } else { 0 };
        let product = |names: &Vec<usize>| names.iter().map(|&name| members[name]).fold(1, u64::saturating_mul);
        self.crosses.iter().map(product).fold(plain + all_pairs, u64::saturating_add)
    }
}
