//! Fuzz targets. Each reads any bytes, and panics only where a reader does, or breaks one of its promises.

use std::{
    collections::HashMap,
    fs,
    sync::{Arc, LazyLock},
};

use ingest::{
    Case, CaseDetail,
    formats::{self, Sink},
    normalize::{Artifact, Baseline, Normalizer, RunBuilder},
    sources::{Cursor, Labels, Message, RunSender, testgrid},
};
use model::{Id, Outcome, Run, RunOutcome, RunRecord, Time};
use remote::{Http, Policy};
use tokio::runtime::{Builder, Runtime};

static NORMALIZER: LazyLock<Arc<Normalizer>> = LazyLock::new(Arc::default);

/// JUnit, and every other format that is told from it by content.
pub fn junit(bytes: &[u8]) {
    let _ = formats::read(bytes, &mut Repeats::default());
}

/// Has every case read whole, and checks that one with a known spelling could have been taken by that.
#[derive(Default)]
struct Repeats {
    last: Option<Case>,
    known: HashMap<Id, Case>,
    expected: Option<Case>,
}

impl Sink for Repeats {
    fn case(&mut self, case: Case) {
        check_case(&case);
        assert!(self.expected.take().is_none_or(|expected| expected == case), "{case:?}");
        self.last = Some(case);
    }

    fn remember(&mut self, spelling: Id) {
        self.known.insert(spelling, self.last.take().expect("a case to remember"));
    }

    fn repeat(&mut self, spelling: Id, duration_s: Option<f64>) -> bool {
        self.expected = self.known.get(&spelling).map(|case| Case { duration_s, ..case.clone() });
        false
    }
}

/// A job's log: as test output, and as the place to look for a root cause.
pub fn log(bytes: &[u8]) {
    let mut cases = Vec::new();
    let _ = formats::read_log(bytes, &mut cases);
    cases.iter().for_each(check_case);
    let mut baseline = Baseline::default();
    let _ = baseline.learn(&bytes[..bytes.len() / 2]);
    let excerpts = NORMALIZER.diagnose_log(bytes, &baseline).unwrap_or_default().excerpts;
    assert!(excerpts.iter().map(|excerpt| excerpt.last_line + 1 - excerpt.first_line).sum::<u64>() <= 30);
    let mut builder = failed_run(cases);
    for (path, _) in builder.wanted(["build-log.txt"]) {
        builder.artifact(Artifact { path, url: None, from_start: true, bytes });
    }
    check_record(&builder.finish());
}

/// What a Ginkgo spec printed, after a first line that is its failure's message.
pub fn timeline(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (message, output) = text.split_once('\n').unwrap_or(("", &text));
    let case = |outcome| {
        let message = (outcome == Outcome::Failed).then(|| message.into());
        let detail = Some(Box::new(CaseDetail { message, output: output.into(), ..CaseDetail::default() }));
        Case { suite: "e2e".into(), classname: "".into(), name: "spec".into(), outcome, duration_s: None, detail }
    };
    check_record(&failed_run([case(Outcome::Passed), case(Outcome::Failed)]).finish());
}

/// A saved table, all the way to its runs.
pub fn testgrid(bytes: &[u8]) {
    static SHARED: LazyLock<(Runtime, Http, tempfile::NamedTempFile)> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime");
        (runtime, Http::new(Policy::default()).expect("a client"), tempfile::NamedTempFile::new().expect("a file"))
    });
    let (runtime, http, file) = &*SHARED;
    fs::write(file, bytes).expect("room for a file");
    let (sender, mut messages) =
        RunSender::new(NORMALIZER.clone(), Labels::default(), Time::UNIX_EPOCH, Time::UNIX_EPOCH);
    let reading = async move {
        let (location, options) =
            (testgrid::Location::File(file.path().into()), testgrid::Options { api: None, follow: None });
        let _ = testgrid::ingest(&sender, http, &location, &options, &mut Cursor::default()).await;
    };
    let checking = async {
        while let Some(message) = messages.recv().await {
            match message {
                Message::Sift { runs, known, .. } => drop(known.send(vec![false; runs.len()])),
                Message::Run(record) => check_record(&record),
                _ => {}
            }
        }
    };
    runtime.block_on(async { tokio::join!(reading, checking) });
}

/// A stored column: as it is, and inside a sound frame, which a mutation would hardly ever make.
#[cfg(fuzzing)]
pub fn columns(bytes: &[u8]) {
    let Some((&[size, version], content)) = bytes.split_first_chunk() else { return };
    store::read_as_every_column(&bytes[1..], size.into());
    let framed = [vec![version], zstd::bulk::compress(content, 1).expect("memory")].concat();
    for size in [size.into(), content.len(), content.len() / 4] {
        store::read_as_every_column(&framed, size);
    }
}

fn failed_run(cases: impl IntoIterator<Item = Case>) -> RunBuilder {
    let mut builder = NORMALIZER.begin(Run { outcome: RunOutcome::Failed, ..Run::default() });
    cases.into_iter().for_each(|case| builder.case(case));
    builder
}

fn is_time(seconds: Option<f64>) -> bool {
    seconds.is_none_or(|seconds| seconds.is_finite() && seconds >= 0.0)
}

fn check_case(case: &Case) {
    assert!(is_time(case.duration_s), "{case:?}");
    let message = case.detail.as_ref().and_then(|detail| detail.message.as_deref());
    assert!([&case.name, message.unwrap_or_default()].iter().all(|text| !text.contains(['\x1b', '\0'])), "{case:?}");
}

fn check_record(record: &RunRecord) {
    for result in &record.results {
        let detail = result.detail.as_deref();
        assert!(result.outcome != Outcome::Failed || detail.is_some_and(|it| it.failure.is_some()), "{result:?}");
        let mut steps = detail.into_iter().flat_map(|detail| &detail.steps);
        assert!(is_time(result.duration_s), "{result:?}");
        assert!(steps.all(|step| is_time(step.duration_s) && is_time(step.limit_s)), "{result:?}");
    }
}
