//! What one text says: its category, its facts and its signature.

mod checked;
mod cluster;
mod fields;
mod keywords;
mod reading;
mod rule;
mod rule_set;
mod signature;

use std::{ops::Range, sync::OnceLock};

use model::{Category, Diagnosis, Id, Location};
use serde::Serialize;

pub use self::cluster::{Clusters, Member};
pub(super) use self::{
    checked::CheckedRule,
    fields::{as_configured, limits},
};
use self::{
    reading::Reading,
    rule::Rule,
    rule_set::{Hit, RuleSet},
    signature::{Gist, plain},
};
use super::{regions, text::sole};

/// Raise it with any change to the code that gives a stored text another diagnosis, so that history is read again.
const METHOD_VERSION: &str = "3";

/// Where a failure happened, which completes a message that says too little.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Context<'a> {
    pub(super) step: Option<&'a str>,
    pub(super) location: Option<&'a Location>,
}

/// A rule that matched a text, and what came of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RuleMatch {
    pub rule: String,
    pub category: Category,
    pub priority: u8,
    pub matched: String,
    /// This is the match that gave the category.
    pub decided: bool,
    /// Why it does not count.
    pub ignored: Option<&'static str>,
}

/// Why a text has its diagnosis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Explanation {
    pub matches: Vec<RuleMatch>,
    /// The words that the signature is made from.
    pub signature_text: String,
}

/// The rule that decides a text, without the cost of its facts and signature.
pub(super) struct Verdict {
    pub(super) category: Category,
    pub(super) priority: u8,
    pub(super) matched: String,
}

#[derive(Debug, Default)]
pub(super) struct Classifier {
    own: Vec<Rule>,
    all: OnceLock<RuleSet>,
}

impl Classifier {
    pub(super) fn new(own: Vec<CheckedRule>) -> Self {
        Self { own: own.into_iter().map(|rule| rule.0).collect(), all: OnceLock::new() }
    }

    fn rules(&self) -> &RuleSet {
        self.all.get_or_init(|| {
            let built_in = Rule::built_in().into_iter().filter(|rule| self.own.iter().all(|own| own.name != rule.name));
            RuleSet::new(self.own.iter().cloned().chain(built_in).collect())
        })
    }

    pub(super) fn fingerprint(&self) -> Id {
        Id::of(rule::BUILT_IN.into_iter().chain([METHOD_VERSION, &format!("{:?}", self.own)]))
    }

    pub(super) fn verdict(&self, text: &str) -> Option<Verdict> {
        let reading = Reading::of(text);
        let Hit { rule, range, .. } = self.rules().search(&reading).best(|rule| rule.refines.is_none())?;
        Some(Verdict { category: rule.category, priority: rule.priority, matched: reading.flat[range].into() })
    }

    /// Whether the text could be said of any failure.
    pub(super) fn is_vague(text: &str) -> bool {
        Gist::of(&Reading::of(&plain(text)), &[], &[]).vague
    }

    /// Facts are taken from all of the text, and the signature from its [`plain`] form.
    pub(super) fn diagnose(&self, text: &str, context: Context<'_>) -> Diagnosis {
        let (whole, plain) = (self.read(text, context), plain(text));
        if plain == text {
            return whole;
        }
        // A place that was read from a cut message is there or not by chance.
        let location = context.location.filter(|_| model::text::cut_in_two(text).is_none());
        let Diagnosis { signature, generic, .. } = self.read(&plain, Context { location, ..context });
        Diagnosis { signature, generic, ..whole }
    }

    fn read(&self, text: &str, context: Context<'_>) -> Diagnosis {
        let reading = Reading::of(text);
        let text = reading.flat.as_str();
        let search = self.rules().search(&reading);
        let first = search.best(|rule| rule.refines.is_none());
        let category = first.as_ref().map_or(Category::Unknown, |first| {
            let refines = |rule: &Rule| rule.refines == Some(first.rule.category);
            let by_step = || self.rules().search(&Reading::of(context.step?)).rule(refines);
            search.rule(refines).or_else(by_step).unwrap_or(first.rule).category
        });

        let (regions, sizes) = (regions::mentions(text), fields::sizes(text));
        let placement = fields::placement(text, &regions, &sizes);
        let by_rule = first.as_ref().and_then(|hit| hit.rule.provider);
        let by_rule = by_rule.or_else(|| search.rule(|rule| rule.provider.is_some())?.provider);
        let provider = by_rule.or_else(|| fields::provider(text)).or(placement.provider);
        let category =
            first.as_ref().and_then(|hit| hit.rule.of_cloud).filter(|_| provider.is_some()).unwrap_or(category);
        let cut_off = first.as_ref().is_some_and(|hit| hit.rule.cuts_off);
        let code = first.filter(|hit| hit.is_code).map(|hit| &text[hit.range]);
        let code =
            code.or_else(|| (provider.is_some() && category != Category::Assertion).then(|| fields::code(text))?);
        let ran_out =
            category.is_timeout() || search.rule(|rule| rule.category.is_timeout() && rule.refines.is_none()).is_some();

        let gist = Gist::of(&reading, &regions, &sizes);
        Diagnosis {
            category,
            signature: signature(category, code, &gist, context),
            generic: gist.vague && context.step.is_none() && context.location.is_none(),
            provider,
            code: code.map(str::to_owned),
            region: placement.region,
            sku: placement.sku,
            timeout_s: if ran_out { sole(limits(text)) } else { None },
            cut_off,
        }
    }

    pub(super) fn explain(&self, text: &str) -> Explanation {
        let reading = Reading::of(text);
        let hits: Vec<_> = self.rules().search(&reading).hits(|_| true).collect();
        let first = best(&hits, None);
        let category = first.map(|hit| hit.rule.category);
        let decider = category.and_then(|category| best(&hits, Some(category))).or(first);
        let mut matches: Vec<RuleMatch> = Vec::new();
        for hit in hits.iter().filter(|hit| hit.rule.refines.is_none() || hit.rule.refines == category) {
            let found = RuleMatch {
                rule: hit.rule.name.clone(),
                category: hit.rule.category,
                priority: hit.rule.priority,
                matched: reading.flat[hit.range.clone()].into(),
                decided: decider.is_some_and(|decider| std::ptr::eq(decider, hit)),
                ignored: hit.ignored,
            };
            if !matches.iter().any(|known| known.rule == found.rule && known.ignored == found.ignored) {
                matches.push(found);
            }
        }
        matches.sort_by_key(|each| !each.decided);
        Explanation { matches, signature_text: with_gist(text, |gist| gist.words.join(" ")) }
    }
}

fn with_gist<T>(text: &str, then: impl FnOnce(Gist<'_>) -> T) -> T {
    let reading = Reading::of(&plain(text));
    let sizes: Vec<Range<usize>> = fields::sizes(&reading.flat);
    then(Gist::of(&reading, &regions::mentions(&reading.flat), &sizes))
}

fn best<'h, 'r>(hits: &'h [Hit<'r>], refining: Option<Category>) -> Option<&'h Hit<'r>> {
    hits.iter().find(|hit| hit.ignored.is_none() && hit.rule.refines == refining)
}

fn signature(category: Category, code: Option<&str>, gist: &Gist<'_>, context: Context<'_>) -> Id {
    // A cloud's refusal is the same error wherever it is met. A wrong value or a long wait is not.
    let local = gist.vague || category.is_timeout() || category.is_symptom();
    let Context { step, location } = if local { context } else { Context::default() };
    let file = location.and_then(|location| location.file.rsplit(['/', '\\']).next());
    // Lines move with every edit, so one counts only where nothing else tells two assertions of a file apart.
    let line = location.and_then(|location| location.line).filter(|_| gist.vague && step.is_none());
    let line = line.map(|line| line.to_string());
    let place = [Some(category.into()), code, step, file, line.as_deref()].map(Option::unwrap_or_default);
    Id::of(place.into_iter().chain([gist.words.join(" ").as_str()]).collect::<Vec<_>>())
}
