//! Moments as reports and CI services write them.

use chrono::{DateTime, NaiveDateTime};
use model::Time;

/// RFC 3339, or the same without a zone, which is taken for UTC. The zero times of Go and Unix are no time.
pub(crate) fn parse_time(text: &str) -> Option<Time> {
    let text = text.trim();
    let zoned = DateTime::parse_from_rfc3339(text).map(|time| time.to_utc());
    let time = zoned.or_else(|_| text.replace(' ', "T").parse::<NaiveDateTime>().map(|time| time.and_utc())).ok()?;
    (time.timestamp() > 86_400).then_some(time)
}

/// In seconds or in milliseconds. Read as the other, any time from 1974 on would be before it or after the year 5000.
pub(crate) fn unix_time(number: f64) -> Option<Time> {
    let milliseconds = if number < 1e11 { number * 1000.0 } else { number };
    Time::from_timestamp_millis(milliseconds as i64).filter(|_| (1e3..1e14).contains(&milliseconds))
}

/// Nothing where a clock went backwards.
pub(crate) fn seconds_between(start: Time, end: Time) -> Option<f64> {
    (end >= start).then(|| (end - start).num_milliseconds() as f64 / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unix_time_is_read_in_either_unit() {
        let moment = parse_time("2026-03-01T12:00:00Z").unwrap();
        assert_eq!(unix_time(moment.timestamp() as f64), Some(moment));
        assert_eq!(unix_time(moment.timestamp_millis() as f64), Some(moment));
        for no_time in [0.0, -1.0, f64::NAN, moment.timestamp_micros() as f64] {
            assert_eq!(unix_time(no_time), None, "{no_time}");
        }
    }
}
