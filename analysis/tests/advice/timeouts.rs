use flakescope_analysis::{
    AdviceKind::{FixCause, KeepTimeout, LowerTimeout, RaiseTimeout},
    AdviceState, Reason,
};

use model::{Category, Detail, Outcome};

use crate::simulation::{Scene, World, commit, failure};

fn hangs(run: &mut Scene<'_>, test: &str, rate: f64, median: f64) {
    let median = if run.chance(rate) { 1e9 } else { median };
    run.waits_about(test, median, 1200.0);
}

#[test]
fn a_slow_tail_gets_a_round_raise_that_says_what_it_costs() {
    let advice = &World::new(1).runs("main", 150, |run| run.waits_about("test", 930.0, 1200.0)).advice()[0];
    assert_eq!((advice.kind, advice.current_s, advice.proposed_s), (RaiseTimeout, Some(1200.0), Some(1800.0)));
    assert!(
        advice.evidence.concat().contains("extrapolation") && advice.tradeoff.as_ref().unwrap().contains("10m longer")
    );
    assert!(
        advice
            .effect
            .is_some_and(|effect| effect.expected < 0.02 && effect.expected_high < effect.now.value().unwrap())
    );
}

#[test]
fn a_hang_keeps_its_limit_or_gets_a_lower_one() {
    assert_eq!(
        World::new(1).runs("main", 150, |run| hangs(run, "test", 0.1, 300.0)).open(),
        [(KeepTimeout, Reason::Hang)]
    );
    assert_eq!(
        World::new(1).runs("main", 150, |run| hangs(run, "test", 0.1, 20.0)).open(),
        [(LowerTimeout, Reason::TooGenerous)]
    );
}

#[test]
fn a_step_that_got_slower_names_its_commits() {
    let advice = &World::new(1)
        .runs("main", 150, |run| run.waits_about("test", if run.n < 90 { 300.0 } else { 1050.0 }, 1200.0))
        .advice()[0];
    let commits = advice.commits.as_ref().unwrap();
    assert_eq!((advice.reason, &commits.good, &commits.bad), (Reason::Regression, &commit(89), &commit(90)));
}

#[test]
fn a_step_that_is_fine_on_another_branch_has_regressed() {
    let release = || World::new(1).runs("release", 40, |run| run.waits_about("test", 400.0, 1200.0));
    for world in [
        release().runs("main", 40, |run| hangs(run, "test", 0.35, 400.0)),
        release().runs("main", 40, |run| run.waits_about("test", 1000.0, 1200.0)),
    ] {
        let advice = &world.advice()[0];
        assert_eq!(
            (advice.reason, advice.branch.as_deref(), &advice.commits),
            (Reason::Regression, Some("main"), &None)
        );
    }
}

#[test]
fn a_raise_is_seen_to_be_applied_and_is_never_asked_for_twice() {
    let history = |runs| {
        World::new(1)
            .runs("main", runs, |run| run.waits_about("test", 950.0, if run.n < 100 { 1200.0 } else { 2100.0 }))
    };
    let [open, confirmed] = [100, 170].map(|runs| history(runs).advice().remove(0));
    // It shows with the first pass that outlasts the old limit.
    let applied = (100..170)
        .map(|runs| history(runs).advice().remove(0))
        .find(|advice| advice.state != AdviceState::Open)
        .unwrap();
    assert_eq!(
        [open.state, applied.state, confirmed.state],
        [AdviceState::Open, AdviceState::Applied, AdviceState::Confirmed]
    );
    assert_eq!([applied.id, confirmed.id], [open.id; 2]);
    assert_eq!(history(170).open(), []);
}

#[test]
fn a_raise_that_did_not_help_is_not_confirmed() {
    let world = World::new(1).runs("main", 200, |run| match run.n {
        ..100 => run.waits_about("test", 950.0, 1200.0),
        n => run.waits_about("test", if n % 4 == 0 { 1e9 } else { 950.0 }, 2100.0),
    });
    assert!(
        world.advice().iter().any(|advice| advice.kind == RaiseTimeout && advice.state == AdviceState::NotConfirmed)
    );
    assert!(world.open().iter().all(|(kind, _)| *kind == KeepTimeout));
}

#[test]
fn a_branch_with_the_old_limit_is_told_to_take_the_fix() {
    let world =
        World::new(1).runs("main", 150, |run| run.waits_about("test", 950.0, if run.n < 60 { 1200.0 } else { 2100.0 }));
    let advice = world.runs("release", 150, |run| run.waits_about("test", 950.0, 1200.0)).advice();
    assert!(
        matches!(&advice[..], [one] if one.kind == RaiseTimeout && one.branch.as_deref() == Some("release") && one.summary.contains("main has a longer one")),
        "{advice:#?}"
    );
}

#[test]
fn a_shared_step_is_judged_for_each_test_and_over_them() {
    let world = World::new(2).runs("main", 150, |run| {
        run.waits_about("slow a", 930.0, 1200.0);
        run.waits_about("slow b", 930.0, 1200.0);
        hangs(run, "hanging", 0.1, 300.0);
    });
    let raise = world.advice().into_iter().find(|advice| advice.kind == RaiseTimeout).unwrap();
    assert!(
        world.open().len() == 2 && raise.tests.len() == 2 && raise.summary.contains("a setting of its own"),
        "{:?}",
        world.open()
    );

    // Each of these times out once, which says nothing alone.
    let world = World::new(1).runs("main", 40, |run| {
        (0..4).for_each(|test| hangs(run, &format!("test {test}"), f64::from(run.n == 20 + 4 * test), 300.0))
    });
    assert!(matches!(&world.advice()[..], [one] if one.reason == Reason::Hang && one.tests.len() == 4));
}

#[test]
fn thin_evidence_says_how_many_more_runs_would_settle_it() {
    let found =
        World::new(1).runs("main", 20, |run| hangs(run, "test", f64::from(run.n == 9), 500.0)).analysis().recommend();
    assert_eq!((found.advice.len(), found.questions[0].runs_needed), (0, Some(60)));
}

#[test]
fn without_step_timings_the_tests_duration_stands_in_and_it_says_so() {
    let world = World::new(1).runs("main", 150, |run| run.waits_about("test", 930.0, 1200.0)).without_steps();
    let advice = &world.advice()[0];
    assert!(advice.proposed_s == Some(1800.0) && advice.evidence.concat().contains("no step timings"), "{advice:#?}");
}

#[test]
fn a_steady_wait_that_ends_near_the_limit_and_sometimes_hangs_is_no_slow_tail() {
    let world = World::new(1).runs("main", 40, |run| {
        let seconds = if run.n % 5 == 2 { 1e9 } else { 910.0 + 40.0 * run.uniform() };
        run.waits("test", seconds, 1200.0);
    });
    assert_eq!(world.open(), [(KeepTimeout, Reason::Hang)]);
}

#[test]
fn a_test_that_is_broken_by_timing_out_gets_no_raise() {
    let world =
        World::new(1).runs("main", 110, |run| run.waits_about("test", if run.n < 100 { 930.0 } else { 1e9 }, 1200.0));
    assert_eq!(world.open(), [(flakescope_analysis::AdviceKind::FixBreakage, Reason::Broken)]);
}

#[test]
fn a_few_runs_of_a_much_faster_branch_are_enough_to_withhold_a_raise() {
    let world = World::new(1).runs("release", 4, |run| run.waits_about("test", 350.0, 1200.0));
    assert_eq!(
        world.runs("main", 28, |run| run.waits_about("test", 1000.0, 1200.0)).open(),
        [(KeepTimeout, Reason::Regression)]
    );
}

#[test]
fn a_wait_inside_a_long_test_is_judged_only_by_its_own_times() {
    let world = World::new(1).runs("main", 150, |run| {
        let seconds = run.log_normal(930.0, 0.25);
        run.waits_in_long_test("test", seconds, 1200.0);
    });
    assert_eq!(world.open(), [(RaiseTimeout, Reason::SlowTail)]);
    let found = world.without_steps().analysis().recommend();
    assert_eq!(found.advice.iter().map(|advice| advice.kind).collect::<Vec<_>>(), [FixCause]);
    assert!(found.questions[0].summary.contains("make the wait a test of its own"), "{:?}", found.questions);
}

#[test]
fn how_long_a_test_happened_to_run_is_no_limit() {
    let world = World::new(1).runs("main", 100, |run| match run.n % 8 {
        3 => {
            let failure = Some(failure(Category::Timeout, "context deadline exceeded"));
            run.result("test", Outcome::Failed, 276.0, Detail { failure, ..Detail::default() });
        }
        _ => run.fails_if("test", false),
    });
    let found = world.analysis().recommend();
    assert_eq!(
        found.advice.iter().map(|advice| (advice.kind, advice.current_s)).collect::<Vec<_>>(),
        [(FixCause, None)]
    );
    assert!(found.questions[0].summary.contains("did not state its limit"));
}

#[test]
fn a_suites_limit_is_judged_by_the_job_and_not_by_the_test_that_it_cut_off() {
    let world = World::new(1).runs("main", 150, |run| {
        let seconds = run.log_normal(470.0, 0.25);
        let mut cut = failure(Category::Timeout, "panic: test timed out after 10m0s");
        (cut.symptom.timeout_s, cut.symptom.cut_off) = (Some(600.0), true);
        run.record.run.duration_s = Some(seconds.min(600.0));
        (0..3)
            .for_each(|at| run.fails_with(&at.to_string(), (seconds >= 600.0 && run.n % 3 == at).then(|| cut.clone())));
    });
    let [raise] = &world.advice()[..] else { panic!("{:?}", world.open()) };
    assert_eq!((raise.kind, raise.current_s, raise.tests.len()), (RaiseTimeout, Some(600.0), 0));
    assert!(raise.evidence.concat().contains("The limit is the whole suite's"));
}
