use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse, http::header};
use analysis::quarantine::State;
use model::Filter;
use serde::Deserialize;
use service::{
    Executions,
    access::Role,
    compute,
    queries::{Snapshot, Views},
};
use web::{Paged, Reader, Terminal, Ui};

use crate::{
    filter::FilterArgs,
    http::{
        access::{Proof, Visitor},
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
    /// Only to tell what could be verified.
    pub(super) executions: Arc<Executions>,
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
    pub(super) async fn begin(site: &Site, views: Arc<Views>, params: Params, mut ui: Ui) -> Result<Self, Problem> {
        params.check_text()?;
        let (filter, Position { offset }) = (Filter::from(params.parse::<FilterArgs>()?), params.parse()?);
        let (snapshot, project) = (views.snapshot(&filter).await?, filter.project.as_deref());
        (ui.facets, ui.namesakes) = (views.facets(&filter).await?, views.namesakes(&filter).await?);
        ui.scope = snapshot.analysis.scope_of_runs();
        ui.reader.sees_every_project &= views.queries.snapshots.all_projects_fit().await?;
        if !ui.reader.sees_every_project {
            ui.params.retain(|(name, _)| name != "project");
            ui.params.extend(project.map(|project| ("project".into(), project.into())));
        }
        let sources = views.queries.sources.statuses(project).await?.into_iter();
        ui.lagging = sources.filter(|own| own.casts_doubt_on(filter.branch.as_deref())).map(|own| own.name).collect();
        let quarantined = views.quarantine(project).await?.into_iter().filter(|row| row.state == State::Active);
        ui.quarantined = quarantined.map(|row| row.entry.id).collect();
        Ok(Self {
            views,
            executions: site.executions.clone(),
            params,
            filter,
            ui,
            snapshot,
            offset: offset.unwrap_or(0) as usize,
        })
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
    let (config, Visitor { caller, proof }) = (&site.config, Visitor::of(request));
    let asked_at = || format!("{}://{}", request.connection_info().scheme(), request.connection_info().host());
    let elsewhere =
        || Terminal::Elsewhere { url: config.public_url.as_ref().map_or_else(asked_at, ToString::to_string) };
    Ui {
        terminal: site.terminal.clone().filter(|_| site.sign_in.has_link()).unwrap_or_else(elsewhere),
        reader: Reader {
            has_session: proof == Proof::Session,
            sees_every_project: caller.has(Role::Viewer, None),
            triages: caller.projects(Role::Triager),
            administers: caller.projects(Role::Admin),
            name: caller.name,
        },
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

pub(super) fn html(mut response: HttpResponse, page: String) -> HttpResponse {
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/html; charset=utf-8"));
    response.set_body(page).map_into_boxed_body()
}
