//! Reads logs on one core, for their tests and for their cause, beside `grep`.
//!
//! `cargo run --release -p flakescope-ingest --example log_benchmark LOG…`

use std::{error::Error, fs::File, process::Command, time::Instant};

use flakescope_ingest::{
    Case, formats,
    normalize::{Baseline, Normalizer},
};

const ROUNDS: usize = 5;

type Reader<'a> = &'a dyn Fn(&str) -> Result<(), Box<dyn Error>>;

fn main() -> Result<(), Box<dyn Error>> {
    let logs: Vec<String> = std::env::args().skip(1).collect();
    let megabytes =
        logs.iter().map(|log| Ok(std::fs::metadata(log)?.len())).sum::<std::io::Result<u64>>()? as f64 / 1e6;
    let (normalizer, baseline) = (Normalizer::default(), Baseline::default());
    let readers: [(&str, Reader<'_>); 3] = [
        // A log with no tests in it is refused, and has been read all the same.
        ("tests", &|log| Ok(File::open(log).map(|file| drop(formats::read_log(file, &mut Vec::<Case>::new())))?)),
        ("cause", &|log| Ok(normalizer.diagnose_log(File::open(log)?, &baseline).map(drop)?)),
        ("grep", &|log| Ok(Command::new("grep").args(["-aciE", "error|fail|panic", log]).output().map(drop)?)),
    ];
    println!("{} logs, {megabytes:.0} MB, the best of {ROUNDS} rounds", logs.len());
    for (name, read) in readers {
        let mut best = f64::MAX;
        for _ in 0..ROUNDS {
            let start = Instant::now();
            logs.iter().try_for_each(|log| read(log))?;
            best = best.min(start.elapsed().as_secs_f64());
        }
        println!("{name:6} {:5.0} MB/s", megabytes / best);
    }
    Ok(())
}
