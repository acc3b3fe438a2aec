//! Charts that fit in a table's cell.

use std::fmt::Write;

use analysis::{Rate, views::Mark};
use askama::Template;
use model::Step;

use super::scaled;
use crate::words::{Count, Look, Measure, Text};

/// A rate and its 95% interval, on a scale from never to always.
#[derive(Template)]
#[template(path = "charts/interval.html")]
pub(crate) struct Interval {
    value: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
}

impl Interval {
    pub(crate) fn of(rate: &Rate) -> Self {
        let (low, high) = rate.interval().unzip();
        Self { value: rate.value(), low, high }
    }

    pub(crate) fn of_flakes(rate: &analysis::FlakeRate) -> Self {
        Self { value: rate.flake_rate, low: rate.flake_low, high: rate.flake_high }
    }

    pub(crate) fn expected(effect: &analysis::Effect) -> Self {
        Self { value: Some(effect.expected), low: Some(effect.expected_low), high: Some(effect.expected_high) }
    }

    /// "0.4–12%". Its ends are rounded outwards, where a rate would be written "<0.1%" or ">99%".
    fn range(&self) -> String {
        let low = self.low.percent().replace("<0.1", "0").replace(['>', '%'], "");
        format!("{low}–{}", self.high.percent().replace(">99", "100").replace('<', ""))
    }

    fn x(&self, rate: &Option<f64>) -> f64 {
        4.0 + scaled(rate.unwrap_or(0.0), 1.0, 72.0)
    }
}

/// How much of a whole.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<svg class="meter" height="6" aria-hidden="true"><rect class="track" width="100%" height="6" rx="3"/><rect width="{{ percent }}%" height="6" rx="3"/></svg>"#
)]
pub(crate) struct Meter {
    percent: f64,
}

impl Meter {
    pub(crate) fn of(part: &usize, whole: &usize) -> Self {
        Self { percent: scaled(*part as f64, *whole as f64, 100.0).min(100.0) }
    }
}

/// A test's newest results, the newest on the right. A failure is taller than a pass.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<svg class="strip" width="144" height="18" role="img" aria-label="{{ failed }} of its newest {{ total.of("result") }} failed">{% for (class, path) in paths %}<path class="{{ class }}" d="{{ path }}"/>{% endfor %}</svg>"#
)]
pub(crate) struct Strip {
    paths: Vec<(&'static str, String)>,
    failed: usize,
    total: usize,
}

impl Strip {
    pub(crate) const LENGTH: usize = 24;

    pub(crate) fn of(marks: &[Mark]) -> Self {
        let mut paths: Vec<(&str, String)> = Vec::new();
        for (mark, place) in marks.iter().rev().zip((0..Self::LENGTH).rev()) {
            let class = Look::of_mark(mark).class;
            let height = match class {
                "pass" => 6,
                "retry" | "outage" => 12,
                _ => 18,
            };
            let at = paths.iter().position(|(own, _)| *own == class).unwrap_or_else(|| {
                paths.push((class, String::new()));
                paths.len() - 1
            });
            let _ = write!(paths[at].1, "M{} 18v-{height}", place * 6 + 2);
        }
        let failed = marks.iter().filter(|mark| mark.outcome == model::Outcome::Failed).count();
        Self { paths, failed, total: marks.len() }
    }
}

/// Counts by day.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<svg class="spark" width="120" height="24" viewBox="0 0 {{ days }} 24" preserveAspectRatio="none" role="img" aria-label="At most {{ most }} in a day"><path class="track" d="M0 23h{{ days }}v1H0z"/><path d="{{ path }}"/></svg>"#
)]
pub(crate) struct Spark {
    days: usize,
    most: usize,
    path: String,
}

impl Spark {
    pub(crate) fn of(counts: &[usize]) -> Self {
        let most = counts.iter().copied().max().unwrap_or(0);
        let bar = |(day, count): (usize, &usize)| {
            format!("M{day} 24v-{}h.75V24z", 2.0 + scaled(*count as f64, most as f64, 22.0))
        };
        let path = counts.iter().enumerate().filter(|(_, count)| **count > 0).map(bar).collect();
        Self { days: counts.len().max(14), most, path }
    }
}

/// Steps one after another.
#[derive(Template)]
#[template(path = "charts/timeline.html")]
pub(crate) struct Timeline<'a> {
    /// Each with its start and its width, in percent.
    steps: Vec<(&'a Step, f64, f64)>,
    left_out: usize,
}

impl<'a> Timeline<'a> {
    const MAX_STEPS: usize = 40;

    pub(crate) fn of(steps: &'a [Step]) -> Self {
        let (total, mut start) = (steps.iter().filter_map(|step| step.duration_s).sum::<f64>(), 0.0);
        let place = |step: &'a Step| {
            let (from, seconds) = (start, step.duration_s.unwrap_or(0.0));
            start += seconds;
            (step, scaled(from, total, 99.0), scaled(seconds, total, 99.0).max(1.0))
        };
        let mut placed: Vec<_> = steps.iter().map(place).collect();
        // A long test shows the steps that lead up to its failure.
        let end = steps.iter().position(|step| step.failed).map_or(steps.len(), |at| at + 1).max(Self::MAX_STEPS);
        placed.truncate(end);
        let shown = placed.split_off(placed.len().saturating_sub(Self::MAX_STEPS));
        Self { left_out: steps.len() - shown.len(), steps: shown }
    }
}
