//! Makes a run's record from its cases and artifacts: identity, steps, regions, causes and redaction.

mod diagnosis;
mod identity;
mod job_log;
mod names;
mod pattern;
mod redact;
mod regions;
mod run;
mod text;

use std::sync::Arc;

use model::{Diagnosis, Failure, Id, Run};
use serde::Deserialize;

pub(crate) use self::run::{JOB_LOG, LOG_END};
use self::{
    diagnosis::{CheckedRule, Classifier, Context},
    identity::IdentityCaches,
    pattern::Pattern,
    redact::Redactor,
    run::DimensionRule,
};
pub use self::{
    diagnosis::{Clusters, Explanation, Member, RuleMatch},
    identity::reread_test,
    job_log::{Baseline, Baselines, LogDiagnosis, LogExcerpt},
    regions::known as known_region,
    run::{Artifact, Rerun, RunBuilder, Want},
};

/// The most bytes that are stored of a failure's message.
const MESSAGE_BYTES: usize = 4000;

/// What a team adds to the built-in knowledge.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// One with the name of a built-in rule replaces it.
    rules: Vec<CheckedRule>,
    /// Regular expressions for your own secrets. The first group, or else the whole match, is removed.
    redact: Vec<Pattern>,
    dimensions: Vec<DimensionRule>,
}

impl Settings {
    pub fn has_own_rules(&self) -> bool {
        !self.rules.is_empty()
    }
}

/// The rules, compiled once and shared by every thread that ingests.
#[derive(Debug, Default)]
pub struct Normalizer {
    classifier: Classifier,
    redactor: Redactor,
    dimensions: Vec<DimensionRule>,
    caches: IdentityCaches,
}

impl Normalizer {
    pub fn new(settings: Settings) -> Self {
        Self {
            classifier: Classifier::new(settings.rules),
            redactor: Redactor::new(settings.redact),
            dimensions: settings.dimensions,
            caches: IdentityCaches::default(),
        }
    }

    /// The source has filled in what it knows. Names in `run.region`, `run.dimensions` and `run.steps` are raw.
    pub fn begin(self: &Arc<Self>, run: Run) -> RunBuilder {
        RunBuilder::new(self.clone(), run)
    }

    /// Printable, bounded and without secrets, as a failure's message is stored.
    pub fn redact(&self, text: &str) -> String {
        self.redactor.clean(text, MESSAGE_BYTES)
    }

    /// The diagnosis of a message that has no step or location.
    pub fn classify(&self, text: &str) -> Diagnosis {
        self.classifier.diagnose(&self.redact(text), Context::default())
    }

    /// Whether the text alone could be said of any failure.
    pub fn is_vague(text: &str) -> bool {
        Classifier::is_vague(text)
    }

    pub fn explain(&self, text: &str) -> Explanation {
        self.classifier.explain(&self.redact(text))
    }

    /// Changes when [`Self::reclassify`] could give a stored failure another text or diagnosis.
    pub fn fingerprint(&self) -> Id {
        Id::of([self.classifier.fingerprint(), Id::of(self.redactor.sources())].map(|id| id.to_bits().to_le_bytes()))
    }

    /// As [`Self::reclassify`], but the text stays as it is, so other rules can undo all that this does.
    pub fn rediagnose(&self, failure: &mut Failure) {
        let mut judged = failure.clone();
        self.reclassify(&mut judged);
        (failure.symptom, failure.cluster) = (judged.symptom, judged.cluster);
        if let Some((root, judged)) = failure.root_cause.as_mut().zip(judged.root_cause) {
            root.diagnosis = judged.diagnosis;
        }
    }

    /// Redacts a stored failure's text and reads it again. One whose signature changes leaves its cluster.
    pub fn reclassify(&self, failure: &mut Failure) {
        let (signature, limit) = (failure.signature(), failure.symptom.timeout_s);
        failure.message = self.redact(&failure.message);
        failure.evidence.iter_mut().for_each(|evidence| self.redact_evidence(evidence));
        self.diagnose(failure);
        // Some limits came from the timeline, which is not stored.
        failure.symptom.timeout_s = failure.symptom.timeout_s.or(limit);
        if let Some(root) = &mut failure.root_cause {
            root.excerpt = self.redact(&root.excerpt);
            root.diagnosis = self.classifier.diagnose(&root.excerpt, Context::default());
        }
        if failure.signature() != signature {
            failure.cluster = None;
        }
    }

    fn diagnose(&self, failure: &mut Failure) {
        let context = Context { step: failure.step.as_deref(), location: failure.location.as_ref() };
        failure.symptom = self.classifier.diagnose(&failure.message, context);
    }
}
