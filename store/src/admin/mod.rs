//! Looking after a database as a whole: copying it, and removing what is no longer wanted.

mod copy;
mod remove;
mod schema;

pub use copy::Copied;
pub use remove::{Deleted, Removals};
pub use schema::{Column, Schema};
