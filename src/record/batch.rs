//! A batch of records in flat arrays.

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use super::{Number, Row, Value, Vector};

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

    #[inline(always)]
    pub fn is_number(self, kind: u32, may_be_quoted: bool) -> bool {
        self.kind() & !(kind::QUOTED * u32::from(may_be_quoted)) == kind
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
pub(super) fn float([low, high]: [u32; 2]) -> f64 {
    f64::from_bits(u64::from(high) << 32 | u64::from(low))
}
