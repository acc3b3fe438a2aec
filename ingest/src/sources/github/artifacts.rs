//! Ties artifacts to jobs. An artifact names its workflow run, but neither its job nor its attempt.

use chrono::TimeDelta;

use super::{
    matrix::JobName,
    wire::{Artifact, Job},
};

/// The clocks of GitHub's services differ a little.
const SLACK: TimeDelta = TimeDelta::seconds(5);

/// The jobs that may have uploaded it, by index: one where that is clear.
pub(super) fn owners(artifact: &Artifact, jobs: &[Job]) -> Vec<usize> {
    let was_during = |start: Option<_>, end: Option<_>| match (artifact.created_at, start, end) {
        (Some(created), Some(start), end) => created + SLACK >= start && end.is_none_or(|end| created - SLACK <= end),
        _ => false,
    };
    let mut owners: Vec<usize> = (0..jobs.len()).collect();
    narrow(&mut owners, |index| was_during(jobs[index].started_at, jobs[index].completed_at));

    let words = words(&artifact.name);
    let holds = |text: &str| {
        let wanted = self::words(text);
        !wanted.is_empty() && words.windows(wanted.len()).any(|window| window == wanted)
    };
    let score = |index: usize| {
        let name = &jobs[index].name;
        let values = JobName::parse(name).values.into_iter().filter(|value| holds(value));
        let shared = self::words(name).iter().filter(|word| words.contains(word)).count();
        // By length, so that `e2e-gpu-large` goes to `GPU-large` and not to `GPU`.
        (values.map(str::len).sum::<usize>(), shared)
    };
    let best = owners.iter().map(|&index| score(index)).max();
    narrow(&mut owners, |index| Some(score(index)) == best);

    narrow(&mut owners, |index| {
        let uploads = jobs[index].steps.iter().flatten().filter(|step| step.conclusion.as_deref() != Some("skipped"));
        let mut uploads = uploads.filter(|step| {
            ["upload", "artifact", "archive"].iter().any(|word| step.name.to_lowercase().contains(word))
        });
        uploads.any(|step| was_during(step.started_at, step.completed_at))
    });
    owners
}

/// Keeps those that pass the test, unless none does.
fn narrow(owners: &mut Vec<usize>, test: impl Fn(usize) -> bool) {
    if owners.iter().any(|&index| test(index)) {
        owners.retain(|&index| test(index));
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// Whether its name suggests that losing it loses test results.
pub(super) fn is_named_like_reports(artifact: &Artifact) -> bool {
    let name = artifact.name.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_something_else = has(&["logs", "coverage", "dump", "screenshot", "video", "image", "binar"]);
    has(&["junit", "ctrf", "trx"]) || has(&["report", "result", "ginkgo", "test", "e2e"]) && !is_something_else
}
