//! The pages, the API and the MCP tools, through the binary.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod api;
mod browser;
mod calm;
mod history;
mod load;
mod mcp;
mod pages;
mod reach;
mod service;
