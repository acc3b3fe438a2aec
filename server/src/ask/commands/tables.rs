//! The reports as tables for people.

use analysis::{
    Change, Cost, FailureRow, FlakeRate, GroupRates, GroupRow, Rate, RegionCoverage, RegionRow, RunRow, Status,
    SuiteRow, TestRow, Trend,
};
use model::{Reports, RunOutcome, Time, text};

use crate::output::{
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

/// Of a test with no failure of its own, what its failures were.
fn cause(row: &TestRow) -> Cell {
    match row.category {
        None if row.pr_failures > row.outage_failures => Cell::new("(pull requests)", Tone::Faint),
        None if row.outage_failures > 0 => Cell::new("(outage)", Tone::Faint),
        None if row.echo_failures > 0 => Cell::new("(echo)", Tone::Faint),
        category => Cell::optional(category),
    }
}

pub(super) fn tests(rows: &[TestRow], all: &[TestRow]) -> Table {
    let columns = [
        Text("Status"),
        Number("Flaked"),
        Number("95%"),
        Number("Failed"),
        Number("Red/week"),
        Text("Trend"),
        Text("Cause"),
        Wide("Test"),
    ];
    // Tests of one name in several classes or suites must be told apart.
    let is_twin = |a: &TestRow, b: &TestRow| a.name == b.name && a.variant == b.variant && a.id != b.id;
    let name = |row: &TestRow| match rows.iter().take(200).find(|other| is_twin(other, row)) {
        Some(twin) if twin.classname != row.classname => format!("{} ({})", row.title(), row.classname),
        Some(twin) if twin.suite != row.suite => format!("{} ({})", row.title(), row.suite),
        Some(twin) if twin.project != row.project => format!("{} ({})", row.title(), row.project),
        Some(_) => format!("{} ({})", row.title(), row.repository.as_deref().unwrap_or_default()),
        None => row.title(),
    };
    let cells = |row: &TestRow| {
        let tone = match row.status {
            Status::Broken => Tone::Bad,
            Status::Flaky => Tone::Warning,
            Status::Unknown => Tone::Faint,
            Status::Healthy => Tone::Good,
        };
        let (flaked, failed) =
            (rate(row.flakiness.rate()), rate(Rate::new(row.failed, row.passed + row.silent_passes + row.failed)));
        [
            Cell::new(row.status, tone),
            flaked,
            interval(&row.flakiness),
            failed,
            cost(row.cost),
            trend(row.trend),
            cause(row),
            Cell::plain(name(row)),
        ]
    };
    let count = |status| format!("{} {status}", all.iter().filter(|row| row.status == status).count());
    let counts = [Status::Broken, Status::Flaky, Status::Unknown, Status::Healthy].map(count).join(", ");
    Table::new(columns, rows.iter().map(cells)).note(format!("{}: {counts}.", text::count(all.len(), "test")))
}

fn failed_runs(rates: &GroupRates) -> Cell {
    match rates.failure_rate {
        Some(_) => rate(Rate::new(rates.failed_runs, rates.runs)),
        None => Cell::plain(format!("{} (count only)", rates.failed_runs)),
    }
}

pub(super) fn suites(rows: &[SuiteRow]) -> Table {
    let cells = |SuiteRow { suite, rates, .. }: &SuiteRow| {
        [
            rate(rates.flakiness.rate()),
            interval(&rates.flakiness),
            failed_runs(rates),
            trend(rates.trend),
            Cell::optional(Some(suite).filter(|s| !s.is_empty())),
        ]
    };
    Table::new(
        [Number("Runs with a flake"), Number("95%"), Number("Runs failed"), Text("Trend"), Wide("Suite")],
        rows.iter().map(cells),
    )
}

pub(super) fn regions(rows: &[RegionRow], coverage: RegionCoverage) -> Table {
    let cells = |RegionRow { region, suite, rates, .. }: &RegionRow| {
        let region = region.as_ref().map_or(Cell::new("(unknown)", Tone::Faint), Cell::plain);
        [
            region,
            rate(rates.flakiness.rate()),
            interval(&rates.flakiness),
            failed_runs(rates),
            trend(rates.trend),
            Cell::optional(Some(suite).filter(|s| !s.is_empty())),
        ]
    };
    let missing = (coverage.without_region > 0).then(|| {
        let share = text::share(coverage.without_region, coverage.with_region + coverage.without_region);
        format!("{share} results have no region. Supply it with `ingest --region`, or with a `region` key in the job's metadata or the suite's properties.")
    });
    let columns = [
        Text("Region"),
        Number("Runs with a flake"),
        Number("95%"),
        Number("Runs failed"),
        Text("Trend"),
        Wide("Suite"),
    ];
    Table::new(columns, rows.iter().map(cells)).note(missing)
}

pub(super) fn rates(rows: &[GroupRow]) -> Table {
    let cells = |GroupRow { value, rates, .. }: &GroupRow| {
        let (setups, outages) = (Cell::plain(rates.setup_failures), Cell::plain(rates.outages));
        let value = value.as_ref().map_or(Cell::new("(unknown)", Tone::Faint), Cell::plain);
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
        Number("95%"),
        Number("Runs failed"),
        Number("In setup"),
        Number("Outages"),
        Text("Trend"),
        Wide("Name"),
    ];
    Table::new(columns, rows.iter().map(cells))
}

pub(super) fn failures(rows: &[FailureRow]) -> Table {
    let cells = |row: &FailureRow| {
        let regions = match row.regions.len() {
            0..=2 => row.regions.join(" "),
            count => text::count(count, "region"),
        };
        let (regions, example) = (
            Cell::optional(Some(regions).filter(|text| !text.is_empty())),
            Some(&row.example).filter(|text| !text.is_empty()),
        );
        [
            Cell::plain(row.count),
            cost(row.cost),
            Cell::plain(row.category),
            Cell::plain(row.tests.len()),
            regions,
            day(row.last_seen),
            Cell::optional(example),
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
    Table::new(columns, rows.iter().map(cells))
}

pub(super) fn changes(rows: &[Change]) -> Table {
    let cells = |row: &Change| {
        let began = if row.began_in_window { day(row.began.started) } else { Cell::new("earlier", Tone::Faint) };
        let ended = row.ended.map_or(Cell::new("ongoing", Tone::Warning), day);
        let subject = Cell::plain(row.test.clone().unwrap_or_else(|| format!("setup of {}", row.job)));
        [
            began,
            ended,
            Cell::plain(row.kind),
            Cell::optional(row.branch.as_ref()),
            Cell::optional(row.commits.as_ref()),
            Cell::plain(&row.summary),
            subject,
        ]
    };
    let columns =
        [Text("Began"), Text("Ended"), Text("What"), Text("Branch"), Text("Commits"), Wide("Evidence"), Wide("Test")];
    Table::new(columns, rows.iter().map(cells))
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
        Text("Code"),
        Text("Region"),
        Wide("Job and build"),
    ];
    Table::new(columns, rows.iter().map(cells))
}
