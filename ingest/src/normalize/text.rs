//! Bounds on text, and the times and durations that logs hold.

use std::borrow::Cow;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};
use model::Time;

use super::pattern::Pattern;

/// About `max` bytes. The middle goes: an error starts with what was tried and ends with why it failed.
pub(super) fn bounded(text: &str, max: usize) -> Cow<'_, str> {
    const GAP: &str = "\n[…]\n";
    if text.len() <= max {
        return text.into();
    }
    let kept = max.saturating_sub(GAP.len());
    let head = text.floor_char_boundary(kept * 5 / 8);
    let tail = text.ceil_char_boundary(text.len() - kept * 3 / 8);
    [&text[..head], GAP, &text[tail..]].concat().into()
}

pub(super) fn head(text: &str, max: usize) -> &str {
    &text[..text.floor_char_boundary(max)]
}

/// Seconds in "1h2m3.5s", "30000 ms", "5 minutes" or "00:05:00".
pub(super) fn seconds(text: &str) -> Option<f64> {
    if text.contains(':') {
        return text.split(':').try_fold(0.0, |total, part| Some(total * 60.0 + part.trim().parse::<f64>().ok()?));
    }
    let (mut rest, mut total) = (text.trim(), None);
    while !rest.is_empty() {
        let (number, tail) =
            rest.split_at(rest.find(|c: char| !matches!(c, '0'..='9' | '.' | ',')).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
        let scale = match unit.trim_matches([' ', '-']).to_ascii_lowercase().as_str() {
            "ns" => 1e-9,
            "µs" | "us" => 1e-6,
            unit if unit.starts_with("ms") || unit.starts_with("milli") => 1e-3,
            unit if unit.is_empty() || unit.starts_with('s') => 1.0,
            unit if unit.starts_with('m') => 60.0,
            unit if unit.starts_with('h') => 3600.0,
            _ => return None,
        };
        *total.get_or_insert(0.0) += number.replace(',', "").parse::<f64>().ok()? * scale;
        rest = tail;
    }
    total.filter(|total: &f64| total.is_finite())
}

/// A time as Ginkgo prints it, by default or in the usual values of `GINKGO_TIME_FORMAT`. No zone means UTC.
pub(super) fn ginkgo_time(text: &str) -> Option<Time> {
    let text = text.trim();
    if let Some(time) = default_ginkgo_time(text.as_bytes()) {
        return Some(time);
    }
    let naive = |format| NaiveDateTime::parse_from_str(text, format).ok();
    let formats = ["%m/%d/%y %H:%M:%S%.f", "%m/%d/%Y %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"];
    formats.into_iter().find_map(naive).map(|time| time.and_utc()).or_else(|| Some(log_time(text, None)?.0))
}

/// `05/01/26 12:00:07.25`. There is one on every step, and reading by a format took a tenth of an ingest.
fn default_ginkgo_time(text: &[u8]) -> Option<Time> {
    let number =
        |digits: &[u8]| digits.iter().try_fold(0, |sum, digit| Some(sum * 10 + char::from(*digit).to_digit(10)?));
    let (&[m, mm, b'/', d, dd, b'/', y, yy, b' ', h, hh, b':', n, nn, b':', s, ss], rest) =
        text.split_first_chunk::<17>()?
    else {
        return None;
    };
    let milliseconds = match rest {
        [] => 0,
        [b'.', digits @ ..] if (1..=3).contains(&digits.len()) => number(digits)? * 10u32.pow(3 - digits.len() as u32),
        _ => return None,
    };
    let day = NaiveDate::from_ymd_opt(2000 + number(&[y, yy])?.cast_signed(), number(&[m, mm])?, number(&[d, dd])?)?;
    Some(day.and_hms_milli_opt(number(&[h, hh])?, number(&[n, nn])?, number(&[s, ss])?, milliseconds)?.and_utc())
}

/// The time near the start of a log line, and where it ends. A format without a year takes that of `near`.
pub(super) fn log_time(line: &str, near: Option<Time>) -> Option<(Time, usize)> {
    static STAMP: Pattern = Pattern::built_in(
        r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?|\b(?:[IWEF]\d{4}|[A-Z][a-z]{2} +\d{1,2}) \d\d:\d\d:\d\d(?:\.\d+)?",
    );
    let range = STAMP.matches(head(line, 96)).next()?;
    let stamp = &line[range.clone()];
    if stamp.starts_with(|c: char| c.is_ascii_digit()) {
        let stamp = stamp.replace('/', "-").replace(' ', "T");
        let zoned = DateTime::parse_from_rfc3339(&stamp).ok().map(|time| time.to_utc());
        return Some((zoned.or_else(|| Some(stamp.parse::<NaiveDateTime>().ok()?.and_utc()))?, range.end));
    }
    let (day, clock) = stamp.rsplit_once(' ')?;
    let on = |year: i32| {
        let klog = NaiveDate::parse_from_str(&format!("{year} {}", &day[1..]), "%Y %m%d");
        let date = klog.or_else(|_| NaiveDate::parse_from_str(&format!("{year} {day}"), "%Y %b %e")).ok()?;
        Some(date.and_time(clock.parse().ok()?).and_utc())
    };
    const A_LEAP_YEAR: i32 = 2000;
    let time = match near {
        Some(near) => (-1..=1).filter_map(|step| on(near.year() + step)).min_by_key(|time| (*time - near).abs()),
        None => on(A_LEAP_YEAR),
    };
    Some((time?, range.end))
}

/// The value that all agree on, if there is one.
pub(super) fn sole<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter();
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}
