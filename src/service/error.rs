//! Why a request failed.

use std::io;

use crate::record::{Fault, FaultCode, excerpt};

/// The result of a request.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Code {
    InvalidQuery,
    InvalidHeader,
    InvalidBody,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    UnsupportedMediaType,
    BodyStalled,
    BodyTooLarge,
    AnswerTooLarge,
    AnswersNotRead,
    Overloaded,
    ModelNotFound,
    ModelElsewhere,
    SnapshotNotFound,
    ClassNotFound,
    InvalidName,
    InvalidSpec,
    InvalidModelFile,
    TooManyModels,
    TooMuchMemory,
    ModelExists,
    Conflict,
    IdempotencyConflict,
    DiskFull,
    StorageUnavailable,
    ModelStopped,
    Recovering,
    ShuttingDown,
    /// A bad example.
    #[serde(untagged)]
    Example(FaultCode),
}

/// A failure, with a message that names the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize)]
#[error("{detail}")]
pub struct Error {
    /// The kind.
    pub code: Code,
    /// The message.
    pub detail: String,
}

impl Code {
    /// An error of this kind.
    #[cold]
    pub fn because(self, detail: impl Into<String>) -> Error {
        Error { code: self, detail: detail.into() }
    }
}

impl Error {
    pub(super) fn no_model(name: &str) -> Self {
        let name = excerpt(name);
        Code::ModelNotFound.because(format!(
            "there is no model called \"{name}\"; make it with PUT /models/{name} {{\"task\": \"binary\"}}, or see GET /models"
        ))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Code::Example(fault.code).because(fault.detail)
    }
}

/// For errors of the store. One that wraps an [`Error`] gives that back.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(inner) => return inner,
            Err(error) => error,
        };
        let is_full = matches!(
            error.kind(),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge
        );
        let code = if is_full { Code::DiskFull } else { Code::StorageUnavailable };
        code.because(format!("storage failed ({error}); try again later, under the same Idempotency-Key"))
    }
}
