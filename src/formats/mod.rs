//! Turns bytes into records.
//!
//! A [`Framer`] cuts a stream into chunks of whole records, in order, and settles a table's
//! dialect. A [`Decoder`] keeps no state, so those chunks can be decoded on all cores.

mod compression;
mod framing;
mod json;
mod known_keys;
mod libsvm;
mod mistakes;
mod options;
mod pairs;
mod short;
mod survey;
mod table;
mod tokens;
mod vw;

pub use compression::{Compression, TooMuchExpansion};
pub use framing::{Chunk, Framer};
pub use json::Document;
pub use options::{DateOrder, DecimalMark, Format, InputLimits, Roles, TableOptions, parse_delimiter};

use crate::cpu::{give_way, prefetch};
use crate::record::{Batch, BatchBuilder, Fault, FaultCode, Rejection};

/// The examples of a chunk, and the lines that were not examples.
#[derive(Debug, Default)]
pub struct Decoded {
    /// The good lines.
    pub batch: Batch,
    /// The bad lines, in order.
    pub rejected: Vec<Rejection>,
    /// What a user may want to know about how the whole input is being read.
    pub warnings: Vec<String>,
}

/// How to read one request or file.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    /// The format of a stream.
    pub format: Format,
    /// Which fields are not features.
    pub roles: Roles,
    /// What the user has said about a table's dialect.
    pub table: TableOptions,
    /// Bounds on one example.
    pub limits: InputLimits,
    /// Whether a table without its label column is an error.
    pub needs_label: bool,
    /// Whether a label in a text format is a list, even with one member or none.
    pub is_multilabel: bool,
    /// Whether batches keep the text behind their hashes.
    pub keeps_spellings: bool,
}

/// One format's reader.
trait Parse<'a> {
    /// Adds the example in `record`, or leaves the batch as it was.
    fn record(&mut self, line: u64, record: &'a [u8]) -> Result<(), Fault>;
    fn builder(&mut self) -> &mut BatchBuilder;
}

impl Decoder {
    /// Decodes each record of a chunk.
    pub fn decode(&self, chunk: &Chunk) -> Decoded {
        let builder = self.builder(chunk.first_line(), chunk.size());
        match (self.format, &chunk.dialect) {
            (_, Some(dialect)) => self.parse(chunk, table::Parser::new(self, dialect, builder)),
            (Format::Vw, _) => self.parse(chunk, vw::Parser::new(self, builder)),
            (Format::Libsvm, _) => self.parse(chunk, libsvm::Parser::new(self, builder, chunk.size())),
            _ => self.parse(chunk, json::Parser::new(self, builder)),
        }
    }

    /// Decodes a whole JSON body: one example, or an array of them.
    pub fn decode_document(&self, body: &[u8]) -> Result<Document, Fault> {
        json::Parser::new(self, self.builder(1, body.len())).document(without_byte_order_mark(body))
    }

    fn builder(&self, first_line: u64, input_bytes: usize) -> BatchBuilder {
        let mut builder = BatchBuilder::new(first_line, input_bytes);
        if self.keeps_spellings {
            builder.keep_spellings();
        }
        builder
    }

    fn parse<'a>(&self, chunk: &'a Chunk, mut parser: impl Parse<'a>) -> Decoded {
        /// About 50 µs of work.
        const TURN_BYTES: usize = 64 << 10;
        /// Another core received the bytes, so those of later records are asked for this far ahead.
        const LOAD_AHEAD: usize = 2 << 10;
        let (mut rejected, mut read, mut turn_end) = (Vec::new(), 0, TURN_BYTES);
        for (line, record) in chunk.records() {
            let Some(record) = record else {
                rejected.push(self.line_too_long().at(line));
                continue;
            };
            (0..record.len().min(LOAD_AHEAD))
                .step_by(64)
                .for_each(|at| prefetch(record.as_ptr().wrapping_add(LOAD_AHEAD + at)));
            if let Err(fault) = parser.record(line, record) {
                rejected.push(mistakes::with_hint(fault, self.format, record).at(line));
            }
            read += record.len() + 1;
            parser.builder().note_progress(read);
            if read > turn_end {
                turn_end = read + TURN_BYTES;
                give_way();
            }
        }
        let warnings = chunk.dialect.as_ref().map_or_default(|dialect| dialect.warnings.clone());
        Decoded { batch: std::mem::take(parser.builder()).finish(), rejected, warnings }
    }

    fn line_too_long(&self) -> Fault {
        Fault::new(
            FaultCode::LineTooLong,
            format!(
                "the line is longer than {} bytes; end each example with a newline, or raise \
                 limits.line_bytes",
                self.limits.line_bytes
            ),
        )
    }
}

#[inline]
fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.trim_prefix("\u{feff}".as_bytes())
}
