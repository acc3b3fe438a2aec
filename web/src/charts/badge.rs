use analysis::BranchVerdict;
use askama::Template;

use crate::words::Text;

/// A branch's verdict, for a README.
#[derive(Template)]
#[template(path = "charts/badge.html")]
pub struct Badge {
    label: String,
    verdict: BranchVerdict,
    colour: &'static str,
    label_width: usize,
    width: usize,
}

impl Badge {
    pub fn new(branch: &str, verdict: BranchVerdict, simulated: bool) -> Self {
        let label = branch.short(40) + if simulated { " (simulated)" } else { "" };
        let colour = match verdict {
            BranchVerdict::Healthy => "#18794e",
            BranchVerdict::Flaky => "#9a5b00",
            BranchVerdict::Broken => "#c4262e",
            BranchVerdict::Stale | BranchVerdict::Unknown => "#666f7d",
        };
        let [label_width, own] = [&label, &verdict.to_string()].map(|text| 14 + text.chars().count() * 13 / 2);
        Self { label, verdict, colour, label_width, width: label_width + own }
    }
}
