//! Finds an execution's processes by a variable that they all inherit. A remembered process id would not do: after a
//! crash or a restart, it may be another program's.

use std::{fs, process::Command};

use rustix::process::{Pid, getpgid, getpgrp};

/// Holds the execution's name.
pub(super) const MARK: &str = "FLAKESCOPE_RUN_NAME";

/// The process groups that have a marked member.
pub(super) fn groups_of(name: &str) -> Vec<Pid> {
    let mark = format!("{MARK}={name}");
    let has_mark = |pid: &Pid| {
        let environment = fs::read(format!("/proc/{}/environ", pid.as_raw_nonzero())).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == mark.as_bytes())
    };
    let marked = processes().map_or_else(|| marked_by_ps(&mark), |all| all.filter(has_mark).collect());
    let mut groups: Vec<Pid> = marked.into_iter().filter_map(|pid| getpgid(Some(pid)).ok()).filter(|group| *group != getpgrp()).collect();
    groups.sort_by_key(|group| group.as_raw_nonzero());
    groups.dedup();
    groups
}

/// False where only zombies are left, as in a container whose first process reaps nothing.
pub(super) fn has_living_member(group: Pid) -> bool {
    let is_living = |pid: Pid| {
        let status = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).unwrap_or_default();
        status.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with('Z'))
    };
    processes().is_none_or(|mut all| all.any(|pid| getpgid(Some(pid)) == Ok(group) && is_living(pid)))
}

/// None on a system without `/proc`.
fn processes() -> Option<impl Iterator<Item = Pid>> {
    Some(fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)))
}

/// macOS prints a process's environment after its command.
fn marked_by_ps(mark: &str) -> Vec<Pid> {
    let listing = Command::new("ps").args(["-xEww", "-o", "pid=,command="]).output().map(|output| output.stdout).unwrap_or_default();
    let pid_if_marked = |line: &str| {
        let mut words = line.split_whitespace();
        Pid::from_raw(words.next()?.parse().ok()?).filter(|_| words.any(|word| word == mark))
    };
    String::from_utf8_lossy(&listing).lines().filter_map(pid_if_marked).collect()
}
