//! One attempt of one job: its steps, its artifacts and its log.

use std::io::{Seek, SeekFrom};

use model::{Dimension, Part, Phase, Problem, Reports, Run, RunOutcome, RunRecord, Trigger};

use super::{
    artifacts::is_named_like_reports,
    definition::Definition,
    ending::{Ending, Signs},
    green_logs::{self, Choice, Yield},
    log::{Log, StepLog},
    matrix::{JobName, inputs_in},
    reader::Reader,
    stops_everything,
    wire::{Artifact, Job, Step, has_any},
};
use crate::{
    normalize::{JOB_LOG, Want, known_region},
    sources::{
        Error, Message, blocking,
        open_run::OpenRun,
        shard::is_shard_setting,
        tree::{self, Excerpt, Tree},
    },
};

const EMPTY_UPLOAD: &str = "No files were found with the provided path";
const ARTIFACT_BYTES: u64 = 1 << 30;

pub(super) struct Task<'a> {
    pub(super) run: Run,
    pub(super) job: &'a Job,
    /// Its name without its shard, and which shard it is.
    pub(super) name: &'a str,
    pub(super) shard: Option<Part>,
    pub(super) artifacts: Vec<Artifact>,
    /// Where all of it has been fetched already.
    pub(super) log: Option<Log>,
    /// Reports that could be this job's were kept on the workflow run.
    pub(super) may_have_lost_reports: bool,
    /// The workflow was run again since, which can delete its artifacts.
    pub(super) is_of_earlier_attempt: bool,
    pub(super) definition: &'a Definition,
}

/// What became of the reports of a job that has none to read.
struct Missing {
    has_expired: bool,
    may_be_deleted: bool,
}

pub(super) async fn read(reader: &Reader<'_>, task: Task<'_>) -> Result<RunRecord, Error> {
    let Task { mut run, job, name, shard, artifacts, log, may_have_lost_reports, is_of_earlier_attempt, definition } =
        task;
    run.started = job.started_at.unwrap_or(run.started);
    run.duration_s = job.duration_s();
    run.url = job.html_url.clone().or(run.url);
    let failed_step = job.failed_step().filter(|_| !job.has_passed());
    let step = |step: &Step| model::Step {
        text: step.name.clone(),
        duration_s: step.duration_s(),
        limit_s: None,
        failed: step.has_failed() || failed_step.is_some_and(|failed| std::ptr::eq(failed, step)),
    };
    run.steps = job.steps().map(step).collect();
    let log_place = run.url.clone().unwrap_or_else(|| format!("the log of {}", job.name));
    let (mut open, mut trees) = (reader.sender.begin(run), Vec::new());
    for artifact in artifacts.iter().filter(|artifact| !artifact.expired) {
        let tree;
        (open, tree) = read_artifact(reader, open, artifact).await?;
        trees.extend(tree);
    }
    let expired = artifacts.iter().filter(|artifact| artifact.expired && reader.expects_reports_in(artifact));
    let missing = Missing {
        has_expired: expired
            .map(|gone| open.problem(Problem::new(place(reader, gone), "the artifact has expired")))
            .count()
            > 0,
        may_be_deleted: is_of_earlier_attempt && artifacts.is_empty(),
    };

    let has_no_results = !open.has_cases() && !may_have_lost_reports;
    let (green_logs, kind) =
        (reader.green_logs.clone(), green_logs::kind_of(&open.run().key.job, job, !has_no_results));
    let choice = match log {
        None if job.has_passed() => green_logs.choose(kind, reader.github.remaining_requests()),
        _ => Choice::Read,
    };
    let is_whole = has_no_results || !job.has_passed() || open.builder.lacks_baseline();
    let mut log = match (log, &choice) {
        (Some(log), _) => log,
        (None, Choice::Read) => Log::fetch(reader.github, job, is_whole).await?,
        (None, Choice::Skip { .. }) => Log::default(),
    };
    let annotations = if job.has_passed() { None } else { reader.annotations(job).await? };
    let start = log.start().unwrap_or_default();
    let inputs = inputs_in(&start);
    add_dimensions(&mut open, name, job, &reader.options.matrix, definition, &inputs);
    let has_inputs = !inputs.is_empty();

    let (job, limit_minutes) = (job.clone(), definition.job(&job.name).and_then(|job| job.limit_minutes));
    blocking(move || {
        let (tail, is_whole_log) = log.end().unzip();
        // A log that is only out of reach says nothing about the runner.
        let is_elsewhere = log.error().is_some_and(|error| error.status() != Some(404));
        let signs = Signs {
            annotations: annotations.as_deref(),
            log: tail.as_deref().or(is_elsewhere.then_some("")),
            limit_minutes,
        };
        let (ending, tail) = (Ending::of(&job, &signs), signs.log.unwrap_or_default());
        match log.error() {
            // A job that lost its runner, or never got one, has no log.
            Some(error) if error.is_final() && !matches!(ending, Ending::Own(_)) => {}
            Some(error) => open.out_of_reach(error, has_no_results && !error.is_final()),
            None => {}
        }
        if may_have_lost_reports {
            open.gap(Problem::new(&log_place, "an artifact's reports could be this job's or another's"));
        } else if !has_no_results && missing.has_expired {
            open.silence = Some(Reports::Lost);
            if !job.has_passed() {
                open.gap(Problem::new(&log_place, "some of its reports have expired"));
            }
        } else if let Choice::Skip { runs_tests: true } = choice {
            open.silence = Some(Reports::FailuresOnly);
        } else if has_no_results && !log.bytes().is_some_and(|bytes| open.log(&log_place, bytes)) {
            open.silence = silence(&job, tail, &missing).filter(|_| open.report_count() == 0);
        }
        let has_tests = has_no_results && open.report_count() > 0;
        conclude(&mut open, &job, ending, (tail, is_whole_log == Some(true)), may_have_lost_reports);
        if is_whole && is_whole_log.is_some() {
            open.builder.learn_from(tail.as_bytes());
        }
        trees.iter_mut().for_each(|tree| open.evidence_in(tree));
        for (path, want) in open.builder.wanted([JOB_LOG]) {
            log.excerpt(want).inspect(|excerpt| open.evidence(path, Some(&log_place), excerpt));
        }
        if job.has_passed() && is_whole_log.is_some() {
            let has_facts = has_inputs || open.builder.has_dimensions_from_log() || tail.contains(EMPTY_UPLOAD);
            let tests = if has_tests { Yield::Tests } else { Yield::Nothing };
            green_logs.note(kind, if has_facts { Yield::Facts } else { tests });
        }
        match shard {
            Some(shard) => open.finish_as_part(shard),
            None => open.finish(),
        }
    })
    .await
}

/// What it means that neither a report nor the log names any test. A report is seldom missing by chance.
fn silence(job: &Job, log: &str, missing: &Missing) -> Option<Reports> {
    let skipped = || job.steps.iter().flatten().filter(|step| step.was_skipped());
    let has_skipped_upload = skipped().any(Step::uploads);
    if missing.has_expired || missing.may_be_deleted && job.steps().any(Step::uploads) {
        Some(Reports::Lost)
    } else if job.has_passed() {
        // Its upload has `if: failure()`, unless the tests were skipped too or another upload found nothing.
        let has_tested = !skipped().any(Step::runs_tests) && !log.contains(EMPTY_UPLOAD);
        (has_skipped_upload && has_tested).then_some(Reports::FailuresOnly)
    } else {
        // Its upload has no `if`, and so was skipped once the tests had failed.
        (has_skipped_upload && job.failed_step().is_some_and(|step| step.has_failed() && step.runs_tests()))
            .then_some(Reports::Lost)
    }
}

fn conclude(
    open: &mut OpenRun,
    job: &Job,
    ending: Ending,
    (log, is_whole_log): (&str, bool),
    is_explained_elsewhere: bool,
) {
    let (verdict, step) = (ending.outcome(), job.failed_step());
    let is_explained = open.has_failure(Some(verdict)) || is_explained_elsewhere;
    let message = match ending {
        Ending::CutShort(why) => Some(Some(why)),
        // Where tests failed, the failed step only follows from them.
        Ending::Own(RunOutcome::Failed) if !is_explained => Some(None),
        _ => None,
    };
    if let Some(message) = message {
        const CLEANUP: [&str; 7] = ["clean", "delete", "destroy", "tear", "post ", "upload", "dump"];
        let phase = match (open.report_count() > 0, step) {
            (true, Some(step)) if has_any(&step.name, &CLEANUP) => Phase::Cleanup,
            (has_results, step) if has_results || step.is_some_and(Step::runs_tests) => Phase::Body,
            _ => Phase::Setup,
        };
        let name = step.map(|step| step.name.as_str());
        if message.is_some() {
            open.builder.job_failure(phase, name, message.as_deref());
        } else {
            let (own, page) = (StepLog::of(log, step), open.run().url.clone());
            let cause =
                open.builder.cause_in(own.text.as_bytes(), |line| own.locate(line, is_whole_log, page.as_deref()));
            open.builder.job_failure_from_log(phase, name, cause);
        }
    }
    if verdict == RunOutcome::Aborted {
        open.run().steps.iter_mut().for_each(|step| step.failed = false);
    }
    open.conclude(Some(verdict));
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
    let (mut open, mut held_reports) = (reader.sender.begin(run), Vec::new());
    for artifact in artifacts.iter().filter(|artifact| !artifact.expired) {
        let before = open.report_count();
        open = read_artifact(reader, open, artifact).await?.0;
        if open.report_count() > before {
            let what = "no one job matches its name and time, so its results stay on the workflow run. \
                        Put the matrix values in the artifact's name";
            open.problem(Problem::new(place(reader, artifact), what));
            held_reports.push(artifact.id);
        }
    }
    let is_whole = !open.run().provisional;
    if held_reports.is_empty() {
        for problem in std::mem::take(&mut open.run().problems) {
            reader.sender.send(Message::Problem(problem)).await?;
        }
    } else {
        open.conclude(None);
        reader.sender.send(open.finish().into()).await?;
    }
    Ok((is_whole, held_reports))
}

fn place(reader: &Reader<'_>, artifact: &Artifact) -> String {
    format!("{} artifact {} ({})", reader.github.repository(), artifact.id, artifact.name)
}

async fn read_artifact(
    reader: &Reader<'_>,
    mut open: OpenRun,
    artifact: &Artifact,
) -> Result<(OpenRun, Option<Tree>), Error> {
    let (place, holds_results) = (place(reader, artifact), reader.expects_reports_in(artifact));
    let mut bytes =
        match reader.github.download(&format!("actions/artifacts/{}/zip", artifact.id), ARTIFACT_BYTES).await {
            Ok(bytes) => bytes,
            Err(error) if stops_everything(&error) => return Err(error.into()),
            Err(error) => {
                open.out_of_reach(&remote::Error { place, ..error }, holds_results);
                return Ok((open, None));
            }
        };
    let (expected, size) = (tree::expectation(&artifact.name), artifact.size_in_bytes);
    blocking(move || {
        // An artifact that was uploaded without archiving is the file itself.
        let is_zip = Excerpt::of(&mut bytes, Want::Head(2)).is_ok_and(|head| head.bytes == b"PK");
        let is_as_uploaded = expected.is_some() || bytes.seek(SeekFrom::End(0)).is_ok_and(|length| length == size);
        if !is_zip && is_as_uploaded && bytes.rewind().is_ok() {
            if let Some(expect) = expected {
                open.report(&place, bytes, expect);
            }
            return (open, None);
        }
        let lost = |problem| if holds_results { open.gap(problem) } else { open.problem(problem) };
        let mut tree = Tree::zip(&place, bytes).map_err(lost).ok();
        tree.iter_mut().for_each(|tree| open.reports_in(tree));
        (open, tree)
    })
    .await
}

/// `name` is the job's without its shard, which is no dimension.
fn add_dimensions(
    open: &mut OpenRun,
    name: &str,
    job: &Job,
    configured: &[String],
    definition: &Definition,
    inputs: &[(&str, &str)],
) {
    let kept = JobName::parse(name).values;
    for (position, value) in JobName::parse(&job.name).values.into_iter().enumerate().filter(|(_, v)| kept.contains(v))
    {
        let of_input = || inputs.iter().find(|(_, given)| *given == value).map(|(key, _)| *key);
        let key = configured.get(position).map(String::as_str);
        let key = key.or_else(|| definition.key_of(&job.name, value)).or_else(of_input);
        let dimension = Dimension::new(value, "job name");
        if key == Some("region") || known_region(value).is_some() && open.run().region.is_none() {
            open.run().region = Some(dimension);
        } else {
            open.builder.fact("matrix", key.unwrap_or_default(), value);
            open.run().dimensions.insert(key.map_or(format!("matrix{}", position + 1), String::from), dimension);
        }
    }
    for (key, value) in inputs.iter().filter(|(key, value)| !is_shard_setting(key, value)) {
        open.builder.fact("workflow input", key, value);
    }
}
