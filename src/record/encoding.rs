//! A batch as bytes, for the log. `docs/storage.md` gives the layout.

use bytemuck::Pod;

use super::batch::{Field, Item, RowEnds, kind};
use super::{Batch, Value, hash};

const _: () = assert!(cfg!(target_endian = "little"), "arrays are stored as they lie in memory");

/// Bytes that passed their checksum and still make no sense.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("its contents are malformed")]
pub struct Malformed;

/// Appends `bytes` after their length.
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// Reads little-endian values off the front of a slice.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// The next fixed-size value.
    pub fn value<T: Pod>(&mut self) -> Result<T, Malformed> {
        self.0.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned).ok_or(Malformed)
    }

    /// What [`put_bytes`] wrote.
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length: u32 = self.value()?;
        self.0.split_off(..length as usize).ok_or(Malformed)
    }

    /// What [`put_bytes`] wrote, as text.
    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        std::str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }

    /// What [`put_bytes`] wrote, as an array.
    pub fn array<T: Pod>(&mut self) -> Result<Vec<T>, Malformed> {
        let bytes = self.bytes()?;
        let is_whole = bytes.len().is_multiple_of(size_of::<T>());
        is_whole.then(|| bytemuck::pod_collect_to_vec(bytes)).ok_or(Malformed)
    }
}

/// With few fields an item's head fits two bytes, which takes a quarter off the log.
fn has_narrow_heads(field_count: usize) -> bool {
    field_count <= 1 << (16 - kind::BITS)
}

impl Batch {
    /// Appends the batch to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let text_bytes = self.field_names.len() + self.labels_and_ids.len();
        let words = self.fields.len() + 5 * self.rows.len() + 2 * self.items.len() + self.extra.len();
        out.reserve(64 + text_bytes + 4 * words);
        out.extend(self.first_line.to_le_bytes());
        put_bytes(out, self.field_names.as_bytes());
        put_column(out, &self.fields, |field| field.name_end.to_le_bytes());
        put_bytes(out, self.labels_and_ids.as_bytes());
        put_bytes(out, bytemuck::cast_slice(&self.rows));
        if has_narrow_heads(self.fields.len()) {
            put_column(out, &self.items, |item| (item.head as u16).to_le_bytes());
        } else {
            put_column(out, &self.items, |item| item.head.to_le_bytes());
        }
        put_column(out, &self.items, |item| item.payload.to_le_bytes());
        put_bytes(out, bytemuck::cast_slice(&self.extra));
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let first_line = reader.value()?;
        let field_names = reader.text()?.to_owned();
        let mut fields: Vec<Field> = Vec::new();
        for name_end in reader.array::<u32>()? {
            let start = fields.last().map_or(0, |before| before.name_end);
            let name = field_names.get(start as usize..name_end as usize).ok_or(Malformed)?;
            fields.push(Field { hash: hash::bytes(name.as_bytes()), name_end });
        }
        let labels_and_ids = reader.text()?.to_owned();
        let rows = reader.array()?;
        let heads: Vec<u32> = if has_narrow_heads(fields.len()) {
            reader.array::<u16>()?.into_iter().map(u32::from).collect()
        } else {
            reader.array()?
        };
        let items = std::iter::zip(heads, reader.array()?);
        let items = items.map(|(head, payload)| Item { head, payload }).collect();
        let extra = reader.array()?;
        let batch = Self { first_line, fields, field_names, rows, items, extra, labels_and_ids, spellings: None };
        batch.is_sound().then_some(batch).ok_or(Malformed)
    }

    /// Whether everything that [`super::Row`] takes on trust holds.
    fn is_sound(&self) -> bool {
        let text = |start: u32, end: u32| self.labels_and_ids.get(start as usize..end as usize);
        let mut before = RowEnds::default();
        let rows_are_sound = self.rows.iter().all(|&row| {
            let before = std::mem::replace(&mut before, row);
            (before.items..=self.items.len() as u32).contains(&row.items)
                && text(before.id, row.label).and(text(row.label, row.id)).is_some()
                && (0.0..=f32::MAX).contains(&row.weight)
                && self.first_line.checked_add(row.line_offset.into()).is_some()
        });
        rows_are_sound
            && self.items.iter().all(|&item| {
                let is_finite = match self.value(item) {
                    Some(Value::Number { number, .. }) => number.value.is_finite(),
                    Some(Value::Time(seconds)) => seconds.is_finite(),
                    Some(Value::Vector(vector)) => vector.numbers().all(|(_, x)| x.is_finite()),
                    other => other.is_some(),
                };
                is_finite && item.field().index() < self.fields.len()
            })
    }
}

/// As [`put_bytes`], for one part of each of `values`.
fn put_column<T, const N: usize>(out: &mut Vec<u8>, values: &[T], part: impl Fn(&T) -> [u8; N]) {
    out.extend(((values.len() * N) as u32).to_le_bytes());
    // Through a small buffer, since filling `out` in place would first have to zero it.
    let mut buffer = [[0; N]; 512];
    for values in values.chunks(buffer.len()) {
        buffer.iter_mut().zip(values).for_each(|(slot, value)| *slot = part(value));
        out.extend_from_slice(buffer[..values.len()].as_flattened());
    }
}
