//! Finds a table's delimiter and its header, which may have a title above it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::cells;
use crate::formats::framing::Splitter;
use crate::formats::tokens::{self, invalid};
use crate::formats::{Decoder, Format, without_byte_order_mark};
use crate::record::{BatchBuilder, Fault, excerpt, spells_number};

const DELIMITERS: [u8; 4] = *b"\t;,|";
/// The header is among this many first rows.
const HEADER_ROWS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Feature,
    Label,
    Weight,
    Id,
    /// Such as the row numbers that pandas and R write.
    Unnamed,
}

/// A row of the sample.
pub struct SampleRow<'a> {
    /// Where the next row starts.
    pub end: usize,
    pub next_line: u64,
    pub bytes: &'a [u8],
    pub cells: Vec<Cow<'a, str>>,
}

pub(super) fn rows(sample: &[u8], delimiter: u8, is_end: bool) -> impl Iterator<Item = SampleRow<'_>> {
    let (mut splitter, mut end, mut next_line) = (Splitter::table(delimiter), 0, 1);
    let all = std::iter::from_fn(move || {
        let found = splitter.next(&sample[end..], is_end, usize::MAX)?;
        let bytes = without_byte_order_mark(&sample[end..][found.record]);
        (end, next_line) = (end + found.consumed, next_line + found.lines);
        // A row that is not UTF-8 is refused later. Here only its shape counts.
        let cells = match std::str::from_utf8(bytes) {
            Ok(text) => cells::split(text, delimiter).collect::<Result<_, _>>().unwrap_or_default(),
            Err(_) => bytes.split(|&byte| byte == delimiter).map(String::from_utf8_lossy).collect(),
        };
        Some(SampleRow { end, next_line, bytes, cells })
    });
    all.filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}

fn fold(name: &str) -> String {
    name.nfc().collect::<String>().to_lowercase()
}

/// The header under one delimiter, and how well that fits: whether it has the label, whether it
/// is split at all, and how many cells the rows that agree with it have.
fn header_under(decoder: &Decoder, sample: &[u8], delimiter: u8, is_end: bool) -> Option<(usize, (bool, bool, usize))> {
    let rows: Vec<_> = rows(sample, delimiter, is_end).take(HEADER_ROWS).collect();
    let mut widths = BTreeMap::<usize, usize>::new();
    rows.iter().for_each(|row| *widths.entry(row.cells.len()).or_default() += 1);
    let (width, _) = widths.into_iter().max_by_key(|&(_, count)| count)?;
    let label = fold(decoder.roles.label_name());
    let filled = |row: &SampleRow<'_>| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let has_label = |row: &SampleRow<'_>| row.cells.iter().any(|cell| fold(cell) == label);
    // A title is narrower than the table, or starts its row and is padded with empty cells.
    let is_wide =
        |row: &SampleRow<'_>| row.cells.len() + 1 >= width && (filled(row) > width / 2 || row.cells[0].is_empty());
    let first_wide = rows.iter().position(is_wide).unwrap_or(0);
    // Where no label is needed, a later row that says "label" is data.
    let searched =
        if decoder.needs_label || rows[first_wide].cells.len() < width { &rows[..] } else { &rows[..=first_wide] };
    let position = searched.iter().position(|row| has_label(row) && filled(row) >= width.min(2)).unwrap_or(first_wide);
    let header = &rows[position];
    let agreeing = rows[position..].iter().filter(|row| row.cells.len() == header.cells.len()).count();
    let is_split = header.cells.len() > 1 && (position == 0 || agreeing > 1);
    Some((position, (has_label(header), is_split, agreeing * header.cells.len())))
}

/// The delimiter, and the header's position among the rows that are not empty.
pub(super) fn find(decoder: &Decoder, sample: &[u8], is_end: bool) -> Result<(u8, usize), Fault> {
    let given = decoder.table.delimiter.or((decoder.format == Format::Tsv).then_some(b'\t'));
    let mut fits: Vec<_> = (given.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref).iter())
        .filter_map(|&delimiter| Some((delimiter, header_under(decoder, sample, delimiter, is_end)?)))
        .collect();
    fits.sort_by_key(|&(_, (_, fit))| std::cmp::Reverse(fit));
    Ok(match fits[..] {
        [] => return Err(invalid("the table has no header row within limits.line_bytes".into())),
        [(a, (_, fit)), (b, (_, other)), ..] if fit == other && fit.1 => {
            let (a, b) = (char::from(a), char::from(b));
            return Err(invalid(format!(
                "{a:?} and {b:?} split the rows equally well; say which with --delimiter or ?delimiter="
            )));
        }
        // With one column, a comma is what a cell would have been quoted for.
        [(_, (position, (_, false, _))), _, ..] => (b',', position),
        [(delimiter, (position, _)), ..] => (delimiter, position),
    })
}

/// Gives each column its role. A role's name may differ from the header in case.
pub(super) fn columns(
    decoder: &Decoder,
    names: &[Cow<'_, str>],
    rows: &[SampleRow<'_>],
) -> Result<Vec<(String, Role)>, Fault> {
    let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let role_of = |name: &str| if name.is_empty() { Role::Unnamed } else { Role::Feature };
    let mut columns: Vec<(String, Role)> =
        names[..named].iter().map(|name| (name.nfc().collect(), role_of(name))).collect();
    // R's write.table leaves the column of row names out of the header.
    let has_one_more = |row: &SampleRow<'_>| row.cells.len() == names.len() + 1;
    if rows.len() >= 3 && rows.iter().all(has_one_more) && rows.iter().any(|row| !row.cells[names.len()].is_empty()) {
        columns.insert(0, (String::new(), Role::Unnamed));
    }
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
                let or =
                    if all.len() == 1 { ", or say what splits the cells with --delimiter or ?delimiter=" } else { "" };
                return Err(invalid(format!(
                    "the table has no {option} column \"{}\"; name it with --{option} or ?{option}={or}. The columns are: {}",
                    excerpt(name),
                    all.join(", ")
                )));
            }
            None => {}
        }
    }
    let is_number = |name: &Cow<'_, str>| spells_number(name);
    let is_numbered =
        names.iter().filter_map(|name| name.parse::<u32>().ok()).is_sorted_by(|a, b| a.checked_add(1) == Some(*b))
            && names[0] == "0";
    if names.iter().all(is_number) && !is_numbered && columns.iter().all(|column| column.1 == Role::Feature) {
        return Err(invalid("the first row holds only numbers; add a header that names the columns".into()));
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
