//! Splits one row into cells.

use std::borrow::Cow;

use crate::formats::short::Separators;
use crate::formats::tokens::invalid;
use crate::record::Fault;

/// Lists where each cell of `row` ends.
#[inline(always)]
pub(super) fn find_ends(row: &str, delimiter: u8, ends: &mut Separators) -> Result<(), Fault> {
    ends.find(row.as_bytes(), delimiter);
    memchr::memchr(b'"', row.as_bytes()).map_or(Ok(()), |_| drop_quoted_delimiters(row, delimiter, ends))
}

fn drop_quoted_delimiters(row: &str, delimiter: u8, ends: &mut Separators) -> Result<(), Fault> {
    let (mut start, mut count, mut unclosed) = (0, 0, None);
    // Where the quoted cell at hand ends.
    let mut closed_at = None;
    ends.retain(|&end| {
        let end = end as usize;
        if closed_at.is_none() && row[start..end].trim_ascii_start().starts_with('"') {
            let rest = after_quotes(row[start..].trim_ascii_start(), delimiter);
            unclosed = unclosed.or(rest.is_none().then_some(count + 1));
            closed_at = Some(row.len() - rest.map_or(0, str::len));
        }
        let is_end = closed_at.is_none_or(|closed_at| closed_at == end);
        if is_end {
            (start, count, closed_at) = (end + 1, count + 1, None);
        }
        is_end
    });
    unclosed.map_or(Ok(()), |cell| {
        Err(invalid(format!(
            "cell {cell} opens a double quote and does not end with one; write a quote inside a cell as \"\""
        )))
    })
}

/// Each cell of a row whose ends have been found.
pub(super) fn all<'a>(row: &'a str, ends: &Separators) -> impl ExactSizeIterator<Item = Cow<'a, str>> {
    let mut next = 0;
    ends.places().iter().map(move |&end| text(&row[std::mem::replace(&mut next, end as usize + 1)..end as usize]))
}

/// Replaces `cells` with those of `row`.
pub(super) fn split<'a>(row: &'a str, delimiter: u8, cells: &mut Vec<Cow<'a, str>>) -> Result<(), Fault> {
    let mut ends = Separators::default();
    cells.clear();
    find_ends(row, delimiter, &mut ends).map(|()| cells.extend(all(row, &ends)))
}

/// A cell, unquoted and without the white space around it.
#[inline]
pub(super) fn text(cell: &str) -> Cow<'_, str> {
    let cell = cell.trim_ascii();
    match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).map(str::trim_ascii) {
        Some(quoted) if quoted.contains(['"', '\r']) => quoted.replace("\"\"", "\"").replace("\r\n", "\n").into(),
        quoted => quoted.unwrap_or(cell).into(),
    }
}

/// What follows the quoted cell that `text` starts with, from its delimiter on.
fn after_quotes(text: &str, delimiter: u8) -> Option<&str> {
    let mut end = 1;
    loop {
        end += text[end..].find('"')?;
        if !text[end + 1..].starts_with('"') {
            break;
        }
        end += 2;
    }
    let rest = text[end + 1..].trim_start_matches(|c| c == ' ' && delimiter != b' ');
    rest.bytes().next().is_none_or(|next| next == delimiter).then_some(rest)
}
