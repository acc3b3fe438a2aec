//! `flakescope db`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use model::{Id, text};
use serde_json::json;
use store::{
    Access, Address, Store,
    admin::{Copied, Deleted},
};

use super::{
    print,
    staged::{Staged, until_signalled},
};
use crate::app::App;

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope db copy postgres://flakescope@db/flakescope    Move to PostgreSQL; PGPASSWORD is read
  flakescope db backup monday.db                            Of either engine, while it is in use
  flakescope db delete --run 9f2c41d07be3a655
  flakescope db delete --project shop";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Copy the database into an empty one, such as from SQLite to PostgreSQL
    #[command(after_help = EXAMPLES)]
    Copy {
        /// A postgres:// URL or a SQLite path
        #[arg(value_name = "PATH_OR_URL")]
        target: Address,
    },
    /// Write the database, of either engine, to a new SQLite file
    #[command(after_help = EXAMPLES)]
    Backup {
        /// It must not exist yet
        file: PathBuf,
    },
    /// Delete one run, or with --project alone that whole project
    #[command(after_help = EXAMPLES)]
    Delete {
        /// The run's id. A sync leaves it out from then on; `ingest` and `sync --full` store it again
        #[arg(long, value_name = "ID")]
        run: Option<Id>,
    },
}

impl Command {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        match self {
            Self::Copy { target } => {
                let copied = copy(app, &target).await.with_context(|| format!("cannot copy to {target}"))?;
                print_copied(app, &copied, &target.to_string())
            }
            Self::Backup { file } => until_signalled(backup(app, &file)).await,
            Self::Delete { run: Some(run) } => delete_run(app, run).await,
            Self::Delete { run: None } => delete_project(app).await,
        }
    }
}

async fn copy(app: &App, target: &Address) -> Result<Copied> {
    let (source, target) = (app.store().await?, Store::open(target, Access::Create).await?);
    let copied = source.copy_to(&target).await;
    target.close().await;
    Ok(copied?)
}

async fn backup(app: &App, file: &Path) -> Result<()> {
    ensure!(!file.exists(), "{} exists, and a backup replaces nothing: name a new file", file.display());
    let staged = Staged::beside(file)?;
    let written = async {
        let (source, target) =
            (app.store().await?, Store::open(&Address::Sqlite(staged.path()), Access::Create).await?);
        let copied = source.copy_to(&target).await?;
        target.close_as_one_file().await?;
        anyhow::Ok(copied)
    };
    let copied = written.await.with_context(|| format!("cannot back up to {}", file.display()))?;
    staged.finish()?;
    print_copied(app, &copied, &file.display().to_string())
}

fn print_copied(app: &App, copied: &Copied, place: &str) -> Result<()> {
    let runs = text::count(copied.get("runs").copied().unwrap_or(0), "run");
    print(app, &json!({ "rows": copied }), &format!("Copied {runs}, and all that goes with them, to {place}."))
}

async fn delete_run(app: &App, run: Id) -> Result<()> {
    let deleted = app.store().await?.delete_run(app.project.as_deref(), run).await?;
    ensure!(deleted.runs > 0, "there is no run {run}: `flakescope report runs` lists their ids");
    print(app, &deleted, &format!("Deleted the run {run}. A sync leaves it out; `ingest` stores it again."))
}

async fn delete_project(app: &App) -> Result<()> {
    let Some(project) = app.project.as_deref().filter(|name| !name.is_empty()) else {
        bail!("say what to delete, with --run ID or --project NAME");
    };
    let deleted = app.store().await?.delete_project(project).await?;
    ensure!(deleted != Deleted::default(), "there is no project {project:?}");
    let runs = text::count(deleted.runs as usize, "run");
    let sentence =
        format!("Deleted the project {project} with its {runs}. A source of it in the config starts afresh.");
    print(app, &deleted, &sentence)
}
