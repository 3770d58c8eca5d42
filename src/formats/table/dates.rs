//! Dates as spreadsheets write them: `31/12/2027`, `12/31/27 9:30 PM`, `31-Dec-2027`.

use crate::formats::DateOrder;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// What a cell is under each order, in ISO 8601.
pub(super) struct Readings {
    pub day_first: Option<String>,
    pub month_first: Option<String>,
    /// Whether the spelling alone gives the order, as it does with the year first.
    pub is_explicit: bool,
}

fn digits(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<i16> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

fn month_named(text: &str) -> Option<i16> {
    let is_named = |name: &&str| [*name, &name[..3]].iter().any(|name| name.eq_ignore_ascii_case(text));
    MONTHS.iter().position(is_named).map(|position| position as i16 + 1)
}

fn year(text: &str) -> Option<i16> {
    digits(text, 4..=4).or_else(|| digits(text, 2..=2).map(|year| year + if year < 69 { 2000 } else { 1900 }))
}

/// `9:30`, `21:30:05.5` or `9:30 PM`.
fn time(text: &str) -> Option<String> {
    let lower = text.to_ascii_lowercase();
    let (hour, rest) = lower.split_once(':')?;
    let hour = digits(hour, 1..=2)?;
    let (hour, rest) = match (rest.strip_suffix("am"), rest.strip_suffix("pm")) {
        (Some(rest), _) => (hour % 12, rest),
        (_, Some(rest)) => (hour % 12 + 12, rest),
        _ => (hour, rest),
    };
    let iso = format!("{hour:02}:{}", rest.trim_end());
    iso.parse::<jiff::civil::Time>().is_ok().then_some(iso)
}

impl Readings {
    /// `None` for a cell that is no date or time.
    pub fn of(cell: &str) -> Option<Self> {
        let explicit = |iso: String| Self { day_first: Some(iso.clone()), month_first: Some(iso), is_explicit: true };
        let (date, time) = match cell.find(':').map(|colon| cell[..colon].rfind(' ')) {
            Some(Some(space)) => (&cell[..space], format!("T{}", time(&cell[space + 1..])?)),
            Some(None) => return time(cell).map(explicit),
            None => (cell, String::new()),
        };
        let mut parts = date.split(['/', '.', '-', ' ', ',']).filter(|part| !part.is_empty());
        let (Some(a), Some(b), Some(c), None) = (parts.next(), parts.next(), parts.next(), parts.next()) else {
            return None;
        };
        let iso = |year: Option<i16>, month: Option<i16>, day: Option<i16>| {
            Some(format!("{}{time}", jiff::civil::Date::new(year?, month? as i8, day? as i8).ok()?))
        };
        let small = |part| digits(part, 1..=2);
        if let Some(named) = iso(year(c), month_named(b), small(a)).or_else(|| iso(year(c), month_named(a), small(b))) {
            return Some(explicit(named));
        }
        let separator = ['/', '.', '-'].into_iter().find(|&separator| date.matches(separator).count() == 2)?;
        // Without a long year only slashes or padded parts tell a date from a version or a code.
        let is_date = c.len() == 4 || separator == '/' || (separator == '.' && a.len() == 2 && b.len() == 2);
        if a.len() == 4 {
            return iso(year(a), small(b), small(c)).map(explicit);
        } else if !is_date {
            return None;
        }
        let (day_first, month_first) = (iso(year(c), small(b), small(a)), iso(year(c), small(a), small(b)));
        match (separator, day_first, month_first) {
            (_, None, None) => None,
            ('.', Some(day_first), _) => Some(explicit(day_first)),
            ('.', None, _) if c.len() < 4 => None,
            (_, day_first, month_first) => Some(Self { day_first, month_first, is_explicit: false }),
        }
    }

    /// The one order under which the cell is a date, if there is just one.
    pub fn evidence(&self) -> Option<DateOrder> {
        match (&self.day_first, &self.month_first) {
            (Some(_), None) => Some(DateOrder::Dmy),
            (None, Some(_)) => Some(DateOrder::Mdy),
            _ => None,
        }
    }
}
