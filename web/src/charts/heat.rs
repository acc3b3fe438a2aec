use analysis::{Rate, RegionRow};
use askama::Template;

use crate::{
    Ui,
    words::{Count, Measure, Text},
};

const MAX_SUITES: usize = 14;
const MAX_REGIONS: usize = 60;
/// With fewer runs than this, a cell is drawn as an outline.
const THIN: usize = 10;
/// The failure rates at which a cell takes the next shade.
const SHADES: [f64; 4] = [f64::MIN_POSITIVE, 0.1, 0.25, 0.5];

/// The share of failed runs for each region and suite, the worst of both first.
#[derive(Template)]
#[template(path = "charts/heat.html")]
pub(crate) struct HeatMap<'a> {
    ui: &'a Ui,
    /// Each with its project.
    suites: Vec<(&'a str, &'a str)>,
    regions: Vec<(&'a str, Vec<Option<&'a RegionRow>>)>,
    is_cut: bool,
}

impl<'a> HeatMap<'a> {
    pub(crate) fn of(ui: &'a Ui, rows: &'a [RegionRow]) -> Self {
        let chosen = || rows.iter().filter(|row| !ui.has("suite") || row.suite == ui.get("suite"));
        let known = || chosen().filter_map(|row| Some((row.region.as_deref()?, row)));
        let mut suites = worst_first(known().map(|(_, row)| ((&*row.project, &*row.suite), row)));
        let mut regions = worst_first(known());
        let is_cut = suites.len() > MAX_SUITES || regions.len() > MAX_REGIONS;
        suites.truncate(MAX_SUITES);
        regions.truncate(MAX_REGIONS);
        let mut regions: Vec<_> = regions.into_iter().map(|region| (region, vec![None; suites.len()])).collect();
        for (region, row) in known() {
            let Some(column) = suites.iter().position(|suite| *suite == (&*row.project, &*row.suite)) else { continue };
            regions.iter_mut().filter(|(own, _)| *own == region).for_each(|(_, cells)| cells[column] = Some(row));
        }
        Self { ui, suites, regions, is_cut }
    }

    fn class(&self, row: &RegionRow) -> String {
        match row.rates.failure_rate {
            Some(rate) if row.rates.runs >= THIN => {
                format!("heat{}", SHADES.iter().filter(|shade| rate >= **shade).count())
            }
            _ => "thin".into(),
        }
    }
}

/// By the interval's lower end, so that one failure in one run does not lead.
fn worst_first<'a, K: Ord + Copy>(rows: impl Iterator<Item = (K, &'a RegionRow)>) -> Vec<K> {
    let mut rates = std::collections::BTreeMap::<K, Rate>::new();
    for (key, row) in rows {
        let rate = rates.entry(key).or_default();
        *rate = *rate + Rate::new(row.rates.failed_runs, row.rates.runs);
    }
    let mut lows: Vec<_> =
        rates.into_iter().map(|(key, rate)| (key, rate.interval().map_or(0.0, |(low, _)| low))).collect();
    lows.sort_by(|a, b| b.1.total_cmp(&a.1));
    lows.into_iter().map(|(key, _)| key).collect()
}
