//! A job's log, and what the runner itself says in it.

use std::io::{BufRead, BufReader, Read, Seek};

use model::Time;
use remote::{Download, github::GitHub};

use super::{
    stops_everything,
    wire::{Job, Step},
};
use crate::{
    console::{printable, split_stamp},
    formats::{limits, unpacked},
    normalize::Want,
    sources::{Error, tree::Excerpt},
    time::parse_time,
};

const LOG_BYTES: u64 = 512 << 20;
/// Enough for the inputs and the first steps' variables.
const START_BYTES: u64 = 256 << 10;
const END_BYTES: u64 = 8 << 20;

/// Or why it could not be had.
pub(super) struct Log(pub(super) Result<Download, remote::Error>);

impl Log {
    pub(super) async fn fetch(github: &GitHub, job: &Job, is_whole: bool) -> Result<Self, Error> {
        let path = format!("actions/jobs/{}/logs", job.id);
        let fetched = match is_whole {
            true => github.download(&path, LOG_BYTES).await,
            false => github.download_start(&path, START_BYTES).await,
        };
        match fetched {
            Err(error) if stops_everything(&error) => Err(error.into()),
            fetched => Ok(Self(fetched)),
        }
    }

    pub(super) fn bytes(&mut self) -> Option<impl Read> {
        let bytes = self.0.as_mut().ok()?;
        bytes.rewind().ok().map(|()| bytes)
    }

    pub(super) fn excerpt(&mut self, want: Want) -> Option<Excerpt> {
        Excerpt::of(self.bytes()?, want).ok()
    }

    pub(super) fn start(&mut self) -> Option<String> {
        self.text(Want::Head(START_BYTES))
    }

    pub(super) fn end(&mut self) -> Option<String> {
        self.text(Want::Tail(END_BYTES))
    }

    fn text(&mut self, want: Want) -> Option<String> {
        Some(String::from_utf8_lossy(&self.excerpt(want)?.bytes).into_owned())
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

/// What a step printed just before it failed. The end of the log is no guide: it is the cleanup that came after.
pub(super) fn last_words(log: &str, step: &Step) -> Option<String> {
    const LINES: usize = 12;
    let lines: Vec<_> = log.lines().map(split_stamp).map(|(stamp, text)| (stamp.and_then(parse_time), text)).collect();
    let is_error = |(time, text): &(Option<Time>, &str)| {
        text.starts_with("##[error]") && time.is_none_or(|time| Some(time) >= step.started_at)
    };
    let error = lines.iter().position(is_error)?;
    let own = lines[error].1.trim_start_matches("##[error]");
    if !own.starts_with("Process completed with exit code") {
        return Some(own.into());
    }
    let printed = lines[..error].iter().rev().map(|(_, text)| *text).take_while(|text| !text.starts_with("##["));
    let mut printed: Vec<&str> = printed.filter(|text| !text.trim().is_empty()).take(LINES).collect();
    printed.reverse();
    // From the first line that speaks of an error, since progress lines before it differ from run to run.
    let speaks =
        |text: &&str| ["error", "fail", "fatal", "timed out"].iter().any(|word| text.to_lowercase().contains(word));
    let first = printed.iter().position(speaks).unwrap_or(printed.len().saturating_sub(1));
    Some(if printed.is_empty() { own.into() } else { printable(&printed[first..].join("\n")).into() })
}
