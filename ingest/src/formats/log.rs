//! Test results in a job's log: the console output of pytest, of `go test` and of the Ginkgo suites that it runs.

use model::Reports;

use super::{
    Format, ReadError, Reading, Sink, ginkgo_log,
    go_test::{self, package_result_in},
    input::Input,
    pytest_log,
};
use crate::{
    Suite,
    console::{printable, split_stamp},
    time::parse_time,
};

#[derive(Default)]
struct Log {
    go: go_test::Text,
    /// The Ginkgo suite that is running.
    suite: Option<ginkgo_log::Suite>,
    pytest: pytest_log::Session,
    has_suites: bool,
    /// Some tests passed without being named.
    omits_passes: bool,
    /// Some tests did not run, without being named.
    has_stopped_early: bool,
    hides_failures: bool,
    is_cut: bool,
}

pub(super) fn read(input: &mut Input<'_>, sink: &mut dyn Sink) -> Result<Reading, ReadError> {
    let (mut reading, mut log) = (Reading::new(Format::Log), Log::default());
    while let Some(line) = input.next_line() {
        // Cleaning makes a line ending of each lone carriage return.
        for whole in printable(line).split('\n').map(str::trim_end) {
            let (stamp, line) = split_stamp(whole);
            if reading.spans.is_empty() && stamp.is_some() {
                reading.saw_span(stamp.and_then(parse_time), None);
            }
            log.line(whole, line, sink);
        }
    }
    log.end_suite(true, sink);
    log.is_cut |= !log.go.finish(sink);
    if !log.has_suites && !log.go.has_results {
        return Err(ReadError::OtherDocument("a log with no test results in it".into()));
    }
    if log.has_stopped_early {
        reading.reports = Reports::Lost;
    } else if log.omits_passes || log.go.omits_passes {
        reading.reports = Reports::FailuresOnly;
    }
    if log.is_cut {
        reading.cut(input.line(), "the log has tests that never ended");
    }
    if log.hides_failures {
        reading.cut(input.line(), "pytest's summary does not name every failure: run it with -rfE");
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
                sink.suite(&Suite { tool: "ginkgo", ..Suite::default() });
                (self.suite, self.has_suites) = (Some(next), true);
            }
            (None, Some(suite)) => suite.line(whole, line, sink),
            (None, None) => {
                self.go.line(line, sink);
                if let Some(end) = self.pytest.line(line, sink) {
                    (self.has_suites, self.omits_passes) = (true, true);
                    self.has_stopped_early |= end.has_stopped_early;
                    self.hides_failures |= end.hides_failures;
                }
            }
        }
    }

    fn end_suite(&mut self, is_cut: bool, sink: &mut dyn Sink) {
        let Some(suite) = self.suite.take() else { return };
        let end = suite.finish(sink, is_cut);
        self.is_cut |= is_cut;
        self.omits_passes |= end.omits_passes;
        self.go.take_back(end.has_failure);
    }
}
