//! `/metrics`, in Prometheus' text format.

use std::{
    collections::BTreeMap,
    fmt::{Display, Write},
    sync::{Mutex, PoisonError, atomic::Ordering},
    time::Duration,
};

use actix_web::{HttpResponse, web::Data};
use analysis::{AdviceState, BranchVerdict, Health, Status};
use anyhow::Result;

use super::{Asked, Params, Service, asked::MAX_BRANCHES};
use crate::{ask::compute, sources};

const BUCKETS_S: [f64; 9] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, f64::INFINITY];

/// By the route's pattern, of which there are few.
#[derive(Default)]
pub(super) struct Requests(Mutex<BTreeMap<String, Route>>);

#[derive(Default)]
struct Route {
    by_status: BTreeMap<u16, u64>,
    within: [u64; BUCKETS_S.len()],
    seconds: f64,
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP flakescope_{name} {help}\n# TYPE flakescope_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<_> = labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escape(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.0, "flakescope_{name}{labels} {value}");
    }

    /// What is unknown has no sample, and is never zero.
    fn gauge<'a>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Vec<(&'a str, &'a str)>, Option<f64>)>,
    ) {
        self.family(name, "gauge", help);
        for (labels, value) in samples {
            value.into_iter().for_each(|value| self.sample(name, &labels, value));
        }
    }
}

impl Requests {
    pub(super) fn count(&self, route: &str, status: u16, took: Duration) {
        let mut routes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (route, seconds) = (routes.entry(route.into()).or_default(), took.as_secs_f64());
        *route.by_status.entry(status).or_default() += 1;
        route.seconds += seconds;
        route.within.iter_mut().zip(BUCKETS_S).for_each(|(count, bound)| *count += u64::from(seconds <= bound));
    }

    fn expose(&self, out: &mut Exposition) {
        let routes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        out.family("http_requests_total", "counter", "Requests answered.");
        for (name, route) in routes.iter() {
            for (status, count) in &route.by_status {
                out.sample("http_requests_total", &[("route", name), ("status", &status.to_string())], count);
            }
        }
        out.family("http_request_duration_seconds", "histogram", "The time taken to answer.");
        for (name, route) in routes.iter() {
            for (count, bound) in route.within.iter().zip(BUCKETS_S) {
                let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".into() };
                out.sample("http_request_duration_seconds_bucket", &[("route", name), ("le", &bound)], count);
            }
            out.sample("http_request_duration_seconds_sum", &[("route", name)], route.seconds);
            out.sample(
                "http_request_duration_seconds_count",
                &[("route", name)],
                route.by_status.values().sum::<u64>(),
            );
        }
    }
}

/// It answers when the database does not, since that is when it is needed most.
pub(super) async fn metrics(service: Data<Service>) -> HttpResponse {
    let (mut out, is_ready) = (Exposition::default(), service.is_ready.load(Ordering::Relaxed));
    out.gauge("build_info", "The version that runs.", [(vec![("version", env!("CARGO_PKG_VERSION"))], Some(1.0))]);
    out.gauge("ready", "Whether history is loaded.", [(vec![], Some(is_ready.into()))]);
    service.requests.expose(&mut out);
    let read = async { figures(Asked::new(service.clone().into_inner(), Params::default()).await?, &mut out).await };
    let read = read.await.inspect_err(|error| tracing::warn!(error = format!("{error:#}"), "cannot gather metrics"));
    out.gauge(
        "figures_ok",
        "Whether the figures of sources and branches could be read.",
        [(vec![], Some(read.is_ok().into()))],
    );
    HttpResponse::Ok().content_type("text/plain; version=0.0.4; charset=utf-8").body(out.0)
}

async fn figures(asked: Asked, out: &mut Exposition) -> Result<()> {
    let sources = sources::statuses(asked.app(), asked.filter.project.as_deref()).await?;
    let of_sources = |value: fn(&sources::SourceStatus) -> Option<f64>| {
        sources
            .iter()
            .map(move |source| (vec![("project", &*source.project), ("source", &*source.name)], value(source)))
    };
    out.gauge(
        "source_current",
        "Whether a source is synced and still has runs.",
        of_sources(|s| Some(s.state.is_current().into())),
    );
    out.gauge("source_lag_seconds", "The age of a source's newest run.", of_sources(|source| source.lag_s));

    let branches = asked.branches(MAX_BRANCHES).await?;
    let of_branches = |value: fn(&Health) -> Option<f64>| {
        branches
            .iter()
            .map(move |(project, health)| (vec![("project", &**project), ("branch", &*health.branch)], value(health)))
    };
    out.gauge("branch_passes", "Whether the policy lets a release through.", of_branches(|h| Some(h.passes.into())));
    out.gauge("branch_green_chance", "The chance that every required job is green.", of_branches(|h| h.green_chance));
    let broken = |health: &Health| Some(health.jobs.iter().map(|job| job.broken_tests.len() as f64).sum());
    out.gauge("branch_broken_tests", "Tests that fail every time, over its jobs.", of_branches(broken));
    let newest = |health: &Health| {
        health.jobs.iter().filter_map(|job| Some(job.newest_run.as_ref()?.started.timestamp() as f64)).reduce(f64::max)
    };
    out.gauge("branch_newest_run_timestamp_seconds", "When its newest finished run started.", of_branches(newest));
    out.family("branch_verdict", "gauge", "1 for the branch's verdict, and 0 for the others.");
    for (project, health) in &branches {
        use BranchVerdict::{Broken, Flaky, Healthy, Stale, Unknown};
        for verdict in [Healthy, Flaky, Broken, Stale, Unknown] {
            let labels = [("project", &**project), ("branch", &health.branch), ("verdict", &verdict.to_string())];
            out.sample("branch_verdict", &labels, u8::from(verdict == health.verdict));
        }
    }

    let snapshot = asked.snapshot().await?;
    let open =
        asked.app().advice(&snapshot).await?.advice.iter().filter(|advice| advice.state == AdviceState::Open).count();
    out.gauge("open_advice", "Pieces of advice that are open.", [(vec![], Some(open as f64))]);
    let catalog = compute(move || snapshot.catalog()).await?;
    out.family("tests", "gauge", "Tests of the last 30 days, by status.");
    for status in [Status::Broken, Status::Flaky, Status::Unknown, Status::Healthy] {
        out.sample("tests", &[("status", &status.to_string())], catalog.count(status));
    }
    Ok(())
}
