//! Ties artifacts to jobs. An artifact names its workflow run, but neither its job nor its attempt.

use chrono::TimeDelta;
use model::Time;

use super::{
    matrix::JobName,
    wire::{Artifact, Job, has_any, words},
};

/// The clocks of GitHub's services differ a little.
const SLACK: TimeDelta = TimeDelta::seconds(5);
/// An artifact larger than this is fetched only if its name, or the config, says that it holds reports.
const UNNAMED_BYTES: u64 = 32 << 20;

fn was_made_during(artifact: &Artifact, start: Option<Time>, end: Option<Time>) -> bool {
    let is_within = |(made, start): (Time, Time)| made + SLACK >= start && end.is_none_or(|end| made - SLACK <= end);
    artifact.created_at.zip(start).is_some_and(is_within)
}

/// The jobs that were running when it was uploaded, by index, or else all.
pub(super) fn running_at(artifact: &Artifact, jobs: &[Job]) -> Vec<usize> {
    let mut owners: Vec<usize> = (0..jobs.len()).collect();
    narrow(&mut owners, |index| was_made_during(artifact, jobs[index].started_at, jobs[index].completed_at));
    owners
}

/// For an artifact that no log claims: those of `owners` that its name and its time fit best.
pub(super) fn likeliest(artifact: &Artifact, mut owners: Vec<usize>, jobs: &[Job]) -> Vec<usize> {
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
        jobs[index].steps().any(|step| step.uploads() && was_made_during(artifact, step.started_at, step.completed_at))
    });
    owners
}

/// Keeps those that pass the test, unless none does.
fn narrow(owners: &mut Vec<usize>, test: impl Fn(usize) -> bool) {
    if owners.iter().any(|&index| test(index)) {
        owners.retain(|&index| test(index));
    }
}

/// False for what is large without a telling name, and for a single file of a kind that is no report.
pub(super) fn may_hold_reports(artifact: &Artifact) -> bool {
    const OTHER_KINDS: [&str; 14] =
        ["dockerbuild", "html", "htm", "png", "mp4", "webm", "pdf", "exe", "whl", "jar", "deb", "apk", "tar", "tgz"];
    let name = artifact.name.to_lowercase();
    let kind = name.trim_end_matches(".gz").rsplit_once('.').map(|(_, kind)| kind);
    kind.is_none_or(|kind| !OTHER_KINDS.contains(&kind))
        && (artifact.size_in_bytes <= UNNAMED_BYTES || is_named_like_reports(artifact))
}

/// Whether its name suggests that losing it loses test results.
pub(super) fn is_named_like_reports(artifact: &Artifact) -> bool {
    let has = |words: &[&str]| has_any(&artifact.name, words);
    let is_something_else = has(&["logs", "coverage", "dump", "screenshot", "video", "image", "binar"]);
    has(&["junit", "ctrf", "trx"]) || has(&["report", "result", "ginkgo", "test", "e2e"]) && !is_something_else
}
