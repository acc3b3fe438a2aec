//! What to change, and why. Each rule is in a file of its own and yields [`Candidate`]s; candidates with one cause are then
//! merged into one piece of [`Advice`].

mod breakage;
mod candidate;
mod causes;
mod merge;
mod red_runs;
mod regions;
mod timeouts;
mod together;

use std::{collections::BTreeSet, sync::Arc};

use model::{Category, Id, Location, Test, Time, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::red_runs::Coverage;
use self::{candidate::Candidate, red_runs::RedRun};
pub(crate) use self::{
    candidate::{on_branch, quote},
    timeouts::is_timeout,
};
use crate::{Analysis, Commits, Cost, Footprint, Rate, RunLink};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AdviceKind {
    FixBreakage,
    AvoidRegion,
    AlignRegions,
    RaiseTimeout,
    KeepTimeout,
    LowerTimeout,
    Quarantine,
    FixCause,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    SlowTail,
    Hang,
    Regression,
    MaskedCause,
    TooGenerous,
    SkuUnavailable,
    Capacity,
    Quota,
    FailureRate,
    RegionMix,
    Broken,
    Flaky,
    // The other categories of failure, for `fix_cause`.
    Throttled,
    Auth,
    DeleteTimeout,
    ProvisionTimeout,
    Timeout,
    ImagePull,
    Network,
    CloudError,
    Conflict,
    ResourceExhausted,
    Crash,
    Build,
    RunnerLost,
    Assertion,
    Unknown,
    UiElement,
    Browser,
    Exception,
    NotFound,
    InvalidConfig,
    ServiceUnavailable,
    PortInUse,
    Deadlock,
    Leak,
    ContainerStart,
    Unschedulable,
    DependencyDownload,
    Lint,
}

impl From<Category> for Reason {
    fn from(category: Category) -> Self {
        match category {
            Category::SkuUnavailable => Self::SkuUnavailable,
            Category::Capacity => Self::Capacity,
            Category::Quota => Self::Quota,
            Category::Throttled => Self::Throttled,
            Category::Auth => Self::Auth,
            Category::DeleteTimeout => Self::DeleteTimeout,
            Category::ProvisionTimeout => Self::ProvisionTimeout,
            Category::Timeout => Self::Timeout,
            Category::ImagePull => Self::ImagePull,
            Category::Network => Self::Network,
            Category::CloudError => Self::CloudError,
            Category::Conflict => Self::Conflict,
            Category::ResourceExhausted => Self::ResourceExhausted,
            Category::Crash => Self::Crash,
            Category::Build => Self::Build,
            Category::RunnerLost => Self::RunnerLost,
            Category::Assertion => Self::Assertion,
            Category::Unknown => Self::Unknown,
            Category::UiElement => Self::UiElement,
            Category::Browser => Self::Browser,
            Category::Exception => Self::Exception,
            Category::NotFound => Self::NotFound,
            Category::InvalidConfig => Self::InvalidConfig,
            Category::ServiceUnavailable => Self::ServiceUnavailable,
            Category::PortInUse => Self::PortInUse,
            Category::Deadlock => Self::Deadlock,
            Category::Leak => Self::Leak,
            Category::ContainerStart => Self::ContainerStart,
            Category::Unschedulable => Self::Unschedulable,
            Category::DependencyDownload => Self::DependencyDownload,
            Category::Lint => Self::Lint,
        }
    }
}

/// All but `dismissed` is read from the runs themselves.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AdviceState {
    #[default]
    Open,
    /// The limit or the region list has changed, and it is too early to tell whether that helped.
    Applied,
    NotConfirmed,
    Confirmed,
    Dismissed,
}

/// The failure rate that the advice is about, now and if it is followed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Effect {
    pub now: Rate,
    pub expected: f64,
    pub expected_low: f64,
    pub expected_high: f64,
}

impl Effect {
    /// It would fail as it does where the cause is absent.
    fn like(now: Rate, elsewhere: Rate) -> Option<Self> {
        let (expected_low, expected_high) = elsewhere.interval()?;
        Some(Self { now, expected: elsewhere.or_zero(), expected_low, expected_high })
    }
}

impl std::fmt::Display for Effect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [expected, low, high] = [self.expected, self.expected_low, self.expected_high].map(text::percent);
        match low == high {
            true => write!(f, "Failures fall from {} to {expected}.", self.now),
            false => write!(f, "Failures fall from {} to about {expected} ({low} to {high}).", self.now),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Advice {
    /// Stable while the advice stands.
    pub id: Id,
    /// The ids that it, or a part of it, may have had before its tests' identity or its cause was read better.
    #[serde(skip)]
    pub former_ids: Vec<Id>,
    pub project: String,
    pub kind: AdviceKind,
    pub reason: Reason,
    pub state: AdviceState,
    /// The tests whose failures call for it. Empty where it is about a job as a whole.
    pub tests: Vec<String>,
    /// In the order of `tests`.
    pub test_ids: Vec<Id>,
    pub jobs: Vec<String>,
    pub step: Option<String>,
    /// Null where it holds for every branch.
    pub branch: Option<String>,
    pub current_s: Option<f64>,
    pub proposed_s: Option<f64>,
    pub regions: Vec<String>,
    /// Regions in which all of the tests are known to pass.
    pub passing_regions: Vec<String>,
    pub sku: Option<String>,
    pub commits: Option<Commits>,
    /// The cluster of its most frequent error, as `report clusters` lists it.
    pub cluster: Option<Id>,
    /// What to change, and why.
    pub summary: String,
    pub evidence: Vec<String>,
    pub effect: Option<Effect>,
    /// What following it costs.
    pub tradeoff: Option<String>,
    /// What the failures cost as things are.
    #[serde(flatten)]
    pub cost: Cost,
    /// The newest of the runs that show it.
    pub runs: Vec<RunLink>,
    /// All of them, newest first.
    #[schema(value_type = Vec<Id>)]
    pub failed_runs: Arc<[Id]>,
    /// When the oldest of them started.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub first_seen: Option<Time>,
    /// When the breakage or the regression first showed, where a pass is known from before it.
    #[serde(skip)]
    pub began: Option<Time>,
    /// The signatures and clusters of the failures of a breakage or a regression. Empty for other advice.
    #[serde(skip)]
    pub errors: BTreeSet<Id>,
    #[serde(skip)]
    pub footprint: Arc<Footprint>,
    /// The files of its tests, from their repository's root, where the failures name them.
    #[serde(skip)]
    pub files: Vec<String>,
    /// The reason that was given for dismissing it.
    pub dismissed_because: Option<String>,
    /// What the newest `verify --recommendation` found.
    pub verification: Option<String>,
    /// The commit that the newest `bisect --recommendation` found.
    #[serde(default)]
    pub culprit: Option<String>,
    /// Where its newest failures were, one for each test, by which a patch finds their limit.
    #[serde(skip)]
    pub sites: Arc<[Site]>,
}

impl Advice {
    /// What to do, in a few words.
    pub fn headline(&self) -> String {
        let [current, proposed] = [self.current_s, self.proposed_s].map(|limit| text::duration(limit.unwrap_or(0.0)));
        let regions = match self.regions.len() {
            ..=3 => text::list(&self.regions),
            count => text::count(count, "region"),
        };
        let branch = self.branch.as_ref().map_or(String::new(), |branch| format!(" on {branch}"));
        let size = self.sku.as_ref().map_or(String::new(), |sku| format!(" for {sku}"));
        match (self.kind, self.reason) {
            (AdviceKind::FixBreakage, _) => format!("Fix the breakage{branch}"),
            (AdviceKind::AvoidRegion, _) if self.regions.is_empty() => format!("Add another region{size}"),
            (AdviceKind::AvoidRegion, _) => format!("Avoid {regions}{size}"),
            (AdviceKind::AlignRegions, _) => "Use one region list on every branch".into(),
            (AdviceKind::RaiseTimeout, _) => format!("Raise the timeout from {current} to {proposed}"),
            (AdviceKind::LowerTimeout, _) => format!("Lower the timeout from {current} to {proposed}"),
            (AdviceKind::KeepTimeout, Reason::Regression) => {
                format!("Keep the {current} timeout: a regression{branch}")
            }
            (AdviceKind::KeepTimeout, Reason::Hang) => format!("Keep the {current} timeout: it hangs"),
            (AdviceKind::KeepTimeout, _) => format!("Keep the {current} timeout: it hides another cause"),
            (AdviceKind::FixCause, Reason::Unknown) => "Fix a recurring failure".into(),
            (AdviceKind::FixCause, reason) => {
                format!("Fix a recurring failure: {}", reason.to_string().replace('_', " "))
            }
            (AdviceKind::Quarantine, _) => "Quarantine a flaky test".into(),
        }
    }

    /// Whether following it means changing a setting.
    pub fn changes_a_setting(&self) -> bool {
        self.proposed_s.is_some() || !self.regions.is_empty()
    }

    /// Whether skipping the test would hide what this says. Where no cure is known and nothing else fails with it, there
    /// is nothing to hide.
    pub fn is_hidden_by_skipping(&self, test: Id) -> bool {
        let is_own_flake = self.kind == AdviceKind::Quarantine
            || self.kind == AdviceKind::FixCause && self.test_ids.len() == 1 && self.commits.is_none();
        self.state == AdviceState::Open && !is_own_flake && self.test_ids.contains(&test)
    }

    /// When the newest run that shows it started.
    pub fn last_seen(&self) -> Option<Time> {
        self.runs.first().map(|run| run.started)
    }

    /// Someone set advice of this id aside, having seen its failures up to `seen`, with these `errors`. A test that has
    /// since recovered and broken again gets the same id, and nobody has decided about that. Where the recovery lies
    /// before the history, only the errors tell.
    pub fn dismiss(&mut self, reason: String, seen: Option<Time>, errors: &BTreeSet<Id>) {
        let began_since = self.began.zip(seen).is_some_and(|(began, seen)| began > seen);
        // Better rules give the very failures that were seen other signatures.
        let fails_otherwise = self.first_seen > seen && !errors.is_empty() && errors.is_disjoint(&self.errors);
        if began_since || fails_otherwise {
            return;
        }
        self.dismissed_because = Some(reason);
        if self.state == AdviceState::Open {
            self.state = AdviceState::Dismissed;
        }
    }
}

/// Where one test ran out of time.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub(crate) test: Test,
    pub(crate) location: Option<Location>,
    /// Its message and its trace.
    pub(crate) text: String,
}

/// Something that looks wrong, on too little evidence for advice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OpenQuestion {
    pub project: String,
    pub test_id: Option<Id>,
    /// The test's name, or the job's.
    pub subject: String,
    pub summary: String,
    /// About how many more runs would settle it, where more runs can.
    pub runs_needed: Option<usize>,
    #[serde(skip)]
    pub failed_runs: Arc<[Id]>,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recommendations {
    /// Open advice first, the most valuable first; then advice that was applied.
    pub advice: Vec<Advice>,
    pub questions: Vec<OpenQuestion>,
    red_runs: Vec<RedRun>,
}

impl Recommendations {
    /// How far back advice looks, whatever the window: a regression does not become normal by getting old.
    pub const DAYS: u32 = 90;

    /// The open advice, which comes first.
    pub fn open(&self) -> &[Advice] {
        &self.advice[..self.advice.partition_point(|advice| advice.state == AdviceState::Open)]
    }

    /// Keeps what is about some of the runs. No judgement changes.
    pub fn narrow(&mut self, is_shown: impl Fn(&Id) -> bool) {
        self.advice.retain(|advice| advice.failed_runs.iter().any(&is_shown));
        self.questions.retain(|question| question.failed_runs.iter().any(&is_shown));
        self.red_runs.retain(|run| is_shown(&run.id));
    }
}

/// What the rules have found so far. Later rules read it, so that one cause gives one piece of advice.
#[derive(Default)]
struct Findings<'a> {
    candidates: Vec<Candidate<'a>>,
    questions: Vec<OpenQuestion>,
}

impl Analysis {
    pub fn recommend(&self) -> Recommendations {
        let mut findings = Findings::default();
        regions::advise(self, &mut findings);
        breakage::advise(self, &mut findings);
        timeouts::advise(self, &mut findings);
        let ledger = causes::advise(self, &mut findings);
        let Findings { candidates, mut questions } = findings;
        questions.sort_by(|a, b| b.cost.weight().total_cmp(&a.cost.weight()).then_with(|| a.subject.cmp(&b.subject)));
        Recommendations { advice: merge::merge(self, candidates, &ledger), questions, red_runs: ledger.red_runs(self) }
    }
}
