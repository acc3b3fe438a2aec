//! Steps and failures from what Ginkgo prints: v2's timeline, and v1's bare `STEP:` lines.

use model::{Location, Phase, Time};

use crate::{
    TimedStep,
    normalize::text::{ginkgo_time, head, log_time, seconds},
    time::seconds_between,
};

/// A test that polls inside a loop can print steps without end.
pub(super) const MOST_STEPS: usize = 200;
const LINE_BYTES: usize = 2000;
const MOST_MESSAGE_LINES: usize = 60;

/// A failure where the timeline shows it.
#[derive(Debug, Default)]
pub(super) struct Mark {
    pub(super) message: String,
    /// The index of the step that was running.
    pub(super) step: Option<usize>,
    pub(super) phase: Option<Phase>,
    pub(super) location: Option<Location>,
    pub(super) time: Option<Time>,
    /// How many attempts had failed before.
    pub(super) attempt: u32,
}

#[derive(Debug, Default)]
pub(super) struct Timeline {
    pub(super) steps: Vec<TimedStep>,
    pub(super) marks: Vec<Mark>,
    pub(super) failed_attempts: u32,
    pub(super) started: Option<Time>,
    /// The nodes are marked, so a failure that no step surrounds happened outside all steps.
    pub(super) has_nodes: bool,
    /// The steps of the current node that may yet turn out to wrap later ones.
    open: Vec<usize>,
    phase: Option<Phase>,
    /// How many more lines may belong to the last mark's message.
    message_lines: usize,
}

impl Timeline {
    pub(super) fn read(output: &str) -> Self {
        let mut timeline = Self::default();
        if ["STEP", "> Enter [", "Attempt #", "[FAILED]"].iter().any(|sign| output.contains(sign)) {
            let (output, mut start) = (output.strip_suffix('\n').unwrap_or(output), 0);
            for end in memchr::memchr_iter(b'\n', output.as_bytes()).chain([output.len()]) {
                timeline.line(head(&output[start..end], LINE_BYTES));
                start = end + 1;
            }
        }
        timeline
    }

    fn line(&mut self, whole: &str) {
        // A CI service's log puts its own time before each line.
        let starts_with_date = whole.as_bytes().get(4) == Some(&b'-') && whole.as_bytes().get(10) == Some(&b'T');
        let logged = starts_with_date.then(|| log_time(whole, None)).flatten();
        let whole = logged.and_then(|(_, end)| whole.get(end..)).unwrap_or(whole);
        let (line, logged) = (whole.trim(), logged.map(|(time, _)| time));
        let message_lines = std::mem::take(&mut self.message_lines);
        if let Some(rest) = line.strip_prefix("STEP: ") {
            self.step(Event::of(rest), logged);
        } else if let Some(rest) = line.strip_prefix("END STEP: ") {
            self.end_step(&Event::of(rest));
        } else if let Some(rest) = line.strip_prefix("> Enter [") {
            self.started = self.started.or(Event::of(rest).time).or(logged);
            (self.has_nodes, self.phase) = (true, phase_of(rest));
            self.open.clear();
        } else if let Some(rest) = line.strip_prefix("< Exit [") {
            self.close(Event::of(rest).time.or(logged));
            self.open.clear();
        } else if let Some(rest) =
            ["[FAILED] ", "[TIMEDOUT] ", "[PANICKED] "].iter().find_map(|tag| line.strip_prefix(tag))
        {
            self.mark(rest, logged);
        } else if let Some(rest) = line.strip_prefix("In [").filter(|_| message_lines > 0) {
            self.place_mark(rest);
        } else if line.starts_with("Attempt #") && line.contains("Failed") && line.contains("Retrying") {
            self.failed_attempts += 1;
        } else if let Some(mark) = self.marks.last_mut().filter(|_| message_lines > 0) {
            mark.message.extend(["\n", whole]);
            self.message_lines = message_lines - 1;
        } else if let Some(phase) = line.strip_prefix('[').and_then(phase_of).filter(|_| !self.has_nodes) {
            // v1 names each node as it starts, when asked for progress.
            self.close(logged);
            self.open.clear();
            self.phase = Some(phase);
        } else if !self.has_nodes && head(line, 40).contains(": FAIL: ") {
            // The Kubernetes framework logs a failure as it happens, which v1 itself does not.
            self.mark(
                line.split_once(": FAIL: ").map_or(line, |(_, message)| message),
                log_time(line, None).map(|(time, _)| time),
            );
            self.message_lines = 0;
        }
    }

    fn step(&mut self, event: Event<'_>, logged: Option<Time>) {
        // Under v1, projects put the time in the text.
        let inner = event.text.contains(':').then(|| log_time(event.text, None)).flatten();
        let inner = inner.filter(|(_, end)| *end <= 36 && event.text[*end..].starts_with([':', ' ']));
        let text = inner.map_or(event.text, |(_, end)| event.text[end..].trim_start_matches([':', ' ']));
        let started = event.time.or(logged).or(inner.map(|(time, _)| time));
        self.close(started);
        self.started = self.started.or(event.time).or(logged);
        if self.steps.len() < MOST_STEPS * 4 {
            self.open.push(self.steps.len());
            self.steps.push(TimedStep { text: text.into(), started, ..TimedStep::default() });
        } else {
            self.open.clear();
        }
    }

    /// Ends the newest step. A failed one has ended already, at its failure.
    fn close(&mut self, now: Option<Time>) {
        if let Some(step) =
            self.open.last().map(|index| &mut self.steps[*index]).filter(|step| step.duration_s.is_none())
        {
            step.duration_s = step.started.zip(now).and_then(|(started, now)| seconds_between(started, now));
        }
    }

    fn end_step(&mut self, event: &Event<'_>) {
        let Some(depth) = self.open.iter().rposition(|index| self.steps[*index].text == event.text) else { return };
        self.close(event.time);
        let step = &mut self.steps[self.open[depth]];
        step.duration_s = event.took.or(step.duration_s);
        self.open.truncate(depth);
    }

    fn mark(&mut self, text: &str, logged: Option<Time>) {
        if self.marks.len() >= MOST_STEPS {
            return;
        }
        let step = self.open.last().copied().filter(|index| self.steps[*index].duration_s.is_none());
        self.marks.push(Mark {
            step,
            phase: self.phase,
            time: logged,
            attempt: self.failed_attempts,
            ..Mark::default()
        });
        match (text.strip_prefix("in ["), self.marks.last_mut()) {
            (Some(rest), _) => self.place_mark(rest),
            (None, Some(mark)) => (mark.message, self.message_lines) = (text.into(), MOST_MESSAGE_LINES),
            (None, None) => {}
        }
    }

    fn place_mark(&mut self, rest: &str) {
        let Some(mark) = self.marks.last_mut() else { return };
        let place = Mark::placed(rest);
        (mark.phase, mark.location, mark.time) = (place.phase, place.location, place.time.or(mark.time));
        let time = mark.time;
        self.close(time);
    }
}

impl Mark {
    /// From what follows "In [": `It] at: FILE:LINE @ TIME`.
    fn placed(rest: &str) -> Self {
        let (place, time) = split_at_last(rest, b'@').map_or((rest, None), |(place, time)| (place, ginkgo_time(time)));
        Self { phase: phase_of(rest), location: place.rsplit(' ').next().and_then(location), time, ..Self::default() }
    }

    /// From the text of a JUnit failure.
    pub(super) fn in_trace(trace: &str) -> Self {
        let line =
            trace.lines().find_map(|line| line.trim().strip_prefix("In [").filter(|rest| rest.contains("] at: ")));
        line.map(Self::placed).unwrap_or_default()
    }
}

/// `FILE:LINE`, and nothing else.
pub(super) fn location(text: &str) -> Option<Location> {
    let (file, line) = text.rsplit_once(':')?;
    let line = Some(line.parse().ok()?);
    (file.contains('.') && !file.contains(' ')).then(|| Location { file: file.into(), line })
}

/// From what follows the bracket before a node's type.
fn phase_of(rest: &str) -> Option<Phase> {
    match rest.split_once(']')?.0 {
        "It" => Some(Phase::Body),
        node if node.contains(' ') && !node.starts_with("DeferCleanup") => None,
        node if node.contains("Before") => Some(Phase::Setup),
        node if node.contains("After") || node.starts_with("DeferCleanup") => Some(Phase::Cleanup),
        _ => None,
    }
}

/// `TEXT - FILE:LINE @ TIME (DURATION)`, where only the text is always there.
struct Event<'l> {
    text: &'l str,
    time: Option<Time>,
    took: Option<f64>,
}

impl<'l> Event<'l> {
    fn of(line: &'l str) -> Self {
        let Some((text, clock)) = split_at_last(line, b'@') else {
            // Ginkgo 2.0 to 2.4 put the time straight after the text.
            let split = line.rmatch_indices(' ').nth(1).map(|(at, _)| line.split_at(at));
            let timed = split.filter(|(_, clock)| clock.matches('/').count() == 2);
            let timed =
                timed.and_then(|(text, clock)| Some(Self { text, time: Some(ginkgo_time(clock)?), took: None }));
            return timed.unwrap_or(Self { text: line, time: None, took: None });
        };
        let (clock, took) = clock
            .strip_suffix(')')
            .and_then(|rest| rest.rsplit_once(" ("))
            .map_or((clock, None), |(clock, took)| (clock, seconds(took)));
        let text =
            split_at_last(text, b'-').filter(|(_, place)| location(place).is_some()).map_or(text, |(text, _)| text);
        Self { text, time: ginkgo_time(clock), took }
    }
}

/// At the last `sign` that has a space on each side.
fn split_at_last(text: &str, sign: u8) -> Option<(&str, &str)> {
    let at = text.as_bytes().windows(3).rposition(|three| three == [b' ', sign, b' '])?;
    Some((&text[..at], &text[at + 3..]))
}
