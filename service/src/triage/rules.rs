//! What holds for a while, whichever cause it meets: known issues, waivers and incidents.

use std::collections::BTreeSet;

use analysis::{
    Waiver,
    triage::{Act, KnownIssue, Matcher},
};
use chrono::{TimeDelta, Utc};
use ingest::normalize::Normalizer;
use model::{Filter, Id, Time, text};

use super::{Draft, Triage, expiry, in_days, of_tests::find_test, ticket_link};
use crate::{Error, Queries, Result, compute, queries::Freshness};

const KNOWN_ISSUE_DAYS: u32 = 30;
const MOST_WAIVER_DAYS: u32 = 90;
const LONGEST_INCIDENT: TimeDelta = TimeDelta::days(7);
const MAX_PATTERN: usize = 500;

impl Triage {
    pub fn matcher(cluster: Option<Id>, pattern: Option<String>) -> Result<Matcher> {
        match (cluster, pattern.map(|pattern| text::one_line(&pattern))) {
            (Some(cluster), None) => Ok(Matcher::Cluster(cluster)),
            (None, Some(pattern)) if pattern.chars().count() <= MAX_PATTERN => Ok(Matcher::Pattern(pattern)),
            (None, Some(_)) => Err(Error::Invalid(format!("a pattern may have at most {MAX_PATTERN} characters"))),
            _ => Err(Error::Invalid("give either a cluster or a pattern".into())),
        }
    }

    pub(super) async fn known_issue(
        &self,
        filter: &Filter,
        matcher: Matcher,
        ticket: &str,
        days: Option<u32>,
    ) -> Result<Draft> {
        let issue = KnownIssue {
            matcher: matcher.clone(),
            ticket: ticket_link(ticket)?,
            expires: in_days(expiry(days, KNOWN_ISSUE_DAYS)?),
        };
        let snapshot = self.queries.snapshots.get(&Filter::of(filter.project.as_deref()), Freshness::Exact).await?;
        let preview = compute(move || snapshot.analysis.preview(&matcher, Normalizer::is_vague)).await?;
        let (Some(first), None) = (preview.clusters.first(), &preview.refusal) else {
            return Err(Error::Invalid(preview.refusal.unwrap_or_default()));
        };
        let project = only(preview.clusters.iter().map(|each| each.project.clone()).collect())?;
        let (subject, title) = match &issue.matcher {
            Matcher::Cluster(cluster) => (*cluster, &first.example),
            Matcher::Pattern(pattern) => (Id::of(["pattern", pattern]), pattern),
        };
        Ok(Draft::new(&project, subject, &title.clone(), Act::KnownIssue(issue)))
    }

    pub(super) async fn waive(&self, filter: &Filter, failure: &str, branch: &str, until: Time) -> Result<Draft> {
        // Up to the end of the last day.
        if !(Utc::now()..=in_days(MOST_WAIVER_DAYS + 1)).contains(&until) {
            return Err(Error::Invalid(format!("a waiver must end in the future, within {MOST_WAIVER_DAYS} days")));
        }
        let filter = Filter::of(filter.project.as_deref());
        let snapshot = self.queries.snapshots.get(&filter, Freshness::Exact).await?;
        let (causes, _) = self.queries.all_causes(&snapshot, &filter, Freshness::Exact).await?;
        let (project, subject, title, footprint) =
            match failure.parse().ok().and_then(|id| Queries::find_cause(&causes, id).ok()) {
                Some(cause) => (cause.project.clone(), cause.id, cause.summary.clone(), Some(cause.footprint.clone())),
                None => {
                    let (wanted, branch) = (failure.to_owned(), branch.to_owned());
                    let of_test = move || {
                        let test = find_test(&snapshot, &wanted)?;
                        let footprint = snapshot.analysis.footprint_of_test(test.id, &branch);
                        Ok::<_, Error>((test.project.clone(), test.id, test.title(), footprint))
                    };
                    compute(of_test).await??
                }
            };
        let footprint = footprint.filter(|footprint| footprint.is_in(None, Some(branch)));
        let footprint = footprint.ok_or_else(|| Error::Invalid(format!("it has not failed on a branch {branch:?}")))?;
        Ok(Draft::new(&project, subject, &title, Act::Waive(Waiver { branch: branch.into(), until, footprint })))
    }

    pub(super) async fn incident(&self, filter: &Filter, since: Time, until: Time) -> Result<Draft> {
        let until = until.min(Utc::now());
        if since >= until || until - since > LONGEST_INCIDENT {
            let most = LONGEST_INCIDENT.num_days();
            return Err(Error::Invalid(format!(
                "an incident must have begun before it ended, in the past, and last at most {most} days"
            )));
        }
        let mut projects = self.queries.database.projects().await?;
        projects.retain(|project| filter.project.as_ref().is_none_or(|asked| asked == project));
        let subject = Id::of(["incident".into(), since.to_rfc3339(), until.to_rfc3339()]);
        Ok(Draft::new(&only(projects.into_iter().collect())?, subject, "Incident", Act::Incident { since, until }))
    }
}

fn only(mut projects: BTreeSet<String>) -> Result<String> {
    match (projects.pop_first(), projects.is_empty()) {
        (Some(project), true) => Ok(project),
        (Some(_), false) => Err(Error::Invalid("it would apply to several projects: name the project".into())),
        (None, _) => Err(Error::NotFound("that project has no runs".into())),
    }
}
