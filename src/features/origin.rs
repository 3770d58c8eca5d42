//! Where in a record a feature came from. Explanations ask; learning and predicting do not.

use crate::record::FieldId;

/// The part of a field's value that makes a feature.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// The field as a quantity, or one of its bins.
    Quantity,
    /// The same, for one position of a vector.
    Position(usize),
    /// A category or a word, or a run of words, by their hashes.
    Tokens(Vec<u32>),
}

/// What [`super::Expansion`] keeps beside each feature.
pub trait Provenance: Clone + Default {
    /// False if there is nothing to keep.
    const IS_KEPT: bool = true;

    /// A feature of one field.
    fn of(field: FieldId, part: impl FnOnce() -> Part) -> Self;
    /// The cross of two features.
    fn crossed(&self, other: &Self) -> Self;
}

/// Keeps nothing, and compiles to nothing.
impl Provenance for () {
    const IS_KEPT: bool = false;

    #[inline(always)]
    fn of(_: FieldId, _: impl FnOnce() -> Part) {}
    #[inline(always)]
    fn crossed(&self, _: &Self) {}
}

/// The parts of a feature: none for the bias, and several for a cross.
pub type Origin = Vec<(FieldId, Part)>;

impl Provenance for Origin {
    fn of(field: FieldId, part: impl FnOnce() -> Part) -> Self {
        vec![(field, part())]
    }

    fn crossed(&self, other: &Self) -> Self {
        [&self[..], other].concat()
    }
}
