use fakes::github::{self, Comment};
use serde_json::json;

use crate::scene::{BUG, FLAKE, PULL, Scene, report, sha};

fn in_actions(event: &serde_json::Value) -> Scene {
    let scene = Scene::new("").env("GITHUB_TOKEN", github::ACTIONS_TOKEN).env("GITHUB_REPOSITORY", "acme/shop");
    scene.flakescope.write("event.json", event.to_string());
    scene.env("GITHUB_EVENT_PATH", "event.json").env("GITHUB_STEP_SUMMARY", "summary.md")
}

#[test]
fn after_a_workflow_run_it_finds_the_forks_pull_request_and_posts_only_when_told() {
    let scene = in_actions(&json!({}));
    let id = scene.workflow_run('1', &report(Some(BUG)));
    scene.flakescope.write("event.json", json!({"workflow_run": {"id": id}}).to_string());
    scene.flakescope.ask(&["ingest", "github", "acme/shop"]);
    scene.github.api.take_requests();

    let dry = scene.flakescope.run(&["annotate", "--post", "--dry-run"]);
    assert!(dry.status == 1 && dry.stdout.contains(BUG) && !scene.flakescope.path("summary.md").exists(), "{dry:?}");
    assert!(scene.flakescope.run(&["annotate"]).stderr.contains("Posting is off"));
    assert!(std::fs::read_to_string(scene.flakescope.path("summary.md")).unwrap().contains(&dry.stdout));
    assert_eq!(scene.github.api.count("/"), 0);

    let post = || scene.flakescope.run(&["annotate", "--post", "--format", "json"]).json()["action"].take();
    assert_eq!([post(), post()], ["posted", "unchanged"]);
    // Another job, with a database of its own, posted at the same moment.
    scene.github.state().comments.push(Comment::new(PULL, "github-actions[bot]", &dry.stdout));
    post();
    assert_eq!(scene.comments(), [dry.stdout]);
}

#[test]
fn inside_the_job_it_knows_the_head_from_the_merge_commit() {
    let event = json!({"pull_request": {"number": PULL, "head": {"sha": sha('1')}, "base": {"sha": sha('b')}}});
    let scene =
        in_actions(&event).env("GITHUB_RUN_ID", 55).env("GITHUB_REF", "refs/pull/7/merge").env("GITHUB_SHA", sha('e'));
    scene.flakescope.write("junit.xml", report(Some(BUG))).ask(&["ingest", "junit", "junit.xml"]);
    assert_eq!(scene.flakescope.run(&["annotate", "--post"]).status, 1);
    assert!(scene.comments()[0].contains("`11111111`"));
}

#[test]
fn a_push_needs_no_annotation_and_an_unknown_pull_request_is_an_error() {
    let scene = in_actions(&json!({"ref": "refs/heads/main"}));
    scene.flaky_main();
    assert_eq!(scene.flakescope.run(&["annotate", "--post"]).status, 0);
    let unknown = scene.flakescope.run(&["annotate", "--post", "--pr", "8"]);
    assert!(unknown.status == 2 && unknown.stderr.contains("ingest its jobs first"), "{unknown:?}");
}

#[test]
fn a_secret_in_place_of_its_variable_is_refused_and_not_repeated() {
    for config in [
        "\ntoken_env = 'pasted-value'",
        "[[notifications]]\nurl_env = 'http://127.0.0.1/pasted-value'",
        "[suites.e2e]\nprow = { gangway = 'http://127.0.0.1', job = 'e2e', token_env = 'pasted-value' }",
        "[suites.e2e]\nprow.token_env = 'pasted-value'\nenv.target_env = 'staging'",
    ] {
        let output = Scene::new(config).flakescope.run(&["annotate"]);
        let is_refused = output.stderr.contains("line 4") && output.stderr.contains("not its value");
        assert!(is_refused && !output.stderr.contains("pasted-value"), "{output:?}");
    }
}

#[test]
fn a_known_flake_does_not_excuse_a_job_that_has_no_result() {
    let scene = Scene::new("");
    scene.flaky_main();
    scene.presubmit("pull-unit", 1, '1', Some(BUG));
    scene.presubmit("pull-e2e", 2, '2', Some(FLAKE));
    let annotate = || scene.flakescope.run(&["annotate", "--pr", "7", "--format", "json"]);
    let (output, words) =
        (annotate(), ["1 failure so far", "retry with `/test pull-e2e`", "no result on this commit for pull-unit"]);
    assert_eq!((output.status, &output.json()["verdict"]), (3, &json!("waiting")));
    assert!(words.iter().all(|words| output.stdout.contains(words)), "{output:?}");

    scene.presubmit("pull-unit", 3, '2', None);
    let output = annotate();
    assert_eq!((output.status, &output.json()["verdict"]), (0, &json!("excused")));
}

#[test]
fn a_matrix_waits_for_the_leg_that_failed() {
    // The commit, the job, the leg's options, whether it fails, and the verdict once it is stored.
    let by_os = [
        ('1', "e2e", "--dim os=linux --region eastus", true, "new"),
        ('1', "e2e", "--dim os=win --region eastus", false, "new"),
        ('2', "lint", "", false, "waiting"),
        ('2', "e2e", "--dim os=win --region eastus", false, "waiting"),
        ('3', "e2e", "--dim os=win --region eastus", false, "waiting"),
        ('4', "e2e", "--dim os=linux --region uksouth", false, "green"),
    ];
    let by_region = [
        ('1', "e2e", "--region eastus", true, "new"),
        ('1', "e2e", "--region uksouth", false, "new"),
        ('2', "e2e", "--region uksouth", false, "waiting"),
        ('3', "e2e", "--region eastus", false, "green"),
    ];
    let unnamed = [
        ('1', "e2e", "", true, "new"),
        ('1', "e2e", "", false, "new"),
        ('2', "e2e", "", false, "waiting"),
        ('2', "e2e", "", false, "green"),
    ];
    let drawn = [
        ('1', "e2e", "--region eastus --dim version=1.30", true, "new"),
        ('2', "e2e", "--region uksouth --dim version=1.31", false, "green"),
    ];
    for legs in [&by_os[..], &by_region, &unnamed, &drawn] {
        let scene = Scene::new("");
        for (at, (head, job, options, fails, verdict)) in legs.iter().enumerate() {
            let file = format!("{at}.xml");
            let ingest = format!(
                "ingest junit {file} --job {job} --run-id {head}-{at} --started 2024-01-01T0{at}:00:00Z \
                 --branch main --pr 7 --pr-head {} {options}",
                sha(*head)
            );
            scene.flakescope.write(&file, report(fails.then_some(BUG)));
            scene.flakescope.ask(&ingest.split_whitespace().collect::<Vec<_>>());
            let output =
                scene.flakescope.run(&["annotate", "--repository", "acme/shop", "--pr", "7", "--format", "json"]);
            assert_eq!(output.json()["verdict"], *verdict, "{ingest}");
        }
    }
}
