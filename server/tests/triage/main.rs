//! Signing in, owning a cause and seeing it through, with the built binary.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod browser;
mod causes;
mod fixes;
mod provider;
mod remote;
mod rules;
mod shop;
mod sign_in;
