//! The JSON lines that `classify` reads, in bounded memory however long one is.

use std::io::{self, BufRead, Read};

use bstr::BString;
use serde::Deserialize;
use serde_json::Value;

/// Of a longer line, this much is kept at each end: far more than a stored message has.
const END_BYTES: usize = 512 * 1024;

#[derive(Debug, Deserialize)]
pub(super) struct Message {
    #[serde(default)]
    pub(super) id: Value,
    /// Logs hold invalid UTF-8, and Python writes it as lone surrogates. Read as bytes, a JSON string may have both.
    pub(super) text: BString,
}

/// The next line, or none at the end. A very long one loses its middle, which is inside its text.
pub(super) fn next_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let (mut line, mut tail) = (Vec::new(), Vec::new());
    let mut more = |buffer: &mut Vec<u8>| -> io::Result<bool> {
        Ok(input.by_ref().take(END_BYTES as u64).read_until(b'\n', buffer)? > 0 && !buffer.ends_with(b"\n"))
    };
    let (mut goes_on, mut cut) = (more(&mut line)?, false);
    while goes_on {
        if tail.len() >= 2 * END_BYTES {
            tail.drain(..END_BYTES);
            cut = true;
        }
        goes_on = more(&mut tail)?;
    }
    if cut {
        // Neither end of the cut may fall inside an escape. Before an escape's first backslash is outside any.
        let plain = |bytes: &[u8]| !bytes.contains(&b'\\');
        let edge = |bytes: &[u8]| plain(bytes) || (bytes[4] != b'\\' && bytes[5] == b'\\');
        line.truncate(line.windows(6).rposition(edge).map_or(line.len(), |at| at + 5));
        tail.drain(..tail.windows(6).position(edge).map_or(0, |at| at + 5));
    }
    line.append(&mut tail);
    Ok((!line.is_empty()).then_some(line))
}
