//! Which logs of passing jobs are worth a request. A few of each job show what the rest would give.

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicU64, Ordering},
};

use foldhash::HashMap;
use model::Id;

use super::wire::Job;

const SAMPLES: u32 = 2;
/// A job can change, so one in this many is read whatever the samples showed.
const EVERY: u32 = 25;
/// For each workflow run that is yet to be read: its jobs, its artifacts, and its share of the failed jobs.
const REQUESTS_TO_KEEP: u64 = 3;

/// What a passing job's log gave, the least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Yield {
    #[default]
    Nothing,
    /// The job's outcome says as much, apart from times and retries.
    Tests,
    /// What only the log can say of each run, such as its region.
    Facts,
}

#[derive(Default)]
struct Seen {
    jobs: u32,
    logs: u32,
    most: Yield,
    /// Some log showed that the job can pass without running tests.
    has_lacked_tests: bool,
}

pub(super) enum Choice {
    Read,
    /// With whether its passing means that tests passed.
    Skip {
        runs_tests: bool,
    },
}

#[derive(Default)]
pub(super) struct GreenLogs {
    by_kind: Mutex<HashMap<Id, Seen>>,
    runs_left: AtomicU64,
}

/// Equal for jobs that ran the same steps.
pub(super) fn kind_of(workflow_job: &str, job: &Job, has_reports: bool) -> Id {
    let own = [workflow_job, &job.name, if has_reports { "reports" } else { "" }];
    Id::of(own.into_iter().chain(job.steps().map(|step| step.name.as_str())))
}

impl GreenLogs {
    fn by_kind(&self) -> MutexGuard<'_, HashMap<Id, Seen>> {
        self.by_kind.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_runs_left(&self, count: usize) {
        self.runs_left.store(count as u64, Ordering::Relaxed);
    }

    pub(super) fn choose(&self, kind: Id, requests_left: Option<u64>) -> Choice {
        let can_spare =
            requests_left.is_none_or(|left| left > REQUESTS_TO_KEEP * self.runs_left.load(Ordering::Relaxed));
        let mut all = self.by_kind();
        let seen = all.entry(kind).or_default();
        seen.jobs += 1;
        match seen.most {
            _ if seen.logs < SAMPLES || seen.jobs.is_multiple_of(EVERY) => Choice::Read,
            Yield::Facts => Choice::Read,
            Yield::Tests if can_spare => Choice::Read,
            most => Choice::Skip { runs_tests: most == Yield::Tests && !seen.has_lacked_tests },
        }
    }

    pub(super) fn note(&self, kind: Id, gave: Yield) {
        let mut all = self.by_kind();
        let seen = all.entry(kind).or_default();
        (seen.logs, seen.most) = (seen.logs + 1, seen.most.max(gave));
        seen.has_lacked_tests |= gave == Yield::Nothing;
    }
}
