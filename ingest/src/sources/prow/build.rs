//! The steps of reading a build that are the same in a folder and in a bucket.

use chrono::TimeDelta;
use model::{Phase, Problem, RunKey, RunOutcome, Time};

use super::metadata::{Metadata, snowflake_time};
use crate::sources::{
    RunSender,
    open_run::OpenRun,
    tree::{self, Expect},
};

/// A build without an end that started longer ago than this was lost.
pub(super) const LONGEST_BUILD: TimeDelta = TimeDelta::hours(24);

/// The key that a build's path gives: it ends in `JOB/BUILD`.
pub(super) fn key(sender: &RunSender, path: &str) -> RunKey {
    let mut parts = path.rsplit('/');
    let build = parts.next().unwrap_or_default();
    sender.key(parts.next().unwrap_or_default(), build, 1)
}

pub(super) fn start(metadata: &Metadata, key: &RunKey) -> Option<Time> {
    metadata.start().or_else(|| snowflake_time(&key.build)).or_else(|| metadata.end())
}

pub(super) fn begin(sender: &RunSender, key: RunKey, path: &str, started: Time, metadata: &Metadata) -> OpenRun {
    let mut open = sender.begin(metadata.run(key, path, started));
    for (file, key, value) in metadata.facts() {
        open.builder.fact(file, key, value);
    }
    metadata.problems.iter().for_each(|problem| open.problem(problem.clone()));
    open
}

/// A build's reports, by their paths within it. JSON reports count only where there is no XML, which repeats them.
pub(super) fn reports<'p>(paths: impl Iterator<Item = &'p str>) -> Vec<(&'p str, Expect)> {
    let (mut xml, mut json) = (Vec::new(), Vec::new());
    for path in paths.filter(|path| path.starts_with("artifacts/")) {
        match tree::expectation(path) {
            Some(Expect::Report) => xml.push((path, Expect::Report)),
            Some(expect) if !tree::is_xml(path) && is_json_report(&tree::plain_name(path)) => json.push((path, expect)),
            _ => {}
        }
    }
    if xml.is_empty() { json } else { xml }
}

fn is_json_report(name: &str) -> bool {
    name.ends_with("report.json") || ["ginkgo", "ctrf", "gotest", "go-test"].iter().any(|word| name.contains(word))
}

/// A superset of [`reports`], as the end of a GCS glob.
pub(super) const REPORTS_GLOB: &str =
    "artifacts/**{.xml,.trx,.xml.gz,.trx.gz,report.json,report.json.gz,ginkgo*.json*,ctrf*.json*,go*test*.json*}";

pub(super) fn conclude(sender: &RunSender, open: &mut OpenRun, place: &str, metadata: &Metadata) {
    let verdict = metadata.verdict();
    let is_overdue = sender.now - open.run().started > LONGEST_BUILD;
    open.run().provisional |= verdict.is_none() || !metadata.is_complete() && !is_overdue;
    if verdict.is_none() && is_overdue {
        open.problem(Problem::new(place, "the build never finished"));
    }
    if let (Some(RunOutcome::Failed), Some(description)) = (verdict, metadata.pod_failure()) {
        let phase = if open.has_cases() { Phase::Body } else { Phase::Setup };
        open.builder.job_failure(phase, None, Some(description));
    }
    open.conclude(verdict.or(Some(RunOutcome::Unknown)));
}
