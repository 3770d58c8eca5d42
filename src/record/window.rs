//! Compares sixteen bytes of text at once.

use wide::{i8x16, u8x16};

/// Sixteen bytes, which are compared at once. Bit `i` of a result is for byte `i`.
#[derive(Clone, Copy)]
pub struct Window<'a>(&'a [u8; 16]);

impl<'a> Window<'a> {
    /// `None` near the end of `text`.
    #[inline(always)]
    pub fn at(text: &'a [u8], start: usize) -> Option<Self> {
        Some(Self(text.get(start..start + 16)?.try_into().ok()?))
    }

    /// The bytes that are `byte`.
    #[inline(always)]
    pub fn equal(self, byte: u8) -> u32 {
        u8x16::from_array(*self.0).simd_eq(u8x16::splat(byte)).to_bitmask()
    }

    /// The bytes from `low` to `high`.
    #[inline(always)]
    pub fn between(self, low: u8, high: u8) -> u32 {
        // Moves the range to the top of the signed bytes, where one comparison finds it.
        let moved: i8x16 = bytemuck::cast(u8x16::from_array(*self.0) + u8x16::splat(0x7f_u8.wrapping_sub(high)));
        moved.simd_gt(i8x16::splat(0x7e_u8.wrapping_sub(high - low) as i8)).to_bitmask()
    }

    /// How many digits the window starts with.
    #[inline(always)]
    pub fn digit_count(self) -> usize {
        self.between(b'0', b'9').trailing_ones() as usize
    }

    /// The first half.
    #[inline(always)]
    pub fn first_eight(self) -> &'a [u8; 8] {
        &self.0.as_chunks().0[0]
    }
}
