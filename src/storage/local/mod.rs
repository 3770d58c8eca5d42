//! The store on a local disk: a directory for each family, under `models/`.

mod frames;
mod log;

use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use super::{Contents, Disk, Log, Shelf, Sink, Store};

/// Marks a file that is being written, or a directory that is being removed.
const UNFINISHED: &str = ".tmp";

/// Families in a data directory.
pub struct LocalStore {
    disk: Arc<dyn Disk>,
    root: PathBuf,
}

/// Names the path in an error.
fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl LocalStore {
    /// Opens a data directory, which no other process may be using.
    pub fn open(disk: Arc<dyn Disk>, root: &Path) -> io::Result<Self> {
        let store = Self { disk, root: root.to_owned() };
        store.disk.create_dir(&store.models()).and_then(|()| store.disk.sync_dir(root)).map_err(at(root))?;
        Ok(store)
    }

    fn models(&self) -> PathBuf {
        self.root.join("models")
    }

    fn folder(&self, family: &str) -> Folder {
        Folder { disk: self.disk.clone(), path: self.models().join(family) }
    }
}

impl Store for LocalStore {
    fn families(&self) -> io::Result<Vec<String>> {
        let models = self.models();
        // What a killed process renamed may not be durable yet, and is about to be relied on.
        self.disk.sync_dir(&models).map_err(at(&models))?;
        let names = self.disk.list(&models).map_err(at(&models))?.into_iter().map(|(name, _)| name);
        let (unfinished, mut families): (Vec<_>, Vec<_>) = names.partition(|name| name.ends_with(UNFINISHED));
        for name in unfinished {
            _ = self.disk.remove_dir(&models.join(name));
        }
        families.retain(|name| {
            name.rsplit_once('.').is_some_and(|(_, id)| id.len() == 16 && u64::from_str_radix(id, 16).is_ok())
        });
        Ok(families)
    }

    fn create(&self, family: &str) -> io::Result<()> {
        let path = self.models().join(family);
        self.disk.create_dir(&path).and_then(|()| self.disk.sync_dir(&self.models())).map_err(at(&path))
    }

    fn shelf(&self, family: &str) -> Arc<dyn Shelf> {
        Arc::new(self.folder(family))
    }

    fn open_log(&self, family: &str, sequence: u64, _: &[u8], sink: Weak<dyn Sink>) -> io::Result<Arc<dyn Log>> {
        let folder = self.folder(family);
        for (name, _) in folder.list()?.iter().filter(|(name, _)| name.ends_with(UNFINISHED)) {
            _ = folder.remove(name);
        }
        Ok(Arc::new(log::LocalLog::open(folder, sequence, sink)?))
    }

    fn destroy(&self, family: &str, keep_files: bool) -> io::Result<()> {
        let path = self.models().join(family);
        let aside = self.models().join(format!("{family}{}", if keep_files { ".damaged" } else { UNFINISHED }));
        match self.disk.rename(&path, &aside) {
            // An earlier try got this far.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            renamed => renamed.map_err(at(&path))?,
        }
        self.disk.sync_dir(&self.models()).map_err(at(&path))?;
        if !keep_files {
            // What is left is removed at the next start.
            _ = self.disk.remove_dir(&aside);
        }
        Ok(())
    }
}

/// One family's directory.
struct Folder {
    disk: Arc<dyn Disk>,
    path: PathBuf,
}

impl Shelf for Folder {
    fn put(&self, name: &str, contents: Contents<'_>) -> io::Result<()> {
        let (path, draft) = (self.path.join(name), self.path.join(format!("{name}{UNFINISHED}")));
        let mut write = || {
            let mut file = BufWriter::new(self.disk.write(&draft)?);
            file.get_mut().truncate(0)?;
            contents(&mut file)?;
            file.into_inner()?.sync()?;
            self.disk.rename(&draft, &path)?;
            self.disk.sync_dir(&self.path)
        };
        write().inspect_err(|_| _ = self.disk.remove_file(&draft)).map_err(at(&path))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        self.disk.read(&self.path.join(name))
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        self.disk.list(&self.path).map_err(at(&self.path))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.path.join(name);
        self.disk.remove_file(&path).map_err(at(&path))
    }

    fn locate(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }
}
