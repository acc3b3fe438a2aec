//! `flakescope ready`: a health check for an image that has no other program.

use anyhow::{Context, Result};
use remote::{Http, Policy, Request};

use super::{ServeArgs, output::Exit};

pub(super) async fn run(ServeArgs { listen }: &ServeArgs) -> Result<Exit> {
    let address = listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:");
    let url = format!("http://{address}/readyz").parse().context("--listen takes HOST:PORT")?;
    let answer = Http::new(Policy { retries: 0, ..Policy::default() })?.send(&Request::get(url)).await;
    Ok(answer.inspect_err(|error| eprintln!("{error}")).map_or(Exit::No, |_| Exit::Yes))
}
