//! Tells the words that a program made up for one run from those that a person wrote.

use std::{borrow::Cow, ops::Range};

use super::{
    pattern::{Clues, Pattern},
    regions,
};

/// Terms that hold a digit and are the same in every run.
const TERMS: &[&str] = &[
    "amd64", "arm64", "base64", "e2e", "ec2", "ext3", "ext4", "float32", "float64", "http2", "int16", "int32", "int64",
    "int8", "ipv4", "ipv6", "k3s", "k8s", "md5", "oauth2", "route53", "s3", "sha1", "sha256", "sha512", "uint16",
    "uint32", "uint64", "uint8", "utf16", "utf8", "x509", "x86",
];

/// Things that a test makes for itself, so that the name of one says nothing about an error.
const DISPOSABLE: &[&str] = &[
    "account",
    "cluster",
    "clusters",
    "group",
    "instance",
    "instances",
    "machine",
    "machines",
    "namespace",
    "namespaces",
    "node",
    "nodes",
    "ns",
    "project",
    "projects",
    "resourcegroups",
    "subscription",
    "virtualmachines",
    "vm",
];

/// Where the runs of letters, digits, hyphens and underscores are.
pub(super) fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let inside = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || matches!(byte, b'-' | b'_');
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(|byte| inside(byte) && !matches!(byte, b'-' | b'_'))?;
        at = start + bytes[start..].iter().take_while(|byte| inside(byte)).count();
        Some(start..at)
    })
}

pub(super) fn is_term(word: &str) -> bool {
    let api_version = word.starts_with('v') && (word.contains("alpha") || word.contains("beta"));
    api_version
        || (word.len() <= 7 && TERMS.iter().any(|term| term.len() == word.len() && term.eq_ignore_ascii_case(word)))
}

pub(super) fn is_disposable_kind(word: &str) -> bool {
    DISPOSABLE.iter().any(|kind| kind.eq_ignore_ascii_case(word))
}

pub(super) fn has_digit(word: &str) -> bool {
    word.bytes().any(|byte| byte.is_ascii_digit())
}

/// Kubernetes draws the suffix of a generated name from an alphabet without vowels, 0, 1 and 3.
fn is_generated_suffix(part: &str) -> bool {
    matches!(part.len(), 5 | 8..=10)
        && part.bytes().all(|byte| {
            matches!(byte, b'b'..=b'z' | b'2' | b'4'..=b'9') && !matches!(byte, b'e' | b'i' | b'o' | b'u' | b'y')
        })
        && !matches!(part, "https" | "tmpfs" | "nfsv4" | "pgsql" | "mssql" | "httpd")
}

/// Whether letters and digits alternate more often than in a term such as `aes256gcm`.
fn is_jumbled(part: &str) -> bool {
    part.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count() >= 3
}

fn is_hex_id(part: &str) -> bool {
    part.len() >= 7 && part.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn looks_random(part: &str) -> bool {
    is_generated_suffix(part) || is_hex_id(part) || (part.len() >= 4 && has_digit(part) && !is_term(part))
}

/// The start of a word, up to the first of its parts that varies: `coredns-` of `coredns-5d78c9869d-x7k2p`.
pub(super) fn stem(word: &str, varies: impl Fn(&str) -> bool) -> Option<&str> {
    let mut at = 0;
    for length in word.as_bytes().split(|byte| matches!(byte, b'-' | b'_')).map(<[u8]>::len) {
        if varies(&word[at..at + length]) {
            return Some(&word[..at]);
        }
        at += length + 1;
    }
    None
}

/// A word, and each start of it that ends before a hyphen: a machine's name starts with that of its cluster.
pub(super) fn prefixes(word: &str) -> impl Iterator<Item = &str> {
    word.match_indices('-').map(|(at, _)| &word[..at]).chain([word])
}

/// The namespaces and clusters that a test says are its own.
pub(super) fn announced(output: &str) -> Vec<String> {
    const MOST: usize = 16;
    static ANNOUNCEMENT: Pattern = Pattern::built_in(concat!(
        r#"(?:[Cc]reat(?:ing|ed)|[Dd]e(?:leting|stroying)|[Uu]sing) (?:a |the |test |workload )*(?:namespace|cluster|resource group)(?: named| with name)?:? "?([a-z0-9][a-z0-9-]+)"#,
        r#"|"([a-z0-9][a-z0-9-]+)" workload cluster|[Cc]luster name is ([a-z0-9][a-z0-9-]+)"#,
    ));
    static KINDS: Clues = Clues::new("namespace|cluster|resource group");
    let mut names = Vec::new();
    for name in KINDS.lines(output).flat_map(|line| ANNOUNCEMENT.values(line)).take(MOST * 16) {
        let own = name.len() <= 63 && (name.contains('-') || has_digit(name)) && name.len() >= 5;
        let prose = ["-system", "-scoped", "-wide", "-level"].iter().any(|end| name.ends_with(end));
        if own && !prose && names.len() < MOST && !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }
    names
}

pub(super) fn replaced<'t>(
    text: &'t str,
    changes: impl IntoIterator<Item = (Range<usize>, &'static str)>,
) -> Cow<'t, str> {
    let (mut result, mut done) = (String::new(), 0);
    for (range, with) in changes {
        if range.start >= done {
            result.extend([&text[done..range.start], with]);
            done = range.end;
        }
    }
    if done == 0 { text.into() } else { (result + &text[done..]).into() }
}

static UUID: Pattern = Pattern::built_in(r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b");

/// A step's text as it is in every run and in every test, and as a person would write it.
pub(super) fn step_text(text: &str, own_names: &[String]) -> String {
    static VALUES: [(Pattern, &str); 5] = [
        (
            Pattern::built_in(
                r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:\.\d+)?(?:Z| ?[+-]\d\d:?\d\d(?: [A-Z]{3,4})?)?",
            ),
            "<time>",
        ),
        (Pattern::built_in(r"\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?\b"), "<address>"),
        (Pattern::built_in(r"\bv\d+\.\d+\.\d+(?:[-+][\w.+-]*\w)?"), "<version>"),
        (Pattern::built_in(r"\b(?:\d+(?:\.\d+)?(?:h|ms|m|s))+\b"), "<duration>"),
        (Pattern::built_in(r"/tmp/[\w./-]+"), "<path>"),
    ];
    // Each of those values has a digit before one of these, and most steps have none.
    let follows_digit = |pair: &[u8]| pair[0].is_ascii_digit() & matches!(pair[1], b':' | b'.' | b'h' | b'm' | b's');
    let mut changes: Vec<(Range<usize>, &str)> = Vec::new();
    if text.bytes().filter(|byte| *byte == b'-').count() >= 4 {
        changes.extend(UUID.matches(text).map(|range| (range, "<id>")));
    }
    if text.as_bytes().windows(2).any(follows_digit) || text.contains('/') {
        changes.extend(VALUES.iter().flat_map(|(value, with)| value.matches(text).map(|range| (range, *with))));
    }
    let (mut previous, regions) = ("", regions::mentions(text));
    for range in words(text) {
        let word = &text[range.clone()];
        let before = std::mem::replace(&mut previous, word);
        // What is made up has a digit, a joint, or no vowel.
        if word.bytes().all(|byte| byte.is_ascii_alphabetic()) && !is_generated_suffix(word) && !is_hex_id(word) {
            continue;
        }
        let quoted = text[..range.start].ends_with(['"', '\'']);
        let own =
            own_names.iter().any(|name| prefixes(word).any(|start| start == name) || word.ends_with(name.as_str()));
        let random =
            stem(word, looks_random).filter(|_| !word.starts_with("Standard_") && regions::known(word).is_none());
        if own
            || word.contains("-e2e-")
            || (word.contains('-') && (quoted || random.is_some()) && is_disposable_kind(before))
        {
            changes.push((range, "<name>"));
        } else if let Some(stem) = random.filter(|_| !text[..range.start].ends_with('.') || !word.contains("large")) {
            let number = word.bytes().all(|byte| byte.is_ascii_digit());
            changes.push((range.start + stem.len()..range.end, if number { "<n>" } else { "<id>" }));
        }
    }
    changes.extend(regions.into_iter().map(|mention| (mention.range, "<region>")));
    changes.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
    model::text::one_line(&replaced(text, changes))
}

/// The name of a suite or a class without the time, the shard and the worker that one run had it on.
pub(super) fn without_run_labels(name: &str) -> Cow<'_, str> {
    static LABEL: Pattern = Pattern::built_in(concat!(
        r"(?i)[ _-]*[(\[]?(?:\d{4}-\d\d-\d\d[T _]\d\d[:_-]\d\d(?:[:_-]\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?",
        r"|\b20\d{6}[T_-]?\d{6}\b|\b(?:shard|worker)[ #-]?\d+(?: ?(?:/|of) ?\d+)?\b)[)\]]?",
    ));
    if has_digit(name) { replaced(name, LABEL.matches(name).map(|range| (range, ""))) } else { name.into() }
}

/// A test's name without the parts that are beyond doubt made up for one run. A parameter must stay.
pub(super) fn without_random_parts(name: &str) -> Cow<'_, str> {
    static ADDRESS: Pattern = Pattern::built_in(
        r"\b0x(?:c0|7f|14)[0-9a-f]{8,10}\b|(?:\w:| at )(0x[0-9a-f]{9,16})\b|[\w;]@([0-9a-f]{7,8})\b|/tmp/([\w.-]*\d[\w.-]*)",
    );
    let mut changes = Vec::new();
    if name.contains("0x") || name.contains('@') || name.contains("/tmp/") {
        changes.extend(ADDRESS.groups(name));
    }
    if name.matches('-').count() >= 4 {
        changes.extend(UUID.matches(name));
    }
    for range in words(name) {
        let mut at = range.start;
        for part in name[range.clone()].split(['-', '_']) {
            let mixed = has_digit(part) && part.bytes().any(|byte| byte.is_ascii_lowercase());
            let lower = part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
            let generated = name[..at].ends_with('-') && is_generated_suffix(part) && has_digit(part) && mixed;
            let epoch = matches!(part.len(), 10 | 13 | 19) && part.starts_with('1') && part.parse::<u64>().is_ok();
            let drawn = mixed && lower && (is_hex_id(part) || (part.len() >= 5 && is_jumbled(part)));
            if at > range.start && !is_term(part) && (generated || epoch || drawn) {
                changes.push(at..at + part.len());
            }
            at += part.len() + 1;
        }
    }
    changes.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    replaced(name, changes.into_iter().map(|range| (range, "<id>")))
}
