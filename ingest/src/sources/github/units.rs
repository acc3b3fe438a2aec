//! Which of a workflow run's jobs are runs: each execution once, and the shards of one job together.

use foldhash::{HashMap, HashSet};
use model::{Part, RunKey};

use super::{definition::Definition, matrix::JobName, wire::Job};
use crate::sources::shard::{is_shard_setting, split_shard};

/// The jobs of one run, by their places among the workflow run's.
pub(super) struct Unit {
    pub(super) key: RunKey,
    pub(super) members: Vec<Member>,
}

pub(super) struct Member {
    pub(super) job: usize,
    /// What it would be as a run of its own, which is how format 2 stored a shard.
    pub(super) key: RunKey,
    /// None for a job that is a whole run.
    pub(super) shard: Option<Part>,
    /// The name of its job, without its shard.
    pub(super) name: String,
}

/// The jobs that ran. One that was not run again shows up in the next attempt too, with its old times.
pub(super) fn executed(mut jobs: Vec<Job>) -> Vec<Job> {
    jobs.retain(|job| {
        job.status == "completed" && !matches!(job.conclusion.as_deref(), Some("skipped" | "action_required"))
    });
    jobs.sort_by_key(|job| (job.run_attempt, job.id));
    let mut first_attempts = HashMap::default();
    jobs.retain(|job| {
        let execution = (job.name.clone(), job.started_at, job.completed_at, job.conclusion.clone());
        *first_attempts.entry(execution).or_insert(job.run_attempt) == job.run_attempt
    });
    jobs
}

/// `whole` is the key of the workflow run itself, and `matrix` the config's names for the values in a job's name.
pub(super) fn of(whole: &RunKey, jobs: &[Job], definition: &Definition, matrix: &[String]) -> Vec<Unit> {
    let key_of = |name: &str, attempt| {
        let (name, region) = JobName::parse(name).without_region(name);
        let build = region.map_or(whole.build.clone(), |region| format!("{}-{region}", whole.build));
        RunKey { project: whole.project.clone(), job: format!("{} / {name}", whole.job), build, attempt }
    };
    let (mut units, mut taken) = (Vec::<Unit>::new(), HashSet::default());
    for (at, job) in jobs.iter().enumerate() {
        let mut key = key_of(&job.name, job.run_attempt);
        // The legs of a matrix share one name where the workflow gives them a fixed one.
        if !taken.insert(key.id()) {
            key.build = format!("{}-{}", key.build, job.id);
        }
        let Some((name, shard)) = without_shard(&job.name, definition, matrix) else {
            let member = Member { job: at, key: key.clone(), shard: None, name: job.name.clone() };
            units.push(Unit { key, members: vec![member] });
            continue;
        };
        let (of_all, job) = (key_of(&name, job.run_attempt), Some(key.job.clone()));
        let member = Member { job: at, key, shard: Some(Part { shard: Some(shard), job, ..Part::default() }), name };
        match units.iter_mut().find(|unit| unit.key == of_all) {
            Some(unit) => unit.members.push(member),
            None => units.push(Unit { key: of_all, members: vec![member] }),
        }
    }
    units
}

/// The name of a job without what numbers its shards, and that.
fn without_shard(name: &str, definition: &Definition, matrix: &[String]) -> Option<(String, String)> {
    let parsed = JobName::parse(name);
    let is_shard = |(at, value): &(usize, &&str)| match matrix.get(*at) {
        Some(key) => is_shard_setting(key, value),
        None => definition.job(name).is_some_and(|job| job.is_shard(value)),
    };
    let numbers: Vec<&str> = parsed.values.iter().enumerate().filter(is_shard).map(|(_, value)| *value).collect();
    if numbers.is_empty() {
        return split_shard(name).map(|(name, number)| (name, number.to_string()));
    }
    let rest = parsed.without(&numbers);
    Some((split_shard(&rest).map_or(rest, |(rest, _)| rest), numbers.join("/")))
}
