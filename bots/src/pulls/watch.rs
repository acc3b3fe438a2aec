//! Inside `serve`: notices the pull requests whose runs have changed, however those runs arrived.

use std::{
    collections::{HashMap, hash_map::Entry},
    time::{Duration, Instant},
};

use analysis::PullVerdict;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use model::{History, Id, RunOutcome};
use remote::github::Repository;
use service::Result;

use super::{Pull, Report, publish::publish};
use crate::{Bots, github::Bot};

/// Runs that started earlier than this are history, and start no comment.
const RECENT_DAYS: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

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
    /// They double while it keeps failing.
    pauses: Option<ExponentialBackoff>,
    paused_until: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Settled {
    inputs: Inputs,
    /// The digest of a comment that blames the change.
    blame: Option<Id>,
}

pub(crate) async fn watch(bots: &Bots) {
    // The accounts are kept, since each remembers its installation's token and its rate limit.
    let (mut seen, mut pulls, mut accounts) = (None, HashMap::<Pull, Watched>::new(), HashMap::new());
    let pauses = ExponentialBuilder::new().with_min_delay(bots.config.polls(2)).with_max_delay(LONGEST_PAUSE);
    while !bots.config.repositories.is_empty() {
        match bots.queries.snapshots.recent_runs(&mut seen, RECENT_DAYS).await {
            Ok(None) => {}
            Ok(Some(history)) => {
                let recent = inputs(bots, &history);
                pulls.retain(|pull, _| recent.contains_key(pull));
                recent.into_iter().for_each(|(pull, inputs)| pulls.entry(pull).or_default().inputs = inputs);
            }
            Err(error) => tracing::error!(error = error.in_full(), "cannot look for pull requests to comment on"),
        }
        for (pull, watched) in pulls.iter_mut().filter(|(_, watched)| watched.is_due()) {
            match settle(bots, &mut accounts, pull, watched).await.map_err(|error| error.in_full()) {
                Ok(None) => {}
                Ok(settled) => (watched.settled, watched.pauses) = (settled, None),
                Err(error) => {
                    tracing::warn!(repository = %pull.repository, pull = pull.number, error, "cannot update the pull request yet");
                    let pause = watched.pauses.get_or_insert_with(|| pauses.without_max_times().build()).next();
                    watched.paused_until = pause.map(|pause| Instant::now() + pause);
                }
            }
        }
        tokio::time::sleep(bots.config.polls(1)).await;
    }
}

impl Watched {
    fn is_due(&self) -> bool {
        let is_current = |Settled { inputs, blame }| {
            inputs == self.inputs || (blame.is_none() && inputs.own_runs == self.inputs.own_runs)
        };
        !self.settled.is_some_and(is_current) && self.paused_until.is_none_or(|until| Instant::now() >= until)
    }
}

/// None where another replica is at it. That one may not have seen the newest run, so this one comes back.
async fn settle(
    bots: &Bots,
    accounts: &mut HashMap<Repository, Bot>,
    pull: &Pull,
    watched: &Watched,
) -> Result<Option<Settled>> {
    let inputs = watched.inputs;
    // Most pull requests never fail, and cost neither an analysis nor a request.
    let was_always_green = pull.runs(&bots.queries).await?.iter().all(|run| run.outcome == RunOutcome::Passed);
    let report = if was_always_green { None } else { Report::of(&bots.queries, pull, None).await? };
    let Some(report) = report else { return Ok(Some(Settled { inputs, blame: None })) };
    let comment = report.comment(&bots.links);
    let settled = Settled { inputs, blame: (report.verdict() == PullVerdict::New).then(|| Id::of([&comment])) };
    if watched.settled.is_some_and(|old| old.inputs.own_runs == inputs.own_runs && old.blame == settled.blame) {
        return Ok(Some(settled));
    }
    if bots.config.dry_run {
        tracing::info!(repository = %pull.repository, pull = pull.number, ?comment, "dry run: would comment");
        return Ok(Some(settled));
    }
    let bot = match accounts.entry(pull.repository.clone()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => unknown.insert(Bot::new(bots, &pull.repository)?),
    };
    let Some(outcome) = publish(bots, bot, pull).await? else { return Ok(None) };
    tracing::info!(repository = %pull.repository, pull = pull.number, "{outcome}");
    Ok(Some(settled))
}

fn inputs(bots: &Bots, recent: &History) -> HashMap<Pull, Inputs> {
    let runs = || recent.runs.iter().map(|stored| &stored.run);
    let newest: HashMap<_, _> =
        runs().filter(|run| run.speaks_for_branch()).map(|run| ((&run.key.project, &run.branch), run.id())).collect();
    let mut pulls: HashMap<Pull, Inputs> = HashMap::new();
    for stored in &recent.runs {
        let run = &stored.run;
        let repository = run.repository.as_deref().and_then(|name| bots.config.serving(name));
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
