//! Remembers which key followed which field, since most streams repeat their keys in order.
//!
//! A key that was foreseen is passed with one comparison: it is not scanned, hashed or looked up.

use super::Within;
use crate::record::FieldId;

/// Where a field was read: the same name can be reached by other paths.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub path_length: usize,
    pub within: Within,
}

/// The bytes from the end of one value to the start of the next, such as `, "age": `.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    bytes: [u128; 2],
    mask: [u128; 2],
    pub length: usize,
    pub field: FieldId,
    place: Place,
}

const MAX_BYTES: usize = 32;

#[inline(always)]
fn window(text: &[u8], at: usize) -> Option<[u128; 2]> {
    Some(bytemuck::pod_read_unaligned(text.get(at..at + MAX_BYTES)?))
}

/// By the position of the field before.
#[derive(Default)]
pub(super) struct Shortcuts(Vec<Option<Shortcut>>);

impl Shortcuts {
    /// The field whose key is at `at`, if it is the one that followed `before` last time.
    #[inline(always)]
    pub fn after(&self, before: FieldId, place: Place, text: &[u8], at: usize) -> Option<&Shortcut> {
        let (shortcut, found) = (self.0.get(before.index())?.as_ref()?, window(text, at)?);
        let differences =
            (found[0] & shortcut.mask[0] ^ shortcut.bytes[0]) | (found[1] & shortcut.mask[1] ^ shortcut.bytes[1]);
        (differences == 0 && shortcut.place == place).then_some(shortcut)
    }

    /// Notes that `text[span]` led from the value of `before` to that of `field`.
    #[inline]
    pub fn note(&mut self, before: FieldId, field: FieldId, place: Place, text: &[u8], span: std::ops::Range<usize>) {
        const ONES_THEN_ZEROS: [[u8; MAX_BYTES]; 2] = [[0xff; MAX_BYTES], [0; MAX_BYTES]];
        /// Past this many fields the rows are sparse, and their keys do not repeat.
        const MAX_FIELDS: usize = 1024;
        let mask = MAX_BYTES.checked_sub(span.len()).and_then(|spare| window(ONES_THEN_ZEROS.as_flattened(), spare));
        let Some((found, mask)) = window(text, span.start).zip(mask).filter(|_| before.index() < MAX_FIELDS) else {
            return;
        };
        if self.0.len() <= before.index() {
            self.0.resize(before.index() + 1, None);
        }
        let bytes = [found[0] & mask[0], found[1] & mask[1]];
        self.0[before.index()] = Some(Shortcut { bytes, mask, length: span.len(), field, place });
    }
}
