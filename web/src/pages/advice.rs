use analysis::{
    Advice, AdviceKind, AdviceState, Coverage, OpenQuestion,
    patch::Patch,
    quarantine::Row,
    views::{DimensionRate, Durations, GroupHistory, TestDetail},
};
use model::{Verification, VerificationState};

use super::prelude::*;

#[derive(Template)]
#[template(path = "pages/advice_list.html")]
pub struct AdviceList<'a> {
    pub ui: &'a Ui,
    pub page: Paged<'a, Advice>,
    pub open: usize,
    pub total: usize,
    /// Of the pieces on this page.
    pub coverage: Coverage,
    pub questions: &'a [OpenQuestion],
}

#[derive(Template)]
#[template(path = "pages/advice.html")]
pub struct AdvicePage<'a> {
    pub ui: &'a Ui,
    pub advice: &'a Advice,
    pub patch: &'a Patch,
    /// Of its first test, from which the evidence is drawn.
    pub test: Option<&'a TestDetail>,
}

impl AdvicePage<'_> {
    fn durations(&self) -> Option<&Durations> {
        let all = &self.test.filter(|_| self.advice.current_s.is_some())?.durations;
        let timed = all.iter().find(|own| own.step == self.advice.step && own.passes > 0);
        timed.or_else(|| all.iter().find(|own| own.step.is_none()))
    }

    /// By the dimension that the advice turns on.
    fn rates(&self) -> Vec<&DimensionRate> {
        let dimension = match self.advice.kind {
            AdviceKind::AvoidRegion | AdviceKind::AlignRegions => "region",
            _ if self.advice.reason == analysis::Reason::MaskedCause => "region",
            _ => "branch",
        };
        self.test.into_iter().flat_map(|test| &test.rates).filter(|rate| rate.dimension == dimension).collect()
    }

    fn groups(&self) -> Vec<&GroupHistory> {
        self.test.into_iter().flat_map(|test| &test.history).take(3).collect()
    }

    /// Each line with its class.
    fn diff(&self) -> Vec<(&'static str, &str)> {
        let class = |line: &str| match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@', ..] => "meta",
            [b'+', ..] => "added",
            [b'-', ..] => "removed",
            _ => "same",
        };
        self.patch.diff.split_inclusive('\n').map(|line| (class(line), line)).collect()
    }

    /// The filters as flags, since another window may not have the advice.
    fn flags(&self) -> String {
        let quoted = |value: &str| match value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/=".contains(c)) {
            true => value.to_owned(),
            false => format!("'{}'", model::text::one_line(value).replace('\'', "'\\''")),
        };
        self.ui.to("").params.iter().map(|(name, value)| format!(" --{name}={}", quoted(value))).collect()
    }
}

#[derive(Template)]
#[template(path = "pages/verifications.html")]
pub struct Verifications<'a> {
    pub ui: &'a Ui,
    pub page: Paged<'a, Verification>,
}

impl Verifications<'_> {
    fn arms<'v>(&self, verification: &'v Verification) -> [(&'static str, &'v model::Arm); 2] {
        [("Baseline", &verification.baseline), ("Candidate", &verification.candidate)]
    }

    fn rate(&self, arm: &model::Arm) -> analysis::Rate {
        analysis::Rate::new(arm.failed, arm.runs)
    }

    fn made(&self, verification: &Verification) -> usize {
        let arms = [&verification.candidate]
            .into_iter()
            .chain((!verification.against_history).then_some(&verification.baseline));
        arms.map(|arm| arm.runs + arm.discarded).sum()
    }
}

#[derive(Template)]
#[template(path = "pages/quarantine.html")]
pub struct Quarantine<'a> {
    pub ui: &'a Ui,
    pub page: Paged<'a, Row>,
}
