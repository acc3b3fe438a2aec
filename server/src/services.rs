//! Puts the service's parts together, each with its own part of the config.

use std::{path::PathBuf, sync::Arc};

use bots::{Bots, Links};
use service::{
    Archive, Database, Decisions, Executions, Ingestion, Maintenance, Queries, Sources, Triage,
    access::Credentials,
    ingestion::Recorder,
    queries::{Lifetime, OwnerFiles, Patches, Snapshots, Views},
};
use store::Address;

use crate::config::{Config, serve};

/// A door hands each command or route the ones that it needs. Making them opens nothing.
pub(crate) struct Services {
    pub(crate) queries: Arc<Queries>,
    pub(crate) views: Arc<Views>,
    pub(crate) ingestion: Arc<Ingestion>,
    pub(crate) executions: Arc<Executions>,
    pub(crate) maintenance: Arc<Maintenance>,
    pub(crate) triage: Arc<Triage>,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) bots: Arc<Bots>,
    pub(crate) config_file: Option<PathBuf>,
    pub(crate) serve: serve::Config,
    /// Where runs go, if `--project` or the config says so. An upload leaves it to its server otherwise.
    pub(crate) named_project: Option<String>,
}

impl Services {
    /// `asked` is the project of `--project`. A process that `is_resident` will be asked many questions.
    pub(crate) fn new(config: Config, address: Address, asked: Option<String>, is_resident: bool) -> Self {
        let (project, folder) = (config.project(asked.as_deref()), config.folder());
        let named_project = asked.clone().or(config.project.clone());
        let Config { serve, health: policy, notifications, suites, secret_variables, retention, .. } = config;
        let database = Arc::new(Database::new(address));
        let recorder = Arc::new(Recorder::new(database.clone(), config.path.as_ref().map(|_| config.failures)));
        let sources =
            Arc::new(Sources { database: database.clone(), entries: config.sources, sync_every: serve.sync_every });
        let archive = config.archive.map(|own| Arc::new(Archive::new(database.clone(), own, folder.clone())));
        let lifetime = if is_resident { Lifetime::Resident { budget_mb: serve.cache_mb } } else { Lifetime::Command };
        let non_blocking = policy.non_blocking_jobs.clone();
        let snapshots =
            Arc::new(Snapshots::new(database.clone(), archive.clone(), config.renames, non_blocking, lifetime));
        let queries = Arc::new(Queries {
            database: database.clone(),
            snapshots: snapshots.clone(),
            decisions: Decisions(database.clone()),
            patches: Arc::new(Patches { folder: folder.clone(), settings: config.settings }),
            sources: sources.clone(),
            policy,
            owners: Arc::new(OwnerFiles { config: config.owners, folder: folder.clone(), project: project.clone() }),
        });
        let executions = Arc::new(Executions {
            queries: queries.clone(),
            recorder: recorder.clone(),
            project: project.clone(),
            folder: folder.clone(),
            config: config.runner,
            suites,
            secret_variables,
        });
        let triage = Arc::new(Triage { queries: queries.clone(), executions: executions.clone() });
        let links = Links(serve.public_url.clone());
        let bots = Bots {
            config: config.bot,
            notifications,
            queries: queries.clone(),
            triage: triage.clone(),
            links,
            project: project.clone(),
        };
        Self {
            views: Arc::new(Views::new(queries.clone(), asked.clone(), serve.max_days)),
            ingestion: Arc::new(Ingestion { database: database.clone(), recorder, sources, project, folder }),
            credentials: Arc::new(Credentials(database.clone())),
            maintenance: Arc::new(Maintenance { database, snapshots, retention, archive, project: asked }),
            executions,
            triage,
            config_file: config.path,
            bots: Arc::new(bots),
            queries,
            serve,
            named_project,
        }
    }
}
