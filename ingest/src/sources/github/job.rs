//! One attempt of one job: its steps, its artifacts and its log.

use std::io::Seek;

use model::{Dimension, Phase, Problem, Run, RunOutcome, Time, Trigger};
use remote::Download;

use super::{
    artifacts::is_named_like_reports,
    matrix::{JobName, Keys, inputs_in},
    stops_everything,
    wire::{Artifact, Job, Step},
    workflow_run::Reader,
};
use crate::{
    console::{printable, split_stamp},
    formats,
    normalize::{Want, known_region},
    sources::{
        Error, Message, blocking,
        draft::{Draft, Expect},
        tree::{Excerpt, Tree},
    },
    time::{self, parse_time},
};

const ARTIFACT_BYTES: u64 = 1 << 30;
const LOG_BYTES: u64 = 512 << 20;
/// Enough for the inputs and the first steps' variables.
const LOG_START_BYTES: u64 = 256 << 10;
const LOG: &str = "build-log.txt";

pub(super) struct Task<'a> {
    pub(super) run: Run,
    pub(super) job: &'a Job,
    pub(super) artifacts: Vec<Artifact>,
    /// Reports that could be this job's were kept on the workflow run.
    pub(super) may_have_lost_reports: bool,
    pub(super) keys: &'a Keys,
}

/// True once it is stored for good.
pub(super) async fn read(reader: &Reader<'_>, task: Task<'_>) -> Result<bool, Error> {
    let Task { mut run, job, artifacts, may_have_lost_reports, keys } = task;
    run.started = job.started_at.unwrap_or(run.started);
    run.duration_s = seconds_between(job.started_at, job.completed_at);
    run.url = job.html_url.clone().or(run.url);
    run.steps = steps(job)
        .map(|step| model::Step {
            text: step.name.clone(),
            duration_s: seconds_between(step.started_at, step.completed_at),
            limit_s: None,
            failed: has_failed(step),
        })
        .collect();
    let log_place = run.url.clone().unwrap_or_else(|| format!("the log of {}", job.name));
    let mut draft = reader.feed.begin(run);
    let mut trees = Vec::new();
    for artifact in &artifacts {
        let tree;
        (draft, tree) = read_artifact(reader, draft, artifact).await?;
        trees.extend(tree);
    }

    // The log's start is read even for a job that passed: a region that only failed jobs showed would give no rate.
    let has_no_results = !draft.has_cases() && !may_have_lost_reports;
    let path = format!("actions/jobs/{}/logs", job.id);
    let log = match has_no_results || job.conclusion.as_deref() != Some("success") {
        true => reader.github.download(&path, LOG_BYTES).await,
        false => reader.github.download_start(&path, LOG_START_BYTES).await,
    };
    let mut log = match log {
        Ok(log) => Some(log),
        Err(error) if stops_everything(&error) => return Err(error.into()),
        // A job that never got a runner has no log.
        Err(error) if error.is_final() && steps(job).next().is_none() => None,
        Err(error) => {
            draft.out_of_reach(&error, has_no_results);
            None
        }
    };
    let start = log.as_mut().and_then(|log| Excerpt::of(log, Want::Head(LOG_START_BYTES)).ok());
    let start = start.map(|start| String::from_utf8_lossy(&start.bytes).into_owned()).unwrap_or_default();
    add_dimensions(&mut draft, job, &reader.options.matrix, keys, &inputs_in(&start));

    let job = job.clone();
    let finish = move || {
        if let Some(log) = log.as_mut().filter(|_| has_no_results) {
            let reading = log.rewind().map_err(Into::into).and_then(|()| formats::read_log(log, &mut draft));
            draft.account_for(&log_place, reading, Expect::Anything);
        }
        if !may_have_lost_reports {
            conclude(&mut draft, &job, &mut log);
        } else {
            draft.gap(Problem::new(&log_place, "an artifact's reports could be this job's or another's"));
            draft.conclude(Some(verdict(&job, None)));
        }
        trees.iter_mut().for_each(|tree| draft.evidence_in(tree));
        for (path, want) in draft.builder.wanted([LOG]) {
            excerpt(&mut log, want).inspect(|excerpt| draft.evidence(path, Some(&log_place), excerpt));
        }
        draft.finish()
    };
    let record = blocking(finish).await?;
    let is_settled = !record.run.provisional;
    reader.feed.send(record.into()).await?;
    Ok(is_settled)
}

/// Keeps the reports that no one job can be given on the workflow run. Says whether all could be fetched, and which
/// of the artifacts held reports.
pub(super) async fn read_unowned(
    reader: &Reader<'_>,
    mut run: Run,
    artifacts: &[Artifact],
) -> Result<(bool, Vec<u64>), Error> {
    // Its reports mix jobs and attempts, so its outcome is nobody's verdict on a branch.
    if run.trigger == Trigger::Branch && artifacts.iter().filter(|artifact| is_named_like_reports(artifact)).count() > 1
    {
        run.trigger = Trigger::Other;
    }
    let (mut draft, mut held_reports) = (reader.feed.begin(run), Vec::new());
    for artifact in artifacts {
        let before = draft.report_count();
        draft = read_artifact(reader, draft, artifact).await?.0;
        if draft.report_count() > before {
            let what = "no one job matches its name and time, so its results stay on the workflow run. \
                        Put the matrix values in the artifact's name";
            draft.problem(Problem::new(place(reader, artifact), what));
            held_reports.push(artifact.id);
        }
    }
    let is_whole = !draft.run().provisional;
    if held_reports.is_empty() {
        for problem in std::mem::take(&mut draft.run().problems) {
            reader.feed.send(Message::Problem(problem)).await?;
        }
    } else {
        draft.conclude(None);
        reader.feed.send(draft.finish().into()).await?;
    }
    Ok((is_whole, held_reports))
}

fn place(reader: &Reader<'_>, artifact: &Artifact) -> String {
    format!("{} artifact {} ({})", reader.github.repository(), artifact.id, artifact.name)
}

async fn read_artifact(
    reader: &Reader<'_>,
    mut draft: Draft,
    artifact: &Artifact,
) -> Result<(Draft, Option<Tree>), Error> {
    let place = place(reader, artifact);
    let holds_results = is_named_like_reports(artifact) || !reader.options.artifacts.is_empty();
    let lost =
        move |draft: &mut Draft, problem| if holds_results { draft.gap(problem) } else { draft.problem(problem) };
    if artifact.expired {
        lost(&mut draft, Problem::new(place, "the artifact has expired"));
        return Ok((draft, None));
    }
    let bytes = match reader.github.download(&format!("actions/artifacts/{}/zip", artifact.id), ARTIFACT_BYTES).await {
        Ok(bytes) => bytes,
        Err(error) if stops_everything(&error) => return Err(error.into()),
        Err(error) => {
            draft.out_of_reach(&remote::Error { place, ..error }, holds_results);
            return Ok((draft, None));
        }
    };
    let is_one_file = artifact.name.ends_with(".xml") || artifact.name.ends_with(".json");
    blocking(move || {
        let mut bytes = bytes;
        // An artifact that was uploaded without archiving is the file itself.
        if is_one_file
            && Excerpt::of(&mut bytes, Want::Head(2)).is_ok_and(|head| head.bytes != b"PK")
            && bytes.rewind().is_ok()
        {
            draft.report(&place, bytes, Expect::Document);
            return (draft, None);
        }
        let mut tree = Tree::zip(&place, bytes).map_err(|problem| lost(&mut draft, problem)).ok();
        tree.iter_mut().for_each(|tree| draft.reports_in(tree));
        (draft, tree)
    })
    .await
}

fn add_dimensions(draft: &mut Draft, job: &Job, configured: &[String], keys: &Keys, inputs: &[(&str, &str)]) {
    for (position, value) in JobName::parse(&job.name).values.into_iter().enumerate() {
        let of_input = || inputs.iter().find(|(_, given)| *given == value).map(|(key, _)| *key);
        let key = configured.get(position).map(String::as_str).or_else(|| keys.of(value)).or_else(of_input);
        let dimension = Dimension::new(value, "job name");
        if key == Some("region") || known_region(value).is_some() && draft.run().region.is_none() {
            draft.run().region = Some(dimension);
        } else {
            draft.builder.fact("matrix", key.unwrap_or_default(), value);
            draft.run().dimensions.insert(key.map_or(format!("matrix{}", position + 1), String::from), dimension);
        }
    }
    for (key, value) in inputs {
        draft.builder.fact("workflow input", key, value);
    }
}

fn steps(job: &Job) -> impl Iterator<Item = &Step> {
    job.steps.iter().flatten().filter(|step| step.conclusion.as_deref() != Some("skipped") && step.started_at.is_some())
}

fn has_failed(step: &Step) -> bool {
    matches!(step.conclusion.as_deref(), Some("failure" | "timed_out"))
}

fn seconds_between(start: Option<Time>, end: Option<Time>) -> Option<f64> {
    time::seconds_between(start?, end?)
}

fn excerpt(log: &mut Option<Download>, want: Want) -> Option<Excerpt> {
    let log = log.as_mut()?;
    log.rewind().and_then(|()| Excerpt::of(log, want)).ok()
}

/// GitHub calls a job that ran out of time cancelled, and only its log tells that from one that was stopped.
fn verdict(job: &Job, overrun: Option<&str>) -> RunOutcome {
    match job.conclusion.as_deref() {
        Some("success") => RunOutcome::Passed,
        Some("failure" | "timed_out") => RunOutcome::Failed,
        Some("cancelled") if overrun.is_some() => RunOutcome::Failed,
        Some("cancelled") => RunOutcome::Aborted,
        _ => RunOutcome::Unknown,
    }
}

fn conclude(draft: &mut Draft, job: &Job, log: &mut Option<Download>) {
    let tail = excerpt(log, Want::Tail(8 << 20)).filter(|_| job.conclusion.as_deref() != Some("success"));
    let tail = tail.map(|tail| String::from_utf8_lossy(&tail.bytes).into_owned()).unwrap_or_default();
    let overrun = tail.lines().find(|line| line.contains("exceeded the maximum execution time"));
    let overrun = overrun.map(|line| line.split_once("##[error]").map_or(line, |(_, text)| text));
    let verdict = verdict(job, overrun);
    // Where tests failed, the failed step is only their echo.
    if verdict == RunOutcome::Failed && !draft.has_failure() {
        let stopped = |step: &&Step| has_failed(step) || matches!(step.conclusion.as_deref(), Some("cancelled") | None);
        let step = steps(job).find(stopped);
        let is_cleanup = |step: &Step| {
            let name = step.name.to_lowercase();
            ["clean", "delete", "destroy", "tear", "post ", "upload", "dump"].iter().any(|word| name.contains(word))
        };
        let phase = match draft.has_cases() {
            false => Phase::Setup,
            true if step.is_some_and(is_cleanup) => Phase::Cleanup,
            true => Phase::Body,
        };
        let printed = step.and_then(|step| last_words(&tail, step));
        let timed_out = (job.conclusion.as_deref() == Some("timed_out")).then_some("The job timed out");
        // No step fails where the runner itself is lost.
        let lost = step.is_none_or(|step| step.conclusion.is_none()) && log.is_none() && !draft.run().provisional;
        let lost = lost.then_some("The runner lost communication with the server, or never started the job");
        draft.job_failure(
            phase,
            step.map(|step| step.name.as_str()),
            overrun.or(printed.as_deref()).or(timed_out).or(lost),
        );
    }
    draft.conclude(Some(verdict));
}

/// What a step printed just before it failed. The end of the log is no guide: it is the cleanup that came after.
fn last_words(log: &str, step: &Step) -> Option<String> {
    const LINES: usize = 12;
    let lines: Vec<_> = log.lines().map(split_stamp).map(|(stamp, text)| (stamp.and_then(parse_time), text)).collect();
    let is_error = |(time, text): &(Option<Time>, &str)| {
        text.starts_with("##[error]") && time.is_none_or(|time| Some(time) >= step.started_at)
    };
    let error = lines.iter().position(is_error)?;
    let own = lines[error].1.trim_start_matches("##[error]");
    if !own.starts_with("Process completed with exit code") {
        return Some(own.into());
    }
    let printed = lines[..error].iter().rev().map(|(_, text)| *text).take_while(|text| !text.starts_with("##["));
    let mut printed: Vec<&str> = printed.filter(|text| !text.trim().is_empty()).take(LINES).collect();
    printed.reverse();
    // From the first line that speaks of an error, since progress lines before it differ from run to run.
    let speaks =
        |text: &&str| ["error", "fail", "fatal", "timed out"].iter().any(|word| text.to_lowercase().contains(word));
    let first = printed.iter().position(speaks).unwrap_or(printed.len().saturating_sub(1));
    Some(if printed.is_empty() { own.into() } else { printable(&printed[first..].join("\n")).into() })
}
