//! The JSON of TestGrid's table endpoint.

use std::io::Read;

use serde::Deserialize;

use super::grid::{Column, Grid, Row, commit_in};
use crate::{formats::read_whole_json, time::unix_time};

const TABLE_BYTES: u64 = 1 << 30;
/// Run lengths let a small file claim any number of cells.
const MAX_CELLS: usize = 500_000_000;

/// Go writes an empty list as `null`.
type List<T> = Option<Vec<T>>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Table {
    query: Option<String>,
    #[serde(deserialize_with = "Option::deserialize")]
    changelists: List<String>,
    timestamps: List<f64>,
    column_header_names: List<String>,
    custom_columns: List<List<String>>,
    open_test_template: Option<Template>,
    tests: List<Test>,
}

#[derive(Deserialize)]
struct Template {
    url: Option<String>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    statuses: List<Stretch>,
    /// One for each cell that has a result.
    messages: List<String>,
}

#[derive(Deserialize)]
struct Stretch {
    count: usize,
    #[serde(default)]
    value: u8,
}

/// `tab` names the job where the table does not.
pub(super) fn read(bytes: impl Read, tab: &str) -> Result<Grid, String> {
    let table: Table = read_whole_json(bytes, TABLE_BYTES).map_err(|error| {
        format!("not a TestGrid table ({error}). Save one from https://HOST/DASHBOARD/table?tab=TAB")
    })?;

    // A tab can merge several folders. The first is the job's current one.
    let folder = table.query.as_deref().and_then(|query| query.split(',').next());
    let folder = folder.map(|folder| folder.trim_start_matches("gs://").trim_matches('/')).filter(|f| f.contains('/'));
    let job = folder.and_then(|folder| folder.rsplit('/').next()).unwrap_or(tab).to_owned();
    let mut grid = Grid { columns: table.columns(folder), folder: folder.map(String::from), job, ..Grid::default() };
    let (tests, width) = (table.tests.unwrap_or_default(), grid.columns.len());
    if tests.len().saturating_mul(width) > MAX_CELLS {
        return Err(format!("more than the limit of {MAX_CELLS} cells"));
    }
    for test in tests {
        let (mut row, mut messages) = (Row::new(&test.name, &grid.job), test.messages.iter().flatten());
        for Stretch { count, value } in test.statuses.into_iter().flatten() {
            for _ in 0..count.min(width - row.len()) {
                row.push(value, if value == 0 { "" } else { messages.next().map_or("", String::as_str) });
            }
        }
        grid.rows.push(row);
    }
    match grid.columns.iter().filter(|column| column.started.is_none()).count() {
        0 => {}
        count => grid.flaws.push(format!("{} without a start time left out", model::text::count(count, "column"))),
    }
    Ok(grid)
}

impl Table {
    fn columns(&self, folder: Option<&str>) -> Vec<Column> {
        let template = self.open_test_template.as_ref().and_then(|template| template.url.as_deref());
        let column = |(index, build): (usize, &String)| {
            let milliseconds = self.timestamps.as_ref().and_then(|times| times.get(index));
            // A presubmit's folder holds links, which Prow's page follows only if they end in `.txt`.
            let suffix = if folder.is_some_and(|folder| folder.contains("/pr-logs/directory/")) { ".txt" } else { "" };
            let url = template.zip(folder).map(|(template, folder)| {
                template.replace("<gcs_prefix>", folder).replace("<changelist>", &format!("{build}{suffix}"))
            });
            Column {
                build: build.clone(),
                started: milliseconds.and_then(|time| unix_time(*time)),
                commit: self.commit_header(index).and_then(commit_in),
                url: url.filter(|url| model::text::web_link(url).is_some()),
            }
        };
        self.changelists.iter().flatten().enumerate().map(column).collect()
    }

    fn commit_header(&self, column: usize) -> Option<&str> {
        let names = self.column_header_names.as_deref()?;
        let names = if names.first()? == "Date" { names.get(3..)? } else { names };
        let header = names.iter().position(|name| name.eq_ignore_ascii_case("commit") || name == "repo-commit")?;
        let (lists, width) = (self.custom_columns.as_deref()?, self.changelists.as_ref()?.len());
        // Older servers send a list for each header, newer ones a list for each column.
        let is_by_header = lists.len() == names.len() && lists.iter().flatten().all(|list| list.len() == width);
        let (outer, inner) = if is_by_header { (header, column) } else { (column, header) };
        Some(lists.get(outer)?.as_ref()?.get(inner)?)
    }
}
