//! The run that this process is part of, from the variables that CI systems set.

use chrono::{DateTime, Utc};
use ingest::sources::split_shard;

use crate::run_args::{DimensionArgs, RunArgs, Shard, TriggerArg, page_of_repository};

/// The first of `names` that is set.
type Lookup<'a> = &'a dyn Fn(&[&str]) -> Option<String>;

type System = fn(Lookup<'_>) -> RunArgs;

impl RunArgs {
    pub(super) fn or_from_environment(self, dimensions: &DimensionArgs) -> Self {
        // A run that is named in full is not the one that this process happens to be part of.
        let is_another = self.job.is_some() && self.run_id.is_some() && self.branch.is_some();
        let ci = if is_another { Self::default() } else { describe(remote::variable) };
        let is_live = self.run_id.is_none() && ci.run_id.is_some();
        // Shards that are given names or settings may each be given their own, and then no run has them all.
        let may_differ = self.job.is_some()
            || self.run_id.is_some()
            || dimensions.region.is_some()
            || !dimensions.dimensions.is_empty();
        Self {
            shared_id: is_live,
            shard: self.shard.or(ci.shard.map(|shard| Shard { total: shard.total.filter(|_| !may_differ), ..shard })),
            shard_job: ci.shard_job.filter(|_| self.job.is_none()),
            shard_run: ci.shard_run,
            duration_s: self.duration_s.or(ci.duration_s.filter(|_| is_live && self.started.is_none())),
            started: self.started.or(ci.started.filter(|_| is_live)),
            repository_url: self.repository_url.or(ci.repository_url.filter(|_| self.repository.is_none())),
            trigger: self.trigger.or(ci.trigger.filter(|_| self.pr.is_none())),
            job: self.job.or(ci.job),
            run_id: self.run_id.or(ci.run_id),
            attempt: self.attempt.or(ci.attempt),
            branch: self.branch.or(ci.branch),
            commit: self.commit.or(ci.commit),
            pr: self.pr.or(ci.pr),
            pr_head: self.pr_head.or(ci.pr_head),
            repository: self.repository.or(ci.repository),
            run_url: self.run_url.or(ci.run_url),
            ..self
        }
    }

    /// For reports that the job which sends them did not write.
    pub(super) fn of_archive(self) -> Self {
        let Self { started, duration_s, .. } = self;
        Self { started, duration_s, ..self.or_from_environment(&DimensionArgs::default()) }
    }
}

fn describe(variable: impl Fn(&str) -> Option<String>) -> RunArgs {
    let get = |names: &[&str]| names.iter().find_map(|name| variable(name));
    let systems: [(&str, System); 8] = [
        ("GITHUB_RUN_ID", github),
        ("PROW_JOB_ID", prow),
        ("JOB_TYPE", prow),
        ("GITLAB_CI", gitlab),
        ("BUILDKITE", buildkite),
        ("CIRCLECI", circle),
        ("TF_BUILD", azure),
        ("JENKINS_URL", jenkins),
    ];
    let system = systems.iter().find(|(mark, _)| variable(mark).is_some());
    system.map(|(_, describe)| describe(&get)).unwrap_or_default()
}

fn number<T: std::str::FromStr>(text: Option<String>) -> Option<T> {
    text?.parse().ok()
}

/// None where the job is not split. `first` is what the system counts from.
fn shard(get: Lookup<'_>, index: &str, total: &str, first: u32) -> Option<Shard> {
    let total = number(get(&[total])).filter(|total| *total > 1)?;
    Some(Shard { index: number::<u32>(get(&[index]))?.checked_add(1 - first)?, total: Some(total) })
}

fn with_repository(address: Option<String>, run: RunArgs) -> RunArgs {
    let repository_url = address.as_deref().and_then(page_of_repository);
    let of_url = || Some(repository_url.as_ref()?.splitn(4, '/').nth(3)?.to_owned());
    RunArgs { repository: run.repository.clone().or_else(of_url), repository_url, ..run }
}

/// `PIPELINE / JOB`, since a job's own name is unique only there.
fn job_within(get: Lookup<'_>, pipeline: &str, job: &str) -> Option<String> {
    [pipeline, job].into_iter().filter_map(|name| get(&[name])).reduce(|pipeline, job| format!("{pipeline} / {job}"))
}

fn github(get: Lookup<'_>) -> RunArgs {
    let reference = get(&["GITHUB_REF"]).unwrap_or_default();
    let pr = reference.strip_prefix("refs/pull/").and_then(|rest| rest.split('/').next()?.parse().ok());
    let trigger = match get(&["GITHUB_EVENT_NAME"]).as_deref() {
        Some("pull_request" | "pull_request_target" | "merge_group") => TriggerArg::PullRequest,
        _ if pr.is_some() => TriggerArg::PullRequest,
        Some("push" | "schedule") | None if !reference.starts_with("refs/tags/") => TriggerArg::Branch,
        _ => TriggerArg::Other,
    };
    let (repository, run_id) = (get(&["GITHUB_REPOSITORY"]), get(&["GITHUB_RUN_ID"]));
    let url =
        || Some(format!("{}/{}/actions/runs/{}", get(&["GITHUB_SERVER_URL"])?, repository.as_ref()?, run_id.as_ref()?));
    let event = get(&["GITHUB_EVENT_PATH"]).and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    let event: serde_json::Value = serde_json::from_slice(&event).unwrap_or_default();
    let side = |name: &str| event["pull_request"][name]["sha"].as_str().map(String::from);
    RunArgs {
        job: job_within(get, "GITHUB_WORKFLOW", "GITHUB_JOB"),
        attempt: number(get(&["GITHUB_RUN_ATTEMPT"])),
        branch: get(&["GITHUB_BASE_REF", "GITHUB_REF_NAME"]).or(reference.strip_prefix("refs/heads/").map(Into::into)),
        // For a pull request GITHUB_SHA is a merge, and only the event names its two sides.
        commit: if pr.is_some() { side("base") } else { get(&["GITHUB_SHA"]) },
        pr_head: side("head").or_else(|| get(&["GITHUB_SHA"])).filter(|_| pr.is_some()),
        pr,
        trigger: Some(trigger),
        run_url: url(),
        repository,
        run_id,
        ..RunArgs::default()
    }
}

fn prow(get: Lookup<'_>) -> RunArgs {
    let spec: serde_json::Value =
        get(&["JOB_SPEC"]).and_then(|spec| serde_json::from_str(&spec).ok()).unwrap_or_default();
    let is_unmerged = matches!(get(&["JOB_TYPE"]).as_deref(), Some("presubmit" | "batch"));
    RunArgs {
        job: get(&["JOB_NAME"]),
        run_id: get(&["BUILD_ID"]),
        branch: get(&["PULL_BASE_REF"]).or(spec["extra_refs"][0]["base_ref"].as_str().map(Into::into)),
        commit: get(&["PULL_BASE_SHA"]),
        pr: number(get(&["PULL_NUMBER"])),
        pr_head: get(&["PULL_PULL_SHA"]),
        trigger: is_unmerged.then_some(TriggerArg::PullRequest),
        repository: get(&["REPO_OWNER"]).zip(get(&["REPO_NAME"])).map(|(owner, name)| format!("{owner}/{name}")),
        ..RunArgs::default()
    }
}

/// For systems whose one commit variable holds a pull request's own commit when there is one.
fn with_commit(commit: Option<String>, run: RunArgs) -> RunArgs {
    if run.pr.is_some() { RunArgs { pr_head: commit, ..run } } else { RunArgs { commit, ..run } }
}

fn gitlab(get: Lookup<'_>) -> RunArgs {
    // The legs of a matrix have an index too, but only a shard has it in its name.
    let (name, shard) = (get(&["CI_JOB_NAME"]), shard(get, "CI_NODE_INDEX", "CI_NODE_TOTAL", 1));
    let stem =
        name.as_deref().zip(shard).and_then(|(name, shard)| name.strip_suffix(&format!(" {}", String::from(shard))));
    let job = match stem.zip(get(&["CI_PIPELINE_ID"])) {
        Some((stem, pipeline)) => RunArgs {
            job: Some(stem.into()),
            run_id: Some(pipeline),
            shard,
            shard_job: name.clone(),
            shard_run: get(&["CI_JOB_ID"]),
            ..RunArgs::default()
        },
        None => RunArgs { job: name, run_id: get(&["CI_JOB_ID"]), ..RunArgs::default() },
    };
    let started = get(&["CI_JOB_STARTED_AT"]).and_then(|time| time.parse::<DateTime<Utc>>().ok());
    let run = RunArgs {
        started,
        duration_s: started.and_then(|started| (Utc::now() - started).num_seconds().try_into().ok()),
        branch: get(&["CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_COMMIT_BRANCH", "CI_COMMIT_REF_NAME"]),
        pr: number(get(&["CI_MERGE_REQUEST_IID"])),
        repository: get(&["CI_PROJECT_PATH"]),
        run_url: get(&["CI_JOB_URL"]),
        ..job
    };
    with_commit(get(&["CI_COMMIT_SHA"]), with_repository(get(&["CI_PROJECT_URL"]), run))
}

fn buildkite(get: Lookup<'_>) -> RunArgs {
    let name = job_within(get, "BUILDKITE_PIPELINE_SLUG", "BUILDKITE_LABEL");
    let shard = shard(get, "BUILDKITE_PARALLEL_JOB", "BUILDKITE_PARALLEL_JOB_COUNT", 0);
    // A label may show its index. Where that cannot be taken out, each shard stays a job of its own.
    let stem = shard.and(name.as_deref()).and_then(split_shard).map(|(stem, _)| stem);
    let may_show_index = stem.is_none()
        && name
            .iter()
            .flat_map(|name| name.split(|c: char| !c.is_alphanumeric()))
            .any(|word| word.parse::<u32>().is_ok());
    let run = RunArgs {
        shard: shard.map(|shard| Shard { total: shard.total.filter(|_| !may_show_index), ..shard }),
        shard_job: stem.as_ref().and(name.clone()),
        job: stem.or(name),
        run_id: get(&["BUILDKITE_BUILD_NUMBER"]),
        attempt: number(get(&["BUILDKITE_RETRY_COUNT"]))
            .map(|retries| std::num::NonZeroU32::MIN.saturating_add(retries)),
        branch: get(&["BUILDKITE_PULL_REQUEST_BASE_BRANCH", "BUILDKITE_BRANCH"]),
        pr: number(get(&["BUILDKITE_PULL_REQUEST"])),
        run_url: get(&["BUILDKITE_BUILD_URL"]),
        ..RunArgs::default()
    };
    with_commit(get(&["BUILDKITE_COMMIT"]), with_repository(get(&["BUILDKITE_REPO"]), run))
}

fn circle(get: Lookup<'_>) -> RunArgs {
    let pr = get(&["CIRCLE_PR_NUMBER", "CIRCLE_PULL_REQUEST"]).and_then(|text| text.rsplit('/').next()?.parse().ok());
    let run = RunArgs {
        job: get(&["CIRCLE_JOB"]),
        run_id: get(&["CIRCLE_BUILD_NUM"]),
        shard: shard(get, "CIRCLE_NODE_INDEX", "CIRCLE_NODE_TOTAL", 0),
        // CircleCI does not say which branch a pull request would merge into.
        branch: get(&["CIRCLE_BRANCH"]).filter(|_| pr.is_none()),
        pr,
        run_url: get(&["CIRCLE_BUILD_URL"]),
        ..RunArgs::default()
    };
    with_commit(get(&["CIRCLE_SHA1"]), with_repository(get(&["CIRCLE_REPOSITORY_URL"]), run))
}

fn azure(get: Lookup<'_>) -> RunArgs {
    let branch = get(&["SYSTEM_PULLREQUEST_TARGETBRANCH", "BUILD_SOURCEBRANCH"]);
    let name = job_within(get, "BUILD_DEFINITIONNAME", "AGENT_JOBNAME");
    // The legs of a matrix have a position too.
    let is_sliced = get(&["SYSTEM_PARALLELEXECUTIONTYPE"]).is_some_and(|kind| kind == "MultiMachine");
    let shard = shard(get, "SYSTEM_JOBPOSITIONINPHASE", "SYSTEM_TOTALJOBSINPHASE", 1).filter(|_| is_sliced);
    let run = RunArgs {
        shard,
        shard_job: shard.and(name.clone()),
        job: shard.and(job_within(get, "BUILD_DEFINITIONNAME", "SYSTEM_PHASEDISPLAYNAME")).or(name),
        run_id: get(&["BUILD_BUILDID"]),
        attempt: number(get(&["SYSTEM_JOBATTEMPT"])),
        branch: branch.map(|branch| branch.trim_start_matches("refs/heads/").into()),
        pr: number(get(&["SYSTEM_PULLREQUEST_PULLREQUESTNUMBER", "SYSTEM_PULLREQUEST_PULLREQUESTID"])),
        repository: get(&["BUILD_REPOSITORY_NAME"]),
        ..RunArgs::default()
    };
    with_commit(
        get(&["SYSTEM_PULLREQUEST_SOURCECOMMITID", "BUILD_SOURCEVERSION"]),
        with_repository(get(&["BUILD_REPOSITORY_URI"]), run),
    )
}

fn jenkins(get: Lookup<'_>) -> RunArgs {
    let branch = get(&["CHANGE_TARGET", "BRANCH_NAME", "GIT_BRANCH"]);
    let run = RunArgs {
        job: get(&["JOB_NAME"]),
        run_id: get(&["BUILD_NUMBER"]),
        branch: branch.map(|branch| branch.trim_start_matches("origin/").into()),
        pr: number(get(&["CHANGE_ID"])),
        run_url: get(&["BUILD_URL"]),
        ..RunArgs::default()
    };
    with_commit(get(&["GIT_COMMIT"]), with_repository(get(&["GIT_URL"]), run))
}
