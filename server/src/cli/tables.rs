//! The reports as tables for people.

use std::collections::HashMap;

use analysis::{
    Change, Cost, FailureRow, FlakeRate, GroupRates, GroupRow, Rate, RegionCoverage, RegionRow, RunRow, Status,
    SuiteRow, TestRow, Trend,
};
use model::{Reports, RunOutcome, Time, text};

use super::output::{
    Cell,
    Column::{Number, Text, Wide},
    Table, Tone,
};

fn rate(rate: Rate) -> Cell {
    Cell::optional((rate.total > 0).then_some(rate))
}

fn interval(flakiness: &FlakeRate) -> Cell {
    let ends = flakiness.flake_low.zip(flakiness.flake_high);
    Cell::optional(
        ends.map(|(low, high)| format!("{}–{}", text::percent(low).trim_end_matches('%'), text::percent(high))),
    )
}

fn cost(cost: Cost) -> Cell {
    Cell::optional((cost.failed_runs_per_week > 0.0).then(|| format!("{:.1}", cost.failed_runs_per_week)))
}

fn trend(trend: Trend) -> Cell {
    Cell::optional((trend != Trend::Steady).then_some(trend))
}

fn day(time: Time) -> Cell {
    Cell::plain(time.date_naive())
}

/// In UTC.
pub(super) fn minute(time: Time) -> String {
    time.format("%Y-%m-%d %H:%M").to_string()
}

/// Each row's name, with as many of its `details` as it takes to tell it from the others of that name.
fn told_apart<R>(rows: &[R], name: impl Fn(&R) -> String, details: &[fn(&R) -> String]) -> Vec<String> {
    let mut names: Vec<String> = rows.iter().map(|row| text::one_line(&name(row))).collect();
    for detail in details {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        names.iter().enumerate().for_each(|(at, name)| by_name.entry(name).or_default().push(at));
        let differ = |alike: &Vec<usize>| alike[1..].iter().any(|at| detail(&rows[*at]) != detail(&rows[alike[0]]));
        for at in by_name.into_values().filter(differ).flatten().collect::<Vec<_>>() {
            if let Some(detail) = Some(detail(&rows[at])).filter(|detail| !detail.is_empty()) {
                names[at] = format!("{} ({detail})", names[at]).trim_start().into();
            }
        }
    }
    names
}

fn named(name: String) -> Cell {
    Cell::optional(Some(name).filter(|name| !name.is_empty()))
}

/// Of a test with no failure of its own, what its failures were.
fn cause(row: &TestRow) -> Cell {
    match row.category {
        None if row.pr_failures > row.outage_failures => Cell::new("(pull requests)", Tone::Faint),
        None if row.outage_failures > 0 => Cell::new("(outage)", Tone::Faint),
        None if row.echo_failures > 0 => Cell::new("(secondary)", Tone::Faint),
        category => Cell::optional(category),
    }
}

pub(super) fn tests(rows: &[TestRow], all: &[TestRow]) -> Table {
    const LEGEND: &str = "A broken test fails every time now. \"Flaked\" counts only the failures that come and go.";
    let columns = [
        Text("Status"),
        Number("Flaked"),
        Number("95% range"),
        Number("Failed"),
        Number("Red/week"),
        Text("Trend"),
        Text("Cause"),
        Wide("Test"),
    ];
    let names = told_apart(
        rows,
        TestRow::title,
        &[
            |row| row.classname.clone(),
            |row| row.suite.clone(),
            |row| row.project.clone(),
            |row| row.repository.clone().unwrap_or_default(),
        ],
    );
    let cells = |(row, name): (&TestRow, String)| {
        let tone = match row.status {
            Status::Broken => Tone::Bad,
            Status::Flaky => Tone::Warning,
            Status::Unknown => Tone::Faint,
            Status::Healthy => Tone::Good,
        };
        let (flaked, failed) = (rate(row.flakiness.rate()), rate(row.failures));
        [
            Cell::new(row.status, tone),
            flaked,
            interval(&row.flakiness),
            failed,
            cost(row.cost),
            trend(row.trend),
            cause(row),
            Cell::plain(name),
        ]
    };
    let count = |status| format!("{} {status}", all.iter().filter(|row| row.status == status).count());
    let counts = [Status::Broken, Status::Flaky, Status::Unknown, Status::Healthy].map(count).join(", ");
    Table::new(columns, rows.iter().zip(names).map(cells))
        .note(format!("{}: {counts}.", text::count(all.len(), "test")))
        .note((!rows.is_empty()).then(|| LEGEND.to_owned()))
}

fn failed_runs(rates: &GroupRates) -> Cell {
    match rates.failure_rate {
        Some(_) => rate(Rate::new(rates.failed_runs, rates.runs)),
        None => Cell::plain(format!("{} (count only)", rates.failed_runs)),
    }
}

pub(super) fn suites(rows: &[SuiteRow]) -> Table {
    let names = told_apart(rows, |row| row.suite.clone(), &[|row| row.project.clone()]);
    let cells = |(SuiteRow { rates, .. }, suite): (&SuiteRow, String)| {
        [rate(rates.flakiness.rate()), interval(&rates.flakiness), failed_runs(rates), trend(rates.trend), named(suite)]
    };
    Table::new(
        [Number("Runs with a flake"), Number("95% range"), Number("Runs failed"), Text("Trend"), Wide("Suite")],
        rows.iter().zip(names).map(cells),
    )
}

pub(super) fn regions(rows: &[RegionRow], coverage: RegionCoverage) -> Table {
    let names = told_apart(rows, |row| row.suite.clone(), &[|row| row.project.clone()]);
    let cells = |(RegionRow { region, rates, .. }, suite): (&RegionRow, String)| {
        let region = region.as_ref().map_or(Cell::new("(unknown)", Tone::Faint), Cell::plain);
        [
            region,
            rate(rates.flakiness.rate()),
            interval(&rates.flakiness),
            failed_runs(rates),
            trend(rates.trend),
            named(suite),
        ]
    };
    let missing = (coverage.without_region > 0).then(|| {
        let share = text::share(coverage.without_region, coverage.with_region + coverage.without_region);
        format!("{share} results have no region. Supply it with `ingest --region`, or with a `region` key in the job's metadata or the suite's properties.")
    });
    let columns = [
        Text("Region"),
        Number("Runs with a flake"),
        Number("95% range"),
        Number("Runs failed"),
        Text("Trend"),
        Wide("Suite"),
    ];
    Table::new(columns, rows.iter().zip(names).map(cells)).note(missing)
}

pub(super) fn rates(rows: &[GroupRow]) -> Table {
    let names = told_apart(rows, |row| row.value.clone().unwrap_or("(unknown)".into()), &[|row| row.project.clone()]);
    let cells = |(GroupRow { value, rates, .. }, name): (&GroupRow, String)| {
        let (setups, outages) = (Cell::plain(rates.setup_failures), Cell::plain(rates.outages));
        let value = Cell::new(name, if value.is_some() { Tone::Plain } else { Tone::Faint });
        [
            rate(rates.flakiness.rate()),
            interval(&rates.flakiness),
            failed_runs(rates),
            setups,
            outages,
            trend(rates.trend),
            value,
        ]
    };
    let columns = [
        Number("Runs with a flake"),
        Number("95% range"),
        Number("Runs failed"),
        Number("In setup"),
        Number("Outages"),
        Text("Trend"),
        Wide("Name"),
    ];
    Table::new(columns, rows.iter().zip(names).map(cells))
}

pub(super) fn failures(rows: &[FailureRow]) -> Table {
    // The same words are another failure in another step or file.
    let examples = told_apart(
        rows,
        |row| row.example.clone(),
        &[
            |row| row.project.clone(),
            |row| text::elide(row.tests.first().or(row.jobs.first()).map_or("", String::as_str), 40).into_owned(),
            |row| row.signature.to_string(),
        ],
    );
    let cells = |(row, example): (&FailureRow, String)| {
        let regions = match row.regions.len() {
            0..=2 => row.regions.join(" "),
            count => text::count(count, "region"),
        };
        [
            Cell::plain(row.count),
            cost(row.cost),
            Cell::plain(row.category),
            Cell::plain(row.tests.len()),
            named(regions),
            day(row.last_seen),
            named(example),
        ]
    };
    let columns = [
        Number("Count"),
        Number("Red/week"),
        Text("Cause"),
        Number("Tests"),
        Text("Regions"),
        Text("Last seen"),
        Wide("Example"),
    ];
    Table::new(columns, rows.iter().zip(examples).map(cells))
}

pub(super) fn changes(rows: &[Change]) -> Table {
    let subject = |row: &Change| row.test.clone().unwrap_or_else(|| format!("setup of {}", row.job));
    let subjects = told_apart(
        rows,
        subject,
        &[
            |row| row.job.clone(),
            |row| row.leg.clone().unwrap_or_default(),
            |row| row.project.clone(),
            |row| row.test_id.map(|id| id.to_string()).unwrap_or_default(),
        ],
    );
    let cells = |(row, subject): (&Change, String)| {
        let began = if row.began_in_window { day(row.began.started) } else { Cell::new("not seen", Tone::Faint) };
        let ended = row.ended.map_or(Cell::new("ongoing", Tone::Warning), day);
        [
            began,
            ended,
            Cell::plain(row.headline()),
            Cell::optional(row.branch.as_ref()),
            Cell::optional(row.commits.as_ref()),
            Cell::plain(&row.summary),
            Cell::plain(subject),
        ]
    };
    let columns =
        [Text("Began"), Text("Ended"), Text("What"), Text("Branch"), Text("Commits"), Wide("Evidence"), Wide("Test")];
    Table::new(columns, rows.iter().zip(subjects).map(cells))
        .note(rows.is_empty().then(|| "No test changed its behaviour.".to_owned()))
}

pub(super) fn runs(rows: &[RunRow]) -> Table {
    let cells = |row: &RunRow| {
        let tone = match row.outcome {
            RunOutcome::Passed => Tone::Good,
            RunOutcome::Failed => Tone::Bad,
            RunOutcome::Aborted | RunOutcome::Unknown => Tone::Faint,
        };
        let tests = match row.reports {
            _ if row.missing_shards > 0 => Cell::new(
                format!("{}, {} missing", row.failed, text::count(row.missing_shards, "shard")),
                Tone::Warning,
            ),
            Reports::Lost if row.passed + row.failed == 0 => Cell::new("reports lost", Tone::Warning),
            Reports::Lost => Cell::new(format!("{}, reports lost", row.failed), Tone::Warning),
            Reports::FailuresOnly => Cell::plain(row.failed),
            Reports::None if row.passed + row.failed == 0 => Cell::new("no report", Tone::Warning),
            Reports::Partial => {
                Cell::new(format!("{} of {}, cut off", row.failed, row.passed + row.failed), Tone::Warning)
            }
            _ => Cell::plain(format!("{} of {}", row.failed, row.passed + row.failed)),
        };
        let code = Cell::optional(row.pr.map(|number| format!("PR {number}")).or(row.branch.clone()));
        let (started, cause) = (Cell::plain(minute(row.started)), Cell::optional(row.category));
        let cause = if row.secondary { Cell::new("(another job)", Tone::Faint) } else { cause };
        let leg = row.leg.as_ref().map(|leg| format!(" ({leg})")).unwrap_or_default();
        [
            Cell::plain(row.id),
            started,
            Cell::new(row.outcome, tone),
            tests,
            cause,
            code,
            Cell::optional(row.region.as_ref()),
            Cell::plain(format!("{}{leg} {}", row.job, row.build)),
        ]
    };
    let columns = [
        Text("Id"),
        Text("Started"),
        Text("Outcome"),
        Number("Tests failed"),
        Text("Cause"),
        Text("Tested"),
        Text("Region"),
        Wide("Job and build"),
    ];
    Table::new(columns, rows.iter().map(cells))
}
