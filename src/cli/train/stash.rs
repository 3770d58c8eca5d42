//! Decoded rows in a temporary file, for further passes and for shuffling in constant memory.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use fastrand::Rng;

use crate::record::{Batch, BatchBuilder, Reader, Row, RowHeader};

/// A stash with no more values than this is shuffled in memory.
const IN_MEMORY_VALUES: usize = 1 << 20;
/// A larger one is dealt into this many at random, and each of those is shuffled in turn.
const PILES: usize = 100;
/// Rows that are copied one by one are passed on in batches of about this many values.
const BATCH_VALUES: usize = 1 << 13;
/// Enough to learn from while the next pile is read.
const BATCHES_AHEAD: usize = IN_MEMORY_VALUES / BATCH_VALUES / 2;

pub struct Stash {
    file: File,
    folder: PathBuf,
    batches: u64,
    pub rows: usize,
    /// Rows and their values, counted in a way that does not depend on how they were batched.
    values: usize,
}

/// Collects single rows into batches.
struct Collector(BatchBuilder);

impl Default for Collector {
    fn default() -> Self {
        Self(BatchBuilder::new(0, BATCH_VALUES))
    }
}

impl Collector {
    /// Returns a batch when one is full.
    fn add(&mut self, row: Row<'_>) -> Option<Batch> {
        self.0.copy_values(row);
        self.0.end_row(0, RowHeader { label: row.label().unwrap_or_default(), id: "", weight: row.weight() });
        let values = self.0.batch().size() + self.0.batch().len();
        self.0.note_progress(values);
        (values >= BATCH_VALUES).then(|| self.take())
    }

    fn take(&mut self) -> Batch {
        std::mem::take(self).0.finish()
    }
}

impl Stash {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, folder: folder.to_owned(), batches: 0, rows: 0, values: 0 })
    }

    pub fn push(&mut self, batch: &Batch) -> io::Result<()> {
        let mut bytes = vec![0; 8];
        batch.encode(&mut bytes);
        let length = bytes.len() as u64 - 8;
        bytes[..8].copy_from_slice(&length.to_le_bytes());
        (self.batches, self.rows) = (self.batches + 1, self.rows + batch.len());
        self.values += batch.size() + 2 * batch.len();
        self.file.write_all(&bytes)
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(Batch)) -> io::Result<()> {
        self.try_for_each(|batch| {
            visit(batch);
            Ok(())
        })
    }

    fn try_for_each(&mut self, mut visit: impl FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        self.file.rewind()?;
        let (mut length, mut bytes) = ([0; 8], Vec::new());
        for _ in 0..self.batches {
            self.file.read_exact(&mut length)?;
            bytes.resize(u64::from_le_bytes(length) as usize, 0);
            self.file.read_exact(&mut bytes)?;
            visit(Batch::decode(&mut Reader(&bytes)).map_err(io::Error::other)?)?;
        }
        Ok(())
    }

    /// Visits the rows in an order drawn evenly from all orders.
    pub fn for_each_shuffled(&mut self, rng: &mut Rng, visit: impl FnMut(Batch)) -> io::Result<()> {
        let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
        std::thread::scope(|scope| {
            let shuffler = scope.spawn(move || self.shuffle(rng, &mut |batch| _ = sender.send(batch)));
            batches.into_iter().for_each(visit);
            shuffler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn shuffle(&mut self, rng: &mut Rng, visit: &mut dyn FnMut(Batch)) -> io::Result<()> {
        if self.values <= IN_MEMORY_VALUES || self.rows <= 1 {
            let (mut batches, mut collector) = (Vec::new(), Collector::default());
            self.for_each(|batch| batches.push(batch))?;
            let mut rows: Vec<Row<'_>> = batches.iter().flat_map(Batch::rows).collect();
            rng.shuffle(&mut rows);
            rows.into_iter().filter_map(|row| collector.add(row)).for_each(&mut *visit);
            visit(collector.take());
            return Ok(());
        }
        let new_pile = |_| Ok((Self::new(&self.folder)?, Collector::default()));
        let count = (2 * self.values).div_ceil(IN_MEMORY_VALUES).min(PILES);
        let mut piles = (0..count).map(new_pile).collect::<io::Result<Vec<_>>>()?;
        self.try_for_each(|batch| {
            batch.rows().try_for_each(|row| {
                let (pile, collector) = &mut piles[rng.usize(..count)];
                collector.add(row).map_or(Ok(()), |full| pile.push(&full))
            })
        })?;
        piles.iter_mut().try_for_each(|(pile, collector)| pile.push(&collector.take()))?;
        piles.into_iter().try_for_each(|(mut pile, _)| pile.shuffle(rng, visit))
    }
}
