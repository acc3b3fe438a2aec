use analysis::views::{ClusterDetail, Day, Durations};
use askama::Template;
use chrono::NaiveDate;

use super::scaled;
use crate::{
    Ui,
    link::Link,
    words::{Count, Measure},
};

/// The heights, in pixels, of the axis and of the tallest bar.
const BASE: f64 = 148.0;
const TALLEST: f64 = 112.0;

/// Stacked bars of good and bad. The bad part is hatched.
#[derive(Template)]
#[template(path = "charts/bars.html")]
pub(crate) struct Bars {
    summary: String,
    /// What the tallest bar stands for.
    peak: String,
    good_class: &'static str,
    bars: Vec<Bar>,
    /// The place in percent, the text's anchor, and the text.
    ticks: Vec<(f64, &'static str, String)>,
    limits: Vec<Limit>,
}

struct Bar {
    x: f64,
    width: f64,
    good: f64,
    bad: f64,
    title: String,
    link: Option<String>,
}

struct Limit {
    class: &'static str,
    x: f64,
    y: f64,
    anchor: &'static str,
    label: String,
}

fn anchor(x: f64) -> &'static str {
    match x {
        ..8.0 => "start",
        92.0.. => "end",
        _ => "middle",
    }
}

impl Bars {
    /// Each count is of the good and the bad.
    fn new(
        summary: String,
        noun: &str,
        counts: &[(usize, usize)],
        describe: impl Fn(usize) -> (String, Option<String>),
    ) -> Self {
        let most = counts.iter().map(|(good, bad)| good + bad).max().unwrap_or(0);
        let slot = 100.0 / counts.len().max(1) as f64;
        let height = |count: usize| if count == 0 { 0.0 } else { scaled(count as f64, most as f64, TALLEST).max(2.0) };
        let bar = |(at, (good, bad)): (usize, &(usize, usize))| {
            let ((title, link), width) = (describe(at), (slot * 0.78).min(6.0));
            let x = ((slot * (at as f64 + 0.5) - width / 2.0) * 100.0).round() / 100.0;
            Bar { x, width: (width * 100.0).round() / 100.0, good: height(*good), bad: height(*bad), title, link }
        };
        let bars = counts.iter().enumerate().filter(|(_, (good, bad))| good + bad > 0).map(bar).collect();
        Self { summary, peak: most.of(noun), good_class: "good", bars, ticks: Vec::new(), limits: Vec::new() }
    }

    fn dated(mut self, dates: &[NaiveDate]) -> Self {
        let tick = |(at, date): (usize, &NaiveDate)| {
            let x = scaled(at as f64 + 0.5, dates.len() as f64, 100.0);
            (if x < 8.0 { 0.0 } else { x }, anchor(x), date.format("%-d %b").to_string())
        };
        self.ticks = dates.iter().enumerate().step_by(dates.len().div_ceil(4).max(1)).map(tick).collect();
        self
    }

    pub(crate) fn of_days(ui: &Ui, days: &[Day]) -> Self {
        let counts: Vec<_> = days.iter().map(|day| (day.passed, day.failed)).collect();
        let describe = |at: usize| {
            let Day { date, passed, failed } = days[at];
            (
                format!("{date}: {passed} green, {failed} red"),
                Some(on_day(ui.to("/runs").with("among", "branches"), date)),
            )
        };
        let dates: Vec<_> = days.iter().map(|day| day.date).collect();
        Self::new("Green and red runs on each day".into(), "run", &counts, describe).dated(&dates)
    }

    pub(crate) fn of_cluster(ui: &Ui, cluster: &ClusterDetail) -> Self {
        let dates: Vec<_> = cluster.daily_from.iter_days().take(cluster.daily.len()).collect();
        let describe = |at: usize| {
            let runs = ui.within("/runs", &cluster.row.project).with("cluster", cluster.row.cluster);
            (format!("{}: {}", dates[at], cluster.daily[at].of("failure")), Some(on_day(runs, dates[at])))
        };
        let counts: Vec<_> = cluster.daily.iter().map(|count| (0, *count)).collect();
        Self::new("Failures on each day".into(), "failure", &counts, describe).dated(&dates)
    }

    pub(crate) fn of_durations(durations: &Durations) -> Self {
        let Durations { bins, bin_s, passes, timeouts, median_s, limit_s, proposed_s, .. } = durations;
        let describe = |at: usize| {
            let [from, to] = [at, at + 1].map(|edge| (edge as f64 * bin_s).duration());
            (format!("{from} to {to}: {} passed, {} timed out", bins[at].passed, bins[at].timed_out), None)
        };
        let summary = format!("{passes} passed, in {} in the median, and {timeouts} timed out", median_s.duration());
        let counts: Vec<_> = bins.iter().map(|bin| (bin.passed, bin.timed_out)).collect();
        let x = |seconds: f64| scaled(seconds, bin_s * bins.len() as f64, 100.0);
        let is_round =
            |seconds: f64| [1.0, 5.0, 60.0, 300.0].into_iter().all(|unit| seconds < unit || seconds % unit == 0.0);
        let every = [1, 2, 4, 5, 6, 10, 12]
            .into_iter()
            .find(|every| bins.len() <= 5 * every && is_round(*every as f64 * bin_s));
        let every = every.unwrap_or(10);
        let tick = |at: usize| (x(at as f64 * bin_s), anchor(x(at as f64 * bin_s)), (at as f64 * bin_s).duration());
        let limit = |(class, y, seconds): (&'static str, f64, &Option<f64>)| {
            let x = x((*seconds)?);
            Some(Limit {
                class,
                x,
                y,
                anchor: if x < 50.0 { "start" } else { "end" },
                label: format!("{class} {}", seconds.duration()),
            })
        };
        Self {
            good_class: "plain",
            ticks: (0..bins.len()).step_by(every).map(tick).collect(),
            limits: [("limit", 28.0, limit_s), ("proposed", 12.0, proposed_s)].into_iter().filter_map(limit).collect(),
            ..Self::new(summary, "run", &counts, describe)
        }
    }

    fn is_linked(&self) -> bool {
        self.bars.iter().any(|bar| bar.link.is_some())
    }
}

fn on_day(runs: Link<'_>, date: NaiveDate) -> String {
    runs.without("days").with("since", date).with("until", date).to_string()
}
