//! What only the stored runs can say of a new one: whose part it is, and its namespace and its leg. All of it is
//! decided under the revision's lock, so that uploads which arrive together see each other.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::{Id, Origin, Run, Trigger, leg};
use sqlx::AnyConnection;

use crate::{Result, find::parse_runs, revision::Revision, sql};

/// A job's axes are read from this many of its newest runs.
const RECENT_RUNS: i64 = 200;

/// Gives an upload the id of the run that it is a part of, or else one that is free. `batch` are the runs that are
/// about to be written with it.
pub(crate) async fn find_run_of<'a>(
    db: &mut AnyConnection,
    upload: &mut Run,
    batch: impl Iterator<Item = &'a Run>,
) -> Result<()> {
    let sql = "SELECT record FROM runs WHERE build = $1 AND project = $2 AND job = $3 ORDER BY id";
    let key = upload.key.clone();
    let query =
        [&key.build, &key.project, &key.job].iter().fold(sqlx::query_scalar(sql), |q, text| q.bind(sql::text(text)));
    let mut others = parse_runs(query.fetch_all(db).await?)?;
    let is_of_build =
        |run: &&Run| (&run.key.build, &run.key.job, &run.key.project) == (&key.build, &key.job, &key.project);
    others.splice(..0, batch.filter(is_of_build).cloned());
    while let Some(own) = others.iter().find(|other| other.key == upload.key && other.has_as_part(upload)) {
        if !own.is_run_again_by(upload) {
            upload.qualifier = own.qualifier;
            return Ok(());
        }
        upload.key.attempt += 1;
    }
    while others.iter().any(|other| other.id() == upload.id()) {
        let settings = upload.region.iter().chain(upload.dimensions.values()).map(|found| &found.value);
        let earlier = upload.id().to_string();
        upload.qualifier = Some(Id::of(settings.chain(&upload.repository).chain(&upload.commit).chain([&earlier])));
    }
    Ok(())
}

/// The first repository of each project, as far as it has been asked for.
#[derive(Default)]
pub(crate) struct Namespaces(HashMap<String, Option<String>>);

impl Namespaces {
    /// Makes the run's repository the first of its project, if that has none.
    pub(crate) async fn of(&mut self, db: &mut AnyConnection, run: &Run) -> Result<Option<String>> {
        let project = sql::text(&run.key.project);
        if !self.0.contains_key(&project) {
            let first = sqlx::query_scalar("SELECT repository FROM projects WHERE name = $1").bind(&project);
            self.0.insert(project.clone(), first.fetch_optional(&mut *db).await?);
        }
        match (&self.0[&project], run.repository.as_deref().map(|name| sql::text(name).to_lowercase())) {
            (Some(first), Some(own)) => Ok((*first != own).then_some(own)),
            (None, Some(own)) => {
                let add = sqlx::query("INSERT INTO projects (name, repository) VALUES ($1, $2)");
                add.bind(&project).bind(&own).execute(db).await?;
                self.0.insert(project, Some(own));
                Ok(None)
            }
            // TestGrid names no repository, but its job may have been read from a bucket too.
            (Some(_), None) if run.origin == Origin::TestGrid => {
                let sql = "SELECT namespace FROM runs WHERE project = $1 AND job = $2 ORDER BY started_ms DESC LIMIT 1";
                let query = sqlx::query_scalar(sql).bind(&project).bind(sql::text(&run.key.job));
                Ok(query.fetch_optional(db).await?.flatten())
            }
            (_, None) => Ok(None),
        }
    }
}

/// Whether a run can be one leg of a matrix. The runner chooses its own settings, and Prow has no matrices.
pub(crate) fn may_be_leg(run: &Run) -> bool {
    run.pipeline.is_some() && run.trigger != Trigger::Experiment
}

/// Gives new runs the axes of their jobs. Where those have changed, so do the axes of each job's recent runs.
pub(crate) async fn set_axes<'a>(
    db: &mut AnyConnection,
    runs: impl Iterator<Item = &'a mut Run>,
    revisions: &HashMap<&str, Revision>,
) -> Result<()> {
    let mut jobs: BTreeMap<_, Vec<&mut Run>> = BTreeMap::new();
    for run in runs.filter(|run| may_be_leg(run) && (run.region.is_some() || !run.dimensions.is_empty())) {
        jobs.entry((run.key.project.clone(), run.key.job.clone(), run.namespace.clone())).or_default().push(run);
    }
    for ((project, job, namespace), new) in jobs {
        let sql = "SELECT record FROM runs WHERE project = $1 AND job = $2 AND coalesce(namespace, '') = $3
                   ORDER BY started_ms DESC LIMIT $4";
        let revision = revisions[project.as_str()].number;
        let texts = [project, job, namespace.unwrap_or_default()];
        let query = texts.iter().fold(sqlx::query_scalar(sql), |query, text| query.bind(sql::text(text)));
        let mut recent = parse_runs(query.bind(RECENT_RUNS).fetch_all(&mut *db).await?)?;
        let replaced: Vec<Id> = new.iter().map(|run| run.id()).collect();
        recent.retain(|run| may_be_leg(run) && !replaced.contains(&run.id()));
        let mut all: Vec<&Run> = recent.iter().chain(new.iter().map(|run| &**run)).collect();
        all.sort_by_key(|run| run.started);
        let axes = leg::axes(&all);
        new.into_iter().for_each(|run| run.axes.clone_from(&axes));
        for run in recent.into_iter().filter(|run| run.axes != axes) {
            update(db, &Run { axes: axes.clone(), ..run }, revision).await?;
        }
    }
    Ok(())
}

/// Writes a stored run's description again, and leaves its results alone.
pub(crate) async fn update(db: &mut AnyConnection, run: &Run, revision: i64) -> Result<()> {
    let query = sqlx::query("UPDATE runs SET record = $1, namespace = $2, revision = $3 WHERE id = $4");
    let query = query.bind(serde_json::to_string(run)?).bind(run.namespace.clone()).bind(revision);
    query.bind(run.id().to_bits()).execute(db).await?;
    Ok(())
}
