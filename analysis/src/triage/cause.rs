//! A cause as a piece of work: its advice, with what has been done about it.

use foldhash::{HashMap, HashSet};
use model::{Id, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Act, Entry, Fix, Journal, Owners, Profile, Watch};
use crate::{Advice, AdviceKind, AdviceState, Cost, Footprint};

/// In the order of the inbox.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    FailedAgain,
    New,
    Taken,
    /// Said to be, and not yet confirmed.
    Fixed,
    Confirmed,
    Dismissed,
    Merged,
    /// It is no longer seen, and nobody took it or named a fix.
    Ended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = TriagedCause)]
pub struct Cause {
    /// That of its advice.
    pub id: Id,
    pub project: String,
    pub stage: Stage,
    pub kind: AdviceKind,
    pub title: String,
    pub summary: String,
    /// False once the runs no longer call for its advice.
    pub has_advice: bool,
    pub owners: Vec<String>,
    /// Where the owners come from, in words.
    pub owners_from: Option<String>,
    #[serde(skip)]
    pub is_reassigned: bool,
    pub taken_by: Option<String>,
    pub ticket: Option<String>,
    pub fix: Option<Watch>,
    pub merged_into: Option<Id>,
    /// The causes that were merged into it. Their failures and their cost count as its own.
    pub merged: Vec<Id>,
    pub comments: usize,
    #[serde(flatten)]
    pub cost: Cost,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_seen: Option<Time>,
    #[serde(skip)]
    pub footprint: Footprint,
    /// The ids under which the journal has entries about it.
    #[serde(skip)]
    pub subjects: Vec<Id>,
    /// The fix that stands, with the number of its entry.
    #[serde(skip)]
    pub said_fixed: Option<(u64, Fix)>,
    /// When flakescope recorded that fix as confirmed, or as failed.
    #[serde(skip)]
    pub settled: Option<Time>,
}

impl Stage {
    /// Whether it is still someone's work.
    pub fn is_open(self) -> bool {
        self <= Self::Fixed
    }
}

impl Cause {
    fn of(advice: &Advice, subjects: Vec<Id>, owners: &Owners<'_>) -> Self {
        let (owners, owners_from) = owners.of(advice).unzip();
        let Advice { kind, summary, footprint, .. } = advice;
        let profile = Profile {
            kind: *kind,
            summary: summary.clone(),
            owners: Vec::new(),
            footprint: Footprint::clone(footprint),
        };
        Self {
            stage: match advice.state {
                AdviceState::Open => Stage::New,
                // Skipping a test fixes nothing.
                AdviceState::Applied if *kind == AdviceKind::Quarantine => Stage::Taken,
                AdviceState::Applied => Stage::Fixed,
                AdviceState::NotConfirmed => Stage::FailedAgain,
                AdviceState::Confirmed => Stage::Confirmed,
                AdviceState::Dismissed => Stage::Dismissed,
            },
            has_advice: true,
            owners: owners.unwrap_or_default(),
            owners_from,
            cost: advice.cost,
            last_seen: advice.last_seen(),
            subjects,
            ..Self::remembered(advice.id, &advice.project, &advice.headline(), &profile)
        }
    }

    fn remembered(id: Id, project: &str, title: &str, profile: &Profile) -> Self {
        Self {
            id,
            project: project.into(),
            stage: Stage::Ended,
            kind: profile.kind,
            title: title.into(),
            summary: profile.summary.clone(),
            has_advice: false,
            owners: profile.owners.clone(),
            owners_from: None,
            is_reassigned: false,
            taken_by: None,
            ticket: None,
            fix: None,
            merged_into: None,
            merged: Vec::new(),
            comments: 0,
            cost: Cost::default(),
            last_seen: None,
            footprint: profile.footprint.clone(),
            subjects: vec![id],
            said_fixed: None,
            settled: None,
        }
    }

    pub fn profile(&self) -> Profile {
        let Self { kind, summary, owners, footprint, .. } = self.clone();
        Profile { kind, summary, owners, footprint }
    }

    /// `entries` are those that stand.
    fn follow<'a>(&mut self, entries: impl Iterator<Item = &'a Entry>) {
        let is_dismissed = self.stage == Stage::Dismissed;
        let mut stage = None;
        for entry in entries {
            entry.profile.iter().for_each(|profile| self.footprint.add(&profile.footprint));
            let is_of_fix = |fix: &u64| self.said_fixed.as_ref().is_some_and(|(number, _)| number == fix);
            match &entry.act {
                Act::Take => {
                    self.taken_by = Some(entry.by.clone());
                    // Whoever takes up a fix that failed starts anew.
                    if stage == Some(Stage::FailedAgain) {
                        (stage, self.said_fixed, self.settled) = (None, None, None);
                    }
                }
                Act::Assign { owner } => {
                    (self.owners, self.owners_from) = (vec![owner.clone()], Some(format!("named by {}", entry.by)));
                    (self.is_reassigned, self.taken_by) = (true, None);
                }
                Act::Comment => self.comments += 1,
                Act::Link { ticket } => self.ticket = Some(ticket.clone()),
                Act::Merge { into } => self.merged_into = Some(*into),
                Act::Fix(fix) => {
                    (stage, self.said_fixed, self.settled) =
                        (Some(Stage::Fixed), Some((entry.number, fix.clone())), None);
                    self.taken_by.get_or_insert_with(|| entry.by.clone());
                }
                Act::Confirm { fix, .. } if is_of_fix(fix) => {
                    (stage, self.settled) = (Some(Stage::Confirmed), Some(entry.at))
                }
                Act::FailAgain { fix, .. } if is_of_fix(fix) => {
                    (stage, self.settled) = (Some(Stage::FailedAgain), Some(entry.at));
                }
                // With advice, that decides whether a dismissal still holds.
                Act::Dismiss { .. } if is_dismissed || !self.has_advice => stage = Some(Stage::Dismissed),
                Act::Reopen if stage == Some(Stage::Dismissed) => {
                    stage = self.said_fixed.as_ref().map(|_| Stage::Fixed)
                }
                _ => {}
            }
        }
        self.stage = match stage {
            Some(stage) => stage,
            None if self.taken_by.is_some() && matches!(self.stage, Stage::New | Stage::Ended) => Stage::Taken,
            None => self.stage,
        };
    }

    /// Brings it up to date with what the runs say of its fix.
    pub fn watched(&mut self, watch: Watch) {
        self.stage = match self.stage {
            Stage::Fixed | Stage::Confirmed if watch.failed_in.is_some() => Stage::FailedAgain,
            Stage::Fixed if watch.passes >= watch.needed => Stage::Confirmed,
            stage => stage,
        };
        self.fix = Some(watch);
    }

    fn absorb(&mut self, other: &Self) {
        self.merged.push(other.id);
        self.footprint.add(&other.footprint);
        self.cost = self.cost + other.cost;
        self.last_seen = self.last_seen.max(other.last_seen);
        // What goes on failing must not hide behind something that has ended.
        if self.stage == Stage::Ended && other.has_advice {
            self.stage = Stage::New;
        }
    }
}

impl Journal {
    /// For each piece of advice, the ids under which something may have been done about it.
    pub fn subjects_of(advice: &[Advice]) -> Vec<Vec<Id>> {
        let mut taken: HashSet<Id> = advice.iter().map(|each| each.id).collect();
        let subjects = |each: &Advice| {
            [each.id].into_iter().chain(each.former_ids.iter().copied().filter(|id| taken.insert(*id))).collect()
        };
        advice.iter().map(subjects).collect()
    }

    /// One for each piece of the `advice`, which is all of that project or of every one, and one for each cause that
    /// was worked on and has none now. The costliest are first.
    pub fn causes(&self, project: Option<&str>, advice: &[Advice], owners: &Owners<'_>) -> Vec<Cause> {
        let advised = advice.iter().zip(Self::subjects_of(advice));
        let mut causes: Vec<Cause> = advised.map(|(advice, subjects)| Cause::of(advice, subjects, owners)).collect();
        let mut positions: HashMap<Id, usize> =
            causes.iter().enumerate().flat_map(|(at, cause)| cause.subjects.iter().map(move |id| (*id, at))).collect();
        for (entry, profile) in self.entries(project).rev().filter_map(|entry| Some((entry, entry.profile.as_ref()?))) {
            positions.entry(entry.subject).or_insert_with(|| {
                causes.push(Cause::remembered(entry.subject, &entry.project, &entry.title, profile));
                causes.len() - 1
            });
        }
        for cause in &mut causes {
            let entries = self.about(&cause.project, cause.subjects.clone());
            cause.follow(entries.into_iter().filter(|entry| self.stands(entry)));
        }
        let next: Vec<Option<usize>> = causes.iter().map(|cause| positions.get(&cause.merged_into?).copied()).collect();
        for at in 0..causes.len() {
            // Ids that have since become one can make a circle, whose causes then stand alone.
            let path = std::iter::successors(next[at], |at| next[*at]).take(causes.len());
            let root = path.last().filter(|root| next[*root].is_none());
            causes[at].merged_into = root.map(|root| causes[root].id);
            if let Some(Ok([merged, root])) = root.map(|root| causes.get_disjoint_mut([at, root])) {
                root.absorb(merged);
                merged.stage = Stage::Merged;
            }
        }
        causes.sort_by(|a, b| b.cost.weight().total_cmp(&a.cost.weight()));
        causes
    }
}
