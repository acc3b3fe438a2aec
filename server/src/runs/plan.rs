//! The executions that are to come, and how `--dry-run` shows them.

use std::{collections::BTreeMap, num::NonZeroUsize, sync::Arc};

use anyhow::Result;
use model::text;
use runner::{Checkout, Execution, Settings, Suite};
use serde::Serialize;

use super::board::say;
use crate::{
    app::App,
    output::{Cell, Column::Text, Prose, Table},
};

pub(super) fn warn_of_turns(suite: &Suite, parallel: NonZeroUsize) {
    if parallel.get() > 1 && suite.shares_reports() {
        say(
            "warning: the executions write their reports to one place, so they take turns. Write them to $ARTIFACTS to run in parallel.",
        );
    }
}

/// Every combination of the matrix, `repeat` times over.
pub(super) fn of(
    name: &str,
    suite: &Arc<Suite>,
    settings: &Settings,
    repeat: usize,
    checkout: &Checkout,
) -> Vec<Execution> {
    let cells = std::iter::repeat_n(settings.cells(suite), repeat).flatten();
    cells.map(|cell| Execution::new(name, suite.clone(), cell, settings, checkout.clone())).collect()
}

pub(super) fn pairs(values: &BTreeMap<String, String>) -> Option<String> {
    Some(values.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" "))
        .filter(|text| !text.is_empty())
}

pub(super) fn print(app: &App, heading: &str, plan: &[Execution]) -> Result<()> {
    #[derive(Serialize)]
    struct Planned<'a> {
        name: &'a str,
        arm: Option<&'a String>,
        matrix: &'a BTreeMap<String, String>,
        env: BTreeMap<String, String>,
    }
    let rows: Vec<_> = plan
        .iter()
        .map(|each| Planned {
            name: &each.name,
            arm: each.labels.get("arm"),
            matrix: &each.cell,
            env: each.variables(),
        })
        .collect();
    app.format.print_prose(&rows, &rows, || {
        let mut prose = Prose::default();
        prose.heading(heading);
        if let Some(Execution { suite, .. }) = plan.first() {
            let commands = [
                ("Setup", &suite.setup),
                ("Command", &suite.command),
                ("Collect", &suite.collect),
                ("Cleanup", &suite.cleanup),
                ("Reports", &suite.reports),
            ];
            commands.into_iter().for_each(|(label, command)| prose.field(label, command.as_ref()));
            prose.field(
                "Workflow",
                suite.github.as_ref().map(|on| format!("{} of {} at {}", on.workflow, on.repository, on.git_ref)),
            );
            prose.field("Prow job", suite.prow.as_ref().map(|on| &on.job));
            prose.field("Timeout", Some(text::duration(suite.timeout.as_secs_f64())));
        }
        let cells = |row: &Planned<'_>| {
            [
                Cell::plain(row.arm.map_or(row.name, String::as_str)),
                Cell::optional(pairs(row.matrix)),
                Cell::optional(pairs(&row.env)),
            ]
        };
        prose.table(Table::new([Text("Execution"), Text("Matrix"), Text("Variables")], rows.iter().map(cells)));
        prose
    })
}
