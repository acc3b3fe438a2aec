use std::sync::Arc;

use actix_web::HttpRequest;
use model::Filter;
use serde::Deserialize;
use service::{
    compute,
    queries::{Snapshot, Views},
};
use web::{Paged, Scope, Ui};

use crate::{
    filter::FilterArgs,
    http::{
        problem::Problem,
        site::{Site, params_of},
    },
    questions::Params,
};

/// The rows on one page of a table.
pub(super) const ROWS: usize = 50;

pub(super) type Html = Result<String, Problem>;

/// A request for a page, with the runs that its filters select.
pub(super) struct Visit {
    pub(super) views: Arc<Views>,
    pub(super) params: Params,
    pub(super) filter: Filter,
    pub(super) ui: Ui,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) offset: usize,
}

#[derive(Deserialize)]
struct Position {
    offset: Option<u32>,
}

impl Visit {
    pub(super) async fn begin(site: &Site, views: Arc<Views>, request: &HttpRequest) -> Result<Self, Problem> {
        let params = params_of(request).without_blanks().or("project", views.project.as_deref());
        params.check_text()?;
        let (filter, Position { offset }) = (params.parse::<FilterArgs>()?.into(), params.parse()?);
        let (snapshot, facets) = (views.snapshot(&filter).await?, views.facets(&filter).await?);
        let runs = &snapshot.analysis.history().runs;
        let ends = runs.first().zip(runs.last());
        let scope =
            ends.map(|(first, last)| Scope { runs: runs.len(), first: first.run.started, last: last.run.started });
        let ui = Ui { facets, scope, ..frame(site, request) };
        Ok(Self { views, params, filter, ui, snapshot, offset: offset.unwrap_or(0) as usize })
    }

    /// Off the async workers.
    pub(super) async fn show(self, render: impl FnOnce(&Self, &Ui, &Snapshot) -> Html + Send + 'static) -> Html {
        compute(move || render(&self, &self.ui, &self.snapshot)).await?
    }

    pub(super) fn page<'a, T>(&self, rows: &'a [T]) -> Paged<'a, T> {
        Paged::new(rows, self.offset, ROWS)
    }
}

/// What a page knows without the database.
pub(super) fn frame(site: &Site, request: &HttpRequest) -> Ui {
    let config = &site.config;
    Ui {
        prefix: config.prefix().into(),
        origin: config.public_url.as_ref().map_or(String::new(), |url| url.origin().ascii_serialization()),
        // With one slash, since a link that starts with two would lead to another host.
        path: format!("/{}", site.without_prefix(request.path()).trim_start_matches(['/', '\\'])),
        params: params_of(request).without_blanks().0,
        simulated: site.is_simulated,
        now: chrono::Utc::now(),
        ..Ui::default()
    }
}
