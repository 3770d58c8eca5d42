//! What the commands that work on files share: reading them, scoring, and model files.

mod input;
mod progress;
mod scorecard;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Context;
pub use input::{InputArgs, Reading};
pub use progress::Progress;
pub use scorecard::{Scorecard, describe};

use crate::model::{FrozenModel, Model};
use crate::service::model_file;

pub fn load_model(path: &Path) -> anyhow::Result<Model> {
    let read = File::open(path).and_then(|file| model_file::read(file, |_| Ok(())));
    read.with_context(|| format!("cannot read the model {}", path.display()))
}

/// The directory that a file is in.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes a model file, whole or not at all.
pub fn save_model(model: &FrozenModel, path: &Path) -> anyhow::Result<()> {
    let write = |file: &File| {
        let mut out = BufWriter::new(file);
        model_file::write(model, &mut out).and_then(|()| out.flush())
    };
    let save = || {
        // A device or a pipe, such as /dev/null, must be written to and not replaced.
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return write(&File::create(path)?);
        }
        let draft = tempfile::NamedTempFile::new_in(folder_of(path))?;
        write(draft.as_file())?;
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    };
    save().with_context(|| format!("cannot write the model {}", path.display()))
}

/// A user's text, safe to print on a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}
