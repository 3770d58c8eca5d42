//! ISO 8601 dates and times.

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// The parts of a date or time, as written: no time zone moves the hour or the day.
pub(super) struct Moment {
    pub hour: Option<i8>,
    pub weekday: Option<&'static str>,
    pub month: Option<i8>,
    /// Since 1970, or since midnight for a time alone.
    pub seconds: f64,
}

impl Moment {
    /// Reads `2027-01-02`, `2027-01-02T09:30:00+01:00`, `09:30:00` and the like.
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        match text.as_bytes() {
            [_, _, _, _, b'-', _, _, b'-', _, _, ..] => Self::parse_date(text),
            [_, _, b':', _, _, ..] => Self::parse_time(text),
            _ => None,
        }
    }

    fn parse_date(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let (date, time) = (pieces.date(), pieces.time());
        let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
        let instant = offset.to_timestamp(date.to_datetime(time.unwrap_or(Time::MIN))).ok()?;
        Some(Self {
            hour: time.map(Time::hour),
            weekday: Some(WEEKDAYS[date.weekday().to_monday_zero_offset() as usize]),
            month: Some(date.month()),
            seconds: instant.as_duration().as_secs_f64(),
        })
    }

    fn parse_time(text: &str) -> Option<Self> {
        let time: Time = text.trim_end_matches('Z').parse().ok()?;
        let seconds = time.duration_since(Time::MIN).as_secs_f64();
        Some(Self { hour: Some(time.hour()), weekday: None, month: None, seconds })
    }
}
