//! `samples/go-test.*` and `samples/ginkgo-v1.*` are the output of those tools. The others are written to their formats.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

mod damage;
mod junit;
mod others;

use flakescope_ingest::{
    Case,
    formats::{self, Reading, Sink},
};

#[derive(Debug, Default)]
struct Found {
    cases: Vec<Case>,
    lone_failures: Vec<String>,
    suite_failures: Vec<String>,
}

impl Sink for Found {
    fn case(&mut self, case: Case) {
        self.cases.push(case);
    }

    fn lone_failure(&mut self, case: Case) {
        self.lone_failures.push(case.name);
    }

    fn suite_failure(&mut self, message: &str) {
        self.suite_failures.push(message.into());
    }
}

impl Found {
    /// `OUTCOME NAME[ (SECONDS)][: MESSAGE]` for each case.
    fn lines(&self) -> Vec<String> {
        let line = |case: &Case| {
            let detail = case.detail.clone().unwrap_or_default();
            let message = detail.message.or(Some(detail.trace).filter(|trace| !trace.is_empty()));
            let seconds = case.duration_s.map(|seconds| format!(" ({seconds})")).unwrap_or_default();
            format!(
                "{} {}{seconds}{}",
                case.outcome,
                case.name,
                message.map(|text| format!(": {text}")).unwrap_or_default()
            )
        };
        self.cases.iter().map(line).collect()
    }

    fn output(&self, index: usize) -> &str {
        &self.cases[index].detail.as_ref().unwrap().output
    }
}

#[track_caller]
fn read(bytes: impl AsRef<[u8]>) -> (Found, Reading) {
    let mut found = Found::default();
    let reading = formats::read(bytes.as_ref(), &mut found).unwrap();
    (found, reading)
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/formats/samples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
