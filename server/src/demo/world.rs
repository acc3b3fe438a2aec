//! Four weeks of a made-up cloud provider's CI, with a known fault behind every failure. It is seeded, so the demo
//! always tells the same story.

use std::ops::Range;

use chrono::TimeDelta;
use model::Time;
use rand::{RngExt, SeedableRng, rngs::StdRng};

const DAYS: i64 = 28;
const MAIN: &str = "main";
const RELEASE: &str = "release-1.3";
/// Only `main` draws the last three.
const REGIONS: [&str; 8] =
    ["eastus", "eastus2", "northeurope", "uksouth", "westeurope", "canadacentral", "centralus", "westus3"];
/// Counted from the start.
const OUTAGE: Range<TimeDelta> = TimeDelta::hours(9 * 24)..TimeDelta::hours(9 * 24 + 10);

pub(super) struct Build {
    pub(super) job: String,
    pub(super) branch: &'static str,
    pub(super) commit: String,
    pub(super) pull: Option<(u64, String)>,
    pub(super) started: Time,
    pub(super) region: &'static str,
    pub(super) kubernetes: &'static str,
    pub(super) setup_error: Option<String>,
    pub(super) specs: Vec<SpecRun>,
}

pub(super) struct SpecRun {
    pub(super) suite: &'static str,
    pub(super) name: &'static str,
    pub(super) namespace: String,
    pub(super) steps: Vec<StepRun>,
    /// What the machine's resource says, where the test only saw a timeout.
    pub(super) machine_error: Option<String>,
}

pub(super) struct StepRun {
    pub(super) text: String,
    pub(super) seconds: f64,
    pub(super) is_cleanup: bool,
    pub(super) failure: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Infrastructure,
    ControlPlane,
    Workers,
    Workload,
    Delete,
}

impl Step {
    const ALL: [Self; 5] = [Self::Infrastructure, Self::ControlPlane, Self::Workers, Self::Workload, Self::Delete];

    /// Its text, its usual length and its limit.
    fn about(self, cluster: &str) -> (String, f64, f64) {
        match self {
            Self::Infrastructure => ("Waiting for the cluster's infrastructure to be provisioned".into(), 150.0, 900.0),
            Self::ControlPlane => ("Waiting for every control plane node to be ready".into(), 290.0, 1200.0),
            Self::Workers => ("Waiting for the worker nodes to join".into(), 260.0, 1500.0),
            Self::Workload => ("Checking the workload".into(), 110.0, 600.0),
            Self::Delete => (format!("Waiting for cluster {cluster} to be deleted"), 420.0, 1800.0),
        }
    }
}

#[derive(Clone, Copy)]
enum Fault {
    None,
    SlowControlPlane,
    MissingGpu,
    DeleteHangsOnMain,
    WorkersSlowFrom(f64),
    Flaky(f64, &'static str),
    FlakyFrom(f64, &'static str),
    FlakyIn(&'static str, &'static str),
    Broken(f64, f64, &'static str),
}

const CLUSTERS: &str = "workload-clusters";
const NETWORK: &str = "networking";
const STORAGE: &str = "storage";
const SPECS: [(&str, &str, Fault); 14] = [
    (
        CLUSTERS,
        "A highly available cluster [REQUIRED] comes up with three control plane nodes",
        Fault::SlowControlPlane,
    ),
    (CLUSTERS, "A GPU cluster [OPTIONAL] runs a CUDA job on its worker", Fault::MissingGpu),
    (CLUSTERS, "A managed cluster [EXPERIMENTAL] is created and deleted with one node pool", Fault::DeleteHangsOnMain),
    (CLUSTERS, "A Windows cluster [REQUIRED] runs a pod on each operating system", Fault::WorkersSlowFrom(17.0)),
    (
        CLUSTERS,
        "A machine pool [REQUIRED] scales from one node to three and back",
        Fault::Flaky(0.14, "Operation cannot be fulfilled on machinepools \"pool-0\": the object has been modified"),
    ),
    (CLUSTERS, "A spot cluster [OPTIONAL] replaces an evicted worker", Fault::None),
    (
        CLUSTERS,
        "A cluster from a class [OPTIONAL] is upgraded by one minor version",
        Fault::Broken(5.0, 7.5, "Expected\n    <string>: RollingOut\nto equal\n    <string>: Upgraded"),
    ),
    (
        NETWORK,
        "A private cluster [OPTIONAL] is reachable only through its bastion",
        Fault::Broken(25.5, 99.0, "Expected\n    <string>: Public\nto equal\n    <string>: Internal"),
    ),
    (
        NETWORK,
        "An internal load balancer [OPTIONAL] serves traffic from every zone",
        Fault::FlakyIn("uksouth", "dial tcp 10.0.0.100:80: connect: connection refused"),
    ),
    (
        NETWORK,
        "A dual-stack cluster [OPTIONAL] gives each pod an address of both families",
        Fault::FlakyFrom(21.0, "Expected\n    <[]string | len:1>: [10.244.0.7]\nto have length 2"),
    ),
    (NETWORK, "A network policy [REQUIRED] keeps two namespaces apart", Fault::None),
    (
        STORAGE,
        "A managed disk [REQUIRED] follows its pod to another node",
        Fault::Flaky(0.03, "Multi-Attach error for volume \"data\": it is already attached to one node"),
    ),
    (STORAGE, "A file share [OPTIONAL] is mounted by two pods at once", Fault::None),
    (STORAGE, "A snapshot [OPTIONAL] is restored into a larger volume", Fault::None),
];

/// Every fifth pull request has it.
const BUG_OF_A_PULL: Fault =
    Fault::Broken(-1.0, 99.0, "admission webhook denied the request: spec.network.subnets[0].role: Required value");

struct World {
    rng: StdRng,
    start: Time,
}

pub(super) fn simulate(now: Time) -> Vec<Build> {
    let mut world = World { rng: StdRng::seed_from_u64(1), start: now - TimeDelta::days(DAYS) };
    let mut builds = Vec::new();
    for (branch, every_hours, offset) in [(MAIN, 6, 2), (RELEASE, 8, 3)] {
        for hour in (offset..DAYS * 24 - 2).step_by(every_hours) {
            builds.push(world.build(format!("periodic-e2e-{branch}"), branch, hour as f64 / 24.0, None));
        }
    }
    for day in 0..DAYS {
        let pull = (2400 + day as u64, sha("head", day));
        // A red run is tried once more.
        for retry in [0.3, 0.45] {
            builds.push(world.build("pull-e2e".into(), MAIN, day as f64 + retry, Some(pull.clone())));
            if builds.last().is_some_and(Build::passed) {
                break;
            }
        }
    }
    builds
}

fn sha(kind: &str, number: i64) -> String {
    (0..3).map(|part| model::Id::of([kind, &number.to_string(), &part.to_string()]).to_string()).collect::<String>()
        [..40]
        .into()
}

impl Build {
    pub(super) fn passed(&self) -> bool {
        self.setup_error.is_none() && self.specs.iter().flat_map(|spec| &spec.steps).all(|step| step.failure.is_none())
    }
}

impl World {
    fn build(&mut self, job: String, branch: &'static str, day: f64, pull: Option<(u64, String)>) -> Build {
        // Faults arrive with commits: two a day on main, one a week on the release branch.
        let (commit, code_day) = if branch == MAIN {
            (sha(branch, (day * 2.0) as i64), (day * 2.0).floor() / 2.0)
        } else {
            (sha(branch, day as i64 / 7), -1.0)
        };
        let mut build = Build {
            job,
            branch,
            commit,
            pull,
            started: self.start + TimeDelta::seconds((day * 86_400.0) as i64),
            region: REGIONS[self.rng.random_range(0..if branch == MAIN { 8 } else { 5 })],
            kubernetes: ["v1.33", "v1.34"][self.rng.random_range(0..2)],
            setup_error: self.rng.random_bool(0.02).then(|| {
                "cannot pull the kind node image: toomanyrequests: You have reached your pull rate limit".into()
            }),
            specs: Vec::new(),
        };
        if build.setup_error.is_some() {
            return build;
        }
        let has_bug = build.pull.as_ref().is_some_and(|(number, _)| number % 5 == 2);
        for (suite, name, fault) in SPECS {
            let fault = if has_bug && name.starts_with("A network policy") { BUG_OF_A_PULL } else { fault };
            let spec = self.spec(suite, name, fault, &build, code_day);
            build.specs.push(spec);
        }
        build
    }

    fn spec(&mut self, suite: &'static str, name: &'static str, fault: Fault, build: &Build, day: f64) -> SpecRun {
        let in_outage = OUTAGE.contains(&(build.started - self.start));
        let namespace = format!("e2e-{:06x}", self.rng.random_range(0x10_0000..0xff_ffff));
        let mut spec = SpecRun { suite, name, namespace, steps: Vec::new(), machine_error: None };
        for step in Step::ALL {
            let has_failed = spec.steps.iter().any(|done| done.failure.is_some());
            if has_failed && step != Step::Delete {
                continue;
            }
            let (text, usual, limit) = step.about(&format!("{}-cluster", spec.namespace));
            let (mut seconds, mut failure, chance) = (usual * self.spread(0.18), None, self.rng.random::<f64>());
            let mut fail_if = |fails: bool, message: &str| failure = fails.then(|| message.to_owned());
            match (step, fault) {
                _ if has_failed => {}
                (Step::Infrastructure, _) => fail_if(
                    in_outage,
                    "creating the resource group: RESPONSE 503: 503 Service Unavailable\nERROR CODE: ServiceUnavailable",
                ),
                (Step::ControlPlane, Fault::SlowControlPlane) => seconds = 920.0 * self.spread(0.22),
                (Step::Workers, Fault::MissingGpu) => {
                    spec.machine_error = gpu_error(build.region, chance);
                    seconds = if spec.machine_error.is_some() { limit } else { seconds };
                }
                (Step::Workers, Fault::WorkersSlowFrom(from)) if day >= from => seconds *= 5.1,
                (Step::Delete, Fault::DeleteHangsOnMain) if build.branch == MAIN && chance < 0.25 => seconds = limit,
                (Step::Workload, Fault::Flaky(rate, message)) => fail_if(chance < rate, message),
                (Step::Workload, Fault::FlakyFrom(from, message)) => fail_if(day >= from && chance < 0.35, message),
                (Step::Workload, Fault::FlakyIn(region, message)) => {
                    fail_if(build.region == region && chance < 0.45, message)
                }
                (Step::Workload, Fault::Broken(from, until, message)) => fail_if((from..until).contains(&day), message),
                _ => {}
            }
            if seconds >= limit {
                (seconds, failure) =
                    (limit, Some(format!("Timed out after {limit:.3}s.\nExpected\n    <bool>: false\nto be true")));
            }
            spec.steps.push(StepRun { text, seconds, is_cleanup: step == Step::Delete, failure });
        }
        spec
    }

    /// A log-normal factor. Twelve uniform draws add up to a normal one, near enough.
    fn spread(&mut self, sigma: f64) -> f64 {
        (sigma * ((0..12).map(|_| self.rng.random::<f64>()).sum::<f64>() - 6.0)).exp()
    }
}

fn gpu_error(region: &str, chance: f64) -> Option<String> {
    match region {
        "canadacentral" | "centralus" => Some(format!(
            "SkuNotAvailable: The requested VM size Standard_NV6 is currently not available in location '{region}'"
        )),
        "westus3" if chance < 0.7 => Some(format!(
            "AllocationFailed: there is not sufficient capacity for the VM size Standard_NV6 in location '{region}'"
        )),
        _ => None,
    }
}
