//! Finds where a record ends: at a line break, one outside quotes, or a comma of a JSON array.
//!
//! A splitter is called with the same record again as more of it arrives, and resumes where it was.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2};

use crate::record::{Fault, FaultCode};

/// A record at the start of some bytes.
pub struct Found {
    /// Without its line break.
    pub record: Range<usize>,
    pub consumed: usize,
    /// How far it advances the count of lines.
    pub lines: u64,
}

pub struct Splitter {
    scanned: usize,
    kind: Kind,
}

enum Kind {
    Lines,
    Table { delimiter: u8, open_quote: Option<usize>, has_quotes: bool },
    Array { depth: usize, in_string: bool, is_escaped: bool },
}

impl Splitter {
    pub fn lines() -> Self {
        Self { scanned: 0, kind: Kind::Lines }
    }

    pub fn table(delimiter: u8) -> Self {
        Self { scanned: 0, kind: Kind::Table { delimiter, open_quote: None, has_quotes: false } }
    }

    /// For what follows an array's opening bracket. Each item counts as one line.
    pub fn array() -> Self {
        Self { scanned: 0, kind: Kind::Array { depth: 0, in_string: false, is_escaped: false } }
    }

    /// The record that `bytes` start with, if it is whole.
    #[inline]
    pub fn next(&mut self, bytes: &[u8], is_end: bool, limit: usize) -> Option<Found> {
        let (end, has_breaks) = match self.kind {
            Kind::Lines => (self.line_end(bytes), false),
            Kind::Table { .. } => self.row_end(bytes, is_end, limit),
            Kind::Array { .. } => return self.item(bytes),
        };
        let end = end.or((is_end && !bytes.is_empty()).then_some(bytes.len()))?;
        self.scanned = 0;
        let kept = bytes[..end].iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1);
        let inner_breaks = if has_breaks { memchr_iter(b'\n', &bytes[..end]).count() } else { 0 };
        Some(Found { record: 0..kept, consumed: bytes.len().min(end + 1), lines: 1 + inner_breaks as u64 })
    }

    /// The record so far has been dropped, and the next call brings only the rest of it.
    pub fn forget_scanned(&mut self) {
        self.scanned = 0;
        if let Kind::Table { open_quote, .. } = &mut self.kind {
            *open_quote = None;
        }
    }

    /// Whether the stream may end here.
    pub fn check_end(&self) -> Result<(), Fault> {
        let detail =
            "the input ends before its JSON array does, so it was cut short or has an unclosed quote or bracket";
        match self.kind {
            Kind::Array { .. } => Err(Fault::new(FaultCode::InvalidJson, detail)),
            _ => Ok(()),
        }
    }

    #[inline]
    fn line_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let from = std::mem::replace(&mut self.scanned, bytes.len());
        memchr(b'\n', &bytes[from..]).map(|at| from + at)
    }

    /// A quote opens a cell only at the cell's start. If it is never closed properly, the row ends
    /// with that line, so one stray quote does not swallow the rows after it.
    fn row_end(&mut self, bytes: &[u8], is_end: bool, limit: usize) -> (Option<usize>, bool) {
        let Kind::Table { delimiter, open_quote, has_quotes } = &mut self.kind else { return (None, false) };
        let is_padding = |byte: u8| byte == b' ' && *delimiter != b' ';
        loop {
            let Some(opened) = *open_quote else {
                let Some(at) = memchr2(b'"', b'\n', &bytes[self.scanned..]).map(|at| self.scanned + at) else {
                    self.scanned = bytes.len();
                    return (None, false);
                };
                if bytes[at] == b'\n' {
                    return (Some(at), std::mem::take(has_quotes));
                }
                let before = super::without_byte_order_mark(&bytes[..at]).iter().rfind(|&&byte| !is_padding(byte));
                *open_quote = before.is_none_or(|byte| byte == delimiter).then_some(at);
                (*has_quotes, self.scanned) = (true, at + 1);
                continue;
            };
            let quote = memchr(b'"', &bytes[self.scanned..]).map(|at| self.scanned + at);
            let after = quote.and_then(|at| bytes[at + 1..].iter().copied().find(|&byte| !is_padding(byte)));
            match (quote, after) {
                (Some(at), _) if bytes.get(at + 1) == Some(&b'"') => self.scanned = at + 2,
                (Some(at), Some(next)) if [*delimiter, b'\r', b'\n'].contains(&next) => {
                    (*open_quote, self.scanned) = (None, at + 1)
                }
                (Some(at), None) if is_end => (*open_quote, self.scanned) = (None, at + 1),
                (_, None) if !is_end && bytes.len() <= limit => {
                    self.scanned = quote.unwrap_or(bytes.len());
                    return (None, false);
                }
                _ => {
                    let Some(at) = memchr(b'\n', &bytes[opened..]) else {
                        (*open_quote, self.scanned) = (None, bytes.len());
                        return (None, false);
                    };
                    (*open_quote, *has_quotes) = (None, false);
                    return (Some(opened + at), true);
                }
            }
        }
    }

    fn item(&mut self, bytes: &[u8]) -> Option<Found> {
        let Kind::Array { depth, in_string, is_escaped } = &mut self.kind else { return None };
        let from = std::mem::replace(&mut self.scanned, bytes.len());
        for (at, &byte) in bytes.iter().enumerate().skip(from) {
            match byte {
                _ if std::mem::take(is_escaped) => {}
                b'"' => *in_string = !*in_string,
                _ if *in_string => *is_escaped = byte == b'\\',
                b'{' | b'[' => *depth += 1,
                b'}' | b']' if *depth > 0 => *depth -= 1,
                b',' | b']' if *depth == 0 => {
                    self.scanned = 0;
                    if byte == b']' {
                        // Whatever follows the array is then refused line by line.
                        self.kind = Kind::Lines;
                    }
                    let start = at - bytes[..at].trim_ascii_start().len();
                    return Some(Found { record: start..at, consumed: at + 1, lines: 1 });
                }
                _ => {}
            }
        }
        None
    }
}
