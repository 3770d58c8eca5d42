//! CSV and TSV as people save them.
//!
//! Only the [`Dialect`] is settled from the first rows. A cell is then rewritten to its standard
//! spelling and read like a JSON string, so it is the same feature in every row and every format.

mod cells;
mod dates;
mod dialect;
mod header;
mod numbers;

pub(super) use dialect::Dialect;
use header::Role;

use super::survey::{Place, PlainWords, Survey};
use super::tokens::{self, invalid};
use super::{Decoder, Parse};
use crate::cpu::vectorised;
use crate::record::{BatchBuilder, Fault, FieldId, RowHeader, excerpt};

pub(super) struct Parser<'a> {
    dialect: &'a Dialect,
    builder: BatchBuilder,
    is_multilabel: bool,
    fields: Vec<FieldId>,
    /// The field of each column whose short cells need no more than a glance.
    plain_fields: Vec<Option<FieldId>>,
    label: String,
    id: String,
    weight: f32,
    survey: Survey<PlainWords>,
}

impl<'a> Parser<'a> {
    pub fn new(decoder: &Decoder, dialect: &'a Dialect, mut builder: BatchBuilder) -> Self {
        let fields: Vec<_> = dialect.columns.iter().map(|(name, _)| builder.field(name)).collect();
        let is_quick = !(decoder.keeps_spellings || b".-".contains(&dialect.delimiter));
        let plain = |((_, role), &field): (&(_, Role), _)| (*role == Role::Feature && is_quick).then_some(field);
        let (plain_fields, is_multilabel) =
            (dialect.columns.iter().zip(&fields).map(plain).collect(), decoder.is_multilabel);
        let (label, id, survey) = Default::default();
        Self { dialect, builder, is_multilabel, fields, plain_fields, label, id, weight: 1.0, survey }
    }

    fn row(&mut self, line: u64, record: &[u8]) -> Result<(), Fault> {
        let (Dialect { columns, delimiter, header, .. }, row) = (self.dialect, tokens::utf8(record)?);
        let may_be_blank = record.iter().all(|&byte| byte == *delimiter || byte == b'"' || byte.is_ascii_whitespace());
        // Files that were joined with `cat` repeat their header.
        if (may_be_blank && cells::count(row, *delimiter)?.1 == 0) || (record == &header[..] && columns.len() > 1) {
            return Ok(());
        }
        let read = self.cells(row);
        if !matches!(read, Ok(true)) {
            // A wrong number of cells comes first, since it may be why one of them is wrong.
            let (count, filled) = cells::count(row, *delimiter)?;
            if count < columns.len() || filled > columns.len() {
                return Err(invalid(format!(
                    "the row has {count} cells and the header {}; put a cell that holds {:?} in double quotes, \
                     and keep empty cells",
                    columns.len(),
                    char::from(*delimiter)
                )));
            }
            read?;
        }
        self.builder.end_row(line, RowHeader { label: &self.label, id: &self.id, weight: self.weight });
        Ok(())
    }

    /// Reads up to a cell for each column. Returns whether the row has just so many.
    fn cells(&mut self, row: &str) -> Result<bool, Fault> {
        self.label.clear();
        self.id.clear();
        self.weight = 1.0;
        self.survey.forget();
        let (dialect, mut column, mut start) = (self.dialect, 0, 0);
        while column < self.fields.len() && start <= row.len() {
            if self.plain_fields[column].is_some() {
                let (builder, fields) = (&mut self.builder, &self.plain_fields[column..]);
                let (place, count);
                place = self.survey.place(row.as_bytes(), start);
                (start, count) = vectorised(
                    #[inline(always)]
                    move || add_short_cells(builder, fields, dialect, place),
                );
                column += count;
            }
            if column < self.fields.len() && start <= row.len() {
                let end = cells::end(row, dialect.delimiter, start, column)?;
                self.cell(column, &row[start..end])?;
                (column, start) = (column + 1, end + 1);
            }
        }
        Ok(column == self.fields.len() && start > row.len())
    }

    #[inline(never)]
    fn cell(&mut self, column: usize, written: &str) -> Result<(), Fault> {
        let (cell, (name, role)) = (&*cells::text(written), &self.dialect.columns[column]);
        let in_column = |fault: Fault| Fault { detail: format!("field \"{}\": {fault}", excerpt(name)), ..fault };
        let standard = || self.dialect.standard(cell).map_err(in_column);
        match role {
            Role::Feature => self.builder.cell(self.fields[column], &standard()?),
            Role::Label if self.is_multilabel && cell.starts_with('[') => self.label.push_str(cell),
            Role::Label if self.is_multilabel => tokens::push_json_list(&mut self.label, cell),
            Role::Id if !cell.is_empty() => tokens::push_id(&mut self.id, cell),
            Role::Id | Role::Unnamed => {}
            Role::Label | Role::Weight => match &*standard()? {
                "" => {}
                label if *role == Role::Label => tokens::push_json(&mut self.label, label),
                weight => self.weight = RowHeader::read_weight(weight).map_err(in_column)?,
            },
        }
        Ok(())
    }
}

/// Adds the cells from `place` on that are short words or numbers, or empty. Returns where the next
/// one starts, and their count.
#[inline(always)]
fn add_short_cells(
    builder: &mut BatchBuilder,
    fields: &[Option<FieldId>],
    dialect: &Dialect,
    mut place: Place<'_, PlainWords>,
) -> (usize, usize) {
    let (delimiter, mut rest) = (dialect.delimiter, fields);
    while let [Some(field), later @ ..] = rest
        && place.is_in_stretch()
    {
        let ends_at = |length: usize| place.after(length).byte() == delimiter || place.after(length).is_end();
        let mut length = place.word_length();
        if !ends_at(length) {
            let Some(decimal) = place.decimal().filter(|found| ends_at(found.1) && dialect.has_decimal_points()) else {
                break;
            };
            builder.number(*field, decimal.0.into());
            length = decimal.1;
        } else if place.digit_count() < length {
            match &place.bytes::<64>()[..length] {
                b"nan" | b"null" => {}
                word => builder.plain_word(*field, word),
            }
        } else if let Some(value) = place.integer() {
            builder.integer(*field, value);
        } else if length > 0 {
            break;
        }
        (place, rest) = (place.after(length + 1), later);
    }
    (place.position(), fields.len() - rest.len())
}

impl<'a> Parse<'a> for Parser<'a> {
    fn record(&mut self, line: u64, record: &'a [u8]) -> Result<(), Fault> {
        self.row(line, record).inspect_err(|_| self.builder.abandon_row())
    }

    fn builder(&mut self) -> &mut BatchBuilder {
        &mut self.builder
    }
}
