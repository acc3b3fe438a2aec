//! A case that repeats one of an earlier run is not parsed again. That must never change what is read.

use std::{fs, sync::Arc};

use flakescope_ingest::{normalize::Normalizer, sources::files};
use model::{Run, RunRecord};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tempfile::NamedTempFile;

/// Cases that may be taken short, and others that only look so. `@` stands for a time.
const CASES: [&str; 26] = [
    r#"<testcase name="a" classname="c" time="@"></testcase>"#,
    r#"<testcase name="a" classname="d" time="@"/>"#,
    r#"<testcase name="a &quot;b&quot;" time="@" />"#,
    r#"<testcase name="a" classname="c"/>"#,
    r#"<testcase name="a" classname="c" time="@"><skipped message="no"/></testcase>"#,
    r#"<testcase name="a" classname="c" status="skipped" time="@"></testcase>"#,
    r#"<testcase name="a" classname="c" status="failed" time="@"></testcase>"#,
    r#"<testcase name="a" classname="c" status="flaky" time="@"></testcase>"#,
    r#"<testcase name="a" classname="c" status="interrupted" time="@"></testcase>"#,
    r#"<testcase name="a" classname="c" time="@"><failure message="boom"/></testcase>"#,
    r#"<testcase name="a" classname="c" time="@"><flakyFailure message="boom"/></testcase>"#,
    r#"<testcase name="a" time="@"><system-out>AZURE_LOCATION=eastus</system-out></testcase>"#,
    r#"<testcase name="a" time="@"><properties><property name="k8s" value="1.30"/></properties></testcase>"#,
    r#"<testcase name="[BeforeSuite]" time="@"/>"#,
    r#"<testcase time="@" name="time first"/>"#,
    r#"<testcase time="@" name="two times" time="@"/>"#,
    r#"<testcase name="comma" time="1,250"/>"#,
    r#"<testcase name='quoted time="@">' time="@"/>"#,
    r#"<testcase name="stray & sign" time="@"/>"#,
    r#"<testcase name="stray < sign" time="@"/>"#,
    r#"<testcase name="left open" time="@">"#,
    r#"<testcase name="spaced end" time="@"></testcase >"#,
    r#"<testcase name="comment" time="@"><!-- </testcase> --><failure/></testcase>"#,
    r#"<testcase name="comment" time="@"><!-- </testcase> --></testcase>"#,
    r#"<testcase name="foreign" time="@"><br></testcase>"#,
    r#"<testcase name="pod 1b4e28ba-2fa1-11d2-883f-0016d3cca427" time="@"/>"#,
];

fn report(random: &mut StdRng) -> String {
    let suite = ["e2e", "unit"].choose(random).unwrap();
    let mut report = format!("<testsuite name=\"{suite}\">");
    for _ in 0..random.random_range(1..4) {
        let time = ["0", "1.5", "2e-3", "-1", ""].choose(random).unwrap();
        report += &format!("\n  {}", CASES.choose(random).unwrap().replace('@', time));
    }
    report + "</testsuite>"
}

#[test]
fn a_report_reads_the_same_whatever_was_read_before_it() {
    let (file, mut random) = (NamedTempFile::new().unwrap(), StdRng::seed_from_u64(3));
    let read = |normalizer: &Arc<Normalizer>| -> RunRecord {
        files::read_run(normalizer, Run::default(), &[file.path().to_owned().into()], None)
    };
    let seasoned = Arc::default();
    for _ in 0..600 {
        let report = report(&mut random);
        fs::write(&file, &report).unwrap();
        assert_eq!(read(&seasoned), read(&Arc::default()), "{report}");
    }
}
