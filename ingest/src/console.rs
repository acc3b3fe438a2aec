//! What terminals and CI services add to the text that a program printed.

use std::{borrow::Cow, sync::LazyLock};

use anstream::adapter::strip_str;
use regex::Regex;

/// Text without colour codes and control bytes, and with `\n` for every line ending.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    // 0xef starts U+FFFD. Without an early exit or a branch, the search compiles to vector instructions.
    let suspect = |byte: u8| (byte < 0x20) & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f) | (byte == 0xef);
    if !text.bytes().fold(false, |found, byte| found | suspect(byte)) && !text.contains("#x1B[") {
        return text.into();
    }
    // XML cannot hold the escape byte, so Go writes U+FFFD in its place and pytest writes `#x1B`.
    static MANGLED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:\x{fffd}|#x1B)\[[0-9;?]*[mK]").expect("it is valid"));
    // Line by line, so that a sequence which is never closed costs no more than its line.
    let is_shown = |c: &char| !c.is_control() || *c == '\t';
    let plain = |line| strip_str(line).flat_map(str::chars).filter(is_shown).collect::<String>();
    let text = MANGLED.replace_all(text, "").replace("\r\n", "\n");
    text.split(['\r', '\n']).map(plain).collect::<Vec<_>>().join("\n").into()
}

/// GitHub Actions starts each line with its time.
pub(crate) fn split_stamp(line: &str) -> (Option<&str>, &str) {
    let line = line.trim_start_matches('\u{feff}');
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_stamp =
        first.len() >= 20 && first.ends_with('Z') && first.as_bytes()[4] == b'-' && first.as_bytes()[10] == b'T';
    if is_stamp { (Some(first), rest) } else { (None, line) }
}
