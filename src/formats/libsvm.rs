//! LIBSVM and SVMlight: `label [qid:N] index:value ... [# comment]`.
//!
//! An index is a field's name, and is never shifted. A value of 0 is the same as an absent one.

use std::fmt::NumBuffer;

use super::pairs::{Pair, RecentFields};
use super::survey::{PlainWords, Survey};
use super::tokens::{self, invalid};
use super::{Decoder, Parse};
use crate::cpu::vectorised;
use crate::record::{BatchBuilder, Fault, RowHeader, excerpt};

pub(super) struct Parser {
    builder: BatchBuilder,
    fields: RecentFields,
    pairs: Vec<Pair>,
    is_multilabel: bool,
    label: String,
    indices: Vec<u64>,
    survey: Survey<PlainWords>,
}

impl Parser {
    pub fn new(decoder: &Decoder, builder: BatchBuilder, input_bytes: usize) -> Self {
        Self {
            builder,
            fields: RecentFields::new(input_bytes),
            pairs: Vec::new(),
            is_multilabel: decoder.is_multilabel,
            label: String::new(),
            indices: Vec::new(),
            survey: Survey::default(),
        }
    }

    fn example(&mut self, line: u64, text: &str) -> Result<(), Fault> {
        let (mut rest, mut label, mut has_pairs) = (text.trim_ascii_start(), None, false);
        self.indices.clear();
        self.survey.forget();
        while let Some(word) = rest.split_ascii_whitespace().next() {
            if label.is_none() && !word.contains(':') {
                label = Some(word);
            } else {
                if has_pairs || !word.starts_with("qid:") {
                    self.pair(word)?;
                }
                (label, has_pairs) = (label.or(Some("")), true);
            }
            let next = text.len() - rest[word.len()..].trim_ascii_start().len();
            let stop = vectorised(
                #[inline(always)]
                || self.short_pairs(text, next),
            );
            (rest, has_pairs) = (text[stop..].trim_ascii_start(), has_pairs || stop > next);
        }
        let Some(label) = label else { return Ok(()) };
        if !has_pairs && !label.split(',').all(|class| tokens::number(class).is_some()) {
            return Err(invalid(format!("expected a label and index:value pairs, not \"{}\"", excerpt(label))));
        }
        tokens::set_label(&mut self.label, label, self.is_multilabel);
        self.indices.sort_unstable();
        if let Some(pair) = self.indices.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(invalid(format!("field \"{}\" appears twice; give each index one value", pair[0])));
        }
        self.builder.end_row(line, RowHeader { label: &self.label, ..RowHeader::default() });
        Ok(())
    }

    /// Adds the pairs from `start` on that are spelled in the plainest way. Returns where the next starts.
    #[inline(always)]
    fn short_pairs(&mut self, text: &str, start: usize) -> usize {
        let Self { builder, fields, pairs, indices, survey, .. } = self;
        let mut place = survey.place(text.as_bytes(), start);
        while place.is_in_stretch()
            && let Some(key) = place.long_integer()
            && let colon = place.after(place.digit_count())
            && colon.byte() == b':'
        {
            fields.prefetch(key);
            let value = colon.after(1);
            let end = |length: usize| Some(value.after(length)).filter(|end| end.byte() == b' ' || end.is_end());
            let (value, end) = if let Some((fraction, length)) = value.fraction()
                && let Some(end) = end(length)
            {
                (fraction, end)
            } else if let (Some(end), digit @ b'0'..=b'9') = (end(1), value.byte()) {
                (f64::from(digit - b'0'), end)
            } else if let Some((number, length)) = value.decimal()
                && let Some(end) = end(length)
            {
                (number, end)
            } else if let Some(end) = end(value.digit_count())
                && let Some(integer) = value.integer()
            {
                (integer.into(), end)
            } else {
                break;
            };
            pairs.push(Pair { key, name: place.position()..colon.position(), value });
            place = end.after(1);
        }
        indices.extend(pairs.iter().map(|pair| pair.key));
        for Pair { key, name, value } in pairs.drain(..) {
            if value != 0.0 {
                let field = fields.get(
                    key,
                    #[inline(always)]
                    || builder.unlisted_field("", &text[name]),
                );
                builder.number(field, value.into());
            }
        }
        place.position().min(text.len())
    }

    fn pair(&mut self, word: &str) -> Result<(), Fault> {
        let Some((index, value)) = word.split_once(':').and_then(|(name, value)| Some((name.parse().ok()?, value)))
        else {
            return Err(invalid(format!("expected index:value with a whole index, not \"{}\"", excerpt(word))));
        };
        let Some(number) = tokens::number(value) else {
            return Err(invalid(format!("field \"{index}\": \"{}\" is not a finite number", excerpt(value))));
        };
        if number.value != 0.0 {
            let field =
                self.fields.get(index, || self.builder.unlisted_field("", index.format_into(&mut NumBuffer::new())));
            self.builder.number(field, number);
        }
        self.indices.push(index);
        Ok(())
    }
}

impl Parse<'_> for Parser {
    fn record(&mut self, line: u64, record: &[u8]) -> Result<(), Fault> {
        let before_comment = &record[..memchr::memchr(b'#', record).unwrap_or(record.len())];
        self.example(line, tokens::utf8(before_comment)?).inspect_err(|_| self.builder.abandon_row())
    }

    fn builder(&mut self) -> &mut BatchBuilder {
        &mut self.builder
    }
}
