//! Properties that hold for any damage to any report.

use fakes::files::{gzip, junit};
use flakescope_ingest::formats::{self, Status};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{read, sample};

const DOCUMENTS: [&str; 4] = ["ginkgo-v1.xml", "ginkgo.json", "ctrf.json", "results.trx"];
const LOGS: [&str; 4] = ["go-test.jsonl", "go-test.log", "ginkgo-v1.log", "ginkgo-v2.log"];

#[test]
fn a_document_that_is_cut_anywhere_is_never_whole_and_invents_nothing() {
    for name in DOCUMENTS {
        let text = sample(name);
        let (bytes, whole) = (text.trim_end().as_bytes(), read(&text).0.cases);
        for length in 0..bytes.len() {
            let mut cases = Vec::new();
            let status = formats::read(&bytes[..length], &mut cases).map(|reading| reading.status);
            assert!(matches!(status, Err(_) | Ok(Status::Truncated)), "{name} cut at {length}: {status:?}");
            let is_same = cases.iter().zip(&whole).all(|(a, b)| (&a.name, a.outcome) == (&b.name, b.outcome));
            assert!(is_same && cases.len() <= whole.len(), "{name} cut at {length}");
        }
    }
}

#[test]
fn a_cut_gzip_stream_keeps_the_cases_before_the_cut() {
    let names: Vec<String> = (0..5000).map(|number| format!("test {number}")).collect();
    let packed = gzip(junit(&names.iter().map(|name| (name.as_str(), None)).collect::<Vec<_>>()));
    let (found, reading) = read(&packed[..packed.len() / 2]);
    assert_eq!(reading.status, Status::Truncated);
    assert!((1000..5000).contains(&found.cases.len()));
}

#[test]
fn where_the_window_ends_makes_no_difference() {
    let case =
        r#"<testcase name="é &amp; 'ü' > x"><failure><![CDATA[a]]b]]>&#x1F600;<!-- - --> ö&lt;</failure></testcase>"#;
    for shift in 0..case.len() {
        let (found, reading) = read(format!("<testsuite>{}{case}</testsuite>", " ".repeat((64 << 10) - 11 - shift)));
        assert_eq!(
            (found.lines(), reading.status),
            (vec!["failed é & 'ü' > x: a]]b😀 ö<".into()], Status::Ok),
            "{shift}"
        );
    }
}

#[test]
fn no_damage_makes_a_reader_panic_or_let_control_bytes_through() {
    let pieces = [
        "<",
        ">",
        "\"",
        "'",
        "&",
        "&#",
        "]]>",
        "<![CDATA[",
        "</",
        "/>",
        "\x1b[",
        "\0",
        "\r",
        "\n",
        "é",
        "{",
        "}",
        "[",
        "-",
        ":",
    ];
    let mut random = StdRng::seed_from_u64(7);
    for name in DOCUMENTS.into_iter().chain(LOGS) {
        let original = sample(name).into_bytes();
        for round in 0..400 {
            let mut bytes = original.clone();
            for _ in 0..random.random_range(1..6) {
                let at = random.random_range(0..bytes.len());
                let end = (at + random.random_range(0..12)).min(bytes.len() - 1).max(at);
                bytes.splice(at..end, pieces[random.random_range(0..pieces.len())].bytes());
            }
            let mut cases = Vec::new();
            let _ = formats::read(&bytes[..], &mut cases);
            for case in cases {
                let detail = case.detail.unwrap_or_default();
                let text = [case.name, detail.message.unwrap_or_default(), detail.trace, detail.output].concat();
                assert!(!text.contains(['\x1b', '\0', '\r']), "{name}, round {round}: {text:?}");
                assert!(case.duration_s.is_none_or(|seconds| seconds.is_finite() && seconds >= 0.0));
            }
        }
    }
}

#[test]
fn a_json_case_of_the_wrong_shape_costs_only_itself() {
    for (name, list, bad) in [
        ("ctrf.json", "\"tests\": [", r#"{"name": null}"#),
        ("ginkgo.json", "\"SpecReports\": [", r#"{"RunTime": "long"}"#),
    ] {
        let (found, reading) = read(sample(name).replacen(list, &format!("{list}{bad},"), 1));
        assert_eq!((found.lines(), reading.status), (read(sample(name)).0.lines(), Status::Truncated), "{name}");
        assert!(reading.flaws[0].what.starts_with("test 1 of a list is left out"), "{reading:?}");
    }
}

#[test]
fn a_nul_byte_does_not_make_a_log_binary() {
    for name in LOGS {
        assert_eq!(read(format!("a\0b\n{}", sample(name))).0.cases.len(), read(sample(name)).0.cases.len(), "{name}");
    }
}
