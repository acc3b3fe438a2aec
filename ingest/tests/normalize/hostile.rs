use flakescope_ingest::normalize::{Artifact, known_region};
use model::{Category, Outcome, Phase};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{BUILT_IN, begin, failed, failure, spec};

const MACHINE: &str = "artifacts/clusters/bootstrap/resources/shop-failing/AzureMachine/a.yaml";

#[test]
fn no_mix_of_fragments_panics() {
    let fragments: Vec<&str> = "STEP: |END STEP: |> Enter [It] |< Exit [It] |[FAILED] |in [|In [It] at: | @ | - |a.go:1|\
        03/04/26 10:00:00|2026-03-04T10:00:00Z |E0304 10:00:00.1 |Mar  4 10:00:00|(1s)|\n|\n  | |é|語|\u{1F600}|\\|\\u00|\\n|\x1b[|\0|\"|\
        timed out after |99999999999999999999h|5s|error |token=|://a:|@|eastus|us-east-1|-|_|/|[|]|Test|0xc0|Standard_D2|\
        Creating namespace \"shop-failing\"|QuotaExceeded|Attempt #1 Failed. Retrying|goroutine |at |Expected|to equal|: FAIL: "
        .split('|')
        .collect();
    let mut rng = StdRng::seed_from_u64(4);
    for _ in 0..1500 {
        let mut text = |most| -> String {
            (0..rng.random_range(0..most)).map(|_| fragments[rng.random_range(0..fragments.len())]).collect()
        };
        let (name, message, output) = (format!("a{}", text(8)), text(20), text(60));
        known_region(&text(4));
        BUILT_IN.explain(&output);
        let mut builder = begin([failed(&name, &message, &output), spec("shop-failing", Outcome::Failed, &output)]);
        builder.fact(&name, &text(2), &message);
        builder.job_failure(Phase::Body, Some(&message), None);
        for path in ["build-log.txt", MACHINE] {
            builder.artifact(Artifact { path, url: None, bytes: output.as_bytes(), from_start: true });
        }
        let record = builder.finish();
        let mut again = failure(&record, 0).clone();
        BUILT_IN.reclassify(&mut again);
        assert_eq!(again.category(), failure(&record, 0).category(), "{message:?}");
    }
}

#[test]
fn a_huge_line_is_stored_short_with_both_its_ends() {
    let line = format!("cannot start {} no space left on device", "x".repeat(20_000_000));
    let record = begin([failed(&line, &line, "")]).finish();
    assert_eq!(failure(&record, 0).category(), Category::ResourceExhausted);
    assert!(failure(&record, 0).message.starts_with("cannot start") && format!("{record:?}").len() < 10_000);
}

#[test]
fn an_unreadable_resource_is_a_problem_and_costs_nothing_else() {
    let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let bomb = format!("a0: &a0 [x]\n{aliases}").into_bytes();
    for bytes in [b"status: [unclosed".to_vec(), b"\xff\xfe\0\x01: {".to_vec(), b"[".repeat(100_000), bomb] {
        let mut builder = begin([spec("shop-failing", Outcome::Failed, "")]);
        builder.artifact(Artifact { path: MACHINE, url: None, bytes: &bytes, from_start: true });
        let record = builder.finish();
        assert_eq!(failure(&record, 0).category(), Category::ProvisionTimeout);
        assert_eq!(record.run.problems[0].place, MACHINE);
    }
}
