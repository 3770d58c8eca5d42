//! A batch as bytes, for the log. `docs/storage.md` gives the layout.

use bytemuck::Pod;

use super::batch::{Item, LISTS, RowEnds, kind, list_of};
use super::{Batch, FieldId, Value, column, hash};
use crate::cpu::vectorised;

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

/// The first kind in a list, and how many bits tell its kinds apart.
#[inline(always)]
fn kinds_in(list: usize) -> (u32, u32) {
    (2 * list as u32, if list == LISTS - 1 { 3 } else { 1 })
}

/// Whether a list's payloads are positions in `extra`.
#[inline(always)]
fn has_positions(list: usize) -> bool {
    list >= list_of(kind::FLOAT)
}

/// A weight is stored XORed with this, so that the usual one is 0.
const USUAL_WEIGHT: u32 = 1f32.to_bits();
/// A row is stored as its weight, and as how far it goes on from the row before in each other way.
const ROW_COLUMNS: usize = LISTS + 4;

impl RowEnds {
    #[inline(always)]
    fn after(&self, before: &Self) -> [u32; ROW_COLUMNS] {
        let [a, b, c, d] = std::array::from_fn(|list| self.items[list] - before.items[list]);
        let lines = self.line_offset.wrapping_sub(before.line_offset);
        [lines, self.weight.to_bits() ^ USUAL_WEIGHT, self.label - before.id, self.id - self.label, a, b, c, d]
    }

    fn then(&self, [lines, weight, label, id, counts @ ..]: [u32; ROW_COLUMNS]) -> Option<Self> {
        let (mut items, label) = (self.items, self.id.checked_add(label)?);
        for (end, count) in items.iter_mut().zip(counts) {
            *end = end.checked_add(count)?;
        }
        let (line_offset, weight) = (self.line_offset.wrapping_add(lines), f32::from_bits(weight ^ USUAL_WEIGHT));
        Some(Self { line_offset, weight, items, label, id: label.checked_add(id)? })
    }
}

impl Batch {
    /// Appends the batch to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let text_bytes = self.field_names.len() + self.labels_and_ids.len();
        let item_count = self.size() - self.extra.len();
        out.reserve(128 + text_bytes + 4 * (self.field_count() + self.extra.len()) + 12 * self.len() + 6 * item_count);
        out.extend(self.first_line.to_le_bytes());
        out.extend([self.field_count(), self.len()].map(|count| (count as u32).to_le_bytes()).as_flattened());
        put_bytes(out, self.field_names.as_bytes());
        put_bytes(out, self.labels_and_ids.as_bytes());
        put_bytes(out, bytemuck::cast_slice(&self.extra));
        let rows: Vec<_> = self.rows().map(|row| row.ends.after(row.before)).collect();
        vectorised(
            #[inline(always)]
            || {
                column::put_rising(out, &self.name_ends, |&end| end);
                for at in 0..ROW_COLUMNS {
                    column::put(out, &rows, |row| row[at]);
                }
                for (list, items) in self.items.iter().enumerate() {
                    let (first_kind, bits) = kinds_in(list);
                    column::put(out, items, |item| item.field().0 << bits | (item.kind() - first_kind));
                    match has_positions(list) {
                        true => column::put_rising(out, items, |item| item.payload),
                        false => column::put(out, items, |item| item.payload),
                    }
                }
            },
        );
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (first_line, [field_count, row_count]) = (reader.value()?, reader.value::<[u32; 2]>()?);
        let (field_names, labels_and_ids) = (reader.text()?.to_owned(), reader.text()?.to_owned());
        let (extra, name_ends) = (reader.array()?, column::read_rising(reader, field_count)?);
        let mut batch = Self { first_line, field_names, name_ends, extra, labels_and_ids, ..Self::default() };
        for (start, &end) in [0].into_iter().chain(batch.name_ends.iter().copied()).zip(&batch.name_ends) {
            let name = batch.field_names.get(start as usize..end as usize).ok_or(Malformed)?;
            batch.field_hashes.push(hash::bytes(name.as_bytes()));
        }
        let columns = (0..ROW_COLUMNS).map(|_| column::read(reader, row_count)).collect::<Result<Vec<_>, _>>()?;
        let mut last = RowEnds::default();
        batch.rows.reserve(row_count as usize);
        for steps in (0..row_count as usize).map(|row| std::array::from_fn(|at| columns[at][row])) {
            last = last.then(steps).ok_or(Malformed)?;
            batch.rows.push(last);
        }
        for (list, count) in last.items.into_iter().enumerate() {
            let ((first_kind, bits), heads) = (kinds_in(list), column::read(reader, count)?);
            if heads.iter().max().is_some_and(|head| head >> bits >= field_count.min(u32::MAX >> kind::BITS)) {
                return Err(Malformed);
            }
            let item =
                |(head, payload): (u32, _)| Item::new(FieldId(head >> bits), first_kind + head % (1 << bits), payload);
            let read_payloads = if has_positions(list) { column::read_rising } else { column::read };
            batch.items[list] = std::iter::zip(heads, read_payloads(reader, count)?).map(item).collect();
        }
        batch.is_sound().then_some(batch).ok_or(Malformed)
    }

    /// Whether all else that [`super::Row`] takes on trust holds.
    fn is_sound(&self) -> bool {
        let text = |start: u32, end: u32| self.labels_and_ids.get(start as usize..end as usize);
        let rows_are_sound = self.rows().all(|super::Row { before, ends, .. }| {
            text(before.id, ends.label).and(text(ends.label, ends.id)).is_some()
                && (0.0..=f32::MAX).contains(&ends.weight)
                && self.first_line.checked_add(ends.line_offset.into()).is_some()
        });
        // Any payload is a good category or small integer.
        let [_, _, floats, others] = &self.items;
        rows_are_sound
            && floats.iter().chain(others).all(|&item| match self.checked_value(item) {
                Some(Value::Number { number, .. }) => number.value.is_finite(),
                Some(Value::Time(seconds)) => seconds.is_finite(),
                Some(Value::Vector(vector)) => vector.numbers().all(|(_, x)| x.is_finite()),
                other => other.is_some(),
            })
    }
}
