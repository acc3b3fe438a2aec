use flakescope_ingest::normalize::known_region;
use model::{Dimension, Outcome::*, Run, RunRecord};

use crate::{begin, case, configured, detail, failed, finish, passed, spec};

fn of_run(record: &RunRecord) -> Option<&str> {
    record.run.region.as_ref().map(|region| region.value.as_str())
}

#[test]
fn a_region_has_one_spelling() {
    for (given, folded) in [
        ("East US 2", "eastus2"),
        ("EASTUS2", "eastus2"),
        ("westeurope-3", "westeurope"),
        ("South Central US", "southcentralus"),
        ("us-east-1e", "us-east-1"),
        ("us-west-2-lax-1a", "us-west-2"),
        ("us-gov-west-1", "us-gov-west-1"),
        ("us-central1-b", "us-central1"),
        ("europe-west10", "europe-west10"),
    ] {
        assert_eq!(known_region(given).unwrap(), folded);
    }
    assert_eq!(known_region("eastus-cluster"), None);
    let mut builder = begin([]);
    builder.fact("metadata", "region", "FRA1");
    assert_eq!(builder.finish().run.region.unwrap().value, "fra1");
}

#[test]
fn a_runs_region_is_never_a_guess() {
    let region = |facts: &[(&str, &str)], log: &str| {
        let mut builder = begin([case("pays", Passed)]);
        facts.iter().for_each(|(key, value)| builder.fact("job", key, value));
        of_run(&finish(builder, &[("build-log.txt", log)])).unwrap_or("none").to_owned()
    };
    assert_eq!(region(&[("AZURE_LOCATION", "UK South"), ("AZURE_LOCATION_GPU", "eastus")], ""), "uksouth");
    assert_eq!(region(&[("AWS_DEFAULT_REGION", "us-east-1"), ("AWS_REGION", "eu-west-1")], ""), "eu-west-1");
    assert_eq!(region(&[("", "GPU"), ("", "westus2")], ""), "westus2");
    assert_eq!(region(&[], "+ export AZURE_LOCATION=northeurope\n"), "northeurope");
    assert_eq!(region(&[("AZURE_LOCATION", "uksouth"), ("LOCATION", "eastus")], ""), "none");
    assert_eq!(
        region(&[("REGISTRY_LOCATION", "eastus"), ("region", "${REGION}")], "pulling from eastus.example"),
        "none"
    );
}

#[test]
fn a_tests_own_cluster_beats_its_run() {
    let mut builder = begin([spec("shop-aaaaaa", Passed, ""), spec("shop-bbbbbb", Failed, "")]);
    builder.run().region = Some(Dimension::new("US-EAST-1", "--region"));
    let cluster = |namespace, region| format!("metadata:\n  namespace: {namespace}\nspec:\n  region: {region}\n");
    let record = finish(
        builder,
        &[
            (
                "artifacts/clusters/bootstrap/resources/shop-aaaaaa/AWSCluster/a.yaml",
                &cluster("shop-aaaaaa", "us-west-2"),
            ),
            (
                "artifacts/clusters/bootstrap/resources/shop-bbbbbb/GCPCluster/b.yaml",
                &cluster("shop-bbbbbb", "us-east4"),
            ),
        ],
    );
    assert_eq!(of_run(&record), Some("us-east-1"));
    assert_eq!(detail(&record, 0).region, Some(Dimension::new("us-west-2", "AWSCluster resource")));
    assert_eq!(detail(&record, 1).region, Some(Dimension::new("us-east4", "GCPCluster resource")));
}

#[test]
fn a_region_that_only_failures_show_is_marked() {
    let named = || failed("a", "SkuNotAvailable in location 'westus3'", "");
    let printed = || failed("b", "exit status 1", "Using region westus3");
    let record = begin([named(), printed(), case("c", Passed)]).finish();
    assert_eq!(of_run(&record), None);
    for index in [0, 1] {
        assert_eq!(detail(&record, index).region, Some(Dimension::new("westus3", Dimension::FAILURE_TEXT)));
    }
    let record = begin([printed(), passed("c", "Using region eastus")]).finish();
    assert_eq!(detail(&record, 0).region, Some(Dimension::new("westus3", "test output")));
}

#[test]
fn a_team_names_its_own_keys_and_patterns() {
    let own = configured(
        "dimensions = [{ name = 'region', keys = ['LAB'] }, { name = 'cni', patterns = ['installing (\\w+)'] }]",
    );
    let mut builder = own.begin(Run::default());
    builder.fact("job", "AWS_REGION", "us-east-1");
    builder.fact("job", "lab", "Basement");
    let record = finish(builder, &[("build-log.txt", "installing cilium")]);
    assert_eq!((of_run(&record), record.run.dimensions["cni"].value.as_str()), (Some("basement"), "cilium"));
}
