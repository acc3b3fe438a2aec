//! Finds what fails in the same runs.

use std::cmp::Reverse;

use foldhash::HashMap;

/// Gives each item to a larger one that it `goes_with`, which is told how many runs they share. The first of each
/// group has the most runs. Only those are compared with, so that a group cannot drift from one cause to another.
pub(super) fn group<T>(
    mut items: Vec<T>,
    runs: impl Fn(&T) -> &[usize],
    goes_with: impl Fn(&T, &T, usize) -> bool,
) -> Vec<Vec<T>> {
    items.sort_by_key(|item| Reverse(runs(item).len()));
    let (mut groups, mut in_run) = (Vec::<Vec<T>>::new(), HashMap::<usize, Vec<usize>>::default());
    for item in items {
        // One run in common shows nothing.
        let own = if runs(&item).len() > 1 { runs(&item) } else { &[] };
        let mut shared: HashMap<usize, usize> = HashMap::default();
        own.iter().filter_map(|run| in_run.get(run)).flatten().for_each(|at| *shared.entry(*at).or_default() += 1);
        let mut candidates: Vec<_> = shared.into_iter().filter(|(_, count)| 2 * count >= own.len()).collect();
        candidates.sort_by_key(|(at, count)| (Reverse(*count), Reverse(*at)));
        match candidates.into_iter().find(|(at, count)| goes_with(&item, &groups[*at][0], *count)) {
            Some((at, _)) => groups[at].push(item),
            None => {
                own.iter().for_each(|run| in_run.entry(*run).or_default().push(groups.len()));
                groups.push(vec![item]);
            }
        }
    }
    groups
}

/// Groups the items that share a key, directly or through others. The order stays.
pub(super) fn linked<T, K: std::hash::Hash + Eq>(items: Vec<T>, keys: impl Fn(&T) -> Vec<K>) -> Vec<Vec<T>> {
    let (mut parents, mut first_with) = (Vec::from_iter(0..items.len()), HashMap::default());
    let root = |parents: &[usize], at: usize| {
        std::iter::successors(Some(at), |at| Some(parents[*at]).filter(|parent| parent != at)).last().unwrap_or(at)
    };
    for (at, item) in items.iter().enumerate() {
        for key in keys(item) {
            let (ours, theirs) = (root(&parents, at), root(&parents, *first_with.entry(key).or_insert(at)));
            parents[ours.max(theirs)] = ours.min(theirs);
        }
    }
    let groups = crate::group_by(items.into_iter().enumerate(), |(at, _)| root(&parents, *at));
    groups.into_values().map(|group| group.into_iter().map(|(_, item)| item).collect()).collect()
}
