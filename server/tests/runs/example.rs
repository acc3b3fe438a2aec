use std::{fs, path::Path, process::Command};

use crate::{commit, read, support::Flakescope};

pub(crate) fn example(name: &str) -> Flakescope {
    // The example is compiled with the toolchain that runs this test.
    let inherited = ["HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"]
        .into_iter()
        .filter_map(|name| Some((name, std::env::var(name).ok()?)));
    let flakescope = inherited.fold(Flakescope::new(), |flakescope, (name, value)| flakescope.env(name, value));
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(name)).unwrap().flatten();
    for entry in entries.filter(|entry| entry.path().is_file() && !entry.file_name().to_string_lossy().contains(".db"))
    {
        flakescope.write(&entry.file_name().to_string_lossy(), fs::read(entry.path()).unwrap());
    }
    flakescope
}

#[test]
fn a_timing_flake_goes_round_the_whole_loop() {
    let flakescope = example("timing-flake");
    commit(&flakescope);
    let draws = flakescope.path("draws");
    let flakescope = flakescope.env("DRAWS", draws.display());
    flakescope.run(&["run", "service"]);
    assert_eq!(flakescope.run(&["run", "service", "--repeat", "50", "--parallel", "2"]).status, 1);

    let advice = &flakescope.ask(&["recommend"])[0];
    assert_eq!((advice["kind"].as_str(), advice["current_s"].as_f64()), (Some("raise_timeout"), Some(0.2)), "{advice}");
    let id = advice["id"].as_str().unwrap();

    let verification = flakescope.ask(&["verify", "--recommendation", id, "--max-runs", "200"]);
    assert_eq!(
        (&verification["verdict"], &verification["tests"][0]),
        (&"improved".into(), &"greets after a cold start".into())
    );
    assert!(read(&flakescope, "config.yaml").contains("200ms"), "the patch was tried in a worktree");
    assert_eq!(fs::read_dir(flakescope.path(".flakescope/worktrees")).unwrap().count(), 0);
    let recorded = &flakescope.ask(&["recommend", id])[0];
    assert!(recorded["verification"].as_str().unwrap().starts_with("Improved"), "{recorded}");

    flakescope.write("fix.patch", flakescope.run(&["recommend", "--patch"]).stdout);
    assert!(
        Command::new("git").args(["apply", "fix.patch"]).current_dir(flakescope.path("")).status().unwrap().success()
    );
    flakescope.run(&["run", "service", "--repeat", "30", "--parallel", "2"]);
    assert_eq!(flakescope.ask(&["recommend", id])[0]["state"], "confirmed");
}

#[test]
fn the_example_configs_make_their_plans() {
    for (name, suite, runs) in
        [("cluster-api-prow", "e2e", 3), ("cluster-api-prow", "e2e-on-prow", 3), ("actions-matrix", "e2e", 6)]
    {
        assert_eq!(example(name).ask(&["run", suite, "--dry-run"]).as_array().unwrap().len(), runs);
    }
}
