//! A set of keys that is usually small, and in which a key is usually new.

use hashbrown::HashSet;

/// Up to this many keys are only listed.
const LISTED: usize = 64;

/// The keys must be well mixed.
#[derive(Default)]
pub struct KeySet {
    /// A bit for each listed key. A clear one shows at once that a key is new.
    filter: [u64; 32],
    listed: Vec<u64>,
    rest: HashSet<u64>,
}

impl KeySet {
    /// Returns whether the key is new.
    #[inline(always)]
    pub fn insert(&mut self, key: u64) -> bool {
        let (word, bit) = (&mut self.filter[(key >> 59) as usize], 1 << (key % 64));
        let may_be_listed = *word & bit != 0;
        *word |= bit;
        if may_be_listed || self.listed.len() >= LISTED {
            return self.search_and_insert(key);
        }
        self.listed.push(key);
        true
    }

    #[inline(never)]
    fn search_and_insert(&mut self, key: u64) -> bool {
        if self.listed.iter().fold(false, |found, &listed| found | (listed == key)) {
            return false;
        } else if self.listed.len() >= LISTED {
            return self.rest.insert(key);
        }
        self.listed.push(key);
        true
    }

    /// Empties the set.
    #[inline(always)]
    pub fn clear(&mut self) {
        if !self.listed.is_empty() {
            self.filter = [0; 32];
            self.listed.clear();
            // Clearing takes time for all the room there is, which one huge row may have left.
            if self.rest.capacity() > 4 * self.rest.len() + 1024 {
                self.rest = HashSet::new();
            }
            self.rest.clear();
        }
    }
}
