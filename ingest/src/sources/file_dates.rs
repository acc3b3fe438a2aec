//! When past runs began, where their reports do not say. The order matters most: it tells a breakage from a flake.

use std::path::Path;

use chrono::TimeDelta;
use model::Time;

/// Files that were written closer together than this were copied, and not made by runs of their own.
const COPYING: TimeDelta = TimeDelta::seconds(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    ByDates,
    ByNumbers,
    Unknown,
}

impl Order {
    pub(super) fn warning(self, runs: usize) -> Option<String> {
        let what =
            format!("the reports of {runs} runs hold no time, and their files are all dated alike, as after a copy");
        match self {
            Self::ByDates => None,
            Self::ByNumbers => Some(format!(
                "{what}. They are ordered by the numbers in their names. Their dates, and costs by the week, mean nothing."
            )),
            Self::Unknown => Some(format!(
                "{what}. Their order is unknown, so a BROKEN test may be called flaky: do not trust these verdicts. Number \
                 the names in order, or copy the files with their dates (cp -p), and store them in a new database."
            )),
        }
    }
}

pub(super) fn written(path: &Path) -> Option<Time> {
    path.metadata().and_then(|about| about.modified()).ok().map(Time::from)
}

/// A time for each path, and what their order rests on.
pub(super) fn of_each(paths: &[&Path]) -> (Vec<Option<Time>>, Order) {
    let mut times = Vec::from_iter(paths.iter().map(|path| written(path)));
    let mut sorted = Vec::from_iter(times.iter().flatten().copied());
    sorted.sort_unstable();
    let close = sorted.windows(2).filter(|pair| pair[1] - pair[0] < COPYING).count();
    let Some(newest) = sorted.last().filter(|_| 2 * close > sorted.len()) else { return (times, Order::ByDates) };
    let (shapes, numbers): (Vec<_>, Vec<_>) = paths.iter().map(|path| split_numbers(&path.to_string_lossy())).unzip();
    if shapes.iter().any(|shape| *shape != shapes[0]) {
        return (times, Order::Unknown);
    }
    let mut newest_first = Vec::from_iter(0..paths.len());
    newest_first.sort_by_key(|nth| std::cmp::Reverse(&numbers[*nth]));
    for (nth, age) in newest_first.into_iter().zip(0..) {
        times[nth] = Some(*newest - TimeDelta::milliseconds(age));
    }
    (times, Order::ByNumbers)
}

/// A name without its digits, and the numbers in it.
fn split_numbers(name: &str) -> (String, Vec<u128>) {
    let numbers = name.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    (name.replace(|c: char| c.is_ascii_digit(), ""), numbers.collect())
}
