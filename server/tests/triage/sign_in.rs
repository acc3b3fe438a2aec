use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use fakes::{
    http::{Reply, Server},
    postgres::Database,
};
use serde_json::{Value, json};

use crate::{
    provider::{FORM, FROM_HERE, Provider, Visitor, location},
    shop::{PAYS, Shop},
    support::{Flakescope, eventually, free_port},
};

#[test]
fn a_wrong_state_a_reused_code_and_an_unverified_address_sign_nobody_in() {
    let Some(provider) = Provider::start() else { return };
    let (flakescope, port) = (Flakescope::new().env("OIDC_SECRET", "secret"), free_port());
    flakescope.write("flakescope.toml", provider.config(port, ""));
    ["payer", "unverified"].iter().for_each(|subject| provider.enrol(subject, &["acme/payments"]));
    provider.enrol("stranger", &[]);
    let server = flakescope.listen_at("serve", port);
    assert!(!server.log().contains("open this once"));

    let mut visitor = Visitor::default();
    assert_eq!(visitor.get(&server.url).status, 401);
    let back = visitor.authorize(&server.url, "payer");
    assert_eq!(visitor.get(&back.replace("state=", "state=0")).status, 400);
    assert_eq!(Visitor::default().get(&back).status, 400, "it was begun in another browser");
    let mut thief = visitor.clone();
    assert_eq!((visitor.get(&back).status, visitor.get(&server.url).status), (303, 200));
    assert_eq!((thief.get(&back).status, thief.get(&server.url).status), (400, 401));

    let mut unverified = Visitor::default();
    let back = unverified.authorize(&server.url, "unverified");
    assert!(unverified.get(&back).body.contains("has not verified"));
    assert!(
        Visitor::signed_in(&server.url, "stranger")
            .get(&server.url)
            .body
            .contains("no project that stranger@shop.test may read")
    );
    for elsewhere in ["//evil.example", "https://evil.example", "/\\evil.example"] {
        assert_eq!(
            location(&visitor.send("POST", &format!("{}/sign-out?next={elsewhere}", server.url), &[FROM_HERE], "")),
            "/"
        );
    }
}

#[test]
fn a_session_holds_on_every_replica_until_it_ends() {
    let Some(provider) = Provider::start() else { return };
    for database in Database::both() {
        let (flakescope, port) =
            (Flakescope::new().env("OIDC_SECRET", "secret").env("FLAKESCOPE_DB", &database.address), free_port());
        flakescope.write("flakescope.toml", provider.config(port, "recheck = '0s'"));
        provider.enrol("payer", &["acme/payments"]);
        let (first, second) = (flakescope.listen_at("serve", port), flakescope.serve());
        let signed_in = || {
            let mut visitor = Visitor::signed_in(&first.url, "payer");
            assert!(visitor.get(&second.url).body.contains("payer@shop.test"));
            visitor
        };

        let mut copy = signed_in();
        copy.clone().send("POST", &format!("{}/sign-out", first.url), &[FROM_HERE], "");
        assert_eq!(copy.get(&second.url).status, 401, "after signing out");

        let mut visitor = signed_in();
        provider.enrol("payer", &["acme/former"]);
        assert_eq!(visitor.get(&second.url).status, 403, "after leaving the group");
        provider.enrol("payer", &["acme/payments"]);
        assert_eq!(visitor.get(&second.url).status, 200);
        provider.remove("payer");
        assert_eq!(visitor.get(&second.url).status, 401, "after being removed");

        drop(first);
        flakescope.write("flakescope.toml", provider.config(port, "session = '1s'"));
        let brief = flakescope.listen_at("serve", port);
        let mut visitor = Visitor::signed_in(&brief.url, "payer");
        eventually("the session expires", || (visitor.get(&second.url).status == 401).then_some(()));
    }
}

#[test]
fn github_gives_its_teams_as_groups_and_its_token_is_never_stored() {
    let is_revoked = Arc::new(AtomicBool::new(false));
    let revoked = is_revoked.clone();
    let github = Server::start(move |request| {
        let sent = || serde_json::from_slice::<Value>(&request.body).unwrap();
        let body = match request.path.as_str() {
            "/login/oauth/access_token" if sent()["code"] == "good" && sent()["client_secret"] == "secret" => {
                json!({"access_token": "gho_granted"})
            }
            "/login/oauth/access_token" => json!({"error": "bad_verification_code"}),
            _ if request.bearer() != "gho_granted" || revoked.load(Ordering::Relaxed) => {
                return Some(Reply::new(401, ""));
            }
            "/api/v3/user" => json!({"login": "payer"}),
            "/api/v3/user/orgs" => json!([{"login": "acme"}]),
            "/api/v3/user/teams" => json!([{"slug": "payments", "organization": {"login": "acme"}}]),
            _ => return None,
        };
        Some(Reply::json(200, &body))
    });
    let (shop, port) = (Shop::new(Flakescope::new().env("SECRET", "secret")), free_port());
    let roles = "[[serve.roles]]\nrole = 'triager'\ngroups = ['acme']";
    let provider = format!("[serve.github]\nclient_id = 'id'\nclient_secret_env = 'SECRET'\nurl = '{}'", github.url());
    shop.write(
        "flakescope.toml",
        format!("[serve]\npublic_url = 'http://127.0.0.1:{port}'\nrecheck = '0s'\n{provider}\n{roles}"),
    );
    let (server, mut visitor) = (shop.listen_at("serve", port), Visitor::default());
    let at_github: url::Url = location(&visitor.get(&format!("{}/sign-in/begin", server.url))).parse().unwrap();
    let (_, state) = at_github.query_pairs().find(|(name, _)| name == "state").unwrap();
    let mut back =
        |code: &str| visitor.get(&format!("{}/sign-in/callback?state={state}&code={code}", server.url)).status;
    assert_eq!([back("bad"), back("good")], [400, 303]);
    let ours = visitor.get(&format!("{}/api/v1/causes?team=true", server.url)).json();
    assert_eq!(json!([ours.as_array().unwrap().len(), ours[0]["id"]]), json!([1, shop.id(PAYS)]));

    let stored = ["flakescope.db", "flakescope.db-wal"].map(|file| fs::read(shop.path(file)).unwrap()).concat();
    let all = String::from_utf8_lossy(&stored).into_owned() + &server.log();
    assert!(
        all.contains("acme/payments")
            && !all.contains("gho_granted")
            && !all.contains(&visitor.0["flakescope_session"])
    );
    is_revoked.store(true, Ordering::Relaxed);
    assert!(!visitor.get(&server.url).body.contains("Sign out"));
}

#[test]
fn the_printed_link_signs_in_once_and_no_other_site_can_write() {
    let shop = Shop::new(Flakescope::new());
    let (server, mut visitor) = (shop.serve(), Visitor::default());
    let take = format!("action=take&project=default&cause={}", shop.id(PAYS));
    assert_eq!(visitor.send("POST", &server.url, &[FORM, FROM_HERE], &take).status, 403);
    assert_eq!([visitor.get(&server.link()).status, Visitor::default().get(&server.link()).status], [303, 400]);

    let other_port = ("origin", "http://127.0.0.1:1");
    for headers in
        [&[FORM][..], &[FORM, other_port], &[FORM, ("origin", "null")], &[FORM, ("sec-fetch-site", "same-site")]]
    {
        assert_eq!(visitor.send("POST", &server.url, headers, &take).status, 403, "{headers:?}");
    }
    let by_api = json!({"action": "take", "cause": shop.id(PAYS)}).to_string();
    let api = format!("{}/api/v1/actions", server.url);
    assert_eq!(visitor.send("POST", &api, &[("content-type", "application/json"), FROM_HERE], &by_api).status, 403);
    assert_eq!(shop.ask(&["activity"]), json!([]));
    assert_eq!(visitor.send("POST", &server.url, &[FORM, ("origin", &server.url)], &take).status, 303);
    assert_eq!(shop.cause(PAYS)["taken_by"], "first");

    // Its session is an admin's, which must not outlive the day on which the server had no roles.
    shop.write("flakescope.toml", "[serve]\nread = 'roles'");
    let closed = shop.serve();
    assert_eq!(visitor.get(&closed.url).status, 401);
    let door = format!("{}/sign-in", closed.url);
    let wrong = visitor.send("POST", &door, &[FORM, FROM_HERE], "token=wrong");
    assert!(
        wrong.status == 401 && wrong.body.contains("does not know that token") && wrong.body.contains("name=\"token\"")
    );
    visitor.send("POST", &door, &[FORM, FROM_HERE], &format!("token={}", shop.token("reader", "viewer", &[])));
    assert_eq!(
        [visitor.get(&closed.url).status, visitor.send("POST", &closed.url, &[FORM, FROM_HERE], &take).status],
        [200, 403]
    );
    shop.ask(&["token", "revoke", "reader"]);
    assert_eq!(visitor.get(&closed.url).status, 401);
}
