//! Hashed tables: the sharded weight table, and the lazily backed array under it.

mod cells;
mod paged;
mod sharded;
mod table;

pub use cells::{Cells, CellsMut, Feature};
pub use paged::{Frozen, Paged};
pub use table::{MAX_ROW_CELLS, Table};
