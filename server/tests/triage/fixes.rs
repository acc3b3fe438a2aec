use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use fakes::{
    github::{self, GitHub},
    http::{Reply, Server},
};
use serde_json::{Value, json};

use crate::{
    shop::{LOCKED, MOUNTS, PAYS, Shop, commit},
    support::{Flakescope, eventually},
};

/// Its stage, and how many runs with the fix were clean.
fn watch(shop: &Shop) -> (String, u64) {
    let cause = shop.cause(PAYS);
    (cause["stage"].as_str().unwrap().into(), cause["fix"]["passes"].as_u64().unwrap())
}

#[test]
fn only_runs_that_contain_the_fix_count() {
    let shop = Shop::new(Flakescope::new());
    let cause = shop.id(PAYS);
    shop.refuses(&["cause", "fix", &cause, &commit(3)], "That is not the fix");
    shop.refuses(&["cause", "fix", &cause, "main"], "hexadecimal");
    shop.ask(&["cause", "fix", &cause, &commit(20)[..10]]);
    // Neither a pass nor a failure before the fix has landed says anything of it.
    shop.add_green(1);
    shop.add(&[(PAYS, Some(LOCKED))]);
    assert_eq!(watch(&shop), ("fixed".into(), 0));
    shop.add_green(2);
    // Nor does an old commit that runs again, a run that skips the test, or a pull request.
    shop.add_with(&["--commit", &commit(19)], &[(PAYS, Some(LOCKED))]);
    shop.add(&[(MOUNTS, None)]);
    shop.add_with(&["--commit", &commit(20), "--pr", "7"], &[(PAYS, Some(LOCKED))]);
    shop.add(&[(PAYS, Some("the receipt has no total at all"))]);
    let fix = shop.cause(PAYS)["fix"].clone();
    assert_eq!((watch(&shop), &fix["other_failures"]), (("fixed".into(), 2), &json!(2)));

    // It failed in 6 of the 17 runs from its first failure. So many passes then have a chance below 5%.
    assert_eq!(fix["needed"], 8);
    shop.add_green(5);
    assert!(shop.run(&["cause", "show", &cause]).stdout.contains("1 more pass will confirm"));
    shop.add_green(1);
    assert_eq!(watch(&shop), ("confirmed".into(), 8));
    let fixed = shop.ask(&["summary"])["fixed"][0].clone();
    assert_eq!((&fixed["by"], fixed["red_runs_saved"].as_f64()), (&json!("first"), Some(6.0 / 17.0 * 8.0)));

    // Long after its advice has gone.
    shop.add_green(30);
    assert_eq!((shop.cause(PAYS)["has_advice"].clone(), watch(&shop).0), (json!(false), "confirmed".into()));
    shop.add(&[(PAYS, Some(LOCKED))]);
    assert_eq!(watch(&shop).0, "failed_again");
    shop.ask(&["cause", "fix", &cause, &shop.next_commit()]);
    assert_eq!(watch(&shop), ("fixed".into(), 0));
}

#[test]
fn a_checkout_places_a_fix_that_never_ran_itself() {
    let shop = Shop::new(Flakescope::new());
    let git = |arguments: &[&str]| {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.test"];
        let output = Command::new("git").current_dir(shop.path("")).args(identity).args(arguments).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    git(&["init"]);
    let [before, fix, after] = ["before", "fix", "after"].map(|message| {
        git(&["commit", "--allow-empty", "-m", message]);
        git(&["rev-parse", "HEAD"])
    });
    shop.add_with(&["--commit", &before], &[(PAYS, None)]);
    (0..2).for_each(|_| shop.add_with(&["--commit", &after], &[(PAYS, None)]));
    shop.add_green(1);
    shop.ask(&["cause", "fix", &shop.id(PAYS), &fix]);
    assert_eq!((watch(&shop), shop.cause(PAYS)["fix"]["unplaced"].clone()), (("fixed".into(), 2), json!(1)));
}

#[test]
fn github_places_a_fix_and_its_owner_is_told_when_it_fails_again() {
    let github = GitHub::start_with(|_, request| {
        let (_, head) = request.path.split_once("/repos/acme/shop/compare/abcdef12...")?;
        Some(Reply::json(200, &json!({"status": if *head >= *commit(18) { "ahead" } else { "behind" }})))
    });
    let received = Arc::<Mutex<Vec<(String, Value)>>>::default();
    let inbox = received.clone();
    let hook = Server::start(move |request| {
        inbox.lock().unwrap().push((request.path.clone(), serde_json::from_slice(&request.body).unwrap()));
        Some(Reply::new(200, "ok"))
    });
    let mut shop =
        Shop::new(Flakescope::new()).env("GITHUB_API_URL", github.api_url()).env("GITHUB_TOKEN", github::TOKEN);
    let mut config = "[bot]\npoll_every = '10ms'\n".to_owned();
    for (name, more) in [
        ("PAYMENTS", "owners = ['acme/payments']"),
        ("STORAGE", "owners = ['sig-storage']"),
        ("WEEK", "on = ['summary']"),
    ] {
        shop = shop.env(name, hook.url().join(name).unwrap());
        config += &format!("[[notifications]]\nurl_env = '{name}'\n{more}\n");
    }
    shop.write("flakescope.toml", config);
    let shop = shop.env("FLAKESCOPE_LOG", "flakescope=debug");
    let server = shop.serve();
    server.logs("PAYMENTS/");
    shop.ask(&["cause", "fix", &shop.id(PAYS), "abcdef12"]);
    assert_eq!(github.api.count("compare/"), 3, "old commits are not all asked about");
    shop.add(&[(PAYS, Some(LOCKED))]);

    let told = |name: &str, words: &str| {
        let is_it =
            |(path, body): &&(String, Value)| path.ends_with(name) && body["text"].as_str().unwrap().contains(words);
        received.lock().unwrap().iter().filter(is_it).count()
    };
    eventually("its owner is told", || (told("PAYMENTS", "saw it fail again") > 0).then_some(()));
    assert_eq!(
        [
            told("PAYMENTS", "For first and @\u{200b}acme/payments"),
            told("STORAGE", "again"),
            told("WEEK", "The week from")
        ],
        [1, 0, 1]
    );
    assert_eq!(shop.ask(&["activity"])[0]["action"], "fail_again");
}

#[test]
fn a_week_is_put_down_to_its_owners() {
    let shop = Shop::new(Flakescope::new());
    shop.add(&[(PAYS, Some(LOCKED)), (MOUNTS, Some(crate::shop::DETACHED))]);
    shop.add(&[("prints a label", Some("the printer is out of ribbon"))]);
    let week = shop.ask(&["summary"]);
    assert_eq!([&week["runs"], &week["red_runs"], &week["unexplained"]], [20, 12, 1]);
    let owners = week["owners"].as_array().unwrap().iter().map(|own| json!([own["owner"], own["red_runs"]]));
    assert_eq!(Value::from_iter(owners), json!([["@acme/payments", 6.5], ["sig-storage", 4.5]]));
    assert!(shop.run(&["summary", "--format", "markdown"]).stdout.contains("- sig-storage: 4.5 red runs and"));
    assert_eq!(shop.run(&["summary", "--until", "2020-01-01"]).status, 3);
}
