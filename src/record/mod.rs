//! Examples in hashed form: what every format decodes to, and what the log stores.
//!
//! A record does not depend on any model's spec, and holds no feature text: only field names,
//! numbers and hashes. Stored models depend on the hash and on the tokenizer, so a change to
//! either is a change of file format.

mod batch;
mod builder;
mod column;
mod date;
mod encoding;
pub mod hash;
mod key_set;
mod number;
mod rejection;
mod row;
mod window;
mod words;

pub use batch::{Batch, FieldId, Item};
pub use builder::{BatchBuilder, RowHeader};
pub use encoding::{Malformed, Reader, put_bytes};
pub use key_set::KeySet;
pub use number::{Number, spells_number};
pub use rejection::{Fault, FaultCode, Rejection, excerpt};
pub use row::{Lists, Row, Value, Vector};
pub use window::Window;
pub use words::{Token, TokenKind};
