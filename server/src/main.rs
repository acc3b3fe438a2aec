//! The `flakescope` binary: command line, config, routes and background work. It wires; the rules are in the libraries.

mod admin;
mod app;
mod ask;
mod bots;
mod cli;
mod config;
mod demo;
mod failures;
mod filter;
mod http;
mod mcp;
mod output;
mod runs;
mod sources;

use std::process::ExitCode;

use cli::Cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    ExitCode::from(Cli::from_environment().run().await as u8)
}
