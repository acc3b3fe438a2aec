use std::{fs, path::PathBuf};

use fakes::files::{gzip, junit, zip};
use flakescope_ingest::sources::{
    files::{self, Description},
    pack,
};
use model::{Run, RunOutcome};
use tempfile::TempDir;

use crate::{Kept, NORMALIZER};

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

async fn ingest(kept: &mut Kept, paths: &[PathBuf]) {
    kept.pass(|sender, _| async move { files::ingest(&sender, files::expand(paths), Description::default()).await })
        .await
        .unwrap();
}

async fn outcomes(paths: &[PathBuf]) -> Vec<String> {
    let mut kept = Kept::default();
    ingest(&mut kept, paths).await;
    kept.outcomes()
}

#[tokio::test]
async fn folders_archives_and_globs_are_one_run_and_no_file_is_read_twice() {
    let report = |name| junit(&[(name, None)]);
    let root = folder(&[
        ("out/junit.xml", report("a").as_bytes()),
        ("out/report.json", include_bytes!("../formats/samples/ginkgo.json")),
        ("out/deep/b.xml.gz", &gzip(report("b"))),
        ("out/more.zip", &zip(&[("c.xml", &report("c")), ("notes.txt", "hello")])),
        ("out/pom.xml", b"<project/>"),
        ("out/package.json", b"{}"),
    ]);
    let mut kept = Kept::default();
    ingest(&mut kept, &[root.path().join("out"), root.path().join("out/**/*.xml")]).await;
    assert_eq!((kept.outcomes(), kept.problems.len()), (vec!["passed whole 3".into()], 0));

    let packed = folder(&[("upload", &pack(&files::expand(&[root.path().join("out")])).unwrap().0)]);
    assert_eq!(outcomes(&[packed.path().join("upload")]).await, ["passed whole 3"]);
}

#[tokio::test]
async fn a_bad_file_costs_only_itself_and_the_run_is_not_green() {
    let good = junit(&[("a", None), ("b", None)]);
    let cut = &good.as_bytes()[..good.rfind("<testcase").unwrap() + 5];
    let bad: [(&str, &[u8], usize, &str); 4] = [
        ("cut.xml", cut, 3, "cut.xml:3: cut off"),
        ("empty.xml", b"", 2, "empty.xml: not a test report: it is empty"),
        ("page.xml", b"<html>502</html>", 2, "an HTML page"),
        ("broken.zip", b"PK\x03\x04 and no more", 2, "not a readable zip"),
    ];
    for (name, bytes, results, problem) in bad {
        let (root, mut kept) = (folder(&[("good.xml", good.as_bytes()), (name, bytes)]), Kept::default());
        ingest(&mut kept, &[root.path().into()]).await;
        assert_eq!(kept.outcomes(), [format!("unknown partial {results}")]);
        kept.assert_problem(problem);
    }
}

#[tokio::test]
async fn a_missing_file_still_counts_after_packing() {
    let root = folder(&[("results", junit(&[("a", None)]).as_bytes())]);
    let (archive, problems) =
        pack(&files::expand(&[root.path().join("results"), root.path().join("gone.xml")])).unwrap();
    assert_eq!(problems.len(), 1);
    assert_eq!(outcomes(&[folder(&[("upload", &archive)]).path().join("upload")]).await, ["unknown partial 1"]);
}

#[tokio::test]
async fn a_report_without_a_pass_is_not_green() {
    for report in ["<testsuite tests='5'/>", "<testsuite><testcase><skipped/></testcase></testsuite>"] {
        assert!(outcomes(&[folder(&[("a.xml", report.as_bytes())]).path().into()]).await[0].starts_with("unknown"));
    }
}

#[tokio::test]
async fn the_same_reports_are_one_run_unless_each_path_is_its_own() {
    let report = junit(&[("a", Some("boom"))]);
    let (root, mut kept) = (folder(&[("1/a.xml", report.as_bytes()), ("2/a.xml", report.as_bytes())]), Kept::default());
    ingest(&mut kept, &[root.path().join("1")]).await;
    ingest(&mut kept, &[root.path().join("2/a.xml")]).await;
    assert_eq!(kept.outcomes(), ["failed whole 1"]);

    let each = files::expand(&[root.path().join("*")]);
    kept.pass(|sender, _| async move { files::ingest_each(&sender, each, Description::default()).await })
        .await
        .unwrap();
    assert_eq!(kept.read, 2);
}

#[test]
fn a_retry_that_passed_does_not_account_for_a_red_job() {
    let job_failures = |cases: &[(&str, Option<&str>)], verdict| {
        let root = folder(&[("junit.xml", junit(cases).as_bytes())]);
        files::read_run(&NORMALIZER, Run::default(), &[root.path().to_owned().into()], verdict).failures.len()
    };
    let (retry, red) = ([("a", Some("boom")), ("a", None), ("b", None)], Some(RunOutcome::Failed));
    assert_eq!(job_failures(&retry, red), 1);
    assert_eq!(job_failures(&retry, None), 0);
    assert_eq!(job_failures(&[&retry[..], &[("b", None)]].concat(), red), 0);
    assert_eq!(job_failures(&[&retry[..], &[("c", Some("boom"))]].concat(), red), 0);
}
