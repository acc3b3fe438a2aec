use fakes::{
    files::{junit, zip},
    github::{self, Comment},
    http::{Fault, Reply},
    postgres::Database,
};

use crate::{
    scene::{BUG, FLAKE, PULL, SECRET, Scene, deliver, report, sha},
    support::eventually,
};

const ON: &str = "repositories = [\"acme/shop\"]";

#[test]
fn a_forks_failure_gets_one_comment_that_follows_its_pushes() {
    let scene = Scene::on_actions("");
    scene.flaky_main();
    let server = scene.flakescope.serve();

    deliver(&server, scene.workflow_run('1', &report(Some(BUG))));
    let comment = scene.comment_saying("### 1 failure may come from this change\n\n**Next:** look at the new");
    assert!(
        comment.contains(BUG) && comment.contains("https://scope.example.test/tests/") && !comment.contains("rerun")
    );

    scene.push('2');
    let id = scene.workflow_run('2', &report(Some(FLAKE)));
    deliver(&server, id);
    let comment = scene.comment_saying("unrelated to this change");
    let (above, folded) = comment.split_once("<details>").unwrap();
    assert!(above.contains(&format!("**Next:** retry with `gh run rerun {id} --failed`.")), "{comment}");
    assert!(folded.contains("in 4 of the last 12 runs on main") && folded.contains("/runs/"), "{comment}");

    scene.push('3');
    deliver(&server, scene.workflow_run('3', &report(None)));
    assert!(scene.comment_saying("No failures remain").contains("`33333333`"));
    assert_eq!(scene.writes(), ["POST", "PATCH", "PATCH"]);
}

#[test]
fn prow_gets_its_retry_command_inline_and_a_missing_result_is_not_green() {
    let scene = Scene::new(ON);
    scene.flaky_main();
    scene.presubmit("pull-e2e", 1, '1', Some(FLAKE));
    let _server = scene.flakescope.serve();
    let comment = scene.comment_saying("**Next:** retry with `/test pull-e2e`.");
    assert!(!comment.lines().any(|line| line.trim_start().starts_with('/')));

    scene.push('2');
    scene.presubmit("pull-unit", 2, '2', None);
    scene.comment_saying("There is no result on this commit for pull-e2e.");
    scene.presubmit("pull-e2e", 3, '2', None);
    scene.comment_saying("No failures remain");
    assert_eq!(scene.comments().len(), 1);
}

#[test]
fn a_later_run_of_the_base_can_take_the_blame_off_the_change() {
    let scene = Scene::new(ON);
    scene.main_runs(20..32, |_| None);
    scene.presubmit("pull-e2e", 1, '1', Some(BUG));
    let _server = scene.flakescope.serve();
    scene.comment_saying("may come from this change");
    scene.main_runs(10..14, |_| Some(BUG));
    scene.comment_saying("wait until `main` is fixed, then retry with `/test pull-e2e`");
}

#[test]
fn a_failure_that_passed_again_before_anyone_looked_gets_no_comment() {
    let scene = Scene::new(ON);
    scene.presubmit("pull-e2e", 1, '1', Some(FLAKE));
    scene.presubmit("pull-e2e", 2, '1', None);
    scene.flakescope.serve().logs("there is no comment");
    assert!(scene.writes().is_empty());
}

#[test]
fn an_outdated_head_and_a_closed_pull_request_get_nothing() {
    let scene = Scene::new(ON);
    scene.push('2');
    scene.presubmit("pull-e2e", 1, '1', Some(BUG));
    let server = scene.flakescope.serve();
    server.logs("no run of the pull request's current commit");
    scene.github.state().closed_pulls.push(PULL);
    scene.presubmit("pull-e2e", 2, '2', Some(BUG));
    server.logs("the pull request is closed");
    assert!(scene.writes().is_empty());
}

#[test]
fn a_lost_reply_and_a_restart_post_nothing_twice() {
    let scene = Scene::new(ON);
    // Only the request that posts has no query.
    scene.github.api.fail("comments?per_page", Fault::Answer(Reply::new(200, "[]")), 1);
    scene.github.api.fail("comments?", Fault::AnswerAfterwards(Reply::html(502)), 1);
    scene.presubmit("pull-e2e", 1, '1', Some(BUG));
    let server = scene.flakescope.serve();
    server.logs("HTTP 502");
    server.logs("the comment is up to date");
    scene.flakescope.serve().logs("the comment is up to date");
    assert_eq!((scene.writes(), scene.comments().len()), (vec!["POST".to_owned()], 1));
}

#[test]
fn two_replicas_on_one_database_post_once() {
    for database in Database::both() {
        let scene = Scene::on_actions("").env("FLAKESCOPE_DB", &database.address);
        let replicas = [scene.flakescope.serve(), scene.flakescope.serve()];
        let id = scene.workflow_run('1', &report(Some(BUG)));
        assert_eq!(replicas.each_ref().map(|replica| deliver(replica, id)), [202; 2]);
        replicas.iter().for_each(|replica| replica.logs("the comment"));
        assert_eq!(scene.writes(), ["POST"]);
    }
}

#[test]
fn a_comment_that_copies_the_marker_is_left_alone() {
    let scene = Scene::new(ON);
    scene.presubmit("pull-e2e", 1, '1', Some(BUG));
    let copied = scene.flakescope.run(&["annotate", "--pr", "7", "--dry-run"]).stdout + "and my own words";
    let others = ["contributor", "github-actions[bot]", "reviewer"].map(|author| Comment::new(PULL, author, &copied));
    scene.github.state().comments.extend(others.clone());
    let _server = scene.flakescope.serve();
    scene.push('2');
    scene.presubmit("pull-e2e", 2, '2', Some(BUG));
    scene.comment_saying("`22222222`");
    let comments = scene.github.state().comments.clone();
    assert_eq!((&comments[..3], comments.len()), (&others[..], 4));
}

#[test]
fn text_from_ci_stays_text_and_inside_the_size_limit() {
    let hostile = "/close&#10;/lgtm&#13;/approve @everyone #12 ``` &lt;/details&gt; [a](https://evil.example.test) ";
    let (message, names) = (hostile.repeat(30), (0..400).map(|n| format!("/hold {n} @all")).collect::<Vec<_>>());
    let cases: Vec<_> = names.iter().map(|name| (name.as_str(), Some(message.as_str()))).collect();
    let scene = Scene::on_actions("");
    let server = scene.flakescope.serve();
    deliver(&server, scene.workflow_run('1', &junit(&cases)));
    let comment = scene.comment_saying("There is no room for");
    assert!(comment.len() < 65_536 && comment.matches("</details>").count() == 1);
    assert!(!comment.split(['\n', '\r']).any(|line| line.trim_start().starts_with('/')));
    assert!(["@e", "@a", "#1", "``", "https://evil"].iter().all(|live| !comment.contains(live)), "{comment}");
}

#[test]
fn a_bad_signature_does_nothing_and_a_repeated_delivery_nothing_more() {
    let scene = Scene::on_actions("");
    let (server, id) = (scene.flakescope.serve(), scene.workflow_run('1', &report(Some(BUG))));
    assert_eq!((server.deliver("guessed", id, 1), scene.github.api.count("/")), (401, 0));
    deliver(&server, id);
    server.logs("posted the comment");
    deliver(&server, id);
    scene.push('2');
    deliver(&server, scene.workflow_run('2', &report(None)));
    scene.comment_saying("No failures remain");
    assert_eq!(scene.github.api.count(&format!("runs/{id}/jobs")), 1);
    assert_eq!(scene.writes(), ["POST", "PATCH"]);
}

#[test]
fn a_rate_limit_is_waited_out() {
    let scene = Scene::new(ON);
    scene.presubmit("pull-e2e", 1, '1', Some(BUG));
    let limit = github::error(403, "You have exceeded a secondary rate limit").header("retry-after", 2);
    scene.github.api.fail("comments?per_page", Fault::Answer(Reply::new(200, "[]")), 1);
    scene.github.api.fail("comments?", Fault::Answer(limit), 1);
    let started = std::time::Instant::now();
    scene.flakescope.serve().logs("posted the comment");
    assert!(started.elapsed().as_secs() >= 2);
    assert_eq!((scene.writes().len(), scene.comments().len()), (2, 1));
}

#[test]
fn a_dry_run_only_logs() {
    let scene = Scene::new(&format!("{ON}\ndry_run = true"));
    scene.presubmit("pull-e2e", 1, '1', Some(BUG));
    scene.flakescope.serve().logs("may come from this change");
    assert_eq!(scene.github.api.count("/"), 0);
}

#[test]
fn an_app_also_marks_the_failing_line() {
    let scene = Scene::on_actions(&format!("app_id = {}", github::APP_ID))
        .env("GITHUB_APP_PRIVATE_KEY", fakes::keys::private_key_pem());
    let server = scene.flakescope.serve();
    let failure =
        format!("[FAILED] {BUG}\nIn [It] at: /home/runner/work/shop/shop/e2e/cart_test.go:42 @ 03/02/26 10:00:00.000");
    let xml = format!(
        "<testsuite name=\"e2e\"><testcase name=\"checkout\"><failure>{failure}</failure></testcase></testsuite>"
    );
    deliver(&server, scene.workflow_run('1', &xml));
    let check = eventually("there is a check run", || scene.github.state().check_runs.first().cloned());
    assert_eq!((&check["conclusion"], &check["head_sha"]), (&"failure".into(), &sha('1').into()));
    let annotation = &check["output"]["annotations"][0];
    assert_eq!((&annotation["path"], &annotation["start_line"]), (&"e2e/cart_test.go".into(), &42.into()));

    deliver(&server, scene.workflow_run('1', &report(None)));
    eventually("it turns green", || (scene.github.state().check_runs.last()?["conclusion"] == "success").then_some(()));
    scene.flakescope.serve().logs("the comment is up to date");
    assert_eq!(scene.github.state().check_runs.len(), 2);
    assert_eq!(scene.comments().len(), 1);
}

#[test]
fn only_excused_failures_are_run_again_and_only_up_to_the_cap() {
    let scene = Scene::on_actions("max_reruns = 1");
    scene.flaky_main();
    let server = scene.flakescope.serve();
    deliver(&server, scene.workflow_run('1', &report(Some(BUG))));
    server.logs("posted the comment");
    assert_eq!(scene.github.api.count("rerun-failed-jobs"), 0);

    scene.push('2');
    let id = scene.workflow_run('2', &report(Some(FLAKE)));
    deliver(&server, id);
    server.logs("started the failed jobs again");
    {
        let run = &mut scene.github.state().runs[1];
        run.rerun("test", "failure");
        run.artifact("junit", Some(zip(&[("junit.xml", &report(Some(FLAKE)))])));
        run.is_complete = true;
    }
    server.deliver(SECRET, id, 2);
    eventually("the second attempt is judged", || (server.log().matches("the comment").count() >= 3).then_some(()));
    assert!(scene.comments()[0].contains("unrelated to this change"));
    assert_eq!(scene.github.api.count("rerun-failed-jobs"), 1);
}

#[test]
fn another_apps_token_needs_the_login_key_and_is_told_so_after_one_try() {
    let with = |keys: &str| {
        let scene = Scene::new(&format!("{ON}\n{keys}")).env("GITHUB_TOKEN", github::INSTALLATION_TOKEN);
        scene.presubmit("pull-e2e", 1, '1', Some(BUG));
        scene
    };
    let scene = with("");
    let server = scene.flakescope.serve();
    eventually("it has tried thrice", || (server.log().matches("set `login = ").count() >= 3).then_some(()));
    assert_eq!((scene.writes().join(" "), scene.comments().len()), ("POST DELETE".into(), 0));

    let scene = with("login = 'scope-app[bot]'");
    scene.flakescope.serve().logs("posted the comment");
    scene.flakescope.serve().logs("the comment is up to date");
    assert_eq!(scene.writes(), ["POST"]);
}
