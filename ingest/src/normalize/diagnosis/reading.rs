//! A message with its packaging taken off, and the parts of it that are no evidence of a cause.

use std::{borrow::Cow, ops::Range};

use crate::{
    console::printable,
    normalize::{pattern::Pattern, text::bounded},
};

/// More than any stored message, and little enough that every rule can afford to read it.
const MOST_BYTES: usize = 16 * 1024;

/// What a test is called, what it hoped to see, and where its code is.
static MENTIONS: Pattern = Pattern::built_in(concat!(
    r"(?m)\b(?:Test[A-Z_]|test_|test[A-Z])[^\s:]*|[\w/.@-]+\.(?:go|py|java|kt|rs|rb|[jt]sx?|cs|cc|cpp)\b",
    r"|^(?:\[(?:It|Fail|sig-[\w-]+|k8s\.io)\]|[>|<] (?:Enter|Exit) \[It\]|● |✕ |not ok \d|[Ss]hould |It )[^:\n]*|\[It\] [^:\n]*",
    r"|\bshould (?:not )?(?:return|throw|raise|reject|handle|retry|report|surface|detect|fail (?:with|when|if|on))s?\b[^:\n]*",
    r#"|(?i:\b(?:expected|want(?:ed|s)?|expecting)(?: (?:an? )?(?:err(?:or)?|substring|pattern|message|code|status(?: code)?|exception|value))*(?: to (?:be|contain|match|equal)| containing| matching| like)? ?[:=]? ?(?:"[^"\n]*"|'[^'\n]*'|\[[^\]\n]*\]|<[^>\n]*> but))"#,
    r#"|(?:does not contain|to (?:contain|include|match|throw(?: error)?|equal)|Regex:|[Ee]rror containing) ?(?:"[^"\n]*"|'[^'\n]*'|/[^/\n]*/)"#,
    r#"|(?i:\bexpected\b[^\n,:;]{1,80}[,;]? (?:but )?(?:got|received|was)\b)|\bwant:? [^\n,;]*|^(?:E )?[Ee]xpected(?: substring| pattern| message)? ?: [^\n]*"#,
    r#"|DID NOT RAISE[^\n]*|\w+ not raised|\bassert (?:"[^"\n]*"|'[^'\n]*') in\b| == (?:"[^"\n]*"|'[^'\n]*')|to be thrown[^\n]*|Expected [\w.]+ to be thrown"#,
));

pub(super) struct Reading {
    /// Unescaped, without indentation or gutters.
    pub(super) lines: String,
    /// The same on one line, so that a wrapped sentence is whole.
    pub(super) flat: String,
    /// And that in lower case.
    pub(super) lower: String,
    /// Whole lines that quote source code or an expected value.
    quoted: Vec<Range<usize>>,
}

impl Reading {
    pub(super) fn of(text: &str) -> Self {
        let text = bounded(text, MOST_BYTES);
        let text = unescaped(&text);
        let text = printable(&text);
        let text =
            if text.is_ascii() { text } else { text.replace(|c: char| c.is_whitespace() && !c.is_ascii(), " ").into() };
        let is_comparison = text.contains("AssertionError: assert ");
        let is_pytest = text.contains("\nE   ");
        let (mut lines, mut quoted) = (String::with_capacity(text.len()), Vec::new());
        let (mut in_expectation, mut after_frame) = (false, false);
        for line in text.lines() {
            let content = line.trim_start_matches(|c: char| c.is_whitespace() || "│╷╵┃".contains(c)).trim_end();
            if content.is_empty() {
                continue;
            }
            let start = lines.len();
            if content.contains("  ") || content.contains('\t') {
                content.split_ascii_whitespace().for_each(|word| lines.extend([word, " "]));
                lines.pop();
            } else {
                lines.push_str(content);
            }
            let indented = line.starts_with([' ', '\t']);
            let removed_in_diff = is_comparison && content.trim_start_matches(['E', ' ']).starts_with("- ");
            let expected = in_expectation && indented;
            let source = (after_frame && indented) || (is_pytest && (indented || line.starts_with('>')));
            if expected || source || removed_in_diff || is_frame(content) {
                quoted.push(start..lines.len());
            }
            in_expectation = (expected && content.starts_with(['<', '"', '{', '}'])) || is_matcher(content);
            after_frame = content.starts_with("File \"");
            lines.push('\n');
        }
        let flat = lines.replace('\n', " ");
        Self { lower: flat.to_ascii_lowercase(), flat, lines, quoted }
    }

    /// Whether these words are only talked about: in a test's name, an expected string, a path or source code.
    pub(super) fn only_mentions(&self, words: &Range<usize>) -> bool {
        let covers = |at: usize| {
            let (before, after) = self.lines.as_bytes().split_at(at);
            let start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
            let line = &self.lines[start..at + memchr::memchr(b'\n', after).unwrap_or(after.len())];
            self.quoted.iter().any(|range| range.contains(&at))
                || MENTIONS.matches(line).any(|range| range.contains(&(at - start)))
        };
        covers(words.start) && covers(words.end.saturating_sub(1))
    }
}

/// The line of a Gomega failure that comes before the expected value.
fn is_matcher(line: &str) -> bool {
    let verbs = ["equal", "contain", "match", "have ", "consist of", "be equivalent", "be identical", "be an element"];
    line.strip_prefix("to ").is_some_and(|rest| {
        rest.len() < 40 && !rest.starts_with("have occurred") && verbs.iter().any(|verb| rest.starts_with(verb))
    })
}

/// A line of a Java, .NET, JavaScript or Go stack trace.
pub(super) fn is_frame(line: &str) -> bool {
    let called = line
        .strip_prefix("at ")
        .is_some_and(|rest| rest.ends_with(')') || rest.contains(":line ") || !rest.contains(' '));
    let go_call = line.ends_with(')')
        && line.split_once('(').is_some_and(|(name, rest)| {
            name.contains('.')
                && !name.contains([' ', ':', '='])
                && (rest.starts_with(['*', ')', '.']) || rest.trim_start_matches('{').starts_with("0x"))
        });
    called || go_call || (line.contains(" +0x") && line.contains(".go:")) || line.starts_with("created by ")
}

/// Undoes the escapes of JSON and of Go's `%q`, however often they were applied.
fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let after = after.trim_start_matches('\\');
        let code = after.strip_prefix('u').and_then(|hex| char::from_u32(u32::from_str_radix(hex.get(..4)?, 16).ok()?));
        let (with, used) = match (after.as_bytes().first(), code) {
            (_, Some(c)) => (Some(c), 5),
            (Some(b'n'), _) => (Some('\n'), 1),
            (Some(b't' | b'r'), _) => (Some(' '), 1),
            (Some(b'"' | b'\'' | b'/' | b' ' | b'\n') | None, _) => (None, 0),
            _ => (Some('\\'), 0),
        };
        plain.extend(with);
        rest = &after[used..];
    }
    (plain + rest).into()
}
