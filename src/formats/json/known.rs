//! The quick way through members whose keys have been met before, and through arrays of numbers.
//! That is most of a stream.

use super::scanner::{Numeric, Scan};
use super::{Parser, Within};
use crate::cpu::vectorised;
use crate::formats::known_keys::KnownKeys;
use crate::formats::survey::{Place, PlainWords};
use crate::record::{BatchBuilder, FieldId};

/// Why the quick way ends.
enum Stop {
    AfterStretch,
    BeforeUnknownKey,
    BeforeValueOf(FieldId),
    AfterValueOf(FieldId),
}

impl Parser<'_> {
    /// Reads members for as long as their keys are known. Returns whether the object goes on.
    #[inline(always)]
    pub(super) fn known_members(&mut self, scope: u64, within: Within, depth: usize) -> Scan<bool> {
        loop {
            let (keys, builder) = (&self.known_keys, &mut self.builder);
            let place = self.survey.place(self.scanner.bytes(), self.scanner.position);
            let (place, stop) = vectorised(
                #[inline(always)]
                move || short_members(keys, builder, scope, place),
            );
            self.scanner.position = place.position();
            let (field, read) = match stop {
                Stop::AfterStretch => continue,
                Stop::BeforeUnknownKey => return Ok(true),
                Stop::BeforeValueOf(field) => (field, self.value(field, within, depth)),
                Stop::AfterValueOf(field) => (field, Ok(())),
            };
            let more = read.and_then(|()| self.scanner.more(b'}'));
            if !more.inspect_err(|_| _ = self.failed_field.get_or_insert(field))? {
                return Ok(false);
            }
        }
    }

    /// Reads an array's numbers for as long as they are short, and another member follows.
    pub(super) fn short_numbers(&mut self) {
        let (numbers, mut place) = (&mut self.numbers, self.survey.place(self.scanner.bytes(), self.scanner.position));
        self.scanner.position = vectorised(
            #[inline(always)]
            move || {
                while place.is_in_stretch()
                    && let Some((value, length)) =
                        place.decimal().or_else(|| Some((place.integer()?.into(), place.digit_count())))
                    && let [b',', next] = *place.after(length).bytes()
                {
                    numbers.push(value);
                    place = place.after(length + 1);
                    if next == b' ' {
                        place = place.after(1);
                    }
                }
                place.position()
            },
        );
    }

    /// Reads the number that is next.
    #[inline(always)]
    pub(super) fn number(&mut self) -> Scan<Numeric> {
        let place = self.survey.place(self.scanner.bytes(), self.scanner.position);
        match place.decimal().filter(|found| !place.after(found.1).byte().is_ascii_alphanumeric()) {
            Some((number, length)) => {
                self.scanner.position += length;
                Ok(Numeric::Other(number.into()))
            }
            None => self.scanner.number(),
        }
    }
}

/// Reads members with known keys and short values. Returns where it stops, and why.
#[inline(always)]
fn short_members<'a>(
    keys: &KnownKeys,
    builder: &mut BatchBuilder,
    scope: u64,
    mut place: Place<'a, PlainWords>,
) -> (Place<'a, PlainWords>, Stop) {
    let Some(mut keys) = keys.finder(scope) else { return (place, Stop::BeforeUnknownKey) };
    while place.is_in_stretch() {
        let Some((field, key_length)) = keys.find(place.bytes()) else { return (place, Stop::BeforeUnknownKey) };
        let value = place.after(key_length);
        let Some(end) = add_short_value(builder, field, &value) else { return (value, Stop::BeforeValueOf(field)) };
        if end.byte() != b',' {
            return (end, Stop::AfterValueOf(field));
        }
        place = end.after(1);
    }
    (place, Stop::AfterStretch)
}

/// Adds the value at `place` if it is a short word or number, and returns its end.
#[inline(always)]
fn add_short_value<'a>(
    builder: &mut BatchBuilder,
    field: FieldId,
    place: &Place<'a, PlainWords>,
) -> Option<Place<'a, PlainWords>> {
    if place.byte() == b'"' {
        let inside = place.after(1);
        let length = inside.word_length();
        let quote = Some(inside.after(length)).filter(|quote| quote.byte() == b'"')?;
        match inside.digit_count() < length {
            true => builder.plain_word(field, &inside.bytes::<64>()[..length]),
            false => builder.quoted_integer(field, inside.integer()?),
        }
        return Some(quote.after(1));
    }
    let end = |length: usize| Some(place.after(length)).filter(|end| matches!(end.byte(), b',' | b'}'));
    if let Some(end) = end(place.digit_count()) {
        builder.integer(field, place.integer()?);
        return Some(end);
    }
    let (number, length) = place.decimal()?;
    let end = end(length)?;
    builder.number(field, number.into());
    Some(end)
}
