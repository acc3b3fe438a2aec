//! Which limit is in force where. Only a timeout states it; a pass that outlasts it shows that it was raised.

use super::wait::{SLACK, Sample, Wait, same_limit};
use crate::{Rate, group_by, stats::has_stopped};

#[derive(Clone, Debug, Default)]
pub(super) struct Limit<'a> {
    pub(super) seconds: f64,
    /// Where it has been raised on every branch that met it: the index of the first run that shows that.
    pub(super) raised: Option<usize>,
    /// Where only some branches have raised it: one that has not, and one that has.
    pub(super) behind: Option<(&'a str, &'a str)>,
}

/// Every limit under which the wait timed out, unless those timeouts stopped by themselves.
pub(super) fn in_force<'a>(wait: &Wait<'a>) -> Vec<Limit<'a>> {
    let mut seen: Vec<f64> = Vec::new();
    for (_, timeout) in wait.timeouts() {
        if !seen.iter().any(|limit| same_limit(*limit, timeout.limit_s)) {
            seen.push(timeout.limit_s);
        }
    }
    // A pull request may try any limit, so only a branch's own runs show what the branch has.
    let direct = wait.direct();
    let branches = group_by(direct.samples.iter().copied(), |sample| sample.branch);
    let limit = |seconds: f64| {
        let (cutoff, mut open, mut ahead, mut met) = (wait.cutoff(seconds), Vec::new(), Vec::new(), false);
        for (branch, samples) in &branches {
            let is_hit =
                |sample: &Sample<'_>| sample.timeout.is_some_and(|timeout| same_limit(timeout.limit_s, seconds));
            let is_beyond = |sample: &Sample<'_>| {
                sample.timeout.map_or(sample.seconds > cutoff * SLACK, |timeout| timeout.limit_s > seconds * SLACK)
            };
            let last_hit = samples.iter().rposition(is_hit);
            let (until, since) = samples.split_at(last_hit.map_or(0, |at| at + 1));
            met |= last_hit.is_some();
            // Where passes outlasted the timeouts all along, what is timed is more than the wait.
            let is_telling = !wait.is_whole || !until.iter().any(is_beyond);
            let hits: Rate = until.iter().map(is_hit).collect();
            let is_replaced = since.iter().any(|sample| sample.timeout.is_some());
            match since.iter().find(|sample| is_beyond(sample)).filter(|_| is_telling) {
                Some(first) => ahead.push((*branch, first.observation.run)),
                None if last_hit.is_some() && !is_replaced && !has_stopped(hits, since.len()) => open.push(*branch),
                None => {}
            }
        }
        match (&open[..], ahead.iter().min_by_key(|(_, run)| *run)) {
            ([], Some((_, run))) => Some(Limit { seconds, raised: Some(*run), behind: None }),
            ([], None) => (!met).then_some(Limit { seconds, ..Limit::default() }),
            ([behind, ..], ahead) => {
                Some(Limit { seconds, raised: None, behind: behind.zip(ahead.and_then(|(branch, _)| *branch)) })
            }
        }
    };
    seen.into_iter().filter_map(limit).collect()
}
