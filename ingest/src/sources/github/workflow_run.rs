//! One workflow run: which of its jobs are runs, and whose its artifacts are.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use model::{Origin, Outcome, Phase, Run, RunKey, RunOutcome, RunRecord};

use super::{
    artifacts,
    definition::Definition,
    followers,
    job::{self, Task},
    log::Log,
    matches_any,
    reader::Reader,
    units::{self, Member, Unit},
    wire::{Artifact, Job, WorkflowRun, stem},
};
use crate::sources::Error;

const JOBS_AT_ONCE: usize = 4;

/// All that is known of a workflow run before its jobs are read.
struct Plan<'a> {
    run: &'a WorkflowRun,
    template: Run,
    jobs: &'a [Job],
    definition: &'a Definition,
    /// Each with the jobs that may have uploaded it: one, where that is clear.
    artifacts: Vec<(Artifact, Vec<usize>)>,
    /// The ids of those with several, that hold reports.
    unowned_reports: Vec<u64>,
}

impl Reader<'_> {
    /// How many runs it has, once all of them are stored whole.
    pub(super) async fn read(&self, run: &WorkflowRun) -> Result<Option<usize>, Error> {
        // A job's artifacts can be told from its neighbours' only when all jobs are known.
        if !run.is_complete() {
            return Ok(None);
        }
        if matches!(run.conclusion.as_deref(), Some("skipped" | "action_required")) {
            return Ok(Some(0));
        }
        let jobs =
            self.github.paged(&format!("actions/runs/{}/jobs", run.id), &[("filter", "all")], Some("jobs")).await?;
        let jobs = units::executed(jobs);
        if jobs.is_empty() && matches!(run.conclusion.as_deref(), Some("failure" | "startup_failure")) {
            self.store_failed_start(run).await?;
            return Ok(Some(1));
        }
        let definition = self.definition(run).await?;
        let mut all = units::of(&self.workflow_key(run), &jobs, &definition, &self.options.matrix);
        all.iter_mut().for_each(|unit| unit.members.retain(|member| self.is_wanted(&jobs[member.job])));
        all.retain(|unit| !unit.members.is_empty());
        let unread = self.unread(&all).await?;
        if unread.is_empty() {
            return Ok(Some(all.len()));
        }

        // What a collector has can be told from a copy only beside the originals, even those that are stored.
        let mut members = unread.iter().flat_map(|unit| &unit.members);
        let has_collector = members.any(|member| followers::is_collector(&jobs[member.job], &jobs, &definition));
        let wanted = if has_collector { all.iter().collect() } else { unread.clone() };
        let (plan, mut logs) = self.plan(run, &jobs, &definition, &wanted).await?;
        let reads: Vec<_> = wanted.iter().map(|unit| self.read_unit(&plan, unit, &mut logs)).collect();
        let (mut reads, mut held, mut is_settled) =
            (stream::iter(reads).buffer_unordered(JOBS_AT_ONCE), Vec::new(), true);
        while let Some((last_job, record)) = reads.try_next().await? {
            is_settled &= !record.run.provisional;
            match has_collector {
                true => held.push((last_job, record)),
                false => self.send(&plan, last_job, record).await?,
            }
        }
        followers::return_collected(&mut held, &jobs, &definition);
        for (last_job, record) in
            held.into_iter().filter(|(_, held)| unread.iter().any(|unit| unit.key == held.run.key))
        {
            self.send(&plan, last_job, record).await?;
        }
        Ok(is_settled.then_some(all.len()))
    }

    fn is_wanted(&self, job: &Job) -> bool {
        self.options.jobs.is_empty() || matches_any(&self.options.jobs, &job.name)
    }

    async fn unread<'u>(&self, all: &'u [Unit]) -> Result<Vec<&'u Unit>, Error> {
        let mut unread = self.sender.sift(Origin::GitHub, all.iter().collect(), |unit| unit.key.id()).await?;
        let shards: Vec<_> =
            unread.iter().flat_map(|unit| &unit.members).filter(|member| member.shard.is_some()).collect();
        if !shards.is_empty() {
            let new = self.sender.sift(Origin::GitHub, shards, |member| member.key.id()).await?;
            let is_new = |member: &Member| member.shard.is_none() || new.iter().any(|new| new.job == member.job);
            unread.retain(|unit| unit.members.iter().any(is_new));
        }
        Ok(unread)
    }

    /// Also gives the logs that it had to fetch, by job.
    async fn plan<'p>(
        &self,
        run: &'p WorkflowRun,
        jobs: &'p [Job],
        definition: &'p Definition,
        wanted: &[&Unit],
    ) -> Result<(Plan<'p>, BTreeMap<usize, Log>), Error> {
        let path = format!("actions/runs/{}/artifacts", run.id);
        let mut listed: Vec<Artifact> = self.github.paged(&path, &[], Some("artifacts")).await?;
        listed.retain(|artifact| match self.options.artifacts.is_empty() {
            true => artifacts::may_hold_reports(artifact),
            false => matches_any(&self.options.artifacts, &artifact.name),
        });
        let is_read = |job: &usize| wanted.iter().flat_map(|unit| &unit.members).any(|member| member.job == *job);

        // Where several jobs were running as it was uploaded, their logs say whose it is.
        let running: Vec<Vec<usize>> = listed.iter().map(|artifact| artifacts::running_at(artifact, jobs)).collect();
        // A job that an interrupted reading has stored is among them, or its artifact would be taken for another's.
        let contested = running.iter().filter(|rivals| rivals.len() > 1 && rivals.iter().any(is_read));
        let rivals = contested.flatten().copied().filter(|job| self.is_wanted(&jobs[*job]));
        let fetch = |job: usize| async move { Ok::<_, Error>((job, Log::fetch(self.github, &jobs[job], true).await?)) };
        let fetches: Vec<_> = std::collections::BTreeSet::from_iter(rivals).into_iter().map(fetch).collect();
        let mut logs: BTreeMap<usize, Log> = stream::iter(fetches).buffer_unordered(JOBS_AT_ONCE).try_collect().await?;
        let claims: BTreeMap<u64, usize> = logs
            .iter_mut()
            .flat_map(|(job, log)| log.uploaded().into_iter().map(|artifact| (artifact, *job)))
            .collect();
        let with_owners = |(artifact, running): (Artifact, Vec<usize>)| {
            let owners = claims
                .get(&artifact.id)
                .map_or_else(|| artifacts::likeliest(&artifact, running, jobs), |job| vec![*job]);
            (artifact, owners)
        };
        let artifacts: Vec<_> = listed.into_iter().zip(running).map(with_owners).collect();

        let unclear = artifacts.iter().filter(|(_, owners)| owners.len() > 1 && owners.iter().any(is_read));
        let unclear: Vec<Artifact> = unclear.map(|(artifact, _)| artifact.clone()).collect();
        let template = self.template(run).await?;
        let unowned = Run { key: self.workflow_key(run), ..template.clone() };
        let (is_whole, unowned_reports) = job::read_unowned(self, unowned, &unclear).await?;
        let template = Run { provisional: !is_whole, ..template };
        Ok((Plan { run, template, jobs, definition, artifacts, unowned_reports }, logs))
    }

    /// Gives its run, with the job that ended last.
    fn read_unit<'p>(
        &'p self,
        plan: &'p Plan<'p>,
        unit: &'p Unit,
        logs: &mut BTreeMap<usize, Log>,
    ) -> impl Future<Output = Result<(&'p Job, RunRecord), Error>> + use<'p> {
        let read = |Member { job: at, shard, name, .. }: &'p Member| {
            let possible = || plan.artifacts.iter().filter(|(_, owners)| owners.contains(at));
            let task = Task {
                run: Run { key: unit.key.clone(), ..plan.template.clone() },
                job: &plan.jobs[*at],
                name,
                shard: shard.clone(),
                artifacts: possible().filter(|(_, owners)| owners.len() == 1).map(|(own, _)| own.clone()).collect(),
                log: logs.remove(at),
                may_have_lost_reports: possible().any(|(artifact, _)| plan.unowned_reports.contains(&artifact.id)),
                is_of_earlier_attempt: unit.key.attempt < plan.run.run_attempt,
                definition: plan.definition,
            };
            job::read(self, task)
        };
        let reads: Vec<_> = unit.members.iter().map(read).collect();
        async move {
            let parts: Vec<RunRecord> = stream::iter(reads).buffered(JOBS_AT_ONCE).try_collect().await?;
            let whole = parts.into_iter().reduce(|mut whole, part| {
                whole.join(part);
                whole
            });
            let last_job = unit.members.iter().map(|member| &plan.jobs[member.job]).max_by_key(|job| job.completed_at);
            last_job.zip(whole).ok_or(Error::Stopped)
        }
    }

    async fn send(&self, plan: &Plan<'_>, job: &Job, mut record: RunRecord) -> Result<(), Error> {
        // Only a job that is stored can be blamed in its place.
        let causes: Vec<&Job> = plan.jobs.iter().filter(|other| self.is_wanted(other)).collect();
        if record.run.outcome == RunOutcome::Failed
            && record.results.iter().all(|result| result.outcome != Outcome::Failed)
            && followers::sums_up_failure(job, &causes, plan.definition)
        {
            (record.run.secondary, record.failures) = (true, Vec::new());
        }
        // Nothing is ever added to a run that was read from the service.
        record.run.parts.iter_mut().for_each(|part| part.receipts.clear());
        self.sender.send(record.into()).await
    }

    /// The workflow's file names it, since its `name` can differ from run to run.
    fn workflow_key(&self, run: &WorkflowRun) -> RunKey {
        let name = Some(stem(run.file())).filter(|stem| !stem.is_empty()).or(run.name.as_deref()).unwrap_or("workflow");
        self.sender.key(name, &run.id.to_string(), run.run_attempt)
    }

    /// A workflow whose file is broken has no jobs, and must not pass for a quiet one.
    async fn store_failed_start(&self, run: &WorkflowRun) -> Result<(), Error> {
        let mut open = self.sender.begin(Run { key: self.workflow_key(run), ..self.template(run).await? });
        open.builder.job_failure(Phase::Setup, None, Some("The workflow failed before any job started"));
        open.conclude(Some(RunOutcome::Failed));
        self.sender.send(open.finish().into()).await
    }
}
