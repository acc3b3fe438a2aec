//! What a release is made of: its archive, the install script, the chart and the image's health check.

use std::{fs, sync::LazyLock};

use fakes::http::{Reply, Server};
use serde_json::Value;

use crate::{
    assert_says, in_repository, read,
    support::{Flakescope, eventually, free_port, has},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The name and the bytes of what `scripts/release` makes. It holds a script that runs the binary, which packs faster.
static RELEASE: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let folder = Flakescope::new();
    folder.write("flakescope", format!("#!/bin/sh\nexec '{}' \"$@\"\n", env!("CARGO_BIN_EXE_flakescope")));
    folder.bash("chmod +x flakescope");
    let mut release = std::process::Command::new(in_repository("scripts/release"));
    let output = release.arg(folder.path("dist")).env("FLAKESCOPE_BIN", folder.path("flakescope")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let files = fs::read_dir(folder.path("dist")).unwrap().flatten();
    files.map(|file| (file.file_name().to_string_lossy().into(), fs::read(file.path()).unwrap())).collect()
});

/// Serves the release. Where it `is_tampered`, the archive has one byte more.
pub(crate) fn releases(is_tampered: bool) -> Server {
    let files = RELEASE.clone();
    Server::start(move |request| {
        let file = files.iter().find(|(name, _)| request.path == format!("/v{VERSION}/{name}"));
        Some(file.map_or(Reply::new(404, ""), |(name, bytes)| {
            Reply::new(200, [&bytes[..], if is_tampered && name.ends_with(".gz") { b"\0" } else { b"" }].concat())
        }))
    })
}

#[test]
fn the_script_installs_only_an_archive_with_the_right_checksum() {
    if !has(&["curl"]) {
        return;
    }
    let (sound, tampered) = (releases(false), releases(true));
    let cases = [
        (&sound, "", 0, "Installed flakescope"),
        (&tampered, "", 1, "Nothing was installed"),
        (&sound, "FLAKESCOPE_SHA256=0123", 1, "and not 0123"),
        (&sound, "FLAKESCOPE_VERSION=v0.0.1", 3, "is not published"),
    ];
    for (server, variable, status, words) in cases {
        let home = Flakescope::new().env("FLAKESCOPE_RELEASES", server.url().origin().ascii_serialization());
        let output = home.bash(&format!("HOME=$PWD {variable} sh '{}'", in_repository("scripts/install").display()));
        assert_says(&output, status, &[words]);
        assert_eq!(home.path(".local/bin/flakescope").exists(), status == 0);
    }
}

#[test]
fn binstall_finds_the_binary_in_the_archive() {
    let manifest: toml::Value = toml::from_str(&read("server/Cargo.toml")).unwrap();
    let (name, bytes) = RELEASE.iter().find(|(name, _)| name.ends_with(".gz")).unwrap();
    let target = name.trim_end_matches(".tar.gz").rsplit(&format!("{VERSION}-")).next().unwrap();
    let filled = |key: &str| {
        let template = manifest["package"]["metadata"]["binstall"][key].as_str().unwrap().to_owned();
        let values = [("name", "flakescope"), ("bin", "flakescope"), ("version", VERSION), ("target", target)];
        values.iter().fold(template, |text, (key, value)| text.replace(&format!("{{ {key} }}"), value))
    };
    assert!(filled("pkg-url").ends_with(&format!("/v{VERSION}/{name}")));
    let unpacked =
        Flakescope::new().write(name, bytes).bash(&format!("tar xf {name} && ./{} --version", filled("bin-dir")));
    assert_says(&unpacked, 0, &[VERSION]);
}

#[test]
fn the_chart_carries_the_config_and_refuses_replicas_on_sqlite() {
    if !has(&["helm"]) {
        return;
    }
    let (config, folder) = (read("examples/cluster-api-prow/flakescope.toml"), Flakescope::new());
    folder.write("flakescope.toml", &config);
    let template = |values: &str| {
        let chart = in_repository("charts/flakescope");
        folder.bash(&format!("helm template ci '{}' --set-file config=flakescope.toml {values}", chart.display()))
    };
    let find = |values: &str, kind: &str| {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&template(values).stdout).unwrap();
        objects.into_iter().find(|object| object["kind"] == kind)
    };
    assert_eq!(find("", "ConfigMap").unwrap()["data"]["flakescope.toml"], config);
    let image = find("", "Deployment").unwrap()["spec"]["template"]["spec"]["containers"][0]["image"].take();
    assert!(image.as_str().unwrap().ends_with(&format!(":{VERSION}")));
    assert_says(&template("--set replicas=2"), 1, &["need PostgreSQL"]);
    let large = "--set replicas=2,database=postgres://db/ci,ingress.host=ci.example.test,ingress.tlsSecret=tls,existingSecret=s";
    let has = |values| ["PersistentVolumeClaim", "Ingress"].map(|kind| find(values, kind).is_some());
    assert_eq!([has(""), has(large)], [[true, false], [false, true]]);
}

#[test]
fn the_health_check_passes_only_while_a_server_is_ready() {
    let port = free_port();
    let flakescope = Flakescope::new().env("FLAKESCOPE_LISTEN", format!("0.0.0.0:{port}"));
    assert_eq!(flakescope.run(&["ready"]).status, 1);
    let _server = flakescope.listen_at("serve", port);
    eventually("it is ready", || (flakescope.run(&["ready"]).status == 0).then_some(()));
}
