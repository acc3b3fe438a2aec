use fakes::github::{self, GitHub};
use serde_json::{Value, json};

use crate::{
    bisect::{broken, repository, store},
    commit,
    example::example,
    shell,
    support::{Flakescope, eventually},
};

/// With the folder's repository pushed to it.
fn on_github(flakescope: Flakescope) -> (Flakescope, GitHub) {
    let github = GitHub::start();
    shell(&flakescope, "git clone -q --bare . .git/origin && git remote add origin $PWD/.git/origin");
    github.state().git = Some(flakescope.path(".git/origin"));
    (flakescope.env("GITHUB_API_URL", github.api_url()).env("GITHUB_TOKEN", github::TOKEN), github)
}

fn only_pull(github: &GitHub) -> Value {
    let [pull] = github.state().opened.clone().try_into().unwrap();
    pull
}

#[test]
fn the_example_goes_from_a_red_history_to_a_confirmed_pull_request() {
    let flakescope = example("slow-restore");
    commit(flakescope.write("CODEOWNERS", "*.py @acme/storage"));
    let draws = flakescope.path("draws");
    let (flakescope, github) = on_github(flakescope.env("DRAWS", draws.display()));
    let nights = |count: usize| {
        let head = shell(&flakescope, "git rev-parse HEAD");
        let night = [
            "exec",
            "--job=backup",
            "--branch=main",
            "--repository=acme/shop",
            "--commit",
            &head,
            "--",
            "sh",
            "-c",
            "python3 pretend.py > junit.xml",
        ];
        (0..count).filter(|_| flakescope.run(&night).status != 0).count()
    };
    assert!(nights(60) > 5);
    let advice = flakescope.ask(&["recommend"])[0].clone();
    let id = advice["id"].as_str().unwrap();
    assert_eq!((&flakescope.ask(&["fix", id])["state"], github.api.count("/")), (&json!("planned"), 0));

    let post = || flakescope.ask(&["fix", id, "--post"])["state"].clone();
    assert_eq!([post(), post()], ["open", "open"]);
    let pull = only_pull(&github);
    assert_eq!(json!([pull["draft"], pull["base"], pull["team_reviewers"]]), json!([true, "main", ["storage"]]));
    let changed = shell(&flakescope, &format!("git fetch -q; git diff -U0 main origin/flakescope/{id} | tail -3"));
    let limit = advice["proposed_s"].as_f64().unwrap();
    assert!(
        changed.starts_with("@@ -10 +10 @@") && changed.ends_with(&format!("+@pytest.mark.timeout({limit})")),
        "{changed}"
    );

    assert_eq!(flakescope.ask(&["verify", "--recommendation", id, "--max-runs=200"])["verdict"], "improved");
    post();
    let body = only_pull(&github)["body"].as_str().unwrap().to_owned();
    assert!(body.contains("**Verification:** Improved") && body.contains("**Expected effect:**"), "{body}");

    github.state().merge(0);
    shell(&flakescope, "git pull -q origin main");
    assert_eq!((post(), github.state().comments.len()), (json!("merged"), 0));
    assert_eq!((nights(25), post(), post()), (0, json!("merged"), json!("merged")));
    let [said] =
        github.state().comments.iter().map(|comment| comment.body.clone()).collect::<Vec<_>>().try_into().unwrap();
    assert!(said.contains("The failures have stopped."), "{said}");
    assert_eq!(flakescope.ask(&["cause", "show", id])["stage"], "confirmed");
}

#[test]
fn a_server_proposes_to_revert_a_culprit_as_far_as_it_may() {
    let (flakescope, commits, id) = broken();
    let (flakescope, github) = on_github(flakescope);
    assert_eq!(flakescope.run(&["fix", &id, "--post"]).status, 1, "there is nothing to revert yet");
    flakescope.ask(&["bisect", "--recommendation", &id]);
    let config = |most: usize| {
        format!(
            "[bot]\npoll_every = '10ms'\n[[bot.fixes]]\nrepository = 'acme/shop'\nbranch = 'main'\nmax_open = {most}"
        )
    };
    let flakescope = flakescope.env("FLAKESCOPE_LOG", "flakescope=debug");
    flakescope.write("flakescope.toml", config(0)).serve().logs("looked over the pull requests of fixes");
    assert!(github.state().opened.is_empty());
    flakescope.write("flakescope.toml", config(1));
    let server = flakescope.serve();
    eventually("it is opened", || (flakescope.ask(&["activity"])[0]["action"] == "propose").then_some(()));
    drop(server);
    let pull = only_pull(&github);
    assert!(
        pull["title"] == "Revert \"Set the period\"" && pull["body"].as_str().unwrap().contains(&commits[6]),
        "{pull}"
    );
    assert_eq!(shell(&flakescope, &format!("git fetch -q; git show origin/flakescope/{id}:period")), "0");
}

#[test]
fn one_that_was_closed_stays_closed() {
    let (flakescope, _, id) = broken();
    let (flakescope, github) = on_github(flakescope);
    flakescope.ask(&["bisect", "--recommendation", &id]);
    let (server, token) =
        (flakescope.serve(), flakescope.ask(&["token", "create", "laptop", "--role=triager"])["secret"].clone());
    let laptop = Flakescope::new().env("FLAKESCOPE_URL", &server.url).env("FLAKESCOPE_TOKEN", token.as_str().unwrap());
    assert!(laptop.run(&["fix", &id, "--post", "--repository=acme/other"]).stderr.contains("admin"));
    assert_eq!(laptop.ask(&["fix", &id, "--post"])["state"], "open");
    github.state().opened[0]["state"] = "closed".into();
    let writes = || github.api.take_requests().iter().filter(|request| request.method != "GET").count();
    assert_eq!((writes() > 0, laptop.run(&["fix", &id, "--post"]).status, writes()), (true, 1, 0));
}

#[test]
fn a_flake_that_needs_code_gets_a_brief() {
    let (flakescope, commits) = repository("0");
    store(&flakescope, &Vec::from_iter((0..20).map(|nth| (&commits[0], nth % 4 == 1))));
    let id = flakescope.ask(&["recommend"])[0]["id"].as_str().unwrap().to_owned();
    let brief = flakescope.ask(&["fix", &id])["brief"].clone();
    assert_eq!(
        json!([brief["failures"][0]["output"], brief["pass"]["output"], brief["goes_with"]]),
        json!([
            "dialling",
            "joined",
            ["In 5 of 5 (100%) failures it ran on machine old. One pass ran on machine new."]
        ])
    );
    let page = flakescope.serve().get(&format!("/advice/{id}")).body;
    assert!(["dialling", "joined</pre>", "on machine old", "commit=HEAD"].iter().all(|words| page.contains(words)));
}
