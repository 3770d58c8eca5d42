//! The views that read a batch: a row, and its values.

use super::batch::{Item, LISTS, RowEnds, float};
use super::{Batch, FieldId, Number, Token, hash};
use crate::cpu::prefetch;

/// One example.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) batch: &'a Batch,
    pub(super) before: &'a RowEnds,
    pub(super) ends: &'a RowEnds,
}

impl<'a> Row<'a> {
    /// The batch that the row is in.
    pub fn batch(&self) -> &'a Batch {
        self.batch
    }

    /// The line of the stream, or the item of the array, from 1.
    pub fn line(&self) -> u64 {
        self.batch.first_line + u64::from(self.ends.line_offset)
    }

    /// Finite and not negative.
    #[inline]
    pub fn weight(&self) -> f32 {
        self.ends.weight
    }

    /// The label as JSON.
    #[inline]
    pub fn label(&self) -> Option<&'a str> {
        self.json(self.before.id, self.ends.label)
    }

    /// The id as JSON.
    #[inline]
    pub fn id(&self) -> Option<&'a str> {
        self.json(self.ends.label, self.ends.id)
    }

    /// The features, by kind.
    #[inline(always)]
    pub fn lists(&self) -> Lists<'a> {
        let [categories, integers, floats, others] = self.items();
        Lists { categories, integers, floats, others }
    }

    /// Asks for as many of the batch's later values as this row has. Another core has often written them.
    #[inline(always)]
    pub fn prefetch_later(&self) {
        const AHEAD_BYTES: usize = 1 << 10;
        let ask = |start: *const u8, bytes: usize| {
            (0..bytes.min(AHEAD_BYTES)).step_by(64).for_each(|at| prefetch(start.wrapping_add(AHEAD_BYTES + at)));
        };
        let Lists { categories, integers, floats, .. } = self.lists();
        for items in [categories, integers, floats] {
            ask(items.as_ptr().cast(), size_of_val(items));
        }
        if let Some(first) = floats.first() {
            ask(self.batch.extra.as_ptr().wrapping_add(first.payload as usize).cast(), size_of::<f64>() * floats.len());
        }
    }

    /// The features, in the order of [`Self::lists`].
    pub fn values(&self) -> impl Iterator<Item = (FieldId, Value<'a>)> + use<'a> {
        let batch = self.batch;
        self.items().into_iter().flatten().map(move |&item| (item.field(), batch.value(item)))
    }

    /// A hash of the row, whatever its key order or format.
    pub fn digest(&self) -> u64 {
        let features = self
            .values()
            .fold(0u64, |sum, (field, value)| sum.wrapping_add(value.digest(self.batch.field_hash(field))));
        let [label, id] = [self.label(), self.id()].map(|json| hash::bytes(json.unwrap_or_default().as_bytes()));
        [id, features, self.weight().to_bits().into()].into_iter().fold(label, hash::combine)
    }

    #[inline(always)]
    pub(super) fn items(&self) -> [&'a [Item]; LISTS] {
        let list = |at: usize| &self.batch.items[at][self.before.items[at] as usize..self.ends.items[at] as usize];
        [list(0), list(1), list(2), list(3)]
    }

    #[inline]
    fn json(&self, start: u32, end: u32) -> Option<&'a str> {
        (start < end).then(|| &self.batch.labels_and_ids[start as usize..end as usize])
    }
}

/// A row's features, each list in the order written. A loop over one kind of value is far quicker
/// than one over all, whatever the order of the keys.
#[derive(Clone, Copy)]
pub struct Lists<'a> {
    /// Each a [`Value::Word`] or a [`Value::Category`].
    pub categories: &'a [Item],
    /// Whole numbers that fit 32 bits.
    pub integers: &'a [Item],
    /// Other numbers, but for integers too long for an `f64`.
    pub floats: &'a [Item],
    /// All the rest.
    pub others: &'a [Item],
}

impl Lists<'_> {
    /// The number of values.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.categories.len() + self.integers.len() + self.floats.len() + self.others.len()
    }
}

/// A feature's value.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// A string that is one folded word, so that its category and its word are the same.
    Word(u32),
    /// A category with no words: a boolean, a member of an array or a part of a date.
    Category(u32),
    /// Any other string.
    Text {
        /// The whole string as a category.
        exact: u32,
        /// Its words, fragments and symbols, in order.
        tokens: &'a [Token],
        /// Whether it is language, as opposed to a code such as a URL or a UUID.
        is_phrase: bool,
    },
    /// A quantity.
    Number {
        /// The number.
        number: Number,
        /// Whether it came as a JSON string.
        quoted: bool,
    },
    /// A date or time, in seconds.
    Time(f64),
    /// An array of numbers.
    Vector(Vector<'a>),
}

impl Value<'_> {
    /// How many numbers, categories or words the value holds.
    pub fn size(self) -> usize {
        match self {
            Value::Text { tokens, .. } => tokens.len().max(1),
            Value::Vector(vector) => vector.dimensions(),
            _ => 1,
        }
    }

    fn digest(self, field: u64) -> u64 {
        match self {
            Value::Word(exact) | Value::Category(exact) | Value::Text { exact, .. } => {
                hash::combine(field, exact.into())
            }
            Value::Number { number, .. } => {
                hash::combine(field ^ u64::from(number.digits.unwrap_or(1)), number.value.to_bits())
            }
            Value::Time(seconds) => hash::combine(field, seconds.to_bits()),
            Value::Vector(vector) => hash::combine(field, hash::bytes(bytemuck::cast_slice(vector.0))),
        }
    }
}

/// The numbers of an array.
#[derive(Clone, Copy, Debug)]
pub struct Vector<'a>(pub(super) &'a [[u32; 2]]);

impl<'a> Vector<'a> {
    /// The length of the array.
    pub fn dimensions(self) -> usize {
        self.0.len()
    }

    /// Each number with its position. A position that held `null` is left out.
    #[inline]
    pub fn numbers(self) -> impl Iterator<Item = (usize, f64)> + Clone + use<'a> {
        self.0.iter().map(|&bits| float(bits)).enumerate().filter(|(_, value)| !value.is_nan())
    }
}
