//! Tests that seem to have been renamed: one stops in a job just as a similar one starts.

use std::{ops::Range, sync::Arc};

use foldhash::{HashMap, HashSet};
use model::{Id, RenamedTest, Reports, Test, TestIndex};
use serde::{Deserialize, Serialize};
use similar::TextDiff;
use utoipa::ToSchema;

use crate::{
    Analysis, RunLink, group_by,
    judge::{Role, RunGroup},
    stats::MIN_SEGMENT,
};

/// The share of two names that must be the same.
const LEAST_LIKENESS: f32 = 0.6;
/// Where more pairs would have to be compared, a whole suite was replaced.
const MOST_PAIRS: usize = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RenameSuggestion {
    pub project: String,
    pub from_id: Id,
    /// With its class, where that is what changed.
    pub from: String,
    pub to_id: Id,
    pub to: String,
    /// The first run with the new name.
    pub run: RunLink,
    #[serde(skip)]
    pub renamed: Option<RenamedTest>,
}

impl Analysis {
    /// The newest first.
    pub fn rename_suggestions(&self) -> Vec<RenameSuggestion> {
        let groups = self.groups.all.iter().filter(|group| group.role == Role::Branch);
        let (mut all, mut seen) = (Vec::from_iter(groups.flat_map(|group| self.renames_in(group))), HashSet::default());
        all.sort_by_key(|each| (each.run.started, each.from_id));
        all.retain(|each| seen.insert(each.from_id));
        all.reverse();
        all
    }

    fn renames_in(&self, group: &RunGroup) -> Vec<RenameSuggestion> {
        let runs = group.runs.iter().map(|run| &self.history.runs[*run]);
        let runs: Vec<_> = runs.filter(|own| own.run.reports == Reports::Whole && !own.tests.is_empty()).collect();
        let (mut lives, mut at) = (HashMap::<TestIndex, Range<usize>>::default(), 0);
        for alike in runs.chunk_by(|a, b| Arc::ptr_eq(&a.tests, &b.tests)) {
            alike[0].tests.iter().for_each(|test| lives.entry(*test).or_insert(at..at).end = at + alike.len());
            at += alike.len();
        }
        let gone = group_by(lives.iter().filter(|(_, life)| life.len() >= MIN_SEGMENT), |(_, life)| life.end);
        let new = lives.iter().filter(|(_, life)| life.start > 0 && life.end == runs.len());
        let mut found = Vec::new();
        for (at, new) in group_by(new, |(_, life)| life.start) {
            let Some(gone) = gone.get(&at).filter(|gone| gone.len() * new.len() <= MOST_PAIRS) else { continue };
            let pairs = gone.iter().flat_map(|(from, _)| new.iter().map(move |(to, _)| [**from, **to]));
            let pairs = pairs.map(|pair| pair.map(|test| self.history.test(test)));
            let mut pairs: Vec<_> = pairs.map(|[from, to]| (likeness(&from.test, &to.test), from, to)).collect();
            pairs.sort_by(|a, b| b.0.total_cmp(&a.0).then((a.1.id, a.2.id).cmp(&(b.1.id, b.2.id))));
            let mut paired = HashSet::default();
            for (_, from, to) in pairs.into_iter().take_while(|(likeness, ..)| *likeness >= LEAST_LIKENESS) {
                if paired.contains(&from.id) || paired.contains(&to.id) {
                    continue;
                }
                paired.extend([from.id, to.id]);
                let told = |test: &Test| match from.test.name() == to.test.name() {
                    true => format!("{} ({} {})", test.title(), test.suite(), test.classname()),
                    false => test.title(),
                };
                let project = group.project.clone();
                found.push(RenameSuggestion {
                    renamed: Some(RenamedTest { project: project.clone(), from: from.test.path(), to: to.test.path() }),
                    project,
                    from_id: from.id,
                    from: told(&from.test),
                    to_id: to.id,
                    to: told(&to.test),
                    run: (&runs[at].run).into(),
                });
            }
        }
        found
    }
}

/// From 0 to 1. It either moved, or changed its name where it is.
fn likeness(from: &Test, to: &Test) -> f32 {
    match () {
        () if (from.variant(), from.kind()) != (to.variant(), to.kind()) => 0.0,
        () if from.name() == to.name() => 1.0,
        () if (from.suite(), from.classname()) != (to.suite(), to.classname()) => 0.0,
        () => {
            let [from, to] = [from, to].map(|test| Vec::from_iter(test.name().split(|c: char| !c.is_alphanumeric())));
            let by_letter = || TextDiff::from_chars(from.concat().as_str(), to.concat().as_str()).ratio();
            if from.len() > 3 { TextDiff::from_slices(&from, &to).ratio() } else { by_letter() }
        }
    }
}
