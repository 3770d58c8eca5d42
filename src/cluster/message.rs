//! The bytes of a message in a family's stream.
//!
//! ```text
//! message = version:u32 crc:u32 publisher:u64 number:u64 part...
//! part    = length:u32 bytes        the top bit of length says that the entry goes on
//! ```
//!
//! The CRC-32 covers all after it. Small entries share a message, and a large one spans several.

use std::io;

use bytes::{Buf, BufMut, Bytes};

use crate::storage::FORMAT_VERSION;
use crate::storage::sections::check_version;

const HEAD_BYTES: usize = 24;
const GOES_ON: u32 = 1 << 31;
/// Half of what a NATS server takes by default.
pub const MAX_BYTES: usize = 512 << 10;
pub const MAX_PARTS: u64 = 1000;

/// Some bytes of an entry.
pub struct Part {
    pub bytes: Bytes,
    pub is_last: bool,
}

pub struct Message {
    pub publisher: u64,
    /// Each publisher counts its messages from 1.
    pub number: u64,
    pub checksum: u32,
    pub parts: Vec<Part>,
}

impl Message {
    /// How many bytes a part of this length adds to a message.
    pub fn part_size(length: usize) -> usize {
        size_of::<u32>() + length
    }

    pub fn encode(publisher: u64, number: u64, parts: &[Part]) -> Bytes {
        let mut out =
            Vec::with_capacity(HEAD_BYTES + parts.iter().map(|part| Self::part_size(part.bytes.len())).sum::<usize>());
        out.put_u32_le(FORMAT_VERSION);
        out.put_u32_le(0);
        out.put_u64_le(publisher);
        out.put_u64_le(number);
        for part in parts {
            out.put_u32_le(part.bytes.len() as u32 | if part.is_last { 0 } else { GOES_ON });
            out.extend_from_slice(&part.bytes);
        }
        let checksum = crc32fast::hash(&out[8..]);
        out[4..8].copy_from_slice(&checksum.to_le_bytes());
        out.into()
    }

    pub fn decode(mut bytes: Bytes) -> io::Result<Self> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "it is damaged, or not from learnd");
        if bytes.len() < HEAD_BYTES {
            return Err(damaged());
        }
        let (version, checksum) = (bytes.get_u32_le(), bytes.get_u32_le());
        if crc32fast::hash(&bytes) != checksum {
            return Err(damaged());
        }
        check_version(version)?;
        let (publisher, number, mut parts) = (bytes.get_u64_le(), bytes.get_u64_le(), Vec::new());
        while bytes.has_remaining() {
            let head = bytes.try_get_u32_le().map_err(|_| damaged())?;
            let length = (head & !GOES_ON) as usize;
            if length > bytes.len() || parts.len() as u64 == MAX_PARTS {
                return Err(damaged());
            }
            parts.push(Part { bytes: bytes.split_to(length), is_last: head & GOES_ON == 0 });
        }
        Ok(Self { publisher, number, checksum, parts })
    }
}
