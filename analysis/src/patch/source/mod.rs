//! Finds the limit that ran out in a test's own source, from its failure's file and line or from the test's definition.

mod document;
mod duration;
mod waits;

use std::{ops::Range, path::Path};

use model::text;
use regex::Regex;
use tree_sitter::Node;

use self::{
    document::{Document, Language, descendants},
    duration::Written,
    waits::Wait,
};
use super::{Files, edit::is_limit};
use crate::{Advice, AdviceKind, Site};

/// Where pytest, Jest, Vitest and Playwright keep the limit of tests that have none of their own.
const CONFIGS: [&str; 8] = [
    "pytest.ini",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "jest.config.",
    "vitest.config.",
    "vite.config.",
    "playwright.config.",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Edit {
    pub(super) file: String,
    pub(super) span: Range<usize>,
    pub(super) text: String,
}

/// What a failure's source says of its limit.
pub(super) enum Finding {
    Limit(Limit),
    /// The name of one of Cluster API's intervals.
    Interval(String),
}

pub(super) struct Limit {
    /// Of this wait alone.
    own: Edit,
    /// Of the constant behind it, with whether anything else uses that, and whether all those are waits too.
    constant: Option<(Edit, bool, bool)>,
}

impl Limit {
    /// `kept` are the limits that other advice says must stay, with None for one that could not be found.
    pub(super) fn edit(self, advice: &Advice, kept: &[(&Advice, Option<Self>)]) -> Result<Edit, String> {
        let is_same = |a: &Edit, b: &Edit| (&a.file, &a.span) == (&b.file, &b.span);
        if let Some((keep, _)) =
            kept.iter().find(|(_, other)| other.as_ref().is_some_and(|other| is_same(&other.own, &self.own)))
        {
            return Err(format!(
                "the same wait in {} must keep its timeout ({}, advice {})",
                self.own.file, keep.reason, keep.id
            ));
        }
        let Some((constant, is_shared, only_by_waits)) = self.constant else { return Ok(self.own) };
        let may_govern = |(_, other): &(&Advice, Option<Self>)| {
            other.as_ref().is_none_or(|other| other.constant.as_ref().is_some_and(|(own, ..)| is_same(own, &constant)))
        };
        let must_stay = advice.kind == AdviceKind::LowerTimeout || !only_by_waits || kept.iter().any(may_govern);
        Ok(if is_shared && must_stay { self.own } else { constant })
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The one of `paths` whose end has the most in common with a path from another machine.
fn closest<'p>(named: &str, hint: &str, paths: impl Iterator<Item = &'p String>) -> Option<&'p String> {
    let named = named.replace('\\', "/");
    if named.contains("/pkg/mod/") || named.contains("/node_modules/") || named.contains("/site-packages/") {
        return None;
    }
    let shared = |a: &str, b: &str| a.rsplit('/').zip(b.rsplit('/')).take_while(|(a, b)| a == b).count();
    let score = |path: &str| (shared(&named, path), shared(hint, folder_of(path)));
    let is_end_of_the_other =
        |path: &&String| Path::new(&named).ends_with(path) || Path::new(path).ends_with(named.trim_start_matches("./"));
    let mut found = Vec::from_iter(paths.filter(is_end_of_the_other).map(|path| (score(path), path)));
    found.sort();
    match found[..] {
        [.., (second, _), (best, _)] if second == best => None,
        [.., (_, best)] => Some(best),
        [] => None,
    }
}

impl Site {
    /// The files that may hold its limit, each with the line that its failure names there.
    fn places<'p>(&self, paths: &[&'p String]) -> Vec<(&'p String, Option<usize>)> {
        let (suite, class) = (self.test.suite(), self.test.classname());
        let frame = Regex::new(r"([\w@./\\-]+\.(?:go|py|[cm]?[jt]sx?|java)):(\d+)").ok();
        let frames = frame.iter().flat_map(|frame| frame.captures_iter(&self.text)).take(20);
        let frames = frames.map(|found| (found[1].to_owned(), found[2].parse().ok()));
        let located = self.location.iter().map(|at| (at.file.clone(), at.line.map(|line| line as usize)));
        // `tests.test_api.TestLogin` is in `tests/test_api.py`, and `shop.CartTest$Empty` in `shop/CartTest.java`.
        let parts = Vec::from_iter(class.split(['.', '$']));
        let modules =
            (1..=parts.len()).flat_map(|count| ["py", "java"].map(|end| format!("{}.{end}", parts[..count].join("/"))));
        let named = located
            .chain(frames)
            .chain([class.into(), suite.into()].into_iter().chain(modules).map(|file| (file, None)));
        let find = |(file, line): (String, _)| Some((closest(&file, suite, paths.iter().copied())?, line));
        let mut places = Vec::from_iter(named.filter(|(file, _)| Language::of(file).is_some()).filter_map(find));
        places.dedup();
        places
    }

    /// The limit of its wait, as it would be with `proposed`. The error completes "not patched: …".
    pub(super) fn limit(&self, files: &Files, observed: f64, proposed: f64) -> Result<Option<Finding>, String> {
        let places = self.places(&Vec::from_iter(files.keys()));
        let documents = Vec::from_iter(
            places.iter().filter_map(|(path, line)| Some((Document::parse(path, &files[*path])?, *line))),
        );
        let at_line = documents.iter().filter_map(|(own, line)| Some((own, own.statement_at((*line)?)?)));
        let definitions = || documents.iter().filter_map(|(own, _)| Some((own, own.definition_of(&self.test)?)));
        let is_of_test = [
            "Exceeded timeout of",
            "Test timed out in",
            "Test timeout of",
            "pytest-timeout",
            "Timeout >",
            "TestTimedOutException",
            "() timed out after",
        ]
        .iter()
        .any(|words| self.text.contains(words));
        // A context is made some lines above the call that it ends.
        let around = at_line
            .clone()
            .filter(|_| self.text.contains("deadline exceeded"))
            .filter_map(|(own, at)| Some((own, own.function_around(at)?)));
        let scopes = Vec::from_iter(at_line.filter(|_| !is_of_test).chain(around).chain(definitions()));
        for (nth, (document, scope)) in scopes.iter().enumerate() {
            let siblings = document.package_in(files);
            let mut waits = document.waits_in(*scope);
            waits.retain(|wait| {
                wait.is_of_test == is_of_test || !is_of_test && nth + definitions().count() >= scopes.len()
            });
            let values =
                Vec::from_iter(waits.iter().filter_map(|wait| Some((wait, Written::of(document, &siblings, wait)?))));
            match Vec::from_iter(values.iter().filter(|(_, own)| is_limit(own.seconds, Some(observed))))[..] {
                [(wait, written)] => {
                    return Ok(Some(Finding::Limit(limit(document, &siblings, wait, written, proposed))));
                }
                [] => {}
                ref several => {
                    return Err(format!(
                        "{} waits near its failure in {} have that limit",
                        several.len(),
                        document.path
                    ));
                }
            }
            if let Some(interval) = document.interval_in(*scope) {
                return Ok(Some(Finding::Interval(interval)));
            }
            if let Some((_, other)) = values.first() {
                let [written, observed] = [other.seconds, observed].map(text::duration);
                return Err(format!(
                    "{} says {written}, but the runs timed out at {observed}, so it was changed since",
                    document.path
                ));
            }
        }
        let inherits = definitions().find(|(own, test)| {
            is_of_test && self.inherited(own, *test, files).is_some_and(|limit| is_limit(limit, Some(observed)))
        });
        let own = inherits.and_then(|(document, test)| document.limit_for(test, &self.text, proposed));
        Ok(own.map(|own| Finding::Limit(Limit { own, constant: None })))
    }

    /// The limit of a test that has none of its own: that of its file or class, of the config, or the runner's.
    fn inherited(&self, document: &Document<'_>, test: Node<'_>, files: &Files) -> Option<f64> {
        let of_file = document.waits_in(document.root()).into_iter().filter(|wait| wait.governs(test));
        let of_file = of_file.filter_map(|wait| Some(Written::of(document, &[], &wait)?.seconds)).next_back();
        let is_above = |path: &str| {
            CONFIGS.iter().any(|name| file_name(path).starts_with(name)) && document.path.starts_with(folder_of(path))
        };
        let of_config = |(path, text): (&String, &String)| match Document::parse(path, text) {
            None if document.language == Language::Python => {
                Regex::new(r#"(?m)^timeout *= *"?([\d.]+)"#).ok()?.captures(text)?[1].parse().ok()
            }
            Some(config) if document.language == Language::Script => {
                let waits = config.waits_in(config.root()).into_iter().filter(|wait| wait.is_of_config(&config));
                waits
                    .min_by_key(|wait| std::iter::successors(Some(wait.value), Node::parent).count())
                    .and_then(|wait| Some(Written::of(&config, &[], &wait)?.seconds))
            }
            _ => None,
        };
        let default = (document.language == Language::Script).then_some(if self.text.contains("Test timeout of") {
            30.0
        } else {
            5.0
        });
        of_file.or_else(|| files.iter().rev().filter(|(path, _)| is_above(path)).find_map(of_config)).or(default)
    }
}

fn limit(
    document: &Document<'_>,
    siblings: &[Document<'_>],
    wait: &Wait<'_>,
    written: &Written<'_>,
    proposed: f64,
) -> Limit {
    let Some(name) = written.constant else { return Limit { own: written.rewritten(wait, proposed), constant: None } };
    let (mut uses, mut waits) = (0, 0);
    for own in siblings.iter().chain([document]) {
        let is_it = |node: &Node<'_>| node.kind() == "identifier" && own.text_of(*node) == name;
        uses += descendants(own.root()).filter(is_it).count();
        waits +=
            own.waits_in(own.root()).iter().filter(|wait| descendants(wait.value).any(|node| is_it(&node))).count();
    }
    // One of them is its definition.
    let constant = Some((written.rewritten(wait, proposed), uses > 2, waits + 1 >= uses));
    Limit { own: written.in_place_of(document, wait, proposed), constant }
}

/// Those of a checkout's `paths` that a patch of this advice may need.
pub(super) fn files_to_read<'p>(advice: &Advice, paths: &[&'p String]) -> Vec<&'p String> {
    let named = Vec::from_iter(advice.sites.iter().flat_map(|site| site.places(paths)).map(|(path, _)| path));
    let is_beside = |path: &str, own: &str| {
        let is_of_package = path.ends_with(".go") && own.ends_with(".go") && folder_of(path) == folder_of(own);
        path == own
            || is_of_package
            || CONFIGS.iter().any(|name| file_name(path).starts_with(name)) && own.starts_with(folder_of(path))
    };
    paths.iter().copied().filter(|path| named.iter().any(|own| is_beside(path, own))).collect()
}
