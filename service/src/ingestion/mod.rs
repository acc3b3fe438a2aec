//! Getting runs in: from files, from a source that is read once or kept current, and from a webhook.

mod recorder;
mod sync;
mod webhooks;
mod writer;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use chrono::{TimeDelta, Utc};
use ingest::{
    normalize::{Baselines, Normalizer},
    sources::{self, Cursor, Labels, Pass, RunSender, Source, files},
};
use model::{Id, Origin, Time};
use serde::{Deserialize, Serialize};
use store::{Document, sources::SavedCursor};

use self::writer::{CursorKey, Writer};
pub use self::{
    recorder::{Reclassified, Recorder},
    sync::Extent,
    writer::{Progress, Summary},
};
use crate::{Database, Result, Sources};

pub struct Ingestion {
    pub database: Arc<Database>,
    pub recorder: Arc<Recorder>,
    pub sources: Arc<Sources>,
    /// Where runs go that name no project.
    pub project: String,
    /// What the relative paths of the sources start from.
    pub folder: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SavedBaselines(pub(crate) Arc<Baselines>);

impl Document for SavedBaselines {
    const KIND: &'static str = "baselines";
}

pub fn days_ago(days: u32) -> Time {
    Utc::now().checked_sub_signed(TimeDelta::days(days.into())).unwrap_or_default().max(Time::UNIX_EPOCH)
}

impl Ingestion {
    /// Stores the files as one run, or `each` as its own. An error is the database's; the files' own are in the pass.
    pub async fn files(
        &self,
        labels: Labels,
        paths: Vec<files::Source>,
        run: files::Description,
        each: bool,
        progress: Progress<'_>,
    ) -> Result<(Summary, Pass)> {
        let read = |sender: RunSender| async move {
            Pass::of(
                if each {
                    files::ingest_each(&sender, paths, run).await
                } else {
                    files::ingest(&sender, paths, run).await
                },
                true,
            )
        };
        self.write(self.writer(progress), labels, Time::UNIX_EPOCH, read).await
    }

    /// Reads a source that is not in the config. Relative paths start from the current folder.
    pub async fn once(
        &self,
        source: &dyn Source,
        labels: Labels,
        since: Time,
        progress: Progress<'_>,
    ) -> Result<(Summary, Pass)> {
        let mut writer = self.writer(progress);
        // Only there does a rate limit cut a reading short, so that the next must resume it.
        if source.origin() == Origin::GitHub {
            // A run that was deleted or pruned since is read again, as it is from any other source.
            let removals = match self.database.store_if_any().await? {
                Some(store) => store.removals(&labels.project).await?,
                None => Default::default(),
            };
            let name = format!("ingest {}", source.locations().join(" "));
            let settings = Id::of([format!("{source:?}"), serde_json::to_string(&removals)?]);
            writer.cursor = Some(CursorKey { project: labels.project.clone(), name, settings });
        }
        let cursor = self.saved_cursor(writer.cursor.as_ref()).await?;
        let (summary, pass) =
            self.write(writer, labels, since, |sender| read(source, sender, Path::new(""), cursor)).await?;
        Ok((summary, pass?))
    }

    /// The one that runs go to, and those of the sources. This config's rules apply to no other unasked.
    pub fn projects(&self) -> BTreeSet<&str> {
        self.sources.entries.iter().map(|entry| entry.labels.project.as_str()).chain([&*self.project]).collect()
    }

    /// Applies the rules and the redaction to the stored failures of these projects. What is redacted is gone for good.
    pub async fn reclassify(&self, projects: &[&str]) -> Result<Reclassified> {
        let mut all = Reclassified::default();
        for project in projects {
            let Reclassified { failures, changed } = self.recorder.rewrite(project, Normalizer::reclassify).await?;
            (all.failures, all.changed) = (all.failures + failures, all.changed + changed);
        }
        Ok(all)
    }

    /// Brings the categories of the config's stored projects up to date with its rules.
    pub async fn catch_up(&self) -> Result<()> {
        let (stored, own) = (self.database.projects().await?, self.projects());
        for project in stored.iter().filter(|project| own.contains(project.as_str())) {
            self.recorder.catch_up(project).await?;
        }
        Ok(())
    }

    fn writer<'a>(&'a self, progress: Progress<'a>) -> Writer<'a> {
        let (removals, batch, summary) = Default::default();
        Writer { database: &self.database, recorder: &self.recorder, progress, cursor: None, removals, batch, summary }
    }

    /// Where the last pass under the same settings stopped.
    async fn saved_cursor(&self, key: Option<&CursorKey>) -> Result<Cursor> {
        let (Some(key), Some(store)) = (key, self.database.store_if_any().await?) else { return Ok(Cursor::default()) };
        // A cursor that a later version wrote in another form is only a saving that is lost.
        let saved = store.get::<SavedCursor<Cursor>>(&key.project, &key.name).await.ok().flatten();
        Ok(saved.filter(|saved| saved.settings == key.settings).map(|saved| saved.cursor).unwrap_or_default())
    }

    /// Runs `read`, and stores what it sends.
    async fn write<F: Future>(
        &self,
        writer: Writer<'_>,
        labels: Labels,
        since: Time,
        read: impl FnOnce(RunSender) -> F,
    ) -> Result<(Summary, F::Output)> {
        let (project, mut baselines) = (labels.project.clone(), SavedBaselines::default());
        if let Some(store) = self.database.store_if_any().await? {
            // They only sharpen what a log is found to say, and are learnt again where they cannot be read.
            baselines = store.get(&project, "logs").await.ok().flatten().unwrap_or_default();
        }
        let learnt = baselines.0.learnt();
        let (sender, messages) = RunSender::new(self.recorder.normalizer().clone(), labels, since, Utc::now());
        let (summary, output) = tokio::join!(writer.run(messages), read(sender.with_baselines(baselines.0.clone())));
        let summary = summary?;
        if summary.runs_added > 0 && baselines.0.learnt() != learnt {
            self.database.put(&project, "logs", &baselines).await?;
        }
        Ok((summary, output))
    }
}

/// The writer ends when the sender is dropped.
async fn read(
    source: &dyn Source,
    sender: RunSender,
    folder: &Path,
    mut cursor: Cursor,
) -> Result<Pass, sources::Error> {
    source.read(&sender, folder, &mut cursor).await
}
