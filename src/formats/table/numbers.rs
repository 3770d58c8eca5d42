//! Numbers with a decimal comma, or with their thousands set apart.

use crate::formats::DecimalMark;

/// What a cell is under each decimal mark, in JSON's spelling.
pub(super) struct Readings {
    pub point: Option<String>,
    pub comma: Option<String>,
}

impl Readings {
    /// `None` for a cell that is no number, and for one that has no separator.
    pub fn of(cell: &str) -> Option<Self> {
        let is_part = |c: char| c.is_ascii_digit() || is_separator(c) || "+-eE\u{2212}".contains(c);
        if !cell.chars().all(is_part) {
            return None;
        }
        let readings = Self { point: read(cell, '.'), comma: read(cell, ',') };
        (readings.point.is_some() || readings.comma.is_some()).then_some(readings)
    }

    /// The one mark under which the cell is a number, if there is just one.
    pub fn evidence(&self) -> Option<DecimalMark> {
        match (&self.point, &self.comma) {
            (Some(_), None) => Some(DecimalMark::Point),
            (None, Some(_)) => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    /// Such as `1,234`.
    pub fn is_ambiguous(&self) -> bool {
        self.evidence().is_none() && self.point != self.comma
    }
}

fn is_separator(c: char) -> bool {
    matches!(c, '.' | ',' | ' ' | '\'' | '\u{a0}' | '\u{202f}' | '\u{2019}')
}

fn read(cell: &str, mark: char) -> Option<String> {
    let unsigned = cell.trim_prefix(['-', '+', '\u{2212}']);
    let (whole, fraction) = unsigned.split_once(mark).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    let mut groups = whole.split(is_separator);
    let first = groups.next()?;
    let mut number = if cell.starts_with(['-', '\u{2212}']) { format!("-{first}") } else { first.to_owned() };
    for group in groups {
        let is_grouped = (1..=3).contains(&first.len()) && !first.starts_with('0') && group.len() == 3;
        number.push_str(is_grouped.then_some(group)?);
    }
    number.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    // Four groups between points are an IP address.
    let is_address = fraction.is_none() && whole.matches('.').count() == 3;
    (crate::record::spells_number(&number) && !is_address).then_some(number)
}
