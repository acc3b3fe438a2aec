//! The figures of `docs/method.md`. `--nocapture` prints them.

use flakescope_analysis::{AdviceKind, Status};
use rayon::prelude::*;

use crate::simulation::{Scene, World};

const WORLDS: u64 = 200;
const RUNS: usize = 160;
const LIMIT: f64 = 1200.0;

type Shape = fn(&mut Scene<'_>) -> f64;

/// Each passes the limit in 12% to 18% of its waits.
const SHAPES: [(&str, Shape); 4] = [
    ("log-normal", |run| run.log_normal(900.0, 0.28)),
    ("two humps", |run| if run.chance(0.6) { run.log_normal(250.0, 0.15) } else { run.log_normal(1130.0, 0.18) }),
    ("heavy tail", |run| 750.0 * run.uniform().powf(-1.0 / 4.0)),
    ("uniform", |run| 300.0 + 1060.0 * run.uniform()),
];

fn share(what: &str, holds: impl Fn(u64) -> bool + Send + Sync) -> f64 {
    let share = (0..WORLDS).into_par_iter().filter(|seed| holds(*seed)).count() as f64 / WORLDS as f64;
    println!("{what}: {:.1}%", 100.0 * share);
    share
}

fn raise(seed: u64, seconds: impl Fn(&mut Scene<'_>) -> f64) -> Option<f64> {
    let world = World::new(seed).runs("main", RUNS, |run| {
        let seconds = seconds(run);
        run.waits("test", seconds, LIMIT);
    });
    world.advice().into_iter().find(|advice| advice.kind == AdviceKind::RaiseTimeout)?.proposed_s
}

#[test]
fn intervals_cover_the_true_rate_amid_outages_and_breakages() {
    for rate in [0.02, 0.1, 0.3] {
        let row = |seed| {
            let world = World::new(seed).runs("main", RUNS, |run| {
                let is_outage = run.n % 50 == 20;
                run.flakes("test", if is_outage || (100..112).contains(&run.n) { 1.0 } else { rate });
                (0..20).for_each(|other| run.fails_if(&other.to_string(), is_outage));
            });
            world.analysis().tests().into_iter().find(|row| row.name == "test").unwrap()
        };
        let covers = |seed| matches!(row(seed).flakiness, found if (found.flake_low.unwrap()..=found.flake_high.unwrap()).contains(&rate));
        assert!(share(&format!("intervals that cover a rate of {rate}"), covers) >= 0.93);
    }
}

#[test]
fn a_steady_flake_is_called_flaky() {
    for rate in [0.05, 0.3, 0.5] {
        let status =
            |seed| World::new(seed).runs("main", RUNS, |run| run.flakes("test", rate)).analysis().tests()[0].status;
        assert!(share(&format!("flakes of {rate} called flaky"), |seed| status(seed) == Status::Flaky) >= 0.96);
    }
}

#[test]
fn false_discoveries_stay_controlled_over_many_tests_and_regions() {
    let accused = |seed, in_uksouth: f64| -> Vec<(String, String)> {
        let world = World::new(seed).runs("main", RUNS, |run| {
            (0..12).for_each(|test| run.flakes(&test.to_string(), 0.1));
            run.flakes("regional", if run.region == "uksouth" { in_uksouth } else { 0.05 });
        });
        world
            .advice()
            .into_iter()
            .filter(|advice| advice.kind == AdviceKind::AvoidRegion)
            .map(|advice| (advice.tests.concat(), advice.regions.concat()))
            .collect()
    };
    assert!(
        share("histories with no guilty region in which one is accused", |seed| !accused(seed, 0.05).is_empty())
            <= 0.02
    );
    assert!(
        share("a region of 50% against 5% named, and no other", |seed| accused(seed, 0.5)
            == [("regional".into(), "uksouth".into())])
            >= 0.85
    );
}

#[test]
fn a_slow_tail_is_raised_enough_whatever_its_shape() {
    for (name, shape) in SHAPES {
        let mut sample = Vec::new();
        World::new(0).runs("main", 20_000, |run| sample.push(shape(run)));
        let still_over =
            |limit: f64| sample.iter().filter(|seconds| **seconds >= limit).count() as f64 / sample.len() as f64;
        let is_good = |limit: f64| still_over(limit) <= still_over(LIMIT) / 3.0 && limit <= 3.0 * LIMIT;
        assert!(
            share(&format!("{name}: raised so that two timeouts in three are cured"), |seed| raise(seed, shape)
                .is_some_and(is_good))
                >= 0.85
        );
    }
}

#[test]
fn a_hang_or_a_regression_is_hardly_ever_raised_whatever_the_shape() {
    for (name, shape) in SHAPES {
        let hang = |run: &mut Scene<'_>| if run.chance(0.1) { 1e9 } else { shape(run) / 2.5 };
        assert!(share(&format!("{name}: raised over a hang"), |seed| raise(seed, hang).is_some()) <= 0.01);
        let regression = |run: &mut Scene<'_>| shape(run) / if run.n < 100 { 2.0 } else { 1.0 };
        assert!(share(&format!("{name}: raised over a doubling"), |seed| raise(seed, regression).is_some()) <= 0.01);
    }
}
