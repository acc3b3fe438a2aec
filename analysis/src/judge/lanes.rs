use foldhash::HashMap;
use model::{History, PullRequest, Run, Trigger, Verification};

/// What a lane's runs are evidence for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::EnumCount)]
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
}

impl Role {
    /// Runs with chosen settings speak only where no others do: only those of the lowest rank are heard.
    pub(crate) fn rank(self) -> Self {
        self.max(Self::Unmerged)
    }

    pub(crate) fn is_unmerged(self) -> bool {
        matches!(self, Self::Unmerged | Self::UnmergedExperiment)
    }

    pub(crate) fn has_chosen_settings(self) -> bool {
        self > Self::Unmerged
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

/// Runs that are alike enough to be read as one series. Each lane is judged alone, and only then pooled.
#[derive(Clone, Debug)]
pub(crate) struct Lane {
    pub(crate) project: String,
    /// See [`Run::namespace`].
    pub(crate) namespace: Option<String>,
    pub(crate) job: String,
    pub(crate) branch: Option<String>,
    pub(crate) role: Role,
    /// Such as `os=linux`, where the job is a matrix.
    pub(crate) leg: Option<String>,
    /// The same for all lanes of one job.
    pub(crate) job_index: usize,
    /// The same for a branch's lane and that of the pull requests into it. None where settings were chosen.
    pub(crate) family: Option<usize>,
    /// Indexes into the history, ascending.
    pub(crate) runs: Vec<usize>,
}

impl Lane {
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
pub(crate) struct Lanes {
    pub(crate) all: Vec<Lane>,
    /// By run index.
    pub(crate) of_run: Vec<usize>,
    pub(crate) job_count: usize,
    pub(crate) family_count: usize,
    lowest_rank: Option<Role>,
}

impl Lanes {
    pub(crate) fn of(history: &History) -> Self {
        let (mut lanes, mut lane_by_key) = (Self::default(), HashMap::default());
        let (mut jobs, mut families) = (HashMap::default(), HashMap::default());
        for (index, run) in history.runs.iter().map(|stored| &stored.run).enumerate() {
            let (job, branch, leg, role) = ((run.scope(), &run.key.job), &run.branch, run.leg(), Role::of(run));
            let lane = *lane_by_key.entry((job, branch, leg.clone(), role)).or_insert_with(|| {
                let mut family = || *families.entry((job, branch, leg.clone())).or_insert(lanes.family_count);
                let family = (!role.has_chosen_settings()).then(&mut family);
                lanes.all.push(Lane {
                    project: run.key.project.clone(),
                    namespace: run.namespace.clone(),
                    job: run.key.job.clone(),
                    branch: branch.clone(),
                    role,
                    leg,
                    job_index: *jobs.entry(job).or_insert(lanes.job_count),
                    family,
                    runs: Vec::new(),
                });
                (lanes.job_count, lanes.family_count) = (jobs.len(), families.len());
                lanes.all.len() - 1
            });
            lanes.all[lane].runs.push(index);
            lanes.of_run.push(lane);
        }
        lanes.lowest_rank = lanes.all.iter().map(|lane| lane.role.rank()).min();
        lanes
    }

    /// Whether the run counts in figures that are about all runs: see [`Role::rank`].
    pub(crate) fn is_heard(&self, run: usize) -> bool {
        Some(self.role_of_run(run).rank()) == self.lowest_rank
    }

    pub(crate) fn role_of_run(&self, run: usize) -> Role {
        self.all[self.of_run[run]].role
    }
}
