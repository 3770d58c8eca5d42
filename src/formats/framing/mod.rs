//! Cuts a stream of bytes into chunks of whole records, in bounded memory.

mod splitter;

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use memchr::memchr2;
pub(super) use splitter::Splitter;

use super::table::Dialect;
use super::{Decoder, Format, without_byte_order_mark};
use crate::record::Fault;

/// A table's dialect is settled from at most this much.
const SAMPLE_BYTES: usize = 256 << 10;

/// A record's place in the stream.
#[derive(Clone, Copy, Debug)]
struct Span {
    line: u64,
    start: u64,
    end: u64,
    is_too_long: bool,
}

/// One or more whole records of a stream. Blank lines are left out.
#[derive(Clone, Debug)]
pub struct Chunk {
    bytes: Bytes,
    /// The place of `bytes` in the stream.
    offset: u64,
    spans: Vec<Span>,
    pub(super) dialect: Option<Arc<Dialect>>,
}

impl Chunk {
    /// The number of the first record's line, from 1.
    pub fn first_line(&self) -> u64 {
        self.spans[0].line
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Each record with its line, or `None` for one that was too long.
    pub(super) fn records(&self) -> impl Iterator<Item = (u64, Option<&[u8]>)> {
        self.spans.iter().map(|span| {
            let range = (span.start - self.offset) as usize..(span.end - self.offset) as usize;
            // Files that were joined with `cat` have a mark at the start of each.
            (span.line, (!span.is_too_long).then(|| without_byte_order_mark(&self.bytes[range])))
        })
    }
}

/// Collects bytes as they arrive and hands out whole records.
pub struct Framer {
    decoder: Arc<Decoder>,
    buffer: BytesMut,
    /// The place of `buffer` in the stream, less what was dropped from over-long records.
    offset: u64,
    /// How much of `buffer` has been split.
    split: usize,
    spans: VecDeque<Span>,
    next_line: u64,
    /// `None` until the start of the stream has shown how to split it.
    splitter: Option<Splitter>,
    dialect: Option<Arc<Dialect>>,
    /// Whether lines end in a lone carriage return. `None` before the first line break.
    ends_lines_with_cr: Option<bool>,
    /// Set inside a record that was too long.
    is_discarding: bool,
}

impl Framer {
    /// The size that chunks aim for: large enough to hide the cost of handing one to a thread and
    /// of syncing it, small enough to stay near the processor.
    pub const CHUNK_BYTES: usize = 384 << 10;

    /// A framer for the decoder's format and limits.
    pub fn new(decoder: Arc<Decoder>) -> Self {
        let is_lines = matches!(decoder.format, Format::Ndjson | Format::Vw | Format::Libsvm);
        Self {
            decoder,
            buffer: BytesMut::new(),
            offset: 0,
            split: 0,
            spans: VecDeque::new(),
            next_line: 1,
            splitter: is_lines.then(Splitter::lines),
            dialect: None,
            ends_lines_with_cr: None,
            is_discarding: false,
        }
    }

    /// Adds the next bytes of the stream. An error means that none of it can be read.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let mut new = self.buffer.len();
        self.buffer.extend_from_slice(bytes);
        if self.ends_lines_with_cr.is_none() {
            let unseen = &self.buffer[new.saturating_sub(2)..];
            self.ends_lines_with_cr = memchr2(b'\r', b'\n', unseen).and_then(|at| match unseen[at..] {
                [b'\r'] | [b'\r', b'\r'] => None,
                [b'\n', ..] | [_, b'\n', ..] | [_, b'\r', b'\n', ..] => Some(false),
                _ => Some(true),
            });
            new = new.saturating_sub(2);
        }
        if self.ends_lines_with_cr == Some(true) {
            self.buffer[new..].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        let has_sample = self.buffer.len() > self.decoder.limits.line_bytes
            || (self.splitter.is_none()
                && self.buffer.len() >= SAMPLE_BYTES
                && memchr::memchr_iter(b'\n', &self.buffer).nth(2).is_some());
        self.advance(has_sample, false)
    }

    /// Whether records may be held back only because a table's dialect is not settled.
    pub fn is_sampling(&self) -> bool {
        self.splitter.is_none() && memchr::memchr_iter(b'\n', &self.buffer).nth(1).is_some()
    }

    /// Tells the framer that the stream has gone quiet, so a table must be settled from what
    /// there is.
    pub fn pause(&mut self) -> Result<(), Fault> {
        self.advance(true, false)
    }

    /// Marks a clean end of the stream, which makes a last line without a newline whole.
    pub fn finish(&mut self) -> Result<(), Fault> {
        self.advance(true, true)?;
        self.splitter.as_ref().map_or(Ok(()), Splitter::check_end)
    }

    fn advance(&mut self, has_sample: bool, is_end: bool) -> Result<(), Fault> {
        if self.splitter.is_none() {
            self.settle(has_sample, is_end)?;
        }
        let Some(splitter) = &mut self.splitter else { return Ok(()) };
        let limit = self.decoder.limits.line_bytes;
        while let Some(found) = splitter.next(&self.buffer[self.split..], is_end, limit) {
            let record = &self.buffer[self.split..][found.record.clone()];
            let is_blank = without_byte_order_mark(record).trim_ascii_start().is_empty();
            if !(std::mem::take(&mut self.is_discarding) || is_blank) {
                let [start, end] =
                    [found.record.start, found.record.end].map(|at| self.offset + (self.split + at) as u64);
                self.spans.push_back(Span { line: self.next_line, start, end, is_too_long: record.len() > limit });
            }
            self.split += found.consumed;
            self.next_line += found.lines;
        }
        if self.is_discarding || self.buffer.len() - self.split > limit + 2 {
            if !std::mem::replace(&mut self.is_discarding, true) {
                let at = self.offset + self.split as u64;
                self.spans.push_back(Span { line: self.next_line, start: at, end: at, is_too_long: true });
            }
            self.buffer.truncate(self.split);
            splitter.forget_scanned();
        }
        if self.spans.is_empty() {
            self.hand_out(self.split);
        }
        Ok(())
    }

    fn settle(&mut self, has_sample: bool, is_end: bool) -> Result<(), Fault> {
        let start = without_byte_order_mark(&self.buffer).trim_ascii_start();
        if start.is_empty() || ("\u{feff}".as_bytes().starts_with(start) && !is_end) {
            return Ok(());
        }
        if self.decoder.format == Format::Json {
            let is_array = start[0] == b'[';
            self.split = if is_array { self.buffer.len() - start.len() + 1 } else { 0 };
            self.splitter = Some(if is_array { Splitter::array() } else { Splitter::lines() });
        } else if has_sample {
            // The same sample, however the stream was cut up on its way.
            let enough =
                memchr::memchr_iter(b'\n', &self.buffer).nth(2).map_or(usize::MAX, |at| SAMPLE_BYTES.max(at + 1));
            let sample = &self.buffer[..self.buffer.len().min(enough)];
            let (dialect, header) =
                Dialect::settle(&self.decoder, sample, is_end && sample.len() == self.buffer.len())?;
            (self.split, self.next_line) = (header.end, header.next_line);
            self.splitter = Some(Splitter::table(dialect.delimiter));
            self.dialect = Some(Arc::new(dialect));
        }
        Ok(())
    }

    /// How many bytes of whole records are waiting, counting at least one for each.
    pub fn ready_bytes(&self) -> usize {
        if self.spans.is_empty() { 0 } else { self.split.max(self.spans.len()) }
    }

    /// Takes up to `max_records` of the records that are waiting.
    pub fn take(&mut self, max_records: usize) -> Option<Chunk> {
        let (offset, first_line) = (self.offset, self.spans.front()?.line);
        let fits =
            |span: &Span| span.end - offset <= 2 * Self::CHUNK_BYTES as u64 && span.line - first_line < u32::MAX.into();
        let count = self.spans.partition_point(fits).min(max_records).max(1);
        let spans: Vec<Span> = self.spans.drain(..count).collect();
        let size = self.spans.front().map_or(self.split, |next| (next.start - offset) as usize);
        Some(Chunk { bytes: self.hand_out(size), offset, spans, dialect: self.dialect.clone() })
    }

    fn hand_out(&mut self, size: usize) -> Bytes {
        (self.offset, self.split) = (self.offset + size as u64, self.split - size);
        self.buffer.split_to(size).freeze()
    }
}
