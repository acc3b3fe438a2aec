use fakes::cluster::{ACCESS_KEY, S3, SECRET_KEY, Trino, prefix};

use crate::{
    HOSTILE_JOB,
    support::{Flakescope, skip},
    words, write_builds,
};

/// One test, because a cluster takes most of a minute to start.
#[test]
fn trino_gives_the_answers_that_the_database_gave_and_its_loss_spares_recent_pages() {
    let Some(prefix) = prefix() else { return skip("TRINO_PREFIX, where trino-server and seaweedfs are installed") };
    let s3 = S3::start(&prefix);
    let trino = Trino::start(&prefix, Some(&s3), true);
    let flakescope = Flakescope::new().env("AWS_ENDPOINT_URL", &s3.url);
    let flakescope = flakescope.env("AWS_ACCESS_KEY_ID", ACCESS_KEY).env("AWS_SECRET_ACCESS_KEY", SECRET_KEY);
    let archive = "[archive]\nlocation = 's3://history/ci'\n";
    flakescope.write("flakescope.toml", format!("{archive}[archive.trino]\nurl = '{}'", trino.url));
    write_builds(&flakescope, "first", "e2e", 1..=75);
    write_builds(&flakescope, "first", HOSTILE_JOB, (1..=75).step_by(5));
    write_builds(&flakescope, "older", "e2e", 76..=85);
    flakescope.ask(&words("ingest prow first --days 99"));
    flakescope.ask(&words("archive create-tables"));
    flakescope.ask(&words("ingest prow older --days 99"));

    let lines =
        ["report tests", "report failures", "report runs", "report regions", "report changes", "recommend --all"];
    let mut questions = Vec::from(lines.map(words));
    questions.push(vec!["report", "tests", "--job", HOSTILE_JOB, "--branch", "main", "--project", "default"]);
    let answers =
        || Vec::from_iter(questions.iter().map(|own| flakescope.ask(&[own, &words("--days 99")[..]].concat())));
    let embedded = answers();
    assert!(embedded.iter().all(|answer| answer.to_string().len() > 200), "{embedded:?}");
    let path = format!("/api/v1/tests/{}?days=99", embedded[0][0]["id"].as_str().unwrap());
    let test = flakescope.serve().get(&path).json();

    // The cluster is not told of the older days, and must find them when it is asked.
    flakescope.write("untold.toml", archive);
    assert_eq!(flakescope.ask(&words("prune --keep-days 40 --config untold.toml"))["runs"], 46 + 7);
    for ((question, embedded), archived) in questions.iter().zip(embedded).zip(answers()) {
        assert_eq!(archived, embedded, "{question:?}");
    }
    assert_eq!(flakescope.serve().get(&path).json(), test);
    let no_job = flakescope.ask(&["report", "runs", "--days", "99", "--job", "' OR '1' = '1"]);
    assert_eq!(no_job, serde_json::json!([]));

    drop(trino);
    let (server, refused) = (flakescope.serve(), flakescope.run(&words("report tests --days 99")));
    assert!(refused.status == 2 && refused.stderr.contains("Trino did not answer"), "{refused:?}");
    let old = server.get("/tests?days=99");
    assert!(old.status == 503 && old.body.contains("Trino did not answer"), "{old:?}");
    for path in ["/", "/tests", "/advice", "/health?branch=main", "/metrics"] {
        assert_eq!(server.get(path).status, 200, "{path}");
    }
}
