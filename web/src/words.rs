//! How the templates write values. They are methods, so that a template need not mind references.

use std::fmt::Display;

use analysis::{
    FailureKind,
    triage::Stage,
    views::{GroupHistory, Mark},
};
use model::{Outcome, Time, text};

const UNKNOWN: &str = "–";

pub(crate) trait Measure {
    fn known(&self) -> Option<f64>;

    fn percent(&self) -> String {
        self.known().map_or(UNKNOWN.into(), text::percent)
    }

    /// Spaced, and to the minute once it is long.
    fn duration(&self) -> String {
        let rounded = |seconds: f64| if seconds >= 3600.0 { (seconds / 60.0).round() * 60.0 } else { seconds };
        let spaced =
            |seconds| text::duration(rounded(seconds)).replace('h', "h ").replace('m', "m ").trim_end().to_owned();
        self.known().map_or(UNKNOWN.into(), spaced)
    }

    fn amount(&self) -> String {
        match self.known() {
            None => UNKNOWN.into(),
            Some(0.0) => "0".into(),
            Some(amount) if amount < 0.05 => "<0.1".into(),
            Some(amount) if amount < 9.95 => format!("{amount:.1}"),
            Some(amount) => format!("{amount:.0}"),
        }
    }
}

impl Measure for f64 {
    fn known(&self) -> Option<f64> {
        Some(*self)
    }
}

impl Measure for Option<f64> {
    fn known(&self) -> Option<f64> {
        *self
    }
}

pub(crate) trait Count {
    /// "12,345".
    fn grouped(&self) -> String;

    fn of(&self, noun: &str) -> String {
        let digits = self.grouped();
        format!("{digits} {noun}{}", if digits == "1" { "" } else { "s" })
    }
}

impl Count for usize {
    fn grouped(&self) -> String {
        match self / 1000 {
            0 => self.to_string(),
            thousands => format!("{},{:03}", thousands.grouped(), self % 1000),
        }
    }
}

pub(crate) trait Moment {
    fn calendar_day(&self) -> String;
    fn stamp(&self) -> String;
}

impl Moment for Time {
    fn calendar_day(&self) -> String {
        self.format("%-d %b %Y").to_string()
    }

    fn stamp(&self) -> String {
        self.format("%Y-%m-%d %H:%M UTC").to_string()
    }
}

pub(crate) trait Label: Display {
    /// An enum's name for people.
    fn words(&self) -> String {
        self.to_string().replace('_', " ").replace("sku", "SKU")
    }
}

impl<T: Display> Label for T {}

pub(crate) fn stage_name(stage: &Stage) -> String {
    if *stage == Stage::Fixed { "said to be fixed".into() } else { stage.words() }
}

/// The value of the parameter `among` that selects such runs.
pub(crate) fn among(group: &GroupHistory) -> &'static str {
    match (group.incident, group.speaks_for_branch) {
        (true, _) => "incidents",
        (_, true) => "branches",
        _ => "unmerged",
    }
}

pub(crate) trait Text: AsRef<str> {
    /// On one line, without its middle if it is long.
    fn short(&self, max: usize) -> String {
        text::elide(&text::one_line(self.as_ref()), max).into_owned()
    }

    fn or_named(&self, fallback: &'static str) -> &str {
        Some(self.as_ref()).filter(|text| !text.trim().is_empty()).unwrap_or(fallback)
    }

    /// A refusal, which a terminal would print after "error: ", as a sentence.
    fn sentence(&self) -> String {
        let mut letters = self.as_ref().trim_end_matches('.').chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
    }

    fn commit(&self) -> &str {
        text::short_commit(self.as_ref())
    }

    fn web_link(&self) -> Option<&str> {
        text::web_link(self.as_ref())
    }

    /// A test's name in pieces, each with whether it is a `[tag]`, which is drawn fainter than the words.
    fn pieces(&self) -> Vec<(bool, String)> {
        let name = text::one_line(self.or_named("(no name)"));
        let (mut pieces, mut rest) = (Vec::new(), name.as_str());
        while let Some((start, end)) = rest.find('[').and_then(|at| Some((at, at + rest[at..].find(']')? + 1))) {
            // `test_login[admin]` differs from its siblings in nothing else.
            let is_tag = start == 0 || rest[..start].ends_with(' ');
            pieces.extend([(false, rest[..start].to_owned()), (is_tag, rest[start..end].to_owned())]);
            rest = &rest[end..];
        }
        pieces.push((false, rest.to_owned()));
        pieces
    }
}

impl Text for String {}
impl Text for str {}

/// How a result is drawn. Each has a shape or a sign of its own, and not only a colour.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Look {
    pub(crate) class: &'static str,
    pub(crate) sign: &'static str,
    pub(crate) meaning: &'static str,
}

impl Look {
    pub(crate) fn of(outcome: Option<Outcome>, kind: Option<FailureKind>) -> Self {
        let (class, sign, meaning) = match (outcome, kind) {
            (None, _) => ("absent", "", "not in this run"),
            (Some(Outcome::Skipped), _) => ("skipped", "–", "skipped"),
            (Some(Outcome::Passed), _) => ("pass", "", "passed"),
            (Some(Outcome::Retried), _) => ("retry", "↻", "passed when retried"),
            (_, Some(FailureKind::Outage)) => ("outage", "!", "failed in an outage"),
            (_, Some(FailureKind::Secondary)) => ("outage", "!", "failed because another row did"),
            (_, Some(FailureKind::Flake)) => ("flake", "~", "flaked"),
            (_, Some(FailureKind::Breakage)) => ("fail", "×", "failed in a breakage"),
            _ => ("fail", "×", "failed"),
        };
        Self { class, sign, meaning }
    }

    pub(crate) fn of_mark(mark: &Mark) -> Self {
        Self::of(Some(mark.outcome), mark.kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_its_end_and_only_its_tags_fade() {
        let name = format!("[sig-node] {} with a GPU [Slow] test[a]", "creates a cluster ".repeat(20));
        let pieces = name.short(200).pieces();
        let tags: Vec<_> = pieces.iter().filter(|(is_tag, _)| *is_tag).map(|(_, text)| text).collect();
        assert_eq!(tags, ["[sig-node]", "[Slow]"]);
        assert!(pieces.iter().map(|(_, text)| &**text).collect::<String>().ends_with("with a GPU [Slow] test[a]"));
    }

    #[test]
    fn numbers_read_well_and_the_unknown_is_not_zero() {
        assert_eq!([1.of("run"), 1_002_030.of("run")], ["1 run", "1,002,030 runs"]);
        assert_eq!([330.0.duration(), 5425.0.duration(), None.percent()], ["5m 30s", "1h 30m", "–"]);
    }
}
