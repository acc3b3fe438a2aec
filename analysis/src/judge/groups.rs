use chrono::TimeDelta;
use foldhash::{HashMap, HashSet};
use model::{History, PullRequest, Run, RunOutcome, Time, Trigger, Verification, Window};

use crate::{Exclusions, Incident};

/// What a group's runs are evidence for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Role {
    /// The branch as it is.
    Branch,
    /// Code that may hold a bug of its own: pull requests, and runs whose code is uncertain.
    Unmerged,
    Experiment,
    /// An arm of a verification, whose settings differ from the other's on purpose.
    Trial,
    /// An experiment on a pull request's code.
    UnmergedExperiment,
    /// A run of a branch or a pull request that an incident has taken out of the rates.
    Incident,
}

impl Role {
    /// Of a repository's runs, only those of the lowest rank are heard.
    fn rank(self) -> Self {
        self.max(Self::Unmerged)
    }

    pub(crate) fn is_unmerged(self) -> bool {
        matches!(self, Self::Unmerged | Self::UnmergedExperiment)
    }

    pub(crate) fn has_chosen_settings(self) -> bool {
        matches!(self, Self::Experiment | Self::Trial | Self::UnmergedExperiment)
    }

    /// It tried out settings or code that the branch does not have.
    pub(crate) fn is_on_trial(self) -> bool {
        matches!(self, Self::Trial | Self::UnmergedExperiment)
    }

    fn of(run: &Run) -> Self {
        match run.trigger {
            Trigger::Experiment if run.dimensions.contains_key(PullRequest::DIMENSION) => Self::UnmergedExperiment,
            Trigger::Experiment if run.dimensions.contains_key(Verification::DIMENSION) => Self::Trial,
            Trigger::Experiment => Self::Experiment,
            _ if run.speaks_for_branch() => Self::Branch,
            _ => Self::Unmerged,
        }
    }
}

/// Runs that are alike enough to be read as one series. Each group is judged alone, and only then pooled.
#[derive(Clone, Debug)]
pub(crate) struct RunGroup {
    pub(crate) project: String,
    /// See [`Run::namespace`].
    pub(crate) namespace: Option<String>,
    pub(crate) job: String,
    pub(crate) branch: Option<String>,
    pub(crate) role: Role,
    /// Such as `os=linux`, where the job is a matrix.
    pub(crate) leg: Option<String>,
    /// The same for all groups of one job.
    pub(crate) job_index: usize,
    /// The same for a branch's group and that of the pull requests into it. None where settings were chosen.
    pub(crate) family: Option<usize>,
    /// Indexes into the history, ascending.
    pub(crate) runs: Vec<usize>,
    /// Whether it counts in rates and advice. Experiments do only in a repository that has no other runs.
    pub(crate) is_heard: bool,
    /// False where the team has said that nothing waits for it.
    pub(crate) is_blocking: bool,
    /// The start of the newest run in its repository that has the same role.
    pub(super) newest_alike: Time,
    /// How many of its runs are of the repository's last 30 days, and how many that makes in a week.
    pub(super) recent_runs: usize,
    pub(super) runs_per_week: f64,
}

impl RunGroup {
    /// Its job, with its leg where it has one.
    pub(crate) fn name(&self) -> String {
        name_of_leg(&self.job, self.leg.as_deref())
    }

    /// See [`Run::scope`].
    pub(crate) fn scope(&self) -> (&str, Option<&str>) {
        (&self.project, self.namespace.as_deref())
    }

    /// Whether its runs are that branch's own.
    pub(crate) fn is_of_branch(&self, name: &str) -> bool {
        self.role == Role::Branch && self.branch.as_deref() == Some(name)
    }
}

/// As people read it, and as `required_jobs` names one leg.
pub(crate) fn name_of_leg(job: &str, leg: Option<&str>) -> String {
    leg.map_or_else(|| job.into(), |leg| format!("{job} ({leg})"))
}

#[derive(Debug, Default)]
pub(crate) struct RunGroups {
    pub(crate) all: Vec<RunGroup>,
    /// By run index.
    pub(crate) of_run: Vec<usize>,
    pub(crate) job_count: usize,
    pub(crate) family_count: usize,
}

impl RunGroups {
    pub(crate) fn of(history: &History, Exclusions { non_blocking, incidents }: &Exclusions) -> Self {
        let set_aside = in_ended_incidents(history, incidents);
        let (mut groups, mut group_by_key) = (Self::default(), HashMap::default());
        let (mut jobs, mut families) = (HashMap::default(), HashMap::default());
        for (index, run) in history.runs.iter().map(|stored| &stored.run).enumerate() {
            let (job, branch, leg, role) = ((run.scope(), &run.key.job), &run.branch, run.leg(), Role::of(run));
            let role = if set_aside.contains(&index) { Role::Incident } else { role };
            let group = *group_by_key.entry((job, branch, leg.clone(), role)).or_insert_with(|| {
                let mut family = || *families.entry((job, branch, leg.clone())).or_insert(groups.family_count);
                let family = (role <= Role::Unmerged).then(&mut family);
                groups.all.push(RunGroup {
                    project: run.key.project.clone(),
                    namespace: run.namespace.clone(),
                    job: run.key.job.clone(),
                    branch: branch.clone(),
                    role,
                    is_blocking: !non_blocking.has(&run.key.job)
                        && !non_blocking.has(&name_of_leg(&run.key.job, leg.as_deref())),
                    leg,
                    job_index: *jobs.entry(job).or_insert(groups.job_count),
                    family,
                    runs: Vec::new(),
                    is_heard: true,
                    newest_alike: run.started,
                    recent_runs: 0,
                    runs_per_week: 0.0,
                });
                (groups.job_count, groups.family_count) = (jobs.len(), families.len());
                groups.all.len() - 1
            });
            groups.all[group].runs.push(index);
            groups.of_run.push(group);
        }
        groups.place_in_repositories(history);
        groups
    }

    fn place_in_repositories(&mut self, history: &History) {
        let run = |index: &usize| &history.runs[*index].run;
        let mut newest: HashMap<_, HashMap<Role, Time>> = HashMap::default();
        for (stored, group) in history.runs.iter().zip(&self.of_run) {
            newest.entry(stored.run.scope()).or_default().insert(self.all[*group].role, stored.run.started);
        }
        for group in &mut self.all {
            let (first, by_role) = (run(&group.runs[0]), &newest[&run(&group.runs[0]).scope()]);
            let heard = by_role.keys().map(|role| role.rank()).min();
            let now = by_role.iter().filter(|(role, _)| Some(role.rank()) == heard).map(|(_, time)| *time).max();
            let Window { since, until } = Window::ending(now.unwrap_or(first.started), Window::DEFAULT_DAYS);
            // At least a week, so that a day's data is not multiplied up.
            let weeks =
                ((until - since.max(first.started)).as_seconds_f64() / TimeDelta::weeks(1).as_seconds_f64()).max(1.0);
            (group.is_heard, group.newest_alike) = (Some(group.role.rank()) == heard, by_role[&group.role]);
            group.recent_runs = group.runs.iter().rev().take_while(|index| run(index).started >= since).count();
            group.runs_per_week = group.recent_runs as f64 / weeks;
        }
    }

    /// See [`RunGroup::is_heard`].
    pub(crate) fn is_heard(&self, run: usize) -> bool {
        self.all[self.of_run[run]].is_heard
    }

    pub(crate) fn role_of_run(&self, run: usize) -> Role {
        self.all[self.of_run[run]].role
    }
}

/// By index. For each job an incident has ended only once that job has passed again, so that declaring one can never
/// hide a failure that is still there.
fn in_ended_incidents(history: &History, incidents: &[Incident]) -> HashSet<usize> {
    let (mut recovered, mut set_aside) = (HashSet::default(), HashSet::default());
    let runs = history.runs.iter().map(|stored| &stored.run).enumerate().rev();
    for (index, run) in runs.filter(|(_, run)| !incidents.is_empty() && Role::of(run) <= Role::Unmerged) {
        let group = (run.scope(), &run.key.job, &run.branch, run.leg(), Role::of(run));
        if incidents.iter().any(|incident| incident.covers(run)) {
            set_aside.extend(recovered.contains(&group).then_some(index));
        } else if run.outcome == RunOutcome::Passed {
            recovered.insert(group);
        }
    }
    set_aside
}
