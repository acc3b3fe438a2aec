//! A window chooses what is shown, and jobs that nothing waits for cost nothing. Neither changes a judgement.

use flakescope_analysis::{Analysis, JobNames, Status};
use model::{Time, Trigger};

use crate::simulation::World;

fn showing(world: &World, since: Time, non_blocking: &[&str]) -> Analysis {
    let names = JobNames::try_from(non_blocking.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>()).unwrap();
    Analysis::showing(world.records.iter().cloned().collect(), since, &names.into())
}

#[test]
fn a_short_window_counts_fewer_runs_and_judges_them_alike() {
    let world = World::new(1).runs("main", 100, |run| {
        run.fails_if("flaky", run.n % 5 == 2 || run.n >= 97);
        run.fails_if("broken", run.n >= 90);
        (0..4).for_each(|test| run.fails_if(&test.to_string(), false));
    });
    let rows = |from: usize| {
        let rows = showing(&world, world.records[from].run.started, &[]).tests().into_iter();
        rows.take(2).map(|row| (row.failed, (row.name, row.status, row.cost))).unzip::<_, _, Vec<_>, Vec<_>>()
    };
    let ((all_failed, judged), (failed, shown)) = (rows(0), rows(97));
    assert_eq!((all_failed, failed), (vec![10, 22], vec![3, 3]));
    assert_eq!((judged[0].1, judged[1].1), (Status::Broken, Status::Flaky));
    assert_eq!(shown, judged);
}

#[test]
fn a_job_that_blocks_nothing_costs_nothing() {
    let world = World::new(1).runs("main", 60, |run| run.fails_if("test", run.n % 3 == 1));
    let cost = |names| {
        let analysis = showing(&world, Time::MIN_UTC, names);
        (analysis.tests()[0].cost.failed_runs_per_week > 0.0, analysis.recommend().coverage([]).red_runs)
    };
    assert_eq!([&["e2e"][..], &["e2e-*"]].map(cost), [(true, 20), (false, 0)]);
}

#[test]
fn an_experiment_counts_in_no_rate_and_adds_no_test() {
    let world = World::new(1).runs("main", 40, |run| run.fails_if("test", run.n % 8 == 1));
    let judged = |world: &World| {
        Vec::from_iter(
            world.analysis().tests().into_iter().map(|row| (row.name, row.flakiness, row.failures, row.cost)),
        )
    };
    let before = judged(&world);
    let world = world.runs("main", 20, |run| {
        (run.record.run.trigger, run.record.run.key.job) = (Trigger::Experiment, "by hand".into());
        ["test", "only tried"].into_iter().for_each(|test| run.fails_if(test, run.n % 2 == 0));
    });
    assert_eq!(judged(&world), before);
}
