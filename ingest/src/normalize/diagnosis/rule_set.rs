//! Finds every rule that matches a text, in one pass and a few regular expressions.

use std::{cmp::Reverse, ops::Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use model::Category;

use super::{reading::Reading, rule::Rule};
use crate::normalize::pattern::{Pattern, required_text, whole_characters};

/// How many bytes from a match its rule's `unless` is looked for.
const NEAR: usize = 100;
/// How often one code or pattern is followed up in one text.
const MOST_MATCHES: usize = 8;

#[derive(Debug)]
enum Probe {
    Code(String),
    /// A pattern that is plain text, so that finding its keyword is finding it.
    Phrase,
    Regex(Pattern),
}

#[derive(Debug)]
pub(super) struct RuleSet {
    rules: Vec<(Rule, Vec<Pattern>)>,
    /// With the index of its rule. The first ones are tried only where their keyword is found.
    probes: Vec<(usize, Probe)>,
    keywords: AhoCorasick,
}

#[derive(Clone, Debug)]
pub(super) struct Hit<'r> {
    pub(super) rule: &'r Rule,
    pub(super) range: Range<usize>,
    pub(super) is_code: bool,
    /// Why the match does not count.
    pub(super) ignored: Option<&'static str>,
}

impl RuleSet {
    pub(super) fn new(rules: Vec<Rule>) -> Self {
        let any_case = |source: &String| Pattern::trusted(format!("(?i){source}"));
        let (mut keywords, mut probes, mut always) = (Vec::new(), Vec::new(), Vec::new());
        for (index, rule) in rules.iter().enumerate() {
            for code in &rule.codes {
                keywords.push(code.as_str());
                probes.push((index, Probe::Code(code.clone())));
            }
            for source in &rule.patterns {
                let Some(keyword) = required_text(source) else {
                    always.push((index, Probe::Regex(any_case(source))));
                    continue;
                };
                keywords.push(keyword);
                probes.push((index, if keyword == source { Probe::Phrase } else { Probe::Regex(any_case(source)) }));
            }
        }
        probes.append(&mut always);
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::ContiguousNFA));
        let keywords = builder.build(keywords).expect("keywords from a config file fit");
        let compiled = |rule: Rule| {
            let unless = rule.unless.iter().map(any_case).collect();
            (rule, unless)
        };
        Self { rules: rules.into_iter().map(compiled).collect(), probes, keywords }
    }

    /// Best first: by priority, then a code before a wording, then the later one, as a chain ends with its cause.
    pub(super) fn hits(&self, reading: &Reading) -> Vec<Hit<'_>> {
        let text = reading.flat.as_str();
        let is_word =
            |at: usize| text.as_bytes().get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        let mut found = Vec::new();
        let mut worth_trying: Vec<usize> = (self.keywords.patterns_len()..self.probes.len()).collect();
        for keyword in self.keywords.find_overlapping_iter(text) {
            let (probe, range) = (keyword.pattern().as_usize(), keyword.range());
            match &self.probes[probe] {
                (rule, Probe::Code(code)) => {
                    let whole = !is_word(range.end) && !range.start.checked_sub(1).is_some_and(is_word);
                    found.extend((whole && text[range.clone()] == *code).then_some((*rule, range, true)));
                }
                (rule, Probe::Phrase) => found.push((*rule, range, false)),
                (_, Probe::Regex(_)) => worth_trying.push(probe),
            }
        }
        worth_trying.sort_unstable();
        worth_trying.dedup();
        for probe in worth_trying {
            if let (rule, Probe::Regex(pattern)) = &self.probes[probe] {
                found.extend(pattern.matches(text).take(MOST_MATCHES).map(|range| (*rule, range, false)));
            }
        }
        let mut hits: Vec<_> =
            found.into_iter().map(|(rule, range, code)| self.hit(reading, rule, range, code)).collect();
        hits.sort_by_key(|hit| Reverse((hit.rule.priority, hit.is_code, hit.range.end)));
        hits
    }

    fn hit(&self, reading: &Reading, rule: usize, range: Range<usize>, is_code: bool) -> Hit<'_> {
        let (rule, unless) = &self.rules[rule];
        let around = &reading.flat[whole_characters(&reading.flat, range.start.saturating_sub(NEAR)..range.end + NEAR)];
        let ignored = if unless.iter().any(|pattern| pattern.is_match(around)) {
            Some("voided by `unless`")
        } else if rule.category != Category::Assertion && reading.only_mentions(&range) {
            Some("in a test's name, an expected value or source code")
        } else {
            None
        };
        Hit { rule, range, is_code, ignored }
    }
}
