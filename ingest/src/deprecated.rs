//! Released names that have a successor.

#[deprecated = "use `RunSender`"]
pub type Feed = crate::sources::RunSender;
