//! Whether something that strikes now and then began at some commit.

use foldhash::HashSet;
use model::Run;

use crate::{
    Analysis, Commits, Rate,
    advice::on_branch,
    changes::unseen_runs,
    group_by,
    judge::Role,
    most_common,
    stats::{MIN_SEGMENT, Table, change_points, excess_p_value},
};

/// A false alarm only asks a question and withholds a quarantine, so a likely onset is enough.
const LIKELY: f64 = 0.05;
const SURE: f64 = 0.001;

pub(super) struct Onset<'a> {
    pub(super) first: &'a Run,
    pub(super) commits: Option<Commits>,
    before: Rate,
    since: Rate,
    is_sure: bool,
}

impl<'a> Onset<'a> {
    /// `trials` are runs' indexes, ascending, each with whether it struck there. Only the branch with most is looked at.
    pub(super) fn of(analysis: &'a Analysis, trials: &[(usize, bool)]) -> Option<Self> {
        let (run, group) = (|at: usize| &analysis.history.runs[at].run, |at: usize| analysis.groups.of_run[at]);
        let struck =
            || trials.iter().filter(|(at, struck)| *struck && analysis.groups.role_of_run(*at) == Role::Branch);
        let branch = most_common(struck().map(|(at, _)| &run(*at).branch))?;
        let groups: HashSet<usize> =
            struck().filter(|(at, _)| run(*at).branch == *branch).map(|(at, _)| group(*at)).collect();
        let trials: Vec<(usize, bool)> =
            trials.iter().copied().filter(|(at, _)| groups.contains(&group(*at))).collect();
        let flags: Vec<bool> = trials.iter().map(|(_, struck)| *struck).collect();
        let onset_at = |start: usize| {
            let start = start + flags[start..].iter().position(|struck| *struck)?;
            let [before, since]: [Rate; 2] =
                [&flags[..start], &flags[start..]].map(|all| all.iter().copied().collect());
            // Job by job, so that one which was added later and has always had it shows nothing.
            let table = |own: Vec<&(usize, bool)>| {
                let side =
                    |is_since| own.iter().filter(|(at, _)| (*at >= trials[start].0) == is_since).map(|t| t.1).collect();
                Table { group: side(true), others: side(false) }
            };
            let chance = excess_p_value(group_by(&trials, |(at, _)| group(*at)).into_values().map(table));
            // It may have been there for some runs before it first showed.
            let good = start.checked_sub(1)?.saturating_sub(unseen_runs(since));
            let first = run(trials[start].0);
            (since.count >= MIN_SEGMENT && since.or_zero() >= 2.0 * before.or_zero() && chance < LIKELY).then(|| Self {
                first,
                commits: Commits::between(run(trials[good].0), first),
                before,
                since,
                is_sure: chance < SURE,
            })
        };
        change_points(&flags).into_iter().rev().chain([0]).find_map(onset_at)
    }

    /// As in "it … on main on 2026-03-02, probably in a..b".
    fn when(&self) -> String {
        let blame = self.commits.as_ref().map_or(String::new(), |commits| format!(", probably {}", commits.blame()));
        format!("{} on {}{blame}", on_branch(self.first.branch.as_deref()), self.first.started.date_naive())
    }

    pub(super) fn question(&self) -> String {
        let (began, Self { since, before, .. }) = (if self.is_sure { "Began" } else { "May have begun" }, self);
        format!(
            "{began} to flake{}: in {since} runs since, against {before} before. Look for what changed.",
            self.when()
        )
    }

    pub(super) fn evidence(&self) -> String {
        let (began, Self { since, before, .. }) = (if self.is_sure { "began" } else { "may have begun" }, self);
        format!("It {began}{}: it is in {since} runs since, against {before} before.", self.when())
    }
}
