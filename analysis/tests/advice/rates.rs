use flakescope_analysis::{
    AdviceKind, ChangeKind, Policy, Rate, Reason, Status, TestRow, Trend,
    quarantine::{Entry, Objection},
};
use model::{Category, Detail, Dimension, Outcome, RunOutcome, Time, Trigger, Verification};

use crate::simulation::{INSTALL_STEP, TEST_STEP, World, commit, failure};

fn row(world: &World, name: &str) -> TestRow {
    world.analysis().tests().into_iter().find(|row| row.name == name).unwrap()
}

#[test]
fn flaky_broken_fixed_and_too_few_runs_are_told_apart() {
    let world = World::new(1).runs("main", 100, |run| {
        run.fails_if("stable", false);
        run.fails_if("flaky", run.n % 10 == 3);
        run.fails_if("broken", run.n >= 94);
        run.fails_if("fixed", (30..40).contains(&run.n));
        run.fails_if("just failed", run.n == 98 || run.n == 99);
        if run.n >= 96 {
            run.fails_if("new", false);
        }
    });
    let statuses = ["stable", "flaky", "broken", "fixed", "just failed", "new"].map(|name| row(&world, name).status);
    assert_eq!(
        statuses,
        [Status::Healthy, Status::Flaky, Status::Broken, Status::Healthy, Status::Unknown, Status::Unknown]
    );
    let fixed = row(&world, "fixed");
    assert_eq!(
        (fixed.flakiness.rate(), fixed.breakage_failures, fixed.trend, fixed.failure_rate),
        (Rate::new(0, 90), 10, Trend::Fixed, Some(0.1))
    );

    let found = world.analysis().recommend();
    let breakage = found.advice.iter().find(|advice| advice.kind == AdviceKind::FixBreakage).unwrap();
    let url = format!("https://github.com/acme/shop/compare/{}...{}", commit(93), commit(94));
    assert_eq!(
        (&breakage.tests[..], breakage.commits.clone().unwrap().compare_url),
        (&["broken".to_owned()][..], Some(url))
    );
    assert_eq!((found.questions[0].subject.as_str(), found.questions[0].runs_needed), ("just failed", Some(1)));
}

#[test]
fn pooling_does_not_hide_a_job_that_always_fails() {
    let world = World::new(1).runs("main", 200, |run| run.fails_if("test", false)).runs("main", 200, |run| {
        run.record.run.key.job = "windows".into();
        run.fails_if("test", true);
    });
    assert_eq!((row(&world, "test").status, row(&world, "test").flakiness.flakes), (Status::Broken, 0));
}

#[test]
fn a_flaky_test_that_fails_in_a_new_way_three_times_running_is_broken() {
    let world = World::new(1).runs("main", 100, |run| match run.n {
        97.. => run.fails_with("test", Some(failure(Category::Crash, "nil pointer"))),
        n => run.fails_if("test", n % 3 == 1),
    });
    assert_eq!(row(&world, "test").status, Status::Broken);
}

#[test]
fn an_outage_is_one_incident_until_it_fails_to_end() {
    let with_outage = |during: std::ops::Range<usize>| {
        World::new(1).runs("main", 60, |run| {
            let error = during.contains(&run.n).then(|| failure(Category::CloudError, "503"));
            (0..8).for_each(|test| run.fails_with(&format!("test {test}"), error.clone()));
        })
    };
    let past = row(&with_outage(20..22), "test 0");
    assert_eq!((past.status, past.outage_failures, past.flakiness.flakes), (Status::Healthy, 2, 0));
    assert_eq!(with_outage(20..22).analysis().rates("job")[0].rates.outages, 2);
    assert_eq!(row(&with_outage(58..60), "test 0").status, Status::Unknown);
    let lasting = with_outage(56..60);
    assert_eq!(row(&lasting, "test 0").status, Status::Broken);
    assert_eq!(lasting.advice().iter().map(|advice| advice.tests.len()).collect::<Vec<_>>(), [8]);
}

#[test]
fn a_failed_setup_counts_against_the_job_and_no_test() {
    let world = World::new(1).runs("main", 60, |run| match run.n {
        10 | 56.. => run.record.failures.push(failure(Category::Auth, "expired")),
        _ => run.fails_if("test", false),
    });
    assert_eq!(row(&world, "test").status, Status::Healthy);
    assert_eq!(world.analysis().rates("job")[0].rates.setup_failures, 5);
    assert!(
        matches!(&world.advice()[..], [advice] if advice.kind == AdviceKind::FixBreakage && advice.tests.is_empty())
    );
}

#[test]
fn a_pull_requests_failure_is_a_flake_only_if_the_same_code_passed() {
    let world = World::new(1).runs("main", 40, |run| {
        run.is_of_pull(run.n as u64 / 2, &format!("head {}", run.n / 2));
        run.fails_if("own bug", run.n / 2 == 3);
        run.fails_if("flake", run.n == 10);
    });
    let (own, flake) = (row(&world, "own bug"), row(&world, "flake"));
    assert_eq!((own.status, own.pr_failures, own.cost.failed_runs_per_week), (Status::Healthy, 2, 0.0));
    assert_eq!((flake.status, flake.flakiness.rate()), (Status::Flaky, Rate::new(1, 40)));
    assert!(flake.cost.blocked_prs_per_week > 0.0);
}

#[test]
fn a_flake_that_never_fails_a_job_ranks_low() {
    let world = World::new(1).runs("main", 60, |run| {
        run.result("warning", Outcome::Retried, 10.0, Detail::default());
        run.fails_if("costly", run.n % 20 == 7);
        run.fails_if("informing", run.n % 4 == 0);
        run.record.run.outcome = if run.n % 20 == 7 { RunOutcome::Failed } else { RunOutcome::Passed };
    });
    let rows = world.analysis().tests();
    assert_eq!((rows[0].name.as_str(), row(&world, "warning").flakiness.flake_rate), ("costly", Some(1.0)));
    assert!(matches!(&world.advice()[..], [only] if only.tests[0] == "costly"));
}

#[test]
fn a_row_that_stands_for_the_whole_test_step_does_not_take_the_blame() {
    let world = World::new(1).runs("main", 100, |run| {
        run.fails_if("real", run.n % 4 == 1);
        run.fails_if(TEST_STEP, run.n % 4 == 1);
        run.fails_if(INSTALL_STEP, run.n % 4 == 3);
    });
    let blamed: std::collections::BTreeSet<_> =
        world.advice().into_iter().map(|advice| advice.tests.concat()).collect();
    assert_eq!(Vec::from_iter(blamed), [INSTALL_STEP, "real"]);
}

#[test]
fn a_failed_install_counts_against_its_step_and_not_against_the_rows_that_describe_the_wreck() {
    let install = INSTALL_STEP;
    let with_failed_installs = |fails: fn(usize) -> bool| {
        World::new(1).runs("main", 60, |run| {
            run.fails_if(install, fails(run.n));
            // At times most of them fail with it, and at times few.
            let down = if run.n % 20 < 10 { 3 } else { 25 };
            (0..30).for_each(|at| run.fails_if(&format!("operator {at}"), fails(run.n) && at < down));
            run.fails_if("degrades", fails(run.n) || run.n % 20 == 8);
        })
    };
    let world = with_failed_installs(|n| n % 10 == 3);
    let [step, secondary, own] = [install, "operator 0", "degrades"].map(|name| row(&world, name));
    assert_eq!((step.flakiness.flakes, secondary.flakiness.flakes, own.flakiness.flakes), (6, 0, 3));
    assert_eq!((secondary.status, secondary.echo_failures), (Status::Healthy, 6));
    assert!((step.cost.failed_runs_per_week - 2.0 * own.cost.failed_runs_per_week).abs() < 1e-9);

    let world = with_failed_installs(|n| n >= 55);
    assert_eq!([install, "operator 0"].map(|name| row(&world, name).status), [Status::Broken, Status::Unknown]);
}

#[test]
fn changes_have_a_start_and_an_end_and_a_new_flake_is_not_quarantined() {
    let world = World::new(1).runs("main", 160, |run| {
        run.fails_if("broke", (30..40).contains(&run.n));
        run.fails_if("flakes", run.n >= 100 && run.n % 3 == 1);
        let seconds = run.log_normal(if (60..120).contains(&run.n) { 200.0 } else { 100.0 }, 0.1);
        run.result("slow", Outcome::Passed, seconds, Detail::default());
    });
    let changes = world.analysis().changes();
    let seen: Vec<_> = changes
        .iter()
        .map(|change| (change.kind, change.commits.clone().unwrap().bad, change.ended.is_some()))
        .collect();
    assert_eq!(
        seen,
        [
            (ChangeKind::BeganFlaking, commit(100), false),
            (ChangeKind::SlowedDown, commit(60), true),
            (ChangeKind::BeganFailing, commit(30), true)
        ]
    );
    assert_eq!(world.open(), [(AdviceKind::FixCause, Reason::Assertion)]);
    assert!(world.analysis().recommend().questions[0].summary.starts_with("Began to flake on main"));
}

#[test]
fn a_region_that_only_failures_name_gives_a_count_and_no_rate() {
    let world = World::new(1).runs("main", 20, |run| {
        run.region = "";
        let region = Some(Dimension::new("eastus", Dimension::FAILURE_TEXT));
        match run.n % 5 {
            1 => run.result(
                "test",
                Outcome::Failed,
                1.0,
                Detail { region, failure: Some(failure(Category::Network, "reset")), ..Detail::default() },
            ),
            _ => run.fails_if("test", false),
        }
    });
    let rows = world.analysis().region_rows();
    let named = &rows.iter().find(|row| row.region.is_some()).unwrap().rates;
    assert_eq!((named.failed_runs, named.failure_rate, named.flakiness.flake_rate), (4, None, None));
    assert_eq!(world.analysis().region_coverage().without_region, 20);
}

#[test]
fn an_empty_history_has_empty_answers() {
    let analysis = World::new(1).analysis();
    assert!(analysis.tests().is_empty() && analysis.suite_rows().is_empty() && analysis.failure_rows().is_empty());
    assert!(
        analysis.recommend().advice.is_empty()
            && analysis.changes().is_empty()
            && analysis.compare("a", "b").tests.is_empty()
    );
}

#[test]
fn two_tests_of_one_name_are_not_a_retry() {
    let world = World::new(1).runs("main", 30, |run| {
        run.fails_if("login", run.n >= 20);
        run.fails_if("login", false);
    });
    let (analysis, login) = (world.analysis(), row(&world, "login"));
    assert_eq!(login.status, Status::Broken);
    assert_eq!(analysis.recent(&analysis.index(), login.id, 1)[0].outcome, Outcome::Failed);
}

#[test]
fn only_a_test_that_flakes_and_is_not_broken_may_be_quarantined() {
    let world = World::new(1).runs("main", 60, |run| {
        run.fails_if("flaky", run.n % 10 == 3);
        run.fails_if("always passed", false);
        run.fails_if("just failed", run.n >= 58);
        run.fails_if("was broken", (20..30).contains(&run.n));
        run.fails_if("flaky, then broken", run.n % 10 == 3 || run.n >= 50);
    });
    let objection = |name| Entry::new(&row(&world, name), "why".into(), Time::UNIX_EPOCH, 14).err();
    assert_eq!(["flaky", "flaky, then broken"].map(objection), [None, Some(Objection::Broken)]);
    assert_eq!(["always passed", "just failed", "was broken"].map(objection), [Some(Objection::NeverFlaked); 3]);
}

#[test]
fn an_experiment_on_a_pull_requests_code_makes_no_test_broken() {
    let world = World::new(1).runs("main", 12, |run| {
        run.record.run.trigger = Trigger::Experiment;
        run.record.run.dimensions.insert("pull_request".into(), Dimension::new("7", ""));
        run.fails_if("added by it", true);
    });
    assert_eq!((row(&world, "added by it").status, world.open()), (Status::Unknown, vec![]));
}

#[test]
fn the_gate_names_exactly_the_tests_that_the_report_calls_broken() {
    let mut broken_in_all = 0;
    for seed in 0..40 {
        let world = World::new(seed).runs("main", 50, |run| {
            run.fails_if("keeps the job red", true);
            for (test, rate) in [0.1, 0.5, 0.9, 0.95].into_iter().cycle().take(12).enumerate() {
                let (name, rate) = (format!("test {test}"), if run.n >= 4 * test { rate } else { 0.0 });
                match run.chance(0.15) {
                    true => run.result(&name, Outcome::Skipped, 0.0, Detail::default()),
                    false => run.flakes(&name, rate),
                }
                // So that no run is an outage.
                run.fails_if(&format!("steady {test}"), false);
            }
        });
        let at = world.records[49].run.started;
        let mut named = world.analysis().health("main", at, &Policy::default()).jobs.remove(0).broken_tests;
        let rows = world.analysis().tests().into_iter();
        let mut broken: Vec<_> = rows.filter(|row| row.status == Status::Broken).map(|row| row.name).collect();
        named.sort();
        broken.sort();
        assert_eq!(named, broken, "seed {seed}");
        broken_in_all += broken.len();
    }
    assert!(broken_in_all > 120, "{broken_in_all}");
}

#[test]
fn a_verification_changes_no_advice_and_no_cost() {
    let world = World::new(1).runs("main", 100, |run| run.fails_if("flaky", run.n % 4 == 1));
    let before = world.advice();
    let world = world.runs("main", 12, |run| {
        let trial = &mut run.record.run;
        (trial.trigger, trial.key.job) = (Trigger::Experiment, "by hand".into());
        trial.started += chrono::TimeDelta::days(60);
        trial.dimensions.insert(Verification::DIMENSION.into(), Dimension::new("1", ""));
        run.record.failures.push(failure(Category::Unknown, "exit status 1"));
    });
    assert_eq!((before.len(), world.advice()), (1, before));
}

#[test]
fn a_change_says_so_where_retries_have_stopped_helping() {
    let world = World::new(1).runs("main", 120, |run| match (run.n % 2, run.n) {
        (0, 60..) => run.fails_if("test", true),
        (0, 1..) => run.result("test", Outcome::Retried, 1.0, Detail::default()),
        _ => run.fails_if("test", false),
    });
    let summary = &world.analysis().changes()[0].summary;
    assert!(summary.ends_with("failed outright in 30 of 60 (50%), against 0 of 60 (0%) before"), "{summary}");
}

#[test]
fn an_outage_is_recognised_in_a_job_of_three_tests_but_not_of_two() {
    let outages = |tests: usize| {
        let world = World::new(1).runs("main", 40, |run| {
            let error = (run.n % 15 == 7).then(|| failure(Category::CloudError, "the API is down"));
            (0..tests).for_each(|test| run.fails_with(&format!("test {test}"), error.clone()));
        });
        row(&world, "test 0").outage_failures
    };
    assert_eq!([2, 3, 4].map(outages), [0, 3, 3]);
}

#[test]
fn a_burst_on_a_commit_that_also_passed_is_a_flake_and_no_fixed_breakage() {
    let world = World::new(1).runs("main", 60, |run| {
        run.record.run.commit = Some(commit(run.n / 20 * 2));
        run.fails_if("test", (45..51).contains(&run.n));
    });
    let burst = row(&world, "test");
    assert_eq!((burst.status, burst.flakiness.flakes, burst.breakage_failures), (Status::Flaky, 6, 0));
}

#[test]
fn a_lucky_streak_is_no_fix_and_a_long_one_is() {
    let trend = |passes: usize| {
        let world = World::new(1).runs("main", 45 + passes, |run| run.fails_if("test", run.n < 45 && run.n % 9 >= 7));
        let test = row(&world, "test");
        (test.status, test.trend == Trend::Fixed)
    };
    assert_eq!([25, 90].map(trend), [(Status::Flaky, false), (Status::Healthy, true)]);
}

#[test]
fn a_change_whose_start_was_not_seen_is_named_by_its_end() {
    let world = World::new(1).runs("main", 160, |run| {
        run.fails_if("calmed down", run.n < 60 && run.n % 3 == 1);
        run.fails_if("never passed", true);
        run.fails_if("broke", run.n >= 150);
    });
    let mut seen = Vec::from_iter(world.analysis().changes().iter().map(|change| change.headline()));
    seen.sort();
    assert_eq!(seen, ["began to fail", "failing all along", "stopped flaking"]);
}
