//! gzip and zstd, with a limit on how far they may expand.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Any input may expand to this much, whatever its ratio.
const FREE_BYTES: u64 = 64 << 20;

/// How an input is compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    /// gzip, with any number of members.
    Gzip,
    /// Zstandard, with any number of frames.
    Zstd,
}

/// The error inside the [`io::Error`] of an input that expands too far.
#[derive(Debug, thiserror::Error)]
#[error("the input expands more than {0} times; decompress it first, or raise limits.expansion_ratio")]
pub struct TooMuchExpansion(u64);

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Ordering::Relaxed))
    }
}

struct Limited {
    decoder: Box<dyn Read + Send>,
    compressed_bytes: Arc<AtomicU64>,
    expanded_bytes: u64,
    ratio: u64,
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.expanded_bytes += count as u64;
        let allowed = self.compressed_bytes.load(Ordering::Relaxed).saturating_mul(self.ratio);
        if self.expanded_bytes > allowed.max(FREE_BYTES) {
            return Err(io::Error::other(TooMuchExpansion(self.ratio)));
        }
        Ok(count)
    }
}

impl Compression {
    /// The compression that a file extension or a `Content-Encoding` names.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "gz" | "gzip" | "x-gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Reads `input` decompressed, and fails once it has grown more than `ratio` times.
    pub fn decompress(self, input: impl Read + Send + 'static, ratio: u64) -> io::Result<Box<dyn Read + Send>> {
        let compressed_bytes = Arc::<AtomicU64>::default();
        let input = Counted(input, compressed_bytes.clone());
        let decoder: Box<dyn Read + Send> = match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::new(input)?),
        };
        Ok(Box::new(Limited { decoder, compressed_bytes, expanded_bytes: 0, ratio }))
    }
}
