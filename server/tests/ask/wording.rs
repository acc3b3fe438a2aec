//! What people read, as snapshots, so that a change of wording shows in review. `INSTA_UPDATE=always` rewrites them.

use insta::assert_snapshot;
use regex::Regex;

use crate::{history, support::Flakescope};

/// The day after the newest run, so that nothing depends on the clock.
const THEN: &str = "2023-12-24";

fn printed(flakescope: &Flakescope, line: &str) -> String {
    let output = flakescope.run(&line.split(' ').collect::<Vec<_>>());
    format!("$ flakescope {line}\n{}{}[exit {}]\n", output.stdout, output.stderr, output.status)
}

/// The history, and a pull request that meets its missing machine size and has a failure of its own.
fn with_pull_request() -> Flakescope {
    let flakescope = history();
    let report = "<testsuite name='e2e'>
        <testcase name='runs on a GPU'><failure message=\"SkuNotAvailable: Standard_NV6 is currently not available in location 'centralus'\"/></testcase>
        <testcase name='always passes'><failure message='expected a receipt, got none'/></testcase>
    </testsuite>";
    let line = "ingest junit pull.xml --job e2e-main --run-id 7 --branch main --pr 7 --pr-head 7777777777 --repository acme/shop \
                --region centralus --started 2023-12-23T23:30:00Z";
    flakescope.write("pull.xml", report).ask(&line.split(' ').collect::<Vec<_>>());
    flakescope
}

#[test]
fn the_terminal() {
    let flakescope = with_pull_request();
    let reports = ["tests", "suites", "regions", "rates", "failures", "changes", "runs --limit 3"];
    assert_snapshot!("reports", reports.map(|form| printed(&flakescope, &format!("report {form}"))).join("\n"));
    let health = format!("health --branch main --at {THEN}");
    let answers = ["recommend", "explain --pr 7", &health, "compare --branch main --against release-1", "status"];
    assert_snapshot!("answers", answers.map(|line| printed(&flakescope, line)).join("\n"));
    assert_snapshot!("help", printed(&flakescope, "-h"));
}

#[test]
fn the_comment() {
    assert_snapshot!("comment", printed(&with_pull_request(), "annotate --pr 7 --dry-run"));
}

/// The words of a page's main part, with a line for each block.
fn text_of(html: &str) -> String {
    let rewrites = [
        (r"(?s)^.*?<main[^>]*>|<form.*?</form>|<svg.*?</svg>|</main>.*", ""),
        (r"\s+", " "),
        (r"</(p|li|tr|h\d|div|header|pre|caption)>", "\n"),
        (r"</(td|th|dt|span|b|a)>", " "),
        (r"<[^>]*>", ""),
        (r" +", " "),
        (r" ?\n\s*", "\n"),
    ];
    let rewrite = |text: String, (from, to): (&str, &str)| Regex::new(from).unwrap().replace_all(&text, to).into();
    rewrites.into_iter().fold(html.into(), rewrite).trim().into()
}

#[test]
fn the_pages() {
    let flakescope = with_pull_request();
    let server = flakescope.serve();
    let first =
        |list: &str, key: &str| server.get(&format!("/api/v1/{list}")).json()[0][key].as_str().unwrap().to_owned();
    let details = [
        ("advice", first("recommendations", "id")),
        ("tests", first("tests", "id")),
        ("failures", first("clusters", "cluster")),
        ("runs", first("runs", "id")),
    ];
    let lists = "advice branches tests suites regions failures changes quarantine verifications sources".split(' ');
    let narrowed = [
        "?",
        "runs?outcome=failed&job=e2e-release-1&",
        "grid?job=e2e-main&",
        "health?branch=main&",
        "compare?branch=main&against=release-1&",
    ];
    let paths = lists.map(|list| format!("{list}?")).chain(details.map(|(list, id)| format!("{list}/{id}?")));
    for path in paths.chain(narrowed.map(String::from)) {
        let name = path.split('?').next().unwrap().split('/').take(1).chain(path.contains('/').then_some("one"));
        let name = Vec::from_iter(name).join("-");
        let page = server.get(&format!("/{path}until={THEN}"));
        assert_eq!(page.status, 200, "{path}");
        let text = text_of(&page.body).replace(&*flakescope.path("").to_string_lossy(), "");
        assert_snapshot!(format!("page-{}", if name.is_empty() { "overview" } else { &name }), text);
    }
}

#[test]
fn a_page_adds_no_space_to_a_name() {
    let flakescope = Flakescope::new();
    let report =
        "<testsuite name='unit'><testcase name='pays[visa][eur]'><failure message='no'/></testcase></testsuite>";
    flakescope.write("r.xml", report).ask(&["ingest", "junit", "r.xml", "--job", "unit", "--branch", "main"]);
    let page = flakescope.serve().get("/tests").body;
    assert!(Regex::new("<[^>]*>").unwrap().replace_all(&page, "").contains("pays[visa][eur]"), "{page}");
}
