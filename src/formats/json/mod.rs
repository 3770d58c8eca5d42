//! JSON examples: `{"features": {...}, "label": ...}`, or flat records.

mod known;
mod scanner;

use scanner::{Numeric, Scan, Scanner};

use super::known_keys::KnownKeys;
use super::survey::{PlainWords, Survey};
use super::{Decoder, Parse, tokens};
use crate::record::{Batch, BatchBuilder, Fault, FaultCode, FieldId, RowHeader, excerpt, hash};

/// A whole JSON body.
#[derive(Debug)]
pub struct Document {
    /// The examples. A row's line is its position in the array.
    pub batch: Batch,
    /// Whether they came as an array, and so are answered as one.
    pub is_array: bool,
}

/// Where the walk over an example is.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    /// A flat record, whose fields may have roles.
    FlatRecord,
    /// The `features` object, or an array: every field is a feature.
    Features,
}

pub(super) struct Parser<'a> {
    decoder: &'a Decoder,
    builder: BatchBuilder,
    scanner: Scanner<'a>,
    header: RowHeader<'a>,
    /// The namespaces around the position, each followed by a dot.
    path: String,
    /// The numbers of the arrays that are open, innermost last.
    numbers: Vec<f64>,
    known_keys: KnownKeys,
    survey: Survey<PlainWords>,
    /// The field being read when a fault was found, or the last one before it.
    failed_field: Option<FieldId>,
}

impl<'a> Parse<'a> for Parser<'a> {
    fn record(&mut self, number: u64, line: &'a [u8]) -> Result<(), Fault> {
        const REMEDY: &str = "put one example on each line (curl's -d removes line breaks, and \
                              --data-binary keeps them)";
        self.scanner = Scanner::new(line);
        self.survey.forget();
        self.example().and_then(|()| self.scanner.end(REMEDY)).map_err(|fault| self.fail(*fault))?;
        self.builder.end_row(number, self.header);
        Ok(())
    }

    fn builder(&mut self) -> &mut BatchBuilder {
        &mut self.builder
    }
}

impl<'a> Parser<'a> {
    pub fn new(decoder: &'a Decoder, builder: BatchBuilder) -> Self {
        Self {
            decoder,
            builder,
            scanner: Scanner::new(b""),
            header: RowHeader::default(),
            path: String::new(),
            numbers: Vec::new(),
            known_keys: KnownKeys::default(),
            survey: Survey::default(),
            failed_field: None,
        }
    }

    pub fn document(mut self, body: &'a [u8]) -> Result<Document, Fault> {
        const REMEDY: &str = "send several examples as an array, or as application/x-ndjson";
        self.scanner = Scanner::new(body);
        let is_array = self.scanner.peek() == b'[';
        let mut more = !is_array || self.scanner.open(b']');
        while more {
            let item = self.builder.batch().len() as u64 + 1;
            let read = self.example().and_then(|()| Ok(is_array && self.scanner.more(b']')?));
            more = read.map_err(|fault| match self.fail(*fault) {
                fault if is_array => fault.in_item(item),
                fault => fault,
            })?;
            self.builder.end_row(item, self.header);
            self.builder.note_progress(self.scanner.position);
        }
        self.scanner.end(REMEDY).map_err(|fault| *fault)?;
        Ok(Document { batch: self.builder.finish(), is_array })
    }

    /// Drops the row, and puts the field's name in the fault.
    #[cold]
    fn fail(&mut self, mut fault: Fault) -> Fault {
        self.builder.abandon_row();
        self.numbers.clear();
        if let Some(field) = self.failed_field.take() {
            let name = excerpt(self.builder.batch().field_name(field));
            fault.detail = format!("field \"{name}\": {}", fault.detail);
        }
        fault
    }

    fn example(&mut self) -> Scan<()> {
        self.header = RowHeader::default();
        self.path.clear();
        if self.scanner.peek() != b'{' {
            self.skip_value(1)?;
            return Err(invalid("an example must be a JSON object, such as {\"features\": {\"text\": \"hi\"}}"));
        }
        // A record is taken as flat until its `features` key turns up, which is usually first.
        let start = self.scanner.position;
        if self.scanner.bytes()[start..].starts_with(b"{\"features\":") && !self.decoder.roles.any_named() {
            return self.envelope();
        } else if !self.object(Within::FlatRecord, 1)? {
            self.builder.abandon_row();
            self.path.clear();
            (self.header, self.scanner.position) = (RowHeader::default(), start);
            self.envelope()?;
        }
        Ok(())
    }

    fn envelope(&mut self) -> Scan<()> {
        let mut more = self.scanner.open(b'}');
        while more {
            let key = match () {
                () if self.scanner.eat_all(b"\"features\":") => "features".into(),
                () if self.scanner.eat_all(b"\"label\":") => "label".into(),
                () => self.scanner.key()?,
            };
            let read = match &*key {
                "features" if self.scanner.peek() == b'{' => {
                    self.path.clear();
                    self.object(Within::Features, 2).map(drop)
                }
                "features" => self
                    .skip_value(2)
                    .and(Err(invalid("it must be an object of named features, such as {\"x\": [1, 2]}"))),
                "label" => self.label(2),
                "weight" => self.weight(2),
                "id" => self.id(2),
                _ => Err(invalid("only label, weight and id may stand beside \"features\"; move it inside")),
            };
            more = read.and_then(|()| self.scanner.more(b'}')).inspect_err(|_| {
                self.failed_field.get_or_insert_with(|| self.builder.field(&excerpt(&key)));
            })?;
        }
        Ok(())
    }

    /// Reads an object of features. Returns false, part-way, if it proves to be an envelope.
    fn object(&mut self, within: Within, depth: usize) -> Scan<bool> {
        self.check_depth(depth)?;
        let prefix = self.path.len();
        let roles = &self.decoder.roles;
        let scope = hash::combine(if prefix == 0 { 0 } else { hash::bytes(self.path.as_bytes()) }, within as u64);
        // The first example has nothing to gain from known keys, and may be the only one.
        let uses_known_keys = !self.builder.batch().is_empty() && !self.decoder.keeps_spellings;
        let mut more = self.scanner.open(b'}');
        while more {
            let uses_known_keys = uses_known_keys && !self.known_keys.is_given_up();
            if uses_known_keys && !self.known_members(scope, within, depth + 1)? {
                break;
            }
            let start = self.scanner.position;
            let key = self.scanner.key()?;
            let name = if prefix == 0 {
                &*key
            } else {
                self.path.truncate(prefix);
                self.path.push_str(&key);
                &self.path
            };
            let field = tokens::field(&mut self.builder, name)?;
            let is_flat = within == Within::FlatRecord;
            let read = if is_flat && name == roles.label_name() {
                self.label(depth + 1)
            } else if is_flat && Some(name) == roles.weight.as_deref() {
                self.weight(depth + 1)
            } else if is_flat && Some(name) == roles.id.as_deref() {
                self.id(depth + 1)
            } else if is_flat && name == "features" && !roles.any_named() {
                return Ok(false);
            } else {
                if uses_known_keys {
                    self.scanner.eat_all(b" ");
                    self.known_keys.note(scope, self.scanner.since(start).as_bytes(), field);
                }
                self.value(field, within, depth + 1)
            };
            more = read.and_then(|()| self.scanner.more(b'}')).inspect_err(|_| {
                self.failed_field.get_or_insert(field);
            })?;
        }
        Ok(true)
    }

    #[inline(never)]
    fn value(&mut self, field: FieldId, within: Within, depth: usize) -> Scan<()> {
        match self.scanner.peek() {
            b'"' => self.builder.string(field, &self.scanner.string()?),
            b'-' | b'0'..=b'9' => match self.number()? {
                Numeric::Small(value) => self.builder.integer(field, value),
                Numeric::Other(number) => self.builder.number(field, number),
            },
            _ => self.other_value(field, within, depth)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn other_value(&mut self, field: FieldId, within: Within, depth: usize) -> Scan<()> {
        match self.scanner.peek() {
            b'{' => {
                // The path so far is a prefix of the field's name, so it survives this.
                self.path.clear();
                self.path.extend([self.builder.batch().field_name(field), "."]);
                self.object(within, depth)?;
            }
            b'[' => {
                let start = self.numbers.len();
                self.array(field, depth)?;
                if self.numbers[start..].iter().any(|number| !number.is_nan()) {
                    self.builder.vector(field, &self.numbers[start..]);
                }
                self.numbers.truncate(start);
            }
            _ => self.builder.category(field, self.scanner.literal()?.unwrap_or_default()),
        }
        Ok(())
    }

    /// Numbers join the field's vector, and the rest its bag. Nested arrays are flattened.
    fn array(&mut self, field: FieldId, depth: usize) -> Scan<()> {
        self.check_depth(depth)?;
        let mut more = self.scanner.open(b']');
        while more {
            if matches!(self.scanner.peek(), b'-' | b'0'..=b'9') {
                self.short_numbers();
            }
            match self.scanner.peek() {
                b'-' | b'0'..=b'9' => {
                    let number = self.number()?;
                    self.numbers.push(match number {
                        Numeric::Small(value) => value.into(),
                        Numeric::Other(number) => number.value,
                    });
                }
                b'"' => self.builder.category(field, &self.scanner.string()?),
                b'[' => self.array(field, depth + 1)?,
                b'n' => self.scanner.literal().map(|_| self.numbers.push(f64::NAN))?,
                _ => self.other_value(field, Within::Features, depth + 1)?,
            }
            more = self.scanner.more(b']')?;
        }
        Ok(())
    }

    /// The model judges a label, since what is right depends on its task.
    fn label(&mut self, depth: usize) -> Scan<()> {
        let start = self.scanner.position;
        self.header.label = if let [b'0'..=b'9', b'}' | b',', ..] = self.scanner.bytes()[start..] {
            self.scanner.position += 1;
            self.scanner.since(start)
        } else {
            self.skip_value(depth)?
        };
        Ok(())
    }

    fn weight(&mut self, depth: usize) -> Scan<()> {
        match self.skip_value(depth)? {
            "" => Ok(()),
            json => RowHeader::read_weight(json.trim_matches('"')).map(|it| self.header.weight = it).map_err(Box::new),
        }
    }

    fn id(&mut self, depth: usize) -> Scan<()> {
        let json = self.skip_value(depth)?;
        let is_integer = || json.parse::<f64>().is_ok_and(|number| number.fract() == 0.0);
        if !(json.is_empty() || json.starts_with('"') || is_integer()) {
            return Err(invalid(&format!("an id must be a string or an integer, not {}", excerpt(json))));
        }
        self.header.id = json;
        Ok(())
    }

    /// Checks the next value and returns its JSON, which is empty for `null` and `""`.
    fn skip_value(&mut self, depth: usize) -> Scan<&'a str> {
        let first = self.scanner.peek();
        let start = self.scanner.position;
        match first {
            b'"' => drop(self.scanner.string()?),
            b'-' | b'0'..=b'9' => _ = self.scanner.number()?,
            b'{' | b'[' => {
                self.check_depth(depth)?;
                let closer = if first == b'{' { b'}' } else { b']' };
                let mut more = self.scanner.open(closer);
                while more {
                    if first == b'{' {
                        self.scanner.key()?;
                    }
                    self.skip_value(depth + 1)?;
                    more = self.scanner.more(closer)?;
                }
            }
            _ => _ = self.scanner.literal()?,
        }
        Ok(Some(self.scanner.since(start)).filter(|json| !["null", "\"\""].contains(json)).unwrap_or(""))
    }

    #[inline]
    fn check_depth(&self, depth: usize) -> Scan<()> {
        let limit = self.decoder.limits.nesting;
        if depth <= limit {
            return Ok(());
        }
        let detail = format!(
            "objects and arrays are nested more than {limit} deep; flatten them, or raise \
             limits.nesting"
        );
        Err(Box::new(Fault::new(FaultCode::NestingTooDeep, detail)))
    }
}

#[cold]
fn invalid(detail: &str) -> Box<Fault> {
    Box::new(Fault::new(FaultCode::InvalidExample, detail))
}
