//! The health of each source: `flakescope status` and `/api/v1/sources`.

use std::time::Duration;

use actix_web::web;
use anyhow::Result;
use chrono::Utc;
use model::{Origin, Time, text};
use serde::{Deserialize, Serialize};
use store::sources::Health;

use super::{SourceConfig, config::configured};
use crate::{
    app::App,
    cli::Exit,
    http::Problem,
    output::{Cell, Column, Table, Tone},
};

/// A source is behind once it has missed this many syncs, and for at least this long.
const MISSED_SYNCS: u32 = 6;
const LEAST_DELAY: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = SourceState)]
pub(crate) enum State {
    Ok,
    /// The last sync stored what it could, but met problems.
    Degraded,
    /// It can be read, but has had no run for longer than its `stale_after`.
    Quiet,
    /// No sync has succeeded lately, or its newest runs could not be read.
    Behind,
    /// The last sync failed.
    Failing,
    NeverSynced,
}

impl State {
    /// Whether the source's stored runs can be taken for the present.
    pub(crate) fn is_current(self) -> bool {
        matches!(self, Self::Ok | Self::Degraded)
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Degraded => "degraded",
            Self::Quiet => "quiet",
            Self::Behind => "behind",
            Self::Failing => "failing",
            Self::NeverSynced => "never synced",
        }
    }
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub(crate) struct SourceStatus {
    pub(crate) name: String,
    pub(crate) project: String,
    pub(crate) kind: Origin,
    pub(crate) locations: Vec<String>,
    pub(crate) state: State,
    /// The age of its newest run.
    pub(crate) lag_s: Option<f64>,
    #[serde(flatten)]
    pub(crate) health: Health,
}

/// Every configured source of one project, or of all.
pub(crate) async fn statuses(app: &App, project: Option<&str>) -> Result<Vec<SourceStatus>> {
    let mut statuses = Vec::new();
    for source in configured(app, project)? {
        let health = match app.store_if_any().await? {
            Some(store) => store.get(source.project(app), &source.name).await?,
            None => None,
        };
        statuses.push(status_of(app, source, health.unwrap_or_default(), Utc::now()));
    }
    Ok(statuses)
}

fn status_of(app: &App, source: &SourceConfig, health: Health, now: Time) -> SourceStatus {
    let age = |time: Time| (now - time).to_std().unwrap_or_default();
    let patience = app.config.serve.sync_every.saturating_mul(MISSED_SYNCS).max(LEAST_DELAY);
    let state = match health.last_success {
        _ if health.error.is_some() => State::Failing,
        None => State::NeverSynced,
        Some(success) if age(success) > patience || health.unread_runs > 0 => State::Behind,
        Some(_) if health.newest_run.is_none_or(|newest| age(newest) > source.stale_after) => State::Quiet,
        Some(_) if health.problem_count > 0 => State::Degraded,
        Some(_) => State::Ok,
    };
    SourceStatus {
        name: source.name.clone(),
        project: source.project(app).into(),
        kind: source.kind.origin(),
        locations: source.kind.places(),
        state,
        lag_s: health.newest_run.map(|newest| age(newest).as_secs() as f64),
        health,
    }
}

pub(super) async fn run(app: &App) -> Result<Exit> {
    let statuses = statuses(app, app.project.as_deref()).await?;
    app.format.print_rows(&statuses, || table(&statuses))?;
    Ok(if statuses.iter().any(|status| status.state == State::Failing) {
        Exit::No
    } else if statuses.is_empty() || statuses.iter().any(|status| !status.state.is_current()) {
        Exit::NotEnoughEvidence
    } else {
        Exit::Yes
    })
}

fn table(statuses: &[SourceStatus]) -> Table {
    use Column::{Number, Text, Wide};

    let row = |SourceStatus { name, project, kind, state, health, .. }: &SourceStatus| {
        let tone = match state {
            State::Ok => Tone::Good,
            State::Failing => Tone::Bad,
            _ => Tone::Warning,
        };
        [
            Cell::plain(name),
            Cell::plain(project),
            Cell::plain(kind),
            Cell::new(state.label(), tone),
            Cell::optional(health.last_success.map(ago)),
            Cell::optional(health.newest_run.map(ago)),
            Cell::plain(health.problem_count),
            Cell::optional(health.rate_limit_remaining),
        ]
    };
    let columns = [
        Wide("Source"),
        Text("Project"),
        Text("Kind"),
        Text("State"),
        Text("Last success"),
        Text("Newest run"),
        Number("Problems"),
        Number("Requests left"),
    ];
    let notes = statuses.iter().flat_map(|SourceStatus { name, health, .. }| {
        let problems = health.problems.iter().take(3).map(|problem| format!("{}: {}", problem.place, problem.what));
        health.error.clone().into_iter().chain(problems).map(move |note| format!("{name}: {note}"))
    });
    let none = statuses.is_empty().then(|| "There are no sources: write a config with `flakescope init`.".to_owned());
    notes.fold(Table::new(columns, statuses.iter().map(row)), Table::note).note(none)
}

fn ago(time: Time) -> String {
    let minutes = usize::try_from((Utc::now() - time).num_minutes()).unwrap_or(0);
    match minutes {
        0 => "just now".into(),
        1..120 => format!("{} ago", text::count(minutes, "minute")),
        120..2880 => format!("{} ago", text::count(minutes / 60, "hour")),
        _ => format!("{} ago", text::count(minutes / 1440, "day")),
    }
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// Only this project's sources.
    project: Option<String>,
}

/// The health of each configured source
#[utoipa::path(get, path = "/api/v1/sources", tag = "sources", params(Selection), responses((status = OK, description = "One entry for each source", body = [SourceStatus])))]
pub(super) async fn list_sources(
    app: web::Data<App>,
    query: web::Query<Selection>,
) -> Result<web::Json<Vec<SourceStatus>>, Problem> {
    Ok(web::Json(statuses(&app, query.project.as_deref()).await?))
}
