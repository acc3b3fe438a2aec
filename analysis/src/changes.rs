//! Change points: when a test began to fail, to flake or to slow down, and when that ended.

use model::{Id, Outcome, TestIndex, Time, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Analysis, Commits, Rate, RunLink,
    judge::{Observation, ResultIndex, Role, Segment, Series, flake_rate},
    stats::{MIN_SEGMENT, slowdowns},
};

/// Thousands of tests are searched for a slowdown, so it must be far beyond chance, and large enough to matter.
const SLOWDOWN_Z: f64 = 4.5;
const SLOWDOWN_RATIO: f64 = 1.25;
const SLOWDOWN_MIN_S: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    #[strum(to_string = "began to fail")]
    BeganFailing,
    #[strum(to_string = "began to flake")]
    BeganFlaking,
    #[strum(to_string = "slowed down")]
    SlowedDown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub kind: ChangeKind,
    pub project: String,
    /// Both null where it is the job itself that changed, before any test.
    pub test_id: Option<Id>,
    pub test: Option<String>,
    pub job: String,
    /// Such as `os=linux`, where the legs of a matrix share the job's name.
    pub leg: Option<String>,
    pub branch: Option<String>,
    /// The first run that showed it.
    pub began: RunLink,
    /// False where it was already so in the first run that is judged.
    pub began_in_window: bool,
    pub commits: Option<Commits>,
    /// The start of the first run after it; null while it lasts.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended: Option<Time>,
    pub fixed_by: Option<Commits>,
    pub summary: String,
}

impl Change {
    /// Where its start was not seen, the news is that it ended, or that it has been so all along.
    pub fn headline(&self) -> String {
        let words = match (self.kind, self.ended.is_some()) {
            _ if self.began_in_window => return self.kind.to_string(),
            (ChangeKind::BeganFailing, true) => "stopped failing",
            (ChangeKind::BeganFailing, false) => "failing all along",
            (ChangeKind::BeganFlaking, true) => "stopped flaking",
            (ChangeKind::BeganFlaking, false) => "flaky all along",
            (ChangeKind::SlowedDown, true) => "sped up",
            (ChangeKind::SlowedDown, false) => "slow all along",
        };
        words.into()
    }
}

impl Analysis {
    /// Newest first.
    pub fn changes(&self) -> Vec<Change> {
        let Some(first) = self.history.runs.first().map(|stored| stored.run.started) else { return Vec::new() };
        let mut changes = self.judging().all_changes();
        changes.retain(|change| change.ended.is_none_or(|ended| ended > first));
        changes
    }

    fn all_changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for record in self.histories() {
            changes.extend(record.series.iter().flat_map(|series| self.outcome_changes(record.test(), series)));
        }
        let uneven = self.uneven_tests();
        let index = ResultIndex::of(&self.history, &uneven);
        for (nth, test) in uneven.into_iter().enumerate() {
            let all = self.observe(test, index.results(nth));
            changes.extend(all.iter().flat_map(|series| self.duration_changes(test, series)));
        }
        changes.sort_by(|a, b| {
            b.began.started.cmp(&a.began.started).then_with(|| (&a.test, &a.job).cmp(&(&b.test, &b.job)))
        });
        changes
    }

    pub(crate) fn outcome_changes(&self, test: Option<TestIndex>, series: &Series) -> Vec<Change> {
        let mut changes = Vec::new();
        // The segment before, leaving breakages out.
        let mut before: Option<&[Observation]> = None;
        for (index, segment) in series.segments.iter().enumerate() {
            let (during, rate) = (series.during(segment), flake_rate(series.during(segment)));
            let Some(first) = during.iter().position(|o| o.kind.is_some() && !o.is_set_aside()) else {
                before = Some(during);
                continue;
            };
            let start = segment.observations.start + first;
            if segment.is_breakage {
                let failed: Rate = during.iter().filter(|o| !o.is_set_aside()).map(Observation::failed).collect();
                let summary = format!("Failed {failed}");
                changes.push(self.change(
                    ChangeKind::BeganFailing,
                    test,
                    series,
                    start,
                    segment.observations.end,
                    summary,
                ));
                continue;
            }
            let is_settled = |later: &&Segment| !later.is_breakage && later.observations.start <= series.present_from;
            let calmer = series.segments[index + 1..]
                .iter()
                .filter(is_settled)
                .find(|later| flake_rate(series.during(later)).or_zero() < rate.or_zero() / 2.0);
            let rose = before.is_some_and(|before| rate.or_zero() > flake_rate(before).or_zero());
            if rate.count >= MIN_SEGMENT && (rose || (index == 0 && calmer.is_some())) {
                let summary = describe_flakes(during, before);
                let end = calmer.map_or(series.observations.len(), |calmer| calmer.observations.start);
                changes.push(self.change(
                    ChangeKind::BeganFlaking,
                    test,
                    series,
                    if rose { start } else { 0 },
                    end,
                    summary,
                ));
            }
            before = Some(during);
        }
        changes
    }

    fn duration_changes(&self, test: TestIndex, series: &Series) -> Vec<Change> {
        if self.group(series).role != Role::Branch {
            return Vec::new();
        }
        let passes = series.observations.iter().enumerate().filter(|(_, o)| o.outcome == Outcome::Passed);
        let (positions, seconds): (Vec<usize>, Vec<f64>) =
            passes.filter_map(|(at, o)| Some((at, self.result(o)?.duration_s()?))).unzip();
        let found = slowdowns(&seconds, SLOWDOWN_Z, SLOWDOWN_RATIO).into_iter();
        let change = |slowdown: crate::stats::Slowdown| {
            let summary = format!(
                "Took {} in the median, against {} before",
                text::duration(slowdown.during),
                text::duration(slowdown.before)
            );
            let end = positions.get(slowdown.slow.end).copied().unwrap_or(series.observations.len());
            let start = slowdown.slow.start;
            let [good, bad] = [(start - 1).saturating_sub(slowdown.doubt), start + slowdown.doubt]
                .map(|at| self.run(&series.observations[positions[at]]));
            Change {
                commits: Commits::between(good, bad),
                ..self.change(ChangeKind::SlowedDown, Some(test), series, positions[start], end, summary)
            }
        };
        found.filter(|slowdown| slowdown.during - slowdown.before >= SLOWDOWN_MIN_S).map(change).collect()
    }

    fn change(
        &self,
        kind: ChangeKind,
        test: Option<TestIndex>,
        series: &Series,
        start: usize,
        end: usize,
        summary: String,
    ) -> Change {
        let (group, stored) = (self.group(series), test.map(|test| self.history.test(test)));
        let run_at = |at: usize| series.observations.get(at).map(|observation| self.run(observation));
        // A run that failed may have been slow or flaky already, unseen: only a pass is known to be good.
        let last_good = series.observations[..start].iter().rposition(|observation| observation.kind.is_none());
        // A flake shows only now and then, so it may have begun some runs before its first failure.
        let doubt = if kind == ChangeKind::BeganFlaking {
            unseen_runs(flake_rate(&series.observations[start..end]))
        } else {
            0
        };
        let between = |good: Option<usize>, bad: usize| Commits::between(run_at(good?)?, run_at(bad)?);
        Change {
            kind,
            project: group.project.clone(),
            test_id: stored.map(|stored| stored.id),
            test: stored.map(|stored| stored.test.name().into()),
            job: group.job.clone(),
            leg: group.leg.clone(),
            branch: group.branch.clone(),
            began: self.run(&series.observations[start]).into(),
            began_in_window: last_good.is_some(),
            commits: between(last_good.map(|at| at.saturating_sub(doubt)), start),
            ended: run_at(end).map(|run| run.started),
            fixed_by: between(end.checked_sub(1), end).filter(|_| kind != ChangeKind::BeganFlaking),
            summary,
        }
    }

    /// The tests whose mean duration differs between parts of the window: a cheap sieve, since ranking every
    /// duration of every test would take seconds.
    fn uneven_tests(&self) -> Vec<TestIndex> {
        const PARTS: usize = 6;
        let mut sums = vec![[(0.0f32, 0.0f32); PARTS]; self.history.tests.len()];
        for group in self.groups.all.iter().filter(|group| group.role == Role::Branch) {
            for (nth, run) in group.runs.iter().enumerate() {
                let (stored, part) = (&self.history.runs[*run], nth * PARTS / group.runs.len());
                for ((test, outcome), seconds) in stored.tests.iter().zip(&stored.outcomes).zip(&stored.durations_s) {
                    if *outcome == Outcome::Passed && !seconds.is_nan() {
                        let (sum, count) = &mut sums[*test as usize][part];
                        (*sum, *count) = (*sum + seconds, *count + 1.0);
                    }
                }
            }
        }
        let is_uneven = |parts: &[(f32, f32); PARTS]| {
            let means = parts.iter().filter(|(_, count)| *count > 0.0).map(|(sum, count)| sum / count);
            let (least, most) = (means.clone().fold(f32::INFINITY, f32::min), means.fold(0.0, f32::max));
            most >= 1.06 * least && f64::from(most - least) >= SLOWDOWN_MIN_S / 4.0
        };
        sums.iter().zip(0..).filter(|(parts, _)| is_uneven(parts)).map(|(_, test)| test).collect()
    }
}

fn describe_flakes(during: &[Observation], before: Option<&[Observation]>) -> String {
    let Some(before) = before else { return format!("Flaked in {}", flake_rate(during)) };
    let flakes = [during, before].map(flake_rate);
    let outright = [during, before].map(|all| all.iter().filter(|o| o.is_judged()).map(Observation::failed).collect());
    let against = |[now, then]: [Rate; 2]| format!("in {now}, against {then} before");
    // What changed may be only that retries no longer save it.
    match outright == flakes {
        true => format!("Flaked {}", against(flakes)),
        false => format!("Flaked {}, and failed outright {}", against(flakes), against(outright)),
    }
}

/// How many passes in a row a flake of this rate can show, nineteen times in twenty.
pub(crate) fn unseen_runs(rate: Rate) -> usize {
    (0.05f64.ln() / (1.0 - rate.or_zero().max(0.001)).ln()).floor() as usize
}
