//! Numbers, and which strings count as one.

use std::fmt::NumBuffer;

use super::hash;

/// From here up an `f64` no longer tells neighbouring integers apart.
const FIRST_INEXACT_INTEGER: f64 = 9_007_199_254_740_992.0;

/// A finite number, with all that is needed to use it as a category too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    /// The quantity.
    pub value: f64,
    /// The hash of the digits of an integer too long for `value`, such as a 64-bit id.
    pub digits: Option<u32>,
}

impl Number {
    /// Reads a decimal spelling. `None` if it is not one, or is not finite.
    #[inline]
    pub fn parse(spelling: &str) -> Option<Self> {
        // Adding zero turns -0 into 0.
        let value = spelling.parse::<f64>().ok().filter(|value| value.is_finite())? + 0.0;
        let digits = (value.abs() >= FIRST_INEXACT_INTEGER).then(|| hash::value(Self::integer_digits(spelling, value)));
        Some(Self { value, digits })
    }

    /// The digits of the whole number `value`, taken from its spelling where that has them all.
    pub fn integer_digits(spelling: &str, value: f64) -> String {
        if value.abs() < FIRST_INEXACT_INTEGER || spelling.contains(['e', 'E']) {
            return format!("{value:.0}");
        }
        let whole = spelling.split_once('.').map_or(spelling, |(whole, _)| whole);
        whole.trim_start_matches('+').to_owned()
    }

    /// Whether the number is whole, and so may be an id.
    #[inline(always)]
    pub fn is_integer(self) -> bool {
        // Adding this rounds a fraction away.
        const NO_FRACTIONS: f64 = FIRST_INEXACT_INTEGER / 2.0;
        let size = self.value.abs();
        (size + NO_FRACTIONS - NO_FRACTIONS == size) | (size >= NO_FRACTIONS)
    }

    /// The number as a category: the same as the string that spells it most plainly.
    pub fn category(self) -> u32 {
        match self.digits {
            Some(digits) => digits,
            None if self.value.abs() < FIRST_INEXACT_INTEGER && self.is_integer() => {
                hash::value((self.value as i64).format_into(&mut NumBuffer::new()))
            }
            None => hash::value(zmij::Buffer::new().format_finite(self.value)),
        }
    }
}

impl From<f64> for Number {
    #[inline]
    fn from(value: f64) -> Self {
        Self { value, digits: None }
    }
}

/// Whether a string is a quantity rather than a code.
///
/// Leading zeros (`007`) mark a code. So does a bare exponent (`68e2`), which is more often
/// hexadecimal; programs that print an exponent give it a sign or the number a point.
pub fn spells_number(text: &str) -> bool {
    fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
        bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count())
    }
    let unsigned = text.trim_prefix(['-', '+']);
    let (whole, rest) = split_digits(unsigned.as_bytes());
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] if rest.first().is_some_and(u8::is_ascii_digit) => split_digits(rest),
        _ => (&[][..], rest),
    };
    if matches!(whole, [b'0', _, ..]) || whole.len() + fraction.len() == 0 {
        return false;
    }
    let exponent = match rest {
        [] => return true,
        [b'e' | b'E', b'+' | b'-', digits @ ..] => digits,
        [b'e' | b'E', digits @ ..] if !fraction.is_empty() => digits,
        _ => return false,
    };
    !exponent.is_empty() && exponent.iter().all(u8::is_ascii_digit)
}
