//! A job's log, and what the runner itself says in it.

use std::io::{BufRead, BufReader, Read, Seek};

use model::Time;
use remote::{Download, github::GitHub};

use super::{
    stops_everything,
    wire::{Job, Step},
};
use crate::{
    console::{split_stamp, starts_step},
    formats::{limits, unpacked},
    normalize::Want,
    sources::{Error, tree::Excerpt},
    time::parse_time,
};

const LOG_BYTES: u64 = 512 << 20;
/// Enough for the inputs and the first steps' variables.
const START_BYTES: u64 = 256 << 10;
const END_BYTES: u64 = 8 << 20;

/// Or why it could not be had. Nothing where it was not asked for.
#[derive(Default)]
pub(super) struct Log(Option<Result<Download, remote::Error>>);

impl Log {
    pub(super) async fn fetch(github: &GitHub, job: &Job, is_whole: bool) -> Result<Self, Error> {
        let path = format!("actions/jobs/{}/logs", job.id);
        let fetched = match is_whole {
            true => github.download(&path, LOG_BYTES).await,
            false => github.download_start(&path, START_BYTES).await,
        };
        match fetched {
            Err(error) if stops_everything(&error) => Err(error.into()),
            fetched => Ok(Self(Some(fetched))),
        }
    }

    pub(super) fn error(&self) -> Option<&remote::Error> {
        self.0.as_ref()?.as_ref().err()
    }

    pub(super) fn bytes(&mut self) -> Option<impl Read> {
        let bytes = self.0.as_mut()?.as_mut().ok()?;
        bytes.rewind().ok().map(|()| bytes)
    }

    pub(super) fn excerpt(&mut self, want: Want) -> Option<Excerpt> {
        Excerpt::of(self.bytes()?, want).ok()
    }

    pub(super) fn start(&mut self) -> Option<String> {
        self.excerpt(Want::Head(START_BYTES)).map(|start| String::from_utf8_lossy(&start.bytes).into_owned())
    }

    /// And whether that is all of it.
    pub(super) fn end(&mut self) -> Option<(String, bool)> {
        self.excerpt(Want::Tail(END_BYTES))
            .map(|end| (String::from_utf8_lossy(&end.bytes).into_owned(), end.from_start))
    }

    /// The ids of the artifacts that its upload steps say they made.
    pub(super) fn uploaded(&mut self) -> Vec<u64> {
        let Some(mut lines) = self.bytes().and_then(|bytes| unpacked(bytes).ok()).map(BufReader::new) else {
            return Vec::new();
        };
        let (mut ids, mut line) = (Vec::new(), Vec::new());
        while let Ok(1..) = lines.by_ref().take(limits::LINE_BYTES as u64).read_until(b'\n', &mut line) {
            let text = String::from_utf8_lossy(&line);
            ids.extend(text.rsplit_once("Artifact ID is ").and_then(|(_, id)| id.trim().parse::<u64>().ok()));
            line.clear();
        }
        ids
    }
}

/// What one step printed. The end of the log is no guide to a failure: it is the cleanup that came after.
pub(super) struct StepLog<'l> {
    pub(super) text: &'l str,
    lines_before: u64,
    number: Option<u32>,
}

impl<'l> StepLog<'l> {
    /// All of the log, where it has no times to tell the step by.
    pub(super) fn of(log: &'l str, step: Option<&Step>) -> Self {
        let first = |from: usize, is_it: &dyn Fn(Option<Time>, &str) -> bool| {
            let mut lines = log[from..].split_inclusive('\n').scan(from, |next, line| {
                let (stamp, text) = split_stamp(line);
                Some((std::mem::replace(next, *next + line.len()), stamp.and_then(parse_time), text))
            });
            lines.find(|(_, time, text)| is_it(*time, text)).map(|(at, ..)| at)
        };
        // A step's times are whole seconds, so its first and its last second are shared with its neighbours.
        let (started, ended) = step.map_or((None, None), |step| (step.started_at, step.completed_at));
        let start = first(0, &|time, _| started.is_some() && time >= started).unwrap_or(0);
        let error = first(start, &|_, text| text.starts_with("##[error]")).unwrap_or(start);
        let is_next = |time: Option<Time>, text: &str| ended.is_some() && time >= ended && starts_step(text);
        let end = first(error, &|time, text| is_next(time, text)).filter(|end| *end > start).unwrap_or(log.len());
        let start = first(start, &|_, text| starts_step(text)).filter(|own| *own <= error).unwrap_or(start);
        let lines_before = log[..start].matches('\n').count() as u64;
        Self { text: &log[start..end], lines_before, number: step.and_then(|step| step.number) }
    }

    /// One of its lines as a line of the log, and a link to it. GitHub does not count the end of a group as a line.
    pub(super) fn locate(&self, line: u64, is_whole_log: bool, page: Option<&str>) -> (Option<u64>, Option<String>) {
        let shown = self.text.lines().take(line as usize).filter(|line| !line.ends_with("##[endgroup]")).count();
        let anchor =
            self.number.filter(|_| is_whole_log).map(|step| format!("#step:{step}:{shown}")).unwrap_or_default();
        (is_whole_log.then_some(self.lines_before + line), page.map(|page| format!("{page}{anchor}")))
    }
}
