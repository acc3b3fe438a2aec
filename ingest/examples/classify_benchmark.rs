//! Redacts, classifies and clusters 250,000 failures of about 1 kB, and times the path of a plain pass.
//!
//! `cargo run --release -p flakescope-ingest --example classify_benchmark [COUNT]`

use std::{collections::HashSet, sync::Arc, time::Instant};

use flakescope_ingest::{
    Case,
    normalize::{Clusters, Normalizer},
};
use model::{Failure, Outcome, Run};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rayon::prelude::*;

const ERRORS: [&str; 8] = [
    r#"Code="SkuNotAvailable" Message="Standard_NC6 is currently not available in location 'westus3' for NAME""#,
    "operation error EC2: RunInstances, api error InsufficientInstanceCapacity: no p3.2xlarge in us-east-2a for NAME",
    "googleapi: Error 403: Quota 'CPUS' exceeded. Limit: 24.0 in region europe-west4 for NAME",
    "Timed out after 1200.001s.\nTimed out waiting for 3 nodes of NAME to be ready\nExpected\n    <int>: 2\nto equal\n    <int>: 3",
    r#"Get "https://NAME.example.test:6443/api?timeout=32s&token=0123456789abcdef": dial tcp 192.0.2.7:6443: i/o timeout"#,
    r#"Operation cannot be fulfilled on machinepools "NAME": the object has been modified"#,
    "Expected\n    <string>: NAME\nto have prefix\n    <string>: ready",
    "exit status 1 from the script of NAME",
];
const WORDS: [&str; 12] = [
    "disk", "route", "subnet", "image", "identity", "gateway", "record", "policy", "volume", "address", "pool", "role",
];

/// One of 8 errors behind one of 1,728 chains of wrappers, with fresh names and times.
fn message(seed: u64) -> String {
    let mut rng = StdRng::seed_from_u64(seed);
    let name = format!("shop-e2e-{:06x}-md-0", rng.random::<u32>() >> 8);
    let [a, b, c] = [(); 3].map(|()| WORDS[rng.random_range(0..WORDS.len())]);
    let error = ERRORS[rng.random_range(0..ERRORS.len())].replace("NAME", &name);
    let mut text = format!("failed to reconcile {a}: failed to update {b}: failed to create {c}: {error}\n");
    for word in WORDS.iter().take(7) {
        let (second, id) = (rng.random_range(10..60), rng.random::<u64>());
        text += &format!(
            "I0705 14:03:{second}.125 {word}.go:{second}] \"Reconciling the {word}\" cluster=\"{name}\" request=\"{id:016x}\"\n"
        );
    }
    text
}

fn main() {
    let count = std::env::args().nth(1).and_then(|count| count.parse().ok()).unwrap_or(250_000);
    let messages: Vec<String> = (0..count).into_par_iter().map(message).collect();
    let bytes = messages.iter().map(String::len).sum::<usize>() / messages.len().max(1);

    let began = Instant::now();
    let (normalizer, mut clusters) = (Arc::new(Normalizer::default()), Clusters::default());
    let mut failures: Vec<Failure> =
        messages.into_iter().map(|message| Failure { message, ..Failure::default() }).collect();
    failures.par_iter_mut().for_each(|failure| normalizer.reclassify(failure));
    let signatures = failures.iter_mut().filter_map(|failure| clusters.assign(failure)).count();
    let seconds = began.elapsed().as_secs_f64();
    let groups = failures.iter().map(Failure::cluster_id).collect::<HashSet<_>>().len();
    let threads = rayon::current_num_threads();
    println!(
        "{count} failures of {bytes} bytes in {seconds:.2} s on {threads} threads: {signatures} signatures, {groups} clusters"
    );

    let suite: Arc<str> = "e2e".into();
    let pass = |n| Case {
        suite: suite.clone(),
        classname: suite.clone(),
        name: format!("[It] [sig-apps] Feature {n} should keep working after an update of its cluster [Conformance]"),
        outcome: Outcome::Passed,
        duration_s: Some(1.0),
        detail: None,
    };
    let cases: Vec<Case> = (0..5000).map(pass).collect();
    let one_run = |_| {
        let (cases, began) = (cases.clone(), Instant::now());
        let mut builder = normalizer.begin(Run::default());
        cases.into_iter().for_each(|case| builder.case(case));
        let results = builder.finish().results.len();
        began.elapsed().as_nanos() / results as u128
    };
    let mut times: Vec<u128> = (0..201).map(one_run).collect();
    let first = times[0];
    times.sort_unstable();
    println!("a plain pass takes {} ns (median of 201 runs), and {first} ns when its name is new", times[100]);
}
