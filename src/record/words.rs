//! Splits text into hashed tokens, in any script.
//!
//! Text is normalised (NFKC) and case-folded. A word is a run of letters, digits and marks.
//! Where a script has no spaces each character is a word, so that word pairs are its bigrams.

use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};
use caseless::Caseless;
use unicode_normalization::char::{canonical_combining_class, is_combining_mark};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};

use super::{Window, hash};

/// A longer word also counts as its first letters, which joins its inflections.
const STEM_LETTERS: usize = 5;
/// A Hangul character is a whole syllable.
const STEM_SYLLABLES: usize = 2;

/// What a [`Token`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A word. Neighbouring words form n-grams.
    Word,
    /// The start of a long word, or three letters of an alphabet written without spaces.
    Fragment,
    /// A punctuation mark, an emoji or another symbol.
    Symbol,
}

/// The hash of a piece of text, with its kind in the two low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Token(pub(super) u32);

impl Token {
    #[inline(always)]
    pub(super) fn new(text: &[u8], kind: TokenKind) -> Self {
        Self(hash::short_value(text) | kind as u32)
    }

    /// The same as the hash of a category spelled like the folded token.
    #[inline]
    pub fn hash(self) -> u32 {
        self.0 & !3
    }

    /// The word with this hash.
    pub fn word(hash: u32) -> Self {
        Self(hash | TokenKind::Word as u32)
    }

    /// Whether it is a whole word.
    #[inline]
    pub fn is_word(self) -> bool {
        self.0 & 3 == TokenKind::Word as u32
    }

    /// Whether it is a punctuation mark or another symbol.
    #[inline]
    pub fn is_symbol(self) -> bool {
        self.0 & 3 == TokenKind::Symbol as u32
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Space,
    Letter,
    Symbol,
    /// Han: a character carries a meaning of its own.
    Ideograph,
    /// Kana, Thai, Lao, Tibetan, Myanmar and Khmer: sounds, written without spaces.
    UnspacedLetter,
}

#[inline(always)]
fn classify(c: char) -> Class {
    match c {
        'a'..='z' | '0'..='9' => Class::Letter,
        '\0'..=' ' => Class::Space,
        '!'..='\x7f' => Class::Symbol,
        '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' => Class::Ideograph,
        '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' => Class::UnspacedLetter,
        _ if Traits::of(c).is_letter => Class::Letter,
        _ if c.is_whitespace() => Class::Space,
        _ => Class::Symbol,
    }
}

/// What Unicode's tables say about a character. Asking them takes ten times as long as this.
#[derive(Clone, Copy)]
struct Traits {
    is_letter: bool,
    /// What it folds to, if that is one character and no neighbour can change either.
    folded: Option<char>,
}

impl Traits {
    #[inline(always)]
    fn of(c: char) -> Self {
        const PAGE: usize = 256;
        /// Filled as their scripts turn up.
        static PAGES: [OnceLock<Box<[Traits; PAGE]>>; char::MAX as usize / PAGE + 1] = [const { OnceLock::new() }; _];
        let (page, place) = (c as usize / PAGE, c as usize % PAGE);
        let look_up = |at| Self::look_up(char::from_u32((page * PAGE + at) as u32).unwrap_or_default());
        PAGES[page].get_or_init(|| Box::new(std::array::from_fn(look_up)))[place]
    }

    fn look_up(c: char) -> Self {
        let stands_alone = is_nfkc_quick([c].into_iter()) == IsNormalized::Yes
            && canonical_combining_class(c) == 0
            && !is_invisible(c);
        let mut folded = [c].into_iter().default_case_fold();
        let folded = folded.next().filter(|_| stands_alone && folded.next().is_none());
        Self { is_letter: c.is_alphanumeric() || is_combining_mark(c), folded }
    }
}

/// Whether `text` is in normal form C.
#[inline]
pub(super) fn is_composed(text: &str) -> bool {
    text.is_ascii() || text.chars().all(|c| Traits::of(c).folded.is_some()) || unicode_normalization::is_nfc(text)
}

/// Soft hyphens, joiners, direction marks and variation selectors change only the look of text.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
}

/// Replaces `folded` with the form of `text` in which words are compared.
pub(super) fn fold(text: &str, folded: &mut String) {
    folded.clear();
    if text.is_ascii() {
        folded.push_str(text);
    } else {
        // Mostly-ASCII text pays for Unicode only in the words that need it.
        for piece in text.split_inclusive(' ') {
            let (start, visible) = (folded.len(), piece.chars().filter(|&c| !is_invisible(c)));
            if piece.is_ascii() {
                folded.push_str(piece);
                continue;
            } else if piece.chars().all(|c| Traits::of(c).folded.map(|c| folded.push(c)).is_some()) {
                continue;
            }
            folded.truncate(start);
            if is_nfkc_quick(piece.chars()) == IsNormalized::Yes {
                folded.extend(visible.default_case_fold());
            } else {
                folded.extend(visible.nfkc().default_case_fold());
            }
        }
    }
    folded.make_ascii_lowercase();
}

/// Emits the tokens of folded text, in order.
///
/// Returns whether the text is a phrase, as opposed to a code such as `a7-f3/2`.
#[inline]
pub(super) fn split(folded: &str, mut emit: impl FnMut(&[u8], TokenKind)) -> bool {
    let mut is_phrase = folded.trim_ascii().bytes().any(|byte| byte.is_ascii_whitespace());
    // Where the two unspaced letters before this one start.
    let mut earlier: [Option<usize>; 2] = [None; 2];
    let mut start = 0;
    while let Some(first) = folded[start..].chars().next() {
        if first.is_ascii_alphanumeric()
            && let Some(block) = folded.as_bytes()[start..].first_chunk()
            && let length @ 1.. = split_ascii(block, &mut emit)
        {
            (start, earlier) = (start + length, [None; 2]);
            continue;
        }
        let class = classify(first);
        let end = match class {
            Class::Letter => end_of_word(folded, start),
            _ => start + first.len_utf8(),
        };
        let token = &folded[start..end];
        match class {
            Class::Space => {}
            Class::Symbol => emit(token.as_bytes(), TokenKind::Symbol),
            Class::Letter => {
                emit(token.as_bytes(), TokenKind::Word);
                if let Some(stem) = stem(token, first) {
                    emit(stem.as_bytes(), TokenKind::Fragment);
                }
            }
            Class::Ideograph | Class::UnspacedLetter => {
                is_phrase |= start > 0;
                emit(token.as_bytes(), TokenKind::Word);
            }
        }
        if class == Class::UnspacedLetter {
            if let Some(trigram_start) = earlier[0] {
                emit(&folded.as_bytes()[trigram_start..end], TokenKind::Fragment);
            }
            earlier = [earlier[1], Some(start)];
        } else {
            earlier = [None; 2];
        }
        start = end;
    }
    is_phrase
}

/// Emits the tokens of a block up to the last that is sure to end in its ASCII. Returns their length.
#[inline(always)]
fn split_ascii(block: &[u8; 64], emit: &mut impl FnMut(&[u8], TokenKind)) -> usize {
    let between = |low: u8, high: u8| {
        let part = |at: usize| Window::at(block, at).map_or(0, |window| u64::from(window.between(low, high)) << at);
        part(0) | part(16) | part(32) | part(48)
    };
    let (letters, ascii) = (between(b'a', b'z') | between(b'0', b'9'), between(0, 0x7f));
    // All the bytes before the first that is not ASCII.
    let known = ascii & !ascii.wrapping_add(1);
    let length = (known & !letters).bit_width() as usize;
    let whole = u64::MAX.unbounded_shr(u64::BITS - length as u32);
    let mut starts = between(b'!', 0x7f) & !(letters & letters << 1) & whole;
    while starts != 0 {
        let start = starts.trailing_zeros() as usize;
        match (letters >> start).trailing_ones() as usize {
            0 => emit(&block[start..=start], TokenKind::Symbol),
            count => {
                emit(&block[start..start + count], TokenKind::Word);
                if count > STEM_LETTERS {
                    emit(&block[start..start + STEM_LETTERS], TokenKind::Fragment);
                }
            }
        }
        starts &= starts - 1;
    }
    length
}

#[inline(always)]
fn end_of_word(text: &str, start: usize) -> usize {
    let is_plain = |byte: &&u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let end = start + text.as_bytes()[start..].iter().take_while(is_plain).count();
    match text.as_bytes().get(end) {
        Some(0x80..) => end + text[end..].find(|c| classify(c) != Class::Letter).unwrap_or(text.len() - end),
        _ => end,
    }
}

#[inline(always)]
fn stem(word: &str, first: char) -> Option<&str> {
    if word.len() <= STEM_LETTERS {
        return None;
    }
    let is_hangul = ('\u{ac00}'..='\u{d7a3}').contains(&first);
    let length = if is_hangul { STEM_SYLLABLES } else { STEM_LETTERS };
    word.char_indices().nth(length).map(|(end, _)| &word[..end])
}

#[cfg(test)]
mod tests {
    use super::{TokenKind, split};

    #[test]
    fn a_long_text_has_the_tokens_of_its_short_pieces() {
        fn tokens(text: &str) -> Vec<(Vec<u8>, TokenKind)> {
            let mut tokens = Vec::new();
            split(text, |token, kind| tokens.push((token.to_vec(), kind)));
            tokens
        }
        let (mut rng, alphabet): (_, Vec<char>) =
            (fastrand::Rng::with_seed(1), "aaaaaaazzzzzz0099/:`{\x7f\t\0é退かな".chars().collect());
        for _ in 0..2000 {
            let letters = rng.usize(15..=alphabet.len());
            let piece = |_| (0..rng.usize(..20)).map(|_| alphabet[rng.usize(..letters)]).collect::<String>();
            let pieces: Vec<_> = (0..20).map(piece).collect();
            assert_eq!(tokens(&pieces.join(" ")), pieces.iter().flat_map(|piece| tokens(piece)).collect::<Vec<_>>());
        }
    }
}
