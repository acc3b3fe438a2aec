use std::{collections::BTreeMap, sync::Arc};

use model::{
    Detail, Dimension, Evidence, Failure, Id, Outcome, Phase, Problem, Run, RunOutcome, RunRecord, Test, TestResult,
};

use super::{
    artifacts::{Artifact, JOB_LOG, Kind, LOG_HEAD_BYTES, Needs, RESOURCE_BYTES, Want},
    causes::{Causes, Owner, Place},
    digest,
    dimensions::{REGION, Sightings, VALUE_BYTES, settle_failed_regions},
    job_cause::JobCause,
    resource::Resource,
    results::Results,
};
use crate::{
    Case, CaseDetail, Suite,
    console::printable,
    formats::Format,
    normalize::{
        Baselines, Normalizer,
        diagnosis::Classifier,
        identity::{
            Row,
            dialect::{Meaning, is_expected_to_fail},
        },
        text::{head, seconds, sole},
    },
};

const PROBLEM_BYTES: usize = 1000;
const MOST_ATTEMPTS: usize = 100;
/// The most of one log that is read, whatever a source hands over.
const LOG_BYTES: usize = 16 * 1024 * 1024;

/// Takes a run's parts in this order: facts and cases, then the artifacts that it wants.
#[derive(Debug)]
pub struct RunBuilder {
    normalizer: Arc<Normalizer>,
    /// Its results come from `results` at the end.
    record: RunRecord,
    results: Results,
    /// The random seeds of the report that is being read.
    seeds: Vec<(String, String)>,
    /// The machine of the suite that is being read.
    host: String,
    sightings: Sightings,
    causes: Causes,
    /// The results that announced namespaces or clusters.
    named: Vec<(usize, Vec<String>)>,
    /// The regions of dumped clusters with their files, by each name of the cluster.
    cluster_regions: BTreeMap<String, BTreeMap<String, String>>,
    /// The failure of a row such as `Overall`.
    summary: Option<Failure>,
    /// From the end of the job's log, with the length of the log that they were taken from.
    last_words: Option<(usize, JobCause)>,
    /// None where nothing would keep what they learn.
    baselines: Option<Arc<Baselines>>,
    has_dimensions_from_log: bool,
    suite_limit_s: Option<f64>,
}

impl RunBuilder {
    pub(in crate::normalize) fn new(normalizer: Arc<Normalizer>, run: Run) -> Self {
        Self {
            record: RunRecord { run, ..RunRecord::default() },
            results: Results::new(normalizer.caches.borrow()),
            seeds: Vec::new(),
            host: String::new(),
            normalizer,
            sightings: Sightings::default(),
            causes: Causes::default(),
            named: Vec::new(),
            cluster_regions: BTreeMap::new(),
            summary: None,
            last_words: None,
            baselines: None,
            has_dimensions_from_log: false,
            suite_limit_s: None,
        }
    }

    pub(crate) fn use_baselines(&mut self, baselines: Arc<Baselines>) {
        self.baselines = Some(baselines);
    }

    /// Why the job failed, by this part of its log. See [`JobCause::find`].
    pub(crate) fn cause_in(
        &self,
        log: &[u8],
        locate: impl FnOnce(u64) -> (Option<u64>, Option<String>),
    ) -> Option<JobCause> {
        let baseline = self.baselines.as_ref().map(|all| all.of(&self.record.run.key.job)).unwrap_or_default();
        JobCause::find(&self.normalizer, log, &baseline, locate)
    }

    /// The baselines, if they would learn from this run's log.
    fn learner(&self) -> Option<&Baselines> {
        self.baselines.as_deref().filter(|_| self.record.run.outcome == RunOutcome::Passed && self.lacks_baseline())
    }

    /// From the end of the log of a run that has its outcome.
    pub(crate) fn learn_from(&self, log: &[u8]) {
        self.learner().inspect(|all| all.learn(&self.record.run.key.job, self.record.run.started, log));
    }

    /// For the source to add problems, and to say how much of the reports it could read.
    pub fn run(&mut self) -> &mut Run {
        &mut self.record.run
    }

    /// A key and value that may name a region or a dimension: job metadata, a variable, a suite's property.
    /// A value without a key, as in the name of a matrix job, counts if it is a known region.
    pub fn fact(&mut self, source: &str, key: &str, value: &str) {
        if key == "SuiteTimeout" {
            self.suite_limit_s = seconds(value);
        }
        self.sightings.fact(&self.normalizer, source, key, value);
    }

    /// The cases up to [`Self::end_report`] are those of the file at this place.
    pub(crate) fn begin_report(&mut self, place: &str) {
        self.seeds.clear();
        self.results.begin_report(place);
    }

    /// With no format, its results are dropped.
    pub(crate) fn end_report(&mut self, format: Option<Format>) {
        self.results.end_report(format);
    }

    /// The cases that follow are of this suite.
    pub fn suite(&mut self, suite: &Suite<'_>) {
        suite.host.clone_into(&mut self.host);
        self.results.enter(suite);
    }

    /// A property of that suite.
    pub(crate) fn property(&mut self, key: &str, value: &str) {
        self.results.property(key);
        if key.to_ascii_lowercase().ends_with("seed") {
            self.seeds = vec![(key.into(), value.into())];
        }
        self.fact("report property", key, value);
    }

    pub fn case(&mut self, case: Case) {
        let (row, place) = self.results.row_of(&case, &self.normalizer.redactor);
        let outcome = match (case.outcome, case.detail.as_deref()) {
            (_, Some(detail)) if detail.interrupted => Outcome::Skipped,
            (Outcome::Failed, Some(detail)) if detail.skip_type.is_some() && is_expected_to_fail(detail) => {
                Outcome::Skipped
            }
            (Outcome::Passed, Some(detail)) if self.results.dialect().shows_retry(detail) => Outcome::Retried,
            (outcome, _) => outcome,
        };
        match row {
            Row::Test(test) => {
                let is_plain = outcome == Outcome::Skipped || outcome != Outcome::Failed && case.detail.is_none();
                let (outcome, mut detail) = match &case.detail {
                    _ if is_plain => (outcome, None),
                    Some(detail) => self.detail(outcome, detail),
                    None => self.detail(outcome, &CaseDetail::default()),
                };
                match detail.as_mut().and_then(|detail| detail.failure.as_mut()) {
                    Some(failure) => self.note_failure(&test, failure),
                    None if outcome == Outcome::Passed => self.note_pass(&test, case.detail.as_deref()),
                    None => {}
                }
                let is_repeatable = is_plain && case.detail.is_none_or(|detail| !detail.interrupted);
                self.results.push(
                    TestResult { test, outcome, duration_s: case.duration_s, detail },
                    place,
                    is_repeatable,
                );
            }
            _ if outcome != Outcome::Failed => {}
            Row::Other(Meaning::Summary) => {
                let failure = self.normalizer.digest(outcome, &case.detail.unwrap_or_default()).failure;
                let worth = |failure: &Failure| {
                    (failure.symptom.category != model::Category::Unknown, !failure.symptom.generic)
                };
                self.summary = failure.into_iter().chain(self.summary.take()).max_by_key(worth);
            }
            Row::Other(node) => self.failed_node(node.phase(), &case.name, *case.detail.unwrap_or_default()),
        }
    }

    fn circumstances(&self, test: &Test) -> BTreeMap<String, String> {
        // A test that has a variant is named after its suite's host, which is then no machine.
        let machine = Some(self.host.as_str()).filter(|host| !host.is_empty() && test.variant().is_none());
        let known = [("machine", machine), ("before", self.results.previous().map(Test::name))];
        let clean = |text| self.normalizer.redactor.clean(text, VALUE_BYTES);
        known.into_iter().filter_map(|(name, value)| Some((name.into(), clean(value?)))).collect()
    }

    fn note_failure(&self, test: &Test, failure: &mut Failure) {
        let circumstances = self.circumstances(test);
        if !circumstances.is_empty() {
            failure.evidence.get_or_insert_default().circumstances = circumstances;
        }
        self.baselines.iter().for_each(|all| all.passes.want(test.fingerprint()));
    }

    fn note_pass(&self, test: &Test, case: Option<&CaseDetail>) {
        let Some((all, case)) = self.baselines.as_ref().zip(case) else { return };
        all.passes.offer(test.fingerprint(), || {
            let evidence = self.normalizer.evidence(case, "", &self.seeds).unwrap_or_default();
            Evidence { circumstances: self.circumstances(test), ..*evidence }
        });
    }

    /// See [`Sink::remember`](crate::formats::Sink::remember).
    pub(crate) fn remember(&mut self, spelling: Id) {
        self.results.remember(spelling);
    }

    /// See [`Sink::repeat`](crate::formats::Sink::repeat).
    #[inline]
    pub(crate) fn repeat(&mut self, spelling: Id, duration_s: Option<f64>) -> bool {
        self.results.repeat(spelling, duration_s)
    }

    /// Joins each test's attempts. Call it once all cases are in and the run has the CI system's outcome.
    pub(crate) fn settle_results(&mut self) {
        self.results.settle(self.record.run.outcome == RunOutcome::Passed);
    }

    /// Whether a test or the job has failed.
    pub(crate) fn has_failure(&self) -> bool {
        !self.record.failures.is_empty() || self.summary.is_some() || self.results.has_failure()
    }

    /// Go names a package only after its tests, so a log that is cut off does not say whose its last passes are.
    pub(crate) fn drop_passes_without_suite(&mut self) {
        self.results.drop_from_report(|result| result.test.suite().is_empty() && result.outcome != Outcome::Failed);
    }

    /// As a problem will name it.
    pub(crate) fn place(&self, place: &str) -> String {
        self.normalizer.redactor.clean(place, PROBLEM_BYTES)
    }

    /// The fingerprint and the outcome of each result, for each report that was kept.
    pub(crate) fn results_by_report(&self) -> impl Iterator<Item = Vec<(Id, Outcome)>> {
        self.results.by_report()
    }

    fn detail(&mut self, outcome: Outcome, case: &CaseDetail) -> (Outcome, Option<Box<Detail>>) {
        let (normalizer, index) = (&*self.normalizer, self.results.all.len());
        let mut digest = normalizer.digest(outcome, case);
        if let Some(failure) = &mut digest.failure {
            failure.evidence = normalizer.evidence(case, &failure.message, &self.seeds);
        }
        match &digest.failure {
            Some(failure) if self.causes.failed(Owner::Result(index), failure, &digest.names, digest.window) => {
                self.causes.own_output(normalizer, Owner::Result(index), &case.output, self.record.run.url.as_deref());
            }
            None if digest.outcome == Outcome::Passed => {
                self.causes.passed(normalizer, &digest.names, &case.output, digest.started);
            }
            _ => {}
        }
        let mut sightings = Sightings::default();
        case.properties.iter().for_each(|(key, value)| sightings.fact(normalizer, "test property", key, value));
        sightings.log(normalizer, "test output", &case.output);
        let mut region = None;
        for (name, dimension) in sightings.settled() {
            if name == REGION {
                region = Some(dimension);
            } else {
                self.sightings.of_test(normalizer, &name, &dimension);
            }
        }
        if !digest.names.is_empty() {
            self.named.push((index, digest.names));
        }
        let mut attempts = vec![Outcome::Failed; case.other_attempts.min(MOST_ATTEMPTS)];
        let last = if digest.outcome == Outcome::Failed { Outcome::Failed } else { Outcome::Passed };
        attempts.extend((!attempts.is_empty()).then_some(last));
        let detail = Detail { region, steps: digest.steps, failure: digest.failure, attempts, repetition: None };
        (digest.outcome, (detail != Detail::default()).then(|| Box::new(detail)))
    }

    fn failed_node(&mut self, phase: Phase, name: &str, mut case: CaseDetail) {
        case.phase = Some(phase);
        let digest = self.normalizer.digest(Outcome::Failed, &case);
        let Some(mut failure) = digest.failure else { return };
        failure.evidence = self.normalizer.evidence(&case, &failure.message, &self.seeds);
        if failure.step.is_none() {
            failure.step = Some(self.normalizer.step_text(name, &[]));
            let limit = failure.symptom.timeout_s;
            self.normalizer.diagnose(&mut failure);
            failure.symptom.timeout_s = limit;
        }
        // Each parallel process reports the suite's setup, and all but one only say that the first failed.
        let is_secondary = failure.message.contains("SynchronizedBeforeSuite failed on Ginkgo parallel process")
            || failure.message.contains("BeforeSuite on Node 1 failed");
        let known = &mut self.record.failures;
        if known.iter().any(|other| other.signature() == failure.signature()) || (is_secondary && !known.is_empty()) {
            return;
        }
        let owner = Owner::Job(known.len());
        if self.causes.failed(owner, &failure, &digest.names, digest.window) {
            self.causes.own_output(&self.normalizer, owner, &case.output, self.record.run.url.as_deref());
        }
        known.push(failure);
    }

    /// A failure that the CI service reports for the job: a failed step, a lost pod. Without a message, the job's
    /// log supplies one.
    pub fn job_failure(&mut self, phase: Phase, step: Option<&str>, message: Option<&str>) {
        let message = self.normalizer.redact(message.unwrap_or_default());
        self.add_job_failure(step, Failure { message, phase, ..Failure::default() });
    }

    pub(crate) fn job_failure_from_log(&mut self, phase: Phase, step: Option<&str>, cause: Option<JobCause>) {
        let mut failure = Failure { phase, ..Failure::default() };
        cause.inspect(|cause| cause.explain(&mut failure));
        self.add_job_failure(step, failure);
    }

    fn add_job_failure(&mut self, step: Option<&str>, mut failure: Failure) {
        failure.step = step.map(|step| self.normalizer.step_text(step, &[]));
        self.normalizer.diagnose(&mut failure);
        // A copy of a report brings its failures again.
        if !self.record.failures.contains(&failure) {
            if failure.symptom.category.is_timeout() {
                self.causes.failed(Owner::Job(self.record.failures.len()), &failure, &[], None);
            }
            self.record.failures.push(failure);
        }
    }

    fn is_unexplained(&self) -> bool {
        self.record.run.outcome == RunOutcome::Failed && self.record.failures.is_empty() && !self.results.has_failure()
    }

    /// The job failed, and only its log could say why.
    fn lacks_job_message(&self) -> bool {
        self.is_unexplained() || self.record.failures.iter().any(lacks_message)
    }

    fn needs(&self) -> Needs<'_> {
        let names = self.causes.names();
        // The head is read whatever the outcome: a region that only failed runs showed would make a false rate.
        let no_region = self.record.run.region.is_none() && !self.sightings.has(REGION) && self.named.is_empty();
        let log_head = no_region || self.normalizer.dimensions.iter().any(|rule| !rule.patterns.is_empty());
        let lacks_cause = !names.is_empty() || !self.causes.nameless_timeouts().is_empty();
        let log_tail = lacks_cause || self.lacks_job_message();
        Needs { names, log_head, log_tail }
    }

    /// Whether the end of its log would tell more of what the job prints when it passes.
    pub(crate) fn would_learn(&self) -> bool {
        self.learner().is_some()
    }

    /// As that, before the run has its outcome.
    pub(crate) fn lacks_baseline(&self) -> bool {
        self.baselines.as_ref().is_some_and(|all| all.wants(&self.record.run.key.job, self.record.run.started))
    }

    pub(crate) fn has_dimensions_from_log(&self) -> bool {
        self.has_dimensions_from_log
    }

    /// Whether any artifact below `folder` (with its final slash) could be wanted, so that a listing can skip it.
    pub fn wants_below(&self, folder: &str) -> bool {
        self.needs().below(folder)
    }

    /// Which of these artifacts to fetch, most useful first and bounded in number. Ask once all cases are in and
    /// the run has its outcome. The job's log can be there twice, for its start and for its end.
    pub fn wanted<'p>(&self, paths: impl IntoIterator<Item = &'p str>) -> Vec<(&'p str, Want)> {
        self.needs().choose(paths)
    }

    pub fn artifact(&mut self, artifact: Artifact<'_>) {
        let Some(kind) = Kind::of(artifact.path) else { return };
        let path = self.normalizer.redactor.clean(artifact.path, PROBLEM_BYTES);
        let url = artifact.url.map(|url| self.normalizer.redactor.clean(url, PROBLEM_BYTES * 2));
        let skipped = artifact.bytes.len().saturating_sub(LOG_BYTES);
        let place =
            Place { artifact: &path, url: url.as_deref(), has_line_numbers: artifact.from_start && skipped == 0 };
        if !matches!(kind, Kind::JobLog | Kind::ControllerLog) {
            let bytes = &artifact.bytes[..artifact.bytes.len().min(RESOURCE_BYTES as usize)];
            return self.resources(kind, &String::from_utf8_lossy(bytes), place);
        }
        let text = String::from_utf8_lossy(&artifact.bytes[skipped..]);
        self.causes.log(&self.normalizer, &text, place);
        if kind == Kind::JobLog {
            self.causes.job_log(&self.normalizer, &text, place);
            if artifact.from_start {
                let start =
                    String::from_utf8_lossy(&artifact.bytes[..artifact.bytes.len().min(LOG_HEAD_BYTES as usize)]);
                let (start, mut own) = (printable(&start), Sightings::default());
                own.log(&self.normalizer, "job log", &start);
                self.has_dimensions_from_log |= own.settled().next().is_some();
                self.sightings.log(&self.normalizer, "job log", &start);
            }
            let longer = self.last_words.as_ref().is_none_or(|(length, _)| *length < artifact.bytes.len());
            if longer && self.lacks_job_message() {
                let page = self.record.run.url.as_ref().filter(|page| page.contains("/view/"));
                let locate = |line| {
                    let line = place.has_line_numbers.then_some(line);
                    let in_spyglass = page.zip(line).map(|(page, line)| format!("{page}#1:{JOB_LOG}%3A{line}"));
                    (line, in_spyglass.or(url.clone()))
                };
                self.last_words = self.cause_in(text.as_bytes(), locate).map(|cause| (artifact.bytes.len(), cause));
            }
        }
    }

    fn resources(&mut self, kind: Kind, text: &str, place: Place<'_>) {
        let resources = Resource::read(text).unwrap_or_else(|error| {
            // A file of events has no set form, and a long one was cut on purpose.
            if kind != Kind::Events {
                let what =
                    format!("not a readable resource, so no region or cause is taken from it: {}", head(&error, 200));
                self.record.run.problems.push(Problem::new(place.artifact, what));
            }
            self.causes.log(&self.normalizer, text, place);
            Vec::new()
        });
        for resource in resources {
            self.causes.resource(&self.normalizer, &resource, text, place);
            let Some(region) = resource.region().filter(|_| kind == Kind::Cluster) else { continue };
            let region = self.normalizer.dimension_value(REGION, region);
            for name in resource.names() {
                let file = self.cluster_regions.entry(name.into()).or_default().entry(region.clone());
                let file = file.or_insert_with(|| place.artifact.into());
                *file = place.artifact.min(file).into();
            }
        }
    }

    /// The run's outcome is the source's to decide, and stays as it is.
    pub fn finish(mut self) -> RunRecord {
        self.settle_results();
        self.settle_job_failures();
        self.settle_run();
        let Self { normalizer, mut record, mut results, causes, suite_limit_s, .. } = self;
        for (owner, cause) in causes.found() {
            let failure = match owner {
                Owner::Result(index) => results.all[index].detail.as_mut().and_then(|detail| detail.failure.as_mut()),
                Owner::Job(index) => record.failures.get_mut(index),
            };
            failure.into_iter().for_each(|failure| failure.root_cause = Some(Box::new(cause.clone())));
        }
        let cache;
        (record.results, cache) = results.finish();
        normalizer.caches.give_back(cache);
        if suite_limit_s.is_some() {
            let cut_off =
                record.failures_mut().filter(|failure| failure.symptom.cut_off && failure.symptom.timeout_s.is_none());
            cut_off.for_each(|failure| failure.symptom.timeout_s = suite_limit_s);
        }
        settle_failed_regions(&mut record);
        record
    }

    fn settle_job_failures(&mut self) {
        if self.is_unexplained() {
            self.record.failures.push(Failure::default());
        }
        for failure in self.record.failures.iter_mut().filter(|failure| lacks_message(failure)) {
            if let Some(summary) = self.summary.take_if(|_| failure.message.is_empty()) {
                failure.message = summary.message;
            }
            match &self.last_words {
                Some((_, cause)) if failure.message.is_empty() || !Classifier::is_vague(&cause.message) => {
                    cause.explain(failure);
                }
                None if failure.message.is_empty() => failure.message = Failure::UNEXPLAINED.into(),
                _ => {}
            }
            self.normalizer.diagnose(failure);
        }
    }

    /// Regions, dimensions, and the text that the source wrote into the run.
    fn settle_run(&mut self) {
        let (normalizer, run) = (&self.normalizer, &mut self.record.run);
        let clean = |text: &str, max| normalizer.redactor.clean(text, max);
        run.dimensions.extend(run.region.take().map(|region| (REGION.to_owned(), region)));
        let given = std::mem::take(&mut run.dimensions).into_iter().map(|(name, Dimension { value, source })| {
            (
                clean(&name, VALUE_BYTES),
                Dimension::new(normalizer.dimension_value(&name, &value), clean(&source, VALUE_BYTES)),
            )
        });
        run.dimensions = std::mem::take(&mut self.sightings)
            .settled()
            .chain(given.filter(|(_, each)| !each.value.is_empty()))
            .collect();

        // The kind of file is the source: its name differs in every run.
        let of_cluster = |files: Vec<(&String, &String)>| {
            let region = sole(files.iter().map(|(region, _)| *region))?;
            let kind = files.iter().filter_map(|(_, file)| file.rsplit('/').nth(1)).min()?;
            Some(Dimension::new(region, format!("{kind} resource")))
        };
        let of_all = || of_cluster(self.cluster_regions.values().flatten().collect());
        run.region = run.dimensions.remove(REGION).or_else(of_all);
        for (index, names) in &self.named {
            let mut dumped =
                names.iter().filter_map(|name| self.cluster_regions.get(name)).filter(|regions| regions.len() == 1);
            if let Some(region) = of_cluster(dumped.by_ref().flatten().collect()) {
                self.results.all[*index].detail.get_or_insert_default().region = Some(region);
            }
        }

        for step in &mut run.steps {
            step.text = normalizer.step_text(&step.text, &[]);
            if let Some(failure) =
                self.record.failures.iter().find(|each| step.failed && each.step.as_ref() == Some(&step.text))
            {
                digest::fail(step, failure.symptom.timeout_s);
            }
        }
        for problem in &mut run.problems {
            *problem = Problem::new(clean(&problem.place, PROBLEM_BYTES), clean(&problem.what, PROBLEM_BYTES));
        }
        run.problems.sort_by(|a, b| (&a.place, &a.what).cmp(&(&b.place, &b.what)));
        run.problems.dedup();
    }
}

/// Nothing but "the job failed".
fn lacks_message(failure: &Failure) -> bool {
    failure.symptom.category == model::Category::Unknown
        && failure.location.is_none()
        && failure.evidence.as_ref().is_none_or(|evidence| evidence.log.is_none())
        && Classifier::is_vague(&failure.message)
}
