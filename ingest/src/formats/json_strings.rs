//! Shortens the strings of a JSON text on its way to the parser, which would hold each one whole, and more than once.

use std::io::{self, BufRead, Cursor, Read};

use super::limits::{JSON_STRING_BYTES, OUTPUT_BYTES};

const GAP: &[u8] = br"\n[\u2026]\n";

/// Of a string past the limit, it passes on the start and the end.
pub(super) struct Shortened<R> {
    source: R,
    ready: Cursor<Vec<u8>>,
    string: Option<OpenString>,
}

#[derive(Default)]
struct OpenString {
    length: usize,
    escape: Escape,
    /// Once it is past the limit: its last two pieces, each cut between characters.
    end: Option<[Vec<u8>; 2]>,
    has_gap: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Escape {
    #[default]
    None,
    Begun,
    /// How many digits of `\\uXXXX` have been read, and their value.
    Digits(u8, u32),
    /// After the first half of a surrogate pair.
    Half,
}

impl<R: BufRead> Shortened<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source, ready: Cursor::default(), string: None }
    }
}

impl OpenString {
    /// False for the closing quote.
    fn take(&mut self, byte: u8, out: &mut Vec<u8>) -> bool {
        let starts_character = self.escape == Escape::None && !matches!(byte, 0x80..0xc0);
        self.escape = match (self.escape, byte) {
            (Escape::Begun, b'u') => Escape::Digits(0, 0),
            (Escape::Begun, _) => Escape::None,
            (Escape::Digits(3, 0xd80..0xdc0), _) => Escape::Half,
            (Escape::Digits(3, _), _) => Escape::None,
            (Escape::Digits(read, value), _) => {
                Escape::Digits(read + 1, value * 16 + char::from(byte).to_digit(16).unwrap_or(0))
            }
            (_, b'\\') => Escape::Begun,
            (_, b'"') => {
                out.extend(GAP.iter().filter(|_| self.has_gap));
                out.extend(self.end.iter().flatten().flatten().chain(b"\""));
                return false;
            }
            _ => Escape::None,
        };
        self.length += 1;
        if self.length > JSON_STRING_BYTES && starts_character {
            let [older, newer] = self.end.get_or_insert_default();
            if newer.len() >= OUTPUT_BYTES {
                self.has_gap |= !older.is_empty();
                *older = std::mem::take(newer);
            }
        }
        self.end.as_mut().map_or(out, |[_, newer]| newer).push(byte);
        true
    }
}

impl<R: BufRead> Read for Shortened<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            let (bytes, mut out) = (self.source.fill_buf()?, Vec::new());
            for &byte in bytes {
                if let Some(string) = &mut self.string {
                    if !string.take(byte, &mut out) {
                        self.string = None;
                    }
                } else {
                    out.push(byte);
                    self.string = (byte == b'"').then(OpenString::default);
                }
            }
            let count = bytes.len();
            if count == 0 {
                break;
            }
            self.source.consume(count);
            self.ready = Cursor::new(out);
        }
        self.ready.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_string_keeps_its_ends_and_whole_characters() {
        for (piece, character) in [("é", 'é'), (r"\\", '\\'), (r#"\""#, '"'), (r"\ud83d\ude00", '😀')] {
            let middle = piece.repeat((JSON_STRING_BYTES + 4 * OUTPUT_BYTES) / piece.len());
            let json = format!(r#"["start{middle}end", "next"]"#);
            let [wide, next]: [String; 2] = serde_json::from_reader(Shortened::new(json.as_bytes())).unwrap();
            assert_eq!((wide.replace(character, "").as_str(), next.as_str()), ("start\n[…]\nend", "next"));
        }
    }
}
