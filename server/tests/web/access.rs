use crate::{
    history::{self, first_id, rows},
    support::Flakescope,
};

const JSON: (&str, &str) = ("content-type", "application/json");
/// `anyone:write` and `anyone:read`.
const BASIC_WRITE: (&str, &str) = ("authorization", "Basic YW55b25lOndyaXRl");
const BASIC_READ: (&str, &str) = ("authorization", "Basic YW55b25lOnJlYWQ=");

#[test]
fn only_the_write_token_dismisses_and_reopens_advice() {
    let flakescope = history::plain();
    let server = flakescope.serve();
    let id = first_id(&server, "/recommendations");
    let (path, reason, token) = (
        format!("/api/v1/recommendations/{id}/dismissal"),
        r#"{"reason": "known"}"#,
        ("authorization", "Bearer write"),
    );
    assert_eq!(server.send("PUT", &path, &[JSON, token], reason).status, 403);

    let flakescope = flakescope.env("FLAKESCOPE_TOKEN", "write");
    let server = flakescope.serve();
    // A browser would send the last one by itself, for any site that asked.
    for credential in [("accept", "*/*"), ("authorization", "Bearer writ"), BASIC_WRITE] {
        assert_eq!(server.send("PUT", &path, &[JSON, credential], reason).status, 401);
    }
    for body in [r#"{"reason": " "}"#, "{"] {
        assert_eq!(server.send("PUT", &path, &[JSON, token], body).json()["status"], 400);
    }
    let is_open = || rows(&server, "/recommendations").iter().any(|advice| advice["id"] == *id);
    assert_eq!(server.send("PUT", &path, &[JSON, token], reason).json()["state"], "dismissed");
    assert!(!is_open() && server.get(&format!("/advice/{id}")).body.contains("<b>Dismissed:</b> known"));
    assert_eq!(server.send("DELETE", &path, &[token], "").json()["state"], "open");
    assert!(is_open());
}

#[test]
fn reads_can_need_a_token() {
    let flakescope = Flakescope::new();
    flakescope.write("flakescope.toml", "[serve]\nread = 'token'");
    let refused = flakescope.run(&["serve", "--listen", "127.0.0.1:0"]);
    assert!(refused.status == 2 && refused.stderr.contains("FLAKESCOPE_READ_TOKEN"), "{refused:?}");

    let flakescope = flakescope.env("FLAKESCOPE_READ_TOKEN", "read").env("FLAKESCOPE_TOKEN", "write");
    let server = flakescope.serve();
    for path in ["/", "/metrics", "/badge/main.svg", "/api/v1/tests", "/api/v1/sources", "/api/v1/openapi.json"] {
        assert_eq!(server.get(path).status, 401, "{path}");
        assert_eq!(server.send("GET", path, &[("authorization", "Bearer wrong")], "").status, 401);
        for credential in [("authorization", "Bearer read"), ("authorization", "Bearer write"), BASIC_READ] {
            assert_eq!(server.send("GET", path, &[credential], "").status, 200, "{path}");
        }
    }
    assert_eq!(server.send("POST", "/api/v1/uploads", &[("authorization", "Bearer read")], "").status, 401);
    assert_eq!(server.get("/healthz").status, 200);
    let webhook = server.send("POST", "/api/v1/webhooks/github", &[], "{}");
    assert!(webhook.body.contains("Webhooks are off"), "its own check must answer: {webhook:?}");
}

#[test]
fn only_the_proxy_can_name_a_user() {
    let status = |proxy: &str, users: &[&str]| {
        let flakescope = Flakescope::new();
        let settings = format!("addresses = ['{proxy}']\nuser_header = 'X-User'\nusers = ['reader']");
        flakescope.write("flakescope.toml", format!("[serve]\nread = 'proxy'\n[serve.proxy]\n{settings}"));
        let headers: Vec<_> = users.iter().map(|user| ("x-user", *user)).collect();
        flakescope.serve().send("GET", "/api/v1/runs", &headers, "").status
    };
    assert_eq!(status("127.0.0.0/8", &["reader"]), 200);
    for users in [&[][..], &["stranger"], &["reader", "stranger"]] {
        assert_eq!(status("127.0.0.0/8", users), 403, "{users:?}");
    }
    assert_eq!(status("192.0.2.1", &["reader"]), 403);
}
