use chrono::TimeDelta;

use crate::Time;

/// Reports of one run follow each other more closely than this.
const LONGEST_PAUSE: TimeDelta = TimeDelta::minutes(10);

/// When something started and how long it took, as far as either is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub started: Option<Time>,
    pub duration_s: Option<f64>,
}

impl Span {
    /// Of the newest span and those that lead up to it. One that ended long before came from a cache, or was left over
    /// from an earlier run. Spans without a start are taken to follow each other.
    pub fn of_newest(spans: impl IntoIterator<Item = Self>) -> Self {
        let (mut dated, mut undated_s) = (Vec::new(), 0.0);
        for Self { started, duration_s } in spans {
            let seconds = duration_s.unwrap_or(0.0);
            match started {
                Some(start) => dated.push((start, after(start, seconds))),
                None => undated_s += seconds,
            }
        }
        dated.sort_by_key(|(_, end)| std::cmp::Reverse(*end));
        let lead_up = |(start, end): (Time, Time), (own_start, own_end): (Time, Time)| {
            (if start - own_end <= LONGEST_PAUSE { start.min(own_start) } else { start }, end)
        };
        let whole = dated.into_iter().reduce(lead_up);
        let seconds = whole.map_or(0.0, |(start, end)| (end - start).as_seconds_f64()).max(undated_s);
        Self { started: whole.map(|(start, _)| start), duration_s: (seconds > 0.0).then_some(seconds) }
    }
}

fn after(start: Time, seconds: f64) -> Time {
    let length = TimeDelta::try_milliseconds((seconds * 1000.0).round() as i64);
    length.and_then(|length| start.checked_add_signed(length)).unwrap_or(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(minute: i64, minutes: f64) -> Span {
        Span { started: Some(Time::UNIX_EPOCH + TimeDelta::minutes(minute)), duration_s: Some(minutes * 60.0) }
    }

    #[test]
    fn reports_that_follow_each_other_are_one_span_and_a_leftover_is_not_in_it() {
        let all = [span(1030, 5.0), span(0, 20.0), span(1000, 28.0), span(1001, 2.0)];
        assert_eq!(Span::of_newest(all), span(1000, 35.0));
    }

    #[test]
    fn durations_without_a_start_add_up() {
        let undated = |seconds| Span { started: None, duration_s: Some(seconds) };
        assert_eq!(Span::of_newest([undated(2.0), undated(3.0)]), undated(5.0));
        assert_eq!(Span::of_newest([]), Span::default());
        assert_eq!(Span::of_newest([span(5, 1e300)]).duration_s, None);
    }
}
