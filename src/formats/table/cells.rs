//! Splits one row into cells.

use std::borrow::Cow;

use crate::formats::tokens::invalid;
use crate::record::Fault;

/// Where the cell at `start` ends. `position` is its place in the row, from 0.
#[inline]
pub(super) fn end(row: &str, delimiter: u8, start: usize, position: usize) -> Result<usize, Fault> {
    let end = memchr::memchr(delimiter, &row.as_bytes()[start..]).map_or(row.len(), |length| start + length);
    if !row[start..end].trim_ascii_start().starts_with('"') {
        return Ok(end);
    }
    let rest = after_quotes(row[start..].trim_ascii_start(), delimiter).ok_or_else(|| {
        invalid(format!(
            "cell {} opens a double quote and does not end with one; write a quote inside a cell as \"\"",
            position + 1
        ))
    })?;
    Ok(row.len() - rest.len())
}

/// Each cell of a row, up to the first that is an error.
pub(super) fn split(row: &str, delimiter: u8) -> impl Iterator<Item = Result<Cow<'_, str>, Fault>> {
    let mut next = 0;
    (0..).map_while(move |position| {
        let start = Some(next).filter(|&start| start <= row.len())?;
        let end = end(row, delimiter, start, position);
        next = end.as_ref().map_or(usize::MAX, |end| end + 1);
        Some(end.map(|end| text(&row[start..end])))
    })
}

/// How many cells a row has, and how many up to the last that is not empty.
pub(super) fn count(row: &str, delimiter: u8) -> Result<(usize, usize), Fault> {
    split(row, delimiter)
        .try_fold((0, 0), |(all, filled), cell| Ok((all + 1, if cell?.is_empty() { filled } else { all + 1 })))
}

/// A cell, unquoted and without the white space around it.
#[inline]
pub(super) fn text(cell: &str) -> Cow<'_, str> {
    let cell = cell.trim();
    match cell.strip_circumfix('"', '"').map(str::trim) {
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
