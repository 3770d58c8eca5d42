//! A batch of records in flat arrays, and the views that read it.

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use super::{Number, Token, hash};

/// A field's position in its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FieldId(pub(super) u32);

impl FieldId {
    /// The position, below [`Batch::field_count`].
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How an [`Item`]'s payload is read. The numbers are part of the log format.
pub(super) mod kind {
    /// The payload is a hash.
    pub const WORD: u32 = 0;
    /// The payload is a hash.
    pub const CATEGORY: u32 = 1;
    /// `extra[payload..]` holds the exact hash, the count of tokens and the tokens.
    pub const CODE: u32 = 2;
    /// As [`CODE`].
    pub const PHRASE: u32 = 3;
    /// `extra[payload..]` holds an `f64`.
    pub const TIME: u32 = 4;
    /// `extra[payload..]` holds a count and that many `f64`s.
    pub const VECTOR: u32 = 5;
    /// The payload is an `i32`.
    pub const INTEGER: u32 = 8;
    /// `extra[payload..]` holds an `f64`.
    pub const FLOAT: u32 = 9;
    /// `extra[payload..]` holds an `f64` and the hash of its digits.
    pub const LONG_INTEGER: u32 = 10;
    /// Added to the three above for a number that came as a JSON string.
    pub const QUOTED: u32 = 4;
    /// How many bits of an item's head hold its kind.
    pub const BITS: u32 = 4;
}

/// One value of one field.
#[derive(Clone, Copy, Debug)]
pub(super) struct Item {
    /// The field's position, then [`kind::BITS`] bits of kind.
    pub head: u32,
    pub payload: u32,
}

impl Item {
    #[inline(always)]
    pub fn field(self) -> FieldId {
        FieldId(self.head >> kind::BITS)
    }

    #[inline(always)]
    pub fn kind(self) -> u32 {
        self.head % (1 << kind::BITS)
    }
}

/// Where a row's parts end. They start where those of the row before end.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RowEnds {
    pub line_offset: u32,
    pub weight: f32,
    pub items: u32,
    pub label: u32,
    pub id: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub hash: u64,
    pub name_end: u32,
}

/// Consecutive examples of one request.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(super) first_line: u64,
    pub(super) fields: Vec<Field>,
    pub(super) field_names: String,
    pub(super) rows: Vec<RowEnds>,
    pub(super) items: Vec<Item>,
    /// Values too long for a payload.
    pub(super) extra: Vec<u32>,
    /// Each row's label and then its id, as JSON.
    pub(super) labels_and_ids: String,
    /// The text behind each hash, kept only to explain an answer. It is never logged.
    pub(super) spellings: Option<HashMap<u32, String>>,
}

impl Batch {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// No fewer than the numbers, categories and words of all rows together.
    pub fn size(&self) -> usize {
        self.items.len() + self.extra.len()
    }

    /// The row at `index`.
    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_> {
        let before = index.checked_sub(1).map_or(RowEnds::default(), |before| self.rows[before]);
        Row { batch: self, before, ends: self.rows[index] }
    }

    /// All rows, in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.len()).map(|index| self.row(index))
    }

    /// The number of distinct field names.
    pub fn field_count(&self) -> usize {
        self.fields.len()
    }

    /// All fields, in the order of their positions.
    pub fn fields(&self) -> impl Iterator<Item = FieldId> + use<> {
        (0..self.fields.len() as u32).map(FieldId)
    }

    /// A field's full name, with dots between namespaces.
    pub fn field_name(&self, field: FieldId) -> &str {
        let start = field.index().checked_sub(1).map_or(0, |before| self.fields[before].name_end);
        &self.field_names[start as usize..self.fields[field.index()].name_end as usize]
    }

    /// The hash of a field's name.
    #[inline(always)]
    pub fn field_hash(&self, field: FieldId) -> u64 {
        self.fields[field.index()].hash
    }

    /// The category or word with this hash, if the batch was decoded with its spellings.
    pub fn spelling(&self, hash: u32) -> Option<&str> {
        self.spellings.as_ref()?.get(&hash).map(String::as_str)
    }

    /// Keeps only the rows that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(Row<'_>) -> bool) {
        let kept: Vec<usize> = (0..self.len()).filter(|&index| keep(self.row(index))).collect();
        if kept.len() == self.len() {
            return;
        }
        let (mut rows, mut items, mut text) = (Vec::new(), Vec::new(), String::new());
        for row in kept.into_iter().map(|index| self.row(index)) {
            items.extend_from_slice(row.items());
            text.push_str(row.label().unwrap_or_default());
            let label = text.len() as u32;
            text.push_str(row.id().unwrap_or_default());
            rows.push(RowEnds { items: items.len() as u32, label, id: text.len() as u32, ..row.ends });
        }
        (self.rows, self.items, self.labels_and_ids) = (rows, items, text);
    }

    /// The part of `extra` that holds an item's value.
    #[inline(always)]
    pub(super) fn extra_of(&self, item: Item) -> &[u32] {
        let at = item.payload as usize;
        let length = match item.kind() {
            kind::WORD | kind::CATEGORY => return &[],
            number if number & !kind::QUOTED == kind::INTEGER => return &[],
            number if number & !kind::QUOTED == kind::LONG_INTEGER => 3,
            kind::CODE | kind::PHRASE => 2 + self.extra[at + 1] as usize,
            kind::VECTOR => 1 + 2 * self.extra[at] as usize,
            _ => 2,
        };
        &self.extra[at..at + length]
    }

    /// `None` only for an item that points outside the batch.
    #[inline(always)]
    pub(super) fn value(&self, item: Item) -> Option<Value<'_>> {
        let at = item.payload as usize;
        let float = || Some(float(*self.extra.get(at..)?.first_chunk()?));
        let kind = item.kind();
        Some(match kind {
            kind::INTEGER => Value::Number { number: f64::from(item.payload as i32).into(), quoted: false },
            kind::WORD => Value::Word(item.payload),
            kind::CATEGORY => Value::Category(item.payload),
            kind::CODE | kind::PHRASE => {
                let ([exact, count], rest) = self.extra.get(at..)?.split_first_chunk()?;
                let tokens = bytemuck::cast_slice(rest.get(..*count as usize)?);
                Value::Text { exact: *exact, tokens, is_phrase: kind == kind::PHRASE }
            }
            kind::TIME => Value::Time(float()?),
            kind::VECTOR => {
                let (count, rest) = self.extra.get(at..)?.split_first()?;
                Value::Vector(Vector(rest.as_chunks().0.get(..*count as usize)?))
            }
            _ => {
                let number = match kind & !kind::QUOTED {
                    kind::INTEGER => Number::from(f64::from(item.payload as i32)),
                    kind::FLOAT => Number::from(float()?),
                    kind::LONG_INTEGER => Number { value: float()?, digits: Some(*self.extra.get(at + 2)?) },
                    _ => return None,
                };
                Value::Number { number, quoted: kind & kind::QUOTED != 0 }
            }
        })
    }
}

#[inline]
fn float([low, high]: [u32; 2]) -> f64 {
    f64::from_bits(u64::from(high) << 32 | u64::from(low))
}

/// One example.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    batch: &'a Batch,
    before: RowEnds,
    ends: RowEnds,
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

    /// The same for small whole numbers that did not come as strings.
    #[inline(always)]
    pub fn integers<F: Fn(FieldId) -> bool>(
        &mut self,
        is_wanted: F,
    ) -> impl ExactSizeIterator<Item = (FieldId, i32)> + Clone + use<'a, F> {
        let run = self.run(|item| item.kind() == kind::INTEGER && is_wanted(item.field()));
        run.iter().map(|item| (item.field(), item.payload as i32))
    }

    /// The same for other such numbers, but for integers too long for an `f64`.
    #[inline(always)]
    pub fn floats<F: Fn(FieldId) -> bool>(
        &mut self,
        is_wanted: F,
    ) -> impl ExactSizeIterator<Item = (FieldId, f64)> + Clone + use<'a, F> {
        let (run, extra) =
            (self.run(|item| item.kind() == kind::FLOAT && is_wanted(item.field())), &self.batch.extra[..]);
        run.iter().map(|item| (item.field(), float([0, 1].map(|half| extra[item.payload as usize + half]))))
    }

    #[inline(always)]
    fn run(&mut self, belongs: impl Fn(&Item) -> bool) -> &'a [Item] {
        let run;
        (run, self.items) = self.items.split_at(self.items.iter().take_while(|item| belongs(item)).count());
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
