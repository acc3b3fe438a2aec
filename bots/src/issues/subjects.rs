//! What gets one issue: the tests and jobs that fail for one cause.

use analysis::{
    tracking::{Finding, State},
    triage::{Cause, Stage},
};
use model::Id;

pub(super) struct Subject<'a> {
    /// The issue goes by its name and its id.
    pub(super) lead: Finding,
    pub(super) others: Vec<Finding>,
    pub(super) cause: Option<&'a Cause>,
}

impl<'a> Subject<'a> {
    /// `issue_of` says whether the issue of a test or a job is open, where it has one. An open one is always kept up.
    pub(super) fn gather(
        mut findings: Vec<Finding>,
        causes: &'a [Cause],
        branch: &str,
        issue_of: impl Fn(Id) -> Option<bool>,
    ) -> Vec<Self> {
        findings.sort_by_key(|finding| std::cmp::Reverse(issue_of(finding.subject)));
        let mut subjects: Vec<Self> = Vec::new();
        for finding in findings {
            let is_about = |cause: &&Cause| match finding.test_id {
                Some(test) => cause.footprint.has_test(test),
                None => cause.footprint.fails_job(&finding.name, branch),
            };
            let of_it = || causes.iter().filter(|cause| cause.stage != Stage::Merged).filter(is_about);
            let cause = of_it().find(|cause| cause.stage.is_open()).or_else(|| of_it().next());
            let may_join = cause.is_some() && finding.state != State::Fixed && issue_of(finding.subject) != Some(true);
            let is_same =
                |own: &&mut Self| own.cause.map(|c| c.id) == cause.map(|c| c.id) && own.lead.state != State::Fixed;
            match subjects.iter_mut().find(is_same).filter(|_| may_join) {
                Some(subject) => subject.others.push(finding),
                None => subjects.push(Self { lead: finding, others: Vec::new(), cause }),
            }
        }
        subjects
    }

    pub(super) fn is_at(&self, stage: Stage) -> bool {
        self.cause.is_some_and(|cause| cause.stage == stage)
    }

    /// Not where people have a ticket for it already, or have said that they will do nothing.
    pub(super) fn calls_for_issue(&self) -> bool {
        self.lead.state != State::Fixed
            && !self.is_at(Stage::Dismissed)
            && self.cause.is_none_or(|cause| cause.ticket.is_none())
    }
}
