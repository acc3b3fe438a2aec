//! The table of runners, and the search for its patterns in a line.

use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};
use serde::Deserialize;

pub(super) static TABLE: LazyLock<Table> = LazyLock::new(Table::load);

pub(super) struct Table {
    pub(super) runners: Vec<Runner>,
    /// Every line of every runner, so that the many lines which are none of them cost one pass.
    all: RegexSet,
    /// For each pattern of `all`, its runner and its line.
    owners: Vec<(usize, usize)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Runner {
    pub(super) name: String,
    /// What tells the table of dialects whose tests these are.
    #[serde(default)]
    pub(super) tool: String,
    /// The parts of a test's path. `{class}` stands for that group of a pattern.
    pub(super) suite: String,
    pub(super) class: Option<String>,
    pub(super) test: Option<String>,
    #[serde(default)]
    pub(super) rewrite: Vec<Rewrite>,
    /// A runner whose output this one quotes.
    pub(super) covers: Option<String>,
    /// The first line that is no longer a failure's text.
    pub(super) ends: Pattern,
    pub(super) message_starts: Option<Pattern>,
    pub(super) file_in_trace: Option<Pattern>,
    /// The first that fits decides.
    pub(super) lines: Vec<Line>,
    #[serde(default)]
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests read them"))]
    pub(super) examples: Vec<toml::Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rewrite {
    #[serde(rename = "in")]
    pub(super) part: Part,
    pub(super) from: Pattern,
    pub(super) to: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
    Suite,
    Class,
    Test,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line {
    pub(super) is: Meaning,
    pub(super) pattern: Pattern,
    pub(super) unless: Option<Pattern>,
    /// What the line before must be.
    pub(super) after: Option<Pattern>,
    /// The section that it must be in.
    pub(super) within: Option<String>,
    pub(super) opens: Option<String>,
    /// The name goes on over further lines, until one ends with this.
    pub(super) runs_to: Option<char>,
    /// In place of the runner's, and of its rewriting of the suite.
    pub(super) suite: Option<String>,
    pub(super) test: Option<String>,
    /// It counts only where it, or a line of context, names a class.
    #[serde(default)]
    pub(super) needs_class: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Meaning {
    /// Names a test that failed. Its text follows.
    Failure,
    /// Names one less surely. It lends its text to that failure, and stands for it where no line names any.
    Mention,
    /// Names a test whose output follows, and whose outcome comes after that.
    Start,
    /// Names a test that failed and then passed.
    Flaky,
    /// Names a test that passed, which matters if it has failed before.
    Pass,
    /// Its groups hold for the lines that follow.
    Context,
    /// As context, and it ends one section and may open another.
    Section,
    /// As a section, and it shows that the runner got to its end.
    Totals,
    /// As totals, but some tests did not run.
    Stopped,
}

/// Compiled on first use: a log needs few of them.
#[derive(Deserialize)]
#[serde(from = "String")]
pub(super) struct Pattern(String, OnceLock<Regex>);

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self(source, OnceLock::new())
    }
}

impl Pattern {
    pub(super) fn regex(&self) -> &Regex {
        let compile = || RegexBuilder::new(&self.0).unicode(false).build();
        self.1.get_or_init(|| compile().expect("the table's patterns are valid"))
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.regex().is_match(text.as_bytes())
    }
}

impl Table {
    fn load() -> Self {
        #[derive(Deserialize)]
        struct File {
            runners: Vec<Runner>,
        }
        let File { runners } = toml::from_str(include_str!("runners.toml")).expect("the table is valid");
        let of_runner = |(at, runner): (usize, &Runner)| (0..runner.lines.len()).map(move |line| (at, line));
        let owners: Vec<_> = runners.iter().enumerate().flat_map(of_runner).collect();
        let sources = owners.iter().map(|(runner, line)| &runners[*runner].lines[*line].pattern.0);
        let all = RegexSetBuilder::new(sources).unicode(false).dfa_size_limit(16 << 20).build();
        Self { all: all.expect("the table's patterns are valid"), runners, owners }
    }

    /// The lines of the table whose pattern this text has, each with the number of its runner.
    pub(super) fn lines_like(&self, text: &str) -> impl Iterator<Item = (usize, &Line)> {
        let found = self.all.is_match(text.as_bytes()).then(|| self.all.matches(text.as_bytes()));
        let owners = found.into_iter().flatten().map(|pattern| self.owners[pattern]);
        owners.map(|(runner, line)| (runner, &self.runners[runner].lines[line]))
    }
}
