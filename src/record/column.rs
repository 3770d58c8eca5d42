//! Columns of 32-bit numbers as bytes, each as narrow as its largest number allows.

use super::{Malformed, Reader};

/// Appends the width in bytes, and then `part` of each of `values`.
#[inline(always)]
pub(super) fn put<T>(out: &mut Vec<u8>, values: &[T], part: impl Fn(&T) -> u32) {
    if values.is_empty() {
        return;
    }
    match values.iter().fold(0, |bits, value| bits | part(value)) {
        0..0x100 => put_narrowed(out, values, |value| [part(value) as u8]),
        0x100..0x1_0000 => put_narrowed(out, values, |value| (part(value) as u16).to_le_bytes()),
        _ => put_narrowed(out, values, |value| part(value).to_le_bytes()),
    }
}

#[inline(always)]
fn put_narrowed<T, const WIDTH: usize>(out: &mut Vec<u8>, values: &[T], bytes: impl Fn(&T) -> [u8; WIDTH]) {
    out.push(WIDTH as u8);
    let start = out.len();
    out.resize(start + WIDTH * values.len(), 0);
    for (slot, value) in out[start..].as_chunks_mut().0.iter_mut().zip(values) {
        *slot = bytes(value);
    }
}

/// The same for parts that rise slowly: each is stored as its step from the one before.
#[inline(always)]
pub(super) fn put_rising<T>(out: &mut Vec<u8>, values: &[T], part: impl Fn(&T) -> u32) {
    let Some(first) = values.first() else { return };
    out.extend(part(first).to_le_bytes());
    let steps: Vec<u32> = values.iter().zip(&values[1..]).map(|(a, b)| part(b).wrapping_sub(part(a))).collect();
    put(out, &steps, |&step| step);
}

/// Reads what [`put_rising`] wrote of `count` values.
pub(super) fn read_rising(reader: &mut Reader<'_>, count: u32) -> Result<Vec<u32>, Malformed> {
    let Some(steps) = count.checked_sub(1) else { return Ok(Vec::new()) };
    let mut last: u32 = reader.value()?;
    let rise = |step| {
        last = last.wrapping_add(step);
        last
    };
    Ok([0].into_iter().chain(read(reader, steps)?).map(rise).collect())
}

/// Reads what [`put`] wrote of `count` values.
pub(super) fn read(reader: &mut Reader<'_>, count: u32) -> Result<Vec<u32>, Malformed> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let width: u8 = reader.value()?;
    let bytes = reader.0.split_off(..usize::from(width) * count as usize).ok_or(Malformed)?;
    match width {
        1 => Ok(bytes.iter().map(|&byte| byte.into()).collect()),
        2 => Ok(bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair).into()).collect()),
        4 => Ok(bytemuck::pod_collect_to_vec(bytes)),
        _ => Err(Malformed),
    }
}
