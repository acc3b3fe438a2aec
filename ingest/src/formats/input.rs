//! A sliding window of text over bytes in any encoding.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::limits;

const CHUNK: usize = 64 << 10;

/// The bytes as they are, or unpacked if they are gzip. Names and headers lie about that, so the content decides.
pub(crate) fn unpacked<'a>(bytes: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (head, whole) = peek(bytes, 2)?;
    Ok(if head == [0x1f, 0x8b] { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}

fn peek(mut bytes: impl Read, count: usize) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::with_capacity(count);
    bytes.by_ref().take(count as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(bytes)))
}

/// The encoding, unless it is UTF-8.
fn foreign_encoding(head: &[u8]) -> Option<&'static Encoding> {
    let encoding = match (Encoding::for_bom(head), head) {
        (Some((encoding, _)), _) => encoding,
        (None, [1..=127, 0, 1..=127, 0, ..]) => UTF_16LE,
        (None, [0, 1..=127, 0, 1..=127, ..]) => UTF_16BE,
        (None, _) => {
            let head = String::from_utf8_lossy(head);
            let declaration = head.trim_start().strip_prefix("<?xml")?.split("?>").next()?;
            let label = declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)?;
            // A declaration that could be read as ASCII is not in UTF-16, whatever it says. Latin-1 needs no
            // decoder, since stray bytes are read as that: so UTF-8 that is labelled Latin-1 comes out right too.
            Encoding::for_label(label.as_bytes()).filter(|e| e.is_ascii_compatible() && *e != WINDOWS_1252)?
        }
    };
    (encoding != UTF_8).then_some(encoding)
}

pub(super) struct Input<'a> {
    source: Box<dyn Read + 'a>,
    /// Bytes that are not text yet: at most the start of one character, between two fills.
    raw: Vec<u8>,
    window: String,
    position: usize,
    lines_dropped: u64,
    bytes_dropped: u64,
    bytes_read: u64,
    ended: bool,
    error: Option<io::Error>,
}

impl<'a> Input<'a> {
    pub(super) fn open(bytes: impl Read + 'a) -> io::Result<Self> {
        let (head, whole) = peek(unpacked(bytes)?, 128)?;
        let source: Box<dyn Read> = match foreign_encoding(&head) {
            Some(encoding) => Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(whole)),
            None => Box::new(whole),
        };
        let mut input = Self {
            source,
            raw: Vec::with_capacity(CHUNK + 4),
            window: String::new(),
            position: 0,
            lines_dropped: 0,
            bytes_dropped: 0,
            bytes_read: 0,
            ended: false,
            error: None,
        };
        input.fill();
        if input.window.starts_with('\u{feff}') {
            input.position = '\u{feff}'.len_utf8();
        }
        Ok(input)
    }

    /// The text that is in the window and not consumed yet.
    #[inline]
    pub(super) fn rest(&self) -> &str {
        &self.window[self.position..]
    }

    /// Consumes `count` bytes of [`Self::rest`], and returns them.
    #[inline]
    pub(super) fn take(&mut self, count: usize) -> &str {
        self.position += count;
        &self.window[self.position - count..self.position]
    }

    /// Makes [`Self::rest`] longer. False at the end of the input.
    pub(super) fn fill(&mut self) -> bool {
        if self.ended {
            return false;
        }
        self.lines_dropped = self.line() - 1;
        self.bytes_dropped = self.offset();
        self.window.drain(..self.position);
        self.position = 0;
        let before = self.raw.len();
        self.error = self.source.by_ref().take(CHUNK as u64).read_to_end(&mut self.raw).err();
        let added = self.raw.len() - before;
        self.bytes_read += added as u64;
        if self.bytes_read > limits::FILE_BYTES {
            let limit = limits::FILE_BYTES >> 30;
            self.error = Some(io::Error::other(format!("larger than the limit of {limit} GiB for one file")));
        }
        self.ended = added < CHUNK || self.error.is_some();
        let length = self.window.len();
        self.decode();
        self.window.len() > length
    }

    /// Bytes that are not UTF-8 are taken for Latin-1, which is what they nearly always are.
    fn decode(&mut self) {
        let mut bytes = &self.raw[..];
        while let Err(error) = str::from_utf8(bytes).map(|text| self.window.push_str(text)) {
            let (valid, rest) = bytes.split_at(error.valid_up_to());
            self.window.push_str(str::from_utf8(valid).unwrap_or_default());
            let Some(stray) = error.error_len().or(self.ended.then_some(rest.len())) else {
                self.raw.drain(..self.raw.len() - rest.len());
                return;
            };
            self.window.push_str(&WINDOWS_1252.decode_without_bom_handling(&rest[..stray]).0);
            bytes = &rest[stray..];
        }
        self.raw.clear();
    }

    /// Fills until [`Self::rest`] holds `count` bytes, or all that is left.
    #[inline]
    pub(super) fn want(&mut self, count: usize) {
        while self.window.len() - self.position < count && self.fill() {}
    }

    /// The next line without its ending. An overlong line comes in pieces.
    pub(super) fn next_line(&mut self) -> Option<&str> {
        let mut searched = 0;
        let length = loop {
            if let Some(index) = memchr::memchr(b'\n', &self.rest().as_bytes()[searched..]) {
                break searched + index + 1;
            }
            searched = self.rest().len();
            if searched >= limits::LINE_BYTES || !self.fill() {
                break searched;
            }
        };
        (length > 0).then(|| self.take(length).trim_end_matches(['\n', '\r']))
    }

    /// How much text has been consumed.
    pub(super) fn offset(&self) -> u64 {
        self.bytes_dropped + self.position as u64
    }

    /// The line that reading has reached, counted from 1.
    pub(super) fn line(&self) -> u64 {
        self.lines_dropped + memchr::memchr_iter(b'\n', &self.window.as_bytes()[..self.position]).count() as u64 + 1
    }

    /// Why the input ended early, if it did.
    pub(super) fn take_error(&mut self) -> Option<io::Error> {
        self.error.take()
    }

    /// The rest as UTF-8 bytes, for a parser that does its own scanning.
    pub(super) fn bytes(&mut self) -> impl BufRead {
        BufReader::with_capacity(CHUNK, self)
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.want(1);
        let count = self.rest().floor_char_boundary(buffer.len());
        buffer[..count].copy_from_slice(self.take(count).as_bytes());
        Ok(count)
    }
}
