//! `flakescope upload`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ingest::sources::pack;
use remote::{Method, secret};
use service::ingestion::Summary;
use url::Url;

use super::{
    output::{Exit, Format},
    sources::print_summary,
};
use crate::{
    backend::Server,
    questions::Params,
    run_args::{DimensionArgs, RunArgs, UPLOAD_BYTES},
};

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
    Args { paths, url, dimensions, run }: Args,
) -> Result<Exit> {
    secret(TOKEN).with_context(|| format!("{TOKEN} is not set: give it a token of the server that may upload"))?;
    let run = run.or_from_environment(&dimensions);
    let summary = send(&Server::at(url)?, project, &paths, dimensions, run).await?;
    print_summary(&summary, format).map(|()| Exit::Yes)
}

pub(super) async fn send(
    server: &Server,
    project: Option<&str>,
    paths: &[PathBuf],
    dimensions: DimensionArgs,
    run: RunArgs,
) -> Result<Summary> {
    let sources = run.reports_at(paths);
    let (archive, problems) =
        tokio::task::spawn_blocking(move || pack(&sources)).await?.context("cannot pack the reports")?;
    for problem in problems {
        eprintln!("warning: {}", model::text::one_line(&format!("{}: {}", problem.place, problem.what)));
    }
    if archive.len() > UPLOAD_BYTES {
        bail!("the files pack to more than the limit of 1 GiB for an upload: name only the reports");
    }
    let of_run = url::form_urlencoded::parse(serde_html_form::to_string(run)?.as_bytes()).into_owned().collect();
    let params = Params(of_run).or("project", project).or("region", dimensions.region);
    let params =
        dimensions.dimensions.iter().fold(params, |all, (key, value)| all.with("dim", format!("{key}={value}")));
    // The same upload twice is one run, so a lost reply can safely be asked for again.
    server.json(&server.request(Method::POST, "/uploads", &params).body("application/zip", archive).repeatable()).await
}
