//! Expanded examples, as learners see them.

use crate::weights::Feature;

/// A kind of feature. The default learner adapts to each kind separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// The one feature that every example has.
    Bias,
    /// Categories, and the words of short codes.
    Categories,
    /// Numbers as quantities.
    Linear,
    /// The ranges that numbers fall in.
    Bins,
    /// Words, stems and symbols.
    Words,
    /// Runs of words.
    Pairs,
    /// Runs of words never seen before, whose cells hold only other features' weights.
    Unseen,
    /// Combinations of fields.
    Crosses,
}

impl Group {
    /// The number of groups.
    pub const COUNT: usize = 8;
    /// The groups, in the order of an example's features.
    pub const ALL: [Self; Self::COUNT] =
        [Self::Bias, Self::Categories, Self::Linear, Self::Bins, Self::Words, Self::Pairs, Self::Unseen, Self::Crosses];
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// Where each group starts in [`Examples::features`], and where the last one ends.
    pub bounds: [u32; Group::COUNT + 1],
    /// A bit for each group that has features.
    pub groups: u8,
    pub trust: f32,
}

impl Shape {
    /// An example that has no features yet, and starts after `features`.
    #[inline(always)]
    pub fn after(features: &FeatureList) -> Self {
        Self { bounds: [features.len as u32; _], groups: 0, trust: 1.0 }
    }

    /// Gives `group` the features since the group before it.
    #[inline(always)]
    pub fn end(&mut self, group: Group, features: &FeatureList) {
        self.groups |= u8::from(features.len as u32 > self.bounds[group as usize]) << group as u8;
        self.bounds[group as usize + 1..].fill(features.len as u32);
    }
}

/// A list that hands out room for more without clearing it first.
#[derive(Debug, Default)]
pub(super) struct FeatureList {
    slots: Vec<Feature>,
    pub len: usize,
}

impl FeatureList {
    /// The slots after the last feature. Add to `len` those that are used.
    #[inline(always)]
    pub fn room(&mut self, count: usize) -> &mut [Feature] {
        if self.slots.len() < self.len + count {
            self.lengthen(count);
        }
        &mut self.slots[self.len..self.len + count]
    }

    #[inline(never)]
    fn lengthen(&mut self, count: usize) {
        const SPARE: usize = 128;
        self.slots.resize(self.len + count + SPARE, Feature::default());
    }

    #[inline(always)]
    pub fn extend(&mut self, features: impl ExactSizeIterator<Item = Feature>) {
        let count = features.len();
        for (slot, feature) in self.room(count).iter_mut().zip(features) {
            *slot = feature;
        }
        self.len += count;
    }
}

/// A short run of expanded examples in one reused buffer.
#[derive(Debug, Default)]
pub struct Examples {
    pub(super) features: FeatureList,
    pub(super) shapes: Vec<Shape>,
}

impl Examples {
    /// The number of examples.
    pub fn len(&self) -> usize {
        self.shapes.len()
    }

    /// Whether there are no examples.
    pub fn is_empty(&self) -> bool {
        self.shapes.is_empty()
    }

    /// The features of all the examples.
    #[inline(always)]
    pub fn features(&self) -> &[Feature] {
        &self.features.slots[..self.features.len]
    }

    /// The example at `index`.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<Example<'_>> {
        self.shapes.get(index).map(|shape| Example { features: &self.features.slots, shape })
    }

    /// The examples, in order.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = Example<'_>> {
        self.shapes.iter().map(|shape| Example { features: &self.features.slots, shape })
    }

    /// Takes the examples, and leaves room for as many again.
    pub fn take(&mut self) -> Self {
        let (features, shapes) = (self.features.len, self.shapes.len());
        let features = FeatureList { slots: Vec::with_capacity(features + features / 4), len: 0 };
        std::mem::replace(self, Self { features, shapes: Vec::with_capacity(shapes + shapes / 4) })
    }

    /// Empties the run and keeps its memory.
    pub fn clear(&mut self) {
        self.features.len = 0;
        self.shapes.clear();
    }
}

/// One expanded example.
#[derive(Clone, Copy)]
pub struct Example<'a> {
    features: &'a [Feature],
    shape: &'a Shape,
}

impl<'a> Example<'a> {
    /// All features, group by group. The first is the bias.
    #[inline(always)]
    pub fn features(self) -> &'a [Feature] {
        self.between(0, Group::COUNT)
    }

    /// The features of one group.
    #[inline(always)]
    pub fn group(self, group: Group) -> &'a [Feature] {
        self.between(group as usize, group as usize + 1)
    }

    /// The groups that have features, in order.
    #[inline(always)]
    pub fn groups(self) -> impl Iterator<Item = Group> + use<> {
        let mut rest = self.shape.groups;
        std::iter::from_fn(move || {
            let group = Group::ALL.get(rest.trailing_zeros() as usize).copied();
            rest &= rest.wrapping_sub(1);
            group
        })
    }

    /// 1, or less when one of the example's numbers is wild.
    #[inline]
    pub fn trust(self) -> f64 {
        self.shape.trust.into()
    }

    #[inline(always)]
    fn between(self, first: usize, end: usize) -> &'a [Feature] {
        &self.features[self.shape.bounds[first] as usize..self.shape.bounds[end] as usize]
    }
}
