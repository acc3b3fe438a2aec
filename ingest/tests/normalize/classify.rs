use std::sync::Arc;

use flakescope_ingest::normalize::{Normalizer, Settings};
use model::{Category::*, Provider, Run};
use strum::IntoEnumIterator;

use crate::{BUILT_IN, configured};

#[test]
fn the_manual_lists_every_category_and_its_config_works() {
    let manual = include_str!("../../../docs/reference/failures.md");
    assert!(model::Category::iter().all(|category| manual.contains(&format!("| `{category}` |"))));
    let blocks = manual.split("```toml\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    let ours: String = blocks.filter(|block| block.contains("[failures")).collect();
    let mut config: std::collections::HashMap<String, Settings> = toml::from_str(&ours).unwrap();
    let normalizer = Arc::new(Normalizer::new(config.remove("failures").unwrap()));
    assert_eq!(normalizer.classify("RigPoolEmpty").category, Capacity);
    assert_eq!(normalizer.redact("licence-key abc"), "licence-key [redacted]");
    let mut builder = normalizer.begin(Run::default());
    builder.fact("variable", "LAB_SITE", "basement");
    assert_eq!(builder.finish().run.region.unwrap().value, "basement");
}

#[test]
fn the_innermost_cause_beats_its_wrappers() {
    for (text, category) in [
        ("Timed out after 60s.\nUnexpected error: status 403: Quota 'GPUS' exceeded\noccurred", Quota),
        ("panic: cannot start: StatusCode: 500, api error InsufficientInstanceCapacity", Capacity),
        (r#"{"msg":"{\"error\":{\"code\":\"AllocationFailed\",\"message\":\"no\\nroom\"}}"}"#, Capacity),
        ("╷\n│ Error: creating the pool: the zone does not have enough\n│ resources available\n╵", Capacity),
        ("Failed to pull image \"app\": 429 Too Many Requests", Throttled),
        ("Failed to pull image \"app\": 401 Unauthorized", ImagePull),
        ("failed to refresh token: dial tcp: lookup login.example: no such host", Network),
        ("panic: test timed out after 10m0s", Timeout),
        ("no\u{a0}space\u{a0}left on device", ResourceExhausted),
        ("exit status 1", Unknown),
    ] {
        assert_eq!(BUILT_IN.classify(text).category, category, "{text}");
    }
}

#[test]
fn what_a_test_is_called_or_expects_is_no_cause() {
    for text in [
        "--- FAIL: TestCreate/QuotaExceeded (0.01s)\n    create_test.go:9: got 1, want 2",
        "[It] should return QuotaExceeded when full\nExpected\n    <int>: 1\nto equal\n    <int>: 2",
        "Expected\n    <string>: fine\nto contain substring\n    <string>: too many requests",
        "Not equal:\nexpected: \"connection refused\"\nactual  : \"\"",
        "AssertionError: assert 'ok' == 'SkuNotAvailable'\n  - SkuNotAvailable\n  + ok",
        "expected status 200, got status 503",
        "java.lang.AssertionError: 3\n\tat shop.OutOfMemoryError.check(Limits.java:4)",
    ] {
        assert_eq!(BUILT_IN.classify(text).category, Assertion, "{text}");
    }
}

#[test]
fn facts_are_those_of_the_request_and_not_of_its_alternatives() {
    let aws = "api error InsufficientInstanceCapacity: no g5.2xlarge in eu-west-1b. Retry by choosing us-west-2a.";
    let azure = "SkuNotAvailable: Standard_NC6s_v3 in 'East US 2'. The available VM sizes are Standard_B1s.";
    let gcp = "ZONE_RESOURCE_POOL_EXHAUSTED: a2-highgpu-1g in zones/asia-east1-c";
    for (text, provider, code, region, sku) in [
        (aws, Provider::Aws, "InsufficientInstanceCapacity", "eu-west-1", "g5.2xlarge"),
        (azure, Provider::Azure, "SkuNotAvailable", "eastus2", "Standard_NC6s_v3"),
        (gcp, Provider::Gcp, "ZONE_RESOURCE_POOL_EXHAUSTED", "asia-east1", "a2-highgpu-1g"),
    ] {
        let found = BUILT_IN.classify(text);
        assert_eq!(found.provider, Some(provider));
        assert_eq!([found.code, found.region, found.sku].map(Option::unwrap), [code, region, sku]);
    }
    assert_eq!(BUILT_IN.classify("cannot peer eastus with westus").region, None);
}

#[test]
fn the_limit_is_the_one_that_ran_out() {
    for (text, limit) in [
        ("Timed out after 1500.002s.", Some(1500.0)),
        ("panic: test timed out after 1h30m0s", Some(5400.0)),
        ("Failed: Timeout >2.5s", Some(2.5)),
        ("thrown: \"Exceeded timeout of 5000 ms for a test.", Some(5.0)),
        ("Test timeout of 30000ms exceeded.", Some(30.0)),
        ("Timed out retrying after 4000ms: no element", Some(4.0)),
        ("TestTimedOutException: test timed out after 200 milliseconds", Some(0.2)),
        ("TimeoutException: pay() timed out after 2 minutes", Some(120.0)),
        (r#"{"msg":"Process did not finish before 4h0m0s timeout"}"#, Some(14_400.0)),
        ("The job has exceeded the maximum execution time of 360 minutes.", Some(21_600.0)),
        ("Process did not exit before 15m0s grace period", None),
        ("Get \"https://api.example/v1?timeout=32s\": context deadline exceeded", None),
        ("context deadline exceeded\n09:15:00 giving up", None),
        ("request timed out, retrying after 5s", None),
        ("timed out after 5s, then timed out after 9s", None),
    ] {
        let found = BUILT_IN.classify(text);
        assert_eq!((found.category, found.timeout_s), (Timeout, limit), "{text}");
    }
}

#[test]
fn a_teams_rule_beats_or_replaces_a_built_in_one() {
    let own = configured(
        "[[rules]]\nname = 'lab'\ncategory = 'capacity'\npatterns = ['kein gerät (frei|da)']\n\
         [[rules]]\nname = 'kubernetes-crash-loop'\ncategory = 'crash'\ncodes = ['Looping']",
    );
    assert_eq!(own.classify("connection refused: KEIN GERÄT frei").category, Capacity);
    assert_eq!(own.classify("CrashLoopBackOff").category, Unknown);
    assert_ne!(own.fingerprint(), BUILT_IN.fingerprint());
    assert_eq!(configured("").fingerprint(), BUILT_IN.fingerprint());
}
