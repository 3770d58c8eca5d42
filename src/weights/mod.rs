//! Hashed tables: the sharded weight table, and the lazily backed array under it.

mod paged;
mod sharded;
mod table;

pub use paged::{Frozen, Paged};
pub use table::{Cells, CellsMut, Feature, MAX_ROW_CELLS, Table};
