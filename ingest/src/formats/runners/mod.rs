//! Failed tests in the console output of the runners that `runners.toml` describes.

mod found;
mod table;

use foldhash::HashMap;

use self::{
    found::{Found, Groups, Named, TEXT_BYTES},
    table::{Line, Meaning, TABLE},
};
use super::{Sink, text::Clip};

/// Further ones share one state.
const MOST_WORKERS: usize = 256;
/// A longer line names no test.
const NAME_LINE_BYTES: usize = 4096;
const MOST_NAME_LINES: usize = 16;

#[derive(Default)]
pub(super) struct Runners {
    /// By the label that a build tool puts before each of their lines.
    workers: HashMap<String, Worker>,
    main: Worker,
    /// In the order of the table, from the first line that a runner prints.
    sessions: Vec<Session>,
}

#[derive(Default)]
struct Session {
    found: Found,
    has_totals: bool,
    has_stopped_early: bool,
}

/// Where one stream of lines is.
#[derive(Default)]
struct Worker {
    previous: String,
    /// The test whose text is being printed, with its runner and how many more lines its name may have.
    open: Option<(usize, Named, usize)>,
    places: HashMap<usize, Place>,
}

/// Where that stream is in one runner's output.
#[derive(Default)]
struct Place {
    section: Option<&'static str>,
    context: Groups,
    /// Of the section's last failure.
    number: usize,
    /// How many failures the section has, where its heading says so.
    count: Option<usize>,
}

#[derive(Default)]
pub(super) struct End {
    pub(super) has_results: bool,
    /// Some tests did not run, or a runner never got to its totals.
    pub(super) has_stopped_early: bool,
    /// The runner whose totals count more failures than it named.
    pub(super) hides_failures: Option<&'static str>,
}

impl Runners {
    pub(super) fn line(&mut self, label: &str, text: &str) {
        if !label.is_empty() && self.workers.len() < MOST_WORKERS && !self.workers.contains_key(label) {
            self.workers.insert(label.into(), Worker::default());
        }
        self.sessions.resize_with(TABLE.runners.len(), Session::default);
        let worker = (!label.is_empty()).then(|| self.workers.get_mut(label)).flatten().unwrap_or(&mut self.main);
        worker.line(text, &mut self.sessions);
        worker.previous.clear();
        worker.previous.push_str(&text[..text.floor_char_boundary(200)]);
    }

    /// Nothing that was being printed goes on in a job's next step.
    pub(super) fn end_step(&mut self) {
        let workers = self.workers.drain().map(|(_, worker)| worker).chain([std::mem::take(&mut self.main)]);
        workers.for_each(|mut worker| worker.close(&mut self.sessions));
    }

    fn found_by(&mut self, name: &str) -> Option<&mut Found> {
        Some(&mut self.sessions.get_mut(TABLE.runners.iter().position(|runner| runner.name == name)?)?.found)
    }

    pub(super) fn has_failures_of(&mut self, name: &str) -> bool {
        self.found_by(name).is_some_and(|found| !found.is_empty())
    }

    pub(super) fn forget(&mut self, name: &str) {
        self.found_by(name).map(std::mem::take);
    }

    pub(super) fn has_results(&self) -> bool {
        self.sessions.iter().any(|session| session.has_totals || !session.found.is_empty())
    }

    pub(super) fn finish(mut self, sink: &mut dyn Sink) -> End {
        self.end_step();
        let mut end = End { has_results: self.has_results(), ..End::default() };
        for (runner, Session { found, has_totals, has_stopped_early, .. }) in TABLE.runners.iter().zip(self.sessions) {
            end.has_stopped_early |= has_stopped_early || !has_totals && !found.is_empty();
            end.hides_failures = end.hides_failures.or(found.hides_failures().then_some(&runner.name));
            found.send(runner, sink);
        }
        end
    }
}

impl Worker {
    fn line(&mut self, text: &str, sessions: &mut [Session]) {
        if let Some((_, named, room @ 1..)) = &mut self.open {
            *room = continue_name(named, text, *room);
            return;
        }
        let mut taken_by = None;
        for (runner, line) in TABLE.lines_like(if text.len() < NAME_LINE_BYTES { text } else { "" }) {
            if let Some(groups) = (taken_by != Some(runner)).then(|| self.fit(runner, line, text)).flatten() {
                // A line of context is too plain to end another runner's text.
                if line.is != Meaning::Context || self.open.as_ref().is_some_and(|(open, ..)| *open == runner) {
                    self.close(sessions);
                }
                self.take(runner, line, groups, &mut sessions[runner]);
                taken_by = Some(runner);
            }
        }
        let Some((runner, named, _)) = self.open.as_mut().filter(|(open, ..)| taken_by != Some(*open)) else { return };
        if TABLE.runners[*runner].ends.is_match(text) {
            self.close(sessions);
        } else {
            named.text.push_line(text);
        }
    }

    /// The groups of a line, if it means here what the table says.
    fn fit(&self, runner: usize, line: &'static Line, text: &str) -> Option<Groups> {
        let (place, name) = (self.places.get(&runner), &TABLE.runners[runner].name);
        let is_quoted = self.places.keys().any(|other| TABLE.runners[*other].covers.as_ref() == Some(name));
        if is_quoted
            || line.within.is_some() && line.within.as_deref() != place.and_then(|place| place.section)
            || line.after.as_ref().is_some_and(|after| !after.is_match(&self.previous))
            || line.unless.as_ref().is_some_and(|unless| unless.is_match(text))
        {
            return None;
        }
        let (regex, mut groups) = (line.pattern.regex(), place.map(|place| place.context.clone()).unwrap_or_default());
        let found = regex.captures(text.as_bytes())?;
        let value = |name| Some((name, String::from_utf8_lossy(found.name(name)?.as_bytes()).into_owned()));
        groups.extend(regex.capture_names().flatten().filter_map(value));
        // A message can hold a numbered list of its own.
        let next = place.map_or(1, |place| place.number + 1);
        let has_room = place.and_then(|place| place.count).is_none_or(|count| next <= count);
        let is_in_turn = groups.get("number").is_none_or(|number| has_room && number.parse() == Ok(next));
        (is_in_turn && (!line.needs_class || groups.contains_key("class"))).then_some(groups)
    }

    fn take(&mut self, runner: usize, line: &'static Line, mut groups: Groups, session: &mut Session) {
        let place = self.places.entry(runner).or_default();
        match line.is {
            Meaning::Failure | Meaning::Mention | Meaning::Start | Meaning::Flaky | Meaning::Pass => {
                place.number += usize::from(groups.contains_key("number"));
                let name = groups.entry("name").or_default();
                let is_whole = line.runs_to.is_none_or(|last| name.ends_with(last) && name.pop().is_some());
                let named = Named { line, groups, text: Clip::new(TEXT_BYTES) };
                self.open = Some((runner, named, if is_whole { 0 } else { MOST_NAME_LINES }));
            }
            Meaning::Context => place.context = groups,
            Meaning::Section | Meaning::Totals | Meaning::Stopped => {
                let mut count = |name| groups.remove(name).and_then(|count| count.parse().ok());
                let (count, runs) = (count("failed"), count("runs"));
                session.found.counted = session.found.counted.max(count.unwrap_or(0));
                session.found.runs = session.found.runs.max(runs.unwrap_or(0));
                session.has_totals |= line.is == Meaning::Totals;
                session.has_stopped_early |= line.is == Meaning::Stopped;
                *place = Place { section: line.opens.as_deref(), context: groups, number: 0, count };
            }
        }
    }

    fn close(&mut self, sessions: &mut [Session]) {
        if let Some((runner, named, _)) = self.open.take() {
            sessions[runner].found.add(&TABLE.runners[runner], named);
        }
    }
}

/// Adds a line to a name that is printed over several, and gives how many more it may have.
fn continue_name(named: &mut Named, text: &str, room: usize) -> usize {
    let text = text[..text.floor_char_boundary(NAME_LINE_BYTES)].trim();
    let last = named.line.runs_to.and_then(|last| text.strip_suffix(last));
    named.groups.entry("name").or_default().extend([" ", last.unwrap_or(text)]);
    if last.is_some() || text.is_empty() { 0 } else { room - 1 }
}

#[cfg(test)]
mod tests {
    use model::Outcome;

    use super::*;
    use crate::Case;

    #[test]
    fn every_example_names_its_tests_and_no_others() {
        for (runner, example) in
            TABLE.runners.iter().flat_map(|runner| runner.examples.iter().map(move |e| (runner, e)))
        {
            let (mut runners, mut cases) = (Runners::default(), Vec::<Case>::new());
            example["log"].as_str().unwrap().lines().for_each(|line| runners.line("", line));
            runners.finish(&mut cases);
            for (key, outcome) in [("failed", Outcome::Failed), ("retried", Outcome::Retried)] {
                let name = |case: &Case| match *case.classname == case.name {
                    true => case.name.clone(),
                    false => format!("{} {}", case.classname, case.name).trim().into(),
                };
                let named: Vec<_> = cases.iter().filter(|case| case.outcome == outcome).map(name).collect();
                let expected: Vec<String> = example.get(key).map_or(Vec::new(), |all| all.clone().try_into().unwrap());
                assert_eq!(named, expected, "{}", runner.name);
            }
        }
    }

    #[test]
    fn every_pattern_compiles() {
        for runner in &TABLE.runners {
            let of_lines = runner.lines.iter().flat_map(|line| [&line.unless, &line.after]);
            let optional = of_lines.chain([&runner.message_starts, &runner.file_in_trace]).flatten();
            for pattern in optional.chain([&runner.ends]).chain(runner.rewrite.iter().map(|rewrite| &rewrite.from)) {
                assert!(!pattern.regex().as_str().is_empty(), "{}", runner.name);
            }
        }
    }
}
