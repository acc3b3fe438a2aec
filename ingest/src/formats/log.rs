//! Test results in a job's log: the console output of `go test` and of the Ginkgo suites that it runs.

use super::{
    Format, ReadError, Reading, Sink, ginkgo_log,
    go_test::{self, package_result_in},
    input::Input,
};
use crate::{
    console::{printable, split_stamp},
    time::parse_time,
};

#[derive(Default)]
struct Log {
    go: go_test::Text,
    /// The Ginkgo suite that is running.
    suite: Option<ginkgo_log::Suite>,
    has_suites: bool,
    has_lone_failures: bool,
    is_cut: bool,
}

pub(super) fn read(input: &mut Input<'_>, sink: &mut dyn Sink) -> Result<Reading, ReadError> {
    let (mut reading, mut log) = (Reading::new(Format::Log), Log::default());
    while let Some(line) = input.next_line() {
        // Cleaning makes a line ending of each lone carriage return.
        for whole in printable(line).split('\n').map(str::trim_end) {
            let (stamp, line) = split_stamp(whole);
            if reading.started.is_none() {
                reading.saw_time(stamp.and_then(parse_time));
            }
            log.line(whole, line, sink);
        }
    }
    log.end_suite(true, sink);
    log.is_cut |= !log.go.finish(sink);
    if !log.has_suites && !log.go.has_results {
        return Err(ReadError::OtherDocument("a log with no test results in it".into()));
    }
    if log.has_lone_failures || log.go.has_lone_failures {
        reading.recover(|| 1, "the tests that passed are not named, so no rate can be had: run the tests with -v");
    }
    if log.is_cut {
        reading.cut(input.line(), "the log has tests that never ended");
    }
    Ok(reading)
}

impl Log {
    fn line(&mut self, whole: &str, line: &str, sink: &mut dyn Sink) {
        let (next, is_last) = (ginkgo_log::Suite::starting_at(line), ginkgo_log::is_last_line(line));
        if is_last || next.is_some() || package_result_in(line).is_some() {
            self.end_suite(!is_last, sink);
        }
        match (next, &mut self.suite) {
            (Some(next), _) => {
                self.go.hand_over();
                (self.suite, self.has_suites) = (Some(next), true);
            }
            (None, Some(suite)) => suite.line(whole, line, sink),
            (None, None) => self.go.line(line, sink),
        }
    }

    fn end_suite(&mut self, is_cut: bool, sink: &mut dyn Sink) {
        let Some(suite) = self.suite.take() else { return };
        let end = suite.finish(sink, is_cut);
        self.is_cut |= is_cut;
        self.has_lone_failures |= end.has_lone_failures;
        self.go.take_back(end.has_failure);
    }
}
