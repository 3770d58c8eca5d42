//! Idempotency keys. Each holds how many rows were taken under it, and a hash chained over them.
//!
//! Rows apply only from that count on, and only if the rows before it hash the same. So a resent
//! stream may be cut into other chunks than the first time.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use crate::record::hash;
use crate::service::entry::Rows;
use crate::service::{Code, Result};

/// A key is kept this long after its last use, unless this many newer ones push it out.
const MAX_AGE_SECONDS: u64 = 24 * 3600;
const MAX_KEYS: usize = 500_000;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Key {
    key: [u64; 2],
    count: u64,
    chain: u64,
    /// How many of those rows were refused.
    refused: u64,
    /// The last entry that used it, and when.
    sequence: u64,
    unix_seconds: u64,
}

#[derive(Default)]
pub(super) struct Keys {
    by_last_use: BTreeMap<u64, Key>,
    last_use: HashMap<[u64; 2], u64>,
}

/// What a key says about some rows.
#[derive(Default)]
pub(super) struct Claim {
    /// How many of the rows were taken before.
    pub skipped: usize,
    /// If these are the last rows that were sent before: how many of all those were refused.
    pub refused_before: u64,
    /// The key once the rest is taken too.
    key: Option<Key>,
}

impl Claim {
    pub fn count(&self) -> u64 {
        self.key.map_or(0, |key| key.count)
    }
}

/// Extends a chain by some rows' digests.
pub fn chain(start: u64, digests: &[u64]) -> u64 {
    digests.iter().fold(start, |chain, &digest| hash::combine(digest, chain).wrapping_add(chain))
}

impl Keys {
    pub fn check(&self, rows: &Rows, digests: Option<Vec<u64>>) -> Result<Claim> {
        let Some(claim) = rows.key else { return Ok(Claim::default()) };
        let digests = digests.unwrap_or_else(|| rows.batch.rows().map(|row| row.digest()).collect());
        let unused = Key { key: claim.key, ..Key::zeroed() };
        let known =
            self.last_use.get(&claim.key).and_then(|sequence| self.by_last_use.get(sequence)).unwrap_or(&unused);
        let (end, mut key) = (claim.count + digests.len() as u64, Key { unix_seconds: claim.unix_seconds, ..*known });
        let overlap = known.count.checked_sub(claim.count).map(|overlap| overlap as usize);
        match overlap {
            _ if rows.is_atomic && ![0, end].contains(&known.count) => {}
            // The chain is checked by the rows that reach its end.
            Some(overlap) if overlap > digests.len() => {
                return Ok(Claim { skipped: digests.len(), refused_before: 0, key: Some(key) });
            }
            Some(skipped) if chain(claim.chain, &digests[..skipped]) == known.chain => {
                (key.count, key.chain) = (end, chain(known.chain, &digests[skipped..]));
                return Ok(Claim {
                    skipped,
                    refused_before: if skipped > 0 { key.refused } else { 0 },
                    key: Some(key),
                });
            }
            _ => {}
        }
        Err(other_content())
    }

    pub fn commit(&mut self, claim: Claim, refused: usize, sequence: u64) {
        let Some(key) = claim.key else { return };
        self.insert(Key { sequence, refused: key.refused + refused as u64, ..key });
        while let Some(oldest) = self.by_last_use.first_entry()
            && (self.last_use.len() > MAX_KEYS || oldest.get().unix_seconds + MAX_AGE_SECONDS < key.unix_seconds)
        {
            self.last_use.remove(&oldest.remove().key);
        }
    }

    pub fn insert(&mut self, key: Key) {
        if let Some(before) = self.last_use.insert(key.key, key.sequence) {
            self.by_last_use.remove(&before);
        }
        self.by_last_use.insert(key.sequence, key);
    }

    pub fn to_vec(&self) -> Vec<Key> {
        self.by_last_use.values().copied().collect()
    }
}

pub fn other_content() -> crate::service::Error {
    Code::IdempotencyConflict
        .because("other examples were sent under this Idempotency-Key; resend exactly those, or use a new key")
}
