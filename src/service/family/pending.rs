//! Remembered examples that wait for their labels, in the order remembered.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::Arc;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::record::{Batch, BatchBuilder, Malformed, Reader, Row, RowHeader, hash, put_bytes};

/// What an example takes beside its record: its place in the queue and in the index.
const OVERHEAD_BYTES: u64 = 160;

/// The hash of an id. Ids compare as strings, so `7` and `"7"` are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id([u64; 2]);

impl Id {
    pub fn of(json: &str) -> Self {
        let text = serde_json::from_str::<String>(json).unwrap_or_else(|_| match json.parse() {
            Ok(value) if json.contains(['.', 'e', 'E']) => crate::record::Number::integer_digits(json, value),
            _ => json.to_owned(),
        });
        Self(hash::wide(&text))
    }
}

#[derive(Clone)]
pub struct Waiting {
    id: Id,
    /// The family's clock when it was remembered.
    pub since: u64,
    /// The model's id, the answer served and the row. Empty once the example has been learned.
    record: Arc<[u8]>,
    /// As JSON. It is kept after learning too, to tell a second label from an unknown id.
    pub label: Option<Arc<str>>,
}

impl Waiting {
    pub fn new(id: Id, since: u64, row: Row<'_>, model_id: u64, served: &[f64]) -> Self {
        let mut builder = BatchBuilder::default();
        builder.copy_values(row);
        builder.end_row(0, RowHeader { weight: row.weight(), ..RowHeader::default() });
        let mut record = model_id.to_le_bytes().to_vec();
        put_bytes(&mut record, bytemuck::cast_slice(served));
        builder.finish().encode(&mut record);
        Self { id, since, record: record.into(), label: None }
    }

    /// The id of the model that answered, its answer, and a batch of the one row.
    pub fn open(&self) -> Result<(u64, Vec<f64>, Batch), Malformed> {
        let mut reader = Reader(&self.record);
        let opened = (reader.value()?, reader.array()?, Batch::decode(&mut reader)?);
        if opened.2.len() == 1 { Ok(opened) } else { Err(Malformed) }
    }

    pub fn is_learned(&self) -> bool {
        self.record.is_empty()
    }

    pub fn size(&self) -> u64 {
        OVERHEAD_BYTES + self.record.len() as u64
    }
}

/// What has become of remembered examples.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Counts {
    /// Not yet learned.
    pub waiting: u64,
    pub bytes: u64,
    /// Dropped at their deadline, with no label and no default.
    pub expired: u64,
    /// Not remembered, for lack of room.
    pub refused: u64,
    /// Whether the last example was not.
    pub is_full: bool,
}

#[derive(Default)]
pub struct Pending {
    queue: VecDeque<Waiting>,
    /// How many examples have left the queue.
    departed: u64,
    /// Each id's place in the queue, counting those that have left.
    places: HashMap<Id, u64>,
    pub counts: Counts,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn get(&self, id: Id) -> Option<&Waiting> {
        self.queue.get((self.places.get(&id)? - self.departed) as usize)
    }

    pub fn push(&mut self, waiting: Waiting) {
        self.counts.waiting += u64::from(!waiting.is_learned());
        self.counts.bytes += waiting.size();
        self.places.insert(waiting.id, self.departed + self.queue.len() as u64);
        self.queue.push_back(waiting);
    }

    /// Records a label. With `takes_record`, returns the example, for the caller to learn now.
    pub fn label(&mut self, id: Id, label: &str, takes_record: bool) -> Option<Waiting> {
        let waiting = self.queue.get_mut((self.places.get(&id)? - self.departed) as usize)?;
        waiting.label = Some(label.into());
        let taken = takes_record.then(|| Waiting { record: std::mem::take(&mut waiting.record), ..waiting.clone() })?;
        self.counts.waiting -= 1;
        self.counts.bytes -= taken.record.len() as u64;
        Some(taken)
    }

    /// Removes the oldest example, if it was remembered before `clock`.
    pub fn pop_before(&mut self, clock: u64) -> Option<Waiting> {
        let oldest = self.queue.pop_front_if(|oldest| oldest.since < clock)?;
        self.places.remove(&oldest.id);
        self.departed += 1;
        self.counts.waiting -= u64::from(!oldest.is_learned());
        self.counts.bytes -= oldest.size();
        Some(oldest)
    }

    /// A copy that shares the records, for a snapshot.
    pub fn freeze(&self) -> Vec<Waiting> {
        self.queue.iter().cloned().collect()
    }

    pub fn write(examples: &[Waiting], out: &mut dyn Write) -> io::Result<()> {
        examples.iter().try_for_each(|waiting| {
            let label = waiting.label.as_deref().unwrap_or_default().as_bytes();
            let head =
                [waiting.id.0[0], waiting.id.0[1], waiting.since, waiting.record.len() as u64, label.len() as u64];
            [bytemuck::bytes_of(&head), &waiting.record, label].into_iter().try_for_each(|part| out.write_all(part))
        })
    }

    /// Reads `count` examples that [`Self::write`] wrote.
    pub fn read(input: &mut dyn Read, count: usize, counts: Counts) -> io::Result<Self> {
        let mut pending = Self { counts: Counts { waiting: 0, bytes: 0, ..counts }, ..Self::default() };
        for _ in 0..count {
            let (mut head, mut record, mut label) = ([0u64; 5], Vec::new(), String::new());
            input.read_exact(bytemuck::bytes_of_mut(&mut head))?;
            input.take(head[3]).read_to_end(&mut record)?;
            input.take(head[4]).read_to_string(&mut label)?;
            let label = (!label.is_empty()).then(|| label.into());
            pending.push(Waiting { id: Id([head[0], head[1]]), since: head[2], record: record.into(), label });
        }
        Ok(pending)
    }
}
