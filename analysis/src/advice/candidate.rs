use model::{Failure, Id, Time, text};

use super::{AdviceKind, AdviceState, Effect, OpenQuestion, Reason};
use crate::{
    Analysis, Commits, Rate,
    judge::{MIN_RUNS, Observation, TestHistory},
    stats::{Table, excess_p_value},
};

/// Stands in a summary for the tests that it is about, which are known only after merging.
pub(super) const WHO: &str = "\u{0}who";

/// Advice for one test or job.
#[derive(Clone)]
pub(super) struct Candidate<'a> {
    pub(super) kind: AdviceKind,
    pub(super) reason: Reason,
    pub(super) state: AdviceState,
    pub(super) histories: Vec<&'a TestHistory>,
    /// The failures that it would cure or explain.
    pub(super) failures: Vec<&'a Observation>,
    /// Candidates that are otherwise alike are one cause only if this is equal too.
    pub(super) cause: String,
    /// What its id is made from, where that is not its kind and its tests: its cause, and then those that went with it.
    pub(super) names: Vec<Id>,
    pub(super) step: Option<&'a str>,
    pub(super) branch: Option<&'a str>,
    pub(super) current_s: Option<f64>,
    pub(super) proposed_s: Option<f64>,
    pub(super) regions: Vec<&'a str>,
    pub(super) passing_regions: Vec<&'a str>,
    pub(super) sku: Option<&'a str>,
    pub(super) commits: Option<Commits>,
    pub(super) began: Option<Time>,
    pub(super) summary: String,
    pub(super) evidence: Vec<String>,
    pub(super) effect: Option<Effect>,
    pub(super) tradeoff: Option<String>,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(
        kind: AdviceKind,
        reason: Reason,
        histories: Vec<&'a TestHistory>,
        failures: Vec<&'a Observation>,
    ) -> Self {
        Self {
            kind,
            reason,
            state: AdviceState::Open,
            histories,
            failures,
            cause: String::new(),
            names: Vec::new(),
            step: None,
            branch: None,
            current_s: None,
            proposed_s: None,
            regions: Vec::new(),
            passing_regions: Vec::new(),
            sku: None,
            commits: None,
            began: None,
            summary: String::new(),
            evidence: Vec::new(),
            effect: None,
            tradeoff: None,
        }
    }

    pub(super) fn is_about(&self, record: &TestHistory) -> bool {
        self.histories.iter().any(|own| own.subject == record.subject)
    }

    /// Marks it as followed, and judges the result by the failure rates before and since.
    pub(super) fn applied(&mut self, before: Rate, since: Rate) {
        let fell = excess_p_value([Table { group: before, others: since }]) < 0.05;
        self.state = match () {
            () if fell => AdviceState::Confirmed,
            () if since.total >= 2 * MIN_RUNS && since.or_zero() >= before.or_zero() / 2.0 => AdviceState::NotConfirmed,
            () => AdviceState::Applied,
        };
        self.evidence.insert(0, format!("Since the change it has failed in {since}, against {before} before."));
    }
}

impl Analysis {
    /// A test's name, or a job's.
    pub(super) fn name_of(&self, record: &TestHistory) -> &str {
        match record.test() {
            Some(test) => self.history.test(test).test.name(),
            None => record.series.first().map_or("", |series| &self.group(series).job),
        }
    }

    /// What a sentence calls it.
    pub(super) fn title_of(&self, record: &TestHistory) -> String {
        record.test().map_or_else(|| self.name_of(record).into(), |test| self.history.test(test).test.title())
    }

    pub(super) fn question<'a>(
        &self,
        record: &TestHistory,
        failures: impl IntoIterator<Item = &'a Observation>,
        summary: String,
        runs_needed: Option<usize>,
    ) -> OpenQuestion {
        let failures: Vec<&Observation> = failures.into_iter().collect();
        OpenQuestion {
            failed_runs: failures.iter().map(|observation| self.run(observation).id()).collect(),
            project: self.scope(record).0.into(),
            test_id: record.test().map(|test| self.history.test(test).id),
            subject: self.name_of(record).into(),
            summary,
            runs_needed,
            cost: self.cost(failures),
        }
    }
}

/// A failure's text, short enough to quote in a sentence.
pub(crate) fn quote(failure: &Failure) -> String {
    let words = text::one_line(&text::unpacked(failure.text()));
    // Of a long path or address, only the end says anything.
    let short = |word: &str| match word.rsplit_once('/') {
        Some((start, end)) if start.len() > 40 && !end.is_empty() => format!("…/{end}"),
        _ => word.into(),
    };
    format!("\"{}\"", text::elide(&words.split(' ').map(short).collect::<Vec<_>>().join(" "), 240))
}

/// None where the failure has no text.
pub(super) fn newest_says(failure: &Failure) -> Option<String> {
    (!failure.text().is_empty()).then(|| format!("The newest failure says {}.", quote(failure)))
}

/// " on main", or nothing where the branch is not known.
pub(crate) fn on_branch(branch: Option<&str>) -> String {
    branch.map_or(String::new(), |branch| format!(" on {branch}"))
}
