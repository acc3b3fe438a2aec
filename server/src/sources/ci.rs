//! The run that this process is part of, from the variables that CI systems set.

use super::run_args::{RunArgs, TriggerArg};

/// The first of `names` that is set.
type Lookup<'a> = &'a dyn Fn(&[&str]) -> Option<String>;

type System = fn(Lookup<'_>) -> RunArgs;

pub(super) fn describe(variable: impl Fn(&str) -> Option<String>) -> RunArgs {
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
    let run = RunArgs {
        job: get(&["CI_JOB_NAME"]),
        run_id: get(&["CI_JOB_ID"]),
        branch: get(&["CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_COMMIT_BRANCH", "CI_COMMIT_REF_NAME"]),
        pr: number(get(&["CI_MERGE_REQUEST_IID"])),
        repository: get(&["CI_PROJECT_PATH"]),
        run_url: get(&["CI_JOB_URL"]),
        ..RunArgs::default()
    };
    with_commit(get(&["CI_COMMIT_SHA"]), run)
}

fn buildkite(get: Lookup<'_>) -> RunArgs {
    let run = RunArgs {
        job: job_within(get, "BUILDKITE_PIPELINE_SLUG", "BUILDKITE_LABEL"),
        run_id: get(&["BUILDKITE_BUILD_NUMBER"]),
        attempt: number::<u32>(get(&["BUILDKITE_RETRY_COUNT"])).map(|retries| retries.saturating_add(1)),
        branch: get(&["BUILDKITE_PULL_REQUEST_BASE_BRANCH", "BUILDKITE_BRANCH"]),
        pr: number(get(&["BUILDKITE_PULL_REQUEST"])),
        run_url: get(&["BUILDKITE_BUILD_URL"]),
        ..RunArgs::default()
    };
    with_commit(get(&["BUILDKITE_COMMIT"]), run)
}

fn circle(get: Lookup<'_>) -> RunArgs {
    let pr = get(&["CIRCLE_PR_NUMBER", "CIRCLE_PULL_REQUEST"]).and_then(|text| text.rsplit('/').next()?.parse().ok());
    let run = RunArgs {
        job: get(&["CIRCLE_JOB"]),
        run_id: get(&["CIRCLE_BUILD_NUM"]),
        // CircleCI does not say which branch a pull request would merge into.
        branch: get(&["CIRCLE_BRANCH"]).filter(|_| pr.is_none()),
        pr,
        run_url: get(&["CIRCLE_BUILD_URL"]),
        ..RunArgs::default()
    };
    with_commit(get(&["CIRCLE_SHA1"]), run)
}

fn azure(get: Lookup<'_>) -> RunArgs {
    let branch = get(&["SYSTEM_PULLREQUEST_TARGETBRANCH", "BUILD_SOURCEBRANCH"]);
    let run = RunArgs {
        job: job_within(get, "BUILD_DEFINITIONNAME", "AGENT_JOBNAME"),
        run_id: get(&["BUILD_BUILDID"]),
        attempt: number(get(&["SYSTEM_JOBATTEMPT"])),
        branch: branch.map(|branch| branch.trim_start_matches("refs/heads/").into()),
        pr: number(get(&["SYSTEM_PULLREQUEST_PULLREQUESTNUMBER", "SYSTEM_PULLREQUEST_PULLREQUESTID"])),
        repository: get(&["BUILD_REPOSITORY_NAME"]),
        ..RunArgs::default()
    };
    with_commit(get(&["SYSTEM_PULLREQUEST_SOURCECOMMITID", "BUILD_SOURCEVERSION"]), run)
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
    with_commit(get(&["GIT_COMMIT"]), run)
}
