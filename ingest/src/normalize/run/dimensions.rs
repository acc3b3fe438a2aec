//! Regions and other dimensions, from keys and values and from log lines.

use std::collections::BTreeMap;

use model::{Dimension, Outcome, RunRecord};
use serde::Deserialize;

use crate::normalize::{
    Normalizer,
    pattern::{Clues, Pattern},
    regions::{fold_region, known},
    text::sole,
};

pub(super) const REGION: &str = "region";
pub(super) const VALUE_BYTES: usize = 200;

/// Where a team's jobs show a region, or another dimension.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::normalize) struct DimensionRule {
    /// `"region"`, or the name of any other dimension. Required.
    name: String,
    /// Variables, metadata fields and report properties that hold the value.
    #[serde(default)]
    keys: Vec<String>,
    /// Regular expressions for a test's output and the start of the job's log. The first group is the value.
    #[serde(default)]
    pub(super) patterns: Vec<Pattern>,
}

/// How surely a value is the one that was meant. The first is best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    OwnRule,
    Named,
    Variable,
    Default,
    Log,
}

/// The values that were seen for each dimension.
#[derive(Debug, Default)]
pub(super) struct Sightings(BTreeMap<String, (Rank, BTreeMap<String, String>)>);

impl Sightings {
    pub(super) fn fact(&mut self, normalizer: &Normalizer, source: &str, key: &str, value: &str) {
        let own = normalizer.dimensions.iter().filter(|rule| rule.keys.iter().any(|own| own.eq_ignore_ascii_case(key)));
        for (name, rank) in own.map(|rule| (rule.name.as_str(), Rank::OwnRule)).chain(built_in(key, value)) {
            self.add(normalizer, name, rank, value, format!("{source} {key}").trim());
        }
    }

    pub(super) fn log(&mut self, normalizer: &Normalizer, source: &str, text: &str) {
        static SETTING: Pattern = Pattern::built_in(concat!(
            r#"(?m)(?:\b(?:AZURE_LOCATION|AZURE_REGION|AWS_REGION|GCP_REGION|GCE_ZONE|GCP_ZONE|KUBE_GCE_ZONE|LOCATION|REGION)(?:=|: )"#,
            r#"|--(?:location|region|zone|g[ck][ep]-(?:zone|region))[= ]|(?:^|Z) *(?:location|region): "#,
            r#"|(?i:\b(?:using|selected|chose|picked) (?:azure |aws |gcp )?(?:region|location|zone):? ))["']?([\w-]+(?: US(?: \d)?| Europe)?)"#,
        ));
        for rule in &normalizer.dimensions {
            for value in rule.patterns.iter().flat_map(|pattern| pattern.values(text).take(16)) {
                self.add(normalizer, &rule.name, Rank::OwnRule, value, source);
            }
        }
        static KEYS: Clues = Clues::new("location|region|zone");
        for region in KEYS.lines(text).flat_map(|line| SETTING.values(line)).take(64).filter_map(known) {
            self.add(normalizer, REGION, Rank::Log, &region, source);
        }
    }

    /// Only the region is kept for each result. Another dimension that tests show is their run's, if they agree.
    pub(super) fn of_test(&mut self, normalizer: &Normalizer, name: &str, dimension: &Dimension) {
        self.add(normalizer, name, Rank::Log, &dimension.value, &dimension.source);
    }

    fn add(&mut self, normalizer: &Normalizer, name: &str, rank: Rank, value: &str, source: &str) {
        let value = normalizer.dimension_value(name, value);
        if value.is_empty() {
            return;
        }
        let (best, values) = self.0.entry(name.into()).or_insert((rank, BTreeMap::new()));
        if rank < *best {
            (*best, *values) = (rank, BTreeMap::new());
        }
        // Two values are enough to know that there is no single one.
        if rank == *best && values.len() < 2 {
            values.entry(value).or_insert_with(|| normalizer.redactor.clean(source, VALUE_BYTES));
        }
    }

    /// Whether a value of any kind was seen.
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The dimensions whose best sources agree. To choose among those that do not would be to guess.
    pub(super) fn settled(self) -> impl Iterator<Item = (String, Dimension)> {
        self.0
            .into_iter()
            .filter_map(|(name, (_, values))| sole(values).map(|(value, source)| (name, Dimension::new(value, source))))
    }
}

impl Normalizer {
    pub(super) fn dimension_value(&self, name: &str, value: &str) -> String {
        let value = model::text::one_line(&self.redactor.clean(value, VALUE_BYTES));
        if name == REGION { fold_region(&value) } else { value }
    }
}

fn built_in(key: &str, value: &str) -> Option<(&'static str, Rank)> {
    /// Words that leave a region the one where tests run, which `REGISTRY_LOCATION` is not.
    const NEUTRAL: &str = "arm aks availability aws az azure cloud cloudsdk cluster compute default deploy e2e eks env \
        gce gcp gke google input inputs job kube matrix metadata target test tf var";
    // An unexpanded variable or template is no value.
    if key.len() > 64 || value.contains(['$', '{']) {
        return None;
    }
    let key = key.to_ascii_lowercase();
    let (qualifier, last) = key.rsplit_once(['_', '-', '.', ' ', '/']).unwrap_or(("", &key));
    let neutral = || {
        qualifier
            .split(['_', '-', '.', ' ', '/'])
            .all(|word| word.is_empty() || NEUTRAL.split(' ').any(|each| each == word))
    };
    match (key.as_str(), last) {
        ("region", _) if !matches!(value, "unknown" | "none" | "null") => Some((REGION, Rank::Named)),
        ("kubernetes_version" | "k8s_version" | "k8s", _) => Some(("k8s", Rank::Variable)),
        ("provision_mode", _) => Some(("mode", Rank::Variable)),
        // A matrix value has no key in a job's name.
        (_, "region" | "location" | "zone" | "") if neutral() && known(value).is_some() => {
            Some((REGION, if qualifier.contains("default") { Rank::Default } else { Rank::Variable }))
        }
        _ => None,
    }
}

/// Gives failures the region that their text names, and marks each region that passes could not have shown.
pub(super) fn settle_failed_regions(record: &mut RunRecord) {
    let of_run = record.run.region.as_ref().map(|region| region.value.as_str());
    let mut passes = record.results.iter().filter(|result| result.outcome == Outcome::Passed).peekable();
    let passes_are_silent =
        passes.peek().is_some() && passes.all(|pass| pass.detail.as_ref().is_none_or(|detail| detail.region.is_none()));
    for detail in record.results.iter_mut().filter_map(|result| result.detail.as_mut()) {
        let Some(failure) = &detail.failure else { continue };
        // A registry or a bucket in another region does not move the test there. A machine that was refused does.
        let named = failure.diagnosis().region.as_ref().or(failure.symptom.region.as_ref());
        let named = named.filter(|_| of_run.is_none() || failure.category().is_regional()).cloned();
        let only_failures_show = match detail.region.take() {
            Some(own) if passes_are_silent => Some(own.value),
            Some(own) => {
                detail.region = Some(own);
                continue;
            }
            None => named,
        };
        detail.region = only_failures_show
            .filter(|region| Some(region.as_str()) != of_run)
            .map(|region| Dimension::new(region, Dimension::FAILURE_TEXT));
    }
}
