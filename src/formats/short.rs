//! Reads short numbers without a loop over their bytes.

use wide::{i16x8, i32x4, u8x16};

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
    const TENS: [u64; 8] = [10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let (first, rest) = bytes.split_first_chunk()?;
    match count {
        _ if first[0] == b'0' => None,
        1..=8 => Some(digits(first, count) as u64),
        9..=16 => Some(digits(first, 8) as u64 * TENS[count - 9] + digits(rest.first_chunk()?, count - 8) as u64),
        _ => None,
    }
}

/// The most digits of a [`decimal`].
pub(super) const DECIMAL_DIGITS: usize = 15;

/// The value of `count` digits, with a point after the first `point` of them.
#[inline(always)]
pub(super) fn decimal(bytes: &[u8; 17], point: usize, count: usize) -> f64 {
    const POWERS: [f64; 16] = [1e16, 1e15, 1e14, 1e13, 1e12, 1e11, 1e10, 1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1];
    static EDGE: [[u8; 16]; 2] = [[u8::MAX; 16], [0; 16]];
    let sixteen = |bytes: &[u8]| u8x16::from_array(*bytes.first_chunk().expect("there are so many"));
    let first = |count: usize| sixteen(&EDGE.as_flattened()[16 - count % 16..]);
    let (before, after) = (sixteen(bytes), sixteen(&bytes[1..]));
    let ones = (after ^ (before ^ after) & first(point)) & first(count) & u8x16::splat(0x0f);
    // Joins neighbouring digits into pairs, then fours, then eights.
    let ones: i16x8 = bytemuck::cast(ones);
    let pairs: i16x8 = (ones * i16x8::splat(10 << 8 | 1)) >> 8;
    let fours = pairs.dot(i16x8::from_array([100, 1, 100, 1, 100, 1, 100, 1]));
    let fours = i16x8::from_i32x8_saturate(bytemuck::cast::<[i32x4; 2], _>([fours, fours]));
    let [high, low, ..] = fours.dot(i16x8::from_array([10_000, 1, 10_000, 1, 0, 0, 0, 0])).to_array();
    // The last of the sixteen digits is 0, so both numbers are exact as floats, and their quotient is the
    // nearest float to the decimal.
    (i64::from(high) * 100_000_000 + i64::from(low)) as f64 / POWERS[point % 16]
}
