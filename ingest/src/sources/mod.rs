//! The places that runs come from.
