use std::{sync::Arc, time::Duration};

use analysis::triage::Journal;
use chrono::Utc;
use ingest::normalize::reread_test;
use store::{Access, Address, Document, Store};
use tokio::sync::{Mutex, OnceCell};

use crate::Result;

/// One process's connection to the store. It is opened on first use, so that a command which needs none makes none.
pub struct Database {
    pub address: Address,
    /// Tells this process from other replicas, as the holder of leases.
    pub(crate) instance: String,
    store: OnceCell<Store>,
    /// With its [stamp](Store::journal_stamp).
    journal: Mutex<((i64, i64), Arc<Journal>)>,
}

impl Database {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            instance: format!("{:016x}", rand::random::<u64>()),
            store: OnceCell::new(),
            journal: Mutex::default(),
        }
    }

    pub(crate) async fn open(&self, access: Access) -> Result<&Store, store::Error> {
        let open = || async {
            let store = Store::open(&self.address, access).await?;
            store.finish_upgrade(reread_test).await.map(|_| store)
        };
        self.store.get_or_try_init(open).await
    }

    /// It must exist.
    pub(crate) async fn store(&self) -> Result<&Store> {
        Ok(self.open(Access::Existing).await?)
    }

    /// For work that should not leave an empty database behind.
    pub(crate) async fn store_if_any(&self) -> Result<Option<&Store>> {
        match self.open(Access::Existing).await {
            Err(store::Error::Missing { .. }) => Ok(None),
            opened => Ok(Some(opened?)),
        }
    }

    pub async fn create(&self) -> Result<()> {
        Ok(self.open(Access::Create).await.map(drop)?)
    }

    /// See [`Store::revision`].
    pub async fn revision(&self) -> Result<i64> {
        Ok(self.store().await?.revision().await?)
    }

    /// See [`Store::revision_of`].
    pub async fn revision_of(&self, project: Option<&str>) -> Result<i64> {
        Ok(self.store().await?.revision_of(project).await?)
    }

    /// Those that have runs.
    pub async fn projects(&self) -> Result<Vec<String>> {
        Ok(self.store().await?.projects().await?)
    }

    /// Of every project, with all that any process has added before the call.
    pub async fn journal(&self) -> Result<Arc<Journal>> {
        let store = self.store().await?;
        let (stamp, mut known) = (store.journal_stamp().await?, self.journal.lock().await);
        if known.0 != stamp {
            *known = (stamp, Arc::new(Journal::new(store.journal().await?)));
        }
        Ok(known.1.clone())
    }

    pub async fn get<D: Document>(&self, project: &str, name: &str) -> Result<Option<D>> {
        Ok(self.store().await?.get(project, name).await?)
    }

    pub async fn all<D: Document>(&self, project: Option<&str>) -> Result<Vec<D>> {
        Ok(self.store().await?.all(project).await?)
    }

    pub async fn put<D: Document>(&self, project: &str, name: &str, document: &D) -> Result<()> {
        Ok(self.store().await?.put(project, name, document).await?)
    }

    /// Takes or renews a lease. False where another process holds it.
    pub async fn lease(&self, name: &str, length: Duration) -> Result<bool> {
        Ok(self.store().await?.lease(name, &self.instance, Utc::now(), Utc::now() + length).await?)
    }

    pub async fn release(&self, name: &str) -> Result<()> {
        Ok(self.store().await?.release(name, &self.instance).await?)
    }

    pub async fn close(&self) {
        if let Some(store) = self.store.get() {
            store.close().await;
        }
    }
}
