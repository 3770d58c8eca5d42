//! The few file operations that storage needs, behind a trait so that tests can make them fail.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::path::Path;

/// A file that is open for writing.
pub trait DiskFile: Write + Seek + Send {
    /// Makes its contents durable.
    fn sync(&mut self) -> io::Result<()>;
    /// Cuts it to `length`.
    fn truncate(&mut self, length: u64) -> io::Result<()>;
    /// Says that its synced contents will not be read soon.
    fn forget(&self) {}
}

/// A file system. A new, renamed or removed name is durable once its directory is synced.
#[allow(missing_docs)]
pub trait Disk: Send + Sync {
    /// Makes a directory and its parents, if they are absent.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The name and size of all that is in a directory.
    fn list(&self, path: &Path) -> io::Result<Vec<(String, u64)>>;
    fn read(&self, path: &Path) -> io::Result<Box<dyn Read + Send>>;
    /// Opens a file for writing at its start, and makes it if it is absent.
    fn write(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Removes a directory and all that is in it.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
}

/// The real file system. What it makes, only its owner can read.
pub struct RealDisk;

impl RealDisk {
    /// Opens a file as [`Disk::write`] does.
    pub fn open_private(path: &Path) -> io::Result<File> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).truncate(false).write(true).open(path)
    }
}

impl DiskFile for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    #[cfg(target_os = "linux")]
    fn forget(&self) {
        _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed);
    }
}

impl Disk for RealDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: fs::DirEntry| {
            // A file may be removed between being listed and being measured.
            let size = entry.metadata().map_or(0, |metadata| metadata.len());
            (entry.file_name().to_string_lossy().into_owned(), size)
        };
        fs::read_dir(path)?.map(|entry| entry.map(describe)).collect()
    }

    fn read(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(File::open(path)?))
    }

    fn write(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Self::open_private(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }
}
