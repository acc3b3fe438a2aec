//! Follows each guide: its `sh` blocks are run line by line, and its `toml` blocks are added to the config.

use std::fs;

use chrono::{TimeDelta, Utc};
use fakes::{
    bucket::{Bucket, snowflake},
    files::{junit, zip},
    github::{self, GitHub, Pull, WorkflowRun},
    http::{ALWAYS, Fault},
};
use regex::Regex;

use crate::{
    assert_says, files_in,
    manual::blocks,
    read, signed_in,
    support::{Flakescope, eventually, has},
};

/// A line must exit 0, unless its comment says `exits N`. `ID` is the first piece of advice, and `words` are what else
/// the reader would replace. Gives all that was printed.
fn follow(guide: &str, mut flakescope: Flakescope, words: &[(&str, &str)]) -> String {
    let (mut printed, mut id) = (String::new(), None);
    let (exits, placeholder) = (Regex::new(r"#.*exits (\d)").unwrap(), Regex::new(r"\bID\b").unwrap());
    for (language, block) in blocks(&format!("docs/guides/{guide}.md")) {
        let block = words.iter().fold(block, |block, (word, value)| block.replace(word, value));
        if language == "toml" {
            let config = fs::read_to_string(flakescope.path("flakescope.toml")).unwrap_or_default();
            flakescope.write("flakescope.toml", format!("{config}\n{block}"));
        }
        for line in block.lines().filter(|_| language == "sh") {
            if let Some((name, value)) =
                line.strip_prefix("export ").and_then(|rest| rest.split(' ').next()?.split_once('='))
            {
                flakescope = flakescope.env(name, value);
            } else if line.starts_with("flakescope serve") {
                let server = flakescope.serve();
                eventually("it is ready", || (server.get("/readyz").status == 200).then_some(()));
                printed += &server.get("/").body;
            } else {
                let first = || flakescope.ask(&["recommend"])[0]["id"].as_str().unwrap().to_owned();
                let line = if placeholder.is_match(line) {
                    placeholder.replace(line, &*id.get_or_insert_with(first))
                } else {
                    line.into()
                };
                let (output, status) =
                    (flakescope.bash(&line), exits.captures(&line).map_or(0, |own| own[1].parse().unwrap()));
                assert_eq!(output.status, status, "{line}\n{}{}", output.stdout, output.stderr);
                printed += &output.words();
            }
        }
    }
    printed
}

#[track_caller]
fn assert_has(printed: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(printed.contains(phrase), "no {phrase:?} in {printed}"));
}

fn after_init(github: &GitHub) -> Flakescope {
    let flakescope = signed_in(github).env("USER", "maintainer");
    flakescope.ask(&["init"]);
    flakescope
}

fn in_a_week() -> String {
    (Utc::now() + TimeDelta::days(7)).date_naive().to_string()
}

#[test]
fn each_guide_has_a_test() {
    for guide in files_in("docs/guides", ".md") {
        let name = guide.rsplit(['/', '.']).nth(1).unwrap();
        assert!(include_str!("guides.rs").contains(&format!("follow({name:?}")), "{guide}");
    }
}

#[test]
fn on_github() {
    let (github, head) = (GitHub::with_history(60, 1), "1".repeat(40));
    let created = Utc::now() - TimeDelta::hours(1);
    let mut run =
        WorkflowRun { event: "pull_request", branch: "fix".into(), sha: head.clone(), ..WorkflowRun::new(created) };
    run.job("test", "failure");
    let report = junit(&[("checkout", Some("expected the cart to hold one item, but it was empty"))]);
    run.upload("junit", Some(zip(&[("junit.xml", &report)])));
    github.state().runs.push(run);
    let pull =
        Pull { number: 7, owner: "acme", branch: "fix".into(), head, base_branch: "main".into(), base: "b".repeat(40) };
    github.state().pulls.push(pull);
    assert_has(&follow("github", signed_in(&github), &[]), &["\"refund\"", "known_flake: checkout", "Inbox"]);
}

#[test]
fn on_prow() {
    let bucket = Bucket::start(1000);
    for (nth, started) in (0..45).map(|nth| (nth, Utc::now().timestamp() - (1 + nth * 48) * 3600)) {
        let failure = (nth < 4).then_some("expected 3 nodes, got 2");
        let (result, report) = (if failure.is_some() { "FAILURE" } else { "SUCCESS" }, junit(&[("scales", failure)]));
        for job in ["logs/periodic-e2e", "logs/periodic-upgrade"] {
            bucket.put_build(&format!("{job}/{}", snowflake(started)), started, Some(result), Some(&report));
        }
    }
    let flakescope = Flakescope::new().env("STORAGE_EMULATOR_HOST", bucket.server.url().authority());
    assert_has(
        &follow("prow", flakescope, &[("BUCKET", "ci-logs")]),
        &["read 90 days", "\"scales\"", "periodic-upgrade"],
    );
}

#[test]
fn on_any_other_ci() {
    let (flakescope, team) = (Flakescope::new(), Flakescope::new());
    let (server, token) = (team.serve(), team.ask(&["token", "create", "ci", "--role=uploader"])["secret"].take());
    for nth in 0..20 {
        let report = junit(&[("checkout", (nth % 4 == 1).then_some("expected one item")), ("search", None)]);
        let dated = report.replacen('>', &format!(" timestamp=\"2026-03-{:02}T10:00:00\">", nth + 1), 1);
        flakescope.write(&format!("history/build-{nth}/junit.xml"), &dated).write("reports/junit.xml", report);
    }
    let words = [("https://flakescope.example.com", &*server.url), ("YOUR_TOKEN", token.as_str().unwrap())];
    assert_has(&follow("other-ci", flakescope, &words), &["Added 20 runs", "flaky 5 of 20"]);
    assert_eq!(team.ask(&["report", "runs"]).as_array().unwrap().len(), 1);
}

#[test]
fn triaging_a_week() {
    let github = GitHub::with_history(60, 1);
    github.api.fail("/compare/", Fault::Answer(github::error(404, "No run has that commit yet")), ALWAYS);
    let printed = follow("triage", after_init(&github), &[("COMMIT", &"f".repeat(40))]);
    assert_has(&printed, &["maintainer", "tickets.example.com", "@acme/payments"]);
}

#[test]
fn unblocking_merges() {
    if !has(&["pytest"]) {
        return;
    }
    let flakescope = Flakescope::new();
    // The first of every four executions fails.
    let tests = "import pathlib\n\ndef test_checkout():\n    with open('count', 'a') as count:\n        count.write('.')\n    \
                 assert len(pathlib.Path('count').read_text()) % 4 != 1, 'the cart is empty'\n\ndef test_search():\n    pass\n";
    flakescope.write("tests/test_shop.py", tests);
    assert_says(&flakescope.bash("for n in $(seq 12); do flakescope exec -- pytest -q tests/ || true; done"), 0, &[]);
    assert_has(&follow("unblock-merges", flakescope, &[]), &["1 failed, 1 passed", "quarantine"]);
}

#[test]
fn gating_a_release() {
    let github = GitHub::with_history(60, 1);
    let printed = follow("release-gate", after_init(&github), &[("DATE", &in_a_week())]);
    assert_has(&printed, &["main is broken", "Gate closed", "Gate open"]);
}

#[test]
fn proving_a_fix() {
    let github = GitHub::start();
    let mut flakescope = Flakescope::new().env("GITHUB_API_URL", github.api_url()).env("GITHUB_TOKEN", github::TOKEN);
    for file in ["pretend.py", "test_backup.py"] {
        flakescope.write(file, read(&format!("examples/slow-restore/{file}")));
    }
    let draws = flakescope.path(".git/draws");
    flakescope = flakescope.env("DRAWS", draws.display());
    let history = "git init -qb main . && git add . && git commit -qm test && git clone -q --bare . .git/origin
        git remote add origin $PWD/.git/origin
        for n in $(seq 60); do
          flakescope exec --job backup --branch main --repository acme/shop --commit $(git rev-parse HEAD) -- \\
            sh -c 'python3 pretend.py > junit.xml' || true
        done";
    assert_says(&flakescope.bash(history), 0, &[]);
    github.state().git = Some(flakescope.path(".git/origin"));
    assert_has(&follow("prove-a-fix", flakescope, &[]), &["+@pytest.mark.timeout(", "Improved"]);
    assert_eq!(github.state().opened.len(), 1);
}

#[test]
fn operating_it() {
    let github = GitHub::with_history(12, 1);
    let [_, postgres] = &Vec::from_iter(fakes::postgres::Database::both())[..] else { return };
    let words = [("postgres://flakescope@db/flakescope", &*postgres.address), ("YOUR_SECRET", "secret")];
    assert_has(&follow("operate", after_init(&github), &words), &["acme/shop", "monday.db"]);
}
