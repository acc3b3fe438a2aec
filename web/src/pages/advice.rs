use analysis::{
    Advice, AdviceKind, AdviceState, Coverage, OpenQuestion,
    brief::Brief,
    patch::Patch,
    quarantine::Row,
    triage::{Activity, Cause, Stage},
    views::{Durations, GroupHistory, TestDetail},
};
use model::{Bisection, Verification, VerificationState};

use super::prelude::*;
use crate::{link::Link, reader::quoted};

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
    pub cause: &'a Cause,
    pub activity: &'a [Activity],
    /// Of the journal, as this page shows it.
    pub version: u64,
    /// The project's other causes that are open, or were merged into it.
    pub others: &'a [&'a Cause],
    /// Absent once the runs no longer call for it.
    pub advice: Option<&'a Advice>,
    pub patch: &'a Patch,
    /// Whether a suite of the config can put the advice to the test.
    pub can_be_verified: bool,
    pub can_be_bisected: bool,
    /// Where it takes a change of code.
    pub brief: Option<Brief>,
    /// Of its first test, from which the evidence is drawn.
    pub test: Option<&'a TestDetail>,
}

impl AdvicePage<'_> {
    fn durations(&self) -> Option<&Durations> {
        let (advice, all) = (self.advice.filter(|advice| advice.current_s.is_some())?, &self.test?.durations);
        let timed = all.iter().find(|own| own.step == advice.step && own.passes > 0);
        timed.or_else(|| all.iter().find(|own| own.step.is_none()))
    }

    /// Exactly those that the advice counts, which may be older than the window.
    fn runs(&self) -> Link<'_> {
        let until = Some(self.ui.get("until")).filter(|until| !until.is_empty());
        let runs = self.ui.plain("/runs").with("advice", self.cause.id).with("project", &self.cause.project);
        runs.with("days", analysis::Recommendations::DAYS).with_some("until", &until)
    }

    fn has_absorbed(&self, other: &Cause) -> bool {
        self.cause.merged.contains(&other.id)
    }

    fn groups(&self) -> Vec<&GroupHistory> {
        self.test.into_iter().flat_map(|test| &test.history).take(3).collect()
    }

    /// Each line's class, its text, and whether it ends with CR, which a browser keeps only as an entity.
    fn diff(&self) -> Vec<(&'static str, &str, bool)> {
        let class = |line: &str| match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@', ..] => "meta",
            [b'+', ..] => "added",
            [b'-', ..] => "removed",
            _ => "same",
        };
        let lines = self.patch.diff.split_terminator('\n');
        lines.map(|line| (class(line), line.strip_suffix('\r').unwrap_or(line), line.ends_with('\r'))).collect()
    }

    fn quarantine_command(&self, test: &model::Id) -> String {
        let project = self.ui.project(&self.cause.project).map(|project| format!(" --project {}", quoted(project)));
        self.ui.terminal.command(&format!("quarantine add {test} --reason flaky{}", project.unwrap_or_default()))
    }

    fn fix_command(&self) -> String {
        self.ui.terminal.command(&format!("fix {}", self.cause.id))
    }

    /// With what it takes to find the advice. Only the window's end changes which there is.
    fn command(&self, before: &str, after: &str) -> String {
        let until = self.ui.has("until").then(|| format!(" --until {}", quoted(self.ui.get("until"))));
        let project = self.ui.project(&self.cause.project).map(|project| format!(" --project {}", quoted(project)));
        let flags: String = until.into_iter().chain(project).collect();
        self.ui.terminal.command(&format!("{before} {}{after}{flags}", self.cause.id))
    }
}

#[derive(Template)]
#[template(path = "pages/verifications.html")]
pub struct Verifications<'a> {
    pub ui: &'a Ui,
    pub page: Paged<'a, Verification>,
    pub bisections: &'a [Bisection],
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

impl Quarantine<'_> {
    fn list_command(&self) -> String {
        let project = self.ui.has("project").then(|| format!(" --project {}", quoted(self.ui.get("project"))));
        self.ui.terminal.command(&format!("quarantine list --for ginkgo{}", project.unwrap_or_default()))
    }
}
