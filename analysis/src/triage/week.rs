//! A week in summary: what red runs cost each owner, and what was fixed.

use std::collections::BTreeMap;

use model::{Id, Outcome, RunOutcome, Time, Window, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cause, Stage};
use crate::{Analysis, FailureKind, judge::Role};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Week {
    #[schema(value_type = String, format = DateTime)]
    pub since: Time,
    #[schema(value_type = String, format = DateTime)]
    pub until: Time,
    /// Those that finished and count in rates.
    pub runs: usize,
    /// Without those that a pull request turned red itself, and those of jobs that block nothing.
    pub red_runs: usize,
    /// How long the red runs took. Null where no run tells.
    pub ci_hours: Option<f64>,
    /// The costliest first.
    pub owners: Vec<OwnerWeek>,
    /// Red runs that no cause accounts for.
    pub unexplained: usize,
    pub fixed: Vec<FixedCause>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OwnerWeek {
    /// The first owner of each cause. Null for the causes that have none.
    pub owner: Option<String>,
    /// A run with several causes is shared equally among them.
    pub red_runs: f64,
    pub ci_hours: Option<f64>,
    pub causes: Vec<Id>,
}

/// A fix that was confirmed in the week, and has held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FixedCause {
    pub id: Id,
    pub project: String,
    pub title: String,
    pub summary: String,
    pub by: Option<String>,
    pub commit: String,
    /// How many of the runs with the fix would have been red at the rate before it.
    pub red_runs_saved: f64,
    pub ci_hours_saved: Option<f64>,
}

impl Analysis {
    /// Fixes count up to `fixed_until`, since one is confirmed only after its last run has started.
    pub fn week(&self, Window { since, until }: Window, causes: &[Cause], fixed_until: Time) -> Week {
        let causes: Vec<&Cause> = causes.iter().filter(|cause| cause.stage != Stage::Merged).collect();
        let is_of_week = |cause: &&&Cause| {
            cause.stage == Stage::Confirmed && cause.settled.is_some_and(|at| (since..=fixed_until).contains(&at))
        };
        let fixed = causes.iter().filter(is_of_week).filter_map(|cause| FixedCause::of(cause)).collect();
        let mut week =
            Week { since, until, runs: 0, red_runs: 0, ci_hours: None, owners: Vec::new(), unexplained: 0, fixed };
        let mut owners: BTreeMap<Option<&String>, OwnerWeek> = BTreeMap::new();
        for (index, run) in self.history.runs.iter().map(|stored| &stored.run).enumerate() {
            let group = &self.groups.all[self.groups.of_run[index]];
            let has_finished = matches!(run.outcome, RunOutcome::Passed | RunOutcome::Failed) && !run.secondary;
            if !(has_finished && group.is_heard && group.is_blocking && (since..=until).contains(&run.started)) {
                continue;
            }
            week.runs += 1;
            if run.outcome == RunOutcome::Passed {
                continue;
            }
            let blamed: Vec<_> = causes.iter().filter(|cause| self.is_red_for(cause, index)).collect();
            if blamed.is_empty() && group.role != Role::Branch {
                continue;
            }
            let hours = run.duration_s.map(|seconds| seconds / 3600.0);
            week.red_runs += 1;
            week.unexplained += usize::from(blamed.is_empty());
            add(&mut week.ci_hours, hours);
            for cause in &blamed {
                let own = owners.entry(cause.owners.first()).or_default();
                own.red_runs += 1.0 / blamed.len() as f64;
                add(&mut own.ci_hours, hours.map(|hours| hours / blamed.len() as f64));
                if !own.causes.contains(&cause.id) {
                    own.causes.push(cause.id);
                }
            }
        }
        week.owners = owners.into_iter().map(|(owner, own)| OwnerWeek { owner: owner.cloned(), ..own }).collect();
        week.owners.sort_by(|a, b| b.red_runs.total_cmp(&a.red_runs));
        week
    }

    fn is_red_for(&self, cause: &Cause, run: usize) -> bool {
        let mut failed = self.history.runs[run].test_failures().map(|(result, _)| result);
        self.job_failure_is_of(&cause.footprint, run) == Some(true)
            || failed.any(|result| {
                result.outcome() == Outcome::Failed
                    && self.is_failure_of(&cause.footprint, result)
                    && self.kind(result.test(), run) != Some(FailureKind::PullRequest)
            })
    }
}

fn add(total: &mut Option<f64>, more: Option<f64>) {
    *total = total.iter().chain(&more).copied().reduce(|a, b| a + b);
}

impl FixedCause {
    fn of(cause: &Cause) -> Option<Self> {
        let ((_, fix), watch) = cause.said_fixed.as_ref().zip(cause.fix.as_ref())?;
        let red_runs_saved = fix.before.or_zero() * watch.passes as f64;
        Some(Self {
            id: cause.id,
            project: cause.project.clone(),
            title: cause.title.clone(),
            summary: cause.summary.clone(),
            by: cause.taken_by.clone(),
            commit: fix.commit.clone(),
            red_runs_saved,
            ci_hours_saved: fix.red_run_s.map(|seconds| red_runs_saved * seconds / 3600.0),
        })
    }
}

/// "3.5 red runs and 12 CI hours".
fn in_words(red_runs: f64, hours: Option<f64>) -> String {
    let amount = |amount: f64, noun: &str| match format!("{amount:.0$}", usize::from(amount < 9.95)) {
        one if one == "1.0" => format!("1 {noun}"),
        digits => format!("{} {noun}s", digits.trim_end_matches(".0")),
    };
    amount(red_runs, "red run") + &hours.map_or(String::new(), |hours| format!(" and {}", amount(hours, "CI hour")))
}

/// The sentences that the terminal, Markdown and notifications share.
impl Week {
    pub fn title(&self) -> String {
        format!("The week from {} to {}", self.since.date_naive(), self.until.date_naive())
    }

    pub fn headline(&self) -> String {
        match (self.runs, self.red_runs) {
            (0, _) => "No run finished, so nothing is known.".into(),
            (runs, 0) => format!("None of {} was red.", text::count(runs, "run")),
            (runs, red) => {
                let hours = self.ci_hours.map_or(String::new(), |hours| format!(", and took {hours:.1} CI hours"));
                format!("{} runs were red{hours}.", text::share(red, runs))
            }
        }
    }

    pub fn losses(&self) -> Vec<String> {
        let lost = self.owners.iter().map(|own| {
            let owner = own.owner.as_deref().unwrap_or("Causes with no owner");
            format!(
                "{owner}: {}, from {}.",
                in_words(own.red_runs, own.ci_hours),
                text::count(own.causes.len(), "cause")
            )
        });
        let rest =
            (self.unexplained > 0).then(|| format!("No known cause: {}.", in_words(self.unexplained as f64, None)));
        lost.chain(rest).collect()
    }

    pub fn savings(&self) -> Vec<String> {
        let saved = |own: &FixedCause| {
            let by = own.by.as_ref().map_or(String::new(), |by| format!(" by {by}"));
            let (commit, saved) = (text::short_commit(&own.commit), in_words(own.red_runs_saved, own.ci_hours_saved));
            format!("Fixed{by} in {commit}, which has saved about {saved}: {}", own.summary)
        };
        self.fixed.iter().map(saved).collect()
    }
}
