use std::collections::HashSet;

use flakescope_ingest::normalize::Clusters;
use model::{Failure, Id, Location};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{BUILT_IN, NOT_TRUE};

const ERRORS: [&str; 25] = [
    "failed to create {name}-md-0: SkuNotAvailable: Standard_NC6 in location '{region}', request {uuid}",
    "failed to create {name}-md-0: SkuNotAvailable: Standard_D2s_v3 in location '{region}', request {uuid}",
    "{month} {n} 10:{n}:00.1: Get \"https://{name}.example:6443\": dial tcp 10.0.{n}.4:6443: connection refused",
    "<*errors.StatusError | 0xc000{hex}>: pods \"coredns-{hex}-{suffix}\" not found\n/home/{hex}/pods.go:{n}",
    "<*errors.StatusError | 0xc000{hex}>: pods \"checkout-{hex}-{suffix}\" not found\n/home/{hex}/pods.go:{n}",
    "Expected\n    <string>: Disabled\nto equal\n    <string>: Enabled",
    "Expected\n    <string>: Enabled\nto equal\n    <string>: Disabled",
    "Expected\n    <string>: Pending\nto equal\n    <string>: Enabled",
    "Expected\n    <int32>: {n}\nto equal\n    <int32>: 0",
    "the API of {name} answered with status 404",
    "the API of {name} answered with status 400",
    "AADSTS700024: the login failed. Trace ID: {uuid}",
    "AADSTS700016: the login failed. Trace ID: {uuid}",
    "panic: nil map\n\ngoroutine {n} [running]:\nshop.(*Cart).Add(0xc000{hex})\n\t/src/cart.go:{n} +0x{n}",
    "panic: nil map\n\ngoroutine {n} [running]:\nshop.(*Till).Open(0xc000{hex})\n\t/src/till.go:{n} +0x{n}",
    "instance i-0{hex}{hex} of cluster \"{letters}\" is stopped",
    "{attempts}KubeadmControlPlane object {letters}-hosted/{letters}-{suffix}-plane was not initialized",
    "Deployment calico-system/calico-typha failed",
    "Deployment kube-system/coredns failed",
    "{attempts}too slow from client {host} to server {host}: {n}",
    "the operator is not ready: Get \"https://{letters}-{hex}1.{code}.cloudapp.example:6443/apis\": {deadline}",
    "cannot apply\nExpected success, but got an error:\n    <errors.aggregate | len:{n}>: \n    [{list}]\n    [\n{dumps}    ]",
    "Wrong answer for order {n}: expected 200 but was 409",
    "Wrong answer for order {n}: expected 200 but was 404",
    "the queue of {name} was 4{n} long",
];

const HOSTS: [&str; 4] = [
    "ip-10-0-5-66.ec2.internal",
    "ip-10-0-8-1.us-west-2.compute.internal",
    "shop-2b7c-worker-centralus1-xhs5q",
    "worker-0",
];
const DEADLINES: [&str; 2] =
    ["context deadline exceeded", "net/http: request canceled (Client.Timeout exceeded while awaiting headers)"];

fn fill(template: &str, rng: &mut StdRng) -> String {
    let mut draw = |from: &str, count: usize| -> String {
        (0..count).map(|_| char::from(from.as_bytes()[rng.random_range(0..from.len())])).collect()
    };
    let (hex, letters) = ("0123456789abcdef", "abcdefghijklmnopqrstuvwxyz");
    let items = draw("1234", 1).parse::<usize>().unwrap();
    let values = [
        ("{name}", format!("shop-e2e-{}-{}", draw("abcdefghijklmnopqrstuvwxyz0123456789", 6), draw(letters, 3))),
        ("{uuid}", [8, 4, 4, 4, 12].map(|count| draw(hex, count)).join("-")),
        ("{hex}", draw(hex, 8)),
        ("{suffix}", draw("bcdfghjklmnpqrstvwxz2456789", 5)),
        ("{letters}", draw(letters, 7)),
        ("{n}", draw("12345", 2)),
        ("{month}", ["Jan", "Aug"][rng.random_range(0..2)].into()),
        ("{region}", ["eastus", "West Europe", "uksouth", "East US 2"][rng.random_range(0..4)].into()),
        ("{code}", ["eastus", "canadacentral"][rng.random_range(0..2)].into()),
        ("{attempts}", ["", "0/2 runs passed: ", "1/3 runs passed: "][rng.random_range(0..3)].into()),
        ("{host}", HOSTS[rng.random_range(0..HOSTS.len())].into()),
        ("{deadline}", DEADLINES[rng.random_range(0..DEADLINES.len())].into()),
        ("{list}", (0..items).map(|n| format!("the disk data-{n} is locked")).collect::<Vec<_>>().join(", ")),
        ("{dumps}", "        <a.Locked>{},\n".repeat(items)),
    ];
    values.iter().fold(template.into(), |text, (key, value)| text.replace(key, value))
}

fn stored(message: &str, step: Option<&str>, line: Option<u32>) -> Failure {
    let location = line.map(|line| Location { file: "/src/shop_test.go".into(), line: Some(line) });
    let mut failure = Failure { message: message.into(), step: step.map(Into::into), location, ..Failure::default() };
    BUILT_IN.reclassify(&mut failure);
    failure
}

#[test]
fn one_error_has_one_signature_and_no_two_share_one() {
    let (mut rng, mut all) = (StdRng::seed_from_u64(1), HashSet::new());
    for template in ERRORS {
        let first = BUILT_IN.classify(&fill(template, &mut rng)).signature;
        for text in (0..100).map(|_| fill(template, &mut rng)) {
            assert_eq!(BUILT_IN.classify(&text).signature, first, "{text}");
        }
        assert!(all.insert(first), "{template}");
    }
}

#[test]
fn a_generic_message_takes_its_step_or_its_place() {
    for message in [NOT_TRUE, "exit status 1", "Timed out after 5.001s.", "context deadline exceeded"] {
        let places = [(None, None), (Some("Paying"), None), (Some("Shipping"), None), (None, Some(7)), (None, Some(9))];
        let failures = places.map(|(step, line)| stored(message, step, line));
        assert_eq!(failures.iter().map(Failure::signature).collect::<HashSet<_>>().len(), 5, "{message}");
        assert_eq!(failures.map(|failure| failure.symptom.generic), [true, false, false, false, false], "{message}");
        assert_eq!(
            stored(message, Some("Paying"), Some(7)).signature(),
            stored(message, Some("Paying"), Some(9)).signature()
        );
    }
    let refused = |step| stored("connection refused", Some(step), None).signature();
    assert_eq!(refused("Paying"), refused("Shipping"));
}

#[test]
fn near_duplicates_share_a_cluster_that_outlives_the_process() {
    let chain = "failed to reconcile the machine: failed to create the network interface of the virtual machine in its \
                 resource group, and the operation will not be tried again until the object changes: ";
    let [mut first, mut alike, mut later, mut other] = [
        format!("{chain}connection refused"),
        format!("worker: {chain}connection refused"),
        format!("bastion: {chain}connection refused"),
        format!("{chain}AllocationFailed"),
    ]
    .map(|message| stored(&message, None, None));
    let mut clusters = Clusters::default();
    let members: Vec<_> = [&mut first, &mut alike, &mut other].map(|each| clusters.assign(each).unwrap()).into();
    assert_ne!(first.signature(), alike.signature());
    let ids: [Id; 3] = [&first, &alike, &other].map(Failure::cluster_id);
    assert_eq!(ids, [first.signature(), first.signature(), other.signature()]);

    let mut restarted = Clusters::default();
    members.iter().for_each(|member| restarted.learn(member));
    assert_eq!(restarted.assign(&mut alike), None);
    assert_eq!(restarted.assign(&mut later).unwrap().cluster, first.signature());
}

#[test]
fn where_testgrid_cut_a_message_makes_no_difference() {
    let signature = |attempts: &str, pod: &str, why: &str| {
        let whole = format!(
            "{attempts}fail [example.com/shop/test/extended/orders/order_history.go:288]: the check of the order history found that pod web-{pod} was stopped: {why}"
        );
        BUILT_IN.classify(&format!("{}...{}", &whole[..70], &whole[whole.len() - 70..])).signature
    };
    assert_eq!(signature("", "1", "no disk"), signature("0/2 runs passed: ", "5d78c9869d-x7k2p", "no disk"));
    assert_ne!(signature("", "1", "no disk"), signature("", "1", "no route"));
}

#[test]
fn a_zone_in_a_machines_name_is_no_region() {
    let region = |zone| BUILT_IN.classify(&format!("node shop-2b7c-worker-{zone}-xhs5q is not ready")).region;
    assert_eq!(["eastus1", "eastus2", "eastus21", "westus"].map(region), [None, None, None, None]);
}

#[test]
fn a_suites_limit_is_told_from_a_tests() {
    let texts =
        ["panic: test timed out after 3h0m0s", "A suite timeout occurred", "A spec timeout occurred", "Timed out"];
    assert_eq!(texts.map(|text| BUILT_IN.classify(text).cut_off), [true, true, false, false]);
}
