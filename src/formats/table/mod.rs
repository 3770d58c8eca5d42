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

use super::short::{Separators, Window};
use super::tokens::{self, invalid};
use super::{Decoder, Parse};
use crate::cpu::vectorised;
use crate::record::{Batch, BatchBuilder, Fault, FieldId, RowHeader, excerpt};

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
    ends: Separators,
}

impl<'a> Parser<'a> {
    pub fn new(decoder: &Decoder, dialect: &'a Dialect, mut builder: BatchBuilder) -> Self {
        let fields: Vec<_> = dialect.columns.iter().map(|(name, _)| builder.field(name)).collect();
        let plain = |((_, role), &field): (&(_, Role), _)| {
            (*role == Role::Feature && !decoder.keeps_spellings).then_some(field)
        };
        let (plain_fields, is_multilabel) =
            (dialect.columns.iter().zip(&fields).map(plain).collect(), decoder.is_multilabel);
        let (label, id, ends) = Default::default();
        Self { dialect, builder, is_multilabel, fields, plain_fields, label, id, weight: 1.0, ends }
    }

    #[inline(always)]
    fn row(&mut self, line: u64, record: &[u8], ends: &mut Separators) -> Result<(), Fault> {
        let (Dialect { columns, delimiter, header, .. }, row) = (self.dialect, tokens::utf8(record)?);
        cells::find_ends(row, *delimiter, ends)?;
        // Files that were joined with `cat` repeat their header.
        if cells::all(row, ends).all(|cell| cell.is_empty()) || (record == &header[..] && columns.len() > 1) {
            return Ok(());
        }
        let count = ends.places().len();
        if count != columns.len()
            && (count < columns.len() || cells::all(row, ends).skip(columns.len()).any(|cell| !cell.is_empty()))
        {
            return Err(invalid(format!(
                "the row has {count} cells and the header {}; put a cell that holds {:?} in double quotes, \
                 and keep empty cells",
                columns.len(),
                char::from(*delimiter)
            )));
        }
        self.label.clear();
        self.id.clear();
        self.weight = 1.0;
        let mut start = 0;
        for (column, &end) in ends.places()[..columns.len()].iter().enumerate() {
            if self.short_cell(column, record, start, end as usize - start).is_none() {
                self.cell(column, &row[start..end as usize])?;
            }
            start = end as usize + 1;
        }
        self.builder.end_row(line, RowHeader { label: &self.label, id: &self.id, weight: self.weight });
        Ok(())
    }

    #[inline(always)]
    fn short_cell(&mut self, column: usize, row: &[u8], start: usize, length: usize) -> Option<()> {
        let (field, window) = (self.plain_fields[column]?, Window::at(row, start)?);
        match window.word(length) {
            Some(b"nan" | b"null") => return None,
            Some(word) => self.builder.plain_word(field, word),
            None => self.builder.integer(field, window.integer(length)?),
        }
        Some(())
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

impl<'a> Parse<'a> for Parser<'a> {
    fn record(&mut self, line: u64, record: &'a [u8]) -> Result<(), Fault> {
        let mut ends = std::mem::take(&mut self.ends);
        let read = vectorised(
            #[inline(always)]
            || self.row(line, record, &mut ends),
        );
        self.ends = ends;
        read.inspect_err(|_| self.builder.abandon_row())
    }

    fn finish(self) -> Batch {
        self.builder.finish()
    }
}
