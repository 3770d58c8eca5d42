//! The walk over a record's values, and the buffers that it fills.

use super::crosses::Members;
use super::example::Shape;
use super::numbers::Quantity;
use super::settings::Treatment;
use super::statistics::Observations;
use super::text::Terms;
use super::{Cross, CrossRule, Examples, FeatureSettings, Group, Numbers, Part, Plan, Provenance, Statistics};
use crate::record::{FieldId, KeySet, Row, Token, Value, hash};
use crate::weights::Feature;

/// The length of the vector that an example's categories make, and that of its crosses.
const CATEGORY_NORM: f32 = 1.4;
/// Cell values stay below this, so that sums of their squares fit an `f32`.
pub(super) const MAX_VALUE: f32 = 1e15;
/// An example with no more values than this has few.
const FEW_VALUES: usize = 20;
/// Crosses that nobody asked for must prove themselves, so they start smaller.
const FEW_CROSSES_NORM: f32 = 0.7;
const BIAS_KEY: u64 = 0;

/// A model's fixed rules for expanding.
#[derive(Debug)]
pub struct Expander {
    /// The settings, with defaults filled in.
    pub settings: FeatureSettings,
    pub(super) is_raw: bool,
    /// Whether the fields that are crossed are all crossed with each other.
    pub(super) crosses_all: bool,
    /// Whether that is done only in small examples, and without numbers as quantities.
    pub(super) crosses_few: bool,
    /// A regression must extrapolate, so its numbers are clipped later.
    pub(super) extrapolates: bool,
    /// Each listed cross, as the positions of its names, in order.
    pub(super) crosses: Vec<Vec<usize>>,
    index_mask: u32,
    /// That, and above it the sign bit unless features are never negated.
    signed_mask: u64,
}

impl Expander {
    /// The rules for a table of 2^`bits` cells.
    pub fn new(settings: FeatureSettings, bits: u8, extrapolates: bool) -> Self {
        let names = settings.crossed_names();
        let positions = |cross: &Vec<String>| {
            let mut positions: Vec<_> = cross.iter().filter_map(|name| names.binary_search(&name).ok()).collect();
            positions.sort_unstable();
            positions
        };
        let mut crosses: Vec<_> = settings.crosses().iter().map(positions).collect();
        crosses.sort();
        crosses.dedup();
        Self {
            is_raw: settings.numbers == Numbers::Raw,
            crosses_all: matches!(settings.cross, Some(Cross::Rule(_))),
            crosses_few: settings.cross == Some(Cross::Rule(CrossRule::Few)),
            extrapolates,
            crosses,
            index_mask: (1 << bits) - 1,
            signed_mask: u64::from(settings.numbers != Numbers::Raw) << 63 | ((1 << bits) - 1),
            settings,
        }
    }

    /// A feature whose sign comes from its key, so that collisions cancel on average.
    #[inline(always)]
    pub(super) fn signed(&self, key: u64, value: f32) -> Feature {
        bytemuck::cast(key & self.signed_mask ^ u64::from(value.to_bits()) << 32)
    }

    #[inline(always)]
    fn category_cell<P: Provenance>(&self, field: FieldId, field_hash: u64, token: u32, value: f32) -> (Feature, P) {
        (self.signed(hash::combine(field_hash, token.into()), value), P::of(field, || Part::Tokens(vec![token])))
    }

    #[inline(always)]
    pub(super) fn unsigned(&self, key: u64, value: f32) -> Feature {
        Feature { index: key as u32 & self.index_mask, value }
    }
}

/// The field whose value is being expanded.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub id: FieldId,
    pub hash: u64,
    pub crossed_as: u128,
}

/// Lengthens `list`, and gives the new slots. A loop that fills them need not check for room.
#[inline(always)]
pub(super) fn grow<T: Default>(list: &mut Vec<T>, count: usize) -> &mut [T] {
    let start = list.len();
    list.resize_with(start + count, T::default);
    &mut list[start..]
}

/// Reused buffers for expanding one example at a time.
#[derive(Default)]
pub struct Expansion<P = ()> {
    /// Each group's features, before the group is scaled as a whole.
    pub(super) groups: [Vec<(Feature, P)>; Group::COUNT],
    pub(super) terms: Terms<P>,
    pub(super) members: Members<P>,
    pub(super) observations: Observations,
    /// The categories from arrays, in which one may be repeated.
    bagged: KeySet,
    category_count: u32,
    pub(super) number_count: u32,
    /// The features of dense vectors, which join [`Group::Linear`] once its numbers are scaled.
    pub(super) dense: Vec<(Feature, P)>,
    /// How far each number of the dense vector at hand is from its mean.
    pub(super) distances: Vec<f64>,
    pub(super) trust: f32,
}

impl<P: Provenance> Expansion<P> {
    /// Expands `row` and appends it to `out`.
    #[inline(always)]
    pub fn expand(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        plan: &Plan<'_>,
        row: Row<'_>,
        out: &mut Examples,
    ) {
        self.reset();
        self.groups[Group::Bias as usize].push((rules.unsigned(BIAS_KEY, 1.0), P::default()));
        let mut values = row.values();
        let is_few = rules.crosses_few && values.len() <= FEW_VALUES;
        let field = |id, crossed_as| Field { id, hash: plan.batch.field_hash(id), crossed_as };
        loop {
            if !is_few {
                let is_plain = |id| plan.is_plain(id);
                let categories = values.categories(is_plain);
                self.category_count += categories.len() as u32;
                let cells =
                    categories.map(|(id, exact)| rules.category_cell(id, plan.batch.field_hash(id), exact, 1.0));
                for (slot, cell) in
                    std::iter::zip(grow(&mut self.groups[Group::Categories as usize], cells.len()), cells)
                {
                    *slot = cell;
                }
                let quantity = |(id, value): (_, f64)| Quantity::new(field(id, 0), None, value.into());
                let integers = values
                    .integers(!rules.is_raw, is_plain)
                    .map(|(id, value)| Quantity { is_integer: true, ..quantity((id, value.into())) });
                if integers.len() > 0 {
                    self.numbers(rules, statistics, integers);
                }
                let floats = values.floats(!rules.is_raw, is_plain);
                if floats.len() > 0 {
                    self.numbers(rules, statistics, floats.map(quantity));
                }
            }
            let Some((id, value)) = values.next() else { break };
            let planned = plan.field(id);
            self.value(rules, statistics, field(id, planned.crossed_as | u128::from(is_few)), planned.treatment, value);
        }
        if !self.terms.is_empty() {
            self.weigh_terms(rules, statistics);
        }
        if !self.members.is_empty() {
            self.cross(rules);
        }
        self.emit(rules, out);
    }

    /// Advances the statistics by the example last expanded.
    #[inline(always)]
    pub fn observe(&self, statistics: &mut Statistics) {
        statistics.observe(&self.observations);
    }

    /// Where each feature of the example last expanded came from, in order.
    pub fn origins(&self) -> impl Iterator<Item = &P> {
        self.groups.iter().flatten().map(|(_, origin)| origin)
    }

    #[inline(always)]
    fn reset(&mut self) {
        self.groups.iter_mut().for_each(Vec::clear);
        self.members.clear();
        self.observations.numbers.clear();
        self.observations.words.clear();
        self.bagged.clear();
        (self.category_count, self.number_count, self.trust) = (0, 0, 1.0);
    }

    #[inline(never)]
    fn value(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        field: Field,
        treatment: Treatment,
        value: Value<'_>,
    ) {
        let exact = match value {
            _ if treatment == Treatment::Ignore => return,
            Value::Number { number, quoted } if treatment == Treatment::ByValue && !(quoted && rules.is_raw) => {
                return self.numbers(rules, statistics, std::iter::once(Quantity::new(field, None, number)));
            }
            Value::Vector(vector) if treatment == Treatment::ByValue => {
                return self.vector(rules, statistics, field, vector);
            }
            Value::Vector(vector) => {
                let members = vector.numbers().map(|(_, x)| crate::record::Number::from(x).category());
                return members.for_each(|member| self.bag_member(rules, field, member));
            }
            Value::Time(seconds) if treatment == Treatment::ByValue && !rules.is_raw => {
                return self.scale(rules, statistics, std::iter::once(Quantity::new(field, None, seconds.into())));
            }
            Value::Text { exact, tokens, is_phrase } if treatment != Treatment::Categorical => {
                let words_only = treatment == Treatment::Text;
                return match is_phrase || words_only {
                    true => self.text(rules, statistics, field, (!words_only).then_some(exact), tokens),
                    false => self.code(rules, field, exact, tokens),
                };
            }
            Value::Category(exact) => return self.bag_member(rules, field, exact),
            Value::Word(exact) | Value::Text { exact, .. } => exact,
            Value::Number { number, .. } => number.category(),
            Value::Time(seconds) => crate::record::Number::from(seconds).category(),
        };
        match treatment {
            Treatment::Text => self.text(rules, statistics, field, None, &[Token::word(exact)]),
            _ => self.category(rules, field, exact, 1.0),
        }
    }

    #[inline(always)]
    fn category(&mut self, rules: &Expander, field: Field, exact: u32, value: f32) {
        self.category_count += 1;
        self.groups[Group::Categories as usize].push(rules.category_cell(field.id, field.hash, exact, value));
        self.members.join(field, hash::combine(field.hash, exact.into()), 1.0, || Part::Tokens(vec![exact]));
    }

    #[inline(always)]
    fn bag_member(&mut self, rules: &Expander, field: Field, exact: u32) {
        if self.bagged.insert(hash::combine(field.hash, exact.into())) {
            self.category(rules, field, exact, 1.0);
        }
    }

    /// A string without spaces weighs as one category, half exact value and half words.
    fn code(&mut self, rules: &Expander, field: Field, exact: u32, tokens: &[Token]) {
        let words = || tokens.iter().filter(|token| token.is_word());
        let count = words().count();
        if rules.is_raw || count == 0 {
            let is_one_word = count == 1 && !tokens.iter().any(|token| token.is_symbol());
            let only = words().next().filter(|_| is_one_word);
            return self.category(rules, field, only.map_or(exact, |word| word.hash()), 1.0);
        }
        self.category(rules, field, exact, 0.5f32.sqrt());
        let share = (0.5 / count as f32).sqrt();
        let cells = words().map(|word| rules.category_cell(field.id, field.hash, word.hash(), share));
        self.groups[Group::Categories as usize].extend(cells);
    }

    /// Scales each group by how many features share it, and lays the groups end to end.
    #[inline(always)]
    fn emit(&mut self, rules: &Expander, out: &mut Examples) {
        let mut scales = [1.0; Group::COUNT];
        if !rules.is_raw {
            let cross_count = self.groups[Group::Crosses as usize].len() as f32;
            let (linear, bins) = super::numbers::scales(self.number_count as f32);
            scales[Group::Categories as usize] = CATEGORY_NORM / (self.category_count as f32).sqrt();
            scales[Group::Bins as usize] = bins;
            scales[Group::Crosses as usize] =
                if rules.crosses_few { FEW_CROSSES_NORM } else { CATEGORY_NORM } / cross_count.sqrt();
            if self.dense.is_empty() {
                scales[Group::Linear as usize] = linear;
            } else {
                let numbers = &mut self.groups[Group::Linear as usize];
                numbers.iter_mut().for_each(|(feature, _)| feature.value *= linear);
                numbers.append(&mut self.dense);
            }
        }
        let mut bounds = [out.features.len() as u32; Group::COUNT + 1];
        for (position, (group, scale)) in self.groups.iter().zip(scales).enumerate() {
            if !group.is_empty() {
                let scaled = |(feature, _): &(Feature, P)| Feature { value: feature.value * scale, ..*feature };
                out.features.extend(group.iter().map(scaled));
            }
            bounds[position + 1] = out.features.len() as u32;
        }
        out.shapes.push(Shape { bounds, trust: self.trust });
    }
}
