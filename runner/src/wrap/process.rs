//! Runs a command with its input, its output and its signals passed through.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    path::Path,
    process::Stdio,
    time::Duration,
};

use futures_util::future::select_all;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    signal::unix::{self, SignalKind},
    time::timeout,
};

use crate::local::as_a_shell_gives_it;

/// A process that the command left running may hold its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub(super) struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub(super) fn catch() -> io::Result<Self> {
        let catch = |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT]
            .into_iter()
            .map(catch)
            .collect::<io::Result<_>>()
            .map(Self)
    }

    async fn next(&mut self) -> Signal {
        let arrivals =
            self.0.iter_mut().map(|(signal, stream)| Box::pin(async { stream.recv().await.map(|()| *signal) }));
        select_all(arrivals).await.0.unwrap_or(Signal::TERM)
    }
}

/// Gives its status, and whether a signal came. Its output is copied to `log`, unless that would take a terminal from
/// it and nothing `needs_output`.
pub(super) async fn run(
    command: std::process::Command,
    log: &Path,
    needs_output: bool,
    signals: &mut Signals,
) -> io::Result<(u8, bool)> {
    let (mut command, log) = (Command::from(command), File::create(log)?);
    // Only the terminal's own group may read from it. Elsewhere a group lets a signal reach a script's children.
    let shares_group = io::stdin().is_terminal();
    if !shares_group {
        command.process_group(0);
    }
    if needs_output || !io::stdout().is_terminal() {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
    }
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            let said = format!("error: cannot run {}: {error}\n", command.as_std().get_program().display());
            let _ = io::stderr().write_all(said.as_bytes());
            return (&log)
                .write_all(said.as_bytes())
                .map(|()| (if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }, false));
        }
    };
    let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let copying = async { tokio::join!(copy(stdout, io::stdout(), &log), copy(stderr, io::stderr(), &log)) };
    let (mut copying, mut is_copied, mut was_signalled) = (std::pin::pin!(copying), false, false);
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            _ = &mut copying, if !is_copied => is_copied = true,
            signal = signals.next() => {
                was_signalled = true;
                // The terminal has sent these to the command too, and a second one makes runners skip their cleanup.
                let has_it = shares_group && matches!(signal, Signal::INT | Signal::QUIT);
                let _ = pid.filter(|_| !has_it).map(|pid| if shares_group { kill_process(pid, signal) } else { kill_process_group(pid, signal) });
            }
        }
    };
    if !is_copied {
        let _ = timeout(LAST_OUTPUT, copying).await;
    }
    Ok((as_a_shell_gives_it(status) as u8, was_signalled))
}

/// Where the reader has gone the pipe is closed, which tells the command as it would have been told without this.
async fn copy(pipe: Option<impl AsyncRead + Unpin>, mut out: impl Write, mut log: &File) {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 64 << 10]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        let _ = log.write_all(&buffer[..length]);
        if out.write_all(&buffer[..length]).and_then(|()| out.flush()).is_err() {
            return;
        }
    }
}
