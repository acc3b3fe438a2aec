//! The values that each number and each duration of the config may take.

use std::{ops::RangeInclusive, time::Duration};

use toml::{Spanned, de::DeValue};

const MOST_DAYS: u32 = 36_500;

enum Range {
    Whole(RangeInclusive<u32>),
    Share,
    /// From so many milliseconds.
    Time(u64),
}

/// `*` stands for any key. The entries of a list are all under its key.
const RANGES: [(&str, Range); 31] = [
    ("health.days", Range::Whole(1..=MOST_DAYS)),
    ("health.min_runs", Range::Whole(1..=10_000)),
    ("health.max_age", Range::Time(1)),
    ("health.max_flake_rate", Range::Share),
    ("sources.days", Range::Whole(1..=MOST_DAYS)),
    ("sources.min_runs", Range::Whole(0..=1_000_000)),
    ("sources.stale_after", Range::Time(1)),
    ("failures.rules.priority", Range::Whole(0..=255)),
    ("suites.*.timeout", Range::Time(1)),
    ("suites.*.cleanup_timeout", Range::Time(1)),
    ("suites.*.grace", Range::Time(0)),
    ("suites.*.github.poll", Range::Time(1)),
    ("suites.*.prow.poll", Range::Time(1)),
    ("runner.comments_every", Range::Time(1)),
    ("runner.max_runs", Range::Whole(1..=1_000_000)),
    ("bot.poll_every", Range::Time(1)),
    // GitHub runs a workflow run again 50 times at most.
    ("bot.max_reruns", Range::Whole(0..=50)),
    ("bot.app_id", Range::Whole(1..=u32::MAX)),
    ("sources.app_id", Range::Whole(1..=u32::MAX)),
    ("bot.issues.after", Range::Time(0)),
    ("bot.issues.max_open", Range::Whole(1..=10_000)),
    ("retention.days", Range::Whole(1..=MOST_DAYS)),
    ("serve.sync_every", Range::Time(0)),
    ("serve.session", Range::Time(1000)),
    ("serve.recheck", Range::Time(0)),
    ("serve.max_requests", Range::Whole(1..=1_000_000)),
    ("serve.body_timeout", Range::Time(1)),
    ("serve.cache_mb", Range::Whole(1..=1_000_000)),
    ("archive.every", Range::Time(100)),
    ("archive.results_per_file", Range::Whole(1..=100_000_000)),
    ("serve.max_days", Range::Whole(1..=MOST_DAYS)),
];

impl Range {
    /// A value of another type is left for the section's own reader to refuse.
    fn excludes(&self, value: &DeValue<'_>) -> bool {
        let number = match value {
            DeValue::Integer(whole) => {
                i64::from_str_radix(whole.as_str(), whole.radix()).ok().map(|whole| whole as f64)
            }
            DeValue::Float(float) => float.as_str().parse().ok(),
            _ => None,
        };
        match self {
            Self::Whole(range) => {
                number.is_some_and(|n| !(f64::from(*range.start())..=f64::from(*range.end())).contains(&n))
            }
            Self::Share => number.is_some_and(|share| !(0.0..=1.0).contains(&share)),
            Self::Time(least) => {
                let allowed = Duration::from_millis(*least)..=Duration::from_secs(u64::from(MOST_DAYS) * 86_400);
                value
                    .as_str()
                    .and_then(|text| humantime::parse_duration(text).ok())
                    .is_some_and(|time| !allowed.contains(&time))
            }
        }
    }

    fn in_words(&self) -> String {
        match self {
            Self::Whole(range) => format!("a whole number from {} to {}", range.start(), range.end()),
            Self::Share => "a share from 0 to 1, such as 0.2 for 20%".into(),
            Self::Time(least) => format!("a duration from {least}ms to {MOST_DAYS}d"),
        }
    }
}

/// What is wrong, and where.
pub(super) fn first_outside(document: &DeValue<'_>) -> Option<Spanned<String>> {
    let outside = RANGES.iter().flat_map(|(path, range)| {
        let (key, steps) = (path.rsplit('.').next().unwrap_or(path), path.split('.').collect::<Vec<_>>());
        let excluded = values_at(document, &steps).into_iter().filter(|value| range.excludes(value.get_ref()));
        excluded.map(move |value| Spanned::new(value.span(), format!("`{key}` must be {}", range.in_words())))
    });
    outside.min_by_key(|mistake| mistake.span().start)
}

fn values_at<'a, 'i>(value: &'a DeValue<'i>, steps: &[&str]) -> Vec<&'a Spanned<DeValue<'i>>> {
    match (value, steps) {
        (DeValue::Array(items), _) => items.iter().flat_map(|item| values_at(item.get_ref(), steps)).collect(),
        (DeValue::Table(table), [step, rest @ ..]) => {
            let found = table.iter().filter(|(key, _)| *step == "*" || key.get_ref() == step).map(|(_, inner)| inner);
            found
                .flat_map(|inner| if rest.is_empty() { vec![inner] } else { values_at(inner.get_ref(), rest) })
                .collect()
        }
        _ => Vec::new(),
    }
}
