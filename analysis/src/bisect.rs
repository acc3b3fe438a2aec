//! Which commit made a test fail more often, where one pass proves nothing.
//!
//! Commits count from 0, the good one. A hypothesis is a culprit with a failure rate before it and one from it on, or
//! that no commit is to blame and the rate is the same at all of them.

use std::{ops::RangeInclusive, sync::Arc};

use model::{Outcome, StoredRun};

use crate::{Advice, Analysis, Rate, experiment::is_target, footprint::Sighting, stats::chance_of_none};

/// How sure it must be to name a commit.
pub const CONFIDENCE: f64 = 0.95;
/// No stored run lowers it, since CI may have changed at the time of an innocent commit. Fresh runs must.
const NOBODY: f64 = 0.3;
/// A stored run counts as so much of a fresh one, and all of them may be beside the point with this chance.
const HISTORY_WEIGHT: f64 = 0.5;
const HISTORY_MISLEADS: f64 = 0.1;

/// Rates, each with its weight at the start.
const BEFORE: [(f64, f64); 7] =
    [(0.0, 0.8), (0.01, 0.06), (0.03, 0.05), (0.07, 0.04), (0.15, 0.03), (0.3, 0.015), (0.5, 0.005)];
const AFTER: [(f64, f64); 9] = [
    (0.04, 0.05),
    (0.08, 0.08),
    (0.15, 0.12),
    (0.23, 0.12),
    (0.33, 0.12),
    (0.45, 0.08),
    (0.6, 0.06),
    (0.8, 0.05),
    (1.0, 0.32),
];
const THROUGHOUT: [(f64, f64); 9] = [
    (0.0, 0.2),
    (0.03, 0.1),
    (0.07, 0.12),
    (0.13, 0.14),
    (0.2, 0.14),
    (0.3, 0.1),
    (0.45, 0.06),
    (0.7, 0.04),
    (1.0, 0.1),
];

/// By culprit, where 0 stands for nobody.
pub struct Belief(Vec<Suspect>);

#[derive(Clone, Copy, Default)]
struct Suspect {
    chance: f64,
    /// The failure rates to expect if it is the culprit.
    before: f64,
    after: f64,
}

/// No rate is quite 0 or 1, so that one stray result cannot rule the truth out for good.
fn ln_likelihood(seen: Rate, rate: f64) -> f64 {
    let rate = rate.clamp(0.001, 0.999);
    seen.count as f64 * rate.ln() + seen.rest() as f64 * (1.0 - rate).ln()
}

fn entropy(chance: f64) -> f64 {
    -[chance, 1.0 - chance].into_iter().filter(|p| *p > 0.0).map(|p| p * p.ln()).sum::<f64>()
}

/// For each commit as the culprit, what was seen before it and from it on.
fn splits(runs: &[Rate]) -> Vec<[Rate; 2]> {
    let all = runs.iter().fold(Rate::default(), |sum, own| sum + *own);
    let split = |before: &mut Rate, own: &Rate| {
        let so_far = std::mem::replace(before, *before + *own);
        Some([so_far, Rate::new(all.count - so_far.count, all.total - so_far.total)])
    };
    runs.iter().scan(Rate::default(), split).collect()
}

/// Turns logarithms into chances that sum to 1.
fn normalised(mut logs: Vec<f64>) -> Vec<f64> {
    let most = logs.iter().copied().fold(f64::MIN, f64::max);
    logs.iter_mut().for_each(|log| *log = (*log - most).exp());
    let sum: f64 = logs.iter().sum();
    logs.into_iter().map(|weight| weight / sum).collect()
}

impl Belief {
    /// Both have one entry for each commit, and there are at least two.
    pub fn new(stored: &[Rate], fresh: &[Rate]) -> Self {
        let pairs =
            BEFORE.iter().flat_map(|before| AFTER.iter().map(move |after| (before.0, after.0, before.1 * after.1)));
        let pairs = Vec::from_iter(pairs.filter(|(before, after, _)| *after >= 1.5 * before));
        let blamed =
            Vec::from_iter((1..fresh.len()).flat_map(|culprit| pairs.iter().map(move |pair| (culprit, *pair))));
        let (stored, fresh) = (splits(stored), splits(fresh));
        let fit = |runs: &[[Rate; 2]], culprit: usize, before, after| {
            ln_likelihood(runs[culprit][0], before) + ln_likelihood(runs[culprit][1], after)
        };
        let [plain, informed] = [0.0, HISTORY_WEIGHT].map(|trust| {
            normalised(
                blamed
                    .iter()
                    .map(|&(at, (before, after, weight))| weight.ln() + trust * fit(&stored, at, before, after))
                    .collect(),
            )
        });
        let priors = plain
            .iter()
            .zip(informed)
            .map(|(plain, informed)| HISTORY_MISLEADS * plain + (1.0 - HISTORY_MISLEADS) * informed);
        let blamed = blamed
            .iter()
            .zip(priors)
            .map(|(&(at, (before, after, _)), prior)| (at, before, after, (1.0 - NOBODY) * prior));
        let all = Vec::from_iter(blamed.chain(THROUGHOUT.map(|(rate, weight)| (0, rate, rate, NOBODY * weight))));
        let chances = normalised(
            all.iter().map(|&(at, before, after, prior)| prior.ln() + fit(&fresh, at, before, after)).collect(),
        );

        let mut suspects = vec![Suspect::default(); fresh.len()];
        for ((at, before, after, _), chance) in all.into_iter().zip(chances) {
            let own = &mut suspects[at];
            *own = Suspect {
                chance: own.chance + chance,
                before: own.before + chance * before,
                after: own.after + chance * after,
            };
        }
        for own in suspects.iter_mut().filter(|own| own.chance > 0.0) {
            (own.before, own.after) = (own.before / own.chance, own.after / own.chance);
        }
        Self(suspects)
    }

    pub fn chance_of_nobody(&self) -> f64 {
        self.0[0].chance
    }

    /// The likeliest commits that no run can tell apart, since all but the last are `skipped`, and their chance.
    pub fn likeliest(&self, skipped: &[bool]) -> (RangeInclusive<usize>, f64) {
        let commits = Vec::from_iter(1..self.0.len());
        let groups = commits.chunk_by(|earlier, _| skipped[*earlier]);
        let groups = groups
            .map(|group| (group[0]..=group[group.len() - 1], group.iter().map(|at| self.0[*at].chance).sum::<f64>()));
        groups.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((1..=1, 0.0))
    }

    /// The commit whose next result says the most about who the culprit is.
    pub fn most_telling(&self, skipped: &[bool]) -> Option<usize> {
        let share = |own: &Suspect, rate: f64| (own.chance * rate, own.chance * entropy(rate));
        let start =
            self.0.iter().map(|own| share(own, own.before)).fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        // From each commit on, it has its rate after itself, were it the culprit.
        let information = self.0.iter().scan(start, |(fails, noise), own| {
            let (before, after) = (share(own, own.before), share(own, own.after));
            (*fails, *noise) = (*fails + after.0 - before.0, *noise + after.1 - before.1);
            Some(entropy(*fails) - *noise)
        });
        information.enumerate().filter(|(at, _)| !skipped[*at]).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
    }
}

impl Analysis {
    /// For each stored run of plain code, oldest first: its commit, and whether one of the `tests` failed, or with
    /// none whether `job` did.
    pub fn results_by_commit(&self, job: &str, tests: &[String]) -> Vec<(String, bool)> {
        let targets = Vec::from_iter(self.history.tests.iter().map(|stored| is_target(tests, stored.test.name())));
        let plain = self.history.runs.iter().enumerate().filter(|(at, stored)| {
            stored.run.speaks_for_branch() && !self.outages[*at] && (!tests.is_empty() || stored.run.key.job == job)
        });
        let result = |(_, stored): (usize, &Arc<StoredRun>)| {
            let outcomes = stored.results().filter(|own| targets[own.test() as usize]).map(|own| own.outcome());
            let failed = outcomes
                .filter(|outcome| *outcome != Outcome::Skipped)
                .map(|outcome| outcome != Outcome::Passed)
                .max()?;
            Some((stored.run.commit.clone()?, failed))
        };
        plain.filter_map(result).collect()
    }

    /// A good and a bad commit for a cause. A flake may have come long before its first failure, so the good one is as
    /// many passes earlier as make that unlikely. None where the history has no pass from before it.
    pub fn range_to_bisect(&self, advice: &Advice) -> Option<[String; 2]> {
        let run = |at: usize| &self.history.runs[at].run;
        let mut seen = self.sightings(&advice.footprint);
        seen.retain(|(at, own)| {
            *own != Sighting::Obscured && run(*at).speaks_for_branch() && run(*at).commit.is_some()
        });
        let is_first = |(at, own): &(usize, Sighting)| {
            *own == Sighting::Present
                && advice.failed_runs.contains(&run(*at).id())
                && Some(run(*at).started) >= advice.began
        };
        let first = seen.iter().find(|own| is_first(own))?.0;
        seen.retain(|(at, _)| run(*at).branch == run(first).branch);
        let (before, since) = seen.split_at(seen.partition_point(|(at, _)| *at < first));
        let rate: Rate = since.iter().map(|(_, own)| *own == Sighting::Present).collect();
        let passes = before.iter().rev().filter(|(_, own)| *own == Sighting::Absent).zip(1..);
        let is_enough = |count: usize| chance_of_none(rate, count) < 1.0 - CONFIDENCE;
        let ((good, _), _) = passes.take_while(|(_, count)| !is_enough(count - 1)).last()?;
        let [good, bad] = [*good, first].map(|at| run(at).commit.clone());
        Some([good?, bad?]).filter(|[good, bad]| good != bad)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    const COMMITS: usize = 64;

    /// How often it named the culprit and another commit, and the median of its runs. `stored` is how many runs history
    /// has of each commit, and the rates that those had.
    fn trials(before: f64, after: f64, stored: (usize, f64, f64)) -> (usize, usize, usize) {
        let (mut right, mut wrong, mut costs) = (0, 0, Vec::new());
        for seed in 0..if std::env::var_os("MANY_TRIALS").is_some() { 1000 } else { 25 } {
            let mut rng = StdRng::seed_from_u64(seed);
            let (culprit, skipped) = (rng.random_range(1..=COMMITS), [false; COMMITS + 1]);
            let mut draw =
                |at: usize, before: f64, after: f64| rng.random_bool(if at < culprit { before } else { after });
            let history = Vec::from_iter(
                (0..=COMMITS).map(|at| Rate::from_iter((0..stored.0).map(|_| draw(at, stored.1, stored.2)))),
            );
            let (mut fresh, mut runs) = ([Rate::default(); COMMITS + 1], 0);
            loop {
                let belief = Belief::new(&history, &fresh);
                let (named, chance) = belief.likeliest(&skipped);
                if chance >= CONFIDENCE {
                    *(if *named.end() == culprit && before != after { &mut right } else { &mut wrong }) += 1;
                }
                if chance.max(belief.chance_of_nobody()) >= CONFIDENCE || runs == 200 {
                    break costs.push(runs);
                }
                let at = belief.most_telling(&skipped).unwrap();
                (fresh[at], runs) = (fresh[at] + Rate::new(draw(at, before, after).into(), 1), runs + 1);
            }
        }
        costs.sort_unstable();
        let percent = |count: usize| 100 * count / costs.len();
        let found = (percent(right), percent(wrong), costs[costs.len() / 2]);
        println!("{before} to {after}, stored {stored:?}: {found:?}");
        found
    }

    #[test]
    fn it_traces_a_flake_and_a_breakage_and_history_shortens_both() {
        for after in [0.3, 1.0] {
            let [(right, wrong, alone), (_, misled, helped)] =
                [0, 2].map(|runs| trials(0.0, after, (runs, 0.0, after)));
            assert!(right >= 85 && wrong.max(misled) <= 12 && helped < alone);
        }
    }

    #[test]
    fn it_seldom_names_a_commit_where_none_is_to_blame_even_if_history_points_at_one() {
        assert!(trials(0.2, 0.2, (0, 0.0, 0.0)).1 <= 12 && trials(0.3, 0.3, (2, 0.0, 0.3)).1 <= 12);
    }

    #[test]
    fn commits_that_cannot_run_are_suspected_together() {
        let fresh = [Rate::new(0, 9), Rate::default(), Rate::default(), Rate::new(9, 9)];
        let (belief, skipped) = (Belief::new(&[Rate::default(); 4], &fresh), [false, true, true, false]);
        assert!(matches!(belief.likeliest(&skipped), (range, chance) if range == (1..=3) && chance > CONFIDENCE));
        assert!(matches!(belief.most_telling(&skipped), Some(0 | 3)));
    }
}
