//! Cuts a stream of bytes into chunks of whole records, in bounded memory.

mod splitter;

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use memchr::memchr2;
pub(super) use splitter::Splitter;

use super::table::Dialect;
use super::{Decoder, Format, without_byte_order_mark};
use crate::record::Fault;

/// A table's dialect is settled from at most this much.
const SAMPLE_BYTES: usize = 256 << 10;

/// Fewer bytes than this are quicker to copy than to share.
const SHARED_FROM_BYTES: usize = 4 << 10;

/// A record's place in its piece.
#[derive(Clone, Copy, Debug)]
struct Span {
    line: u64,
    start: usize,
    end: usize,
    is_too_long: bool,
}

/// Some of a stream's bytes, and the records in them.
#[derive(Clone, Debug)]
struct Piece {
    bytes: Bytes,
    /// Never empty.
    spans: VecDeque<Span>,
    /// How many of the bytes are counted against it. Never 0.
    size: usize,
}

/// One or more whole records of a stream. Blank lines are left out.
#[derive(Clone, Debug)]
pub struct Chunk {
    pieces: Vec<Piece>,
    pub(super) dialect: Option<Arc<Dialect>>,
}

impl Chunk {
    /// The number of the first record's line, from 1.
    pub fn first_line(&self) -> u64 {
        self.pieces[0].spans[0].line
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.pieces.iter().map(|piece| piece.size).sum()
    }

    /// Each record with its line, or `None` for one that was too long.
    pub(super) fn records(&self) -> impl Iterator<Item = (u64, Option<&[u8]>)> {
        self.pieces.iter().flat_map(|piece| {
            // Files that were joined with `cat` have a mark at the start of each.
            let record = |span: &Span| without_byte_order_mark(&piece.bytes[span.start..span.end]);
            piece.spans.iter().map(move |span| (span.line, (!span.is_too_long).then(|| record(span))))
        })
    }
}

/// Collects bytes as they arrive and hands out whole records.
pub struct Framer {
    decoder: Arc<Decoder>,
    /// The start of a record whose end has not arrived.
    buffer: BytesMut,
    ready: VecDeque<Piece>,
    ready_bytes: usize,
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
    pub const CHUNK_BYTES: usize = 3 << 19;

    /// A framer for the decoder's format and limits.
    pub fn new(decoder: Arc<Decoder>) -> Self {
        let is_lines = matches!(decoder.format, Format::Ndjson | Format::Vw | Format::Libsvm);
        Self {
            decoder,
            buffer: BytesMut::new(),
            ready: VecDeque::new(),
            ready_bytes: 0,
            next_line: 1,
            splitter: is_lines.then(Splitter::lines),
            dialect: None,
            ends_lines_with_cr: None,
            is_discarding: false,
        }
    }

    /// Adds the next bytes of the stream. An error means that none of it can be read.
    pub fn push(&mut self, mut bytes: Bytes) -> Result<(), Fault> {
        // Only the records at either end are copied. Those between stay where they are.
        if bytes.len() >= SHARED_FROM_BYTES
            && let Some(first_break) = memchr::memchr(b'\n', &bytes)
        {
            self.copy_in(&bytes.split_to(first_break + 1))?;
            if self.buffer.is_empty() && self.ends_lines_with_cr == Some(false) {
                let (spans, size) = self.split(&bytes, false);
                // A small part would keep all the rest in memory, uncounted.
                let records = bytes.split_to(size);
                self.keep(if size < bytes.len() { Bytes::copy_from_slice(&records) } else { records }, spans);
            }
        }
        self.copy_in(&bytes)
    }

    fn copy_in(&mut self, bytes: &[u8]) -> Result<(), Fault> {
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
        let mut buffer = std::mem::take(&mut self.buffer);
        let (spans, size) = self.split(&buffer, is_end);
        self.keep(buffer.split_to(size).freeze(), spans);
        if let Some(splitter) = &mut self.splitter
            && (self.is_discarding || buffer.len() > self.decoder.limits.line_bytes + 2)
        {
            buffer.clear();
            splitter.forget_scanned();
            if !std::mem::replace(&mut self.is_discarding, true) {
                self.keep(Bytes::new(), [Span { line: self.next_line, start: 0, end: 0, is_too_long: true }].into());
            }
        }
        self.buffer = buffer;
        Ok(())
    }

    /// The whole records that `bytes` start with, and how many bytes they take.
    fn split(&mut self, bytes: &[u8], is_end: bool) -> (VecDeque<Span>, usize) {
        let (mut spans, mut size, limit) = (VecDeque::new(), 0, self.decoder.limits.line_bytes);
        while let Some(found) = self.splitter.as_mut().and_then(|it| it.next(&bytes[size..], is_end, limit)) {
            let (start, end) = (size + found.record.start, size + found.record.end);
            let is_blank = without_byte_order_mark(&bytes[start..end]).trim_ascii_start().is_empty();
            if !(std::mem::take(&mut self.is_discarding) || is_blank) {
                spans.push_back(Span { line: self.next_line, start, end, is_too_long: end - start > limit });
            }
            size += found.consumed;
            self.next_line += found.lines;
        }
        (spans, size)
    }

    fn keep(&mut self, bytes: Bytes, spans: VecDeque<Span>) {
        /// What a piece takes apart from its bytes.
        const OVERHEAD_BYTES: usize = 200;
        if !spans.is_empty() {
            let size = bytes.len() + OVERHEAD_BYTES;
            self.ready_bytes += size;
            self.ready.push_back(Piece { bytes, spans, size });
        }
    }

    fn settle(&mut self, has_sample: bool, is_end: bool) -> Result<(), Fault> {
        let start = without_byte_order_mark(&self.buffer).trim_ascii_start();
        if start.is_empty() || ("\u{feff}".as_bytes().starts_with(start) && !is_end) {
            return Ok(());
        }
        if self.decoder.format == Format::Json {
            let is_array = start[0] == b'[';
            self.buffer.advance(if is_array { self.buffer.len() - start.len() + 1 } else { 0 });
            self.splitter = Some(if is_array { Splitter::array() } else { Splitter::lines() });
        } else if has_sample {
            // The same sample, however the stream was cut up on its way.
            let enough =
                memchr::memchr_iter(b'\n', &self.buffer).nth(2).map_or(usize::MAX, |at| SAMPLE_BYTES.max(at + 1));
            let sample = &self.buffer[..self.buffer.len().min(enough)];
            let (dialect, header) =
                Dialect::settle(&self.decoder, sample, is_end && sample.len() == self.buffer.len())?;
            let (end, next_line) = (header.end, header.next_line);
            self.buffer.advance(end);
            self.next_line = next_line;
            self.splitter = Some(Splitter::table(dialect.delimiter));
            self.dialect = Some(Arc::new(dialect));
        }
        Ok(())
    }

    /// About how many bytes of whole records are waiting. It is 0 only if none is.
    pub fn ready_bytes(&self) -> usize {
        self.ready_bytes
    }

    /// Takes some of the records that are waiting: at least one, and otherwise within both limits.
    pub fn take(&mut self, max_records: usize, max_bytes: usize) -> Option<Chunk> {
        let (first_line, mut pieces) = (self.ready.front()?.spans[0].line, Vec::new());
        let (mut records_left, mut bytes_left) = (max_records, max_bytes);
        while let Some(piece) = self.ready.front_mut() {
            let start = piece.spans[0].start;
            let fits = |span: &Span| span.end - start <= bytes_left && span.line - first_line < u32::MAX.into();
            let count = piece.spans.partition_point(fits).min(records_left).max(pieces.is_empty().into());
            let Some(next) = piece.spans.get(count) else {
                (records_left, bytes_left) =
                    (records_left.saturating_sub(count), bytes_left.saturating_sub(piece.size));
                pieces.extend(self.ready.pop_front());
                continue;
            };
            if count > 0 {
                let size = next.start - start;
                piece.size -= size;
                pieces.push(Piece { bytes: piece.bytes.clone(), spans: piece.spans.drain(..count).collect(), size });
            }
            break;
        }
        let chunk = Chunk { pieces, dialect: self.dialect.clone() };
        self.ready_bytes -= chunk.size();
        Some(chunk)
    }
}
