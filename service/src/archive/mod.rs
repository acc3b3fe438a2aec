//! Keeps every run as partitioned Parquet, so that the database need keep only the recent ones.

mod config;
mod engine;
mod files;
mod recall;

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use analysis::export::{Export, Table};
use model::Id;
use serde::Serialize;
use store::{
    HistoryLoader, Store,
    archive::{Identity, Part, Plan, Progress, Versions},
};
use tokio::{sync::Mutex, time::sleep};

pub use self::config::Config;
use self::{engine::Engine, files::Files};
use crate::{Database, Error, Result, compute};

const LEASE: &str = "archive";
const LEASE_LENGTH: Duration = Duration::from_secs(30);
const IDENTITY_FILE: &str = "_flakescope.json";
/// About as many results are in memory at once.
const SLICE_RESULTS: usize = 250_000;

pub struct Archive {
    database: Arc<Database>,
    config: Config,
    /// What a relative location starts from.
    folder: PathBuf,
    engine: OnceLock<Engine>,
    /// The lease keeps other processes out, and this other tasks.
    turn: Mutex<()>,
}

/// What a sync did, and where that leaves the archive.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Synced {
    pub runs_written: usize,
    pub runs_removed: usize,
    #[serde(flatten)]
    pub progress: Progress,
}

impl Archive {
    pub fn new(database: Arc<Database>, config: Config, folder: PathBuf) -> Self {
        Self { database, config, folder, engine: OnceLock::new(), turn: Mutex::default() }
    }

    pub fn location(&self) -> &str {
        &self.config.location
    }

    pub(crate) fn has_engine(&self) -> bool {
        self.config.trino.is_some()
    }

    fn engine(&self) -> Result<&Engine> {
        if let Some(engine) = self.engine.get() {
            return Ok(engine);
        }
        let missing = || Error::Blocked("the config has no [archive.trino]: add it, with the cluster's `url`".into());
        let engine = Engine::new(self.config.trino.as_ref().ok_or_else(missing)?)?;
        Ok(self.engine.get_or_init(|| engine))
    }

    /// Brings the archive up to date, and then makes Trino's tables over it.
    pub async fn create_tables(&self) -> Result<Synced> {
        let (engine, files) = (self.engine()?, Files::at(&self.config.location, &self.folder)?);
        let synced = self.in_turn(self.write_all()).await?;
        // Trino refuses a table whose folder is not there.
        for table in Table::ALL {
            files.write(&format!("{table}/_table"), Some(table.to_string().into())).await?;
        }
        let own = self.config.trino.as_ref().and_then(|trino| trino.location.clone());
        engine.create_tables(own.unwrap_or_else(|| files.url()).trim_end_matches('/')).await?;
        Ok(synced)
    }

    /// Never ends.
    pub async fn sync_on_schedule(&self) {
        loop {
            match self.sync().await {
                Ok(Synced { runs_written: 0, runs_removed: 0, .. }) => {}
                Ok(Synced { runs_written, runs_removed, .. }) => tracing::info!(runs_written, runs_removed, "archived"),
                Err(error) => tracing::error!(error = error.in_full(), "cannot write the archive"),
            }
            sleep(self.config.every).await;
        }
    }

    pub async fn sync(&self) -> Result<Synced> {
        let synced = self.in_turn(self.write_all()).await?;
        // A question that misses a day has them looked for again, so the files need not wait for the cluster.
        if self.has_engine()
            && synced.runs_written > 0
            && let Err(error) = async { self.engine()?.find_partitions().await }.await
        {
            tracing::warn!(error = error.in_full(), "Trino has not been told of the archive's new days");
        }
        Ok(synced)
    }

    /// Waits for the lease, and keeps it for as long as the work lasts.
    async fn in_turn<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _turn = self.turn.lock().await;
        while !self.database.lease(LEASE, LEASE_LENGTH).await? {
            sleep(LEASE_LENGTH / 30).await;
        }
        let keep = async {
            loop {
                sleep(LEASE_LENGTH / 6).await;
                self.keep_lease().await?;
            }
        };
        let done = tokio::select! { done = work => done, lost = keep => lost };
        let released = self.database.release(LEASE).await;
        done.and_then(|done| released.map(|()| done))
    }

    async fn keep_lease(&self) -> Result<()> {
        let is_kept = self.database.lease(LEASE, LEASE_LENGTH).await?;
        is_kept.then_some(()).ok_or_else(|| Error::Blocked("another process has taken over writing the archive".into()))
    }

    async fn write_all(&self) -> Result<Synced> {
        let (store, files) = (self.database.store().await?, Files::at(&self.config.location, &self.folder)?);
        self.claim(store, &files).await?;
        let mut synced = Synced::default();
        loop {
            let removed = synced.runs_removed;
            store.assign_parts(self.config.results_per_file.into()).await?;
            for part in store.outdated_parts().await? {
                let plan = self.write_part(store, &files, part).await?;
                synced.runs_written += plan.written.len();
                synced.runs_removed += plan.dropped.len();
            }
            // A run that has left one day's file may belong in another's.
            if synced.runs_removed == removed {
                return Ok(Synced { progress: store.archive_progress().await?, ..synced });
            }
        }
    }

    /// An archive belongs to one database, and each holds the same id to show it.
    async fn claim(&self, store: &Store, files: &Files) -> Result<()> {
        let (ours, place) = (store.get::<Identity>("", "").await?, files.url());
        let theirs = files.read(IDENTITY_FILE).await?.map(|json| serde_json::from_slice::<Identity>(&json).ok());
        match theirs {
            Some(theirs) if ours.is_some() && theirs == ours => Ok(()),
            Some(_) => {
                Err(Error::Blocked(format!("{place} is the archive of another database: name an empty location")))
            }
            None if store.archive_progress().await?.pruned_runs > 0 => Err(Error::Blocked(format!(
                "{place} does not hold this database's archive, which has the only copy of some runs: move its files \
                 there, or give those runs up with `flakescope archive detach`"
            ))),
            None => {
                let identity = Identity { id: Id::from_bits(rand::random()) };
                store.reset_archive(Some(identity)).await?;
                files.write(IDENTITY_FILE, Some(serde_json::to_vec(&identity)?)).await
            }
        }
    }

    /// Each of its files is made anew, from the rows of the old one that stay and the runs that are new or have changed.
    async fn write_part(&self, store: &Store, files: &Files, part: Part) -> Result<Arc<Plan>> {
        let path = |table| format!("{table}/day={}/part-{:05}.parquet", part.day(), part.number);
        let (mut plan, mut earlier) = (store.plan_of(part).await?, Vec::new());
        for table in Table::ALL {
            earlier.push(if plan.kept.is_empty() { None } else { files.read(&path(table)).await? });
        }
        if let Some(lost) = earlier.iter().position(Option::is_none).filter(|_| !plan.kept.is_empty()) {
            if !store.write_part_again(part).await? {
                let lost = format!("{}/{}", files.url(), path(Table::ALL[lost]));
                return Err(Error::Blocked(format!("{lost} is gone, and held pruned runs: restore it from a backup")));
            }
            plan = store.plan_of(part).await?;
        }
        let plan = Arc::new(plan);
        let own = plan.clone();
        let begin = move |(table, earlier): (Table, Option<Vec<u8>>)| {
            let mut export = Export::of(table, Vec::new())?;
            earlier.map(|file| export.copy(file, |run| own.kept.contains(&run))).transpose().map(|_| export)
        };
        let mut exports: Vec<_> =
            compute(move || Table::ALL.into_iter().zip(earlier).map(begin).collect::<Result<_, _>>()).await??;

        let (mut loader, mut versions, mut waiting) =
            (HistoryLoader::default(), Versions::default(), &plan.written[..]);
        while !waiting.is_empty() {
            let mut held = 0;
            let has_room = |(_, size): &&(Id, usize)| {
                let before = held;
                held += size + SLICE_RESULTS / 500;
                before < SLICE_RESULTS
            };
            let runs = Vec::from_iter(waiting.iter().take_while(has_room).map(|(id, _)| *id));
            waiting = &waiting[runs.len()..];
            let history = store.load_for_part(&mut loader, part, &runs, &mut versions).await?;
            let add = move || exports.iter_mut().try_for_each(|own| own.write(&history).map(drop)).map(|()| exports);
            exports = compute(add).await??;
        }

        for (table, export) in Table::ALL.into_iter().zip(exports) {
            let content = compute(move || export.into_inner()).await??;
            self.keep_lease().await?;
            files.write(&path(table), Some(content).filter(|_| plan.kept.len() + plan.written.len() > 0)).await?;
        }
        store.part_is_written(&plan, &versions).await?;
        Ok(plan)
    }
}
