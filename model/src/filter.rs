use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;

use crate::{Dimension, History, Run, StoredRun, Time};

/// The starts of the runs that a question is about. Both ends count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub since: Time,
    pub until: Time,
}

impl Window {
    pub const ALL: Self = Self { since: Time::MIN_UTC, until: Time::MAX_UTC };
    pub const DEFAULT_DAYS: u32 = 30;

    pub fn ending(until: Time, days: u32) -> Self {
        Self { since: until.checked_sub_signed(TimeDelta::days(days.into())).unwrap_or(Time::MIN_UTC), until }
    }

    /// With an earlier start, where it is shorter than so many days.
    pub fn at_least(self, days: u32) -> Self {
        Self { since: self.since.min(Self::ending(self.until, days).since), ..self }
    }

    /// To the millisecond, as the store selects.
    pub fn contains(self, time: Time) -> bool {
        (self.since.timestamp_millis()..=self.until.timestamp_millis()).contains(&time.timestamp_millis())
    }
}

/// Which runs and results a question is about. The default is everything in the last 30 days of data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    pub project: Option<String>,
    pub repository: Option<String>,
    pub job: Option<String>,
    pub branch: Option<String>,
    pub region: Option<String>,
    pub dimensions: BTreeMap<String, String>,
    pub days: Option<u32>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Filter {
    /// All of one project, or of every one.
    pub fn of(project: Option<&str>) -> Self {
        Self { project: project.map(Into::into), ..Self::default() }
    }

    /// Days count back from `newest`, the start of the newest stored run, so that an old archive reads well.
    pub fn window(&self, newest: Time) -> Window {
        let counted = Window::ending(self.until.unwrap_or(newest), self.days.unwrap_or(Window::DEFAULT_DAYS));
        Window { since: self.since.unwrap_or(counted.since), ..counted }
    }

    fn admits(&self, run: &Run) -> bool {
        self.project.as_ref().is_none_or(|project| *project == run.key.project)
            && self.repository.as_ref().is_none_or(|name| run.is_of_repository(name))
            && self.job.as_ref().is_none_or(|job| *job == run.key.job)
            && (self.branch.is_none() || self.branch == run.branch)
            && self.dimensions.iter().all(|(name, value)| is(run.dimension(name), value))
    }

    /// Applies everything but the window, which decides what is loaded in the first place.
    pub fn apply(&self, history: &History) -> History {
        let mut selected = history.retaining(|run| self.admits(run));
        if let Some(region) = &self.region {
            selected.runs = selected.runs.into_iter().filter_map(|stored| in_region(stored, region)).collect();
        }
        selected
    }
}

fn is(dimension: Option<&Dimension>, value: &str) -> bool {
    dimension.is_some_and(|dimension| dimension.value == value)
}

/// Region belongs to the result, so a run can be partly in one.
fn in_region(stored: Arc<StoredRun>, region: &str) -> Option<Arc<StoredRun>> {
    let run_is_in = is(stored.run.region.as_ref(), region);
    let mut own_regions = stored.details.iter().filter_map(|(_, detail)| detail.region.as_ref());
    if own_regions.all(|own| (own.value == region) == run_is_in) {
        return run_is_in.then_some(stored);
    }
    let mut part = stored.retaining(|result| is(result.region(), region));
    if !run_is_in {
        part.failures.clear();
    }
    Some(Arc::new(part))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Detail, Outcome, RunRecord, Test, TestResult};

    #[test]
    fn a_result_is_filtered_by_its_own_region_before_its_runs() {
        let result = |name: &str, region: Option<&str>| TestResult {
            test: Arc::new(Test::new("e2e", "", name)),
            outcome: Outcome::Passed,
            duration_s: Some(1.5),
            detail: region.map(|own| Box::new(Detail { region: Some(Dimension::new(own, "")), ..Detail::default() })),
        };
        let run = Run { region: Some(Dimension::new("eastus", "")), ..Run::default() };
        let results = vec![result("plain", None), result("gpu", Some("westus3"))];
        let history: History = [RunRecord { run, results, failures: Vec::new() }].into_iter().collect();
        let names_in = |region: &str| -> Vec<String> {
            let selected = Filter { region: Some(region.into()), ..Filter::default() }.apply(&history);
            let results = selected.runs.iter().flat_map(|stored| stored.results());
            results.map(|result| history.test(result.test()).test.name().into()).collect()
        };
        assert_eq!(names_in("eastus"), ["plain"]);
        assert_eq!(names_in("westus3"), ["gpu"]);
        assert!(names_in("uksouth").is_empty());
    }

    #[test]
    fn days_count_back_from_the_newest_run() {
        let newest = Time::from_timestamp(1_600_000_000, 0).unwrap();
        assert_eq!(Filter::default().window(newest), Window { since: newest - TimeDelta::days(30), until: newest });
        assert!(Filter::default().window(newest).contains(newest + TimeDelta::microseconds(500)));
        let huge = Filter { days: Some(u32::MAX), ..Filter::default() };
        assert!(huge.window(newest).contains(Time::UNIX_EPOCH));
    }
}
