//! The write-ahead log: segments named by their first entry, synced in groups.

use std::io::{self, BufWriter, Read, SeekFrom, Write};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Folder, at, frames};
use crate::storage::{Append, Body, Delivery, DiskFile, Log, Shelf, Sink, Stage};

/// A segment ends with the group that takes it past this.
const SEGMENT_BYTES: u64 = 16 << 20;
/// A sync takes half as long if the file does not grow. So a small group that makes it grow writes zeros
/// after itself: an eighth of the segment's length, and at most this many.
const ROOM_BYTES: u64 = 256 << 10;
const SMALL_GROUP_BYTES: u64 = ROOM_BYTES / 8;
/// Trouble is over once this much can be written.
const PROBE_BYTES: usize = 1 << 20;

pub struct LocalLog {
    folder: Folder,
    sink: Weak<dyn Sink>,
    queue: Stage<Append>,
    tail: Mutex<Tail>,
    trouble: Mutex<Option<String>>,
}

/// The end of the log.
#[derive(Default)]
struct Tail {
    /// The first entry of the segment being written.
    segment: u64,
    /// How much of that segment is good.
    length: u64,
    /// Up to here, what follows that is zeros.
    room_end: u64,
    next_sequence: u64,
    /// Open only while there is work, so that idle models hold no file.
    file: Option<Box<dyn DiskFile>>,
    /// Whether the segment is known to be durable, with nothing but zeros after `length`.
    is_settled: bool,
    /// Whether the next group starts a new segment.
    is_full: bool,
}

fn segment_name(first: u64) -> String {
    format!("log-{first:020}.wal")
}

fn segments(folder: &Folder) -> io::Result<Vec<u64>> {
    let first = |(name, _): (String, u64)| name.strip_circumfix("log-", ".wal")?.parse().ok();
    let mut segments: Vec<u64> = folder.list()?.into_iter().filter_map(first).collect();
    segments.sort_unstable();
    Ok(segments)
}

fn damage(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// Replays a segment's entries from `next` on. Returns its good length and the number after its
/// last entry.
fn replay(segment: Bytes, first: u64, next: &mut u64, sink: &dyn Sink) -> io::Result<(u64, u64)> {
    let mut position = if frames::has_header(&segment)? { frames::HEADER_BYTES } else { 0 };
    let mut expected = first;
    loop {
        let frame =
            frames::read(&segment, position).filter(|frame| frame.sequence == expected - u64::from(frame.is_mark));
        let frame = match frame.or_else(|| frames::next_mark(&segment, position)) {
            None if position == 0 && !frames::is_unwritten(&segment) => {
                return Err(damage("it is damaged from its start".into()));
            }
            None => return Ok((position as u64, expected)),
            // Damage is harmless where a snapshot covers it.
            Some(mark) if mark.is_mark && mark.sequence >= *next => {
                return Err(damage(format!("it is damaged at byte {position}, before entries that were acknowledged")));
            }
            Some(frame) => frame,
        };
        if !frame.is_mark && frame.sequence == *next {
            sink.replay(*next, segment.slice(frame.bytes.clone())).map_err(damage)?;
            *next += 1;
        }
        (position, expected) = (frame.bytes.end, frame.sequence + 1);
    }
}

impl LocalLog {
    pub fn open(folder: Folder, after: u64, sink: Weak<dyn Sink>) -> io::Result<Self> {
        let (segments, mut next) = (segments(&folder)?, after + 1);
        let receiver = sink.upgrade().ok_or(io::ErrorKind::Interrupted)?;
        if segments.is_empty() && after > 0 {
            return Err(at(&folder.path)(damage("the log files (log-*.wal) are missing".into())));
        }
        let mut tail = Tail { segment: 1, next_sequence: 1, ..Tail::default() };
        let first_needed = segments.partition_point(|&first| first <= next).saturating_sub(1);
        for &first in &segments[first_needed..] {
            let path = folder.path.join(segment_name(first));
            if first > next || first == 0 {
                let cause = format!(
                    "entries {next} to {} are missing before it, so the log file before it is cut short or gone",
                    first.saturating_sub(1)
                );
                return Err(at(&path)(damage(cause)));
            }
            let mut bytes = Vec::new();
            folder.disk.read(&path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(at(&path))?;
            let (length, end) = replay(bytes.into(), first, &mut next, &*receiver).map_err(at(&path))?;
            // A segment that ends before the snapshot cannot be continued.
            tail = Tail { segment: first, length, next_sequence: next, is_full: end != next, ..tail };
        }
        Ok(Self { folder, sink, queue: Stage::default(), tail: Mutex::new(tail), trouble: Mutex::default() })
    }

    /// Opens the segment at its end. What a crash or a failed write left is cut off, and the rest made durable.
    fn settled<'a>(&self, tail: &'a mut Tail) -> io::Result<&'a mut Box<dyn DiskFile>> {
        let file = match tail.file.take() {
            Some(file) => file,
            None => self.folder.disk.write(&self.folder.path.join(segment_name(tail.segment)))?,
        };
        let file = tail.file.insert(file);
        if !tail.is_settled {
            file.truncate(tail.length)?;
            file.sync()?;
            self.folder.disk.sync_dir(&self.folder.path)?;
            (tail.is_settled, tail.room_end) = (true, tail.length);
        }
        file.seek(SeekFrom::Start(tail.length))?;
        Ok(file)
    }

    fn write(&self, tail: &mut Tail, group: &[Append]) -> io::Result<()> {
        if (tail.is_full || tail.length >= SEGMENT_BYTES) && tail.segment != tail.next_sequence {
            // The next segment then reuses its pages, and the log does not crowd out the system's cache.
            self.settled(tail)?.forget();
            *tail = Tail { segment: tail.next_sequence, next_sequence: tail.next_sequence, ..Tail::default() };
        }
        let (first, header) = (tail.next_sequence, if tail.length == 0 { frames::header() } else { Vec::new() });
        self.settled(tail)?;
        let Tail { file: Some(file), length, room_end, .. } = tail else { unreachable!("it has been opened") };
        let (mut out, mut size) = (BufWriter::with_capacity(32 << 10, file), header.len());
        out.write_all(&header)?;
        for (sequence, append) in (first..).zip(group) {
            let head = frames::entry_head(sequence, &append.bytes);
            out.write_all(&head)?;
            out.write_all(&append.bytes)?;
            size += head.len() + append.bytes.len();
        }
        let (file, last) = (out.into_inner()?, first + group.len() as u64 - 1);
        let (mark, end) = (frames::mark(last), *length + size as u64);
        if end + mark.len() as u64 > *room_end && size as u64 <= SMALL_GROUP_BYTES {
            // The group may fit a disk that the room does not. Any other fault shows in the sync.
            let room = (*length / 8).min(ROOM_BYTES);
            _ = file.write_all(&vec![0; room as usize]);
            *room_end = file.seek(SeekFrom::Start(end))? + room;
        }
        file.sync()?;
        file.write_all(&mark)?;
        (tail.length, tail.next_sequence) = (end + mark.len() as u64, last + 1);
        Ok(())
    }

    fn report(&self, tail: &mut Tail, result: io::Result<()>) -> io::Result<()> {
        let result = result.map_err(at(&self.folder.path.join(segment_name(tail.segment))));
        let trouble = result.as_ref().err().map(ToString::to_string);
        if trouble.is_some() {
            (tail.is_settled, tail.file) = (false, None);
            // At once, so that a crash does not bring refused entries back.
            _ = self.settled(tail);
        }
        match (std::mem::replace(&mut *self.trouble.lock(), trouble.clone()), trouble) {
            (None, Some(cause)) => tracing::error!(cause, "the log cannot be written, so learning is refused"),
            (Some(_), None) => tracing::info!(folder = %self.folder.path.display(), "the log can be written again"),
            _ => {}
        }
        result
    }

    fn work(&self) {
        while let Some(group) = self.queue.next_group() {
            let (late, group): (Vec<_>, Vec<_>) = group.into_iter().partition(Append::follows_failure);
            let mut tail = self.tail.lock();
            let first = tail.next_sequence;
            let result = if group.is_empty() {
                Ok(())
            } else {
                let written = self.write(&mut tail, &group);
                self.report(&mut tail, written)
            };
            drop(tail);
            let mut deliveries: Vec<_> = (first..)
                .zip(group)
                .map(|(sequence, append)| match &result {
                    Ok(()) => Delivery::Entry { sequence, size: append.bytes.len(), body: Body::Own(append.token) },
                    Err(error) => append.refuse(error),
                })
                .collect();
            deliveries
                .extend(late.into_iter().map(|append| append.refuse(&io::Error::other("an earlier write failed"))));
            if let Some(sink) = self.sink.upgrade() {
                sink.deliver(deliveries);
            }
        }
        self.tail.lock().file = None;
    }
}

impl Log for LocalLog {
    fn append(self: Arc<Self>, append: Append) {
        if self.queue.push([append]) {
            tokio::task::spawn_blocking(move || self.work());
        }
    }

    fn trim(&self, sequence: u64) -> io::Result<()> {
        // The segment being written can go only once another has begun.
        self.tail.lock().is_full = true;
        let segments = segments(&self.folder)?;
        let mut covered = segments.windows(2).take_while(|pair| pair[1] <= sequence + 1);
        covered.try_for_each(|pair| self.folder.remove(&segment_name(pair[0])))
    }

    fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    fn probe(&self) {
        let mut tail = self.tail.lock();
        let probed =
            self.settled(&mut tail).and_then(|file| file.write_all(&vec![0; PROBE_BYTES]).and_then(|()| file.sync()));
        tail.is_settled = false;
        let result = probed.and_then(|()| self.settled(&mut tail).map(drop));
        _ = self.report(&mut tail, result);
        tail.file = None;
    }
}
