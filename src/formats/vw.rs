//! Vowpal Wabbit's text: `[label [importance]] ['tag]|namespace[:scale] feature ... |...`.
//!
//! A namespace is a field. Its plain words are its text, other tokens are its categories, and
//! `name:value` is the field `namespace.name`. Where VW would warn and guess, a line is refused.

use unicode_normalization::char::is_combining_mark;

use super::known_keys::{KnownKeys, first_bytes};
use super::pairs::{Pair, RecentFields};
use super::survey::{Alphabet, Place, Survey};
use super::tokens::{self, invalid};
use super::{Decoder, Framer, Parse};
use crate::cpu::vectorised;
use crate::record::{Batch, BatchBuilder, Fault, FieldId, Number, RowHeader, excerpt, hash};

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

/// The ASCII of plain words, and of any token up to its colon.
struct Tokens;

impl Alphabet for Tokens {
    const WORD: &[(u8, u8)] = &[(b'0', b'9'), (b'a', b'z'), (b'A', b'Z')];
    const NAME: &[(u8, u8)] = &[(b'!', b'9'), (b';', b'{')];
}

#[inline(always)]
fn ends_token(place: &Place<'_, Tokens>) -> bool {
    place.byte() == b' ' || place.is_end()
}

/// The small whole number at `place` and its end, if it ends its token.
#[inline(always)]
fn integer_at<'a>(place: &Place<'a, Tokens>) -> Option<(i32, Place<'a, Tokens>)> {
    let end = Some(place.after(place.digit_count())).filter(ends_token)?;
    Some((place.integer()?, end))
}

/// The same for any number.
#[inline(always)]
fn number_at<'a>(line: &str, place: &Place<'a, Tokens>) -> Option<(Number, Place<'a, Tokens>)> {
    #[inline(never)]
    fn parse(spelling: &str) -> Option<Number> {
        Number::parse(spelling)
    }
    let end = |length: usize| Some(place.after(length)).filter(ends_token);
    if let Some((number, length)) = place.decimal()
        && let Some(end) = end(length)
    {
        return Some((number.into(), end));
    }
    let end = end(place.name_length())?;
    Some((parse(line.get(place.position()..end.position())?)?, end))
}

/// Adds the number at `place` if it ends its token, and returns its end.
#[inline(always)]
fn add_number<'a>(
    builder: &mut BatchBuilder,
    field: FieldId,
    line: &str,
    place: &Place<'a, Tokens>,
) -> Option<Place<'a, Tokens>> {
    if let Some((integer, end)) = integer_at(place) {
        builder.integer(field, integer);
        return Some(end);
    }
    let (number, end) = number_at(line, place)?;
    builder.number(field, number);
    Some(end)
}

/// The longest name, and the longest namespace, that is read as a sparse pair.
const SHORT_NAME_BYTES: usize = 32;

/// Stands for the first `length` of `bytes`, as a name in the namespace with the hash `scope`.
#[inline(always)]
fn name_key(scope: u64, bytes: &[u8; SHORT_NAME_BYTES], length: usize) -> u64 {
    // Names vary in length, and a branch on that could not be predicted.
    let (words, mask) = (bytemuck::cast::<_, [u64; 4]>(*bytes), first_bytes(length));
    let [a, b, c, d] = std::array::from_fn(|at| words[at] & mask[at]);
    hash::combine(hash::combine(hash::combine(scope ^ a, b), c), d)
}

pub(super) struct Parser {
    builder: BatchBuilder,
    is_multilabel: bool,
    keeps_spellings: bool,
    known_keys: KnownKeys,
    /// How many of them the first row had.
    first_keys: Option<usize>,
    /// Made once the rows are sparse.
    recent_fields: Option<RecentFields>,
    pairs: Vec<Pair>,
    survey: Survey<Tokens>,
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
        let (known_keys, recent_fields, pairs, survey, vector) = Default::default();
        Self {
            builder,
            is_multilabel,
            keeps_spellings,
            known_keys,
            first_keys: None,
            recent_fields,
            pairs,
            survey,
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
        self.survey.forget();
        while let Some(next) = self.namespace(text, rest)? {
            rest = next;
        }
        self.builder.end_row(line, RowHeader { label: &self.label, id: &self.id, weight });
        self.first_keys.get_or_insert(self.known_keys.count());
        Ok(())
    }

    /// Whether new names of numbers keep coming. Each costs many times more to keep than to read as a pair.
    #[inline(always)]
    fn is_sparse(&self) -> bool {
        self.known_keys.is_given_up()
            || self.first_keys.is_some_and(|first| self.known_keys.count() > first + Batch::FEW_FIELDS)
    }

    /// Sets the label and the id, and returns the weight.
    fn header(&mut self, text: &str) -> Result<f32, Fault> {
        let (before, last) = text.trim_ascii_end().rsplit_once([' ', '\t']).unwrap_or(("", text.trim_ascii_end()));
        let has_tag = last.starts_with('\'') || (!last.is_empty() && text.ends_with(last));
        self.id.clear();
        if let tag @ [_, ..] = last.trim_prefix('\'').as_bytes()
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
                    let mut start = line.len() - rest.len() + 1;
                    if self.is_sparse() && name.len() <= SHORT_NAME_BYTES && name.is_ascii() {
                        start = self.sparse_numbers(field, line, start);
                    }
                    rest = &line[self.short_features(field, line, start)..];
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
    fn short_features(&mut self, namespace: FieldId, line: &str, start: usize) -> usize {
        let Self { builder, known_keys, survey, words, .. } = self;
        let mut place = survey.place(line.as_bytes(), start);
        vectorised(
            #[inline(always)]
            move || {
                let mut keys = known_keys.finder(builder.batch().field_hash(namespace));
                while place.is_in_stretch()
                    && let name @ 1.. = place.name_length()
                {
                    let mut end = place.after(name);
                    if !ends_token(&end) {
                        let key = keys.as_mut().and_then(|keys| keys.find(place.bytes()));
                        match key.and_then(|(field, key)| add_number(builder, field, line, &place.after(key))) {
                            Some(after_number) => end = after_number,
                            None => break,
                        }
                    } else if place.word_length() == name {
                        add_word(words, &line[place.position()..end.position()]);
                    } else {
                        builder.ascii_category(namespace, &place.bytes::<64>()[..name]);
                    }
                    place = end.after(1);
                }
                place.position().min(line.len())
            },
        )
    }

    /// The same for tokens like `name:0.5` when the names are too many to keep.
    #[inline(never)]
    fn sparse_numbers(&mut self, namespace: FieldId, line: &str, start: usize) -> usize {
        let Self { builder, recent_fields, pairs, survey, path, .. } = self;
        let fields = recent_fields.get_or_insert_with(|| RecentFields::new(Framer::CHUNK_BYTES));
        let (mut place, scope) = (survey.place(line.as_bytes(), start), builder.batch().field_hash(namespace));
        vectorised(
            #[inline(always)]
            move || {
                while place.is_in_stretch()
                    && let length @ 1..=SHORT_NAME_BYTES = place.name_length()
                    && place.after(length).byte() == b':'
                {
                    let (key, value) = (name_key(scope, place.bytes(), length), place.after(length + 1));
                    fields.prefetch(key);
                    let (value, end) = if let Some((fraction, length)) = value.fraction()
                        && ends_token(&value.after(length))
                    {
                        (fraction, value.after(length))
                    } else if let Some((integer, end)) = integer_at(&value) {
                        (integer.into(), end)
                    } else if let Some((Number { value, digits: None }, end)) = number_at(line, &value) {
                        (value, end)
                    } else {
                        break;
                    };
                    pairs.push(Pair { key, name: place.position()..place.position() + length, value });
                    place = end.after(1);
                }
                for Pair { key, name, value } in pairs.drain(..) {
                    let field = fields.get(
                        key,
                        #[inline(always)]
                        || builder.unlisted_field(path, &line[name]),
                    );
                    builder.number(field, value.into());
                }
                place.position().min(line.len())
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

    fn builder(&mut self) -> &mut BatchBuilder {
        &mut self.builder
    }
}
