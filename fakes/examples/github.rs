//! Usage: github RUNS JOBS_PER_RUN LATENCY_MS
//!
//! Starts a GitHub with a month of history, prints its address and a token, and stops it when the input ends.

use std::time::Duration;

use flakescope_fakes::github::{GitHub, TOKEN};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers = std::env::args().skip(1).map(|word| word.parse()).collect::<Result<Vec<u16>, _>>()?;
    let [runs, jobs, latency] = numbers[..] else { return Err("usage: github RUNS JOBS_PER_RUN LATENCY_MS".into()) };
    let github = GitHub::with_history(runs.into(), jobs.into());
    [&github.api, &github.blobs].iter().for_each(|server| server.delay(Duration::from_millis(latency.into())));
    println!("{} {TOKEN}", github.api_url());
    Ok(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop)?)
}
