//! Every read-only question. The JSON of each is that of the command which asks the same.

use std::sync::{Arc, LazyLock};

use analysis::{
    Advice, AdviceState, Change, Comparison, Coverage, Explanation, FailureRow, GroupRow, Health, OpenQuestion,
    RegionCoverage, RegionRow, RunRow, SuiteRow, TestRow,
    patch::Patch,
    quarantine,
    views::{ClusterDetail, Day, Facets, Grid, RunDetail, SkuRow, TestDetail},
};
use anyhow::Result;
use futures_util::{FutureExt, future::BoxFuture};
use model::Verification;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    answer::Answer,
    openapi::{Schemas, array_of, reference_to},
    parameter::*,
};
use crate::{
    ask::{Freshness, Snapshot, skip_list},
    http::{
        Asked, Params, Service,
        asked::{GRID_COLUMNS, MAX_BRANCHES, not_in_window},
        params::invalid,
    },
};

pub(crate) struct Question {
    /// Of its operation and of its tool.
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) parameters: Vec<Parameter>,
    /// Below `/api/v1`.
    pub(super) path: &'static str,
    pub(super) schema: fn(&mut Schemas) -> Value,
    answer: Box<dyn Fn(Asked) -> BoxFuture<'static, Result<Answer>> + Send + Sync>,
}

#[derive(Serialize, ToSchema)]
struct BranchRow {
    project: String,
    #[serde(flatten)]
    health: Health,
}

impl Question {
    fn new<F: Future<Output = Result<Answer>> + Send + 'static>(
        (name, path, about): (&'static str, &'static str, &'static str),
        schema: fn(&mut Schemas) -> Value,
        groups: &[&[Parameter]],
        answer: fn(Asked) -> F,
    ) -> Self {
        let mut parameters: Vec<Parameter> = Vec::new();
        for parameter in groups.concat() {
            if parameters.iter().all(|earlier| earlier.name != parameter.name) {
                parameters.push(parameter);
            }
        }
        Self { name, about, parameters, path, schema, answer: Box::new(move |asked| answer(asked).boxed()) }
    }

    /// A misspelt filter is refused, since ignoring it would answer another question.
    pub(crate) async fn ask(&self, service: Arc<Service>, params: Params) -> Result<Answer> {
        for (at, (name, _)) in params.pairs().iter().enumerate() {
            if !self.takes(name) {
                let known: Vec<_> = self.parameters.iter().map(|parameter| parameter.name).collect();
                return Err(invalid(name, format!("this question takes only {}", known.join(", "))));
            }
            if name != "dim" && params.pairs()[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(invalid(name, "it is given twice"));
            }
        }
        (self.answer)(Asked::new(service, params).await?).await
    }

    pub(crate) fn takes(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.name == name)
    }
}

pub(crate) fn questions() -> &'static [Question] {
    static QUESTIONS: LazyLock<Vec<Question>> = LazyLock::new(|| {
        [about_tests(), about_groups(), about_failures(), about_advice(), about_verdicts()]
            .into_iter()
            .flatten()
            .collect()
    });
    &QUESTIONS
}

/// A question that one of the snapshot's tables answers as it is.
async fn table<R: Serialize + 'static>(asked: Asked, rows: fn(&Snapshot) -> Result<Arc<Vec<R>>>) -> Result<Answer> {
    asked.look(move |snapshot, params| Answer::list(&rows(snapshot)?, params)).await
}

fn about_tests() -> Vec<Question> {
    vec![
        Question::new(
            ("tests", "/tests", "Each test's status and flake rate, the worst first"),
            array_of::<TestRow>,
            &[TESTS, FILTERS, LIST],
            |asked| {
                asked.look(|snapshot, params| Answer::list(&snapshot.catalog().select(&params.test_query()?), params))
            },
        ),
        Question::new(
            ("test", "/tests/{id}", "One test's history, causes of failure, rates by dimension, durations and advice"),
            reference_to::<TestDetail>,
            &[ID, FILTERS],
            |asked| async move { Answer::one(&asked.test(asked.params.subject()?).await?) },
        ),
        Question::new(
            ("grid", "/grid", "The results of a page of tests in the newest 50 runs of their jobs"),
            reference_to::<Grid>,
            &[TESTS, FILTERS, LIST],
            |asked| {
                asked.look(|snapshot, params| {
                    let grid = |tests: &[&TestRow]| snapshot.analysis.grid(&snapshot.index(), tests, GRID_COLUMNS);
                    Answer::made_of(&snapshot.catalog().select(&params.test_query()?), params, grid, Grid::results)
                })
            },
        ),
        Question::new(
            ("changes", "/changes", "When tests began to fail, to flake or to slow down, the newest first"),
            array_of::<Change>,
            &[FILTERS, LIST],
            |asked| table(asked, |snapshot| Ok(snapshot.changes())),
        ),
        Question::new(
            ("quarantine", "/quarantine", "The flaky tests that CI skips for a while"),
            array_of::<quarantine::Row>,
            &[RUNNER, PROJECT, LIST],
            |asked| async move {
                let rows = asked.quarantine().await?;
                let listed = Answer::list(&rows, &asked.params)?;
                let Some(runner) = asked.params.choice::<quarantine::Runner>("for")? else { return Ok(listed) };
                Ok(Answer::text(skip_list(runner, &rows)))
            },
        ),
    ]
}

fn about_groups() -> Vec<Question> {
    vec![
        Question::new(
            ("suites", "/suites", "The share of each suite's runs in which something flaked"),
            array_of::<SuiteRow>,
            &[FILTERS, LIST],
            |asked| table(asked, Snapshot::suite_rows),
        ),
        Question::new(
            ("regions", "/regions", "Flake rates for each region and suite"),
            array_of::<RegionRow>,
            &[FILTERS, LIST],
            |asked| table(asked, Snapshot::region_rows),
        ),
        Question::new(
            ("region_coverage", "/regions/coverage", "How many results have a known region"),
            reference_to::<RegionCoverage>,
            &[FILTERS],
            |asked| asked.look(|snapshot, _| Answer::one(&snapshot.coverage())),
        ),
        Question::new(
            ("skus", "/skus", "Which machine size failed or worked in which region, and when last"),
            array_of::<SkuRow>,
            &[FILTERS, LIST],
            |asked| table(asked, |snapshot| Ok(snapshot.skus())),
        ),
        Question::new(
            ("rates", "/rates", "Flake rates for each job, or for each value of another dimension"),
            array_of::<GroupRow>,
            &[BY, FILTERS, LIST],
            |asked| {
                asked.look(|snapshot, params| {
                    Answer::list(&snapshot.rates_by(params.get("by").unwrap_or("job"))?, params)
                })
            },
        ),
        Question::new(
            ("trend", "/trend", "The branches' green and red runs on each day"),
            array_of::<Day>,
            &[FILTERS, LIST],
            |asked| table(asked, |snapshot| Ok(snapshot.days())),
        ),
        Question::new(
            ("filters", "/filters", "The projects, branches, jobs, regions and dimensions that can be filtered by"),
            reference_to::<Facets>,
            &[FILTERS],
            |asked| async move { Answer::one(&asked.facets().await?) },
        ),
    ]
}

fn about_failures() -> Vec<Question> {
    vec![
        Question::new(
            ("failures", "/failures", "Failures by their signature, the costliest first"),
            array_of::<FailureRow>,
            &[FILTERS, LIST],
            |asked| table(asked, Snapshot::failure_rows),
        ),
        Question::new(
            ("clusters", "/clusters", "Failures by their cluster of near-duplicates, with a search in their text"),
            array_of::<FailureRow>,
            &[CLUSTERS, FILTERS, LIST],
            |asked| {
                asked.look(|snapshot, params| {
                    let clusters = snapshot.clusters()?;
                    let found = clusters.select(params.get("q").unwrap_or_default(), params.choice("category")?);
                    Answer::list(&found.iter().map(|detail| &detail.row).collect::<Vec<_>>(), params)
                })
            },
        ),
        Question::new(
            ("cluster", "/clusters/{id}", "One cluster's trend, tests, regions and newest failures"),
            reference_to::<ClusterDetail>,
            &[ID, FILTERS],
            |asked| {
                asked.look(|snapshot, params| {
                    let id = params.subject()?;
                    Answer::one(snapshot.clusters()?.get(id).ok_or_else(|| not_in_window("cluster", id))?)
                })
            },
        ),
        Question::new(
            ("runs", "/runs", "Runs, the newest first"),
            array_of::<RunRow>,
            &[RUNS, FILTERS, LIST],
            |asked| {
                asked.look(|snapshot, params| {
                    let rows = snapshot.run_rows();
                    Answer::list(&snapshot.analysis.select_runs(&snapshot.index(), &rows, &params.run_query()?), params)
                })
            },
        ),
        Question::new(
            ("run", "/runs/{id}", "One run's failures, each with its symptom, root cause and steps"),
            reference_to::<RunDetail>,
            &[ID],
            |asked| async move { Answer::one(&asked.run().await?.1) },
        ),
    ]
}

fn about_advice() -> Vec<Question> {
    vec![
        Question::new(
            ("recommendations", "/recommendations", "What to change and why, the most valuable first"),
            array_of::<Advice>,
            &[ALL, FILTERS, LIST],
            |asked| async move {
                let (all, mut advice) =
                    (asked.params.flag("all")?, asked.app().advice(&asked.snapshot().await?).await?.advice);
                advice.retain(|advice| all || advice.state == AdviceState::Open);
                Answer::list(&advice, &asked.params)
            },
        ),
        Question::new(
            ("recommendation", "/recommendations/{id}", "One piece of advice, in any state"),
            reference_to::<Advice>,
            &[ID, FILTERS],
            |asked| async move {
                Answer::one(&asked.app().find_advice(&asked.snapshot().await?, asked.params.subject()?).await?)
            },
        ),
        Question::new(
            ("patch", "/recommendations/{id}/patch", "One piece of advice as a unified diff"),
            reference_to::<Patch>,
            &[ID, FILTERS],
            |asked| async move { Answer::one(&asked.advice_with_patch().await?.1) },
        ),
        Question::new(
            (
                "coverage",
                "/coverage",
                "How many red runs the open advice accounts for, and what the rest are put down to",
            ),
            reference_to::<Coverage>,
            &[FILTERS],
            |asked| async move {
                let found = asked.app().advice(&asked.snapshot().await?).await?;
                Answer::one(&found.coverage(found.advice.iter().filter(|advice| advice.state == AdviceState::Open)))
            },
        ),
        Question::new(
            ("open_questions", "/open-questions", "What looks wrong on too little evidence for advice"),
            array_of::<OpenQuestion>,
            &[FILTERS, LIST],
            |asked| async move {
                Answer::list(&asked.app().advice(&asked.snapshot().await?).await?.questions, &asked.params)
            },
        ),
        Question::new(
            ("verifications", "/verifications", "Experiments that test a fix, with their progress"),
            array_of::<Verification>,
            &[PROJECT, LIST],
            |asked| async move {
                Answer::list(&asked.app().verifications(asked.filter.project.as_deref()).await?, &asked.params)
            },
        ),
    ]
}

fn about_verdicts() -> Vec<Question> {
    vec![
        Question::new(
            ("health", "/health", "Whether a branch is fit to release, and why"),
            reference_to::<Health>,
            &[HEALTH, FILTERS],
            |asked| async move { Answer::one(&asked.health(Freshness::Exact).await?) },
        ),
        Question::new(
            ("branches", "/branches", "The health of the default branch and the newest others, 20 at most"),
            array_of::<BranchRow>,
            &[FILTERS, LIST],
            |asked| async move {
                let row = |(project, health)| BranchRow { project, health: Arc::unwrap_or_clone(health) };
                Answer::list(
                    &asked.branches(MAX_BRANCHES).await?.into_iter().map(row).collect::<Vec<_>>(),
                    &asked.params,
                )
            },
        ),
        Question::new(
            ("compare", "/compare", "What differs between two branches, and how much of it is the region mix"),
            reference_to::<Comparison>,
            &[COMPARE, FILTERS, FORMAT],
            |asked| async move {
                let comparison = asked.comparison().await?;
                Answer::one_or_rows(&comparison, &comparison.tests, &asked.params)
            },
        ),
        Question::new(
            (
                "explain_run",
                "/runs/{id}/explanation",
                "For each failure of a run, whether the change may have caused it",
            ),
            reference_to::<Explanation>,
            &[ID],
            |asked| async move {
                Answer::one(&asked.explain(&[asked.app().find_run(asked.params.subject()?).await?]).await?)
            },
        ),
        Question::new(
            (
                "explain_pull_request",
                "/pulls/{number}/explanation",
                "For each failure of a pull request's newest runs, whether the change may have caused it",
            ),
            reference_to::<Explanation>,
            &[PULL, PROJECT],
            |asked| async move { Answer::one(&asked.explain_pull().await?) },
        ),
    ]
}
