//! One piece for each cause, and every red run put down to one.

use flakescope_analysis::{
    AdviceKind::{FixBreakage, FixCause, Quarantine},
    Coverage, Reason,
};
use model::{Category, Detail, Failure, Outcome};

use crate::simulation::{Scene, World, commit, failure};

fn reset(strikes: bool) -> Option<Failure> {
    strikes.then(|| failure(Category::Network, "the registry hung up"))
}

fn steady(run: &mut Scene<'_>) {
    (0..6).for_each(|test| run.fails_if(&format!("steady {test}"), false));
}

#[test]
fn one_error_in_many_tests_and_jobs_is_one_piece_that_says_when_and_where() {
    let world = ["aws", "gcp"].into_iter().fold(World::new(1), |world, job| {
        world.runs("main", 80, |run| {
            run.record.run.key.job = job.into();
            (0..5).for_each(|test| run.fails_with(&format!("test {test}"), reset(run.n % 20 == 4 * test + 1)));
        })
    });
    let [piece] = &world.advice()[..] else { panic!("{:?}", world.open()) };
    assert_eq!((piece.kind, piece.reason, piece.tests.len()), (FixCause, Reason::Network, 5));
    assert_eq!((piece.failed_runs.len(), piece.first_seen), (40, Some(world.records[1].run.started)));
    assert_eq!(
        piece.evidence,
        [
            "It is in 40 of 160 (25%) runs of the jobs that have it, from 1970-01-01 to 1970-01-20.",
            "By job: 20 of 80 (25%) in aws and 20 of 80 (25%) in gcp."
        ]
    );
}

#[test]
fn errors_that_come_together_are_one_cause_and_those_that_meet_by_chance_are_two() {
    let sizes = |second: fn(usize) -> bool| {
        let world = World::new(1).runs("main", 120, |run| {
            steady(run);
            run.fails_if("login", run.n % 5 == 2);
            run.fails_if("search", second(run.n));
        });
        world.advice().iter().map(|advice| advice.tests.len()).collect::<Vec<_>>()
    };
    assert_eq!(sizes(|n| n % 5 == 2 && n != 7), [2]);
    assert_eq!(sizes(|n| n % 6 == 2), [1, 1]);
}

#[test]
fn a_cause_names_the_setting_that_it_goes_with() {
    let world = World::new(1).runs("main", 120, |run| {
        let network = ["sdn", "ovn"][run.n % 2];
        run.record.run.dimensions.insert("network".into(), model::Dimension::new(network, ""));
        run.fails_with("test", reset(run.n % 6 == 1));
    });
    let evidence = world.advice().remove(0).evidence.concat();
    assert!(evidence.contains("It goes with the network ovn: it is in 20 of 60 (33%) runs there"), "{evidence}");
}

#[test]
fn a_breakage_in_a_small_job_does_not_hide_a_flake_elsewhere() {
    let world = World::new(1).runs("main", 100, |run| {
        steady(run);
        run.fails_if("test", run.n % 5 == 2);
    });
    let world = world.runs("main", 100, |run| {
        run.record.run.key.job = "arm".into();
        run.fails_with("test", Some(failure(Category::Crash, "illegal instruction")));
    });
    let pieces: Vec<_> = world.advice().into_iter().map(|advice| (advice.kind, advice.jobs.concat())).collect();
    // No quarantine, which would hide the breakage.
    assert_eq!(pieces, [(FixBreakage, "arm".into()), (FixCause, "e2e-main".into())]);
}

#[test]
fn one_breakage_in_several_jobs_is_one_piece() {
    let world = ["aws", "gcp", "metal"].into_iter().fold(World::new(1), |world, job| {
        world.runs("main", 40, |run| {
            run.record.run.key.job = job.into();
            steady(run);
            run.fails_if(&format!("installs on {job}"), run.n >= 30);
        })
    });
    assert!(matches!(&world.advice()[..], [one] if one.kind == FixBreakage && one.jobs.len() == 3));
}

#[test]
fn every_red_run_is_counted_once() {
    let world = World::new(1).runs("main", 120, |run| {
        steady(run);
        run.fails_with("often", reset(run.n % 6 == 0));
        run.fails_if("now and then", run.n % 12 == 1);
        run.fails_if("once", run.n == 110);
        run.fails_if("was broken", (2..6).contains(&run.n));
        if run.n == 99 {
            run.record.run.outcome = model::RunOutcome::Failed;
        }
    });
    let found = world.analysis().recommend();
    let coverage = found.coverage(&found.advice[..1]);
    assert_eq!(coverage, Coverage { red_runs: 36, shown: 20, other_advice: 10, rare: 1, ended: 4, silent: 1 });
    assert!(coverage.to_string().starts_with("The advice shown accounts for 20 of 36 (56%) red runs."));
}

#[test]
fn a_cost_is_the_present_rate_and_a_shared_run_is_paid_once() {
    let world = World::new(1).runs("main", 112, |run| {
        steady(run);
        run.fails_if("just broke", run.n >= 106);
        run.fails_if("was broken", (10..60).contains(&run.n));
    });
    let [piece] = &world.advice()[..] else { panic!("{:?}", world.open()) };
    assert!((piece.cost.failed_runs_per_week - 28.0).abs() < 0.5, "{:?}", piece.cost);
    let fixed = world.analysis().tests().into_iter().find(|row| row.name == "was broken").unwrap();
    assert_eq!(fixed.cost.failed_runs_per_week, 0.0);
}

#[test]
fn a_cause_that_has_ended_gets_no_advice() {
    let world = World::new(1).runs("main", 110, |run| run.fails_with("test", reset(run.n < 50 && run.n % 3 == 1)));
    assert_eq!(world.open(), []);
}

#[test]
fn the_test_that_a_job_exists_for_is_never_quarantined() {
    let kinds = |others: usize, seconds: f64| {
        let world = World::new(1).runs("main", 100, |run| {
            (0..others).for_each(|test| run.result(&test.to_string(), Outcome::Passed, seconds, Detail::default()));
            run.fails_if("upgrade", run.n % 4 == 1);
        });
        world.open().into_iter().map(|(kind, _)| kind).collect::<Vec<_>>()
    };
    assert_eq!([kinds(0, 10.0), kinds(9, 0.1), kinds(9, 10.0)], [[FixCause], [FixCause], [Quarantine]]);
}

#[test]
fn a_likely_onset_is_a_question_that_names_its_commit() {
    let world = World::new(1).runs("main", 42, |run| {
        steady(run);
        run.fails_if("test", run.n >= 12 && run.n % 5 % 2 == 0 && run.n % 5 != 0);
    });
    let found = world.analysis().recommend();
    let question = &found.questions[0].summary;
    assert!(question.starts_with("May have begun to flake on main"), "{question}");
    assert!(question.contains("12 of 30 (40%) runs since, against 0 of 12 (0%) before"), "{question}");
    assert!(
        matches!(&found.advice[..], [one] if one.kind == FixCause && one.commits.as_ref().unwrap().bad == commit(12))
    );
}

#[test]
fn no_revert_is_advised_where_no_commit_changed() {
    let world = World::new(1).runs("main", 40, |run| {
        run.record.run.commit = Some(commit(0));
        run.fails_if("test", run.n >= 30);
    });
    assert!(matches!(&world.advice()[..], [one] if one.kind == FixBreakage && one.tradeoff.is_none()));
}

#[test]
fn a_job_that_fails_without_a_word_is_a_question() {
    let world = World::new(1).runs("main", 60, |run| match run.n % 5 {
        2 => run.record.run.outcome = model::RunOutcome::Failed,
        _ => steady(run),
    });
    let found = world.analysis().recommend();
    assert_eq!((found.advice.len(), found.coverage([]).silent), (0, 12));
    assert!(found.questions[0].summary.contains("left nothing that says why"));
}

#[test]
fn a_rare_cause_among_many_red_runs_gets_no_piece() {
    let pieces = |others: usize| {
        let world = World::new(1).runs("main", 240, |run| {
            steady(run);
            run.fails_if("often", run.n % 3 == 0 && run.n >= 240 - 3 * others);
            run.fails_with("seldom", reset([130, 232].contains(&run.n)));
        });
        world.advice().iter().filter(|advice| advice.tests == ["seldom"]).count()
    };
    assert_eq!([0, 80].map(pieces), [1, 0]);
}
