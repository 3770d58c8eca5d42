//! The tokens of JSON (RFC 8259), read one at a time with no tree and no allocation.
//!
//! It exists beside `serde_json` for speed, to keep the digits of long integers, and to say what
//! is wrong in a user's terms. `tests/suite/formats.rs` holds it to `serde_json`'s verdicts.

use std::borrow::Cow;

use crate::record::{Fault, FaultCode, Number, Window, excerpt};

/// Boxed, so that the good path returns in registers.
pub(super) type Scan<T> = Result<T, Box<Fault>>;

/// A JSON number.
pub(super) enum Numeric {
    Small(i32),
    Other(Number),
}

pub(super) struct Scanner<'a> {
    text: &'a str,
    pub position: usize,
    /// Whether `text` stops early, at a byte that is not UTF-8.
    ends_in_bad_byte: bool,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        // Scanning the valid part finds the field that the bad byte is in.
        let text = simdutf8::basic::from_utf8(bytes)
            .unwrap_or_else(|_| bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
        Self { text, position: 0, ends_in_bad_byte: text.len() < bytes.len() }
    }

    /// All of the text.
    #[inline(always)]
    pub fn bytes(&self) -> &'a [u8] {
        self.text.as_bytes()
    }

    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.position).copied().unwrap_or(0)
    }

    /// Passes white space and returns the next byte, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
                return byte;
            }
            self.position += 1;
        }
    }

    /// Passes `byte` if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.byte() == byte || self.peek() == byte;
        if found {
            self.position += 1;
        }
        found
    }

    /// Passes `bytes` if they are next, with no white space before them.
    #[inline(always)]
    pub fn eat_all<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let found = self.bytes()[self.position..].first_chunk() == Some(bytes);
        if found {
            self.position += N;
        }
        found
    }

    /// The text from `start` to the position.
    #[inline]
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.position]
    }

    /// Passes an opening bracket, and says whether a member follows.
    #[inline(always)]
    pub fn open(&mut self, closer: u8) -> bool {
        self.position += 1;
        !self.eat(closer)
    }

    /// Passes what ends a member, and says whether another follows.
    #[inline(always)]
    pub fn more(&mut self, closer: u8) -> Scan<bool> {
        if self.eat(b',') {
            Ok(true)
        } else if self.eat(closer) {
            Ok(false)
        } else {
            Err(self.expected(if closer == b'}' { "',' or '}'" } else { "',' or ']'" }))
        }
    }

    /// Reads an object's key and the colon after it.
    #[inline(always)]
    pub fn key(&mut self) -> Scan<Cow<'a, str>> {
        if self.peek() != b'"' {
            return Err(self.expected("a field name in double quotes"));
        }
        let key = self.string()?;
        if self.eat(b':') { Ok(key) } else { Err(self.expected("':'")) }
    }

    /// Reads the string whose opening quote is next.
    #[inline(always)]
    pub fn string(&mut self) -> Scan<Cow<'a, str>> {
        let start = self.position + 1;
        self.position = self.end_of_plain_text(start);
        if self.byte() != b'"' {
            return self.escaped_string(start - 1).map(Cow::Owned);
        }
        let text = self.since(start);
        self.position += 1;
        Ok(Cow::Borrowed(text))
    }

    /// The first quote, backslash or control character from `at`, or the end.
    #[inline(always)]
    fn end_of_plain_text(&self, mut at: usize) -> usize {
        let bytes = self.text.as_bytes();
        while let Some(window) = Window::at(bytes, at) {
            match window.between(0, 0x1f) | window.equal(b'"') | window.equal(b'\\') {
                0 => at += 16,
                found => return at + found.trailing_zeros() as usize,
            }
        }
        while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | 0..0x20)) {
            at += 1;
        }
        at.min(bytes.len())
    }

    #[inline(never)]
    fn escaped_string(&mut self, quote: usize) -> Scan<String> {
        while self.byte() == b'\\' {
            self.position = self.end_of_plain_text(self.position + 2);
        }
        if self.byte() != b'"' {
            return Err(self.expected("the closing quote (write tabs and line breaks as \\t and \\n)"));
        }
        self.position += 1;
        serde_json::from_str(self.since(quote)).map_err(|_| {
            self.position = quote;
            self.syntax("the string has a bad escape, or half of a surrogate pair")
        })
    }

    /// Reads the number that is next.
    #[inline(always)]
    pub fn number(&mut self) -> Scan<Numeric> {
        const DIGITS_THAT_FIT: usize = 9;
        let start = self.position;
        let is_negative = self.byte() == b'-';
        self.position += usize::from(is_negative);
        let (first, mut magnitude) = (self.byte(), 0i32);
        let digits = self.digits(|digit| magnitude = magnitude.wrapping_mul(10).wrapping_add(digit));
        if digits == 0 || (first == b'0' && digits > 1) {
            self.position = start;
            return Err(self.not_a_value());
        }
        if digits <= DIGITS_THAT_FIT && !matches!(self.byte(), b'.' | b'e' | b'E') {
            return Ok(Numeric::Small(if is_negative { -magnitude } else { magnitude }));
        }
        self.rest_of_number(start).map(Numeric::Other)
    }

    #[inline(always)]
    fn digits(&mut self, mut each: impl FnMut(i32)) -> usize {
        let start = self.position;
        while let digit @ b'0'..=b'9' = self.byte() {
            each(i32::from(digit - b'0'));
            self.position += 1;
        }
        self.position - start
    }

    fn rest_of_number(&mut self, start: usize) -> Scan<Number> {
        let mut is_complete = true;
        if self.byte() == b'.' {
            self.position += 1;
            let first = self.position;
            while let Some(digits @ 1..) = Window::at(self.bytes(), self.position).map(Window::digit_count) {
                self.position += digits;
            }
            self.digits(|_| ());
            is_complete = self.position > first;
        }
        if is_complete && matches!(self.byte(), b'e' | b'E') {
            self.position += 1;
            self.position += usize::from(matches!(self.byte(), b'+' | b'-'));
            is_complete = self.digits(|_| ()) > 0;
        }
        if !is_complete {
            return Err(self.expected("a digit"));
        }
        Number::parse(self.since(start)).ok_or_else(|| {
            let number = excerpt(self.since(start));
            let detail = format!("{number} is too large to be a finite number; send null instead");
            Box::new(Fault::new(FaultCode::InvalidExample, detail))
        })
    }

    /// Reads `true`, `false` or `null`.
    pub fn literal(&mut self) -> Scan<Option<&'static str>> {
        let rest = &self.text[self.position..];
        let word = ["true", "false", "null"].into_iter().find(|word| rest.starts_with(word));
        let word = word.ok_or_else(|| self.not_a_value())?;
        self.position += word.len();
        Ok((word != "null").then_some(word))
    }

    /// Checks that nothing but white space is left.
    pub fn end(&mut self, remedy: &str) -> Scan<()> {
        self.peek();
        if self.position == self.text.len() && !self.ends_in_bad_byte {
            return Ok(());
        }
        Err(self.syntax(&format!("there is more after the end of the JSON value; {remedy}")))
    }

    #[cold]
    fn not_a_value(&self) -> Box<Fault> {
        let rest = self.text[self.position..].trim_start_matches(['-', '+']).as_bytes();
        match rest.first_chunk().map(|start: &[u8; 3]| start.map(|byte| byte.to_ascii_lowercase())) {
            Some([b'n', b'a', b'n'] | [b'i', b'n', b'f']) => {
                self.syntax("NaN and Infinity are not JSON numbers; send null for a value that is missing")
            }
            _ => self.expected("a JSON value"),
        }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Box<Fault> {
        match self.text[self.position..].chars().next() {
            Some(found) => self.syntax(&format!("expected {what}, found {found:?}")),
            None => self.syntax(&format!("expected {what}, but the input ends")),
        }
    }

    #[cold]
    fn syntax(&self, cause: &str) -> Box<Fault> {
        let before = &self.text[..self.position];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let place = match before.matches('\n').count() {
            0 => format!("column {column}"),
            breaks => format!("line {}, column {column}", breaks + 1),
        };
        Box::new(if self.ends_in_bad_byte && self.position == self.text.len() {
            let detail = format!("invalid UTF-8 at {place}; encode the input as UTF-8");
            Fault::new(FaultCode::InvalidUtf8, detail)
        } else {
            Fault::new(FaultCode::InvalidJson, format!("invalid JSON at {place}: {cause}"))
        })
    }
}
