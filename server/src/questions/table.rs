//! Every question: a row of the table, and a function. The JSON of each is that of the command which asks the same.

use std::sync::{Arc, LazyLock};

use analysis::{
    Advice, Change, Comparison, Coverage, Explanation, FailureRow, Gap, GroupRow, Health, OpenQuestion, RegionCoverage,
    RegionRow, RunRow, SuiteRow, TestRow,
    patch::Patch,
    quarantine::Row,
    views::{ClusterDetail, Day, Facets, Grid, RunDetail, Scope, SkuRow, TestDetail},
};
use model::{Bisection, Verification};
use serde::Serialize;
use service::{
    Error, Result,
    queries::{Found, Freshness, Snapshot, Views, not_in_window},
};

use super::{
    answer::{Form, Format, List, One, Paging, one},
    parameters::{
        All, By, ById, Clusters, ForRunner, OfBranch, OfProject, OfPull, Pasted, Pieces, Runs, Tests, TwoBranches,
    },
    question::{Handler, Question},
    triage::{activity, brief, cause, causes, preview_known_issue, renames, summary},
};
use crate::{csv::csv, filter::FilterArgs};

macro_rules! questions {
    ($($path:literal => $function:ident: $about:literal,)*) => {
        pub(crate) static QUESTIONS: LazyLock<Vec<Question>> =
            LazyLock::new(|| vec![$($function.into_question(stringify!($function), $path, $about)),*]);
    };
}

questions! {
    "/tests" => tests: "Each test's status and flake rate, the worst first",
    "/tests/{id}" => test: "One test's history, causes of failure, rates by dimension, durations and advice",
    "/grid" => grid: "The results of a page of tests in the newest 50 runs of their jobs",
    "/changes" => changes: "When tests began to fail, to flake or to slow down, the newest first",
    "/quarantine" => quarantine: "The flaky tests that block nothing for a while",
    "/suites" => suites: "The share of each suite's runs in which something flaked",
    "/regions" => regions: "Flake rates for each region and suite",
    "/regions/coverage" => region_coverage: "How many results have a known region",
    "/skus" => skus: "Which machine size failed or worked in which region, and when last",
    "/rates" => rates: "Flake rates for each job, or for each value of another dimension",
    "/trend" => trend: "The branches' green and red runs on each day",
    "/filters" => filters: "The projects, branches, jobs, regions and dimensions that can be filtered by",
    "/failures" => failures: "Failures by their signature, the costliest first",
    "/clusters" => clusters: "Failures by their cluster of near-duplicates, with a search in their text",
    "/clusters/{id}" => cluster: "One cluster's trend, tests, regions and newest failures",
    "/search" => search: "The clusters and the tests that an error or a name, as a build prints it, is about",
    "/runs" => runs: "Runs, the newest first",
    "/runs/{id}" => run: "One run's failures, each with its symptom, root cause and steps",
    "/recommendations" => recommendations: "What to change and why, the most valuable first",
    "/recommendations/{id}" => recommendation: "One piece of advice, in any state",
    "/recommendations/{id}/patch" => patch: "One piece of advice as a unified diff",
    "/coverage" => coverage: "How many red runs the open advice accounts for, and what the rest are put down to",
    "/open-questions" => open_questions: "What looks wrong on too little evidence for advice",
    "/patch" => patches: "Several pieces of advice as one unified diff",
    "/causes" => causes: "The inbox: each cause with its stage, its owner and who has taken it",
    "/causes/{id}" => cause: "One cause, with all that was done about it",
    "/causes/{id}/brief" => brief: "All that it takes to fix a cause in the code: traces, places, output, and the commands to reproduce it",
    "/activity" => activity: "What people did and why, the newest first",
    "/known-issues/preview" => preview_known_issue: "What a known issue would match, and whether it could be saved",
    "/renames" => renames: "Tests that seem to have been renamed",
    "/summary" => summary: "A week's red runs and CI hours by owner, and what its fixes saved",
    "/gaps" => gaps: "What the stored runs cannot answer, and the smallest change that would let them",
    "/scope" => scope: "How many runs the filters select, and their dates",
    "/verifications" => verifications: "Experiments that test a fix, with their progress",
    "/bisections" => bisections: "Searches for the commit that made tests fail, with their progress",
    "/health" => health: "Whether a branch is fit to release, and why",
    "/branches" => branches: "The health of each branch: the default one first, and then those with a red job",
    "/compare" => compare: "What differs between two branches, and how much of it is the region mix",
    "/runs/{id}/explanation" => explain_run: "For each failure of a run, whether the change may have caused it",
    "/pulls/{number}/explanation" => explain_pull_request: "For each failure of a pull request's newest runs, whether the change may have caused it",
}

pub(crate) fn find(name: &str) -> Option<&'static Question> {
    QUESTIONS.iter().find(|question| question.name == name)
}

async fn tests(views: Arc<Views>, query: Tests, filter: FilterArgs, paging: Paging) -> Result<List<TestRow>> {
    views.look(&filter.into(), move |snapshot| paging.of(&snapshot.catalog().select(&query.into()))).await
}

async fn test(views: Arc<Views>, ById { id }: ById, filter: FilterArgs) -> Result<One<TestDetail>> {
    one(&views.test(&filter.into(), id).await?)
}

async fn grid(views: Arc<Views>, query: Tests, filter: FilterArgs, paging: Paging) -> Result<One<Grid>> {
    let answer = move |snapshot: &Snapshot| {
        let grid = |tests: &[&TestRow]| snapshot.analysis.grid(snapshot.index(), tests, Views::GRID_COLUMNS);
        paging.made_of(&snapshot.catalog().select(&query.into()), grid, Grid::results)
    };
    views.look(&filter.into(), answer).await
}

async fn changes(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<Change>> {
    views.look(&filter.into(), move |snapshot| paging.of(snapshot.changes())).await
}

async fn quarantine(views: Arc<Views>, asked: ForRunner, of: OfProject, paging: Paging) -> Result<List<Row>> {
    let rows = views.quarantine(of.project.as_deref()).await?;
    let listed = paging.of(&rows)?;
    Ok(asked.r#for.map_or(listed, |runner| List::new(runner.skip_list(&rows), Form::Text, None)))
}

async fn suites(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<SuiteRow>> {
    views.look(&filter.into(), move |snapshot| paging.of(snapshot.suites())).await
}

async fn regions(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<RegionRow>> {
    views.look(&filter.into(), move |snapshot| paging.of(snapshot.regions())).await
}

async fn region_coverage(views: Arc<Views>, filter: FilterArgs) -> Result<One<RegionCoverage>> {
    views.look(&filter.into(), |snapshot| one(snapshot.region_coverage())).await
}

async fn skus(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<SkuRow>> {
    views.look(&filter.into(), move |snapshot| paging.of(snapshot.skus())).await
}

async fn rates(views: Arc<Views>, by: By, filter: FilterArgs, paging: Paging) -> Result<List<GroupRow>> {
    views.look(&filter.into(), move |snapshot| paging.of(&snapshot.rates(by.dimension()))).await
}

async fn trend(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<Day>> {
    views.look(&filter.into(), move |snapshot| paging.of(snapshot.days())).await
}

async fn filters(views: Arc<Views>, filter: FilterArgs) -> Result<One<Facets>> {
    one(&*views.facets(&filter.into()).await?)
}

async fn failures(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<FailureRow>> {
    views.look(&filter.into(), move |snapshot| paging.of(snapshot.failures())).await
}

async fn clusters(views: Arc<Views>, query: Clusters, filter: FilterArgs, paging: Paging) -> Result<List<FailureRow>> {
    let answer = move |snapshot: &Snapshot| {
        paging.of(&Vec::from_iter(snapshot.clusters().select(&query.q, query.category).iter().map(|found| &found.row)))
    };
    views.look(&filter.into(), answer).await
}

async fn cluster(views: Arc<Views>, ById { id }: ById, filter: FilterArgs) -> Result<One<ClusterDetail>> {
    views
        .look(&filter.into(), move |own| one(own.clusters().get(id).ok_or_else(|| not_in_window("cluster", id))?))
        .await
}

async fn search(views: Arc<Views>, Pasted { q }: Pasted, filter: FilterArgs) -> Result<One<Found>> {
    one(&views.search(&filter.into(), q).await?)
}

async fn runs(views: Arc<Views>, query: Runs, filter: FilterArgs, paging: Paging) -> Result<List<RunRow>> {
    let filter = filter.into();
    let query = query.into_query(&views, &filter).await?;
    views.look(&filter, move |own| paging.of(&own.analysis.select_runs(own.index(), own.runs(), &query))).await
}

async fn run(views: Arc<Views>, ById { id }: ById) -> Result<One<RunDetail>> {
    one(&views.run(views.project.as_deref(), id).await?.1)
}

async fn recommendations(views: Arc<Views>, asked: All, filter: FilterArgs, paging: Paging) -> Result<List<Advice>> {
    let found = views.advice(&filter.into()).await?;
    paging.of(if asked.all { &found.advice } else { found.open() })
}

async fn recommendation(views: Arc<Views>, ById { id }: ById, filter: FilterArgs) -> Result<One<Advice>> {
    one(&views.find_advice(&filter.into(), id).await?)
}

async fn patch(views: Arc<Views>, ById { id }: ById, filter: FilterArgs) -> Result<One<Patch>> {
    one(&views.patch(&filter.into(), vec![id]).await?)
}

async fn patches(views: Arc<Views>, Pieces { ids }: Pieces, filter: FilterArgs) -> Result<One<Patch>> {
    let filter = filter.into();
    let open = views.advice(&filter).await?.open().iter().map(|advice| advice.id).collect();
    one(&views.patch(&filter, ids.unwrap_or(open)).await?)
}

#[derive(Serialize, utoipa::ToSchema)]
struct ScopeOfRuns {
    /// Null where no run is selected.
    scope: Option<Scope>,
}

async fn scope(views: Arc<Views>, filter: FilterArgs) -> Result<One<ScopeOfRuns>> {
    views.look(&filter.into(), |snapshot| one(&ScopeOfRuns { scope: snapshot.analysis.scope_of_runs() })).await
}

async fn gaps(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<Gap>> {
    views.look(&filter.into(), move |own| paging.of(&own.analysis.gaps(own.unstable_names().as_ref()))).await
}

async fn coverage(views: Arc<Views>, Pieces { ids }: Pieces, filter: FilterArgs) -> Result<One<Coverage>> {
    let found = views.advice(&filter.into()).await?;
    one(&match ids {
        Some(ids) => found.coverage(found.advice.iter().filter(|advice| ids.contains(&advice.id))),
        None => found.coverage(found.open()),
    })
}

async fn open_questions(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<OpenQuestion>> {
    paging.of(&views.advice(&filter.into()).await?.questions)
}

async fn verifications(views: Arc<Views>, of: OfProject, paging: Paging) -> Result<List<Verification>> {
    paging.of(&views.queries.verifications(of.project.as_deref()).await?)
}

async fn bisections(views: Arc<Views>, of: OfProject, paging: Paging) -> Result<List<Bisection>> {
    paging.of(&views.queries.bisections(of.project.as_deref()).await?)
}

async fn health(views: Arc<Views>, OfBranch { branch, at }: OfBranch, filter: FilterArgs) -> Result<One<Health>> {
    one(&*views.health(&filter.into(), &branch, at, Freshness::Exact).await?)
}

#[derive(Serialize, utoipa::ToSchema)]
struct BranchRow {
    project: String,
    #[serde(flatten)]
    health: Health,
}

async fn branches(views: Arc<Views>, filter: FilterArgs, paging: Paging) -> Result<List<BranchRow>> {
    let row = |(project, health)| BranchRow { project, health: Arc::unwrap_or_clone(health) };
    let filter = filter.into();
    let names = views.branch_names(&filter).await?;
    let (shown, answer) = paging.part_of(&names)?;
    answer(&Vec::from_iter(views.verdicts(&filter, shown).await?.into_iter().map(row)))
}

async fn compare(views: Arc<Views>, both: TwoBranches, filter: FilterArgs, asked: Format) -> Result<One<Comparison>> {
    let comparison = views.comparison(&filter.into(), both.branch, both.against).await?;
    if asked.format == Some(Form::Csv) {
        Ok(One::new(csv(&comparison.tests)?, Form::Csv, None))
    } else {
        one(&*comparison)
    }
}

async fn explain_run(views: Arc<Views>, ById { id }: ById) -> Result<One<Explanation>> {
    one(&views.explain(&[views.find_run(id).await?]).await?)
}

async fn explain_pull_request(views: Arc<Views>, pull: OfPull, of: OfProject) -> Result<One<Explanation>> {
    let (project, repository) = (of.project.as_deref(), pull.repository.as_deref());
    match &views.queries.newest_runs_of_pull(project, repository, pull.number.into()).await?[..] {
        [] => Err(Error::NotFound(format!("no run of pull request {} is stored: ingest its jobs first", pull.number))),
        runs => one(&views.explain(runs).await?),
    }
}
