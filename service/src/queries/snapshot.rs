use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::{Arc, OnceLock},
};

use analysis::{
    Analysis, Change, Comparison, Exclusions, FailureRow, GroupRow, Recommendations, RegionCoverage, RegionRow, RunRow,
    SuiteRow, TestRow, UnstableNames,
    triage::{RenameSuggestion, Watch},
    views::{self, Clusters, Day, Facets, Index, SkuRow, TestCatalog},
};
use model::{Filter, History, Id, Time, Window};
use moka::{policy::EvictionPolicy, sync::Cache};

/// How many answers are kept of a question whose terms a reader chooses.
const KEPT: u64 = 64;

pub(super) fn lru<K: Hash + Eq + Send + Sync + 'static, V: Clone + Send + Sync + 'static>(entries: u64) -> Cache<K, V> {
    Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(entries).build()
}

/// All of a project's runs, as far back as advice looks. Advice always comes from these: seen alone, a branch with a
/// regression would be told to raise its timeout. The snapshots of every filter that narrows them down share one.
pub(super) struct ProjectHistory {
    pub(super) history: History,
    pub(super) exclusions: Exclusions,
    recommendations: OnceLock<Arc<Recommendations>>,
}

impl ProjectHistory {
    pub(super) fn new(history: History, exclusions: Exclusions) -> Arc<Self> {
        Arc::new(Self { history, exclusions, recommendations: OnceLock::new() })
    }

    /// A loader hands out the same value for a run until that run changes.
    pub(super) fn holds_just(&self, history: &History) -> bool {
        self.history.runs.iter().map(Arc::as_ptr).eq(history.runs.iter().map(Arc::as_ptr))
    }
}

/// The analysis of the runs that one filter selects. Each answer is worked out once, when it is first asked for. That
/// blocks: see [`compute`](crate::compute).
pub struct Snapshot {
    pub analysis: Analysis,
    pub window: Window,
    /// All that are stored, whatever the filter.
    pub projects: Vec<String>,
    pub(super) whole: Arc<ProjectHistory>,
    is_narrowed: bool,
    answers: Answers,
    rates: Cache<String, Arc<Vec<GroupRow>>>,
    comparisons: Cache<(String, String), Arc<Comparison>>,
    /// By a hash of all that went into each.
    pub(super) watches: Cache<Id, Watch>,
}

/// Gives [`Snapshot`] a method for each row, and a place to keep its answer.
macro_rules! answers {
    ($($visibility:vis $name:ident: $type:ty = $work:expr;)*) => {
        #[derive(Default)]
        struct Answers { $($name: OnceLock<$type>,)* }

        impl Snapshot {
            $($visibility fn $name(&self) -> &$type {
                let work: fn(&Self) -> $type = $work;
                self.answers.$name.get_or_init(|| work(self))
            })*

            /// Works out what was asked of an `older` snapshot, or with none everything, before anyone waits for it.
            pub(super) fn warm(&self, older: Option<&Self>) {
                $(if older.is_none_or(|older| older.answers.$name.get().is_some()) { self.$name(); })*
                let was_asked = |name: &&str| older.is_none_or(|older| older.rates.contains_key(*name));
                ["job", "region"].into_iter().filter(was_asked).for_each(|name| drop(self.rates(name)));
            }
        }
    };
}

answers! {
    pub index: Index = |own| own.analysis.index();
    pub tests: Arc<Vec<TestRow>> = |own| Arc::new(own.analysis.tests());
    pub catalog: TestCatalog = |own| TestCatalog::new(own.tests().clone());
    pub unstable_names: Option<UnstableNames> = |own| UnstableNames::among(own.tests().iter());
    pub changes: Vec<Change> = |own| own.analysis.changes();
    pub runs: Vec<RunRow> = |own| own.analysis.runs();
    pub days: Vec<Day> = |own| own.analysis.days();
    pub skus: Vec<SkuRow> = |own| own.analysis.skus();
    pub suites: Vec<SuiteRow> = |own| own.analysis.suite_rows();
    pub regions: Vec<RegionRow> = |own| own.analysis.region_rows();
    pub region_coverage: RegionCoverage = |own| own.analysis.region_coverage();
    pub failures: Vec<FailureRow> = |own| own.analysis.failure_rows();
    pub clusters: Clusters = |own| own.analysis.searchable_clusters();
    pub(super) facets: Arc<Facets> = |own| Arc::new(Facets { projects: own.projects.clone(), ..own.analysis.facets() });
    pub(super) branches: Vec<(String, String)> = |own| views::branches_of(&own.whole.history);
    pub first_failures: HashMap<Id, Time> = |own| views::first_failures(&own.whole.history);
    pub renames: Vec<RenameSuggestion> = |own| own.analysis.rename_suggestions();
    pub(super) recommendations: Arc<Recommendations> = Snapshot::recommend;
    run_ids: HashSet<Id> = |own| own.analysis.history().runs.iter().map(|stored| stored.run.id()).collect();
}

impl Snapshot {
    pub(super) fn new(whole: Arc<ProjectHistory>, filter: &Filter, window: Window, projects: Vec<String>) -> Self {
        let judged = window.at_least(Window::DEFAULT_DAYS);
        let selected = filter.apply(&whole.history.retaining(|run| judged.contains(run.started)));
        let analysis = Analysis::showing(selected, window.since, &whole.exclusions);
        let is_narrowed = !whole.holds_just(analysis.history());
        Self {
            analysis,
            window,
            projects,
            whole,
            is_narrowed,
            answers: Answers::default(),
            rates: lru(KEPT),
            comparisons: lru(KEPT),
            watches: lru(16 * KEPT),
        }
    }

    /// Whether analysing it again takes long enough for a reader to notice.
    pub fn is_large(&self) -> bool {
        const RESULTS: usize = 500_000;
        self.whole.history.runs.iter().map(|stored| stored.outcomes.len()).sum::<usize>() > RESULTS
    }

    pub fn rates(&self, dimension: &str) -> Arc<Vec<GroupRow>> {
        self.rates.get_with_by_ref(dimension, || Arc::new(self.analysis.rates(dimension)))
    }

    pub(super) fn comparison(&self, branch: &str, against: &str) -> Arc<Comparison> {
        self.comparisons.get_with((branch.into(), against.into()), || Arc::new(self.analysis.compare(branch, against)))
    }

    /// For the whole project, as the runs have it, with nothing that people have decided.
    fn recommend(&self) -> Arc<Recommendations> {
        let ProjectHistory { history, exclusions, recommendations } = &*self.whole;
        let recommend = || match self.is_narrowed {
            true => Analysis::showing(history.clone(), Time::MIN_UTC, exclusions).recommend(),
            false => self.analysis.recommend(),
        };
        recommendations.get_or_init(|| Arc::new(recommend())).clone()
    }

    /// Keeps what is about failures that the filter selects.
    pub(super) fn narrow(&self, found: &mut Recommendations) {
        if self.is_narrowed {
            found.narrow(|run| self.run_ids().contains(run));
        }
    }
}
