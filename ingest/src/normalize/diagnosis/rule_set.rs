//! Finds every rule that matches a text, in one pass and a few regular expressions.

use std::{cmp::Reverse, ops::Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use foldhash::HashMap;
use model::Category;

use super::{keywords, reading::Reading, rule::Rule};
use crate::normalize::pattern::{Pattern, whole_characters};

/// How many bytes from a match its rule's `unless` is looked for.
const NEAR: usize = 100;
/// How often one code or pattern is followed up in one text.
const MOST_MATCHES: usize = 8;

#[derive(Debug)]
enum Test {
    Code(String),
    /// A pattern that is plain text, in lower case.
    Phrase(String),
    Regex(Pattern),
}

/// One code or pattern of a rule.
#[derive(Debug)]
struct Probe {
    rule: usize,
    test: Test,
    /// It can match only a text that has a keyword from each of these lists.
    needs: Vec<Vec<usize>>,
}

#[derive(Debug)]
pub(super) struct RuleSet {
    /// With their `unless`.
    rules: Vec<(Rule, Vec<Pattern>)>,
    /// By falling priority.
    probes: Vec<Probe>,
    keywords: AhoCorasick,
    /// For each keyword, the probes that have it in their rarest list.
    triggers: Vec<Vec<usize>>,
    without_keywords: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Hit<'r> {
    pub(super) rule: &'r Rule,
    pub(super) range: Range<usize>,
    pub(super) is_code: bool,
    /// Why the match does not count.
    pub(super) ignored: Option<&'static str>,
}

/// The probes that could match one text.
pub(super) struct Search<'r, 't> {
    set: &'r RuleSet,
    reading: &'t Reading,
    probes: Vec<usize>,
}

impl RuleSet {
    pub(super) fn new(mut rules: Vec<Rule>) -> Self {
        rules.sort_by_key(|rule| Reverse(rule.priority));
        let any_case = |source: &String| Pattern::trusted(format!("(?i){source}"));
        let (mut numbers, mut words) = (HashMap::default(), Vec::new());
        let mut number = |keyword: &str| {
            *numbers.entry(keyword.to_ascii_lowercase()).or_insert_with_key(|word| {
                words.push(word.clone());
                words.len() - 1
            })
        };
        let mut probes = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            for code in &rule.codes {
                probes.push(Probe { rule: index, test: Test::Code(code.clone()), needs: vec![vec![number(code)]] });
            }
            for source in &rule.patterns {
                let mut lists = keywords::required(source);
                lists.sort_by_key(|list| Reverse(keywords::rarity(list)));
                let is_plain = lists == [[source.as_str()]];
                let test =
                    if is_plain { Test::Phrase(source.to_ascii_lowercase()) } else { Test::Regex(any_case(source)) };
                let needs =
                    lists.into_iter().map(|list| list.iter().map(|keyword| number(keyword)).collect()).collect();
                probes.push(Probe { rule: index, test, needs });
            }
        }
        let (mut triggers, mut without_keywords) = (vec![Vec::new(); words.len()], Vec::new());
        for (index, probe) in probes.iter().enumerate() {
            match probe.needs.first() {
                Some(rarest) => rarest.iter().for_each(|keyword| triggers[*keyword].push(index)),
                None => without_keywords.push(index),
            }
        }
        let keywords = AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).prefilter(false).build(words);
        let compiled = |rule: Rule| {
            let unless = rule.unless.iter().map(any_case).collect();
            (rule, unless)
        };
        let (rules, keywords) = (rules.into_iter().map(compiled).collect(), keywords.expect("a config's keywords fit"));
        Self { rules, probes, keywords, triggers, without_keywords }
    }

    pub(super) fn search<'t>(&self, reading: &'t Reading) -> Search<'_, 't> {
        let (mut present, mut probes) = (vec![false; self.triggers.len()], self.without_keywords.clone());
        for keyword in self.keywords.find_overlapping_iter(&reading.lower).map(|found| found.pattern().as_usize()) {
            if !std::mem::replace(&mut present[keyword], true) {
                probes.extend(&self.triggers[keyword]);
            }
        }
        probes
            .retain(|probe| self.probes[*probe].needs.iter().all(|list| list.iter().any(|keyword| present[*keyword])));
        probes.sort_unstable();
        probes.dedup();
        Search { set: self, reading, probes }
    }
}

impl<'r> Search<'r, '_> {
    /// Best first: by priority, then a code before a wording, then the later one, as a chain ends with its cause.
    /// The rules of one priority run only when their hits are asked for.
    pub(super) fn hits(&self, wanted: impl Fn(&Rule) -> bool) -> impl Iterator<Item = Hit<'r>> {
        let rule = |probe: &usize| &self.set.rules[self.set.probes[*probe].rule].0;
        self.probes.chunk_by(move |a, b| rule(a).priority == rule(b).priority).flat_map(move |probes| {
            let mut hits: Vec<_> =
                probes.iter().filter(|probe| wanted(rule(probe))).flat_map(|probe| self.run(*probe)).collect();
            hits.sort_by_key(|hit| Reverse((hit.is_code, hit.range.end)));
            hits
        })
    }

    /// The best hit that counts.
    pub(super) fn best(&self, wanted: impl Fn(&Rule) -> bool) -> Option<Hit<'r>> {
        self.hits(wanted).find(|hit| hit.ignored.is_none())
    }

    /// The rule of the highest priority that has a hit that counts. It stops at the first such hit.
    pub(super) fn rule(&self, wanted: impl Fn(&Rule) -> bool) -> Option<&'r Rule> {
        let probes = self.probes.iter().filter(|probe| wanted(&self.set.rules[self.set.probes[**probe].rule].0));
        probes.flat_map(|probe| self.run(*probe)).find(|hit| hit.ignored.is_none()).map(|hit| hit.rule)
    }

    fn run(&self, probe: usize) -> Vec<Hit<'r>> {
        let (Probe { rule, test, .. }, text) = (&self.set.probes[probe], self.reading.flat.as_str());
        let (rule, unless) = &self.set.rules[*rule];
        let hit = |range: Range<usize>| {
            let around = &text[whole_characters(text, range.start.saturating_sub(NEAR)..range.end + NEAR)];
            let ignored = if unless.iter().any(|pattern| pattern.is_match(around)) {
                Some("voided by `unless`")
            } else if rule.category != Category::Assertion && self.reading.only_mentions(&range) {
                Some("in a test's name, an expected value or source code")
            } else {
                None
            };
            Hit { rule, range, is_code: matches!(test, Test::Code(_)), ignored }
        };
        let is_word =
            |at: usize| text.as_bytes().get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        let whole = |range: &Range<usize>| !is_word(range.end) && !range.start.checked_sub(1).is_some_and(is_word);
        let positions = |text: &str, word: &str| -> Vec<Range<usize>> {
            memchr::memmem::find_iter(text.as_bytes(), word).map(|at| at..at + word.len()).collect()
        };
        match test {
            Test::Code(code) => positions(text, code).into_iter().filter(whole).take(MOST_MATCHES).map(hit).collect(),
            Test::Phrase(phrase) => {
                positions(&self.reading.lower, phrase).into_iter().take(MOST_MATCHES).map(hit).collect()
            }
            Test::Regex(pattern) => pattern.matches(text).take(MOST_MATCHES).map(hit).collect(),
        }
    }
}
