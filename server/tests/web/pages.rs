use std::collections::BTreeSet;

use fakes::postgres::Database;

use crate::{
    history::{self, first_id},
    support::{Flakescope, Server},
};

/// Follows every link from the start, once for each shape of URL, and gives the pages.
fn crawl(server: &Server, start: &str) -> Vec<(String, String)> {
    let shapes = regex::Regex::new("[0-9a-f]{16}|=[^&]*").unwrap();
    let links = regex::Regex::new("(?:href|src|action)=\"(/[^\"]*)\"").unwrap();
    let (mut seen, mut waiting, mut pages) = (BTreeSet::new(), vec![start.to_owned()], Vec::new());
    while let Some(path) = waiting.pop() {
        let reply = server.get(&path);
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        for found in links.captures_iter(&reply.body) {
            let link = found[1].replace("&#38;", "&").split('#').next().unwrap().to_owned();
            assert!(link.starts_with(start), "{path} links to {link}");
            let shape = shapes.replace_all(&link, "").into_owned();
            // Filters pile up from page to page without end.
            let is_plain = shape.matches('&').count() < 2 && (!path.contains('?') || !link.contains('&'));
            if is_plain && seen.insert(shape) {
                waiting.push(link);
            }
        }
        if reply.headers["content-type"].to_str().unwrap().starts_with("text/html") {
            assert!(reply.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
            pages.push((path, reply.body));
        }
    }
    pages
}

#[test]
fn every_link_of_the_demo_leads_to_a_page_that_says_it_is_simulated() {
    let flakescope = Flakescope::new();
    let server = flakescope.listen("demo");
    let pages = crawl(&server, "/");
    assert!(pages.len() > 40, "{}", pages.len());
    for (path, html) in pages.into_iter().chain([("/nothing".into(), server.get("/nothing").body)]) {
        assert!(html.contains("Simulated data."), "{path}");
    }
}

#[test]
fn every_link_keeps_the_prefix_of_the_public_url() {
    let flakescope = history::plain();
    flakescope.write("flakescope.toml", "[serve]\npublic_url = 'https://ci.example/flakes/'");
    let server = flakescope.serve();
    let pages = crawl(&server, "/flakes/");
    assert!(pages.iter().any(|(_, html)| html.contains("[flakescope](https://ci.example/flakes/advice/")));
    // A proxy may strip the prefix, too.
    assert!(server.get("/tests").body.contains("href=\"/flakes/tests/"));
    assert!(server.get("/api/v1/runs?limit=1").headers["link"].to_str().unwrap().starts_with("</flakes/api/v1/runs?"));
    assert_eq!(server.get("/flakes").status, 200);
}

#[test]
fn an_empty_database_shows_how_to_begin_and_nothing_green() {
    for database in Database::both() {
        let flakescope = Flakescope::new().env("FLAKESCOPE_DB", &database.address);
        let server = flakescope.serve();
        assert!(server.get("/").body.contains("flakescope init"));
        assert!(server.get("/tests").body.contains("No runs are stored yet."));
        assert!(server.get("/badge/release/1.2.svg").body.contains("release/1.2: unknown"));
        assert!(crawl(&server, "/").len() > 10);
    }
}

#[test]
fn a_run_is_explained_and_its_link_outlives_the_window() {
    let flakescope = history::plain();
    let server = flakescope.serve();
    let run = first_id(&server, "/runs?region=westus3");
    assert!(server.get("/badge/main.svg").body.contains("main: broken"));
    let later = (chrono::Utc::now() + chrono::TimeDelta::days(90)).to_rfc3339();
    flakescope.ask(&["ingest", "junit", "report.xml", "--started", &later]);
    let page = server.get(&format!("/runs/{run}")).body;
    assert!(page.contains("Standard_NC6") && page.contains("pill infrastructure"), "{page}");
}
