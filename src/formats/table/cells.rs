//! Splits one row into cells.

use std::borrow::Cow;

use crate::formats::tokens::invalid;
use crate::record::Fault;

/// Replaces `cells` with those of `row`, unquoted and without the white space around them.
#[inline]
pub(super) fn split<'a>(row: &'a str, delimiter: u8, cells: &mut Vec<Cow<'a, str>>) -> Result<(), Fault> {
    cells.clear();
    let mut start = 0;
    for end in memchr::memchr_iter(delimiter, row.as_bytes()).chain([row.len()]) {
        // A delimiter inside the quoted cell before.
        if end < start {
            continue;
        }
        let cell = row[start..end].trim_ascii();
        if cell.starts_with('"') {
            let (cell, rest) = unquote(row[start..].trim_ascii_start(), delimiter).ok_or_else(|| {
                invalid(format!(
                    "cell {} opens a double quote and does not end with one; write a quote inside a cell as \"\"",
                    cells.len() + 1
                ))
            })?;
            cells.push(cell);
            start = row.len() - rest.len() + 1;
        } else {
            cells.push(Cow::Borrowed(cell));
            start = end + 1;
        }
    }
    Ok(())
}

/// The quoted cell that `text` starts with, and the rest from its delimiter on.
fn unquote(text: &str, delimiter: u8) -> Option<(Cow<'_, str>, &str)> {
    let (mut end, mut has_quotes) = (1, false);
    loop {
        end += text[end..].find('"')?;
        if !text[end + 1..].starts_with('"') {
            break;
        }
        (end, has_quotes) = (end + 2, true);
    }
    let rest = text[end + 1..].trim_start_matches(|c| c == ' ' && delimiter != b' ');
    let mut cell = Cow::Borrowed(text[1..end].trim_ascii());
    if has_quotes || cell.contains('\r') {
        cell = cell.replace("\"\"", "\"").replace("\r\n", "\n").into();
    }
    rest.bytes().next().is_none_or(|next| next == delimiter).then_some((cell, rest))
}
