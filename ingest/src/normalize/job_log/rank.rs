//! Ranks the lines of a failed step by how likely each is to be its cause.

use foldhash::HashMap;

use super::{
    Baseline,
    baseline::template,
    scan::Stretch,
    signs::{self, ERROR, FAILURE, HARMLESS, TROUBLE, WRAPPER},
};
use crate::normalize::diagnosis::Classifier;

// A line's score is its weight, changed by these. They were chosen on two thirds of the labelled logs.
/// Times the logarithm of the number of lines after it.
const DISTANCE: f64 = 0.4;
/// For each line of trouble close by.
const COMPANY: f64 = 0.3;
const IN_AN_EARLIER_STEP: f64 = 5.0;
/// The weight of a step's last words, which need hold no word of trouble.
const LAST_WORDS: f64 = 3.5;
/// A passing run may print the very error that another does not get over, so it keeps some weight.
const ROUTINE: i8 = 6;
/// This many lines at the end are put to the failure rules, which know errors by more than their words.
const CLASSIFIED_LINES: usize = 150;
/// Rules below this priority are hints.
const LEAST_PRIORITY: u8 = 40;

/// The weight of each line.
pub(super) fn weigh(stretch: &Stretch, baseline: &Baseline, classifier: &Classifier) -> Vec<Option<i8>> {
    let mut since_trouble = usize::MAX;
    let weigh = |(at, text): (usize, &str)| {
        // What a harmless line is matters only at the end, and where it could continue an error.
        let is_near_end = stretch.lines.len() - at <= CLASSIFIED_LINES;
        let mut weight =
            if is_near_end || since_trouble < 6 { signs::weight(text) } else { signs::weight_of_trouble(text) };
        since_trouble = if weight >= Some(TROUBLE) { 0 } else { since_trouble.saturating_add(1) };
        let is_open = weight.is_none_or(|weight| weight == TROUBLE) && is_near_end;
        if is_open && classifier.verdict(text).is_some_and(|verdict| verdict.priority >= LEAST_PRIORITY) {
            weight = Some(ERROR);
        }
        // The baseline was made without the rules, so it knows only lines that have a sign.
        match weight {
            Some(weight @ 1..) if baseline.has(template(text)) => Some(HARMLESS.max(weight - ROUTINE)),
            weight => weight,
        }
    };
    stretch.lines.iter().map(|line| line.text.as_str()).enumerate().map(weigh).collect()
}

/// The lines that could be the cause, each with its score, the best first.
pub(super) fn rank(stretch: &Stretch, weights: &[Option<i8>]) -> Vec<(f64, usize)> {
    let last = weights.iter().rposition(|weight| !matches!(weight, Some(WRAPPER | HARMLESS)));
    let last = last.unwrap_or(weights.len().saturating_sub(1));
    let suspects = (0..weights.len()).filter(|at| weights[*at] > Some(HARMLESS) || *at == last);
    let suspects: Vec<_> = suspects.map(|at| (at, template(&stretch.lines[at].text))).collect();
    let mut counts: HashMap<u32, f64> = HashMap::default();
    suspects.iter().for_each(|(_, template)| *counts.entry(*template).or_default() += 1.0);
    let score = |(at, template): (usize, u32)| {
        let weight = weights[at].unwrap_or(HARMLESS);
        let around = &weights[at.saturating_sub(4)..weights.len().min(at + 5)];
        let company = around.iter().filter(|weight| **weight >= Some(TROUBLE)).count().clamp(1, 5) - 1;
        // A complaint that a job makes again and again has not stopped it.
        let repeats = if weight < FAILURE { counts[&template].ln() } else { 0.0 };
        let is_earlier = stretch.lines[at].number < stretch.step_start;
        let score = f64::from(weight).max(if at == last { LAST_WORDS } else { 0.0 }) + COMPANY * company as f64
            - DISTANCE * (last.saturating_sub(at) as f64).ln_1p()
            - repeats
            - IN_AN_EARLIER_STEP * f64::from(is_earlier);
        (score, at)
    };
    let mut ranked: Vec<_> = suspects.into_iter().map(score).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked
}
