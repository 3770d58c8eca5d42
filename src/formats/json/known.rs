//! The quick way through members whose keys have been met before, which is most of a stream.

use super::scanner::Scan;
use super::{Parser, Within};
use crate::cpu::vectorised;
use crate::formats::short::Window;
use crate::record::{BatchBuilder, FieldId};

impl Parser<'_> {
    /// Reads members for as long as their keys are known. Returns whether the object goes on.
    #[inline(always)]
    pub(super) fn known_members(&mut self, scope: u64, within: Within, depth: usize) -> Scan<bool> {
        let mut more = true;
        while more && let Some(field) = self.short_members(scope) {
            more = self.value(field, within, depth).and_then(|()| self.scanner.more(b'}')).inspect_err(|_| {
                self.failed_field.get_or_insert(field);
            })?;
        }
        Ok(more)
    }

    /// Reads members with known keys and short values. Stops before a key that is not known, or
    /// before the value of the field that it returns.
    #[inline(always)]
    fn short_members(&mut self, scope: u64) -> Option<FieldId> {
        vectorised(
            #[inline(always)]
            || {
                let (text, mut start) = (self.scanner.bytes(), self.scanner.position);
                if self.commas_passed.is_none() {
                    self.commas.find(text, b',');
                }
                let (commas, mut passed) = (self.commas.places(), self.commas_passed.unwrap_or(0));
                while (commas[passed] as usize) < start {
                    passed += 1;
                }
                let mut stopped_in = None;
                while let Some((field, length)) = self.known_keys.find(scope, text, start) {
                    let (value, end) = (start + length, commas[passed] as usize);
                    if add_short_value(&mut self.builder, field, text, value, end).is_none() {
                        (start, stopped_in) = (value, Some(field));
                        break;
                    }
                    (start, passed) = (end + 1, passed + 1);
                }
                (self.scanner.position, self.commas_passed) = (start, Some(passed));
                stopped_in
            },
        )
    }
}

/// Adds the value at `start` if it is a short word or integer that reaches the comma at `end`.
#[inline(always)]
fn add_short_value(builder: &mut BatchBuilder, field: FieldId, text: &[u8], start: usize, end: usize) -> Option<()> {
    // Room for two quotes and a window. With the comma inside it, no other bound is needed.
    let near: &[u8; 19] = text.get(start..start + 19)?.try_into().ok()?;
    let value = near[..18].get(..end.wrapping_sub(start))?;
    match value {
        [b'"', word @ .., b'"'] => builder.plain_word(field, Window::at(near, 1)?.word(word.len())?),
        _ => builder.integer(field, Window::at(near, 0)?.integer(value.len())?),
    }
    Some(())
}
