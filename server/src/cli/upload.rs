//! `flakescope upload`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use ingest::sources::pack;
use remote::{Http, Method, Policy, Request, secret};
use service::ingestion::Summary;
use url::Url;

use super::{
    output::{Exit, Format},
    sources::print_summary,
};
use crate::run_args::{DimensionArgs, RunArgs, UPLOAD_BYTES};

const TOKEN: &str = "FLAKESCOPE_TOKEN";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files, folders, zip archives, .gz files or globs
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The flakescope server. Its token is read from FLAKESCOPE_TOKEN
    #[arg(long, env = "FLAKESCOPE_URL", hide_env_values = true)]
    url: Url,
    #[command(flatten)]
    dimensions: DimensionArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub(super) async fn run(
    project: Option<&str>,
    format: Format,
    Args { paths, mut url, dimensions, run }: Args,
) -> Result<Exit> {
    let token = secret(TOKEN).with_context(|| format!("{TOKEN} is not set: give it the server's write token"))?;
    let run = run.or_from_environment(&dimensions);
    let sources = run.reports_at(&paths);
    let (archive, problems) =
        tokio::task::spawn_blocking(move || pack(&sources)).await?.context("cannot pack the reports")?;
    for problem in problems {
        eprintln!("warning: {}", model::text::one_line(&format!("{}: {}", problem.place, problem.what)));
    }
    if archive.len() > UPLOAD_BYTES {
        bail!("the files pack to more than the limit of 1 GiB for an upload: name only the reports");
    }
    url.set_path(&format!("{}/api/v1/uploads", url.path().trim_end_matches('/')));
    url.set_query(Some(&serde_html_form::to_string(run)?));
    url.query_pairs_mut()
        .extend_pairs(project.map(|project| ("project", project)))
        .extend_pairs(dimensions.region.map(|region| ("region", region)))
        .extend_pairs(dimensions.dimensions.iter().map(|(key, value)| ("dim", format!("{key}={value}"))));
    // The same upload twice is one run, so a lost reply can safely be asked for again.
    let request = Request::new(Method::POST, url).bearer(Some(token)).body("application/zip", archive).repeatable();
    let http = Http::new(Policy { timeout: Duration::from_secs(600), ..Policy::default() })?;
    let summary: Summary = http.json(&request).await.map_err(|error| match error.status() {
        Some(401) => error.advise(format!("{TOKEN} must be the same here as on the server")),
        Some(404 | 405) => error.advise("Check --url"),
        _ => error,
    })?;
    print_summary(&summary, format).map(|()| Exit::Yes)
}
