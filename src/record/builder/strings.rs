//! What a string means: a number, a date, one word, or a text with its words.

use std::fmt::NumBuffer;

use unicode_normalization::UnicodeNormalization;

use super::{BatchBuilder, halves};
use crate::record::batch::kind;
use crate::record::date::Moment;
use crate::record::{FieldId, Number, Token, TokenKind, hash, spells_number, words};

impl BatchBuilder {
    #[inline(always)]
    pub(super) fn push_string(&mut self, field: FieldId, text: &str, quoted: u32) {
        if is_plain_word(text) {
            let word = self.hash_value(text);
            self.push(field, kind::WORD, word);
        } else if let Some(value) = plain_integer(text) {
            self.push(field, kind::INTEGER | quoted, value);
        } else if !text.is_empty() {
            self.push_other_string(field, text, quoted);
        }
    }

    #[inline(never)]
    fn push_other_string(&mut self, field: FieldId, text: &str, quoted: u32) {
        if let trimmed = text.trim()
            && trimmed.len() < text.len()
        {
            self.push_string(field, trimmed, quoted);
        } else if let Some(number) = spells_number(text).then(|| Number::parse(text)).flatten() {
            self.push_number(field, number, quoted);
        } else if let Some(moment) = Moment::parse(text) {
            self.push_moment(field, &moment);
        } else {
            self.push_text(field, text);
        }
    }

    fn push_moment(&mut self, field: FieldId, moment: &Moment) {
        let (mut hour, mut month) = (NumBuffer::new(), NumBuffer::new());
        let parts = [
            (".hour", moment.hour.map(|value| value.format_into(&mut hour))),
            (".weekday", moment.weekday),
            (".month", moment.month.map(|value| value.format_into(&mut month))),
        ];
        let mut name = std::mem::take(&mut self.scratch);
        for (suffix, part) in parts {
            let Some(part) = part else { continue };
            name.clear();
            name.extend([self.batch.field_name(field), suffix]);
            let part_field = self.field(&name);
            self.category(part_field, part);
        }
        self.scratch = name;
        self.push_time(field, moment.seconds);
    }

    fn push_time(&mut self, field: FieldId, seconds: f64) {
        self.push(field, kind::TIME, self.batch.extra.len() as u32);
        self.batch.extra.extend(halves(seconds));
    }

    fn push_text(&mut self, field: FieldId, text: &str) {
        let exact = self.exact_hash(text);
        let extra = &mut self.batch.extra;
        let start = extra.len();
        extra.extend([exact, 0]);
        words::fold(text, &mut self.scratch);
        let is_phrase = words::split(
            &self.scratch,
            #[inline(always)]
            |token, kind| extra.push(Token::new(token, kind).0),
        );
        if let Some(spellings) = &mut self.batch.spellings {
            let spell =
                |token: &[u8], _| drop(spellings.insert(hash::value(token), String::from_utf8_lossy(token).into()));
            words::split(&self.scratch, spell);
        }
        let tokens = &extra[start + 2..];
        if tokens.first() == Some(&(exact | TokenKind::Word as u32)) {
            extra.truncate(start);
            return self.push(field, kind::WORD, exact);
        }
        extra[start + 1] = tokens.len() as u32;
        self.push(field, if is_phrase { kind::PHRASE } else { kind::CODE }, start as u32);
    }

    /// An accent is the same whether it is a character of its own or part of the letter, and a space
    /// whether or not a line may break at it.
    #[inline]
    pub(super) fn exact_hash(&mut self, text: &str) -> u32 {
        const FIXED_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];
        if text.is_ascii() || (words::is_composed(text) && !text.contains(FIXED_SPACES)) {
            return self.hash_value(text);
        }
        self.hash_value(&text.nfc().map(|c| if FIXED_SPACES.contains(&c) { ' ' } else { c }).collect::<String>())
    }
}

/// Whether `text` is short, lower-case ASCII letters and digits, and not digits alone.
/// Most categories are, and they need no folding, splitting or parsing.
#[inline(always)]
fn is_plain_word(text: &str) -> bool {
    const LETTER: u8 = 1;
    const OTHER: u8 = 2;
    const CLASSES: [u8; 256] = {
        let mut classes = [OTHER; 256];
        let mut byte = 0u8;
        while byte < 128 {
            if byte.is_ascii_digit() || byte.is_ascii_lowercase() {
                classes[byte as usize] = if byte.is_ascii_digit() { 0 } else { LETTER };
            }
            byte += 1;
        }
        classes
    };
    text.len() <= 64 && text.bytes().fold(0, |seen, byte| seen | CLASSES[byte as usize]) == LETTER
}

/// Up to nine digits, with no leading zero.
#[inline(always)]
fn plain_integer(text: &str) -> Option<u32> {
    matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..] if text.len() <= 9).then(|| text.parse().ok())?
}
