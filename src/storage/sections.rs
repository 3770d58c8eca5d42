//! A file of tagged sections, in which no byte is handed out before its checksum has passed.
//!
//! ```text
//! file    = magic[8] version:u32 section... "END " block(empty)
//! section = tag[4] block... block(empty)
//! block   = length:u32 bytes crc:u32        the CRC-32 covers all before it but earlier CRCs
//! ```

use std::io::{self, BufWriter, Read, Write};

use crc32fast::Hasher;

use super::FORMAT_VERSION;

const BLOCK_BYTES: usize = 256 << 10;
const END: [u8; 4] = *b"END ";

/// Writes sections.
pub struct SectionWriter<'a> {
    out: &'a mut dyn Write,
    crc: Hasher,
}

impl<'a> SectionWriter<'a> {
    /// Starts a file of the kind that `magic` names.
    pub fn new(out: &'a mut dyn Write, magic: [u8; 8]) -> io::Result<Self> {
        let mut writer = Self { out, crc: Hasher::new() };
        writer.checked(&magic)?;
        writer.checked(&FORMAT_VERSION.to_le_bytes())?;
        Ok(writer)
    }

    /// Adds a section.
    pub fn section(&mut self, tag: [u8; 4], contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        self.checked(&tag)?;
        let mut blocks = BufWriter::with_capacity(BLOCK_BYTES, Blocks(self));
        contents(&mut blocks)?;
        blocks.into_inner()?.0.block(&[])
    }

    /// Ends the file.
    pub fn finish(mut self) -> io::Result<()> {
        self.section(END, |_| Ok(()))
    }

    fn checked(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.crc.update(bytes);
        self.out.write_all(bytes)
    }

    fn block(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checked(&(bytes.len() as u32).to_le_bytes())?;
        self.checked(bytes)?;
        self.out.write_all(&self.crc.clone().finalize().to_le_bytes())
    }
}

struct Blocks<'a, 'b>(&'a mut SectionWriter<'b>);

impl Write for Blocks<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let block = &bytes[..bytes.len().min(BLOCK_BYTES)];
        if !block.is_empty() {
            self.0.block(block)?;
        }
        Ok(block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Reads sections. Reading from it gives the contents of the current one.
///
/// An error of the kind `InvalidData` or `Unsupported` says what is wrong with the file.
pub struct SectionReader<R> {
    input: R,
    crc: Hasher,
    block: io::Cursor<Vec<u8>>,
    is_in_section: bool,
}

fn bad(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

fn fill(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<()> {
    input.read_exact(buffer).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => bad("it is cut short (truncated)"),
        _ => error,
    })
}

/// Refuses a version that this release cannot read.
pub(crate) fn check_version(version: u32) -> io::Result<()> {
    if version <= FORMAT_VERSION {
        return Ok(());
    }
    let cause = format!(
        "it is from a newer version of learnd (format {version}, and this one reads up to {FORMAT_VERSION}); upgrade learnd"
    );
    Err(io::Error::new(io::ErrorKind::Unsupported, cause))
}

impl<R: Read> SectionReader<R> {
    /// Starts reading a file, which must be of the kind that `magic` names.
    pub fn new(input: R, magic: [u8; 8]) -> io::Result<Self> {
        let mut reader = Self { input, crc: Hasher::new(), block: io::Cursor::default(), is_in_section: false };
        if reader.checked::<8>()? != magic {
            return Err(bad("it is not a learnd file of this kind, or its start is damaged"));
        }
        check_version(u32::from_le_bytes(reader.checked()?))?;
        Ok(reader)
    }

    /// Moves to the next section, which must have this tag. The current one must be used up.
    pub fn section(&mut self, tag: [u8; 4]) -> io::Result<&mut Self> {
        if self.read(&mut [0])? > 0 || self.checked()? != tag {
            return Err(bad("it is damaged: a section is out of place"));
        }
        self.is_in_section = true;
        Ok(self)
    }

    /// The whole of the next section, which may have up to `limit` bytes.
    pub fn section_bytes(&mut self, tag: [u8; 4], limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.section(tag)?.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Checks that the file ends here.
    pub fn finish(mut self) -> io::Result<()> {
        if self.section(END)?.read(&mut [0])? > 0 || self.input.read(&mut [0])? > 0 {
            return Err(bad("it is damaged: there is more after its end"));
        }
        Ok(())
    }

    fn checked<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        fill(&mut self.input, &mut bytes)?;
        self.crc.update(&bytes);
        Ok(bytes)
    }

    fn next_block(&mut self) -> io::Result<()> {
        let length = u32::from_le_bytes(self.checked()?) as usize;
        if length > BLOCK_BYTES {
            return Err(bad("it is damaged: a block has an impossible length"));
        }
        let (mut block, mut crc) = (std::mem::take(&mut self.block).into_inner(), [0; 4]);
        block.resize(length, 0);
        fill(&mut self.input, &mut block)?;
        fill(&mut self.input, &mut crc)?;
        self.crc.update(&block);
        if self.crc.clone().finalize() != u32::from_le_bytes(crc) {
            return Err(bad("it is damaged: a checksum does not match"));
        }
        (self.block, self.is_in_section) = (io::Cursor::new(block), length > 0);
        Ok(())
    }
}

impl<R: Read> Read for SectionReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_in_section && self.block.position() == self.block.get_ref().len() as u64 {
            self.next_block()?;
        }
        self.block.read(buffer)
    }
}
