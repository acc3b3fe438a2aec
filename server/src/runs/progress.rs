//! A verification under way. It is stored after every round, so that an interrupted one resumes.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
    sync::Arc,
};

use analysis::{
    Rate,
    sequential::{self, Finding, Trial},
};
use anyhow::{Context, Result};
use chrono::Utc;
use model::{Arm, Id, Outcome, Verification, VerificationState, VerificationVerdict, text};
use runner::{Checkout, Ending, Execution, Finished, Suite, Worktree};
use serde::{Deserialize, Serialize};

use super::{
    experiment::{Experiment, Prior, Side},
    session::Session,
    trials,
};
use crate::{
    app::App,
    ask::{Refusal, compute},
};

const ARMS: [&str; 2] = ["baseline", "candidate"];
/// An arm that gives no evidence this often in a row will not start to.
const MAX_DISCARDS_IN_A_ROW: usize = 4;
/// What the outlook assumes where no history says how often the baseline fails.
const ASSUMED: Rate = Rate { count: 1, total: 4 };

#[derive(Serialize, Deserialize)]
struct Stored {
    verification: Verification,
    /// Equal for the same experiment on the same commit.
    key: Id,
    /// Of the baseline, and of the candidate.
    trials: [Vec<Trial>; 2],
    /// The targets that have failed, by the matrix values that both arms share. A pass must have run them.
    #[serde(default)]
    suspects: BTreeMap<String, BTreeSet<Id>>,
}

impl store::Document for Stored {
    const KIND: &'static str = "verification";
}

impl App {
    /// Newest first.
    pub(crate) async fn verifications(&self, project: Option<&str>) -> Result<Vec<Verification>> {
        let mut all: Vec<_> =
            self.store().await?.all(project).await?.into_iter().map(|stored: Stored| stored.verification).collect();
        all.sort_by_key(|verification| std::cmp::Reverse(verification.created));
        Ok(all)
    }
}

pub(super) struct Progress {
    stored: Stored,
    experiment: Experiment,
    prior: Prior,
    discards_in_a_row: [usize; 2],
}

impl Progress {
    pub(super) fn new(app: &App, experiment: Experiment, prior: Prior, max_runs: usize) -> Result<Self> {
        if experiment.against_history && prior.failures.count < 2 {
            let seen = prior.failures;
            return Err(Refusal::Invalid(format!(
                "the stored runs show failures in {seen}, too few to compare with: run a baseline too"
            ))
            .into());
        }
        let normalizer = app.normalizer();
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
            id: Id::from_bits(rand::random()),
            project: experiment.project.clone(),
            suite: experiment.suite.clone(),
            state: VerificationState::Queued,
            verdict: None,
            baseline: arm(&experiment.baseline),
            candidate: arm(&experiment.candidate),
            against_history: experiment.against_history,
            tests: experiment.tests.clone(),
            recommendation: experiment.recommendation,
            expected_runs: sequential::expected_runs(rate, experiment.against_history),
            max_runs,
            run_ids: Vec::new(),
            summary: "Waiting for a worker.".into(),
            created: now,
            updated: now,
        };
        if experiment.against_history {
            (verification.baseline.failed, verification.baseline.runs) = (prior.failures.count, prior.failures.total);
        }
        Ok(Self {
            stored: Stored { verification, key: Id::default(), trials: Default::default(), suspects: BTreeMap::new() },
            experiment,
            prior,
            discards_in_a_row: [0; 2],
        })
    }

    /// Takes up the same experiment where it has no verdict yet, or ran out of runs and is now given more.
    pub(super) async fn resume_or_start(
        app: &Arc<App>,
        experiment: Experiment,
        commit: Option<&str>,
        max_runs: usize,
    ) -> Result<Self> {
        let key = Id::of([serde_json::to_string(&experiment)?.as_str(), commit.unwrap_or_default()]);
        let earlier = app
            .store()
            .await?
            .all::<Stored>(Some(&experiment.project))
            .await?
            .into_iter()
            .filter(|stored| stored.key == key);
        let can_go_on = |Stored { verification, .. }: &Stored| match verification.verdict {
            None => true,
            Some(verdict) => verdict == VerificationVerdict::Inconclusive && max_runs > verification.max_runs,
        };
        let prior = app.prior(&experiment).await?;
        let mut progress = Self::new(app, experiment, prior, max_runs)?;
        if let Some(stored) = earlier.max_by_key(|stored| stored.verification.created).filter(can_go_on) {
            progress.stored =
                Stored { verification: Verification { max_runs, verdict: None, ..stored.verification }, ..stored };
        }
        progress.stored.key = key;
        Ok(progress)
    }

    pub(super) fn verification(&self) -> &Verification {
        &self.stored.verification
    }

    pub(super) fn pin(&mut self, commit: String) {
        self.experiment.commit = Some(commit);
    }

    pub(super) async fn save(&mut self, app: &App) -> Result<()> {
        self.stored.verification.updated = Utc::now();
        let Verification { project, id, .. } = &self.stored.verification;
        Ok(app.store().await?.put(project, &id.to_string(), &self.stored).await?)
    }

    /// How many runs and hours to expect.
    pub(super) fn outlook(&self) -> String {
        let Verification { expected_runs, max_runs, against_history, .. } = *self.verification();
        let basis = match self.prior.failures {
            Rate { count: 0, .. } => "No stored run shows the failure. If it strikes one run in four".into(),
            seen => format!("It has failed in {seen} stored runs. At that rate"),
        };
        let time = |runs: usize| self.prior.duration_s.map(|seconds| text::duration(seconds * runs as f64));
        let [likely, most] = [expected_runs, max_runs]
            .map(|runs| time(runs).map_or(String::new(), |time| format!(" ({time} of CI time)")));
        let mut outlook = format!(
            "{basis}, a full cure takes about {}{likely} to confirm. It stops at {max_runs}{most}.",
            text::count(expected_runs, "run")
        );
        let more = [
            (self.prior.duration_s.is_none(), " No stored run of its job says how long one takes.".to_owned()),
            (expected_runs > max_runs, " That is likely too few: raise --max-runs.".into()),
            (
                against_history,
                " History is a weaker baseline than fresh runs, since the cloud may have changed.".into(),
            ),
            (self.spent() > 0, format!(" Resuming after {}.", text::count(self.spent(), "run"))),
        ];
        outlook.extend(more.into_iter().filter_map(|(applies, sentence)| applies.then_some(sentence)));
        outlook
    }

    pub(super) fn first_round(&self, suite: &Arc<Suite>, checkout: &Checkout) -> Vec<Execution> {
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

    fn spent(&self) -> usize {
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
        let labels =
            [("arm".into(), ARMS[arm].into()), (Verification::DIMENSION.into(), self.verification().id.to_string())]
                .into();
        Execution {
            labels,
            tests: self.experiment.tests.clone(),
            ..Execution::new(&self.experiment.suite, suite.clone(), cell, settings, checkout.clone())
        }
    }

    fn finding(&self) -> Finding {
        let ([baseline, candidate], history) = (&self.stored.trials, &self.verification().baseline);
        match self.experiment.against_history {
            true => sequential::against_history(Rate::new(history.failed, history.runs), candidate),
            false => sequential::paired(baseline, candidate),
        }
    }

    /// Why it should go no further without a finding.
    fn dead_end(&self) -> Option<String> {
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

    pub(super) async fn drive(&mut self, session: &Session, parallel: NonZeroUsize) -> Result<Verification> {
        let busy = "this verification is running already, in another process";
        let _only_one = session.runner.home.try_lock(&self.stored.key.to_string())?.context(busy)?;
        let ended = self.run_rounds(session, parallel).await;
        self.conclude();
        self.save(&session.app).await?;
        let verification = self.verification().clone();
        if let Some((advice, _)) = verification.recommendation.zip(verification.verdict) {
            session.app.record_verification(&verification.project, advice, verification.summary.clone()).await?;
        }
        ended.map(|()| verification)
    }

    async fn run_rounds(&mut self, session: &Session, parallel: NonZeroUsize) -> Result<()> {
        let (suite, home) = (session.app.suite(&self.experiment.suite)?, session.runner.home.clone());
        let (commit, diff) = (self.experiment.commit.clone(), self.experiment.candidate.diff.clone());
        let present = Checkout::present(&home);
        let present = Checkout { commit: commit.clone().or(present.commit), ..present };
        let scratch = commit.filter(|_| suite.is_local());
        let worktrees = compute(move || {
            scratch
                .map(|commit| anyhow::Ok([Worktree::at(&home, &commit, "")?, Worktree::at(&home, &commit, &diff)?]))
                .transpose()
        })
        .await??;
        let checkouts =
            worktrees.as_ref().map_or([&present, &present], |both| both.each_ref().map(|worktree| &worktree.checkout));

        self.stored.verification.state = VerificationState::Running;
        while self.finding() == Finding::Open && self.dead_end().is_none() && !session.must_stop() {
            self.stored.verification.summary = format!("Running: {}.", self.counts());
            self.save(&session.app).await?;
            let round = self.schedule(parallel.get().min(self.verification().max_runs - self.spent()));
            let executions: Vec<_> =
                round.iter().map(|&(arm, nth)| self.execution(&suite, arm, nth, checkouts[arm])).collect();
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
        let cell: Vec<_> = execution.cell.iter().filter(|(key, _)| is_shared(key)).collect();
        let suspects = self.stored.suspects.entry(format!("{cell:?}")).or_default();
        suspects.extend(trials::targets_that(finished, tests, &[Outcome::Failed, Outcome::Retried]));
        // Skipping the one test that fails cures nothing.
        let ran_them = suspects.is_subset(&trials::targets_that(finished, tests, &[Outcome::Passed]));
        // Beside a baseline, other failures are compared with its own. Without one, only history can excuse them.
        let known = if *against_history { &self.prior.known } else { &Default::default() };
        match trials::trial(finished, tests, known).filter(|trial| trial.failed || ran_them) {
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

    fn counts(&self) -> String {
        let Verification { baseline, candidate, against_history, .. } = self.verification();
        let [before, after] = [baseline, candidate].map(|arm| Rate::new(arm.failed, arm.runs));
        let discarded = baseline.discarded + candidate.discarded;
        let aside = if discarded > 0 {
            format!("; {} gave no evidence", text::count(discarded, "other run"))
        } else {
            String::new()
        };
        format!(
            "the candidate failed in {after} runs, and {} in {before}{aside}",
            if *against_history { "stored history" } else { "the baseline" }
        )
    }

    fn conclude(&mut self) {
        let counts = self.counts();
        let (verdict, mut summary) = match (self.finding(), self.dead_end()) {
            (Finding::Improved, _) => (Some(VerificationVerdict::Improved), format!("Improved: {counts}.")),
            (Finding::NoGain, _) => {
                (Some(VerificationVerdict::NotImproved), format!("Not improved: {counts}. A large gain is ruled out."))
            }
            (Finding::BringsAnother, _) => (
                Some(VerificationVerdict::NotImproved),
                format!("Not improved: other tests fail more with the candidate. In what was verified, {counts}."),
            ),
            (Finding::Open, Some(why)) => {
                (Some(VerificationVerdict::Inconclusive), format!("Inconclusive, since {why}. So far {counts}."))
            }
            (Finding::Open, None) => (None, format!("Interrupted, and the same request resumes it. So far {counts}.")),
        };
        let troubled = self.stored.trials[1].iter().filter(|trial| !trial.other_failures.is_empty()).count();
        if troubled > 0 && self.finding() != Finding::BringsAnother {
            summary += &format!(" In {} of the candidate something else failed too.", text::count(troubled, "run"));
        }
        if self.experiment.against_history {
            summary += " This is weaker than a comparison with fresh baseline runs.";
        }
        let state = if verdict.is_some() { VerificationState::Finished } else { VerificationState::Interrupted };
        let verification = &mut self.stored.verification;
        (verification.verdict, verification.summary, verification.state) = (verdict, summary, state);
    }
}
