//! Runs `../browser/pages.test.js` in Chromium.

use std::{
    env,
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
};

use crate::{history, support::Flakescope};

const HOSTILE: &str =
    "\"'><img src=x onerror=window.broken=1 class=planted></pre></title><script>window.broken=1</script>";

fn program(names: &[&str]) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    names
        .iter()
        .flat_map(|name| env::split_paths(&path).map(move |folder| folder.join(name)))
        .find(|file| file.is_file())
}

/// Everything that a page can show has hostile text in it.
fn hostile() -> Flakescope {
    let flakescope = history::stored(Flakescope::new(), HOSTILE);
    flakescope.ask(&["quarantine", "add", "gpu", "--reason", HOSTILE]);
    let source = format!("[[sources]]\nname = {HOSTILE:?}\nprow = 'no-such-folder'");
    flakescope.write("flakescope.toml", format!("{source}\n[suites.smoke]\ncommand = 'true'"));
    let candidate = format!("--candidate=WAIT={HOSTILE}");
    let verified = flakescope.run(&["verify", "smoke", "--baseline=WAIT=1", &candidate, "--max-runs=4"]);
    assert_ne!(verified.status, 2, "{verified:?}");
    flakescope
}

#[test]
fn the_pages_work_in_chromium() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser");
    let chromium =
        env::var_os("CHROMIUM").map(Into::into).or_else(|| program(&["chromium", "chromium-browser", "google-chrome"]));
    let (Some(chromium), Some(node), true) = (chromium, program(&["node"]), folder.join("node_modules").is_dir())
    else {
        let why = "the_pages_work_in_chromium needs Chromium, Node.js, and `npm ci` in server/tests/browser";
        assert!(env::var_os("CI").is_none(), "{why}");
        // Not eprintln, which the test harness would hide.
        return writeln!(io::stderr(), "skipped: {why}").unwrap();
    };
    let (demo, hostile) = (Flakescope::new(), hostile());
    let (demo_server, hostile_server) = (demo.listen("demo"), hostile.serve());
    let output = Command::new(node)
        .args(["--test-reporter=spec", "pages.test.js"])
        .current_dir(folder)
        .env("CHROMIUM", chromium)
        .envs([("DEMO_URL", &demo_server.url), ("HOSTILE_URL", &hostile_server.url)])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}
