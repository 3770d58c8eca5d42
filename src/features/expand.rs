//! The walk over a record's values, and the buffers that it fills.

use super::crosses::Members;
use super::example::{FeatureList, Shape};
use super::numbers::Quantity;
use super::settings::{FieldPlan, Treatment};
use super::sparse;
use super::statistics::Observations;
use super::text::Terms;
use super::{Cross, CrossRule, Examples, FeatureSettings, Group, Numbers, Part, Plan, Provenance, Statistics};
use crate::record::{FieldId, Item, KeySet, Lists, Row, Token, Value, hash};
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
    /// How far apart the cells of a field's neighbouring bins are.
    pub(super) bin_stride: u64,
    index_mask: u32,
    /// That, and above it the sign bit unless features are never negated.
    signed_mask: u64,
}

impl Expander {
    /// The rules for a table of 2^`bits` cells.
    pub fn new(settings: FeatureSettings, bits: u8, extrapolates: bool, has_one_output: bool) -> Self {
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
            // Side by side they share cache lines. Rows of classes need room, and multiples of the
            // golden ratio leave the most.
            bin_stride: if has_one_output { 1 } else { 0x9e37_79b9_7f4a_7c15 >> (64 - bits) | 1 },
            index_mask: (1 << bits) - 1,
            signed_mask: u64::from(settings.numbers != Numbers::Raw) << 63 | ((1 << bits) - 1),
            settings,
        }
    }

    /// A feature whose sign comes from its key, so that collisions cancel on average.
    #[inline(always)]
    pub(super) fn signed(&self, key: u64, value: f32) -> Feature {
        bytemuck::cast(self.signed_bytes(key, value))
    }

    /// The same as bytes, which are stored in one instruction.
    #[inline(always)]
    pub(super) fn signed_bytes(&self, key: u64, value: f32) -> [u8; 8] {
        (key & self.signed_mask ^ u64::from(value.to_bits()) << 32).to_le_bytes()
    }

    #[inline(always)]
    fn category_cell(&self, field_hash: u64, token: u32, value: f32) -> Feature {
        self.signed(hash::combine(field_hash, token.into()), value)
    }

    /// Such a loop has a function of its own, so that all the registers are its own too.
    #[inline(never)]
    fn write_categories(&self, items: &[Item], hashes: &[u64], value: f32, slots: &mut [Feature]) {
        for (slot, item) in slots.iter_mut().zip(items) {
            *bytemuck::cast_mut(slot) =
                self.signed_bytes(hash::combine(hashes[item.field().index()], item.category().into()), value);
        }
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

/// Reused buffers for expanding one example at a time.
///
/// A group's scale depends on how many features share it. So values that need more than a glance
/// are put aside first, and then every group is written once, in its place and at its scale.
#[derive(Default)]
pub struct Expansion<P = ()> {
    /// The features that are put aside, before their group is scaled as a whole.
    pub(super) groups: [Vec<(Feature, P)>; Group::COUNT],
    /// The numbers that are put aside, and the times, which have no bins.
    pub(super) quantities: Vec<Quantity>,
    pub(super) times: Vec<Quantity>,
    pub(super) terms: Terms<P>,
    pub(super) members: Members<P>,
    pub(super) observations: Observations,
    /// The categories from arrays, in which one may be repeated.
    bagged: KeySet,
    category_count: usize,
    /// The plain categories, integers and floats of a row that also has others.
    plain: [Vec<Item>; 3],
    pub(super) binned: sparse::Binned,
    /// The key of each number of the dense vector at hand, and how far it is from its mean.
    pub(super) distances: Vec<(u64, f64)>,
    pub(super) trust: f32,
    pub(super) origins: Vec<P>,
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
        let mut lists = row.lists();
        let is_few = rules.crosses_few && lists.count() <= FEW_VALUES;
        let has_quotes = |items: &[Item]| items.iter().fold(false, |has, item| has | item.is_quoted());
        let mut plain = None;
        if is_few || !plan.is_all_plain() || (rules.is_raw && (has_quotes(lists.integers) || has_quotes(lists.floats)))
        {
            let [categories, integers, floats] = plain.insert(self.sort_out(rules, statistics, plan, lists, is_few));
            lists = Lists { categories, integers, floats, ..lists };
        }
        for &item in lists.others {
            self.value(rules, statistics, plan, item, is_few);
        }
        self.write(rules, statistics, plan, lists, out);
        if let Some(plain) = plain {
            self.plain = plain;
        }
    }

    /// Puts aside the categories and numbers that are not plain, and returns the rest.
    #[inline(never)]
    fn sort_out(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        plan: &Plan<'_>,
        lists: Lists<'_>,
        is_few: bool,
    ) -> [Vec<Item>; 3] {
        let mut plain = std::mem::take(&mut self.plain);
        let lists = [(lists.categories, false), (lists.integers, rules.is_raw), (lists.floats, rules.is_raw)];
        for (plain, (items, minds_quotes)) in plain.iter_mut().zip(lists) {
            plain.clear();
            for &item in items {
                match is_few || !plan.is_plain(item.field()) || (minds_quotes && item.is_quoted()) {
                    true => self.value(rules, statistics, plan, item, is_few),
                    false => plain.push(item),
                }
            }
        }
        plain
    }

    /// Lays the groups end to end, from the plain values and from what was put aside.
    #[inline(always)]
    fn write(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        plan: &Plan<'_>,
        plain: Lists<'_>,
        out: &mut Examples,
    ) {
        let (batch, features) = (plan.batch, &mut out.features);
        let scale = |scale: f32| if rules.is_raw { 1.0 } else { scale };
        let mut shape = Shape::after(features);

        features.extend([rules.unsigned(BIAS_KEY, 1.0)].into_iter());
        self.note_origins([P::default()].into_iter());
        shape.end(Group::Bias, features);

        let (hashes, count) = (batch.field_hashes(), plain.categories.len() + self.category_count);
        let (categories, value) = (plain.categories.iter(), scale(CATEGORY_NORM / (count as f32).sqrt()));
        rules.write_categories(plain.categories, hashes, value, features.room(categories.len()));
        features.len += categories.len();
        self.note_origins(categories.map(|it| P::of(it.field(), || Part::Tokens(vec![it.category()]))));
        self.write_aside(Group::Categories, value, features);
        shape.end(Group::Categories, features);

        self.write_numbers(rules, statistics, (batch, plain), features, &mut shape);

        if !self.terms.is_empty() {
            let value = self.weigh_terms(rules, statistics);
            for group in [Group::Words, Group::Pairs, Group::Unseen] {
                self.write_aside(group, value, features);
                shape.end(group, features);
            }
        }
        if !self.members.is_empty() {
            self.cross(rules);
            let norm = if rules.crosses_few { FEW_CROSSES_NORM } else { CATEGORY_NORM };
            let count = self.groups[Group::Crosses as usize].len();
            self.write_aside(Group::Crosses, scale(norm / (count as f32).sqrt()), features);
            shape.end(Group::Crosses, features);
        }
        out.shapes.push(Shape { trust: self.trust, ..shape });
    }

    /// Moves what was put aside for `group` to `out`.
    #[inline(always)]
    pub(super) fn write_aside(&mut self, group: Group, scale: f32, out: &mut FeatureList) {
        let aside = &mut self.groups[group as usize];
        if !aside.is_empty() {
            out.extend(aside.iter().map(|(feature, _)| Feature { value: feature.value * scale, ..*feature }));
            if P::IS_KEPT {
                self.origins.extend(aside.iter().map(|(_, origin)| origin.clone()));
            }
            aside.clear();
        }
    }

    #[inline(always)]
    pub(super) fn note_origins(&mut self, origins: impl Iterator<Item = P>) {
        if P::IS_KEPT {
            self.origins.extend(origins);
        }
    }

    /// Advances the statistics by the example last expanded.
    #[inline(always)]
    pub fn observe(&self, statistics: &mut Statistics) {
        statistics.observe(&self.observations);
    }

    /// Where each feature of the example last expanded came from, in order.
    pub fn origins(&self) -> impl Iterator<Item = &P> {
        self.origins.iter()
    }

    #[inline(always)]
    fn reset(&mut self) {
        self.origins.clear();
        self.members.clear();
        self.observations.numbers.clear();
        self.observations.weights.clear();
        self.observations.dimensions.clear();
        self.observations.words.clear();
        self.bagged.clear();
        (self.category_count, self.trust) = (0, 1.0);
    }

    /// Puts any value aside.
    #[inline(never)]
    fn value(&mut self, rules: &Expander, statistics: &Statistics, plan: &Plan<'_>, item: Item, is_few: bool) {
        let (id, value) = (item.field(), plan.batch.value(item));
        let FieldPlan { treatment, crossed_as } = plan.field(id);
        let field = Field { id, hash: plan.batch.field_hash(id), crossed_as: crossed_as | u128::from(is_few) };
        let exact = match value {
            _ if treatment == Treatment::Ignore => return,
            Value::Number { number, quoted } if treatment == Treatment::ByValue && !(quoted && rules.is_raw) => {
                return self.quantities.push(Quantity::new(field, None, number));
            }
            Value::Vector(vector) if treatment == Treatment::ByValue => {
                return self.vector(rules, statistics, field, vector);
            }
            Value::Vector(vector) => {
                let members = vector.numbers().map(|(_, x)| crate::record::Number::from(x).category());
                return members.for_each(|member| self.bag_member(rules, field, member));
            }
            Value::Time(seconds) if treatment == Treatment::ByValue && !rules.is_raw => {
                return self.times.push(Quantity::new(field, None, seconds.into()));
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
        self.category_token(rules, field, exact, value);
        self.members.join(field, hash::combine(field.hash, exact.into()), 1.0, || Part::Tokens(vec![exact]));
    }

    #[inline(always)]
    fn category_token(&mut self, rules: &Expander, field: Field, token: u32, value: f32) {
        let origin = P::of(field.id, || Part::Tokens(vec![token]));
        self.groups[Group::Categories as usize].push((rules.category_cell(field.hash, token, value), origin));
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
        words().for_each(|word| self.category_token(rules, field, word.hash(), share));
    }
}
