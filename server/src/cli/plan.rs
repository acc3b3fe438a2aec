//! The executions that are to come, and how `--dry-run` shows them.

use std::{collections::BTreeMap, num::NonZeroUsize};

use anyhow::Result;
use model::text;
use runner::{Execution, Suite};
use serde::Serialize;
use service::executions::pairs;

use super::{
    board::say,
    output::{Cell, Column::Text, Format, Prose, Table},
};

pub(super) fn warn_of_turns(suite: &Suite, parallel: NonZeroUsize) {
    if parallel.get() > 1 && suite.shares_reports() {
        say(
            "warning: the executions write their reports to one place, so they take turns. Write them to $ARTIFACTS to run in parallel.",
        );
    }
}

pub(super) fn print(format: Format, heading: &str, plan: &[Execution]) -> Result<()> {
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
    format.print_prose(&rows, &rows, || {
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
