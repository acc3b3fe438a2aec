//! Runs the scripts in `../browser` in Chromium.

use crate::{
    history,
    support::{Browser, Flakescope},
};

const HOSTILE: &str =
    "\"'><img src=x onerror=window.broken=1 class=planted></pre></title><script>window.broken=1</script>";

/// Everything that a page can show has hostile text in it.
fn hostile() -> Flakescope {
    let flakescope = history::stored(Flakescope::new(), HOSTILE);
    flakescope.ask(&["quarantine", "add", "gpu", "--reason", HOSTILE]);
    let cause = flakescope.ask(&["causes"])[0]["id"].as_str().unwrap().to_owned();
    let owner = &HOSTILE[..90];
    flakescope.ask(&["cause", "assign", &cause, owner, "--reason", HOSTILE]);
    flakescope.ask(&[
        "known-issue",
        "--pattern",
        &format!("sign-in form{HOSTILE}"),
        "--ticket",
        "https://tickets.example/1",
    ]);
    let source = format!("[[sources]]\nname = {HOSTILE:?}\nprow = 'no-such-folder'");
    flakescope.write("flakescope.toml", format!("{source}\n[suites.smoke]\ncommand = 'true'"));
    let candidate = format!("--candidate=WAIT={HOSTILE}");
    let verified = flakescope.run(&["verify", "smoke", "--baseline=WAIT=1", &candidate, "--max-runs=4"]);
    assert_ne!(verified.status, 2, "{verified:?}");
    flakescope
}

#[test]
fn the_pages_work_in_chromium() {
    let Some(browser) = Browser::find() else { return };
    let (demo, hostile) = (Flakescope::new(), hostile());
    let (demo_server, hostile_server) = (demo.listen("demo"), hostile.serve());
    browser.run("pages.test.js", &[("DEMO_LINK", &demo_server.link()), ("HOSTILE_LINK", &hostile_server.link())]);
}

#[test]
fn every_command_works_as_copied_and_every_count_leads_to_its_list() {
    let Some(browser) = Browser::find() else { return };
    let (demo, empty, team) = (Flakescope::new(), Flakescope::new(), history::plain().env("FLAKESCOPE_TOKEN", "write"));
    let port = crate::support::free_port();
    let settings = "[[settings]]\nfile = 'regions.sh'\ntype = 'shell-array'\nkey = 'REGIONS'";
    let suite = "[suites.e2e]\ncommand = 'true'\nmatrix = { region = ['eastus', 'westus3'] }";
    team.write("flakescope.toml", format!("[serve]\npublic_url = 'http://127.0.0.1:{port}'\n{suite}\n{settings}"));
    team.write("regions.sh", "# where it runs\r\nREGIONS=(\"eastus\" \"westus3\")\r\n");
    let servers = [demo.listen("demo"), empty.serve(), team.listen_at("serve", port)];
    let checkout = team.path("").display().to_string();
    let urls = ["DEMO_URL", "EMPTY_URL", "TEAM_URL"].into_iter().zip(servers.iter().map(|server| server.url.as_str()));
    browser.run("promises.test.js", &Vec::from_iter(urls.chain([("CHECKOUT", checkout.as_str())])));
}
