//! A verification in words: what to expect of it, and what it found.

use analysis::{Rate, sequential::Finding};
use model::{Verification, VerificationState, VerificationVerdict, text};

use super::Progress;

impl Progress {
    /// How many runs and hours to expect.
    pub fn outlook(&self) -> String {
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

    pub(super) fn counts(&self) -> String {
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

    pub(super) fn conclude(&mut self) {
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
