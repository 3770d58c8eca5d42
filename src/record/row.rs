//! The views that read a batch: a row, and its values.

use super::batch::{Item, RowEnds, float, kind};
use super::{Batch, FieldId, Number, Token, hash};

/// One example.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) batch: &'a Batch,
    pub(super) before: RowEnds,
    pub(super) ends: RowEnds,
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

    /// The features: categories, small integers and then the rest, each in the order written.
    #[inline(always)]
    pub fn values(&self) -> Values<'a> {
        Values { batch: self.batch, items: self.items() }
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
    pub(super) fn items(&self) -> &'a [Item] {
        &self.batch.items[self.before.items as usize..self.ends.items as usize]
    }

    #[inline]
    fn json(&self, start: u32, end: u32) -> Option<&'a str> {
        (start < end).then(|| &self.batch.labels_and_ids[start as usize..end as usize])
    }
}

/// A row's features.
pub struct Values<'a> {
    batch: &'a Batch,
    items: &'a [Item],
}

impl<'a> Values<'a> {
    /// Takes the [`Value::Word`]s and [`Value::Category`]s that come next, up to the first of a
    /// field that is not wanted. A loop over one kind of value is far quicker than one over all.
    #[inline(always)]
    pub fn categories<F: Fn(FieldId) -> bool>(
        &mut self,
        is_wanted: F,
    ) -> impl ExactSizeIterator<Item = (FieldId, u32)> + use<'a, F> {
        let run = self.run(|item| item.kind() <= kind::CATEGORY && is_wanted(item.field()));
        run.iter().map(|item| (item.field(), item.payload))
    }

    /// The same for small whole numbers. Those that came as strings are taken only `with_quoted`.
    #[inline(always)]
    pub fn integers<F: Fn(FieldId) -> bool>(
        &mut self,
        with_quoted: bool,
        is_wanted: F,
    ) -> impl ExactSizeIterator<Item = (FieldId, i32)> + Clone + use<'a, F> {
        let run = self.run(|item| item.is_number(kind::INTEGER, with_quoted) && is_wanted(item.field()));
        run.iter().map(|item| (item.field(), item.payload as i32))
    }

    /// The same for other such numbers, but for integers too long for an `f64`.
    #[inline(always)]
    pub fn floats<F: Fn(FieldId) -> bool>(
        &mut self,
        with_quoted: bool,
        is_wanted: F,
    ) -> impl ExactSizeIterator<Item = (FieldId, f64)> + Clone + use<'a, F> {
        let (run, extra) = (
            self.run(|item| item.is_number(kind::FLOAT, with_quoted) && is_wanted(item.field())),
            &self.batch.extra[..],
        );
        run.iter().map(|item| (item.field(), float([0, 1].map(|half| extra[item.payload as usize + half]))))
    }

    #[inline(always)]
    fn run(&mut self, belongs: impl Fn(&Item) -> bool) -> &'a [Item] {
        let run;
        // Four at a time first, with one branch for them all.
        let fours =
            self.items.as_chunks::<4>().0.iter().take_while(|four| four.iter().fold(true, |all, it| all & belongs(it)));
        let start = 4 * fours.count();
        (run, self.items) =
            self.items.split_at(start + self.items[start..].iter().take_while(|item| belongs(item)).count());
        run
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = (FieldId, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let item = *self.items.split_off_first()?;
        let value = self.batch.value(item).expect("a batch's items point inside it");
        Some((item.field(), value))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.items.len(), Some(self.items.len()))
    }
}

impl ExactSizeIterator for Values<'_> {}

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
