//! Small reports and archives for tests.

use std::io::{Cursor, Write};

use flate2::{Compression, write::GzEncoder};
use zip::{ZipWriter, write::SimpleFileOptions};

/// A JUnit report of the suite `e2e`. Each case is a name, and the message of its failure if it failed.
pub fn junit(cases: &[(&str, Option<&str>)]) -> String {
    let case = |(name, failure): &(&str, Option<&str>)| {
        let failure = failure.map(|message| format!(r#"<failure message="{message}"/>"#)).unwrap_or_default();
        format!("<testcase name=\"{name}\" time=\"1.5\">{failure}</testcase>\n")
    };
    format!("<testsuite name=\"e2e\">\n{}</testsuite>\n", cases.iter().map(case).collect::<String>())
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
