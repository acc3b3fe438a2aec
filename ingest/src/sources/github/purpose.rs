//! Which of a repository's workflows run tests. The others would only cost requests.

use std::{collections::BTreeMap, path::Path};

use futures_util::future::try_join_all;
use remote::github::GitHub;
use serde_json::Value;

use super::wire::{Content, Workflow, stem, words};
use crate::sources::Error;

const RUNNERS: [&str; 18] = [
    "bats",
    "behave",
    "ctest",
    "cucumber",
    "cypress",
    "ginkgo",
    "gotestsum",
    "jest",
    "karma",
    "mocha",
    "nextest",
    "nox",
    "phpunit",
    "pytest",
    "rspec",
    "tox",
    "unittest",
    "vitest",
];
const TEST_WORDS: [&str; 9] =
    ["test", "tests", "testing", "unittests", "spec", "specs", "e2e", "integration", "conformance"];
/// A command or a name with one of these only prepares for tests, or deals with their results.
const AROUND_TESTS: [&str; 13] = [
    "add", "echo", "fmt", "format", "install", "lint", "publish", "pypi", "report", "reporter", "results", "setup",
    "upload",
];
/// Their arguments are files, and a folder may well be called `tests`.
const FILE_TOOLS: [&str; 18] = [
    "black", "cat", "cd", "cp", "eslint", "find", "flake8", "git", "grep", "if", "ls", "mkdir", "mv", "mypy", "rm",
    "ruff", "tar", "test",
];
/// GitHub allows a chain of ten workflows.
const MAX_CALLS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Tests,
    /// Its jobs belong to the runs of the workflows that call it.
    Reusable,
    Chore,
    Disabled,
}

/// By the name of each workflow's file. A file is read from the `checkout` where that has it.
pub async fn purposes(github: &GitHub, checkout: &Path) -> Result<BTreeMap<String, Purpose>, Error> {
    let mut all: Vec<Workflow> = github.paged("actions/workflows", &[], Some("workflows")).await?;
    // The rest are GitHub's own, such as Dependabot's.
    all.retain(|workflow| workflow.path.starts_with(".github/workflows/") && !workflow.path.contains(".."));
    let texts = try_join_all(Vec::from_iter(all.iter().map(|own| text_of(github, checkout, &own.path)))).await?;
    let parse = |(workflow, text): (&Workflow, String)| {
        (workflow.path.clone(), serde_saphyr::from_str::<Value>(&text).unwrap_or_default())
    };
    let files = Files(all.iter().zip(texts).map(parse).collect());
    let judge = |workflow: &Workflow| match workflow.state.as_deref() {
        None | Some("active") => files.purpose_of(&workflow.path, &workflow.name),
        Some(_) => Purpose::Disabled,
    };
    Ok(all.iter().map(|own| (own.path.rsplit('/').next().unwrap_or_default().into(), judge(own))).collect())
}

/// Empty where the token may not read it.
async fn text_of(github: &GitHub, checkout: &Path, path: &str) -> Result<String, Error> {
    if let Ok(text) = tokio::fs::read_to_string(checkout.join(path)).await {
        return Ok(text);
    }
    match github.get::<Content>(&format!("contents/{path}"), &[]).await {
        Err(error) if error.is_transient() => Err(error.into()),
        file => Ok(file.map(|file| file.text()).unwrap_or_default()),
    }
}

/// By path. Null where a file cannot be read.
struct Files(BTreeMap<String, Value>);

impl Files {
    fn purpose_of(&self, path: &str, name: &str) -> Purpose {
        let on = self.0.get(path).map_or(&Value::Null, |file| &file["on"]);
        let events: Vec<&str> = match on {
            Value::Object(events) => events.keys().map(String::as_str).collect(),
            Value::Array(events) => events.iter().filter_map(Value::as_str).collect(),
            other => other.as_str().into_iter().collect(),
        };
        let unprompted = || events.iter().filter(|event| !matches!(**event, "workflow_call" | "workflow_dispatch"));
        let only_tags = on["push"].get("tags").is_some() && on["push"].get("branches").is_none();
        let is_release = |event: &&str| *event == "release" || *event == "push" && only_tags;
        let is_ci = [name, stem(path)].iter().any(|name| words(name).iter().any(|word| word == "ci"));
        let checks_code = on.is_null() || events.iter().any(|event| matches!(*event, "push" | "pull_request"));
        match unprompted().count() {
            0 if events.contains(&"workflow_call") => Purpose::Reusable,
            1.. if unprompted().all(is_release) => Purpose::Chore,
            _ if self.runs_tests(path, MAX_CALLS) || names_tests(name) || is_ci && checks_code => Purpose::Tests,
            _ => Purpose::Chore,
        }
    }

    fn runs_tests(&self, path: &str, calls_left: usize) -> bool {
        let is_named = |field: &Value| field.as_str().is_some_and(names_tests);
        let tests_in_step = |step: &Value| {
            let script = step["run"].as_str().unwrap_or_default();
            is_named(&step["uses"])
                || is_named(&step["name"])
                || script.split(['\n', ';', '&', '|']).any(is_test_command)
        };
        let tests_in_job = |(key, job): (&String, &Value)| {
            let called = job["uses"].as_str().and_then(|called| called.strip_prefix("./"));
            names_tests(key)
                || is_named(&job["name"])
                || is_named(&job["uses"])
                || job["steps"].as_array().is_some_and(|steps| steps.iter().any(tests_in_step))
                || called
                    .is_some_and(|called| calls_left > 0 && called != path && self.runs_tests(called, calls_left - 1))
        };
        let jobs = self.0.get(path).and_then(|file| file["jobs"].as_object());
        names_tests(stem(path)) || jobs.is_some_and(|jobs| jobs.iter().any(tests_in_job))
    }
}

fn names_tests(text: &str) -> bool {
    let words = words(text);
    let has = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
    (has(&TEST_WORDS) || has(&RUNNERS)) && !has(&AROUND_TESTS)
}

fn is_test_command(line: &str) -> bool {
    let arguments: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
    let Some(program) = arguments.first().map(|program| program.trim_start_matches("./")) else { return false };
    let has = |goals: &[&str]| arguments.iter().any(|word| goals.contains(word));
    match program {
        _ if line.contains("skipTests") || line.contains("-x test") => false,
        // These goals include the tests.
        "mvn" | "mvnw" => has(&["test", "package", "verify", "install"]),
        "gradle" | "gradlew" if has(&["check", "build"]) => true,
        _ => !FILE_TOOLS.contains(&program) && names_tests(&arguments.join(" ")),
    }
}

#[cfg(test)]
mod tests {
    use super::{Purpose::*, *};

    fn purpose(files: &[(&str, &str)]) -> Purpose {
        let parse = |(name, text): &(&str, &str)| (name.to_string(), serde_saphyr::from_str(text).unwrap());
        Files(files.iter().map(parse).collect()).purpose_of(files[0].0, "Nightly")
    }

    fn running(on: &str, script: &str) -> String {
        format!("on: {on}\njobs:\n  main:\n    runs-on: ubuntu-latest\n    steps:\n      - run: {script:?}")
    }

    #[test]
    fn a_workflow_is_known_by_its_commands() {
        let tests = [
            "pip install -e . && pytest -q",
            "go test ./...",
            "make test-e2e",
            "npm run test:unit",
            "./scripts/ci-e2e.sh",
            "./mvnw -B verify",
            "npx playwright test",
        ];
        let chores = [
            "pip install pytest",
            "test -f dist/app",
            "ruff check src tests",
            "docker push app:latest",
            "gh attestation verify app",
            "mvn package -DskipTests",
            "twine upload --repository test dist/*",
            "make docs # and no tests",
        ];
        for (scripts, expected) in [(&tests[..], Tests), (&chores[..], Chore)] {
            scripts.iter().for_each(|run| assert_eq!(purpose(&[("a.yml", &running("push", run))]), expected, "{run}"));
        }
    }

    #[test]
    fn the_caller_of_a_reusable_workflow_has_its_runs() {
        let called = ("b.yml", &*running("[workflow_call, workflow_dispatch]", "ginkgo run"));
        let caller = ("a.yml", "on: {schedule: [{cron: '0 0 * * *'}]}\njobs: {all: {uses: ./b.yml}}");
        assert_eq!([purpose(&[called]), purpose(&[caller, called])], [Reusable, Tests]);
        assert_eq!(purpose(&[caller, ("b.yml", "jobs: {all: {uses: ./a.yml}}")]), Chore);
    }

    #[test]
    fn a_release_is_a_chore_even_if_it_tests() {
        let on = |events| purpose(&[("a.yml", &running(events, "cargo test"))]);
        assert_eq!([on("{push: {tags: [v*]}}"), on("{push: {tags: [v*], branches: [main]}}")], [Chore, Tests]);
    }
}
