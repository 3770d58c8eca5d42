//! LIBSVM and SVMlight: `label [qid:N] index:value ... [# comment]`.
//!
//! An index is a field's name, and is never shifted. A value of 0 is the same as an absent one.

use super::tokens::{self, invalid};
use super::{Decoder, Parse};
use crate::record::{Batch, BatchBuilder, Fault, RowHeader, excerpt};

pub(super) struct Parser {
    builder: BatchBuilder,
    is_multilabel: bool,
    label: String,
    indices: Vec<u64>,
}

impl Parser {
    pub fn new(decoder: &Decoder, builder: BatchBuilder) -> Self {
        Self { builder, is_multilabel: decoder.is_multilabel, label: String::new(), indices: Vec::new() }
    }

    fn example(&mut self, line: u64, text: &str) -> Result<(), Fault> {
        let mut words = text.split_ascii_whitespace().peekable();
        if words.peek().is_none() {
            return Ok(());
        }
        let label = words.next_if(|word| !word.contains(':')).unwrap_or_default();
        if words.peek().is_none() && !label.split(',').all(|class| tokens::number(class).is_some()) {
            return Err(invalid(format!("expected a label and index:value pairs, not \"{}\"", excerpt(label))));
        }
        tokens::set_label(&mut self.label, label, self.is_multilabel);
        words.next_if(|word| word.starts_with("qid:"));
        self.indices.clear();
        for word in words {
            let pair = word.split_once(':').and_then(|(name, value)| Some((name, name.parse().ok()?, value)));
            let Some((name, index, value)) = pair else {
                return Err(invalid(format!("expected index:value with a whole index, not \"{}\"", excerpt(word))));
            };
            let Some(number) = tokens::number(value) else {
                return Err(invalid(format!("field \"{index}\": \"{}\" is not a finite number", excerpt(value))));
            };
            self.indices.push(index);
            if number.value != 0.0 {
                let field = match name.starts_with(['0', '+']) {
                    true => self.builder.field(itoa::Buffer::new().format(index)),
                    false => self.builder.field(name),
                };
                self.builder.number(field, number);
            }
        }
        self.indices.sort_unstable();
        if let Some(pair) = self.indices.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(invalid(format!("field \"{}\" appears twice; give each index one value", pair[0])));
        }
        self.builder.end_row(line, RowHeader { label: &self.label, ..RowHeader::default() });
        Ok(())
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
