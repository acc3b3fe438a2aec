//! Joins the parts of a run.

use foldhash::{HashMap, HashSet};

use crate::{Failure, Id, Outcome, Part, Receipt, Reports, Run, RunOutcome, RunRecord, Span, Test, TestResult};

impl Receipt {
    /// Whether this report is the start of one with this `head` and these `results`.
    fn is_start_of(&self, head: Option<Id>, results: &HashSet<(Id, Outcome)>, is_same_shard: bool) -> bool {
        let starts_alike = self.head.map_or(!self.results.is_empty(), |own| head == Some(own));
        // A pass may have been the first of a test's attempts.
        let is_there = |&(test, outcome): &(Id, Outcome)| {
            let later: &[Outcome] = if outcome == Outcome::Passed { &[Outcome::Failed] } else { &[] };
            [outcome, Outcome::Retried].iter().chain(later).any(|outcome| results.contains(&(test, *outcome)))
        };
        self.cut.is_some() && (starts_alike || is_same_shard) && self.results.iter().all(is_there)
    }
}

impl Part {
    /// A run that is one part, as far as the run itself says.
    pub fn of(run: &Run) -> Self {
        let Run { outcome, reports, started, duration_s, .. } = *run;
        Self { outcome, reports, started, duration_s, ..Self::default() }
    }

    /// It was read whole, and had no test to run.
    fn is_idle(&self) -> bool {
        self.outcome == RunOutcome::Unknown && self.gaps == 0
    }

    fn is_same_shard(&self, other: &Self) -> bool {
        self.shard.is_some() && self.shard == other.shard
    }
}

impl Run {
    /// How many of its shards have not reported. A later attempt runs only some of them again.
    pub fn missing_shards(&self) -> usize {
        let expected = self.parts.iter().filter_map(|part| part.shards).max().filter(|_| self.key.attempt == 1);
        let reported: HashSet<_> = self.parts.iter().filter_map(|part| part.shard.as_ref()).collect();
        (expected.unwrap_or(0) as usize).saturating_sub(reported.len())
    }

    /// Whether `upload` has a shard that this attempt has had already, run anew.
    pub fn is_run_again_by(&self, upload: &Self) -> bool {
        let is_anew = |new: &Part| {
            let mut same = self.parts.iter().filter(|old| old.is_same_shard(new)).peekable();
            same.peek().is_some() && same.all(|old| old.execution != new.execution)
        };
        upload.parts.iter().any(|part| part.execution.is_some() && is_anew(part))
    }

    /// Takes its outcome, its reports and its times from its parts.
    pub fn sum_up_parts(&mut self) {
        let has = |outcome| self.parts.iter().any(|part| part.outcome == outcome && !part.is_idle());
        let worst = [RunOutcome::Failed, RunOutcome::Unknown, RunOutcome::Aborted, RunOutcome::Passed];
        self.outcome = match worst.into_iter().find(|outcome| has(*outcome)) {
            Some(RunOutcome::Passed) if self.missing_shards() > 0 => RunOutcome::Unknown,
            worst => worst.unwrap_or_default(),
        };
        self.reports = self.parts.iter().map(|part| part.reports).reduce(together).unwrap_or_default();
        let spans = self.parts.iter().map(|part| Span { started: Some(part.started), duration_s: part.duration_s });
        let span = Span::of_newest(spans);
        (self.started, self.duration_s) = (span.started.unwrap_or(self.started), span.duration_s);
    }
}

/// Silence means a pass only where no part's results are unknown.
fn together(a: Reports, b: Reports) -> Reports {
    use Reports::{FailuresOnly, Lost, Partial, Whole};
    match (a, b) {
        _ if a == b => a,
        (Partial, _) | (_, Partial) => Partial,
        (FailuresOnly, Whole) | (Whole, FailuresOnly) => FailuresOnly,
        (Whole, Reports::None) | (Reports::None, Whole) => Whole,
        _ => Lost,
    }
}

impl RunRecord {
    /// Takes in a record of one more part. Gives how many results that added, or None where all of it was known.
    pub fn join(&mut self, mut other: Self) -> Option<usize> {
        if self.run.parts.is_empty() {
            self.run.parts.push(self.as_one_part(&other));
        }
        let is_new_shard = |new: &Part| new.shard.is_some() && !self.run.parts.iter().any(|old| old.is_same_shard(new));
        let is_worse = other.run.outcome == RunOutcome::Failed && self.run.outcome != RunOutcome::Failed;
        let must_count = is_worse || other.run.parts.iter().any(is_new_shard);
        let has_known = other.drop_reports_of(self);
        let part = other.run.parts.pop()?;
        if has_known && part.receipts.is_empty() && !must_count {
            return None;
        }
        self.drop_cut_reports(&part, &other);

        let count = other.results.len();
        self.take_results(&mut other);
        let (ours, theirs) = (&mut self.run, other.run);
        // The page and the steps that a reader wants are those of the part that failed, or else of the slowest.
        let weight = |part: &Part| (part.outcome == RunOutcome::Failed, part.duration_s.map(f64::to_bits));
        if ours.parts.iter().all(|old| weight(old) < weight(&part)) {
            (ours.url, ours.steps) = (theirs.url.or(ours.url.take()), theirs.steps);
        }
        ours.repository = ours.repository.take().or(theirs.repository);
        ours.repository_url = ours.repository_url.take().or(theirs.repository_url);
        ours.branch = ours.branch.take().or(theirs.branch);
        ours.commit = ours.commit.take().or(theirs.commit);
        ours.dimensions = theirs.dimensions.into_iter().chain(std::mem::take(&mut ours.dimensions)).collect();
        ours.provisional |= theirs.provisional;
        let new: Vec<_> = theirs.problems.into_iter().filter(|problem| !ours.problems.contains(problem)).collect();
        ours.problems.extend(new);
        ours.parts.push(part);
        ours.sum_up_parts();
        Some(count)
    }

    /// A run from before there were parts has no receipts. Its reports are known by their results.
    fn as_one_part(&self, upload: &Self) -> Part {
        // Format 2 stored a test under a shorter path, without its variant, and a retry as a failure and a pass.
        let plain = |test: &Test| test.clone().with_variant("").fingerprint();
        let stored: HashSet<_> = self.results.iter().map(|result| (plain(&result.test), result.outcome)).collect();
        let tests: HashMap<_, _> =
            upload.results.iter().map(|result| (result.test.fingerprint(), &result.test)).collect();
        let is_there = |&(test, outcome): &(Id, Outcome)| {
            let mut ids =
                tests.get(&test).into_iter().flat_map(|test| [Some(plain(test)), test.former_fingerprint()]).flatten();
            ids.any(|id| {
                stored.contains(&(id, outcome))
                    || outcome == Outcome::Retried && stored.contains(&(id, Outcome::Passed))
            })
        };
        let is_known = |receipt: &&Receipt| !receipt.results.is_empty() && receipt.results.iter().all(is_there);
        let receipts = upload.receipts().filter(is_known).cloned().collect();
        Part { receipts, gaps: (self.run.reports == Reports::Partial).into(), ..Part::of(&self.run) }
    }

    fn receipts(&self) -> impl Iterator<Item = &Receipt> {
        self.run.parts.iter().flat_map(|part| &part.receipts)
    }

    fn outcomes(&self) -> HashSet<(Id, Outcome)> {
        self.results.iter().map(|result| (result.test.fingerprint(), result.outcome)).collect()
    }

    /// Drops the reports that `stored` has, whole or as far as they go. Says whether there were any.
    fn drop_reports_of(&mut self, stored: &Self) -> bool {
        let (digests, results): (HashSet<Id>, _) =
            (stored.receipts().map(|old| old.digest).collect(), stored.outcomes());
        let is_known = |part: &Part, new: &Receipt| {
            let is_completed_in = |other: &Part| {
                let mut whole = other.receipts.iter().filter(|old| old.cut.is_none());
                whole.any(|old| new.is_start_of(old.head, &results, other.is_same_shard(part)))
            };
            digests.contains(&new.digest) || new.cut.is_some() && stored.run.parts.iter().any(is_completed_in)
        };
        !self.drop_reports(is_known).is_empty()
    }

    /// Drops the cut-off reports whose whole selves are in `part`, which is that of `upload`.
    fn drop_cut_reports(&mut self, part: &Part, upload: &Self) {
        if self.receipts().all(|old| old.cut.is_none()) {
            return;
        }
        let arrived: Vec<_> =
            part.receipts.iter().map(|new| (new.head, new.results.iter().copied().collect())).collect();
        let is_replaced = |other: &Part, old: &Receipt| {
            arrived.iter().any(|(head, results)| old.is_start_of(*head, results, other.is_same_shard(part)))
        };
        for at in self.drop_reports(is_replaced).into_iter().rev() {
            let old = &self.run.parts[at];
            // What made that part red was beyond the cut.
            if old.outcome == RunOutcome::Failed
                && upload.run.outcome == RunOutcome::Failed
                && let Some(blank) = self.failures.iter().position(|failure| failure.message == Failure::UNEXPLAINED)
            {
                self.failures.remove(blank);
            }
            if old.receipts.is_empty() && old.gaps == 0 && [part.outcome, RunOutcome::Passed].contains(&old.outcome) {
                self.run.parts.remove(at);
            }
        }
    }

    /// Drops reports with their results and their problems. Gives the places of the parts that had any.
    fn drop_reports(&mut self, is_dropped: impl Fn(&Part, &Receipt) -> bool) -> Vec<usize> {
        let (mut touched, mut dropped) = (Vec::new(), HashMap::<_, usize>::default());
        for (at, part) in self.run.parts.iter_mut().enumerate() {
            let (gone, kept): (Vec<_>, _) =
                std::mem::take(&mut part.receipts).into_iter().partition(|receipt| is_dropped(part, receipt));
            part.receipts = kept;
            touched.extend((!gone.is_empty()).then_some(at));
            for Receipt { cut, results, .. } in gone {
                results.into_iter().for_each(|result| *dropped.entry(result).or_default() += 1);
                let Some(place) = cut else { continue };
                self.run
                    .problems
                    .retain(|problem| problem.place.rsplit_once(':').is_none_or(|(file, _)| file != place));
                part.gaps = part.gaps.saturating_sub(1);
                if part.gaps == 0 {
                    part.reports = Reports::Whole;
                    // The gap was all that kept it from passing.
                    part.outcome = if part.outcome == RunOutcome::Unknown { RunOutcome::Passed } else { part.outcome };
                }
            }
        }
        self.results.retain(|result| {
            let count = dropped.get_mut(&(result.test.fingerprint(), result.outcome)).filter(|count| **count > 0);
            count.map(|count| *count -= 1).is_none()
        });
        touched
    }

    fn take_results(&mut self, other: &mut Self) {
        let value = |record: &Self| record.run.region.as_ref().map(|region| region.value.clone());
        match (value(self), value(other)) {
            (None, _) => self.run.region = other.run.region.take(),
            // Shards that each drew a region.
            (Some(ours), Some(theirs)) if ours != theirs => {
                for TestResult { detail, .. } in &mut other.results {
                    let detail = detail.get_or_insert_default();
                    detail.region = detail.region.take().or_else(|| other.run.region.clone());
                }
            }
            _ => {}
        }
        self.results.append(&mut other.results);
        for failure in other.failures.drain(..) {
            if self.failures.iter().all(|known| known.signature() != failure.signature()) {
                self.failures.push(failure);
            }
        }
    }
}
