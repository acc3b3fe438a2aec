use std::sync::{Arc, OnceLock};

use anyhow::Result;
use ingest::normalize::{Normalizer, reread_test};
use model::{DEFAULT_PROJECT, RunRecord};
use store::{Access, Address, Inserted, Store};
use tokio::sync::{Mutex, OnceCell};

use crate::{ask, config::Config, failures, output::Format};

/// What every command, route and background task works with. Its costly parts are made on first use.
pub(crate) struct App {
    pub(crate) config: Config,
    pub(crate) address: Address,
    pub(crate) format: Format,
    /// From `--project`.
    pub(crate) project: Option<String>,
    /// Tells this process from other replicas, as the holder of leases.
    pub(crate) instance: String,
    pub(crate) clusters: Mutex<failures::KnownClusters>,
    pub(crate) memory: ask::Memory,
    /// The data is made up, and every page must say so.
    pub(crate) simulated: bool,
    normalizer: OnceLock<Arc<Normalizer>>,
    store: OnceCell<Store>,
}

impl App {
    pub(crate) fn new(config: Config, address: Address, project: Option<String>, format: Format) -> Self {
        let instance = format!("{:016x}", rand::random::<u64>());
        Self {
            config,
            address,
            format,
            project,
            instance,
            clusters: Default::default(),
            memory: Default::default(),
            simulated: false,
            normalizer: OnceLock::new(),
            store: OnceCell::new(),
        }
    }

    /// The project that new runs go to.
    pub(crate) fn target_project(&self) -> &str {
        self.project.as_deref().or(self.config.project.as_deref()).unwrap_or(DEFAULT_PROJECT)
    }

    /// The database, which must exist.
    pub(crate) async fn store(&self) -> Result<&Store> {
        Ok(self.store.get_or_try_init(|| self.open(Access::Existing)).await?)
    }

    /// For a command that should not leave an empty database behind.
    pub(crate) async fn store_if_any(&self) -> Result<Option<&Store>> {
        match self.store.get_or_try_init(|| self.open(Access::Existing)).await {
            Err(store::Error::Missing { .. }) => Ok(None),
            opened => Ok(Some(opened?)),
        }
    }

    pub(crate) async fn store_or_create(&self) -> Result<&Store> {
        Ok(self.store.get_or_try_init(|| self.open(Access::Create)).await?)
    }

    async fn open(&self, access: Access) -> Result<Store, store::Error> {
        let store = Store::open(&self.address, access).await?;
        store.finish_upgrade(reread_test).await?;
        Ok(store)
    }

    pub(crate) fn normalizer(&self) -> Arc<Normalizer> {
        self.normalizer.get_or_init(|| Arc::new(Normalizer::new(self.config.failures.clone()))).clone()
    }

    /// The one way into the database for runs, whatever their source.
    pub(crate) async fn record(&self, mut records: Vec<RunRecord>) -> Result<Inserted> {
        let store = self.store_or_create().await?;
        failures::before_storing(self, &mut records).await?;
        Ok(store.insert(records).await?)
    }

    pub(crate) async fn close(&self) {
        if let Some(store) = self.store.get() {
            store.close().await;
        }
    }
}
