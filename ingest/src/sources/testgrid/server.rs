//! A TestGrid server: its table endpoint where it has one, and otherwise its v1 API.

use std::collections::BTreeMap;

use model::Time;
use remote::{Fault, Http, Request};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use url::Url;

use super::{
    grid::{Column, Grid, Row, commit_in},
    table,
};
use crate::sources::{Error, blocking};

/// How often the grid may move between the two calls that read it.
const SHIFTS: usize = 3;

pub(super) struct Server<'a> {
    pub(super) http: &'a Http,
    pub(super) site: &'a Url,
    /// Where it is given, only the v1 API is used.
    pub(super) api: Option<&'a Url>,
    pub(super) dashboard: &'a str,
}

// The v1 API leaves zero values out, so every field has a default.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    dashboard_tabs: Vec<Named>,
    headers: Vec<Header>,
    rows: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
    cells: Vec<Cell>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Header {
    build: String,
    started: Option<Time>,
    extra: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cell {
    result: u8,
    message: String,
}

impl Server<'_> {
    pub(super) fn page(&self, tab: &str) -> String {
        let mut url = below(self.site, &[self.dashboard]);
        url.set_fragment(Some(tab));
        url.into()
    }

    pub(super) async fn tabs(&self) -> Result<Vec<String>, Error> {
        if self.api.is_none() {
            match self.get::<BTreeMap<String, IgnoredAny>>(below(self.site, &[self.dashboard, "summary"])).await {
                Ok(summary) => return Ok(summary.into_keys().collect()),
                Err(error) if !is_absent(&error) => return Err(error.into()),
                Err(_) => {}
            }
        }
        Ok(self.v1(&[]).await?.dashboard_tabs.into_iter().map(|tab| tab.name).collect())
    }

    pub(super) async fn grid(&self, tab: &str) -> Result<Grid, Error> {
        if self.api.is_some() {
            return self.v1_grid(tab).await;
        }
        let mut url = below(self.site, &[self.dashboard, "table"]);
        url.query_pairs_mut().append_pair("tab", tab).append_pair("show-stale-tests", "");
        let not_a_table = match self.http.send(&Request::get(url).header("accept-encoding", "gzip")).await {
            Ok(response) => {
                let name = tab.to_owned();
                match blocking(move || table::read(response.body, &name)).await? {
                    Ok(grid) => return Ok(grid),
                    Err(what) => Some(Error::at(self.page(tab), what)),
                }
            }
            Err(error) if is_absent(&error) => None,
            Err(error) => return Err(error.into()),
        };
        self.v1_grid(tab).await.map_err(|error| not_a_table.unwrap_or(error))
    }

    /// Headers and rows come from separate readings of the grid, so they are trusted only if it stood still.
    async fn v1_grid(&self, tab: &str) -> Result<Grid, Error> {
        let mut headers = self.v1(&[tab, "headers"]).await?.headers;
        for _ in 0..SHIFTS {
            let rows = self.v1(&[tab, "rows"]).await?.rows;
            let before = std::mem::replace(&mut headers, self.v1(&[tab, "headers"]).await?.headers);
            if before != headers {
                continue;
            }
            let column = |header: Header| Column {
                // The API does not name its extra headers. TestGrid's convention puts the commit first.
                commit: header.extra.first().and_then(|text| commit_in(text)),
                build: header.build,
                started: header.started,
                url: Some(self.page(tab)),
            };
            // The API does not name the job either, but TestGrid names the build's own row after it.
            let job = rows.iter().find_map(|row| row.name.strip_suffix(".Overall")).unwrap_or(tab).to_owned();
            let row = |named: Named| {
                let mut row = Row::new(&named.name, &job);
                named.cells.iter().for_each(|cell| row.push(cell.result, &cell.message));
                row
            };
            let (columns, rows) = (before.into_iter().map(column).collect(), rows.into_iter().map(row).collect());
            return Ok(Grid { job, columns, rows, ..Grid::default() });
        }
        Err(Error::at(self.page(tab), "the grid kept changing while it was read"))
    }

    async fn v1(&self, path: &[&str]) -> Result<Reply, Error> {
        let url = below(
            self.api.unwrap_or(self.site),
            &[&["api", "v1", "dashboards", self.dashboard, "tabs"], path].concat(),
        );
        let advice =
            "Check the names of the dashboard and the tab; if the API has a host of its own, give it as `api_url`";
        Ok(self.get(url).await.map_err(|error| if is_absent(&error) { error.advise(advice) } else { error })?)
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, remote::Error> {
        self.http.json(&Request::get(url).header("accept-encoding", "gzip")).await
    }
}

/// A site without an endpoint answers 404, or with its front page.
fn is_absent(error: &remote::Error) -> bool {
    matches!(error.fault, Fault::Status { code: 400 | 404 | 405, .. } | Fault::Unexpected(_))
}

fn below(base: &Url, parts: &[&str]) -> Url {
    let mut url = base.clone();
    url.set_path(base.path().trim_end_matches('/').trim_end_matches("/api/v1"));
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(parts);
    }
    url
}
