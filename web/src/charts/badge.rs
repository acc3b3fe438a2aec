use analysis::{BranchVerdict, Health};
use askama::Template;

use crate::words::Text;

/// A branch's verdict, for a README.
#[derive(Template)]
#[template(path = "charts/badge.html")]
pub struct Badge {
    label: String,
    verdict: String,
    colour: &'static str,
    label_width: usize,
    width: usize,
}

impl Badge {
    pub fn new(branch: &str, verdict: BranchVerdict, simulated: bool) -> Self {
        Self::with(branch, verdict, None, simulated)
    }

    /// It also says where the gate is not what the verdict suggests.
    pub fn of(health: &Health, simulated: bool) -> Self {
        Self::with(&health.branch, health.verdict, health.caveat(), simulated)
    }

    fn with(branch: &str, verdict: BranchVerdict, caveat: Option<&str>, simulated: bool) -> Self {
        let label = branch.short(40) + if simulated { " (simulated)" } else { "" };
        let colour = match verdict {
            BranchVerdict::Healthy | BranchVerdict::Flaky if caveat.is_some() => "#c4262e",
            BranchVerdict::Healthy => "#18794e",
            BranchVerdict::Flaky => "#9a5b00",
            BranchVerdict::Broken => "#c4262e",
            BranchVerdict::Stale | BranchVerdict::Unknown => "#666f7d",
        };
        let verdict = caveat.map_or(verdict.to_string(), |caveat| format!("{verdict}, {caveat}"));
        let [label_width, own] = [&label, &verdict].map(|text| 14 + text.chars().count() * 13 / 2);
        Self { label, verdict, colour, label_width, width: label_width + own }
    }
}
