//! Writes a simulated build as the folder that Prow would have uploaded for a Ginkgo suite.

use std::{fs, io, path::Path};

use chrono::TimeDelta;
use model::Time;
use serde_json::json;

use super::world::{Build, SpecRun};

const REPOSITORY: (&str, &str) = ("example", "cloud-provider");
const SOURCE: &str = "test/e2e/cluster_test.go";
const SETUP: TimeDelta = TimeDelta::minutes(6);

pub(super) fn write(bucket: &Path, build: &Build) -> io::Result<()> {
    let (org, repo) = REPOSITORY;
    let parent = build.pull.as_ref().map_or("logs".into(), |(number, _)| format!("pr-logs/pull/{org}_{repo}/{number}"));
    let folder = bucket.join(parent).join(&build.job).join(build.started.timestamp().to_string());
    let put = |name: &str, text: String| {
        fs::create_dir_all(folder.join(name).parent().unwrap_or(&folder))?;
        fs::write(folder.join(name), text)
    };

    let pulls: Vec<_> = build.pull.iter().map(|(number, head)| json!({"number": number, "sha": head})).collect();
    let refs = json!({"org": org, "repo": repo, "base_ref": build.branch, "base_sha": build.commit, "pulls": pulls});
    let kind = if build.pull.is_some() { "presubmit" } else { "postsubmit" };
    put(
        "prowjob.json",
        json!({"spec": {"type": kind, "job": build.job, "refs": refs, "rerun_command": "/test pull-e2e"}}).to_string(),
    )?;
    put("started.json", json!({"timestamp": build.started.timestamp()}).to_string())?;
    let longest = build.specs.iter().map(duration_s).fold(0.0, f64::max);
    let ended = (build.started + SETUP).timestamp() + longest as i64;
    let metadata = json!({"region": build.region, "kubernetes_version": build.kubernetes});
    put("finished.json", json!({"timestamp": ended, "passed": build.passed(), "metadata": metadata}).to_string())?;

    if let Some(error) = &build.setup_error {
        return put("build-log.txt", format!("Creating the bootstrap cluster\nERROR: {error}\n"));
    }
    let suites = build.specs.chunk_by(|a, b| a.suite == b.suite).map(|specs| {
        let cases: String = specs.iter().map(|spec| testcase(spec, build.started + SETUP)).collect();
        format!("<testsuite name=\"{}\">\n{cases}</testsuite>\n", specs[0].suite)
    });
    put("artifacts/junit_e2e.xml", format!("<testsuites>\n{}</testsuites>\n", suites.collect::<String>()))?;
    for (namespace, error) in
        build.specs.iter().filter_map(|spec| Some((&spec.namespace, spec.machine_error.as_ref()?)))
    {
        let machine = format!(
            "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: AzureMachine\nmetadata:\n  name: gpu-worker\n  \
             namespace: {namespace}\nstatus:\n  failureMessage: {}\n  ready: false\n",
            json!(error)
        );
        put(&format!("artifacts/clusters/bootstrap/resources/{namespace}/AzureMachine/gpu-worker.yaml"), machine)?;
    }
    Ok(())
}

fn duration_s(spec: &SpecRun) -> f64 {
    spec.steps.iter().map(|step| step.seconds).sum()
}

fn testcase(spec: &SpecRun, mut now: Time) -> String {
    let at = |time: Time| format!("{SOURCE}:120 @ {}", time.format("%m/%d/%y %H:%M:%S%.3f"));
    let mut timeline =
        format!("STEP: Creating namespace \"{}\" for hosting the cluster - {}\n", spec.namespace, at(now));
    let mut failure = String::new();
    for steps in spec.steps.chunk_by(|a, b| a.is_cleanup == b.is_cleanup) {
        let node = if steps[0].is_cleanup { "AfterEach" } else { "It" };
        timeline += &format!("> Enter [{node}] {} - {}\n", spec.name, at(now));
        for step in steps {
            timeline += &format!("STEP: {} - {}\n", step.text, at(now));
            now += TimeDelta::milliseconds((step.seconds * 1000.0) as i64);
            if let Some(message) = &step.failure {
                let report = format!("[FAILED] {message}\nIn [{node}] at: {}\n", at(now));
                failure = format!("<failure type=\"failed\"><![CDATA[{report}]]></failure>");
                timeline += &report;
            }
        }
        timeline += &format!("< Exit [{node}] {} - {}\n", spec.name, at(now));
    }
    let (name, suite, seconds) = (spec.name, spec.suite, duration_s(spec));
    format!(
        "<testcase name=\"[It] {name}\" classname=\"{suite}\" time=\"{seconds:.3}\">{failure}<system-err><![CDATA[{timeline}]]></system-err></testcase>\n"
    )
}
