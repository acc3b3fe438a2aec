//! A verification under way. It is stored after every round, so that an interrupted one resumes.

use std::{num::NonZeroUsize, sync::Arc};

use analysis::{
    Rate,
    experiment::{Prior, targets_that, trial},
    sequential::{self, Finding},
};
use chrono::Utc;
use model::{Arm, Id, Outcome, Verification, VerificationState, VerificationVerdict};
use runner::{Checkout, Commit, Ending, Execution, Finished, Suite};

use super::{Executions, Experiment, Session, Side, pairs};
use crate::{
    Database, Error, Result, compute,
    verifications::{Stored, stay_alive},
};

pub(super) const WAITING: &str = "Waiting for a worker.";
const ARMS: [&str; 2] = ["baseline", "candidate"];
/// An arm that gives no evidence this often in a row will not start to.
const MAX_DISCARDS_IN_A_ROW: usize = 4;
/// What the outlook assumes where no history says how often the baseline fails.
const ASSUMED: Rate = Rate { count: 1, total: 4 };

pub struct Progress {
    pub(super) stored: Stored,
    pub(super) experiment: Experiment,
    pub(super) prior: Prior,
    discards_in_a_row: [usize; 2],
}

impl Progress {
    /// From the start, whatever was done before. Nothing is stored yet.
    pub async fn new(executions: &Executions, experiment: Experiment, max_runs: usize) -> Result<Self> {
        let prior = executions.prior(&experiment).await?;
        if experiment.against_history && prior.failures.count < 2 {
            let seen = prior.failures;
            return Err(Error::Invalid(format!(
                "the stored runs show failures in {seen}, too few to compare with: run a baseline too"
            )));
        }
        let normalizer = executions.recorder.normalizer();
        let arm = |side: &Side| {
            // With its name, by which the redaction knows a secret.
            let redacted = |(key, value): (String, String)| {
                let value = normalizer
                    .redact(&format!("{key}={value}"))
                    .strip_prefix(&format!("{key}="))
                    .unwrap_or_default()
                    .to_owned();
                (key, value)
            };
            Arm { settings: side.describe().into_iter().map(redacted).collect(), ..Arm::default() }
        };
        let (now, rate) = (Utc::now(), if prior.failures.count > 0 { prior.failures } else { ASSUMED });
        let mut verification = Verification {
            id: Id::default(),
            project: experiment.project.clone(),
            suite: experiment.suite.clone(),
            state: VerificationState::Queued,
            verdict: None,
            baseline: arm(&experiment.baseline),
            candidate: arm(&experiment.candidate),
            against_history: experiment.against_history,
            tests: experiment.tests.clone(),
            recommendation: experiment.recommendation,
            expected_runs: match experiment.against_history {
                true => sequential::expected_runs_against_history(rate),
                false => sequential::expected_paired_runs(rate),
            },
            max_runs,
            run_ids: Vec::new(),
            summary: WAITING.into(),
            created: now,
            updated: now,
        };
        if experiment.against_history {
            (verification.baseline.failed, verification.baseline.runs) = (prior.failures.count, prior.failures.total);
        }
        Ok(Self { stored: Stored::new(verification), experiment, prior, discards_in_a_row: [0; 2] })
    }

    /// Takes up the same experiment where it has no verdict yet, or ran out of runs and is now given more.
    pub async fn resume_or_start(
        executions: &Executions,
        experiment: Experiment,
        commit: Option<&Commit>,
        max_runs: usize,
    ) -> Result<Self> {
        let key = Id::of([serde_json::to_string(&experiment)?.as_str(), commit.map_or("", Commit::as_str)]);
        let mut earlier = executions.queries.database.all::<Stored>(Some(&experiment.project)).await?;
        earlier.retain(|stored| stored.key == key);
        let can_go_on = |Stored { verification, .. }: &Stored| match verification.verdict {
            None => true,
            Some(verdict) => verdict == VerificationVerdict::Inconclusive && max_runs > verification.max_runs,
        };
        let mut progress = Self::new(executions, experiment, max_runs).await?;
        // Two who ask at the same moment see the same earlier ones, and so start the same verification.
        progress.stored.verification.id = Id::of([key.to_string(), earlier.len().to_string()]);
        if let Some(stored) = earlier.into_iter().max_by_key(|stored| stored.verification.created).filter(can_go_on) {
            progress.stored =
                Stored { verification: Verification { max_runs, verdict: None, ..stored.verification }, ..stored };
        }
        progress.stored.key = key;
        Ok(progress)
    }

    pub(super) fn verification(&self) -> &Verification {
        &self.stored.verification
    }

    /// Marks it as waiting, and names its order. The name stays while it waits or runs, so asking twice queues it once.
    pub(super) async fn await_worker(&mut self, database: &Database) -> Result<String> {
        let Stored { verification, orders, .. } = &mut self.stored;
        if *orders == 0 || !matches!(verification.state, VerificationState::Queued | VerificationState::Running) {
            (verification.state, verification.summary) = (VerificationState::Queued, WAITING.into());
            *orders += 1;
            self.stored.save(database).await?;
        }
        Ok(format!("verification/{}/{}", self.verification().id, self.stored.orders))
    }

    pub fn first_round(&self, suite: &Arc<Suite>, checkout: &Checkout) -> Vec<Execution> {
        let cells = self.experiment.baseline.settings.cells(suite).len();
        self.schedule(self.arms().len() * cells)
            .into_iter()
            .map(|(arm, nth)| self.execution(suite, arm, nth, checkout))
            .collect()
    }

    fn arms(&self) -> std::ops::Range<usize> {
        usize::from(self.experiment.against_history)..2
    }

    fn arm(&mut self, arm: usize) -> &mut Arm {
        if arm == 0 { &mut self.stored.verification.baseline } else { &mut self.stored.verification.candidate }
    }

    pub(super) fn spent(&self) -> usize {
        let Verification { baseline, candidate, .. } = self.verification();
        self.stored.trials.iter().map(Vec::len).sum::<usize>() + baseline.discarded + candidate.discarded
    }

    /// The arm, and the number of the pair, of each of the next executions. The arm that is behind goes first, and
    /// otherwise they take turns at going first, so that a drift favours neither.
    fn schedule(&self, count: usize) -> Vec<(usize, usize)> {
        let mut done = self.stored.trials.each_ref().map(Vec::len);
        let next = |_| {
            let arm = self.arms().min_by_key(|arm| (done[*arm], (arm + done[*arm]) % 2)).unwrap_or(1);
            done[arm] += 1;
            (arm, done[arm] - 1)
        };
        (0..count).map(next).collect()
    }

    fn execution(&self, suite: &Arc<Suite>, arm: usize, nth: usize, checkout: &Checkout) -> Execution {
        let settings = &[&self.experiment.baseline, &self.experiment.candidate][arm].settings;
        let mut cells = settings.cells(suite);
        let cell = cells.swap_remove(nth % cells.len());
        let mut execution = Execution::new(&self.experiment.suite, suite.clone(), cell, settings, checkout.clone());
        execution.labels.insert("arm".into(), ARMS[arm].into());
        execution.labels.insert(Verification::DIMENSION.into(), self.verification().id.to_string());
        execution.tests.clone_from(&self.experiment.tests);
        execution
    }

    pub(super) fn finding(&self) -> Finding {
        let ([baseline, candidate], history) = (&self.stored.trials, &self.verification().baseline);
        match self.experiment.against_history {
            true => sequential::against_history(Rate::new(history.failed, history.runs), candidate),
            false => sequential::paired(baseline, candidate),
        }
    }

    /// Why it should go no further without a finding.
    pub(super) fn dead_end(&self) -> Option<String> {
        let ([baseline, candidate], left) =
            (&self.stored.trials, self.verification().max_runs.saturating_sub(self.spent()));
        let pairs_left = (left + baseline.len().abs_diff(candidate.len())) / 2;
        let stuck = self.arms().find(|arm| self.discards_in_a_row[*arm] >= MAX_DISCARDS_IN_A_ROW);
        match stuck {
            Some(arm) => Some(format!(
                "the {} gave no evidence {MAX_DISCARDS_IN_A_ROW} times in a row: its setup fails, or the test does not run",
                ARMS[arm]
            )),
            None if left == 0 => Some("the runs are used up, and a higher --max-runs resumes".into()),
            None if !self.experiment.against_history
                && !sequential::can_still_improve(baseline, candidate, pairs_left) =>
            {
                Some("the runs that are left could not confirm it, and a higher --max-runs resumes".into())
            }
            None => None,
        }
    }

    pub async fn drive(&mut self, session: &Session<'_>, parallel: NonZeroUsize) -> Result<Verification> {
        let busy = "this verification is running already, in another process";
        let _only_one =
            session.runner.home.try_lock(&self.stored.key.to_string())?.ok_or_else(|| Error::Blocked(busy.into()))?;
        let id = self.verification().id;
        let ended = tokio::select! {
            ended = self.run_rounds(session, parallel) => ended,
            never = stay_alive(&session.executions.queries.database, id) => match never {},
        };
        self.conclude();
        self.stored.save(&session.executions.queries.database).await?;
        let verification = self.verification().clone();
        if let Some((advice, _)) = verification.recommendation.zip(verification.verdict) {
            session
                .executions
                .queries
                .decisions
                .record_verification(&verification.project, advice, verification.summary.clone())
                .await?;
        }
        ended.map(|()| verification)
    }

    async fn run_rounds(&mut self, session: &Session<'_>, parallel: NonZeroUsize) -> Result<()> {
        let (suite, home) = (session.executions.suite(&self.experiment.suite)?, session.runner.home.clone());
        let (planned, experiment) = (suite.clone(), self.experiment.clone());
        let prepare = move |side: &Side| {
            Checkout::prepare(&home, &planned, side.commit.as_ref().or(experiment.commit.as_ref()), &side.diff)
        };
        let checkouts =
            compute(move || Ok::<_, Error>([prepare(&experiment.baseline)?, prepare(&experiment.candidate)?]))
                .await??;

        self.stored.verification.state = VerificationState::Running;
        while self.finding() == Finding::Open && self.dead_end().is_none() && !session.must_stop() {
            self.stored.verification.summary = format!("Running: {}.", self.counts());
            self.stored.save(&session.executions.queries.database).await?;
            let round = self.schedule(parallel.get().min(self.verification().max_runs - self.spent()));
            let executions: Vec<_> =
                round.iter().map(|&(arm, nth)| self.execution(&suite, arm, nth, &checkouts[arm])).collect();
            // In the order that they were started: failures often end sooner or later than passes do.
            let all =
                futures_util::future::join_all(executions.iter().map(|execution| session.execute(execution))).await;
            for (((arm, _), execution), ended) in round.into_iter().zip(&executions).zip(&all) {
                if let Ok(finished) = ended {
                    self.count(arm, execution, finished);
                }
            }
            all.into_iter().try_for_each(|ended| ended.map(drop))?;
        }
        Ok(())
    }

    fn count(&mut self, arm: usize, execution: &Execution, finished: &Finished) {
        self.stored.verification.run_ids.extend(finished.records.iter().map(|record| record.run.id()));
        let Experiment { tests, baseline, candidate, against_history, .. } = &self.experiment;
        let is_shared = |key: &String| {
            key != "region" && [baseline, candidate].iter().all(|side| !side.settings.matrix.contains_key(key))
        };
        let cell = execution.cell.clone().into_iter().filter(|(key, _)| is_shared(key)).collect();
        let suspects = self.stored.suspects.entry(pairs(&cell).unwrap_or_default()).or_default();
        suspects.extend(targets_that(&finished.records, tests, &[Outcome::Failed, Outcome::Retried]));
        // Skipping the one test that fails cures nothing.
        let ran_them = suspects.is_subset(&targets_that(&finished.records, tests, &[Outcome::Passed]));
        // Beside a baseline, other failures are compared with its own. Without one, only history can excuse them.
        let known = if *against_history { &self.prior.known } else { &Default::default() };
        let has_run = matches!(finished.ending, Ending::Completed | Ending::TimedOut);
        let evidence = trial(&finished.records, finished.ending == Ending::TimedOut, tests, known);
        match evidence.filter(|trial| has_run && (trial.failed || ran_them)) {
            Some(trial) => {
                self.arm(arm).runs += 1;
                self.arm(arm).failed += usize::from(trial.failed);
                self.stored.trials[arm].push(trial);
                self.discards_in_a_row[arm] = 0;
            }
            None if finished.ending == Ending::Interrupted => {}
            None => {
                self.arm(arm).discarded += 1;
                self.discards_in_a_row[arm] += 1;
            }
        }
    }
}
