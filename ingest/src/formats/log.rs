//! Test results in a job's log: the console output of any of the runners that it ran.

use model::Reports;

use super::{
    Format, ReadError, Reading, Sink, ginkgo_log,
    go_test::{self, package_result_in},
    input::Input,
    junit, pytest_log,
    runners::Runners,
};
use crate::{
    Suite,
    console::{Margins, printable, split_stamp, starts_step, unmarked},
    time::parse_time,
};

#[derive(Default)]
struct Log {
    go: go_test::Text,
    /// The Ginkgo suite that is running.
    suite: Option<ginkgo_log::Suite>,
    pytest: pytest_log::Session,
    others: Runners,
    margins: Margins,
    has_suites: bool,
    /// Some tests passed without being named.
    omits_passes: bool,
    /// Some tests did not run, without being named.
    has_stopped_early: bool,
    hides_failures: bool,
    is_cut: bool,
}

/// Where a report `may_follow`, text that names no test is only its preamble.
pub(super) fn read(input: &mut Input<'_>, sink: &mut dyn Sink, may_follow: bool) -> Result<Reading, ReadError> {
    let (mut reading, mut log) = (Reading::new(Format::Log), Log::default());
    let what = if input.rest().contains('\0') { "binary data" } else { "text with no test results in it" };
    let (report, mut start) = (memchr::memmem::Finder::new("<testsuite"), input.offset());
    while let Some(line) = input.next_line() {
        if may_follow && report.find(line.as_bytes()).is_some() && !log.has_results() {
            input.go_back_to(start);
            return junit::read(input, sink);
        }
        // Cleaning makes a line ending of each lone carriage return.
        for whole in printable(line).split('\n').map(str::trim_end) {
            let (stamp, line) = split_stamp(whole);
            if reading.spans.is_empty() && stamp.is_some() {
                reading.saw_span(stamp.and_then(parse_time), None);
            }
            log.line(whole, line, sink);
        }
        start = input.offset();
    }
    log.end_suite(true, sink);
    log.end_pytest(|session| session.cut_off(sink));
    log.others.end_step();
    // gotestsum's summary repeats what `go test` may have printed, and names the packages where that did not.
    if log.others.has_failures_of("gotestsum") {
        log.go.abandon();
        if log.go.has_named_failures {
            log.others.forget("gotestsum");
        }
    }
    log.is_cut |= !log.go.finish(sink);
    let others = std::mem::take(&mut log.others).finish(sink);
    log.has_stopped_early |= others.has_stopped_early;
    log.omits_passes |= others.has_results;
    if !log.has_suites && !log.go.has_results && !others.has_results {
        return Err(ReadError::NotAReport(what));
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
    if let Some(runner) = others.hides_failures {
        reading.cut(input.line(), format!("{runner} counts more failures than the log names: upload a JUnit report"));
    }
    Ok(reading)
}

impl Log {
    fn has_results(&self) -> bool {
        self.has_suites || self.go.has_results || self.others.has_results()
    }

    fn line(&mut self, whole: &str, line: &str, sink: &mut dyn Sink) {
        if starts_step(line) {
            self.others.end_step();
            self.end_pytest(|session| session.cut_off(sink));
        }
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
                let (label, line) = self.margins.split(unmarked(line));
                // What a failed test of pytest's printed may be any runner's output.
                if !self.pytest.is_in_failures() {
                    self.go.line(line, sink);
                    self.others.line(label, line);
                }
                self.end_pytest(|session| session.line(line, sink));
            }
        }
    }

    fn end_pytest(&mut self, step: impl FnOnce(&mut pytest_log::Session) -> Option<pytest_log::End>) {
        if let Some(end) = step(&mut self.pytest) {
            (self.has_suites, self.omits_passes) = (true, true);
            self.has_stopped_early |= end.has_stopped_early;
            self.hides_failures |= end.hides_failures;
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
