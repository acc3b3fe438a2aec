use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    history,
    support::{Flakescope, Server, eventually},
};

const REPORT: &str = "<testsuite><testcase name=\"a\"/></testsuite>";

/// An upload that has sent its head, and keeps the server waiting for its body.
fn begin_upload(server: &Server) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let head = "POST /api/v1/uploads HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer write\r\nExpect: 100-continue\r\nConnection: close";
    write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n", REPORT.len()).unwrap();
    let mut line = String::new();
    BufReader::new(&stream).read_line(&mut line).unwrap();
    assert!(line.contains("100"), "{line}");
    stream
}

#[test]
fn metrics_and_logs_tell_of_the_branches_and_the_requests() {
    let flakescope = history::plain().env("FLAKESCOPE_LOG_FORMAT", "json");
    let server = flakescope.serve();
    eventually("it is ready", || (server.get("/readyz").status == 200).then_some(()));
    let id = server.get("/api/v1/tests/0123456789abcdef").headers["x-request-id"].to_str().unwrap().to_owned();
    let line =
        eventually("the request is logged", || server.log().lines().find(|line| line.contains(&id)).map(str::to_owned));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap()["status"], 404);
    assert_eq!(server.send("GET", "/", &[("x-request-id", "from-proxy")], "").headers["x-request-id"], "from-proxy");

    let metrics = server.get("/metrics").body;
    for sample in [
        r#"flakescope_branch_verdict{project="default",branch="main",verdict="broken"} 1"#,
        r#"flakescope_branch_passes{project="default",branch="release-1"} 1"#,
        r#"flakescope_http_requests_total{route="/api/v1/tests/{id}",status="404"} 1"#,
        r#"flakescope_tests{status="broken"} 1"#,
    ] {
        assert!(metrics.lines().any(|line| line == sample), "{sample} in {metrics}");
    }
}

#[test]
fn a_full_server_refuses_at_once_and_a_stopping_one_finishes_its_requests() {
    let flakescope = Flakescope::new().env("FLAKESCOPE_TOKEN", "write");
    flakescope.write("flakescope.toml", "[serve]\nmax_requests = 1");
    let mut server = flakescope.serve();
    let mut upload = begin_upload(&server);
    let refused = server.get("/api/v1/tests");
    assert!(refused.status == 503 && refused.headers.contains_key("retry-after"), "{refused:?}");
    assert_eq!(server.get("/healthz").status, 200);

    kill_process(Pid::from_child(&server.child), Signal::TERM).unwrap();
    eventually("it is stopping", || server.log().contains("stopping").then_some(()));
    let mut reply = String::new();
    upload.write_all(REPORT.as_bytes()).unwrap();
    upload.read_to_string(&mut reply).unwrap();
    assert!(reply.contains("\"runs_added\":1"), "{reply}");
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn a_lost_database_makes_it_unready_until_it_returns() {
    let Some(postgres) = fakes::postgres::Server::start() else { return };
    let database = postgres.database();
    let flakescope = Flakescope::new().env("FLAKESCOPE_DB", &database.address);
    let server = flakescope.serve();
    eventually("it is ready", || (server.get("/readyz").status == 200).then_some(()));
    postgres.crash();
    assert_eq!([server.get("/readyz").status, server.get("/healthz").status], [503, 200]);
    postgres.resume();
    eventually("it is ready again", || (server.get("/readyz").status == 200).then_some(()));
}

#[tokio::test]
async fn a_failure_of_the_server_is_told_to_its_log_only() {
    let flakescope = Flakescope::new();
    let server = flakescope.serve();
    sqlx::any::install_default_drivers();
    let pool =
        sqlx::AnyPool::connect(&format!("sqlite://{}", flakescope.path("flakescope.db").display())).await.unwrap();
    sqlx::query("DROP TABLE documents").execute(&pool).await.unwrap();
    for path in ["/advice", "/api/v1/recommendations"] {
        let reply = server.get(path);
        assert!(reply.status == 500 && !reply.body.contains("documents"), "{reply:?}");
        let id = reply.headers["x-request-id"].to_str().unwrap();
        eventually("the cause is logged", || {
            server.log().lines().find(|line| line.contains(id) && line.contains("documents")).map(drop)
        });
    }
}
