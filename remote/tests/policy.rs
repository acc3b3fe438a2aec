//! The retry policy and the GitHub client, over real HTTP on loopback.
#![allow(clippy::unwrap_used, reason = "a test should stop at its first surprise")]

use std::time::{Duration, Instant};

use fakes::{
    github::{self as fake, WorkflowRun},
    http::{ALWAYS, Fault, Reply, Server},
    keys,
};
use flakescope_remote::{
    Http, Method, Policy, Request,
    github::{Auth, GitHub},
};
use model::Secret;
use serde_json::{Value, json};

fn policy() -> Policy {
    Policy { retries: 2, first_delay: Duration::from_millis(1), ..Policy::default() }
}

fn http() -> Http {
    Http::new(policy()).unwrap()
}

fn echo() -> Server {
    Server::start(|request| {
        Some(match request.param("to") {
            "" => Reply::json(200, &json!({"token": request.bearer()})),
            to => Reply::new(302, "").header("location", to),
        })
    })
}

fn client(server: &fake::GitHub, repository: &str, auth: Auth) -> GitHub {
    GitHub::new(http(), server.api_url(), repository.parse().unwrap(), auth)
}

#[tokio::test]
async fn passing_faults_are_tried_again_a_bounded_number_of_times() {
    let statuses = [408, 429, 500, 502, 503, 504, 200].map(|status| Fault::Answer(Reply::html(status)));
    let (server, http) = (echo(), http());
    for fault in statuses.into_iter().chain([Fault::Cut]) {
        for (times, succeeds) in [(2, true), (3, false)] {
            server.fail("/", fault.clone(), times);
            let result = http.json::<Value>(&Request::get(server.url())).await;
            assert_eq!((result.is_ok(), server.take_requests().len()), (succeeds, 3), "{fault:?}");
        }
    }
    server.fail("/", Fault::Answer(Reply::html(404)), 1);
    assert!(http.send(&Request::get(server.url())).await.unwrap_err().is_final());
    assert_eq!(server.take_requests().len(), 1);
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let (server, http) = (echo(), Http::new(Policy { timeout: Duration::from_millis(50), ..policy() }).unwrap());
    server.fail("/", Fault::Hang, ALWAYS);
    assert!(http.send(&Request::get(server.url())).await.unwrap_err().to_string().contains("timed out"));
}

#[tokio::test]
async fn a_post_is_sent_again_only_where_it_had_no_effect() {
    let server = echo();
    let faults = [
        (Fault::AnswerAfterwards(Reply::html(502)), 1),
        (Fault::AnswerAfterwards(Reply::html(503).header("retry-after", 0)), 1),
        (Fault::Cut, 1),
        (Fault::Answer(Reply::html(429)), 2),
    ];
    for (fault, sent) in faults {
        server.fail("/", fault.clone(), 1);
        let result = http().send(&Request::new(Method::POST, server.url())).await;
        assert_eq!((result.is_ok(), server.take_requests().len()), (sent == 2, sent), "{fault:?}");
    }
}

#[tokio::test]
async fn a_short_rate_limit_is_waited_out_and_a_long_one_holds_every_request_back() {
    let (server, http) = (echo(), http());
    let request = Request::get(server.url());
    for limit in
        [fake::error(403, "You have exceeded a secondary rate limit").header("retry-after", 1), fake::rate_limited(2)]
    {
        server.fail("/", Fault::Answer(limit), 1);
        let began = Instant::now();
        http.send(&request).await.unwrap();
        assert!(began.elapsed() >= Duration::from_millis(900));
    }
    server.take_requests();
    server.fail("/", Fault::Answer(fake::rate_limited(3000)), 1);
    for _ in 0..2 {
        assert!(http.send(&request).await.unwrap_err().to_string().contains("rate limited until"));
    }
    assert_eq!(server.take_requests().len(), 1);
}

#[tokio::test]
async fn a_token_never_leaves_its_host_and_does_not_come_back() {
    let (own, other) = (echo(), echo());
    let via = |server: &Server, to: &str| url::Url::parse_with_params(server.url().as_str(), [("to", to)]).unwrap();
    let routes = [
        (via(&own, "/moved"), "s3cret"),
        (via(&own, other.url().as_str()), ""),
        (via(&own, via(&other, own.url().as_str()).as_str()), ""),
    ];
    for (url, token) in routes {
        let seen: Value = http().json(&Request::get(url).bearer(Some(Secret::new("s3cret")))).await.unwrap();
        assert_eq!(seen["token"], token);
    }
    assert!(other.take_requests().iter().all(|request| request.bearer().is_empty()));
}

#[tokio::test]
async fn a_body_past_its_limit_is_refused_or_clipped() {
    let server = Server::start(|_| Some(Reply::new(200, "x".repeat(3 << 20))));
    let error = http().send(&Request::get(server.url()).at_most(1 << 20)).await.unwrap_err();
    assert!(error.is_final() && error.to_string().contains("limit of 1 MiB"));
    assert_eq!(http().send(&Request::get(server.url()).first(5)).await.unwrap().text().unwrap(), "xxxxx");
}

#[tokio::test]
async fn an_app_signs_in_once_and_reads_every_page() {
    let server = fake::GitHub::start();
    server.state().runs.extend((0..5).map(|_| WorkflowRun::new(chrono::Utc::now())));
    let auth =
        Auth::App { id: fake::APP_ID.into(), private_key: Secret::new(keys::private_key_pem().replace('\n', "\\n")) };
    let github = client(&server, fake::REPOSITORY, auth);
    assert_eq!(github.paged::<Value>("actions/runs", &[], Some("workflow_runs")).await.unwrap().len(), 5);
    assert_eq!((server.api.count("access_tokens"), github.remaining_requests()), (1, Some(4995)));
}

#[tokio::test]
async fn a_wrong_token_or_name_says_what_to_change() {
    let server = fake::GitHub::start();
    let token = |value: &str| Auth::Token(Secret::new(value));
    let app = |id: &str, key: String| Auth::App { id: id.into(), private_key: Secret::new(key) };
    server.api.fail("acme/locked", Fault::Answer(fake::error(403, "Resource not accessible by integration")), ALWAYS);
    let mistakes = [
        (fake::REPOSITORY, token("mistyped-value"), "The token is wrong or has expired"),
        (fake::REPOSITORY, Auth::Anonymous, "Set GITHUB_TOKEN"),
        ("acme/shpo", token(fake::TOKEN), "Check the name acme/shpo"),
        ("acme/locked", token(fake::TOKEN), "\"Actions: read\""),
        (fake::REPOSITORY, app("1", keys::private_key_pem()), "belongs to the App 1"),
        (fake::REPOSITORY, app("1", "mistyped-value".into()), "not an RSA private key"),
    ];
    for (repository, auth, advice) in mistakes {
        let error = client(&server, repository, auth).get::<Value>("actions/runs", &[]).await.unwrap_err().to_string();
        assert!(error.contains(advice) && !error.contains("mistyped-value"), "{error}");
    }
}
