//! Test identity: which cases of a report are tests, and under what path each keeps its history.

mod cache;
pub(super) mod dialect;
mod naming;

use std::borrow::Cow;

use model::Test;
use unicode_normalization::UnicodeNormalization;

use self::dialect::{Field, Meaning, without_noise};
pub(super) use self::{
    cache::{IdentityCache, IdentityCaches, Row},
    naming::Scope,
};
use super::{
    names::{without_random_parts, without_run_labels},
    redact::Redactor,
    text::bounded,
};
use crate::console::printable;

const NAME_BYTES: usize = 2000;

/// A test that a database of format 2 holds, under the identity and the kind that it would be given now. Its name was
/// made stable when it was stored.
pub fn reread_test(stored: &Test) -> Test {
    let quiet = quiet(stored);
    let test = Test::new(stable_group(quiet.suite()), stable_group(quiet.classname()), quiet.name());
    match dialect::meaning(&test) {
        Meaning::Row(kind) => test.with_kind(kind),
        _ => test,
    }
}

/// Printable, bounded and without secrets.
fn clean(test: &Test, redactor: &Redactor) -> Test {
    let clean = |text: &str| {
        let text = redactor.name(&printable(&bounded(text, NAME_BYTES * 4))).into_owned();
        bounded(text.trim(), NAME_BYTES).into_owned()
    };
    let variant = clean(test.variant().unwrap_or_default());
    Test::new(clean(test.suite()), clean(test.classname()), clean(test.name())).with_variant(variant)
}

/// Without what is surely no part of its identity.
fn quiet(test: &Test) -> Test {
    // macOS writes an accent apart from its letter, and other systems write the two as one.
    let composed = |text: &str| if text.is_ascii() { text.to_owned() } else { text.nfc().collect() };
    let group = |field, text| {
        let text = composed(&without_noise(field, text));
        // A namespace of PHP's has backslashes too, and no extension.
        let is_path = text.rsplit_once('\\').is_some_and(|(_, last)| last.contains('.'));
        if is_path { text.replace('\\', "/") } else { text }
    };
    let name = composed(&without_noise(Field::Name, test.name()));
    Test::new(group(Field::Suite, test.suite()), group(Field::Class, test.classname()), name)
        .with_variant(test.variant().unwrap_or_default())
}

/// Of a suite or a class.
fn stable_group(text: &str) -> String {
    without_random_parts(&without_run_labels(text)).into()
}

/// The identity of a test as it was reported, and then the one that it has if its run shows that what the first
/// leaves out was a parameter.
fn identities(reported: &Test, redactor: &Redactor) -> [Test; 2] {
    let test = quiet(&clean(reported, redactor));
    let (name, is_ginkgo) = test.name().strip_prefix("[It] ").map_or((test.name(), false), |rest| (rest, true));
    let stable: Cow<'_, str> = without_random_parts(without_labels(name, is_ginkgo));
    [
        Test::new(stable_group(test.suite()), stable_group(test.classname()), stable),
        Test::new(test.suite(), test.classname(), name),
    ]
    .map(|each| each.with_variant(test.variant().unwrap_or_default()))
}

/// Brackets at the end hold labels in Ginkgo. Elsewhere they hold parameters, apart from Kubernetes' own tags.
fn without_labels(mut name: &str, is_ginkgo: bool) -> &str {
    const TAGS: [&str; 10] = [
        "Conformance",
        "NodeConformance",
        "Serial",
        "Slow",
        "Disruptive",
        "Flaky",
        "LinuxOnly",
        "Early",
        "Late",
        "Alpha",
    ];
    const KEYS: [&str; 7] = ["sig-", "Suite:", "Skipped:", "Feature:", "NodeFeature:", "FeatureGate:", "Timeout:"];
    while let Some((rest, tag)) = name.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        let well_known = TAGS.contains(&tag) || KEYS.iter().any(|key| tag.starts_with(key));
        let parameter = tag.contains(": ") || tag.contains(['=', '(', '"', ']']) || tag.parse::<f64>().is_ok();
        if !rest.ends_with([' ', ']']) || !(well_known || (is_ginkgo && !parameter)) {
            break;
        }
        name = rest.trim_end();
    }
    name
}
