//! What terminals and CI services add to the text that a program printed.

use std::{borrow::Cow, sync::LazyLock};

use anstream::adapter::strip_str;
use regex::{Regex, bytes};

/// Text without colour codes and control bytes, and with `\n` for every line ending.
pub fn printable(text: &str) -> Cow<'_, str> {
    // 0xef starts U+FFFD. Without an early exit or a branch, the search compiles to vector instructions.
    let suspect = |byte: u8| (byte < 0x20) & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f) | (byte == 0xef);
    let is_spelled = || {
        memchr::memchr_iter(b'[', text.as_bytes())
            .any(|at| ["#x1B", "^["].iter().any(|escape| text[..at].ends_with(escape)))
    };
    if !text.bytes().fold(false, |found, byte| found | suspect(byte)) && !is_spelled() {
        return text.into();
    }
    // XML cannot hold the escape byte, so Go writes U+FFFD in its place and pytest writes `#x1B`. `cat -v` writes `^[`.
    static MANGLED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:\x{fffd}|#x1B|\^\[)\[[0-9;?]*[mK]").expect("it is valid"));
    let is_mangled = memchr::memchr(0xef, text.as_bytes()).is_some() || is_spelled();
    let text = if is_mangled { MANGLED.replace_all(text, "") } else { text.into() };
    let mut plain = String::with_capacity(text.len());
    // Line by line, so that a sequence which is never closed costs no more than its line.
    for line in text.split('\n') {
        for part in line.strip_suffix('\r').unwrap_or(line).split('\r') {
            for shown in strip_str(part) {
                // 0xc2 starts the controls beyond ASCII.
                if shown.bytes().fold(false, |found, byte| found | (byte < 0x20) | (byte == 0x7f) | (byte == 0xc2)) {
                    plain.extend(shown.split(|c: char| c.is_control() && c != '\t'));
                } else {
                    plain.push_str(shown);
                }
            }
            plain.push('\n');
        }
    }
    plain.pop();
    plain.into()
}

/// GitHub Actions starts each line with its time.
pub(crate) fn split_stamp(line: &str) -> (Option<&str>, &str) {
    let line = line.trim_start_matches('\u{feff}');
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_stamp =
        first.len() >= 20 && first.ends_with('Z') && first.as_bytes()[4] == b'-' && first.as_bytes()[10] == b'T';
    if is_stamp { (Some(first), rest) } else { (None, line) }
}

/// Takes off what other CI services and build tools put before each line of a program.
#[derive(Debug, Default)]
pub(crate) struct Margins {
    /// How many more lines have started with a time than have not.
    clocked: i64,
}

impl Margins {
    /// The label of the worker that printed a line, and what it printed.
    pub(crate) fn split<'t>(&mut self, line: &'t str) -> (&'t str, &'t str) {
        // Jenkins, Zuul and TeamCity.
        static CLOCK: LazyLock<bytes::Regex> = LazyLock::new(|| {
            ascii(r"^(\[?\d{4}-\d\d-\d\d[T ]\d\d:[\d:.,]+Z?\]?( \|)?|\[?\d\d:\d\d:\d\d(\.\d+)?\]?)( |$)")
        });
        // BuildKit, Compose, Turborepo and Lerna, pnpm, concurrently, Yarn and Ant.
        static LABEL: LazyLock<bytes::Regex> = LazyLock::new(|| {
            ascii(concat!(
                r"^(#\d+ \d+\.\d+|[a-z][\w.-]*[-_]\d+ +\||@[\w.-]+/[\w.-]+(:[\w:-]+)?:|[\w.-]+:(test|e2e|build|lint)[\w:-]*:",
                r"|[a-z][\w.-]*/[\w./-]+ (test|e2e)[\w:-]*:|\[(\d|(test|e2e)[\w:-]*)\]|➤ YN0000:| *\[exec\])( |$)",
            ))
        });
        let clock =
            line.starts_with(|c: char| c == '[' || c.is_ascii_digit()).then(|| CLOCK.find(line.as_bytes())).flatten();
        // A time on only some lines is the program's own.
        self.clocked = (self.clocked + if clock.is_some() { 1 } else { -1 }).clamp(-1000, 1000);
        let line = clock.filter(|_| self.clocked > 0).map_or(line, |clock| &line[clock.end()..]);
        let (label, text) = line.split_at(LABEL.find(line.as_bytes()).map_or(0, |label| label.end()));
        // BuildKit's has the time after the step's number.
        (label.split(' ').find(|word| !word.is_empty()).unwrap_or_default(), text)
    }
}

fn ascii(pattern: &str) -> bytes::Regex {
    bytes::RegexBuilder::new(pattern).unicode(false).build().expect("it is valid")
}

/// GitHub Actions and Travis mark where a step begins.
pub(crate) fn starts_step(line: &str) -> bool {
    ["##[group]Run ", "travis_time:start", "Post job cleanup."].iter().any(|mark| line.starts_with(mark))
}

/// Without the mark that makes GitHub show it as an annotation or a group.
pub(crate) fn unmarked(line: &str) -> &str {
    line.strip_prefix("##[").and_then(|rest| rest.split_once(']')).map_or(line, |(_, text)| text)
}
