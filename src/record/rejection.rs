//! Why an example was refused.

use serde::Serialize;

/// The stable, machine-readable kind of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&'static str")]
#[allow(missing_docs)]
pub enum FaultCode {
    InvalidJson,
    InvalidUtf8,
    InvalidExample,
    InvalidWeight,
    MissingLabel,
    InvalidLabel,
    TooManyClasses,
    LineTooLong,
    NestingTooDeep,
    TooManyFeatures,
    InvalidTable,
    MissingId,
    UnknownId,
    AlreadyLabelled,
    DuplicateId,
    PendingFull,
}

impl From<FaultCode> for &'static str {
    fn from(code: FaultCode) -> Self {
        match code {
            FaultCode::InvalidJson => "invalid_json",
            FaultCode::InvalidUtf8 => "invalid_utf8",
            FaultCode::InvalidExample => "invalid_example",
            FaultCode::InvalidWeight => "invalid_weight",
            FaultCode::MissingLabel => "missing_label",
            FaultCode::InvalidLabel => "invalid_label",
            FaultCode::TooManyClasses => "too_many_classes",
            FaultCode::LineTooLong => "line_too_long",
            FaultCode::NestingTooDeep => "nesting_too_deep",
            FaultCode::TooManyFeatures => "too_many_features",
            FaultCode::InvalidTable => "invalid_table",
            FaultCode::MissingId => "missing_id",
            FaultCode::UnknownId => "unknown_id",
            FaultCode::AlreadyLabelled => "already_labelled",
            FaultCode::DuplicateId => "duplicate_id",
            FaultCode::PendingFull => "pending_full",
        }
    }
}

/// What is wrong with one example.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{detail}")]
pub struct Fault {
    /// The kind of fault.
    pub code: FaultCode,
    /// Names the field, the cause and the remedy.
    pub detail: String,
}

impl Fault {
    /// A fault of the given kind.
    #[cold]
    pub fn new(code: FaultCode, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into() }
    }

    /// Says which item of an array, from 1, the fault is in.
    pub fn in_item(self, item: u64) -> Self {
        Self { detail: format!("item {item} (index {}): {}", item - 1, self.detail), ..self }
    }

    /// Places the fault on a line.
    pub fn at(self, line: u64) -> Rejection {
        Rejection { line, fault: self }
    }
}

/// A fault and where it is.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct Rejection {
    /// The line of a stream or the item of an array, from 1.
    pub line: u64,
    /// What is wrong there.
    #[serde(flatten)]
    pub fault: Fault,
}

/// The start of a user's text, short and free of control characters, for use in a message.
pub fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 80;
    let printable = |c: char| if c.is_control() { '\u{fffd}' } else { c };
    let mut chars = text.chars();
    let mut start: String = chars.by_ref().take(MAX_CHARS).map(printable).collect();
    if chars.next().is_some() {
        start.push('…');
    }
    start
}
