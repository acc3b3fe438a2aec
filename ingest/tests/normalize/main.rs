//! From raw cases and artifacts to a run's record.
#![allow(clippy::unwrap_used)]

mod causes;
mod classify;
mod hostile;
mod identity;
mod redaction;
mod regions;
mod signatures;
mod steps;

use std::sync::{Arc, LazyLock};

use flakescope_ingest::{
    Case, CaseDetail,
    normalize::{Artifact, Normalizer, RunBuilder, Want},
};
use model::{Detail, Failure, Outcome, Run, RunOutcome, RunRecord};

static BUILT_IN: LazyLock<Arc<Normalizer>> = LazyLock::new(Arc::default);

const NOT_TRUE: &str = "Expected\n    <bool>: false\nto be true";

fn configured(settings: &str) -> Arc<Normalizer> {
    Arc::new(Normalizer::new(toml::from_str(settings).unwrap()))
}

fn case(name: &str, outcome: Outcome) -> Case {
    Case { suite: "e2e".into(), classname: "e2e".into(), name: name.into(), outcome, duration_s: None, detail: None }
}

fn passed(name: &str, output: &str) -> Case {
    let detail = CaseDetail { output: output.into(), ..CaseDetail::default() };
    Case { detail: Some(Box::new(detail)), ..case(name, Outcome::Passed) }
}

fn failed(name: &str, message: &str, output: &str) -> Case {
    let detail = CaseDetail { message: Some(message.into()), output: output.into(), ..CaseDetail::default() };
    Case { detail: Some(Box::new(detail)), ..case(name, Outcome::Failed) }
}

/// A spec that makes a cluster in its own namespace between 10:00 and 10:20, and times out unless it passes.
fn spec(namespace: &str, outcome: Outcome, logged: &str) -> Case {
    let message = format!("Timed out after 1200.001s.\n{NOT_TRUE}");
    let failure = format!("[FAILED] {message}\nIn [It] at: /src/wait.go:9 @ 03/04/26 10:20:00.001\n");
    let output = format!(
        "> Enter [It] works - /src/e2e_test.go:5 @ 03/04/26 10:00:00\n\
         STEP: Creating namespace \"{namespace}\" for hosting the cluster - /src/e2e_test.go:6 @ 03/04/26 10:00:00\n\
         STEP: Waiting for the nodes of {namespace}-main to exist - /src/wait.go:7 @ 03/04/26 10:00:00\n\
         {logged}\n{}< Exit [It] works - /src/e2e_test.go:5 @ 03/04/26 10:20:00.002 (20m0.002s)\n",
        if outcome == Outcome::Failed { &failure } else { "" }
    );
    if outcome == Outcome::Failed { failed(namespace, &message, &output) } else { passed(namespace, &output) }
}

fn begin(cases: impl IntoIterator<Item = Case>) -> RunBuilder {
    let mut builder = BUILT_IN.begin(Run { outcome: RunOutcome::Failed, ..Run::default() });
    cases.into_iter().for_each(|case| builder.case(case));
    builder
}

/// Hands over what the builder asks for, as a source does.
fn finish(mut builder: RunBuilder, files: &[(&str, &str)]) -> RunRecord {
    for (path, want) in builder.wanted(files.iter().map(|(path, _)| *path)) {
        let all = files.iter().find(|file| file.0 == path).unwrap().1.as_bytes();
        let range = match want {
            Want::Head(most) => 0..all.len().min(most as usize),
            Want::Tail(most) => all.len().saturating_sub(most as usize)..all.len(),
        };
        let url = format!("https://ci.example/{path}");
        builder.artifact(Artifact { path, url: Some(&url), from_start: range.start == 0, bytes: &all[range] });
    }
    builder.finish()
}

fn detail(record: &RunRecord, index: usize) -> &Detail {
    record.results[index].detail.as_ref().unwrap()
}

fn failure(record: &RunRecord, index: usize) -> &Failure {
    detail(record, index).failure.as_ref().unwrap()
}
