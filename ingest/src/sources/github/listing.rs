//! Lists the workflow runs of a window, a week at a time.
//!
//! A filtered listing stops at 1,000 results, so a stretch with more is halved. Stretches start at fixed moments, so
//! that their URLs are the same from sync to sync, and an unchanged one costs a conditional request.

use std::collections::BTreeMap;

use model::{Problem, Time, text};
use remote::github::{GitHub, Page};
use serde::{Deserialize, Serialize};

use super::{
    Options,
    wire::{RunPage, Workflow, WorkflowRun, names_workflow},
};
use crate::sources::{Error, Message, RunSender};

const WEEK_S: i64 = 7 * 86_400;
const RESULT_CAP: usize = 1000;
const MAX_PAGES: usize = 1000;
/// A window longer than this many weeks is listed in longer stretches.
const MAX_STRETCHES: i64 = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::sources) struct Slice {
    /// Of each page.
    etags: Vec<String>,
    pub(super) runs: Vec<u64>,
}

#[derive(Default)]
pub(super) struct Listed {
    /// By id, so oldest first. Those of unchanged slices are left out.
    pub(super) runs: BTreeMap<u64, WorkflowRun>,
    pub(super) slices: BTreeMap<String, Slice>,
}

pub(super) async fn list(
    sender: &RunSender,
    github: &GitHub,
    options: &Options,
    known: &BTreeMap<String, Slice>,
) -> Result<Listed, Error> {
    let (since, now) = (sender.since.timestamp(), sender.now.timestamp());
    let length = WEEK_S * (1 + (now - since).max(0) / WEEK_S / MAX_STRETCHES);
    let mut listed = Listed::default();
    for path in paths(github, options).await? {
        let mut stretches: Vec<_> = (since / length..=now / length).map(|n| (n * length, (n + 1) * length)).collect();
        while let Some((start, end)) = stretches.pop() {
            let stamp = |seconds| Time::from_timestamp(seconds, 0).unwrap_or_default().format("%Y-%m-%dT%H:%M:%SZ");
            let created = format!("{}..{}", stamp(start), stamp(end - 1));
            let (stretch, key) = (Stretch { github, path: &path, created: &created }, format!("{path} {created}"));
            if let Some(slice) = known.get(&key)
                && stretch.is_unchanged(slice).await?
            {
                listed.slices.insert(key, slice.clone());
                continue;
            }
            let Some((etags, runs)) = stretch.read(end - start > 1).await? else {
                let middle = start.midpoint(end);
                stretches.extend(
                    [(start, middle), (middle, end)].into_iter().filter(|(from, to)| *to > since && *from <= now),
                );
                continue;
            };
            if runs.len() >= RESULT_CAP && end - start == 1 {
                let what = format!("more than {RESULT_CAP} workflow runs in one second: only those are read");
                sender.send(Message::Problem(Problem::new(github.repository().as_str(), what))).await?;
            }
            let runs: Vec<_> = runs.into_iter().filter(|run| run.created_at >= sender.since).collect();
            listed.slices.insert(key, Slice { etags, runs: runs.iter().map(|run| run.id).collect() });
            listed.runs.extend(runs.into_iter().map(|run| (run.id, run)));
        }
    }
    Ok(listed)
}

pub(super) async fn paths(github: &GitHub, options: &Options) -> Result<Vec<String>, Error> {
    let (mut paths, mut workflows) = (Vec::new(), None::<Vec<Workflow>>);
    for wanted in &options.workflows {
        let all = match &workflows {
            Some(all) => all,
            None => workflows.insert(github.paged("actions/workflows", &[], Some("workflows")).await?),
        };
        let found: Vec<_> = all.iter().filter(|each| names_workflow(wanted, each.id, &each.name, &each.path)).collect();
        if found.is_empty() {
            let files = text::list(all.iter().take(30).filter_map(|each| each.path.rsplit('/').next()));
            return Err(Error::at(github.repository(), format_args!("has no workflow {wanted:?}. It has: {files}")));
        }
        paths.extend(found.iter().map(|workflow| format!("actions/workflows/{}/runs", workflow.id)));
    }
    Ok(if paths.is_empty() { vec!["actions/runs".into()] } else { paths })
}

struct Stretch<'a> {
    github: &'a GitHub,
    path: &'a str,
    created: &'a str,
}

impl Stretch<'_> {
    async fn page(&self, number: usize, etag: Option<&str>) -> Result<Page<RunPage>, Error> {
        let query = [("created", self.created), ("per_page", "100"), ("page", &number.to_string())];
        Ok(self.github.page(self.path, &query, etag).await?)
    }

    /// Each page holds the total count, so a new run changes them all.
    async fn is_unchanged(&self, slice: &Slice) -> Result<bool, Error> {
        for (etag, number) in slice.etags.iter().zip(1..) {
            if etag.is_empty() || self.page(number, Some(etag)).await?.body.is_some() {
                return Ok(false);
            }
        }
        Ok(!slice.etags.is_empty())
    }

    /// The pages' ETags and their runs. Nothing where there are too many, and it can be split.
    async fn read(&self, can_split: bool) -> Result<Option<(Vec<String>, Vec<WorkflowRun>)>, Error> {
        let (mut etags, mut runs) = (Vec::new(), Vec::new());
        for number in 1..=MAX_PAGES {
            let Page { body: Some(page), etag, has_next } = self.page(number, None).await? else { break };
            if page.total_count >= RESULT_CAP && can_split {
                return Ok(None);
            }
            etags.push(etag.unwrap_or_default());
            runs.extend(page.workflow_runs);
            if !has_next {
                break;
            }
        }
        Ok(Some((etags, runs)))
    }
}
