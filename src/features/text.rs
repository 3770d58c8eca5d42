//! Text: distinct words and runs of words, weighted by how rare they are.
//!
//! With N documents, of which df hold the term, and tf uses in this example:
//!
//! ```text
//! u = max(0, ln((N + 3) / (df + 1)))^1.5 · (1 + ½·ln tf)      halved for a run, again if df = 0
//! x = u · √(50 / (Σ u² + 6·ln³(N + 3)))
//! ```
//!
//! The last term makes a short text weigh less than a long one.

use std::sync::LazyLock;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::expand::Field;
use super::{Expander, Expansion, Group, Part, Provenance, Statistics};
use crate::record::{Token, hash};

const NORM_SQUARED: f32 = 50.0;
const SHORT_TEXT_DAMPING: f32 = 6.0;

/// ln(n + 1) for every count n.
static LN_OF_NEXT: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..=u16::MAX).map(|count| libm::logf(f32::from(count) + 1.0)).collect());

struct Term<P> {
    key: u64,
    /// Where the statistics count it.
    place: u32,
    uses: u16,
    is_run: bool,
    origin: P,
}

/// The distinct terms of all of an example's texts, in order of first use.
#[derive(Default)]
pub(super) struct Terms<P> {
    terms: Vec<Term<P>>,
    positions: HashTable<u32>,
    /// The words of the text at hand.
    words: Vec<u32>,
}

impl<P> Terms<P> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Returns whether the term is new to the example.
    #[inline(always)]
    fn add(&mut self, statistics: &Statistics, key: u64, is_run: bool, origin: impl FnOnce() -> P) -> bool {
        let terms = &mut self.terms;
        let key_of = |&position: &u32| terms[position as usize].key;
        match self.positions.entry(key, |position| key_of(position) == key, key_of) {
            Entry::Occupied(found) => {
                let term = &mut terms[*found.get() as usize];
                term.uses = term.uses.saturating_add(1);
                false
            }
            Entry::Vacant(free) => {
                free.insert(terms.len() as u32);
                let place = statistics.locate_word(key);
                terms.push(Term { key, place, uses: 1, is_run, origin: origin() });
                true
            }
        }
    }
}

impl<P: Provenance> Expansion<P> {
    pub(super) fn text(
        &mut self,
        rules: &Expander,
        statistics: &Statistics,
        mut field: Field,
        exact: Option<u32>,
        tokens: &[Token],
    ) {
        /// Up to here a phrase may well be a category, such as "New York".
        const MAX_CATEGORY_WORDS: usize = 4;
        self.terms.words.clear();
        self.terms.words.extend(tokens.iter().filter(|token| token.is_word()).map(|token| token.hash()));
        if let Some(exact) = exact {
            let (key, part) = (hash::combine(field.hash, exact.into()), || Part::Tokens(vec![exact]));
            if !rules.is_raw {
                self.terms.add(statistics, key, false, || P::of(field.id, part));
            }
            if rules.crosses_all && self.terms.words.len() <= MAX_CATEGORY_WORDS {
                self.members.join(field, key, 1.0, part);
            }
        }
        if rules.crosses_all {
            field.crossed_as = 0;
        }
        for token in tokens.iter().filter(|token| token.is_word() || !rules.is_raw) {
            let key = hash::combine(field.hash, token.hash().into());
            let part = || Part::Tokens(vec![token.hash()]);
            if self.terms.add(statistics, key, false, || P::of(field.id, part)) && token.is_word() {
                self.members.join(field, key, 1.0, part);
            }
        }
        let words = std::mem::take(&mut self.terms.words);
        for length in 2..=rules.settings.ngrams.unwrap_or(1) {
            for run in words.windows(length.into()) {
                let key = run.iter().fold(field.hash, |key, &word| hash::combine(key, word.into()));
                self.terms.add(statistics, key, true, || P::of(field.id, || Part::Tokens(run.to_vec())));
            }
        }
        self.terms.words = words;
    }

    /// Turns the terms collected from all texts into features.
    #[inline(never)]
    pub(super) fn weigh_terms(&mut self, rules: &Expander, statistics: &Statistics) {
        self.terms.positions.clear();
        if rules.is_raw {
            for term in self.terms.terms.drain(..) {
                let group = if term.is_run { Group::Pairs } else { Group::Words };
                self.groups[group as usize].push((rules.unsigned(term.key, 1.0), term.origin));
            }
            return;
        }
        let (ln_of_next, frequencies) = (&LN_OF_NEXT[..], statistics.frequencies());
        let ln_documents = ln_of_next[statistics.documents as usize + 2];
        let mut length_squared = SHORT_TEXT_DAMPING * ln_documents * ln_documents * ln_documents;
        for term in self.terms.terms.drain(..) {
            let frequency = frequencies[term.place as usize];
            let (group, share) = match (term.is_run, frequency) {
                (false, _) => (Group::Words, 1.0),
                (true, 0) => (Group::Unseen, 0.25),
                (true, _) => (Group::Pairs, 0.5),
            };
            let rarity = (ln_documents - ln_of_next[usize::from(frequency)]).max(0.0);
            let repeats = 1.0 + 0.5 * ln_of_next[usize::from(term.uses - 1)];
            let weight = share * rarity * rarity.sqrt() * repeats;
            length_squared += weight * weight;
            self.observations.words.push(term.place);
            self.groups[group as usize].push((rules.signed(term.key, weight), term.origin));
        }
        let scale = (NORM_SQUARED / length_squared).sqrt();
        for group in &mut self.groups[Group::Words as usize..=Group::Unseen as usize] {
            group.iter_mut().for_each(|(feature, _)| feature.value *= scale);
        }
    }
}
