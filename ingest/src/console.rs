//! What terminals and CI services add to the text that a program printed.

use std::borrow::Cow;

/// Text without colour codes and control bytes, and with `\n` for every line ending.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    // 0xef starts U+FFFD. Without an early exit or a branch, the search compiles to vector instructions.
    let suspect = |byte: u8| (byte < 0x20) & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f) | (byte == 0xef);
    if !text.bytes().fold(false, |found, byte| found | suspect(byte)) && !text.contains("#x1B[") {
        return text.into();
    }
    let mut cleaned = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        if let Some(after) = after_escape_sequence(rest) {
            rest = after;
            continue;
        }
        rest = &rest[c.len_utf8()..];
        match c {
            '\r' if !rest.starts_with('\n') => cleaned.push('\n'),
            '\n' | '\t' => cleaned.push(c),
            _ if c.is_control() => {}
            _ => cleaned.push(c),
        }
    }
    cleaned.into()
}

/// XML cannot hold the escape byte, so Go writes U+FFFD in its place and pytest writes `#x1B`.
fn after_escape_sequence(text: &str) -> Option<&str> {
    if let Some(link) = text.strip_prefix("\x1b]") {
        let end = link.bytes().take(4096).position(|byte| matches!(byte, 0x07 | 0x1b | b'\n'))?;
        return Some(link[end..].strip_prefix("\x1b\\").unwrap_or(&link[end..]));
    }
    let parameters = ["\x1b[", "\u{fffd}[", "#x1B["].iter().find_map(|start| text.strip_prefix(start))?;
    let command = parameters.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';' || c == '?');
    command.strip_prefix(|c: char| c == 'm' || c == 'K' || text.starts_with('\x1b') && c.is_ascii_alphabetic())
}

/// GitHub Actions starts each line with its time.
pub(crate) fn split_stamp(line: &str) -> (Option<&str>, &str) {
    let line = line.trim_start_matches('\u{feff}');
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_stamp =
        first.len() >= 20 && first.ends_with('Z') && first.as_bytes()[4] == b'-' && first.as_bytes()[10] == b'T';
    if is_stamp { (Some(first), rest) } else { (None, line) }
}
