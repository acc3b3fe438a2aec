//! What the passing runs of a job print that looks like trouble, and so is not.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    sync::{Mutex, MutexGuard, PoisonError},
};

use chrono::TimeDelta;
use model::Time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{passes::Passes, scan, signs};

const MOST_TEMPLATES: usize = 1000;
const MOST_JOBS: usize = 300;
/// After this many logs, one a day keeps a baseline current.
const FIRST_LOGS: u32 = 2;

/// A bounded sketch of passing logs. It holds hashes, and none of their text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// The one that was seen last is last.
    templates: Vec<u32>,
}

/// Equal for lines that differ only in the words that have a digit: times, counts, ids and addresses.
pub(super) fn template(line: &str) -> u32 {
    let is_fixed = |word: &&str| !word.bytes().any(|byte| byte.is_ascii_digit());
    let words = line.split(|c: char| !c.is_alphanumeric()).filter(is_fixed);
    xxh3_64(words.collect::<String>().as_bytes()) as u32
}

impl Baseline {
    pub fn learn(&mut self, passing_log: impl Read) -> io::Result<()> {
        scan::printed_lines(passing_log, |_, line, _| {
            if signs::weight_of_trouble(line) > Some(signs::HARMLESS) {
                self.add(template(line));
            }
        })
    }

    fn add(&mut self, template: u32) {
        let known = self.templates.iter().rposition(|known| *known == template);
        known.or((self.templates.len() >= MOST_TEMPLATES).then_some(0)).map(|at| self.templates.remove(at));
        self.templates.push(template);
    }

    pub(super) fn has(&self, template: u32) -> bool {
        self.templates.contains(&template)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct OfJob {
    baseline: Baseline,
    logs: u32,
    newest: Time,
}

/// The baselines of one project's jobs, which its readers share.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Baselines {
    jobs: Mutex<BTreeMap<String, OfJob>>,
    #[serde(default)]
    pub passes: Passes,
}

impl Baselines {
    fn jobs(&self) -> MutexGuard<'_, BTreeMap<String, OfJob>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It changes when there is something new to store.
    pub fn learnt(&self) -> u64 {
        self.jobs().values().map(|job| u64::from(job.logs)).sum::<u64>() + self.passes.changes()
    }

    pub(crate) fn of(&self, job: &str) -> Baseline {
        self.jobs().get(job).map(|job| job.baseline.clone()).unwrap_or_default()
    }

    pub(crate) fn wants(&self, job: &str, started: Time) -> bool {
        self.jobs().get(job).is_none_or(|job| job.logs < FIRST_LOGS || started - job.newest > TimeDelta::days(1))
    }

    pub(crate) fn learn(&self, job: &str, started: Time, passing_log: &[u8]) {
        let mut new = Baseline::default();
        // What came before a fault of the stream is as true.
        let _ = new.learn(passing_log);
        let mut jobs = self.jobs();
        let own = jobs.entry(job.into()).or_default();
        new.templates.into_iter().for_each(|template| own.baseline.add(template));
        (own.logs, own.newest) = (own.logs.saturating_add(1), own.newest.max(started));
        let oldest = jobs.iter().min_by_key(|(_, job)| job.newest).map(|(name, _)| name.clone());
        oldest.filter(|_| jobs.len() > MOST_JOBS).map(|name| jobs.remove(&name));
    }
}
