//! Settles how a table is written from its first rows, and rewrites its cells by that.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::header::{self, Role, SampleRow};
use super::{dates, numbers};
use crate::formats::tokens::{self, invalid};
use crate::formats::{DateOrder, DecimalMark, Decoder, mistakes, without_byte_order_mark};
use crate::record::{Fault, FaultCode, excerpt};

const DECIMAL_REMEDY: &str = "say which with --decimal point or comma, or ?decimal=";
const DATE_REMEDY: &str = "say which with --date-order dmy or mdy, or ?date_order=";

/// How one table is written.
#[derive(Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub(super) header: Vec<u8>,
    pub(super) columns: Vec<(String, Role)>,
    /// `None` if the first rows did not tell. A later cell must then speak for itself.
    decimal: Option<DecimalMark>,
    date_order: Option<DateOrder>,
    pub warnings: Vec<String>,
}

impl Dialect {
    /// Returns the dialect and the header row.
    pub fn settle<'a>(decoder: &Decoder, sample: &'a [u8], is_end: bool) -> Result<(Self, SampleRow<'a>), Fault> {
        let first_line = sample.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
        let settled = match without_byte_order_mark(first_line) {
            [b'{', b'"' | b' ', ..] | [b'[', b'{', ..] => Err(invalid("the table has no header".into())),
            _ => Self::from_sample(decoder, sample, is_end),
        };
        settled.map_err(|fault| {
            mistakes::with_hint(Fault { code: FaultCode::InvalidTable, ..fault }, decoder.format, first_line)
        })
    }

    fn from_sample<'a>(decoder: &Decoder, sample: &'a [u8], is_end: bool) -> Result<(Self, SampleRow<'a>), Fault> {
        let (delimiter, position) = header::find(decoder, sample, is_end)?;
        let mut rows = header::rows(sample, delimiter, is_end).skip(position);
        let header = rows.next().ok_or_else(|| invalid("the table has no header row".into()))?;
        tokens::utf8(header.bytes)?;
        let (decimal, date_order) = (decoder.table.decimal, decoder.table.date_order);
        let rows: Vec<_> = rows.collect();
        let columns = header::columns(decoder, &header.cells, &rows)?;
        let mut dialect =
            Self { delimiter, header: header.bytes.to_vec(), columns, decimal, date_order, warnings: Vec::new() };
        dialect.weigh_evidence(decoder, &rows)?;
        dialect.warnings = dialect.decorated_numbers(&rows);
        Ok((dialect, header))
    }

    fn weigh_evidence(&mut self, decoder: &Decoder, rows: &[SampleRow<'_>]) -> Result<(), Fault> {
        let is_read =
            |role| role == Role::Feature || role == Role::Weight || (role == Role::Label && !decoder.is_multilabel);
        let cells = rows.iter().flat_map(|row| row.cells.iter().zip(&self.columns));
        let cells: Vec<&str> =
            cells.filter(|(cell, (_, role))| is_read(*role) && may_be_local(cell)).map(|(cell, _)| &**cell).collect();
        let with_mark =
            |mark| cells.iter().find(|cell| numbers::Readings::of(cell).is_some_and(|it| it.evidence() == Some(mark)));
        if self.decimal.is_none() {
            self.decimal = match (with_mark(DecimalMark::Point), with_mark(DecimalMark::Comma)) {
                (Some(point), Some(comma)) if self.delimiter != b',' => {
                    let (point, comma) = (excerpt(point), excerpt(comma));
                    return Err(invalid(format!(
                        "\"{point}\" has a decimal point and \"{comma}\" a decimal comma; {DECIMAL_REMEDY}"
                    )));
                }
                (Some(_), _) => Some(DecimalMark::Point),
                (None, comma) => comma.map(|_| DecimalMark::Comma),
            };
        }
        let in_order =
            |order| cells.iter().find(|cell| dates::Readings::of(cell).is_some_and(|it| it.evidence() == Some(order)));
        if self.date_order.is_none() {
            self.date_order = match (in_order(DateOrder::Dmy), in_order(DateOrder::Mdy)) {
                (Some(day), Some(month)) => {
                    return Err(invalid(format!(
                        "\"{day}\" starts with its day and \"{month}\" with its month; {DATE_REMEDY}"
                    )));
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

    /// Names the columns with cells such as `$12`, `50%` or `(3.5)`. Only the user knows their unit.
    fn decorated_numbers(&self, rows: &[SampleRow<'_>]) -> Vec<String> {
        let is_decorated = |cell: &&Cow<'_, str>| {
            let bare = cell.trim_matches(|c: char| "$€£¥₹%()-\u{a0} ".contains(c));
            bare.len() < cell.trim_start_matches('-').len() && numbers::Readings::of(bare).is_some()
        };
        let features = self.columns.iter().enumerate().filter(|(_, column)| column.1 == Role::Feature);
        let warnings = features.filter_map(|(position, (name, _))| {
            let cell = excerpt(rows.iter().filter_map(|row| row.cells.get(position)).find(is_decorated)?);
            Some(format!("the column \"{}\" has cells such as \"{cell}\", which are read as categories; save quantities as plain numbers", excerpt(name)))
        });
        warnings.take(10).collect()
    }

    /// A cell as JSON would spell it, or empty if it is missing.
    #[inline(always)]
    pub(super) fn standard<'a>(&self, cell: &'a str) -> Result<Cow<'a, str>, Fault> {
        Ok(Cow::Borrowed(match cell {
            "NA" | "N/A" | "n/a" | "#N/A" | "<NA>" | "NaN" | "nan" | "NaT" | "null" | "NULL" | "\\N" => "",
            "#DIV/0!" | "#VALUE!" | "#NUM!" | "#REF!" => "",
            "TRUE" | "True" => "true",
            "FALSE" | "False" => "false",
            _ if !cell.is_ascii()
                && let Some(narrow) = without_wide_digits(cell) =>
            {
                return self.standard(&narrow).map(|standard| standard.into_owned().into());
            }
            _ if may_be_local(cell) => return self.local(cell),
            _ => cell,
        }))
    }

    /// Whether a cell such as `1.234` is a number with three decimals.
    #[inline(always)]
    pub(super) fn has_decimal_points(&self) -> bool {
        // Only where semicolons split cells is a point likely to set thousands apart.
        self.decimal.map_or(self.delimiter != b';', |mark| mark == DecimalMark::Point)
    }

    #[inline(never)]
    fn local<'a>(&self, cell: &'a str) -> Result<Cow<'a, str>, Fault> {
        let unsettled = |detail: String| Fault::new(FaultCode::InvalidTable, detail);
        let decimal = self.decimal.or((self.has_decimal_points() && !cell.contains(',')).then_some(DecimalMark::Point));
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
        reading
            .map(Cow::Owned)
            .ok_or_else(|| invalid(format!("\"{cell}\" is not a date in the table's order; {DATE_REMEDY}")))
    }
}

/// A number or a date that was typed in the full-width digits of East Asian keyboards, in ASCII.
fn without_wide_digits(cell: &str) -> Option<String> {
    let is_wide = cell.len() <= 120 && cell.contains(|c| ('０'..='９').contains(&c));
    is_wide
        .then(|| cell.nfkc().collect::<String>())
        .filter(|it| it.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_alphabetic()))
}

/// Whether a cell could be a number or a date in some local spelling. Most cannot.
#[inline(always)]
fn may_be_local(cell: &str) -> bool {
    // Without a branch for each byte, since letters and digits alternate at random in a code.
    let has_mark = |bytes: &[u8]| bytes.iter().fold(false, |has, byte| has | !byte.is_ascii_alphanumeric());
    cell.len() <= 40 && has_mark(cell.trim_prefix('-').as_bytes()) && cell.bytes().any(|byte| byte.is_ascii_digit())
}
