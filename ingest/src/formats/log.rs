//! Test results in a job's log: the console output of `go test` and of the Ginkgo suites that it runs.

use super::{
    Format, ReadError, Reading, Sink, ginkgo_log,
    go_test::{self, package_result_in},
    input::Input,
    text::{clean, parse_time},
};

pub(super) fn read(input: &mut Input<'_>, sink: &mut dyn Sink) -> Result<Reading, ReadError> {
    let mut reading = Reading::new(Format::Log);
    let (mut go, mut suite) = (go_test::Text::default(), None::<ginkgo_log::Suite>);
    let (mut has_suites, mut has_lone_failures, mut is_cut) = (false, false, false);
    while let Some(line) = input.next_line() {
        let whole = clean(line);
        let (stamp, line) = split_stamp(&whole);
        if reading.started.is_none() {
            reading.saw_time(stamp.and_then(parse_time));
        }
        let next = ginkgo_log::Suite::starting_at(line);
        let is_last = ginkgo_log::is_last_line(line);
        if (is_last || next.is_some() || package_result_in(line).is_some())
            && let Some(ended) = suite.take()
        {
            let end = ended.finish(sink, !is_last);
            is_cut |= !is_last;
            has_lone_failures |= end.has_lone_failures;
            go.take_back(end.has_failure);
        }
        match (next, &mut suite) {
            (Some(next), _) => {
                go.hand_over();
                (suite, has_suites) = (Some(next), true);
            }
            (None, Some(suite)) => suite.line(&whole, line, sink),
            (None, None) => go.line(line, sink),
        }
    }
    if let Some(suite) = suite {
        let end = suite.finish(sink, true);
        (is_cut, has_lone_failures) = (true, has_lone_failures || end.has_lone_failures);
        go.take_back(end.has_failure);
    }
    is_cut |= !go.finish(sink);
    if !has_suites && !go.has_results {
        return Err(ReadError::OtherDocument("a log with no test results in it".into()));
    }
    if has_lone_failures || go.has_lone_failures {
        reading.recover(|| 1, "the tests that passed are not named, so no rate can be had: run the tests with -v");
    }
    if is_cut {
        reading.cut(input.line(), "the log has tests that never ended");
    }
    Ok(reading)
}

/// GitHub Actions starts each line with its time.
fn split_stamp(line: &str) -> (Option<&str>, &str) {
    let line = line.trim_start_matches('\u{feff}');
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_stamp =
        first.len() >= 20 && first.ends_with('Z') && first.as_bytes()[4] == b'-' && first.as_bytes()[10] == b'T';
    if is_stamp { (Some(first), rest) } else { (None, line) }
}
