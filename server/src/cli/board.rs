//! Progress of executions on stderr, and the signals that stop them.

use std::{
    collections::HashMap,
    io::Write,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use model::text;
use service::executions::Observer;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Unlike `eprintln!`, it does not panic when the terminal has gone, which would skip a cleanup.
pub(super) fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text::one_line(line));
}

/// A live line for each execution on a terminal, and plain lines elsewhere.
#[derive(Default)]
pub(super) struct Board {
    bars: MultiProgress,
    by_name: Mutex<HashMap<String, ProgressBar>>,
}

impl Observer for Board {
    fn update(&self, name: &str, what: &str) {
        if self.bars.is_hidden() {
            return say(&format!("{name}: {what}"));
        }
        let mut by_name = self.by_name.lock().unwrap_or_else(PoisonError::into_inner);
        let bar = by_name.entry(name.into()).or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {prefix}: {msg} ({elapsed})")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = self.bars.add(ProgressBar::new_spinner().with_style(style).with_prefix(name.to_owned()));
            bar.enable_steady_tick(Duration::from_millis(200));
            bar
        });
        bar.set_message(text::one_line(what));
    }

    fn finish(&self, name: &str, how: &str) {
        if let Some(bar) = self.by_name.lock().unwrap_or_else(PoisonError::into_inner).remove(name) {
            bar.finish_and_clear();
        }
        self.alarm(&format!("{name}: {how}"));
    }

    /// Above the live lines.
    fn alarm(&self, line: &str) {
        self.bars.suspend(|| say(line));
    }
}

/// Is cancelled by Ctrl-C, SIGTERM, SIGQUIT or the loss of the terminal. None of them ends the process any more.
pub(super) fn stop_on_signals() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                say(if stop.is_cancelled() {
                    "Still cleaning up. If this is killed, `flakescope cleanup` finishes it."
                } else {
                    "Stopping, after the cleanup…"
                });
                stop.cancel();
            }
        });
    }
    Ok(stop)
}
