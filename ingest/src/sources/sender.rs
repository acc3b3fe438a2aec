//! The channel from a source to whatever stores its runs.

use std::{collections::BTreeMap, sync::Arc};

use model::{Dimension, Id, Origin, Problem, Run, RunKey, RunRecord, Time};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{Error, open_run::OpenRun};
use crate::normalize::{Baselines, Normalizer};

/// Runs that wait for the writer. With the batch that it is writing, this bounds an ingest's memory. Fewer
/// would leave the readers idle while a batch is written.
const WAITING_RUNS: usize = 64;

/// What the user says about a source's runs.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub project: String,
    /// For runs that name no branch themselves.
    pub branch: Option<String>,
    pub region: Option<Dimension>,
    pub dimensions: BTreeMap<String, Dimension>,
}

impl Labels {
    /// A setting that is called `region` is the region. `given_in` says where the user wrote them.
    pub fn new(project: &str, settings: impl IntoIterator<Item = (String, String)>, given_in: &str) -> Self {
        let mut dimensions: BTreeMap<_, _> =
            settings.into_iter().map(|(name, value)| (name, Dimension::new(value, given_in))).collect();
        Self { project: project.into(), branch: None, region: dimensions.remove("region"), dimensions }
    }
}

/// How far a source has been read. It only saves requests: starting from an empty one stores the same runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor(BTreeMap<String, Value>);

impl Cursor {
    /// What one kind of source keeps in it.
    pub(super) fn get<T: DeserializeOwned + Default>(&self, kind: &str) -> T {
        self.0.get(kind).and_then(|own| T::deserialize(own).ok()).unwrap_or_default()
    }

    /// Gives the message that saves it.
    pub(super) fn advance(&mut self, kind: &str, own: &impl Serialize) -> Message {
        self.0.insert(kind.into(), serde_json::to_value(own).unwrap_or_default());
        Message::Cursor(self.clone())
    }
}

#[derive(Debug)]
pub enum Message {
    /// For each of these runs, is it stored so well that reading it from this origin would add nothing?
    Sift {
        runs: Vec<Id>,
        origin: Origin,
        known: oneshot::Sender<Vec<bool>>,
    },
    Run(Box<RunRecord>),
    /// One that belongs to no stored run.
    Problem(Problem),
    /// Something that the user should know, though nothing was lost.
    Note(String),
    /// Runs that a cursor passed over, as they are stored already.
    Known(usize),
    /// Runs that are the newest of their jobs, and could be listed but not read.
    Unread(usize),
    /// From a source that reads runs in groups, and knows only how many groups there are: so many more were listed, and
    /// so many more were read.
    Groups {
        listed: usize,
        read: usize,
    },
    /// True once every run that was sent before it is stored.
    Cursor(Cursor),
}

#[derive(Clone, Debug)]
pub struct RunSender {
    normalizer: Arc<Normalizer>,
    labels: Arc<Labels>,
    baselines: Arc<Baselines>,
    /// Remote runs that started earlier are not read.
    pub(super) since: Time,
    pub(super) now: Time,
    pub(super) deadline: Option<Instant>,
    messages: mpsc::Sender<Message>,
}

impl RunSender {
    pub fn new(normalizer: Arc<Normalizer>, labels: Labels, since: Time, now: Time) -> (Self, mpsc::Receiver<Message>) {
        let (messages, receiver) = mpsc::channel(WAITING_RUNS);
        let (labels, baselines) = (Arc::new(labels), Arc::default());
        (Self { normalizer, labels, baselines, since, now, deadline: None, messages }, receiver)
    }

    /// What is known of the passing logs of the project's jobs. Reading adds to it.
    pub fn with_baselines(self, baselines: Arc<Baselines>) -> Self {
        Self { baselines, ..self }
    }

    /// A source that reads its newest runs first stops then, and leaves the rest to the next reading.
    pub fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    pub(super) fn key(&self, job: &str, build: &str, attempt: u32) -> RunKey {
        RunKey { project: self.labels.project.clone(), job: job.into(), build: build.into(), attempt }
    }

    pub(super) fn begin(&self, mut run: Run) -> OpenRun {
        run.branch = run.branch.or_else(|| self.labels.branch.clone());
        run.region = run.region.or_else(|| self.labels.region.clone());
        for (name, dimension) in &self.labels.dimensions {
            run.dimensions.entry(name.clone()).or_insert_with(|| dimension.clone());
        }
        let mut open = OpenRun::new(&self.normalizer, run);
        open.builder.use_baselines(self.baselines.clone());
        open
    }

    /// Drops the items whose runs need not be read.
    pub(super) async fn sift<T>(&self, origin: Origin, items: Vec<T>, id: impl Fn(&T) -> Id) -> Result<Vec<T>, Error> {
        let (known, answer) = oneshot::channel();
        self.send(Message::Sift { runs: items.iter().map(id).collect(), origin, known }).await?;
        let known = answer.await.map_err(|_| Error::Stopped)?;
        Ok(items.into_iter().zip(known).filter_map(|(item, known)| (!known).then_some(item)).collect())
    }

    pub async fn send(&self, message: Message) -> Result<(), Error> {
        self.messages.send(message).await.map_err(|_| Error::Stopped)
    }

    /// For threads outside the async runtime.
    pub(super) fn blocking_send(&self, message: Message) -> Result<(), Error> {
        self.messages.blocking_send(message).map_err(|_| Error::Stopped)
    }
}

impl From<RunRecord> for Message {
    fn from(record: RunRecord) -> Self {
        Self::Run(Box::new(record))
    }
}
