//! LIBSVM and SVMlight: `label [qid:N] index:value ... [# comment]`.
//!
//! An index is a field's name, and is never shifted. A value of 0 is the same as an absent one.

use super::short::{self, Separators, Window};
use super::tokens::{self, invalid};
use super::{Decoder, Parse};
use crate::record::{Batch, BatchBuilder, Fault, Number, RowHeader, excerpt};

pub(super) struct Parser {
    builder: BatchBuilder,
    is_multilabel: bool,
    label: String,
    indices: Vec<u64>,
    spaces: Separators,
}

impl Parser {
    pub fn new(decoder: &Decoder, builder: BatchBuilder) -> Self {
        Self {
            builder,
            is_multilabel: decoder.is_multilabel,
            label: String::new(),
            indices: Vec::new(),
            spaces: Separators::default(),
        }
    }

    fn example(&mut self, line: u64, text: &str) -> Result<(), Fault> {
        let mut spaces = std::mem::take(&mut self.spaces);
        spaces.find(text.as_bytes(), b' ');
        let (mut start, mut label, mut pairs) = (0, None, 0);
        self.indices.clear();
        for end in spaces.places().iter().map(|&end| end as usize) {
            if label.is_some() && self.short_pair(text, start, end).is_some() {
                pairs += 1;
            } else {
                for word in text[start..end].split_ascii_whitespace() {
                    if label.is_none() && !word.contains(':') {
                        label = Some(word);
                        continue;
                    } else if pairs > 0 || !word.starts_with("qid:") {
                        self.pair(word)?;
                    }
                    (label, pairs) = (label.or(Some("")), pairs + 1);
                }
            }
            start = end + 1;
        }
        self.spaces = spaces;
        let Some(label) = label else { return Ok(()) };
        if pairs == 0 && !label.split(',').all(|class| tokens::number(class).is_some()) {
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

    /// Adds the pair from `start` to `end`, if both its parts are spelled in the plainest way.
    #[inline(always)]
    fn short_pair(&mut self, text: &str, start: usize, end: usize) -> Option<()> {
        let bytes = text.as_bytes();
        let (index, colon) = short::long_integer(bytes, start).filter(|&(_, colon)| bytes.get(colon) == Some(&b':'))?;
        let name = &text[start..colon];
        match Window::at(bytes, colon + 1)?.integer(end - colon - 1) {
            Some(value @ 1..) => {
                let field = self.builder.field(name);
                self.builder.integer(field, value);
                self.indices.push(index);
            }
            Some(_) => self.indices.push(index),
            None => self.add(index, name, short::decimal(bytes, colon + 1).filter(|found| found.1 == end)?.0),
        }
        Some(())
    }

    fn pair(&mut self, word: &str) -> Result<(), Fault> {
        let Some((index, value)) = word.split_once(':').and_then(|(name, value)| Some((name.parse().ok()?, value)))
        else {
            return Err(invalid(format!("expected index:value with a whole index, not \"{}\"", excerpt(word))));
        };
        let Some(number) = tokens::number(value) else {
            return Err(invalid(format!("field \"{index}\": \"{}\" is not a finite number", excerpt(value))));
        };
        self.add(index, itoa::Buffer::new().format(index), number);
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, index: u64, name: &str, number: Number) {
        self.indices.push(index);
        if number.value != 0.0 {
            let field = self.builder.field(name);
            self.builder.number(field, number);
        }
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
