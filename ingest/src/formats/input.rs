//! A sliding window of text over bytes in UTF-8, or in UTF-16 with a byte order mark.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, UTF_8};
use flate2::read::MultiGzDecoder;

use super::limits;

const CHUNK: usize = 64 << 10;

/// The bytes as they are, or unpacked if they are gzip. Names and headers lie about that, so the content decides.
pub(crate) fn unpacked<'a>(mut bytes: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut head = Vec::new();
    bytes.by_ref().take(2).read_to_end(&mut head)?;
    let (is_gzip, whole) = (head == [0x1f, 0x8b], Cursor::new(head).chain(bytes));
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}

/// Gives each line of a text with its number. Of an overlong line it gives the start.
pub(crate) fn each_line(bytes: impl Read, mut each: impl FnMut(u64, &str)) -> io::Result<()> {
    let (mut input, mut number, mut is_start) = (Input::open(bytes)?, 0, true);
    while let Some(line) = input.next_line() {
        if is_start {
            number += 1;
            each(number, line);
        }
        is_start = input.window[..input.position].ends_with('\n');
    }
    input.take_error().map_or(Ok(()), Err)
}

pub(super) struct Input<'a> {
    source: Box<dyn Read + 'a>,
    decoder: Decoder,
    raw: Vec<u8>,
    window: String,
    position: usize,
    lines_dropped: u64,
    bytes_dropped: u64,
    bytes_read: u64,
    ended: bool,
    /// Some bytes were no text, and U+FFFD stands for them.
    pub(super) has_replacements: bool,
    error: Option<io::Error>,
}

impl<'a> Input<'a> {
    pub(super) fn open(bytes: impl Read + 'a) -> io::Result<Self> {
        let mut input = Self {
            source: unpacked(bytes)?,
            decoder: UTF_8.new_decoder(),
            raw: Vec::with_capacity(CHUNK),
            window: String::new(),
            position: 0,
            lines_dropped: 0,
            bytes_dropped: 0,
            bytes_read: 0,
            ended: false,
            has_replacements: false,
            error: None,
        };
        input.fill();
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
        self.raw.clear();
        self.error = self.source.by_ref().take(CHUNK as u64).read_to_end(&mut self.raw).err();
        let added = self.raw.len();
        self.bytes_read += added as u64;
        if self.bytes_read > limits::FILE_BYTES {
            let limit = limits::FILE_BYTES >> 30;
            self.error = Some(io::Error::other(format!("larger than the limit of {limit} GiB for one file")));
        }
        self.ended = added < CHUNK || self.error.is_some();
        let length = self.window.len();
        self.window.reserve(self.decoder.max_utf8_buffer_length(added).unwrap_or(0));
        self.has_replacements |= self.decoder.decode_to_string(&self.raw, &mut self.window, self.ended).2;
        self.window.len() > length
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

    /// To an offset within the line that was read last.
    pub(super) fn go_back_to(&mut self, offset: u64) {
        self.position = offset.saturating_sub(self.bytes_dropped) as usize;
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
