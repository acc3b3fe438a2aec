//! The `flakescope` binary. Each of its three doors, `cli`, `http` and `mcp`, parses, calls the service and renders.

mod backend;
mod cli;
mod config;
mod csv;
mod demo;
mod filter;
mod http;
mod mcp;
mod questions;
mod run_args;
mod services;

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use service::queries::Views;
use store::Address;

use self::{
    backend::{Backend, Server},
    cli::{Cli, Command, Exit},
    services::Services,
};

const DEFAULT_DATABASE: &str = "flakescope.db";

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::from_environment();
    let logs = cli.log_format.start();
    run(cli).await.unwrap_or_else(|error| logs.tell_of(&error)).into()
}

async fn run(cli: Cli) -> Result<Exit> {
    let (config, is_resident) = (cli.load_config()?, matches!(cli.command, Command::Serve(_) | Command::Mcp));
    // A database that is named goes before a server, whose address a CI job may have only for its uploads.
    let (is_named, address) = (cli.db.is_some(), cli.db.unwrap_or(Address::Sqlite(DEFAULT_DATABASE.into())));
    let services = Services::new(config, address, cli.project, is_resident);
    let Services { views, triage, .. } = &services;
    let backend = || {
        // A window's limit protects a server, and a command only has itself to hold up.
        let mut views = Views::clone(views);
        views.max_days = if is_resident { views.max_days } else { u32::MAX };
        let server = if is_named { None } else { Server::from_environment()? };
        Ok(server.map_or_else(|| Backend::Database { views: views.into(), triage: triage.clone() }, Backend::Server))
    };
    let exit = match cli.command {
        Command::Serve(args) => http::serve(&services, &args.listen, false).await.map(|()| Exit::Yes),
        Command::Mcp => mcp::serve(backend()?, views.project.clone(), views.max_days).await.map(|()| Exit::Yes),
        Command::Demo(args) => serve_demo(&args.listen).await.map(|()| Exit::Yes),
        Command::Completions { shell } => Cli::print_completions(shell),
        Command::Once(command) => command.run(&services, &backend, cli.format).await,
    };
    // A command that gave up may have left a query behind, which is not worth waiting for.
    let patience = if exit.is_ok() { Duration::MAX } else { Duration::from_secs(1) };
    let _ = tokio::time::timeout(patience, services.queries.database.close()).await;
    exit
}

async fn serve_demo(listen: &str) -> Result<()> {
    let (services, _folder) = demo::simulate().await?;
    let served = http::serve(&services, listen, true).await;
    services.queries.database.close().await;
    served
}
