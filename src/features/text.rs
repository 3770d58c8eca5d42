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

use super::expand::Field;
use super::statistics::WordCounts;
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
    /// An open hash table of positions in `terms`, from 1. Its length is a power of two. A general table
    /// takes twice the instructions.
    positions: Vec<u32>,
    /// The words of the text at hand.
    words: Vec<u32>,
}

impl<P> Terms<P> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Makes room for `count` more.
    fn reserve(&mut self, count: usize) {
        if self.terms.is_empty() {
            self.positions.clear();
        }
        let needed = 3 * (self.terms.len() + count);
        if needed > self.positions.len() {
            self.positions.clear();
            self.positions.resize(needed.next_power_of_two(), 0);
            for (position, term) in (1..).zip(&self.terms) {
                *slot_of(&mut self.positions, &self.terms, term.key) = position;
            }
        }
    }

    /// Returns whether the term is new to the example.
    #[inline(always)]
    fn add(&mut self, counts: WordCounts<'_>, key: u64, is_run: bool, origin: impl FnOnce() -> P) -> bool {
        let slot = slot_of(&mut self.positions, &self.terms, key);
        if let Some(term) = self.terms.get_mut((*slot as usize).wrapping_sub(1)) {
            term.uses = term.uses.saturating_add(1);
            return false;
        }
        self.terms.push(Term { key, place: counts.locate(key), uses: 1, is_run, origin: origin() });
        *slot = self.terms.len() as u32;
        true
    }
}

/// The slot that holds the term's position, or else the free one where it belongs.
#[inline(always)]
fn slot_of<'a, P>(slots: &'a mut [u32], terms: &[Term<P>], key: u64) -> &'a mut u32 {
    let mut at = key as usize & (slots.len() - 1);
    while slots[at] != 0 && terms[slots[at] as usize - 1].key != key {
        at = (at + 1) & (slots.len() - 1);
    }
    &mut slots[at]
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
        let (counts, ngrams) = (statistics.word_counts(), rules.settings.ngrams.unwrap_or(1));
        self.terms.reserve(1 + tokens.len() + usize::from(ngrams - 1) * self.terms.words.len());
        if let Some(exact) = exact {
            let (key, part) = (hash::combine(field.hash, exact.into()), || Part::Tokens(vec![exact]));
            if !rules.is_raw {
                self.terms.add(counts, key, false, || P::of(field.id, part));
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
            if self.terms.add(counts, key, false, || P::of(field.id, part)) && token.is_word() {
                self.members.join(field, key, 1.0, part);
            }
        }
        let words = std::mem::take(&mut self.terms.words);
        for length in 2..=ngrams {
            for run in words.windows(length.into()) {
                let key = run.iter().fold(field.hash, |key, &word| hash::combine(key, word.into()));
                self.terms.add(counts, key, true, || P::of(field.id, || Part::Tokens(run.to_vec())));
            }
        }
        self.terms.words = words;
    }

    /// Turns the terms collected from all texts into features, and returns their scale.
    #[inline(never)]
    pub(super) fn weigh_terms(&mut self, rules: &Expander, statistics: &Statistics) -> f32 {
        if rules.is_raw {
            for term in self.terms.terms.drain(..) {
                let group = if term.is_run { Group::Pairs } else { Group::Words };
                self.groups[group as usize].push((rules.unsigned(term.key, 1.0), term.origin));
            }
            return 1.0;
        }
        let (ln_of_next, frequencies) = (&LN_OF_NEXT[..], statistics.word_counts().counts);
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
        (NORM_SQUARED / length_squared).sqrt()
    }
}
