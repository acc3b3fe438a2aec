//! The figures of `docs/method.md`, measured on untidy histories and compared with the table that is published there.

use flakescope_analysis::{Advice, AdviceKind, Reason, Status, Trend};
use model::Category;
use rayon::prelude::*;

use crate::{
    simulation::{Scene, World, commit, failure},
    untidy::Bursts,
};

const WORLDS: u64 = 200;
const RUNS: usize = 160;
const LIMIT: f64 = 1200.0;

type Shape = fn(&mut Scene<'_>) -> f64;

/// Log-normal, two humps, a Pareto tail and uniform. Each passes the limit in 12% to 18% of its waits.
const SHAPES: [Shape; 4] = [
    |run| run.log_normal(900.0, 0.28),
    |run| if run.chance(0.6) { run.log_normal(250.0, 0.15) } else { run.log_normal(1130.0, 0.18) },
    |run| 750.0 * run.uniform().powf(-1.0 / 4.0),
    |run| 300.0 + 1060.0 * run.uniform(),
];

fn share(holds: impl Fn(u64) -> bool + Send + Sync) -> f64 {
    100.0 * (0..WORLDS).into_par_iter().filter(|seed| holds(*seed)).count() as f64 / WORLDS as f64
}

/// The row of the table that begins with `truth` must end with exactly these shares.
#[track_caller]
fn is_published(truth: &str, shares: impl IntoIterator<Item = f64>) {
    let measured = shares.into_iter().map(|share| format!("{share}%")).collect::<Vec<_>>().join(", ");
    let row = include_str!("../../../docs/method.md").lines().find(|line| line.starts_with(&format!("| {truth}")));
    assert_eq!(row.and_then(|row| row.rsplit('|').nth(1)).map(str::trim), Some(&*measured), "{truth}");
}

/// Beside what `act` adds, each run has tests that never fail.
fn history(seed: u64, mut act: impl FnMut(&mut Scene<'_>, &mut [Bursts; 13])) -> World {
    let mut bursts = Default::default();
    let scene = |run: &mut Scene<'_>| {
        (0..8).for_each(|test| run.fails_if(&format!("steady {test}"), false));
        act(run, &mut bursts);
    };
    World::new(seed).runs("main", RUNS, scene).untidy()
}

fn flaky(seed: u64, rate: impl Fn(usize) -> f64) -> World {
    history(seed, |run, [bursts, ..]| {
        let fails = bursts.strikes(run, rate(run.n));
        run.fails_if("test", fails);
    })
}

fn raise(world: &World) -> Option<f64> {
    world.advice().into_iter().find(|advice| advice.kind == AdviceKind::RaiseTimeout)?.proposed_s
}

fn waiting(seed: u64, seconds: impl Fn(&mut Scene<'_>, &mut Bursts) -> f64) -> World {
    history(seed, |run, [bursts, ..]| {
        let seconds = seconds(run, bursts);
        run.waits("test", seconds, LIMIT);
    })
}

#[test]
fn intervals_cover_the_true_rate_amid_outages_and_breakages() {
    let covers = |seed, rate: f64| {
        let world = history(seed, |run, [bursts, ..]| {
            let (is_outage, flakes) = (run.n % 50 == 20, bursts.strikes(run, rate));
            run.fails_if("test", is_outage || flakes || (100..124).contains(&run.n));
            (0..36).for_each(|other| run.fails_if(&other.to_string(), is_outage));
        });
        let found = world.analysis().tests().into_iter().find(|row| row.name == "test").unwrap().flakiness;
        (found.flake_low.unwrap()..=found.flake_high.unwrap()).contains(&rate)
    };
    is_published("A flake of 2%, 10% or 30%", [0.02, 0.1, 0.3].map(|rate| share(|seed| covers(seed, rate))));
}

#[test]
fn a_steady_flake_is_called_flaky_and_not_fixed() {
    let row = |seed, rate| flaky(seed, |_| rate).analysis().tests().into_iter().find(|row| row.name == "test").unwrap();
    let is_flaky = |rate| share(|seed| row(seed, rate).status == Status::Flaky);
    is_published("A steady flake of 5%, 30% or 50%", [0.05, 0.3, 0.5].map(is_flaky));
    is_published("The same flakes", [0.05, 0.3, 0.5].map(|rate| share(|seed| row(seed, rate).trend == Trend::Fixed)));
}

#[test]
fn a_flake_that_a_commit_brought_is_traced_to_it_and_not_quarantined() {
    let found = |seed| flaky(seed, |n| if n < 100 { 0.0 } else { 0.3 }).advice();
    let blames = |advice: &Advice| {
        advice.commits.as_ref().is_some_and(|commits| commits.good < commit(100) && commit(100) <= commits.bad)
    };
    is_published("A flake of 30% that a commit brought", [share(|seed| found(seed).iter().any(blames))]);
    let is_skipped = |seed| found(seed).iter().any(|advice| advice.kind == AdviceKind::Quarantine);
    is_published("The same new flake", [share(is_skipped)]);
}

#[test]
fn each_cause_gets_one_piece() {
    let errors = [(Category::Network, "the registry hung up"), (Category::Crash, "nil pointer")];
    let pieces = |seed| {
        let world = history(seed, |run, [registry, pointer, ..]| {
            let struck = [registry.strikes(run, 0.2), pointer.strikes(run, 0.15)];
            for test in 0..6 {
                // The first cause takes any of the tests, and the second only one.
                let cause = [struck[0] && run.chance(0.4), struck[1] && test == 0].iter().position(|struck| *struck);
                run.fails_with(&format!("test {test}"), cause.map(|at| failure(errors[at].0, errors[at].1)));
            }
        });
        let mut sizes: Vec<_> = world.advice().iter().map(|advice| advice.tests.len()).collect();
        sizes.sort();
        sizes
    };
    is_published("One error in 6 tests", [share(|seed| pieces(seed) == [1, 6])]);
}

#[test]
fn false_discoveries_stay_controlled_over_many_tests_and_regions() {
    let named = |seed, in_uksouth: f64| -> Vec<(String, String)> {
        let world = history(seed, |run, [_, others @ ..]| {
            for (test, bursts) in others.iter_mut().enumerate() {
                let fails = bursts.strikes(run, 0.1);
                run.fails_if(&test.to_string(), fails);
            }
            run.flakes("regional", if run.region == "uksouth" { in_uksouth } else { 0.05 });
        });
        let avoided = world.advice().into_iter().filter(|advice| advice.kind == AdviceKind::AvoidRegion);
        avoided.map(|advice| (advice.tests.concat(), advice.regions.concat())).collect()
    };
    is_published("No guilty region", [share(|seed| !named(seed, 0.05).is_empty())]);
    is_published("One region at 50%", [share(|seed| named(seed, 0.5) == [("regional".into(), "uksouth".into())])]);
}

#[test]
fn a_slow_tail_is_raised_enough_whatever_its_shape() {
    let is_raised_enough = |shape: Shape, timed: fn(World) -> World| {
        let mut sample = Vec::new();
        World::new(0).runs("main", 20_000, |run| sample.push(shape(run)));
        let still_over = |limit: f64| sample.iter().filter(|seconds| **seconds >= limit).count();
        let is_good = |limit: f64| 3 * still_over(limit) <= still_over(LIMIT) && limit <= 3.0 * LIMIT;
        share(|seed| raise(&timed(waiting(seed, |run, _| shape(run)))).is_some_and(is_good))
    };
    is_published("A slow tail, in four shapes", SHAPES.map(|shape| is_raised_enough(shape, |world| world)));
    is_published("The same with no step timings", SHAPES.map(|shape| is_raised_enough(shape, World::without_steps)));
}

#[test]
fn a_hang_or_a_regression_is_hardly_ever_raised_whatever_the_shape() {
    let hang = |shape: Shape| {
        let seconds =
            |run: &mut Scene<'_>, hangs: &mut Bursts| if hangs.strikes(run, 0.1) { 1e9 } else { shape(run) / 2.5 };
        share(|seed| raise(&waiting(seed, seconds)).is_some())
    };
    is_published("A hang, in four shapes", SHAPES.map(hang));
    let doubling = |shape: Shape| {
        share(|seed| raise(&waiting(seed, |run, _| shape(run) / if run.n < 100 { 2.0 } else { 1.0 })).is_some())
    };
    is_published("A doubling at some commit", SHAPES.map(doubling));
}

#[test]
fn the_times_of_a_long_test_do_not_judge_a_wait_inside_it() {
    let is_judged = |seed, shape: Shape| {
        let world = history(seed, |run, _| {
            let seconds = shape(run);
            run.waits_in_long_test("test", seconds, LIMIT);
        });
        let by_its_times =
            |advice: &Advice| [Reason::SlowTail, Reason::Hang, Reason::TooGenerous].contains(&advice.reason);
        world.without_steps().advice().iter().any(by_its_times)
    };
    is_published("A wait inside a long test", SHAPES.map(|shape| share(|seed| is_judged(seed, shape))));
}
