//! `/metrics`, for Prometheus.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use actix_web::{HttpResponse, web::Data};
use analysis::{BranchVerdict, Health};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::Registry,
};
use service::{Result, queries::Views, sources::SourceStatus};

use super::{
    access::Reader,
    figures::{Figures, ProjectFigures, STATUSES},
    problem::Problem,
    site::Site,
};

const BUCKETS_S: [f64; 8] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];

type Labels = Vec<(&'static str, String)>;

/// By the route's pattern, of which there are few.
pub(super) struct Requests {
    answered: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
}

impl Requests {
    pub(super) fn new() -> Self {
        Self { answered: Family::default(), durations: Family::new_with_constructor(|| Histogram::new(BUCKETS_S)) }
    }

    pub(super) fn count(&self, route: &str, status: u16, took: Duration) {
        self.answered.get_or_create(&labels([("route", route), ("status", &status.to_string())])).inc();
        self.durations.get_or_create(&labels([("route", route)])).observe(took.as_secs_f64());
    }
}

/// The encoder writes a value as it is, and the name of a branch may hold anything.
fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))).into()
}

/// What is unknown has no sample, and is never zero.
fn gauge(out: &mut Registry, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, Option<i64>)>) {
    let family = Family::<Labels, Gauge>::default();
    for (labels, value) in samples.into_iter().filter_map(|(labels, value)| Some((labels, value?))) {
        family.get_or_create(&labels).set(value);
    }
    out.register(name, help, family);
}

/// It answers when the database does not, since that is when it is needed most.
pub(super) async fn metrics(
    site: Data<Site>,
    requests: Data<Requests>,
    figures: Data<Figures>,
    Reader(views): Reader,
) -> Result<HttpResponse, Problem> {
    let (mut out, mut body) = (Registry::with_prefix("flakescope"), String::new());
    gauge(
        &mut out,
        "build_info",
        "The version that runs",
        [(labels([("version", env!("CARGO_PKG_VERSION"))]), Some(1))],
    );
    out.register(
        "ready",
        "Whether history is loaded",
        ConstGauge::new(i64::from(site.is_ready.load(Ordering::Relaxed))),
    );
    out.register("http_requests", "Requests answered", requests.answered.clone());
    out.register("http_request_duration_seconds", "The time taken to answer", requests.durations.clone());
    let (bytes, budget) = views.queries.snapshots.bytes_and_budget();
    out.register(
        "cache_bytes",
        "What the history and analyses in memory are reckoned to take",
        ConstGauge::new(bytes as i64),
    );
    out.register("cache_budget_bytes", "The most that they may take", ConstGauge::new(budget as i64));
    let mut is_up = site.is_database_up.subscribe();
    let is_whole = tokio::select! {
        biased;
        Ok(_) = is_up.wait_for(|is_up| !is_up) => false,
        read = add_figures(&views, figures.into_inner(), &mut out) => {
            read.inspect_err(|error| tracing::warn!(error = error.in_full(), "cannot gather metrics")).unwrap_or(false)
        }
    };
    let help = "Whether the figures of all sources and branches could be read";
    out.register("figures_ok", help, ConstGauge::new(i64::from(is_whole)));
    encode(&mut body, &out).map_err(anyhow::Error::from)?;
    Ok(HttpResponse::Ok().content_type("application/openmetrics-text; version=1.0.0; charset=utf-8").body(body))
}

/// False where some project has none yet.
async fn add_figures(views: &Views, figures: Arc<Figures>, out: &mut Registry) -> Result<bool> {
    let ((projects, is_whole), mut sources) = (figures.of(views).await?, Vec::new());
    for project in views.visible_projects(None).await? {
        sources.extend(views.queries.sources.statuses(project.as_deref()).await?);
    }
    let branches = projects.iter().flat_map(|(name, own)| own.branches.iter().map(move |health| (name, health)));
    let branches = Vec::from_iter(branches);
    let mut of_sources = |name, help, value: fn(&SourceStatus) -> Option<i64>| {
        let sample = |own: &SourceStatus| (labels([("project", &own.project), ("source", &own.name)]), value(own));
        gauge(out, name, help, sources.iter().map(sample));
    };
    of_sources("source_current", "Whether a source is synced and still has runs", |own| {
        Some(own.state.is_current().into())
    });
    of_sources("source_lag_seconds", "The age of a source's newest run", |source| Some(source.lag_s? as i64));

    let named = |project: &str, health: &Health| labels([("project", project), ("branch", &health.branch)]);
    let mut of_branches = |name, help, value: fn(&Health) -> Option<i64>| {
        gauge(out, name, help, branches.iter().map(|(project, health)| (named(project, health), value(health))));
    };
    of_branches("branch_passes", "Whether the policy lets a release through", |health| Some(health.passes.into()));
    of_branches("branch_waived", "Whether it passes only because of a waiver", |health| Some(health.waived.into()));
    of_branches("branch_broken_tests", "Tests that fail every time, over its jobs", |health| {
        Some(health.jobs.iter().map(|job| job.broken_tests.len() as i64).sum())
    });
    of_branches("branch_newest_run_timestamp_seconds", "When its newest finished run started", |health| {
        health.jobs.iter().filter_map(|job| Some(job.newest_run.as_ref()?.started.timestamp())).max()
    });
    let chances = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for (project, health) in &branches {
        health.green_chance.inspect(|chance| _ = chances.get_or_create(&named(project, health)).set(*chance));
    }
    out.register("branch_green_chance", "The chance that every required job is green", chances);
    let verdicts = branches.iter().flat_map(|(project, health)| {
        use BranchVerdict::{Broken, Flaky, Healthy, Stale, Unknown};
        let with =
            |verdict: BranchVerdict| [named(project, health), labels([("verdict", &verdict.to_string())])].concat();
        [Healthy, Flaky, Broken, Stale, Unknown]
            .map(|verdict| (with(verdict), Some((verdict == health.verdict).into())))
    });
    gauge(out, "branch_verdict", "1 for the branch's verdict, and 0 for the others", verdicts);

    let mut of_projects = |name, help, value: fn(&ProjectFigures) -> i64| {
        gauge(out, name, help, projects.iter().map(|(name, own)| (labels([("project", name)]), Some(value(own)))));
    };
    of_projects("project_open_advice", "A project's pieces of advice that are open", |own| own.open_advice as i64);
    of_projects("project_figures_timestamp_seconds", "When its figures were worked out", |own| own.at.timestamp());
    let tests = projects.iter().flat_map(|(name, own)| {
        let sample = |(status, count): (_, usize)| {
            (labels([("project", name), ("status", &format!("{status}"))]), Some(count as i64))
        };
        STATUSES.into_iter().zip(own.tests).map(sample)
    });
    gauge(out, "project_tests", "A project's tests of the last 30 days, by status", tests);

    // A sum of only some projects would look like good news.
    if is_whole {
        let sum =
            |value: &dyn Fn(&ProjectFigures) -> usize| projects.iter().map(|(_, own)| value(own) as i64).sum::<i64>();
        out.register("open_advice", "Pieces of advice that are open", ConstGauge::new(sum(&|own| own.open_advice)));
        let sample = |nth: usize| (labels([("status", &STATUSES[nth].to_string())]), Some(sum(&|own| own.tests[nth])));
        gauge(out, "tests", "Tests of the last 30 days, by status", (0..STATUSES.len()).map(sample));
    }
    Ok(is_whole)
}
