use flakescope_analysis::{
    Advice,
    AdviceKind::{AlignRegions, AvoidRegion, KeepTimeout},
    AdviceState, DueTo, Reason,
};
use model::Category::{self, Capacity, Quota, SkuUnavailable};

use crate::simulation::{REGIONS, Scene, World};

fn avoided(world: &World) -> Vec<(Reason, String)> {
    let open =
        world.advice().into_iter().filter(|advice| advice.kind == AvoidRegion && advice.state == AdviceState::Open);
    let mut all: Vec<_> = open.map(|advice| (advice.reason, advice.regions.join(" "))).collect();
    all.sort();
    all
}

fn lacks_gpu(run: &mut Scene<'_>, test: &str, regions: &[&str], category: Category) {
    run.needs_gpu(test, regions.contains(&run.region).then_some(category));
}

#[test]
fn a_lasting_lack_a_passing_one_and_a_quota_are_told_apart() {
    let world = World::new(1).runs("main", 200, |run| {
        let refusal = match run.region {
            "centralus" => Some(SkuUnavailable),
            "westus3" => run.chance(0.6).then_some(Capacity),
            "uksouth" => run.chance(0.6).then_some(Quota),
            _ => None,
        };
        run.needs_gpu("gpu a", refusal);
        run.needs_gpu("gpu b", refusal);
    });
    assert_eq!(
        avoided(&world),
        [
            (Reason::SkuUnavailable, "centralus".into()),
            (Reason::Capacity, "westus3".into()),
            (Reason::Quota, "uksouth".into())
        ]
    );
    let advice = world.advice();
    assert!(
        advice
            .iter()
            .filter(|each| each.kind == AvoidRegion)
            .all(|each| each.tests.len() == 2 && each.passing_regions == ["eastus", "eastus2", "westus2"])
    );
    assert!(advice.iter().any(|each| each.summary.starts_with("Raise the quota in uksouth")));
    assert_eq!(world.open().last(), Some(&(KeepTimeout, Reason::MaskedCause)));
}

#[test]
fn one_message_bans_no_region_where_the_size_keeps_working_and_an_error_that_stopped_gives_no_advice() {
    for refused in [50..51, 0..40] {
        let world = World::new(1).runs("main", 160, |run| {
            run.region = REGIONS[run.n % 2];
            lacks_gpu(run, "gpu", if refused.contains(&run.n) { &["eastus"] } else { &[] }, SkuUnavailable);
        });
        assert_eq!(avoided(&world), []);
    }
}

#[test]
fn one_pull_request_that_asks_for_a_missing_size_bans_no_region() {
    let world = World::new(1).runs("main", 60, |run| run.needs_gpu("gpu", None)).runs("main", 4, |run| {
        run.is_of_pull(7, "head");
        run.region = "canadaeast";
        run.needs_gpu("gpu", Some(SkuUnavailable));
    });
    assert_eq!(world.open(), []);
}

#[test]
fn a_test_is_never_left_without_regions() {
    let world = World::new(1).runs("main", 80, |run| {
        run.region = REGIONS[run.n % 2];
        let is_refused = run.chance([0.4, 0.8][run.n % 2]);
        run.needs_gpu("gpu", is_refused.then_some(Capacity));
    });
    assert_eq!(avoided(&world), [(Reason::Capacity, "eastus2".into())]);
}

#[test]
fn a_region_that_was_taken_off_is_seen_to_be() {
    let history = |runs| {
        World::new(1).runs("main", runs, |run| {
            run.region = REGIONS[if run.n < 60 { run.n % 3 } else { 1 + run.n % 2 }];
            lacks_gpu(run, "gpu", &["eastus"], SkuUnavailable);
        })
    };
    let [open, later]: [Advice; 2] =
        [60, 100].map(|runs| history(runs).advice().into_iter().find(|advice| advice.kind == AvoidRegion).unwrap());
    assert_eq!((later.id, later.state), (open.id, AdviceState::Confirmed));
    assert_eq!(history(100).open(), []);
}

#[test]
fn a_region_is_found_by_its_rate_also_where_each_job_keeps_to_one() {
    let flakes = |run: &mut Scene<'_>| run.flakes("test", if run.region == "uksouth" { 0.5 } else { 0.02 });
    let matrix = REGIONS.into_iter().fold(World::new(1), |world, region| {
        world.runs("main", 30, |run| {
            (run.region, run.record.run.key.job) = (region, format!("e2e ({region})"));
            flakes(run);
        })
    });
    for world in [World::new(1).runs("main", 180, flakes), matrix] {
        assert_eq!(avoided(&world), [(Reason::FailureRate, "uksouth".into())]);
    }
}

#[test]
fn a_region_that_joined_on_the_day_a_flake_began_is_innocent() {
    for seed in 0..20 {
        let world = World::new(seed).runs("main", 200, |run| {
            run.region = if run.n >= 120 && run.chance(0.5) { "francecentral" } else { run.region };
            run.flakes("test", if run.n >= 120 { 0.4 } else { 0.0 });
        });
        assert_eq!(avoided(&world), [], "seed {seed}");
    }
}

#[test]
fn a_gap_between_branches_is_split_into_the_region_mix_and_the_rest() {
    let world = [("main", 6), ("release", 4)].into_iter().fold(World::new(1), |world, (branch, regions)| {
        world.runs(branch, 60, |run| {
            run.region = REGIONS[run.n % regions];
            lacks_gpu(run, "gpu", &REGIONS[4..], SkuUnavailable);
            run.fails_if("other", branch == "main" && run.n % 5 < 2 && run.n % 10 != 6);
        })
    });
    let aligned = world.advice().into_iter().find(|advice| advice.kind == AlignRegions).unwrap();
    assert_eq!((aligned.branch.as_deref(), aligned.regions.join(" ")), (Some("main"), "centralus westus3".into()));
    let comparison = world.analysis().compare("main", "release");
    assert_eq!(
        comparison.tests.iter().map(|test| (test.name.as_str(), test.region_mix)).collect::<Vec<_>>(),
        [("gpu", true), ("other", false)]
    );
    assert!(comparison.region_mix_share.is_some_and(|share| (0.45..0.6).contains(&share)), "{comparison:#?}");
}

#[test]
fn branches_that_share_no_region_cannot_be_told_apart_from_their_regions() {
    let world = [("main", 0), ("release", 3)].into_iter().fold(World::new(1), |world, (branch, first)| {
        world.runs(branch, 60, |run| {
            run.region = REGIONS[first + run.n % 3];
            run.fails_if("test", branch == "main" && run.n % 4 == 1);
        })
    });
    let comparison = world.analysis().compare("main", "release");
    assert_eq!((comparison.tests[0].due_to, comparison.region_mix_share), (DueTo::Unknown, None));
}

#[test]
fn a_comparison_names_a_test_that_has_just_broken_and_says_when_it_has_too_few_runs() {
    let compare = |runs: usize, broken_from: usize| {
        let world = World::new(1).runs("main", runs, |run| run.fails_if("test", run.n >= broken_from));
        world.runs("release", runs, |run| run.fails_if("test", false)).analysis().compare("main", "release")
    };
    let broken = compare(60, 56);
    assert_eq!(broken.tests[0].broken_on.as_deref(), Some("main"), "{}", broken.summary);
    assert_eq!([5, 60].map(|runs| compare(runs, runs).has_evidence()), [false, true]);
}
