//! Event in, comment out: the bots, through the built binary, against a fake GitHub.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

#[path = "../support/mod.rs"]
mod support;

mod annotate;
mod comments;
mod issues;
mod notifications;
mod replicas;
mod scene;
mod verdicts;
