//! The legs of a matrix that report under one job's name. One leg's pass says nothing for another.

use std::collections::BTreeSet;

use foldhash::HashMap;
use model::{History, Origin, Run};

/// The workflow run that a run was one job of, where its build names one. The builds of its legs differ in a suffix.
pub(crate) fn workflow_run(run: &Run) -> Option<u64> {
    let stem = run.key.build.split('-').next().filter(|_| matches!(run.origin, Origin::GitHub | Origin::Files));
    stem?.parse().ok()
}

/// Equal for the legs of one job that ran side by side.
pub(crate) fn round(run: &Run) -> Option<(u64, u32)> {
    Some((workflow_run(run)?, run.key.attempt))
}

/// Of two runs of one job.
pub(crate) fn is_other_leg(ours: &Run, theirs: &Run) -> bool {
    ours.key.build != theirs.key.build && round(ours).is_some_and(|ours| round(theirs) == Some(ours))
}

/// By project and job, the dimensions in which its legs differ. One that only changes with time, as a version does, is
/// not among them.
pub(super) fn matrices(history: &History) -> HashMap<(&str, &str), BTreeSet<&str>> {
    let (mut first_legs, mut matrices) = (HashMap::default(), HashMap::<_, BTreeSet<_>>::default());
    for run in history.runs.iter().map(|stored| &stored.run) {
        let (Some(round), job) = (round(run), (&*run.key.project, &*run.key.job)) else { continue };
        let first: &Run = first_legs.entry((job, round)).or_insert(run);
        for (name, own) in &run.dimensions {
            if first.dimensions.get(name).is_some_and(|other| other.value != own.value) {
                matrices.entry(job).or_default().insert(name.as_str());
            }
        }
    }
    matrices
}

/// As people read it, and as `required_jobs` names one leg.
pub(crate) fn name(job: &str, leg: Option<&str>) -> String {
    leg.map_or_else(|| job.into(), |leg| format!("{job} ({leg})"))
}
