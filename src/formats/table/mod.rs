//! CSV and TSV as people save them.
//!
//! Only the [`Dialect`] is settled from the first rows. A cell is then rewritten to its standard
//! spelling and read like a JSON string, so it is the same feature in every row and every format.

mod cells;
mod dates;
mod dialect;
mod header;
mod numbers;

use std::borrow::Cow;

pub(super) use dialect::Dialect;
use header::Role;

use super::tokens::{self, invalid};
use super::{Decoder, Parse};
use crate::record::{Batch, BatchBuilder, Fault, FieldId, RowHeader, excerpt};

pub(super) struct Parser<'a> {
    dialect: &'a Dialect,
    builder: BatchBuilder,
    is_multilabel: bool,
    fields: Vec<FieldId>,
    cells: Vec<Cow<'a, str>>,
    label: String,
    id: String,
}

impl<'a> Parser<'a> {
    pub fn new(decoder: &Decoder, dialect: &'a Dialect, mut builder: BatchBuilder) -> Self {
        let fields = dialect.columns.iter().map(|(name, _)| builder.field(name)).collect();
        let [label, id] = Default::default();
        Self { dialect, builder, is_multilabel: decoder.is_multilabel, fields, cells: Vec::new(), label, id }
    }

    fn row(&mut self, line: u64, record: &'a [u8]) -> Result<(), Fault> {
        let Dialect { columns, delimiter, header, .. } = self.dialect;
        cells::split(tokens::utf8(record)?, *delimiter, &mut self.cells)?;
        let filled = self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        // Files that were joined with `cat` repeat their header.
        if filled == 0 || (record == &header[..] && columns.len() > 1) {
            return Ok(());
        } else if filled > columns.len() || self.cells.len() < columns.len() {
            return Err(invalid(format!(
                "the row has {} cells and the header {}; put a cell that holds {:?} in double quotes, \
                 and keep empty cells",
                self.cells.len(),
                columns.len(),
                char::from(*delimiter)
            )));
        }
        let mut header = RowHeader::default();
        self.label.clear();
        self.id.clear();
        for ((cell, (name, role)), &field) in self.cells.iter().zip(columns).zip(&self.fields) {
            let in_column = |fault: Fault| Fault { detail: format!("field \"{}\": {fault}", excerpt(name)), ..fault };
            let standard = || self.dialect.standard(cell).map_err(in_column);
            match role {
                Role::Feature => self.builder.cell(field, &standard()?),
                Role::Label if self.is_multilabel && cell.starts_with('[') => self.label.push_str(cell),
                Role::Label if self.is_multilabel => tokens::push_json_list(&mut self.label, cell),
                Role::Id if !cell.is_empty() => tokens::push_id(&mut self.id, cell),
                Role::Id | Role::Unnamed => {}
                Role::Label | Role::Weight => match &*standard()? {
                    "" => {}
                    label if *role == Role::Label => tokens::push_json(&mut self.label, label),
                    weight => header.set_weight(weight).map_err(in_column)?,
                },
            }
        }
        self.builder.end_row(line, RowHeader { label: &self.label, id: &self.id, ..header });
        Ok(())
    }
}

impl<'a> Parse<'a> for Parser<'a> {
    fn record(&mut self, line: u64, record: &'a [u8]) -> Result<(), Fault> {
        self.row(line, record).inspect_err(|_| self.builder.abandon_row())
    }

    fn finish(self) -> Batch {
        self.builder.finish()
    }
}
