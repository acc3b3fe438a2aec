//! Pushing a run: `flakescope upload`, and the route that takes it.

use std::{io::Write, path::PathBuf, time::Duration};

use actix_web::{HttpMessage, HttpRequest, http::StatusCode, web};
use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use ingest::sources::{
    Feed,
    files::{self, Source},
    pack,
};
use remote::{Http, Method, Policy, Request};
use tempfile::NamedTempFile;
use tokio::sync::Semaphore;
use url::{Url, form_urlencoded};

use super::{
    Intake, Summary,
    run_args::{DimensionArgs, RunArgs},
};
use crate::{
    app::App,
    cli::Exit,
    config::secret,
    filter::parse_pair,
    http::{Problem, Writer},
};

const UPLOAD_BYTES: usize = 1 << 30;
const TOKEN: &str = "FLAKESCOPE_TOKEN";

/// Uploads that are parsed at once. The others wait on disk.
static PARSERS: Semaphore = Semaphore::const_new(4);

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

pub(super) async fn run(app: &App, Args { paths, mut url, dimensions, run }: Args) -> Result<Exit> {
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
    url.set_query(Some(&serde_urlencoded::to_string(run)?));
    url.query_pairs_mut()
        .extend_pairs(app.project.iter().chain(&app.config.project).take(1).map(|project| ("project", project)))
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
    summary.print(app.format).map(|()| Exit::Yes)
}

/// Store one run
///
/// The body is one report, gzipped or not, or a zip archive of a run's files. Sending it again adds nothing, and
/// other reports under the same run id become another part of the run.
#[utoipa::path(
    post,
    path = "/api/v1/uploads",
    tag = "sources",
    params(
        RunArgs,
        ("project" = Option<String>, Query, description = "The project to store into"),
        ("region" = Option<String>, Query, description = "The run's region"),
        ("dim" = Option<Vec<String>>, Query, description = "A dimension, as KEY=VALUE; repeatable"),
    ),
    request_body(content = String, content_type = "application/octet-stream"),
    responses(
        (status = OK, description = "The run is stored", body = Summary),
        (status = BAD_REQUEST, description = "A parameter is wrong", body = Problem),
        (status = UNAUTHORIZED, description = "The bearer token is missing or wrong", body = Problem),
        (status = PAYLOAD_TOO_LARGE, description = "The body is larger than 1 GiB", body = Problem),
        (status = UNPROCESSABLE_ENTITY, description = "The body holds no readable report", body = Problem),
    ),
)]
pub(super) async fn upload_run(
    _: Writer,
    app: web::Data<App>,
    request: HttpRequest,
    body: web::Payload,
) -> Result<web::Json<Summary>, Problem> {
    if request.content_type().starts_with("multipart/") {
        let advice = "Send the file as the body itself, as `curl --data-binary @FILE` does.";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, advice));
    }
    let (project, mut dimensions, run) = parameters(request.query_string()).map_err(Problem::bad_request)?;
    let run = run.with_shard_of(&mut dimensions);
    let project = project.as_deref().unwrap_or(app.target_project());
    let file = receive(body).await?;
    let sources = vec![Source { path: file.path().into(), name: "upload".into() }];

    let _turn = PARSERS.acquire().await;
    let read = |feed: Feed| async move { files::ingest(&feed, sources, run.into_description()).await };
    let (summary, result) =
        Intake::new(&app, dimensions.into_labels(project, None, model::Dimension::UPLOAD)).run(read).await?;
    result.map_err(anyhow::Error::from)?;
    match summary.problems.first().filter(|_| !summary.has_runs()) {
        Some(problem) => {
            Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{}: {}", problem.place, problem.what)))
        }
        None => Ok(web::Json(summary)),
    }
}

fn parameters(query: &str) -> Result<(Option<String>, DimensionArgs, RunArgs), String> {
    let (mut project, mut dimensions, mut rest) =
        (None, DimensionArgs::default(), form_urlencoded::Serializer::new(String::new()));
    // A script's unset variable leaves an empty value, which means none.
    for (key, value) in form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty()) {
        match &*key {
            "project" => project = Some(value.into()),
            "region" => dimensions.region = Some(value.into()),
            "dim" => dimensions.dimensions.push(parse_pair(&value).map_err(|why| format!("dim: {why}"))?),
            _ => drop(rest.append_pair(&key, &value)),
        }
    }
    let rest = rest.finish();
    let fields = serde_urlencoded::Deserializer::new(form_urlencoded::parse(rest.as_bytes()));
    let run: RunArgs = serde_path_to_error::deserialize(fields).map_err(|error| error.to_string())?;
    if run.attempt == Some(0) { Err("attempt: it counts from 1".into()) } else { Ok((project, dimensions, run)) }
}

async fn receive(mut body: web::Payload) -> Result<NamedTempFile, Problem> {
    let (mut file, mut size) = (NamedTempFile::new().context("cannot make a file for an upload")?, 0);
    while let Some(chunk) = body.next().await {
        let chunk = chunk.map_err(|_| Problem::bad_request("The body was cut off."))?;
        size += chunk.len();
        if size > UPLOAD_BYTES {
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "An upload may be at most 1 GiB: gzip or zip it."));
        }
        file.write_all(&chunk).context("cannot write an upload to disk")?;
    }
    Ok(file)
}
