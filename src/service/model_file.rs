//! The model file: what a snapshot, a download, an import and `learnd train` all use.

use std::io::{self, BufReader, Read, Write};

use crate::model::{FrozenModel, Model};
use crate::storage::sections::{SectionReader, SectionWriter};

const MAGIC: [u8; 8] = *b"LEARNDMF";
const STATE: [u8; 4] = *b"STAT";
const TABLES: [u8; 4] = *b"TABL";
const MAX_STATE_BYTES: u64 = 128 << 20;

/// Writes a model file.
pub fn write(model: &FrozenModel, out: &mut dyn Write) -> io::Result<()> {
    let mut file = SectionWriter::new(out, MAGIC)?;
    file.section(STATE, |out| model.write_state(out))?;
    file.section(TABLES, |out| model.write_tables(out))?;
    file.finish()
}

/// Reads a model file, whole or not at all. `admit` sees the model before its tables are read.
pub fn read(input: impl Read, admit: impl FnOnce(&Model) -> io::Result<()>) -> io::Result<Model> {
    let mut file = SectionReader::new(BufReader::new(input), MAGIC)?;
    let state = file.section_bytes(STATE, MAX_STATE_BYTES)?;
    let model = Model::thaw(&state, file.section(TABLES)?, admit).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            io::Error::new(io::ErrorKind::InvalidData, "it is damaged: its tables end early")
        }
        _ => error,
    })?;
    file.finish().map(|()| model)
}
