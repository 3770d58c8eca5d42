//! A disk in memory that keeps written and synced bytes apart, and fails on cue.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use learnd::storage::{Disk, DiskFile};

/// What a file or a directory holds. A directory maps names to nodes.
#[derive(Clone, Default)]
struct Contents {
    bytes: Vec<u8>,
    entries: BTreeMap<String, usize>,
}

#[derive(Clone, Default)]
struct Node {
    written: Contents,
    synced: Contents,
}

#[derive(Default)]
struct State {
    nodes: Vec<Node>,
    changes: usize,
    failing: std::ops::Range<usize>,
}

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

impl State {
    /// Counts an operation that changes the disk, and fails it if it is its turn.
    fn change(&mut self) -> io::Result<()> {
        self.changes += 1;
        if self.failing.contains(&(self.changes - 1)) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        let step = |node: usize, name: &std::ffi::OsStr| self.nodes[node].written.entries.get(name.to_str()?).copied();
        path.iter().skip(1).try_fold(0, step).ok_or(io::ErrorKind::NotFound.into())
    }

    fn entries_around(&mut self, path: &Path) -> io::Result<(&mut BTreeMap<String, usize>, String)> {
        let parent = self.find(path.parent().unwrap())?;
        Ok((&mut self.nodes[parent].written.entries, path.file_name().unwrap().to_str().unwrap().into()))
    }

    fn find_or_make(&mut self, path: &Path) -> io::Result<usize> {
        self.find(path).or_else(|_| {
            self.change()?;
            let node = self.nodes.len();
            self.nodes.push(Node::default());
            self.entries_around(path).map(|(entries, name)| *entries.entry(name).or_insert(node))
        })
    }

    fn sync(&mut self, node: usize) -> io::Result<()> {
        self.change().map(|()| self.nodes[node].synced = self.nodes[node].written.clone())
    }

    fn unlink(&mut self, path: &Path) -> io::Result<usize> {
        self.change()?;
        let (entries, name) = self.entries_around(path)?;
        entries.remove(&name).ok_or(io::ErrorKind::NotFound.into())
    }
}

impl SimulatedDisk {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State { nodes: vec![Node::default()], ..State::default() })))
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Makes these operations fail, counting from the disk's first.
    pub fn fail(&self, operations: std::ops::Range<usize>) {
        self.state().failing = operations;
    }

    pub fn changes(&self) -> usize {
        self.state().changes
    }

    /// The disk as the next start finds it. A power cut keeps `share` of each file's unsynced bytes
    /// and no unsynced name. Without one, everything written is still there, and still unsynced.
    pub fn after_crash(&self, power_cut: Option<f64>) -> Self {
        let mut nodes = self.state().nodes.clone();
        for (Node { written, synced }, share) in nodes.iter_mut().filter_map(|node| Some((node, power_cut?))) {
            let is_new = |&at: &usize| synced.bytes.get(at) != Some(&written.bytes[at]);
            let new: Vec<_> = (0..written.bytes.len()).filter(is_new).collect();
            for &at in &new[..(new.len() as f64 * share) as usize] {
                synced.bytes.resize(synced.bytes.len().max(at + 1), 0);
                synced.bytes[at] = written.bytes[at];
            }
            *written = synced.clone();
        }
        Self(Arc::new(Mutex::new(State { nodes, ..State::default() })))
    }
}

/// A node, and the position in it.
struct OpenFile(SimulatedDisk, usize, u64);

impl Seek for OpenFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else { unimplemented!("storage seeks from the start") };
        self.2 = position;
        Ok(position)
    }
}

impl Write for OpenFile {
    /// A write that fails leaves half its bytes behind.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.0.state();
        let result = state.change();
        let mut file = Cursor::new(&mut state.nodes[self.1].written.bytes);
        file.set_position(self.2);
        file.write_all(&bytes[..if result.is_ok() { bytes.len() } else { bytes.len() / 2 }])?;
        self.2 = file.position();
        result.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for OpenFile {
    fn sync(&mut self) -> io::Result<()> {
        self.0.state().sync(self.1)
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        let mut state = self.0.state();
        state.change().map(|()| state.nodes[self.1].written.bytes.resize(length as usize, 0))
    }
}

impl Disk for SimulatedDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.state().find_or_make(path).map(drop)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<(String, u64)>> {
        let state = self.state();
        let entries = state.nodes[state.find(path)?].written.entries.iter();
        Ok(entries.map(|(name, &node)| (name.clone(), state.nodes[node].written.bytes.len() as u64)).collect())
    }

    fn read(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        let state = self.state();
        Ok(Box::new(Cursor::new(state.nodes[state.find(path)?].written.bytes.clone())))
    }

    fn write(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenFile(self.clone(), self.state().find_or_make(path)?, 0)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.state();
        let node = state.unlink(from)?;
        state.entries_around(to).map(|(entries, name)| _ = entries.insert(name, node))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.state().unlink(path).map(drop)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.remove_file(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.find(path).and_then(|node| state.sync(node))
    }
}
