//! Runs an execution's commands, each in a process group of its own, and ends all that they start.

use std::{
    collections::BTreeMap,
    io,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{
    process::{Child, Command},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    log::{self, Log},
    pending::PendingCleanup,
    strays,
};
use crate::{Error, Runner};

const POLL: Duration = Duration::from_millis(20);
/// How long a killed process gets to vanish. One that outlasts this is a zombie or stuck in the kernel.
const AFTER_KILL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    /// As a shell gives it: 128 and the signal's number for one that was killed.
    Status(i32),
    TimedOut,
    Interrupted,
}

/// Which of a suite's commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Stage {
    Setup,
    Command,
    Collect,
    Cleanup,
}

pub(super) struct Shell {
    name: String,
    folder: PathBuf,
    env: BTreeMap<String, String>,
    secret_variables: Vec<String>,
    grace: Duration,
    log: Log,
    /// Groups whose leader has ended while others go on, such as a tunnel that the setup opened for the tests.
    lingering: Vec<Pid>,
}

impl Shell {
    pub(super) fn open(runner: &Runner, pending: &PendingCleanup) -> Result<Self, Error> {
        let path = runner.home.folder(&format!("runs/{}", pending.name))?.join(log::FILE_NAME);
        Ok(Self {
            name: pending.name.clone(),
            folder: if pending.folder.is_dir() { pending.folder.clone() } else { runner.home.config_folder().into() },
            env: pending.env.clone(),
            secret_variables: runner.secret_variables.clone(),
            grace: pending.grace,
            log: Log::open(&path).map_err(Error::at(path))?,
            lingering: Vec::new(),
        })
    }

    pub(super) async fn run(&mut self, stage: Stage, command: &str, limit: Duration, stop: &CancellationToken) -> Exit {
        if stop.is_cancelled() {
            return Exit::Interrupted;
        }
        self.note(&format!("starting the {stage}"));
        let (mut child, group) = match self.spawn(command) {
            Ok(spawned) => spawned,
            Err(error) => {
                self.note(&format!("error: cannot start a shell: {error}"));
                return Exit::Status(127);
            }
        };
        let exit = tokio::select! {
            biased;
            status = child.wait() => Exit::Status(status.map_or(1, as_a_shell_gives_it)),
            () = stop.cancelled() => Exit::Interrupted,
            () = sleep(limit) => Exit::TimedOut,
        };
        match exit {
            Exit::Status(_) if stage == Stage::Setup => {
                self.lingering.extend(Some(group).filter(|group| exists(*group)))
            }
            // The leader must be reaped meanwhile, or its group would seem to live on.
            _ => drop(tokio::join!(
                end_groups(vec![group], self.grace),
                tokio::time::timeout(self.grace + AFTER_KILL, child.wait())
            )),
        }
        if let Exit::Status(status @ 1..) = exit {
            self.note(&format!("the {stage} ended with exit status {status}"));
        }
        exit
    }

    fn spawn(&self, command: &str) -> io::Result<(Child, Pid)> {
        let mut shell = Command::new("sh");
        let own =
            std::env::vars_os().map(|(name, _)| name).filter(|name| name.to_string_lossy().starts_with("FLAKESCOPE_"));
        for name in own.chain(self.secret_variables.iter().map(Into::into)) {
            shell.env_remove(name);
        }
        shell.arg("-c").arg(command).current_dir(&self.folder).envs(&self.env).env(strays::MARK, &self.name);
        let child =
            shell.process_group(0).stdin(Stdio::null()).stdout(self.log.input()?).stderr(self.log.input()?).spawn()?;
        let group = child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
            .ok_or_else(|| io::Error::other("it has no process id"))?;
        Ok((child, group))
    }

    pub(super) fn note(&self, text: &str) {
        self.log.note(text);
    }

    pub(super) async fn flush(&self) {
        self.log.flush().await;
    }

    /// Ends every process of this execution, also those that left their group or outlived a crashed flakescope.
    pub(super) async fn end_all(&mut self) {
        let name = self.name.clone();
        let mut groups = tokio::task::spawn_blocking(move || strays::groups_of(&name)).await.unwrap_or_default();
        groups.append(&mut self.lingering);
        end_groups(groups, self.grace).await;
    }
}

pub(crate) fn as_a_shell_gives_it(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}

fn exists(group: Pid) -> bool {
    test_kill_process_group(group).is_ok() && strays::has_living_member(group)
}

/// SIGTERM, the grace period, then SIGKILL.
async fn end_groups(mut groups: Vec<Pid>, grace: Duration) {
    for (signal, patience) in [(Signal::TERM, grace), (Signal::KILL, AFTER_KILL)] {
        groups.retain(|group| kill_process_group(*group, signal).is_ok());
        let began = Instant::now();
        while !groups.is_empty() && began.elapsed() < patience {
            sleep(POLL).await;
            groups.retain(|group| exists(*group));
        }
    }
}
