//! Root causes: the error among a run's artifacts that explains a failure better than its own message.

use std::{cmp::Reverse, collections::BTreeMap};

use chrono::TimeDelta;
use foldhash::{HashMap, HashSet};
use model::{Category, Failure, Id, RootCause, Time};

use super::{log, resource::Resource};
use crate::{
    console::split_stamp,
    normalize::{
        Normalizer,
        diagnosis::{Classifier, Context},
        names::{prefixes, words},
        pattern::whole_characters,
        text::log_time,
    },
};

const EXCERPT_BYTES: usize = 1000;
/// A rule below this is a hint, which is too little to overrule what a test says of itself.
const LEAST_PRIORITY: u8 = 30;
const MOST_CANDIDATES: usize = 32;
/// Bounds on the errors that are read from one log, one test's output, and the output of all passing tests.
const MOST_FROM_LOG: usize = 20_000;
const MOST_FROM_OUTPUT: usize = 500;
const MOST_FROM_PASSES: usize = 50_000;
/// Clocks differ, and a controller logs an error a moment after the test has seen it.
const SLACK: TimeDelta = TimeDelta::minutes(1);

/// Whose failure it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Result(usize),
    Job(usize),
}

/// The first is the most trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    FailureMessage,
    Condition,
    OwnOutput,
    Log,
}

/// Where some text is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place<'a> {
    pub(super) artifact: &'a str,
    pub(super) url: Option<&'a str>,
    pub(super) has_line_numbers: bool,
}

/// Orders candidates, best first, by nothing that depends on the order of reading.
type Merit = (Evidence, Reverse<u8>, String, usize, Id);

#[derive(Debug)]
struct Suspect {
    symptom: Category,
    window: Option<(Time, Time)>,
    /// It announced no namespace and no cluster, so only the time can tie an error to it.
    is_nameless: bool,
    candidates: BTreeMap<Merit, RootCause>,
}

impl Suspect {
    /// Whether the line was logged between the test's start and its failure. None where either time is unknown.
    fn was_running_at(&self, line: &str) -> Option<bool> {
        let (start, end) = self.window?;
        Some((start - SLACK..=end + SLACK).contains(&log_time(line, Some(start))?.0))
    }
}

#[derive(Debug, Default)]
struct Users {
    failed: Vec<Owner>,
    passed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Causes {
    suspects: BTreeMap<Owner, Suspect>,
    /// By namespace or cluster name.
    users: HashMap<String, Users>,
    /// The signatures of errors that passing tests show too.
    noise: HashSet<Id>,
    read_from_passes: usize,
}

impl Causes {
    /// A failure that names its own cause, or a wrong value, is never explained away by something in a log.
    pub(super) fn failed(
        &mut self,
        owner: Owner,
        failure: &Failure,
        names: &[String],
        window: Option<(Time, Time)>,
    ) -> bool {
        let symptom = failure.symptom.category;
        let unexplained = symptom.is_timeout()
            || (matches!(symptom, Category::Unknown | Category::Assertion) && Classifier::is_vague(&failure.message));
        if unexplained {
            self.suspects
                .insert(owner, Suspect { symptom, window, is_nameless: names.is_empty(), candidates: BTreeMap::new() });
            names.iter().for_each(|name| self.users.entry(name.clone()).or_default().failed.push(owner));
        }
        unexplained
    }

    pub(super) fn passed(&mut self, normalizer: &Normalizer, names: &[String], output: &str, started: Option<Time>) {
        names.iter().for_each(|name| self.users.entry(name.clone()).or_default().passed = true);
        let allowance = MOST_FROM_OUTPUT.min(MOST_FROM_PASSES - self.read_from_passes);
        if allowance == 0 || !log::may_have_trouble(output) {
            return;
        }
        for entry in log::troubles(output).take(allowance) {
            self.read_from_passes += 1;
            // A controller's log that is printed after each test still holds the errors of the earlier ones.
            if started.is_some_and(|start| log_time(entry.text, started).is_some_and(|(time, _)| time < start)) {
                continue;
            }
            self.noise.extend(
                Finding::of(normalizer, entry.text, Evidence::OwnOutput).map(|found| found.cause.diagnosis.signature),
            );
        }
    }

    /// The names by which a cause could be tied to a failure.
    pub(super) fn names(&self) -> Vec<&str> {
        self.users.iter().filter(|(_, users)| !users.failed.is_empty()).map(|(name, _)| name.as_str()).collect()
    }

    /// The failures that a log could explain though it does not name them.
    pub(super) fn nameless_timeouts(&self) -> Vec<Owner> {
        let nameless = self.suspects.iter().filter(|(_, suspect)| suspect.is_nameless && suspect.symptom.is_timeout());
        nameless.map(|(owner, _)| *owner).collect()
    }

    pub(super) fn own_output(&mut self, normalizer: &Normalizer, owner: Owner, output: &str, url: Option<&str>) {
        let place = Place { artifact: "test output", url, has_line_numbers: true };
        let end = ["[FAILED]", "[TIMEDOUT]"].iter().filter_map(|tag| output.find(tag)).min().unwrap_or(output.len());
        let entries: Vec<_> = log::troubles(&output[..end]).collect();
        for entry in entries.iter().rev().take(MOST_FROM_OUTPUT) {
            if let Some(finding) = Finding::of(normalizer, entry.text, Evidence::OwnOutput) {
                self.offer(owner, &finding, place, entry.line);
            }
        }
        // What is printed after the failure is cleanup, with errors of its own, and the logs of all that was running.
        let lines_before = output[..end].matches('\n').count();
        for entry in log::troubles(&output[end..]).take(MOST_FROM_OUTPUT) {
            let Some(finding) = Finding::of(normalizer, entry.text, Evidence::Log) else { continue };
            let in_time = self.suspects.get(&owner).and_then(|suspect| suspect.was_running_at(entry.text));
            if in_time.unwrap_or(finding.is_regional()) {
                self.offer(owner, &finding, place, lines_before + entry.line);
            }
        }
    }

    /// A later step of the job often prints the logs and events of what the tests were waiting for. Without a name to
    /// go by, only a cloud's refusal is believed: of the failure that was waiting at the time, or of the only one.
    pub(super) fn job_log(&mut self, normalizer: &Normalizer, text: &str, place: Place<'_>) {
        let nameless = self.nameless_timeouts();
        if nameless.is_empty() {
            return;
        }
        for entry in log::troubles(text).take(MOST_FROM_LOG) {
            let found = Finding::of(normalizer, split_stamp(entry.text).1, Evidence::Log);
            let Some(finding) = found.filter(Finding::is_regional) else { continue };
            for owner in &nameless {
                if self.suspects[owner].was_running_at(split_stamp(entry.text).1).unwrap_or(nameless.len() == 1) {
                    self.offer(*owner, &finding, place, entry.line);
                }
            }
        }
    }

    pub(super) fn log(&mut self, normalizer: &Normalizer, text: &str, place: Place<'_>) {
        if self.suspects.is_empty() || self.users.is_empty() {
            return;
        }
        let mut read = 0;
        for entry in log::troubles(text) {
            let (mut owners, passed) = self.users_of(words(entry.text).map(|word| &entry.text[word]));
            owners.retain(|owner| self.suspects[owner].was_running_at(entry.text).unwrap_or(true));
            if passed || !owners.is_empty() {
                read += 1;
                self.weigh(Finding::of(normalizer, entry.text, Evidence::Log), &owners, passed, place, entry.line);
            }
            if read >= MOST_FROM_LOG {
                break;
            }
        }
    }

    pub(super) fn resource(&mut self, normalizer: &Normalizer, resource: &Resource, text: &str, place: Place<'_>) {
        let (owners, passed) = self.users_of(resource.names());
        if self.suspects.is_empty() || (owners.is_empty() && !passed) {
            return;
        }
        for complaint in resource.complaints().iter().take(MOST_CANDIDATES) {
            let evidence = if complaint.terminal { Evidence::FailureMessage } else { Evidence::Condition };
            let finding = Finding::of(normalizer, &complaint.text, evidence);
            let offset = finding.as_ref().and_then(|_| text.find(&complaint.marker)).unwrap_or_default();
            self.weigh(finding, &owners, passed, place, text[..offset].matches('\n').count() + 1);
        }
    }

    fn users_of<'n>(&self, words: impl Iterator<Item = &'n str>) -> (Vec<Owner>, bool) {
        let names = words.filter(|word| word.len() <= 253).flat_map(prefixes);
        let users: Vec<&Users> = names.filter_map(|name| self.users.get(name)).collect();
        let mut owners: Vec<Owner> = users.iter().flat_map(|users| &users.failed).copied().collect();
        owners.sort_unstable();
        owners.dedup();
        // Tests may share a namespace and still have a cluster each.
        let only_failed = users.iter().any(|users| !users.passed);
        (owners, !users.is_empty() && !only_failed)
    }

    fn weigh(&mut self, finding: Option<Finding>, owners: &[Owner], passed: bool, place: Place<'_>, line: usize) {
        match finding {
            Some(finding) if passed => drop(self.noise.insert(finding.cause.diagnosis.signature)),
            Some(finding) => owners.iter().for_each(|owner| self.offer(*owner, &finding, place, line)),
            None => {}
        }
    }

    fn offer(&mut self, owner: Owner, finding: &Finding, place: Place<'_>, line: usize) {
        let Some(suspect) = self.suspects.get_mut(&owner).filter(|suspect| finding.explains(suspect.symptom)) else {
            return;
        };
        let signature = finding.cause.diagnosis.signature;
        let merit = (finding.evidence, Reverse(finding.priority), place.artifact.to_owned(), line, signature);
        if suspect.candidates.keys().any(|known| known.4 == signature && *known <= merit) {
            return;
        }
        suspect.candidates.retain(|known, _| known.4 != signature);
        let cause = RootCause {
            artifact: place.artifact.into(),
            line: u32::try_from(line).ok().filter(|_| place.has_line_numbers),
            url: place.url.map(str::to_owned),
            ..finding.cause.clone()
        };
        suspect.candidates.insert(merit, cause);
        if suspect.candidates.len() > MOST_CANDIDATES {
            suspect.candidates.pop_last();
        }
    }

    pub(super) fn found(self) -> impl Iterator<Item = (Owner, RootCause)> {
        self.suspects.into_iter().filter_map(move |(owner, suspect)| {
            Some((
                owner,
                suspect.candidates.into_values().find(|cause| !self.noise.contains(&cause.diagnosis.signature))?,
            ))
        })
    }
}

/// An error that could be a cause.
struct Finding {
    evidence: Evidence,
    priority: u8,
    cause: RootCause,
}

impl Finding {
    fn of(normalizer: &Normalizer, text: &str, evidence: Evidence) -> Option<Self> {
        use Category::{Conflict, Deadlock, InvalidConfig, Leak, Lint, Network, NotFound, PortInUse, Unknown};
        let verdict = normalizer.classifier.verdict(text);
        let category = verdict.as_ref().map_or(Unknown, |verdict| verdict.category);
        // Controllers meet conflicts, missing objects and refused connections all the time, and retry.
        let routine = category.is_timeout()
            || category.is_symptom()
            || matches!(category, Conflict | Deadlock | InvalidConfig | Leak | Lint | Network | NotFound | PortInUse);
        let hinted = verdict.as_ref().is_some_and(|verdict| verdict.priority < LEAST_PRIORITY);
        if (routine || hinted) && evidence != Evidence::FailureMessage {
            return None;
        }
        let text = normalizer.redactor.clean(text, EXCERPT_BYTES * 16);
        let at = verdict.as_ref().and_then(|verdict| text.find(&verdict.matched)).unwrap_or_default();
        let start = at.saturating_sub(EXCERPT_BYTES / 2).min(text.len().saturating_sub(EXCERPT_BYTES));
        let excerpt = text[whole_characters(&text, start..start + EXCERPT_BYTES)].trim().to_owned();
        let diagnosis = normalizer.classifier.diagnose(&excerpt, Context::default());
        let priority = verdict.map_or(0, |verdict| verdict.priority);
        Some(Self { evidence, priority, cause: RootCause { excerpt, diagnosis, ..RootCause::default() } })
    }

    fn is_regional(&self) -> bool {
        self.cause.diagnosis.category.is_regional()
    }

    fn explains(&self, symptom: Category) -> bool {
        let category = self.cause.diagnosis.category;
        match symptom {
            // What keeps a machine from coming up does not keep it from going away.
            Category::DeleteTimeout => {
                self.evidence != Evidence::FailureMessage && !category.is_regional() && category != Category::ImagePull
            }
            Category::Assertion => self.evidence == Evidence::FailureMessage,
            _ => true,
        }
    }
}
