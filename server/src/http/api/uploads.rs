//! Runs that are pushed, and the state of the sources that are pulled.

use std::{
    io::{self, Write},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use actix_web::{HttpMessage, HttpRequest, http::StatusCode, web};
use analysis::quarantine::{Examination, Examined};
use anyhow::Context;
use futures_util::StreamExt;
use ingest::sources::files::Source;
use service::{
    Error, Ingestion,
    access::{Caller, Role},
    ingestion::Summary,
    queries::Views,
    sources::SourceStatus,
};
use tokio::sync::Semaphore;

use crate::{
    http::{
        access::{Reader, Writer},
        body::{is_declared_over, json_of, unfinished},
        problem::Problem,
        site::params_of,
    },
    questions::{describe, parameters::OfProject},
    run_args::{DimensionArgs, RunArgs, UPLOAD_BYTES},
};

/// Uploads that are parsed at once. The others wait on disk.
static PARSERS: Semaphore = Semaphore::const_new(4);

/// The health of each configured source
#[utoipa::path(
    get,
    path = "/api/v1/sources",
    tag = "sources",
    params(OfProject),
    responses((status = OK, description = "One entry for each source", body = [SourceStatus])),
)]
pub(super) async fn list_sources(
    Reader(views): Reader,
    of: web::Query<OfProject>,
) -> Result<web::Json<Vec<SourceStatus>>, Problem> {
    let mut all = Vec::new();
    for project in views.visible_projects(of.project.as_deref()).await? {
        all.extend(views.queries.sources.statuses(project.as_deref()).await?);
    }
    Ok(web::Json(all))
}

/// Store one run
///
/// The body is one report, gzipped or not, or a zip archive of a run's files. Sending it again adds nothing, and
/// other reports under the same run id become another part of the run.
#[utoipa::path(
    post,
    path = "/api/v1/uploads",
    tag = "sources",
    params(RunArgs, OfProject, DimensionArgs),
    request_body(content = String, content_type = "application/octet-stream"),
    responses(
        (status = OK, description = "The run is stored", body = Summary),
        (status = BAD_REQUEST, description = "A parameter is wrong", body = Problem),
        (status = UNAUTHORIZED, description = "The bearer token is missing or wrong", body = Problem),
        (status = REQUEST_TIMEOUT, description = "The body stopped coming", body = Problem),
        (status = PAYLOAD_TOO_LARGE, description = "The body is larger than 1 GiB", body = Problem),
        (status = UNPROCESSABLE_ENTITY, description = "The body holds no readable report", body = Problem),
    ),
)]
pub(super) async fn upload_run(
    Writer(caller): Writer,
    ingestion: web::Data<Ingestion>,
    request: HttpRequest,
    body: web::Payload,
) -> Result<web::Json<Summary>, Problem> {
    if request.content_type().starts_with("multipart/") {
        let advice = "Send the file as the body itself, as `curl --data-binary @FILE` does.";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, advice));
    }
    // A script's unset variable leaves an empty value, which means none.
    let params = params_of(&request).without_blanks();
    params.check_names(&[describe::<RunArgs>(), describe::<OfProject>(), describe::<DimensionArgs>()].concat())?;
    let (OfProject { project }, mut dimensions) = (params.parse()?, params.parse::<DimensionArgs>()?);
    let run = params.parse::<RunArgs>()?.with_shard_of(&mut dimensions).into_description();
    let project = project_of(&caller, project, &ingestion)?;
    let labels = dimensions.into_labels(&project, model::Dimension::UPLOAD);
    if is_declared_over(&request, UPLOAD_BYTES) {
        return Err(too_large());
    }
    let (_file, path) = receive(body).await?;
    let files = vec![Source { path, name: "upload".into() }];

    let _turn = PARSERS.acquire().await;
    let (summary, pass) = ingestion.files(labels, files, run, false, &|_, _| ()).await?;
    pass.failures.into_iter().try_for_each(|(error, _)| Err(Error::from(error)))?;
    match summary.problems.first().filter(|_| !summary.has_runs()) {
        Some(problem) => {
            Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{}: {}", problem.place, problem.what)))
        }
        None => Ok(web::Json(summary)),
    }
}

/// Ask which failures of a run are quarantined, and which of its tests are new
///
/// `flakescope exec` asks this before it uploads the run, with the same token. Nothing is stored.
#[utoipa::path(
    post,
    path = "/api/v1/examinations",
    tag = "sources",
    params(OfProject),
    request_body = Examination,
    responses((status = OK, description = "What history says of it", body = Examined)),
)]
pub(super) async fn examine_run(
    Writer(caller): Writer,
    ingestion: web::Data<Ingestion>,
    views: web::Data<Views>,
    of: web::Query<OfProject>,
    body: web::Payload,
) -> Result<web::Json<Examined>, Problem> {
    let project = project_of(&caller, of.into_inner().project, &ingestion)?;
    let run = json_of(body, 16 << 20).await?;
    Ok(web::Json(views.queries.examine(ingestion.recorder.normalizer(), &project, run).await?))
}

/// A token for one project need not be told which.
fn project_of(caller: &Caller, named: Option<String>, ingestion: &Ingestion) -> service::Result<String> {
    let project =
        named.or_else(|| caller.projects(Role::Uploader)?.pop_first()).unwrap_or_else(|| ingestion.project.clone());
    caller.need(Role::Uploader, Some(&project)).map(|()| project)
}

fn too_large() -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "An upload may be at most 1 GiB: gzip or zip it.")
}

/// Gives the file, which is removed with it, and a path that leads there.
async fn receive(mut body: web::Payload) -> Result<(impl Sized, PathBuf), Problem> {
    let (mut file, path) = temporary_file().context("cannot make a file for an upload")?;
    let mut size = 0;
    while let Some(chunk) = body.next().await {
        let chunk = chunk.map_err(|error| unfinished(&error))?;
        size += chunk.len();
        if size > UPLOAD_BYTES {
            return Err(too_large());
        }
        file.write_all(&chunk).context("cannot write an upload to disk")?;
    }
    Ok((file, path))
}

/// On Linux it has no name, so that even a killed server leaves nothing behind. Elsewhere one cannot be opened again.
fn temporary_file() -> io::Result<(Box<dyn Write>, PathBuf)> {
    Ok(if Path::new("/proc/self/fd").is_dir() {
        let file = tempfile::tempfile()?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        (Box::new(file), path.into())
    } else {
        let file = tempfile::NamedTempFile::new()?;
        let path = file.path().into();
        (Box::new(file), path)
    })
}
