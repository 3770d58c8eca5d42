//! The hash functions. Their results are part of the model format.

use rapidhash::v3::{DEFAULT_RAPID_SECRETS, RapidSecrets, rapidhash_v3_inline};

/// Hashes bytes with rapidhash v3.
#[inline(always)]
pub fn bytes(data: &[u8]) -> u64 {
    rapidhash_v3_inline::<true, false, false>(data, &DEFAULT_RAPID_SECRETS)
}

/// Hashes an id or a key, of which millions must stay apart.
pub fn wide(text: &str) -> [u64; 2] {
    const SECOND: RapidSecrets = RapidSecrets::seed(1);
    [bytes(text.as_bytes()), rapidhash_v3_inline::<true, false, false>(text.as_bytes(), &SECOND)]
}

/// Hashes a category or a word. The two low bits are clear, for a token's kind.
#[inline(always)]
pub fn value(text: impl AsRef<[u8]>) -> u32 {
    bytes(text.as_ref()) as u32 & !3
}

/// The same as [`value`], for a loop that cannot spare the registers that other lengths would take.
#[inline(always)]
pub fn short_value(text: &[u8]) -> u32 {
    #[cold]
    #[inline(never)]
    fn long_value(text: &[u8]) -> u32 {
        value(text)
    }
    #[expect(clippy::match_same_arms, reason = "each is compiled for its own lengths")]
    match text.len() {
        8..=16 => value(text),
        0..8 => value(text),
        _ => long_value(text),
    }
}

/// Combines a well-mixed hash with any number. The order matters.
#[inline(always)]
pub fn combine(hash: u64, other: u64) -> u64 {
    let product = u128::from(hash ^ 0x2d35_8dcc_aa6c_78a5) * u128::from(other ^ 0x8bb8_4b93_962e_acc9);
    product as u64 ^ (product >> 64) as u64
}
