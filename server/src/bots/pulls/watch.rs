//! Inside `serve`: notices the pull requests whose runs have changed, however those runs arrived.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use anyhow::Result;
use chrono::Utc;
use model::{History, Id, RunOutcome, Time, Window};
use remote::github::Repository;
use store::HistoryLoader;

use super::{Pull, Report, Standing, publish};
use crate::{
    app::App,
    bots::{github::Bot, turns::Backoff},
};

/// Runs that started earlier than this are history, and start no comment.
const RECENT_DAYS: u32 = 3;

/// What a pull request's comment depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Inputs {
    own_runs: Id,
    /// A later run of the base can show that it was broken already.
    newest_base_run: Option<Id>,
}

#[derive(Default)]
struct Watched {
    inputs: Inputs,
    settled: Option<Settled>,
    backoff: Backoff,
}

#[derive(Clone, Copy)]
struct Settled {
    inputs: Inputs,
    /// The digest of a comment that blames the change.
    blame: Option<Id>,
}

struct Watcher<'a> {
    app: &'a Arc<App>,
    loader: HistoryLoader,
    revision: Option<i64>,
    pulls: HashMap<Pull, Watched>,
    /// Kept, since each remembers its installation's token and its rate limit.
    bots: HashMap<Repository, Bot>,
}

pub(in crate::bots) async fn watch(app: &Arc<App>) {
    let loader = app.loader().without_durations();
    let mut watcher = Watcher { app, loader, revision: None, pulls: HashMap::new(), bots: HashMap::new() };
    while !app.config.bot.repositories.is_empty() {
        match watcher.notice_runs().await {
            Ok(()) => watcher.settle_all().await,
            Err(error) => tracing::error!(error = format!("{error:#}"), "cannot look for pull requests to comment on"),
        }
        tokio::time::sleep(app.config.bot.polls(1)).await;
    }
}

impl Watcher<'_> {
    async fn notice_runs(&mut self) -> Result<()> {
        let store = self.app.store().await?;
        let revision = Some(store.revision().await?);
        if revision != self.revision {
            let window = Window { until: Time::MAX_UTC, ..Window::ending(Utc::now(), RECENT_DAYS) };
            let recent = inputs(self.app, &self.loader.load(store, &window.into()).await?);
            self.pulls.retain(|pull, _| recent.contains_key(pull));
            for (pull, inputs) in recent {
                self.pulls.entry(pull).or_default().inputs = inputs;
            }
            self.revision = revision;
        }
        Ok(())
    }

    async fn settle_all(&mut self) {
        for (pull, watched) in self.pulls.iter_mut().filter(|(_, watched)| watched.is_due()) {
            match settle(self.app, &mut self.bots, pull, watched).await {
                Ok(None) => {}
                Ok(settled) => (watched.settled, watched.backoff) = (settled, Backoff::default()),
                Err(error) => {
                    let error = format!("{error:#}");
                    tracing::warn!(repository = %pull.repository, pull = pull.number, error, "cannot update the pull request yet");
                    watched.backoff.fail(self.app);
                }
            }
        }
    }
}

impl Watched {
    fn is_due(&self) -> bool {
        let is_current = |Settled { inputs, blame }| {
            inputs == self.inputs || (blame.is_none() && inputs.own_runs == self.inputs.own_runs)
        };
        !self.settled.is_some_and(is_current) && self.backoff.is_over()
    }
}

/// None where another replica is at it. That one may not have seen the newest run, so this one comes back.
async fn settle(
    app: &Arc<App>,
    bots: &mut HashMap<Repository, Bot>,
    pull: &Pull,
    watched: &Watched,
) -> Result<Option<Settled>> {
    let inputs = watched.inputs;
    // Most pull requests never fail, and cost neither an analysis nor a request.
    let was_always_green = pull.runs(app).await?.iter().all(|run| run.outcome == RunOutcome::Passed);
    let report = if was_always_green { None } else { Report::of(app, pull, None).await? };
    let Some(report) = report else { return Ok(Some(Settled { inputs, blame: None })) };
    let settled = Settled { inputs, blame: (report.standing() == Standing::New).then(|| Id::of([&report.body])) };
    if watched.settled.is_some_and(|old| old.inputs.own_runs == inputs.own_runs && old.blame == settled.blame) {
        return Ok(Some(settled));
    }
    if app.config.bot.dry_run {
        tracing::info!(repository = %pull.repository, pull = pull.number, comment = ?report.body, "dry run: would comment");
        return Ok(Some(settled));
    }
    let bot = match bots.entry(pull.repository.clone()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => unknown.insert(Bot::new(app, &pull.repository)?),
    };
    let Some(outcome) = publish(app, bot, pull).await? else { return Ok(None) };
    tracing::info!(repository = %pull.repository, pull = pull.number, "{outcome}");
    Ok(Some(settled))
}

fn inputs(app: &App, recent: &History) -> HashMap<Pull, Inputs> {
    let runs = || recent.runs.iter().map(|stored| &stored.run);
    let newest: HashMap<_, _> =
        runs().filter(|run| run.speaks_for_branch()).map(|run| ((&run.key.project, &run.branch), run.id())).collect();
    let mut pulls: HashMap<Pull, Inputs> = HashMap::new();
    for stored in &recent.runs {
        let run = &stored.run;
        let repository = run.repository.as_deref().and_then(|name| app.config.bot.serving(name));
        let (Some(repository), Some(pull)) = (repository, &run.pull) else { continue };
        let pull = Pull { project: run.key.project.clone(), repository: repository.clone(), number: pull.number };
        let inputs = pulls.entry(pull).or_default();
        // A later, fuller reading of a run keeps its id.
        let reading = (inputs.own_runs, run.id(), run.origin, run.outcome, run.provisional, stored.outcomes.len());
        inputs.own_runs = Id::of([format!("{reading:?}")]);
        inputs.newest_base_run = newest.get(&(&run.key.project, &run.branch)).copied();
    }
    pulls
}
