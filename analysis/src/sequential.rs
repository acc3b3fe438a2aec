//! Whether a candidate fails less than a baseline, by a test that may be looked at after every run.
//!
//! It is a bet. Runs come in pairs, one of each arm, and only a pair in which one arm failed says anything. If the
//! arms are alike, such a pair goes either way like a coin, and no bettor can expect to gain; the chance of ever
//! multiplying the stake by 20 is then at most 1 in 20, however long they go on (Ville's inequality).

use std::collections::BTreeSet;

use model::Id;
use serde::{Deserialize, Serialize};

use crate::Rate;

/// The multiple of the stake that settles a question: 1 over the error rate.
const PROOF: f64 = 20.0;
/// The stake is split over guesses at the share of telling pairs that the candidate wins. Most is on a full cure.
const BETS: [(f64, f64); 3] = [(0.5, 1.0), (0.3, 0.85), (0.2, 0.7)];
/// The least gain worth the name: four telling pairs won of five, which is a quarter of the odds of failing.
const WORTHWHILE: f64 = 0.8;
/// Another failure that the candidate has shown so much more often holds a confirmation back.
const SUSPICIOUS: usize = 2;
/// No estimate goes beyond this.
const MOST_RUNS: usize = 10_000;

/// One execution that is evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// In what is being verified.
    pub failed: bool,
    /// The signatures of its other failures.
    pub other_failures: BTreeSet<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Improved,
    /// A worthwhile gain is ruled out.
    NoGain,
    /// It fails in a way that the baseline does not.
    BringsAnother,
    /// Nothing is settled.
    Open,
}

/// The stake's multiple after so many telling pairs won and lost.
fn wealth(won: usize, lost: usize) -> f64 {
    BETS.iter()
        .map(|(stake, share)| stake * (2.0 * share).powi(won as i32) * (2.0 * (1.0 - share)).powi(lost as i32))
        .sum()
}

/// The pairs that the candidate won, and those that it lost.
fn score(baseline: &[Trial], candidate: &[Trial]) -> (usize, usize) {
    let count =
        |worse: &[Trial], better: &[Trial]| worse.iter().zip(better).filter(|(a, b)| a.failed && !b.failed).count();
    (count(baseline, candidate), count(candidate, baseline))
}

/// The n-th trial of each arm make a pair.
pub fn paired(baseline: &[Trial], candidate: &[Trial]) -> Finding {
    let (won, lost) = score(baseline, candidate);
    // The opposite bet, against a worthwhile gain: on no gain, and on a loss.
    let against =
        |share: f64| (share / WORTHWHILE).powi(won as i32) * ((1.0 - share) / (1.0 - WORTHWHILE)).powi(lost as i32);
    settle(wealth(won, lost), 0.7 * against(0.5) + 0.3 * against(0.15), baseline, candidate)
}

/// The candidate alone, against a stored rate. The rate's own lower bound stands in for the truth, so that a run of
/// bad luck in the past is not mistaken for a fault that has now gone.
pub fn against_history(history: Rate, candidate: &[Trial]) -> Finding {
    let seen: Rate = candidate.iter().map(|trial| trial.failed).collect();
    let likelihood = |rate: f64| rate.powi(seen.count as i32) * (1.0 - rate).powi(seen.rest() as i32);
    let ratio = |rate: f64, against: f64| likelihood(rate) / likelihood(against);
    let (least, usual) = (history.low(), history.or_zero().min(0.99));
    let gain = BETS.iter().map(|(stake, share)| stake * ratio(least * (1.0 - share) / share, least)).sum();
    settle(gain, ratio(usual, usual * (1.0 - WORTHWHILE) / WORTHWHILE), &[], candidate)
}

fn settle(gain: f64, no_gain: f64, baseline: &[Trial], candidate: &[Trial]) -> Finding {
    let with = |trials: &[Trial], is_meant: &dyn Fn(&Id) -> bool| {
        trials.iter().filter(|trial| trial.other_failures.iter().any(is_meant)).count()
    };
    let is_novel = |signature: &Id| baseline.iter().all(|trial| !trial.other_failures.contains(signature));
    // How often each arm showed each of the candidate's other failures, and the new ones taken together.
    let each = candidate
        .iter()
        .flat_map(|trial| &trial.other_failures)
        .map(|one| [candidate, baseline].map(|arm| with(arm, &|other| other == one)));
    let counts: Vec<[usize; 2]> = each.chain([[with(candidate, &is_novel), with(baseline, &|_| true)]]).collect();
    match () {
        () if counts.iter().any(|[more, fewer]| wealth(*more, *fewer) >= PROOF) => Finding::BringsAnother,
        () if gain >= PROOF && counts.iter().all(|[more, fewer]| *more < 2 * fewer + SUSPICIOUS) => Finding::Improved,
        () if no_gain >= PROOF => Finding::NoGain,
        () => Finding::Open,
    }
}

/// Whether the candidate could still be confirmed, if it won every one of so many more pairs.
pub fn can_still_improve(baseline: &[Trial], candidate: &[Trial], more_pairs: usize) -> bool {
    let (won, lost) = score(baseline, candidate);
    wealth(won + more_pairs.min(1000), lost) >= PROOF
}

/// How many executions of both arms it takes, on average, to confirm a full cure of a failure of this rate.
pub fn expected_paired_runs(history: Rate) -> usize {
    let wins = (1..MOST_RUNS).find(|won| wealth(*won, 0) >= PROOF).unwrap_or(MOST_RUNS);
    2 * (wins as f64 / history.or_zero()).ceil().min(MOST_RUNS as f64) as usize
}

/// How many passes in a row confirm a full cure against this stored rate.
pub fn expected_runs_against_history(history: Rate) -> usize {
    let confirms = |runs: &usize| against_history(history, &vec![Trial::default(); *runs]) == Finding::Improved;
    (1..MOST_RUNS).collect::<Vec<_>>().partition_point(|runs| !confirms(runs)) + 1
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    const TRIALS: usize = 4000;

    /// The share of trials with each finding, and the median number of runs. `brings` is the rate of a new failure.
    fn simulate(baseline: f64, candidate: f64, brings: f64, max_runs: usize) -> ([f64; 3], usize) {
        let rng = &mut StdRng::seed_from_u64(1);
        let mut trial = |rate: f64, brings: f64| Trial {
            failed: rng.random_bool(rate),
            other_failures: rng.random_bool(brings).then(Id::default).into_iter().collect(),
        };
        let mut ends = Vec::new();
        for _ in 0..TRIALS {
            let (mut before, mut after, mut finding) = (Vec::new(), Vec::new(), Finding::Open);
            while finding == Finding::Open && 2 * before.len() < max_runs {
                before.push(trial(baseline, 0.0));
                after.push(trial(candidate, brings));
                finding = paired(&before, &after);
            }
            ends.push((2 * before.len(), finding));
        }
        ends.sort_by_key(|(runs, _)| *runs);
        let share = |finding| ends.iter().filter(|(_, found)| *found == finding).count() as f64 / TRIALS as f64;
        let figures = ([Finding::Improved, Finding::NoGain, Finding::BringsAnother].map(share), ends[TRIALS / 2].0);
        println!("{baseline} to {candidate}, bringing {brings}, at most {max_runs} runs: {figures:?}");
        figures
    }

    #[test]
    fn a_change_that_does_nothing_is_rarely_confirmed_however_long_one_looks() {
        for (rate, max_runs) in [(0.32, 80), (0.05, 80), (0.5, 400)] {
            assert!(simulate(rate, rate, 0.0, max_runs).0[0] <= 0.05);
        }
    }

    #[test]
    fn a_cure_is_confirmed_in_few_runs() {
        let ([improved, ..], runs) = simulate(0.32, 0.0, 0.0, 80);
        assert!(improved >= 0.99 && runs <= 32);
        assert!(simulate(0.32, 0.05, 0.0, 80).0[0] >= 0.7);
        assert!(simulate(0.1, 0.0, 0.0, 200).0[0] >= 0.95);
        assert_eq!(expected_paired_runs(Rate::new(9, 28)), 32);
    }

    #[test]
    fn a_cure_that_brings_another_failure_is_no_improvement() {
        let ([improved, _, brings_another], _) = simulate(0.32, 0.0, 0.32, 80);
        assert!(improved <= 0.08 && brings_another >= 0.9);
    }

    #[test]
    fn history_is_trusted_only_as_far_as_its_interval() {
        let passes = |count| vec![Trial::default(); count];
        let needed = expected_runs_against_history(Rate::new(9, 28));
        assert_eq!(against_history(Rate::new(9, 28), &passes(needed - 1)), Finding::Open);
        assert_eq!(against_history(Rate::new(9, 28), &passes(needed)), Finding::Improved);
        assert!(expected_runs_against_history(Rate::new(90, 280)) < needed);
        assert_eq!(
            against_history(Rate::new(9, 28), &vec![Trial { failed: true, ..Trial::default() }; 3]),
            Finding::NoGain
        );
        assert_eq!(against_history(Rate::new(0, 28), &passes(500)), Finding::Open);
    }
}
