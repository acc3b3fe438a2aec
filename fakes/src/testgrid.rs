//! A TestGrid server with one dashboard, `shop`.

use std::sync::{Arc, Mutex};

use chrono::DateTime;
use serde_json::{Value, json};

use crate::http::{Reply, Request, Server};

#[derive(Clone, Debug, Default)]
pub struct Tab {
    pub name: String,
    /// `BUCKET/logs/JOB`.
    pub folder: String,
    /// Build ids and Unix seconds, newest first.
    pub columns: Vec<(String, i64)>,
    /// Names, and a status and a message for each column.
    pub rows: Vec<(String, Vec<(u8, &'static str)>)>,
}

impl Tab {
    /// As the table endpoint serves it.
    pub fn table(&self) -> Value {
        let test = |(name, cells): &(String, Vec<(u8, &str)>)| {
            let stretches =
                cells.chunk_by(|a, b| a.0 == b.0).map(|same| json!({"count": same.len(), "value": same[0].0}));
            let messages = cells.iter().filter(|(status, _)| *status != 0).map(|(_, message)| *message);
            json!({"name": name, "statuses": stretches.collect::<Value>(), "messages": messages.collect::<Value>()})
        };
        json!({
            "query": self.folder,
            "changelists": self.columns.iter().map(|(build, _)| build.as_str()).collect::<Value>(),
            "timestamps": self.columns.iter().map(|(_, seconds)| seconds * 1000).collect::<Value>(),
            "column-header-names": ["Date", "Time", "Build Number", "Commit"],
            "custom-columns": [vec!["v1.2.0+abc1234def"; self.columns.len()]],
            "open-test-template": {"url": "https://prow.example.test/view/gs/<gcs_prefix>/<changelist>"},
            "tests": self.rows.iter().map(test).collect::<Value>(),
        })
    }

    fn headers(&self) -> Value {
        let header = |(build, seconds): &(String, i64)| json!({"build": build, "started": DateTime::from_timestamp(*seconds, 0)});
        json!({"headers": self.columns.iter().map(header).collect::<Value>()})
    }

    /// Zero values are left out.
    fn rows(&self) -> Value {
        let cell = |cell: &(u8, &str)| match *cell {
            (0, _) => json!({}),
            (result, "") => json!({"result": result}),
            (result, message) => json!({"result": result, "message": message}),
        };
        let row = |(name, cells): &(String, Vec<_>)| json!({"name": name, "cells": cells.iter().map(cell).collect::<Value>()});
        json!({"rows": self.rows.iter().map(row).collect::<Value>()})
    }
}

#[derive(Default)]
pub struct State {
    pub tabs: Vec<Tab>,
    /// Like the open-source server, it has no table endpoint.
    pub has_only_v1: bool,
    /// Replaces the first tab just before its rows are next read.
    pub update: Option<Tab>,
}

pub struct TestGrid {
    pub server: Server,
    pub state: Arc<Mutex<State>>,
}

impl TestGrid {
    pub fn start(state: State) -> Self {
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        Self { server: Server::start(move |request| Some(shared.lock().unwrap().answer(request))), state }
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        if let Some(update) = self.update.take_if(|_| request.path.ends_with("/rows")) {
            self.tabs[0] = update;
        }
        let (parts, tab) = (request.parts(), |name: &str| self.tabs.iter().find(|tab| tab.name == name));
        let body = match parts.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["shop", "summary"] if !self.has_only_v1 => {
                Some(self.tabs.iter().map(|tab| (&tab.name, json!({}))).collect())
            }
            ["shop", "table"] if !self.has_only_v1 => tab(request.param("tab")).map(Tab::table),
            ["api", "v1", "dashboards", "shop", "tabs"] => Some(
                json!({"dashboard_tabs": self.tabs.iter().map(|tab| json!({"name": tab.name})).collect::<Value>()}),
            ),
            ["api", "v1", "dashboards", "shop", "tabs", name, "headers"] => tab(name).map(Tab::headers),
            ["api", "v1", "dashboards", "shop", "tabs", name, "rows"] => tab(name).map(Tab::rows),
            _ => None,
        };
        body.map_or_else(|| Reply::new(404, "not found"), |body| Reply::json(200, &body))
    }
}
