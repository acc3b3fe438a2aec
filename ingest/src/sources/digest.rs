//! Knows a report by its bytes, while they are read.

use std::io::{self, Read};

use model::{Id, Receipt};
use xxhash_rust::xxh3::Xxh3;

/// Enough to reach the time and the host that most reports start with.
const HEAD_BYTES: usize = 256;

pub(super) struct Digesting<R> {
    bytes: R,
    all: Xxh3,
    head: Vec<u8>,
}

impl<R> Digesting<R> {
    pub(super) fn new(bytes: R) -> Self {
        Self { bytes, all: Xxh3::new(), head: Vec::with_capacity(HEAD_BYTES) }
    }

    /// Of what has been read.
    pub(super) fn receipt(&self) -> Receipt {
        let head = (self.head.len() == HEAD_BYTES).then(|| Id::of([&self.head]));
        Receipt { digest: Id::from_bits(self.all.digest().cast_signed()), head, ..Receipt::default() }
    }
}

impl<R: Read> Read for Digesting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.all.update(&buffer[..count]);
        self.head.extend(buffer[..count].iter().take(HEAD_BYTES - self.head.len()));
        Ok(count)
    }
}
