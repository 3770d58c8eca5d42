//! The sink that every format decodes into. It gives values their meaning and hashes them.

mod strings;

use hashbrown::HashTable;
use unicode_normalization::UnicodeNormalization;

use super::batch::{Item, LISTS, RowEnds, ends_of, kind, list_of};
use super::{Batch, Fault, FaultCode, FieldId, KeySet, Number, Row, Value, hash, words};

/// All of a row but its features.
#[derive(Clone, Copy, Debug)]
pub struct RowHeader<'a> {
    /// The label as JSON, or empty.
    pub label: &'a str,
    /// The id as JSON, or empty.
    pub id: &'a str,
    /// Finite and not negative.
    pub weight: f32,
}

impl Default for RowHeader<'_> {
    fn default() -> Self {
        Self { label: "", id: "", weight: 1.0 }
    }
}

impl RowHeader<'_> {
    /// Reads a weight from its spelling.
    pub fn read_weight(spelling: &str) -> Result<f32, Fault> {
        match Number::parse(spelling) {
            Some(Number { value, .. }) if value >= 0.0 => Ok((value as f32).min(f32::MAX)),
            _ => Err(Fault::new(
                FaultCode::InvalidWeight,
                format!("a weight must be a finite number that is not negative, not {}", super::excerpt(spelling)),
            )),
        }
    }
}

/// Room for this many values is made before it is known which kinds there are.
const FEW_VALUES: usize = 256;

/// Builds a [`Batch`]: add a row's values, then end or abandon the row.
#[derive(Default)]
pub struct BatchBuilder {
    batch: Batch,
    /// The size of the input, until room has been made for it.
    unplanned_input: Option<usize>,
    /// A field is known by its 64-bit hash, here as in the model.
    field_ids: HashTable<FieldId>,
    /// The length of `batch.extra` when the last row ended.
    extra_end: usize,
    /// The row's categories without words, each of which counts once.
    bagged: KeySet,
    scratch: String,
}

impl BatchBuilder {
    /// A builder for an input whose lines count from `first_line`. `input_size` is its bytes, or any
    /// other measure that [`Self::note_progress`] is then given.
    pub fn new(first_line: u64, input_size: usize) -> Self {
        const USUAL_FIELDS: usize = 56;
        let at_first = (input_size / 10).min(FEW_VALUES);
        let batch = Batch {
            first_line,
            field_hashes: Vec::with_capacity(USUAL_FIELDS),
            field_names: String::with_capacity(USUAL_FIELDS * 8),
            name_ends: Vec::with_capacity(USUAL_FIELDS),
            items: [at_first, at_first, at_first, 0].map(Vec::with_capacity),
            extra: Vec::with_capacity(2 * at_first),
            ..Batch::default()
        };
        Self {
            batch,
            unplanned_input: Some(input_size),
            field_ids: HashTable::with_capacity(USUAL_FIELDS),
            ..Self::default()
        }
    }

    /// Makes the batch keep the text behind its hashes, for explanations.
    pub fn keep_spellings(&mut self) {
        self.batch.spellings.get_or_insert_default();
    }

    /// The field with this full name.
    #[inline(always)]
    pub fn field(&mut self, name: &str) -> FieldId {
        let hash = hash::bytes(name.as_bytes());
        self.known_field(hash).unwrap_or_else(|| self.add_field(name, hash))
    }

    #[inline(always)]
    fn known_field(&self, hash: u64) -> Option<FieldId> {
        self.field_ids.find(hash, |&field| self.batch.field_hash(field) == hash).copied()
    }

    /// A new field whose name is these two pieces of ASCII, for a reader that keeps track of its fields
    /// itself. A name may so have several fields in a batch.
    #[inline(always)]
    pub fn unlisted_field(&mut self, prefix: &str, name: &str) -> FieldId {
        if prefix.is_empty() {
            return self.push_field(name, hash::bytes(name.as_bytes()));
        }
        let start = self.name_bytes();
        self.batch.field_names.extend([prefix, name]);
        self.push_field("", hash::bytes(&self.batch.field_names.as_bytes()[start..]))
    }

    /// Ends a field's name with `name`.
    #[inline(always)]
    fn push_field(&mut self, name: &str, hash: u64) -> FieldId {
        self.batch.field_names.push_str(name);
        self.batch.name_ends.push(self.batch.field_names.len() as u32);
        self.batch.field_hashes.push(hash);
        FieldId(self.batch.field_count() as u32 - 1)
    }

    #[inline(never)]
    fn add_field(&mut self, name: &str, hash: u64) -> FieldId {
        if !words::is_composed(name) {
            return self.field(&name.nfc().collect::<String>());
        }
        let field = self.push_field(name, hash);
        let hash_of = |&field: &FieldId| self.batch.field_hash(field);
        if self.field_ids.len() == self.field_ids.capacity() {
            // Sparse rows bring thousands, and growing takes longer than filling.
            self.field_ids.reserve(15 * self.field_ids.len().min(1 << 10), hash_of);
        }
        self.field_ids.insert_unique(hash, field, hash_of);
        field
    }

    /// What has been built so far.
    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    /// The total length of the field names so far.
    pub fn name_bytes(&self) -> usize {
        self.batch.field_names.len()
    }

    /// Adds a small whole number. The same as [`Self::number`], but quicker.
    #[inline(always)]
    pub fn integer(&mut self, field: FieldId, value: i32) {
        self.push(field, kind::INTEGER, value as u32);
    }

    /// Adds one that came as a JSON string. The same as [`Self::string`], but quicker.
    #[inline(always)]
    pub fn quoted_integer(&mut self, field: FieldId, value: i32) {
        self.push(field, kind::INTEGER | kind::QUOTED, value as u32);
    }

    /// Adds lower-case ASCII letters and digits, with at least one letter. The same as
    /// [`Self::string`], but quicker, and it keeps no spelling.
    #[inline(always)]
    pub fn plain_word(&mut self, field: FieldId, word: &[u8]) {
        self.push(field, kind::WORD, hash::short_value(word));
    }

    /// Adds ASCII text. The same as [`Self::category`], but quicker, and it keeps no spelling.
    #[inline(always)]
    pub fn ascii_category(&mut self, field: FieldId, text: &[u8]) {
        self.push_category(field, hash::short_value(text));
    }

    /// Adds a number.
    #[inline(always)]
    pub fn number(&mut self, field: FieldId, number: Number) {
        self.push_number(field, number, 0);
    }

    /// Adds a JSON string: a number, a date, or a category with words.
    #[inline(always)]
    pub fn string(&mut self, field: FieldId, text: &str) {
        self.push_string(field, text, kind::QUOTED);
    }

    /// Adds a table's cell. It differs from a string only in that a number is not quoted.
    #[inline(always)]
    pub fn cell(&mut self, field: FieldId, text: &str) {
        self.push_string(field, text, 0);
    }

    /// Adds all the values of a row of another batch.
    pub fn copy_values(&mut self, row: Row<'_>) {
        let source = row.batch();
        for (list, items) in row.items().into_iter().enumerate() {
            for &item in items {
                let hash = source.field_hash(item.field());
                // Batches of one stream mostly number their fields alike.
                let field = match self.batch.field_hashes.get(item.field().index()) {
                    Some(&same_place) if same_place == hash => item.field(),
                    _ => {
                        self.known_field(hash).unwrap_or_else(|| self.add_field(source.field_name(item.field()), hash))
                    }
                };
                let mut payload = item.payload;
                if let extra @ [_, ..] = source.extra_of(item) {
                    payload = self.batch.extra.len() as u32;
                    self.batch.extra.extend_from_slice(extra);
                }
                self.batch.items[list].push(Item::new(field, item.kind(), payload));
            }
        }
    }

    /// Adds a category that has no words.
    #[inline]
    pub fn category(&mut self, field: FieldId, text: &str) {
        let text = text.trim();
        if !text.is_empty() {
            let exact = self.exact_hash(text);
            self.push_category(field, exact);
        }
    }

    /// Adds an array of numbers, in which NaN marks a missing position.
    pub fn vector(&mut self, field: FieldId, values: &[f64]) {
        self.push(field, kind::VECTOR, self.batch.extra.len() as u32);
        self.batch.extra.push(values.len() as u32);
        self.batch.extra.extend_from_slice(bytemuck::cast_slice(values));
    }

    /// Keeps the values added since the last row ended, as the row on `line`.
    #[inline]
    pub fn end_row(&mut self, line: u64, header: RowHeader<'_>) {
        let batch = &mut self.batch;
        self.bagged.clear();
        batch.labels_and_ids.push_str(header.label);
        let label = batch.labels_and_ids.len() as u32;
        batch.labels_and_ids.push_str(header.id);
        batch.rows.push(RowEnds {
            line_offset: (line - batch.first_line) as u32,
            weight: header.weight,
            items: ends_of(&batch.items),
            label,
            id: batch.labels_and_ids.len() as u32,
        });
        self.extra_end = batch.extra.len();
    }

    /// Says how much of the input has been read. Room for the rest is made once its start shows what it holds.
    #[inline]
    pub fn note_progress(&mut self, read: usize) {
        if let Some(total) = self.unplanned_input.take_if(|total| read > *total / 16) {
            self.make_room(total as f64 / read as f64);
        }
    }

    /// Unused room costs memory, since the allocator reuses its pages, so there is little to spare.
    #[cold]
    fn make_room(&mut self, growth: f64) {
        fn grow<T>(list: &mut Vec<T>, growth: f64) {
            list.reserve_exact((list.len() as f64 * 1.1 * (growth - 1.0)) as usize);
        }
        self.batch.items.iter_mut().for_each(|list| grow(list, growth));
        grow(&mut self.batch.extra, growth);
        grow(&mut self.batch.rows, growth);
    }

    /// Drops the values added since the last row ended.
    pub fn abandon_row(&mut self) {
        let ends = self.batch.rows.last().map_or([0; LISTS], |row| row.items);
        self.batch.items.iter_mut().zip(ends).for_each(|(list, end)| list.truncate(end as usize));
        self.batch.extra.truncate(self.extra_end);
        self.bagged.clear();
    }

    /// The rows that were ended.
    pub fn finish(mut self) -> Batch {
        if let Some(mut spellings) = self.batch.spellings.take() {
            // A spec may make a category of any number.
            let mut spell = |number: Number| {
                spellings.entry(number.category()).or_insert_with(|| number.value.to_string());
            };
            for (_, value) in self.batch.rows().flat_map(|row| row.values()) {
                match value {
                    Value::Number { number, .. } => spell(number),
                    Value::Time(seconds) => spell(seconds.into()),
                    Value::Vector(vector) => vector.numbers().for_each(|(_, x)| spell(x.into())),
                    _ => {}
                }
            }
            self.batch.spellings = Some(spellings);
        }
        self.batch
    }

    #[inline(always)]
    fn hash_value(&mut self, text: &str) -> u32 {
        let hash = hash::value(text);
        if let Some(spellings) = &mut self.batch.spellings {
            spellings.insert(hash, text.to_owned());
        }
        hash
    }

    #[inline(always)]
    fn push(&mut self, field: FieldId, kind: u32, payload: u32) {
        self.batch.items[list_of(kind)].push(Item::new(field, kind, payload));
    }

    #[inline(always)]
    fn push_category(&mut self, field: FieldId, exact: u32) {
        let mixed = (u64::from(exact) << 32 | u64::from(field.0)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        if self.bagged.insert(mixed ^ mixed >> 40) {
            self.push(field, kind::CATEGORY, exact);
        }
    }

    #[inline(always)]
    fn push_number(&mut self, field: FieldId, Number { value, digits }: Number, quoted: u32) {
        // Adding this leaves the nearest integer in the low bits, in far fewer instructions than a cast.
        const ROUNDER: f64 = (3u64 << 51) as f64;
        let nearest = (value + ROUNDER).to_bits() as i32;
        if f64::from(nearest) == value {
            return self.push(field, kind::INTEGER | quoted, nearest as u32);
        }
        let kind = if digits.is_some() { kind::LONG_INTEGER } else { kind::FLOAT };
        self.push(field, kind | quoted, self.batch.extra.len() as u32);
        self.batch.extra.extend_from_slice(&halves(value));
        if let Some(digits) = digits {
            self.batch.extra.push(digits);
        }
    }
}

#[inline]
fn halves(value: f64) -> [u32; 2] {
    [value.to_bits() as u32, (value.to_bits() >> 32) as u32]
}
