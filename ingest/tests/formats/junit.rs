use fakes::files::gzip;
use flakescope_ingest::formats::{self, Status};

use crate::{read, sample};

fn suite(cases: &str) -> String {
    format!("<testsuite name='s' tests='99' failures='7' time='50'>{cases}</testsuite>")
}

#[test]
fn each_dialects_way_to_state_an_outcome() {
    let (found, reading) = read(suite(
        r#"<testcase name="plain"/>
        <testcase name="ctest" status="fail"/>
        <testcase name="gtest" status="run" result="skipped"/>
        <testcase name="disabled" status="disabled"/>
        <testcase name="both"><skipped message="no"/><failure message="yes"/><error message="later"/></testcase>
        <testcase name="surefire"><flakyError message="once"><stackTrace>at A</stackTrace></flakyError></testcase>
        <testcase name="hopeless"><rerunFailure message="again"/><failure message="first"/></testcase>
        <testcase name="ginkgo"><system-err>Attempt #1 Failed.  Retrying</system-err></testcase>
        <j:testcase name="prefixed"><j:error><![CDATA[a <b>]]> &amp; &#x41;</j:error></j:testcase>"#,
    ));
    let expected = [
        "passed plain",
        "failed ctest",
        "skipped gtest",
        "skipped disabled",
        "failed both: yes",
        "retried surefire: once",
        "failed hopeless: first",
        "retried ginkgo",
        "failed prefixed: a <b> & A",
    ];
    assert_eq!((found.lines(), reading.status), (expected.map(String::from).into(), Status::Ok));
}

#[test]
fn ginkgo_v1s_own_report() {
    let outcomes: Vec<_> = read(sample("ginkgo-v1.xml")).0.cases.iter().map(|case| case.outcome.to_string()).collect();
    assert_eq!(outcomes, ["passed", "failed", "failed", "skipped", "skipped", "failed", "failed"]);
}

#[test]
fn a_case_belongs_to_its_innermost_named_suite() {
    let (found, _) = read(
        "<testsuites name='all'><testsuite name='a'><testsuite name='b'><testcase/></testsuite>
         <testsuite><testcase/></testsuite><error message='setup broke'/></testsuite><testcase/></testsuites>",
    );
    assert_eq!(found.cases.iter().map(|case| &*case.suite).collect::<Vec<_>>(), ["b", "a", ""]);
    assert_eq!(found.suite_failures, ["setup broke"]);
}

#[test]
fn times_are_read_in_any_locale_and_never_invented() {
    let seconds = |times: &[&str]| {
        let cases: String = times.iter().map(|time| format!("<testcase time='{time}'/>")).collect();
        read(suite(&cases)).0.cases.iter().map(|case| case.duration_s).collect::<Vec<_>>()
    };
    let read_as = [1234.5, 0.5, 1234.5, 0.017, 2.0, 1234.5];
    assert_eq!(seconds(&["1,234.5", "0,5", "1.234,5", "1.7e-2", " 2s", "1\u{a0}234,5"]), read_as.map(Some));
    assert_eq!(seconds(&["", "NaN", "inf", "-1", "soon"]), [None; 5]);
    assert_eq!(seconds(&["1,234"]), [Some(1.234)]);
    assert_eq!(seconds(&["0.5", "1,234"]), [Some(0.5), Some(1234.0)]);
}

#[test]
fn every_encoding_gives_the_same_text() {
    let text =
        suite("<testcase name='café'><failure>\x1b[31mrot\x1b[0m\0\r\n&#27;[1m\u{fffd}[0mgrün</failure></testcase>");
    let utf16 = |order: fn(u16) -> [u8; 2], bom: &str| {
        format!("{bom}{text}").encode_utf16().flat_map(order).collect::<Vec<u8>>()
    };
    let forms: [Vec<u8>; 6] = [
        text.clone().into(),
        format!("\u{feff}{text}").into(),
        format!("<?xml version='1.0' encoding='UTF-16'?>{text}").into(),
        utf16(u16::to_le_bytes, "\u{feff}"),
        utf16(u16::to_be_bytes, "\u{feff}"),
        gzip(&text),
    ];
    for (index, form) in forms.iter().enumerate() {
        assert_eq!(read(form).0.lines(), ["failed café: rot\ngrün"], "form {index}");
    }
    let (cases, reading) = read(suite("<testcase name='café'/>").chars().map(|c| c as u8).collect::<Vec<_>>());
    assert_eq!(cases.lines(), ["passed caf\u{fffd}"]);
    assert!(reading.flaws[0].what.contains("not UTF-8"), "{reading:?}");
}

#[test]
fn ill_formed_reports_are_read_whole_and_say_where() {
    let last = "<testcase name='last'/>";
    let reports = [
        (format!("go: downloading <module>\n{}", suite(&format!("<testcase name='a'/>{last}"))), "passed a"),
        (format!("{}\n<?xml version='1.0'?>{}", suite("<testcase name='a'/>"), suite(last)), "passed a"),
        (suite(&format!("<testcase name='a & b'/>{last}")), "passed a & b"),
        (suite(&format!("<testcase name='a <b>'/>{last}")), "passed a <b>"),
        (
            suite(&format!("<testcase name='a'><failure>got <nil>, 1 < 2</failure></testcase>{last}")),
            "failed a: got <nil>, 1 < 2",
        ),
        (
            suite(&format!("<testcase name='a'><failure>x<y isn't so</failure></testcase>{last}")),
            "failed a: x<y isn't so",
        ),
        (suite(&format!("<testcase name=\"a\"><failure message=\"5\" disk\"/></testcase>{last}")), "failed a: 5"),
        (suite(&format!("<testcase name='a'>{last}")), "passed a"),
        (suite(&format!("<testcase name='a'><failure>open</testcase>{last}")), "failed a: open"),
    ];
    for (report, first) in reports {
        let (found, reading) = read(&report);
        assert_eq!(
            (found.lines(), reading.status),
            (vec![first.into(), "passed last".into()], Status::Recovered),
            "{report}"
        );
        assert!(reading.flaws[0].line >= 1);
    }
}

#[test]
fn a_report_that_starts_over_was_cut_off() {
    let report = format!(
        "<testsuite><testcase name='a'/><testcase name='b'>\n<?xml version='1.0'?>{}",
        suite("<testcase name='c'/>")
    );
    let (found, reading) = read(report);
    assert_eq!((found.lines(), reading.status), (vec!["passed a".into(), "passed c".into()], Status::Truncated));
}

#[test]
fn entities_are_never_expanded() {
    let doctype = r#"<!DOCTYPE t [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;"><!ENTITY c SYSTEM "Cargo.toml">]>"#;
    let report = doctype.to_owned() + &suite("<testcase name='&b;'><failure>&c;</failure></testcase>");
    assert_eq!(read(report).0.lines(), ["failed &b;: &c;"]);
}

#[test]
fn what_is_no_report_says_what_it_is() {
    let inputs: [(&[u8], &str); 7] = [
        (b" \n", "empty"),
        (b"hello", "text with no test results"),
        (b"<!DOCTYPE html><html><body>502</body></html>", "an HTML page"),
        (b"<project><version/></project>", "root is <project>"),
        (br#"{"name": "shop"}"#, "JSON, but not"),
        (b"\x7fELF\0\0\0", "binary data"),
        (b"PK\x03\x04", "a zip archive"),
    ];
    for (input, what) in inputs {
        let error = formats::read(input, &mut Vec::new()).unwrap_err().to_string();
        assert!(error.contains(what), "{error}");
    }
}

#[test]
fn long_output_keeps_its_ends_and_its_steps() {
    let noise = "é a line of &lt;noise&gt;\n".repeat(40_000);
    let output = format!("first\n{noise}STEP: in the middle\n<![CDATA[{noise}]]>last");
    let (found, reading) = read(suite(&format!("<testcase><system-out>{output}</system-out></testcase>")));
    let output = found.output(0);
    assert!(output.starts_with("first") && output.contains("STEP: in the middle\n") && output.ends_with("last"));
    assert!(output.len() <= 1 << 20);
    assert_eq!(reading.status, Status::Ok);
}

#[test]
fn nesting_past_the_limit_ends_the_reading() {
    let (found, reading) = read(format!("<testsuite><testcase name='a'/>{}", "<testsuite>".repeat(100_000)));
    assert_eq!((found.cases.len(), reading.status), (1, Status::Truncated));
    assert!(reading.flaws[0].what.contains("limit of 256"));
}
