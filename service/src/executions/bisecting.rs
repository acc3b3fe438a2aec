//! A bisection under way. It is stored after every round, so that an interrupted one resumes.

use std::{collections::VecDeque, num::NonZeroUsize};

use analysis::{
    Rate,
    bisect::{Belief, CONFIDENCE},
    experiment::trial,
};
use chrono::Utc;
use futures_util::future::join_all;
use model::{Bisection, BisectionVerdict, Category, Filter, Id, Outcome, Verification, VerificationState, text};
use runner::{Checkout, Commit, Ending, Execution, Finished, Settings};
use serde::Serialize;

use super::{Executions, Session, progress::WAITING};
use crate::{
    Error, Result,
    bisections::{Stored, Tally},
    compute,
    queries::Freshness,
    verifications::stay_alive,
};

const MOST_COMMITS: usize = 5000;
/// A setup can fail by chance, so a commit is skipped only after so many executions that gave no evidence.
const MOST_DISCARDS: usize = 2;
/// Each holds its commit's build.
const KEPT_WORKTREES: usize = 4;

/// Two that serialise alike are the same one, and the later resumes the earlier.
#[derive(Clone, Debug, Serialize)]
pub struct Search {
    pub project: String,
    pub suite: String,
    pub good: String,
    pub bad: String,
    /// Names, or parts of names. Empty for the whole suite.
    pub tests: Vec<String>,
    pub recommendation: Option<Id>,
}

pub struct Bisecting {
    stored: Stored,
    /// From the good one to the bad one.
    commits: Vec<Commit>,
}

impl Executions {
    pub async fn search_for(&self, filter: &Filter, id: Id, suite: Option<&str>) -> Result<Search> {
        let advice = self.queries.find_advice(&self.queries.snapshots.get(filter, Freshness::Exact).await?, id).await?;
        let (suite, whole) =
            (self.suite_for(&advice, suite)?.to_owned(), self.queries.whole(&advice.project, Freshness::Exact).await?);
        self.ensure_it_takes_commits(&suite)?;
        compute(move || {
            let why =
                format!("no stored run shows a commit before which advice {id} did not apply: name --good and --bad");
            let [good, bad] = whole.analysis.range_to_bisect(&advice).ok_or(Error::Invalid(why))?;
            Ok(Search { project: advice.project, suite, good, bad, tests: advice.tests, recommendation: Some(id) })
        })
        .await?
    }

    /// What the stored runs say of each commit.
    async fn history_of(&self, search: &Search, commits: &[Commit]) -> Result<Vec<Rate>> {
        let mut rates = vec![Rate::default(); commits.len()];
        if self.queries.database.store_if_any().await?.is_none() {
            return Ok(rates);
        }
        let (job, tests) = (self.suite(&search.suite)?.job(&search.suite).to_owned(), search.tests.clone());
        let whole = self.queries.whole(&search.project, Freshness::Exact).await?;
        let results = compute(move || whole.analysis.results_by_commit(&job, &tests)).await?;
        let place = |id: &str| commits.iter().position(|commit| id.len() >= 7 && commit.as_str().starts_with(id));
        for (at, failed) in results.iter().filter_map(|(id, failed)| Some((place(id)?, *failed))) {
            rates[at] = rates[at] + Rate::new(failed.into(), 1);
        }
        Ok(rates)
    }
}

impl Bisecting {
    /// Takes up the same search where it has no verdict yet, or ran out of runs and is now given more.
    pub async fn resume_or_start(executions: &Executions, mut search: Search, max_runs: usize) -> Result<Self> {
        executions.ensure_it_takes_commits(&search.suite)?;
        let (home, good, bad) = (executions.home()?, search.good.clone(), search.bad.clone());
        let list = move || Commit::named(&home, &good)?.line_to(&Commit::named(&home, &bad)?, &home);
        let commits = compute(list).await?.map_err(|error| Error::Invalid(error.to_string()))?;
        if commits.len() > MOST_COMMITS {
            return Err(Error::Invalid(format!(
                "that is {} commits, and at most {MOST_COMMITS} are searched",
                commits.len()
            )));
        }
        (search.good, search.bad) = (commits[0].as_str().into(), commits[commits.len() - 1].as_str().into());
        let (key, database) = (Id::of([serde_json::to_string(&search)?]), &executions.queries.database);
        let mut earlier: Vec<Stored> = match database.store_if_any().await? {
            Some(store) => store.all(Some(&search.project)).await?,
            None => Vec::new(),
        };
        earlier.retain(|stored| stored.key == key);
        let id = Id::of([key.to_string(), earlier.len().to_string()]);
        let can_go_on = |Stored { bisection: own, .. }: &Stored| {
            own.verdict.is_none() || own.culprit.is_none() && own.runs >= own.max_runs && max_runs > own.max_runs
        };
        if let Some(mut stored) = earlier.into_iter().max_by_key(|stored| stored.bisection.updated).filter(can_go_on) {
            (stored.bisection.max_runs, stored.bisection.verdict) = (max_runs, None);
            return Ok(Self { stored, commits });
        }
        let history = executions.history_of(&search, &commits).await?;
        let Search { project, suite, good, bad, tests, recommendation } = search;
        let bisection = Bisection {
            id,
            project,
            suite,
            good,
            bad,
            tests,
            recommendation,
            max_runs,
            state: VerificationState::Queued,
            verdict: None,
            culprit: None,
            confidence: 0.0,
            suspects: Vec::new(),
            runs: 0,
            stored_runs: history.iter().map(|rate| rate.total).sum(),
            summary: WAITING.into(),
            updated: Utc::now(),
        };
        let tallies = history.into_iter().map(|stored| Tally { stored, ..Tally::default() }).collect();
        Ok(Self { stored: Stored { bisection, key, tallies, orders: 0 }, commits })
    }

    pub fn bisection(&self) -> &Bisection {
        &self.stored.bisection
    }

    pub fn outlook(&self) -> String {
        let Bisection { stored_runs, max_runs, runs, .. } = *self.bisection();
        let commits = text::count(self.commits.len() - 1, "commit");
        let resumes = if runs > 0 { format!(" Resuming after {}.", text::count(runs, "run")) } else { String::new() };
        format!(
            "Searching {commits}, with {} of them to start from. It stops at {max_runs} runs.{resumes}",
            text::count(stored_runs, "stored run")
        )
    }

    /// Marks it as waiting, and names its order. The name stays while it waits or runs, so asking twice queues it once.
    pub(super) async fn await_worker(&mut self, executions: &Executions) -> Result<String> {
        let Stored { bisection, orders, .. } = &mut self.stored;
        if *orders == 0 || !matches!(bisection.state, VerificationState::Queued | VerificationState::Running) {
            (bisection.state, bisection.summary, *orders) = (VerificationState::Queued, WAITING.into(), *orders + 1);
            self.stored.save(&executions.queries.database).await?;
        }
        Ok(format!("bisection/{}/{}", self.bisection().id, self.stored.orders))
    }

    pub async fn drive(&mut self, session: &Session<'_>, parallel: NonZeroUsize) -> Result<Bisection> {
        let busy = || Error::Blocked("this bisection is running already, in another process".into());
        let _only_one = session.runner.home.try_lock(&self.stored.key.to_string())?.ok_or_else(busy)?;
        let (queries, id) = (&session.executions.queries, self.bisection().id);
        self.stored.bisection.state = VerificationState::Running;
        let ended = tokio::select! {
            ended = self.run_rounds(session, parallel) => ended,
            never = stay_alive(&queries.database, id) => match never {},
        };
        let own = &mut self.stored.bisection;
        own.state = if own.verdict.is_some() { VerificationState::Finished } else { VerificationState::Interrupted };
        if own.verdict.is_none() {
            own.summary = format!("Interrupted, and the same request resumes it. {}", own.summary);
        }
        self.stored.save(&queries.database).await?;
        let own = self.bisection().clone();
        if let Some((advice, culprit)) = own.recommendation.zip(own.culprit.clone()) {
            queries.decisions.record_culprit(&own.project, advice, culprit).await?;
        }
        ended.map(|()| own)
    }

    async fn run_rounds(&mut self, session: &Session<'_>, parallel: NonZeroUsize) -> Result<()> {
        let (name, home) = (self.bisection().suite.clone(), &session.runner.home);
        let (suite, mut checkouts) = (session.executions.suite(&name)?, VecDeque::<(usize, Checkout)>::new());
        let (settings, cells) = (Settings::default(), Settings::default().cells(&suite));
        while let Some(at) = self.weigh().filter(|_| !session.must_stop()) {
            self.stored.save(&session.executions.queries.database).await?;
            let kept = checkouts.iter().position(|(own, _)| *own == at).and_then(|place| checkouts.remove(place));
            let (home, planned, commit) = (home.clone(), suite.clone(), self.commits[at].clone());
            let checkout = match kept {
                Some((_, checkout)) => checkout,
                None => compute(move || Checkout::prepare(&home, &planned, Some(&commit), "")).await??,
            };
            checkouts.push_front((at, checkout.clone()));
            checkouts.truncate(KEPT_WORKTREES);
            let (own, done) = (self.bisection(), self.stored.tallies[at].fresh.total);
            let execution = |nth: usize| {
                let cell = cells[(done + nth) % cells.len()].clone();
                let mut execution = Execution::new(&name, suite.clone(), cell, &settings, checkout.clone());
                // So that no rate counts it.
                execution.labels.insert(Verification::DIMENSION.into(), own.id.to_string());
                execution.labels.insert("arm".into(), text::short_commit(self.commits[at].as_str()).into());
                execution.tests.clone_from(&own.tests);
                execution
            };
            let round = Vec::from_iter((0..parallel.get().min(own.max_runs - own.runs)).map(execution));
            let all = join_all(round.iter().map(|execution| session.execute(execution))).await;
            all.iter().flatten().for_each(|finished| self.count(at, finished));
            all.into_iter().try_for_each(|ended| ended.map(drop))?;
        }
        Ok(())
    }

    fn count(&mut self, at: usize, finished: &Finished) {
        let (tally, tests) = (&mut self.stored.tallies[at], &self.stored.bisection.tests);
        let has_run = finished.results().any(|result| result.outcome != Outcome::Skipped);
        let does_not_build =
            finished.records.iter().flat_map(|record| &record.failures).any(|own| own.category() == Category::Build);
        // A commit that fails before the test can run says nothing about the test.
        let has_tested = has_run || tests.is_empty() && !does_not_build;
        let evidence = match finished.ending {
            Ending::Interrupted => return,
            Ending::TimedOut => trial(&finished.records, true, tests, &Default::default()),
            Ending::Completed if has_tested => trial(&finished.records, false, tests, &Default::default()),
            _ => None,
        };
        match evidence {
            Some(trial) => (tally.fresh, tally.discards) = (tally.fresh + Rate::new(trial.failed.into(), 1), 0),
            None => tally.discards += if does_not_build { MOST_DISCARDS } else { 1 },
        }
        self.stored.bisection.runs += 1;
    }

    /// Puts what the runs so far say into the bisection. Gives the commit to run next, unless that is its verdict.
    fn weigh(&mut self) -> Option<usize> {
        let Stored { bisection: own, tallies, .. } = &mut self.stored;
        let (stored, fresh): (Vec<_>, Vec<_>) = tallies.iter().map(|tally| (tally.stored, tally.fresh)).unzip();
        let skipped = Vec::from_iter(tallies.iter().map(|tally| tally.discards >= MOST_DISCARDS));
        let belief = Belief::new(&stored, &fresh);
        let ((suspects, chance), next) = (belief.likeliest(&skipped), belief.most_telling(&skipped));
        let sum = |rates: &[Rate]| rates.iter().fold(Rate::default(), |sum, rate| sum + *rate);
        let (before, after, all) = (sum(&fresh[..*suspects.start()]), sum(&fresh[*suspects.end()..]), sum(&fresh));
        (own.suspects, own.confidence) =
            (self.commits[suspects].iter().map(|commit| commit.as_str().into()).collect(), chance);
        let (names, sure) = (
            text::first_few(own.suspects.iter().map(|id| text::short_commit(id).into()), "commit"),
            text::percent(chance),
        );
        let is_stuck = all.total == 0 && skipped.iter().filter(|is_skipped| **is_skipped).count() >= 4;
        let why = match &own.suspects[..] {
            [culprit] if chance >= CONFIDENCE => {
                own.summary = format!(
                    "Found {names}, with {sure} confidence. It failed in {before} runs before that commit, and in {after} from it on."
                );
                (own.verdict, own.culprit) = (Some(BisectionVerdict::Found), Some(culprit.clone()));
                return None;
            }
            _ if chance >= CONFIDENCE => {
                format!("the culprit is one of {names}, which cannot be told apart since they do not build or run")
            }
            _ if is_stuck || next.is_none() => {
                "no commit gives evidence: the setup fails, or the test does not run".into()
            }
            _ if belief.chance_of_nobody() >= CONFIDENCE => format!(
                "no commit seems to be to blame. It failed in {all} runs, no more often at the end than at the start"
            ),
            _ if own.runs >= own.max_runs => {
                format!("the runs are used up, and a higher --max-runs resumes. The likeliest is {names}, at {sure}")
            }
            _ => {
                own.summary = format!("After {}, the likeliest is {names}, at {sure}.", text::count(own.runs, "run"));
                return next;
            }
        };
        (own.verdict, own.summary) = (Some(BisectionVerdict::Inconclusive), format!("Inconclusive, since {why}."));
        None
    }
}
