//! Starts a Trino cluster for the benchmark, prints its address, and stops it when the input ends.

use flakescope_fakes::cluster::{Trino, prefix};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let trino = Trino::start(&prefix().ok_or("set TRINO_PREFIX to where trino-server is installed")?, None, false);
    println!("{}", trino.url);
    Ok(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop)?)
}
