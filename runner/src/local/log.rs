//! An execution's log: one pipe for all its commands, copied to a file that endless output cannot overfill.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, PipeWriter, Write},
    path::Path,
};

use tokio::{
    net::unix::pipe::Receiver,
    sync::{mpsc, oneshot},
};

/// As in a Prow build, so that the ingester looks in it for causes.
pub(super) const FILE_NAME: &str = "build-log.txt";
/// Past the first so many bytes, only the last so many before each flush are kept.
const HEAD_BYTES: usize = 32 << 20;
const TAIL_BYTES: usize = 1 << 20;
/// More than a pipe can hold, so that this many reads get all that was written before them.
const DRAIN_READS: usize = 32;

enum Order {
    Note(String),
    Flush(oneshot::Sender<()>),
}

/// The copying ends when this is dropped. It never waits for the pipe to close, which a grandchild may hold.
pub(super) struct Log {
    input: PipeWriter,
    orders: mpsc::UnboundedSender<Order>,
}

impl Log {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let (output, input) = io::pipe()?;
        let (orders, ordered) = mpsc::unbounded_channel();
        let file = Bounded {
            file: File::options().create(true).append(true).open(path)?,
            written: 0,
            tail: VecDeque::new(),
            dropped: 0,
        };
        tokio::spawn(copy(Receiver::from_owned_fd(output.into())?, file, ordered));
        Ok(Self { input, orders })
    }

    pub(super) fn input(&self) -> io::Result<PipeWriter> {
        self.input.try_clone()
    }

    /// A line of flakescope's own, after all that the commands have written so far.
    pub(super) fn note(&self, text: &str) {
        let _ = self.orders.send(Order::Note(format!("flakescope: {text}\n")));
    }

    pub(super) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.orders.send(Order::Flush(done));
        let _ = flushed.await;
    }
}

async fn copy(pipe: Receiver, mut file: Bounded, mut orders: mpsc::UnboundedReceiver<Order>) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let order = tokio::select! {
            biased;
            order = orders.recv() => order,
            _ = pipe.readable() => {
                if let Ok(length) = pipe.try_read(&mut buffer) {
                    file.write(&buffer[..length]);
                }
                tokio::task::yield_now().await;
                continue;
            }
        };
        // Straight from the pipe, since the runtime may not have heard yet that there is something in it.
        for _ in 0..DRAIN_READS {
            let Ok(length @ 1..) = rustix::io::read(&pipe, &mut buffer) else { break };
            file.write(&buffer[..length]);
        }
        match order {
            Some(Order::Note(line)) => file.write(line.as_bytes()),
            Some(Order::Flush(done)) => {
                file.write_tail();
                let _ = done.send(());
            }
            None => return file.write_tail(),
        }
    }
}

/// Errors are ignored: a full disk must not stop a cleanup.
struct Bounded {
    file: File,
    written: usize,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Bounded {
    fn write(&mut self, bytes: &[u8]) {
        if self.written < HEAD_BYTES {
            self.written += bytes.len();
            let _ = self.file.write_all(bytes);
            return;
        }
        self.tail.extend(bytes);
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES)).len();
    }

    fn write_tail(&mut self) {
        if self.dropped > 0 {
            let _ = writeln!(
                self.file,
                "\nflakescope: {} bytes of output were left out here",
                std::mem::take(&mut self.dropped)
            );
        }
        let _ = io::copy(&mut self.tail, &mut self.file);
    }
}
