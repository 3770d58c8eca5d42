//! Reads short numbers without a loop over their bytes.

use crate::record::{Number, Window};

/// The first `count` bytes, which are digits, as a number, if they are up to eight with no leading zero.
#[inline(always)]
pub(super) fn integer(bytes: &[u8; 8], count: usize) -> Option<i32> {
    // One comparison for the zero, since a branch on the count could not be predicted.
    ((1..=8).contains(&count) && bytes[0] >= b'0' + u8::from(count > 1)).then(|| digits(bytes, count))
}

/// The value of the first `count` bytes, which are up to eight digits.
#[inline(always)]
fn digits(bytes: &[u8; 8], count: usize) -> i32 {
    // Joins neighbouring digits into pairs, then fours, then the whole.
    let ones = u64::from_le_bytes(*bytes).unbounded_shl(64 - 8 * count as u32) & 0x0f0f_0f0f_0f0f_0f0f;
    let pairs = ones.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i32
}

/// The same for up to sixteen digits, of which the first is not 0.
#[inline(always)]
pub(super) fn long_integer(bytes: &[u8; 16], count: usize) -> Option<u64> {
    // In two parts whatever the count, since a branch on that could not be predicted.
    let high = count.saturating_sub(8);
    let part = |start: usize, count: usize| Some(digits(bytes.get(start..)?.first_chunk()?, count) as u64);
    ((1..=16).contains(&count) && bytes[0] != b'0')
        .then(|| Some(part(0, high)? * 100_000_000 + part(high, count - high)?))?
}

/// The number at `start` and its end, if it is spelled like `-12.345`, with up to seven digits
/// before the point and eight after it. What follows may be an exponent.
#[inline(always)]
pub(super) fn decimal(text: &[u8], start: usize) -> Option<(Number, usize)> {
    const POWERS: [i64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let near: &[u8; 32] = text.get(start..start + 32)?.try_into().ok()?;
    let sign = usize::from(near[0] == b'-');
    let whole = Window::at(near, sign)?;
    let point = whole.digit_count();
    let units = integer(whole.first_eight(), point).filter(|_| point < 8 && near[sign + point] == b'.')?;
    let fraction = Window::at(near, sign + point + 1)?;
    let places = Some(fraction.digit_count()).filter(|places| (1..=8).contains(places))?;
    // Both are exact as floats, so their quotient is the nearest float to the decimal.
    let scaled =
        (i64::from(units) * POWERS[places] + i64::from(digits(fraction.first_eight(), places))) * (1 - 2 * sign as i64);
    Some(((scaled as f64 / POWERS[places] as f64).into(), start + sign + point + 1 + places))
}
