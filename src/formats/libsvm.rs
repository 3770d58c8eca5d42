//! LIBSVM and SVMlight: `label [qid:N] index:value ... [# comment]`.
//!
//! An index is a field's name, and is never shifted. A value of 0 is the same as an absent one.

use super::survey::{PlainWords, Survey};
use super::tokens::{self, invalid};
use super::{Decoder, Parse};
use crate::cpu::vectorised;
use crate::record::{Batch, BatchBuilder, Fault, Number, RowHeader, excerpt};

pub(super) struct Parser {
    builder: BatchBuilder,
    is_multilabel: bool,
    label: String,
    indices: Vec<u64>,
    survey: Survey<PlainWords>,
}

impl Parser {
    pub fn new(decoder: &Decoder, builder: BatchBuilder) -> Self {
        Self {
            builder,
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
        let mut place = self.survey.place(text.as_bytes(), start);
        while place.is_in_stretch()
            && let Some(index) = place.long_integer()
            && let colon = place.after(place.digit_count())
            && colon.byte() == b':'
        {
            let value = colon.after(1);
            let end = |length: usize| Some(value.after(length)).filter(|end| end.byte() == b' ' || end.is_end());
            let name = &text[place.position()..colon.position()];
            let end = if let (Some(end), Some(integer @ 1..)) = (end(value.digit_count()), value.integer()) {
                let field = self.builder.field(name);
                self.builder.integer(field, integer);
                end
            } else if let Some((number, length)) = value.decimal()
                && let Some(end) = end(length)
            {
                add(&mut self.builder, name, number);
                end
            } else if let (Some(end), b'0') = (end(1), value.byte()) {
                end
            } else {
                break;
            };
            self.indices.push(index);
            place = end.after(1);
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
        add(&mut self.builder, itoa::Buffer::new().format(index), number);
        self.indices.push(index);
        Ok(())
    }
}

#[inline(always)]
fn add(builder: &mut BatchBuilder, name: &str, number: Number) {
    if number.value != 0.0 {
        let field = builder.field(name);
        builder.number(field, number);
    }
}

impl Parse<'_> for Parser {
    fn record(&mut self, line: u64, record: &[u8]) -> Result<(), Fault> {
        let before_comment = &record[..memchr::memchr(b'#', record).unwrap_or(record.len())];
        self.example(line, tokens::utf8(before_comment)?).inspect_err(|_| self.builder.abandon_row())
    }

    fn finish(self) -> Batch {
        self.builder.finish()
    }
}
