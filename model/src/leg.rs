//! The one definition of a matrix leg. A dimension is an axis of a job's matrix where the same values run side by
//! side again and again. One that changes with every run, as an image's tag does, is none.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{Datelike, NaiveDate};
use foldhash::HashMap;

use crate::{Code, Run};

/// The pipeline of an upload. Legs are often given its number with a suffix, as in `8421-linux`. A date is no such id.
pub fn pipeline_of(build: &str) -> &str {
    let is_date = ["%Y-%m-%d", "%Y%m%d-"].iter().any(|form| {
        NaiveDate::parse_and_remainder(build, form).is_ok_and(|(date, _)| (2000..2100).contains(&date.year()))
    });
    build
        .split_once('-')
        .map(|(number, _)| number)
        .filter(|number| number.parse::<u64>().is_ok() && !is_date)
        .unwrap_or(build)
}

/// Runs of one job that ran side by side.
#[derive(PartialEq, Eq, Hash)]
enum Round<'a> {
    Pipeline(&'a str, u32),
    /// For legs that each report under a run id of their own.
    Day(Code<'a>, NaiveDate),
}

/// The names of the axes, in order. `runs` are those of one job, oldest first.
pub fn axes(runs: &[&Run]) -> Vec<String> {
    let in_pipelines = rounds(runs, |run| Some(Round::Pipeline(run.pipeline.as_deref()?, run.key.attempt)));
    let in_days = rounds(runs, |run| Some(Round::Day(run.code()?, run.started.date_naive())));
    let is_axis = |name: &&str| {
        // Regions are often drawn at random, so only one pipeline shows that they were meant to run side by side.
        let by_day = || recurs(name, &in_days, in_days.len() == 1).filter(|_| *name != "region");
        let as_before = || runs.iter().any(|run| run.axes.iter().any(|axis| axis == name));
        recurs(name, &in_pipelines, true).or_else(by_day).unwrap_or_else(as_before)
    };
    let names = runs.iter().flat_map(|run| run.dimensions.keys()).map(String::as_str).chain(["region"]);
    names.collect::<BTreeSet<_>>().into_iter().filter(is_axis).map(Into::into).collect()
}

fn rounds<'a>(runs: &[&'a Run], round_of: impl Fn(&'a Run) -> Option<Round<'a>>) -> Vec<Vec<&'a Run>> {
    let (mut firsts, mut rounds) = (HashMap::default(), BTreeMap::<usize, Vec<&Run>>::new());
    for (at, run) in runs.iter().enumerate() {
        if let Some(round) = round_of(run) {
            rounds.entry(*firsts.entry(round).or_insert(at)).or_default().push(run);
        }
    }
    rounds.into_values().collect()
}

/// Whether the values that ran side by side in one round mostly do so in the next. None where no round has two, and
/// `if_once` where one has.
fn recurs(name: &str, rounds: &[Vec<&Run>], if_once: bool) -> Option<bool> {
    let values = |round: &Vec<&Run>| -> BTreeSet<Option<String>> {
        // To leave a dimension out is a choice only where the others were given it. A report may just be missing.
        let is_given = round.iter().filter_map(|run| run.dimension(name)).any(|found| found.is_given());
        let all = round.iter().map(|run| run.dimension(name).map(|found| found.value.clone()));
        all.filter(|value| value.is_some() || is_given).collect()
    };
    let split: Vec<_> = rounds.iter().map(values).filter(|values| values.len() > 1).collect();
    let agree = |pair: &&[BTreeSet<_>]| {
        let shared = pair[0].intersection(&pair[1]).count();
        shared > 1 && 2 * shared >= pair[0].len().min(pair[1].len())
    };
    match split.len() {
        0 => None,
        1 => Some(if_once),
        count => Some(2 * split.windows(2).filter(agree).count() >= count - 1),
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::{Dimension, Time};

    /// Of runs that are each a day, a pipeline and a value of `name`. Every day has a commit of its own.
    fn is_axis(name: &str, runs: impl IntoIterator<Item = (i64, String, String)>) -> bool {
        let run = |(day, pipeline, value): (i64, String, String)| {
            let mut run = Run {
                started: Time::UNIX_EPOCH + TimeDelta::days(day),
                commit: Some(day.to_string()),
                pipeline: Some(pipeline),
                ..Run::default()
            };
            match Dimension::new(value, Dimension::COMMAND_LINE) {
                region if name == "region" => run.region = Some(region),
                other => drop(run.dimensions.insert(name.into(), other)),
            }
            run
        };
        let runs: Vec<Run> = runs.into_iter().map(run).collect();
        axes(&runs.iter().collect::<Vec<_>>()) == [name]
    }

    fn matrix(days: i64, each: impl Fn(i64, &str) -> (String, String)) -> Vec<(i64, String, String)> {
        let legs = (0..days).flat_map(|day| ["a", "b"].map(|leg| (day, each(day, leg))));
        legs.map(|(day, (pipeline, value))| (day, pipeline, value)).collect()
    }

    #[test]
    fn values_that_recur_side_by_side_are_legs_from_the_first_round_on() {
        for days in [1, 2, 9] {
            assert!(is_axis("os", matrix(days, |day, leg| (day.to_string(), leg.into()))));
            assert!(is_axis("os", matrix(days, |day, leg| (format!("{leg}{day}"), leg.into()))));
            assert!(is_axis("region", matrix(days, |day, leg| (day.to_string(), leg.into()))));
        }
    }

    #[test]
    fn a_suffix_names_a_leg_of_a_pipeline_and_a_date_does_not() {
        assert_eq!(
            ["8421-linux", "8421-2", "8421", "nightly-7"].map(pipeline_of),
            ["8421", "8421", "8421", "nightly-7"]
        );
        for dated in ["2026-03-02", "2026-03-02T10:00", "20260302-1"] {
            assert_eq!(pipeline_of(dated), dated);
        }
    }

    #[test]
    fn a_tag_a_new_version_and_a_random_region_are_no_legs() {
        assert!(!is_axis("image", matrix(9, |day, leg| (day.to_string(), format!("{leg}.{day}")))));
        assert!(!is_axis("image", (0..9).map(|day| (day, day.to_string(), day.to_string()))));
        let version = |day, leg: &str| if (day, leg) > (4, "a") { "2" } else { "1" }.to_owned();
        assert!(!is_axis("k8s", matrix(9, |day, leg| (format!("{leg}{day}"), version(day, leg)))));
        assert!(!is_axis("region", matrix(9, |day, leg| (format!("{leg}{day}"), leg.into()))));
    }
}
