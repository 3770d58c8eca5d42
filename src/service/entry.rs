//! The changes that a log holds. Applying one needs no clock, random source or setting.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::learners::Predictions;
use crate::model::{ClassLimits, PendingSettings, Spec};
use crate::record::{Batch, Malformed, Reader, put_bytes};

const CONTROL: u8 = 0;
const ROWS: u8 = 1;

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub enum Entry {
    Control(Control),
    Rows(Rows),
}

/// How a name is served. It stays with the name when the model is replaced or promoted.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Serving {
    pub pending: Option<PendingSettings>,
    pub shadow_of: Option<String>,
}

impl Serving {
    pub fn of(spec: &Spec) -> Self {
        Self { pending: spec.pending.clone(), shadow_of: spec.shadow_of.clone() }
    }
}

/// A change to a family's members, stored as JSON.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    /// Adds a model, or replaces one that has learned nothing.
    Create {
        name: String,
        id: u64,
        spec: Box<Spec>,
    },
    /// Adds or replaces a model with the one in a file on the family's shelf.
    ///
    /// `moves` counts how often the name has changed family. Without `serving`, that stays as it is.
    Load {
        name: String,
        id: u64,
        file: String,
        serving: Option<Serving>,
        moves: u64,
    },
    Delete {
        name: String,
    },
    Serve {
        name: String,
        serving: Serving,
    },
    /// Stops a model taking rows from any server, or lets it again. So does `Serve`.
    Seal {
        name: String,
        is_sealed: bool,
    },
    /// Swaps a challenger's model with its champion's.
    Promote {
        name: String,
    },
    Retire {
        name: String,
        class: String,
    },
    /// Moves the clock of pending examples, which runs only while labels can arrive.
    Tick {
        milliseconds: u64,
    },
}

/// What is done with some rows.
pub enum Purpose {
    Learn,
    /// The rows hold only ids and labels.
    Label,
    /// With the answers that were served, and the id of the model that gave them.
    Remember {
        model_id: u64,
        served: Predictions,
    },
}

/// Where some rows stand in all that was sent under an idempotency key.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct KeyClaim {
    pub key: [u64; 2],
    /// How many rows came before, and the hash chained over them.
    pub count: u64,
    pub chain: u64,
    pub unix_seconds: u64,
}

pub struct Rows {
    pub name: String,
    pub purpose: Purpose,
    pub batch: Batch,
    /// Whether one bad row refuses them all.
    pub is_atomic: bool,
    pub limits: ClassLimits,
    pub key: Option<KeyClaim>,
}

impl Control {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![CONTROL];
        serde_json::to_writer(&mut out, self).expect("a control entry has only string keys");
        out
    }
}

impl Rows {
    /// All of the entry but its key, which [`KeyClaim::append_to`] adds once the order is known.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![ROWS, self.is_atomic.into()];
        put_bytes(&mut out, self.name.as_bytes());
        out.extend([self.limits.classes, self.limits.numeric_classes].map(u32::to_le_bytes).as_flattened());
        self.batch.encode(&mut out);
        match &self.purpose {
            Purpose::Learn => out.push(0),
            Purpose::Label => out.push(1),
            Purpose::Remember { model_id, served } => {
                out.push(2);
                out.extend(model_id.to_le_bytes());
                (0..served.len()).for_each(|row| put_bytes(&mut out, bytemuck::cast_slice(served.get(row).1)));
            }
        }
        out
    }
}

impl KeyClaim {
    pub fn append_to(&self, entry: &mut Vec<u8>) {
        entry.extend_from_slice(bytemuck::bytes_of(self));
    }
}

impl Entry {
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes);
        match reader.value()? {
            CONTROL => return serde_json::from_slice(reader.0).map(Self::Control).map_err(|_| Malformed),
            ROWS => {}
            _ => return Err(Malformed),
        }
        let is_atomic = reader.value::<u8>()? != 0;
        let name = reader.text()?.to_owned();
        let limits = ClassLimits { classes: reader.value()?, numeric_classes: reader.value()? };
        let batch = Batch::decode(&mut reader)?;
        let purpose = match reader.value::<u8>()? {
            0 => Purpose::Learn,
            1 => Purpose::Label,
            2 => {
                let (model_id, mut served) = (reader.value()?, Predictions::default());
                (0..batch.len()).try_for_each(|_| reader.array().map(|outputs| served.push(0.0, &outputs)))?;
                Purpose::Remember { model_id, served }
            }
            _ => return Err(Malformed),
        };
        let key = if reader.0.is_empty() { None } else { Some(reader.value()?) };
        Ok(Self::Rows(Rows { name, purpose, batch, is_atomic, limits, key }))
    }
}
