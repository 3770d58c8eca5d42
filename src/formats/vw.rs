//! Vowpal Wabbit's text: `[label [importance]] ['tag]|namespace[:scale] feature ... |...`.
//!
//! A namespace is a field. Its plain words are its text, other tokens are its categories, and
//! `name:value` is the field `namespace.name`. Where VW would warn and guess, a line is refused.

use unicode_normalization::char::is_combining_mark;

use super::short::{self, KnownKeys, Separators, Window};
use super::tokens::{self, invalid};
use super::{Decoder, Parse};
use crate::cpu::vectorised;
use crate::record::{Batch, BatchBuilder, Fault, FieldId, Number, RowHeader, excerpt};

/// What a byte says about the token that it is in.
const ENDS_TOKEN: u8 = 1;
const NOT_PLAIN: u8 = 2;
const NOT_ASCII: u8 = 4;
const CLASSES: [u8; 256] = {
    let mut classes = [NOT_ASCII; 256];
    let mut byte = 0u8;
    while byte < 128 {
        classes[byte as usize] = match byte {
            b' ' | b'\t' | b'\r' | b'|' | b':' => ENDS_TOKEN,
            _ if byte.is_ascii_alphanumeric() => 0,
            _ => NOT_PLAIN,
        };
        byte += 1;
    }
    classes
};

/// Splits off the name at the start of `text`, and says whether it is a plain word.
#[inline(always)]
fn split_name(text: &str) -> (&str, &str, bool) {
    let (mut end, mut seen) = (0, 0);
    while let Some(class) = text.as_bytes().get(end).map(|&byte| CLASSES[byte as usize]) {
        if class == ENDS_TOKEN {
            break;
        }
        (end, seen) = (end + 1, seen | class);
    }
    let (name, rest) = text.split_at(end);
    let is_letter = |c: char| c.is_alphanumeric() || is_combining_mark(c);
    (name, rest, seen == 0 || (seen == NOT_ASCII && name.chars().all(is_letter)))
}

/// Splits off what follows a colon.
#[inline(always)]
fn split_value(text: &str) -> Option<(&str, &str)> {
    let text = (text.as_bytes().first() == Some(&b':')).then(|| &text[1..])?;
    Some(text.split_at(text.bytes().position(|byte| matches!(byte, b' ' | b'\t' | b'|')).unwrap_or(text.len())))
}

#[inline(always)]
fn add_word(words: &mut String, word: &str) {
    if !words.is_empty() {
        words.push(' ');
    }
    words.push_str(word);
}

pub(super) struct Parser {
    builder: BatchBuilder,
    is_multilabel: bool,
    keeps_spellings: bool,
    known_keys: KnownKeys,
    spaces: Separators,
    /// How many of `spaces` are known to be behind the token at hand.
    spaces_passed: usize,
    label: String,
    id: String,
    /// The namespace at hand and its dot, then perhaps a feature's name.
    path: String,
    /// Its plain words so far.
    words: String,
    /// Its nameless values so far.
    vector: Vec<f64>,
}

impl Parser {
    pub fn new(decoder: &Decoder, builder: BatchBuilder) -> Self {
        let [label, id, path, words] = Default::default();
        let Decoder { is_multilabel, keeps_spellings, .. } = *decoder;
        let (known_keys, spaces, spaces_passed, vector) = Default::default();
        Self {
            builder,
            is_multilabel,
            keeps_spellings,
            known_keys,
            spaces,
            spaces_passed,
            label,
            id,
            path,
            words,
            vector,
        }
    }

    fn example(&mut self, line: u64, text: &str) -> Result<(), Fault> {
        let Some((header, mut rest)) =
            memchr::memchr(b'|', text.as_bytes()).map(|bar| (&text[..bar], &text[bar + 1..]))
        else {
            return Err(invalid("a VW line needs a | before its features".into()));
        };
        let weight = self.header(header)?;
        self.spaces_passed = 0;
        vectorised(
            #[inline(always)]
            || self.spaces.find(text.as_bytes(), b' '),
        );
        while let Some(next) = self.namespace(text, rest)? {
            rest = next;
        }
        self.builder.end_row(line, RowHeader { label: &self.label, id: &self.id, weight });
        Ok(())
    }

    /// Sets the label and the id, and returns the weight.
    fn header(&mut self, text: &str) -> Result<f32, Fault> {
        let (before, last) = text.trim_ascii_end().rsplit_once([' ', '\t']).unwrap_or(("", text.trim_ascii_end()));
        let has_tag = last.starts_with('\'') || (!last.is_empty() && text.ends_with(last));
        self.id.clear();
        if let tag @ [_, ..] = last.strip_prefix('\'').unwrap_or(last).as_bytes()
            && has_tag
        {
            tokens::push_json_string(&mut self.id, &last[last.len() - tag.len()..]);
        }
        let mut words = if has_tag { before } else { text }.split_ascii_whitespace();
        tokens::set_label(&mut self.label, words.next().unwrap_or_default(), self.is_multilabel);
        let weight = words
            .next()
            .map_or(Ok(1.0), RowHeader::read_weight)
            .map_err(|fault| Fault { detail: format!("{fault}; a tag must start with ' or touch the bar"), ..fault })?;
        match (words.next(), words.next()) {
            (base, None) if base.is_none_or(|base| base.parse() == Ok(0.0)) => Ok(weight),
            _ => Err(invalid(format!(
                "\"{}\" has more than a label, an importance and a tag; send a base as a feature",
                excerpt(text)
            ))),
        }
    }

    /// Reads one namespace. Returns what follows the next bar, if there is one.
    fn namespace<'a>(&mut self, line: &'a str, text: &'a str) -> Result<Option<&'a str>, Fault> {
        let (name, mut rest, _) = split_name(text);
        let (field, mut scale) = (tokens::field(&mut self.builder, name)?, 1.0);
        if let Some((value, after)) = split_value(rest) {
            let wrong =
                || invalid(format!("field \"{}\": the scale \"{}\" is not a number", excerpt(name), excerpt(value)));
            (scale, rest) = (tokens::number(value).ok_or_else(wrong)?.value, after);
        }
        self.path.clear();
        self.path.extend([name, if name.is_empty() { "" } else { "." }]);
        self.words.clear();
        self.vector.clear();
        let next = loop {
            match rest.as_bytes().first() {
                None => break None,
                Some(b'|') => break Some(&rest[1..]),
                Some(b' ') if scale == 1.0 && !self.keeps_spellings => {
                    rest = &line[self.short_features(field, line, line.len() - rest.len() + 1)..];
                }
                Some(b' ' | b'\t') => rest = &rest[1..],
                Some(b'\r') => {
                    return Err(invalid("the line has a carriage return inside it; end lines with LF or CRLF".into()));
                }
                _ => rest = self.feature(field, scale, rest)?,
            }
        };
        self.builder.string(field, &self.words);
        if !self.vector.is_empty() {
            self.builder.vector(field, &self.vector);
        }
        Ok(next)
    }

    /// Reads the tokens from `start` on that are short and ASCII. Returns where the next one starts.
    #[inline(always)]
    fn short_features(&mut self, namespace: FieldId, line: &str, mut start: usize) -> usize {
        vectorised(
            #[inline(always)]
            || {
                let (spaces, mut passed, text) = (self.spaces.places(), self.spaces_passed, line.as_bytes());
                while (spaces[passed] as usize) < start {
                    passed += 1;
                }
                let scope = self.builder.batch().field_hash(namespace);
                while let (end, Some(window)) = (spaces[passed] as usize, Window::at(text, start))
                    && let length @ 1..16 = end - start
                {
                    let (token, all) = (&text[start..end], (1 << length) - 1);
                    if window.equal(b':') & all != 0 {
                        let Some((field, key)) = self.known_keys.find(scope, text, start) else { break };
                        if let Some(value) = Window::at(text, start + key).and_then(|it| it.integer(length - key)) {
                            self.builder.integer(field, value);
                        } else if let Some((number, _)) =
                            short::decimal(text, start + key).filter(|found| found.1 == end)
                        {
                            self.builder.number(field, number);
                        } else if let Some(number) = Number::parse(&line[start + key..end]) {
                            self.builder.number(field, number);
                        } else {
                            break;
                        }
                    } else if window.between(b'!', b'{') & all != all {
                        break;
                    } else if (window.between(b'0', b'9') | window.between(b'a', b'z') | window.between(b'A', b'Z'))
                        & all
                        == all
                    {
                        add_word(&mut self.words, &line[start..end]);
                    } else {
                        self.builder.ascii_category(namespace, token);
                    }
                    (start, passed) = (end + 1, passed + 1);
                }
                self.spaces_passed = passed;
                start
            },
        )
    }

    fn feature<'a>(&mut self, namespace: FieldId, scale: f64, text: &'a str) -> Result<&'a str, Fault> {
        let (name, rest, is_plain) = split_name(text);
        let (value, rest) = match split_value(rest) {
            Some(split) => split,
            None if scale != 1.0 => ("1", rest),
            None if is_plain => {
                add_word(&mut self.words, name);
                return Ok(rest);
            }
            None => {
                self.builder.category(namespace, name);
                return Ok(rest);
            }
        };
        let prefix = self.path.len();
        self.path.push_str(name);
        let field = tokens::field(&mut self.builder, &self.path)?;
        self.path.truncate(prefix);
        if let Some(key) = text.as_bytes().get(..=name.len()).filter(|key| matches!(key, [_, .., b':'])) {
            self.known_keys.note(self.builder.batch().field_hash(namespace), key, field);
        }
        let scaled = |number: Number| if scale == 1.0 { number } else { (number.value * scale + 0.0).into() };
        match tokens::number(value).map(scaled).filter(|number| number.value.is_finite()) {
            Some(number) if name.is_empty() => self.vector.push(number.value),
            Some(number) => self.builder.number(field, number),
            None if value.starts_with(char::is_alphabetic) && value.parse::<f64>().is_err() && !name.is_empty() => {
                self.builder.string(field, value);
            }
            None => {
                let (name, value) = (excerpt(self.builder.batch().field_name(field)), excerpt(value));
                return Err(invalid(format!(
                    "field \"{name}\": \"{value}\" is not a finite number; write a category as name=value"
                )));
            }
        }
        Ok(rest)
    }
}

impl Parse<'_> for Parser {
    fn record(&mut self, line: u64, record: &[u8]) -> Result<(), Fault> {
        self.example(line, tokens::utf8(record)?).inspect_err(|_| self.builder.abandon_row())
    }

    fn finish(self) -> Batch {
        self.builder.finish()
    }
}
