//! Settles a table's delimiter, header, decimal mark and date order from its first rows.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::{cells, dates, numbers};
use crate::formats::framing::Splitter;
use crate::formats::tokens::{self, invalid};
use crate::formats::{DateOrder, DecimalMark, Decoder, Format, mistakes, without_byte_order_mark};
use crate::record::{BatchBuilder, Fault, FaultCode, excerpt};

const DELIMITERS: [u8; 4] = [b'\t', b';', b',', b'|'];
/// The header is among this many first rows.
const HEADER_ROWS: usize = 30;
const DECIMAL_REMEDY: &str = "say which with --decimal point or comma, or ?decimal=";
const DATE_REMEDY: &str = "say which with --date-order dmy or mdy, or ?date_order=";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Feature,
    Label,
    Weight,
    Id,
    /// Such as the row numbers that pandas and R write.
    Unnamed,
}

/// How one table is written.
#[derive(Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub(super) header: Vec<u8>,
    pub(super) columns: Vec<(String, Role)>,
    /// `None` if the first rows did not tell. A later cell must then speak for itself.
    decimal: Option<DecimalMark>,
    date_order: Option<DateOrder>,
}

/// A row of the sample.
pub struct SampleRow<'a> {
    /// Where the next row starts.
    pub end: usize,
    pub next_line: u64,
    bytes: &'a [u8],
    cells: Vec<Cow<'a, str>>,
}

fn rows(sample: &[u8], delimiter: u8, is_end: bool) -> impl Iterator<Item = SampleRow<'_>> {
    let (mut splitter, mut end, mut next_line) = (Splitter::table(delimiter), 0, 1);
    let all = std::iter::from_fn(move || {
        let found = splitter.next(&sample[end..], is_end, usize::MAX)?;
        let (bytes, mut cells) = (without_byte_order_mark(&sample[end..][found.record]), Vec::new());
        (end, next_line) = (end + found.consumed, next_line + found.lines);
        // A row that is not UTF-8 is refused later. Here only its shape counts.
        match std::str::from_utf8(bytes) {
            Ok(text) => _ = cells::split(text, delimiter, &mut cells),
            Err(_) => cells.extend(bytes.split(|&byte| byte == delimiter).map(String::from_utf8_lossy)),
        }
        Some(SampleRow { end, next_line, bytes, cells })
    });
    all.filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}

fn fold(name: &str) -> String {
    name.nfc().collect::<String>().to_lowercase()
}

/// The header under one delimiter, and how well that fits: has it the label, and how wide is it?
fn find_header(sample: &[u8], delimiter: u8, is_end: bool, label: &str) -> Option<(usize, (bool, bool, usize))> {
    let rows: Vec<_> = rows(sample, delimiter, is_end).take(HEADER_ROWS).collect();
    let mut widths = BTreeMap::<usize, usize>::new();
    rows.iter().for_each(|row| *widths.entry(row.cells.len()).or_default() += 1);
    let (width, _) = widths.into_iter().max_by_key(|&(_, count)| count)?;
    let filled = |row: &SampleRow<'_>| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let has_label = |row: &SampleRow<'_>| row.cells.iter().any(|cell| fold(cell) == label);
    // A title is narrower than the table, or padded with empty cells.
    let is_wide = |row: &SampleRow<'_>| row.cells.len() + 1 >= width && filled(row) > width / 2;
    let position = (rows.iter().position(|row| has_label(row) && filled(row) >= width.min(2)))
        .or_else(|| rows.iter().position(is_wide))
        .unwrap_or(0);
    let header = &rows[position];
    let is_split = header.cells.len() > 1;
    let agreeing = rows[position..].iter().filter(|row| row.cells.len() == header.cells.len()).count();
    Some((position, (has_label(header), is_split && (position == 0 || agreeing > 1), agreeing * header.cells.len())))
}

impl Dialect {
    /// Returns the dialect and the header row.
    pub fn settle<'a>(decoder: &Decoder, sample: &'a [u8], is_end: bool) -> Result<(Self, SampleRow<'a>), Fault> {
        let first_line = sample.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
        let settled = match without_byte_order_mark(first_line) {
            [b'{', b'"' | b' ', ..] | [b'[', b'{', ..] => Err(invalid("the table has no header".into())),
            _ => Self::from_sample(decoder, sample, is_end),
        };
        settled.map_err(|fault| mistakes::with_hint(Fault { code: FaultCode::InvalidTable, ..fault }, decoder.format, first_line))
    }

    fn from_sample<'a>(decoder: &Decoder, sample: &'a [u8], is_end: bool) -> Result<(Self, SampleRow<'a>), Fault> {
        let given = decoder.table.delimiter.or((decoder.format == Format::Tsv).then_some(b'\t'));
        let label = fold(decoder.roles.label_name());
        let mut fits: Vec<_> = (given.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref).iter())
            .filter_map(|&delimiter| Some((delimiter, find_header(sample, delimiter, is_end, &label)?)))
            .collect();
        fits.sort_by_key(|&(_, (_, fit))| std::cmp::Reverse(fit));
        let (delimiter, position) = match fits[..] {
            [] => return Err(invalid("the table has no header row within limits.line_bytes".into())),
            [(a, (_, fit)), (b, (_, other)), ..] if fit == other && fit.1 => {
                let (a, b) = (char::from(a), char::from(b));
                return Err(invalid(format!("{a:?} and {b:?} split the rows equally well; say which with --delimiter or ?delimiter=")));
            }
            // With one column, a comma is what a cell would have been quoted for.
            [(_, (position, (_, false, _))), _, ..] => (b',', position),
            [(delimiter, (position, _)), ..] => (delimiter, position),
        };
        let mut rows = rows(sample, delimiter, is_end).skip(position);
        let header = rows.next().ok_or_else(|| invalid("the table has no header row".into()))?;
        tokens::utf8(header.bytes)?;
        let (decimal, date_order) = (decoder.table.decimal, decoder.table.date_order);
        let columns = columns(decoder, &header.cells)?;
        let mut dialect = Self { delimiter, header: header.bytes.to_vec(), columns, decimal, date_order };
        dialect.weigh_evidence(decoder, &rows.collect::<Vec<_>>())?;
        Ok((dialect, header))
    }

    fn weigh_evidence(&mut self, decoder: &Decoder, rows: &[SampleRow<'_>]) -> Result<(), Fault> {
        let is_read = |role| role == Role::Feature || role == Role::Weight || (role == Role::Label && !decoder.is_multilabel);
        let cells = rows.iter().flat_map(|row| row.cells.iter().zip(&self.columns));
        let cells: Vec<&str> = cells.filter(|(cell, (_, role))| is_read(*role) && may_be_local(cell)).map(|(cell, _)| &**cell).collect();
        let with_mark = |mark| cells.iter().find(|cell| numbers::Readings::of(cell).is_some_and(|it| it.evidence() == Some(mark)));
        if self.decimal.is_none() {
            self.decimal = match (with_mark(DecimalMark::Point), with_mark(DecimalMark::Comma)) {
                (Some(point), Some(comma)) if self.delimiter != b',' => {
                    let (point, comma) = (excerpt(point), excerpt(comma));
                    return Err(invalid(format!("\"{point}\" has a decimal point and \"{comma}\" a decimal comma; {DECIMAL_REMEDY}")));
                }
                (Some(_), _) => Some(DecimalMark::Point),
                (None, comma) => comma.map(|_| DecimalMark::Comma),
            };
        }
        let in_order = |order| cells.iter().find(|cell| dates::Readings::of(cell).is_some_and(|it| it.evidence() == Some(order)));
        if self.date_order.is_none() {
            self.date_order = match (in_order(DateOrder::Dmy), in_order(DateOrder::Mdy)) {
                (Some(day), Some(month)) => {
                    return Err(invalid(format!("\"{day}\" starts with its day and \"{month}\" with its month; {DATE_REMEDY}")));
                }
                (day, month) => day.map(|_| DateOrder::Dmy).or(month.map(|_| DateOrder::Mdy)),
            };
        }
        if self.decimal.is_none() || self.date_order.is_none() {
            let is_unsettled = |fault: &Fault| fault.code == FaultCode::InvalidTable;
            cells.iter().filter_map(|cell| self.standard(cell).err()).find(is_unsettled).map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// A cell as JSON would spell it, or empty if it is missing.
    #[inline(always)]
    pub(super) fn standard<'a>(&self, cell: &'a str) -> Result<Cow<'a, str>, Fault> {
        Ok(Cow::Borrowed(match cell {
            "NA" | "N/A" | "n/a" | "#N/A" | "<NA>" | "NaN" | "nan" | "NaT" | "null" | "NULL" | "\\N" => "",
            "TRUE" | "True" => "true",
            "FALSE" | "False" => "false",
            _ if may_be_local(cell) => return self.local(cell),
            _ => cell,
        }))
    }

    #[inline(never)]
    fn local<'a>(&self, cell: &'a str) -> Result<Cow<'a, str>, Fault> {
        let unsettled = |detail: String| Fault::new(FaultCode::InvalidTable, detail);
        // Only where semicolons split cells is a point likely to set thousands apart.
        let decimal = self.decimal.or((self.delimiter != b';' && !cell.contains(',')).then_some(DecimalMark::Point));
        if decimal == Some(DecimalMark::Point) && crate::record::spells_number(cell) {
            return Ok(cell.into());
        } else if let Some(number) = numbers::Readings::of(cell) {
            let reading = match decimal {
                None if number.is_ambiguous() && self.delimiter != b',' => {
                    return Err(unsettled(format!("\"{cell}\" could have thousands or decimals; {DECIMAL_REMEDY}")));
                }
                None => number.point.or(number.comma),
                Some(DecimalMark::Point) => number.point,
                Some(DecimalMark::Comma) => number.comma,
            };
            return Ok(reading.map_or(cell.into(), Cow::Owned));
        }
        let Some(date) = dates::Readings::of(cell) else { return Ok(cell.into()) };
        let reading = match self.date_order {
            None if date.evidence().is_none() && !date.is_explicit => {
                return Err(unsettled(format!("\"{cell}\" could start with its day or its month; {DATE_REMEDY}")));
            }
            None => date.day_first.or(date.month_first),
            Some(DateOrder::Dmy) => date.day_first,
            Some(DateOrder::Mdy) => date.month_first,
        };
        reading.map(Cow::Owned).ok_or_else(|| invalid(format!("\"{cell}\" is not a date in the table's order; {DATE_REMEDY}")))
    }
}

/// Whether a cell could be a number or a date in some local spelling. Most cannot.
#[inline(always)]
fn may_be_local(cell: &str) -> bool {
    let is_mark = |byte: u8| !byte.is_ascii_alphanumeric();
    cell.len() <= 40 && cell.bytes().skip(usize::from(cell.starts_with('-'))).any(is_mark) && cell.bytes().any(|byte| byte.is_ascii_digit())
}

/// Gives each column its role. A role's name may differ from the header in case.
fn columns(decoder: &Decoder, names: &[Cow<'_, str>]) -> Result<Vec<(String, Role)>, Fault> {
    let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let role_of = |name: &str| if name.is_empty() { Role::Unnamed } else { Role::Feature };
    let mut columns: Vec<(String, Role)> = names[..named].iter().map(|name| (name.nfc().collect(), role_of(name))).collect();
    let roles = &decoder.roles;
    let wanted = [
        (Role::Label, "label", Some(roles.label_name()), decoder.needs_label),
        (Role::Weight, "weight", roles.weight.as_deref(), decoder.needs_label),
        (Role::Id, "id", roles.id.as_deref(), true),
    ];
    for (role, option, name, is_required) in wanted {
        let Some(name) = name else { continue };
        let exact = columns.iter().position(|column| column.0 == name);
        match exact.or_else(|| columns.iter().position(|column| fold(&column.0) == fold(name))) {
            Some(position) => columns[position].1 = role,
            None if is_required => {
                let all: Vec<_> = columns.iter().take(200).map(|column| excerpt(&column.0)).collect();
                return Err(invalid(format!(
                    "the table has no {option} column \"{}\"; name it with --{option} or ?{option}=. The columns are: {}",
                    excerpt(name),
                    all.join(", ")
                )));
            }
            None => {}
        }
    }
    let (mut seen, mut builder) = (HashSet::new(), BatchBuilder::default());
    for (name, _) in columns.iter().filter(|column| column.1 != Role::Unnamed) {
        tokens::field(&mut builder, name)?;
        if !seen.insert(name) {
            return Err(invalid(format!("the header has two columns called \"{}\"; rename one", excerpt(name))));
        }
    }
    Ok(columns)
}
