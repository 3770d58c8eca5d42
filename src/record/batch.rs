//! A batch of records in flat arrays.

use hashbrown::HashMap;

#[cfg(doc)]
use super::Lists;
use super::{Number, Row, Value, Vector};

/// A field's position in its batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
    /// The payload is an `i32`.
    pub const INTEGER: u32 = 2;
    /// `extra[payload..]` holds an `f64`.
    pub const FLOAT: u32 = 4;
    /// `extra[payload..]` holds an `f64` and the hash of its digits.
    pub const LONG_INTEGER: u32 = 6;
    /// Added to the three above for a number that came as a JSON string.
    pub const QUOTED: u32 = 1;
    /// `extra[payload..]` holds the exact hash, the count of tokens and the tokens.
    pub const CODE: u32 = 8;
    /// As [`CODE`].
    pub const PHRASE: u32 = 9;
    /// `extra[payload..]` holds an `f64`.
    pub const TIME: u32 = 10;
    /// `extra[payload..]` holds a count and that many `f64`s.
    pub const VECTOR: u32 = 11;
    /// How many bits of an item's head hold its kind.
    pub const BITS: u32 = 4;
}

/// Each of the first three pairs of kinds has a list of its own, and the other kinds share one.
pub(super) const LISTS: usize = 4;

#[inline(always)]
pub(super) fn list_of(kind: u32) -> usize {
    (kind as usize / 2).min(LISTS - 1)
}

/// One value of one field.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    /// The field's position, then [`kind::BITS`] bits of kind.
    pub(super) head: u32,
    pub(super) payload: u32,
}

impl Item {
    #[inline(always)]
    pub(super) fn new(field: FieldId, kind: u32, payload: u32) -> Self {
        Self { head: field.0 << kind::BITS | kind, payload }
    }

    /// The field that has this value.
    #[inline(always)]
    pub fn field(self) -> FieldId {
        FieldId(self.head >> kind::BITS)
    }

    #[inline(always)]
    pub(super) fn kind(self) -> u32 {
        self.head % (1 << kind::BITS)
    }

    /// The hash of one of [`Lists::categories`].
    #[inline(always)]
    pub fn category(self) -> u32 {
        self.payload
    }

    /// The value of one of [`Lists::integers`].
    #[inline(always)]
    pub fn integer(self) -> i32 {
        self.payload as i32
    }

    /// Whether a number came as a JSON string.
    #[inline(always)]
    pub fn is_quoted(self) -> bool {
        self.head & kind::QUOTED != 0
    }
}

/// Where a row's parts end. They start where those of the row before end.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RowEnds {
    pub line_offset: u32,
    pub weight: f32,
    pub items: [u32; LISTS],
    pub label: u32,
    pub id: u32,
}

/// Consecutive examples of one request.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(super) first_line: u64,
    pub(super) field_hashes: Vec<u64>,
    pub(super) field_names: String,
    pub(super) name_ends: Vec<u32>,
    pub(super) rows: Vec<RowEnds>,
    pub(super) items: [Vec<Item>; LISTS],
    /// Values too long for a payload.
    pub(super) extra: Vec<u32>,
    /// Each row's label and then its id, as JSON.
    pub(super) labels_and_ids: String,
    /// The text behind each hash, kept only to explain an answer. It is never logged.
    pub(super) spellings: Option<HashMap<u32, String>>,
}

impl Batch {
    /// Sparse rows soon have more fields than this.
    pub const FEW_FIELDS: usize = 256;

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
        self.items.iter().map(Vec::len).sum::<usize>() + self.extra.len()
    }

    /// The memory that the rows and their fields fill.
    pub fn bytes(&self) -> usize {
        let values = self.items.iter().map(|list| size_of_val(&list[..])).sum::<usize>() + size_of_val(&self.extra[..]);
        let fields = self.field_names.len() + size_of_val(&self.field_hashes[..]) + size_of_val(&self.name_ends[..]);
        values + fields + size_of_val(&self.rows[..]) + self.labels_and_ids.len()
    }

    /// The row at `index`.
    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_> {
        const START: RowEnds = RowEnds { line_offset: 0, weight: 0.0, items: [0; LISTS], label: 0, id: 0 };
        Row { batch: self, before: self.rows.get(index.wrapping_sub(1)).unwrap_or(&START), ends: &self.rows[index] }
    }

    /// All rows, in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.len()).map(|index| self.row(index))
    }

    /// The number of fields.
    pub fn field_count(&self) -> usize {
        self.field_hashes.len()
    }

    /// Whether one row may have a name under several fields. A reader lets that happen only among more
    /// than [`Self::FEW_FIELDS`].
    pub fn may_repeat_names(&self) -> bool {
        self.field_count() > Self::FEW_FIELDS
    }

    /// All fields, in the order of their positions.
    pub fn fields(&self) -> impl Iterator<Item = FieldId> + use<> {
        (0..self.field_hashes.len() as u32).map(FieldId)
    }

    /// A field's full name, with dots between namespaces.
    pub fn field_name(&self, field: FieldId) -> &str {
        let start = field.index().checked_sub(1).map_or(0, |before| self.name_ends[before]);
        &self.field_names[start as usize..self.name_ends[field.index()] as usize]
    }

    /// The hash of a field's name.
    #[inline(always)]
    pub fn field_hash(&self, field: FieldId) -> u64 {
        self.field_hashes[field.index()]
    }

    /// The hash of each field's name, by position.
    #[inline(always)]
    pub fn field_hashes(&self) -> &[u64] {
        &self.field_hashes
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
        let (mut rows, mut items, mut text) = (Vec::new(), <[Vec<Item>; LISTS]>::default(), String::new());
        for row in kept.into_iter().map(|index| self.row(index)) {
            items.iter_mut().zip(row.items()).for_each(|(list, more)| list.extend_from_slice(more));
            text.push_str(row.label().unwrap_or_default());
            let label = text.len() as u32;
            text.push_str(row.id().unwrap_or_default());
            rows.push(RowEnds { items: ends_of(&items), label, id: text.len() as u32, ..*row.ends });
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

    /// The value of one of [`Lists::floats`].
    #[inline(always)]
    pub fn float(&self, item: Item) -> f64 {
        float(*self.extra[item.payload as usize..].first_chunk().expect("a batch's items point inside it"))
    }

    /// As many of the batch's floats as `some`, but `count` further on. Empty unless those are the batch's own.
    #[inline(always)]
    pub fn floats_ahead(&self, some: &[Item], count: usize) -> impl Iterator<Item = &Item> {
        let all = &self.items[list_of(kind::FLOAT)];
        let later = some.first().and_then(|first| all.get(all.element_offset(first)? + count..));
        later.unwrap_or_default().iter().take(some.len())
    }

    /// The value of any item.
    #[inline(always)]
    pub fn value(&self, item: Item) -> Value<'_> {
        self.checked_value(item).expect("a batch's items point inside it")
    }

    /// `None` only for an item that points outside the batch.
    #[inline(always)]
    pub(super) fn checked_value(&self, item: Item) -> Option<Value<'_>> {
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

#[inline(always)]
pub(super) fn ends_of(items: &[Vec<Item>; LISTS]) -> [u32; LISTS] {
    std::array::from_fn(|list| items[list].len() as u32)
}

#[inline]
pub(super) fn float([low, high]: [u32; 2]) -> f64 {
    f64::from_bits(u64::from(high) << 32 | u64::from(low))
}
