//! Clients that fall silent, a database that goes away, and more history than there is room for.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use fakes::files::junit;

use crate::support::{Flakescope, Server, eventually};

fn begin_upload(server: &Server, length: u64) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let head = "POST /api/v1/uploads HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer write\r\nConnection: close";
    write!(stream, "{head}\r\nContent-Length: {length}\r\n\r\n<testsuite>").unwrap();
    stream
}

fn status_of(mut stream: &TcpStream) -> u16 {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

fn sample(metrics: &str, name: &str) -> usize {
    metrics
        .lines()
        .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
        .unwrap_or_else(|| panic!("{name}: {metrics}"))
}

#[test]
fn silent_uploads_leave_room_for_readers_and_no_file_behind() {
    let flakescope = Flakescope::new().env("FLAKESCOPE_TOKEN", "write");
    let temporary = flakescope.write("tmp/.keep", "").path("tmp");
    let flakescope = flakescope.env("TMPDIR", temporary.display());
    let server = flakescope.write("flakescope.toml", "[serve]\nmax_requests = 4\nbody_timeout = '1h'").serve();
    assert_eq!(status_of(&begin_upload(&server, 2 << 30)), 413);
    let mut silent = Vec::new();
    eventually("writers are refused", || {
        silent.push(begin_upload(&server, 1000));
        (server.send("POST", "/api/v1/actions", &[], "").status == 503).then_some(())
    });
    assert_eq!(server.get("/api/v1/tests").status, 200);
    drop(server);
    assert!(!cfg!(target_os = "linux") || fs::read_dir(temporary).unwrap().count() == 1);

    let server = flakescope.write("flakescope.toml", "[serve]\nmax_requests = 2\nbody_timeout = '200ms'").serve();
    assert_eq!(status_of(&begin_upload(&server, 1000)), 408);
    let upload = server.send("POST", "/api/v1/uploads", &[("authorization", "Bearer write")], junit(&[("a", None)]));
    assert_eq!(upload.status, 200, "{upload:?}");
}

#[test]
fn without_its_database_a_server_says_503_and_still_has_metrics() {
    let Some(postgres) = fakes::postgres::Server::start() else { return };
    let flakescope = Flakescope::new().env("FLAKESCOPE_DB", postgres.database().address);
    let server = flakescope.serve();
    eventually("it is ready", || (server.get("/readyz").status == 200).then_some(()));
    postgres.crash();
    let reply = server.get("/api/v1/tests");
    assert!(reply.status == 503 && reply.headers.contains_key("retry-after"), "{reply:?}");
    assert_eq!(sample(&server.get("/metrics").body, "flakescope_figures_ok"), 0);
    postgres.resume();
    eventually("it answers again", || (server.get("/api/v1/tests").status == 200).then_some(()));
}

#[test]
fn projects_are_loaded_on_demand_within_the_budget_and_all_have_metrics() {
    let (flakescope, names) = (Flakescope::new(), Vec::from_iter((0..150).map(|number| format!("test {number}"))));
    let cases = Vec::from_iter(names.iter().map(|name| (name.as_str(), (name == "test 7").then_some("expected 1"))));
    flakescope.write("junit.xml", junit(&cases)).write("flakescope.toml", "[serve]\ncache_mb = 1");
    for project in ["a", "b", "c", "d", "e", "f"] {
        flakescope.ask(&["ingest", "junit", "junit.xml", "--branch", "main", "--project", project]);
    }
    let server = flakescope.serve();
    let whole = |metrics: &String| sample(metrics, "flakescope_figures_ok") == 1;
    let metrics = eventually("every project has figures", || Some(server.get("/metrics").body).filter(whole));
    assert_eq!(sample(&metrics, r#"flakescope_project_tests{project="f",status="unknown"}"#), 150);
    assert_eq!(sample(&metrics, r#"flakescope_tests{status="unknown"}"#), 900);
    assert!((1..=1 << 20).contains(&sample(&server.get("/metrics").body, "flakescope_cache_bytes")));

    assert_eq!(server.get("/api/v1/tests?project=a").headers["x-total-count"], "150");
    let all = server.get("/api/v1/tests");
    assert!(all.status == 400 && all.body.contains("name one"), "{all:?}");
    assert_eq!(server.get("/tests").status, 200, "a page shows the first project");
}

#[test]
fn names_that_never_repeat_are_pointed_out_and_accents_do_not_part_a_test() {
    let flakescope = Flakescope::new();
    for run in 0..6 {
        let (own, accented) = (format!("creates user {}", 4711 + 13 * run), ["caf\u{e9}", "cafe\u{301}"][run % 2]);
        flakescope.write("junit.xml", junit(&[(&own, None), (accented, None)]));
        let started = format!("2026-03-0{}T10:00:00Z", run + 1);
        flakescope.ask(&["ingest", "junit", "junit.xml", "--started", &started]);
        let warned = flakescope.run(&["report", "tests"]).stdout.contains("seen only once");
        assert_eq!(warned, run >= 4);
    }
    assert_eq!(flakescope.ask(&["report", "tests"]).as_array().unwrap().len(), 7);
    assert!(flakescope.serve().get("/tests").body.contains("6 test names were each seen only once, such as"));
}
